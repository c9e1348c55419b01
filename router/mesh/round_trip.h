/* round_trip.h: what a link's acks tell of its round trip. Every timeout of the link follows from this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed means that there is no sample yet. */
typedef struct {
    bool has_sample;
    int64_t least_ms; /* the least of the last second or two, without this router's own queue */
    int64_t period_least_ms, period_start_ms;
    int64_t clean_ms;                 /* when there was last a sample without that queue */
    double smoothed_ms, deviation_ms; /* of all samples, as in TCP (RFC 6298) */
    int64_t latest_ms;
    double jitter_ms; /* the usual difference between two samples in a row */
} kbn_round_trip;

/* A sample that `is_queued` may have waited behind this router's own frames. */
void kbn_round_trip_add(kbn_round_trip *trip, int64_t sample_ms, bool is_queued, int64_t now_ms);
/* Forgets the lesser samples so far, because this one is known to have had the link to itself. */
void kbn_round_trip_restart(kbn_round_trip *trip, int64_t sample_ms, int64_t now_ms);
/* Returns the time within which nearly every ack comes. */
int64_t kbn_round_trip_timeout_ms(const kbn_round_trip *trip);
