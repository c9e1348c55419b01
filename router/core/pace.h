/* pace.h: how many bytes were confirmed lately. To have no more than that under way keeps a fast path full,
 * and the queue before a slow one short. Zeroed means none. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    double bytes;
    int64_t at_ms;
} kbn_pace;

/* The rate times `horizon_ms`. */
static inline size_t kbn_pace_bytes(const kbn_pace *pace, int64_t horizon_ms, int64_t now_ms) {
    return (size_t)(pace->bytes * (double)horizon_ms / (double)(horizon_ms + now_ms - pace->at_ms));
}

static inline void kbn_pace_add(kbn_pace *pace, size_t bytes, int64_t horizon_ms, int64_t now_ms) {
    *pace = (kbn_pace){(double)(kbn_pace_bytes(pace, horizon_ms, now_ms) + bytes), now_ms};
}
