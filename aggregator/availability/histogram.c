#include "availability/histogram.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { EXACT_BINS = 100, BINS_PER_DECADE = 160, LONGEST_DELAY = 1000000000 };

/* A decade runs from 100 to 1,000 times its scale, in three stretches of even steps. */
static const struct {
    unsigned first_bin;
    kbn_milli start, step;
} stretches[] = {{0, 100, 2}, {50, 200, 5}, {110, 500, 10}};

unsigned kbn_delay_bin(kbn_milli rtt) {
    rtt = KBN_MAX(0, KBN_MIN(rtt, LONGEST_DELAY));
    if (rtt < EXACT_BINS)
        return (unsigned)rtt;
    unsigned bin = EXACT_BINS;
    kbn_milli scale = 1;
    for (; rtt >= 1000 * scale; scale *= 10)
        bin += BINS_PER_DECADE;
    size_t at = KBN_COUNT(stretches) - 1;
    while (at && rtt < stretches[at].start * scale)
        at--;
    kbn_milli step = stretches[at].step * scale;
    return bin + stretches[at].first_bin + (unsigned)((rtt - stretches[at].start * scale + step / 2) / step);
}

kbn_milli kbn_delay_of_bin(unsigned bin) {
    assert(bin < KBN_DELAY_BINS);
    if (bin < EXACT_BINS)
        return bin;
    kbn_milli scale = 1;
    for (bin -= EXACT_BINS; bin >= BINS_PER_DECADE; bin -= BINS_PER_DECADE)
        scale *= 10;
    size_t at = KBN_COUNT(stretches) - 1;
    while (at && bin < stretches[at].first_bin)
        at--;
    return (stretches[at].start + (bin - stretches[at].first_bin) * stretches[at].step) * scale;
}

/* Only the bins from the lowest to the highest in use have memory. */
static void widen(kbn_histogram *histogram, unsigned bin) {
    if (!histogram->bins)
        histogram->first_bin = bin;
    unsigned first = KBN_MIN(bin, histogram->first_bin);
    unsigned end = KBN_MAX(bin + 1, histogram->first_bin + histogram->bins);
    double *weights = kbn_alloc(end - first, sizeof *weights);
    if (histogram->bins)
        memcpy(weights + (histogram->first_bin - first), histogram->weights,
               histogram->bins * sizeof *weights);
    free(histogram->weights);
    histogram->weights = weights;
    histogram->first_bin = first;
    histogram->bins = end - first;
}

void kbn_histogram_add_delay(kbn_histogram *histogram, unsigned bin, double weight) {
    assert(bin < KBN_DELAY_BINS);
    if (weight <= 0)
        return;
    if (!histogram->bins || bin < histogram->first_bin || bin >= histogram->first_bin + histogram->bins)
        widen(histogram, bin);
    histogram->weights[bin - histogram->first_bin] += weight;
}

void kbn_histogram_merge(kbn_histogram *histogram, const kbn_histogram *more, double share) {
    for (unsigned i = 0; i < more->bins; i++)
        kbn_histogram_add_delay(histogram, more->first_bin + i, more->weights[i] * share);
    histogram->loss_sum += more->loss_sum * share;
    histogram->loss_weight += more->loss_weight * share;
}

kbn_milli kbn_histogram_percentile(const kbn_histogram *histogram, int percent) {
    double total = 0, below = 0;
    for (unsigned i = 0; i < histogram->bins; i++)
        total += histogram->weights[i];
    for (unsigned i = 0; i < histogram->bins; i++) {
        below += histogram->weights[i];
        if (below * 100 >= total * percent)
            return kbn_delay_of_bin(histogram->first_bin + i);
    }
    return KBN_NO_VALUE;
}

kbn_milli kbn_histogram_loss(const kbn_histogram *histogram) {
    return histogram->loss_weight > 0 ? llround(histogram->loss_sum / histogram->loss_weight) : KBN_NO_VALUE;
}

void kbn_histogram_free(kbn_histogram *histogram) {
    free(histogram->weights);
    *histogram = (kbn_histogram){0};
}
