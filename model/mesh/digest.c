/* Each fact of the mesh has a UUID. The digest is that of them all, sorted and without repeats. */
#include <inttypes.h>
#include <string.h>

#include "kbn/base/hash.h"
#include "kbn/model/flow.h"
#include "kbn/model/router_status.h"

typedef KBN_ARRAY(kbn_uuid_text) facts;

static void add(facts *all, const char *kind, const char *a, const char *b, const char *c) {
    KBN_APPEND(*all, kbn_uuid_format(kbn_uuid_of((const char *[]){kind, a, b, c}, 4)));
}

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

static void add_each(facts *all, const char *kind, const char *owner, const kbn_strings *texts) {
    KBN_EACH (text, *texts)
        add(all, kind, owner, *text, NULL);
}

/* The names are sorted, and make one fact. A fact for each would be millions in a large mesh. */
static void add_sites(facts *all, const char *kind, const char *owner, const kbn_site_set *sites) {
    if (sites->is_all)
        return;
    uint64_t hash = 0;
    KBN_EACH (name, sites->names)
        hash = kbn_hash(hash, *name, strlen(*name) + 1);
    KBN_AUTO_FREE char *text = kbn_format("%" PRIx64, hash);
    add(all, kind, owner, text, NULL);
}

static void add_flow(facts *all, const kbn_flow *flow) {
    const kbn_flow_service *service = &flow->service;
    KBN_AUTO_FREE char *how = kbn_format("%" PRId64 " %d %d %d", service->max_age_ms, service->priority,
                                         service->redundant, service->metered);
    add(all, "service", flow->name, how, NULL);
    add(all, "prefixes", flow->name, flow->strip_prefix, flow->add_prefix);
    add_each(all, "topics", flow->name, &flow->topics);
    add_each(all, "except", flow->name, &flow->except);
    add_sites(all, "from", flow->name, &flow->from);
    add_sites(all, "to", flow->name, &flow->to);
    add(all, "sides", flow->name, flow->from.is_all ? "all" : "some", flow->to.is_all ? "all" : "some");
}

kbn_uuid_text kbn_mesh_digest(const kbn_mesh *mesh) {
    facts all = {0};
    KBN_EACH (flow, mesh->flows)
        if (!flow->is_of_broker)
            add_flow(&all, flow);
    KBN_EACH (filter, mesh->knowledge.subscribable)
        add(&all, "subscribable", *filter, NULL, NULL);
    KBN_EACH (broker, mesh->brokers) {
        add(&all, "broker", broker->name, NULL, NULL);
        KBN_EACH (filter, broker->topics)
            add(&all, "topic", broker->name, *filter, NULL);
        add_each(&all, "private", broker->name, &broker->private_topics);
        if (!kbn_mesh_has_transit(mesh, broker->name))
            add(&all, "no transit", broker->name, NULL, NULL);
        if (broker->narrows_subscribable)
            add(&all, "narrowed", broker->name, NULL, NULL);
        KBN_EACH (filter, broker->subscribable)
            add(&all, "narrowed", broker->name, *filter, NULL);
        KBN_EACH (link, broker->links) {
            add(&all, link->standby ? "standby" : "link", broker->name, link->key.to, link->key.name);
            if (link->metered != link->standby)
                add(&all, link->metered ? "metered" : "unmetered", broker->name, link->key.to,
                    link->key.name);
        }
    }
    KBN_EACH (rule, mesh->rules)
        KBN_EACH (remedy, rule->remedies)
            add(&all, "remedy", rule->name, kbn_remedy_names[remedy->kind], remedy->command);
    KBN_SORT(all, by_text);
    KBN_AUTO_BUFFER joined = {0};
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || by_text(&all.items[i - 1], &all.items[i]) != 0)
            kbn_buffer_add_text(&joined, all.items[i].text);
    free(all.items);
    return kbn_uuid_format(kbn_uuid_of((const char *[]){joined.data}, 1));
}
