#include "kbn/router/mesh/sites.h"

#include "kbn/base/hash.h"
#include "kbn/router/mesh/traffic_class.h"

void kbn_sites_init(kbn_sites *sites, const kbn_router_context *context, const char *own_name) {
    *sites = (kbn_sites){.context = context};
    sites->self = kbn_sites_add(sites, own_name);
}

static void free_site(void *value) {
    kbn_site *site = value;
    kbn_advert_free(&site->advert);
    kbn_buffer_free(&site->advert_bytes);
    free(site->route.edges.items);
    free(site->unmetered_route.edges.items);
    free(site->second_route.edges.items);
    free(site->second_unmetered_route.edges.items);
    free(site->name);
    free(site);
}

void kbn_sites_free(kbn_sites *sites) {
    kbn_table_clear(&sites->by_name, free_site);
    free(sites->all.items);
}

static void configure_site(const kbn_sites *sites, kbn_site *site) {
    const kbn_mesh *mesh = sites->context->mesh;
    const kbn_site *self = sites->self;
    site->config = kbn_mesh_find_broker(mesh, site->name, NULL);
    site->has_transit = kbn_mesh_has_transit(mesh, site->name);
    site->flows_hash = kbn_flows_hash(mesh, self->config, site->name);
    bool may_subscribe = site->config && mesh->knowledge.subscribable.count;
    site->gets_from_here = may_subscribe || site->flows_hash;
    site->sends_to_here = may_subscribe || (site->config && kbn_flows_hash(mesh, site->config, self->name));
    site->classes = 0;
    site->has_redundant_flow = site->has_unmetered_redundant_flow = false;
    KBN_EACH (flow, mesh->flows) {
        if (!kbn_flow_joins(flow, self->name, site->name))
            continue;
        site->classes |= 1U << kbn_class_of(flow->service);
        site->has_redundant_flow |= flow->service.redundant && flow->service.metered;
        site->has_unmetered_redundant_flow |= flow->service.redundant && !flow->service.metered;
    }
}

static void survey_mesh(kbn_sites *sites) {
    const kbn_mesh *mesh = sites->context->mesh;
    sites->mesh_hash = kbn_hash_text(0, kbn_mesh_digest(mesh).text);
    sites->rights_hash = kbn_flows_rights_hash(mesh);
    sites->has_metered_links = sites->sends_unmetered = sites->gets_priorities = false;
    KBN_EACH (broker, mesh->brokers)
        KBN_EACH (link, broker->links)
            sites->has_metered_links |= link->metered;
    KBN_EACH (flow, mesh->flows) {
        sites->sends_unmetered |= !flow->service.metered && kbn_site_set_find(&flow->from, sites->self->name);
        sites->gets_priorities |=
            flow->service.priority != KBN_PRIORITY_NORMAL && kbn_site_set_find(&flow->to, sites->self->name);
    }
}

void kbn_sites_configure(kbn_sites *sites) {
    const kbn_mesh *mesh = sites->context->mesh;
    KBN_EACH (broker, mesh->brokers)
        kbn_sites_add(sites, broker->name);
    survey_mesh(sites);
    /* This site is the first, and the others are set by it. */
    KBN_EACH (site, sites->all)
        configure_site(sites, *site);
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
    site->has_transit = kbn_mesh_has_transit(sites->context->mesh, name);
    kbn_table_put_text(&sites->by_name, name, site);
    KBN_APPEND(sites->all, site);
    return site;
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
