/* paths.h: the cheapest paths from one broker, by any weights. */
#pragma once

#include "kbn/topology/graph.h"

#define KBN_NO_EDGE UINT32_MAX
#define KBN_FAR (INT64_C(1) << 62)

/* Runs Dijkstra's algorithm. There is a weight for each edge, with KBN_FAR for one that may not be used. It
 * fills in each node's distance or KBN_FAR, and the edge that leads to it or KBN_NO_EDGE. */
void kbn_paths_find(const kbn_graph *graph, const kbn_milli *weights, uint32_t source, kbn_milli *distances,
                    uint32_t *inbound);
