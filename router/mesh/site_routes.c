#include "site_routes.h"

#include <assert.h>

#include "kbn/base/text.h"
#include "kbn/topology/paths.h"

/* A second route would rather take any detour than share a site, and rather share sites than a link. But it
 * keeps off what is avoided, as the first does. */
#define SHARED_SITE (INT64_C(1) << 36)
#define SHARED_LINK (INT64_C(1) << 42)
#define AVOIDED (INT64_C(1) << 48)

void kbn_route_tracer_free(kbn_route_tracer *tracer) {
    free(tracer->unmetered);
}

static bool is_metered(const kbn_sites *sites, const kbn_edge *edge) {
    if (!sites->has_metered_links)
        return false;
    const kbn_site *from = sites->all.items[edge->from];
    kbn_link_key key = {.from = from->name, .to = sites->all.items[edge->to]->name, .name = edge->name};
    const kbn_mesh_link *link = kbn_mesh_find_link(from->config, &key);
    return link && link->metered;
}

/* Sets all that follows from the route's edges. */
static void finish(const kbn_route_tracer *tracer, kbn_site_route *route) {
    const kbn_site_list *sites = &tracer->sites->all;
    *route = (kbn_site_route){.edges = route->edges, .last_next_hop = route->last_next_hop};
    KBN_EACH (entry, route->edges) {
        const kbn_edge *edge = *entry;
        const kbn_advert_link *link = kbn_advert_find_link(&sites->items[edge->from]->advert, edge->id);
        assert(link);
        route->signature =
            kbn_hash_number(kbn_hash(route->signature, &edge->id, sizeof edge->id), link->generation);
        route->rtt_ms += link->rtt_ms;
        route->is_metered |= is_metered(tracer->sites, edge);
    }
    if (!route->edges.count)
        return;
    /* After a reload, this site's advert can still name a link that is gone. */
    const kbn_edge *first = route->edges.items[0];
    route->first_link = kbn_router_links_find(tracer->links, sites->items[first->to]->name, first->name);
    route->next_hop = route->first_link ? route->first_link->to : NULL;
}

static kbn_milli price_of(kbn_weight weight) {
    return weight.cost + (weight.avoided ? AVOIDED : 0);
}

/* Returns what an edge costs beyond its weight, or KBN_FAR if it may not be used. */
typedef kbn_milli edge_surcharge(const void *context, const kbn_edge *edge);

/* Returns the edge by which each site is reached from here. The caller frees that. */
static uint32_t *find_paths(const kbn_route_tracer *tracer, edge_surcharge *surcharge, const void *context) {
    const kbn_graph *graph = kbn_routes_graph(tracer->routes);
    KBN_AUTO_FREE kbn_milli *weights = kbn_alloc(graph->edges.count + 1, sizeof *weights);
    KBN_EACH (edge, graph->edges) {
        const kbn_node *start = &graph->nodes.items[edge->from];
        kbn_milli weight = KBN_MIN(price_of(edge->weight) + surcharge(context, edge), KBN_FAR);
        if (edge->from != 0)
            weight = start->no_transit ? KBN_FAR : KBN_MIN(weight + price_of(start->transit), KBN_FAR);
        weights[edge - graph->edges.items] = weight;
    }
    KBN_AUTO_FREE kbn_milli *distances = kbn_alloc(graph->nodes.count, sizeof *distances);
    uint32_t *inbound = kbn_alloc(graph->nodes.count, sizeof *inbound);
    kbn_paths_find(graph, weights, 0, distances, inbound);
    return inbound;
}

/* `inbound` is a result of find_paths(), or NULL for no route. */
static void follow(const kbn_route_tracer *tracer, const uint32_t *inbound, const kbn_site *site,
                   kbn_site_route *route) {
    route->edges.count = 0;
    const kbn_edge *edges = kbn_routes_graph(tracer->routes)->edges.items;
    for (uint32_t node = site->index; inbound && inbound[node] != KBN_NO_EDGE;
         node = edges[inbound[node]].from)
        KBN_INSERT(route->edges, 0, &edges[inbound[node]]);
    finish(tracer, route);
}

static kbn_milli close_metered(const void *sites, const kbn_edge *edge) {
    return is_metered(sites, edge) ? KBN_FAR : 0;
}

static void find_unmetered_route(kbn_route_tracer *tracer, kbn_site *site) {
    if (site->route.is_metered && !tracer->unmetered)
        tracer->unmetered = find_paths(tracer, close_metered, tracer->sites);
    follow(tracer, site->route.is_metered ? tracer->unmetered : NULL, site, &site->unmetered_route);
}

/* What a second route is sought for. */
typedef struct {
    const kbn_sites *sites;
    const kbn_site_route *first; /* It is NULL if no second route is needed. */
    bool avoids_metered;
} second_search;

static kbn_milli charge_for_sharing(const void *context, const kbn_edge *edge) {
    const second_search *search = context;
    if (search->avoids_metered && is_metered(search->sites, edge))
        return KBN_FAR;
    kbn_milli surcharge = 0;
    KBN_EACH (entry, search->first->edges) {
        const kbn_edge *used = *entry;
        if (used == edge ||
            (used->from == edge->to && used->to == edge->from && kbn_text_equal(used->name, edge->name)))
            return SHARED_LINK;
        if (used->from == edge->to)
            surcharge = SHARED_SITE;
    }
    return surcharge;
}

static void find_second_route(const kbn_route_tracer *tracer, const kbn_site *site, second_search search,
                              kbn_site_route *second) {
    KBN_AUTO_FREE uint32_t *inbound = NULL;
    if (search.first && search.first->next_hop)
        inbound = find_paths(tracer, charge_for_sharing, &search);
    follow(tracer, inbound, site, second);
    if (inbound && second->signature == search.first->signature)
        follow(tracer, NULL, site, second);
}

static void find_second_routes(const kbn_route_tracer *tracer, kbn_site *site) {
    second_search any = {.sites = tracer->sites},
                  unmetered = {.sites = tracer->sites, .avoids_metered = true};
    /* A flow that may be metered can share a topic with a redundant one that may not. */
    if (site->has_redundant_flow || site->has_unmetered_redundant_flow)
        any.first = &site->route;
    if (site->has_unmetered_redundant_flow)
        unmetered.first = kbn_site_unmetered_route(site);
    find_second_route(tracer, site, any, &site->second_route);
    find_second_route(tracer, site, unmetered, &site->second_unmetered_route);
}

bool kbn_route_tracer_update(kbn_route_tracer *tracer, kbn_site *site) {
    uint64_t signature = site->route.signature, unmetered_signature = site->unmetered_route.signature;
    site->route.edges.count = 0;
    for (const kbn_edge *edge = kbn_routes_next(tracer->routes, 0, site->index); edge;
         edge = kbn_routes_next(tracer->routes, edge->to, site->index))
        KBN_APPEND(site->route.edges, edge);
    finish(tracer, &site->route);
    find_unmetered_route(tracer, site);
    find_second_routes(tracer, site);
    return site->route.signature != signature || site->unmetered_route.signature != unmetered_signature;
}
