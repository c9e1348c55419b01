#include "arrivals.h"

#include <assert.h>
#include <math.h>

#include "priority_turns.h"

enum {
    MAX_BYTES = 48 << 20,
    /* Each origin may always have this much, so that others' backlogs cannot shut it out. */
    OWN_BYTES = 256 << 10,
    /* A backlog is what has waited this long, through a pause in the origin's deliveries of this length. */
    PAUSE_MS = 100,
    CAUGHT_UP_MS = 50,
    LIVE_SILENCE_MS = 1500, /* What was taken during a longer silence is backlog. */
    STALL_MS = 1500,        /* A shorter pause in the midst of traffic is a stall, and no outage. */
    SLICE_MS = 10,          /* Paced messages go this often. */
    BURST_MS = 100,         /* No more credit than this is saved up. */
};

typedef struct waiting_batch {
    struct waiting_batch *next;
    kbn_batch_source source;
    kbn_buffer bytes;
    size_t offset; /* of the first entry that is not handed over yet */
} waiting_batch;

typedef struct {
    waiting_batch *first, *last;
    size_t bytes;
    bool catching_up;
    int64_t max_age_ms; /* While it is catching up, a batch that has waited this long is not paced. */
    int64_t served_ms;
    int64_t served_age_ms; /* how long the batch that was served then had waited */
    uint32_t live_count;
    int64_t counted_ms;
    size_t live_credit; /* how many may go beside the paced ones */
} origin_queue;

typedef KBN_ARRAY(origin_queue *) queue_list;

struct kbn_arrivals {
    kbn_router_context *context;
    kbn_per_site by_site;
    queue_list turns[KBN_PRIORITY_COUNT]; /* the queues that are not empty; the first is next */
    kbn_priority_turns priorities;
    size_t bytes;
    double credit; /* how many paced messages may go */
    int64_t credited_ms;
};

static origin_queue *queue_of(kbn_arrivals *arrivals, const kbn_site *origin, kbn_priority priority) {
    origin_queue *queues = kbn_per_site_get(&arrivals->by_site, origin, KBN_PRIORITY_COUNT * sizeof *queues);
    return &queues[priority];
}

kbn_arrivals *kbn_arrivals_new(kbn_router_context *context) {
    kbn_arrivals *arrivals = kbn_alloc(1, sizeof *arrivals);
    arrivals->context = context;
    return arrivals;
}

static void empty_queue(origin_queue *queue) {
    for (waiting_batch *next; queue->first; queue->first = next) {
        next = queue->first->next;
        kbn_buffer_free(&queue->first->bytes);
        free(queue->first);
    }
}

void kbn_arrivals_free(kbn_arrivals *arrivals) {
    for (kbn_priority priority = 0; priority < KBN_PRIORITY_COUNT; priority++) {
        KBN_EACH (queue, arrivals->turns[priority])
            empty_queue(*queue);
        free(arrivals->turns[priority].items);
    }
    kbn_per_site_free(&arrivals->by_site, NULL);
    free(arrivals);
}

static size_t size_of(const waiting_batch *batch) {
    return sizeof *batch + batch->bytes.capacity;
}

bool kbn_arrivals_has_room(kbn_arrivals *arrivals, const kbn_site *origin, kbn_priority priority,
                           size_t reserved_bytes) {
    return arrivals->bytes + reserved_bytes < MAX_BYTES ||
           queue_of(arrivals, origin, priority)->bytes + reserved_bytes < OWN_BYTES;
}

void kbn_arrivals_add(kbn_arrivals *arrivals, kbn_batch_source source, kbn_buffer *bytes) {
    kbn_priority priority = kbn_class_priority(source.traffic);
    origin_queue *queue = queue_of(arrivals, source.origin, priority);
    /* Credit that is left from before a pause would let the next backlog go at once. */
    if (!queue->first && arrivals->context->now.steady_ms - queue->served_ms > LIVE_SILENCE_MS)
        queue->live_credit = 0;
    waiting_batch *batch = kbn_alloc(1, sizeof *batch);
    *batch = (waiting_batch){.source = source, .bytes = *bytes};
    *bytes = (kbn_buffer){0};
    if (queue->first) {
        queue->last->next = batch;
    } else {
        queue->first = batch;
        KBN_APPEND(arrivals->turns[priority], queue);
    }
    queue->last = batch;
    queue->bytes += size_of(batch);
    arrivals->bytes += size_of(batch);
}

void kbn_arrivals_set_live_count(kbn_arrivals *arrivals, const kbn_site *origin, kbn_priority priority,
                                 uint32_t count) {
    origin_queue *queue = queue_of(arrivals, origin, priority);
    int64_t now_ms = arrivals->context->now.steady_ms;
    uint32_t added = count - queue->live_count;
    /* The count starts anew when the origin does. */
    if (queue->catching_up && added <= INT32_MAX && now_ms - queue->counted_ms < LIVE_SILENCE_MS)
        queue->live_credit += added;
    queue->live_count = count;
    queue->counted_ms = now_ms;
}

static unsigned waiting_priorities(const kbn_arrivals *arrivals) {
    unsigned waiting = 0;
    for (kbn_priority priority = 0; priority < KBN_PRIORITY_COUNT; priority++)
        if (arrivals->turns[priority].count)
            waiting |= 1U << priority;
    return waiting;
}

bool kbn_arrivals_is_empty(const kbn_arrivals *arrivals) {
    return !waiting_priorities(arrivals);
}

/* ---- Pacing ---- */

/* A burst that was already further behind than the pause is long has been going at the broker's own pace. */
static bool has_only_queued(const origin_queue *queue, int64_t now_ms) {
    return queue->first->source.born_ms <= queue->served_ms &&
           queue->served_age_ms > now_ms - queue->served_ms;
}

/* After a stall no message waits longer than the first has. Subscribers then get a burst at the pace at which
 * it was published, as they would have without the stall. */
static void begin_catching_up(origin_queue *queue, int64_t now_ms) {
    int64_t born_ms = queue->first->source.born_ms;
    bool was_under_way = born_ms < queue->served_ms + CAUGHT_UP_MS;
    if (!queue->catching_up && was_under_way && now_ms - born_ms < STALL_MS)
        queue->max_age_ms = now_ms - born_ms;
    else if (!queue->catching_up || now_ms - queue->served_ms >= STALL_MS)
        queue->max_age_ms = INT64_MAX;
    queue->catching_up = true;
}

static void review_backlog(origin_queue *queue, int64_t now_ms) {
    int64_t age_ms = now_ms - queue->first->source.born_ms;
    if (age_ms < CAUGHT_UP_MS)
        queue->catching_up = false;
    else if (age_ms > PAUSE_MS && now_ms - queue->served_ms > PAUSE_MS && !has_only_queued(queue, now_ms))
        begin_catching_up(queue, now_ms);
    if (!queue->catching_up)
        queue->live_credit = 0;
}

/* Brings the credit up to date, and returns the messages a millisecond that it grows by. */
static double add_credit(kbn_arrivals *arrivals) {
    int64_t now_ms = arrivals->context->now.steady_ms;
    double rate = (double)arrivals->context->mesh->router.catch_up_rate / 1000;
    arrivals->credit += rate * (double)(now_ms - arrivals->credited_ms);
    arrivals->credit = KBN_MIN(arrivals->credit, KBN_MAX(rate * BURST_MS, 1));
    arrivals->credited_ms = now_ms;
    return rate;
}

/* Returns how many messages of a backlog may go now. */
static size_t take_allowance(kbn_arrivals *arrivals) {
    double rate = add_credit(arrivals), least = KBN_MAX(rate * SLICE_MS, 1);
    if (arrivals->credit >= least)
        return (size_t)arrivals->credit;
    kbn_router_wake_at(arrivals->context,
                       arrivals->credited_ms + (int64_t)ceil((least - arrivals->credit) / rate));
    return 0;
}

/* ---- Handing over ---- */

static void drop_first(kbn_arrivals *arrivals, origin_queue *queue, kbn_buffer *bytes) {
    waiting_batch *first = queue->first;
    assert(size_of(first) <= queue->bytes && queue->bytes <= arrivals->bytes);
    queue->bytes -= size_of(first);
    arrivals->bytes -= size_of(first);
    queue->first = first->next;
    *bytes = first->bytes;
    free(first);
}

/* Hands over at most `limit` messages of the queue's first batch. Returns how many it has counted. */
static size_t hand_over(kbn_arrivals *arrivals, origin_queue *queue, size_t limit, kbn_batch_source *source,
                        kbn_buffer *batch) {
    waiting_batch *first = queue->first;
    kbn_cursor rest = kbn_cursor_over(first->bytes.data + first->offset, first->bytes.size - first->offset);
    size_t count = 0;
    if (limit == SIZE_MAX)
        rest.at = rest.end;
    /* An entry that is withdrawn gives the broker nothing, so it need not be paced. */
    uint32_t entries = 0;
    for (kbn_batch_entry entry; count < limit && kbn_batch_next(&rest, &entry); entries++)
        count += kbn_batch_entry_ends_message(entry);
    size_t size = first->bytes.size - first->offset - kbn_cursor_left(rest);
    *source = first->source;
    source->has_more = kbn_cursor_more(&rest);
    if (size == first->bytes.size) {
        drop_first(arrivals, queue, batch);
        return count;
    }
    kbn_buffer_add(batch, first->bytes.data + first->offset, size);
    first->offset += size;
    first->source.first_entry += entries;
    if (!source->has_more) {
        KBN_AUTO_BUFFER finished = {0};
        drop_first(arrivals, queue, &finished);
    }
    return count;
}

static void end_turn(queue_list *turns, size_t turn) {
    origin_queue *queue = turns->items[turn];
    KBN_REMOVE(*turns, turn);
    if (queue->first)
        KBN_APPEND(*turns, queue);
}

static bool next_among(kbn_arrivals *arrivals, queue_list *turns, size_t most, kbn_batch_source *source,
                       kbn_buffer *batch) {
    int64_t now_ms = arrivals->context->now.steady_ms;
    for (size_t turn = 0; turn < turns->count; turn++) {
        origin_queue *queue = turns->items[turn];
        review_backlog(queue, now_ms);
        bool is_paced = queue->catching_up && now_ms - queue->first->source.born_ms < queue->max_age_ms;
        size_t allowed = is_paced ? queue->live_credit + take_allowance(arrivals) : most;
        if (!allowed)
            continue;
        size_t count = hand_over(arrivals, queue, KBN_MIN(allowed, most), source, batch);
        size_t live = KBN_MIN(count, queue->live_credit);
        queue->live_credit -= live;
        if (is_paced)
            arrivals->credit -= (double)(count - live);
        queue->served_ms = now_ms;
        queue->served_age_ms = now_ms - source->born_ms;
        end_turn(turns, turn);
        return true;
    }
    return false;
}

bool kbn_arrivals_next(kbn_arrivals *arrivals, size_t most, kbn_batch_source *source, kbn_buffer *batch) {
    unsigned waiting = waiting_priorities(arrivals);
    for (unsigned untried = waiting; untried;) {
        kbn_priority priority = kbn_priority_turns_next(&arrivals->priorities, untried);
        if (next_among(arrivals, &arrivals->turns[priority], most, source, batch)) {
            kbn_priority_turns_note(&arrivals->priorities, waiting, priority, batch->size);
            return true;
        }
        untried &= ~(1U << priority);
    }
    return false;
}

bool kbn_arrivals_next_rest(kbn_arrivals *arrivals, kbn_batch_source *source, kbn_buffer *batch) {
    for (queue_list *turns = arrivals->turns; turns < arrivals->turns + KBN_PRIORITY_COUNT; turns++) {
        for (size_t turn = 0; turn < turns->count; turn++) {
            if (!turns->items[turn]->first->offset)
                continue;
            hand_over(arrivals, turns->items[turn], SIZE_MAX, source, batch);
            end_turn(turns, turn);
            return true;
        }
    }
    return false;
}
