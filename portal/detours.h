/* detours.h: the paths that a route was chosen over. */
#pragma once

#include "kbn/topology/routes.h"

typedef struct {
    KBN_ARRAY(const kbn_edge *) edges;
    kbn_weight weight;
    size_t fork; /* the index of its first edge that is not the route's */
} kbn_path;

typedef KBN_ARRAY(kbn_path) kbn_paths;

/* The route first. Then for each broker on it, the best path without a loop that leaves the route there,
 * best first; so the second is the runner-up. Empty if there is no route. */
kbn_paths kbn_detours_find(const kbn_routes *routes, uint32_t from, uint32_t to);
void kbn_paths_free(kbn_paths *paths);
