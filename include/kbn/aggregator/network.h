/* network.h: the brokers and links as last reported. The engine writes it; everyone else only reads.
 * Nothing here is cut to a reader: whatever leaves the process goes through visibility.h first. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/mesh.h"
#include "kbn/model/report.h"
#include "kbn/topology/cost.h"
#include "kbn/topology/forecast.h"

enum { KBN_MAX_LINKS = 500000 };

typedef struct kbn_broker kbn_broker;
typedef struct kbn_alert kbn_alert;
typedef struct kbn_runs kbn_runs;
typedef struct kbn_router_record kbn_router_record;

/* What a derived value, such as a cost or an alert, was made from. */
typedef struct {
    kbn_metric_set metrics;
    const char *custom; /* x_ names with blanks between, "*" for any, or NULL */
} kbn_reads;

/* The sum of what firing rules and operators do to a link, or to transit through a broker. */
typedef struct {
    kbn_action_kind strongest;
    int64_t penalty_ms;
    bool drained;
    bool standby; /* by the mesh file */
} kbn_steering;

typedef struct {
    kbn_link_key key;
    kbn_uuid id;
    kbn_broker *from;
    kbn_broker *to;                /* NULL for a client */
    kbn_link_state reported_state; /* kbn_link_state_now() also knows of a silent broker */
    int64_t since_wall_ms;         /* when it entered that state */
    kbn_instant reported;          /* when a report last listed it */
    int64_t estimated_ms;          /* when `estimate` last got its values */
    char *notes[KBN_NOTE_COUNT];
    kbn_values values;
    int64_t totals[3]; /* of sent, lost_out and lost_in, as whole numbers, by metric - KBN_SENT */
    kbn_forecast forecast;
    kbn_estimate estimate;
    kbn_hold hold;
    bool out;             /* down, or not yet back from that */
    bool held;            /* no longer down, and waiting for the hold to end */
    bool delayed, losing; /* as patterns were last told */
    kbn_steering steering;
    kbn_alert *alerts; /* a list, through their `next` */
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
    bool listed; /* it has reported or is in the mesh file; otherwise it is only the far end of links */
    bool in_mesh;
    const kbn_mesh_broker *settings; /* its labels; NULL if it is not in the mesh file */
    kbn_broker_state state;
    int64_t since_wall_ms;
    int64_t reported_wall_ms; /* 0 if it never reported */
    int64_t interval_ms;
    int64_t silent_at_ms;
    int64_t clock_offset_ms;     /* how far its clock is ahead; 0 within what a Date header can show */
    KBN_ARRAY(kbn_link *) links; /* outgoing, in the order of kbn_link_key_compare() */
    size_t inbound_links;
    kbn_runs *runs;
    kbn_router_record *router; /* NULL where none is known or expected */
    kbn_steering steering;
    kbn_alert *alerts;
    bool steering_changed; /* it or one of its links, since the last tick: rules may read that */
    bool jolted;           /* as in kbn_node */
    uint32_t node;         /* scratch, while a graph is built */
};

typedef struct {
    KBN_ARRAY(kbn_broker *) brokers; /* in the order of strcmp(), the unlisted ones too */
    kbn_table by_name;
    size_t link_count;
    kbn_milli hop_penalty;     /* part of every link's cost */
    kbn_reads cost_reads;      /* These are the metrics that costs and routes derive from. */
    kbn_arena reads_arena;     /* This holds the lists in `cost_reads` and in each rule's `reads`. */
    bool cost_uses_broker_rtt; /* Some link had no probe's delay, and was priced by its broker's. */
    kbn_alert *alerts;         /* This lists the alerts that are on no one broker or link. */
} kbn_network;

/* Both return NULL if there is none. The first also finds unlisted brokers. */
kbn_broker *kbn_network_find_broker(const kbn_network *network, const char *name);
kbn_link *kbn_network_find_link(const kbn_network *network, const kbn_link_key *key);

kbn_link_state kbn_link_state_now(const kbn_link *link);
/* False if the link is off the map: down, held, disabled, or to a client. */
bool kbn_link_cost(const kbn_network *network, const kbn_link *link, kbn_milli *cost);
