#include "shell/channel_planner.h"

#include "channels/coordination.h"
#include "kbn/base/log.h"
#include "kbn/net/worker.h"

/* Planning takes at most a tenth of a core. */
enum { POLL_GAP_MS = 1000, PERIOD_MS = 30000, REST_PER_WORK = 10 };

struct kbn_channel_planner {
    const kbn_engine *engine;
    kbn_coordinator coordinator;
    kbn_worker worker;
    int64_t began_ms, poll_ms;
    /* The last plan was made from these. */
    uint64_t routes_version, rules_revision;
    bool channels_off;
    /* The fields below belong to the worker while it is busy. */
    kbn_coordination work;
    kbn_strings ontologies;
    KBN_ARRAY(kbn_prefix) prefixes;
    kbn_arena arena;
    kbn_ontology *ontology;
};

kbn_channel_planner *kbn_channel_planner_open(uv_loop_t *loop, const kbn_engine *engine) {
    kbn_channel_planner *self = kbn_alloc(1, sizeof *self);
    self->engine = engine;
    kbn_worker_open(&self->worker, loop, self);
    return self;
}

kbn_coordinator *kbn_channel_planner_coordinator(kbn_channel_planner *self) {
    return &self->coordinator;
}

static void forget_settings(kbn_channel_planner *self) {
    kbn_strings_free(&self->ontologies);
    self->prefixes.count = 0;
    kbn_arena_free(&self->arena);
    kbn_ontology_free(self->ontology);
    self->ontology = NULL;
}

/* The worker must not read the mesh, which a reload may free. */
static void copy_settings(kbn_channel_planner *self, const kbn_engine *engine) {
    if (self->ontology && self->rules_revision == engine->rules_revision)
        return;
    forget_settings(self);
    self->rules_revision = engine->rules_revision;
    KBN_EACH (path, engine->mesh->knowledge.ontologies)
        kbn_strings_add(&self->ontologies, *path);
    KBN_EACH (prefix, engine->mesh->knowledge.prefixes)
        KBN_APPEND(self->prefixes, (kbn_prefix){.name = kbn_arena_strdup(&self->arena, prefix->name),
                                                .iri = kbn_arena_strdup(&self->arena, prefix->iri)});
}

static void plan(void *context) {
    kbn_channel_planner *self = context;
    kbn_error err;
    if (!self->ontology)
        self->ontology =
            kbn_ontology_load(&self->ontologies, self->prefixes.items, self->prefixes.count, &err);
    if (!self->ontology) {
        kbn_log_warning("%s; planning channels without the ontologies", err.text);
        self->ontology = kbn_ontology_parse("", NULL);
    }
    kbn_coordination_run(&self->work, self->ontology);
}

static void on_planned(void *context) {
    kbn_channel_planner *self = context;
    kbn_coordination_adopt(&self->work, &self->coordinator);
    self->poll_ms = self->began_ms + KBN_MAX(POLL_GAP_MS, REST_PER_WORK * (kbn_steady_ms() - self->began_ms));
}

int64_t kbn_channel_planner_poll(kbn_channel_planner *self, kbn_instant now) {
    const kbn_engine *engine = self->engine;
    if (self->worker.busy || !kbn_table_count(&self->coordinator.demands))
        return KBN_NEVER;
    if (now.steady_ms < self->poll_ms)
        return self->poll_ms;
    self->poll_ms = now.steady_ms + POLL_GAP_MS;
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    bool channels_off = !engine->mesh->knowledge.channels;
    if (now.steady_ms < self->began_ms + PERIOD_MS && channels_off == self->channels_off &&
        self->routes_version == engine->routes_version && !kbn_coordination_is_due(&self->coordinator, graph))
        return self->poll_ms;
    self->began_ms = now.steady_ms;
    self->channels_off = channels_off;
    self->routes_version = engine->routes_version;
    copy_settings(self, engine);
    kbn_coordinator_prune(&self->coordinator, &engine->network);
    kbn_coordination_begin(&self->work, &self->coordinator, channels_off ? NULL : graph, now);
    kbn_worker_run(&self->worker, plan, on_planned);
    return KBN_NEVER;
}

void kbn_channel_planner_stop(kbn_channel_planner *self) {
    kbn_worker_close(&self->worker);
}

void kbn_channel_planner_free(kbn_channel_planner *self) {
    forget_settings(self);
    free(self->prefixes.items);
    kbn_coordinator_free(&self->coordinator);
    free(self);
}
