/* pipeline.h: joins the router's four parts, and runs them one turn at a time.
 *
 * It passes the events of the broker adapter and the transports to the mesh core and to the subscriptions by
 * meaning. A turn commits what has come, lets the core step, and flushes. The disk is synced elsewhere, and
 * meanwhile turns go on. All I/O is the host's: the daemon's, or the simulation's. */
#pragma once

#include "kbn/router/semantic.h"

typedef struct kbn_pipeline kbn_pipeline;

/* No function of the host may call the pipeline, but for kbn_pipeline_publish_event() and
 * kbn_pipeline_report(). */
typedef struct {
    kbn_instant (*now)(void *context);
    /* These two make the adapter, once, and a transport for each link. The pipeline closes them. */
    kbn_broker_adapter (*new_broker)(void *context, kbn_broker_events events);
    kbn_link_transport (*new_transport)(void *context, kbn_broker_adapter broker, kbn_link_events events);
    /* Has some thread call kbn_spool_run_sync() on each job that is not NULL, and then calls
     * kbn_pipeline_synced(). */
    void (*run_sync)(void *context, kbn_spool_sync_job *log, kbn_spool_sync_job *journal);
    /* The broker or a link has gone up or down, or there is a new error, so the status is worth reporting. */
    void (*status_changed)(void *context);
    /* These two are the core's hooks of the same name. */
    void (*rerouted)(void *context, const kbn_site_reroute *changes, size_t count, bool by_map);
    void (*dead_letter)(void *context, const kbn_refusal *refusal);
    void *context;
} kbn_pipeline_host;

typedef struct {
    const kbn_mesh *mesh;
    const kbn_ontology *ontology; /* with its graph */
    const char *site;
    kbn_spool *log;
    kbn_spool *journal; /* NULL if nothing is to outlast the pipeline */
    uint64_t seed;      /* It must differ from start to start. */
    uint64_t boot;      /* It must be the same for as long as the steady clock runs on, and no longer. */
    kbn_pipeline_host host;
} kbn_pipeline_options;

/* Borrows the spools, and borrows the mesh file and the ontology until the next ones are given. */
kbn_pipeline *kbn_pipeline_open(const kbn_pipeline_options *options, kbn_error *err);
void kbn_pipeline_configure(kbn_pipeline *pipeline, const kbn_mesh *mesh, const kbn_ontology *ontology);
/* No other thread may be running a sync. Accepts NULL. */
void kbn_pipeline_close(kbn_pipeline *pipeline);

/* Call it before the event loop sleeps. Returns when it must be called again at the latest. */
int64_t kbn_pipeline_turn(kbn_pipeline *pipeline);
/* The jobs of `run_sync` have been run. If they have failed, the pipeline tries again. */
void kbn_pipeline_synced(kbn_pipeline *pipeline);

/* Begins an orderly stop, which takes a few seconds at most. Go on with turns until it has stopped. */
void kbn_pipeline_stop(kbn_pipeline *pipeline);
bool kbn_pipeline_has_stopped(const kbn_pipeline *pipeline);

/* These return a part, with the time set for one call on it. */
KBN_NONNULL kbn_core *kbn_pipeline_core(kbn_pipeline *pipeline);
KBN_NONNULL kbn_semantic *kbn_pipeline_semantic(kbn_pipeline *pipeline);

/* Publishes `json` on the site's broker at kbn/events/KIND, without acknowledgement. */
void kbn_pipeline_publish_event(kbn_pipeline *pipeline, const char *kind, const char *json);
/* Counts a connection that a listener has dropped. */
void kbn_pipeline_count_rejection(kbn_pipeline *pipeline);
/* Counts and reports a trouble of the host's own. */
void kbn_pipeline_report(kbn_pipeline *pipeline, kbn_router_counter counter, size_t count, const char *cause);
/* The caller frees the result, which borrows its strings until the next call on the pipeline. */
kbn_router_status kbn_pipeline_status(kbn_pipeline *pipeline);
