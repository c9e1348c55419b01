/* payloads.h: a message as the triples of one event. A payload of Turtle or N-Triples is read as it is, and
 * one of JSON through the mesh file's [mapping] for its topic. docs/subscription-queries.md has the rules. */
#pragma once

#include "kbn/knowledge/content.h"
#include "kbn/knowledge/stream.h"

enum { KBN_MAX_EVENT_PAYLOAD = 1 << 20, KBN_MAX_EVENT_TRIPLES = 10000, KBN_MAX_EVENT_TEXT = 4 << 20 };

typedef struct kbn_payloads kbn_payloads;

/* Borrows the mesh and the ontology, which must have kept its graph. What is wrong with a mapping is added to
 * `problems`, and that part is left out. */
KBN_NONNULL kbn_payloads *kbn_payloads_new(const kbn_mesh *mesh, const kbn_ontology *ontology,
                                           kbn_problems *problems);
void kbn_payloads_free(kbn_payloads *reader); /* Accepts NULL. */

/* Returns whether some message under `topic_filter` may state its own time. */
bool kbn_payloads_are_timed(const kbn_payloads *reader, const char *topic_filter);

/* Adds the IRIs that the mappings write out in full. */
void kbn_payloads_list_iris(const kbn_payloads *reader, kbn_strings *iris);

typedef struct {
    const char *topic;
    const void *bytes;
    size_t size;
    const kbn_content *content; /* It holds the same message, and is from kbn_content_new_exact(). */
} kbn_payload;

/* An event lasts until the next read. */
typedef struct {
    const kbn_stream_triple *triples;
    size_t count;
    int64_t time_ms; /* It counts from 1970, and is -1 if the message states no time. */
} kbn_payload_event;

/* Turns a message into an event, with all of its triples or none. `blanks` counts the blank nodes of a
 * stream, so that no two messages share one. */
bool kbn_payloads_read(kbn_payloads *reader, const kbn_payload *payload, uint64_t *blanks,
                       kbn_payload_event *event, kbn_error *err);
