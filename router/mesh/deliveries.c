#include "deliveries.h"

#include <assert.h>

#include "dead_letters.h"
#include "kbn/model/topic.h"

enum { MAX_QUEUED_BYTES = 8 << 20, RING_SIZE = 512 };

typedef struct queued_batch {
    struct queued_batch *next;
    kbn_batch_source source;
    int64_t born_ms; /* when the origin took it, by this site's steady clock */
    kbn_buffer bytes;
    kbn_cursor unread;
    bool is_own; /* It is one item of the extension's, and no run of entries. */
} queued_batch;

/* One message on one topic. */
typedef struct {
    enum { WAITING, IN_FLIGHT, DONE } state;
    kbn_batch_item item;
    queued_batch *batch;
    bool ends_batch;
    char *extension_topic;        /* It owns the topic that the extension has given it; or NULL. */
    kbn_retained_entry *retained; /* the value that it sets, while it is in flight */
} delivery;

struct kbn_deliveries {
    kbn_deliveries_options use;
    queued_batch *first, *last;
    queued_batch *reading; /* the first that has entries which are not in the ring yet */
    size_t bytes, own_bytes;
    kbn_strings extension_topics; /* on which the latest message of the ring has yet to go */
    /* The ring holds the deliveries from `oldest` up to `end`. Those before `next` were given to the broker.
     */
    delivery ring[RING_SIZE];
    kbn_delivery_id oldest, next, end;
    bool connected, finishing;
};

static delivery *at(kbn_deliveries *queue, kbn_delivery_id id) {
    return &queue->ring[id % RING_SIZE];
}

/* ---- Batches ---- */

static size_t *account_of(kbn_deliveries *queue, const queued_batch *batch) {
    return batch->is_own ? &queue->own_bytes : &queue->bytes;
}

static void add_batch(kbn_deliveries *queue, kbn_batch_source source, kbn_buffer *bytes, bool is_own) {
    assert(bytes->size > 0);
    queued_batch *batch = kbn_alloc(1, sizeof *batch);
    *batch = (queued_batch){.source = source,
                            .born_ms = queue->use.context->now.steady_ms - (int64_t)source.age_ms,
                            .bytes = *bytes,
                            .unread = kbn_cursor_of(bytes),
                            .is_own = is_own};
    *bytes = (kbn_buffer){0};
    if (queue->first)
        queue->last->next = batch;
    else
        queue->first = batch;
    queue->last = batch;
    if (!queue->reading)
        queue->reading = batch;
    *account_of(queue, batch) += sizeof *batch + batch->bytes.capacity;
}

static void drop_first_batch(kbn_deliveries *queue) {
    queued_batch *first = queue->first;
    queue->first = first->next;
    *account_of(queue, first) -= sizeof *first + first->bytes.capacity;
    assert(queue->first || queue->bytes + queue->own_bytes == 0);
    kbn_buffer_free(&first->bytes);
    free(first);
}

kbn_deliveries *kbn_deliveries_new(kbn_deliveries_options options) {
    kbn_deliveries *queue = kbn_alloc(1, sizeof *queue);
    queue->use = options;
    return queue;
}

void kbn_deliveries_free(kbn_deliveries *queue) {
    for (kbn_delivery_id id = queue->oldest; id < queue->end; id++)
        free(at(queue, id)->extension_topic);
    kbn_strings_free(&queue->extension_topics);
    while (queue->first)
        drop_first_batch(queue);
    free(queue);
}

void kbn_deliveries_add(kbn_deliveries *queue, kbn_batch_source source, kbn_buffer *batch) {
    add_batch(queue, source, batch, false);
}

void kbn_deliveries_add_own(kbn_deliveries *queue, const kbn_message *message) {
    KBN_AUTO_BUFFER item = {0};
    kbn_batch_item_encode(&(kbn_batch_item){.message = *message}, &item);
    add_batch(queue, (kbn_batch_source){.origin = queue->use.sites->self}, &item, true);
}

bool kbn_deliveries_is_full(const kbn_deliveries *queue) {
    return queue->bytes >= MAX_QUEUED_BYTES;
}

size_t kbn_deliveries_own_bytes(const kbn_deliveries *queue) {
    return queue->own_bytes;
}

bool kbn_deliveries_is_empty(const kbn_deliveries *queue) {
    return !queue->first;
}

/* ---- From batches into the ring ---- */

static bool has_unread(const kbn_deliveries *queue) {
    const queued_batch *batch = queue->reading;
    if (!batch)
        return false;
    bool is_begun = kbn_cursor_left(batch->unread) < batch->bytes.size;
    return is_begun || !queue->finishing;
}

static void read_entry(kbn_deliveries *queue, delivery *next) {
    const kbn_batch_source *source = &next->batch->source;
    const kbn_core_extension *extension = queue->use.extension;
    kbn_batch_entry entry = {0};
    kbn_batch_next(&next->batch->unread, &entry);
    if (!kbn_batch_item_decode(entry.item, &next->item) || kbn_topic_is_local(next->item.message.topic)) {
        kbn_router_report(queue->use.context, KBN_ROUTER_MALFORMED, 1, "dropped a damaged message from %s",
                          source->origin->name);
        next->state = DONE;
        return;
    }
    if (next->item.subscribable && extension->add_topics)
        extension->add_topics(extension->context, source->origin, &next->item.message,
                              &queue->extension_topics);
    if (kbn_mask_has(next->item.subscribers_only, source->slot))
        next->state = DONE;
}

static void read_own(delivery *next) {
    kbn_cursor *unread = &next->batch->unread;
    bool decoded = kbn_batch_item_decode(*unread, &next->item);
    assert(decoded);
    next->extension_topic = kbn_strdup(next->item.message.topic);
    unread->at = unread->end;
}

/* A message makes one delivery on its own topic, and then one on each topic that the extension adds. */
static void read_next(kbn_deliveries *queue) {
    assert(queue->end - queue->oldest < RING_SIZE);
    kbn_strings *topics = &queue->extension_topics;
    delivery *next = at(queue, queue->end);
    *next = (delivery){.state = WAITING, .batch = queue->reading};
    if (topics->count) {
        next->extension_topic = topics->items[--topics->count];
        next->item.message = at(queue, queue->end - 1)->item.message;
        next->item.message.topic = next->extension_topic;
        next->item.message.retain = false;
    } else if (next->batch->is_own) {
        read_own(next);
    } else {
        read_entry(queue, next);
    }
    queue->end++;
    next->ends_batch = !topics->count && !kbn_cursor_more(&next->batch->unread);
    if (next->ends_batch)
        queue->reading = next->batch->next;
}

/* ---- From the ring to the broker ---- */

static void settle_retained(kbn_deliveries *queue, delivery *sent, bool answered) {
    if (sent->retained)
        kbn_retained_store_settle(queue->use.retained, sent->retained, answered);
    sent->retained = NULL;
}

/* Takes the time on the way off the message's life. Returns false if nothing of it is left to publish. */
static bool apply_expiry(kbn_router_context *context, const queued_batch *batch, kbn_batch_item *item) {
    kbn_message *message = &item->message;
    int64_t waited_s = (context->now.steady_ms - batch->born_ms) / 1000;
    if (!message->expires || !waited_s)
        return true;
    if (waited_s < message->expiry_s) {
        message->expiry_s -= (uint32_t)waited_s;
        return true;
    }
    context->counters[KBN_ROUTER_EXPIRED]++;
    if (!message->retain)
        return false;
    /* It has still replaced the value before it, so it becomes a deletion. */
    *message = (kbn_message){.topic = message->topic, .qos = message->qos, .retain = true};
    item->repair = true;
    return true;
}

/* Leaves in `item` what is to be published now, or returns false if that is nothing. */
static bool prepare(kbn_deliveries *queue, delivery *next, kbn_batch_item *item) {
    if (!apply_expiry(queue->use.context, next->batch, item))
        return false;
    bool from_here = next->batch->source.origin == queue->use.sites->self;
    if (item->message.retain &&
        !kbn_retained_store_admit(queue->use.retained, item, from_here, &next->retained))
        return false;
    if (item->repair || next->extension_topic)
        return true;
    return !kbn_loop_guard_check(queue->use.loop_guard, queue->use.context, &item->message, KBN_TO_BROKER);
}

static void publish(kbn_deliveries *queue, kbn_delivery_id id) {
    delivery *next = at(queue, id);
    kbn_batch_item item = next->item;
    if (!prepare(queue, next, &item)) {
        settle_retained(queue, next, true);
        next->state = DONE;
        return;
    }
    next->state = IN_FLIGHT;
    queue->use.broker.ops->publish(queue->use.broker.self, id, &item.message);
}

/* Takes the deliveries that are done off the start of the ring. */
static void retire(kbn_deliveries *queue) {
    assert(queue->oldest <= queue->next && queue->next <= queue->end);
    for (; queue->oldest < queue->next && at(queue, queue->oldest)->state == DONE; queue->oldest++) {
        delivery *done = at(queue, queue->oldest);
        assert(done->batch == queue->first && !done->retained);
        free(done->extension_topic);
        if (!done->ends_batch)
            continue;
        if (done->batch->source.end)
            queue->use.batch_done(queue->use.batch_done_context, &done->batch->source,
                                  done->batch->bytes.size);
        drop_first_batch(queue);
    }
}

void kbn_deliveries_step(kbn_deliveries *queue) {
    kbn_broker_adapter broker = queue->use.broker;
    if (!broker.ops->is_ready(broker.self))
        return;
    for (retire(queue); queue->connected; retire(queue)) {
        if (queue->next == queue->end) {
            if (!has_unread(queue) || queue->end - queue->oldest == RING_SIZE)
                return;
            read_next(queue);
        }
        kbn_delivery_id id = queue->next;
        const delivery *next = at(queue, id);
        if (next->state == WAITING && !broker.ops->has_room(broker.self, id, next->item.message.qos))
            return;
        queue->next++;
        if (next->state == WAITING)
            publish(queue, id);
    }
}

void kbn_deliveries_take_result(kbn_deliveries *queue, kbn_delivery_id id, kbn_delivery_result result,
                                const char *reason) {
    delivery *sent = at(queue, id);
    assert(queue->oldest <= id && id < queue->next && sent->state == IN_FLIGHT);
    if (result == KBN_DELIVERY_RETRY) {
        settle_retained(queue, sent, false);
        sent->state = WAITING;
        return;
    }
    if (result == KBN_DELIVERY_REFUSED)
        kbn_dead_letter(queue->use.context, queue->use.hooks, &sent->item.message, sent->batch->source.origin,
                        reason);
    else
        queue->use.context->counters[sent->extension_topic ? KBN_ROUTER_MATCHED : KBN_ROUTER_DELIVERED]++;
    settle_retained(queue, sent, true);
    sent->state = DONE;
    retire(queue);
}

void kbn_deliveries_set_connected(kbn_deliveries *queue, bool connected) {
    queue->connected = connected;
    if (connected)
        return;
    for (kbn_delivery_id id = queue->oldest; id < queue->next; id++)
        assert(at(queue, id)->state != IN_FLIGHT);
    queue->next = queue->oldest;
}

bool kbn_deliveries_is_connected(const kbn_deliveries *queue) {
    return queue->connected;
}

bool kbn_deliveries_finish(kbn_deliveries *queue) {
    queue->finishing = true;
    return !queue->connected || (queue->oldest == queue->end && !has_unread(queue));
}
