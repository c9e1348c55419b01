/* chronicle.h: the newest part of the stream that patterns read.
 * The engine has one only while it has a pattern, and without it the kbn_chronicle_note_ calls do nothing. */
#pragma once

#include "engine/work.h"

enum { KBN_CHRONICLE_BYTES = 2 << 20 }; /* It keeps at least half of this. */

struct kbn_chronicle {
    kbn_buffer happenings;   /* encoded, the oldest first */
    size_t fed;              /* the patterns have had this many of the bytes */
    int64_t clock_offset_ms; /* its time is the steady clock's plus this, so it starts as the wall clock */
    int64_t whole_since_ms;  /* nothing later is missing */
    int64_t restate_ms;      /* on the steady clock */
    uint64_t count;
};

KBN_NONNULL kbn_chronicle *kbn_chronicle_new(kbn_network *network, kbn_instant now);
void kbn_chronicle_free(kbn_chronicle *chronicle); /* Accepts NULL. */

/* Each is called before the new state is set. */
void kbn_chronicle_note_link(kbn_engine *engine, const kbn_link *link, kbn_link_state state, kbn_instant now);
void kbn_chronicle_note_broker(kbn_engine *engine, const kbn_broker *broker, kbn_broker_state state,
                               kbn_instant now);
/* Notes only that delay or loss has crossed a threshold. It needs a chronicle. */
void kbn_chronicle_look_at_values(kbn_engine *engine, kbn_link *link, kbn_instant now);
void kbn_chronicle_note_event(kbn_engine *engine, const kbn_event *event, kbn_instant now);

/* States the firing alerts again, if that is due. */
void kbn_chronicle_tick(kbn_engine *engine, kbn_instant now);
/* Takes all as fed, and forgets the oldest if it is full. */
void kbn_chronicle_settle(kbn_chronicle *chronicle);
