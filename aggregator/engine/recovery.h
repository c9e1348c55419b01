/* recovery.h: the engine's state across a restart: a checkpoint, and the records that followed it.
 * The time between the two runs does not count, so no broker is silent for our own absence. */
#pragma once

#include "engine/work.h"

/* The longest that a sender backs off, and a little. */
enum { KBN_RECONNECT_GRACE_MS = 12000 };

/* Appends all but the settings and events, which the store keeps by themselves. */
void kbn_checkpoint_encode(const kbn_engine *engine, kbn_instant now, kbn_buffer *out);

/* Zeroed means nothing was stored. */
typedef struct {
    kbn_engine *engine;
    kbn_table alerts;      /* the latest record of each, by id */
    int64_t last_ms;       /* on the earlier run's steady clock */
    uint64_t routes_event; /* the last event that the checkpoint's routes include */
    bool routes_carried;
} kbn_recovery;

/* Give it the checkpoint, the settings, the journal since, and the events, in that order.
 * False if the record is damaged. */
bool kbn_recovery_add(kbn_recovery *recovery, kbn_record_kind kind, kbn_cursor content);
/* Like kbn_engine_new(), but the engine keeps records. */
KBN_NONNULL kbn_engine *kbn_recovery_finish(kbn_recovery *recovery, kbn_mesh *mesh, kbn_rules rules,
                                            kbn_instant now);
void kbn_recovery_free(kbn_recovery *recovery);
