/* copies.h: the messages of a stream that a subscription has brought, and the consumer has not yet.
 *
 * The router learns only after a moment that a stream is deleted. What was published in that moment is in no
 * stream, and these copies are all that there is of it. A copy that the consumer passes over is a stray: the
 * stream has refused its message, or has dropped it unread. It does no I/O. */
#pragma once

#include "env.h"

typedef struct kbn_nats_copy kbn_nats_copy;
enum { KBN_COPIES_REACH = 64 }; /* The two ways may differ in their order by this many messages. */

/* Zeroed means empty. */
typedef struct {
    kbn_nats_copy *first, *last;
    kbn_table alike; /* the latest copy of each fingerprint */
    size_t count, bytes;
    uint64_t added;
    uint64_t stray_seq; /* the lowest `least_seq` among the strays, or 0; the owner clears it */
    /* These are the messages that the consumer has brought first. */
    struct {
        uint64_t fingerprint;
        int64_t at_ms;
    } early[KBN_COPIES_REACH];
    size_t early_count;
} kbn_nats_copies;

/* Keeps a copy, without its reply subject. If the stream has taken it, its number is at least `least_seq`. */
void kbn_nats_copies_add(kbn_nats_copies *copies, const kbn_nats_message *message, uint64_t least_seq,
                         int64_t now_ms);
/* The consumer has brought this message. The copies that are out of reach before it are strays. */
void kbn_nats_copies_cancel(kbn_nats_copies *copies, const kbn_nats_message *message, int64_t now_ms);
/* The consumer has brought all that was published before `until_ms`, so older copies are strays. */
void kbn_nats_copies_sweep(kbn_nats_copies *copies, int64_t until_ms);
/* Drops the oldest copies, until the rest are recent and fit in `most_bytes`. Returns whether it has dropped
 * any. */
bool kbn_nats_copies_trim(kbn_nats_copies *copies, size_t most_bytes, int64_t now_ms);

typedef void kbn_nats_copy_taker(void *context, const kbn_nats_message *message);
/* Removes the copies whose subjects match none of `kept`, and gives them to `take` in order. */
void kbn_nats_copies_release(kbn_nats_copies *copies, const kbn_strings *kept, kbn_nats_copy_taker *take,
                             void *context);
void kbn_nats_copies_free(kbn_nats_copies *copies);
