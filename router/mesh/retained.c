#include "retained.h"

#include <assert.h>
#include <string.h>

enum {
    ENTRY_BYTES = 200, /* An entry costs about this much beside its item. */
    RACE_MS = 100,
    QOS2_DELAY_MS = 5000, /* A broker shows a message of QoS 2 at most this long after it has taken it. */
    QUIET_MS = 1000,      /* A replay is taken to be over after this long. */
    FOUND_CLOCK = 1,      /* This is the version of a value that was there before the router. */
};
#define TOMBSTONE_MS (INT64_C(30) * 24 * 3600 * 1000)

struct kbn_retained_entry {
    void *bytes;
    size_t size;
    kbn_batch_item item; /* It points into those bytes. */
    int64_t stored_wall_ms;
    size_t in_flight; /* publishes on this topic that the broker has not answered */
    int64_t answered_ms;
    int64_t overtaken_until_ms; /* A value of QoS 2 that is shown before then may be the older one. */
    bool dirty;                 /* The broker may hold another value. */
    bool awaited;               /* The replay under way should show it. */
};

struct kbn_retained_store {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_broker_adapter broker;
    kbn_table by_topic;
    size_t bytes;
    int64_t republish_ms; /* when dirty values are published again */
    int64_t replay_end_ms;
    size_t replayed, max_replay;
};

kbn_retained_store *kbn_retained_store_new(kbn_router_context *context, const kbn_sites *sites,
                                           kbn_router_journal *journal, kbn_broker_adapter broker) {
    kbn_retained_store *store = kbn_alloc(1, sizeof *store);
    *store = (kbn_retained_store){.context = context,
                                  .sites = sites,
                                  .journal = journal,
                                  .broker = broker,
                                  .republish_ms = KBN_NEVER,
                                  .replay_end_ms = KBN_NEVER};
    return store;
}

static void free_entry(void *value) {
    kbn_retained_entry *entry = value;
    free(entry->bytes);
    free(entry);
}

void kbn_retained_store_free(kbn_retained_store *store) {
    kbn_table_clear(&store->by_topic, free_entry);
    free(store);
}

size_t kbn_retained_store_count(const kbn_retained_store *store) {
    return kbn_table_count(&store->by_topic);
}

/* ---- Entries ---- */

static kbn_retained_entry *find(const kbn_retained_store *store, const char *topic) {
    return kbn_table_get_text(&store->by_topic, topic);
}

static void forget(kbn_retained_store *store, kbn_retained_entry *entry) {
    /* The delivery queue points at an entry that is in flight. */
    assert(!entry->in_flight);
    store->bytes -= ENTRY_BYTES + entry->size;
    free_entry(kbn_table_remove_text(&store->by_topic, entry->item.message.topic));
}

/* Returns NULL if there is no room, and then the topic has no entry any more. */
static kbn_retained_entry *put(kbn_retained_store *store, const kbn_batch_item *item) {
    kbn_retained_entry *entry = find(store, item->message.topic);
    KBN_AUTO_BUFFER bytes = {0};
    kbn_batch_item_encode(item, &bytes);
    size_t total = store->bytes - (entry ? ENTRY_BYTES + entry->size : 0) + ENTRY_BYTES + bytes.size;
    if (total > (size_t)store->context->mesh->router.retained_bytes && !(entry && entry->in_flight)) {
        kbn_router_report(
            store->context, KBN_ROUTER_OVERFLOWED, 1,
            "there is no room for the retained value of %.80s, so sites may differ on it; see retained_size",
            item->message.topic);
        if (entry)
            forget(store, entry);
        return NULL;
    }
    if (!entry) {
        entry = kbn_alloc(1, sizeof *entry);
        entry->answered_ms = INT64_MIN;
        kbn_table_put_text(&store->by_topic, item->message.topic, entry);
    }
    store->bytes = total;
    free(entry->bytes);
    entry->bytes = kbn_memdup(bytes.data, bytes.size);
    entry->size = bytes.size;
    entry->stored_wall_ms = store->context->now.wall_ms;
    kbn_batch_item_decode(kbn_cursor_over(entry->bytes, entry->size), &entry->item);
    return entry;
}

static void save(kbn_retained_store *store, const kbn_retained_entry *entry) {
    kbn_buffer *out = kbn_router_journal_begin(store->journal, KBN_JOURNAL_RETAINED);
    kbn_put_int(out, entry->stored_wall_ms);
    kbn_put_uint(out, entry->dirty || entry->in_flight);
    kbn_put_bytes(out, entry->bytes, entry->size);
    kbn_router_journal_end(store->journal);
}

static void mark_dirty(kbn_retained_store *store, kbn_retained_entry *entry) {
    entry->dirty = true;
    store->republish_ms = KBN_MIN(store->republish_ms, store->context->now.steady_ms + QUIET_MS);
}

/* Returns the value as it stands now. One that has expired is a deletion. */
static kbn_batch_item current_value(const kbn_retained_store *store, const kbn_retained_entry *entry) {
    kbn_batch_item item = entry->item;
    kbn_message *message = &item.message;
    int64_t age_s = KBN_MAX(store->context->now.wall_ms - entry->stored_wall_ms, 0) / 1000;
    if (message->expires && age_s >= message->expiry_s)
        *message = (kbn_message){.topic = message->topic, .qos = message->qos, .retain = true};
    else if (message->expires)
        message->expiry_s -= (uint32_t)age_s;
    item.repair = true;
    return item;
}

static bool is_deleted(const kbn_retained_store *store, const kbn_retained_entry *entry) {
    return current_value(store, entry).message.payload_size == 0;
}

static bool same_bytes(const void *a, size_t size, const void *b, size_t other_size) {
    return size == other_size && (!size || memcmp(a, b, size) == 0);
}

static bool has_content_of(const kbn_retained_entry *entry, const kbn_message *message) {
    const kbn_message *kept = &entry->item.message;
    return same_bytes(kept->payload, kept->payload_size, message->payload, message->payload_size) &&
           same_bytes(kept->properties, kept->properties_size, message->properties, message->properties_size);
}

/* ---- Values from the broker ---- */

static uint64_t next_clock(const kbn_retained_store *store, const kbn_batch_item *item,
                           const kbn_retained_entry *entry) {
    uint64_t next = entry ? entry->item.version.clock + 1 : FOUND_CLOCK;
    /* A value that is only found is of unknown age. It must not beat what other sites have published since.
     */
    if (item->repair && kbn_site_wants(store->sites->self, item->message.topic))
        return next;
    return KBN_MAX(next, (uint64_t)KBN_MAX(store->context->now.wall_ms, 0));
}

/* Returns whether the broker may have taken a value of ours after the one that it now shows us. The order on
 * the connection usually tells, but QoS 0 has no answer, and QoS 2 is shown late. */
static bool is_racing(const kbn_retained_store *store, const kbn_retained_entry *entry,
                      const kbn_message *message) {
    bool order_unknown = message->qos == 2 || entry->item.message.qos == 0 || entry->dirty;
    return entry->in_flight ||
           (order_unknown && entry->answered_ms > store->context->now.steady_ms - RACE_MS);
}

/* Returns whether the replayed value is no news. */
static bool take_replay(kbn_retained_store *store, kbn_retained_entry *entry, const kbn_message *message) {
    store->replayed++;
    /* While the replay goes on, it may yet show that the dirty values are clean. */
    if (store->republish_ms != KBN_NEVER)
        store->republish_ms = store->context->now.steady_ms + QUIET_MS;
    if (!entry)
        return false;
    if (entry->in_flight)
        return true;
    if (!has_content_of(entry, message))
        return false;
    entry->dirty = false;
    return true;
}

bool kbn_retained_store_take(kbn_retained_store *store, kbn_batch_item *item) {
    int64_t now_ms = store->context->now.steady_ms;
    kbn_retained_entry *entry = find(store, item->message.topic);
    if (entry)
        entry->awaited = false;
    if (item->repair && take_replay(store, entry, &item->message))
        return false;
    bool racing = entry && is_racing(store, entry, &item->message);
    item->version =
        (kbn_retained_version){.clock = next_clock(store, item, entry), .author = store->sites->self->name};
    if (!(entry = put(store, item)))
        return true;
    entry->dirty = false;
    if (item->message.qos < 2)
        entry->overtaken_until_ms = now_ms + QOS2_DELAY_MS;
    else if (!item->repair && now_ms < entry->overtaken_until_ms)
        store->broker.ops->request_replay(store->broker.self, item->message.topic);
    if (racing)
        mark_dirty(store, entry);
    save(store, entry);
    kbn_router_journal_request_sync(store->journal);
    return true;
}

/* ---- Values for the broker ---- */

bool kbn_retained_store_admit(kbn_retained_store *store, kbn_batch_item *item, bool from_here,
                              kbn_retained_entry **admitted) {
    kbn_retained_entry *entry = find(store, item->message.topic);
    int order = entry ? kbn_retained_version_compare(item->version, entry->item.version) : 1;
    if (order < 0) {
        /* Live subscribers still get a message that was published, but a repair is of no use. */
        item->message.retain = false;
        return !item->repair;
    }
    bool broker_has_it =
        item->repair && !from_here && entry && !entry->dirty && has_content_of(entry, &item->message);
    if (order > 0 && !(entry = put(store, item)))
        return true;
    if (broker_has_it) {
        if (order > 0)
            save(store, entry);
        return false;
    }
    entry->dirty = false;
    entry->awaited = false;
    entry->in_flight++;
    *admitted = entry;
    return true;
}

void kbn_retained_store_settle(kbn_retained_store *store, kbn_retained_entry *entry, bool answered) {
    assert(entry->in_flight > 0);
    entry->in_flight--;
    entry->answered_ms = store->context->now.steady_ms;
    if (answered)
        save(store, entry);
    else
        mark_dirty(store, entry);
}

/* ---- Comparing with the broker ---- */

void kbn_retained_store_expect_replay(kbn_retained_store *store, kbn_broker_caps caps, bool session_lost) {
    store->republish_ms = store->replay_end_ms = KBN_NEVER;
    store->replayed = 0;
    store->max_replay = caps.max_replay;
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic) {
        bool is_set = !is_deleted(store, entry);
        entry->awaited = is_set && !session_lost && !entry->dirty;
        if (entry->dirty || (is_set && session_lost))
            mark_dirty(store, entry);
    }
}

void kbn_retained_store_subscribed(kbn_retained_store *store) {
    store->replay_end_ms = store->context->now.steady_ms + QUIET_MS;
}

void kbn_retained_store_mark_dirty(kbn_retained_store *store, const char *topic) {
    mark_dirty(store, find(store, topic));
}

static void visit_entry(const kbn_retained_store *store, const kbn_retained_entry *entry,
                        kbn_retained_visitor *visit, void *context) {
    kbn_batch_item value = current_value(store, entry);
    visit(context, &value);
}

void kbn_retained_store_visit_all(kbn_retained_store *store, kbn_retained_visitor *visit, void *context) {
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic)
        visit_entry(store, entry, visit, context);
}

void kbn_retained_store_visit_dirty(kbn_retained_store *store, kbn_retained_visitor *visit, void *context) {
    if (!kbn_router_is_due(store->context, store->republish_ms))
        return;
    store->republish_ms = KBN_NEVER;
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic)
        if (entry->dirty)
            visit_entry(store, entry, visit, context);
}

void kbn_retained_store_visit_missing(kbn_retained_store *store, kbn_retained_visitor *visit, void *context) {
    if (!kbn_router_is_due(store->context, store->replay_end_ms))
        return;
    store->replay_end_ms = KBN_NEVER;
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic) {
        if (!entry->awaited || store->replayed >= store->max_replay)
            continue;
        entry->awaited = false;
        visit_entry(store, entry, visit, context);
    }
    kbn_router_wake_now(store->context);
}

/* ---- The journal ---- */

void kbn_retained_store_save_all(kbn_retained_store *store) {
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic) {
        bool is_old = store->context->now.wall_ms - entry->stored_wall_ms > TOMBSTONE_MS;
        if (is_old && !entry->in_flight && is_deleted(store, entry))
            forget(store, entry);
        else
            save(store, entry);
    }
}

void kbn_retained_store_load(kbn_retained_store *store, kbn_cursor in) {
    int64_t stored_wall_ms = kbn_get_int(&in);
    bool dirty = kbn_get_uint(&in);
    kbn_batch_item item;
    if (!kbn_batch_item_decode(kbn_get_bytes(&in), &item) || !item.message.retain)
        return;
    kbn_retained_entry *entry = put(store, &item);
    if (!entry)
        return;
    entry->stored_wall_ms = stored_wall_ms;
    entry->dirty = false;
    if (dirty)
        mark_dirty(store, entry);
}
