/* env.h: what the modules of this folder work within: the core, the ontology, and what is subscribable. */
#pragma once

#include "kbn/knowledge/ontology.h"
#include "kbn/router/mesh/extension.h"

typedef struct {
    kbn_router_context *context;
    kbn_core *core;
    kbn_sites *sites;
    kbn_router_journal *journal;
    const kbn_ontology *ontology;
    kbn_uuid_text ontology_digest;
    kbn_per_site subscribable;
} kbn_semantic_env;

/* Adopts the ontology and the context's mesh file. */
void kbn_semantic_env_configure(kbn_semantic_env *env, const kbn_ontology *ontology);
void kbn_semantic_env_free(kbn_semantic_env *env);

/* These give, and match against, the `subscribable` filters of `site`. They bound both what its own
 * subscribers may see, and which of its messages any subscriber may see. */
KBN_NONNULL const kbn_strings *kbn_subscribable_at(kbn_semantic_env *env, const kbn_site *site);
bool kbn_is_subscribable_at(kbn_semantic_env *env, const kbn_site *site, const char *topic);
