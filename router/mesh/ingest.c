#include "ingest.h"

#include <string.h>

#include "dead_letters.h"
#include "kbn/model/topic.h"

enum { BATCH_BYTES = 32 << 10 };

struct kbn_ingest {
    kbn_ingest_options use;
    /* The open batch, and the site in each of its slots. */
    kbn_buffer batch;
    kbn_site_list slots;
    kbn_per_site watched;
    /* These only save an allocation for each message. */
    kbn_site_list destinations;
    kbn_buffer mask, subscribers_only, item;
};

kbn_ingest *kbn_ingest_new(kbn_ingest_options options) {
    kbn_ingest *ingest = kbn_alloc(1, sizeof *ingest);
    ingest->use = options;
    return ingest;
}

void kbn_ingest_free(kbn_ingest *ingest) {
    kbn_buffer_free(&ingest->batch);
    free(ingest->slots.items);
    kbn_per_site_free(&ingest->watched, NULL);
    free(ingest->destinations.items);
    kbn_buffer_free(&ingest->mask);
    kbn_buffer_free(&ingest->subscribers_only);
    kbn_buffer_free(&ingest->item);
    free(ingest);
}

static size_t log_bytes(const kbn_ingest *ingest) {
    return (size_t)ingest->use.context->mesh->router.log_bytes;
}

bool kbn_ingest_flush(kbn_ingest *ingest, kbn_error *err) {
    if (!ingest->batch.size)
        return true;
    if (!kbn_backlog_append(ingest->use.backlog, &ingest->slots, kbn_cursor_of(&ingest->batch), err))
        return false;
    /* One large message must not leave large buffers behind. */
    if (ingest->batch.size > (size_t)4 * BATCH_BYTES) {
        kbn_buffer_free(&ingest->batch);
        kbn_buffer_free(&ingest->item);
    }
    kbn_buffer_truncate(&ingest->batch, 0);
    ingest->slots.count = 0;
    return true;
}

/* The first `by_topic` of the destinations have asked for the topic. The others only have subscriptions. */
static void add_item(kbn_ingest *ingest, kbn_batch_item item, const kbn_site_list *destinations,
                     size_t by_topic) {
    /* If this fails, the next commit reports it. */
    if (ingest->batch.size >= KBN_MIN(BATCH_BYTES, log_bytes(ingest) / 16))
        kbn_ingest_flush(ingest, NULL);
    kbn_buffer_truncate(&ingest->mask, 0);
    kbn_buffer_truncate(&ingest->subscribers_only, 0);
    for (size_t i = 0; i < destinations->count; i++) {
        uint32_t slot = (uint32_t)kbn_site_list_add(&ingest->slots, destinations->items[i]);
        kbn_mask_set(&ingest->mask, slot);
        if (i >= by_topic)
            kbn_mask_set(&ingest->subscribers_only, slot);
    }
    item.subscribers_only = kbn_cursor_of(&ingest->subscribers_only);
    kbn_buffer_truncate(&ingest->item, 0);
    kbn_batch_item_encode(&item, &ingest->item);
    kbn_batch_add(&ingest->batch, (kbn_batch_entry){.mask = kbn_cursor_of(&ingest->mask),
                                                    .item = kbn_cursor_of(&ingest->item)});
}

void kbn_ingest_add_repair(kbn_ingest *ingest, const kbn_batch_item *value,
                           const kbn_site_list *destinations) {
    kbn_batch_item item = *value;
    item.subscribable = false;
    add_item(ingest, item, destinations, destinations->count);
}

static int64_t *watched_count(kbn_ingest *ingest, const kbn_site *site) {
    return kbn_per_site_get(&ingest->watched, site, sizeof(int64_t));
}

int64_t kbn_ingest_take_watched(kbn_ingest *ingest, const kbn_site *site) {
    int64_t count = *watched_count(ingest, site);
    *watched_count(ingest, site) = 0;
    return count;
}

static bool fits(const kbn_ingest *ingest, const kbn_message *message) {
    size_t size = strlen(message->topic) + message->properties_size + message->payload_size;
    return size <= KBN_MIN(KBN_MAX_MESSAGE_BYTES, log_bytes(ingest) / 4);
}

void kbn_ingest_take(kbn_ingest *ingest, const kbn_message *message, bool is_replay) {
    if (kbn_topic_is_local(message->topic))
        return;
    kbn_router_context *context = ingest->use.context;
    const kbn_core_extension *extension = ingest->use.extension;
    kbn_site_list *destinations = &ingest->destinations;
    kbn_interest_find_sites(ingest->use.interest, message->topic, destinations);
    size_t by_topic = destinations->count;
    kbn_batch_item item = {.message = *message, .repair = is_replay};
    if (!is_replay && extension->add_destinations)
        item.subscribable = extension->add_destinations(extension->context, message, destinations);
    if (!destinations->count)
        return;
    /* Subscriptions get no retained values, so a message that only they want is not one. */
    if (!by_topic)
        item.message.retain = false;

    if (context->mesh->router.watch_only) {
        KBN_EACH (site, *destinations)
            ++*watched_count(ingest, *site);
        return;
    }
    if (!fits(ingest, message)) {
        kbn_dead_letter(context, ingest->use.hooks, message, ingest->use.sites->self,
                        "it is over 16 MiB, or over a quarter of log_size");
        return;
    }
    if (!is_replay && kbn_loop_guard_check(ingest->use.loop_guard, context, message, KBN_FROM_BROKER))
        return;
    if (item.message.retain && !kbn_retained_store_take(ingest->use.retained, &item))
        return;
    context->counters[KBN_ROUTER_ACCEPTED]++;
    add_item(ingest, item, destinations, by_topic);
}
