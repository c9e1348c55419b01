#include "kbn/aggregator/attributes.h"

#include <string.h>

#include "attribute_table.h"
#include "kbn/aggregator/paths.h"

/* These are the origins of attributes. */
enum {
    LINK_FIELD,
    LINK_NOTE,
    LINK_METRIC,
    LINK_USAGE,
    LINK_CUSTOM,
    LINK_LABEL,
    BROKER_FIELD,
    BROKER_LABEL,
    ROUTER_CAUSE,
    /* The rest is what the monitor says of the broker itself. */
    SERVICE_STATE,
    SERVICE_NOTE,
    SERVICE_METRIC,
    SERVICE_CUSTOM
};

static const char *const cause_names[KBN_CONCERN_COUNT] = {
    [KBN_CONCERN_CUT_OFF] = "router_cause_cut_off",
    [KBN_CONCERN_FAILING] = "router_cause_failing",
    [KBN_CONCERN_OVERFLOW] = "router_cause_overflow",
    [KBN_CONCERN_REFUSALS] = "router_cause_refusals",
    [KBN_CONCERN_ECHOES] = "router_cause_echoes",
    [KBN_CONCERN_STOPPED_QUERIES] = "router_cause_stopped_queries",
    [KBN_CONCERN_DAMAGED] = "router_cause_damaged",
    [KBN_CONCERN_MISSED] = "router_cause_missed",
    [KBN_CONCERN_MISCONFIGURED] = "router_cause_misconfigured",
    [KBN_CONCERN_DUPLICATE_SITE] = "router_cause_duplicate_site",
    [KBN_CONCERN_DISK_FAILING] = "router_cause_disk_failing",
    [KBN_CONCERN_RETAINED_INCOMPLETE] = "router_cause_retained_incomplete",
    [KBN_CONCERN_DENIED] = "router_cause_denied",
    [KBN_CONCERN_SINGLE_PATHS] = "router_cause_single_paths",
};

const char kbn_flag_set[] = "true";

kbn_attribute kbn_link_attribute_at(size_t position) {
    int index = (int)position - (KBN_LINK_ATTRIBUTE_COUNT - KBN_USAGE_ATTRIBUTE_COUNT);
    if (index >= 0)
        return (kbn_attribute){.name = kbn_usage_attribute_name(index), .origin = LINK_USAGE, .index = index};
    index = (int)position - KBN_LINK_FIELD_COST;
    if (index < 0)
        return (kbn_attribute){
            .name = kbn_link_field_names[position], .origin = LINK_FIELD, .index = (int)position};
    if (index < KBN_METRIC_COUNT)
        return (kbn_attribute){.name = kbn_metrics[index].name, .origin = LINK_METRIC, .index = index};
    index -= KBN_METRIC_COUNT;
    if (index < KBN_NOTE_COUNT)
        return (kbn_attribute){.name = kbn_notes[index].name, .origin = LINK_NOTE, .index = index};
    index += KBN_LINK_FIELD_COST - KBN_NOTE_COUNT;
    return (kbn_attribute){.name = kbn_link_field_names[index], .origin = LINK_FIELD, .index = index};
}

kbn_attribute kbn_broker_attribute_at(size_t position) {
    int index = (int)position;
    if (index < KBN_BROKER_FIELD_COUNT)
        return (kbn_attribute){.name = kbn_broker_field_names[index],
                               .origin = index == KBN_BROKER_FIELD_SERVICE ? SERVICE_STATE : BROKER_FIELD,
                               .index = index};
    index -= KBN_BROKER_FIELD_COUNT;
    if (index < KBN_BROKER_METRIC_COUNT)
        return (kbn_attribute){
            .name = kbn_broker_metrics[index].name, .origin = SERVICE_METRIC, .index = index};
    index -= KBN_BROKER_METRIC_COUNT;
    if (index < KBN_SERVICE_NOTE_COUNT)
        return (kbn_attribute){.name = kbn_service_note_names[index], .origin = SERVICE_NOTE, .index = index};
    index -= KBN_SERVICE_NOTE_COUNT;
    return (kbn_attribute){.name = cause_names[index], .origin = ROUTER_CAUSE, .index = index};
}

const char *kbn_link_attribute_name(size_t index) {
    return index < KBN_LINK_ATTRIBUTE_COUNT ? kbn_link_attribute_at(index).name : NULL;
}

const char *kbn_broker_attribute_name(size_t index) {
    return index < KBN_BROKER_ATTRIBUTE_COUNT ? kbn_broker_attribute_at(index).name : NULL;
}

kbn_attribute kbn_link_attribute(const char *name) {
    for (size_t i = 0; i < KBN_LINK_ATTRIBUTE_COUNT; i++)
        if (strcmp(kbn_link_attribute_at(i).name, name) == 0)
            return kbn_link_attribute_at(i);
    return (kbn_attribute){
        .name = name, .origin = kbn_metric_is_custom(name) ? LINK_CUSTOM : LINK_LABEL, .index = 0};
}

kbn_attribute kbn_broker_attribute(const char *name) {
    for (size_t i = 0; i < KBN_BROKER_ATTRIBUTE_COUNT; i++)
        if (strcmp(kbn_broker_attribute_at(i).name, name) == 0)
            return kbn_broker_attribute_at(i);
    return (kbn_attribute){
        .name = name, .origin = kbn_metric_is_custom(name) ? SERVICE_CUSTOM : BROKER_LABEL, .index = 0};
}

bool kbn_attribute_is_built_in(kbn_attribute attribute) {
    return attribute.origin != LINK_CUSTOM && attribute.origin != LINK_LABEL &&
           attribute.origin != BROKER_LABEL && attribute.origin != SERVICE_CUSTOM;
}

unsigned kbn_attribute_rarities(kbn_attribute attribute, const char *text) {
    if (attribute.origin == LINK_USAGE)
        return attribute.index == KBN_MONTHLY_BUDGET ? KBN_RARE_BUDGET : 0;
    if (attribute.origin != LINK_FIELD)
        return 0;
    if (attribute.index == KBN_LINK_FIELD_STATE)
        return text && strcmp(text, kbn_link_state_names[KBN_LINK_DOWN]) == 0 ? KBN_RARE_DOWN : 0;
    if (attribute.index == KBN_LINK_FIELD_SATURATED)
        return KBN_RARE_FULL;
    return attribute.index == KBN_LINK_FIELD_BLACK_HOLE ? KBN_RARE_BLACK_HOLE : 0;
}

bool kbn_attribute_is_of_service(kbn_attribute attribute) {
    return attribute.origin >= SERVICE_STATE;
}

static void set_text(kbn_value *value, const char *text) {
    value->type = text ? KBN_TEXT_VALUE : KBN_ABSENT_VALUE;
    value->text = text;
}

static void set_copy(kbn_value *value, const char *text) {
    set_text(value, memcpy(value->scratch, text, strlen(text) + 1));
}

static void set_number(kbn_value *value, bool present, kbn_milli number) {
    value->type = present ? KBN_NUMBER_VALUE : KBN_ABSENT_VALUE;
    value->number = number;
}

static void read_load_field(int field, const kbn_link *link, kbn_value *value) {
    const kbn_link_load *load = link->load;
    bool is_current = load->is_by_router || kbn_link_state_now(link) == KBN_LINK_UP;
    if (field == KBN_LINK_FIELD_SATURATED)
        set_text(value, load->has_no_way && is_current ? kbn_flag_set : NULL);
    else if (field == KBN_LINK_FIELD_FULL)
        set_number(value, true, kbn_milli_from_double(load->congestion.capacity_mbps));
    else
        set_number(value, true, kbn_milli_from_double(load->congestion.offered_mbps));
}

static void read_path_field(int field, const kbn_link *link, kbn_value *value) {
    const kbn_traceroute *latest = link->path->latest, *whole = kbn_link_hops(link);
    if (field == KBN_LINK_FIELD_BLACK_HOLE)
        set_text(value, latest->has_black_hole ? kbn_flag_set : NULL);
    else if (field == KBN_LINK_FIELD_PATH_MTU)
        set_number(value, latest->mtu, (kbn_milli)latest->mtu * 1000);
    else if (whole)
        set_number(value, true, (kbn_milli)whole->hop_count * 1000);
}

static void read_link_field(int field, const kbn_network *network, const kbn_link *link, kbn_value *value) {
    const kbn_forecast *forecast = &link->forecast;
    kbn_milli cost = 0;
    switch (field) {
    case KBN_LINK_FIELD_ID:
        set_copy(value, kbn_uuid_format(link->id).text);
        break;
    case KBN_LINK_FIELD_FROM:
        set_text(value, link->key.from);
        break;
    case KBN_LINK_FIELD_TO:
        set_text(value, link->key.to);
        break;
    case KBN_LINK_FIELD_NAME:
        set_text(value, link->key.name);
        break;
    case KBN_LINK_FIELD_KIND:
        set_text(value, kbn_link_kind_names[link->key.kind]);
        break;
    case KBN_LINK_FIELD_STATE:
        set_text(value, kbn_link_state_names[kbn_link_state_now(link)]);
        break;
    case KBN_LINK_FIELD_SINCE:
        set_copy(value, kbn_time_format(link->since_wall_ms).text);
        break;
    case KBN_LINK_FIELD_COST: {
        bool on_the_map = kbn_link_cost(network, link, &cost);
        set_number(value, on_the_map, cost);
        break;
    }
    case KBN_LINK_FIELD_FORECAST:
        set_number(value, forecast->samples, kbn_milli_from_double(kbn_forecast_next(forecast)));
        break;
    case KBN_LINK_FIELD_BASELINE:
        set_number(value, forecast->samples, kbn_milli_from_double(forecast->baseline));
        break;
    case KBN_LINK_FIELD_HELD:
        set_text(value, link->held ? kbn_flag_set : NULL);
        break;
    case KBN_LINK_FIELD_DRAINED:
        set_text(value, link->steering.drained ? kbn_flag_set : NULL);
        break;
    case KBN_LINK_FIELD_HOPS:
    case KBN_LINK_FIELD_PATH_MTU:
    case KBN_LINK_FIELD_BLACK_HOLE:
        if (link->path)
            read_path_field(field, link, value);
        break;
    default:
        if (kbn_link_is_full(link))
            read_load_field(field, link, value);
        break;
    }
}

static void set_bytes(kbn_value *value, bool present, int64_t bytes) {
    set_number(value, present, KBN_MIN(bytes, KBN_MOST_USAGE_BYTES) * 1000);
}

static void read_usage(int index, const kbn_network *network, const kbn_link *link, kbn_value *value) {
    kbn_month month;
    if (index == KBN_MONTHLY_BUDGET) {
        const kbn_mesh_link *planned = kbn_mesh_find_link(link->from->settings, &link->key);
        if (planned)
            set_bytes(value, planned->monthly_budget_bytes, planned->monthly_budget_bytes);
    } else if (!kbn_link_month(network, link, &month)) {
        return;
    } else if (index == KBN_MONTH_BYTES) {
        set_bytes(value, true, kbn_usage_total(&month.used));
    } else if (index == KBN_MONTH_FORECAST) {
        set_bytes(value, true, month.forecast_bytes);
    } else {
        set_bytes(value, month.used.of[index], month.used.of[index]);
    }
}

static const char *note_of(const kbn_link *link, int note) {
    if (note == KBN_NOTE_REASON && link->from->state == KBN_BROKER_SILENT)
        return "its broker has stopped reporting";
    if (note == KBN_NOTE_REASON && link->reported_state == KBN_LINK_DOWN && !link->notes[note])
        return "reported as down";
    return link->notes[note];
}

static void read_router_field(int field, const kbn_router_record *router, kbn_value *value) {
    const int64_t *counters = router->status.counters;
    if (field == KBN_BROKER_FIELD_ROUTER)
        set_text(value, kbn_router_state_names[router->state]);
    else if (field == KBN_BROKER_FIELD_ROUTER_MESH_DIFFERS)
        set_text(value, router->mesh_differs ? kbn_flag_set : NULL);
    else if (field == KBN_BROKER_FIELD_ROUTER_ONTOLOGY_DIFFERS)
        set_text(value, router->ontology_differs ? kbn_flag_set : NULL);
    else if (field == KBN_BROKER_FIELD_ROUTER_TROUBLE)
        set_text(value, router->trouble);
    else if (field == KBN_BROKER_FIELD_ROUTER_PROBLEM)
        set_text(value, router->problem);
    else if (counters[KBN_ROUTER_LOG_LIMIT_BYTES] > 0)
        set_number(value, true,
                   kbn_milli_from_double(100 * (double)counters[KBN_ROUTER_LOG_BYTES] /
                                         (double)counters[KBN_ROUTER_LOG_LIMIT_BYTES]));
}

static void read_broker_field(int field, const kbn_broker *broker, kbn_value *value) {
    bool reported = broker->reported_wall_ms != 0;
    switch (field) {
    case KBN_BROKER_FIELD_ID:
        set_text(value, broker->name);
        break;
    case KBN_BROKER_FIELD_STATE:
        set_text(value, kbn_broker_state_names[broker->state]);
        break;
    case KBN_BROKER_FIELD_SINCE:
        set_copy(value, kbn_time_format(broker->since_wall_ms).text);
        break;
    case KBN_BROKER_FIELD_REPORTED:
        if (reported)
            set_copy(value, kbn_time_format(broker->reported_wall_ms).text);
        break;
    case KBN_BROKER_FIELD_INTERVAL:
        set_number(value, reported, broker->interval_ms * 1000);
        break;
    case KBN_BROKER_FIELD_CLOCK_OFFSET:
        set_number(value, broker->clock_offset_ms, broker->clock_offset_ms * 1000);
        break;
    case KBN_BROKER_FIELD_CERTIFICATE_DAYS:
        set_number(value, broker->certificate_ends_wall_ms,
                   kbn_days_until(broker->certificate_ends_wall_ms, broker->reported_wall_ms) * 1000);
        break;
    case KBN_BROKER_FIELD_DRAINED:
        set_text(value, broker->steering.drained ? kbn_flag_set : NULL);
        break;
    default:
        if (broker->router)
            read_router_field(field, broker->router, value);
        break;
    }
}

static const char *service_note_of(const kbn_service *service, int note) {
    if (service->notes[note])
        return service->notes[note];
    if (note == KBN_SERVICE_REASON && service->state == KBN_SERVICE_DOWN)
        return "reported as down";
    bool has_lost = kbn_service_has(service, KBN_BRIDGES_DOWN) && service->of[KBN_BRIDGES_DOWN];
    return note == KBN_SERVICE_LOST_BRIDGES && has_lost ? "the broker does not name them" : NULL;
}

static void read_service(kbn_attribute attribute, const kbn_service *service, kbn_value *value) {
    if (!service)
        return;
    if (attribute.origin == SERVICE_METRIC) {
        set_number(value, kbn_service_has(service, (kbn_broker_metric)attribute.index),
                   service->of[attribute.index]);
    } else if (attribute.origin == SERVICE_CUSTOM) {
        kbn_milli number;
        bool present = kbn_service_get(service, attribute.name, &number);
        set_number(value, present, number);
    } else if (attribute.origin == SERVICE_NOTE) {
        set_text(value, service_note_of(service, attribute.index));
    } else if (service->state != KBN_SERVICE_UNKNOWN) {
        set_text(value, kbn_service_state_names[service->state]);
    }
}

kbn_labels kbn_labels_of(const kbn_broker *broker, const kbn_link_key *link) {
    const kbn_mesh_link *planned = link ? kbn_mesh_find_link(broker->settings, link) : NULL;
    if (planned)
        return planned->labels;
    return !link && broker->settings ? broker->settings->labels : (kbn_labels){0};
}

static const char *label_in(kbn_labels labels, const char *name) {
    KBN_EACH (label, labels)
        if (strcmp(label->name, name) == 0)
            return label->value;
    return NULL;
}

void kbn_attribute_read(kbn_attribute attribute, const kbn_subject *subject, kbn_value *value) {
    const kbn_link *link = subject->link;
    value->type = KBN_ABSENT_VALUE;
    if (attribute.origin == BROKER_FIELD) {
        read_broker_field(attribute.index, subject->broker, value);
    } else if (attribute.origin == BROKER_LABEL) {
        set_text(value, label_in(kbn_labels_of(subject->broker, NULL), attribute.name));
    } else if (attribute.origin == ROUTER_CAUSE) {
        const kbn_router_record *router = subject->broker->router;
        set_text(value, router ? router->concerns[attribute.index] : NULL);
    } else if (kbn_attribute_is_of_service(attribute)) {
        read_service(attribute, kbn_broker_service_now(subject->broker), value);
    } else if (!link) {
        return;
    } else if (attribute.origin == LINK_METRIC) {
        set_number(value, kbn_values_has(&link->values, (kbn_metric)attribute.index),
                   link->values.of[attribute.index]);
    } else if (attribute.origin == LINK_FIELD) {
        read_link_field(attribute.index, subject->network, link, value);
    } else if (attribute.origin == LINK_USAGE) {
        read_usage(attribute.index, subject->network, link, value);
    } else if (attribute.origin == LINK_NOTE) {
        set_text(value, note_of(link, attribute.index));
    } else if (attribute.origin == LINK_LABEL) {
        set_text(value, label_in(kbn_labels_of(link->from, &link->key), attribute.name));
    } else {
        const kbn_custom_value *custom = kbn_values_find_custom(&link->values, attribute.name);
        set_number(value, custom, custom ? custom->value : 0);
    }
}

kbn_reads kbn_attribute_reads(kbn_attribute attribute, const kbn_network *network) {
    bool field = attribute.origin == LINK_FIELD;
    if (attribute.origin == LINK_METRIC)
        return (kbn_reads){.metrics = KBN_METRIC_BIT(attribute.index), .custom = NULL};
    if (attribute.origin == LINK_NOTE)
        return (kbn_reads){.metrics = kbn_notes[attribute.index].about, .custom = NULL};
    /* These tell of routers' counters, which are hidden from an account that is limited to some metrics. */
    if (attribute.origin == LINK_USAGE)
        return (kbn_reads){.metrics = 0, .custom = "*"};
    if (attribute.origin == LINK_CUSTOM || attribute.origin == SERVICE_METRIC ||
        attribute.origin == SERVICE_CUSTOM)
        return (kbn_reads){.metrics = 0, .custom = attribute.name};
    /* A problem can name a bridge too. */
    if (attribute.origin == SERVICE_NOTE && attribute.index != KBN_SERVICE_REASON)
        return (kbn_reads){.metrics = 0, .custom = kbn_broker_metrics[KBN_BRIDGES_DOWN].name};
    if (field && (attribute.index == KBN_LINK_FIELD_FORECAST || attribute.index == KBN_LINK_FIELD_BASELINE))
        return (kbn_reads){.metrics = KBN_METRIC_BIT(KBN_RTT), .custom = NULL};
    if (field && (attribute.index == KBN_LINK_FIELD_FULL || attribute.index == KBN_LINK_FIELD_OFFERED ||
                  attribute.index == KBN_LINK_FIELD_SATURATED))
        return (kbn_reads){.metrics = KBN_LOAD_METRICS, .custom = NULL};
    if (field && (attribute.index == KBN_LINK_FIELD_HOPS || attribute.index == KBN_LINK_FIELD_PATH_MTU ||
                  attribute.index == KBN_LINK_FIELD_BLACK_HOLE))
        return KBN_PATH_READS;
    return field && attribute.index == KBN_LINK_FIELD_COST ? network->cost_reads : (kbn_reads){0};
}

bool kbn_attribute_looks_beyond(kbn_attribute attribute) {
    if (attribute.origin == ROUTER_CAUSE)
        return kbn_router_concern_looks_beyond((kbn_router_concern)attribute.index);
    return attribute.origin == BROKER_FIELD && attribute.index == KBN_BROKER_FIELD_ROUTER_PROBLEM;
}

bool kbn_sees_attribute(const kbn_grant *grant, kbn_attribute attribute, const kbn_network *network) {
    if (kbn_attribute_looks_beyond(attribute))
        return kbn_sees_all_brokers(grant);
    return kbn_sees_derived(grant, kbn_attribute_reads(attribute, network));
}
