/* evidence.h: the circuits that are in trouble, and everything that they share.
 *
 * A circuit is a link together with its way back. A suspect is a site, a hop or a provider that a troubled
 * circuit depends on, or the circuit itself. Each suspect counts the links that speak against it and for it.
 */
#pragma once

#include "kbn/aggregator/incidents.h"

typedef struct kbn_suspect kbn_suspect;

typedef struct {
    const kbn_link *links[2]; /* The second is NULL if there is no way back. */
    bool is_troubled[2];
    bool is_outage;
    bool is_new; /* It has trouble that no incident has settled on. Only such circuits need a cause. */
    int64_t since_wall_ms; /* The new trouble began then. */
    size_t cover_count;    /* So many chosen suspects include it. */
    kbn_suspect *blamed;
} kbn_circuit;

struct kbn_suspect {
    kbn_cause cause;
    const kbn_broker *site;            /* This is NULL unless it is a site or a broker. */
    KBN_ARRAY(kbn_circuit *) circuits; /* These are the new circuits that depend on it. */
    size_t troubled_circuits;          /* This includes those that are not new. */
    size_t bad_links, good_links;
    bool is_marked; /* A traceroute found this hop to be the first bad one. */
    bool passes_on; /* A traceroute found the fault beyond this hop. */
    /* The diagnosis works with these. */
    bool is_chosen;
    size_t uncovered, blame_count, tally;
};

typedef struct {
    KBN_ARRAY(kbn_circuit *) circuits;
    KBN_ARRAY(kbn_suspect *) suspects;
    kbn_table circuits_by_link, sites, providers, hops;
    kbn_arena arena;
} kbn_evidence;

/* Notes that a link is in trouble. The evidence starts zeroed, and borrows the network. */
void kbn_evidence_add(kbn_evidence *evidence, const kbn_network *network, const kbn_link *link,
                      kbn_symptom symptom, int64_t since_wall_ms, bool is_new);
/* Finds the suspects of the new circuits, and counts their links. Its time grows with the network.
 * The causes borrow from the network, and from `names`. */
void kbn_evidence_weigh(kbn_evidence *evidence, const kbn_network *network, kbn_arena *names);
/* Adds the circuit itself as a suspect. */
KBN_NONNULL kbn_suspect *kbn_evidence_suspect_circuit(kbn_evidence *evidence, kbn_circuit *circuit);
/* Returns NULL if the link's circuit is not in trouble. */
kbn_circuit *kbn_evidence_circuit(const kbn_evidence *evidence, const kbn_link *link);
void kbn_evidence_free(kbn_evidence *evidence);

/* Returns whether the link depends on the cause. */
bool kbn_link_depends_on(const kbn_network *network, const kbn_link *link, const kbn_cause *cause);
/* Returns the link's label.provider, or else that of its way back. It is NULL if neither has one. */
const char *kbn_link_provider(const kbn_network *network, const kbn_link *link);
