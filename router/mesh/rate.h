/* rate.h: a decaying count of the bytes that were acknowledged lately. Having no more than that in flight
 * keeps a fast path full, and keeps the queue before a slow path short. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zeroed means that nothing was acknowledged. */
typedef struct {
    double bytes;
    int64_t at_ms;
} kbn_ack_rate;

/* Returns about how many bytes were acknowledged in the last `horizon_ms`. */
static inline size_t kbn_ack_rate_bytes(const kbn_ack_rate *rate, int64_t horizon_ms, int64_t now_ms) {
    return (size_t)(rate->bytes * (double)horizon_ms / (double)(horizon_ms + now_ms - rate->at_ms));
}

static inline void kbn_ack_rate_add(kbn_ack_rate *rate, size_t bytes, int64_t horizon_ms, int64_t now_ms) {
    rate->bytes = (double)(kbn_ack_rate_bytes(rate, horizon_ms, now_ms) + bytes);
    rate->at_ms = now_ms;
}
