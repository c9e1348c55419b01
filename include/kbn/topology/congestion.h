/* congestion.h: whether a link has room for its load.
 *
 * The delay that a load causes leaves with that load, so routes that follow delay alone swing. Instead a link
 * that has been saturated is called full, and stays so until the load that it would get has fitted for a
 * while. */
#pragma once

#include <stdint.h>

#include "kbn/base/buffer.h"

/* The throughput of the links that a route would take in place of this one. */
typedef struct {
    double out_mbps; /* The other links out of its near end carry this. */
    double in_mbps;  /* The other links into its far end carry this. */
} kbn_other_load;

/* What one report says of a link. A figure that was not measured is 0. */
typedef struct {
    double rtt_ms, usual_rtt_ms, loss_pct, throughput_mbps, bandwidth_mbps;
    kbn_other_load others;
} kbn_load_sample;

/* A zeroed one belongs to a link that has always had room. */
typedef struct {
    bool is_saturated; /* It is given more than it carries now. */
    bool is_full;
    /* These are what it carries, and what it would get. They keep their last values once it has room again.
     */
    double capacity_mbps, offered_mbps;
    /* These are as they were when the queue began, and `bandwidth_mbps` is the test that capacity has taken
     * in. */
    double usual_rtt_ms, bandwidth_mbps;
    kbn_other_load others;
    /* The latest run of reports that show a queue. */
    struct {
        uint32_t reports;       /* The count stops when the queue is confirmed. */
        uint32_t idle_reports;  /* In so many of the last, the traffic had left. */
        uint32_t reports_since; /* So many have shown no queue since. */
        double carried_mbps;
    } queue;
    int64_t suspected_ms; /* A delay last left together with the traffic at this time. */
    int64_t hold_ms;      /* The load must fit for this long. */
    int64_t saturated_ms, overloaded_ms, freed_ms; /* Each of these was last so at that time. */
} kbn_congestion;

/* Judges the link by a monitor's report. */
void kbn_congestion_add(kbn_congestion *link, const kbn_load_sample *sample, int64_t now_ms);
/* Takes over a verdict that was reached elsewhere. A capacity of 0 means that the link is not full. */
void kbn_congestion_set(kbn_congestion *link, bool is_saturated, double capacity_mbps, double offered_mbps,
                        int64_t now_ms);

/* Returns whether the offered load leaves enough of the capacity free for routes to return. */
bool kbn_congestion_fits(const kbn_congestion *link);
/* Returns what routes pay for the link on top of its cost, in ms. */
double kbn_congestion_cost(const kbn_congestion *link);
/* Appends words such as "is full: it carries 1 Mbit/s, and its load is 2.1". The link must have been full. */
void kbn_congestion_describe(const kbn_congestion *link, kbn_buffer *out);
