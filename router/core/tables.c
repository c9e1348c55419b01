/* Spreads the KBN tables. Each site sends its own, whole, to every site that has not confirmed it. A site
 * confirms a table once that is on its disk and its broker sends it the topics. No aggregator takes part. */
#include <string.h>

#include "core/parts.h"
#include "kbn/model/topic.h"

enum {
    MOST_HELD_BYTES = 16 << 20,
    FIRST_RESEND_MS = 500,
    RESEND_BYTES_PER_MS = 32, /* of the slowest link that is expected to work */
    LONGEST_BACKOFF = 8,
};

/* A subscriber's own ontology says what its filter means. Where ours is another, or we cannot read the
 * filter, all of the topic is sent, and the far site picks. So no match is lost. */
static kbn_filter *filter_for(const kbn_core *core, const kbn_wishes *table, const char *where) {
    kbn_filter *filter = kbn_filter_parse(where, core->ontology, NULL);
    if (filter &&
        (strcmp(table->ontology, core->ontology_digest.text) == 0 || !kbn_filter_reads_ontology(filter)))
        return filter;
    kbn_filter_free(filter);
    return kbn_filter_parse("", core->ontology, NULL);
}

static void apply(kbn_core *core, kbn_site *site) {
    kbn_site_table *table = &site->table;
    core->intake.cover_due = true;
    if (site == core->self || !site->broker)
        return;
    table->candidates = kbn_alloc(table->decoded.wishes.count + 1, sizeof *table->candidates);
    for (size_t i = 0; i < table->decoded.wishes.count; i++) {
        kbn_wish wish = table->decoded.wishes.items[i];
        table->candidates[i] = (kbn_candidate){wish, filter_for(core, &table->decoded, wish.where),
                                               .owner = site, .id = kbn_wish_id(&wish)};
        if (wish.max_delay_ms && (!table->tightest_ms || wish.max_delay_ms < table->tightest_ms))
            table->tightest_ms = wish.max_delay_ms;
        kbn_matcher_add(&core->tables.matcher, &table->candidates[i], core->ontology);
    }
}

static void withdraw(kbn_core *core, kbn_site_table *table) {
    for (size_t i = 0; table->candidates && i < table->decoded.wishes.count; i++)
        kbn_matcher_remove(&core->tables.matcher, &table->candidates[i]);
    free(table->candidates);
    table->candidates = NULL;
    table->tightest_ms = 0;
}

void kbn_tables_withdraw(kbn_core *core) {
    KBN_EACH (site, core->sites)
        withdraw(core, &(*site)->table);
}

void kbn_tables_configure(kbn_core *core) {
    KBN_EACH (site, core->sites)
        apply(core, *site);
}

void kbn_site_table_free(kbn_site_table *table) {
    kbn_wishes_free(&table->decoded);
    kbn_buffer_free(&table->bytes);
}

static void store(kbn_core *core, kbn_site_table *table, uint64_t version, kbn_cursor bytes) {
    withdraw(core, table);
    core->tables.bytes += kbn_cursor_left(bytes) - table->bytes.size;
    kbn_site_table_free(table);
    kbn_buffer_add(&table->bytes, bytes.at, kbn_cursor_left(bytes));
    kbn_wishes_decode(kbn_cursor_of(&table->bytes), &table->decoded);
    table->version = version;
}

static void save(kbn_core *core, const kbn_site *site) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_TABLE);
    kbn_put_string(out, site->name);
    kbn_put_uint(out, site->table.version);
    kbn_put_bytes(out, site->table.bytes.data, site->table.bytes.size);
    kbn_journal_end(core);
    core->journal.urgent = true;
    core->tables.changes++;
}

void kbn_tables_save_all(kbn_core *core) {
    KBN_EACH (site, core->sites)
        if (*site != core->self && (*site)->table.version)
            save(core, *site);
}

static bool is_readable(kbn_cursor bytes) {
    KBN_AUTO(kbn_wishes_free) kbn_wishes table;
    return kbn_wishes_decode(bytes, &table);
}

void kbn_tables_load(kbn_core *core, kbn_cursor *in) {
    kbn_site *site = kbn_site_add(core, kbn_get_text(in));
    uint64_t version = kbn_get_uint(in);
    kbn_cursor bytes = kbn_get_bytes(in);
    if (site && site != core->self && is_readable(bytes))
        store(core, &site->table, version, bytes);
}

static bool is_same(const kbn_buffer *held, kbn_cursor bytes) {
    return held->size == kbn_cursor_left(bytes) && memcmp(held->data, bytes.at, held->size) == 0;
}

void kbn_tables_announce(kbn_core *core, const kbn_wishes *table) {
    kbn_site_table *own = &core->self->table;
    KBN_AUTO_BUFFER bytes = {0};
    kbn_wishes_encode(table, &bytes);
    if (is_same(&own->bytes, kbn_cursor_of(&bytes)) ||
        (!own->version && !core->mesh->knowledge.subscribable.count))
        return;
    store(core, own, KBN_MAX(own->version + 1, (uint64_t)KBN_MAX(core->now.wall_ms, 0)),
          kbn_cursor_of(&bytes));
    apply(core, core->self);
    core->tables.first_version = core->tables.first_version ? core->tables.first_version : own->version;
}

void kbn_tables_take(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    kbn_site_table *table = &origin->table;
    table->receipt_due = true;
    if (parcel->end <= table->version)
        return;
    if (parcel->end > INT64_MAX || !is_readable(parcel->batch)) {
        kbn_core_trouble(core, KBN_ROUTER_MALFORMED, 1, "dropped a damaged table from %s", origin->name);
    } else if (core->tables.bytes - table->bytes.size + kbn_cursor_left(parcel->batch) > MOST_HELD_BYTES) {
        kbn_core_trouble(
            core, KBN_ROUTER_FAILURES, 1,
            "there is no room for the new subscriptions of %s; all sites' may have %d MiB together",
            origin->name, MOST_HELD_BYTES >> 20);
    } else {
        store(core, table, parcel->end, parcel->batch);
        apply(core, origin);
        save(core, origin);
    }
}

void kbn_tables_receipt(kbn_core *core, kbn_site *site, const kbn_parcel *receipt) {
    kbn_site_table *own = &core->self->table, *theirs = &site->table;
    if (!own->version || receipt->end > INT64_MAX)
        return;
    if (receipt->end > own->version) {
        /* It is from before a restart, by a clock that was ahead. */
        core->tables.first_version = own->version = receipt->end + 1;
    } else if (receipt->end >= core->tables.first_version &&
               (receipt->epoch != theirs->confirmed_epoch || receipt->end > theirs->confirmed)) {
        theirs->confirmed = receipt->end;
        theirs->confirmed_epoch = receipt->epoch;
        core->subscribers.statuses_due = true;
    }
}

static bool applies_all(const kbn_core *core) {
    return core->tables.durable_changes == core->tables.changes && kbn_intake_is_listening(core);
}

uint64_t kbn_tables_applied(const kbn_core *core, const kbn_site *site) {
    /* A site with a new epoch has lost its journal. */
    return site == core->self || site->table.confirmed_epoch == site->advert.epoch ? site->table.confirmed
                                                                                   : 0;
}

bool kbn_tables_touch(const kbn_core *core, const char *filter) {
    /* After a start, these come before the table that is made from them. */
    KBN_TABLE_EACH (kbn_subscriber, own, core->subscribers.by_name)
        if (own->request.wish.topic && !own->stopped &&
            kbn_topic_filters_overlap(own->request.wish.topic, filter))
            return true;
    KBN_EACH (site, core->sites)
        KBN_EACH (wish, (*site)->table.decoded.wishes)
            if ((*site)->broker && kbn_topic_filters_overlap(wish->topic, filter))
                return true;
    return false;
}

static void send_along(kbn_core *core, const kbn_itinerary *tree, kbn_parcel parcel) {
    parcel.origin = core->self->name;
    parcel.epoch = core->epoch;
    parcel.stops = tree->stops.items;
    parcel.stop_count = tree->stops.count;
    kbn_forward(core, &parcel, false);
}

static void confirm(kbn_core *core, kbn_site *site) {
    kbn_site_table *table = &site->table;
    if (site == core->self) {
        core->subscribers.statuses_due |= table->confirmed != table->version;
        table->confirmed = table->version;
    } else if (table->receipt_due && site->broker && site->way.first) {
        KBN_AUTO(kbn_itinerary_free) kbn_itinerary tree = {0};
        kbn_itinerary_reach(&tree, core, site);
        send_along(core, &tree, (kbn_parcel){KBN_PARCEL_TABLE_RECEIPT, .end = table->version});
        table->receipt_due = false;
    }
}

/* Returns whether our table is to go there now, and then counts it as sent. */
static bool falls_due(kbn_core *core, kbn_site *site) {
    const kbn_site_table *own = &core->self->table;
    kbn_site_table *theirs = &site->table;
    if (!site->way.first || !site->broker || site->advert.watch_only ||
        kbn_tables_applied(core, site) == own->version) {
        theirs->sent = 0;
        return false;
    }
    bool again = theirs->sent == own->version;
    if ((again && !kbn_core_due(core, theirs->resend_ms)) || !kbn_link_has_room(site->way.first))
        return false;
    int64_t gap_ms = FIRST_RESEND_MS + (int64_t)own->bytes.size / RESEND_BYTES_PER_MS;
    theirs->resend_gap_ms = again ? KBN_MIN(2 * theirs->resend_gap_ms, LONGEST_BACKOFF * gap_ms) : gap_ms;
    theirs->resend_ms = core->now.steady_ms + theirs->resend_gap_ms;
    theirs->sent = own->version;
    kbn_core_wake(core, theirs->resend_ms);
    return true;
}

void kbn_tables_step(kbn_core *core) {
    const kbn_site_table *own = &core->self->table;
    KBN_AUTO(kbn_itinerary_free) kbn_itinerary tree = {0};
    bool applied = applies_all(core);
    KBN_EACH (site, core->sites) {
        if (applied)
            confirm(core, *site);
        if (own->version && falls_due(core, *site))
            kbn_itinerary_reach(&tree, core, *site);
    }
    send_along(core, &tree,
               (kbn_parcel){KBN_PARCEL_TABLE, .end = own->version, .batch = kbn_cursor_of(&own->bytes)});
}
