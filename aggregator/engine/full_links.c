#include "engine/full_links.h"

#include <jansson.h>

#include "engine/local_state.h"
#include "engine/native_rules.h"
#include "engine/schedule.h"
#include "kbn/aggregator/routers.h"
#include "rules/derived_reads.h"

/* Routes leave a saturated link within seconds, and a monitor's figure for loss covers ten more. */
enum { SETTLE_MS = 15000 };

static kbn_link_load *ensure_load(kbn_link *link) {
    if (!link->load)
        link->load = kbn_alloc(1, sizeof *link->load);
    return link->load;
}

static double value_of(const kbn_link *link, kbn_metric metric) {
    return kbn_values_has(&link->values, metric) ? (double)link->values.of[metric] / 1000 : 0;
}

/* Otherwise a restart would send routes back to every full link. */
static void save(kbn_engine *engine, const kbn_link *link, kbn_instant now) {
    const kbn_congestion *c = &link->load->congestion;
    json_auto_t *json = NULL;
    if (c->is_full)
        json = json_pack("{s:b, s:b, s:f, s:f, s:f, s:f, s:f, s:f}", "by_router", link->load->is_by_router,
                         "saturated", c->is_saturated, "capacity", c->capacity_mbps, "offered",
                         c->offered_mbps, "usual_rtt", c->usual_rtt_ms, "bandwidth", c->bandwidth_mbps,
                         "others_out", c->others.out_mbps, "others_in", c->others.in_mbps);
    KBN_AUTO_FREE char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    kbn_local_state_set(engine, KBN_LOCAL_FULL_LINK, kbn_uuid_format(link->id).text, text, now, NULL);
}

static void note_cost_source(kbn_engine *engine) {
    if (engine->network.cost_uses_capacity)
        return;
    engine->network.cost_uses_capacity = true;
    kbn_rules_derive_reads(&engine->rules, &engine->network);
}

static bool is_routed(const kbn_engine *engine, const kbn_link *link) {
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    const kbn_edge *next = kbn_routes_next(engine->routes, kbn_graph_find_node(graph, link->key.from),
                                           kbn_graph_find_node(graph, link->key.to));
    return next && kbn_uuid_equal(next->id, link->id);
}

/* A link that routes have left may still be working off its backlog, or be called saturated for a while. */
static void review_way(const kbn_engine *engine, kbn_link *link) {
    kbn_link_load *load = link->load;
    load->has_no_way = load->congestion.is_full && load->congestion.is_saturated && is_routed(engine, link);
}

/* The samples that have been set aside so far are the queue's too. */
static void begin_settling(kbn_link *link, kbn_instant now) {
    ensure_load(link)->settled_ms = now.steady_ms + SETTLE_MS;
    kbn_estimate_forget_shift(&link->estimate);
}

static void apply_change(kbn_engine *engine, kbn_link *link, const kbn_congestion *before, kbn_instant now) {
    const kbn_congestion *after = &link->load->congestion;
    if (!before->is_full && !before->is_saturated && !after->is_full && !after->is_saturated)
        return;
    if (after->is_saturated && !before->is_saturated && !before->is_full) {
        /* A queue in one direction delays the round trips of both. */
        kbn_link_key back = {.from = link->key.to, .to = link->key.from, .name = link->key.name};
        kbn_link *reverse = kbn_network_find_link(&engine->network, &back);
        begin_settling(link, now);
        if (reverse)
            begin_settling(reverse, now);
    }
    review_way(engine, link);
    bool has_jumped = kbn_congestion_cost(before) != kbn_congestion_cost(after);
    if (has_jumped) {
        note_cost_source(engine);
        link->from->cost_jumped = true;
        kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    }
    if (has_jumped || before->is_saturated != after->is_saturated)
        save(engine, link, now);
    kbn_schedule_snapshot_rules(engine->schedule);
    kbn_native_rules_run(engine, (kbn_target){.broker = link->from, .link = link}, now);
}

static void count_throughput(kbn_link *link, kbn_milli throughput) {
    kbn_milli rise = throughput - link->load->throughput;
    link->from->throughput_out += rise;
    link->to->throughput_in += rise;
    link->load->throughput = throughput;
}

static void judge_by_report(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    kbn_link_load *load = link->load;
    kbn_congestion before = load->congestion;
    kbn_load_sample sample = {
        .rtt_ms = link->reported_state == KBN_LINK_UP ? value_of(link, KBN_RTT) : 0,
        .usual_rtt_ms = KBN_MIN(link->forecast.baseline, link->estimate.rtt_ms),
        .loss_pct = value_of(link, KBN_LOSS),
        .throughput_mbps = (double)load->throughput / 1000,
        .bandwidth_mbps = value_of(link, KBN_BANDWIDTH),
        .others = {.out_mbps = (double)(link->from->throughput_out - load->throughput) / 1000,
                   .in_mbps = (double)(link->to->throughput_in - load->throughput) / 1000}};
    load->judged_ms = now.steady_ms;
    kbn_congestion_add(&load->congestion, &sample, now.steady_ms);
    apply_change(engine, link, &before, now);
}

/* Returns whether any of the broker's links has a load. */
static bool count_throughputs(kbn_broker *broker) {
    bool has_loads = false;
    KBN_EACH (entry, broker->links) {
        kbn_link *link = *entry;
        bool has_throughput =
            kbn_values_has(&link->values, KBN_THROUGHPUT) && link->reported_state != KBN_LINK_DOWN;
        if (!link->to || (!has_throughput && !link->load))
            continue;
        ensure_load(link);
        count_throughput(link, has_throughput ? link->values.of[KBN_THROUGHPUT] : 0);
        has_loads = true;
    }
    return has_loads;
}

void kbn_full_links_take_report(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    /* While the store is recovered, the engine has no mesh file yet, and the verdicts are stored themselves.
     */
    if (!count_throughputs(broker) || !engine->mesh)
        return;
    KBN_EACH (link, broker->links) {
        const kbn_link_load *load = (*link)->load;
        /* A report that tells of one link's change at once comes too early to say more of the others. */
        if (load && !load->is_by_router && now.steady_ms - load->judged_ms >= broker->interval_ms / 2)
            judge_by_report(engine, *link, now);
    }
}

static void take_verdict(kbn_engine *engine, kbn_link *link, const kbn_hop_status *hop, kbn_instant now) {
    kbn_link_load *load = ensure_load(link);
    kbn_congestion before = load->congestion;
    load->is_by_router = true;
    kbn_congestion_set(&load->congestion, hop->counters[KBN_HOP_SATURATED] > 0,
                       (double)hop->counters[KBN_HOP_FULL_KBPS] / 1000,
                       (double)hop->counters[KBN_HOP_OFFERED_KBPS] / 1000, now.steady_ms);
    apply_change(engine, link, &before, now);
}

/* The router no longer uses the link, so the load that it knew of has gone too. */
static void drop_verdict(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    kbn_congestion before = link->load->congestion;
    link->load->is_by_router = false;
    link->load->congestion = (kbn_congestion){.capacity_mbps = before.capacity_mbps};
    apply_change(engine, link, &before, now);
}

void kbn_full_links_take_status(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    const kbn_router_record *router = broker->router;
    if (router->state == KBN_ROUTER_UP && !router->status.watch_only) {
        KBN_EACH (hop, router->status.links) {
            kbn_link_key key = {.from = broker->name, .to = hop->to, .name = hop->name};
            kbn_link *link = kbn_network_find_link(&engine->network, &key);
            if (!link)
                continue;
            take_verdict(engine, link, hop, now);
            link->load->is_in_status = true;
        }
    }
    KBN_EACH (link, broker->links) {
        kbn_link_load *load = (*link)->load;
        if (!load)
            continue;
        if (load->is_by_router && !load->is_in_status)
            drop_verdict(engine, *link, now);
        load->is_in_status = false;
    }
}

static void restore(kbn_link *link, const char *text, kbn_instant now) {
    json_auto_t *json = json_loads(text, 0, NULL);
    kbn_link_load *load = ensure_load(link);
    kbn_congestion *c = &load->congestion;
    int is_by_router = 0, is_saturated = 0;
    double capacity_mbps = 0, offered_mbps = 0;
    json_unpack(json, "{s:b, s:b, s:F, s:F, s:F, s:F, s:F, s:F}", "by_router", &is_by_router, "saturated",
                &is_saturated, "capacity", &capacity_mbps, "offered", &offered_mbps, "usual_rtt",
                &c->usual_rtt_ms, "bandwidth", &c->bandwidth_mbps, "others_out", &c->others.out_mbps,
                "others_in", &c->others.in_mbps);
    kbn_congestion_set(c, is_saturated, capacity_mbps, offered_mbps, now.steady_ms);
    load->is_by_router = is_by_router;
}

void kbn_full_links_restore(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (broker, engine->network.brokers) {
        count_throughputs(*broker);
        KBN_EACH (entry, (*broker)->links) {
            kbn_link *link = *entry;
            const char *saved =
                kbn_local_state_get(engine, KBN_LOCAL_FULL_LINK, kbn_uuid_format(link->id).text);
            if (!saved || !link->to)
                continue;
            restore(link, saved, now);
            review_way(engine, link);
            note_cost_source(engine);
        }
    }
}

void kbn_full_links_forget(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    if (!link->load)
        return;
    count_throughput(link, 0);
    if (link->load->congestion.is_full)
        kbn_local_state_set(engine, KBN_LOCAL_FULL_LINK, kbn_uuid_format(link->id).text, NULL, now, NULL);
}
