/* Runs the subscriptions' queries between the router's other work. They earn steps as time passes, and the
 * one that has used the fewest goes next, so a heavy query delays the others by one piece of its work at
 * most. */
#include <string.h>

#include "core/parts.h"

enum {
    STEPS_PER_MS = 10000, /* about a third of a core */
    MOST_SAVED_STEPS = 100000,
    MOST_WAITING_RESULT_BYTES = 1 << 20,
    NEWS_GAP_MS = 1000,
};

static void on_result(void *context, void *owner, const kbn_buffer *json, bool partial) {
    kbn_subscriber *subscriber = owner;
    KBN_AUTO_FREE char *topic = kbn_format("kbn/match/%s", subscriber->name);
    KBN_AUTO_BUFFER properties = {0};
    if (partial) {
        kbn_put_uint(&properties, KBN_USER_PROPERTY);
        kbn_put_bytes(&properties, "partial", strlen("partial"));
        kbn_put_bytes(&properties, "true", strlen("true"));
    }
    subscriber->matches++;
    kbn_deliveries_add_result(
        context, &(kbn_message){topic, json->data, json->size, properties.data, properties.size, .qos = 1});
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

void kbn_queries_configure(kbn_core *core) {
    kbn_query_host *host = &core->queries.host;
    KBN_AUTO(kbn_problems_free) kbn_problems told_at_loading = {0};
    const kbn_rdf_graph *graph = kbn_ontology_graph(core->ontology);
    kbn_payloads_free(host->payloads);
    *host = (kbn_query_host){graph,
                             hash_of(graph),
                             (size_t)core->mesh->knowledge.query_bytes,
                             kbn_payloads_new(core->mesh, core->ontology, &told_at_loading),
                             host->content ? host->content : kbn_content_new_exact(),
                             on_result,
                             core};
}

void kbn_queries_free(kbn_queries *all) {
    kbn_payloads_free(all->host.payloads);
    kbn_content_free(all->host.content);
    free(all->subscribers.items);
}

void kbn_queries_remove(kbn_queries *all, kbn_subscriber *subscriber) {
    for (size_t i = 0; subscriber->query && i < all->subscribers.count; i++)
        if (all->subscribers.items[i] == subscriber)
            KBN_REMOVE(all->subscribers, i);
    kbn_query_free(subscriber->query);
    subscriber->query = NULL;
}

bool kbn_queries_add(kbn_core *core, kbn_subscriber *subscriber, kbn_error *err) {
    kbn_queries *all = &core->queries;
    int64_t most = core->mesh->knowledge.max_queries;
    if (subscriber->query && !kbn_query_still_fits(subscriber->query, &subscriber->request))
        kbn_queries_remove(all, subscriber);
    if (all->subscribers.count + !subscriber->query > (size_t)most)
        return kbn_fail(err, "a site may have at most %d; end others first, or raise max_queries", (int)most);
    if (subscriber->query)
        return true;
    if (!(subscriber->query = kbn_query_new(&subscriber->request, &all->host, subscriber, err)))
        return false;
    subscriber->stopped = false;
    subscriber->skipped = 0;
    subscriber->told = 0;
    KBN_APPEND(all->subscribers, subscriber);
    return true;
}

int64_t kbn_queries_count_stopped(const kbn_queries *all) {
    int64_t count = 0;
    KBN_EACH (subscriber, all->subscribers)
        count += (*subscriber)->stopped;
    return count;
}

static kbn_subscriber *next_due(kbn_core *core) {
    kbn_subscriber *next = NULL;
    KBN_EACH (entry, core->queries.subscribers) {
        kbn_subscriber *subscriber = *entry;
        /* One that was idle has saved nothing up. */
        subscriber->steps = KBN_MAX(subscriber->steps, core->queries.least_steps);
        if (kbn_core_due(core, kbn_query_due_ms(subscriber->query, core->now)) &&
            (!next || subscriber->steps < next->steps))
            next = subscriber;
    }
    return next;
}

static void work(kbn_core *core) {
    kbn_queries *all = &core->queries;
    all->credit =
        KBN_MIN(MOST_SAVED_STEPS, all->credit + (core->now.steady_ms - all->paid_ms) * STEPS_PER_MS);
    all->paid_ms = core->now.steady_ms;
    for (kbn_subscriber *next;
         core->deliveries.result_bytes < MOST_WAITING_RESULT_BYTES && (next = next_due(core));) {
        if (all->credit <= 0) {
            kbn_core_wake(core, core->now.steady_ms + 1 - all->credit / STEPS_PER_MS);
            return;
        }
        core->subscribers.statuses_due |= !kbn_query_standing_of(next->query)->begun;
        uint64_t steps = kbn_query_work(next->query, core->now);
        all->least_steps = next->steps;
        next->steps += steps;
        all->credit -= (int64_t)steps;
    }
}

static void review(kbn_core *core, kbn_subscriber *subscriber) {
    const kbn_query_standing *standing = kbn_query_standing_of(subscriber->query);
    if (standing->stopped && !subscriber->stopped) {
        kbn_subscription_halt(core, subscriber);
        kbn_core_trouble(core, KBN_ROUTER_STOPPED_QUERIES, 0, "%s was stopped: %s", subscriber->name,
                         standing->problem.text);
    }
    int64_t skipped = standing->unreadable + standing->late;
    if (skipped != subscriber->skipped && kbn_core_due(core, subscriber->news_ms)) {
        subscriber->skipped = skipped;
        subscriber->news_ms = core->now.steady_ms + NEWS_GAP_MS;
        core->subscribers.statuses_due = true;
    }
}

void kbn_queries_step(kbn_core *core) {
    work(core);
    KBN_EACH (subscriber, core->queries.subscribers)
        review(core, *subscriber);
}
