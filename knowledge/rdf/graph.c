/* A graph as a set of triples, with its prefixes. */
#include <string.h>

#include "kbn/knowledge/rdf.h"

kbn_rdf_graph kbn_rdf_graph_make(void) {
    return (kbn_rdf_graph){.terms = kbn_rdf_terms_make()};
}

void kbn_rdf_graph_free(kbn_rdf_graph *graph) {
    kbn_rdf_terms_free(&graph->terms);
    free(graph->slots);
    kbn_lexicon_free(&graph->prefixes);
    free(graph->triples.items);
    free(graph->spaces.items);
}

static size_t home_of(const kbn_rdf_graph *graph, kbn_triple triple) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)triple.subject << 32 | triple.object) * odd + triple.predicate;
    return ((hash ^ hash >> 32) * odd >> 32) & (graph->slot_count - 1);
}

void kbn_rdf_graph_prefetch(const kbn_rdf_graph *graph, kbn_triple triple) {
    if (graph->slots)
        __builtin_prefetch(&graph->slots[home_of(graph, triple)]);
}

/* Returns the triple's slot, or the empty one where it would go. Reasoning spends most of its time here, and
 * a lexicon would miss the cache three times where this misses it once. */
static kbn_triple *slot_of(const kbn_rdf_graph *graph, kbn_triple triple) {
    for (size_t at = home_of(graph, triple);; at++) {
        kbn_triple *slot = &graph->slots[at & (graph->slot_count - 1)];
        if (!slot->predicate || memcmp(slot, &triple, sizeof triple) == 0)
            return slot;
    }
}

void kbn_rdf_graph_truncate(kbn_rdf_graph *graph, size_t count) {
    graph->triples.count = count;
    for (graph->slot_count = 16; graph->slot_count <= 2 * count;)
        graph->slot_count *= 2;
    free(graph->slots);
    graph->slots = kbn_alloc(graph->slot_count, sizeof *graph->slots);
    for (size_t i = 0; i < count; i++) {
        kbn_rdf_graph_prefetch(graph, graph->triples.items[KBN_MIN(i + KBN_TRIPLES_AHEAD, count - 1)]);
        *slot_of(graph, graph->triples.items[i]) = graph->triples.items[i];
    }
}

bool kbn_rdf_graph_add(kbn_rdf_graph *graph, kbn_triple triple, kbn_error *err) {
    if (2 * graph->triples.count >= graph->slot_count)
        kbn_rdf_graph_truncate(graph, graph->triples.count);
    kbn_triple *slot = slot_of(graph, triple);
    if (slot->predicate)
        return true;
    if (graph->triples.count == KBN_MAX_TRIPLES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "there are more triples than the limit of %d",
                           KBN_MAX_TRIPLES);
    *slot = triple;
    KBN_APPEND(graph->triples, triple);
    return true;
}

void kbn_rdf_graph_declare(kbn_rdf_graph *graph, const char *prefix, const char *iri) {
    if (kbn_lexicon_add(&graph->prefixes, prefix, strlen(prefix)) > graph->spaces.count)
        KBN_APPEND(graph->spaces, kbn_rdf_iri(&graph->terms, iri));
}

const char *kbn_rdf_graph_space(const kbn_rdf_graph *graph, const char *prefix, size_t length) {
    uint32_t number = graph ? kbn_lexicon_find(&graph->prefixes, prefix, length) : 0;
    return number ? kbn_rdf_term_of(&graph->terms, graph->spaces.items[number - 1]).text : NULL;
}
