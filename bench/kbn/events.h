/* events.h: a scenario's subscriptions and publications, as one run of events in time. */
#pragma once

#include "kbn/base/heap.h"
#include "kbn/base/random.h"
#include "kbn/knowledge/filter.h"
#include "vocabulary.h"

typedef struct {
    uint32_t site;
    char *text;
    kbn_filter *filter;
    bool active;
} kbn_bench_subscriber;

typedef struct {
    const kbn_scenario *scenario;
    const kbn_vocabulary *vocabulary;
    KBN_ARRAY(kbn_bench_subscriber) subscribers;
    KBN_ARRAY(uint32_t) publishers;
    KBN_ARRAY(kbn_field_type) attributes;
    kbn_heap due; /* Keys are in microseconds. A value is a subscriber's index, or marks a publication. */
    kbn_random random;
    kbn_buffer payload;
    size_t published;
} kbn_bench_traffic;

typedef struct {
    double time_s;
    const kbn_bench_subscriber *switched; /* This subscriber started or stopped. A publication has NULL. */
    uint32_t origin;
    const kbn_buffer *payload; /* The JSON has its number in "n", and is valid until the next event. */
} kbn_bench_traffic_event;

kbn_bench_traffic kbn_bench_traffic_make(const kbn_scenario *scenario, const kbn_vocabulary *vocabulary,
                                         size_t sites);
kbn_bench_traffic_event kbn_bench_traffic_next(kbn_bench_traffic *traffic);
void kbn_bench_traffic_free(kbn_bench_traffic *traffic);
