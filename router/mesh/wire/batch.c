#include "kbn/router/mesh/batch.h"

#include <string.h>

enum { QOS_BITS = 3, RETAIN = 4, EXPIRES = 8, REPAIR = 16, SUBSCRIBABLE = 32, RENAMED = 128 };
/* These are the whole first byte of what is no item. */
enum { PART = 64, WITHDRAWN = PART | 1 };
enum { ENDS_MESSAGE = 1, WAS_RETAINED = 2 };

int kbn_retained_version_compare(kbn_retained_version a, kbn_retained_version b) {
    return a.clock != b.clock ? KBN_ORDER(a.clock, b.clock) : strcmp(a.author, b.author);
}

void kbn_batch_item_encode(const kbn_batch_item *item, kbn_buffer *out) {
    const kbn_message *message = &item->message;
    bool is_renamed = message->retain && item->author_topic;
    kbn_put_uint(out, (unsigned)message->qos | (message->retain ? RETAIN : 0U) |
                          (message->expires ? EXPIRES : 0U) | (item->repair ? REPAIR : 0U) |
                          (item->subscribable ? SUBSCRIBABLE : 0U) | (is_renamed ? RENAMED : 0U));
    kbn_put_string(out, message->topic);
    if (message->expires)
        kbn_put_uint(out, message->expiry_s);
    if (message->retain) {
        kbn_put_uint(out, item->version.clock);
        kbn_put_string(out, item->version.author);
    }
    if (is_renamed)
        kbn_put_string(out, item->author_topic);
    kbn_put_bytes(out, message->properties, message->properties_size);
    kbn_put_bytes(out, message->payload, message->payload_size);
    if (item->subscribable)
        kbn_put_bytes(out, item->subscribers_only.at, kbn_cursor_left(item->subscribers_only));
}

bool kbn_batch_item_decode(kbn_cursor in, kbn_batch_item *item) {
    uint64_t flags = kbn_get_uint(&in);
    *item = (kbn_batch_item){.message = {.topic = kbn_get_text(&in),
                                         .qos = (int)(flags & QOS_BITS),
                                         .retain = flags & RETAIN,
                                         .expires = flags & EXPIRES},
                             .repair = flags & REPAIR,
                             .subscribable = flags & SUBSCRIBABLE};
    kbn_message *message = &item->message;
    if (message->expires)
        message->expiry_s = (uint32_t)kbn_get_uint(&in);
    if (message->retain) {
        item->version.clock = kbn_get_uint(&in);
        item->version.author = kbn_get_text(&in);
    }
    if (flags & RENAMED)
        item->author_topic = kbn_get_text(&in);
    kbn_cursor properties = kbn_get_bytes(&in), payload = kbn_get_bytes(&in);
    message->properties = properties.at;
    message->properties_size = kbn_cursor_left(properties);
    message->payload = payload.at;
    message->payload_size = kbn_cursor_left(payload);
    if (item->subscribable)
        item->subscribers_only = kbn_get_bytes(&in);
    return !in.failed && !(flags & PART) && message->qos <= 2 && item->version.clock <= INT64_MAX;
}

void kbn_batch_part_encode(const kbn_batch_part *part, kbn_buffer *out) {
    kbn_put_uint(out, PART);
    kbn_put_uint(out, part->total);
    kbn_put_uint(out, part->offset);
    kbn_put_bytes(out, part->head.at, kbn_cursor_left(part->head));
    kbn_buffer_add(out, part->bytes.at, kbn_cursor_left(part->bytes));
}

bool kbn_batch_part_decode(kbn_cursor in, kbn_batch_part *part) {
    if (in.at == in.end || *in.at++ != PART)
        return false;
    part->total = kbn_get_below(&in, KBN_MAX_ITEM_BYTES + 1);
    part->offset = kbn_get_below(&in, part->total);
    part->head = kbn_get_bytes(&in);
    part->bytes = in;
    return !in.failed && kbn_cursor_more(&in) && kbn_cursor_left(in) <= part->total - part->offset;
}

bool kbn_batch_part_is_last(const kbn_batch_part *part) {
    return part->offset + kbn_cursor_left(part->bytes) == part->total;
}

bool kbn_batch_is_part(kbn_cursor batch, kbn_batch_part *part) {
    kbn_batch_entry entry;
    return kbn_batch_next(&batch, &entry) && !kbn_cursor_more(&batch) &&
           kbn_batch_part_decode(entry.item, part);
}

bool kbn_batch_is_part_for(kbn_cursor batch, uint32_t slot, kbn_batch_part *part) {
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);)
        if (kbn_mask_has(entry.mask, slot))
            return kbn_batch_part_decode(entry.item, part);
    return false;
}

bool kbn_batch_head_decode(kbn_cursor in, kbn_batch_item *item) {
    kbn_batch_part part;
    return kbn_batch_item_decode(kbn_batch_part_decode(in, &part) ? part.head : in, item);
}

void kbn_batch_withdrawn_encode(const kbn_batch_withdrawn *withdrawn, kbn_buffer *out) {
    kbn_put_uint(out, WITHDRAWN);
    kbn_put_uint(out, withdrawn->reason);
    kbn_put_uint(out, (withdrawn->ends_message ? ENDS_MESSAGE : 0U) |
                          (withdrawn->was_retained ? WAS_RETAINED : 0U));
    kbn_put_string(out, withdrawn->topic);
}

bool kbn_batch_withdrawn_decode(kbn_cursor in, kbn_batch_withdrawn *withdrawn) {
    if (in.at == in.end || *in.at++ != WITHDRAWN)
        return false;
    withdrawn->reason = kbn_get_below(&in, KBN_WITHDRAWN_IN_TRANSIT + 1);
    uint64_t flags = kbn_get_uint(&in);
    withdrawn->ends_message = flags & ENDS_MESSAGE;
    withdrawn->was_retained = flags & WAS_RETAINED;
    withdrawn->topic = kbn_get_string(&in);
    return !in.failed;
}

bool kbn_batch_entry_ends_message(kbn_batch_entry entry) {
    if (!kbn_cursor_more(&entry.item) || !(*entry.item.at & PART))
        return true;
    kbn_batch_part part;
    if (kbn_batch_part_decode(entry.item, &part))
        return kbn_batch_part_is_last(&part);
    return *entry.item.at != WITHDRAWN;
}

bool kbn_batch_next(kbn_cursor *batch, kbn_batch_entry *entry) {
    if (!kbn_cursor_more(batch))
        return false;
    entry->mask = kbn_get_bytes(batch);
    entry->item = kbn_get_bytes(batch);
    return !batch->failed;
}

void kbn_batch_add(kbn_buffer *batch, kbn_batch_entry entry) {
    kbn_put_bytes(batch, entry.mask.at, kbn_cursor_left(entry.mask));
    kbn_put_bytes(batch, entry.item.at, kbn_cursor_left(entry.item));
}

size_t kbn_batch_count(kbn_cursor batch, uint32_t slot) {
    size_t count = 0;
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);)
        count += kbn_mask_has(entry.mask, slot) && kbn_batch_entry_ends_message(entry);
    return count;
}

size_t kbn_batch_bytes(kbn_cursor batch, uint32_t slot) {
    size_t bytes = 0;
    const uint8_t *start = batch.at;
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry); start = batch.at)
        if (kbn_mask_has(entry.mask, slot))
            bytes += (size_t)(batch.at - start);
    return bytes;
}

static bool masks_intersect(kbn_cursor a, kbn_cursor b) {
    for (; a.at < a.end && b.at < b.end; a.at++, b.at++)
        if (*a.at & *b.at)
            return true;
    return false;
}

/* Usually all entries stay, so each run of them is copied at once. */
size_t kbn_batch_prune(kbn_cursor batch, kbn_cursor mask, kbn_buffer *out) {
    size_t count = 0;
    kbn_cursor run = {.at = batch.at, .end = batch.at};
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry); run.end = batch.at) {
        if (masks_intersect(entry.mask, mask)) {
            count += kbn_batch_entry_ends_message(entry);
            continue;
        }
        if (kbn_cursor_more(&run))
            kbn_buffer_add(out, run.at, kbn_cursor_left(run));
        run.at = batch.at;
    }
    if (kbn_cursor_more(&run))
        kbn_buffer_add(out, run.at, kbn_cursor_left(run));
    return count;
}

void kbn_mask_set(kbn_buffer *mask, uint32_t slot) {
    while (mask->size <= slot / 8)
        kbn_buffer_add_char(mask, 0);
    ((uint8_t *)mask->data)[slot / 8] |= (uint8_t)(1U << slot % 8);
}

bool kbn_mask_has(kbn_cursor mask, uint32_t slot) {
    return slot / 8 < kbn_cursor_left(mask) && mask.at[slot / 8] & 1U << slot % 8;
}
