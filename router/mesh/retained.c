#include "retained.h"

#include <assert.h>
#include <string.h>

#include "kbn/model/flow.h"

enum {
    ENTRY_BYTES = 280, /* An entry costs about this much beside its item. */
    RACE_MS = 100,
    EXPIRY_GAP_MS = 1000,
    FOUND_CLOCK = 1, /* This is the version of a value that was there before the router. */
};
/* These flags are stored. */
enum { DIRTY = 1, READABLE = 2, TAKEN = 4, HIDDEN = 8 };
#define TOMBSTONE_MS (INT64_C(30) * 24 * 3600 * 1000)

static void free_entry(void *value) {
    kbn_retained_entry *entry = value;
    kbn_retained_history_free(&entry->history);
    free(entry->bytes);
    free(entry);
}

void kbn_retained_store_init(kbn_retained_store *store, kbn_router_context *context, const kbn_sites *sites,
                             kbn_router_journal *journal) {
    *store = (kbn_retained_store){.context = context,
                                  .sites = sites,
                                  .journal = journal,
                                  .announced.journal = journal,
                                  .next_marker = 1,
                                  .stale_after = KBN_MARKER_CURRENT};
}

void kbn_retained_store_configure(kbn_retained_store *store) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    kbn_flows_delivered_filters(store->context->mesh, store->sites->self->config, &filters);
    kbn_topic_index_free(&store->delivered);
    KBN_EACH (filter, filters)
        kbn_topic_index_add(&store->delivered, *filter, NULL);
}

void kbn_retained_store_free(kbn_retained_store *store) {
    kbn_topic_index_free(&store->delivered);
    kbn_table_clear(&store->by_topic, free_entry);
    kbn_announcements_free(&store->announced);
    kbn_strings_free(&store->taken);
    free(store->slots.items);
    free(store->free_slots.items);
}

/* ---- Entries ---- */

kbn_retained_entry *kbn_retained_store_find(const kbn_retained_store *store, const char *topic) {
    return kbn_table_get_text(&store->by_topic, topic);
}

static void forget(kbn_retained_store *store, kbn_retained_entry *entry) {
    /* The delivery queue points at an entry that is in flight. */
    assert(!entry->in_flight);
    store->bytes -= ENTRY_BYTES + entry->size;
    store->slots.items[entry->slot] = NULL;
    KBN_APPEND(store->free_slots, entry->slot);
    free_entry(kbn_table_remove_text(&store->by_topic, entry->item.message.topic));
}

static kbn_retained_entry *add_entry(kbn_retained_store *store, const char *topic) {
    kbn_retained_entry *entry = kbn_alloc(1, sizeof *entry);
    entry->answered_ms = INT64_MIN;
    entry->slot = store->free_slots.count ? store->free_slots.items[--store->free_slots.count]
                                          : KBN_APPEND(store->slots, NULL);
    store->slots.items[entry->slot] = entry;
    kbn_table_put_text(&store->by_topic, topic, entry);
    return entry;
}

static void set_bytes(kbn_retained_entry *entry, const kbn_buffer *encoded_item) {
    free(entry->bytes);
    entry->bytes = kbn_memdup(encoded_item->data, encoded_item->size);
    entry->size = encoded_item->size;
    kbn_batch_item_decode(kbn_cursor_over(entry->bytes, entry->size), &entry->item);
}

static int64_t expiry_ms(const kbn_retained_entry *entry) {
    return entry->stored_ms + INT64_C(1000) * entry->item.message.expiry_s;
}

/* Returns NULL if there is no room, and then the topic has no entry any more. */
static kbn_retained_entry *put(kbn_retained_store *store, const kbn_batch_item *item) {
    kbn_retained_entry *entry = kbn_retained_store_find(store, item->message.topic);
    KBN_AUTO_BUFFER bytes = {0};
    kbn_batch_item_encode(item, &bytes);
    size_t total = store->bytes - (entry ? ENTRY_BYTES + entry->size : 0) + ENTRY_BYTES + bytes.size;
    if (total > (size_t)store->context->mesh->router.retained_bytes && !(entry && entry->in_flight)) {
        kbn_router_report(store->context, KBN_ROUTER_OVERFLOWED, 1,
                          "there is no room for the retained value of %.80s, so sites may differ on it; "
                          "raise retained_size",
                          item->message.topic);
        if (entry)
            forget(store, entry);
        return NULL;
    }
    if (!entry)
        entry = add_entry(store, item->message.topic);
    /* The history is compared with what the broker shows. */
    kbn_message former = entry->item.message;
    if (store->broker_drops_properties)
        former.properties_size = 0;
    kbn_retained_history_add(&entry->history, kbn_retained_content(&former), entry->source, entry->since);
    entry->since = store->shown_marker;
    /* Until the first scan is over, the broker may have had a value here that the router has never seen. */
    if (store->is_reading_queue && !entry->bytes)
        entry->history.forgotten_until = KBN_STILL_THERE;
    entry->source = KBN_VALUE_GIVEN;
    entry->has_late = entry->is_past_expiry = false;
    store->bytes = total;
    set_bytes(entry, &bytes);
    entry->stored_ms = kbn_router_age_clock_ms(store->context);
    if (item->message.expires)
        store->next_expiry_ms = KBN_MIN(store->next_expiry_ms, expiry_ms(entry));
    entry->from = store->next_marker;
    entry->changed = ++store->changes;
    return entry;
}

static void save(kbn_retained_store *store, const kbn_retained_entry *entry, bool taken) {
    kbn_buffer *out = kbn_router_journal_begin(store->journal, KBN_JOURNAL_RETAINED);
    kbn_put_int(out, entry->stored_ms);
    kbn_put_uint(out, (kbn_retained_entry_is_unconfirmed(entry) || entry->in_flight ? DIRTY : 0U) |
                          (entry->readable ? READABLE : 0U) | (entry->hidden ? HIDDEN : 0U) |
                          (taken || entry->unshared ? TAKEN : 0U));
    kbn_put_bytes(out, entry->bytes, entry->size);
    kbn_put_uint(out, entry->source);
    kbn_put_uint(out, entry->since);
    kbn_put_uint(out, entry->from);
    kbn_retained_history_encode(&entry->history, out);
    kbn_router_journal_end(store->journal);
}

/* The broker has the entry's present value from now on. */
static void note_at_broker(kbn_retained_store *store, kbn_retained_entry *entry) {
    entry->from = store->next_marker;
    kbn_retained_history_close(&entry->history, store->next_marker);
    store->marker_due = true;
}

kbn_batch_item kbn_retained_store_value(const kbn_retained_store *store, const kbn_retained_entry *entry) {
    kbn_batch_item item = entry->item;
    kbn_message *message = &item.message;
    int64_t age_s = KBN_MAX(kbn_router_age_clock_ms(store->context) - entry->stored_ms, 0) / 1000;
    if (message->expires && age_s >= message->expiry_s)
        *message = (kbn_message){.topic = message->topic, .qos = message->qos, .retain = true};
    else if (message->expires)
        message->expiry_s -= (uint32_t)age_s;
    item.repair = true;
    return item;
}

void kbn_retained_store_notice_expiries(kbn_retained_store *store) {
    kbn_router_context *context = store->context;
    int64_t now_ms = kbn_router_age_clock_ms(context);
    if (store->next_expiry_ms <= now_ms) {
        store->next_expiry_ms = KBN_NEVER;
        KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic) {
            if (!entry->item.message.expires || entry->is_past_expiry)
                continue;
            if (expiry_ms(entry) <= now_ms)
                entry->is_past_expiry = entry->unsure = store->any_unsure = true;
            else
                store->next_expiry_ms = KBN_MIN(store->next_expiry_ms, expiry_ms(entry));
        }
        store->next_expiry_ms = KBN_MAX(store->next_expiry_ms, now_ms + EXPIRY_GAP_MS);
    }
    /* This asks for a turn at that time. */
    if (store->next_expiry_ms != KBN_NEVER)
        kbn_router_is_due(context, context->now.steady_ms + store->next_expiry_ms - now_ms);
}

void kbn_retained_store_mark_dirty(kbn_retained_store *store, kbn_retained_entry *entry) {
    entry->dirty = store->any_dirty = true;
    entry->changed = ++store->changes;
}

void kbn_retained_store_mark_doubted(kbn_retained_store *store, kbn_retained_entry *entry) {
    entry->doubted = entry->unsure = store->any_unsure = true;
    entry->changed = ++store->changes;
}

void kbn_retained_store_mark_challenged(kbn_retained_store *store, kbn_retained_entry *entry,
                                        const kbn_message *message) {
    kbn_retained_store_mark_doubted(store, entry);
    entry->dirty = false;
    entry->has_late = true;
    entry->late_content = kbn_retained_content(message);
}

void kbn_retained_store_mark_hidden(kbn_retained_store *store, kbn_retained_entry *entry) {
    entry->readable = false;
    entry->hidden = true;
    save(store, entry, false);
}

void kbn_retained_store_save_dirty(kbn_retained_store *store, kbn_retained_entry *entry, uint64_t marker) {
    kbn_retained_history_reopen(&entry->history, marker);
    save(store, entry, false);
}

void kbn_retained_store_confirm(kbn_retained_store *store, kbn_retained_entry *entry, bool is_readable) {
    bool is_news = kbn_retained_entry_is_unconfirmed(entry) || (is_readable && !entry->readable);
    if (kbn_retained_entry_is_unconfirmed(entry))
        note_at_broker(store, entry);
    entry->dirty = entry->doubted = entry->crossed = false;
    entry->readable |= is_readable;
    entry->known_on = store->connection;
    if (is_news)
        save(store, entry, false);
}

/* ---- Values from this site's broker ---- */

static bool is_repeat(const kbn_retained_store *store, const kbn_retained_entry *entry, uint32_t content,
                      bool redelivered) {
    /* A save has a message that is not marked as sent only if the router was away at the time. */
    kbn_value_source least = redelivered ? KBN_VALUE_LIVE : KBN_VALUE_QUEUED;
    uint64_t since = redelivered ? 0 : store->stale_after;
    return kbn_retained_history_taken_since(&entry->history, content, least, since) ||
           (content == kbn_retained_content(&entry->item.message) && entry->source >= least &&
            entry->from > since);
}

bool kbn_retained_store_doubt_message(kbn_retained_store *store, const kbn_message *message,
                                      kbn_broker_arrival arrival) {
    if (!arrival.is_late && store->stale_after == KBN_MARKER_CURRENT)
        return false;
    kbn_retained_entry *entry = kbn_retained_store_find(store, message->topic);
    /* Repeats come before anything new. */
    if (!entry || entry->taken_on == store->connection)
        return false;
    uint32_t content = kbn_retained_content(message);
    if (!is_repeat(store, entry, content, arrival.redelivered)) {
        if (!arrival.is_late || entry->source == KBN_VALUE_GIVEN || entry->item.message.qos > 0)
            return false;
        entry->has_late = true;
        entry->late_content = content;
    }
    entry->unsure = store->any_unsure = true;
    return true;
}

static uint64_t next_clock(const kbn_retained_store *store, const kbn_batch_item *item,
                           const kbn_retained_entry *entry) {
    uint64_t next = entry ? entry->item.version.clock + 1 : FOUND_CLOCK;
    /* A value that is only found is of unknown age. It must not beat what other sites have published since.
     */
    if (item->repair && kbn_topic_index_has(&store->delivered, item->message.topic))
        return next;
    return KBN_MAX(next, (uint64_t)KBN_MAX(store->context->now.wall_ms, 0));
}

/* Returns whether the broker may have taken a value of ours after the one that it now shows us. The order on
 * the connection usually tells, but QoS 0 has no answer. */
static bool is_racing(const kbn_retained_store *store, const kbn_retained_entry *entry) {
    bool order_unknown = entry->item.message.qos == 0 || entry->dirty;
    return entry->in_flight ||
           (order_unknown && entry->answered_ms > store->context->now.steady_ms - RACE_MS);
}

/* A message that has waited in the broker's queue may be older than a value that the router has published
 * since. So may any message, until an acknowledged marker shows that a slow broker has read a value of QoS 0.
 */
static bool may_have_crossed(const kbn_retained_store *store, const kbn_retained_entry *entry) {
    bool was_published = entry->source == KBN_VALUE_GIVEN || entry->answered_ms != INT64_MIN;
    bool is_unread = entry->item.message.qos == 0 && entry->published_before > store->acked_marker;
    return kbn_retained_entry_is_unconfirmed(entry) || is_unread ||
           (store->is_reading_queue && was_published);
}

bool kbn_retained_store_must_keep(const kbn_retained_store *store, const char *topic) {
    return store->may_have_forgotten && kbn_topic_index_has(&store->delivered, topic) &&
           kbn_flows_would_leak(store->context->mesh, store->sites->self->config, topic);
}

void kbn_retained_store_take(kbn_retained_store *store, kbn_batch_item *item) {
    kbn_retained_entry *entry = kbn_retained_store_find(store, item->message.topic);
    bool racing = entry && is_racing(store, entry);
    bool crossed = entry && !item->repair && may_have_crossed(store, entry);
    item->version =
        (kbn_retained_version){.clock = next_clock(store, item, entry), .author = store->sites->self->name};
    /* It comes after any value that the broker had before a crash. */
    uint64_t recovered_clock = kbn_announcements_remove_recovered(&store->announced, item->message.topic);
    item->version.clock = KBN_MAX(item->version.clock, recovered_clock + 1);
    if (!(entry = put(store, item)))
        return;
    entry->dirty = entry->doubted = entry->crossed = false;
    entry->readable = true;
    entry->known_on = entry->taken_on = store->connection;
    if (!item->repair)
        entry->source = store->is_reading_queue ? KBN_VALUE_QUEUED : KBN_VALUE_LIVE;
    if (racing)
        kbn_retained_store_mark_dirty(store, entry);
    else if (crossed)
        entry->crossed = entry->unsure = store->any_unsure = true;
    else
        note_at_broker(store, entry);
    save(store, entry, true);
    kbn_router_journal_request_sync(store->journal);
}

/* ---- Values for this site's broker ---- */

uint64_t kbn_retained_store_announce(kbn_retained_store *store, const kbn_batch_item *item) {
    const kbn_retained_entry *entry = kbn_retained_store_find(store, item->message.topic);
    bool is_later = !entry || kbn_retained_version_compare(item->version, entry->item.version) > 0;
    if (is_later && kbn_announcements_add(&store->announced, item->message.topic, item->version))
        kbn_router_wake_now(store->context);
    return store->announced.ticket;
}

bool kbn_retained_store_has_later(const kbn_retained_store *store, const kbn_batch_item *item) {
    const kbn_retained_entry *entry = kbn_retained_store_find(store, item->message.topic);
    return (entry && kbn_retained_version_compare(entry->item.version, item->version) > 0) ||
           kbn_announcements_has_later(&store->announced, item->message.topic, item->version);
}

void kbn_retained_store_share(kbn_retained_store *store, const char *topic) {
    kbn_retained_entry *entry = kbn_retained_store_find(store, topic);
    if (entry)
        entry->unshared = store->any_unshared = true;
}

/* A router whose folder has gone back can give one version to two values, and then the content decides. A
 * value that expires becomes a deletion of the same version. */
static int compare(const kbn_batch_item *a, const kbn_batch_item *b) {
    int order = kbn_retained_version_compare(a->version, b->version);
    if (order || a->message.expires || b->message.expires)
        return order;
    uint32_t first = kbn_retained_content(&a->message), second = kbn_retained_content(&b->message);
    return (first > second) - (first < second);
}

/* A higher version of this site's own can only be from a folder that was lost since. A value that this run
 * has taken from a client is later than that, whatever the clock said, and so gets a version above it. */
static void outrank_own_past(kbn_retained_store *store, kbn_retained_entry *entry,
                             kbn_retained_version version) {
    if (!entry->taken_on || entry->source == KBN_VALUE_GIVEN || version.clock <= entry->item.version.clock ||
        strcmp(version.author, store->sites->self->name) != 0)
        return;
    kbn_batch_item raised = entry->item;
    raised.version.clock = version.clock + 1;
    KBN_AUTO_BUFFER bytes = {0};
    kbn_batch_item_encode(&raised, &bytes);
    store->bytes = store->bytes - entry->size + bytes.size;
    set_bytes(entry, &bytes);
    entry->unshared = store->any_unshared = true;
    save(store, entry, true);
}

bool kbn_retained_store_admit(kbn_retained_store *store, kbn_batch_item *item,
                              kbn_retained_entry **admitted) {
    const char *topic = item->message.topic;
    kbn_retained_entry *entry = kbn_retained_store_find(store, topic);
    if (entry)
        outrank_own_past(store, entry, item->version);
    int order = entry ? compare(item, &entry->item) : 1;
    if (order < 0 || kbn_announcements_is_overtaken(&store->announced, topic, item->version)) {
        kbn_announcements_end(&store->announced, topic, item->version);
        /* Live subscribers still get a message that was published, but a repair is of no use. */
        item->message.retain = false;
        return !item->repair;
    }
    kbn_announcements_remove_recovered(&store->announced, topic);
    kbn_batch_item standing = entry ? kbn_retained_store_value(store, entry) : (kbn_batch_item){0};
    bool is_same = entry && !kbn_retained_entry_is_unconfirmed(entry) &&
                   kbn_retained_is_same(&standing.message, &item->message);
    bool is_challenged = entry && order == 0 && kbn_retained_entry_is_challenged(entry);
    /* A broker that retains nothing would pass an old value on as if it were new. */
    bool is_needless = item->repair && (is_same || is_challenged || !store->broker_retains);
    if (order > 0)
        entry = put(store, item);
    if (!entry) {
        kbn_announcements_end(&store->announced, topic, item->version);
        return store->broker_retains || !item->repair;
    }
    if (is_needless) {
        kbn_announcements_end(&store->announced, topic, item->version);
        if (order > 0) {
            note_at_broker(store, entry);
            save(store, entry, false);
        }
        return false;
    }
    entry->dirty = entry->doubted = entry->crossed = false;
    entry->in_flight++;
    entry->since = KBN_MIN(entry->since, store->shown_marker);
    entry->changed = ++store->changes;
    *admitted = entry;
    return true;
}

void kbn_retained_store_settle(kbn_retained_store *store, kbn_retained_entry *entry, bool answered) {
    assert(entry->in_flight > 0);
    entry->in_flight--;
    entry->answered_ms = store->context->now.steady_ms;
    entry->published_before = store->next_marker;
    entry->changed = ++store->changes;
    if (!answered)
        kbn_retained_store_mark_dirty(store, entry);
    else if (!entry->in_flight && !kbn_retained_entry_is_unconfirmed(entry))
        note_at_broker(store, entry);
    if (answered)
        entry->known_on = store->connection;
    /* Only a topic that the router can read tells anything by having no value. */
    if (answered && !entry->readable && !entry->hidden && entry->item.message.payload_size)
        entry->unsure = store->any_unsure = true;
    save(store, entry, false);
    kbn_announcements_end(&store->announced, entry->item.message.topic, entry->item.version);
}

/* ---- The journal ---- */

void kbn_retained_store_save_all(kbn_retained_store *store, kbn_deletion_check *may_forget, void *context) {
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic) {
        bool is_old = kbn_router_age_clock_ms(store->context) - entry->stored_ms > TOMBSTONE_MS;
        if (is_old && !entry->in_flight && !kbn_retained_store_value(store, entry).message.payload_size &&
            may_forget(context, entry->item.message.topic))
            forget(store, entry);
        else
            save(store, entry, false);
    }
    kbn_announcements_save_all(&store->announced);
}

void kbn_retained_store_load(kbn_retained_store *store, kbn_cursor in) {
    int64_t stored_ms = kbn_get_int(&in);
    uint64_t flags = kbn_get_uint(&in);
    kbn_batch_item item;
    if (!kbn_batch_item_decode(kbn_get_bytes(&in), &item) || !item.message.retain)
        return;
    kbn_retained_entry *entry = put(store, &item);
    if (!entry)
        return;
    entry->stored_ms = stored_ms;
    entry->dirty = flags & DIRTY;
    store->any_dirty |= entry->dirty;
    if (flags & TAKEN)
        kbn_strings_add(&store->taken, item.message.topic);
    if (kbn_cursor_more(&in)) {
        entry->readable = flags & READABLE;
        entry->hidden = flags & HIDDEN;
        entry->source = kbn_get_below(&in, KBN_VALUE_QUEUED + 1);
        entry->since = kbn_get_uint(&in);
        entry->from = kbn_get_uint(&in);
        kbn_retained_history_decode(&in, &entry->history);
        return;
    }
    /* Version 1 has no markers and no history. */
    entry->readable = strcmp(item.version.author, store->sites->self->name) == 0;
    entry->from = 0;
    kbn_retained_history_close(&entry->history, entry->dirty ? KBN_STILL_THERE : 0);
}

void kbn_retained_store_load_log_end(kbn_retained_store *store) {
    kbn_strings_free(&store->taken);
}

void kbn_retained_store_finish_loading(kbn_retained_store *store) {
    KBN_EACH (topic, store->taken) {
        kbn_retained_entry *entry = kbn_retained_store_find(store, *topic);
        if (entry)
            entry->unshared = store->any_unshared = true;
    }
    kbn_strings_free(&store->taken);
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic)
        kbn_announcements_end(&store->announced, entry->item.message.topic, entry->item.version);
    kbn_announcements_finish_loading(&store->announced);
}
