/* pace.h: says in which of its time slots a link is probed. No clock or I/O.
 *
 * A steady link is probed seldom. A reply that is overdue, or much slower than those before, brings probes in
 * every slot, so a verdict comes soon after the first sign of trouble and never rests on one probe. */
#pragma once

#include "kbn/model/mesh.h"
#include "tracker.h"

typedef struct {
    int64_t slot_ns, idle_ns;
    bool rare;     /* The interval is longer than a verdict should take, so there are slots between probes. */
    bool follows;  /* The far end is behind NAT, so its probes must come first and open the way. */
    bool troubled; /* There has been a sign of trouble since the owner last cleared this. */
    int owed;      /* So many more probes go in consecutive slots. */
    int64_t far_probe_ns; /* The far end's latest probe arrived then. */
    int64_t prompted_ns;  /* The latest probe out of turn was asked for then. */
} kbn_pace;

kbn_pace kbn_pace_of(kbn_period period);
/* Returns a tracker that suits the pace. */
kbn_tracker kbn_pace_new_tracker(const kbn_pace *pace, uint32_t first_seq, int64_t now_ns);

/* Call it once in each slot, and send a probe if it returns true. */
bool kbn_pace_take_slot(kbn_pace *pace, const kbn_tracker *tracker, int64_t now_ns);
/* A reply has changed the tracker's round trip from `before_ns`, which is 0 at the first reply. */
void kbn_pace_note_round_trip(kbn_pace *pace, int64_t before_ns, int64_t after_ns);
/* A probe of the far end has arrived, so the way back is open and the radio is awake. */
void kbn_pace_note_far_probe(kbn_pace *pace, const kbn_tracker *tracker, int64_t now_ns);
/* Asks for a probe in the next slot, where they are rare. */
void kbn_pace_hurry(kbn_pace *pace, int64_t now_ns);
