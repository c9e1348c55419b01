/* network_edit.h: adds brokers and links to the network, and removes them. It knows nothing of alerts or
 * routes. */
#pragma once

#include "kbn/aggregator/network.h"

/* Returns the broker of that name. If there is none, it adds an unlisted one. */
KBN_NONNULL kbn_broker *kbn_network_ensure_broker(kbn_network *network, const char *name);
/* Frees the broker if it is unlisted and nothing refers to it any more. */
void kbn_network_release_broker(kbn_network *network, kbn_broker *broker);

/* Adds a link, and its far end if that is new. `position` must keep the broker's links sorted. The key is
 * copied. */
KBN_NONNULL kbn_link *kbn_network_insert_link(kbn_network *network, kbn_broker *from, size_t position,
                                              const kbn_link_key *key);
/* Frees a link, whose alerts must have been resolved. */
void kbn_network_remove_link(kbn_network *network, kbn_broker *from, size_t position);
void kbn_link_forget_path(kbn_network *network, kbn_link *link);

/* Copies the report's notes and values. With `overlay`, the link keeps the values that the report lacks. */
void kbn_link_set_values(kbn_link *link, const kbn_link_report *report, bool overlay);

/* Makes sure that no broker counts as silent, and no router as absent, before `until_ms`. This is for when
 * the aggregator itself could not take reports. */
void kbn_network_extend_deadlines(kbn_network *network, int64_t until_ms);

void kbn_router_record_free(kbn_router_record *router); /* Accepts NULL. */
void kbn_network_free(kbn_network *network);
