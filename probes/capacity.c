#include "capacity.h"

#include <math.h>

enum { MIN_PACKETS = 8, STRIDE = 4, QUERY_BYTES = 4 * KBN_TRAIN_IP_BYTES };
#define PACKET_BITS (8.0 * KBN_TRAIN_IP_BYTES)
#define MAX_QUEUE_NS 100e6 /* A train may build this much queue at the narrowest link. */
#define EVEN_SPREAD 0.15
#define CLOSE_AGREEMENT 0.03
#define FAIR_AGREEMENT 0.15

/* The first train only finds out whether the link is slow. The next two fit in 300 kB with it, and their
 * first halves outlast a shaper's burst of 32 kB. */
static const size_t first_lengths[] = {6, 104, 112};

static int by_value(const void *a, const void *b) {
    return KBN_ORDER(*(const double *)a, *(const double *)b);
}

/* Returns the slope of the least-squares line through the arrivals, which jitter tilts least. */
static double fitted_gap_ns(const uint32_t *arrivals_ns, size_t count) {
    double middle = (double)(count - 1) / 2, covariance = 0, variance = 0;
    for (size_t i = 0; i < count; i++) {
        covariance += ((double)i - middle) * arrivals_ns[i];
        variance += ((double)i - middle) * ((double)i - middle);
    }
    return covariance / variance;
}

/* Returns the median gap, which a stall of either host does not move, or 0 unless most gaps are like it. */
static double even_gap_ns(const uint32_t *arrivals_ns, size_t count) {
    double gaps[KBN_MAX_TRAIN_PACKETS];
    size_t stride = count > 4 * (size_t)STRIDE ? STRIDE : 1, gap_count = count - stride;
    for (size_t i = 0; i < gap_count; i++)
        gaps[i] = ((double)arrivals_ns[i + stride] - arrivals_ns[i]) / (double)stride;
    kbn_sort(gaps, gap_count, sizeof *gaps, by_value);
    double median = gaps[gap_count / 2];
    return gaps[gap_count * 3 / 4] - gaps[gap_count / 4] <= EVEN_SPREAD * median ? median : 0;
}

void kbn_capacity_add_train(kbn_capacity_test *test, size_t sent, int64_t sending_ns,
                            const uint32_t *arrivals_ns, size_t arrived) {
    kbn_train_reading *train = &test->trains[test->count++];
    /* The queue of a slow link may hold only two or three. */
    size_t count = KBN_MAX(arrived - arrived / 2, KBN_MIN(arrived, 3)), skipped = arrived - count;
    test->pace_ns = arrived > 1
                        ? fmax(1, ((double)arrivals_ns[arrived - 1] - arrivals_ns[0]) / (double)(arrived - 1))
                        : 0;
    if (count < 2)
        return;
    double even_ns = even_gap_ns(arrivals_ns + skipped, count);
    double gap_ns = even_ns > 0 ? even_ns : fitted_gap_ns(arrivals_ns + skipped, count);
    test->pace_ns = fmax(test->pace_ns, gap_ns);
    if (gap_ns >= 1)
        *train = (kbn_train_reading){.mbps = PACKET_BITS * 1e3 / gap_ns,
                                     .regular = even_ns > 0,
                                     .outpaced = gap_ns * (double)sent < 1.2 * (double)sending_ns};
}

static bool last_two_agree(const kbn_capacity_test *test) {
    if (test->count < KBN_COUNT(first_lengths))
        return false;
    const kbn_train_reading *last = &test->trains[test->count - 1], *before = last - 1;
    return last->regular && before->regular && !(last->outpaced && before->outpaced) &&
           fabs(last->mbps - before->mbps) <= CLOSE_AGREEMENT * last->mbps;
}

size_t kbn_capacity_next_train(const kbn_capacity_test *test) {
    if (test->count == KBN_MAX_TRAINS || last_two_agree(test))
        return 0;
    double length =
        (double)(test->count < KBN_COUNT(first_lengths) ? first_lengths[test->count] : KBN_MAX_TRAIN_PACKETS);
    if (test->count)
        length = fmin(length, fmax(MIN_PACKETS, test->pace_ns > 0 ? MAX_QUEUE_NS / test->pace_ns : 0));
    int64_t affordable = (test->budget_bytes - test->spent_bytes - QUERY_BYTES) / KBN_TRAIN_IP_BYTES;
    /* A train much shorter than planned would read worse than those before it. */
    if ((double)affordable < (test->count > 1 ? length / 2 : fmin(length, MIN_PACKETS)))
        return 0;
    return (size_t)fmin(length, (double)affordable);
}

kbn_capacity kbn_capacity_result(const kbn_capacity_test *test) {
    if (last_two_agree(test))
        return (kbn_capacity){
            .mbps = (test->trains[test->count - 1].mbps + test->trains[test->count - 2].mbps) / 2,
            .confident = true};
    double rates[KBN_MAX_TRAINS];
    size_t count = 0, agreeing = 0;
    for (size_t i = 1; i < test->count; i++)
        if (test->trains[i].mbps > 0)
            rates[count++] = test->trains[i].mbps;
    if (!count)
        return (kbn_capacity){0};
    kbn_sort(rates, count, sizeof *rates, by_value);
    double median = (rates[(count - 1) / 2] + rates[count / 2]) / 2;
    for (size_t i = 1; i < test->count; i++)
        agreeing +=
            !test->trains[i].outpaced && fabs(test->trains[i].mbps - median) <= FAIR_AGREEMENT * median;
    return (kbn_capacity){.mbps = median, .confident = agreeing >= 3 && 3 * agreeing >= 2 * count};
}
