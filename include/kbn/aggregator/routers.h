/* routers.h: what the router beside each broker last said of itself. Rules see it as attributes of <broker>.
 */
#pragma once

#include "kbn/aggregator/engine.h"
#include "kbn/model/router_status.h"

/* A counter of trouble counts as that for so long after it last rose. */
enum { KBN_ROUTER_TROUBLE_MS = 300000 };

typedef enum {
    KBN_ROUTER_AWAITED,
    KBN_ROUTER_UP,
    KBN_ROUTER_ABSENT,
    KBN_ROUTER_STATE_COUNT
} kbn_router_state;
extern const char *const kbn_router_state_names[KBN_ROUTER_STATE_COUNT];

struct kbn_router_record {
    kbn_router_state state;
    kbn_router_status status; /* its `broker` is NULL until one has come since we started */
    int64_t reported_wall_ms, absent_at_ms;
    char *mesh, *ontology, *problem;
    bool mesh_differs;     /* from ours, or without one from most routers' */
    bool ontology_differs; /* from most routers' */
    char *trouble;         /* the names of the counters that show it, with blanks between; or NULL */
    int64_t trouble_until_ms[KBN_ROUTER_COUNTER_COUNT];
};

/* Parses a request's body, checks it against the grant and applies it. */
bool kbn_engine_take_router_status(kbn_engine *engine, const kbn_grant *grant, const char *body, size_t size,
                                   kbn_instant now, kbn_error *err);
