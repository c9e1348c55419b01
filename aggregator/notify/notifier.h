/* notifier.h: sends Alertmanager every stored alert event, in order, and it and the webhooks the calls
 * that they are owed about incidents. Each is tried until the receiver has accepted it. Cursors, events and
 * incidents are all in the store, so retries outlive a restart. */
#pragma once

#include "notify/calls.h"
#include "store/store.h"

/* A receiver that is further behind skips the oldest events, and gets all firing alerts instead. */
enum { KBN_MAX_UNSENT_ALERTS = 20000 };

typedef struct kbn_notifier kbn_notifier;

/* Borrows the engine, and reads from the store the events that some receiver has not accepted yet. */
KBN_NONNULL kbn_notifier *kbn_notifier_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store);
/* Follows the engine's mesh and events, sends what is due, and returns the time of the next poll. */
int64_t kbn_notifier_poll(kbn_notifier *notifier, kbn_turn turn, kbn_instant now);
void kbn_notifier_close(kbn_notifier *notifier);
