/* happening.h: one node of the stream that patterns read, as values, as bytes and as triples. */
#pragma once

#include "kbn/aggregator/network.h"
#include "patterns/vocabulary.h"

/* The classes of kbn.ttl that the stream states. The first are in the order of kbn_link_state. */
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
    kbn_metric_set reads; /* beside what an alert's rule or a route reads */
} kbn_change_class;
extern const kbn_change_class kbn_change_classes[KBN_CHANGE_KIND_COUNT];

/* It borrows its strings. */
typedef struct {
    kbn_change_kind kind;
    int64_t time_ms;
    uint64_t number;
    kbn_link_key subject; /* as an alert's */
    size_t links_in;      /* of the broker at a link's far end */
    bool follows_cost;    /* an action can bring it about */
    kbn_milli value, baseline;
    /* Of an alert: */
    const char *rule;
    kbn_severity severity;
    kbn_uuid alert;
    /* Of a reroute: */
    const char *destination, *old_next, *next;
} kbn_change_event;

void kbn_change_event_encode(const kbn_change_event *change, kbn_buffer *out);
/* Takes the next off `in`. False at its end. */
bool kbn_change_event_next(kbn_cursor *in, kbn_change_event *change);

/* Zeroed means none. */
typedef struct {
    KBN_ARRAY(kbn_stream_triple) triples;
    kbn_arena arena;
} kbn_triple_batch;

void kbn_change_event_to_triples(const kbn_change_event *change, kbn_triple_batch *statements); /* Appends. */
void kbn_triple_batch_free(kbn_triple_batch *statements); /* Leaves none. */
