/* Serves /metrics in Prometheus' text format, in base units. */
#include <ctype.h>
#include <string.h>

#include "api.h"
#include "events.h"
#include "kbn/base/options.h"
#include "reader/status.h"
#include "reader/whereabouts.h"

typedef struct {
    const kbn_visible_link *link;
    const char *labels;
} labelled_link;

typedef struct {
    const kbn_request *request;
    const kbn_reader *reader;
    kbn_buffer *out;
    KBN_ARRAY(labelled_link) links;
    kbn_arena arena;
    const char *name, *help; /* These are the current family's. `help` is NULL once it is written. */
} writer;

static void add_label(kbn_buffer *labels, const char *name, const char *value) {
    if (!value)
        return;
    kbn_buffer_printf(labels, "%s%s=", labels->size ? "," : "", name);
    kbn_buffer_add_json(labels, value); /* Without control characters, JSON has the same escapes. */
}

static void add_subject(kbn_buffer *labels, const kbn_link_key *key) {
    add_label(labels, key->to ? "from" : "broker", key->from);
    add_label(labels, "to", key->to);
    add_label(labels, "name", key->name);
    add_label(labels, "kind", key->kind == KBN_KIND_BROKER ? NULL : kbn_link_kind_names[key->kind]);
}

static void start_family(writer *text, const char *name, const char *help) {
    text->name = name;
    text->help = help;
}

/* A family without samples leaves no trace, not even its name. */
static void add_sample(writer *text, const char *labels, double value) {
    if (text->help)
        kbn_buffer_printf(text->out, "# HELP %s %s\n# TYPE %s %s\n", text->name, text->help, text->name,
                          strstr(text->name, "_total") ? "counter" : "gauge");
    text->help = NULL;
    kbn_buffer_printf(text->out, *labels ? "%s{%s} %.15g\n" : "%s%s %.15g\n", text->name, labels, value);
}

static void add_sample_with(writer *text, const char *labels, const char *name, const char *label,
                            double value) {
    KBN_AUTO_BUFFER all = {0};
    kbn_buffer_add_text(&all, labels);
    add_label(&all, name, label);
    add_sample(text, kbn_buffer_text(&all), value);
}

static void collect_links(writer *text, bool with_clients) {
    KBN_AUTO_BUFFER labels = {0};
    KBN_EACH_BROKER (broker, text->reader) {
        KBN_EACH_LINK (link, broker) {
            const kbn_link_key *key = kbn_visible_link_key(link);
            if (key->kind == KBN_KIND_CLIENT && !with_clients)
                continue;
            kbn_buffer_truncate(&labels, 0);
            add_subject(&labels, key);
            KBN_APPEND(text->links,
                       (labelled_link){.link = link,
                                       .labels = kbn_arena_strndup(&text->arena, labels.data, labels.size)});
        }
    }
}

static void write_measured(writer *text, kbn_metric metric) {
    const kbn_metric_info *info = &kbn_metrics[metric];
    kbn_checked_metric checked = kbn_reader_metric(text->reader, metric);
    start_family(text, info->prometheus_name, info->title);
    KBN_EACH (each, text->links) {
        kbn_milli value;
        bool present = kbn_visible_link_metric(each->link, checked, &value);
        if (info->unit->adds_up) {
            int64_t total = kbn_visible_link_total(each->link, checked);
            if (present || total)
                add_sample(text, each->labels, (double)total);
        } else if (present) {
            add_sample(text, each->labels, (double)value / 1000 * info->unit->to_base);
        }
    }
}

/* `to_base` turns the attribute's unit into Prometheus's. A flag that is set counts as 1. */
static void write_derived(writer *text, const char *attribute_name, double to_base, const char *name,
                          const char *help) {
    kbn_checked_attribute attribute = kbn_reader_link_attribute(text->reader, attribute_name);
    start_family(text, name, help);
    KBN_EACH (each, text->links) {
        kbn_value value;
        kbn_reader_read_attribute(text->reader, each->link, &attribute, &value);
        if (value.type == KBN_NUMBER_VALUE)
            add_sample(text, each->labels, (double)value.number / 1000 * to_base);
        else if (value.type == KBN_TEXT_VALUE)
            add_sample(text, each->labels, 1);
    }
}

static void add_bytes(writer *text, int index, const char *purpose) {
    kbn_checked_attribute attribute =
        kbn_reader_link_attribute(text->reader, kbn_usage_attribute_name(index));
    KBN_EACH (each, text->links) {
        kbn_value value;
        kbn_reader_read_attribute(text->reader, each->link, &attribute, &value);
        if (value.type == KBN_NUMBER_VALUE)
            add_sample_with(text, each->labels, "purpose", purpose, (double)value.number / 1000);
    }
}

static void write_usage(writer *text) {
    start_family(text, "kbn_link_month_bytes",
                 "KBN's own IP bytes on the link this month, in both directions");
    for (int purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++)
        add_bytes(text, purpose, kbn_purposes[purpose].name);
    start_family(text, "kbn_link_month_forecast_bytes", "What the month is on course for");
    add_bytes(text, KBN_MONTH_FORECAST, NULL);
    start_family(text, "kbn_link_monthly_budget_bytes", "The link's monthly_budget");
    add_bytes(text, KBN_MONTHLY_BUDGET, NULL);
}

/* Prometheus has no '-' or '.' in a name, and sets "job" and "instance" itself. Where two names come out the
 * same, the first stays, because a repeated one would spoil the whole scrape. */
static void add_info_sample(writer *text, const char *subject, kbn_labels labels) {
    static const char *const taken[] = {"broker", "job", "instance"};
    if (!labels.count)
        return;
    KBN_AUTO_BUFFER all = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    kbn_buffer_add_text(&all, subject);
    KBN_EACH (label, labels) {
        bool is_taken = kbn_word_find(taken, KBN_COUNT(taken), label->name) < KBN_COUNT(taken);
        KBN_AUTO_FREE char *name = kbn_format("%s%s", is_taken ? "label_" : "", label->name);
        for (char *at = name; *at; at++)
            *at = isalnum((unsigned char)*at) ? *at : '_';
        if (kbn_strings_has(&names, name))
            continue;
        kbn_strings_add(&names, name);
        add_label(&all, name, label->value);
    }
    add_sample(text, kbn_buffer_text(&all), 1);
}

static void write_labels(writer *text) {
    start_family(text, "kbn_link_info", "The link's labels from the mesh file");
    KBN_EACH (each, text->links)
        add_info_sample(text, each->labels, kbn_visible_link_labels(each->link));
    start_family(text, "kbn_broker_info", "The broker's labels from the mesh file");
    KBN_EACH_LISTED_BROKER (broker, text->reader) {
        KBN_AUTO_BUFFER subject = {0};
        add_label(&subject, "broker", kbn_visible_broker_name(broker));
        add_info_sample(text, subject.data, kbn_visible_broker_facts(broker).labels);
    }
}

static void write_links(writer *text) {
    start_family(text, "kbn_link_up", "1 if the link is up; 0 if it is down or unknown");
    KBN_EACH (each, text->links)
        add_sample(text, each->labels, kbn_visible_link_state(each->link) == KBN_LINK_UP);
    start_family(text, "kbn_link_unknown", "1 if nothing recent is known of the link");
    KBN_EACH (each, text->links)
        add_sample(text, each->labels, kbn_visible_link_state(each->link) == KBN_LINK_UNKNOWN);
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        write_measured(text, metric);
    double to_seconds = kbn_metrics[KBN_RTT].unit->to_base,
           to_bytes = kbn_metrics[KBN_BANDWIDTH].unit->to_base;
    write_derived(text, "cost", to_seconds, "kbn_link_cost_seconds", "What routing charges for the link");
    write_derived(text, "forecast_rtt_ms", to_seconds, "kbn_link_forecast_rtt_seconds",
                  "The expected next round trip");
    write_derived(text, "baseline_rtt_ms", to_seconds, "kbn_link_baseline_rtt_seconds",
                  "The usual round trip");
    write_derived(text, "full_mbps", to_bytes, "kbn_link_full_bytes_per_second",
                  "The capacity of a link that is full");
    write_derived(text, "offered_mbps", to_bytes, "kbn_link_offered_bytes_per_second",
                  "The load that a full link would get");
    write_derived(text, "saturated", 1, "kbn_link_saturated",
                  "1 if routes give the link more than it carries");
    start_family(text, "kbn_link_custom", "A custom metric, as it was reported");
    KBN_EACH (each, text->links) {
        size_t position = 0;
        const kbn_custom_value *custom;
        while ((custom = kbn_reader_next_custom_metric(text->reader, each->link, &position)))
            add_sample_with(text, each->labels, "metric", custom->name, (double)custom->value / 1000);
    }
}

static void write_brokers(writer *text) {
    start_family(text, "kbn_broker_up", "1 if the broker's monitor reports on time");
    KBN_EACH_LISTED_BROKER (broker, text->reader)
        add_sample_with(text, "", "broker", kbn_visible_broker_name(broker),
                        kbn_visible_broker_facts(broker).state == KBN_BROKER_UP);
}

static void write_services(writer *text) {
    start_family(text, "kbn_broker_service_up", "1 if the broker answers the monitor beside it");
    KBN_EACH_LISTED_BROKER (broker, text->reader) {
        kbn_service_state state = kbn_visible_broker_service(broker);
        if (state != KBN_SERVICE_UNKNOWN)
            add_sample_with(text, "", "broker", kbn_visible_broker_name(broker), state == KBN_SERVICE_UP);
    }
    for (kbn_broker_metric metric = 0; metric < KBN_BROKER_METRIC_COUNT; metric++) {
        const kbn_metric_info *info = &kbn_broker_metrics[metric];
        start_family(text, info->prometheus_name, info->title);
        KBN_EACH_LISTED_BROKER (broker, text->reader) {
            kbn_milli value;
            if (kbn_reader_broker_metric(text->reader, broker, metric, &value))
                add_sample_with(text, "", "broker", kbn_visible_broker_name(broker),
                                (double)value / 1000 * info->unit->to_base);
        }
    }
    start_family(text, "kbn_broker_custom", "A custom metric, as it was reported");
    KBN_EACH_LISTED_BROKER (broker, text->reader) {
        KBN_AUTO_BUFFER labels = {0};
        add_label(&labels, "broker", kbn_visible_broker_name(broker));
        size_t position = 0;
        const kbn_custom_value *custom;
        while ((custom = kbn_reader_next_broker_custom_metric(text->reader, broker, &position)))
            add_sample_with(text, labels.data, "metric", custom->name, (double)custom->value / 1000);
    }
}

static void add_hop_samples(writer *text, const kbn_router_status *status, size_t counter) {
    KBN_EACH (hop, status->links) {
        KBN_AUTO_BUFFER labels = {0};
        add_subject(&labels,
                    &(kbn_link_key){
                        .from = status->broker, .to = hop->to, .name = hop->name, .kind = KBN_KIND_BROKER});
        add_sample(text, kbn_buffer_text(&labels), (double)hop->counters[counter]);
    }
}

static void write_router_counter(writer *text, bool of_hops, size_t counter) {
    const kbn_counter_info *info = of_hops ? &kbn_hop_counters[counter] : &kbn_router_counters[counter];
    KBN_AUTO_FREE char *name =
        kbn_format("kbn_router_%s%s%s", of_hops ? "link_" : "", info->name, info->gauge ? "" : "_total");
    start_family(text, name, info->help);
    KBN_EACH_BROKER (broker, text->reader) {
        const kbn_router_record *router = kbn_reader_router(text->reader, broker);
        if (!router || !router->status.broker)
            continue;
        if (of_hops)
            add_hop_samples(text, &router->status, counter);
        else
            add_sample_with(text, "", "broker", kbn_visible_broker_name(broker),
                            (double)router->status.counters[counter]);
    }
    start_family(text, NULL, NULL);
}

static void write_flow_counter(writer *text, size_t counter) {
    KBN_AUTO_FREE char *name = kbn_format("kbn_flow_%s_total", kbn_flow_counters[counter].name);
    start_family(text, name, kbn_flow_counters[counter].help);
    KBN_EACH_BROKER (broker, text->reader) {
        const kbn_router_record *router = kbn_reader_router(text->reader, broker);
        if (!router)
            continue;
        KBN_AUTO_BUFFER labels = {0};
        add_label(&labels, "broker", kbn_visible_broker_name(broker));
        kbn_router_status status = kbn_reader_router_status(text->reader, router);
        KBN_EACH (flow, status.flows)
            add_sample_with(text, labels.data, "flow", flow->name, (double)flow->counters[counter]);
        free(status.flows.items);
    }
    start_family(text, NULL, NULL);
}

static void write_routers(writer *text) {
    start_family(text, "kbn_router_up", "1 if the broker's router reports on time");
    KBN_EACH_BROKER (broker, text->reader) {
        const kbn_router_record *router = kbn_reader_router(text->reader, broker);
        if (router)
            add_sample_with(text, "", "broker", kbn_visible_broker_name(broker),
                            router->state == KBN_ROUTER_UP);
    }
    for (size_t counter = 0; counter < KBN_ROUTER_COUNTER_COUNT; counter++)
        write_router_counter(text, false, counter);
    for (size_t counter = 0; counter < KBN_HOP_COUNTER_COUNT; counter++)
        write_router_counter(text, true, counter);
    for (size_t counter = 0; counter < KBN_FLOW_COUNTER_COUNT; counter++)
        write_flow_counter(text, counter);
}

static void write_backlog(writer *text) {
    static const char *const families[][2] = {
        {"kbn_backlog_messages", "Messages that wait at their origin for a final destination"},
        {"kbn_backlog_bytes", "Bytes that those messages take in the log"},
        {"kbn_backlog_oldest_seconds", "How long the oldest of them has waited"}};
    KBN_AUTO(kbn_visible_queues_free) kbn_visible_queues queues = {0};
    kbn_reader_backlog(text->reader, NULL, NULL, &queues, NULL);
    for (size_t i = 0; i < KBN_COUNT(families); i++) {
        start_family(text, families[i][0], families[i][1]);
        KBN_EACH (each, queues) {
            const int64_t values[] = {each->queue.messages, each->queue.bytes, each->queue.oldest_s};
            KBN_AUTO_BUFFER labels = {0};
            add_label(&labels, "from", each->from);
            add_sample_with(text, labels.data, "to", each->queue.to, (double)values[i]);
        }
    }
}

static void write_dead_letters(writer *text) {
    start_family(text, "kbn_router_dead_letters", "Refused messages that the router keeps");
    KBN_EACH_BROKER (broker, text->reader) {
        const kbn_router_record *router = kbn_reader_router(text->reader, broker);
        if (!router || !router->status.broker)
            continue;
        KBN_AUTO(kbn_whereabouts_free) kbn_whereabouts all = kbn_reader_whereabouts(text->reader, broker);
        kbn_letter_group sum = {0};
        KBN_EACH (group, all.dead_letters)
            kbn_letter_group_add(&sum, group);
        add_sample_with(text, "", "broker", kbn_visible_broker_name(broker), (double)sum.count);
    }
}

static void write_alerts(writer *text, bool with_clients) {
    start_family(text, "kbn_alert", "1 for each alert that is pending or firing");
    KBN_EACH_ALERT (alert, text->reader) {
        kbn_alert_facts facts = kbn_reader_alert_facts(text->reader, alert);
        if (facts.subject.kind == KBN_KIND_CLIENT && !with_clients)
            continue;
        KBN_AUTO_BUFFER labels = {0};
        add_label(&labels, "rule", facts.rule);
        add_label(&labels, "severity", kbn_severity_names[facts.severity]);
        add_label(&labels, "state", kbn_alert_state_names[facts.state]);
        add_subject(&labels, &facts.subject);
        if (facts.about)
            add_label(&labels, "about", facts.about);
        add_sample(text, kbn_buffer_text(&labels), 1);
    }
}

static void write_contacts(writer *text, const kbn_contacts *contacts) {
    static const char *const families[][2] = {
        {"kbn_contact_up", "1 if the peer, parent or stream answers"},
        {"kbn_contact_healthy", "1 if it is also neither behind nor degraded"},
        {"kbn_contact_backlog", "Changes, reports or messages that wait"},
        {"kbn_contact_lost_total", "Reports or messages that were given up"},
    };
    for (size_t i = 0; i < KBN_COUNT(families); i++) {
        start_family(text, families[i][0], families[i][1]);
        KBN_EACH (entry, *contacts) {
            const kbn_contact *contact = *entry;
            bool answers = contact->state != KBN_CONTACT_UNKNOWN && contact->state != KBN_CONTACT_UNREACHABLE;
            uint64_t values[] = {answers, contact->state == KBN_CONTACT_UP, contact->backlog, contact->lost};
            KBN_AUTO_BUFFER labels = {0};
            add_label(&labels, "kind", kbn_contact_kind_names[contact->kind]);
            add_sample_with(text, labels.data, "name", contact->name, (double)values[i]);
        }
    }
}

static void write_own_counters(writer *text, const kbn_counters *counters) {
    const struct {
        const char *name, *help;
        uint64_t value;
    } rows[] = {
        {"kbn_reports_total", "Reports taken", counters->reports},
        {"kbn_repeated_reports_total", "Reports that had been taken before", counters->repeated_reports},
        {"kbn_refused_requests_total", "Requests whose reports were refused", counters->refused_requests},
        {"kbn_samples_total", "Link samples taken", counters->samples},
        {"kbn_ignored_attributes_total", "Unknown parts of reports", counters->ignored_attributes},
        {"kbn_event_streams", "Open event streams",
         kbn_event_streams_count(kbn_request_event_streams(text->request))},
        {"kbn_store_writable", "1 unless reports are refused", kbn_request_can_store(text->request, NULL)},
    };
    for (size_t i = 0; i < KBN_COUNT(rows); i++) {
        start_family(text, rows[i].name, rows[i].help);
        add_sample(text, "", (double)rows[i].value);
    }
}

static bool write_metrics(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    writer text = {.request = request, .reader = &request->reader, .out = out};
    bool with_clients = false, with_links = true;
    if (!kbn_fields_get_switch(&text.request->fields, "clients", &with_clients, err) ||
        !kbn_fields_get_switch(&text.request->fields, "links", &with_links, err))
        return false;
    start_family(&text, "kbn_build_info", "The aggregator's version");
    add_sample_with(&text, "", "version", kbn_version(), 1);
    if (with_links)
        collect_links(&text, with_clients);
    write_links(&text);
    write_labels(&text);
    write_usage(&text);
    write_brokers(&text);
    write_services(&text);
    write_routers(&text);
    write_backlog(&text);
    write_dead_letters(&text);
    write_alerts(&text, with_clients);
    const kbn_counters *counters = kbn_reader_counters(text.reader);
    if (counters)
        write_own_counters(&text, counters);
    const kbn_contacts *contacts = kbn_reader_contacts(text.reader);
    if (contacts)
        write_contacts(&text, contacts);
    free(text.links.items);
    kbn_arena_free(&text.arena);
    return true;
}

bool kbn_get_metrics(kbn_request *request, kbn_error *err) {
    bool small = kbn_request_network_is_small(request) && kbn_reader_backlog_is_quick(&request->reader);
    return kbn_answer_job(request, write_metrics, small, KBN_WHOLE_VIEW_LIMIT_MS, err);
}
