/* channels.h: gives a batch that only subscribers want a cheaper delivery tree than the routes make.
 * Its targets are chosen already, and the tree lies on links that work, so no plan can cost a message. A new
 * plan only changes the next batch. */
#pragma once

#include "kbn/knowledge/channel.h"
#include "tables.h"

typedef struct kbn_channel_selector kbn_channel_selector;

KBN_NONNULL kbn_channel_selector *kbn_channel_selector_new(kbn_semantic_env *env, kbn_site_tables *tables);
void kbn_channel_selector_free(kbn_channel_selector *selector);
/* See kbn_semantic_set_channels(). */
void kbn_channel_selector_set_plan(kbn_channel_selector *selector, kbn_channel_plan *plan, int64_t until_ms);
/* The routes have changed, so what was worked out from them is dropped. */
void kbn_channel_selector_invalidate(kbn_channel_selector *selector);
/* This is the extension's `choose_tree`. */
bool kbn_channel_selector_choose(kbn_channel_selector *selector, kbn_delivery_tree *tree, kbn_cursor batch,
                                 bool keep_routes);
/* Sets the counters of what the batches would have cost on the routes, and of what they have cost. */
void kbn_channel_selector_add_status(const kbn_channel_selector *selector, kbn_router_status *status);
