/* timeline.h: events in words, for the timeline and for the marks on charts. */
#pragma once

#include "page.h"
#include "range.h"
#include "reader/events.h"

typedef struct {
    int64_t wall_ms;
    const char *type; /* It is a firing alert's severity, "resolved", "reroute" or "action". */
    kbn_link_key subject;
    const char *what, *why;
} kbn_timeline_entry;

/* Set the first four fields, and zero the others. */
typedef struct {
    const kbn_panel *panel;
    kbn_range range;
    size_t limit;
    bool brief; /* A reroute names only its first few changes. */
    bool cut;   /* There may be older events than those found. */
    size_t bytes;
    KBN_ARRAY(kbn_timeline_entry) found; /* The newest comes first. */
    kbn_arena arena;
    kbn_buffer words; /* Each event is put into words here. */
    kbn_event_search search;
    /* Unless they are empty, only these alerts are wanted, and the other events of these sites from that time
     * on. */
    kbn_table alerts, sites;
    int64_t incident_wall_ms;
} kbn_timeline;

/* These find the events that the panel's options broker, from, to, name and type select. The first searches
 * in memory, on the loop. The second goes on from there on the disk, so call it on a worker thread. */
void kbn_timeline_read_recent(kbn_timeline *timeline);
bool kbn_timeline_read_rest(kbn_timeline *timeline, kbn_error *err);
void kbn_timeline_free(kbn_timeline *timeline);
