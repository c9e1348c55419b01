#include "engine/checkpoint.h"

#include "engine/ingest.h"
#include "engine/link_paths.h"
#include "engine/network_edit.h"
#include "engine/runs.h"

static void put_link(const kbn_link *link, kbn_buffer *out) {
    kbn_link_report report = {.to = link->key.to,
                              .name = link->key.name,
                              .kind = link->key.kind,
                              .state = link->reported_state,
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
    kbn_link *link = kbn_network_insert_link(
        &engine->network, broker, broker->links.count,
        &(kbn_link_key){.from = broker->name, .to = report.to, .name = report.name, .kind = report.kind});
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
    kbn_broker *broker = kbn_network_ensure_broker(&engine->network, kbn_get_text(in));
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

/* Certificates, ledgers and paths end the checkpoint, where earlier releases wrote nothing and read nothing.
 * An empty name ends the certificates. */
static void put_certificates(const kbn_network *network, kbn_buffer *out) {
    KBN_EACH (broker, network->brokers) {
        if (!(*broker)->certificate_ends_wall_ms)
            continue;
        kbn_put_string(out, (*broker)->name);
        kbn_put_int(out, (*broker)->certificate_ends_wall_ms);
    }
    kbn_put_string(out, "");
}

static void get_certificates(kbn_network *network, kbn_cursor *in) {
    for (const char *name; kbn_cursor_more(in) && *(name = kbn_get_text(in));) {
        kbn_broker *broker = kbn_network_find_broker(network, name);
        int64_t ends_wall_ms = kbn_get_int(in);
        if (broker)
            broker->certificate_ends_wall_ms = ends_wall_ms;
    }
}

static void put_ledgers(const kbn_network *network, kbn_buffer *out) {
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (link, (*broker)->links) {
            kbn_put_uint(out, (*link)->ledger != NULL);
            if ((*link)->ledger)
                kbn_ledger_encode((*link)->ledger, out);
        }
    }
}

static void get_ledgers(const kbn_network *network, kbn_cursor *in) {
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (link, (*broker)->links) {
            if (!kbn_cursor_more(in) || !kbn_get_below(in, 2))
                continue;
            free((*link)->ledger);
            (*link)->ledger = kbn_alloc(1, sizeof(kbn_ledger));
            kbn_ledger_decode(in, (*link)->ledger);
        }
    }
}

/* An empty name ends the services. */
static void put_services(const kbn_network *network, kbn_buffer *out) {
    KBN_EACH (broker, network->brokers) {
        if (!(*broker)->service)
            continue;
        kbn_put_string(out, (*broker)->name);
        kbn_service_encode((*broker)->service, out);
    }
    kbn_put_string(out, "");
}

static void get_services(kbn_network *network, kbn_cursor *in) {
    for (const char *name; kbn_cursor_more(in) && *(name = kbn_get_text(in));) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        const kbn_service *service = kbn_service_decode(in, &arena);
        kbn_broker *broker = kbn_network_find_broker(network, name);
        if (broker && !broker->service)
            broker->service = kbn_service_copy(service, NULL);
    }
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
        kbn_alert_record_encode(&(kbn_alert_record){.facts = alert->facts, .began_ms = alert->began_ms},
                                &record);
        kbn_put_bytes(out, record.data, record.size);
    }
    kbn_routes_encode(engine->routes, out);
    put_certificates(&engine->network, out);
    put_ledgers(&engine->network, out);
    kbn_link_paths_encode(&engine->network, out);
    put_services(&engine->network, out);
}

bool kbn_checkpoint_decode(kbn_cursor in, kbn_engine *engine, kbn_checkpoint *checkpoint) {
    *checkpoint = (kbn_checkpoint){.steady_ms = kbn_get_int(&in)};
    checkpoint->newest_event = kbn_get_uint(&in);
    engine->routes_version = kbn_get_uint(&in);
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        get_broker(engine, &in);
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        KBN_APPEND(checkpoint->alerts, kbn_get_bytes(&in));
    kbn_routes *routes = kbn_routes_decode(&in);
    if (!routes)
        return false;
    kbn_routes_free(engine->routes);
    engine->routes = routes;
    get_certificates(&engine->network, &in);
    get_ledgers(&engine->network, &in);
    kbn_link_paths_decode(&engine->network, &in);
    get_services(&engine->network, &in);
    return !in.failed;
}
