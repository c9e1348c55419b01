#include <assert.h>
#include <string.h>

#include "engine/network_edit.h"
#include "engine/runs.h"
#include "kbn/aggregator/paths.h"
#include "kbn/aggregator/routers.h"
#include "kbn/base/text.h"

const char *const kbn_broker_state_names[KBN_BROKER_STATE_COUNT] = {"up", "silent", "unknown"};

const char *const kbn_router_state_names[KBN_ROUTER_STATE_COUNT] = {"awaited", "up", "absent"};

kbn_broker *kbn_network_find_broker(const kbn_network *network, const char *name) {
    return kbn_table_get_text(&network->by_name, name);
}

static size_t broker_position(const kbn_network *network, const char *name) {
    size_t low = 0, high = network->brokers.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(network->brokers.items[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

kbn_broker *kbn_network_ensure_broker(kbn_network *network, const char *name) {
    kbn_broker *broker = kbn_network_find_broker(network, name);
    if (broker)
        return broker;
    broker = kbn_alloc(1, sizeof *broker);
    *broker = (kbn_broker){.name = kbn_strdup(name), .state = KBN_BROKER_UNKNOWN, .silent_at_ms = KBN_NEVER};
    KBN_INSERT(network->brokers, broker_position(network, name), broker);
    kbn_table_put_text(&network->by_name, name, broker);
    return broker;
}

static void free_path(kbn_link_path *path) {
    if (!path)
        return;
    free(path->latest);
    free(path->before);
    free(path->whole);
    free(path);
}

void kbn_link_forget_path(kbn_network *network, kbn_link *link) {
    network->traced_link_count -= link->path && link->path->latest->hop_count;
    free_path(link->path);
    link->path = NULL;
}

static void free_link(kbn_link *link) {
    free_path(link->path);
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        free(link->notes[note]);
    free(link->values.custom);
    free(link->load);
    free(link->ledger);
    free(link);
}

void kbn_router_record_free(kbn_router_record *router) {
    if (!router)
        return;
    kbn_router_status_free(&router->status);
    kbn_flow_rates_clear(&router->flow_rates);
    free(router->mesh);
    free(router->ontology);
    free(router->problem);
    free(router->general_problem);
    free(router->trouble);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        free(router->troubles[i].cause);
    for (size_t i = 0; i < KBN_CONCERN_COUNT; i++)
        free(router->concerns[i]);
    free(router);
}

static void free_broker(void *memory) {
    kbn_broker *broker = memory;
    KBN_EACH (link, broker->links)
        free_link(*link);
    free(broker->links.items);
    kbn_runs_free(broker->runs);
    kbn_router_record_free(broker->router);
    free(broker->service);
    free(broker->name);
    free(broker);
}

void kbn_network_release_broker(kbn_network *network, kbn_broker *broker) {
    if (broker->listed || broker->inbound_links || broker->runs)
        return;
    KBN_REMOVE(network->brokers, broker_position(network, broker->name));
    free_broker(kbn_table_remove_text(&network->by_name, broker->name));
}

static size_t link_position(const kbn_broker *broker, const kbn_link_key *key, bool *found) {
    size_t low = 0, high = broker->links.count;
    for (*found = false; low < high;) {
        size_t middle = (low + high) / 2;
        int order = kbn_link_key_compare(&broker->links.items[middle]->key, key);
        if (order == 0) {
            *found = true;
            return middle;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

kbn_link *kbn_network_find_link(const kbn_network *network, const kbn_link_key *key) {
    const kbn_broker *broker = kbn_network_find_broker(network, key->from);
    bool found = false;
    size_t position = broker ? link_position(broker, key, &found) : 0;
    return found ? broker->links.items[position] : NULL;
}

/* Returns the broker's link to `to` if it has just one, and otherwise NULL. */
static const kbn_link *only_link_to(const kbn_broker *from, const kbn_broker *to) {
    bool found;
    size_t first = link_position(from, &(kbn_link_key){.from = from->name, .to = to->name}, &found),
           end = first;
    while (end < from->links.count && from->links.items[end]->to == to)
        end++;
    return end == first + 1 ? from->links.items[first] : NULL;
}

const kbn_link *kbn_link_way_back(const kbn_network *network, const kbn_link *link) {
    const kbn_link_key *key = &link->key;
    const kbn_link *back =
        kbn_network_find_link(network, &(kbn_link_key){.from = key->to, .to = key->from, .name = key->name});
    if (!back && only_link_to(link->from, link->to))
        back = only_link_to(link->to, link->from);
    return back;
}

bool kbn_link_month(const kbn_network *network, const kbn_link *link, kbn_month *month) {
    const kbn_link *back = link->to ? kbn_link_way_back(network, link) : NULL;
    const kbn_ledger *far_ledger = back ? back->ledger : NULL;
    if (!link->ledger && !far_ledger)
        return false;
    *month = kbn_ledger_month(link->ledger, far_ledger);
    return true;
}

kbn_link *kbn_network_insert_link(kbn_network *network, kbn_broker *from, size_t position,
                                  const kbn_link_key *key) {
    /* The names are stored right behind the link, so that matching a report finds them in the cache. */
    size_t to_size = strlen(key->to) + 1, name_size = key->name ? strlen(key->name) + 1 : 0;
    kbn_link *link = kbn_alloc(1, sizeof *link + to_size + name_size);
    char *names = (char *)(link + 1);
    link->key = (kbn_link_key){.from = from->name,
                               .to = memcpy(names, key->to, to_size),
                               .name = key->name ? memcpy(names + to_size, key->name, name_size) : NULL,
                               .kind = key->kind};
    link->id = kbn_link_id(&link->key);
    link->from = from;
    if (key->kind == KBN_KIND_BROKER) {
        link->to = kbn_network_ensure_broker(network, key->to);
        link->to->inbound_links++;
    }
    KBN_INSERT(from->links, position, link);
    network->link_count++;
    return link;
}

void kbn_network_remove_link(kbn_network *network, kbn_broker *from, size_t position) {
    kbn_link *link = from->links.items[position];
    assert(!link->alerts);
    KBN_REMOVE(from->links, position);
    network->link_count--;
    kbn_link_forget_path(network, link);
    if (link->to) {
        link->to->inbound_links--;
        kbn_network_release_broker(network, link->to);
    }
    free_link(link);
}

static void overlay_custom(kbn_values *values, const kbn_custom_value *given) {
    kbn_custom_value *slot = (kbn_custom_value *)kbn_values_find_custom(values, given->name);
    if (!slot && values->custom_count < KBN_MAX_CUSTOM_METRICS) {
        values->custom = kbn_realloc(values->custom, values->custom_count + 1, sizeof *values->custom);
        slot = &values->custom[values->custom_count++];
    }
    if (slot)
        *slot = *given;
}

void kbn_link_set_values(kbn_link *link, const kbn_link_report *report, bool overlay) {
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        if (link->notes[note] != report->notes[note] &&
            !kbn_text_equal(link->notes[note], report->notes[note]))
            kbn_string_set(&link->notes[note], report->notes[note]);
    kbn_values *values = &link->values;
    if (!overlay)
        values->present = values->custom_count = 0;
    values->present |= report->values.present;
    for (kbn_metric_set left = report->values.present; left; left &= left - 1)
        values->of[__builtin_ctz(left)] = report->values.of[__builtin_ctz(left)];
    for (size_t i = 0; i < report->values.custom_count; i++)
        overlay_custom(values, &report->values.custom[i]);
}

void kbn_network_extend_deadlines(kbn_network *network, int64_t until_ms) {
    KBN_EACH (entry, network->brokers) {
        kbn_broker *broker = *entry;
        broker->silent_at_ms = KBN_MAX(broker->silent_at_ms, until_ms);
        if (broker->router)
            broker->router->absent_at_ms = KBN_MAX(broker->router->absent_at_ms, until_ms);
    }
}

void kbn_network_free(kbn_network *network) {
    kbn_table_clear(&network->by_name, free_broker);
    free(network->brokers.items);
    kbn_arena_free(&network->reads_arena);
}

bool kbn_link_cost(const kbn_network *network, const kbn_link *link, kbn_milli *cost) {
    if (!link->to || link->out || link->steering.strongest == KBN_DISABLE)
        return false;
    const kbn_values *values = &link->values;
    double otherwise_ms =
        kbn_values_has(values, KBN_BROKER_RTT) ? (double)values->of[KBN_BROKER_RTT] / 1000 : 0;
    double full_ms = link->load ? kbn_congestion_cost(&link->load->congestion) : 0;
    *cost = kbn_milli_from_double(kbn_estimate_cost(&link->estimate, otherwise_ms) + full_ms) +
            network->hop_penalty + link->steering.penalty_ms * 1000;
    return true;
}
