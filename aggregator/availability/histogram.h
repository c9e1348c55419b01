/* histogram.h: round trips and loss over some time, in a form that can be added up. */
#pragma once

#include "kbn/aggregator/availability.h"

/* A round trip falls into the bin of the nearest round number, which is within 1.25% of it. There is a bin
 * for each microsecond up to 100, and then there are 160 to a decade, up to 1,000 s. Bins are stored by
 * number. */
enum { KBN_DELAY_BINS = 100 + 7 * 160 + 1 };

unsigned kbn_delay_bin(kbn_milli rtt);
kbn_milli kbn_delay_of_bin(unsigned bin);

/* Weights are times, in any one unit. A zeroed histogram is empty. */
typedef struct {
    unsigned first_bin, bins;
    double *weights;
    double loss_sum, loss_weight; /* The sum is that of each loss times its weight. */
} kbn_histogram;

void kbn_histogram_add_delay(kbn_histogram *histogram, unsigned bin, double weight);
/* Adds `more`, with each of its weights times `share`. */
void kbn_histogram_merge(kbn_histogram *histogram, const kbn_histogram *more, double share);
/* Returns the least round trip at or below which that much of the weight lies, or KBN_NO_VALUE. */
kbn_milli kbn_histogram_percentile(const kbn_histogram *histogram, int percent);
/* Returns the mean loss, or KBN_NO_VALUE. */
kbn_milli kbn_histogram_loss(const kbn_histogram *histogram);
/* Leaves it empty. */
void kbn_histogram_free(kbn_histogram *histogram);
