#include "tables.h"

#include <string.h>

#include "kbn/model/flow.h"
#include "kbn/model/topic.h"

enum {
    MAX_HELD_BYTES = 16 << 20, /* of all sites' tables together */
    MIN_RESEND_GAP_MS = 500,
    RESEND_BYTES_PER_MS = 32, /* This is the rate of the slowest link that is expected to work. */
    MAX_BACKOFF = 8,
};

typedef struct {
    /* The site's table, as this router has it. */
    uint64_t version;
    kbn_buffer bytes;
    kbn_subscription_table decoded;
    kbn_matcher_entry *entries; /* one for each filter, unless it is this site's table */
    int64_t tightest_delay_ms;
    bool ack_due;
    /* How far the site has this site's table. */
    uint64_t acked_version, acked_state_id, sent_version;
    int64_t resend_ms, resend_gap_ms;
} site_table;

struct kbn_site_tables {
    kbn_semantic_env *env;
    kbn_subscription_set *subscriptions;
    kbn_per_site by_site;
    kbn_matcher matcher; /* of the other sites' filters */
    size_t bytes;
    uint64_t first_version; /* of this site's table since the start */
    uint64_t journal_ticket;
    bool interest_stale;
};

static site_table *table_of(kbn_site_tables *tables, const kbn_site *site) {
    return kbn_per_site_get(&tables->by_site, site, sizeof(site_table));
}

static site_table *own_table(kbn_site_tables *tables) {
    return table_of(tables, tables->env->sites->self);
}

/* ---- Holding tables ---- */

/* A filter means what its own site's ontology says. Where ours is another, or we cannot read the filter, the
 * whole topic is sent and the far site picks. So no match is lost. */
static kbn_filter *parse_filter(const kbn_semantic_env *env, const char *their_ontology, const char *where) {
    kbn_filter *filter = kbn_filter_parse(where, env->ontology, NULL);
    if (filter &&
        (strcmp(their_ontology, env->ontology_digest.text) == 0 || !kbn_filter_reads_ontology(filter)))
        return filter;
    kbn_filter_free(filter);
    return kbn_filter_parse("", env->ontology, NULL);
}

static void add_to_matcher(kbn_site_tables *tables, kbn_site *site) {
    site_table *table = table_of(tables, site);
    tables->interest_stale = true;
    if (site == tables->env->sites->self || !site->config)
        return;
    table->entries = kbn_alloc(table->decoded.filters.count + 1, sizeof *table->entries);
    for (size_t i = 0; i < table->decoded.filters.count; i++) {
        const kbn_subscription_filter *filter = &table->decoded.filters.items[i];
        table->entries[i] =
            (kbn_matcher_entry){.topic = filter->topic,
                                .filter = parse_filter(tables->env, table->decoded.ontology, filter->where),
                                .owner = site,
                                .id = kbn_subscription_filter_id(filter)};
        table->tightest_delay_ms = kbn_tighter_delay_ms(table->tightest_delay_ms, filter->max_delay_ms);
        kbn_matcher_add(&tables->matcher, &table->entries[i], tables->env->ontology);
    }
}

static void remove_from_matcher(kbn_site_tables *tables, site_table *table) {
    for (size_t i = 0; table->entries && i < table->decoded.filters.count; i++)
        kbn_matcher_remove(&tables->matcher, &table->entries[i]);
    free(table->entries);
    table->entries = NULL;
    table->tightest_delay_ms = 0;
}

static void release_table(void *entry) {
    site_table *table = entry;
    kbn_subscription_table_free(&table->decoded);
    kbn_buffer_free(&table->bytes);
}

static void replace(kbn_site_tables *tables, site_table *table, uint64_t version, kbn_cursor bytes) {
    remove_from_matcher(tables, table);
    tables->bytes += kbn_cursor_left(bytes) - table->bytes.size;
    release_table(table);
    kbn_buffer_add(&table->bytes, bytes.at, kbn_cursor_left(bytes));
    kbn_subscription_table_decode(kbn_cursor_of(&table->bytes), &table->decoded);
    table->version = version;
}

static bool is_readable(kbn_cursor bytes) {
    KBN_AUTO(kbn_subscription_table_free) kbn_subscription_table table;
    return kbn_subscription_table_decode(bytes, &table);
}

kbn_site_tables *kbn_site_tables_new(kbn_semantic_env *env, kbn_subscription_set *subscriptions) {
    kbn_site_tables *tables = kbn_alloc(1, sizeof *tables);
    *tables = (kbn_site_tables){.env = env, .subscriptions = subscriptions};
    return tables;
}

void kbn_site_tables_free(kbn_site_tables *tables) {
    KBN_EACH (table, tables->by_site)
        remove_from_matcher(tables, *table);
    kbn_per_site_free(&tables->by_site, release_table);
    free(tables);
}

void kbn_site_tables_configure(kbn_site_tables *tables) {
    /* The matcher must be empty before it takes a filter of another ontology. */
    KBN_EACH (table, tables->by_site)
        remove_from_matcher(tables, *table);
    KBN_EACH (site, tables->env->sites->all)
        add_to_matcher(tables, *site);
}

void kbn_site_tables_set_own(kbn_site_tables *tables, const kbn_subscription_table *table) {
    const kbn_router_context *context = tables->env->context;
    site_table *own = own_table(tables);
    KBN_AUTO_BUFFER bytes = {0};
    kbn_subscription_table_encode(table, &bytes);
    bool unchanged = own->bytes.size == bytes.size && memcmp(own->bytes.data, bytes.data, bytes.size) == 0;
    /* A mesh that has never had subscriptions exchanges no tables. */
    if (unchanged || (!own->version && !context->mesh->knowledge.subscribable.count))
        return;
    /* Versions follow the wall clock, so that they are usually above those from before a restart. */
    uint64_t version = KBN_MAX(own->version + 1, (uint64_t)KBN_MAX(context->now.wall_ms, 0));
    replace(tables, own, version, kbn_cursor_of(&bytes));
    tables->interest_stale = true;
    if (!tables->first_version)
        tables->first_version = version;
}

uint64_t kbn_site_tables_applied_at(kbn_site_tables *tables, const kbn_site *site) {
    const site_table *theirs = table_of(tables, site);
    /* A site with a new state id has lost its journal, and our table with it. */
    bool has_forgotten = site != tables->env->sites->self && theirs->acked_state_id != site->advert.state_id;
    return has_forgotten ? 0 : theirs->acked_version;
}

kbn_held_table kbn_site_tables_get(kbn_site_tables *tables, const kbn_site *site) {
    const site_table *table = table_of(tables, site);
    return (kbn_held_table){.version = table->version,
                            .bytes = table->bytes.size,
                            .table = &table->decoded,
                            .tightest_delay_ms = table->tightest_delay_ms};
}

bool kbn_site_tables_any(const kbn_site_tables *tables) {
    return tables->matcher.count > 0;
}

void kbn_site_tables_match(kbn_site_tables *tables, const char *topic, kbn_content *content,
                           kbn_site_list *destinations, kbn_match_samples *samples) {
    const kbn_matcher_entries *found = kbn_matcher_find(&tables->matcher, topic, content);
    KBN_EACH (entry, *found) {
        kbn_site *site = (*entry)->owner;
        if (site->advert.watch_only ||
            !kbn_mesh_lets_subscribe(tables->env->context->mesh, tables->env->sites->self->config,
                                     site->config, topic))
            continue;
        kbn_site_list_add(destinations, site);
        KBN_APPEND(samples->matched, (*entry)->id);
    }
}

/* ---- The journal ---- */

void kbn_site_tables_await_journal(kbn_site_tables *tables) {
    tables->journal_ticket = kbn_router_journal_request_sync(tables->env->journal);
}

static void save(kbn_site_tables *tables, const kbn_site *site) {
    const site_table *table = table_of(tables, site);
    kbn_buffer *out = kbn_router_journal_begin(tables->env->journal, KBN_JOURNAL_TABLE);
    kbn_put_string(out, site->name);
    kbn_put_uint(out, table->version);
    kbn_put_bytes(out, table->bytes.data, table->bytes.size);
    kbn_router_journal_end(tables->env->journal);
    kbn_site_tables_await_journal(tables);
}

void kbn_site_tables_save_all(kbn_site_tables *tables) {
    KBN_EACH (site, tables->env->sites->all)
        if (*site != tables->env->sites->self && table_of(tables, *site)->version)
            save(tables, *site);
}

void kbn_site_tables_load(kbn_site_tables *tables, kbn_cursor in) {
    const kbn_site *site = kbn_sites_add(tables->env->sites, kbn_get_text(&in));
    uint64_t version = kbn_get_uint(&in);
    kbn_cursor bytes = kbn_get_bytes(&in);
    if (site && site != tables->env->sites->self && is_readable(bytes))
        replace(tables, table_of(tables, site), version, bytes);
}

/* ---- What to take from the broker ---- */

static bool is_needed(kbn_site_tables *tables, const char *topic_filter) {
    /* After a start, this site's subscriptions are there before the table that is made from them. */
    KBN_TABLE_EACH (kbn_subscription, own, tables->subscriptions->by_name)
        if (!own->stopped && kbn_topic_filters_overlap(own->request.filter.topic, topic_filter))
            return true;
    KBN_EACH (site, tables->env->sites->all) {
        const site_table *table = table_of(tables, *site);
        KBN_EACH (filter, table->decoded.filters)
            if ((*site)->config && kbn_topic_filters_overlap(filter->topic, topic_filter))
                return true;
    }
    return false;
}

/* A subscribable filter is taken whole while any subscription touches it, so that the interest rarely
 * changes. */
void kbn_site_tables_update_interest(kbn_site_tables *tables) {
    if (!tables->interest_stale)
        return;
    tables->interest_stale = false;
    KBN_AUTO(kbn_strings_free) kbn_strings needed = {0};
    const kbn_strings *subscribable = kbn_subscribable_at(tables->env, tables->env->sites->self);
    KBN_EACH (filter, *subscribable)
        if (!kbn_topic_is_local(*filter) && is_needed(tables, *filter))
            kbn_strings_add(&needed, *filter);
    kbn_core_set_extra_interest(tables->env->core, &needed);
}

/* ---- The exchange ---- */

static void take_table(kbn_site_tables *tables, kbn_site *origin, uint64_t version, kbn_cursor bytes) {
    kbn_router_context *context = tables->env->context;
    site_table *table = table_of(tables, origin);
    table->ack_due = true;
    if (version <= table->version)
        return;
    if (version > INT64_MAX || !is_readable(bytes)) {
        kbn_router_report(context, KBN_ROUTER_MALFORMED, 1, "dropped a damaged table from %s", origin->name);
    } else if (tables->bytes - table->bytes.size + kbn_cursor_left(bytes) > MAX_HELD_BYTES) {
        kbn_router_report(
            context, KBN_ROUTER_FAILURES, 1,
            "there is no room for another site's new subscriptions; all sites' may have %d MiB together",
            MAX_HELD_BYTES >> 20);
    } else {
        replace(tables, table, version, bytes);
        add_to_matcher(tables, origin);
        save(tables, origin);
    }
}

static void take_ack(kbn_site_tables *tables, const kbn_site *site, uint64_t version, uint64_t state_id) {
    site_table *own = own_table(tables), *theirs = table_of(tables, site);
    if (!own->version || version > INT64_MAX)
        return;
    if (version > own->version) {
        /* The site has our table from before a restart, when the clock was ahead. Ours must outnumber it. */
        tables->first_version = own->version = version + 1;
    } else if (version >= tables->first_version &&
               (state_id != theirs->acked_state_id || version > theirs->acked_version)) {
        theirs->acked_version = version;
        theirs->acked_state_id = state_id;
        tables->subscriptions->statuses_stale = true;
    }
}

void kbn_site_tables_take(kbn_site_tables *tables, kbn_site *origin, const kbn_packet *packet) {
    if (packet->kind == KBN_PACKET_TABLE)
        take_table(tables, origin, packet->end, packet->body);
    else if (packet->kind == KBN_PACKET_TABLE_ACK)
        take_ack(tables, origin, packet->end, packet->epoch);
}

void kbn_site_tables_resend(kbn_site_tables *tables, const kbn_site *site) {
    table_of(tables, site)->sent_version = 0;
}

static void acknowledge(kbn_site_tables *tables, const kbn_site *site) {
    site_table *table = table_of(tables, site);
    if (site == tables->env->sites->self) {
        tables->subscriptions->statuses_stale |= table->acked_version != table->version;
        table->acked_version = table->version;
    } else if (table->ack_due && site->config && site->route.next_hop) {
        KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
        kbn_delivery_tree_add_target(&tree, tables->env->sites, site);
        kbn_core_send(tables->env->core, &tree,
                      (kbn_packet){.kind = KBN_PACKET_TABLE_ACK, .end = table->version});
        table->ack_due = false;
    }
}

/* Returns whether this site's table must go to `site` now, and then counts it as sent. */
static bool begin_sending(kbn_site_tables *tables, const kbn_site *site) {
    kbn_router_context *context = tables->env->context;
    const site_table *own = own_table(tables);
    site_table *theirs = table_of(tables, site);
    if (!site->route.next_hop || !site->config || site->advert.watch_only ||
        kbn_site_tables_applied_at(tables, site) == own->version) {
        theirs->sent_version = 0;
        return false;
    }
    bool is_resend = theirs->sent_version == own->version;
    if (is_resend && !kbn_router_is_due(context, theirs->resend_ms))
        return false;
    if (!kbn_core_link_has_room(tables->env->core, site->route.edges.items[0]))
        return false;
    int64_t gap_ms = MIN_RESEND_GAP_MS + (int64_t)own->bytes.size / RESEND_BYTES_PER_MS;
    theirs->resend_gap_ms = is_resend ? KBN_MIN(2 * theirs->resend_gap_ms, MAX_BACKOFF * gap_ms) : gap_ms;
    theirs->resend_ms = context->now.steady_ms + theirs->resend_gap_ms;
    theirs->sent_version = own->version;
    kbn_router_wake_at(context, theirs->resend_ms);
    return true;
}

void kbn_site_tables_step(kbn_site_tables *tables) {
    kbn_semantic_env *env = tables->env;
    const site_table *own = own_table(tables);
    bool applies_all = kbn_router_journal_is_synced(env->journal, tables->journal_ticket) &&
                       kbn_core_is_subscribed(env->core);
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    KBN_EACH (site, env->sites->all) {
        if (applies_all)
            acknowledge(tables, *site);
        if (own->version && begin_sending(tables, *site))
            kbn_delivery_tree_add_target(&tree, env->sites, *site);
    }
    kbn_core_send(
        env->core, &tree,
        (kbn_packet){.kind = KBN_PACKET_TABLE, .end = own->version, .body = kbn_cursor_of(&own->bytes)});
}
