/* background.h: drives the snapshot rules and the route plans, and holds back the readers who wait for them.
 * A reader waits first for the rules, whose actions may change costs, and then for the routes. */
#pragma once

#include "kbn/aggregator/aggregator.h"
#include "shell/wakeup.h"

typedef struct kbn_background kbn_background;

/* Borrows all its arguments. */
KBN_NONNULL kbn_background *kbn_background_open(uv_loop_t *loop, kbn_engine *engine, kbn_wakeup *wakeup);
/* Starts the work that is due, and returns the time of the next poll. */
int64_t kbn_background_poll(kbn_background *background, kbn_instant now);
/* See kbn_aggregator_when_settled(). */
void kbn_background_when_settled(kbn_background *background, kbn_done *done, void *context);
/* Calls back those readers who need wait no longer. */
void kbn_background_release_waiters(kbn_background *background, kbn_instant now);
/* Ends the work, and fails every wait. Run the loop to its end before kbn_background_free(). */
void kbn_background_stop(kbn_background *background);
void kbn_background_free(kbn_background *background);
