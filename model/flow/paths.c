#include "paths.h"

const kbn_mesh_broker **kbn_mesh_paths_from(const kbn_mesh *mesh, const kbn_mesh_broker *from) {
    const kbn_mesh_broker **before = kbn_alloc(mesh->brokers.count, sizeof(const kbn_mesh_broker *));
    KBN_ARRAY(const kbn_mesh_broker *) queue = {0};
    KBN_APPEND(queue, from);
    for (size_t next = 0; next < queue.count; next++) {
        const kbn_mesh_broker *site = queue.items[next];
        KBN_EACH (link, site->links) {
            const kbn_mesh_broker *far = kbn_mesh_find_broker(mesh, link->key.to, NULL);
            if (!far || far == from || before[far - mesh->brokers.items])
                continue;
            before[far - mesh->brokers.items] = site;
            if (kbn_mesh_has_transit(mesh, far->name) && kbn_urls_allow_router(&far->urls))
                KBN_APPEND(queue, far);
        }
    }
    free(queue.items);
    return before;
}

bool kbn_mesh_trace_path(const kbn_mesh *mesh, const kbn_mesh_broker *const *before,
                         const kbn_mesh_broker *from, const kbn_mesh_broker *to, kbn_strings *via) {
    const kbn_mesh_broker *site = before[to - mesh->brokers.items];
    for (; via && site && site != from; site = before[site - mesh->brokers.items])
        KBN_INSERT(*via, 0, kbn_strdup(site->name));
    return site;
}

bool kbn_mesh_find_path(const kbn_mesh *mesh, const kbn_mesh_broker *from, const kbn_mesh_broker *to,
                        kbn_strings *via) {
    KBN_AUTO_FREE const kbn_mesh_broker **before = kbn_mesh_paths_from(mesh, from);
    return kbn_mesh_trace_path(mesh, before, from, to, via);
}

/* Both lists are sorted, so the first pair is the same whichever of them is walked. */
static void add_gaps(const kbn_flow *flow, const char *from, const kbn_site_set *cut_off,
                     kbn_flow_gaps *gaps) {
    bool has_fewer = flow->to.names.count < cut_off->names.count;
    const kbn_site_set *walked = has_fewer ? &flow->to : cut_off, *other = has_fewer ? cut_off : &flow->to;
    KBN_EACH (to, walked->names) {
        if ((other->is_all || kbn_site_set_find(other, *to)) && !gaps->count++) {
            gaps->from = from;
            gaps->to = *to;
        }
    }
}

/* Returns a flag for each broker, set if a flow leads there from the origin. The caller frees them. */
static bool *find_destinations(const kbn_mesh *mesh, const kbn_mesh_broker *from) {
    bool *is_destination = kbn_alloc(mesh->brokers.count, sizeof(bool));
    KBN_EACH (flow, mesh->flows) {
        if (!flow->from.is_all && !kbn_site_set_find(&flow->from, from->name))
            continue;
        if (flow->to.names.count == 1) {
            is_destination[kbn_mesh_find_broker(mesh, flow->to.names.items[0], NULL) - mesh->brokers.items] =
                true;
            continue;
        }
        /* The names are the brokers' own strings, in the brokers' order. */
        size_t site = 0;
        KBN_EACH (name, flow->to.names) {
            while (mesh->brokers.items[site].name != *name)
                site++;
            is_destination[site] = true;
        }
    }
    return is_destination;
}

kbn_flow_gaps *kbn_flows_find_gaps(const kbn_mesh *mesh, kbn_gap_test *is_gap, const void *context) {
    kbn_flow_gaps *by_flow = kbn_alloc(mesh->flows.count + 1, sizeof *by_flow);
    kbn_site_set cut_off = {0};
    KBN_EACH (from, mesh->brokers) {
        if (!from->needs_router)
            continue;
        KBN_AUTO_FREE const kbn_mesh_broker **before = kbn_mesh_paths_from(mesh, from);
        KBN_AUTO_FREE bool *is_destination = find_destinations(mesh, from);
        cut_off.names.count = 0;
        for (size_t i = 0; i < mesh->brokers.count; i++) {
            const kbn_mesh_broker *to = &mesh->brokers.items[i];
            if (is_destination[i] && to != from && to->needs_router &&
                is_gap(context, from->name, to->name, before[i]))
                KBN_APPEND(cut_off.names, (char *)to->name);
        }
        for (size_t i = 0; i < mesh->flows.count && cut_off.names.count; i++)
            if (kbn_site_set_find(&mesh->flows.items[i].from, from->name))
                add_gaps(&mesh->flows.items[i], from->name, &cut_off, &by_flow[i]);
    }
    free(cut_off.names.items);
    return by_flow;
}
