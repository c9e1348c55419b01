#include "routers.h"

#include <string.h>

#include "flows.h"
#include "uncut.h"

static const kbn_coordinator *coordinator_of(const kbn_reader *reader) {
    return kbn_aggregator_coordinator(reader->portal->aggregator);
}

static const kbn_site_demand *demand_of(const kbn_visible_demand *demand) {
    return (const kbn_site_demand *)demand;
}

static const kbn_site_subscription *subscription_of(const kbn_visible_subscription *subscription) {
    return (const kbn_site_subscription *)subscription;
}

bool kbn_reader_sees_routers(const kbn_reader *reader) {
    return kbn_sees_all_metrics(reader->grant);
}

const kbn_router_record *kbn_reader_router(const kbn_reader *reader, const kbn_visible_broker *broker) {
    return kbn_reader_sees_routers(reader) ? broker_of(broker)->router : NULL;
}

const char *kbn_reader_router_problem(const kbn_reader *reader, const kbn_router_record *router) {
    return kbn_sees_all_brokers(reader->grant) ? router->problem : router->general_problem;
}

kbn_router_status kbn_reader_router_status(const kbn_reader *reader, const kbn_router_record *router) {
    kbn_router_status status = router->status;
    /* The status may still hold the cause of a trouble that is over. */
    for (kbn_router_counter i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        status.causes[i] = router->troubles[i].cause;
        if (status.causes[i] && kbn_router_general_cause(i) && !kbn_sees_all_brokers(reader->grant))
            status.causes[i] = kbn_router_general_cause(i);
    }
    status.whereabouts = (kbn_whereabouts){0};
    memset(&status.flows, 0, sizeof status.flows);
    KBN_EACH (flow, router->status.flows)
        if (kbn_reader_sees_flow(reader, flow->name))
            KBN_APPEND(status.flows, *flow);
    return status;
}

const kbn_visible_demand *kbn_reader_demand(const kbn_reader *reader, const kbn_visible_broker *broker) {
    if (!kbn_reader_router(reader, broker))
        return NULL;
    return kbn_table_get_text(&coordinator_of(reader)->demands, broker_of(broker)->name);
}

const kbn_visible_subscription *kbn_visible_demand_next(const kbn_visible_demand *demand,
                                                        kbn_reader_position *position) {
    const kbn_site_demand *uncut = demand_of(demand);
    if (position->index == uncut->subscriptions.count)
        return NULL;
    return (const kbn_visible_subscription *)&uncut->subscriptions.items[position->index++];
}

size_t kbn_visible_demand_count(const kbn_visible_demand *demand) {
    return demand_of(demand)->subscriptions.count;
}

size_t kbn_visible_demand_count_uncovered(const kbn_visible_demand *demand) {
    size_t count = 0;
    KBN_EACH (subscription, demand_of(demand)->subscriptions)
        if (!subscription->covered_by)
            count++;
    return count;
}

kbn_site_subscription kbn_reader_subscription_facts(const kbn_reader *reader,
                                                    const kbn_visible_subscription *subscription) {
    kbn_site_subscription facts = *subscription_of(subscription);
    if (!kbn_sees_all_brokers(reader->grant)) {
        facts.pending = 0;
        facts.first_pending = NULL;
    }
    return facts;
}

bool kbn_reader_subscription_is_stale(const kbn_reader *reader,
                                      const kbn_visible_subscription *subscription) {
    const kbn_site_demand *demand =
        kbn_table_get_text(&coordinator_of(reader)->demands, subscription_of(subscription)->site);
    return kbn_steady_ms() >= demand->fresh_until_ms;
}

const kbn_channels *kbn_reader_channels(const kbn_reader *reader) {
    return kbn_reader_is_unlimited(reader) ? &coordinator_of(reader)->channels : NULL;
}

const kbn_channel *kbn_reader_find_channel(const kbn_reader *reader, const char *name, kbn_error *err) {
    const kbn_channels *channels = kbn_reader_channels(reader);
    const kbn_channel *channel = channels ? kbn_channel_named(channels, name) : NULL;
    if (!channel)
        kbn_error_set(err, KBN_FAULT_MISSING, "there is no channel \"%.60s\"; they change with demand", name);
    return channel;
}
