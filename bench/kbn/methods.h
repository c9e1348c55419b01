/* methods.h: the ways of carrying a message to the sites that want it, and what each has cost. */
#pragma once

#include "tables.h"

typedef struct {
    kbn_routes *routes;
    kbn_channel_plan plan;
    kbn_dispatcher **dispatchers;    /* by origin, each made when it first sends */
    kbn_filter_numbers *channels_of; /* by subscriber's position */
} kbn_way_set;

typedef enum {
    KBN_BY_ROUTES,
    KBN_BY_SPANNING_TREE,
    KBN_BY_INCREMENTAL,
    KBN_BY_CENTRAL,
    KBN_WAY_SETS
} kbn_ways;

typedef struct {
    kbn_bench_tables *tables;
    kbn_way_set ways[KBN_WAY_SETS];
    /* The message in hand: */
    uint32_t origin;
    const kbn_buffer *payload;
    kbn_milli *arrivals; /* by site: when it first gets there, or -1 */
    kbn_milli *delays;   /* by site: along the tree in hand */
    /* What the method in hand has spent on it: */
    size_t crossings;
    kbn_milli cost;
} kbn_carrier;

typedef struct {
    const char *name;
    kbn_ways ways;
    void (*carry)(kbn_carrier *carrier, kbn_way_set *ways);
    /* The filters that a broker which decides must hold. */
    double (*table_size)(const kbn_carrier *carrier, const kbn_way_set *ways);
} kbn_method;

enum { KBN_METHODS = 7, KBN_BASELINE_METHOD = 1 };
extern const kbn_method kbn_methods[KBN_METHODS];

/* Takes over the plan. */
void kbn_way_set_replan(kbn_way_set *ways, const kbn_bench_tables *tables, kbn_channel_plan plan);
void kbn_way_set_free(kbn_way_set *ways, const kbn_bench_tables *tables);
