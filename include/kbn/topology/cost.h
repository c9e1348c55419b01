/* cost.h: turns a link's noisy samples into a cost that routes can rely on. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/model/metric.h"

/* A zeroed estimate has no sample yet. */
typedef struct {
    uint32_t samples;
    double rtt_ms, jitter_ms, loss_pct; /* These are slow averages. */
    double error_ms;                    /* How far rtt_ms usually is from the next sample. */
    double surcharge_error_ms;          /* The same error for what jitter and loss add to the cost. */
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
/* Forgets the samples that have been set aside as the possible start of a new level. */
void kbn_estimate_forget_shift(kbn_estimate *estimate);
/* Returns the cost in ms of round trip, without the mesh's hop penalty. `otherwise_ms`, unless 0, stands in
 * for a round trip that was never measured. */
double kbn_estimate_cost(const kbn_estimate *estimate, double otherwise_ms);
/* Returns how far the link's own noise may have carried that cost from the true one, in ms. */
double kbn_estimate_uncertainty(const kbn_estimate *estimate);

/* The damping of route changes that the noise of the whole mesh calls for. All fields are 0 on a steady mesh.
 */
typedef struct {
    double hop_penalty_ms;
    double margin;        /* A route must gain this share of its cost to move. */
    double least_gain_ms; /* It must gain this much where that share is less. */
} kbn_route_damping;

kbn_route_damping kbn_route_damping_for(const kbn_estimate *const *estimates, size_t count);

/* A hold-down keeps a link that was down off the map until it has stayed up for a while. Each flap doubles
 * that time. A zeroed one belongs to a link that was never down. */
typedef struct {
    uint32_t flaps;
    int64_t until_ms; /* The link returned, or will return, to the map at this time. */
} kbn_hold_down;

void kbn_hold_went_down(kbn_hold_down *hold, int64_t now_ms);
void kbn_hold_came_up(kbn_hold_down *hold, int64_t now_ms);

void kbn_estimate_encode(const kbn_estimate *estimate, kbn_buffer *out);
void kbn_estimate_decode(kbn_cursor *in, kbn_estimate *estimate);
void kbn_hold_encode(const kbn_hold_down *hold, kbn_buffer *out);
void kbn_hold_decode(kbn_cursor *in, kbn_hold_down *hold);
