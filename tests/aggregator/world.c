#include "world.h"

#include <stdio.h>
#include <string.h>

#include "engine/checkpoint.h"
#include "engine/recovery.h"
#include "incidents/record.h"
#include "kbn/base/text.h"

static kbn_mesh *load(const world *w, kbn_rules *rules) {
    kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(w->mesh_path, NULL, &problems);
    *rules = kbn_rules_compile(mesh, &problems);
    if (problems.count)
        fail_with("%s", problems.lines.items[0]);
    return mesh;
}

void world_checkpoint(world *w) {
    kbn_buffer_truncate(&w->checkpoint, 0);
    kbn_checkpoint_encode(w->engine, w->now, &w->checkpoint);
    w->checkpoint_at = w->engine->journal->records.size;
    w->engine->journal->wants_checkpoint = false;
}

static void settle(world *w) {
    kbn_engine_settle(w->engine, w->now);
    if (w->engine->journal->wants_checkpoint)
        world_checkpoint(w);
}

world world_new(const char *mesh_text) {
    world w = {.now = {.steady_ms = 1000000, .wall_ms = 1772357400000},
               .mesh_path = scratch_file("mesh.conf", mesh_text)};
    kbn_rules rules;
    kbn_mesh *mesh = load(&w, &rules);
    w.engine = kbn_recovery_finish(&(kbn_recovery){0}, mesh, rules, w.now);
    settle(&w);
    return w;
}

void world_free(world *w) {
    kbn_engine_free(w->engine);
    kbn_buffer_free(&w->checkpoint);
    kbn_buffer_free(&w->text);
}

void world_reload(world *w, const char *mesh_text) {
    w->mesh_path = scratch_file("mesh.conf", mesh_text);
    kbn_rules rules;
    kbn_mesh *mesh = load(w, &rules);
    kbn_engine_configure(w->engine, mesh, rules, w->now);
    settle(w);
}

static void replay(kbn_recovery *recovery, const kbn_buffer *all, size_t from, kbn_record_kind first,
                   kbn_record_kind last) {
    kbn_cursor records = kbn_cursor_over(kbn_buffer_text(all) + from, all->size - from), content;
    for (kbn_record_kind kind; kbn_record_next(&records, &kind, &content);)
        if (kind >= first && kind <= last)
            require(kbn_recovery_add(recovery, kind, content));
}

/* As in the store, each record replaces the one before it. */
static void replay_incidents(kbn_recovery *recovery, const kbn_buffer *all) {
    kbn_table newest = {0};
    kbn_cursor records = kbn_cursor_of(all), content;
    for (kbn_record_kind kind; kbn_record_next(&records, &kind, &content);) {
        kbn_uuid id;
        if (kind == KBN_RECORD_INCIDENT && kbn_incident_record_id(content, &id))
            free(kbn_table_put(&newest, &id, sizeof id, kbn_memdup(&content, sizeof content)));
        else if (kind == KBN_RECORD_INCIDENT)
            free(kbn_table_remove(&newest, &id, sizeof id));
    }
    KBN_TABLE_EACH (kbn_cursor, record, newest)
        require(kbn_recovery_add(recovery, KBN_RECORD_INCIDENT, *record));
    kbn_table_clear(&newest, free);
}

void world_restart(world *w) {
    KBN_AUTO_BUFFER records = w->engine->journal->records;
    w->engine->journal->records = (kbn_buffer){0};
    kbn_engine_free(w->engine);
    kbn_recovery recovery = {0};
    require(kbn_recovery_add(&recovery, KBN_RECORD_CHECKPOINT, kbn_cursor_of(&w->checkpoint)));
    replay(&recovery, &records, 0, KBN_RECORD_SETTING, KBN_RECORD_SETTING);
    replay(&recovery, &records, w->checkpoint_at, KBN_RECORD_REPORT, KBN_RECORD_TICK);
    replay(&recovery, &records, 0, KBN_RECORD_EVENT, KBN_RECORD_EVENT);
    replay_incidents(&recovery, &records);
    kbn_rules rules;
    kbn_mesh *mesh = load(w, &rules);
    w->now.steady_ms = w->now.steady_ms % 1000 + 77000;
    w->engine = kbn_recovery_finish(&recovery, mesh, rules, w->now);
    kbn_buffer *since = &w->engine->journal->records, all = records;
    kbn_buffer_add(&all, kbn_buffer_text(since), since->size);
    records = *since;
    *since = all;
    settle(w);
}

void world_report(world *w, const char *format, ...) {
    KBN_AUTO_FREE char *xml = NULL;
    va_list values;
    va_start(values, format);
    require(vasprintf(&xml, format, values) >= 0);
    va_end(values);
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    kbn_error err;
    if (!kbn_report_parse(xml, strlen(xml), &batch, &err) ||
        !kbn_engine_ingest(w->engine, batch.reports.items, batch.reports.count, KBN_NOT_GIVEN, w->now, &err))
        fail_with("%s", err.text);
    settle(w);
}

static void write_hop(char *word, kbn_buffer *xml) {
    static const char *const names[] = {"address", "rtt_ms", "loss_pct"};
    kbn_buffer_add_text(xml, "<hop");
    for (size_t i = 0; i < KBN_COUNT(names) && word && *word != '*'; i++)
        kbn_buffer_printf(xml, " %s='%s'", names[i], strsep(&word, "/"));
    kbn_buffer_add_text(xml, "/>");
}

void world_traceroute(world *w, const char *from, const char *to, const char *hops) {
    KBN_AUTO_BUFFER xml = {0};
    KBN_AUTO_FREE char *words = kbn_strdup(hops);
    for (char *rest = words; rest;)
        write_hop(strsep(&rest, " "), &xml);
    bool is_cut = hops[strlen(hops) - 1] == '*';
    world_report(w,
                 "<report broker='%s' partial='true'><link to='%s' state='%s'>"
                 "<traceroute cut='%d'>%s</traceroute></link></report>",
                 from, to, is_cut ? "down" : "up", is_cut, xml.data);
}

void world_triangle(world *w, const char *a_to_c) {
    world_report(
        w,
        "<reports><report broker='a' interval_ms='1000'><link to='b' rtt_ms='10'/><link to='c' %s/></report>"
        "<report broker='b'><link to='a' rtt_ms='10'/><link to='c' rtt_ms='10'/></report>"
        "<report broker='c'><link to='a' rtt_ms='15'/><link to='b' rtt_ms='10'/></report></reports>",
        a_to_c);
}

void world_wait(world *w, int64_t ms) {
    w->now.steady_ms += ms;
    w->now.wall_ms += ms;
    settle(w);
}

static kbn_buffer *fresh_text(world *w) {
    kbn_buffer_truncate(&w->text, 0);
    return &w->text;
}

const char *world_query(world *w, const char *xpath) {
    kbn_grant everything = {.role = KBN_ADMIN};
    kbn_lens lens = kbn_lens_make(&w->engine->network, &everything);
    kbn_error err;
    KBN_AUTO_DOCUMENT *result = kbn_view_query(&lens, xpath, w->now.wall_ms, &err);
    if (!result)
        fail_with("%s: %s", xpath, err.text);
    if (result->children && result->children->type == XML_TEXT_NODE)
        kbn_buffer_add_text(fresh_text(w), (const char *)result->children->content);
    else if (result->children)
        kbn_document_write_xml(result, fresh_text(w));
    else
        fresh_text(w);
    return kbn_buffer_text(&w->text);
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static char *describe(const kbn_alert_facts *alert) {
    const kbn_link_key *on = &alert->subject;
    return kbn_format("%s %s%s%s %s;", alert->rule, on->from ? on->from : "*", on->to ? ">" : "",
                      on->to ? on->to : "", kbn_alert_state_names[alert->state]);
}

const char *world_alerts(world *w) {
    KBN_AUTO(kbn_strings_free) kbn_strings lines = {0};
    KBN_TABLE_EACH (kbn_alert, alert, w->engine->alerts)
        KBN_APPEND(lines, describe(&alert->facts));
    KBN_SORT(lines, by_text);
    fresh_text(w);
    KBN_EACH (line, lines)
        kbn_buffer_add_text(&w->text, *line);
    return kbn_buffer_text(&w->text);
}

const char *world_events(world *w, kbn_event_kind kind, const char *broker) {
    fresh_text(w);
    for (kbn_event event; kbn_event_log_get(&w->engine->events, w->told + 1, &event); w->told++) {
        if (event.kind != kind || (broker && !kbn_text_equal(broker, kbn_event_broker(&event))))
            continue;
        if (kind == KBN_EVENT_PATH) {
            kbn_changed_hops hops;
            kbn_path_change_read(&event.path, &hops);
            kbn_buffer_printf(&w->text, "%s;", kbn_traceroute_describe_change(&hops.before, &hops.now).text);
            continue;
        }
        KBN_AUTO_FREE char *alert = kind == KBN_EVENT_ALERT ? describe(&event.alert) : NULL;
        kbn_buffer_add_text(&w->text, alert                       ? alert
                                      : kind == KBN_EVENT_REROUTE ? event.reroute.reason
                                                                  : event.action.what);
    }
    return kbn_buffer_text(&w->text);
}

const char *world_next_hop(world *w, const char *from, const char *to) {
    const kbn_graph *graph = kbn_routes_graph(w->engine->routes);
    const kbn_edge *next =
        kbn_routes_next(w->engine->routes, kbn_graph_find_node(graph, from), kbn_graph_find_node(graph, to));
    return next ? graph->nodes.items[next->to].name : "-";
}
