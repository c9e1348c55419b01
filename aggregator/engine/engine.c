/* The engine's life, its configuration, and what time does to it. */
#include "engine/alerting.h"
#include "engine/chronicle.h"
#include "engine/network_edit.h"
#include "engine/patterns.h"
#include "engine/plan.h"
#include "engine/runs.h"
#include "engine/snapshot.h"
#include "kbn/aggregator/routers.h"

/* A broker of the mesh file that never reports is taken to have the default interval. */
enum { FIRST_REPORT_DUE_MS = 3 * KBN_DEFAULT_INTERVAL_MS };

kbn_engine *kbn_engine_blank(void) {
    kbn_engine *engine = kbn_alloc(1, sizeof *engine);
    engine->work = kbn_alloc(1, sizeof *engine->work);
    engine->work->due_ms = KBN_NEVER;
    engine->routes = kbn_routes_plan(NULL, &(kbn_graph){0});
    return engine;
}

kbn_engine *kbn_engine_new(kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_engine *engine = kbn_engine_blank();
    kbn_engine_configure(engine, mesh, rules, now);
    return engine;
}

void kbn_engine_free(kbn_engine *engine) {
    if (!engine)
        return;
    kbn_engine_work *work = engine->work;
    kbn_patterns_drop(work);
    kbn_chronicle_free(work->chronicle);
    kbn_table_clear(&engine->alerts, kbn_alert_free);
    kbn_network_free(&engine->network);
    kbn_rules_free(&engine->rules);
    kbn_mesh_free(engine->mesh);
    kbn_routes_free(engine->routes);
    kbn_event_log_free(&engine->events);
    kbn_settings_free(&engine->settings);
    kbn_overrides_free(&engine->overrides);
    kbn_buffer_free(&work->records);
    kbn_buffer_free(&work->scratch);
    kbn_arena_free(&work->reads_arena);
    kbn_engine_free_link_rules(work);
    free(work->broker_rules.items);
    free(work->snapshot_rules.items);
    free(work);
    free(engine);
}

kbn_buffer *kbn_engine_scratch(kbn_engine *engine) {
    kbn_buffer_truncate(&engine->work->scratch, 0);
    return &engine->work->scratch;
}

void kbn_engine_keep(kbn_engine *engine, kbn_record_kind kind) {
    if (engine->work->keeps_records)
        kbn_record_append(&engine->work->records, kind, &engine->work->scratch);
}

void kbn_engine_due(kbn_engine *engine, int64_t due_ms) {
    engine->work->due_ms = KBN_MIN(engine->work->due_ms, due_ms);
}

void kbn_engine_await_senders(kbn_engine *engine, int64_t until_ms) {
    KBN_EACH (entry, engine->network.brokers) {
        kbn_broker *broker = *entry;
        broker->silent_at_ms = KBN_MAX(broker->silent_at_ms, until_ms);
        if (broker->router)
            broker->router->absent_at_ms = KBN_MAX(broker->router->absent_at_ms, until_ms);
    }
}

void kbn_engine_need_routes(kbn_engine *engine, kbn_route_need need) {
    engine->work->route_need = KBN_MAX(engine->work->route_need, need);
}

void kbn_engine_retire_link(kbn_engine *engine, kbn_broker *from, size_t position, kbn_instant now) {
    kbn_link *link = from->links.items[position];
    kbn_alerts_end_on(engine, (kbn_target){from, link}, now);
    if (link->to)
        kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
    kbn_network_remove_link(&engine->network, from, position);
}

void kbn_engine_set_broker_state(kbn_engine *engine, kbn_broker *broker, kbn_broker_state state,
                                 kbn_instant now) {
    kbn_chronicle_note_broker(engine, broker, state, now);
    broker->listed = true;
    broker->state = state;
    broker->since_wall_ms = now.wall_ms;
    KBN_EACH (link, broker->links)
        if ((*link)->reported_state != KBN_LINK_UNKNOWN)
            (*link)->since_wall_ms = now.wall_ms;
    engine->work->changes++;
}

static void remove_broker(kbn_engine *engine, kbn_broker *gone, kbn_instant now) {
    gone->inbound_links++; /* so that it outlives its links */
    while (gone->links.count)
        kbn_engine_retire_link(engine, gone, gone->links.count - 1, now);
    KBN_EACH (broker, engine->network.brokers)
        for (size_t i = (*broker)->links.count; gone->inbound_links > 1 && i--;)
            if ((*broker)->links.items[i]->to == gone)
                kbn_engine_retire_link(engine, *broker, i, now);
    kbn_alerts_end_on(engine, (kbn_target){gone, NULL}, now);
    kbn_router_forget(engine, gone, now);
    kbn_runs_free(gone->runs);
    gone->runs = NULL;
    gone->listed = false;
    gone->inbound_links--;
    kbn_network_release_broker(&engine->network, gone);
    kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
    engine->work->wants_checkpoint = true;
    engine->work->changes++;
}

static void follow_mesh(kbn_engine *engine, kbn_instant now) {
    KBN_AUTO(kbn_strings_free) kbn_strings gone = {0};
    KBN_EACH (broker, engine->network.brokers)
        if ((*broker)->in_mesh && !kbn_mesh_find_broker(engine->mesh, (*broker)->name, NULL))
            kbn_strings_add(&gone, (*broker)->name);
    KBN_EACH (name, gone)
        remove_broker(engine, kbn_network_find_broker(&engine->network, *name), now);
    KBN_EACH (settings, engine->mesh->brokers) {
        kbn_broker *broker = kbn_network_need_broker(&engine->network, settings->name);
        broker->in_mesh = true;
        broker->settings = settings;
        if (broker->listed)
            continue;
        kbn_engine_set_broker_state(engine, broker, KBN_BROKER_UNKNOWN, now);
        broker->silent_at_ms = now.steady_ms + FIRST_REPORT_DUE_MS;
        kbn_engine_due(engine, broker->silent_at_ms);
    }
    kbn_routers_compare(engine, now);
    kbn_engine_steer_all(engine);
}

void kbn_engine_adopt(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_mesh *old = engine->mesh;
    engine->mesh = mesh;
    follow_mesh(engine, now);
    kbn_mesh_free(old);
    kbn_engine_install_rules(engine, rules, now);
    kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
    engine->work->wants_checkpoint = true;
}

void kbn_engine_configure(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_engine_adopt(engine, mesh, rules, now);
    kbn_engine_run_native_rules(engine, now);
}

bool kbn_engine_forget(kbn_engine *engine, const char *who, const char *name, kbn_instant now,
                       kbn_error *err) {
    kbn_broker *broker = kbn_network_find_broker(&engine->network, name);
    if (!broker)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no broker \"%s\"", name);
    if (broker->in_mesh)
        return kbn_fail(err, "\"%s\" is in the mesh file; take it out there, and reload", name);
    KBN_AUTO_FREE char *what = kbn_format("forgot the broker %s", name);
    kbn_engine_record(engine, &(kbn_operator_action){.who = who, .what = what, .broker = name}, now);
    remove_broker(engine, broker, now);
    return true;
}

static bool has_come(kbn_engine *engine, int64_t due_ms, kbn_instant now) {
    if (due_ms > now.steady_ms)
        kbn_engine_due(engine, due_ms);
    return due_ms <= now.steady_ms;
}

static void tick_broker(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    bool changed = broker->state != KBN_BROKER_SILENT && has_come(engine, broker->silent_at_ms, now);
    if (changed)
        kbn_engine_set_broker_state(engine, broker, KBN_BROKER_SILENT, now);
    KBN_EACH (entry, broker->links) {
        kbn_link *link = *entry;
        if (link->held && has_come(engine, link->hold.until_ms, now)) {
            link->held = link->out = false;
            kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
            engine->work->changes++;
            changed = true;
        }
    }
    changed |= broker->resteered;
    broker->resteered = false;
    if (changed)
        kbn_alerts_run_on_all_of(engine, broker, now);
    kbn_router_tick(engine, broker, now);
}

void kbn_engine_tick(kbn_engine *engine, kbn_instant now) {
    if (now.steady_ms < engine->work->due_ms)
        return;
    engine->work->due_ms = KBN_NEVER;
    uint64_t changes = engine->work->changes;
    KBN_EACH (broker, engine->network.brokers)
        tick_broker(engine, *broker, now);
    if (engine->work->changes != changes) {
        kbn_buffer *record = kbn_engine_scratch(engine);
        kbn_put_int(record, now.steady_ms);
        kbn_put_int(record, now.wall_ms);
        kbn_engine_keep(engine, KBN_RECORD_TICK);
    }
    kbn_alerts_tick(engine, now);
    kbn_patterns_tick(engine, now);
    kbn_engine_expire_overrides(engine, now);
}

void kbn_engine_run_snapshot_rules(kbn_engine *engine, kbn_instant now) {
    KBN_AUTO_BUFFER findings = {0};
    kbn_snapshot_run(engine, &engine->work->snapshot_rules, now.wall_ms, &findings);
    kbn_snapshot_apply(engine, &engine->work->snapshot_rules, kbn_cursor_of(&findings), now);
}

void kbn_engine_settle(kbn_engine *engine, kbn_instant now) {
    kbn_engine_tick(engine, now);
    kbn_engine_run_snapshot_rules(engine, now);
    kbn_engine_tick(engine, now); /* for the rules that read what those before have done */
    if (engine->work->route_need != KBN_ROUTES_CURRENT)
        kbn_engine_plan_now(engine, now);
    kbn_patterns_tick(engine, now); /* for the reroutes */
}
