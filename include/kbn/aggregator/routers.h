/* routers.h: what the router beside each broker last reported of itself. Rules read it as attributes of
 * <broker>. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "kbn/aggregator/flow_rates.h"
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

/* Each concern has a stock rule, and an attribute @router_cause_NAME with the causes of its troubles. */
typedef enum {
    KBN_CONCERN_CUT_OFF,
    KBN_CONCERN_FAILING,
    KBN_CONCERN_OVERFLOW,
    KBN_CONCERN_REFUSALS,
    KBN_CONCERN_ECHOES,
    KBN_CONCERN_STOPPED_QUERIES,
    KBN_CONCERN_DAMAGED,
    KBN_CONCERN_MISSED,
    KBN_CONCERN_MISCONFIGURED,
    KBN_CONCERN_DUPLICATE_SITE,
    KBN_CONCERN_DISK_FAILING,
    KBN_CONCERN_RETAINED_INCOMPLETE,
    KBN_CONCERN_DENIED,
    KBN_CONCERN_SINGLE_PATHS,
    KBN_CONCERN_COUNT
} kbn_router_concern;

/* Some causes name sites beyond the broker's neighbours, or their topics. This returns the text that stands
 * for such a cause before an account that is limited to some brokers, or NULL if anybody may read the cause.
 */
const char *kbn_router_general_cause(kbn_router_counter counter);
bool kbn_router_concern_looks_beyond(kbn_router_concern concern);

/* What is known of one counter of trouble. */
typedef struct {
    int64_t count;    /* This is its value in the latest status, if the record `has_counts`. */
    int64_t until_ms; /* The trouble is present until then. */
    char *cause;      /* It is NULL unless the trouble is present. */
} kbn_router_trouble;

struct kbn_router_record {
    kbn_router_state state;
    kbn_router_status status; /* Its `broker` is NULL until a status has arrived since our start. */
    int64_t reported_wall_ms, absent_at_ms;
    char *mesh, *ontology;
    bool mesh_differs;     /* Its mesh file differs from ours, or from most routers' if we have none. */
    bool ontology_differs; /* Its ontology differs from most routers'. */
    int64_t started_ms;    /* The counts are of the run that began then. */
    bool has_counts;       /* It is false only for a record that an earlier release has stored. */
    kbn_router_trouble troubles[KBN_ROUTER_COUNTER_COUNT];
    kbn_flow_rates flow_rates; /* They are of `status`, and count only while the state is up. */
    /* These follow from the troubles that are present, and each is NULL if it has none. */
    char *trouble;         /* This is @router_trouble: their names. */
    char *problem;         /* This is @router_problem: their causes. */
    char *general_problem; /* This is the same, with each general cause in place of the router's own. */
    char *concerns[KBN_CONCERN_COUNT];
};

/* Parses a request's body, checks it against the grant and applies it. */
bool kbn_engine_ingest_router_status(kbn_engine *engine, const kbn_grant *grant, const char *body,
                                     size_t size, kbn_instant now, kbn_error *err);
