/* map.h: the map that an aggregator serves at /api/v1/map: the graph, every broker's next hops, and what
 * operators and rules have forbidden. Routers follow it. docs/api.md has the format. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/model/json.h"
#include "kbn/model/override.h"
#include "kbn/topology/routes.h"

/* ---- Writing ---- */

/* What a map is written from. The caller owns all of it. */
typedef struct {
    const char *version;
    const kbn_routes *routes;
    KBN_ARRAY(kbn_uuid) disabled;      /* The links that a rule forbids. */
    KBN_ARRAY(kbn_override) overrides; /* The map lists the drains and pins among them. */
} kbn_map_source;

/* Returns the <map> document, which the caller writes as XML or JSON, and frees. */
KBN_NONNULL xmlNode *kbn_map_describe(const kbn_map_source *source);

/* ---- Reading ---- */

/* When a drain or a pin ends. A router applies this by itself while no aggregator answers. */
typedef struct {
    bool pin;          /* It is false for a drain. */
    uint32_t from, to; /* `to` is KBN_NO_NODE for the drain of a broker. */
    int64_t wall_ms;
} kbn_override_expiry;

/* A zeroed one stands for no map. */
typedef struct {
    kbn_routes *routes;
    KBN_ARRAY(kbn_override_expiry) expiries;
    KBN_ARRAY(kbn_uuid) disabled; /* The links that a rule forbids. */
} kbn_map;

/* Reads the JSON form. The caller frees `map`, also after a failure. */
bool kbn_map_parse(const json_t *document, kbn_map *map, kbn_error *err);
void kbn_map_free(kbn_map *map);
