/* agenda.h: the simulation's clock, and what is to happen at each site. */
#pragma once

#include "kbn/base/heap.h"

enum { MAX_SITES = 7 };

typedef struct agenda_event agenda_event;
struct agenda_event {
    void (*happen)(const agenda_event *event);
    int site; /* It waits while this site is stalled. */
    void *subject;
    uint64_t number;
    void *bytes; /* The agenda frees these. */
    size_t size;
};

typedef struct {
    int64_t now_ms;
    int64_t stalled_until_ms[MAX_SITES];
    kbn_heap order;
    KBN_ARRAY(agenda_event) events;
} agenda;

/* Events of one time happen in the order in which they were added. */
void agenda_add(agenda *all, int64_t at_ms, agenda_event event);
void agenda_run(agenda *all, int64_t duration_ms);
void agenda_free(agenda *all);
