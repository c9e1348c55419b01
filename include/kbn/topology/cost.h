/* cost.h: from a link's noisy samples to a cost that routes can rely on. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/model/metric.h"

/* Zeroed means no sample yet. */
typedef struct {
    uint32_t samples;
    double rtt_ms, jitter_ms, loss_pct; /* slow averages */
    double error_ms;                    /* how far rtt_ms usually is from the next sample */
    double surcharge_error_ms;          /* the same for what jitter and loss add to the cost */
    /* The latest samples, while all of them lie far to one side of the average. */
    struct {
        uint32_t samples;
        double least_ms, most_ms;
    } shift;
} kbn_estimate;

/* Returns true if the link has moved to a new level, which routes should follow at once. */
bool kbn_estimate_add(kbn_estimate *estimate, const kbn_values *values);
/* Forgets the jitter and loss of an outage that is over. */
void kbn_estimate_restart(kbn_estimate *estimate);
/* In ms of round trip, without the mesh's hop penalty. `otherwise_ms`, unless 0, stands in for a round trip
 * that was never measured. */
double kbn_estimate_cost(const kbn_estimate *estimate, double otherwise_ms);

/* What the noise of the whole mesh calls for. All are 0 on a steady mesh. */
typedef struct {
    double hop_penalty_ms;
    double margin;        /* the share of its cost that a route must gain */
    double least_gain_ms; /* where that share is less */
} kbn_caution;

kbn_caution kbn_caution_for(const kbn_estimate *const *estimates, size_t count);

/* Keeps a link that was down off the map until it has stayed up for a while. Zeroed means never down. */
typedef struct {
    uint32_t flaps;
    int64_t until_ms; /* when the link returned, or will return, to the map */
} kbn_hold;

void kbn_hold_went_down(kbn_hold *hold, int64_t now_ms);
void kbn_hold_came_up(kbn_hold *hold, int64_t now_ms);

void kbn_estimate_encode(const kbn_estimate *estimate, kbn_buffer *out);
void kbn_estimate_decode(kbn_cursor *in, kbn_estimate *estimate);
void kbn_hold_encode(const kbn_hold *hold, kbn_buffer *out);
void kbn_hold_decode(kbn_cursor *in, kbn_hold *hold);
