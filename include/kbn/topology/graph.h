/* graph.h: the weighted broker map at one moment. Build it, seal it, and then only read it. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/table.h"
#include "kbn/model/link.h"

enum { KBN_MAX_BROKERS = 16384 };
#define KBN_NO_NODE UINT32_MAX

/* What crossing a link, or passing through a broker, weighs. */
typedef struct {
    kbn_milli cost; /* It is in ms of round trip. */
    bool avoided;   /* It is used only where nothing else reaches. */
} kbn_weight;

typedef struct {
    uint32_t from, to;
    kbn_weight weight;
    kbn_uuid id;
    const char *name; /* Only a parallel link has a name. Otherwise it is NULL. */
    /* The cost may be wrong by this much. A path is as uncertain as its most uncertain edge, and a next hop
     * moves only for a gain beyond the margin and the uncertainty of both paths. */
    kbn_milli uncertainty;
    bool is_full; /* Its weight includes the price of having no room. Planning does not read this. */
} kbn_edge;

typedef struct {
    const char *name;
    kbn_weight transit; /* Routes that pass through pay this, but not those that start or end here. */
    bool no_transit;
    bool cost_jumped; /* Since the last plan, its transit or an edge's weight has changed by more than drift.
                       */
    uint32_t first_edge, edge_count; /* These are its outgoing edges, once the graph is sealed. */
} kbn_node;

/* An operator's order that `from` send to `to` through the neighbour `next`. */
typedef struct {
    uint32_t from, to, next;
} kbn_pin;

/* A zeroed graph is empty. */
typedef struct {
    KBN_ARRAY(kbn_node) nodes;
    KBN_ARRAY(kbn_edge) edges;
    KBN_ARRAY(kbn_pin) pins;
    double margin;        /* A route must gain this share of its cost before its next hop moves. */
    kbn_milli least_gain; /* It must gain this much where that share is less. */
    kbn_table index_by_name;
    kbn_arena arena;
} kbn_graph;

/* Returns what a route of this cost must gain before its next hop moves, if no edge is uncertain. */
static inline kbn_milli kbn_graph_margin(const kbn_graph *graph, kbn_milli cost) {
    kbn_milli share = (kbn_milli)((double)cost * graph->margin), least = KBN_MIN(cost, graph->least_gain);
    return KBN_MAX(share, least);
}

/* Returns the node of that name, which it adds if need be. */
uint32_t kbn_graph_add_node(kbn_graph *graph, const char *name);
void kbn_graph_add_edge(kbn_graph *graph, kbn_edge edge); /* Copies the name. */
/* Groups the edges by their start. */
void kbn_graph_seal(kbn_graph *graph);
kbn_graph kbn_graph_copy(const kbn_graph *graph); /* The copy is sealed. */
void kbn_graph_free(kbn_graph *graph);

/* These return KBN_NO_NODE and NULL if there is none. */
uint32_t kbn_graph_find_node(const kbn_graph *graph, const char *name);
const kbn_edge *kbn_graph_find_edge(const kbn_graph *graph, uint32_t from, kbn_uuid id);
kbn_link_key kbn_graph_edge_key(const kbn_graph *graph, const kbn_edge *edge);
