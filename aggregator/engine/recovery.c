#include "engine/recovery.h"

#include <string.h>

#include "engine/alerting.h"
#include "engine/network_edit.h"
#include "engine/plan.h"
#include "engine/runs.h"
#include "kbn/base/text.h"

static void put_link(const kbn_link *link, kbn_buffer *out) {
    kbn_link_report report = {link->key.to, link->key.name, link->key.kind, link->reported_state,
                              .values = link->values};
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        report.notes[note] = link->notes[note];
    kbn_link_report_encode(&report, out);
    const int64_t numbers[] = {
        link->since_wall_ms, link->reported.steady_ms, link->reported.wall_ms, link->estimated_ms,
        link->totals[0],     link->totals[1],          link->totals[2],        link->out,
        link->held};
    for (size_t i = 0; i < KBN_COUNT(numbers); i++)
        kbn_put_int(out, numbers[i]);
    kbn_forecast_encode(&link->forecast, out);
    kbn_estimate_encode(&link->estimate, out);
    kbn_hold_encode(&link->hold, out);
}

static void get_link(kbn_engine *engine, kbn_broker *broker, kbn_cursor *in) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_link_report report;
    kbn_link_report_decode(in, &arena, &report);
    kbn_link *link =
        kbn_network_insert_link(&engine->network, broker, broker->links.count,
                                &(kbn_link_key){broker->name, report.to, report.name, report.kind});
    link->reported_state = report.state;
    kbn_link_set_values(link, &report, false);
    int64_t *numbers[] = {&link->since_wall_ms, &link->reported.steady_ms, &link->reported.wall_ms,
                          &link->estimated_ms,  &link->totals[0],          &link->totals[1],
                          &link->totals[2]};
    for (size_t i = 0; i < KBN_COUNT(numbers); i++)
        *numbers[i] = kbn_get_int(in);
    link->out = kbn_get_int(in);
    link->held = kbn_get_int(in);
    kbn_forecast_decode(in, &link->forecast);
    kbn_estimate_decode(in, &link->estimate);
    kbn_hold_decode(in, &link->hold);
    kbn_engine_note_cost_source(engine, link);
}

static void put_broker(const kbn_broker *broker, kbn_buffer *out) {
    kbn_put_string(out, broker->name);
    kbn_put_uint(out, broker->listed);
    kbn_put_uint(out, broker->in_mesh);
    kbn_put_uint(out, broker->state);
    const int64_t numbers[] = {broker->since_wall_ms, broker->reported_wall_ms, broker->interval_ms,
                               broker->silent_at_ms, broker->clock_offset_ms};
    for (size_t i = 0; i < KBN_COUNT(numbers); i++)
        kbn_put_int(out, numbers[i]);
    kbn_runs_encode(broker->runs, out);
    kbn_put_uint(out, broker->links.count);
    KBN_EACH (link, broker->links)
        put_link(*link, out);
}

static void get_broker(kbn_engine *engine, kbn_cursor *in) {
    kbn_broker *broker = kbn_network_need_broker(&engine->network, kbn_get_text(in));
    broker->listed = kbn_get_below(in, 2);
    broker->in_mesh = kbn_get_below(in, 2);
    broker->state = kbn_get_below(in, KBN_BROKER_STATE_COUNT);
    int64_t *numbers[] = {&broker->since_wall_ms, &broker->reported_wall_ms, &broker->interval_ms,
                          &broker->silent_at_ms, &broker->clock_offset_ms};
    for (size_t i = 0; i < KBN_COUNT(numbers); i++)
        *numbers[i] = kbn_get_int(in);
    kbn_runs_free(broker->runs);
    broker->runs = kbn_runs_decode(in);
    for (size_t left = kbn_get_count(in); left && !in->failed; left--)
        get_link(engine, broker, in);
}

void kbn_checkpoint_encode(const kbn_engine *engine, kbn_instant now, kbn_buffer *out) {
    kbn_put_int(out, now.steady_ms);
    kbn_put_uint(out, engine->events.newest);
    kbn_put_uint(out, engine->routes_version);
    kbn_put_uint(out, engine->network.brokers.count);
    KBN_EACH (broker, engine->network.brokers)
        put_broker(*broker, out);
    kbn_put_uint(out, kbn_table_count(&engine->alerts));
    KBN_AUTO_BUFFER record = {0};
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        kbn_buffer_truncate(&record, 0);
        kbn_alert_record_encode(&(kbn_alert_record){alert->facts, alert->began_ms}, &record);
        kbn_put_bytes(out, record.data, record.size);
    }
    kbn_routes_encode(engine->routes, out);
}

static void free_record(void *record) {
    if (record)
        kbn_buffer_free(record);
    free(record);
}

static bool add_alert(kbn_recovery *r, kbn_cursor content) {
    kbn_alert_record record;
    if (!kbn_alert_record_decode(content, &record))
        return false;
    free_record(kbn_table_remove(&r->alerts, &record.facts.id, sizeof record.facts.id));
    if (record.facts.state != KBN_RESOLVED) {
        kbn_buffer *copy = kbn_alloc(1, sizeof *copy);
        kbn_buffer_add(copy, content.at, (size_t)(content.end - content.at));
        kbn_table_put(&r->alerts, &record.facts.id, sizeof record.facts.id, copy);
    }
    r->last_ms = KBN_MAX(r->last_ms, record.began_ms);
    return true;
}

static void replace_routes(kbn_engine *engine, kbn_routes *routes) {
    kbn_routes_free(engine->routes);
    engine->routes = routes;
}

static bool add_checkpoint(kbn_recovery *r, kbn_cursor in) {
    kbn_engine *engine = r->engine;
    r->last_ms = kbn_get_int(&in);
    r->routes_event = kbn_get_uint(&in);
    engine->events.forgotten = engine->events.stored = engine->events.newest = r->routes_event;
    engine->routes_version = kbn_get_uint(&in);
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        get_broker(engine, &in);
    for (size_t left = kbn_get_count(&in); left; left--)
        if (!add_alert(r, kbn_get_bytes(&in)))
            return false;
    kbn_routes *routes = kbn_routes_decode(&in);
    if (routes)
        replace_routes(engine, routes);
    kbn_engine_due(engine, r->last_ms);
    return routes != NULL;
}

/* The engine has no rules yet, so a report changes the network alone. */
static bool add_report(kbn_recovery *r, kbn_cursor content) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_report_record record;
    if (!kbn_report_record_decode(content, &arena, &record))
        return false;
    kbn_engine_tick(r->engine, record.arrived);
    kbn_engine_apply(r->engine, &record);
    r->last_ms = KBN_MAX(r->last_ms, record.arrived.steady_ms);
    return true;
}

static bool add_tick(kbn_recovery *r, kbn_cursor content) {
    r->last_ms = kbn_get_int(&content);
    kbn_engine_tick(r->engine, (kbn_instant){r->last_ms, kbn_get_int(&content)});
    return !content.failed;
}

static const kbn_edge *edge_of(const kbn_graph *graph, uint32_t from, const kbn_next_hop_change *change) {
    const kbn_node *node = &graph->nodes.items[from];
    uint32_t next = change->next ? kbn_graph_find_node(graph, change->next) : KBN_NO_NODE;
    for (uint32_t i = node->first_edge; i < node->first_edge + node->edge_count; i++)
        if (graph->edges.items[i].to == next && kbn_text_equal(graph->edges.items[i].name, change->link_name))
            return &graph->edges.items[i];
    return NULL;
}

static void follow_reroute(kbn_recovery *r, kbn_reroute reroute) {
    kbn_engine *engine = r->engine;
    if (!r->routes_carried) {
        kbn_graph known = {0};
        kbn_engine_draw_graph(engine, true, &known);
        replace_routes(engine, kbn_routes_carry(engine->routes, &known));
        r->routes_carried = true;
    }
    engine->routes_version = reroute.version;
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    uint32_t from = kbn_graph_find_node(graph, reroute.from);
    for (kbn_next_hop_change change; from != KBN_NO_NODE && kbn_reroute_next_change(&reroute, &change);) {
        uint32_t to = kbn_graph_find_node(graph, change.to);
        if (to != KBN_NO_NODE)
            kbn_routes_set(engine->routes, from, to, edge_of(graph, from, &change));
    }
}

static bool add_event(kbn_recovery *r, kbn_cursor content) {
    kbn_event event;
    if (!kbn_event_decode(content, &event))
        return false;
    kbn_event_log_add(&r->engine->events, event.number, content);
    r->engine->events.stored = event.number;
    if (event.kind == KBN_EVENT_REROUTE && event.number > r->routes_event)
        follow_reroute(r, event.reroute);
    return true;
}

static bool add_setting(kbn_recovery *r, kbn_cursor content) {
    kbn_setting setting;
    return kbn_setting_decode(content, &setting) && kbn_settings_put(&r->engine->settings, &setting);
}

bool kbn_recovery_add(kbn_recovery *r, kbn_record_kind kind, kbn_cursor content) {
    static bool (*const readers[KBN_RECORD_KIND_COUNT])(kbn_recovery *, kbn_cursor) = {
        [KBN_RECORD_REPORT] = add_report,   [KBN_RECORD_ALERT] = add_alert,
        [KBN_RECORD_TICK] = add_tick,       [KBN_RECORD_EVENT] = add_event,
        [KBN_RECORD_SETTING] = add_setting, [KBN_RECORD_CHECKPOINT] = add_checkpoint,
    };
    r->engine = r->engine ? r->engine : kbn_engine_blank();
    return readers[kind] && readers[kind](r, content);
}

static void shift_time(kbn_network *network, int64_t shift_ms) {
    KBN_EACH (broker, network->brokers) {
        (*broker)->silent_at_ms += (*broker)->silent_at_ms == KBN_NEVER ? 0 : shift_ms;
        KBN_EACH (link, (*broker)->links) {
            (*link)->reported.steady_ms += shift_ms;
            (*link)->estimated_ms += shift_ms;
            (*link)->hold.until_ms += shift_ms;
        }
    }
}

kbn_engine *kbn_recovery_finish(kbn_recovery *r, kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_engine *engine = r->engine = r->engine ? r->engine : kbn_engine_blank();
    int64_t shift_ms = now.steady_ms - r->last_ms;
    shift_time(&engine->network, shift_ms);
    kbn_engine_await_senders(engine, now.steady_ms + KBN_RECONNECT_GRACE_MS);
    engine->work->keeps_records = true;
    kbn_engine_adopt(engine, mesh, rules, now);
    KBN_TABLE_EACH (kbn_buffer, stored, r->alerts) {
        kbn_alert_record record;
        kbn_alert_record_decode(kbn_cursor_of(stored), &record);
        record.began_ms += shift_ms;
        kbn_alert_restore(engine, &record, now);
    }
    kbn_engine_reload_overrides(engine, now);
    kbn_engine_tick(engine, now);
    kbn_engine_run_native_rules(engine, now);
    kbn_engine_plan_now(engine, now);
    r->engine = NULL;
    kbn_recovery_free(r);
    return engine;
}

void kbn_recovery_free(kbn_recovery *r) {
    kbn_engine_free(r->engine);
    kbn_table_clear(&r->alerts, free_record);
    *r = (kbn_recovery){0};
}
