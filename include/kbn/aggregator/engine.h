/* engine.h: the aggregator's whole logic: reports in; alerts, routes and events out.
 * It is told the time and does no I/O, so the daemon, the simulator and the tests all run the same code.
 * Its fields are for reading. */
#pragma once

#include "kbn/aggregator/events.h"
#include "kbn/aggregator/overrides.h"
#include "kbn/aggregator/settings.h"
#include "kbn/topology/routes.h"

typedef struct kbn_engine_work kbn_engine_work;

/* Since the process started. */
typedef struct {
    uint64_t reports, repeated_reports, refused_requests, samples, ignored_attributes;
} kbn_counters;

typedef struct {
    kbn_mesh *mesh;
    kbn_rules rules;
    kbn_network network;
    kbn_table alerts; /* of kbn_alert, pending and firing, by id */
    kbn_routes *routes;
    uint64_t routes_version; /* rises when any next hop moves */
    kbn_event_log events;
    kbn_settings settings;
    kbn_overrides overrides;
    kbn_counters counters;
    kbn_engine_work *work; /* private */
} kbn_engine;

/* Takes over the mesh, and the rules compiled from it. */
KBN_NONNULL kbn_engine *kbn_engine_new(kbn_mesh *mesh, kbn_rules rules, kbn_instant now);
void kbn_engine_free(kbn_engine *engine); /* Accepts NULL. */
/* Swaps both in. An alert whose rule still exists keeps its timers. */
void kbn_engine_configure(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now);

/* Applies all of the reports or none. Their links are in the order of kbn_report_sort().
 * `sender_wall_ms` is the request's Date, or KBN_NOT_GIVEN. */
bool kbn_engine_take(kbn_engine *engine, const kbn_report *reports, size_t count, int64_t sender_wall_ms,
                     kbn_instant now, kbn_error *err);

/* Does what time has made due: silences, holds, pending alerts, expiries. */
void kbn_engine_tick(kbn_engine *engine, kbn_instant now);
/* Ticks, runs the whole-network rules and plans routes, all on this thread and without a time limit.
 * The daemon does the last two in the background instead. */
void kbn_engine_settle(kbn_engine *engine, kbn_instant now);

/* A NULL value removes the setting. */
bool kbn_engine_set(kbn_engine *engine, const char *kind, const char *key, const char *value, kbn_instant now,
                    kbn_error *err);
/* Adds the action to the events, which are the audit log. */
void kbn_engine_record(kbn_engine *engine, const kbn_operator_action *action, kbn_instant now);

/* These check the grant, and record what was done. A hidden broker fails as one that does not exist. */
bool kbn_engine_override(kbn_engine *engine, const kbn_grant *grant, const kbn_override *override,
                         kbn_instant now, kbn_error *err);
bool kbn_engine_lift(kbn_engine *engine, const kbn_grant *grant, const char *who, kbn_uuid override_id,
                     kbn_instant now, kbn_error *err);
/* Takes a broker that is gone for good out of the network, and keeps its history. For administrators. */
bool kbn_engine_forget(kbn_engine *engine, const char *who, const char *broker, kbn_instant now,
                       kbn_error *err);
