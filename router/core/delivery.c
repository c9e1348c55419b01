/* Publishes what has arrived on this site's broker, in order, and follows each message to its
 * acknowledgement. */
#include <string.h>

#include "core/parts.h"
#include "kbn/model/topic.h"

enum {
    MOST_WAITING_BYTES = 8 << 20,
    MOST_COMPLAINTS = 2,
    /* After a crash a broker goes on holding these, within its window, until their numbers come round again.
     */
    MOST_UNRELEASED = 2,
};

struct kbn_arrival {
    kbn_arrival *next;
    kbn_site *origin;
    uint64_t epoch, end; /* the end is 0 outside any flow */
    uint32_t slot;
    int64_t born_ms;
    kbn_buffer batch;
    kbn_cursor unread;
    bool is_result; /* of a query here */
};

static kbn_delivery *at(kbn_deliveries *queue, uint64_t number) {
    return &queue->ring[number % KBN_DELIVERY_RING];
}

bool kbn_deliveries_full(const kbn_core *core) {
    return core->deliveries.bytes >= MOST_WAITING_BYTES;
}

static size_t *account_of(kbn_deliveries *queue, const kbn_arrival *arrival) {
    return arrival->is_result ? &queue->result_bytes : &queue->bytes;
}

static void add(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel, kbn_buffer *batch,
                bool is_result) {
    kbn_deliveries *queue = &core->deliveries;
    kbn_arrival *arrival = kbn_alloc(1, sizeof *arrival);
    *arrival = (kbn_arrival){NULL,
                             origin,
                             parcel->epoch,
                             parcel->end,
                             parcel->stop_count ? parcel->stops->slot : 0,
                             core->now.steady_ms - (int64_t)parcel->age_ms,
                             *batch,
                             kbn_cursor_of(batch),
                             is_result};
    *batch = (kbn_buffer){0};
    *(queue->first ? &queue->last->next : &queue->first) = arrival;
    queue->last = arrival;
    queue->unread = queue->unread ? queue->unread : arrival;
    *account_of(queue, arrival) += sizeof *arrival + arrival->batch.capacity;
}

void kbn_deliveries_add(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel, kbn_buffer *batch) {
    add(core, origin, parcel, batch, false);
}

void kbn_deliveries_add_result(kbn_core *core, const kbn_message *result) {
    KBN_AUTO_BUFFER item = {0};
    kbn_item_encode(&(kbn_item){.message = *result}, &item);
    add(core, core->self, &(kbn_parcel){0}, &item, true);
}

static void drop_first(kbn_deliveries *queue) {
    kbn_arrival *first = queue->first;
    queue->first = first->next;
    *account_of(queue, first) -= sizeof *first + first->batch.capacity;
    kbn_buffer_free(&first->batch);
    free(first);
}

void kbn_deliveries_free(kbn_deliveries *queue) {
    for (uint64_t number = queue->head; number < queue->tail; number++)
        free(at(queue, number)->match);
    kbn_strings_free(&queue->matches);
    while (queue->first)
        drop_first(queue);
}

static bool has_more(const kbn_deliveries *queue) {
    const kbn_arrival *arrival = queue->unread;
    return arrival && !(queue->winding_down && arrival->unread.at == (const uint8_t *)arrival->batch.data);
}

static bool is_deliverable(kbn_core *core, kbn_delivery *delivery, kbn_cursor bytes) {
    const kbn_message *message = &delivery->item.message;
    const kbn_site *origin = delivery->arrival->origin;
    if (!kbn_item_decode(bytes, &delivery->item) || kbn_topic_is_local(message->topic)) {
        kbn_core_trouble(core, KBN_ROUTER_MALFORMED, 1, "dropped a damaged message from %s", origin->name);
        return false;
    }
    return true;
}

static void read_item(kbn_core *core, kbn_delivery *delivery) {
    kbn_entry entry = {0};
    kbn_batch_next(&delivery->arrival->unread, &entry);
    bool deliverable = is_deliverable(core, delivery, entry.item);
    if (deliverable && delivery->item.subscribable)
        kbn_subscriptions_match(core, delivery->arrival->origin, &delivery->item.message,
                                &core->deliveries.matches);
    if (!deliverable || kbn_mask_has(delivery->item.filtered, delivery->arrival->slot))
        delivery->state = KBN_SETTLED;
}

static void read_result(kbn_delivery *delivery) {
    kbn_cursor *unread = &delivery->arrival->unread;
    if (kbn_item_decode(*unread, &delivery->item))
        delivery->match = kbn_strdup(delivery->item.message.topic);
    else
        delivery->state = KBN_SETTLED;
    unread->at = unread->end;
}

/* A message makes one delivery on its own topic, and then one for each subscription that it matches. */
static void read_next(kbn_core *core) {
    kbn_deliveries *queue = &core->deliveries;
    kbn_arrival *arrival = queue->unread;
    kbn_delivery *delivery = at(queue, queue->tail);
    *delivery = (kbn_delivery){.arrival = arrival};
    if (queue->matches.count) {
        delivery->item.message = at(queue, queue->tail - 1)->item.message;
        delivery->item.message.topic = delivery->match = queue->matches.items[--queue->matches.count];
        delivery->item.message.retain = false;
    } else if (arrival->is_result) {
        read_result(delivery);
    } else {
        read_item(core, delivery);
    }
    queue->tail++;
    delivery->last = !queue->matches.count && !kbn_cursor_more(&arrival->unread);
    if (delivery->last)
        queue->unread = arrival->next;
}

static void settle(kbn_core *core, kbn_delivery *delivery, const char *refusal) {
    if (refusal)
        kbn_core_refuse(core, &delivery->item.message, delivery->arrival->origin, refusal);
    if (delivery->retained)
        kbn_retained_settle(core, delivery->retained, true);
    delivery->retained = NULL;
    delivery->state = KBN_SETTLED;
}

/* Leaves in `item` what is to be published now, or returns false. */
static bool prepare(kbn_core *core, kbn_delivery *delivery, kbn_item *item) {
    kbn_message *message = &item->message;
    int64_t waited_s = (core->now.steady_ms - delivery->arrival->born_ms) / 1000;
    if (message->expires && waited_s && waited_s >= message->expiry_s) {
        core->counters[KBN_ROUTER_EXPIRED]++;
        if (!message->retain)
            return false;
        /* It has still replaced the value before it. */
        *message = (kbn_message){message->topic, .qos = message->qos, .retain = true};
        item->repair = true;
    }
    message->expiry_s -= message->expires ? (uint32_t)waited_s : 0;
    if (message->retain &&
        !kbn_retained_admit(core, item, delivery->arrival->origin == core->self, &delivery->retained))
        return false;
    return item->repair || delivery->match ||
           !kbn_core_is_echo(core, message, kbn_fingerprint(message), KBN_DELIVERED);
}

static void publish(kbn_core *core, kbn_delivery *delivery) {
    kbn_item item = delivery->item;
    kbn_error err;
    if (!prepare(core, delivery, &item)) {
        settle(core, delivery, NULL);
        return;
    }
    kbn_publish_result result = core->hooks.publish(core->hooks.context, &item.message, &delivery->id, &err);
    if (result == KBN_PUBLISH_REFUSED) {
        settle(core, delivery, err.text);
        return;
    }
    delivery->state = KBN_PUBLISHED;
    core->deliveries.unacknowledged[item.message.qos]++;
    if (result == KBN_PUBLISH_LATER)
        kbn_core_broker_down(core, NULL);
}

static bool may_publish(const kbn_deliveries *queue, int qos) {
    const size_t *open = queue->unacknowledged;
    if (queue->next < queue->suspects_end)
        return open[0] + open[1] + open[2] == 0;
    /* A broker passes QoS 2 on only at its release, so a message of another QoS would overtake it. */
    return open[1] + open[2] < queue->window && (qos == 2 ? open[2] < MOST_UNRELEASED : !open[2]);
}

static void retire(kbn_core *core) {
    kbn_deliveries *queue = &core->deliveries;
    for (; queue->head < queue->next && at(queue, queue->head)->state == KBN_SETTLED; queue->head++) {
        free(at(queue, queue->head)->match);
        if (!at(queue, queue->head)->last)
            continue;
        const kbn_arrival *done = queue->first;
        if (done->end)
            kbn_inflow_delivered(done->origin, done->epoch, done->end, done->batch.size);
        drop_first(queue);
    }
}

void kbn_deliveries_step(kbn_core *core) {
    kbn_deliveries *queue = &core->deliveries;
    /* Filling the window at each acknowledgement would cost a segment for each message. */
    if (queue->unacknowledged[1] > queue->window / 2)
        return;
    for (retire(core); queue->window; retire(core)) {
        if (queue->next == queue->tail) {
            if (!has_more(queue) || queue->tail - queue->head == KBN_DELIVERY_RING)
                return;
            read_next(core);
        }
        kbn_delivery *delivery = at(queue, queue->next);
        if (delivery->state == KBN_WAITING && !may_publish(queue, delivery->item.message.qos))
            return;
        queue->next++;
        if (delivery->state == KBN_WAITING)
            publish(core, delivery);
    }
}

void kbn_core_published(kbn_core *core, int id, const char *refusal, kbn_instant now) {
    kbn_deliveries *queue = &core->deliveries;
    core->now = now;
    for (uint64_t number = queue->head; number < queue->next; number++) {
        kbn_delivery *delivery = at(queue, number);
        if (delivery->state != KBN_PUBLISHED || delivery->id != id)
            continue;
        queue->unacknowledged[delivery->item.message.qos]--;
        core->counters[delivery->match ? KBN_ROUTER_MATCHED : KBN_ROUTER_DELIVERED] += !refusal;
        settle(core, delivery, refusal);
        retire(core);
        return;
    }
}

void kbn_core_broker_up(kbn_core *core, size_t window, bool forgot, kbn_instant now) {
    core->now = now;
    core->deliveries.window = window;
    kbn_retained_expect_replay(core, forgot);
}

void kbn_core_broker_down(kbn_core *core, const char *complaint) {
    kbn_deliveries *queue = &core->deliveries;
    for (uint64_t number = queue->head; number < queue->next; number++) {
        kbn_delivery *delivery = at(queue, number);
        if (delivery->state != KBN_PUBLISHED)
            continue;
        if (delivery->retained)
            kbn_retained_settle(core, delivery->retained, false);
        delivery->retained = NULL;
        delivery->state = KBN_WAITING;
        if (complaint && ++delivery->complaints == MOST_COMPLAINTS)
            settle(core, delivery, complaint);
    }
    /* A broker does not say which message it hung up over, so they are tried one by one. */
    if (complaint)
        queue->suspects_end = KBN_MAX(queue->suspects_end, queue->next);
    queue->next = queue->head;
    queue->window = 0;
    memset(queue->unacknowledged, 0, sizeof queue->unacknowledged);
}

bool kbn_core_is_delivering(const kbn_core *core) {
    return core->deliveries.first;
}

bool kbn_core_wind_down(kbn_core *core) {
    kbn_deliveries *queue = &core->deliveries;
    queue->winding_down = true;
    return !queue->window || (queue->head == queue->tail && !has_more(queue));
}
