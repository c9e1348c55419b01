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
    kbn_topic_cover_add(&intake->cover, filter);
    KBN_APPEND(intake->interests, (kbn_interest){.filter = filter});
    return &intake->interests.items[intake->interests.count - 1];
}

void kbn_intake_configure(kbn_core *core) {
    kbn_intake *intake = &core->intake;
    free_interests(intake);
    kbn_strings_free(&intake->cover);
    KBN_EACH (broker, core->mesh->brokers)
        KBN_EACH (filter, broker->topics)
            if (broker != core->self->broker && !kbn_topic_is_local(*filter))
                add_once(&interest_in(intake, *filter)->sites, kbn_site_find(core, broker->name));
}

const kbn_strings *kbn_core_cover(const kbn_core *core) {
    return &core->intake.cover;
}

bool kbn_site_wants(const kbn_site *site, const char *topic) {
    if (!site->broker)
        return false;
    KBN_EACH (filter, site->broker->topics)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}

/* The one place that decides where a message goes. All that follows sees only the sites. */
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

void kbn_intake_add(kbn_core *core, const kbn_item *item, const kbn_sites *to) {
    kbn_intake *intake = &core->intake;
    /* A failure shows at the next commit. */
    if (intake->batch.size >= KBN_MIN(BATCH_BYTES, (size_t)core->mesh->router.log_bytes / 16))
        kbn_intake_seal(core, NULL);
    kbn_buffer_truncate(&intake->mask, 0);
    KBN_EACH (site, *to)
        kbn_mask_set(&intake->mask, (uint32_t)add_once(&intake->slots, *site));
    kbn_buffer_truncate(&intake->item, 0);
    kbn_item_encode(item, &intake->item);
    kbn_batch_add(&intake->batch, (kbn_entry){kbn_cursor_of(&intake->mask), kbn_cursor_of(&intake->item)});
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
    kbn_intake_choose(core, message, sites);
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
    kbn_item item = {*message, .repair = source.replay};
    if ((!source.replay && kbn_core_is_echo(core, message, fingerprint, KBN_TAKEN)) ||
        (message->retain && !kbn_retained_take(core, &item)))
        return;
    core->counters[KBN_ROUTER_ACCEPTED]++;
    kbn_intake_add(core, &item, sites);
}
