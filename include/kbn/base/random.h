/* random.h: seeded pseudo-random numbers (SplitMix64). They are not for secrets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Any state is a good seed. */
typedef struct {
    uint64_t state;
} kbn_random;

/* Returns a generator with a seed from the operating system. */
kbn_random kbn_random_from_system(void);
uint64_t kbn_random_next(kbn_random *random);
/* Returns a number from 0 to `limit` - 1. `limit` must not be 0. */
uint64_t kbn_random_below(kbn_random *random, uint64_t limit);
/* Returns a number that is at least 0 and below 1. */
double kbn_random_unit(kbn_random *random);
/* Returns a normally distributed number with a mean of 0 and a standard deviation of 1. */
double kbn_random_normal(kbn_random *random);
bool kbn_random_chance(kbn_random *random, double probability);
