/* change_log.h: the recent change events, which are the stream that patterns read.
 * The engine has a change log only while it has a pattern. Without one, adding to it does nothing. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "patterns/change_event.h"

enum { KBN_CHANGE_LOG_BYTES = 2 << 20 }; /* A full log drops its older half. */

typedef struct kbn_change_log {
    kbn_buffer events; /* Each is an encoded kbn_change_event, and the oldest comes first. */
    size_t consumed;   /* The patterns have read this many bytes of `events`. */
    /* The log's time is the steady clock plus this offset. It starts at the wall clock and never steps. */
    int64_t clock_offset_ms;
    int64_t complete_since_ms; /* No event after this time of the log has been dropped. */
    int64_t restate_ms;        /* The firing alerts are due to be added again then, on the steady clock. */
    uint64_t count;
} kbn_change_log;

/* Returns an empty log, and notes in each link whether it is delayed or lossy already. */
KBN_NONNULL kbn_change_log *kbn_change_log_new(kbn_network *network, kbn_instant now);
void kbn_change_log_free(kbn_change_log *log); /* Accepts NULL. */

/* These two add an event if `state` is a change. Call them before the new state is set. */
void kbn_change_log_add_link_state(kbn_engine *engine, const kbn_link *link, kbn_link_state state,
                                   kbn_instant now);
void kbn_change_log_add_broker_state(kbn_engine *engine, const kbn_broker *broker, kbn_broker_state state,
                                     kbn_instant now);
/* Adds the change events that an alert's or a reroute's event amounts to. */
void kbn_change_log_add_event(kbn_engine *engine, const kbn_event *event, kbn_instant now);

/* The functions below need the engine to have a change log. */

/* Adds an event if the link's delay or loss has crossed a threshold. */
void kbn_change_log_add_threshold_crossings(kbn_engine *engine, kbn_link *link, kbn_instant now);
/* Adds each firing alert again if that is due, so that it stays within the patterns' windows. */
void kbn_change_log_restate_alerts(kbn_engine *engine, kbn_instant now);
/* Notes that the patterns have read everything, and drops the oldest events if the log is full. */
void kbn_change_log_mark_consumed(kbn_change_log *log);
