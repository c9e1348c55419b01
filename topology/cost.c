#include "kbn/topology/cost.h"

#include <math.h>

/* Following raw delay is slower than never rerouting, so costs follow a slow average. */
#define DELAY_GAIN 0.1
#define LOSS_GAIN 0.2

/* A slow average alone would take half a minute to believe a real change. So a sample far from it is set
 * aside, and a few such that agree become the new average. */
#define FAR_IN_ERRORS 8.0
#define FAR_SHARE 0.2
#define FAR_MS 1.0
#define AGREEMENT_SHARE 0.3
enum { SAMPLES_TO_CONFIRM = 3 };

/* Linux's least TCP retransmission timeout: what a lost packet costs, on top of a round trip. */
#define RETRANSMISSION_MS 200.0
/* A link that nobody has measured is a last resort, but it is a way through. */
#define UNMEASURED_MS 1000.0

#define LEAST_NOISE_MS 0.05
#define MOST_NOISE_IN_MEANS 8.0
#define PENALTY_PER_NOISE 3.0
#define WIDEST_MARGIN 0.12
#define MARGIN_PER_NOISE 6.0
/* This is about twice the standard error of an average with DELAY_GAIN. */
#define UNCERTAINTY_PER_NOISE 0.5
/* On a LAN the noise is more than any such share of the cost, and a gain this small is worth no move. */
#define NEGLIGIBLE_GAIN_MS 0.25

enum { FIRST_HOLD_MS = 5000, LONGEST_HOLD_MS = 300000, FLAP_MEMORY_MS = 120000, MOST_FLAPS = 7 };

static double value_of(const kbn_values *values, kbn_metric metric) {
    return kbn_values_has(values, metric) ? (double)values->of[metric] / 1000 : 0;
}

/* The last step is taken whole, so that a link that has become steady gets its exact cost. */
static void follow(double *average, double sample, double gain) {
    *average = fabs(sample - *average) < 0.002 ? sample : *average + gain * (sample - *average);
}

static double far_from(const kbn_estimate *e) {
    return fmax(FAR_IN_ERRORS * e->error_ms, fmax(FAR_SHARE * e->rtt_ms, FAR_MS));
}

/* While there are few samples, each average is their plain mean. */
static void absorb(kbn_estimate *e, double sample, double reach) {
    double deviation = sample - e->rtt_ms;
    follow(&e->error_ms, fabs(deviation), fmax(DELAY_GAIN, 1.0 / e->samples));
    e->samples += e->samples < UINT32_MAX;
    follow(&e->rtt_ms, fabs(deviation) > reach ? e->rtt_ms + copysign(reach, deviation) : sample,
           fmax(DELAY_GAIN, 1.0 / e->samples));
}

/* Spikes say much about a link's noise, and little about its level. */
static void absorb_spikes(kbn_estimate *e) {
    for (; e->shift.samples; e->shift.samples--)
        absorb(e, (e->shift.least_ms + e->shift.most_ms) / 2, far_from(e));
}

static bool add_delay(kbn_estimate *e, double sample) {
    if (e->samples == 0) {
        e->samples = 1;
        e->rtt_ms = sample;
        return true;
    }
    double least = fmin(e->shift.least_ms, sample), most = fmax(e->shift.most_ms, sample);
    if (e->shift.samples && most - least <= AGREEMENT_SHARE * fabs(sample - e->rtt_ms)) {
        e->shift.least_ms = least;
        e->shift.most_ms = most;
        if (++e->shift.samples < SAMPLES_TO_CONFIRM)
            return false;
        e->rtt_ms = (least + most) / 2;
        e->shift.samples = 0;
        return true;
    }
    double far = far_from(e);
    absorb_spikes(e);
    if (fabs(sample - e->rtt_ms) <= far) {
        absorb(e, sample, far);
    } else {
        e->shift.samples = 1;
        e->shift.least_ms = e->shift.most_ms = sample;
    }
    return false;
}

static double surcharge_of(double rtt_ms, double jitter_ms, double loss_pct) {
    double loss = KBN_MIN(loss_pct / 100, 0.99), resends = loss / (1 - loss);
    /* Under heavy loss TCP backs off and stalls all that queues behind, so the price grows faster. */
    return 2 * jitter_ms + resends * (RETRANSMISSION_MS + rtt_ms) * (1 + 20 * loss);
}

bool kbn_estimate_add(kbn_estimate *e, const kbn_values *values) {
    bool first = e->samples == 0;
    double jitter_ms = value_of(values, KBN_JITTER), loss_pct = value_of(values, KBN_LOSS);
    double surprise =
        surcharge_of(e->rtt_ms, jitter_ms, loss_pct) - surcharge_of(e->rtt_ms, e->jitter_ms, e->loss_pct);
    if (!first)
        follow(&e->surcharge_error_ms, KBN_MIN(fabs(surprise), e->rtt_ms),
               KBN_MAX(DELAY_GAIN, 1.0 / e->samples));
    follow(&e->jitter_ms, jitter_ms, first ? 1 : DELAY_GAIN);
    follow(&e->loss_pct, loss_pct, first ? 1 : LOSS_GAIN);
    return kbn_values_has(values, KBN_RTT) && add_delay(e, value_of(values, KBN_RTT));
}

void kbn_estimate_restart(kbn_estimate *e) {
    e->jitter_ms = e->loss_pct = 0;
}

void kbn_estimate_forget_shift(kbn_estimate *e) {
    e->shift.samples = 0;
}

double kbn_estimate_cost(const kbn_estimate *e, double otherwise_ms) {
    double rtt_ms = e->rtt_ms;
    if (!e->samples)
        rtt_ms = otherwise_ms > 0 ? otherwise_ms : UNMEASURED_MS;
    return rtt_ms + surcharge_of(rtt_ms, e->jitter_ms, e->loss_pct);
}

double kbn_estimate_uncertainty(const kbn_estimate *e) {
    return UNCERTAINTY_PER_NOISE * (e->error_ms + e->surcharge_error_ms);
}

/* A young estimate sets nearly every sample of a noisy link aside. Where more than the two directions of one
 * link do so, it counts as noise at once. Otherwise a noisy mesh would pass for a steady one, and keep the
 * detours that its first samples suggested. */
static bool are_many_set_aside(const kbn_estimate *const *estimates, size_t count) {
    size_t set_aside = 0;
    for (size_t i = 0; i < count; i++)
        set_aside += estimates[i]->shift.samples > 0;
    return set_aside > 2;
}

static double noise_of(const kbn_estimate *e, bool with_set_aside) {
    double error_ms = e->error_ms;
    if (with_set_aside && e->shift.samples)
        error_ms = fmax(error_ms, fabs((e->shift.least_ms + e->shift.most_ms) / 2 - e->rtt_ms) / e->samples);
    return error_ms + e->surcharge_error_ms;
}

/* Among many noisy links some detour always looks better by chance, and each hop must outweigh that. A few
 * sick links say little about the mesh, so none counts for much more than the geometric mean. */
kbn_route_damping kbn_route_damping_for(const kbn_estimate *const *estimates, size_t count) {
    bool with_set_aside = are_many_set_aside(estimates, count);
    double logs = 0, noise_ms = 0, rtt_ms = 0;
    for (size_t i = 0; i < count; i++) {
        logs += log(KBN_MAX(noise_of(estimates[i], with_set_aside), LEAST_NOISE_MS));
        rtt_ms += estimates[i]->rtt_ms;
    }
    if (rtt_ms <= 0)
        return (kbn_route_damping){0};
    double most_ms = MOST_NOISE_IN_MEANS * exp(logs / (double)count);
    for (size_t i = 0; i < count; i++)
        noise_ms += KBN_MIN(noise_of(estimates[i], with_set_aside), most_ms);
    double penalty_ms = PENALTY_PER_NOISE * noise_ms / (double)count;
    return (kbn_route_damping){.hop_penalty_ms = penalty_ms,
                               .margin = fmin(WIDEST_MARGIN, MARGIN_PER_NOISE * noise_ms / rtt_ms),
                               .least_gain_ms = fmin(penalty_ms, NEGLIGIBLE_GAIN_MS)};
}

void kbn_hold_went_down(kbn_hold_down *hold, int64_t now_ms) {
    int64_t forgiven = hold->flaps ? KBN_MAX(now_ms - hold->until_ms, 0) / FLAP_MEMORY_MS : 0;
    hold->flaps = (uint32_t)KBN_MIN(KBN_MAX(hold->flaps - forgiven, 0) + 1, MOST_FLAPS);
}

void kbn_hold_came_up(kbn_hold_down *hold, int64_t now_ms) {
    hold->until_ms =
        now_ms + (hold->flaps ? KBN_MIN(FIRST_HOLD_MS << (hold->flaps - 1), LONGEST_HOLD_MS) : 0);
}

void kbn_estimate_encode(const kbn_estimate *e, kbn_buffer *out) {
    const double fields[] = {e->rtt_ms,       e->jitter_ms,          e->loss_pct,
                             e->error_ms,     e->surcharge_error_ms, e->shift.least_ms,
                             e->shift.most_ms};
    kbn_put_uint(out, e->samples);
    kbn_put_uint(out, e->shift.samples);
    for (size_t i = 0; i < KBN_COUNT(fields); i++)
        kbn_put_double(out, fields[i]);
}

void kbn_estimate_decode(kbn_cursor *in, kbn_estimate *e) {
    double *fields[] = {&e->rtt_ms,       &e->jitter_ms,          &e->loss_pct,
                        &e->error_ms,     &e->surcharge_error_ms, &e->shift.least_ms,
                        &e->shift.most_ms};
    e->samples = (uint32_t)kbn_get_uint(in);
    e->shift.samples = kbn_get_below(in, SAMPLES_TO_CONFIRM);
    for (size_t i = 0; i < KBN_COUNT(fields); i++)
        *fields[i] = kbn_get_double(in);
}

void kbn_hold_encode(const kbn_hold_down *hold, kbn_buffer *out) {
    kbn_put_uint(out, hold->flaps);
    kbn_put_int(out, hold->until_ms);
}

void kbn_hold_decode(kbn_cursor *in, kbn_hold_down *hold) {
    hold->flaps = kbn_get_below(in, MOST_FLAPS + 1);
    hold->until_ms = kbn_get_int(in);
}
