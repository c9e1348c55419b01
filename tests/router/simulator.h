/* simulator.h: the simulation's clock, and what is to happen at each site. */
#pragma once

#include "kbn/base/heap.h"

enum { MAX_SITES = 7 };

typedef struct simulator_event simulator_event;
struct simulator_event {
    void (*happen)(const simulator_event *event);
    int site; /* It waits while this site is stalled. */
    void *subject;
    uint64_t number;
    void *bytes; /* The simulator frees these. */
    size_t size;
};

typedef struct {
    int64_t now_ms;
    int64_t stalled_until_ms[MAX_SITES];
    kbn_heap order;
    KBN_ARRAY(simulator_event) events;
} simulator;

/* Events of one time happen in the order in which they were added. */
void simulator_add(simulator *all, int64_t at_ms, simulator_event event);
void simulator_run(simulator *all, int64_t duration_ms);
void simulator_free(simulator *all);
