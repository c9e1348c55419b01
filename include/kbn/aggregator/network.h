/* network.h: the brokers and links as last reported. The engine writes the network, and everyone else only
 * reads it. Nothing here is filtered by role, so whatever leaves the process goes through visibility.h first.
 */
#pragma once

#include "kbn/aggregator/ledger.h"
#include "kbn/base/table.h"
#include "kbn/model/mesh.h"
#include "kbn/model/report.h"
#include "kbn/topology/congestion.h"
#include "kbn/topology/cost.h"
#include "kbn/topology/forecast.h"

enum { KBN_MAX_LINKS = 500000 };

typedef struct kbn_broker kbn_broker;
typedef struct kbn_alert kbn_alert;
typedef struct kbn_link_path kbn_link_path;
typedef struct kbn_runs kbn_runs;
typedef struct kbn_router_record kbn_router_record;

/* This is the set of metrics that a derived value, such as a cost or an alert, was computed from. */
typedef struct {
    kbn_metric_set metrics;
    /* This lists x_ names and brokers' metrics, with blanks between them. It is "*" for any, and NULL for
     * none. */
    const char *custom;
} kbn_reads;

/* Steering is the sum of what firing rules and operators do to a link, or to transit through a broker. */
typedef struct {
    int64_t penalty_ms;
    kbn_action_kind strongest;
    bool drained;
    bool standby;       /* The mesh file marks the link as a standby. */
    bool lacks_transit; /* The mesh file does not let the broker carry others' messages. */
} kbn_steering;

/* A link's capacity and load tell of these metrics, even where a router has measured them. */
#define KBN_LOAD_METRICS (KBN_METRIC_BIT(KBN_BANDWIDTH) | KBN_METRIC_BIT(KBN_THROUGHPUT))

/* What is known of the traffic on a link between brokers. */
typedef struct {
    kbn_congestion congestion;
    bool is_by_router;    /* The router at its near end judges it, and the monitor's reports do not. */
    bool is_in_status;    /* This marks the links of a status while that is being applied. */
    bool has_no_way;      /* It is saturated, and routes use it all the same. */
    kbn_milli throughput; /* This is its part of its brokers' sums. */
    int64_t judged_ms;
    int64_t settled_ms; /* Its delay and loss are left out of its estimate until then. */
} kbn_link_load;

typedef struct {
    kbn_link_key key;
    kbn_uuid id;
    kbn_broker *from;
    kbn_broker *to;                /* This is NULL for a link to a client. */
    kbn_link_state reported_state; /* kbn_link_state_now() also allows for silent and planned brokers. */
    bool out;                      /* The link is down or held down, so no route uses it. */
    bool held;                     /* The link is up again, and waits for its hold-down to end. */
    bool delayed, losing;          /* The change log last gave the link these states. */
    int64_t since_wall_ms;         /* The link entered that state at this time. */
    kbn_instant reported;          /* A report last listed the link at this time. */
    int64_t estimated_ms;          /* `estimate` was last updated at this time. */
    char *notes[KBN_NOTE_COUNT];
    kbn_values values;
    /* These sum up sent, lost_out and lost_in as whole numbers. The index is metric - KBN_SENT. */
    int64_t totals[3];
    kbn_ledger *ledger; /* It is NULL until its near end has counted bytes. */
    kbn_forecast forecast;
    kbn_estimate estimate;
    kbn_hold_down hold;
    kbn_link_load *load; /* This is NULL until a monitor or a router has told of its traffic. */
    kbn_link_path *path; /* This is NULL until its monitor has sent a traceroute. See paths.h. */
    kbn_steering steering;
    kbn_alert *alerts; /* The alerts form a list through their `next`. */
} kbn_link;

/* A broker of the mesh file is unknown until its first report, or until that is overdue. */
typedef enum {
    KBN_BROKER_UP,
    KBN_BROKER_SILENT,
    KBN_BROKER_UNKNOWN,
    KBN_BROKER_STATE_COUNT
} kbn_broker_state;
extern const char *const kbn_broker_state_names[KBN_BROKER_STATE_COUNT];

struct kbn_broker {
    char *name;
    /* The broker has reported or is in the mesh file. Otherwise it is only the far end of links. */
    bool listed;
    bool in_mesh;
    bool has_budgets; /* The mesh file gives one of its links a monthly budget. */
    /* It is not in service yet, so neither it nor a link to it has alerts. That ends at `in_service_ms`. */
    bool planned;
    int64_t in_service_ms;
    /* This has its labels. It is NULL if the broker is not in the mesh file. */
    const kbn_mesh_broker *settings;
    kbn_broker_state state;
    int64_t since_wall_ms;
    int64_t reported_wall_ms; /* This is 0 if the broker never reported. */
    int64_t interval_ms;
    int64_t silent_at_ms;
    /* Its clock is this far ahead. An offset too small for a Date header to show is 0. */
    int64_t clock_offset_ms;
    int64_t certificate_ends_wall_ms; /* This is as last reported, or 0. */
    kbn_service *service;             /* This is as last reported, or NULL. See kbn_broker_service_now(). */
    KBN_ARRAY(kbn_link *) links; /* These are the outgoing links, in the order of kbn_link_key_compare(). */
    size_t inbound_links;
    kbn_milli throughput_out,
        throughput_in; /* These are sums over its links with other brokers, in Mbit/s. */
    kbn_runs *runs;
    kbn_router_record *router; /* This is NULL where no router is known or expected. */
    kbn_steering steering;
    kbn_alert *alerts;
    /* Its state or its steering, or a link's, has changed since its rules last ran in a tick. */
    bool needs_rules;
    bool cost_jumped; /* See the field of this name in kbn_node. */
    uint32_t node;    /* This is its index in the graph that is being built. */
};

typedef struct {
    KBN_ARRAY(kbn_broker *) brokers; /* These are in the order of strcmp(), and include the unlisted ones. */
    kbn_table by_name;
    size_t link_count;
    size_t traced_link_count;  /* So many links keep their hops. */
    kbn_milli hop_penalty;     /* This is added to every link's cost. */
    kbn_reads cost_reads;      /* These are the metrics that costs and routes derive from. */
    kbn_arena reads_arena;     /* This holds the lists in `cost_reads` and in each rule's `reads`. */
    bool cost_uses_broker_rtt; /* Some link had no probe's delay, and was priced by its broker's. */
    bool cost_uses_capacity;   /* Some link has been full, and was priced by its capacity. */
    kbn_alert *alerts;         /* This lists the alerts that are on no one broker or link. */
    /* The aggregator's own certificate and its authority end at these times. 0 means that there is none. */
    int64_t certificate_ends_wall_ms, authority_ends_wall_ms;
    bool store_is_failing;
} kbn_network;

/* Both return NULL if there is none. The first also finds unlisted brokers. */
kbn_broker *kbn_network_find_broker(const kbn_network *network, const char *name);
kbn_link *kbn_network_find_link(const kbn_network *network, const kbn_link_key *key);

/* Returns the link in the other direction of a link between brokers, or NULL. That has the same name, or is
 * the only one between two brokers that have no parallel links. */
const kbn_link *kbn_link_way_back(const kbn_network *network, const kbn_link *link);

/* Sets `*month` to the bytes that both ends have counted on the link. Returns false if neither has. */
bool kbn_link_month(const kbn_network *network, const kbn_link *link, kbn_month *month);

/* Returns the reported state, or unknown while the link's broker is silent. */
static inline kbn_link_state kbn_link_state_now(const kbn_link *link) {
    bool is_awaited = link->reported_state == KBN_LINK_DOWN && link->to && link->to->planned;
    return link->from->state == KBN_BROKER_SILENT || is_awaited ? KBN_LINK_UNKNOWN : link->reported_state;
}

/* Returns what the broker's monitor says of it, or NULL if that says nothing or is silent. */
static inline const kbn_service *kbn_broker_service_now(const kbn_broker *broker) {
    return broker->state == KBN_BROKER_UP ? broker->service : NULL;
}

static inline bool kbn_link_is_full(const kbn_link *link) {
    return link->load && link->load->congestion.is_full;
}

/* Sets `*cost`. Returns false if no route may use the link, because it is down, held down, disabled, or leads
 * to a client. */
bool kbn_link_cost(const kbn_network *network, const kbn_link *link, kbn_milli *cost);
