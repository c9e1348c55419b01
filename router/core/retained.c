/* Makes retained values converge. The latest version of each topic is kept, a deletion too, and only a later
 * one replaces it. A site that may have missed some, by an overflow, a loss of its state or new topics, gets
 * them all. */
#include <string.h>

#include "core/parts.h"

enum {
    ENTRY_BYTES = 200, /* what one costs beside its item */
    RACE_MS = 100,
    WHOLE_REPLAY = 1000, /* a broker may have cut a longer one short */
    RELEASE_MS = 5000,
    ASSERT_AFTER_MS = 1000,
    FOUND_CLOCK = 1, /* of a value that was there before the router */
};
#define TOMBSTONE_MS (INT64_C(30) * 24 * 3600 * 1000)

struct kbn_retained {
    void *bytes;
    size_t size;
    kbn_item item; /* points into those */
    int64_t wall_ms;
    size_t unanswered; /* publishes of this topic */
    int64_t answered_ms;
    int64_t overtaken_until_ms; /* a value of QoS 2 that is shown before this may be the older one */
    bool doubtful;              /* the broker may hold another value */
    bool unseen;                /* in the replay after connecting */
};

static void free_entry(void *value) {
    kbn_retained *entry = value;
    free(entry->bytes);
    free(entry);
}

void kbn_retained_free(kbn_retention *retention) {
    kbn_table_clear(&retention->by_topic, free_entry);
}

static kbn_retained *find(const kbn_core *core, const char *topic) {
    return kbn_table_get_text(&core->retention.by_topic, topic);
}

static void forget(kbn_core *core, kbn_retained *entry) {
    core->retention.bytes -= ENTRY_BYTES + entry->size;
    free_entry(kbn_table_remove_text(&core->retention.by_topic, entry->item.message.topic));
}

/* NULL if there is no room. */
static kbn_retained *store(kbn_core *core, const kbn_item *item) {
    kbn_retention *retention = &core->retention;
    kbn_retained *entry = find(core, item->message.topic);
    KBN_AUTO_BUFFER bytes = {0};
    kbn_item_encode(item, &bytes);
    size_t others = retention->bytes - (entry ? ENTRY_BYTES + entry->size : 0);
    if (others + ENTRY_BYTES + bytes.size > (size_t)core->mesh->router.retained_bytes &&
        !(entry && entry->unanswered)) {
        kbn_core_trouble(
            core, KBN_ROUTER_OVERFLOWED, 1,
            "there is no room for the retained value of %.80s, so sites may differ on it; see retained_size",
            item->message.topic);
        if (entry)
            forget(core, entry);
        return NULL;
    }
    if (!entry) {
        entry = kbn_alloc(1, sizeof *entry);
        entry->answered_ms = INT64_MIN;
        kbn_table_put_text(&retention->by_topic, item->message.topic, entry);
    }
    retention->bytes = others + ENTRY_BYTES + bytes.size;
    free(entry->bytes);
    entry->bytes = kbn_memdup(bytes.data, bytes.size);
    entry->size = bytes.size;
    entry->wall_ms = core->now.wall_ms;
    kbn_item_decode(kbn_cursor_over(entry->bytes, entry->size), &entry->item);
    return entry;
}

static void save(kbn_core *core, const kbn_retained *entry) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_RETAINED);
    kbn_put_int(out, entry->wall_ms);
    kbn_put_uint(out, entry->doubtful || entry->unanswered);
    kbn_put_bytes(out, entry->bytes, entry->size);
    kbn_journal_end(core);
}

static void doubt(kbn_core *core, kbn_retained *entry) {
    entry->doubtful = true;
    core->retention.assert_ms = KBN_MIN(core->retention.assert_ms, core->now.steady_ms + ASSERT_AFTER_MS);
}

void kbn_retained_load(kbn_core *core, kbn_cursor *in) {
    int64_t wall_ms = kbn_get_int(in);
    bool doubtful = kbn_get_uint(in);
    kbn_item item;
    kbn_retained *entry =
        kbn_item_decode(kbn_get_bytes(in), &item) && item.message.retain ? store(core, &item) : NULL;
    if (!entry)
        return;
    entry->wall_ms = wall_ms;
    entry->doubtful = false;
    if (doubtful)
        doubt(core, entry);
}

/* The value as it stands now. One that has expired is a deletion. */
static kbn_item current(const kbn_core *core, const kbn_retained *entry) {
    kbn_item item = entry->item;
    kbn_message *message = &item.message;
    int64_t age_s = KBN_MAX(core->now.wall_ms - entry->wall_ms, 0) / 1000;
    if (message->expires && age_s >= message->expiry_s)
        *message = (kbn_message){message->topic, .qos = message->qos, .retain = true};
    message->expiry_s -= message->expires ? (uint32_t)age_s : 0;
    item.repair = true;
    return item;
}

void kbn_retained_save_all(kbn_core *core) {
    KBN_TABLE_EACH (kbn_retained, entry, core->retention.by_topic) {
        if (!entry->unanswered && core->now.wall_ms - entry->wall_ms > TOMBSTONE_MS &&
            !current(core, entry).message.payload_size)
            forget(core, entry);
        else
            save(core, entry);
    }
}

static bool same_bytes(const void *a, size_t size, const void *b, size_t other_size) {
    return size == other_size && (!size || memcmp(a, b, size) == 0);
}

static bool holds(const kbn_retained *entry, const kbn_message *message) {
    const kbn_message *kept = &entry->item.message;
    return same_bytes(kept->payload, kept->payload_size, message->payload, message->payload_size) &&
           same_bytes(kept->properties, kept->properties_size, message->properties, message->properties_size);
}

static uint64_t clock_for(const kbn_core *core, const kbn_item *item, const kbn_retained *entry) {
    uint64_t next = entry ? entry->item.version.clock + 1 : FOUND_CLOCK;
    /* A value that is only found is of unknown age. It must not beat what other sites have published since.
     */
    bool stale = item->repair && kbn_site_wants(core->self, item->message.topic);
    return stale ? next : KBN_MAX(next, (uint64_t)KBN_MAX(core->now.wall_ms, 0));
}

/* Whether the broker may have taken a value of ours after the one that it now shows us. The order on the
 * connection tells, but QoS 0 has no answer, and QoS 2 is shown late. */
static bool is_racing(const kbn_core *core, const kbn_retained *entry, const kbn_message *message) {
    bool unsure = message->qos == 2 || entry->item.message.qos == 0 || entry->doubtful;
    return entry->unanswered || (unsure && entry->answered_ms > core->now.steady_ms - RACE_MS);
}

bool kbn_retained_take(kbn_core *core, kbn_item *item) {
    kbn_retained *entry = find(core, item->message.topic);
    core->retention.replays += item->repair;
    if (entry)
        entry->unseen = false;
    if (item->repair && core->retention.assert_ms != KBN_NEVER)
        core->retention.assert_ms = core->now.steady_ms + ASSERT_AFTER_MS;
    if (item->repair && entry && (entry->unanswered || holds(entry, &item->message))) {
        entry->doubtful &= entry->unanswered != 0;
        return false;
    }
    bool racing = entry && is_racing(core, entry, &item->message);
    item->version = (kbn_version_stamp){clock_for(core, item, entry), core->self->name};
    if (!(entry = store(core, item)))
        return true;
    entry->doubtful = false;
    if (item->message.qos < 2)
        entry->overtaken_until_ms = core->now.steady_ms + RELEASE_MS;
    else if (!item->repair && core->now.steady_ms < entry->overtaken_until_ms)
        core->hooks.recheck(core->hooks.context, item->message.topic);
    if (racing)
        doubt(core, entry);
    save(core, entry);
    core->journal.urgent = true;
    return true;
}

bool kbn_retained_admit(kbn_core *core, kbn_item *item, bool from_here, kbn_retained **admitted) {
    kbn_retained *entry = find(core, item->message.topic);
    int order = entry ? kbn_version_compare(item->version, entry->item.version) : 1;
    if (order < 0) {
        item->message.retain = false;
        return !item->repair;
    }
    bool known = item->repair && !from_here && entry && !entry->doubtful && holds(entry, &item->message);
    if (order > 0 && !(entry = store(core, item)))
        return true;
    if (known) {
        if (order > 0)
            save(core, entry);
        return false;
    }
    entry->doubtful = false;
    entry->unseen = false;
    entry->unanswered++;
    *admitted = entry;
    return true;
}

void kbn_retained_settle(kbn_core *core, kbn_retained *entry, bool answered) {
    entry->unanswered--;
    entry->answered_ms = core->now.steady_ms;
    if (answered)
        save(core, entry);
    else
        doubt(core, entry);
}

/* The replay that follows subscribing clears those that the broker still has. */
void kbn_retained_expect_replay(kbn_core *core, bool forgot) {
    core->retention.assert_ms = core->retention.replayed_ms = KBN_NEVER;
    core->retention.replays = 0;
    KBN_TABLE_EACH (kbn_retained, entry, core->retention.by_topic) {
        bool set = current(core, entry).message.payload_size;
        entry->unseen = set && !forgot && !entry->doubtful;
        if (entry->doubtful || (set && forgot))
            doubt(core, entry);
    }
}

void kbn_retained_subscribed(kbn_core *core) {
    core->retention.replayed_ms = core->now.steady_ms + ASSERT_AFTER_MS;
}

/* They were deleted at QoS 0 while the router was away. Or else the broker does not show them to it, which
 * can only be so with values of other sites; those are put back. */
static void settle_unseen(kbn_core *core) {
    core->retention.replayed_ms = KBN_NEVER;
    kbn_sites *sites = &core->intake.wanting;
    KBN_TABLE_EACH (kbn_retained, entry, core->retention.by_topic) {
        if (!entry->unseen || core->retention.replays >= WHOLE_REPLAY)
            continue;
        entry->unseen = false;
        KBN_AUTO_FREE char *topic = kbn_strdup(entry->item.message.topic);
        kbn_item deletion = {{topic, .qos = 0, .retain = true}, .repair = true};
        kbn_intake_choose(core, &deletion.message, sites);
        if (sites->count && strcmp(entry->item.version.author, core->self->name) != 0)
            doubt(core, entry);
        else if (sites->count && kbn_retained_take(core, &deletion))
            kbn_intake_add(core, &deletion, sites);
    }
    kbn_core_wake(core, core->now.steady_ms);
}

static void assert_doubtful(kbn_core *core) {
    KBN_TABLE_EACH (kbn_retained, entry, core->retention.by_topic) {
        if (!entry->doubtful)
            continue;
        kbn_item item = current(core, entry);
        KBN_AUTO_BUFFER bytes = {0}, batch = {0};
        kbn_item_encode(&item, &bytes);
        kbn_batch_add(&batch, (kbn_entry){.item = kbn_cursor_of(&bytes)});
        kbn_deliveries_add(core, core->self, &(kbn_parcel){0}, &batch);
    }
    core->retention.assert_ms = KBN_NEVER;
}

static uint64_t needs_of(const kbn_site *site) {
    uint64_t needs = site->advert.epoch;
    KBN_EACH (filter, site->broker->topics)
        needs += kbn_hash_text(0, *filter);
    return needs | 1;
}

/* Each author repairs its own values, which keeps them in order with its other messages. Only a site that has
 * lost its state needs its own from others. */
static void repair(kbn_core *core, kbn_site *site) {
    KBN_TABLE_EACH (kbn_retained, entry, core->retention.by_topic) {
        kbn_item item = current(core, entry);
        const kbn_site *author = kbn_site_find(core, item.version.author);
        if ((author == core->self || author == site || !author || !author->broker) &&
            kbn_site_wants(site, item.message.topic))
            kbn_intake_add(core, &item, &(kbn_sites){&site, 1, 1});
    }
    site->out.repaired = needs_of(site);
    site->out.unsaved = true;
}

void kbn_retained_step(kbn_core *core) {
    if (core->mesh->router.watch_only)
        return;
    if (core->deliveries.window && kbn_core_due(core, core->retention.assert_ms))
        assert_doubtful(core);
    if (core->deliveries.window && kbn_core_due(core, core->retention.replayed_ms))
        settle_unseen(core);
    if (!kbn_core_due(core, core->retention.repair_ms))
        return;
    core->retention.repair_ms = core->now.steady_ms + RACE_MS;
    KBN_EACH (entry, core->sites) {
        kbn_site *site = *entry;
        /* Into a log that is nearly full, a repair would only overflow again. */
        if (site->broker && site->way.first && !site->advert.watch_only &&
            site->out.repaired != needs_of(site) &&
            (!site->out.queued || kbn_log_used(core) < (size_t)core->mesh->router.log_bytes / 2))
            repair(core, site);
    }
}
