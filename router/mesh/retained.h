/* retained.h: the latest version of each retained value that has passed this router, deletions included.
 *
 * Only a later version replaces a value, so all sites converge on the same one. The store also knows where
 * the site's broker may hold something else: such a value is dirty, and is published again. */
#pragma once

#include "journal.h"
#include "kbn/router/mesh/batch.h"
#include "kbn/router/mesh/sites.h"

typedef struct kbn_retained_store kbn_retained_store;
typedef struct kbn_retained_entry kbn_retained_entry;

KBN_NONNULL kbn_retained_store *kbn_retained_store_new(kbn_router_context *context, const kbn_sites *sites,
                                                       kbn_router_journal *journal,
                                                       kbn_broker_adapter broker);
void kbn_retained_store_free(kbn_retained_store *store);
size_t kbn_retained_store_count(const kbn_retained_store *store);

/* ---- Values on their way ---- */

/* Gives a retained message from this site's broker its version. Returns false for a replay that is no news.
 */
bool kbn_retained_store_take(kbn_retained_store *store, kbn_batch_item *item);
/* Decides on a retained message that is about to go to this site's broker. Returns false to skip it. It
 * loses its retain flag if a later value stands. If `*entry` gets set, kbn_retained_store_settle() must
 * follow. */
bool kbn_retained_store_admit(kbn_retained_store *store, kbn_batch_item *item, bool from_here,
                              kbn_retained_entry **entry);
/* The broker has answered that message; or else the connection has ended, and the value is dirty. */
void kbn_retained_store_settle(kbn_retained_store *store, kbn_retained_entry *entry, bool answered);

/* ---- Comparing with the broker ---- */

/* The broker is about to replay its retained values. Those that it shows are clean again. */
void kbn_retained_store_expect_replay(kbn_retained_store *store, kbn_broker_caps caps, bool session_lost);
/* The broker has confirmed the subscriptions, so the replay will soon be over. */
void kbn_retained_store_subscribed(kbn_retained_store *store);
/* The broker may hold another value for this topic than the store, which must have one. */
void kbn_retained_store_mark_dirty(kbn_retained_store *store, const char *topic);

/* Gets a value as it stands now, as a repair. It may change the entry of that topic, and no other. */
typedef void kbn_retained_visitor(void *context, const kbn_batch_item *value);

void kbn_retained_store_visit_all(kbn_retained_store *store, kbn_retained_visitor *visit, void *context);
/* Once values have been dirty for a while, this visits each of them. They stay dirty until they are admitted.
 */
void kbn_retained_store_visit_dirty(kbn_retained_store *store, kbn_retained_visitor *visit, void *context);
/* Once a replay is over, this visits each value that the broker should have shown in it, and has not. */
void kbn_retained_store_visit_missing(kbn_retained_store *store, kbn_retained_visitor *visit, void *context);

/* ---- The journal ---- */

/* It also forgets old deletions. */
void kbn_retained_store_save_all(kbn_retained_store *store);
void kbn_retained_store_load(kbn_retained_store *store, kbn_cursor record);
