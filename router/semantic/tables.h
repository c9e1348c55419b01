/* tables.h: every site's subscription table, and their exchange.
 *
 * Each site sends its own table, whole, to every site that has not acknowledged it. A site acknowledges a
 * table once that is on its disk and its broker sends it the topics. No aggregator takes part. */
#pragma once

#include "env.h"
#include "samples.h"
#include "subscription.h"

typedef struct kbn_site_tables kbn_site_tables;

/* It marks the statuses of `subscriptions` as stale when a site applies this site's table. */
KBN_NONNULL kbn_site_tables *kbn_site_tables_new(kbn_semantic_env *env, kbn_subscription_set *subscriptions);
void kbn_site_tables_free(kbn_site_tables *tables);
/* Parses the filters of all tables anew, after the ontology or the mesh file has changed. */
void kbn_site_tables_configure(kbn_site_tables *tables);

/* ---- This site's table ---- */

/* Makes a new version of it, unless it is as it was. */
void kbn_site_tables_set_own(kbn_site_tables *tables, const kbn_subscription_table *table);
/* Returns the latest version of it that `site` is known to apply, or 0. */
uint64_t kbn_site_tables_applied_at(kbn_site_tables *tables, const kbn_site *site);

/* ---- Any site's table ---- */

typedef struct {
    uint64_t version; /* 0 if the router has none */
    size_t bytes;
    const kbn_subscription_table *table; /* It is good until that site's next version. */
    int64_t tightest_delay_ms;           /* among the filters of another site, or 0 */
} kbn_held_table;

kbn_held_table kbn_site_tables_get(kbn_site_tables *tables, const kbn_site *site);
/* Whether any other site has a filter. */
bool kbn_site_tables_any(const kbn_site_tables *tables);
/* Adds the other sites whose table matches the message, and notes the matching filters in `samples`. */
void kbn_site_tables_match(kbn_site_tables *tables, const char *topic, kbn_content *content,
                           kbn_site_list *destinations, kbn_match_samples *samples);

/* ---- The exchange ---- */

/* Takes a table, or the ack of one. */
void kbn_site_tables_take(kbn_site_tables *tables, kbn_site *origin, const kbn_packet *packet);
/* What was sent to the site may be lost. */
void kbn_site_tables_resend(kbn_site_tables *tables, const kbn_site *site);
/* Has the core take the topics that any table needs. */
void kbn_site_tables_update_interest(kbn_site_tables *tables);
/* Sends the tables and acks that are due. */
void kbn_site_tables_step(kbn_site_tables *tables);
/* No table is acknowledged before all that the journal has now is on disk. */
void kbn_site_tables_await_journal(kbn_site_tables *tables);

void kbn_site_tables_save_all(kbn_site_tables *tables);
void kbn_site_tables_load(kbn_site_tables *tables, kbn_cursor record);
