/* batch.h: messages as the log keeps them and as links carry them. docs/router-formats.md has the bytes.
 *
 * A batch is a run of entries. Each entry is an encoded item, and a mask with a bit for each site that the
 * item is for. A site's bit number in one batch is its slot. So a router in transit can prune a batch without
 * reading a message. Whatever is decoded points into its input. */
#pragma once

#include "kbn/model/message.h"

/* Of two retained values for a topic, the one with the later version wins on every site. */
typedef struct {
    uint64_t
        clock; /* the author's wall clock in ms, or more if that is not above the version that it replaces */
    const char *author; /* the site where it was published, which breaks a tie */
} kbn_retained_version;

/* Returns a number below, at or above 0, as `a` is earlier than `b`, the same or later. */
int kbn_retained_version_compare(kbn_retained_version a, kbn_retained_version b);

/* A message, and what routers need to know about it. */
typedef struct {
    kbn_message message;
    kbn_retained_version version; /* only of a retained message */
    bool repair;                  /* It is a retained value as it stands, which nobody has just published. */
    bool subscribable;            /* Subscriptions by meaning may see it. */
    kbn_cursor subscribers_only;  /* With that flag: a mask of the sites that no flow takes it to. */
    const char *author_topic; /* A retained value that a flow has renamed had this topic at first; or NULL. */
} kbn_batch_item;

/* As an author's topic, this keeps a value from being sent to any other site. */
#define KBN_UNKNOWN_TOPIC ""

void kbn_batch_item_encode(const kbn_batch_item *item, kbn_buffer *out);
bool kbn_batch_item_decode(kbn_cursor in, kbn_batch_item *item);

/* An encoded item that is larger than this is cut into parts. Each part is a batch of its own, so it is
 * acknowledged by itself, and a transfer goes on from the last part that has come. */
enum { KBN_PART_BYTES = 32 << 10, KBN_MAX_ITEM_BYTES = KBN_MAX_MESSAGE_BYTES + (1 << 20) };

typedef struct {
    size_t total, offset; /* the size of the whole item, and where these bytes lie in it */
    kbn_cursor head; /* the encoded item without properties and payload, by which each part can be checked */
    kbn_cursor bytes;
} kbn_batch_part;

/* A part stands in an entry in place of an item. Decoding returns false for an item, and for a damaged part.
 */
void kbn_batch_part_encode(const kbn_batch_part *part, kbn_buffer *out);
bool kbn_batch_part_decode(kbn_cursor in, kbn_batch_part *part);
bool kbn_batch_part_is_last(const kbn_batch_part *part);
/* Returns whether the batch is a part, and then decodes that. */
bool kbn_batch_is_part(kbn_cursor batch, kbn_batch_part *part);
/* The same, for what the site in `slot` gets of the batch. */
bool kbn_batch_is_part_for(kbn_cursor batch, uint32_t slot, kbn_batch_part *part);
/* Decodes an item, or else the head of a part. */
bool kbn_batch_head_decode(kbn_cursor in, kbn_batch_item *item);

/* They are sent by number. */
typedef enum {
    KBN_NOT_WITHDRAWN,
    KBN_WITHDRAWN_TOO_OLD,    /* It has passed its flows' greatest age. */
    KBN_WITHDRAWN_BY_ORIGIN,  /* The origin's mesh file has changed since it took the message. */
    KBN_WITHDRAWN_IN_TRANSIT, /* The mesh file of a site on the way does not allow it. */
} kbn_withdrawal;

/* This stands in an entry in place of an item or a part that its sites are not to get. The log has none. */
typedef struct {
    kbn_withdrawal reason;
    bool ends_message; /* It is false for all parts but the last. */
    bool was_retained;
    const char *topic; /* or NULL */
} kbn_batch_withdrawn;

void kbn_batch_withdrawn_encode(const kbn_batch_withdrawn *withdrawn, kbn_buffer *out);
bool kbn_batch_withdrawn_decode(kbn_cursor in, kbn_batch_withdrawn *withdrawn);

typedef struct {
    kbn_cursor mask, item;
} kbn_batch_entry;

/* Reads the next entry. Returns false at the end, and `batch->failed` then tells whether it was cut short. */
bool kbn_batch_next(kbn_cursor *batch, kbn_batch_entry *entry);
void kbn_batch_add(kbn_buffer *batch, kbn_batch_entry entry);
/* Whether the entry is a message, or the last part of one. */
bool kbn_batch_entry_ends_message(kbn_batch_entry entry);
/* Counts the messages that are for the site in `slot`. One that is cut into parts counts at its last part. */
size_t kbn_batch_count(kbn_cursor batch, uint32_t slot);
/* Returns the bytes of the entries that are for the site in `slot`. */
size_t kbn_batch_bytes(kbn_cursor batch, uint32_t slot);
/* Appends the entries that are for any site in `mask`, and counts their messages. */
size_t kbn_batch_prune(kbn_cursor batch, kbn_cursor mask, kbn_buffer *out);

void kbn_mask_set(kbn_buffer *mask, uint32_t slot);
bool kbn_mask_has(kbn_cursor mask, uint32_t slot);
