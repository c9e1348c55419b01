/* methods.h: the methods of carrying a message to the sites that want it, and what each costs. */
#pragma once

#include "tables.h"

/* The routes and channels that a method forwards along. */
typedef struct {
    kbn_routes *routes;
    kbn_channel_plan plan;
    kbn_dispatcher **dispatchers;    /* Each origin gets one when it first sends. */
    kbn_filter_numbers *channels_of; /* It is indexed by subscriber. */
} kbn_forwarding;

typedef enum {
    KBN_BY_ROUTES,
    KBN_BY_SPANNING_TREE,
    KBN_BY_INCREMENTAL,
    KBN_BY_CENTRAL,
    KBN_FORWARDING_KINDS
} kbn_forwarding_kind;

typedef struct {
    kbn_bench_tables *tables;
    kbn_forwarding forwarding[KBN_FORWARDING_KINDS];
    /* These fields describe the current message. */
    uint32_t origin;
    const kbn_buffer *payload;
    kbn_milli *arrivals; /* Each site has the time of its first copy, or -1. */
    kbn_milli *delays;   /* Each site has its delay along the current tree. */
    /* The current method has spent this much on the message. */
    size_t crossings;
    kbn_milli cost;
} kbn_carrier;

typedef struct {
    const char *name;
    kbn_forwarding_kind forwarding;
    void (*carry)(kbn_carrier *carrier, kbn_forwarding *forwarding);
    /* Returns the number of filters that a broker must hold to decide where a message goes. */
    double (*table_size)(const kbn_carrier *carrier, const kbn_forwarding *forwarding);
} kbn_method;

enum { KBN_METHODS = 7, KBN_BASELINE_METHOD = 1 };
extern const kbn_method kbn_methods[KBN_METHODS];

/* Replaces the channels with `plan`, and takes ownership of it. */
void kbn_forwarding_replan(kbn_forwarding *forwarding, const kbn_bench_tables *tables, kbn_channel_plan plan);
void kbn_forwarding_free(kbn_forwarding *forwarding, const kbn_bench_tables *tables);
