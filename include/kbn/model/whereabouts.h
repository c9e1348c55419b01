/* whereabouts.h: where a site's messages are: in a queue, among the dead letters, or on the path that a
 * tracer has taken. A router's status carries all three.
 *
 *   <queue to="oslo" messages="500" bytes="21000" oldest_s="41" state="no-route"/>
 *   <dead-letter-group origin="oslo" count="3" first="TIME" last="TIME" topic="x" cause="Not authorized"/>
 *   <trace to="oslo" time="TIME" priority="normal" routed="true" round_trip_ms="31">
 *     <hop site="dublin" outcome="passed" wait_ms="0" delay_ms="12.5"/><hop site="oslo" outcome="arrived"/>
 *   </trace> */
#pragma once

#include "kbn/model/document.h"
#include "kbn/model/flow.h"

/* A status names no more destinations than this, and sums the rest in one further queue. */
enum { KBN_MAX_NAMED_QUEUES = 256 };
/* The same for the groups of dead letters. */
enum { KBN_MAX_NAMED_LETTER_GROUPS = 8 };
enum { KBN_MAX_TRACES = 4, KBN_MAX_TRACE_HOPS = 64, KBN_TRACE_PATIENCE_MS = 10000 };

typedef enum {
    KBN_QUEUE_SENDING,
    KBN_QUEUE_NO_ROUTE,
    KBN_QUEUE_METERED,
    KBN_QUEUE_BROKER_DOWN,
    KBN_QUEUE_NO_ANSWER,
    KBN_QUEUE_OTHER_FLOWS,
    KBN_QUEUE_STATE_COUNT
} kbn_queue_state;

/* The messages that their final destination has yet to acknowledge. */
typedef struct {
    const char *to; /* NULL stands for all destinations that are not named. It has no state. */
    int64_t messages, bytes, oldest_s;
    kbn_queue_state state;
} kbn_queue_status;

/* The dead letters of one origin and cause. The texts are NULL in the group of all that are not named. */
typedef struct {
    const char *origin, *cause;
    const char *topic; /* of the latest */
    int64_t count, first_wall_ms, last_wall_ms;
} kbn_letter_group;

/* What a router has done with a tracer. Outcomes are sent by number. */
typedef enum {
    KBN_TRACER_UNHEARD, /* That router has not answered. */
    KBN_TRACER_PASSED,
    KBN_TRACER_ARRIVED,
    KBN_TRACER_BROKER_DOWN,
    KBN_TRACER_LINK_DOWN,
    KBN_TRACER_LINK_FULL,
    KBN_TRACER_METERED,
    KBN_TRACER_NO_TRANSIT,
    KBN_TRACER_NO_FLOW,
    KBN_TRACER_WATCH_ONLY,
    KBN_TRACER_OUTCOME_COUNT
} kbn_tracer_outcome;

typedef struct {
    const char *site;
    kbn_tracer_outcome outcome;
    /* These two are known only if it has passed the tracer on. */
    int64_t wait_ms;    /* in that router's queue for the next link */
    kbn_milli delay_ms; /* half of that link's round trip */
} kbn_trace_hop;

/* Its hops go from the origin to the destination, so it has at least two. */
typedef struct {
    int64_t wall_ms;
    kbn_priority priority;
    bool is_routed; /* If not, there was no route, and the tracer took the mesh file's shortest path. */
    int64_t round_trip_ms; /* It is known only if the destination has answered. */
    const kbn_trace_hop *hops;
    size_t hop_count;
} kbn_trace;

/* Zeroed means empty. It owns its three arrays, and borrows all that their items point to. */
typedef struct {
    KBN_ARRAY(kbn_queue_status) queues; /* the oldest first */
    KBN_ARRAY(kbn_letter_group) dead_letters;
    KBN_ARRAY(kbn_trace) traces; /* the latest first */
} kbn_whereabouts;

void kbn_whereabouts_free(kbn_whereabouts *all);
/* Keeps the first `most` queues, and sums the others in one without a name. */
void kbn_whereabouts_limit_queues(kbn_whereabouts *all, size_t most);
/* Each adds `part` to `sum`. */
void kbn_queue_status_add(kbn_queue_status *sum, const kbn_queue_status *part);
void kbn_letter_group_add(kbn_letter_group *sum, const kbn_letter_group *part);

/* Says why the messages wait. It returns NULL for a queue without a name. */
const char *kbn_queue_explain(const kbn_queue_status *queue);
bool kbn_trace_has_arrived(const kbn_trace *trace);
/* Says in a sentence how far the tracer has come, and why no further. The caller frees it. */
KBN_NONNULL char *kbn_trace_explain(const kbn_trace *trace);

/* These three add attributes, and a trace's hops, to `element`. */
void kbn_queue_describe(const kbn_queue_status *queue, xmlNode *element);
void kbn_letter_group_describe(const kbn_letter_group *group, xmlNode *element);
void kbn_trace_describe(const kbn_trace *trace, xmlNode *element);
/* Appends a child for each item. */
void kbn_whereabouts_describe(const kbn_whereabouts *all, xmlNode *parent);
/* Appends the item that `element` describes, and ignores any other element. What the item points to goes into
 * `arena`. */
bool kbn_whereabouts_read(const xmlNode *element, kbn_whereabouts *all, kbn_arena *arena, kbn_error *err);
