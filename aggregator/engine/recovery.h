/* recovery.h: rebuilds the engine after a restart, from a checkpoint and the records that followed it.
 * The time between the two runs does not count, so no broker falls silent because we were away. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "records.h"

/* This is a little more than the longest time for which a sender backs off. */
enum { KBN_RECONNECT_GRACE_MS = 12000 };

/* A zeroed value means that nothing was stored. */
typedef struct {
    kbn_engine *engine;
    kbn_table alerts;      /* This holds the latest record of each alert, by id. */
    int64_t last_ms;       /* This is the last time seen on the earlier run's steady clock. */
    uint64_t routes_event; /* The checkpoint's routes include the events up to this one. */
    bool routes_carried;
} kbn_recovery;

/* Replays one record. Give it the checkpoint, the settings, the journal since, and the events, in that order.
 * Returns false if the record is damaged. */
bool kbn_recovery_add(kbn_recovery *recovery, kbn_record_kind kind, kbn_cursor content);
/* Returns the engine, like kbn_engine_new(), with its journal enabled. It leaves `recovery` empty. */
KBN_NONNULL kbn_engine *kbn_recovery_finish(kbn_recovery *recovery, kbn_mesh *mesh, kbn_rules rules,
                                            kbn_instant now);
void kbn_recovery_free(kbn_recovery *recovery);
