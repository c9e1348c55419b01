/* Finds the way to each site. The adverts say which links exist; the aggregator's map says which to prefer.
 * The plan starts from the map's next hops, so it leaves them only where they are broken. */
#include <string.h>

#include "core/parts.h"

enum {
    PLAN_GAP_MS = 20,
    HOP_PENALTY_MS = 5,
    SLOW_BY_MS = 30, /* a link is slow when heartbeats take twice its cost on the map, and this much more */
};
#define NEVER_MOVE 1.0
#define CLEAR_GAIN 0.3

void kbn_core_set_map(kbn_core *core, kbn_map *map) {
    kbn_map_free(&core->map);
    core->map = *map;
    *map = (kbn_map){0};
    core->guided &= core->map.routes != NULL;
    core->plan_due = core->map_is_new = true;
}

void kbn_core_set_guided(kbn_core *core, bool guided) {
    core->plan_due |= guided != core->guided;
    core->guided = guided;
}

static bool is_disabled(const kbn_core *core, kbn_uuid link) {
    KBN_EACH (id, core->map.disabled)
        if (kbn_uuid_equal(*id, link))
            return true;
    return false;
}

/* An aggregator ends drains and pins by itself. Without one, they must end all the same. */
static bool is_over(const kbn_core *core, const kbn_override_expiry *lapse) {
    return !core->guided && lapse->wall_ms <= core->now.wall_ms;
}

static size_t count_lapsed(const kbn_core *core) {
    size_t count = 0;
    KBN_EACH (lapse, core->map.expiries)
        count += is_over(core, lapse);
    return count;
}

static bool has_lapsed(const kbn_core *core, bool pin, uint32_t from, uint32_t to) {
    KBN_EACH (lapse, core->map.expiries)
        if (lapse->pin == pin && lapse->from == from && lapse->to == to && is_over(core, lapse))
            return true;
    return false;
}

static kbn_weight weigh(const kbn_core *core, const kbn_advert_link *link, const kbn_edge *mapped) {
    kbn_milli measured = ((kbn_milli)link->rtt_ms + HOP_PENALTY_MS) * 1000;
    if (!mapped)
        return (kbn_weight){measured,
                            link->shaky || (core->guided && !link->standby) || is_disabled(core, link->id)};
    bool slow = !core->guided && measured > 2 * mapped->weight.cost + (kbn_milli)SLOW_BY_MS * 1000;
    return (kbn_weight){slow ? measured : mapped->weight.cost,
                        link->shaky || (mapped->weight.avoided && !link->standby &&
                                        !has_lapsed(core, false, mapped->from, mapped->to))};
}

static void draw_site(const kbn_core *core, const kbn_graph *map, const kbn_site *site, kbn_graph *graph) {
    uint32_t index = kbn_graph_add_node(graph, site->name), mapped = kbn_graph_find_node(map, site->name);
    kbn_node *node = &graph->nodes.items[index];
    if (mapped < map->nodes.count) {
        node->transit = map->nodes.items[mapped].transit;
        node->transit.avoided &= !has_lapsed(core, false, mapped, KBN_NO_NODE);
        /* A ban that nobody can lift any more must not cut a site off. */
        node->transit.avoided |= map->nodes.items[mapped].no_transit;
        node->no_transit = map->nodes.items[mapped].no_transit && core->guided;
    }
    node->no_transit |= site->advert.watch_only && !core->mesh->router.watch_only;
    KBN_EACH (link, site->advert.links) {
        uint32_t to = kbn_graph_find_node(graph, link->to);
        if (to == KBN_NO_NODE || to == index || (core->guided && is_disabled(core, link->id)))
            continue;
        kbn_weight weight = weigh(core, link, kbn_graph_find_edge(map, mapped, link->id));
        kbn_graph_add_edge(graph, (kbn_edge){index, to, weight, link->id, link->name});
        if (link->standby)
            graph->margin = KBN_MIN(graph->margin, CLEAR_GAIN);
    }
}

/* Its nodes are the core's sites, in their order. */
static kbn_graph draw_graph(const kbn_core *core) {
    const kbn_graph *map = core->map.routes ? kbn_routes_graph(core->map.routes) : &(kbn_graph){0};
    kbn_graph graph = {.margin = !core->map.routes || core->lapsed ? 0
                                 : core->guided                    ? NEVER_MOVE
                                                                   : CLEAR_GAIN};
    KBN_EACH (site, core->sites)
        kbn_graph_add_node(&graph, (*site)->name);
    KBN_EACH (site, core->sites)
        draw_site(core, map, *site, &graph);
    KBN_EACH (wish, map->pins) {
        kbn_pin pin = {kbn_graph_find_node(&graph, map->nodes.items[wish->from].name),
                       kbn_graph_find_node(&graph, map->nodes.items[wish->to].name),
                       kbn_graph_find_node(&graph, map->nodes.items[wish->next].name)};
        if (pin.from != KBN_NO_NODE && pin.to != KBN_NO_NODE && pin.next != KBN_NO_NODE &&
            !has_lapsed(core, true, wish->from, wish->to))
            KBN_APPEND(graph.pins, pin);
    }
    kbn_graph_seal(&graph);
    return graph;
}

static uint64_t generation_of(const kbn_core *core, const kbn_edge *edge) {
    KBN_EACH (link, core->sites.items[edge->from]->advert.links)
        if (kbn_uuid_equal(link->id, edge->id))
            return link->generation;
    return 0;
}

/* This site is the first node. */
static void trace_way(kbn_core *core, uint32_t to) {
    kbn_site *site = core->sites.items[to];
    kbn_way *way = &site->way;
    uint64_t signature = 0;
    way->edges.count = 0;
    for (const kbn_edge *edge = kbn_routes_next(core->plan, 0, to); edge;
         edge = kbn_routes_next(core->plan, edge->to, to)) {
        KBN_APPEND(way->edges, edge);
        signature =
            kbn_hash_number(kbn_hash(signature, &edge->id, sizeof edge->id), generation_of(core, edge));
    }
    const kbn_edge *first = way->edges.count ? way->edges.items[0] : NULL;
    way->first = first ? kbn_links_find(core, core->sites.items[first->to]->name, first->name) : NULL;
    way->next = way->first ? way->first->to : NULL;
    if (signature != way->signature) {
        kbn_outflow_start_over(core, site);
        site->table.sent = 0;
    }
    way->signature = signature;
}

void kbn_routing_plan(kbn_core *core) {
    core->lapsed = count_lapsed(core);
    kbn_graph graph = draw_graph(core);
    kbn_channels_reset(core);
    kbn_routes_free(core->plan);
    core->plan = kbn_routes_plan(core->map.routes, &graph);
    KBN_ARRAY(kbn_hop_change) changes = {0};
    for (uint32_t to = 1; to < core->sites.count; to++) {
        const kbn_site *site = core->sites.items[to], *old_next = site->way.next;
        kbn_way *way = &core->sites.items[to]->way;
        trace_way(core, to);
        if (way->next != old_next && way->last_next)
            KBN_APPEND(changes, (kbn_hop_change){site->name, old_next ? old_next->name : NULL,
                                                 way->next ? way->next->name : NULL,
                                                 way->next ? kbn_routes_weight(core->plan, 0, to).cost : 0});
        way->last_next = way->next ? way->next : way->last_next;
    }
    if (changes.count)
        core->hooks.rerouted(core->hooks.context, changes.items, changes.count, core->map_is_new);
    free(changes.items);
    core->plan_due = core->map_is_new = false;
    core->subscribers.statuses_due = true;
}

void kbn_routing_step(kbn_core *core) {
    core->plan_due |= count_lapsed(core) != core->lapsed;
    if (!core->plan_due || !kbn_core_due(core, core->plan_ms))
        return;
    /* A plan's work grows with the square of the sites. */
    core->plan_ms = core->now.steady_ms + PLAN_GAP_MS + (int64_t)core->sites.count / 4;
    kbn_routing_plan(core);
}
