/* pair.h: keeps the settings of aggregators that serve the same brokers alike. */
#pragma once

#include "cluster/contact.h"
#include "engine/sharing.h"

typedef struct kbn_pair kbn_pair;

KBN_NONNULL kbn_pair *kbn_pair_open(uv_loop_t *loop, kbn_aggregator *aggregator, kbn_contacts *contacts);
/* Follows the engine's mesh. With a NULL key there are no peers. */
void kbn_pair_configure(kbn_pair *pair, const char *key);
/* Starts the exchanges that are due. Returns when it next wants a look. */
int64_t kbn_pair_look(kbn_pair *pair, kbn_instant now);
/* Those who wait then wait only for the store. Accepts NULL. */
void kbn_pair_close(kbn_pair *pair);

bool kbn_pair_has_key(const kbn_pair *pair, const char *secret);
KBN_NONNULL const kbn_sharer *kbn_pair_sharer(const kbn_pair *pair);
void kbn_pair_when_shared(kbn_pair *pair, kbn_done *done, void *context);
