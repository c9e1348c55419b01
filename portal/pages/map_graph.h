/* map_graph.h: the brokers and links that one reader's map shows, and their positions on the canvas. */
#pragma once

#include "layout.h"
#include "page.h"

/* A network beyond these is shown as the surroundings of one broker, or of one route. */
enum { KBN_MAX_MAP_BROKERS = 300, KBN_MAX_MAP_LINKS = 900 };

typedef struct {
    const char *name;
    const kbn_visible_broker *broker; /* It is NULL for a hidden broker at the far end of a link. */
    bool on_route;
} kbn_map_graph_node;

typedef struct {
    const kbn_visible_link *link;
    bool on_route;
} kbn_map_graph_link;

typedef struct {
    KBN_ARRAY(kbn_map_graph_node) nodes;
    KBN_ARRAY(kbn_map_graph_link) links;
    kbn_link_ends *ends;  /* There is one for each link. */
    kbn_point *positions; /* There is one for each node. */
    kbn_point size;
    const char *around; /* The broker whose surroundings are shown, or NULL for the whole network. */
} kbn_map_graph;

/* Reads the options from, to, channel and around. The graph starts zeroed, and the caller frees it, also
 * after a failure. */
bool kbn_map_graph_build(const kbn_panel *panel, kbn_map_graph *graph, kbn_error *err);
void kbn_map_graph_free(kbn_map_graph *graph);
