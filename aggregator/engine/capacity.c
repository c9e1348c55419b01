#include "engine/capacity.h"

#include <string.h>

#include "kbn/topology/graph.h"

static void set_add(kbn_table *set, const void *key, size_t size) {
    kbn_table_put(set, key, size, set);
}

static void add_if_new_broker(const kbn_network *network, const char *name, kbn_table *added) {
    if (!kbn_network_find_broker(network, name))
        set_add(added, name, strlen(name));
}

static void set_free(kbn_table *set) {
    kbn_table_clear(set, NULL);
}

/* This errs on the side of refusing, because links that the same reports retire still count. */
static bool check_room(const kbn_network *network, const kbn_report *reports, size_t count, kbn_error *err) {
    KBN_AUTO(set_free) kbn_table brokers = {0};
    KBN_AUTO(set_free) kbn_table links = {0};
    size_t added_by_parts = 0;
    for (const kbn_report *report = reports; report < reports + count; report++) {
        const kbn_broker *broker = kbn_network_find_broker(network, report->broker);
        add_if_new_broker(network, report->broker, &brokers);
        size_t before = kbn_table_count(&links);
        for (size_t i = 0; i < report->link_count && !report->backlog; i++) {
            kbn_link_key key = kbn_link_report_key(report, &report->links[i]);
            if (kbn_network_find_link(network, &key))
                continue;
            kbn_uuid id = kbn_link_id(&key);
            set_add(&links, &id, sizeof id);
            if (key.kind == KBN_KIND_BROKER)
                add_if_new_broker(network, key.to, &brokers);
        }
        bool same = report > reports && strcmp(report[-1].broker, report->broker) == 0;
        added_by_parts = (same ? added_by_parts : 0) + kbn_table_count(&links) - before;
        if (report->partial && (broker ? broker->links.count : 0) + added_by_parts > KBN_MAX_LINKS_PER_BROKER)
            return kbn_fail(err, "\"%s\" would have more than %d links; a full report retires old ones",
                            report->broker, KBN_MAX_LINKS_PER_BROKER);
    }
    if (network->brokers.count + kbn_table_count(&brokers) > KBN_MAX_BROKERS)
        return kbn_fail(err, "the network would have more than %d brokers; forget old ones", KBN_MAX_BROKERS);
    if (network->link_count + kbn_table_count(&links) > KBN_MAX_LINKS)
        return kbn_fail(err, "the network would have more than %d links", KBN_MAX_LINKS);
    return true;
}

/* This is the quick test, which takes every reported link for a new one to a new broker. */
static bool surely_fits(const kbn_network *network, const kbn_report *reports, size_t count) {
    size_t links = 0, most_held = 0;
    for (const kbn_report *report = reports; report < reports + count; report++) {
        const kbn_broker *broker = report->partial ? kbn_network_find_broker(network, report->broker) : NULL;
        most_held = KBN_MAX(most_held, broker ? broker->links.count : 0);
        links += report->link_count;
    }
    return most_held + links <= KBN_MAX_LINKS_PER_BROKER && network->link_count + links <= KBN_MAX_LINKS &&
           network->brokers.count + count + links <= KBN_MAX_BROKERS;
}

bool kbn_network_has_room(const kbn_network *network, const kbn_report *reports, size_t count,
                          kbn_error *err) {
    return surely_fits(network, reports, count) || check_room(network, reports, count, err);
}
