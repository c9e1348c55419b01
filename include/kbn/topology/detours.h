/* detours.h: the alternatives that a route was chosen over. They explain a route, and never carry traffic. */
#pragma once

#include "kbn/topology/routes.h"

/* One path through the graph. It borrows its edges from the routes. */
typedef struct {
    KBN_ARRAY(const kbn_edge *) edges;
    kbn_weight weight;
    size_t fork; /* The index of its first edge that is not on the route. */
} kbn_detour;

typedef KBN_ARRAY(kbn_detour) kbn_detours;

/* Returns the route itself, and then for each broker on it the best loop-free path that leaves the route
 * there. Those are sorted best first, so the second item is the runner-up. The list is empty if there is no
 * route. The caller frees it with kbn_detours_free(). */
kbn_detours kbn_detours_find(const kbn_routes *routes, uint32_t from, uint32_t to);
void kbn_detours_free(kbn_detours *paths);
