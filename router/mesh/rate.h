/* rate.h: a decaying count of the bytes that were acknowledged lately. Having no more than that in flight
 * keeps a fast path full, and keeps the queue before a slow path short. */
#pragma once

#include <math.h>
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

/* A load is such a count over this time. */
enum { KBN_LOAD_HORIZON_MS = 2000 };

/* The count decays slowly when nothing is added, so a load that has ended is taken to fall away faster. */
static inline double kbn_load_bytes_per_ms(const kbn_ack_rate *load, int64_t now_ms) {
    double fading = (double)KBN_LOAD_HORIZON_MS / (double)(KBN_LOAD_HORIZON_MS + now_ms - load->at_ms);
    return load->bytes * fading * fading * fading / KBN_LOAD_HORIZON_MS;
}

/* It rounds up, so that only no rate at all is 0. */
static inline int64_t kbn_kbps(double bytes_per_ms) {
    return (int64_t)ceil(8 * bytes_per_ms);
}
