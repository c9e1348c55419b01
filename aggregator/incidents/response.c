#include "incidents/response.h"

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
        response->via = graph->nodes.items[next->to].name;
    }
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
    const kbn_incident_response *old = &incident->response;
    if (old->detoured == response.detoured && old->in_use == response.in_use &&
        old->cut_off == response.cut_off && old->has_routers == response.has_routers &&
        kbn_text_equal(old->via, response.via))
        return false;
    incident->response = response;
    return true;
}
