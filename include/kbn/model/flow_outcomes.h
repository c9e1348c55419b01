/* flow_outcomes.h: answers "where would this go, and why not?" from a mesh file, for `kbnctl flows` and the
 * portal. */
#pragma once

#include "kbn/model/flow.h"

typedef struct {
    const kbn_mesh_broker *from, *to; /* NULL means every site. */
    const char *topic;                /* NULL asks for the flows' filters. */
    /* With a list, the answer tells only of those sites, and so gives neither paths nor other flows' names.
     */
    const kbn_strings *only_sites;
} kbn_flow_question;

/* Each text but `from` and `to` may be NULL. It is delivered unless it has a `why_not`. */
typedef struct {
    const char *from, *to, *topic, *except, *arrives_as;
    const char *flow; /* It lists the flows' names. */
    const char *priority, *max_age, *via, *why_not;
} kbn_flow_outcome;

enum { KBN_MAX_FLOW_OUTCOMES = 100000 };

/* A zeroed one is empty. It borrows from the mesh and the question. */
typedef struct {
    kbn_flow_outcome *items;
    size_t count, capacity;
    kbn_arena arena;
} kbn_flow_outcomes;

/* Fails for a topic that cannot be published, and for an answer of more than KBN_MAX_FLOW_OUTCOMES. The
 * caller frees `deliveries` either way. */
bool kbn_flow_outcomes_find(const kbn_mesh *mesh, kbn_flow_question question, kbn_flow_outcomes *deliveries,
                            kbn_error *err);
void kbn_flow_outcomes_free(kbn_flow_outcomes *deliveries);
