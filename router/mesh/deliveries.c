#include "deliveries.h"

#include <assert.h>
#include <string.h>

#include "dead_letters.h"

/* The queue is kept short, so that what a pause has piled up stays among the arrivals, which pace it. */
enum { RING_SIZE = 512, MAX_QUEUED_BYTES = 1 << 20 };
/* Nothing overtakes in the queue. So where there are priorities, it takes this many messages at a time. */
enum { SLICE_MESSAGES = 64 };

typedef struct queued_batch {
    struct queued_batch *next;
    kbn_batch_source source;
    kbn_buffer bytes;
    kbn_cursor unread;
    uint32_t next_entry;
    bool is_own;    /* It is a message of the extension's. */
    bool is_resent; /* It is a dead letter. The retained values know of it already. */
} queued_batch;

/* One message on one topic. */
typedef struct {
    enum {
        WAITING,
        IN_FLIGHT,
        HELD,       /* The broker holds it in a transaction, and the commit is on its way to the disk. */
        COMMITTING, /* The broker has been told to pass it on. */
        DONE,
    } state;
    kbn_batch_item item;
    queued_batch *batch;
    uint32_t entry;
    uint64_t key; /* as in kbn_broker_delivery */
    bool ends_batch;
    bool is_repeated;            /* Its transaction was published before this attempt. */
    bool checked;                /* It has passed the loop guard, which must not see a retry. */
    uint64_t ticket;             /* It waits for the journal's record of its retained version. */
    kbn_admitted_topic admitted; /* It owns the topic in this, if there is one. */
    const char *origin_topic;
    kbn_transaction *transaction; /* or NULL */
    kbn_retained_entry *retained; /* the value that it sets, while it is with the broker */
} delivery;

struct kbn_deliveries {
    kbn_deliveries_options use;
    queued_batch *first, *last;
    queued_batch *reading; /* the first that has entries which are not in the ring yet */
    size_t bytes, own_bytes;
    /* The latest message of the ring has yet to go on these topics, from `next_topic` on. */
    kbn_batch_item latest;
    uint32_t latest_entry;
    kbn_admitted_topics topics;
    size_t next_topic;
    /* The ring holds the deliveries from `oldest` up to `end`. None before `next` is waiting, and all before
     * `ordered` have their final place in the broker's order. */
    delivery ring[RING_SIZE];
    kbn_delivery_id oldest, ordered, next, end;
    kbn_broker_caps caps;
    kbn_resend resend;
    bool connected, finishing;
};

static delivery *at(kbn_deliveries *queue, kbn_delivery_id id) {
    assert(queue->oldest <= id && id <= queue->end);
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
                            .bytes = *bytes,
                            .unread = kbn_cursor_of(bytes),
                            .next_entry = source.first_entry,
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
        free(at(queue, id)->admitted.topic);
    for (size_t i = queue->next_topic; i < queue->topics.count; i++)
        free(queue->topics.items[i].topic);
    free(queue->topics.items);
    while (queue->first)
        drop_first_batch(queue);
    free(queue);
}

static void add_local(kbn_deliveries *queue, const kbn_batch_item *item, bool is_own) {
    KBN_AUTO_BUFFER encoded = {0}, batch = {0};
    kbn_batch_item_encode(item, &encoded);
    kbn_batch_add(&batch, (kbn_batch_entry){.item = kbn_cursor_of(&encoded)});
    kbn_batch_source source = {.origin = queue->use.sites->self,
                               .born_ms = queue->use.context->now.steady_ms};
    add_batch(queue, source, &batch, is_own);
}

void kbn_deliveries_add_retained(kbn_deliveries *queue, const kbn_batch_item *value) {
    kbn_batch_item item = *value;
    item.subscribable = false;
    add_local(queue, &item, false);
}

void kbn_deliveries_add_own(kbn_deliveries *queue, const kbn_message *message) {
    add_local(queue, &(kbn_batch_item){.message = *message}, true);
}

void kbn_deliveries_resend(kbn_deliveries *queue, const kbn_message *message) {
    assert(queue->resend.state != KBN_RESEND_PENDING);
    queue->resend = (kbn_resend){.state = KBN_RESEND_PENDING};
    kbn_batch_item item = {.message = *message, .version = {.author = queue->use.sites->self->name}};
    /* It comes from a file, which anybody may have edited. */
    KBN_AUTO_BUFFER encoded = {0};
    kbn_batch_item_encode(&item, &encoded);
    if (!kbn_batch_item_decode(kbn_cursor_of(&encoded), &(kbn_batch_item){0})) {
        queue->resend.state = KBN_RESEND_REFUSED;
        kbn_fail(&queue->resend.refusal, "it is not a valid message");
        return;
    }
    add_local(queue, &item, false);
    queue->last->is_resent = true;
}

const kbn_resend *kbn_deliveries_latest_resend(const kbn_deliveries *queue) {
    return &queue->resend;
}

size_t kbn_deliveries_own_bytes(const kbn_deliveries *queue) {
    return queue->own_bytes;
}

size_t kbn_deliveries_bytes(const kbn_deliveries *queue) {
    return queue->bytes;
}

/* ---- From batches into the ring ---- */

/* Returns whether there is an entry to read. When it is stopping, it only finishes what it has begun. */
static bool find_unread(kbn_deliveries *queue) {
    if (queue->reading)
        return true;
    size_t most = queue->use.sites->gets_priorities ? SLICE_MESSAGES : SIZE_MAX;
    if (queue->finishing || queue->bytes >= MAX_QUEUED_BYTES || queue->end - queue->oldest >= most)
        return false;
    kbn_batch_source source;
    kbn_buffer batch = {0};
    if (!kbn_arrivals_next(queue->use.arrivals, most, &source, &batch))
        return false;
    add_batch(queue, source, &batch, false);
    return true;
}

static void read_entry(kbn_deliveries *queue, queued_batch *batch) {
    kbn_batch_entry entry = {0};
    kbn_batch_next(&batch->unread, &entry);
    queue->latest_entry = batch->next_entry++;
    queue->topics.count = queue->next_topic = 0;
    if (batch->source.end) {
        kbn_admission_take(queue->use.admission, &batch->source, entry.item, &queue->latest, &queue->topics);
        return;
    }
    /* What is made here has its topic already. */
    bool is_valid = kbn_batch_item_decode(entry.item, &queue->latest);
    assert(is_valid);
    KBN_APPEND(queue->topics,
               (kbn_admitted_topic){.is_for_extension = batch->is_own, .max_age_ms = KBN_ANY_AGE});
}

/* Gives the delivery the latest message, on its next topic. */
static void take_topic(kbn_deliveries *queue, delivery *next) {
    next->admitted = queue->topics.items[queue->next_topic++];
    next->entry = queue->latest_entry;
    next->origin_topic = queue->latest.message.topic;
    kbn_batch_item *item = &next->item;
    *item = queue->latest;
    if (!next->admitted.topic)
        return;
    item->message.topic = next->admitted.topic;
    if (next->admitted.is_for_extension) {
        *item = (kbn_batch_item){.message = item->message};
        item->message.retain = false;
        return;
    }
    if (!item->author_topic)
        item->author_topic = next->origin_topic;
    /* A value that comes back to its author's own name for it is as it was. */
    if (strcmp(item->author_topic, item->message.topic) == 0)
        item->author_topic = NULL;
}

/* Journals what must be on disk before the message goes. The ring is read ahead, so many share one sync. */
static void write_ahead(kbn_deliveries *queue, delivery *next, kbn_delivery_id id) {
    const kbn_batch_source *source = &next->batch->source;
    if (next->item.message.retain && !next->batch->is_resent)
        next->ticket = kbn_retained_store_announce(queue->use.retained, &next->item);
    if (next->item.message.qos < 2 || !queue->caps.has_transactions)
        return;
    kbn_transaction_key key = {.origin = source->origin->index,
                               .traffic = source->traffic,
                               .incarnation = source->incarnation,
                               .end = source->end,
                               .entry = next->entry};
    if (next->admitted.topic)
        key.entry = kbn_hash_text(key.entry, next->admitted.topic);
    /* A message that is made here never comes again, so its key need only differ from all others. */
    if (!source->end)
        key.entry = kbn_random_next(&queue->use.context->random);
    next->transaction = kbn_transactions_claim(queue->use.transactions, key, id);
}

/* A site that has lost its state counts incarnations anew. A message that is made here never comes again. */
static uint64_t key_of(const kbn_deliveries *queue, const delivery *next) {
    const kbn_batch_source *source = &next->batch->source;
    if (!source->end)
        return kbn_hash_number(kbn_log_identity_epoch(queue->use.identity), queue->end);
    uint64_t key = kbn_hash_text(queue->use.identity->state_id, source->origin->name);
    const uint64_t place[] = {source->traffic, source->incarnation, source->end, next->entry};
    for (size_t i = 0; i < KBN_COUNT(place); i++)
        key = kbn_hash_number(key, place[i]);
    return key;
}

/* A message makes one delivery on each of its topics. One that has none still takes a place, which is done.
 */
static void read_next(kbn_deliveries *queue) {
    assert(queue->end - queue->oldest < RING_SIZE);
    delivery *next = at(queue, queue->end);
    *next = (delivery){.state = DONE, .batch = queue->reading};
    if (queue->next_topic == queue->topics.count)
        read_entry(queue, next->batch);
    if (queue->topics.count) {
        next->state = WAITING;
        take_topic(queue, next);
        next->key = key_of(queue, next);
        write_ahead(queue, next, queue->end);
    }
    queue->end++;
    next->ends_batch = queue->next_topic == queue->topics.count && !kbn_cursor_more(&next->batch->unread);
    if (next->ends_batch)
        queue->reading = next->batch->next;
}

/* ---- From the ring to the broker ---- */

static void settle_retained(kbn_deliveries *queue, delivery *sent, bool answered) {
    if (sent->retained)
        kbn_retained_store_settle(queue->use.retained, sent->retained, answered);
    sent->retained = NULL;
}

static void finish(kbn_deliveries *queue, delivery *sent) {
    settle_retained(queue, sent, true);
    sent->state = DONE;
    if (!sent->transaction)
        return;
    if (sent->transaction->state != KBN_TRANSACTION_COMPLETE)
        kbn_transactions_set_state(queue->use.transactions, sent->transaction, KBN_TRANSACTION_COMPLETE);
    sent->transaction->in_queue = false;
    sent->transaction = NULL;
}

static void hold(kbn_deliveries *queue, delivery *sent) {
    sent->state = HELD;
    if (sent->transaction->state == KBN_TRANSACTION_OPEN)
        kbn_transactions_set_state(queue->use.transactions, sent->transaction, KBN_TRANSACTION_COMMITTED);
}

/* Takes the time on the way off the message's life. Returns false if nothing of it is left to publish. */
static bool apply_expiry(kbn_router_context *context, const queued_batch *batch, kbn_batch_item *item) {
    kbn_message *message = &item->message;
    int64_t waited_s = (context->now.steady_ms - batch->source.born_ms) / 1000;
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

/* The latest value of a topic is published however old it is, so that the sites converge. */
static bool is_too_old(kbn_deliveries *queue, const delivery *next) {
    if (queue->use.context->now.steady_ms - next->batch->source.born_ms <= next->admitted.max_age_ms)
        return false;
    return !next->item.message.retain || kbn_retained_store_has_later(queue->use.retained, &next->item);
}

static bool may_send_to(const kbn_deliveries *queue, const kbn_site *site, const char *topic) {
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches matches = {0};
    kbn_flows_find(queue->use.context->mesh, queue->use.sites->self->config, site->name, topic, &matches);
    return matches.count;
}

static bool admit_retained(kbn_deliveries *queue, delivery *next, kbn_batch_item *item) {
    const kbn_batch_source *source = &next->batch->source;
    bool is_wanted = kbn_retained_store_admit(queue->use.retained, item, &next->retained);
    if (!source->end)
        return is_wanted;
    /* An origin that sends an outdated value may never have had the later one. And one that has lost this
     * batch from its log may not have sent it to the others. */
    bool origin_lags = !item->message.retain && may_send_to(queue, source->origin, item->message.topic);
    if (origin_lags || kbn_receive_windows_is_past(queue->use.windows, source))
        kbn_retained_store_share(queue->use.retained, item->message.topic);
    return is_wanted;
}

/* A retained value never goes back in time, and one that has expired meanwhile deletes nothing. */
static bool prepare_resent(kbn_deliveries *queue, const delivery *next, kbn_batch_item *item) {
    kbn_message *message = &item->message;
    const kbn_retained_entry *entry = kbn_retained_store_find(queue->use.retained, message->topic);
    if (entry && kbn_retained_content(&entry->item.message) != kbn_retained_content(message))
        message->retain = false;
    if (apply_expiry(queue->use.context, next->batch, item) && !item->repair)
        return true;
    kbn_fail(&queue->resend.refusal, "its expiry interval has ended");
    return false;
}

/* Leaves in `item` what is to be published now, or returns false if that is nothing. */
static bool prepare(kbn_deliveries *queue, delivery *next, kbn_batch_item *item) {
    if (next->batch->is_resent)
        return prepare_resent(queue, next, item);
    if (is_too_old(queue, next)) {
        kbn_admission_count_too_old(queue->use.admission, next->batch->source.origin, next->origin_topic);
        return false;
    }
    if (!apply_expiry(queue->use.context, next->batch, item))
        return false;
    if (item->message.retain && !admit_retained(queue, next, item))
        return false;
    if (item->repair || next->admitted.is_for_extension || next->checked)
        return true;
    next->checked = true;
    return !kbn_loop_guard_check(queue->use.loop_guard, &item->message, KBN_TO_BROKER);
}

/* The transaction was begun on an earlier connection. A broker that has crashed answers its commit even if it
 * has lost the message. One that has not may have held a retained value that is outdated by now, and has then
 * set that. */
static void doubt_repeated(kbn_deliveries *queue, const delivery *sent) {
    if (sent->batch->is_resent)
        kbn_fail(&queue->resend.refusal, "the connection was lost, so the broker may or may not have it");
    kbn_retained_entry *entry = kbn_retained_store_find(queue->use.retained, sent->item.message.topic);
    if (sent->retained)
        kbn_retained_store_mark_doubted(queue->use.retained, sent->retained);
    else if (entry && sent->item.message.retain)
        kbn_retained_store_mark_dirty(queue->use.retained, entry);
}

static kbn_broker_delivery describe(const delivery *next, kbn_delivery_id id) {
    return (kbn_broker_delivery){.id = id,
                                 .key = next->key,
                                 .qos = next->item.message.qos,
                                 .handle = next->transaction ? next->transaction->handle : 0,
                                 .repeated = next->transaction && next->transaction->published};
}

static void publish(kbn_deliveries *queue, kbn_delivery_id id) {
    delivery *next = at(queue, id);
    kbn_transaction *transaction = next->transaction;
    kbn_batch_item item = next->item;
    bool is_wanted = prepare(queue, next, &item);
    next->is_repeated = transaction && transaction->published;
    if (transaction && transaction->state == KBN_TRANSACTION_COMPLETE) {
        doubt_repeated(queue, next);
        finish(queue, next);
    } else if (transaction &&
               (transaction->state == KBN_TRANSACTION_COMMITTED || (!is_wanted && transaction->published))) {
        hold(queue, next);
    } else if (!is_wanted) {
        finish(queue, next);
    } else {
        kbn_broker_delivery sent = describe(next, id);
        if (transaction)
            transaction->published = true;
        next->state = IN_FLIGHT;
        queue->use.broker.ops->publish(queue->use.broker.self, sent, &item.message);
    }
}

/* A broker may pass a transaction's message on only at its commit, so commits go in the order of the ring. */
static void send_commits(kbn_deliveries *queue) {
    for (; queue->ordered < queue->next; queue->ordered++) {
        delivery *sent = at(queue, queue->ordered);
        if (!sent->transaction)
            continue;
        if (sent->state == IN_FLIGHT ||
            !kbn_transactions_is_synced(queue->use.transactions, sent->transaction))
            return;
        sent->state = COMMITTING;
        if (!sent->transaction->commit_sent)
            kbn_transactions_send_commit(queue->use.transactions, sent->transaction);
    }
}

static bool may_publish(kbn_deliveries *queue, kbn_delivery_id id) {
    const delivery *next = at(queue, id);
    const kbn_router_journal *journal = queue->use.journal;
    /* A failing disk is no reason to hold up a retained value. */
    if (!kbn_router_journal_is_synced(journal, next->ticket) && !kbn_router_journal_is_failing(journal))
        return false;
    if (next->transaction && !kbn_transactions_is_synced(queue->use.transactions, next->transaction))
        return false;
    /* A message outside a transaction would overtake those that are not committed yet. */
    if (!next->transaction && queue->ordered < id)
        return false;
    return queue->use.broker.ops->has_room(queue->use.broker.self, describe(next, id));
}

/* Takes the deliveries that are done off the start of the ring. */
static void retire(kbn_deliveries *queue) {
    while (queue->oldest < queue->end && at(queue, queue->oldest)->state == DONE) {
        delivery *done = at(queue, queue->oldest);
        queue->oldest++;
        const queued_batch *batch = done->batch;
        assert(batch == queue->first && !done->retained && !done->transaction);
        free(done->admitted.topic);
        if (!done->ends_batch)
            continue;
        if (batch->is_resent)
            queue->resend.state = *queue->resend.refusal.text ? KBN_RESEND_REFUSED : KBN_RESEND_TAKEN;
        if (batch->source.end && !batch->source.has_more)
            kbn_receive_windows_delivered(queue->use.windows, &batch->source, batch->bytes.size);
        drop_first_batch(queue);
    }
    queue->ordered = KBN_MAX(queue->ordered, queue->oldest);
    queue->next = KBN_MAX(queue->next, queue->oldest);
    assert(queue->ordered <= queue->next && queue->next <= queue->end);
}

static bool is_past(void *windows, const kbn_batch_source *source) {
    return kbn_receive_windows_is_past(windows, source);
}

void kbn_deliveries_step(kbn_deliveries *queue) {
    if (!queue->connected)
        return;
    kbn_transactions_step(queue->use.transactions, is_past, queue->use.windows);
    send_commits(queue);
    if (!queue->use.broker.ops->is_ready(queue->use.broker.self))
        return;
    while (queue->connected) {
        retire(queue);
        while (queue->end - queue->oldest < RING_SIZE && find_unread(queue))
            read_next(queue);
        send_commits(queue);
        if (queue->next == queue->end)
            return;
        kbn_delivery_id id = queue->next;
        bool is_waiting = at(queue, id)->state == WAITING;
        if (is_waiting && !may_publish(queue, id))
            return;
        queue->next++;
        if (is_waiting)
            publish(queue, id);
    }
}

/* ---- The broker's answers ---- */

static void count_delivered(kbn_deliveries *queue, const delivery *sent) {
    queue->use.context
        ->counters[sent->admitted.is_for_extension ? KBN_ROUTER_MATCHED : KBN_ROUTER_DELIVERED]++;
}

static void take_back(kbn_deliveries *queue, kbn_delivery_id id) {
    delivery *sent = at(queue, id);
    settle_retained(queue, sent, false);
    sent->state = WAITING;
    queue->next = KBN_MIN(queue->next, id);
    queue->ordered = KBN_MIN(queue->ordered, id);
}

void kbn_deliveries_take_result(kbn_deliveries *queue, kbn_delivery_id id, kbn_delivery_result result,
                                const char *reason) {
    delivery *sent = at(queue, id);
    assert(id < queue->end && sent->state == IN_FLIGHT);
    if (result == KBN_DELIVERY_RETRY) {
        take_back(queue, id);
    } else if (result == KBN_DELIVERY_REFUSED && sent->batch->is_resent) {
        kbn_fail(&queue->resend.refusal, "the broker refuses it again: %s", reason);
        finish(queue, sent);
    } else if (result == KBN_DELIVERY_REFUSED) {
        kbn_dead_letter(queue->use.context, queue->use.hooks,
                        (kbn_refusal){.message = &sent->item.message,
                                      .origin = sent->batch->source.origin->name,
                                      .reason = reason,
                                      .by_broker = true});
        /* The broker lacks the value, which must not be taken for a deletion. */
        if (sent->retained)
            kbn_retained_store_mark_hidden(queue->use.retained, sent->retained);
        finish(queue, sent);
    } else if (sent->transaction) {
        hold(queue, sent);
    } else {
        count_delivered(queue, sent);
        finish(queue, sent);
    }
    retire(queue);
}

void kbn_deliveries_take_committed(kbn_deliveries *queue, uint32_t handle) {
    kbn_transaction *transaction = kbn_transactions_find(queue->use.transactions, handle);
    if (!transaction || !transaction->commit_sent)
        return;
    delivery *sent = transaction->in_queue ? at(queue, transaction->delivery) : NULL;
    if (!sent || sent->state == WAITING) {
        /* The router no longer has the message, which may have been a retained value. */
        queue->use.retained->needs_scan |= !sent;
        kbn_transactions_set_state(queue->use.transactions, transaction, KBN_TRANSACTION_COMPLETE);
        return;
    }
    if (sent->is_repeated)
        doubt_repeated(queue, sent);
    count_delivered(queue, sent);
    finish(queue, sent);
    retire(queue);
}

void kbn_deliveries_connected(kbn_deliveries *queue, kbn_broker_caps caps) {
    queue->connected = true;
    queue->caps = caps;
}

void kbn_deliveries_disconnected(kbn_deliveries *queue) {
    queue->connected = false;
    for (kbn_delivery_id id = queue->oldest; id < queue->end; id++) {
        delivery *sent = at(queue, id);
        assert(sent->state != IN_FLIGHT);
        if (sent->state != HELD && sent->state != COMMITTING)
            continue;
        /* The broker may come back without the message. Until a commit was sent, it is safe to publish it
         * again. */
        if (sent->state == HELD && !sent->transaction->commit_may_be_sent)
            kbn_transactions_set_state(queue->use.transactions, sent->transaction, KBN_TRANSACTION_OPEN);
        take_back(queue, id);
    }
    kbn_transactions_disconnected(queue->use.transactions);
}

bool kbn_deliveries_is_connected(const kbn_deliveries *queue) {
    return queue->connected;
}

bool kbn_deliveries_finish(kbn_deliveries *queue) {
    queue->finishing = true;
    /* An ack is for a whole batch, so the slices that have gone would come again after the restart. */
    kbn_batch_source source;
    for (kbn_buffer rest = {0}; kbn_arrivals_next_rest(queue->use.arrivals, &source, &rest);)
        add_batch(queue, source, &rest, false);
    return !queue->connected || !queue->first;
}
