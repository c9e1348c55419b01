#include "incidents/response.h"

#include <string.h>

#include "kbn/base/text.h"

static void add_link(const kbn_link *link, const kbn_routes *routes, kbn_incident_response *response) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    uint32_t from = kbn_graph_find_node(graph, link->key.from), to = kbn_graph_find_node(graph, link->key.to);
    if (from == KBN_NO_NODE || to == KBN_NO_NODE)
        return;
    response->has_routers |= link->from->router != NULL;
    const kbn_edge *next = kbn_routes_next(routes, from, to);
    if (!next) {
        response->cut_off++;
    } else if (kbn_uuid_equal(next->id, link->id)) {
        response->in_use++;
    } else if (response->detoured++ == 0 && next->to != to) {
        response->example = graph->nodes.items[next->to].name;
    }
}

typedef struct {
    const char *name;
    uint32_t node;
    size_t island;      /* This is the index of the first neighbour that it has routes to and from. */
    size_t island_size; /* Only that first one counts its island. */
} neighbour;
typedef KBN_ARRAY(neighbour) neighbours;

static int by_name(const void *left, const void *right) {
    return strcmp(((const neighbour *)left)->name, ((const neighbour *)right)->name);
}

/* Returns the other ends of the incident's troubled links, sorted by name. */
static neighbours neighbours_of(const kbn_incident *incident, const kbn_graph *graph) {
    neighbours all = {0};
    kbn_table seen = {0};
    KBN_EACH (alert, incident->alerts) {
        const kbn_link_key *key = &alert->facts.subject;
        if (!kbn_symptom_is_on_link(alert->symptom) || alert->until_wall_ms)
            continue;
        const char *name = kbn_text_equal(key->from, incident->cause.subject.from) ? key->to : key->from;
        uint32_t node = kbn_graph_find_node(graph, name);
        if (node != KBN_NO_NODE && !kbn_table_put_text(&seen, name, &all))
            KBN_APPEND(all, (neighbour){.name = graph->nodes.items[node].name, .node = node});
    }
    kbn_table_clear(&seen, NULL);
    KBN_SORT(all, by_name);
    return all;
}

static bool reach_each_other(const kbn_routes *routes, const neighbour *a, const neighbour *b) {
    return kbn_routes_next(routes, a->node, b->node) && kbn_routes_next(routes, b->node, a->node);
}

/* The largest island stands for the rest of the network. If no two neighbours meet, all are cut off. */
static void count_neighbours(const kbn_incident *incident, const kbn_routes *routes,
                             kbn_incident_response *response) {
    neighbours all = neighbours_of(incident, kbn_routes_graph(routes));
    size_t largest = 0;
    for (size_t i = 0; i < all.count; i++) {
        size_t first = 0;
        while (first < i &&
               !(all.items[first].island_size && reach_each_other(routes, &all.items[first], &all.items[i])))
            first++;
        all.items[i].island = first;
        if (++all.items[first].island_size > all.items[largest].island_size)
            largest = first;
    }
    if (all.count && all.items[largest].island_size > 1) {
        response->counts_neighbours = true;
        response->detoured = all.items[largest].island_size;
        response->cut_off = all.count - response->detoured;
        KBN_EACH (each, all)
            if (each->island != largest && !response->example)
                response->example = each->name;
    }
    free(all.items);
}

bool kbn_incident_update_response(kbn_incident *incident, const kbn_network *network,
                                  const kbn_routes *routes) {
    kbn_incident_response response = {.reads = network->cost_reads};
    kbn_table seen = {0};
    KBN_EACH (alert, incident->alerts) {
        const kbn_link *link = kbn_symptom_is_on_link(alert->symptom) && !alert->until_wall_ms
                                   ? kbn_network_find_link(network, &alert->facts.subject)
                                   : NULL;
        if (link && !kbn_table_put(&seen, &link->id, sizeof link->id, incident))
            add_link(link, routes, &response);
    }
    kbn_table_clear(&seen, NULL);
    bool is_at_one_site = incident->cause.kind == KBN_CAUSE_SITE || incident->cause.kind == KBN_CAUSE_BROKER;
    if (is_at_one_site && response.cut_off && !response.detoured && !response.in_use)
        count_neighbours(incident, routes, &response);
    const kbn_incident_response *old = &incident->response;
    if (old->detoured == response.detoured && old->in_use == response.in_use &&
        old->cut_off == response.cut_off && old->has_routers == response.has_routers &&
        old->counts_neighbours == response.counts_neighbours &&
        kbn_text_equal(old->example, response.example))
        return false;
    incident->response = response;
    return true;
}
