/* router_status.h: the status that a router sends to each aggregator, at POST /api/v1/routers.
 *
 *   <router version="1" broker="dublin" interval_ms="5000" mesh="DIGEST" watch_only="false" accepted="9" ...>
 *     <link to="paris" state="up" url="mqtt://paris:1883" forwarded="9" queued="0" resent="0" dropped="0"/>
 *     <flow name="telemetry" sent="9" sent_bytes="1800" received="0" received_bytes="0" too_old="0"/>
 *     <trouble name="unreachable" cause="oslo does not answer: its certificate has expired; renew it"/>
 *   </router>
 *
 * It also has the children that whereabouts.h shows.
 * A counter starts at 0 with the process. Unknown attributes are ignored, and a missing number is 0. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/model/mesh.h"
#include "kbn/model/whereabouts.h"

enum { KBN_ROUTER_STATUS_VERSION = 1, KBN_MAX_ROUTER_STATUS_BYTES = 1 << 20, KBN_MAX_ROUTER_LINKS = 2000 };
enum { KBN_MAX_ROUTER_FLOWS = 2000 }; /* A router reports no more than these. */
enum { KBN_MAX_CAUSE_BYTES = 639 };   /* A longer cause is cut short. */

typedef struct {
    const char *name, *help;
    bool gauge;   /* The value may fall as well as rise. */
    bool trouble; /* It counts errors, so a router reports at once when it rises. */
} kbn_counter_info;

typedef enum {
    KBN_ROUTER_ACCEPTED,
    KBN_ROUTER_DELIVERED,
    KBN_ROUTER_DUPLICATES,
    KBN_ROUTER_EXPIRED,
    KBN_ROUTER_OVERFLOWED,
    KBN_ROUTER_REFUSED,
    KBN_ROUTER_MALFORMED,
    KBN_ROUTER_ECHOES,
    KBN_ROUTER_BROKER_DOWN,
    KBN_ROUTER_UNREACHABLE,
    KBN_ROUTER_LOG_BYTES,
    KBN_ROUTER_LOG_LIMIT_BYTES,
    KBN_ROUTER_RETAINED,
    KBN_ROUTER_FAILURES,
    KBN_ROUTER_MATCHED,
    KBN_ROUTER_SCREENED,
    KBN_ROUTER_WITHHELD,
    KBN_ROUTER_CHANNELLED,
    KBN_ROUTER_ROUTES_COST,
    KBN_ROUTER_TREES_COST,
    KBN_ROUTER_STOPPED_QUERIES,
    KBN_ROUTER_DAMAGED,
    KBN_ROUTER_MISSED,
    KBN_ROUTER_MISCONFIGURED,
    KBN_ROUTER_DUPLICATE_SITE,
    KBN_ROUTER_DISK_FAILING,
    KBN_ROUTER_RETAINED_INCOMPLETE,
    KBN_ROUTER_DENIED,
    KBN_ROUTER_WITHDRAWN,
    KBN_ROUTER_SINGLE_PATHS,
    KBN_ROUTER_REJECTED,
    KBN_ROUTER_COUNTER_COUNT
} kbn_router_counter;
extern const kbn_counter_info kbn_router_counters[KBN_ROUTER_COUNTER_COUNT];

typedef enum {
    KBN_HOP_FORWARDED,
    KBN_HOP_REPORT_BYTES,
    KBN_HOP_QUEUED,
    KBN_HOP_RESENT,
    KBN_HOP_DROPPED,
    KBN_HOP_MESSAGE_BYTES,
    KBN_HOP_ROUTING_BYTES,
    KBN_HOP_HEARTBEAT_BYTES,
    KBN_HOP_SATURATED,
    KBN_HOP_FULL_KBPS,
    KBN_HOP_OFFERED_KBPS,
    KBN_HOP_COUNTER_COUNT
} kbn_hop_counter;
extern const kbn_counter_info kbn_hop_counters[KBN_HOP_COUNTER_COUNT];

typedef enum { KBN_HOP_UP, KBN_HOP_DOWN, KBN_HOP_STANDBY, KBN_HOP_STATE_COUNT } kbn_hop_state;
extern const char *const kbn_hop_state_names[KBN_HOP_STATE_COUNT];

/* A link as the router at its near end sees it. */
typedef struct {
    const char *to;
    const char *name, *url; /* Either may be NULL. */
    kbn_hop_state state;
    int64_t counters[KBN_HOP_COUNTER_COUNT];
} kbn_hop_status;

typedef enum {
    KBN_FLOW_SENT,
    KBN_FLOW_SENT_BYTES,
    KBN_FLOW_RECEIVED,
    KBN_FLOW_RECEIVED_BYTES,
    KBN_FLOW_TOO_OLD,
    KBN_FLOW_COUNTER_COUNT
} kbn_flow_counter;
extern const kbn_counter_info kbn_flow_counters[KBN_FLOW_COUNTER_COUNT];

/* What one router has carried for one flow. A flow of which it has carried nothing is left out. */
typedef struct {
    const char *name;
    int64_t counters[KBN_FLOW_COUNTER_COUNT];
} kbn_flow_status;

/* A zeroed status is empty. */
typedef struct {
    const char *broker, *mesh;
    const char *ontology; /* This is the ontology's digest, or NULL. */
    int64_t
        started_ms; /* The wall time at which the process began tells its runs apart. It is 0 if unknown. */
    int64_t interval_ms;
    bool watch_only;
    int64_t counters[KBN_ROUTER_COUNTER_COUNT];
    /* For each counter of trouble, this is the present cause and its cure in words, or NULL. */
    const char *causes[KBN_ROUTER_COUNTER_COUNT];
    KBN_ARRAY(kbn_hop_status) links;
    KBN_ARRAY(kbn_flow_status) flows;
    kbn_whereabouts whereabouts;
    kbn_arena arena; /* It holds the strings of a status that was parsed. */
} kbn_router_status;

/* Adds the attributes and the children to `element`. */
void kbn_router_status_describe(const kbn_router_status *status, xmlNode *element);
void kbn_router_status_write(const kbn_router_status *status, kbn_buffer *out);
/* Reads a <router> element. The caller frees `status`, even after a failure. */
bool kbn_router_status_parse(const char *xml, size_t size, kbn_router_status *status, kbn_error *err);
void kbn_router_status_free(kbn_router_status *status);

/* Returns a digest of what all sites must agree on: the brokers, their links, flows and transit, what is
 * subscribable, and the rules' remedies. Comments, order, addresses and credentials do not change it. */
kbn_uuid_text kbn_mesh_digest(const kbn_mesh *mesh);
