/* batch.h: messages as the log keeps them and as links carry them. docs/router-formats.md has the bytes.
 *
 * A batch is a run of entries. Each is an item, and a mask with a bit for each site that it is meant for.
 * So a router in transit can prune a batch without reading a message. What is decoded points into its input.
 */
#pragma once

#include "kbn/base/hash.h"
#include "kbn/model/message.h"

/* Of two retained values for a topic, the one with the later version wins on every site. */
typedef struct {
    uint64_t clock;
    const char *author;
} kbn_version_stamp;

int kbn_version_compare(kbn_version_stamp a, kbn_version_stamp b);

typedef struct {
    kbn_message message;
    kbn_version_stamp version; /* of a retained message */
    bool repair;               /* a retained value as it stands, which nobody has just published */
    bool subscribable;         /* subscriptions may see it */
    kbn_cursor filtered;       /* then: a mask of the sites that get it only for their subscriptions */
} kbn_item;

void kbn_item_encode(const kbn_item *item, kbn_buffer *out);
bool kbn_item_decode(kbn_cursor in, kbn_item *item);

typedef struct {
    kbn_cursor mask, item;
} kbn_entry;

/* False at the end, and then `batch->failed` tells whether that came too soon. */
bool kbn_batch_next(kbn_cursor *batch, kbn_entry *entry);
void kbn_batch_add(kbn_buffer *batch, kbn_entry entry);
size_t kbn_batch_count(kbn_cursor batch, uint32_t slot);
/* Appends the entries that are meant for any site in `mask`, and returns their number. */
size_t kbn_batch_prune(kbn_cursor batch, kbn_cursor mask, kbn_buffer *out);

void kbn_mask_set(kbn_buffer *mask, uint32_t slot);
bool kbn_mask_has(kbn_cursor mask, uint32_t slot);
