#include "kbn/router/mesh/sites.h"

#include "kbn/model/topic.h"

void kbn_sites_init(kbn_sites *sites, const kbn_router_context *context, const char *own_name) {
    *sites = (kbn_sites){.context = context};
    sites->self = kbn_sites_add(sites, own_name);
}

static void free_site(void *value) {
    kbn_site *site = value;
    kbn_advert_free(&site->advert);
    kbn_buffer_free(&site->advert_bytes);
    free(site->route.edges.items);
    free(site->name);
    free(site);
}

void kbn_sites_free(kbn_sites *sites) {
    kbn_table_clear(&sites->by_name, free_site);
    free(sites->all.items);
}

void kbn_sites_configure(kbn_sites *sites) {
    const kbn_mesh *mesh = sites->context->mesh;
    KBN_EACH (broker, mesh->brokers)
        kbn_sites_add(sites, broker->name);
    KBN_EACH (site, sites->all)
        (*site)->config = kbn_mesh_find_broker(mesh, (*site)->name, NULL);
}

kbn_site *kbn_sites_find(const kbn_sites *sites, const char *name) {
    return kbn_table_get_text(&sites->by_name, name);
}

kbn_site *kbn_sites_add(kbn_sites *sites, const char *name) {
    kbn_site *site = kbn_sites_find(sites, name);
    if (site)
        return site;
    /* Names that only other routers know of must not crowd out those of the mesh file. */
    if (sites->all.count >= KBN_MAX_SITES && !kbn_mesh_find_broker(sites->context->mesh, name, NULL))
        return NULL;
    site = kbn_alloc(1, sizeof *site);
    site->name = kbn_strdup(name);
    site->index = (uint32_t)sites->all.count;
    kbn_table_put_text(&sites->by_name, name, site);
    KBN_APPEND(sites->all, site);
    return site;
}

bool kbn_site_wants(const kbn_site *site, const char *topic) {
    if (!site->config)
        return false;
    KBN_EACH (filter, site->config->topics)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}

bool kbn_sites_are_bridged(const kbn_site *a, const kbn_site *b) {
    if (a == b)
        return false;
    /* A bridge shows under one name at both of its ends. */
    KBN_EACH (one, a->advert.bridges)
        KBN_EACH (other, b->advert.bridges)
            if (*one == *other)
                return true;
    return false;
}

size_t kbn_site_list_add(kbn_site_list *list, kbn_site *site) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == site)
            return i;
    return KBN_APPEND(*list, site);
}

void kbn_per_site_free(kbn_per_site *entries, void (*release)(void *entry)) {
    KBN_EACH (entry, *entries) {
        if (release)
            release(*entry);
        free(*entry);
    }
    free(entries->items);
}
