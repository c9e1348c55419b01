/* arrivals.h: the batches that have come in order and wait for delivery, in a queue for each origin and
 * priority.
 *
 * A higher priority goes first. Within one, the origins take turns, so one's backlog holds up no other's live
 * messages. A backlog that has built up during a pause is paced: given all at once, it would overflow the
 * broker's queues for its subscribers. It goes at `catch_up_rate` beyond the rate of that origin's live
 * messages, which wait behind it. */
#pragma once

#include "kbn/router/mesh/packet.h"

/* Where a batch has come from. */
typedef struct {
    const kbn_site *origin;
    kbn_traffic_class traffic;
    uint64_t incarnation; /* of the receive window */
    uint64_t end;         /* in the origin's log; 0 for a batch that is made here and needs no ack */
    uint32_t slot;        /* this site's, in the batch's masks */
    int64_t born_ms;      /* when the origin took it, by this site's steady clock */
    /* Pacing cuts a batch into slices. */
    uint32_t first_entry; /* the number of the slice's first entry in the whole batch */
    bool has_more;        /* Another slice follows. */
} kbn_batch_source;

typedef struct kbn_arrivals kbn_arrivals;

KBN_NONNULL kbn_arrivals *kbn_arrivals_new(kbn_router_context *context);
void kbn_arrivals_free(kbn_arrivals *arrivals);

/* Whether a further batch of this origin may be added, beside `reserved_bytes` of other memory. */
bool kbn_arrivals_has_room(kbn_arrivals *arrivals, const kbn_site *origin, kbn_priority priority,
                           size_t reserved_bytes);
/* Takes over `batch`, and leaves it empty. All of its entries must be for this site. */
void kbn_arrivals_add(kbn_arrivals *arrivals, kbn_batch_source source, kbn_buffer *batch);
/* Takes the `live_count` of the origin's latest packet. Each live message lets one of that origin's backlog
 * go. */
void kbn_arrivals_set_live_count(kbn_arrivals *arrivals, const kbn_site *origin, kbn_priority priority,
                                 uint32_t count);
/* Hands over the batch or slice whose turn it is. It has at most `most` messages. Returns false if there is
 * none, or if it must wait. */
bool kbn_arrivals_next(kbn_arrivals *arrivals, size_t most, kbn_batch_source *source, kbn_buffer *batch);
/* For an orderly stop: hands over the rest of a batch of which slices have gone. Returns false if there is
 * none. */
bool kbn_arrivals_next_rest(kbn_arrivals *arrivals, kbn_batch_source *source, kbn_buffer *batch);
bool kbn_arrivals_is_empty(const kbn_arrivals *arrivals);
