/* flows.h: the flows that a reader sees, with what the routers that it sees have counted.
 *
 * An account that is limited to some brokers sees a flow that starts or ends at one of them, but none of its
 * other sites. The `topics` of another broker are that broker's own, and so are hidden. An account that is
 * limited to some metrics sees no flows. */
#pragma once

#include "health.h"
#include "kbn/model/flow_outcomes.h"
#include "kbn/model/router_status.h"

/* One end of a flow. */
typedef struct {
    KBN_ARRAY(const char *) names; /* It is empty if `is_all`. */
    bool is_all, has_hidden;
    const char *text; /* It says the same in a few words. */
} kbn_visible_sites;

typedef struct {
    const char *name;
    kbn_visible_sites from, to;
    kbn_strings topics, except;            /* These and the prefixes are as the file would have them. */
    const char *strip_prefix, *add_prefix; /* Each is NULL if it is not set. */
    kbn_flow_service service;
    int64_t counts[KBN_FLOW_COUNTER_COUNT]; /* They are since each router's start. */
    double rates[KBN_FLOW_COUNTER_COUNT];
    bool has_rate[KBN_FLOW_COUNTER_COUNT]; /* It is false unless a router that would count it has a rate. */
    kbn_health health;
    const char *trouble; /* It is NULL if all is well. */
} kbn_visible_flow;

/* Unlike the reader's other results, these are copies, and everything in them lives in the arena. */
typedef struct {
    kbn_visible_flow *items;
    size_t count, capacity;
    kbn_arena arena;
} kbn_visible_flows;

/* Returns whether the functions below are quick enough for the event loop. */
bool kbn_reader_flows_are_quick(const kbn_reader *reader);
/* Returns the flows in the file's order. With a broker, it returns those that start or end there, with the
 * counts of that broker's router alone. The caller frees them. */
kbn_visible_flows kbn_reader_flows(const kbn_reader *reader, const char *broker);
void kbn_visible_flows_free(kbn_visible_flows *flows);
/* Returns whether the reader sees any flow that starts or ends at that broker. */
bool kbn_reader_has_flows(const kbn_reader *reader, const char *broker);
/* Returns whether the reader may see a flow that one of its routers has reported. */
bool kbn_reader_sees_flow(const kbn_reader *reader, const char *name);

/* Says where a message would go among the reader's brokers. Each of the three texts may be NULL. The caller
 * frees `deliveries`, even after a failure. */
bool kbn_reader_find_deliveries(const kbn_reader *reader, const char *from, const char *to, const char *topic,
                                kbn_flow_outcomes *deliveries, kbn_error *err);
