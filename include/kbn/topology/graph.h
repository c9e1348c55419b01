/* graph.h: the weighted broker map at one moment. Build it, seal it, and then only read it. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/table.h"
#include "kbn/model/link.h"

enum { KBN_MAX_BROKERS = 16384 };
#define KBN_NO_NODE UINT32_MAX

/* What crossing a link, or passing through a broker, weighs. */
typedef struct {
    kbn_milli cost; /* in ms of round trip */
    bool avoided;   /* used only where nothing else reaches */
} kbn_weight;

typedef struct {
    uint32_t from, to;
    kbn_weight weight;
    kbn_uuid id;
    const char *name; /* of a parallel link, or NULL */
} kbn_edge;

typedef struct {
    const char *name;
    kbn_weight transit; /* paid by routes that pass through, not by those that start or end here */
    bool no_transit;
    bool jolted; /* since the last plan, its transit or an edge's weight has changed by more than drift */
    uint32_t first_edge, edge_count; /* its outgoing edges, once sealed */
} kbn_node;

/* An operator's wish that `from` send to `to` through the neighbour `next`. */
typedef struct {
    uint32_t from, to, next;
} kbn_pin;

/* Zeroed means empty. */
typedef struct {
    KBN_ARRAY(kbn_node) nodes;
    KBN_ARRAY(kbn_edge) edges;
    KBN_ARRAY(kbn_pin) pins;
    double margin;        /* the share of its cost that a route must gain before its next hop moves */
    kbn_milli least_gain; /* where that share is less */
    kbn_table index_by_name;
    kbn_arena arena;
} kbn_graph;

/* What a route of this cost must gain before its next hop moves. */
static inline kbn_milli kbn_graph_margin(const kbn_graph *graph, kbn_milli cost) {
    kbn_milli share = (kbn_milli)((double)cost * graph->margin), least = KBN_MIN(cost, graph->least_gain);
    return KBN_MAX(share, least);
}

/* Returns the node of that name, which it adds if need be. */
uint32_t kbn_graph_add_node(kbn_graph *graph, const char *name);
void kbn_graph_add_edge(kbn_graph *graph, kbn_edge edge); /* Copies the name. */
/* Groups the edges by their start. */
void kbn_graph_seal(kbn_graph *graph);
kbn_graph kbn_graph_copy(const kbn_graph *graph); /* Sealed. */
void kbn_graph_free(kbn_graph *graph);

uint32_t kbn_graph_find_node(const kbn_graph *graph, const char *name); /* Or KBN_NO_NODE. */
const kbn_edge *kbn_graph_find_edge(const kbn_graph *graph, uint32_t from, kbn_uuid id);
kbn_link_key kbn_graph_edge_key(const kbn_graph *graph, const kbn_edge *edge);
