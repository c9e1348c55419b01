/* random.h: seeded pseudo-random numbers (SplitMix64). Not for secrets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Any state is a good seed. */
typedef struct {
    uint64_t state;
} kbn_random;

kbn_random kbn_random_from_system(void);
uint64_t kbn_random_next(kbn_random *random);
uint64_t kbn_random_below(kbn_random *random, uint64_t limit); /* `limit` must not be 0. */
double kbn_random_unit(kbn_random *random);                    /* 0 <= x < 1 */
double kbn_random_normal(kbn_random *random);                  /* Mean 0, deviation 1. */
bool kbn_random_chance(kbn_random *random, double probability);
