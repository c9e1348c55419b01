#include "backlog.h"

#include <assert.h>
#include <inttypes.h>

enum {
    REVIEW_GAP_MS = 250,
    NEWEST_SEGMENTS = 2,
    /* Less than this is not worth rewriting a segment for, until the log or the disk is full. */
    MIN_GAIN_BYTES = 1 << 20,
    STEP_BYTES = 2 << 20, /* A step drops no more for a site that joins, so that heartbeats go on. */
};

/* What one segment holds for one window. */
typedef struct {
    kbn_log_slot slot;
    size_t bytes;
    uint64_t end; /* of its last record for that window */
} window_share;

typedef struct {
    uint64_t start, end;
    size_t bytes; /* It is less than the distance between the two once the segment has been compacted. */
    KBN_ARRAY(window_share) shares;
} segment_use;

struct kbn_backlog {
    kbn_backlog_options use;
    KBN_ARRAY(segment_use) segments; /* the oldest first */
    size_t bytes;                    /* of them all */
    int64_t next_review_ms;
};

kbn_backlog *kbn_backlog_new(kbn_backlog_options options) {
    kbn_backlog *backlog = kbn_alloc(1, sizeof *backlog);
    backlog->use = options;
    return backlog;
}

void kbn_backlog_free(kbn_backlog *backlog) {
    KBN_EACH (segment, backlog->segments)
        free(segment->shares.items);
    free(backlog->segments.items);
    free(backlog);
}

/* ---- Accounts ---- */

/* Whether the slot's window still needs a record for it that ends at `end`. */
static bool needs(const kbn_backlog *backlog, kbn_log_slot slot, uint64_t end) {
    if (!slot.site)
        return false;
    kbn_send_queue queue = kbn_send_windows_queue(backlog->use.windows, slot);
    return queue.messages && queue.acked < end;
}

static window_share *share_of(segment_use *segment, kbn_log_slot slot) {
    KBN_EACH (share, segment->shares)
        if (kbn_log_slot_is(share->slot, slot))
            return share;
    size_t added = KBN_APPEND(segment->shares, (window_share){.slot = slot});
    return &segment->shares.items[added];
}

static segment_use *segment_for(kbn_backlog *backlog, const kbn_log_record *record) {
    uint64_t start = kbn_message_log_segment_start(backlog->use.log, record->position);
    size_t count = backlog->segments.count;
    if (!count || backlog->segments.items[count - 1].start != start)
        KBN_APPEND(backlog->segments, (segment_use){.start = start, .end = start});
    return &backlog->segments.items[backlog->segments.count - 1];
}

/* Counts a record of `bytes` into its segment, and enqueues it for each site that has yet to acknowledge it.
 */
static void account(kbn_backlog *backlog, const kbn_log_record *record, size_t bytes) {
    segment_use *segment = segment_for(backlog, record);
    assert(segment->end <= record->position);
    segment->end = record->end;
    segment->bytes += bytes;
    backlog->bytes += bytes;
    size_t overhead = bytes - kbn_cursor_left(record->batch);
    for (uint32_t number = 0; number < record->slots.count; number++) {
        kbn_log_slot slot = record->slots.items[number];
        size_t own_bytes = slot.site && slot.site->config ? kbn_batch_bytes(record->batch, number) : 0;
        if (!own_bytes)
            continue;
        window_share *share = share_of(segment, slot);
        share->bytes += own_bytes + overhead;
        share->end = record->end;
        if (kbn_send_windows_queue(backlog->use.windows, slot).acked <= record->position)
            kbn_send_windows_enqueue(
                backlog->use.windows, slot, record,
                (kbn_log_amount){.messages = kbn_batch_count(record->batch, number), .bytes = own_bytes});
    }
}

size_t kbn_backlog_bytes(const kbn_backlog *backlog) {
    if (!backlog->segments.count)
        return 0;
    /* The released start of the oldest segment is taken to be as dense as the rest. */
    const segment_use *oldest = backlog->segments.items;
    uint64_t first = KBN_MAX(kbn_message_log_status(backlog->use.log).first, oldest->start);
    double released =
        (double)(KBN_MIN(first, oldest->end) - oldest->start) / (double)(oldest->end - oldest->start);
    return backlog->bytes - (size_t)(released * (double)oldest->bytes);
}

void kbn_backlog_append(kbn_backlog *backlog, const kbn_log_slots *slots, kbn_cursor receipts,
                        kbn_cursor batch) {
    kbn_log_record record = {.taken_ms = kbn_router_age_clock_ms(backlog->use.context),
                             .slots = *slots,
                             .receipts = receipts,
                             .batch = batch};
    kbn_message_log_append(backlog->use.log, &record);
    account(backlog, &record, record.end - record.position);
}

void kbn_backlog_recover(kbn_backlog *backlog) {
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    while (kbn_message_log_read(backlog->use.log, record.end, &record)) {
        account(backlog, &record, record.stored_bytes);
        kbn_receipts_recover(backlog->use.receipts, &record);
    }
}

void kbn_backlog_drop_removed_sites(kbn_backlog *backlog) {
    KBN_EACH (site, backlog->use.sites->all) {
        int64_t queued = kbn_send_windows_progress(backlog->use.windows, *site).queued;
        if ((*site)->config || !queued)
            continue;
        for (kbn_log_slot slot = {.site = *site}; slot.traffic < KBN_CLASS_COUNT; slot.traffic++) {
            kbn_send_queue queue = kbn_send_windows_queue(backlog->use.windows, slot);
            kbn_log_amount all = {.messages = (size_t)queue.messages, .bytes = (size_t)queue.bytes};
            if (all.messages)
                kbn_send_windows_drop(backlog->use.windows, slot, kbn_message_log_end(backlog->use.log), all);
        }
        kbn_router_report(backlog->use.context, KBN_ROUTER_OVERFLOWED, queued,
                          "%" PRId64
                          " messages for %s were dropped, because the mesh file no longer has that site",
                          queued, (*site)->name);
    }
}

/* ---- Freeing what is not needed ---- */

static void release(kbn_backlog *backlog) {
    uint64_t needed = kbn_message_log_synced_end(backlog->use.log);
    needed = KBN_MIN(needed, kbn_receipts_first_position(backlog->use.receipts));
    needed = KBN_MIN(needed, kbn_send_windows_first_needed(backlog->use.windows));
    kbn_message_log_release(backlog->use.log, needed);
    while (backlog->segments.count && backlog->segments.items->end <= needed) {
        backlog->bytes -= backlog->segments.items->bytes;
        free(backlog->segments.items->shares.items);
        KBN_REMOVE(backlog->segments, 0);
    }
}

static bool find_needed(void *context, const kbn_log_record *record, kbn_buffer *needed) {
    const kbn_backlog *backlog = context;
    for (uint32_t slot = 0; slot < record->slots.count; slot++)
        if (needs(backlog, record->slots.items[slot], record->end))
            kbn_mask_set(needed, slot);
    return kbn_cursor_more(&record->receipts) &&
           record->end > kbn_receipts_first_position(backlog->use.receipts);
}

/* Returns how many bytes compaction is sure to free, and sets whether it may free any. Sites can share
 * messages, so it may free more. */
static size_t least_gain(const kbn_backlog *backlog, const segment_use *segment, bool *may_gain) {
    size_t needed_bytes = 0;
    *may_gain = false;
    KBN_EACH (share, segment->shares) {
        if (needs(backlog, share->slot, share->end))
            needed_bytes += share->bytes;
        else
            *may_gain = true;
    }
    return *may_gain ? segment->bytes - KBN_MIN(needed_bytes, segment->bytes) : 0;
}

static bool compact(kbn_backlog *backlog, segment_use *segment) {
    size_t kept_bytes;
    if (!kbn_message_log_compact(backlog->use.log, segment->start, find_needed, backlog, &kept_bytes))
        return false;
    kept_bytes = KBN_MIN(kept_bytes, segment->bytes);
    backlog->bytes -= segment->bytes - kept_bytes;
    segment->bytes = kept_bytes;
    for (size_t i = segment->shares.count; i--;)
        if (!needs(backlog, segment->shares.items[i].slot, segment->shares.items[i].end))
            KBN_REMOVE(segment->shares, i);
    /* An empty segment is gone, and its account must not pile up behind a site that stays away. */
    if (!kept_bytes) {
        free(segment->shares.items);
        KBN_REMOVE(backlog->segments, (size_t)(segment - backlog->segments.items));
    }
    return true;
}

/* Returns the segment that is best to compact, or NULL. Unless it is `urgent`, that must pay well. */
static segment_use *choose_segment(const kbn_backlog *backlog, bool urgent) {
    segment_use *best = NULL;
    size_t best_gain = 0;
    KBN_EACH (segment, backlog->segments) {
        bool may_gain;
        size_t gain = least_gain(backlog, segment, &may_gain);
        bool is_last = segment == &backlog->segments.items[backlog->segments.count - 1];
        bool pays = !is_last && gain >= MIN_GAIN_BYTES && gain >= segment->bytes / 2;
        /* The last segment is sealed to be compacted, so doing that for little would make many small ones. */
        bool helps = may_gain && (!is_last || gain >= segment->bytes / 2);
        if ((pays || (urgent && helps)) && (!best || gain > best_gain)) {
            best = segment;
            best_gain = gain;
        }
    }
    return best;
}

/* ---- Dropping what is over the limit ---- */

/* One window's claim on the log. */
typedef struct {
    kbn_log_slot slot;
    size_t bytes;
    bool is_old; /* It needs more than the newest segments, so its messages are not merely under way. */
} claim;

/* A site that has never joined loses first, since its oldest messages are hardly promised. Then come the
 * priorities. But dropping what is merely under way would free nothing. */
static int urgency_of(const kbn_backlog *backlog, const claim *each) {
    static const int by_priority[KBN_PRIORITY_COUNT] = {
        [KBN_PRIORITY_LOW] = 1, [KBN_PRIORITY_NORMAL] = 2, [KBN_PRIORITY_HIGH] = 3};
    int urgency = by_priority[kbn_class_priority(each->slot.traffic)];
    if (kbn_send_windows_progress(backlog->use.windows, each->slot.site).membership != KBN_MEMBER_JOINED)
        urgency -= KBN_PRIORITY_COUNT;
    return each->is_old ? urgency : urgency + 2 * KBN_PRIORITY_COUNT;
}

/* Returns a slot without a site if no window needs anything. */
static kbn_log_slot choose_loser(const kbn_backlog *backlog) {
    size_t count = backlog->use.sites->all.count * KBN_CLASS_COUNT;
    KBN_AUTO_FREE claim *claims = kbn_alloc(count, sizeof *claims);
    for (size_t i = 0; i < backlog->segments.count; i++) {
        KBN_EACH (share, backlog->segments.items[i].shares) {
            if (!needs(backlog, share->slot, share->end))
                continue;
            claim *own = &claims[share->slot.site->index * KBN_CLASS_COUNT + share->slot.traffic];
            own->slot = share->slot;
            own->bytes += share->bytes;
            own->is_old |= i + NEWEST_SEGMENTS < backlog->segments.count;
        }
    }
    const claim *loser = NULL;
    for (const claim *each = claims; each < claims + count; each++) {
        if (!each->bytes)
            continue;
        int order = loser ? urgency_of(backlog, loser) - urgency_of(backlog, each) : 1;
        if (order > 0 || (order == 0 && each->bytes > loser->bytes))
            loser = each;
    }
    return loser ? loser->slot : (kbn_log_slot){0};
}

/* Counts the window's oldest messages: those before the position `end` that were also taken before
 * `taken_ms`, and the rest of a large one that goes on beyond. It sets the position at which they end. */
static kbn_log_amount count_oldest(kbn_backlog *backlog, kbn_log_slot window, uint64_t end, int64_t taken_ms,
                                   uint64_t *position) {
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    *position = kbn_send_windows_queue(backlog->use.windows, window).acked;
    kbn_log_amount amount = {0};
    for (bool in_a_message = false; kbn_message_log_read(backlog->use.log, *position, &record);) {
        if (!in_a_message && record.taken_ms >= taken_ms)
            break;
        if (!in_a_message && record.position >= end) {
            *position = record.position;
            break;
        }
        *position = record.end;
        kbn_batch_part part;
        bool goes_on = kbn_batch_is_part(record.batch, &part) && !kbn_batch_part_is_last(&part);
        in_a_message = false;
        for (uint32_t slot = 0; slot < record.slots.count; slot++) {
            if (!kbn_log_slot_is(record.slots.items[slot], window))
                continue;
            amount.messages += kbn_batch_count(record.batch, slot);
            amount.bytes += kbn_batch_bytes(record.batch, slot);
            in_a_message = goes_on;
        }
    }
    return amount;
}

/* Drops the window's messages in the oldest segment that has any. */
static void evict(kbn_backlog *backlog, kbn_log_slot slot) {
    uint64_t end = 0, position;
    KBN_EACH (segment, backlog->segments)
        KBN_EACH (share, segment->shares)
            if (!end && kbn_log_slot_is(share->slot, slot) && needs(backlog, slot, share->end))
                end = share->end;
    kbn_log_amount dropped = count_oldest(backlog, slot, end, INT64_MAX, &position);
    kbn_send_windows_drop(backlog->use.windows, slot, KBN_MAX(position, end), dropped);
    kbn_router_report(
        backlog->use.context, KBN_ROUTER_OVERFLOWED, (int64_t)dropped.messages,
        "the log is full, so the oldest messages for %s are dropped, of the priority %s; bring that "
        "site back, or raise log_size",
        slot.site->name, kbn_priority_names[kbn_class_priority(slot.traffic)]);
}

/* ---- Dropping what is older than a site's promise ---- */

/* Returns whether it has dropped all that was taken before `taken_ms`. If not, it must be called again. */
static bool drop_unpromised(kbn_backlog *backlog, const kbn_site *site, int64_t taken_ms) {
    for (kbn_log_slot slot = {.site = site}; slot.traffic < KBN_CLASS_COUNT; slot.traffic++) {
        kbn_send_queue queue = kbn_send_windows_queue(backlog->use.windows, slot);
        if (!queue.messages)
            continue;
        uint64_t end = queue.acked + STEP_BYTES, position;
        kbn_log_amount dropped = count_oldest(backlog, slot, end, taken_ms, &position);
        if (position > queue.acked)
            kbn_send_windows_drop(backlog->use.windows, slot, position, dropped);
        if (position >= end || kbn_message_log_status(backlog->use.log).read_error)
            return false;
    }
    return true;
}

/* A site that only watches at first joins later, so none of what waits for it is promised. */
static void review_new_sites(kbn_backlog *backlog) {
    KBN_EACH (site, backlog->use.sites->all) {
        kbn_send_progress progress = kbn_send_windows_progress(backlog->use.windows, *site);
        if (progress.membership == KBN_MEMBER_UNKNOWN && (*site)->advert.watch_only) {
            drop_unpromised(backlog, *site, INT64_MAX);
        } else if (progress.membership == KBN_MEMBER_JOINING) {
            if (drop_unpromised(backlog, *site, progress.promised_from_ms))
                kbn_send_windows_set_joined(backlog->use.windows, *site);
            kbn_router_wake_at(backlog->use.context, backlog->use.context->now.steady_ms + 1);
        }
    }
}

void kbn_backlog_step(kbn_backlog *backlog, bool disk_is_full) {
    kbn_router_context *context = backlog->use.context;
    review_new_sites(backlog);
    release(backlog);
    bool is_over = kbn_backlog_bytes(backlog) > (size_t)context->mesh->router.log_bytes;
    if (!backlog->segments.count || (!is_over && !kbn_router_is_due(context, backlog->next_review_ms)))
        return;
    backlog->next_review_ms = context->now.steady_ms + REVIEW_GAP_MS;
    /* One segment is rewritten in a step, so that heartbeats go on. Nothing is dropped while that can help.
     */
    segment_use *segment = choose_segment(backlog, is_over || disk_is_full);
    if (segment) {
        if (compact(backlog, segment)) {
            backlog->next_review_ms = context->now.steady_ms;
            kbn_router_wake_now(context);
        }
        return;
    }
    kbn_log_slot loser = is_over ? choose_loser(backlog) : (kbn_log_slot){0};
    if (loser.site) {
        evict(backlog, loser);
        release(backlog);
        kbn_router_wake_now(context);
    }
}
