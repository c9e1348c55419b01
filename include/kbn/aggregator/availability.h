/* availability.h: for how much of a range of time links were up, and how good they were while they were. */
#pragma once

#include "kbn/aggregator/aggregator.h"
#include "kbn/aggregator/visibility.h"

enum {
    KBN_MAX_AVAILABILITY_LINKS = 50000,
    KBN_MAX_AVAILABILITY_CHANGES = 4000000,
    KBN_MAX_LISTED_OUTAGES = 20000,
    KBN_PERCENTILE_COUNT = 3,
};
/* These are 50, 95 and 99. */
extern const int kbn_percentiles[KBN_PERCENTILE_COUNT];

typedef struct {
    int64_t start_wall_ms, end_wall_ms; /* The end is not included. */
    const char *from, *to;              /* Each, unless it is NULL, selects the links with that end. */
    const char *by; /* Unless it is NULL, links are grouped by this label, or by "from", "to" or "name". */
} kbn_availability_query;

/* The figures of one link, or of a group. A figure that is unknown or hidden is KBN_NO_VALUE. */
typedef struct {
    kbn_link_key key;  /* A group has none. */
    kbn_labels labels; /* A group has none. */
    const char *value; /* This is a group's value of the label, and NULL for a link. */
    int64_t links;
    int64_t up_ms, down_ms, unknown_ms; /* They add up to the range, times `links`. */
    int64_t outages, longest_outage_ms;
    kbn_milli up_pct, unknown_pct, rtt[KBN_PERCENTILE_COUNT], loss_pct;
    bool is_rough; /* The figures rest on history that an earlier release has stored. */
} kbn_availability_row;

/* An outage lasts until the link is up again, or is retired. It is cut to the range. */
typedef struct {
    const kbn_link_key *key;
    int64_t start_wall_ms, end_wall_ms;
    int64_t down_ms;      /* This leaves out any time within it that is unknown. */
    bool site_was_silent; /* For some of it, the link is taken to be down because its site was cut off. */
    bool lasts;           /* The link was still down at the end of the range. */
} kbn_outage;

/* A zeroed value is empty. It owns all that it points to. */
typedef struct {
    int64_t start_wall_ms, end_wall_ms; /* This is the query's range, without what lies in the future. */
    KBN_ARRAY(kbn_availability_row)
    rows;                          /* Links are in the order of their keys, and groups of their values. */
    kbn_availability_row total;    /* This is the group of all links in the rows. */
    KBN_ARRAY(kbn_outage) outages; /* These are the longest of total.outages, and the oldest comes first. */
    int64_t unlabelled;            /* So many links are in no group. */
    KBN_ARRAY(const char *) label_names; /* These are the names of the links' labels, sorted. */
    kbn_arena arena;
} kbn_availability;

void kbn_availability_free(kbn_availability *availability);

/* What a query needs to know of the present, copied so that another thread can read it. */
typedef struct {
    int64_t wall_ms;
    kbn_buffer catalog; /* See catalog.h. */
    kbn_strings sites;  /* These are in the network now, in the order of strcmp(). */
} kbn_availability_snapshot;

/* Call this on the loop. The caller frees the result. */
kbn_availability_snapshot kbn_aggregator_snapshot_for_availability(kbn_aggregator *aggregator);
void kbn_availability_snapshot_free(kbn_availability_snapshot *snapshot);

/* Reads the disk, so call it on a worker thread. The result is what it would be if the links, metrics and
 * labels that `grant` hides had never existed. The caller frees it, also after a failure. */
bool kbn_aggregator_read_availability(kbn_aggregator *aggregator, const kbn_availability_snapshot *snapshot,
                                      const kbn_grant *grant, const kbn_availability_query *query,
                                      kbn_availability *availability, kbn_error *err);
