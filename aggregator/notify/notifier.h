/* notifier.h: sends each receiver every stored alert event, in order, until the receiver has accepted it.
 * Each receiver's cursor is local state, and the events are in the store, so retries outlive a restart. */
#pragma once

#include "store/store.h"

/* A receiver that is further behind skips the oldest events, and gets all firing alerts instead. */
enum { KBN_MAX_UNSENT_ALERTS = 20000, KBN_ALERTS_PER_NOTIFICATION = 200 };

typedef struct kbn_notifier kbn_notifier;

/* Borrows the engine, and reads from the store the events that some receiver has not accepted yet. */
KBN_NONNULL kbn_notifier *kbn_notifier_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store);
/* Follows the engine's mesh and events, sends what is due, and returns the time of the next poll. */
int64_t kbn_notifier_poll(kbn_notifier *notifier, kbn_instant now);
void kbn_notifier_close(kbn_notifier *notifier);
