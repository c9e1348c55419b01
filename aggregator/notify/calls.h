/* calls.h: which call about an incident a receiver is owed next. It has no clock or I/O.
 *
 * A receiver is owed a call when an incident has gathered its alerts, when it gets worse, as a reminder, and
 * when it closes. Each incident has a notice of what the receiver knows, so nothing is queued.
 *
 * Aggregators of a pair take turns. Each claims a call in a shared setting before it makes it, and says there
 * when the receiver has accepted it. One that is later in the order waits a moment, and calls only if no peer
 * has. Where the two see different incidents, or cannot reach each other, both call. */
#pragma once

#include "kbn/aggregator/engine.h"

/* A zeroed turn is that of an aggregator without peers. */
typedef struct {
    bool has_peers, peer_is_up;
    size_t place; /* So many peers that are up come before us. */
} kbn_turn;

typedef struct {
    kbn_uuid id;
    int64_t repeat_ms; /* It is reminded this often. With 0 it is not. */
    kbn_turn turn;
} kbn_callee;

typedef enum { KBN_CALL_NONE, KBN_CALL_NEWS, KBN_CALL_END } kbn_call_kind;

typedef struct {
    kbn_call_kind kind;
    kbn_uuid incident;
    kbn_notice notice; /* The receiver knows this once it has accepted the call. */
} kbn_incident_call;

/* Makes the open incidents owed to the receiver, and excuses it from those that have come and gone under a
 * silence. Call it whenever incidents change, even while the receiver is away. */
void kbn_calls_enrol(kbn_engine *engine, kbn_uuid receiver);
/* Returns the call that is due, after claiming it. If there is none, its kind says so, and `*due_ms` is when
 * to ask again unless incidents, settings or the turn change first. */
kbn_incident_call kbn_calls_begin(kbn_engine *engine, const kbn_callee *callee, kbn_instant now,
                                  int64_t *due_ms);
/* Ends a call. One that was not accepted is owed again. */
void kbn_calls_end(kbn_engine *engine, const kbn_callee *callee, const kbn_incident_call *call,
                   bool is_accepted, kbn_instant now);
/* Returns whether the receiver knows the incident as open. */
bool kbn_callee_knows(const kbn_callee *callee, const kbn_incident *incident);
