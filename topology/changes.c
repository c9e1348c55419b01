/* Finds what differs between two plans. Hops are stored by destination and reported by broker, so the
 * differences are first marked in a matrix of bits: reading the hops across would miss the cache at each one.
 */
#include <string.h>

#include "hops.h"

enum { WORD_BITS = 64 };

/* A node of either graph, with its number in each. */
typedef struct {
    const char *name;
    uint32_t before, after;
} pairing;

typedef struct {
    kbn_translation translation;
    KBN_ARRAY(pairing) nodes; /* The new graph's nodes in order, and then those that are gone. */
    uint32_t *index_of_old;
    size_t words;      /* The length of a row. */
    uint64_t *differs; /* Each node has a row, with a bit for each destination. */
    kbn_hop *carried, *none;
} comparison;

static void pair_nodes(comparison *c, const kbn_graph *old, const kbn_graph *graph) {
    c->nodes.items = kbn_alloc(graph->nodes.count + old->nodes.count, sizeof *c->nodes.items);
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        c->nodes.items[c->nodes.count++] =
            (pairing){.name = graph->nodes.items[i].name, .before = KBN_NO_NODE, .after = i};
    for (uint32_t i = 0; i < old->nodes.count; i++) {
        uint32_t index = c->translation.nodes[i];
        if (index == KBN_NO_NODE) {
            index = (uint32_t)c->nodes.count++;
            c->nodes.items[index] =
                (pairing){.name = old->nodes.items[i].name, .before = i, .after = KBN_NO_NODE};
        }
        c->nodes.items[index].before = i;
        c->index_of_old[i] = index;
    }
}

static void mark(comparison *c, size_t from, size_t to) {
    c->differs[from * c->words + to / WORD_BITS] |= (uint64_t)1 << to % WORD_BITS;
}

static void mark_tree(comparison *c, size_t index) {
    const kbn_translation *t = &c->translation;
    const kbn_senders *senders = &t->to->senders;
    pairing to = c->nodes.items[index];
    const kbn_hop *before = to.before == KBN_NO_NODE ? c->none : kbn_tree_of(t->from, to.before);
    const kbn_hop *after = to.after == KBN_NO_NODE ? c->none : kbn_tree_of(t->to, to.after);
    kbn_translate_tree(t, before, c->carried);
    if (memcmp(c->carried, after, senders->count * sizeof *after) != 0)
        for (size_t column = 0; column < senders->count; column++)
            if (c->carried[column] != after[column])
                mark(c, senders->nodes[column], index);
    /* A hop over an edge that is gone was carried over as none. */
    KBN_EACH (node, t->reshaped)
        if (kbn_routes_next(t->from, *node, to.before) && !kbn_translate_hop(t, before, *node))
            mark(c, c->index_of_old[*node], index);
}

static size_t list_changes(const comparison *c, size_t index, kbn_route_change *changes) {
    const pairing *from = &c->nodes.items[index];
    size_t count = 0;
    for (size_t word = 0; word < c->words; word++) {
        for (uint64_t bits = c->differs[index * c->words + word]; bits; bits &= bits - 1) {
            const pairing *to = &c->nodes.items[word * WORD_BITS + (size_t)__builtin_ctzll(bits)];
            changes[count++] =
                (kbn_route_change){.from = from->name,
                                   .to = to->name,
                                   .before = kbn_routes_next(c->translation.from, from->before, to->before),
                                   .after = kbn_routes_next(c->translation.to, from->after, to->after)};
        }
    }
    return count;
}

void kbn_routes_compare(const kbn_routes *previous, const kbn_routes *routes, kbn_route_change_visitor *visit,
                        void *context) {
    comparison c = {
        .translation = kbn_translation_new(previous, routes),
        .index_of_old = kbn_alloc(previous->graph.nodes.count, sizeof *c.index_of_old),
        .carried = kbn_alloc(routes->senders.count, sizeof *c.carried),
        .none = kbn_alloc(KBN_MAX(previous->senders.count, routes->senders.count), sizeof *c.none),
    };
    pair_nodes(&c, &previous->graph, &routes->graph);
    c.words = (c.nodes.count + WORD_BITS - 1) / WORD_BITS;
    c.differs = kbn_alloc(c.nodes.count * c.words, sizeof *c.differs);
    for (size_t index = 0; index < c.nodes.count; index++)
        mark_tree(&c, index);

    KBN_AUTO_FREE kbn_route_change *changes = kbn_alloc(c.nodes.count, sizeof *changes);
    for (size_t index = 0; index < c.nodes.count; index++) {
        size_t count = list_changes(&c, index, changes);
        if (count)
            visit(changes, count, context);
    }
    kbn_translation_free(&c.translation);
    free(c.nodes.items);
    free(c.index_of_old);
    free(c.differs);
    free(c.carried);
    free(c.none);
}
