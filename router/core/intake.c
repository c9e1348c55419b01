/* Takes messages from this site's broker, chooses the sites that each is for, and gathers them in batches. */
#include <string.h>

#include "core/parts.h"
#include "kbn/model/topic.h"

enum { BATCH_BYTES = 32 << 10, MOST_OVERLAPS = 64 };

static void free_interests(kbn_intake *intake) {
    KBN_EACH (interest, intake->interests)
        free(interest->sites.items);
    intake->interests.count = 0;
}

void kbn_intake_free(kbn_intake *intake) {
    free_interests(intake);
    free(intake->interests.items);
    kbn_strings_free(&intake->cover);
    kbn_strings_free(&intake->subscribed);
    free(intake->wanting.items);
    free(intake->slots.items);
    free(intake->subscriptions.items);
    kbn_buffer_free(&intake->batch);
    kbn_buffer_free(&intake->mask);
    kbn_buffer_free(&intake->filtered);
    kbn_buffer_free(&intake->item);
}

/* Returns its place in the list. */
static size_t add_once(kbn_sites *sites, kbn_site *site) {
    for (size_t i = 0; i < sites->count; i++)
        if (sites->items[i] == site)
            return i;
    return KBN_APPEND(*sites, site);
}

static kbn_interest *interest_in(kbn_intake *intake, const char *filter) {
    KBN_EACH (interest, intake->interests)
        if (strcmp(interest->filter, filter) == 0)
            return interest;
    KBN_APPEND(intake->interests, (kbn_interest){.filter = filter});
    return &intake->interests.items[intake->interests.count - 1];
}

static void find_subscribable(const kbn_mesh *mesh, kbn_site *site) {
    kbn_strings_free(&site->subscribable);
    if (!site->broker)
        return;
    KBN_EACH (allowed, mesh->knowledge.subscribable) {
        if (!site->broker->narrows_subscribable)
            kbn_strings_add(&site->subscribable, *allowed);
        KBN_EACH (narrowed, site->broker->subscribable) {
            KBN_AUTO_FREE char *both = kbn_topic_filters_meet(*allowed, *narrowed);
            if (both)
                kbn_strings_add(&site->subscribable, both);
        }
    }
}

static bool same_filters(const kbn_strings *a, const kbn_strings *b) {
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

/* A subscribable filter is taken whole while any wish touches it, so that few wishes change the cover. */
static void make_cover(kbn_core *core) {
    kbn_intake *intake = &core->intake;
    kbn_strings cover = {0};
    KBN_EACH (interest, intake->interests)
        kbn_topic_cover_add(&cover, interest->filter);
    KBN_EACH (filter, core->self->subscribable)
        if (!kbn_topic_is_local(*filter) && kbn_tables_touch(core, *filter))
            kbn_topic_cover_add(&cover, *filter);
    if (!same_filters(&cover, &intake->cover)) {
        intake->cover_moved = true;
        intake->listening = false;
    }
    kbn_strings_free(&intake->cover);
    intake->cover = cover;
    intake->cover_due = false;
}

void kbn_intake_step(kbn_core *core) {
    if (core->intake.cover_due)
        make_cover(core);
}

bool kbn_core_cover_moved(kbn_core *core) {
    bool moved = core->intake.cover_moved;
    core->intake.cover_moved = false;
    return moved;
}

bool kbn_intake_is_listening(const kbn_core *core) {
    return core->intake.listening && !core->intake.cover_due;
}

void kbn_intake_subscribed(kbn_intake *intake) {
    intake->subscriptions.count = 0;
    intake->listening = same_filters(&intake->subscribed, &intake->cover);
}

void kbn_intake_configure(kbn_core *core) {
    kbn_intake *intake = &core->intake;
    free_interests(intake);
    KBN_EACH (site, core->sites)
        find_subscribable(core->mesh, *site);
    KBN_EACH (broker, core->mesh->brokers)
        KBN_EACH (filter, broker->topics)
            if (broker != core->self->broker && !kbn_topic_is_local(*filter))
                add_once(&interest_in(intake, *filter)->sites, kbn_site_find(core, broker->name));
    make_cover(core);
    intake->cover_moved = false;
}

const kbn_strings *kbn_core_cover(const kbn_core *core) {
    return &core->intake.cover;
}

static bool any_matches(const kbn_strings *filters, const char *topic) {
    KBN_EACH (filter, *filters)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}

bool kbn_site_wants(const kbn_site *site, const char *topic) {
    return site->broker && any_matches(&site->broker->topics, topic);
}

bool kbn_site_may_see(const kbn_site *site, const char *topic) {
    return any_matches(&site->subscribable, topic);
}

/* This and the next decide where a message goes. All that follows sees only the sites. */
void kbn_intake_choose(const kbn_core *core, const kbn_message *message, kbn_sites *sites) {
    sites->count = 0;
    KBN_EACH (interest, core->intake.interests) {
        if (!kbn_topic_matches(interest->filter, message->topic))
            continue;
        KBN_EACH (site, interest->sites)
            if (!(*site)->advert.watch_only || core->mesh->router.watch_only)
                add_once(sites, *site);
    }
}

static void choose_by_content(kbn_core *core, const kbn_message *message, kbn_sites *sites) {
    if (!core->tables.matcher.count && !core->subscribers.matcher.count)
        return;
    kbn_content_of(message, core->content);
    const kbn_candidates *found = kbn_matcher_find(&core->tables.matcher, message->topic, core->content);
    KBN_EACH (candidate, *found) {
        kbn_site *site = (*candidate)->owner;
        if (site->advert.watch_only || !kbn_site_may_see(site, message->topic))
            continue;
        add_once(sites, site);
        KBN_APPEND(core->overlaps.matched, (*candidate)->id);
    }
    kbn_overlaps_count(&core->overlaps,
                       strlen(message->topic) + message->properties_size + message->payload_size);
    core->counters[KBN_ROUTER_SCREENED] += core->tables.matcher.count > 0;
    core->counters[KBN_ROUTER_WITHHELD] += core->tables.matcher.count && !sites->count;
    if (kbn_matcher_find(&core->subscribers.matcher, message->topic, core->content)->count)
        add_once(sites, core->self);
}

bool kbn_intake_seal(kbn_core *core, kbn_error *err) {
    kbn_intake *intake = &core->intake;
    if (!intake->batch.size)
        return true;
    if (!kbn_log_append(core, &intake->slots, kbn_cursor_of(&intake->batch), err))
        return false;
    if (intake->batch.size > (size_t)4 * BATCH_BYTES) {
        kbn_buffer_free(&intake->batch);
        kbn_buffer_free(&intake->item);
    }
    kbn_buffer_truncate(&intake->batch, 0);
    intake->slots.count = 0;
    return true;
}

/* The first `by_topic` of the sites have asked for the topic, and the others only have subscriptions. */
static void add_item(kbn_core *core, kbn_item item, const kbn_sites *to, size_t by_topic) {
    kbn_intake *intake = &core->intake;
    /* A failure shows at the next commit. */
    if (intake->batch.size >= KBN_MIN(BATCH_BYTES, (size_t)core->mesh->router.log_bytes / 16))
        kbn_intake_seal(core, NULL);
    kbn_buffer_truncate(&intake->mask, 0);
    kbn_buffer_truncate(&intake->filtered, 0);
    for (size_t i = 0; i < to->count; i++) {
        uint32_t slot = (uint32_t)add_once(&intake->slots, to->items[i]);
        kbn_mask_set(&intake->mask, slot);
        if (i >= by_topic)
            kbn_mask_set(&intake->filtered, slot);
    }
    item.filtered = kbn_cursor_of(&intake->filtered);
    kbn_buffer_truncate(&intake->item, 0);
    kbn_item_encode(&item, &intake->item);
    kbn_batch_add(&intake->batch, (kbn_entry){kbn_cursor_of(&intake->mask), kbn_cursor_of(&intake->item)});
}

void kbn_intake_add(kbn_core *core, const kbn_item *item, const kbn_sites *to) {
    kbn_item unmatched = *item;
    unmatched.subscribable = false;
    add_item(core, unmatched, to, to->count);
}

/* While the filters change, old and new ones overlap, and the broker sends a copy for each in a row. */
static bool is_second_copy(kbn_intake *intake, uint64_t fingerprint, uint32_t subscription) {
    bool copy = fingerprint == intake->fingerprint && intake->subscriptions.count &&
                intake->subscriptions.count < MOST_OVERLAPS;
    KBN_EACH (seen, intake->subscriptions)
        copy &= *seen != subscription;
    if (!copy)
        intake->subscriptions.count = 0;
    intake->fingerprint = fingerprint;
    KBN_APPEND(intake->subscriptions, subscription);
    return copy;
}

static bool fits(const kbn_core *core, const kbn_message *message) {
    size_t size = strlen(message->topic) + message->properties_size + message->payload_size;
    return size <= KBN_MIN(KBN_MAX_MESSAGE_BYTES, (size_t)core->mesh->router.log_bytes / 4);
}

void kbn_core_take(kbn_core *core, const kbn_message *message, kbn_source source, kbn_instant now) {
    core->now = now;
    if (kbn_topic_is_local(message->topic))
        return;
    kbn_sites *sites = &core->intake.wanting;
    uint64_t fingerprint = kbn_fingerprint(message);
    kbn_item item = {*message, .repair = source.replay,
                     .subscribable = !source.replay && kbn_site_may_see(core->self, message->topic)};
    kbn_intake_choose(core, message, sites);
    size_t by_topic = sites->count;
    if (item.subscribable)
        choose_by_content(core, message, sites);
    item.message.retain &= by_topic > 0;
    if (!sites->count || (!source.replay && is_second_copy(&core->intake, fingerprint, source.subscription)))
        return;
    if (core->mesh->router.watch_only) {
        KBN_EACH (site, *sites)
            (*site)->out.watched++;
        return;
    }
    if (!fits(core, message)) {
        kbn_core_refuse(core, message, core->self, "it is over 16 MiB, or over a quarter of log_size");
        return;
    }
    if ((!source.replay && kbn_core_is_echo(core, message, fingerprint, KBN_TAKEN)) ||
        (item.message.retain && !kbn_retained_take(core, &item)))
        return;
    core->counters[KBN_ROUTER_ACCEPTED]++;
    add_item(core, item, sites, by_topic);
}
