#include "engine/recovery.h"

#include "engine/alerts.h"
#include "engine/checkpoint.h"
#include "engine/configure.h"
#include "engine/engine.h"
#include "engine/event_log.h"
#include "engine/full_links.h"
#include "engine/incident_list.h"
#include "engine/ingest.h"
#include "engine/journal_buffer.h"
#include "engine/local_state.h"
#include "engine/native_rules.h"
#include "engine/network_edit.h"
#include "engine/plan.h"
#include "engine/schedule.h"
#include "engine/setting_effects.h"
#include "engine/settings.h"
#include "kbn/base/text.h"

static void free_record(void *record) {
    if (record)
        kbn_buffer_free(record);
    free(record);
}

static bool add_alert(kbn_recovery *recovery, kbn_cursor content) {
    kbn_alert_record record;
    if (!kbn_alert_record_decode(content, &record))
        return false;
    free_record(kbn_table_remove(&recovery->alerts, &record.facts.id, sizeof record.facts.id));
    if (record.facts.state != KBN_RESOLVED) {
        kbn_buffer *copy = kbn_alloc(1, sizeof *copy);
        kbn_buffer_add(copy, content.at, (size_t)(content.end - content.at));
        kbn_table_put(&recovery->alerts, &record.facts.id, sizeof record.facts.id, copy);
    }
    recovery->last_ms = KBN_MAX(recovery->last_ms, record.began_ms);
    return true;
}

static bool add_checkpoint(kbn_recovery *recovery, kbn_cursor content) {
    kbn_checkpoint checkpoint;
    bool intact = kbn_checkpoint_decode(content, recovery->engine, &checkpoint);
    recovery->last_ms = checkpoint.steady_ms;
    recovery->routes_event = checkpoint.newest_event;
    kbn_event_log_restart(&recovery->engine->events, checkpoint.newest_event);
    KBN_EACH (alert, checkpoint.alerts)
        intact = intact && add_alert(recovery, *alert);
    free(checkpoint.alerts.items);
    kbn_schedule_tick(recovery->engine->schedule, recovery->last_ms);
    return intact;
}

/* The engine has no rules yet, so a report changes the network alone. */
static bool add_report(kbn_recovery *recovery, kbn_cursor content) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_report_record record;
    if (!kbn_report_record_decode(content, &arena, &record))
        return false;
    kbn_engine_tick(recovery->engine, record.arrived);
    kbn_engine_apply_report(recovery->engine, &record);
    recovery->last_ms = KBN_MAX(recovery->last_ms, record.arrived.steady_ms);
    return true;
}

static bool add_tick(kbn_recovery *recovery, kbn_cursor content) {
    recovery->last_ms = kbn_get_int(&content);
    kbn_engine_tick(recovery->engine,
                    (kbn_instant){.steady_ms = recovery->last_ms, .wall_ms = kbn_get_int(&content)});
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

static void replay_reroute(kbn_recovery *recovery, kbn_reroute reroute) {
    kbn_engine *engine = recovery->engine;
    if (!recovery->routes_carried) {
        kbn_graph known = {0};
        kbn_plan_build_graph(engine, true, &known);
        kbn_routes *carried = kbn_routes_carry(engine->routes, &known);
        kbn_routes_free(engine->routes);
        engine->routes = carried;
        recovery->routes_carried = true;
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

static bool add_event(kbn_recovery *recovery, kbn_cursor content) {
    kbn_event event;
    if (!kbn_event_decode(content, &event))
        return false;
    kbn_event_log *log = &recovery->engine->events;
    /* The store replays from before the checkpoint, so that readers can resume across the restart. */
    if (event.number != log->newest + 1)
        kbn_event_log_restart(log, event.number - 1);
    kbn_event_log_append(log, content);
    kbn_event_log_mark_stored(log, event.number);
    if (event.kind == KBN_EVENT_REROUTE && event.number > recovery->routes_event)
        replay_reroute(recovery, event.reroute);
    return true;
}

static bool add_setting(kbn_recovery *recovery, kbn_cursor content) {
    kbn_setting setting;
    if (!kbn_setting_decode(content, &setting))
        return false;
    if (!kbn_local_state_restore(recovery->engine, &setting))
        kbn_settings_restore(&recovery->engine->settings, &setting);
    return true;
}

static bool add_incident(kbn_recovery *recovery, kbn_cursor content) {
    return kbn_incident_list_restore(&recovery->engine->incidents, content);
}

bool kbn_recovery_add(kbn_recovery *recovery, kbn_record_kind kind, kbn_cursor content) {
    static bool (*const readers[KBN_RECORD_KIND_COUNT])(kbn_recovery *, kbn_cursor) = {
        [KBN_RECORD_REPORT] = add_report,     [KBN_RECORD_ALERT] = add_alert,
        [KBN_RECORD_TICK] = add_tick,         [KBN_RECORD_EVENT] = add_event,
        [KBN_RECORD_SETTING] = add_setting,   [KBN_RECORD_CHECKPOINT] = add_checkpoint,
        [KBN_RECORD_INCIDENT] = add_incident,
    };
    if (!recovery->engine)
        recovery->engine = kbn_engine_new_unconfigured();
    return readers[kind] && readers[kind](recovery, content);
}

static void shift_time(kbn_network *network, int64_t shift_ms) {
    KBN_EACH (broker, network->brokers) {
        if ((*broker)->silent_at_ms != KBN_NEVER)
            (*broker)->silent_at_ms += shift_ms;
        KBN_EACH (link, (*broker)->links) {
            (*link)->reported.steady_ms += shift_ms;
            (*link)->estimated_ms += shift_ms;
            (*link)->hold.until_ms += shift_ms;
        }
    }
}

kbn_engine *kbn_recovery_finish(kbn_recovery *recovery, kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    if (!recovery->engine)
        recovery->engine = kbn_engine_new_unconfigured();
    kbn_engine *engine = recovery->engine;
    int64_t shift_ms = now.steady_ms - recovery->last_ms;
    shift_time(&engine->network, shift_ms);
    kbn_network_extend_deadlines(&engine->network, now.steady_ms + KBN_RECONNECT_GRACE_MS);
    engine->journal->enabled = true;
    kbn_engine_swap_config(engine, mesh, rules, now);
    kbn_full_links_restore(engine, now);
    KBN_TABLE_EACH (kbn_buffer, stored, recovery->alerts) {
        kbn_alert_record record;
        kbn_alert_record_decode(kbn_cursor_of(stored), &record);
        record.began_ms += shift_ms;
        kbn_alert_restore(engine, &record, now);
    }
    kbn_incident_list_resume(engine, now);
    kbn_engine_reload_overrides(engine, now);
    kbn_engine_tick(engine, now);
    kbn_native_rules_run_on_all(engine, now);
    kbn_plan_run_now(engine, now);
    recovery->engine = NULL;
    kbn_recovery_free(recovery);
    return engine;
}

void kbn_recovery_free(kbn_recovery *recovery) {
    kbn_engine_free(recovery->engine);
    kbn_table_clear(&recovery->alerts, free_record);
    *recovery = (kbn_recovery){0};
}
