/* Plans the channels on a thread of their own: now and then, and soon after demand or links have changed. */
#include "kbn/base/log.h"
#include "shell/shell.h"

/* Planning takes at most a tenth of a core. */
enum { LOOK_GAP_MS = 1000, PERIOD_MS = 30000, REST_PER_WORK = 10 };

kbn_coordinator *kbn_aggregator_coordinator(kbn_aggregator *aggregator) {
    return &aggregator->coordinating.coordinator;
}

static void forget_settings(kbn_coordinating *c) {
    kbn_strings_free(&c->ontologies);
    c->prefixes.count = 0;
    kbn_arena_free(&c->arena);
    kbn_ontology_free(c->ontology);
    c->ontology = NULL;
}

/* The worker must not read the mesh, which a reload may free. */
static void copy_settings(kbn_coordinating *c, const kbn_engine *engine) {
    if (c->ontology && c->rules_revision == engine->work->rules_revision)
        return;
    forget_settings(c);
    c->rules_revision = engine->work->rules_revision;
    KBN_EACH (path, engine->mesh->knowledge.ontologies)
        kbn_strings_add(&c->ontologies, *path);
    KBN_EACH (prefix, engine->mesh->knowledge.prefixes)
        KBN_APPEND(c->prefixes, (kbn_prefix){kbn_arena_strdup(&c->arena, prefix->name),
                                             kbn_arena_strdup(&c->arena, prefix->iri)});
}

static void plan(void *context) {
    kbn_coordinating *c = &((kbn_aggregator *)context)->coordinating;
    kbn_error err;
    if (!c->ontology &&
        !(c->ontology = kbn_ontology_load(&c->ontologies, c->prefixes.items, c->prefixes.count, &err))) {
        kbn_log_warning("%s; planning channels without the ontologies", err.text);
        c->ontology = kbn_ontology_parse("", NULL);
    }
    kbn_coordination_run(&c->work, c->ontology);
}

static void on_planned(void *context) {
    kbn_coordinating *c = &((kbn_aggregator *)context)->coordinating;
    kbn_coordination_adopt(&c->work, &c->coordinator);
    c->look_ms = c->began_ms + KBN_MAX(LOOK_GAP_MS, REST_PER_WORK * (kbn_steady_ms() - c->began_ms));
}

int64_t kbn_coordinating_look(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_coordinating *c = &aggregator->coordinating;
    const kbn_engine *engine = aggregator->engine;
    if (c->worker.busy || !kbn_table_count(&c->coordinator.demands))
        return KBN_NEVER;
    if (now.steady_ms < c->look_ms)
        return c->look_ms;
    c->look_ms = now.steady_ms + LOOK_GAP_MS;
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    bool off = !engine->mesh->knowledge.channels;
    if (now.steady_ms < c->began_ms + PERIOD_MS && off == c->off &&
        c->routes_version == engine->routes_version && !kbn_coordination_is_due(&c->coordinator, graph))
        return c->look_ms;
    c->began_ms = now.steady_ms;
    c->off = off;
    c->routes_version = engine->routes_version;
    copy_settings(c, engine);
    kbn_coordinator_tidy(&c->coordinator, &engine->network);
    kbn_coordination_begin(&c->work, &c->coordinator, off ? NULL : graph, now);
    kbn_worker_run(&c->worker, plan, on_planned);
    return KBN_NEVER;
}

void kbn_coordinating_free(kbn_coordinating *c) {
    forget_settings(c);
    free(c->prefixes.items);
    kbn_coordinator_free(&c->coordinator);
}
