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
            if (kbn_mesh_has_transit(mesh, far->name) && kbn_urls_have_mqtt(&far->urls))
                KBN_APPEND(queue, far);
        }
    }
    free(queue.items);
    return before;
}

bool kbn_mesh_find_path(const kbn_mesh *mesh, const kbn_mesh_broker *from, const kbn_mesh_broker *to,
                        kbn_strings *via) {
    KBN_AUTO_FREE const kbn_mesh_broker **before = kbn_mesh_paths_from(mesh, from);
    const kbn_mesh_broker *site = before[to - mesh->brokers.items];
    for (; via && site && site != from; site = before[site - mesh->brokers.items])
        KBN_INSERT(*via, 0, kbn_strdup(site->name));
    return site;
}
