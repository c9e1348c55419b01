/* shell.h: the aggregator's parts. At the end of each turn of the loop, each looks at what the engine needs,
 * starts what it can, and says when it next wants a look. */
#pragma once

#include "channels/coordination.h"
#include "cluster/pair.h"
#include "cluster/uplink.h"
#include "engine/plan.h"
#include "kbn/net/worker.h"
#include "notify/notifier.h"
#include "shell/intake.h"
#include "shell/isolation.h"
#include "store/store.h"

typedef struct {
    kbn_done *done;
    void *context;
    uint64_t commit;        /* when stored: the one that it waits for */
    uint64_t changes, plan; /* when settled: first the rules must have seen these, then that plan end */
    int64_t deadline_ms;
} kbn_waiter;
typedef KBN_ARRAY(kbn_waiter) kbn_waiters;

typedef struct {
    kbn_store *store;
    kbn_worker worker;
    kbn_store_status status;
    uint64_t begun, stored; /* commits */
    kbn_waiters waiters;
    bool failing; /* `commit` then still holds what could not be written */
    kbn_error failure;
    int64_t next_commit_ms, maintain_ms, sealed_ms;
    bool commit_was_last, maintenance_failing;
    /* The worker's, while it is busy: */
    kbn_commit commit;
    kbn_descriptors spools; /* to sync first */
    uint64_t last_event;
    kbn_retention retention;
    int64_t budget_ms;
    bool succeeded, more;
    kbn_error err;
} kbn_storing;

typedef struct {
    kbn_worker worker;
    kbn_plan plan;
    uint64_t begun, finished;
    int64_t began_ms;
    int64_t drift_began_ms, took_ms; /* of the last plan that was not merely a mend */
    bool urgent;
} kbn_planning;

typedef struct {
    kbn_coordinator coordinator;
    kbn_worker worker;
    int64_t began_ms, look_ms;
    uint64_t routes_version, rules_revision;
    bool off; /* at the last plan, which then has no channel */
    /* The worker's, while it is busy: */
    kbn_coordination work;
    kbn_strings ontologies;
    KBN_ARRAY(kbn_prefix) prefixes;
    kbn_arena arena;
    kbn_ontology *ontology;
} kbn_coordinating;

/* Whole-network rules run together. One that may be to blame for a failure runs alone, in a second lane. */
typedef struct {
    kbn_aggregator *aggregator;
    kbn_rules rules;
    bool running;
    uint64_t rules_revision, changes, seen_changes;
    int64_t began_ms, next_ms;
    size_t turn;
} kbn_rule_lane;

/* Each part is NULL until a mesh has asked for it. */
typedef struct {
    kbn_contacts contacts;
    kbn_pair *pair;
    kbn_uplink *uplink;
    KBN_ARRAY(kbn_intake *) intakes;
} kbn_cluster;

struct kbn_aggregator {
    kbn_engine *engine;
    uv_prepare_t before_sleep;
    uv_idle_t stay_awake;
    uv_timer_t alarm;
    int64_t alarm_ms, ticked_ms;
    bool stopped;
    kbn_storing storing;
    kbn_planning planning;
    kbn_coordinating coordinating;
    kbn_rule_lane together, alone;
    kbn_isolation rule_children, reader_children;
    kbn_waiters settling;
    kbn_notifier *notifier;
    kbn_cluster cluster;
    size_t backtests;
    void (*notify)(void *context);
    void *notify_context;
};

/* Makes sure of another look before the loop sleeps. */
void kbn_aggregator_wake(kbn_aggregator *aggregator);

/* Each returns when it next wants a look, on the steady clock. */
int64_t kbn_storing_look(kbn_aggregator *aggregator, kbn_instant now);
int64_t kbn_coordinating_look(kbn_aggregator *aggregator, kbn_instant now);
int64_t kbn_background_look(kbn_aggregator *aggregator, kbn_instant now);
int64_t kbn_cluster_look(kbn_aggregator *aggregator, kbn_instant now);

/* The commit that will hold every change so far. */
uint64_t kbn_storing_next_commit(const kbn_aggregator *aggregator);
bool kbn_cluster_may_notify(const kbn_cluster *cluster);

/* These call those back who need wait no longer. */
void kbn_storing_release(kbn_aggregator *aggregator);
void kbn_background_release(kbn_aggregator *aggregator, kbn_instant now);

void kbn_coordinating_free(kbn_coordinating *coordinating);
void kbn_storing_stop(kbn_aggregator *aggregator);
void kbn_background_stop(kbn_aggregator *aggregator);
void kbn_cluster_stop(kbn_cluster *cluster);
