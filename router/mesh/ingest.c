#include "ingest.h"

#include <assert.h>
#include <string.h>

#include "dead_letters.h"
#include "kbn/model/topic.h"

enum { BATCH_BYTES = 32 << 10 };

struct kbn_ingest {
    kbn_ingest_options use;
    /* The open batch, the receipts of its messages, and its slots. */
    kbn_buffer batch, receipts;
    kbn_log_slots slots;
    /* These are for the message that is being added: its slots, and how many of those are by a flow. */
    kbn_log_slots needed;
    size_t by_flow;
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
    kbn_buffer_free(&ingest->receipts);
    free(ingest->slots.items);
    free(ingest->needed.items);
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

void kbn_ingest_flush(kbn_ingest *ingest) {
    if (!ingest->batch.size)
        return;
    kbn_backlog_append(ingest->use.backlog, &ingest->slots, kbn_cursor_of(&ingest->receipts),
                       kbn_cursor_of(&ingest->batch));
    kbn_buffer_truncate(&ingest->batch, 0);
    kbn_buffer_truncate(&ingest->receipts, 0);
    ingest->slots.count = 0;
}

/* Works out the slot that each destination needs. The first `by_flow` of them have `matches`, in the same
 * order. The others only have subscriptions. */
static void choose_classes(kbn_ingest *ingest, const char *topic, const kbn_site_list *destinations,
                           size_t by_flow, const kbn_flow_matches *matches) {
    ingest->needed.count = 0;
    ingest->by_flow = by_flow;
    size_t next = 0;
    for (size_t i = 0; i < destinations->count; i++) {
        kbn_log_slot slot = {.site = destinations->items[i], .traffic = KBN_CLASS_NORMAL};
        while (i < by_flow && next < matches->count && strcmp(matches->items[next].to, slot.site->name) != 0)
            next++;
        if (i < by_flow) {
            assert(next < matches->count);
            const kbn_flow_match *first = &matches->items[next];
            kbn_flow_service service = first->flow->service;
            while (++next < matches->count && matches->items[next].to == first->to)
                service = kbn_flow_service_join(service, matches->items[next].flow->service);
            slot.traffic = kbn_class_of(service);
            if (kbn_new_flows_have(ingest->use.new_flows, slot.site, topic))
                slot.traffic += KBN_CLASS_NEW;
            slot.redundant = service.redundant;
        }
        KBN_APPEND(ingest->needed, slot);
    }
}

/* Each class of a batch goes in a packet of its own. So two of one priority keep their order only in two
 * batches. */
static bool would_reorder(const kbn_ingest *ingest) {
    if (!ingest->use.sites->sends_unmetered)
        return false;
    KBN_EACH (needed, ingest->needed)
        KBN_EACH (open, ingest->slots)
            if (open->site == needed->site && open->traffic != needed->traffic &&
                kbn_class_priority(open->traffic) == kbn_class_priority(needed->traffic))
                return true;
    return false;
}

static uint32_t open_slot(kbn_ingest *ingest, kbn_log_slot needed) {
    for (uint32_t slot = 0; slot < ingest->slots.count; slot++) {
        if (kbn_log_slot_is(ingest->slots.items[slot], needed)) {
            ingest->slots.items[slot].redundant |= needed.redundant;
            return slot;
        }
    }
    return (uint32_t)KBN_APPEND(ingest->slots, needed);
}

static void set_masks(kbn_ingest *ingest) {
    kbn_buffer_truncate(&ingest->mask, 0);
    kbn_buffer_truncate(&ingest->subscribers_only, 0);
    for (size_t i = 0; i < ingest->needed.count; i++) {
        uint32_t slot = open_slot(ingest, ingest->needed.items[i]);
        kbn_mask_set(&ingest->mask, slot);
        if (i >= ingest->by_flow)
            kbn_mask_set(&ingest->subscribers_only, slot);
    }
}

/* Logs all parts of the encoded item but the last, which it leaves in the open batch. Its receipt then lies
 * with that, so a crash between the parts has the broker send the message again. */
static void add_parts(kbn_ingest *ingest, kbn_batch_item item) {
    KBN_AUTO_BUFFER encoded = {0}, head = {0};
    item.message.payload_size = item.message.properties_size = 0;
    kbn_batch_item_encode(&item, &head);
    kbn_batch_part part = {.total = ingest->item.size, .head = kbn_cursor_of(&head)};
    for (; part.offset < part.total; part.offset += KBN_PART_BYTES) {
        if (ingest->batch.size)
            kbn_backlog_append(ingest->use.backlog, &ingest->slots, kbn_cursor_over(NULL, 0),
                               kbn_cursor_of(&ingest->batch));
        part.bytes = kbn_cursor_over(ingest->item.data + part.offset,
                                     KBN_MIN(KBN_PART_BYTES, part.total - part.offset));
        kbn_buffer_truncate(&encoded, 0);
        kbn_batch_part_encode(&part, &encoded);
        kbn_buffer_truncate(&ingest->batch, 0);
        kbn_batch_add(&ingest->batch, (kbn_batch_entry){.mask = kbn_cursor_of(&ingest->mask),
                                                        .item = kbn_cursor_of(&encoded)});
    }
    kbn_buffer_free(&ingest->item);
}

static size_t size_of(const kbn_message *message) {
    return strlen(message->topic) + message->properties_size + message->payload_size;
}

/* Adds it for the slots of choose_classes(). `handle` is the message's at the broker, or 0 if it needs no
 * receipt. */
static void add_item(kbn_ingest *ingest, kbn_batch_item item, uint32_t handle) {
    bool is_large = size_of(&item.message) > KBN_PART_BYTES;
    if (is_large || would_reorder(ingest) ||
        ingest->batch.size >= KBN_MIN(BATCH_BYTES, log_bytes(ingest) / 64))
        kbn_ingest_flush(ingest);
    set_masks(ingest);
    item.subscribers_only = kbn_cursor_of(&ingest->subscribers_only);
    kbn_buffer_truncate(&ingest->item, 0);
    kbn_batch_item_encode(&item, &ingest->item);
    if (is_large)
        add_parts(ingest, item);
    else
        kbn_batch_add(&ingest->batch, (kbn_batch_entry){.mask = kbn_cursor_of(&ingest->mask),
                                                        .item = kbn_cursor_of(&ingest->item)});
    if (handle)
        kbn_receipts_open(ingest->use.receipts, handle, &item.message, kbn_message_log_end(ingest->use.log),
                          &ingest->receipts);
    if (is_large)
        kbn_ingest_flush(ingest);
}

void kbn_ingest_add_repair(kbn_ingest *ingest, const kbn_batch_item *value,
                           const kbn_site_list *destinations) {
    kbn_batch_item item = *value;
    item.subscribable = false;
    const kbn_site *only = destinations->count == 1 ? destinations->items[0] : NULL;
    choose_classes(ingest, item.message.topic, destinations, destinations->count,
                   kbn_interest_find_flows(ingest->use.interest, item.message.topic, only));
    add_item(ingest, item, 0);
}

static int64_t *watched_count(kbn_ingest *ingest, const kbn_site *site) {
    return kbn_per_site_get(&ingest->watched, site, sizeof(int64_t));
}

int64_t kbn_ingest_reset_watched(kbn_ingest *ingest, const kbn_site *site) {
    int64_t count = *watched_count(ingest, site);
    *watched_count(ingest, site) = 0;
    return count;
}

/* Sets the message aside if it is too large. */
static bool check_size(kbn_ingest *ingest, const kbn_message *message, size_t skipped_bytes) {
    size_t size = size_of(message) + skipped_bytes;
    if (size <= KBN_MIN(KBN_MAX_MESSAGE_BYTES, log_bytes(ingest) / 4))
        return true;
    KBN_AUTO_FREE char *reason = size > KBN_MAX_MESSAGE_BYTES
                                     ? kbn_format("it is over 16 MiB, with %zu bytes%s", size,
                                                  skipped_bytes ? ", so its payload was not kept" : "")
                                     : kbn_format("it has %zu bytes, over a quarter of the log's %zu; raise "
                                                  "log_size, and do without --memory",
                                                  size, log_bytes(ingest));
    kbn_dead_letter(
        ingest->use.context, ingest->use.hooks,
        (kbn_refusal){.message = message, .origin = ingest->use.sites->self->name, .reason = reason});
    return false;
}

void kbn_ingest_take_found(kbn_ingest *ingest, const kbn_message *value) {
    kbn_site_list *destinations = &ingest->destinations;
    const kbn_flow_matches *matches =
        kbn_interest_find_sites(ingest->use.interest, value->topic, destinations);
    if (!matches->count || !check_size(ingest, value, 0))
        return;
    kbn_batch_item item = {.message = *value, .repair = true};
    if (kbn_retained_store_must_keep(ingest->use.retained, value->topic))
        item.author_topic = KBN_UNKNOWN_TOPIC;
    kbn_retained_store_take(ingest->use.retained, &item);
    if (!destinations->count || item.author_topic)
        return;
    ingest->use.context->counters[KBN_ROUTER_ACCEPTED]++;
    kbn_flow_counts_add(ingest->use.counts, matches, KBN_FLOW_SENT, value->payload_size);
    choose_classes(ingest, value->topic, destinations, destinations->count, matches);
    add_item(ingest, item, 0);
}

/* Returns false if the message may be older than the stored value. */
static bool store_value(kbn_ingest *ingest, kbn_batch_item *item, kbn_broker_arrival arrival) {
    if (kbn_retained_store_doubt_message(ingest->use.retained, &item->message, arrival))
        return false;
    kbn_retained_store_take(ingest->use.retained, item);
    return true;
}

void kbn_ingest_take(kbn_ingest *ingest, const kbn_message *message, kbn_broker_arrival arrival) {
    kbn_router_context *context = ingest->use.context;
    const kbn_core_extension *extension = ingest->use.extension;
    if (kbn_topic_is_local(message->topic) ||
        (arrival.handle && kbn_receipts_has(ingest->use.receipts, arrival.handle, message)))
        return;
    kbn_site_list *destinations = &ingest->destinations;
    const kbn_flow_matches *matches =
        kbn_interest_find_sites(ingest->use.interest, message->topic, destinations);
    size_t by_flow = destinations->count;
    kbn_batch_item item = {.message = *message};
    if (extension->add_destinations)
        item.subscribable = extension->add_destinations(extension->context, message, destinations);
    if (context->mesh->router.watch_only) {
        KBN_EACH (site, *destinations)
            ++*watched_count(ingest, *site);
        return;
    }
    /* A site that only watches gets no message, but will need the latest value once it stops watching. */
    bool is_value = message->retain && matches->count;
    if ((!destinations->count && !is_value) || !check_size(ingest, message, arrival.skipped_bytes) ||
        kbn_loop_guard_check(ingest->use.loop_guard, message, KBN_FROM_BROKER))
        return;
    /* Subscriptions get no retained values, so a message that only they want is not one. */
    item.message.retain = is_value && store_value(ingest, &item, arrival) && by_flow;
    if (!destinations->count)
        return;
    context->counters[KBN_ROUTER_ACCEPTED]++;
    kbn_flow_counts_add(ingest->use.counts, matches, KBN_FLOW_SENT, message->payload_size);
    choose_classes(ingest, message->topic, destinations, by_flow, matches);
    add_item(ingest, item, arrival.handle);
}
