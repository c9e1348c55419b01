#include "network.h"

#include <assert.h>

#include "uncut.h"

const kbn_visible_broker *kbn_reader_next_broker(const kbn_reader *reader, kbn_reader_position *position) {
    const kbn_network *network = network_of(reader);
    while (position->index < network->brokers.count) {
        const kbn_broker *broker = network->brokers.items[position->index++];
        if (kbn_sees_broker(reader->grant, broker->name))
            return (const kbn_visible_broker *)broker;
    }
    return NULL;
}

const kbn_visible_broker *kbn_reader_next_listed_broker(const kbn_reader *reader,
                                                        kbn_reader_position *position) {
    const kbn_visible_broker *broker = kbn_reader_next_broker(reader, position);
    while (broker && !broker_of(broker)->listed)
        broker = kbn_reader_next_broker(reader, position);
    return broker;
}

const kbn_visible_broker *kbn_reader_find_broker(const kbn_reader *reader, const char *name, kbn_error *err) {
    const kbn_broker *broker = kbn_network_find_broker(network_of(reader), name);
    if (broker && kbn_sees_broker(reader->grant, name))
        return (const kbn_visible_broker *)broker;
    kbn_error_set(err, KBN_FAULT_MISSING, "there is no broker \"%.130s\"", name);
    return NULL;
}

const char *kbn_reader_first_broker_name(const kbn_reader *reader) {
    const kbn_visible_broker *first = kbn_reader_next_listed_broker(reader, &(kbn_reader_position){0});
    return first ? broker_of(first)->name : NULL;
}

bool kbn_reader_covers_broker(const kbn_reader *reader, const char *name) {
    return kbn_sees_broker(reader->grant, name);
}

const char *kbn_visible_broker_name(const kbn_visible_broker *broker) {
    return broker_of(broker)->name;
}

kbn_broker_facts kbn_visible_broker_facts(const kbn_visible_broker *broker) {
    const kbn_broker *uncut = broker_of(broker);
    kbn_broker_facts facts = {.listed = uncut->listed,
                              .in_mesh = uncut->in_mesh,
                              .has_own_values = uncut->service != NULL,
                              .state = uncut->state,
                              .reported_wall_ms = uncut->reported_wall_ms};
    if (uncut->settings)
        facts.labels = uncut->settings->labels;
    return facts;
}

kbn_service_state kbn_visible_broker_service(const kbn_visible_broker *broker) {
    const kbn_service *service = kbn_broker_service_now(broker_of(broker));
    return service ? service->state : KBN_SERVICE_UNKNOWN;
}

bool kbn_reader_broker_metric(const kbn_reader *reader, const kbn_visible_broker *broker,
                              kbn_broker_metric metric, kbn_milli *value) {
    const kbn_service *service = kbn_broker_service_now(broker_of(broker));
    if (!service || !kbn_service_has(service, metric) ||
        !kbn_sees_metric(reader->grant, kbn_broker_metrics[metric].name))
        return false;
    *value = service->of[metric];
    return true;
}

static const kbn_custom_value *next_visible(const kbn_reader *reader, const kbn_custom_value *custom,
                                            size_t count, size_t *position) {
    while (*position < count)
        if (kbn_sees_metric(reader->grant, custom[(*position)++].name))
            return &custom[*position - 1];
    return NULL;
}

const kbn_custom_value *kbn_reader_next_broker_custom_metric(const kbn_reader *reader,
                                                             const kbn_visible_broker *broker,
                                                             size_t *position) {
    const kbn_service *service = kbn_broker_service_now(broker_of(broker));
    return service ? next_visible(reader, service->custom, service->custom_count, position) : NULL;
}

/* Links lie all over the heap, so a loop over many of them would mostly wait for memory. */
static void prefetch_links(const kbn_broker *broker, size_t index) {
    enum { AHEAD = 8 };
    for (size_t i = index ? index + AHEAD : 0; i <= index + AHEAD && i < broker->links.count; i++) {
        const kbn_link *link = broker->links.items[i];
        __builtin_prefetch(&link->key);
        __builtin_prefetch(&link->values);
        __builtin_prefetch(&link->reported_state);
        __builtin_prefetch(&link->alerts);
    }
}

const kbn_visible_link *kbn_visible_broker_next_link(const kbn_visible_broker *broker,
                                                     kbn_reader_position *position) {
    if (position->index == broker_of(broker)->links.count)
        return NULL;
    prefetch_links(broker_of(broker), position->index);
    return (const kbn_visible_link *)broker_of(broker)->links.items[position->index++];
}

const kbn_visible_link *kbn_reader_find_link(const kbn_reader *reader, const kbn_link_key *key) {
    if (!kbn_sees_broker(reader->grant, key->from))
        return NULL;
    return (const kbn_visible_link *)kbn_network_find_link(network_of(reader), key);
}

bool kbn_fail_no_link(const kbn_link_key *key, kbn_error *err) {
    return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no link %s", kbn_link_describe(key).text);
}

bool kbn_reader_check_link(const kbn_reader *reader, const kbn_link_key *key, kbn_error *err) {
    return kbn_sees_broker(reader->grant, key->from) || kbn_fail_no_link(key, err);
}

const kbn_link_key *kbn_visible_link_key(const kbn_visible_link *link) {
    return &link_of(link)->key;
}

kbn_labels kbn_visible_link_labels(const kbn_visible_link *link) {
    return kbn_labels_of(link_of(link)->from, &link_of(link)->key);
}

const kbn_uuid *kbn_visible_link_id(const kbn_visible_link *link) {
    return &link_of(link)->id;
}

const char *kbn_visible_link_target(const kbn_visible_link *link) {
    const kbn_broker *target = link_of(link)->to;
    return target ? target->name : NULL;
}

kbn_link_state kbn_visible_link_state(const kbn_visible_link *link) {
    return kbn_link_state_now(link_of(link));
}

int64_t kbn_visible_link_reported_wall_ms(const kbn_visible_link *link) {
    return link_of(link)->reported.wall_ms;
}

kbn_checked_metric kbn_reader_metric(const kbn_reader *reader, kbn_metric metric) {
    return (kbn_checked_metric){.metric = metric,
                                .visible = kbn_sees_metric(reader->grant, kbn_metrics[metric].name)};
}

kbn_checked_attribute kbn_reader_link_attribute(const kbn_reader *reader, const char *name) {
    kbn_attribute attribute = kbn_link_attribute(name);
    return (kbn_checked_attribute){
        .attribute = attribute, .visible = kbn_sees_attribute(reader->grant, attribute, network_of(reader))};
}

bool kbn_visible_link_metric(const kbn_visible_link *link, kbn_checked_metric metric, kbn_milli *value) {
    const kbn_values *values = &link_of(link)->values;
    if (!metric.visible || !kbn_values_has(values, metric.metric))
        return false;
    *value = values->of[metric.metric];
    return true;
}

int64_t kbn_visible_link_total(const kbn_visible_link *link, kbn_checked_metric metric) {
    assert(kbn_metrics[metric.metric].unit->adds_up);
    return metric.visible ? link_of(link)->totals[metric.metric - KBN_SENT] : 0;
}

void kbn_reader_read_attribute(const kbn_reader *reader, const kbn_visible_link *link,
                               const kbn_checked_attribute *attribute, kbn_value *value) {
    if (!attribute->visible) {
        *value = (kbn_value){.type = KBN_ABSENT_VALUE};
        return;
    }
    kbn_subject subject = {
        .network = network_of(reader), .broker = link_of(link)->from, .link = link_of(link)};
    kbn_attribute_read(attribute->attribute, &subject, value);
}

const kbn_forecast *kbn_reader_link_forecast(const kbn_reader *reader, const kbn_visible_link *link) {
    const kbn_forecast *forecast = &link_of(link)->forecast;
    return forecast->samples && kbn_reader_metric(reader, KBN_RTT).visible ? forecast : NULL;
}

const kbn_custom_value *kbn_reader_next_custom_metric(const kbn_reader *reader, const kbn_visible_link *link,
                                                      size_t *position) {
    const kbn_values *values = &link_of(link)->values;
    return next_visible(reader, values->custom, values->custom_count, position);
}

kbn_strings kbn_reader_custom_metric_names(const kbn_reader *reader, size_t most) {
    KBN_AUTO(kbn_strings_free) kbn_strings found = {0};
    KBN_EACH_BROKER (broker, reader) {
        KBN_EACH (link, broker_of(broker)->links) {
            const kbn_values *values = &(*link)->values;
            for (size_t i = 0; i < values->custom_count && found.count < most; i++)
                if (!kbn_strings_has(&found, values->custom[i].name))
                    kbn_strings_add(&found, values->custom[i].name);
        }
    }
    kbn_strings visible = {0};
    KBN_EACH (name, found)
        if (kbn_sees_metric(reader->grant, *name))
            kbn_strings_add(&visible, *name);
    return visible;
}
