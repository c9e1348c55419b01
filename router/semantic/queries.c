#include "queries.h"

#include <string.h>

enum {
    STEPS_PER_MS = 10000, /* This is about a third of a core. */
    MAX_SAVED_STEPS = 100000,
    MAX_UNDELIVERED_RESULT_BYTES = 1 << 20,
};

struct kbn_query_scheduler {
    kbn_semantic_env *env;
    kbn_subscription_set *subscriptions;
    kbn_query_host host;
    kbn_subscription_list all;
    int64_t credit, credited_ms; /* the steps that the queries may take, and as of when */
    uint64_t min_steps;          /* what the query that went last had used before */
};

static void publish_result(void *context, void *owner, const kbn_buffer *json, bool partial) {
    const kbn_query_scheduler *scheduler = context;
    kbn_subscription *subscription = owner;
    KBN_AUTO_FREE char *topic = kbn_format("kbn/match/%s", subscription->name);
    KBN_AUTO_BUFFER properties = {0};
    if (partial) {
        kbn_put_uint(&properties, KBN_USER_PROPERTY);
        kbn_put_bytes(&properties, "partial", strlen("partial"));
        kbn_put_bytes(&properties, "true", strlen("true"));
    }
    subscription->matches++;
    kbn_core_publish(scheduler->env->core, &(kbn_message){.topic = topic,
                                                          .payload = json->data,
                                                          .payload_size = json->size,
                                                          .properties = properties.data,
                                                          .properties_size = properties.size,
                                                          .qos = 1});
}

kbn_query_scheduler *kbn_query_scheduler_new(kbn_semantic_env *env, kbn_subscription_set *subscriptions) {
    kbn_query_scheduler *scheduler = kbn_alloc(1, sizeof *scheduler);
    *scheduler = (kbn_query_scheduler){
        .env = env,
        .subscriptions = subscriptions,
        .host = {.content = kbn_content_new_exact(), .on_result = publish_result, .context = scheduler},
        .credited_ms = env->context->now.steady_ms};
    return scheduler;
}

void kbn_query_scheduler_free(kbn_query_scheduler *scheduler) {
    kbn_payloads_free(scheduler->host.payloads);
    kbn_content_free(scheduler->host.content);
    free(scheduler->all.items);
    free(scheduler);
}

/* The ontology's digest leaves out literals, which a query can read. */
static uint64_t hash_of(const kbn_rdf_graph *graph) {
    uint64_t hash = 0;
    const kbn_lexicon *lexicons[] = {&graph->terms.lexicon, &graph->prefixes};
    for (size_t i = 0; i < KBN_COUNT(lexicons); i++)
        KBN_EACH (word, lexicons[i]->words)
            hash = kbn_hash(hash, word->bytes, word->size);
    KBN_EACH (space, graph->spaces)
        hash = kbn_hash_number(hash, *space);
    KBN_EACH (triple, graph->triples)
        hash = kbn_hash(hash, triple, sizeof *triple);
    return hash;
}

void kbn_query_scheduler_configure(kbn_query_scheduler *scheduler) {
    const kbn_mesh *mesh = scheduler->env->context->mesh;
    kbn_query_host *host = &scheduler->host;
    /* Any problem of the mappings was reported when the files were read. */
    KBN_AUTO(kbn_problems_free) kbn_problems ignored = {0};
    kbn_payloads_free(host->payloads);
    host->payloads = kbn_payloads_new(mesh, scheduler->env->ontology, &ignored);
    host->graph = kbn_ontology_graph(scheduler->env->ontology);
    host->graph_hash = hash_of(host->graph);
    host->max_bytes = (size_t)mesh->knowledge.query_bytes;
}

const kbn_subscription_list *kbn_query_scheduler_all(const kbn_query_scheduler *scheduler) {
    return &scheduler->all;
}

void kbn_query_scheduler_remove(kbn_query_scheduler *scheduler, kbn_subscription *subscription) {
    for (size_t i = 0; subscription->query && i < scheduler->all.count; i++)
        if (scheduler->all.items[i] == subscription)
            KBN_REMOVE(scheduler->all, i);
    kbn_query_free(subscription->query);
    subscription->query = NULL;
}

bool kbn_query_scheduler_add(kbn_query_scheduler *scheduler, kbn_subscription *subscription, kbn_error *err) {
    int64_t limit = scheduler->env->context->mesh->knowledge.max_queries;
    if (subscription->query && !kbn_query_still_fits(subscription->query, &subscription->request))
        kbn_query_scheduler_remove(scheduler, subscription);
    if (scheduler->all.count + !subscription->query > (size_t)limit)
        return kbn_fail(err, "a site may have at most %d; end others first, or raise max_queries",
                        (int)limit);
    if (subscription->query)
        return true;
    subscription->query = kbn_query_new(&subscription->request, &scheduler->host, subscription, err);
    if (!subscription->query)
        return false;
    subscription->stopped = false;
    subscription->skipped = 0;
    subscription->published_status = 0;
    KBN_APPEND(scheduler->all, subscription);
    return true;
}

/* Returns NULL if no query has work. */
static kbn_subscription *pick_next(kbn_query_scheduler *scheduler) {
    kbn_router_context *context = scheduler->env->context;
    kbn_subscription *next = NULL;
    KBN_EACH (entry, scheduler->all) {
        kbn_subscription *subscription = *entry;
        /* A query that was idle has saved nothing up. */
        subscription->steps = KBN_MAX(subscription->steps, scheduler->min_steps);
        if (kbn_router_is_due(context, kbn_query_due_ms(subscription->query, context->now)) &&
            (!next || subscription->steps < next->steps))
            next = subscription;
    }
    return next;
}

void kbn_query_scheduler_step(kbn_query_scheduler *scheduler) {
    kbn_router_context *context = scheduler->env->context;
    int64_t earned = (context->now.steady_ms - scheduler->credited_ms) * STEPS_PER_MS;
    scheduler->credit = KBN_MIN(MAX_SAVED_STEPS, scheduler->credit + earned);
    scheduler->credited_ms = context->now.steady_ms;
    while (kbn_core_published_bytes(scheduler->env->core) < MAX_UNDELIVERED_RESULT_BYTES) {
        kbn_subscription *next = pick_next(scheduler);
        if (!next)
            return;
        if (scheduler->credit <= 0) {
            kbn_router_wake_at(context, context->now.steady_ms + 1 - scheduler->credit / STEPS_PER_MS);
            return;
        }
        /* A subscription gets its first status once its query has begun. */
        scheduler->subscriptions->statuses_stale |= !kbn_query_state_of(next->query)->begun;
        uint64_t steps = kbn_query_work(next->query, context->now);
        scheduler->min_steps = next->steps;
        next->steps += steps;
        scheduler->credit -= (int64_t)steps;
    }
}
