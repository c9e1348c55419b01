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
    KBN_HAPPENING_KIND_COUNT
} kbn_happening_kind;

typedef unsigned kbn_happening_kinds;
#define KBN_HAPPENING_BIT(kind) (1U << (kind))

typedef struct {
    const char *class_iri;
    kbn_metric_set reads; /* beside what an alert's rule or a route reads */
} kbn_happening_info;
extern const kbn_happening_info kbn_happenings[KBN_HAPPENING_KIND_COUNT];

/* It borrows its strings. */
typedef struct {
    kbn_happening_kind kind;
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
} kbn_happening;

void kbn_happening_encode(const kbn_happening *happening, kbn_buffer *out);
/* Takes the next off `in`. False at its end. */
bool kbn_happening_next(kbn_cursor *in, kbn_happening *happening);

/* Zeroed means none. */
typedef struct {
    KBN_ARRAY(kbn_stream_triple) triples;
    kbn_arena arena;
} kbn_statements;

void kbn_happening_state(const kbn_happening *happening, kbn_statements *statements); /* Appends. */
void kbn_statements_free(kbn_statements *statements);                                 /* Leaves none. */
