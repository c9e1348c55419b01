/* change_event.h: one event of the stream that patterns read, as a struct, as bytes and as triples. */
#pragma once

#include "kbn/aggregator/network.h"
#include "patterns/vocabulary.h"

/* These are the classes of kbn.ttl that occur in the stream. The first three are in the order of
 * kbn_link_state. */
typedef enum {
    KBN_LINK_CAME_UP,
    KBN_LINK_WENT_DOWN,
    KBN_LINK_WENT_UNKNOWN,
    KBN_DELAY_ROSE,
    KBN_DELAY_FELL,
    KBN_LOSS_BEGAN,
    KBN_LOSS_ENDED,
    KBN_BROKER_FELL_SILENT,
    KBN_BROKER_RETURNED,
    KBN_ALERT_FIRED,
    KBN_ALERT_RESOLVED,
    KBN_ALERT_FIRING,
    KBN_REROUTED,
    KBN_CHANGE_KIND_COUNT
} kbn_change_kind;

typedef unsigned kbn_change_kinds;
#define KBN_CHANGE_BIT(kind) (1U << (kind))

typedef struct {
    const char *class_iri;
    /* The event shows these metrics, besides those that an alert's rule or a route reads. */
    kbn_metric_set reads;
} kbn_change_class;
extern const kbn_change_class kbn_change_classes[KBN_CHANGE_KIND_COUNT];

/* A change event borrows its strings. */
typedef struct {
    kbn_change_kind kind;
    int64_t time_ms;
    uint64_t number;
    kbn_link_key subject; /* This is a link, a broker or nothing, like an alert's subject. */
    size_t links_in;      /* The broker at a link's far end has this many inbound links. */
    /* A rule's action can cause the event, so a pattern with an action must not read it. */
    bool follows_cost;
    kbn_milli value, baseline;
    /* These are set for an alert. */
    const char *rule;
    kbn_severity severity;
    kbn_uuid alert;
    /* These are set for a reroute. */
    const char *destination, *old_next, *next;
} kbn_change_event;

void kbn_change_event_encode(const kbn_change_event *change, kbn_buffer *out);
/* Decodes the next event of `in`. Returns false at its end. */
bool kbn_change_event_next(kbn_cursor *in, kbn_change_event *change);

/* A batch owns its triples' strings. A zeroed batch is empty. */
typedef struct {
    KBN_ARRAY(kbn_stream_triple) triples;
    kbn_arena arena;
} kbn_triple_batch;

/* Appends the triples that describe the event. */
void kbn_change_event_to_triples(const kbn_change_event *change, kbn_triple_batch *batch);
/* Frees the triples, and leaves the batch empty. */
void kbn_triple_batch_free(kbn_triple_batch *batch);
