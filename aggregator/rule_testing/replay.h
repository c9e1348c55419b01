/* replay.h: replays history against one rule, on an engine of its own. It has no clock or I/O. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "kbn/aggregator/history.h"

/* Returns a mesh with nothing but the names and labels of some brokers. The caller frees it. */
KBN_NONNULL kbn_mesh *kbn_mesh_of_labels(const kbn_mesh_broker *brokers, size_t count);

/* Set `mesh` and `rule`, which it takes over, `interval_ms` and `events`, and zero the rest. */
typedef struct {
    kbn_mesh *mesh;
    kbn_rule *rule;
    int64_t interval_ms; /* This stands in for the reports' interval, which history does not record. */
    kbn_buffer *events;  /* This gets a record for each alert event. */
    size_t samples;
    /* The rest is private. */
    kbn_engine *engine;
    uint64_t collected;
    int64_t wall_ms;
} kbn_replay;

/* Replays a part of history, which must be later than the one before. */
void kbn_replay_add(kbn_replay *replay, const kbn_histories *past);
/* Lets time pass until `end_wall_ms`, and frees all that it holds. */
void kbn_replay_finish(kbn_replay *replay, int64_t end_wall_ms);
