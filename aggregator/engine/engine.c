#include "engine/engine.h"

#include "engine/alerts.h"
#include "engine/change_log.h"
#include "engine/configure.h"
#include "engine/event_log.h"
#include "engine/incident_list.h"
#include "engine/incident_review.h"
#include "engine/inventory.h"
#include "engine/journal_buffer.h"
#include "engine/native_rules.h"
#include "engine/network_edit.h"
#include "engine/override_commands.h"
#include "engine/overrides.h"
#include "engine/pattern_runner.h"
#include "engine/plan.h"
#include "engine/routers.h"
#include "engine/rule_index.h"
#include "engine/schedule.h"
#include "engine/self_checks.h"
#include "engine/setting_table.h"
#include "engine/snapshot.h"

kbn_engine *kbn_engine_new_unconfigured(void) {
    kbn_engine *engine = kbn_alloc(1, sizeof *engine);
    engine->journal = kbn_alloc(1, sizeof *engine->journal);
    engine->rule_index = kbn_rule_index_new(&engine->rules);
    engine->schedule = kbn_alloc(1, sizeof *engine->schedule);
    engine->schedule->next_tick_ms = KBN_NEVER;
    engine->routes = kbn_routes_plan(NULL, &(kbn_graph){0});
    return engine;
}

kbn_engine *kbn_engine_new(kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_engine *engine = kbn_engine_new_unconfigured();
    kbn_engine_configure(engine, mesh, rules, now);
    return engine;
}

void kbn_engine_free(kbn_engine *engine) {
    if (!engine)
        return;
    kbn_patterns_uninstall(engine);
    kbn_change_log_free(engine->change_log);
    kbn_alerts_free(engine);
    kbn_incident_list_free(&engine->incidents);
    kbn_network_free(&engine->network);
    kbn_rule_index_free(engine->rule_index);
    kbn_rules_free(&engine->rules);
    kbn_mesh_free(engine->mesh);
    kbn_routes_free(engine->routes);
    kbn_event_log_free(&engine->events);
    kbn_setting_table_free(&engine->settings.all);
    kbn_setting_table_free(&engine->local_state);
    kbn_overrides_free(&engine->overrides);
    kbn_journal_buffer_free(engine->journal);
    free(engine->schedule);
    free(engine);
}

/* Returns whether the time has come. If it has not, this asks for a tick then. */
static bool is_due(kbn_engine *engine, int64_t due_ms, kbn_instant now) {
    if (due_ms > now.steady_ms)
        kbn_schedule_tick(engine->schedule, due_ms);
    return due_ms <= now.steady_ms;
}

/* Returns whether it has fallen silent. Its rules have not run yet. */
static bool review_silence(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    if (broker->state == KBN_BROKER_SILENT || !is_due(engine, broker->silent_at_ms, now))
        return false;
    kbn_inventory_set_broker_state(engine, broker, KBN_BROKER_SILENT, now);
    broker->needs_rules = true;
    return true;
}

/* The links to a broker that has come into service get their alerts with their next reports. */
static void tick_broker(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    bool changed = broker->planned && is_due(engine, broker->in_service_ms, now);
    if (changed) {
        broker->planned = false;
        kbn_schedule_snapshot_rules(engine->schedule);
    }
    KBN_EACH (entry, broker->links) {
        kbn_link *link = *entry;
        if (link->held && is_due(engine, link->hold.until_ms, now)) {
            link->held = link->out = false;
            kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
            kbn_schedule_snapshot_rules(engine->schedule);
            changed = true;
        }
    }
    changed |= broker->needs_rules;
    broker->needs_rules = false;
    if (changed)
        kbn_native_rules_run_on_broker(engine, broker, now);
    kbn_router_tick(engine, broker, now);
}

void kbn_engine_tick(kbn_engine *engine, kbn_instant now) {
    if (now.steady_ms < engine->schedule->next_tick_ms)
        return;
    engine->schedule->next_tick_ms = KBN_NEVER;
    uint64_t revision = engine->schedule->network_revision;
    bool any_fell_silent = false;
    KBN_EACH (broker, engine->network.brokers)
        any_fell_silent |= review_silence(engine, *broker, now);
    /* There is no mesh while recovery replays the store. */
    if (any_fell_silent && engine->mesh)
        kbn_engine_remove_renamed(engine, now);
    KBN_EACH (broker, engine->network.brokers)
        tick_broker(engine, *broker, now);
    if (engine->schedule->network_revision != revision) {
        kbn_buffer *record = kbn_journal_buffer_begin(engine->journal);
        kbn_put_int(record, now.steady_ms);
        kbn_put_int(record, now.wall_ms);
        kbn_journal_buffer_append(engine->journal, KBN_RECORD_TICK);
    }
    kbn_self_checks_tick(engine, now);
    kbn_alerts_tick(engine, now);
    kbn_patterns_tick(engine, now);
    kbn_overrides_expire(engine, now);
}

void kbn_engine_settle(kbn_engine *engine, kbn_instant now) {
    kbn_engine_tick(engine, now);
    kbn_snapshot_run_now(engine, now);
    /* Native rules may read the steering that the snapshot rules have just changed. */
    kbn_engine_tick(engine, now);
    if (engine->schedule->route_need != KBN_ROUTES_CURRENT)
        kbn_plan_run_now(engine, now);
    kbn_patterns_tick(engine, now); /* Patterns may read the reroutes. */
    kbn_incidents_review(engine, now);
}
