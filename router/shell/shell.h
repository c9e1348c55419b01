/* shell.h: the sockets, files and timers around the core. */
#pragma once

#include "core/core.h"
#include "kbn/client/follower.h"
#include "kbn/net/mqtt.h"
#include "kbn/router/router.h"

typedef enum {
    KBN_RUNNING,
    KBN_FINISHING_DELIVERIES,
    KBN_TAKING_RELEASED, /* QoS 2 messages that the broker already counts as ours */
    KBN_SAVING,
} kbn_router_phase;

/* Logs a connection's failures, but not the same one twice in a row. */
typedef struct {
    kbn_mqtt *mqtt;
    char *failure;
} kbn_connection;

typedef struct {
    kbn_connection connection;
    size_t taken;      /* since the last sync began */
    int64_t gather_ms; /* it is not read before this */
    int last_request;
    bool refused;
    kbn_strings requested;
} kbn_home;

typedef struct {
    kbn_connection connection;
    uv_timer_t *timer;
    int last_request;
    bool replaying;
} kbn_desk;

typedef struct kbn_control kbn_control;
typedef struct kbn_liaison kbn_liaison;

struct kbn_router {
    uv_loop_t *loop;
    kbn_router_config *config;
    kbn_core *core;
    kbn_spool *log, *journal;
    kbn_home home;        /* takes and delivers messages */
    kbn_connection inbox; /* to the same broker, for envelopes and events: it never waits for the disk */
    kbn_desk desk;        /* to the same broker, for subscriptions and their statuses */
    kbn_control *control;
    kbn_liaison *liaison;

    uv_prepare_t turn;
    uv_timer_t *timer;
    kbn_router_phase phase;
    int64_t phase_end_ms;
    bool answered;  /* a flush has given the core something to do */
    bool owes_sync; /* the home connection has acknowledgements that must wait for the disk */

    struct {
        uv_work_t work;
        enum { KBN_SYNC_IDLE, KBN_SYNC_RUNNING, KBN_SYNC_FAILED } state;
        kbn_commit commit;
        int descriptors[2], error;
        bool holds_home;
        int64_t retry_ms;
    } sync;

    uint64_t troubles_told;
    int64_t tell_ms, watch_ms;
};

/* connections.c */
/* Opens it, unless it has that target already. Returns whether it has changed. */
bool kbn_connection_aim(kbn_connection *connection, uv_loop_t *loop, const kbn_mqtt_target *target,
                        kbn_mqtt_hooks hooks);
void kbn_connection_tell(kbn_connection *connection, const char *what,
                         const kbn_error *failure); /* NULL: it is up. */
void kbn_connection_close(kbn_connection *connection);
kbn_mqtt_target kbn_own_broker(const kbn_router *router, const char *client_id);

/* home.c */
void kbn_home_configure(kbn_router *router);
void kbn_home_follow_cover(kbn_router *router);
void kbn_home_close(kbn_router *router);
kbn_publish_result kbn_home_publish(void *router, const kbn_message *message, int *id, kbn_error *err);
void kbn_home_recheck(void *router, const char *topic);
void kbn_home_set_aside(void *router, const kbn_message *message, const char *origin, const char *reason);

/* desk.c */
void kbn_desk_configure(kbn_router *router);
void kbn_desk_close(kbn_desk *desk);
bool kbn_desk_status(void *router, const char *name, const char *json);

/* neighbours.c */
void kbn_neighbours_configure(kbn_router *router);
void kbn_neighbours_dial(kbn_router *router,
                         bool reconfigured); /* Opens and closes as the core's links say. */
void kbn_neighbours_flush(kbn_router *router);
void kbn_neighbours_hooks(kbn_core_hooks *hooks);
void kbn_link_next_url(kbn_outlink *link, const char *why);
const char *kbn_link_url(const kbn_outlink *link);
void kbn_publish_event(kbn_router *router, const char *kind, const char *json);

/* control.c */
KBN_NONNULL kbn_control *kbn_control_open(kbn_router *router);
void kbn_control_configure(kbn_control *control);
void kbn_control_report_soon(kbn_control *control);
void kbn_control_rerouted(void *router, const kbn_hop_change *changes, size_t count, bool by_map);
void kbn_control_close(kbn_control *control);

/* liaison.c */
KBN_NONNULL kbn_liaison *kbn_liaison_open(kbn_router *router);
void kbn_liaison_follow(kbn_liaison *liaison, const char *url); /* The aggregator whose channels count. */
void kbn_liaison_close(kbn_liaison *liaison);

/* remedies.c */
typedef struct {
    kbn_strings applied,
        standby; /* ids of firing alerts: all with a remedy, and those that call for standby links */
} kbn_link_remedies;

void kbn_link_remedies_take(kbn_router *router, kbn_link_remedies *remedies, const json_t *alert);
void kbn_link_remedies_take_all(kbn_router *router, kbn_link_remedies *remedies, const json_t *alerts);
void kbn_link_remedies_free(kbn_link_remedies *remedies);
