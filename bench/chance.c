#include "chance.h"

#include <math.h>

size_t kbn_chance_zipf(kbn_random *random, size_t values, double exponent) {
    double end = (double)values + 1, unit = kbn_random_unit(random), power = 1 - exponent;
    double drawn = power == 0 ? pow(end, unit) : pow(1 + unit * (pow(end, power) - 1), 1 / power);
    return (size_t)fmin(fmax(drawn, 1), (double)values) - 1;
}

size_t kbn_chance_poisson(kbn_random *random, double mean) {
    size_t count = 0;
    for (double product = kbn_random_unit(random); product > exp(-mean); count++)
        product *= kbn_random_unit(random);
    return count;
}

double kbn_chance_exponential(kbn_random *random, double mean) {
    return -mean * log(1 - kbn_random_unit(random));
}

size_t kbn_chance_weighted(kbn_random *random, const double *weights, size_t count) {
    double sum = 0;
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        sum += weights[i];
        chosen = kbn_random_unit(random) * sum < weights[i] ? i : chosen;
    }
    return chosen;
}
