#include "round_trip.h"

#include <math.h>

#include "kbn/base/memory.h"

enum { PERIOD_MS = 1000, JITTER_SAMPLES = 16, STEP_MS = 50 };

void kbn_round_trip_restart(kbn_round_trip *trip, int64_t sample_ms, int64_t now_ms) {
    trip->least_ms = trip->period_least_ms = sample_ms;
    trip->period_start_ms = trip->clean_ms = now_ms;
}

static void add_to_least(kbn_round_trip *trip, int64_t sample_ms, int64_t now_ms) {
    if (now_ms - trip->period_start_ms >= PERIOD_MS) {
        trip->least_ms = trip->period_least_ms;
        trip->period_least_ms = sample_ms;
        trip->period_start_ms = now_ms;
    }
    trip->period_least_ms = KBN_MIN(trip->period_least_ms, sample_ms);
    trip->least_ms = KBN_MIN(trip->least_ms, sample_ms);
}

void kbn_round_trip_add(kbn_round_trip *trip, int64_t sample_ms, bool is_queued, int64_t now_ms) {
    double sample = (double)sample_ms;
    if (!trip->has_sample) {
        *trip = (kbn_round_trip){
            .has_sample = true, .smoothed_ms = sample, .deviation_ms = sample / 2, .latest_ms = sample_ms};
        kbn_round_trip_restart(trip, sample_ms, now_ms);
        return;
    }
    trip->deviation_ms += (fabs(sample - trip->smoothed_ms) - trip->deviation_ms) / 4;
    trip->smoothed_ms += (sample - trip->smoothed_ms) / 8;
    add_to_least(trip, is_queued ? KBN_MIN(sample_ms, trip->least_ms) : sample_ms, now_ms);
    if (is_queued)
        return;
    /* One step to a new level is no jitter, so it counts for only so much. */
    double difference = KBN_MIN(fabs(sample - (double)trip->latest_ms), STEP_MS + 2 * trip->jitter_ms);
    trip->jitter_ms += (difference - trip->jitter_ms) / JITTER_SAMPLES;
    trip->latest_ms = sample_ms;
    trip->clean_ms = now_ms;
}

int64_t kbn_round_trip_timeout_ms(const kbn_round_trip *trip) {
    return (int64_t)(trip->smoothed_ms + 4 * trip->deviation_ms);
}
