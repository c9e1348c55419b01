/* Each hop is a candidate for the first lossy one. The likeliest is the one that best explains all counts, if
 * it and all later hops lose as much as the far end does, and the earlier ones next to nothing. */
#include "trace/loss.h"

#include <math.h>

#define LEAST_LOSS 0.015
#define STRAY_SHARE 0.01 /* A sound hop loses this much of what a lossy one does. */
/* An operator is waiting, so less will do once the far end has had so many probes, which takes a minute.
 */
#define DECISIVE_ODDS 1000
#define FAIR_ODDS 30
#define LIMITED_DEVIATIONS 3.5
enum { PROBES_FOR_FAIR_ODDS = 190, PROBES_FOR_A_RATE = 60, PROBES_FOR_NO_LOSS = 200 };

static double share_of(kbn_hop_counts counts) {
    return counts.sent ? (double)counts.lost / counts.sent : 0;
}

static bool tells_of_the_path(kbn_hop_counts hop, kbn_hop_counts end) {
    if (!hop.sent)
        return false;
    double pooled = (double)(hop.lost + end.lost) / (hop.sent + end.sent);
    double deviation = sqrt(pooled * (1 - pooled) * (1.0 / hop.sent + 1.0 / end.sent));
    return share_of(hop) - share_of(end) <= LIMITED_DEVIATIONS * deviation;
}

/* Returns the logarithm of the odds that the hop is lossy and not sound. */
static double evidence_of(kbn_hop_counts hop, double loss) {
    return hop.lost * log(1 / STRAY_SHARE) +
           (hop.sent - hop.lost) * log((1 - loss) / (1 - loss * STRAY_SHARE));
}

/* Returns the index of the first lossy hop, and sets `*lead` to its lead over the next best. */
static size_t find_first_lossy(const kbn_hop_counts *counts, size_t count, double *lead) {
    kbn_hop_counts end = counts[count - 1];
    double loss = fmin(share_of(end), 0.9), sum = 0, best = 0, second = -HUGE_VAL;
    size_t first = count - 1;
    for (size_t i = first; i--;) {
        if (!tells_of_the_path(counts[i], end))
            continue;
        sum += evidence_of(counts[i], loss);
        second = fmax(second, fmin(sum, best));
        if (sum > best) {
            best = sum;
            first = i;
        }
    }
    *lead = best - second;
    return first;
}

bool kbn_place_loss(const kbn_hop_counts *counts, size_t count, kbn_ip_hop *hops) {
    kbn_hop_counts end = counts[count - 1];
    bool is_lossy = share_of(end) >= LEAST_LOSS;
    double lead = 0;
    size_t first = is_lossy ? find_first_lossy(counts, count, &lead) : count;
    for (size_t i = 0; i < count; i++) {
        if (!tells_of_the_path(counts[i], end) || (i >= first && !counts[i].lost))
            hops[i].loss = KBN_NOT_MEASURED;
        else
            hops[i].loss = i < first ? 0 : (int32_t)lround(share_of(counts[i]) * 1000) * 100;
    }
    if (!is_lossy)
        return end.sent >= PROBES_FOR_NO_LOSS;
    return end.sent >= PROBES_FOR_A_RATE &&
           lead >= log(end.sent < PROBES_FOR_FAIR_ODDS ? DECISIVE_ODDS : FAIR_ODDS);
}
