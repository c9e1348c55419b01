/* committer.h: writes the engine's journal buffer to the store, on a thread of its own.
 * This is group commit: whatever arrives while one commit is written goes into the next. Commits are numbered
 * from 1. Between commits, the same thread seals history and applies the retention limits. */
#pragma once

#include "cluster/uplink.h"
#include "shell/wakeup.h"
#include "store/store.h"

typedef struct kbn_committer kbn_committer;

/* Borrows all its arguments. From now on nobody else may write to the store. */
KBN_NONNULL kbn_committer *kbn_committer_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store,
                                              kbn_wakeup *wakeup);
/* Starts a commit or a step of maintenance if one is due, and returns the time of the next poll. The spools
 * of `uplink`, which may be NULL, are synced before the commit. */
int64_t kbn_committer_poll(kbn_committer *committer, kbn_uplink *uplink, kbn_instant now);

/* Tells the engine whether the store is failing. While it is, this releases the events that are not on disk.
 */
void kbn_committer_review(kbn_committer *committer, kbn_instant now);
/* Whether the store is failing, and there is memory left for what the engine makes of further reports. */
bool kbn_committer_may_preview(const kbn_committer *committer);
/* Fails while the store cannot write or is too far behind, and after kbn_committer_stop(). */
bool kbn_committer_can_store(const kbn_committer *committer, kbn_error *err);
/* Returns the number of the commit that holds, or will hold, every change so far. */
uint64_t kbn_committer_covering_commit(const kbn_committer *committer);
bool kbn_committer_has_stored(const kbn_committer *committer, uint64_t commit);
/* Returns how far history reached after the last commit or maintenance. */
kbn_history_reach kbn_committer_history_reach(const kbn_committer *committer);

/* Returns the catalog of the present mesh. It is good until the loop goes on. */
KBN_NONNULL const kbn_buffer *kbn_committer_catalog(kbn_committer *committer);

/* Calls `done` later, once every change so far is on disk or cannot get there. */
void kbn_committer_when_stored(kbn_committer *committer, kbn_done *done, void *context);
/* Calls back those waiters who need wait no longer. */
void kbn_committer_release_waiters(kbn_committer *committer);
/* Has `notify` called whenever new events are released. */
void kbn_committer_on_events(kbn_committer *committer, void (*notify)(void *context), void *context);

/* Waits for the thread's current job, and ends the thread. */
void kbn_committer_stop(kbn_committer *committer);
/* After the stop, this commits what is left with a checkpoint, and compacts the store, on this thread. */
void kbn_committer_flush(kbn_committer *committer);
/* Release the waiters first. */
void kbn_committer_free(kbn_committer *committer);
