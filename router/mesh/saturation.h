/* saturation.h: tells from a link's acks whether it is given more than it can carry, and how much that is.
 *
 * A longer round trip alone proves nothing, since the path may have changed, or TCP may be resending. A link
 * is saturated when its queue stands through several intervals, and either grows or holds back the sender.
 * The rate of the acks is then its capacity. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One link ack that covers data. */
typedef struct {
    int64_t sent_ms, acked_ms; /* of the latest frame that it covers */
    size_t bytes;              /* before compression */
    bool is_delayed;           /* It has taken clearly longer than the link's round trip. */
    bool has_waiting;          /* More data waits for room in the window. */
} kbn_saturation_sample;

/* Zeroed means that the link has never been saturated. */
typedef struct {
    int strikes; /* It rises with each interval that shows saturation, and falls with each that does not. */
    int64_t since_ms;    /* the start of the first of those intervals */
    double bytes_per_ms; /* the capacity, as it was last seen; or 0 */

    /* The present interval. */
    bool is_open, all_delayed, any_delayed, all_waiting;
    int64_t first_sent_ms, first_acked_ms;
    size_t bytes;
} kbn_saturation;

void kbn_saturation_add(kbn_saturation *link, kbn_saturation_sample sample);
/* No data is under way any more. */
void kbn_saturation_end(kbn_saturation *link);

static inline bool kbn_is_saturated(const kbn_saturation *link) {
    return link->strikes >= 2;
}
