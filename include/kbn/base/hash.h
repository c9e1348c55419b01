/* hash.h: a fast 64-bit hash for tables and fingerprints. It is not for secrets.
 * Routers store and exchange its results, so they are the same on every host and must never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* To hash several values, start with a seed of 0 and pass each result as the next seed. */
uint64_t kbn_hash(uint64_t seed, const void *bytes, size_t size);
uint64_t kbn_hash_text(uint64_t seed, const char *text);

static inline uint64_t kbn_hash_number(uint64_t seed, uint64_t number) {
    uint64_t mixed = (seed ^ number) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return mixed ^ mixed >> 29;
}
