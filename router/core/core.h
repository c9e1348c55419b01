/* core.h: all of a router's decisions. It is told the time and what arrived, and acts through its hooks, so
 * the daemon and the simulation run the same code. It touches no clock or socket, and no file but two spools.
 *
 *   own broker -> intake.c -> log -> outflow.c -> forward.c -> links.c ~~> links.c -> forward.c -> inflow.c
 * -> far broker ^                                                            |
 *                                       +------------------------ receipts ---------------------------+
 */
#pragma once

#include "core/hop.h"
#include "kbn/base/clock.h"
#include "kbn/base/spool.h"
#include "kbn/knowledge/channel.h"
#include "kbn/knowledge/ontology.h"
#include "kbn/model/router_status.h"
#include "kbn/topology/cost.h"
#include "kbn/topology/map.h"

typedef struct kbn_core kbn_core;
typedef struct kbn_site kbn_site;

/* A link that starts here. It lives as long as the mesh file has it. */
typedef struct {
    const kbn_mesh_link *spec;
    kbn_uuid id;
    kbn_site *to;
    bool open;        /* false for a standby link that nothing calls for */
    void *connection; /* the shell's */

    kbn_hop_sender sender;
    int64_t counters[KBN_HOP_COUNTER_COUNT];
    kbn_hold hold;
    int64_t down_ms, redial_ms;
    /* As last told to the other routers: */
    bool up, shaky;
    uint64_t generation;
    int64_t rtt_ms;
} kbn_outlink;

typedef enum {
    KBN_PUBLISH_SENT,    /* kbn_core_published() follows */
    KBN_PUBLISH_LATER,   /* the connection is gone */
    KBN_PUBLISH_REFUSED, /* it can never be sent */
} kbn_publish_result;

typedef struct {
    const char *to;
    const char *old_next, *next; /* or NULL */
    kbn_milli cost;
} kbn_hop_change;

/* No hook may call the core, but for kbn_core_link_moved(). */
typedef struct {
    void (*send)(void *context, kbn_outlink *link, const kbn_buffer *envelope); /* It may get lost. */
    void (*redial)(void *context, kbn_outlink *link);                           /* It has long been silent. */
    void (*link_changed)(void *context, kbn_outlink *link);                     /* Its `up` has. */
    void (*link_removed)(void *context, kbn_outlink *link);
    kbn_publish_result (*publish)(void *context, const kbn_message *message, int *id, kbn_error *err);
    void (*set_aside)(void *context, const kbn_message *message, const char *origin, const char *reason);
    void (*recheck)(void *context, const char *topic); /* Has the broker replay its retained value. */
    /* `by_map` tells that an aggregator has announced it already. */
    void (*rerouted)(void *context, const kbn_hop_change *changes, size_t count, bool by_map);
    /* Publishes a subscription's status, or with "" removes it. False if it cannot now. */
    bool (*status)(void *context, const char *name, const char *json);
    void *context;
} kbn_core_hooks;

typedef struct {
    const kbn_mesh *mesh;
    const kbn_ontology *ontology; /* with its graph */
    const char *broker;
    kbn_spool *log;
    kbn_spool *journal; /* NULL if nothing is to outlast the core */
    uint64_t seed;      /* must differ from start to start */
    kbn_core_hooks hooks;
} kbn_core_options;

/* Borrows the spools, and the mesh and the ontology until the next ones are given. */
kbn_core *kbn_core_open(const kbn_core_options *options, kbn_instant now, kbn_error *err);
void kbn_core_close(kbn_core *core); /* Accepts NULL. */
void kbn_core_configure(kbn_core *core, const kbn_mesh *mesh, const kbn_ontology *ontology, kbn_instant now);

/* Does what is due. Call it after each round of input, and again at the time that it returns. */
int64_t kbn_core_step(kbn_core *core, kbn_instant now);
/* Takes up no further batch for the broker. Returns whether all that was begun is delivered. */
bool kbn_core_wind_down(kbn_core *core);

/* From this site's broker. */

typedef struct {
    uint32_t subscription; /* which one it matched, or 0 */
    bool replay;           /* a retained value that the broker sends because of subscribing */
} kbn_source;

/* The filters to subscribe to. No two overlap. */
const kbn_strings *kbn_core_cover(const kbn_core *core);
/* Whether a step has changed them since the last call. */
bool kbn_core_cover_moved(kbn_core *core);
/* The filters that the broker's session is known to have. They outlast a restart. */
const kbn_strings *kbn_core_subscribed(const kbn_core *core);
void kbn_core_set_subscribed(kbn_core *core, const kbn_strings *filters);

void kbn_core_take(kbn_core *core, const kbn_message *message, kbn_source source, kbn_instant now);
void kbn_core_bridge(kbn_core *core, const char *name, bool connected); /* NULL: all are gone. */

/* What was taken may be acknowledged after three steps: commit, sync the spools that it names (again and
 * again if that fails), and say so. With neither named there is nothing to do. */
typedef struct {
    bool log, journal;
    uint64_t log_end, epoch, snapshot_start, table_changes;
} kbn_commit;

bool kbn_core_commit(kbn_core *core, kbn_instant now, kbn_commit *commit, kbn_error *err);
void kbn_core_synced(kbn_core *core, const kbn_commit *commit);
void kbn_core_save(kbn_core *core); /* Before the last commit: adds what is otherwise saved now and then. */

/* From this site's subscribers. */

/* Takes what was published on kbn/subscribe/NAME. Returns whether it is one that was in doubt. */
bool kbn_core_subscribe(kbn_core *core, const char *name, const kbn_message *request, kbn_instant now);
void kbn_core_doubt_subscriptions(kbn_core *core); /* The broker is about to show all that it retains. */
/* It has fallen silent. Ends those that the last call named and that are still in doubt, and names more. */
void kbn_core_seek_subscriptions(kbn_core *core, size_t most, kbn_strings *names);

/* To this site's broker. */

/* `window` is how many messages it takes unacknowledged. `forgot` tells that it has lost our session. */
void kbn_core_broker_up(kbn_core *core, size_t window, bool forgot, kbn_instant now);
/* `complaint`, unless NULL, is why it hung up over something that it was sent. */
void kbn_core_broker_down(kbn_core *core, const char *complaint);
void kbn_core_published(kbn_core *core, int id, const char *refusal, kbn_instant now);
bool kbn_core_is_delivering(const kbn_core *core);

/* Between sites. */

typedef KBN_ARRAY(kbn_outlink *) kbn_outlinks;
const kbn_outlinks *kbn_core_links(const kbn_core *core);
/* Its envelopes go another way from now on. */
void kbn_core_link_moved(kbn_outlink *link);
void kbn_core_receive(kbn_core *core, const char *neighbour, const void *envelope, size_t size,
                      kbn_instant now);

/* From the aggregators. */

void kbn_core_set_map(kbn_core *core, kbn_map *map);   /* Takes it over, and leaves it empty. */
void kbn_core_set_guided(kbn_core *core, bool guided); /* Whether an aggregator answers. */
void kbn_core_set_standby(kbn_core *core, bool called_for);
/* Takes the plan over, and leaves it empty; NULL keeps the last. It is used until then, on the steady clock.
 */
void kbn_core_set_channels(kbn_core *core, kbn_channel_plan *plan, int64_t until_ms);

/* To the aggregators. */

typedef struct {
    int64_t interval_ms;
    int64_t known_revision; /* of the subscriptions, which are left out if it is the latest */
    const char *plan;       /* the version that is held, or NULL to ask for none */
} kbn_demand_asked;

void kbn_core_age_demand(kbn_core *core, kbn_instant now); /* Call it every few seconds. */
void kbn_core_write_demand(const kbn_core *core, const kbn_demand_asked *asked, kbn_buffer *json);

/* For people. */

/* The caller frees the result, which borrows its strings until the next call on the core. */
kbn_router_status kbn_core_status(const kbn_core *core, kbn_instant now);
/* Rises with each piece of trouble, which the status's `problem` then describes. */
uint64_t kbn_core_troubles(const kbn_core *core);
void kbn_core_complain(kbn_core *core, const char *problem); /* Of the shell's. */
/* In watch-only mode: appends a line for each site that would have got messages since the last call. */
void kbn_core_tell_watched(kbn_core *core, kbn_strings *lines);
