#include "routing.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"
#include "site_routes.h"

enum {
    MIN_PLAN_GAP_MS = 20,
    HOP_PENALTY_MS = 5,
    /* A link is slow when its heartbeats take twice its cost on the map, and this much more. An aggregator
       measures better, so with one the router steps in only for a delay that cannot wait. */
    SLOW_BY_MS = 30,
    SLOW_WITH_AGGREGATOR_MS = 100,
    /* A full link costs this time, and that of these bytes at its capacity. So among full ones the widest
       wins. */
    FULL_MS = 500,
    FULL_BYTES = 256000,
};

/* The share of its cost that a route must gain before it leaves the map's next hop. */
#define MARGIN_NEVER_MOVE 1.0
#define MARGIN_CLEAR_GAIN 0.3

struct kbn_routing {
    kbn_router_context *context;
    kbn_sites *sites;
    const kbn_router_links *links;
    const kbn_link_state_db *link_state;
    kbn_core_hooks hooks;

    kbn_map map;
    bool has_aggregator;
    kbn_routes *routes;
    int64_t next_plan_ms;
    /* These tell what has changed since the last plan. */
    bool stale, map_is_new;
    uint64_t planned_revision;
    size_t planned_expiries;
};

kbn_routing *kbn_routing_new(kbn_router_context *context, kbn_sites *sites, const kbn_router_links *links,
                             const kbn_link_state_db *link_state, kbn_core_hooks hooks) {
    kbn_routing *routing = kbn_alloc(1, sizeof *routing);
    *routing = (kbn_routing){
        .context = context, .sites = sites, .links = links, .link_state = link_state, .hooks = hooks};
    return routing;
}

void kbn_routing_free(kbn_routing *routing) {
    kbn_map_free(&routing->map);
    kbn_routes_free(routing->routes);
    free(routing);
}

const kbn_routes *kbn_routing_routes(const kbn_routing *routing) {
    return routing->routes;
}

void kbn_routing_set_map(kbn_routing *routing, kbn_map *map) {
    kbn_map_free(&routing->map);
    routing->map = *map;
    *map = (kbn_map){0};
    if (!routing->map.routes)
        routing->has_aggregator = false;
    routing->stale = routing->map_is_new = true;
}

void kbn_routing_set_has_aggregator(kbn_routing *routing, bool has_aggregator) {
    routing->stale |= has_aggregator != routing->has_aggregator;
    routing->has_aggregator = has_aggregator;
}

/* ---- What the map forbids ---- */

static bool is_disabled(const kbn_routing *routing, kbn_uuid link) {
    KBN_EACH (id, routing->map.disabled)
        if (kbn_uuid_equal(*id, link))
            return true;
    return false;
}

/* An aggregator ends drains and pins by itself. Without one, they must end all the same. */
static bool is_past(const kbn_routing *routing, const kbn_override_expiry *expiry) {
    return !routing->has_aggregator && expiry->wall_ms <= routing->context->now.wall_ms;
}

static size_t count_expired(const kbn_routing *routing) {
    size_t count = 0;
    KBN_EACH (expiry, routing->map.expiries)
        count += is_past(routing, expiry);
    return count;
}

/* `from` and `to` are nodes of the map. */
static bool has_expired(const kbn_routing *routing, bool pin, uint32_t from, uint32_t to) {
    KBN_EACH (expiry, routing->map.expiries)
        if (expiry->pin == pin && expiry->from == from && expiry->to == to && is_past(routing, expiry))
            return true;
    return false;
}

static bool has_drain_expired(const kbn_routing *routing, uint32_t from, uint32_t to) {
    return has_expired(routing, false, from, to);
}

static bool has_pin_expired(const kbn_routing *routing, const kbn_pin *pin) {
    return has_expired(routing, true, pin->from, pin->to);
}

/* ---- The graph of working links ---- */

/* `mapped` is the link on the map, or NULL if the map lacks it. */
static kbn_weight weigh(const kbn_routing *routing, const kbn_advert_link *link, const kbn_edge *mapped) {
    kbn_milli measured = ((kbn_milli)link->rtt_ms + HOP_PENALTY_MS) * 1000;
    if (!mapped) {
        /* An aggregator has left the link off its map for a reason, so it is only a last resort. */
        bool left_out = routing->has_aggregator && !link->standby;
        return (kbn_weight){.cost = measured,
                            .avoided = link->held_down || left_out || is_disabled(routing, link->id)};
    }
    kbn_milli slow_by_ms = routing->has_aggregator ? SLOW_WITH_AGGREGATOR_MS : SLOW_BY_MS;
    bool slow = measured > 2 * mapped->weight.cost + slow_by_ms * 1000;
    bool avoided =
        mapped->weight.avoided && !link->standby && !has_drain_expired(routing, mapped->from, mapped->to);
    return (kbn_weight){.cost = slow ? measured : mapped->weight.cost, .avoided = link->held_down || avoided};
}

/* An ack needs both directions, so it does not tell which of them is late. */
static uint32_t lateness_of(const kbn_site *from, const kbn_advert_link *link, const kbn_site *to) {
    uint32_t late_ms = link->late_ms;
    KBN_EACH (back, to->advert.links)
        if (back->late_ms > late_ms && strcmp(back->to, from->name) == 0 &&
            kbn_text_equal(back->name, link->name))
            late_ms = back->late_ms;
    return late_ms;
}

/* Returns the least that a link costs because it is late or full, or 0. A late ack may take as long again. */
static kbn_milli cost_of_trouble(const kbn_site *from, const kbn_advert_link *link, const kbn_site *to) {
    int64_t delay_ms = 2 * (int64_t)lateness_of(from, link, to);
    if (link->full_bytes_per_s)
        delay_ms = KBN_MAX(delay_ms, FULL_MS + INT64_C(1000) * FULL_BYTES / link->full_bytes_per_s);
    return delay_ms ? (link->rtt_ms + delay_ms) * 1000 : 0;
}

static void add_site(const kbn_routing *routing, const kbn_graph *map, const kbn_site *site,
                     kbn_graph *graph) {
    uint32_t on_map = kbn_graph_find_node(map, site->name);
    assert(graph->nodes.items && site->index < graph->nodes.count);
    kbn_node *node = &graph->nodes.items[site->index];
    if (on_map < map->nodes.count) {
        const kbn_node *mapped = &map->nodes.items[on_map];
        node->transit = mapped->transit;
        node->transit.avoided &= !has_drain_expired(routing, on_map, KBN_NO_NODE);
        /* Without an aggregator nobody can lift a rule's ban on transit, so it must not cut a site off. */
        node->transit.avoided |= mapped->no_transit;
        node->no_transit = mapped->no_transit && routing->has_aggregator;
    }
    node->no_transit |= !site->has_transit;
    node->no_transit |= site->advert.watch_only && !routing->context->mesh->router.watch_only;
    KBN_EACH (link, site->advert.links) {
        uint32_t to = kbn_graph_find_node(graph, link->to);
        if (to == KBN_NO_NODE || to == site->index ||
            (routing->has_aggregator && is_disabled(routing, link->id)))
            continue;
        const kbn_edge *mapped = kbn_graph_find_edge(map, on_map, link->id);
        kbn_weight weight = weigh(routing, link, mapped);
        weight.cost = KBN_MAX(weight.cost, cost_of_trouble(site, link, routing->sites->all.items[to]));
        kbn_graph_add_edge(
            graph,
            (kbn_edge){.from = site->index, .to = to, .weight = weight, .id = link->id, .name = link->name});
        /* A standby link was opened to be used, even though the map avoids it. And the map knows of no new
         * trouble. */
        if (link->standby || (mapped && weight.cost > mapped->weight.cost))
            graph->margin = KBN_MIN(graph->margin, MARGIN_CLEAR_GAIN);
    }
}

static void add_pins(const kbn_routing *routing, const kbn_graph *map, kbn_graph *graph) {
    KBN_EACH (mapped, map->pins) {
        kbn_pin pin = {.from = kbn_graph_find_node(graph, map->nodes.items[mapped->from].name),
                       .to = kbn_graph_find_node(graph, map->nodes.items[mapped->to].name),
                       .next = kbn_graph_find_node(graph, map->nodes.items[mapped->next].name)};
        if (pin.from != KBN_NO_NODE && pin.to != KBN_NO_NODE && pin.next != KBN_NO_NODE &&
            !has_pin_expired(routing, mapped))
            KBN_APPEND(graph->pins, pin);
    }
}

static double margin_of(const kbn_routing *routing) {
    /* Once a drain or a pin has expired, the map's next hops are no longer a good start. */
    if (!routing->map.routes || routing->planned_expiries)
        return 0;
    return routing->has_aggregator ? MARGIN_NEVER_MOVE : MARGIN_CLEAR_GAIN;
}

/* Its nodes are the sites, in their order. */
static kbn_graph build_graph(const kbn_routing *routing) {
    static const kbn_graph no_map = {0};
    const kbn_graph *map = routing->map.routes ? kbn_routes_graph(routing->map.routes) : &no_map;
    kbn_graph graph = {.margin = margin_of(routing)};
    KBN_EACH (site, routing->sites->all)
        kbn_graph_add_node(&graph, (*site)->name);
    KBN_EACH (site, routing->sites->all)
        add_site(routing, map, *site, &graph);
    add_pins(routing, map, &graph);
    kbn_graph_seal(&graph);
    return graph;
}

/* ---- Plans ---- */

/* Returns the trouble of a link on the site's present route, in words, or NULL. The caller frees it. */
static char *find_trouble(const kbn_sites *sites, const kbn_site *site) {
    KBN_EACH (edge, site->route.edges) {
        const kbn_site *from = sites->all.items[(*edge)->from], *to = sites->all.items[(*edge)->to];
        const kbn_advert_link *link = kbn_advert_find_link(&from->advert, (*edge)->id);
        if (!link || (!link->full_bytes_per_s && !lateness_of(from, link, to)))
            continue;
        kbn_link_key key = {.from = from->name, .to = to->name, .name = link->name};
        if (link->full_bytes_per_s)
            return kbn_format("the link %s is saturated: its load is more than the %u kbit/s that it carries",
                              kbn_link_describe(&key).text, link->full_bytes_per_s / 125);
        return kbn_format("the link %s is late: an ack has been overdue for %u ms",
                          kbn_link_describe(&key).text, lateness_of(from, link, to));
    }
    return NULL;
}

static kbn_site_reroute describe_change(const kbn_routing *routing, const kbn_site *site,
                                        const kbn_site *old_next, const char *trouble) {
    kbn_site_reroute change = {
        .to = site->name, .trouble = trouble, .old_next = old_next ? old_next->name : NULL};
    if (site->route.next_hop) {
        change.next = site->route.next_hop->name;
        change.cost = kbn_routes_weight(routing->routes, routing->sites->self->index, site->index).cost;
    }
    return change;
}

void kbn_routing_plan(kbn_routing *routing, kbn_site_list *rerouted) {
    routing->planned_expiries = count_expired(routing);
    routing->planned_revision = kbn_link_state_db_revision(routing->link_state);
    KBN_AUTO(kbn_strings_free) kbn_strings troubles = {0};
    KBN_EACH (site, routing->sites->all)
        KBN_APPEND(troubles, find_trouble(routing->sites, *site));
    kbn_graph graph = build_graph(routing);
    kbn_routes_free(routing->routes);
    routing->routes = kbn_routes_plan(routing->map.routes, &graph);

    KBN_AUTO(kbn_route_tracer_free)
    kbn_route_tracer tracer = {.sites = routing->sites, .links = routing->links, .routes = routing->routes};
    KBN_ARRAY(kbn_site_reroute) changes = {0};
    KBN_EACH (entry, routing->sites->all) {
        kbn_site *site = *entry;
        assert(site->index < troubles.count);
        kbn_site_route *route = &site->route;
        const kbn_site *old_next = route->next_hop;
        if (kbn_route_tracer_update(&tracer, site))
            KBN_APPEND(*rerouted, site);
        /* A site's first route is no news. */
        if (route->next_hop != old_next && route->last_next_hop)
            KBN_APPEND(changes, describe_change(routing, site, old_next, troubles.items[site->index]));
        if (route->next_hop)
            route->last_next_hop = route->next_hop;
    }
    if (changes.count)
        routing->hooks.rerouted(routing->hooks.context, changes.items, changes.count, routing->map_is_new);
    free(changes.items);
    routing->stale = routing->map_is_new = false;
}

bool kbn_routing_begin_if_due(kbn_routing *routing) {
    routing->stale |= count_expired(routing) != routing->planned_expiries ||
                      kbn_link_state_db_revision(routing->link_state) != routing->planned_revision;
    if (!routing->stale || !kbn_router_is_due(routing->context, routing->next_plan_ms))
        return false;
    routing->next_plan_ms =
        routing->context->now.steady_ms + MIN_PLAN_GAP_MS + (int64_t)routing->sites->all.count / 4;
    return true;
}

int64_t kbn_routing_longest_rtt_ms(const kbn_routing *routing) {
    kbn_milli longest = 0;
    KBN_EACH (site, routing->sites->all) {
        kbn_milli cost = 0;
        KBN_EACH (edge, (*site)->route.edges)
            cost += (*edge)->weight.cost;
        longest = KBN_MAX(longest, cost);
    }
    return longest / 1000;
}
