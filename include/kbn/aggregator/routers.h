/* routers.h: what the router beside each broker last reported of itself. Rules read it as attributes of
 * <broker>. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "kbn/model/router_status.h"

/* An error counter is listed in @router_trouble for this long after it last rose. */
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
    kbn_router_status status; /* Its `broker` is NULL until a status has arrived since our start. */
    int64_t reported_wall_ms, absent_at_ms;
    char *mesh, *ontology, *problem;
    bool mesh_differs;     /* Its mesh file differs from ours, or from most routers' if we have none. */
    bool ontology_differs; /* Its ontology differs from most routers'. */
    char *trouble; /* This is @router_trouble: the names of the error counters that rose lately, or NULL. */
    int64_t trouble_until_ms[KBN_ROUTER_COUNTER_COUNT];
};

/* Parses a request's body, checks it against the grant and applies it. */
bool kbn_engine_ingest_router_status(kbn_engine *engine, const kbn_grant *grant, const char *body,
                                     size_t size, kbn_instant now, kbn_error *err);
