/* interest.h: which other sites want which topics, and so what the router takes from this site's broker. */
#pragma once

#include "journal.h"
#include "kbn/model/flow.h"
#include "kbn/router/mesh/sites.h"

typedef struct kbn_interest kbn_interest;

/* It tells `broker` whenever the filters change. */
KBN_NONNULL kbn_interest *kbn_interest_new(const kbn_router_context *context, const kbn_sites *sites,
                                           kbn_router_journal *journal, kbn_broker_adapter broker);
void kbn_interest_free(kbn_interest *interest);
/* Adopts the flows that start at this site. Returns whether a reload has changed them. */
bool kbn_interest_configure(kbn_interest *interest);
/* Sets the filters that the extension needs beside those. It copies them. */
void kbn_interest_set_extra(kbn_interest *interest, const kbn_strings *filters);

/* Fills `destinations` with the sites that flows take the topic to. One that only watches gets no messages.
 * Returns those flows' matches, which are good until the next topic is looked up. */
KBN_NONNULL const kbn_flow_matches *kbn_interest_find_sites(kbn_interest *interest, const char *topic,
                                                            kbn_site_list *destinations);

/* Returns the matches for one site, or for all with NULL. They are good for as long. */
KBN_NONNULL const kbn_flow_matches *kbn_interest_find_flows(kbn_interest *interest, const char *topic,
                                                            const kbn_site *site);

/* Whether any flow takes the topic, so that its retained value matters to others. */
bool kbn_interest_has(kbn_interest *interest, const char *topic);

/* Takes the adapter's `subscribed` event, and journals it. Returns whether the session has a new filter. */
bool kbn_interest_confirm(kbn_interest *interest, const kbn_strings *filters, bool is_current);
/* Whether the broker has confirmed the present filters. */
bool kbn_interest_is_confirmed(const kbn_interest *interest);

/* The journal has the filters of the broker's session. Loading gives them to the adapter. */
void kbn_interest_save(const kbn_interest *interest);
void kbn_interest_load(kbn_interest *interest, kbn_cursor record);
