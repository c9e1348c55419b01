/* notifier.h: tells each receiver of every stored alert event, in order, until it has taken it.
 * How far each has got is kept in the settings, and the events in the store, so retries outlive a restart. */
#pragma once

#include "store/store.h"

/* Beyond this the oldest events are skipped, and the receiver gets all that fires instead. */
enum { KBN_MAX_UNSENT_ALERTS = 20000, KBN_ALERTS_PER_NOTIFICATION = 200 };

typedef struct kbn_notifier kbn_notifier;

KBN_NONNULL kbn_notifier *kbn_notifier_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store);
/* Follows the engine's mesh and events, and sends what is due. Returns when it next wants a look. */
int64_t kbn_notifier_poll(kbn_notifier *notifier, kbn_instant now);
void kbn_notifier_close(kbn_notifier *notifier);
