/* Turns a tracker's probes into the values of a report. */
#include "tracker.h"

static int by_rtt(const void *a, const void *b) {
    return KBN_ORDER(((const kbn_delay_sample *)a)->rtt_ns, ((const kbn_delay_sample *)b)->rtt_ns);
}

/* Sorts the samples by their round trip. */
static double median_ms(kbn_delay_sample *samples, size_t count) {
    kbn_sort(samples, count, sizeof *samples, by_rtt);
    return kbn_ns_to_ms(samples[(count - 1) / 2].rtt_ns + samples[count / 2].rtt_ns) / 2;
}

/* This overwrites the samples. */
static kbn_values measure_delays(kbn_delay_sample *samples, size_t count, bool one_way) {
    kbn_values values = {0};
    kbn_values_measure(&values, KBN_RTT, median_ms(samples, count));
    kbn_values_measure(&values, KBN_RTT_MIN, kbn_ns_to_ms(samples[0].rtt_ns));
    kbn_values_measure(&values, KBN_RTT_P99, kbn_ns_to_ms(samples[(count * 99 - 1) / 100].rtt_ns));
    if (!one_way)
        return values;
    for (size_t i = 0; i < count; i++)
        samples[i].rtt_ns -= samples[i].out_ns;
    kbn_values_measure(&values, KBN_DELAY_IN, median_ms(samples, count));
    for (size_t i = 0; i < count; i++)
        samples[i].rtt_ns = samples[i].out_ns;
    kbn_values_measure(&values, KBN_DELAY_OUT, median_ms(samples, count));
    return values;
}

static void measure_jitter(const kbn_tracker *tracker, kbn_values *values) {
    int64_t both_ns = 0, out_ns = 0, in_ns = 0, pairs = 0, one_way_pairs = 0;
    uint64_t span = (uint64_t)KBN_MAX(KBN_LOSS_WINDOW, tracker->new_sent);
    uint64_t first =
        KBN_MAX(kbn_tracker_oldest(tracker), tracker->answered - KBN_MIN(tracker->answered, span));
    const kbn_probe *previous = NULL;
    for (uint64_t number = first; number < tracker->answered; number++) {
        const kbn_probe *probe = kbn_tracker_probe(tracker, number);
        if (!probe->timed)
            continue;
        if (previous) {
            int64_t change_ns = probe->rtt_ns - previous->rtt_ns,
                    out_change_ns = probe->out_ns - previous->out_ns;
            both_ns += llabs(change_ns);
            pairs++;
            /* One direction cannot change by more than the round trip: a clock has stepped. */
            if (llabs(out_change_ns) <= KBN_MAX(probe->rtt_ns, previous->rtt_ns) + KBN_MS_NS) {
                out_ns += llabs(out_change_ns);
                in_ns += llabs(change_ns - out_change_ns);
                one_way_pairs++;
            }
        }
        previous = probe;
    }
    if (pairs)
        kbn_values_measure(values, KBN_JITTER, kbn_ns_to_ms(both_ns / pairs));
    if (one_way_pairs) {
        kbn_values_measure(values, KBN_JITTER_OUT, kbn_ns_to_ms(out_ns / one_way_pairs));
        kbn_values_measure(values, KBN_JITTER_IN, kbn_ns_to_ms(in_ns / one_way_pairs));
    }
}

static void measure_loss(const kbn_tracker *tracker, kbn_values *values) {
    int probes = 0, lost = 0, out = 0, in = 0;
    /* The silence at the end may be a peer's restart, so it is loss only once the link is down. */
    uint64_t number =
        tracker->state == KBN_LINK_DOWN ? tracker->settled : KBN_MIN(tracker->settled, tracker->answered);
    while (probes < KBN_LOSS_WINDOW && number-- > kbn_tracker_oldest(tracker)) {
        const kbn_probe *probe = kbn_tracker_probe(tracker, number);
        if (probe->outcome == KBN_PROBE_EXCLUDED || probe->disturbance == KBN_MAYBE_DROPPED)
            continue;
        if (tracker->rare && probe->in_outage)
            continue;
        probes++;
        lost += kbn_probe_is_lost(probe);
        out += probe->outcome == KBN_PROBE_LOST_OUT;
        in += probe->outcome == KBN_PROBE_LOST_IN;
    }
    if (probes)
        kbn_values_measure(values, KBN_LOSS, 100.0 * lost / probes);
    int attributed = probes - lost + out + in;
    if (!tracker->far.counts || tracker->state != KBN_LINK_UP || !attributed)
        return;
    kbn_values_measure(values, KBN_LOSS_OUT, 100.0 * out / attributed);
    if (attributed > out)
        kbn_values_measure(values, KBN_LOSS_IN, 100.0 * in / (attributed - out));
}

kbn_recent_probes kbn_tracker_recent(const kbn_tracker *tracker) {
    enum { TIMED_PROBES = 8, LEAST_PROBES = 50 };
    kbn_recent_probes recent = {.loss = 0};
    int probes = 0, lost = 0, timed = 0;
    for (uint64_t number = tracker->answered;
         probes < KBN_LOSS_WINDOW && number-- > kbn_tracker_oldest(tracker);) {
        const kbn_probe *probe = kbn_tracker_probe(tracker, number);
        if (probe->outcome == KBN_PROBE_EXCLUDED || probe->disturbance == KBN_MAYBE_DROPPED ||
            probe->in_outage)
            continue;
        probes++;
        lost += kbn_probe_is_lost(probe);
        if (!probe->timed || timed++ >= TIMED_PROBES)
            continue;
        recent.least_rtt_ns = timed == 1 ? probe->rtt_ns : KBN_MIN(recent.least_rtt_ns, probe->rtt_ns);
        recent.most_rtt_ns = KBN_MAX(recent.most_rtt_ns, probe->rtt_ns);
    }
    recent.loss = (double)lost / KBN_MAX(probes, LEAST_PROBES);
    return recent;
}

static void report_count(int64_t *count, kbn_metric metric, kbn_values *values) {
    kbn_values_measure(values, metric, (double)KBN_MAX(*count, 0));
    *count = KBN_MIN(*count, 0);
}

void kbn_tracker_summarize(kbn_tracker *tracker, kbn_values *values) {
    if (tracker->samples.count)
        tracker->delays =
            measure_delays(tracker->samples.items, tracker->samples.count, !tracker->clocks_unreliable);
    tracker->samples.count = tracker->samples_offered = 0;
    tracker->sample_stride = 1;
    tracker->clocks_unreliable = false;
    if (tracker->state == KBN_LINK_UP) {
        for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
            if (kbn_values_has(&tracker->delays, metric))
                kbn_values_set(values, metric, tracker->delays.of[metric]);
        measure_jitter(tracker, values);
    }
    measure_loss(tracker, values);
    report_count(&tracker->new_sent, KBN_SENT, values);
    if (tracker->far.counts) {
        report_count(&tracker->new_lost_out, KBN_LOST_OUT, values);
        report_count(&tracker->new_lost_in, KBN_LOST_IN, values);
    }
}
