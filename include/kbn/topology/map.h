/* map.h: the map that an aggregator serves at /api/v1/map: the graph, every broker's next hops, and what
 * operators and rules have forbidden. Routers follow it. docs/api.md has the format. */
#pragma once

#include "kbn/model/json.h"
#include "kbn/topology/routes.h"

/* When a drain or a pin ends. A router applies this by itself while no aggregator answers. */
typedef struct {
    bool pin;          /* false for a drain */
    uint32_t from, to; /* `to` is KBN_NO_NODE for the drain of a broker */
    int64_t wall_ms;
} kbn_override_expiry;

/* Zeroed means that there is no map. */
typedef struct {
    kbn_routes *routes;
    KBN_ARRAY(kbn_override_expiry) expiries;
    KBN_ARRAY(kbn_uuid) disabled; /* links that a rule forbids */
} kbn_map;

/* Reads the JSON form. The caller frees `map`, also after a failure. */
bool kbn_map_parse(const json_t *document, kbn_map *map, kbn_error *err);
void kbn_map_free(kbn_map *map);
