#include "env.h"

#include "kbn/model/topic.h"

static kbn_strings *filters_of(kbn_semantic_env *env, const kbn_site *site) {
    return kbn_per_site_get(&env->subscribable, site, sizeof(kbn_strings));
}

/* A site's own `subscribable` can only narrow the one in [knowledge]. */
static void find_subscribable(const kbn_mesh *mesh, const kbn_mesh_broker *broker, kbn_strings *filters) {
    KBN_EACH (allowed, mesh->knowledge.subscribable) {
        if (!broker->narrows_subscribable)
            kbn_strings_add(filters, *allowed);
        KBN_EACH (narrowed, broker->subscribable) {
            KBN_AUTO_FREE char *both = kbn_topic_filters_intersect(*allowed, *narrowed);
            if (both)
                kbn_strings_add(filters, both);
        }
    }
}

void kbn_semantic_env_configure(kbn_semantic_env *env, const kbn_ontology *ontology) {
    env->ontology = ontology;
    env->ontology_digest = kbn_uuid_format(kbn_ontology_digest(ontology));
    KBN_EACH (site, env->sites->all) {
        kbn_strings *filters = filters_of(env, *site);
        kbn_strings_free(filters);
        if ((*site)->config)
            find_subscribable(env->context->mesh, (*site)->config, filters);
    }
}

static void release_filters(void *filters) {
    kbn_strings_free(filters);
}

void kbn_semantic_env_free(kbn_semantic_env *env) {
    kbn_per_site_free(&env->subscribable, release_filters);
}

const kbn_strings *kbn_subscribable_at(kbn_semantic_env *env, const kbn_site *site) {
    return filters_of(env, site);
}

bool kbn_is_subscribable_at(kbn_semantic_env *env, const kbn_site *site, const char *topic) {
    const kbn_strings *filters = filters_of(env, site);
    KBN_EACH (filter, *filters)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}
