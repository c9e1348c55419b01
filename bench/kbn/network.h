/* network.h: the brokers and links of a scenario. An edge's cost is its round trip. */
#pragma once

#include "kbn/topology/graph.h"
#include "scenario.h"

bool kbn_network_make(const kbn_scenario *scenario, kbn_graph *graph, kbn_error *err);
/* Returns the same nodes with only the links of the minimum spanning tree, which is the cheapest single
 * tree. */
kbn_graph kbn_network_span(const kbn_graph *graph);
