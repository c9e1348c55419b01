/* aggregator.h: the engine on an event loop, with its store and its background work.
 * Call each function on the loop's thread, unless its comment says otherwise. */
#pragma once

#include <uv.h>

#include "kbn/aggregator/engine.h"
#include "kbn/aggregator/history.h"

typedef struct kbn_aggregator kbn_aggregator;

/* Opens or makes the store in `folder`, and recovers from it. Takes over `mesh` and `rules` either way. */
kbn_aggregator *kbn_aggregator_open(uv_loop_t *loop, const char *folder, kbn_mesh *mesh, kbn_rules rules,
                                    kbn_error *err);
/* Commits what is left, and ends every wait and isolated job with an error, before it returns. Run the loop
 * to its end, and then free the aggregator. */
void kbn_aggregator_stop(kbn_aggregator *aggregator);
void kbn_aggregator_free(kbn_aggregator *aggregator);

/* Whatever is changed through the engine is stored and followed up at the end of this turn of the loop. */
KBN_NONNULL kbn_engine *kbn_aggregator_engine(kbn_aggregator *aggregator);
/* Returns the id that tells this store from all others in versions and event ids. It outlives restarts. */
const char *kbn_aggregator_id(const kbn_aggregator *aggregator);
const char *kbn_aggregator_store_path(const kbn_aggregator *aggregator);
/* Fails with KBN_FAULT_UNAVAILABLE while the store cannot write or is too far behind. */
bool kbn_aggregator_can_store(const kbn_aggregator *aggregator, kbn_error *err);

/* Parses a request's body, checks it against the grant and applies it. Acknowledge it only after
 * kbn_aggregator_when_stored(). While the store is failing it acts on the body, but refuses it. */
bool kbn_aggregator_ingest(kbn_aggregator *aggregator, const kbn_grant *grant, const char *body, size_t size,
                           int64_t sender_wall_ms, kbn_error *err);

/* Each callback below is called exactly once, and never before the call that took it has returned.
 * `err` is NULL on success. */
typedef void kbn_done(void *context, const kbn_error *err);

/* Calls back once every change so far is on disk. */
void kbn_aggregator_when_stored(kbn_aggregator *aggregator, kbn_done *done, void *context);
/* Calls back once whole-network rules and routes have seen every change so far, or after a second.
 * A reader that waits for it sees the effects of each acknowledged report, and no sender has to wait. */
void kbn_aggregator_when_settled(kbn_aggregator *aggregator, kbn_done *done, void *context);

/* `notify` is called whenever the engine's events.released has risen. */
void kbn_aggregator_on_events(kbn_aggregator *aggregator, void (*notify)(void *context), void *context);

enum { KBN_ISOLATED_LIMIT_MS = 2000, KBN_MAX_ISOLATED_OUTPUT = 256 << 20, KBN_MAX_ISOLATED_WAITING = 64 };

/* A job runs in a forked child. It reads a snapshot of all memory, and changes nothing in the parent. It has
 * no open files and no other threads. */
typedef bool kbn_isolated_job(void *context, kbn_buffer *out, kbn_error *err);
/* The callback may take over the content of `out`. */
typedef void kbn_isolated_done(void *context, kbn_buffer *out, const kbn_error *err);

/* Runs a job that is long, or whose length a user decides. The child is killed after `limit_ms`, which fails
 * with KBN_FAULT_INVALID. With too many jobs waiting it fails with KBN_FAULT_UNAVAILABLE. */
void kbn_aggregator_isolate(kbn_aggregator *aggregator, int64_t limit_ms, kbn_isolated_job *job,
                            kbn_isolated_done *done, void *context);

/* Reads one link's history from the disk, so call it on a worker thread; any number may at once. It fails
 * with KBN_FAULT_MISSING for a link that never reported, and with KBN_FAULT_INVALID over
 * KBN_MAX_HISTORY_ROWS. The result is not filtered by role. */
bool kbn_aggregator_read_history(kbn_aggregator *aggregator, const kbn_history_query *query,
                                 kbn_series *series, kbn_error *err);
/* Does the same for several links, and adds them to `history`. Finding none is no error, and the limit is on
 * all their rows together. */
bool kbn_aggregator_read_histories(kbn_aggregator *aggregator, const kbn_history_query *query,
                                   kbn_histories *history, kbn_error *err);

/* A visitor returns false to stop. The event is valid only during the call, and is not filtered by role. */
typedef bool kbn_event_visitor(void *context, const kbn_event *event);
/* Visits the stored events numbered below `before`, newest first. Call it on a worker thread. */
bool kbn_aggregator_read_events(kbn_aggregator *aggregator, uint64_t before, kbn_event_visitor *visit,
                                void *context, kbn_error *err);

/* Appends a copy of the catalog, which another thread can give to kbn_catalog_decode(). */
void kbn_aggregator_copy_catalog(kbn_aggregator *aggregator, kbn_buffer *out);

/* Returns how far back history reaches, and the store's size, as of the last commit. */
kbn_history_reach kbn_aggregator_history_reach(const kbn_aggregator *aggregator);
