/* wire.h: numbers in network byte order, at any alignment, and the units of time that probes use. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KBN_MS_NS INT64_C(1000000)
#define KBN_SECOND_NS INT64_C(1000000000)

static inline uint16_t kbn_load16(const uint8_t *at) {
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t kbn_load32(const uint8_t *at) {
    return (uint32_t)kbn_load16(at) << 16 | kbn_load16(at + 2);
}

static inline uint64_t kbn_load64(const uint8_t *at) {
    return (uint64_t)kbn_load32(at) << 32 | kbn_load32(at + 4);
}

static inline void kbn_store(uint8_t *at, size_t size, uint64_t value) {
    for (; size--; value >>= 8)
        at[size] = (uint8_t)value;
}

static inline double kbn_ns_to_ms(int64_t duration_ns) {
    return (double)duration_ns / 1e6;
}
