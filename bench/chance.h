/* chance.h: the distributions that made-up workloads are drawn from. */
#pragma once

#include <stddef.h>

#include "kbn/base/random.h"

/* Returns a number below `values`. The k-th value is about k^-exponent as likely as the first. */
size_t kbn_chance_zipf(kbn_random *random, size_t values, double exponent);
size_t kbn_chance_poisson(kbn_random *random, double mean);
double kbn_chance_exponential(kbn_random *random, double mean);
/* Returns the index of a weight, with a chance in proportion to it. Some weight must be above 0. */
size_t kbn_chance_weighted(kbn_random *random, const double *weights, size_t count);
