/* engine.h: the aggregator's whole logic. Reports go in; alerts, routes and events come out.
 * The engine is told the time and does no I/O, so the daemon, the simulator and the tests all run the same
 * code. One thread owns it. Callers may read its fields, and change it only through functions. */
#pragma once

#include "kbn/aggregator/events.h"
#include "kbn/aggregator/incidents.h"
#include "kbn/aggregator/overrides.h"
#include "kbn/aggregator/settings.h"
#include "kbn/topology/routes.h"

/* These count from the start of the process. */
typedef struct {
    uint64_t reports, previewed_reports, repeated_reports, refused_requests, samples, ignored_attributes;
} kbn_counters;

typedef struct {
    kbn_mesh *mesh;
    kbn_rules rules;         /* The saved rules follow those of the mesh file and the stock rules. */
    uint64_t rules_revision; /* This rises whenever the mesh or the rules are replaced. */
    kbn_network network;
    kbn_table alerts; /* This holds each pending or firing kbn_alert, by its id. */
    /* The rules and brokers of the latest alerts to end while pending, of which no event tells. */
    kbn_table past_alerts;
    /* By an alert's id, the kbn_alert_ending of those that have ended without a recovery, until the incidents
     * know. */
    kbn_table unrecovered;
    kbn_incidents incidents;
    kbn_routes *routes;
    uint64_t routes_version; /* This rises whenever a next hop changes. */
    uint64_t reloads;        /* This rises whenever the mesh is replaced. */
    kbn_event_log events;
    kbn_settings settings;
    kbn_overrides overrides;
    kbn_counters counters;
    /* Each part below belongs to the module of that name in aggregator/engine/, whose header describes it. */
    struct kbn_schedule *schedule;
    struct kbn_journal_buffer *journal;
    struct kbn_rule_index *rule_index;
    struct kbn_change_log *change_log;         /* This is NULL while there is no pattern. */
    struct kbn_pattern_runner *pattern_runner; /* So is this. */
    kbn_table local_state;
} kbn_engine;

/* Returns a new engine, which owns the mesh and the rules that were compiled from it. */
KBN_NONNULL kbn_engine *kbn_engine_new(kbn_mesh *mesh, kbn_rules rules, kbn_instant now);
void kbn_engine_free(kbn_engine *engine); /* Accepts NULL. */
/* Replaces the mesh and the rules, and owns the new ones. An alert whose rule still exists keeps its timers.
 */
void kbn_engine_configure(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now);

/* Says when the certificate that the aggregator serves ends, and its authority, or 0 for none. Call it at the
 * start and after each kbn_engine_configure(). */
void kbn_engine_set_certificate(kbn_engine *engine, int64_t ends_wall_ms, int64_t authority_ends_wall_ms,
                                kbn_instant now);

void kbn_engine_set_store_failing(kbn_engine *engine, bool is_failing, kbn_instant now);

/* Acts on those reports that tell of the present, but takes none of them: they are not journalled, and count
 * for history when they come again. This keeps alerts and routes going while the store cannot write. */
void kbn_engine_preview(kbn_engine *engine, const kbn_report *reports, size_t count, int64_t sender_wall_ms,
                        kbn_instant now);
/* Applies all of the reports or none. Their links are in the order of kbn_report_sort().
 * `sender_wall_ms` is the request's Date, or KBN_NOT_GIVEN. */
bool kbn_engine_ingest(kbn_engine *engine, const kbn_report *reports, size_t count, int64_t sender_wall_ms,
                       kbn_instant now, kbn_error *err);

/* Runs the timers that are due: silent brokers, hold-downs, pending alerts, patterns and expiring overrides.
 */
void kbn_engine_tick(kbn_engine *engine, kbn_instant now);
/* Ticks, runs the snapshot rules, plans routes and reviews incidents, all on this thread and without a time
 * limit. The daemon runs snapshot rules and plans in the background instead. */
void kbn_engine_settle(kbn_engine *engine, kbn_instant now);

/* Stores a setting and puts it into effect. A NULL value removes the setting. */
bool kbn_engine_set(kbn_engine *engine, const char *kind, const char *key, const char *value, kbn_instant now,
                    kbn_error *err);
/* Adds an operator's action to the events, which are also the audit log. */
void kbn_engine_audit(kbn_engine *engine, const kbn_operator_action *action, kbn_instant now);

/* Fails as kbn_engine_override() would, and adds nothing. A pin must be able to hold now. */
bool kbn_engine_check_override(kbn_engine *engine, const kbn_grant *grant, const kbn_override *override,
                               kbn_instant now, kbn_error *err);
/* Adds a silence, drain or pin. This and kbn_engine_lift(), which removes one, check the grant and write to
 * the audit log. A broker that the grant hides fails like one that does not exist. */
bool kbn_engine_override(kbn_engine *engine, const kbn_grant *grant, const kbn_override *override,
                         kbn_instant now, kbn_error *err);
bool kbn_engine_lift(kbn_engine *engine, const kbn_grant *grant, const char *who, kbn_uuid override_id,
                     kbn_instant now, kbn_error *err);
/* Notes that somebody is working on an open incident, which ends the reminders of it. With a NULL `who` in
 * `acknowledgement`, `actor` takes that back. An incident that the grant hides fails like one that does not
 * exist. */
bool kbn_engine_acknowledge(kbn_engine *engine, const kbn_grant *grant, const char *actor,
                            kbn_uuid incident_id, kbn_acknowledgement acknowledgement, kbn_instant now,
                            kbn_error *err);
/* Removes a broker that is gone for good from the network, and keeps its history. The caller has checked that
 * `who` is an administrator. */
bool kbn_engine_forget(kbn_engine *engine, const char *who, const char *broker, kbn_instant now,
                       kbn_error *err);
