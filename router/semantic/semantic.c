/* Builds the modules of this folder, and passes each call of the core or the pipeline to the right one. */
#include <string.h>

#include "demand.h"
#include "modules.h"

/* ---- What the core calls ---- */

static void step(void *context) {
    kbn_semantic *self = context;
    kbn_query_scheduler_step(self->queries);
    kbn_subscriptions_step(&self->subscriptions);
    kbn_covering_step(self->covering);
    kbn_site_tables_update_interest(self->tables);
    kbn_site_tables_step(self->tables);
    kbn_status_publisher_step(&self->statuses);
}

static bool add_destinations(void *context, const kbn_message *message, kbn_site_list *destinations) {
    kbn_semantic *self = context;
    kbn_site *here = self->env.sites->self;
    kbn_matcher *own = &self->subscriptions.matcher;
    if (!kbn_is_subscribable_at(&self->env, here, message->topic))
        return false;
    if (!kbn_site_tables_any(self->tables) && !own->count)
        return true;
    kbn_content_read_message(message, self->content);
    if (kbn_site_tables_any(self->tables)) {
        int64_t *counters = self->env.context->counters;
        kbn_site_tables_match(self->tables, message->topic, self->content, destinations, &self->samples);
        kbn_match_samples_count(&self->samples,
                                strlen(message->topic) + message->properties_size + message->payload_size);
        counters[KBN_ROUTER_SCREENED]++;
        counters[KBN_ROUTER_WITHHELD] += !destinations->count;
    }
    /* Matches for this site's own subscribers pass through its log too, and so get the same promises. */
    if (kbn_matcher_find(own, message->topic, self->content)->count)
        kbn_site_list_add(destinations, here);
    return true;
}

static bool choose_tree(void *context, kbn_delivery_tree *tree, kbn_cursor batch, bool keep_routes) {
    return kbn_channel_selector_choose(((kbn_semantic *)context)->channels, tree, batch, keep_routes);
}

static void add_topics(void *context, const kbn_site *origin, const kbn_message *message,
                       kbn_strings *topics) {
    kbn_semantic *self = context;
    kbn_subscriptions_match(&self->subscriptions, origin, message, self->content, topics);
}

static void on_packet(void *context, kbn_site *origin, const kbn_packet *packet) {
    kbn_site_tables_take(((kbn_semantic *)context)->tables, origin, packet);
}

static void on_routes(void *context, const kbn_site_list *rerouted) {
    kbn_semantic *self = context;
    kbn_channel_selector_invalidate(self->channels);
    KBN_EACH (site, *rerouted)
        kbn_site_tables_resend(self->tables, *site);
    self->set.statuses_stale = true;
}

static void load(void *context, uint64_t kind, kbn_cursor record) {
    kbn_semantic *self = context;
    if (kind == KBN_JOURNAL_SUBSCRIPTION)
        kbn_subscriptions_load(&self->subscriptions, record);
    else if (kind == KBN_JOURNAL_TABLE)
        kbn_site_tables_load(self->tables, record);
}

static void save_all(void *context) {
    kbn_semantic *self = context;
    kbn_subscriptions_save_all(&self->subscriptions);
    kbn_site_tables_save_all(self->tables);
}

/* ---- Its life ---- */

kbn_semantic *kbn_semantic_new(kbn_router_context *context, kbn_core *core, kbn_broker_adapter broker) {
    kbn_semantic *self = kbn_alloc(1, sizeof *self);
    kbn_semantic_env *env = &self->env;
    *env = (kbn_semantic_env){
        .context = context, .core = core, .sites = kbn_core_sites(core), .journal = kbn_core_journal(core)};
    /* An aggregator must not take a revision of this run for the one that it has from an earlier run. */
    self->set.revision = 1 + (int64_t)(context->random.state >> 16);
    self->samples.aged_ms = context->now.steady_ms;
    self->tables = kbn_site_tables_new(env, &self->set);
    self->channels = kbn_channel_selector_new(env, self->tables);
    self->covering = kbn_covering_new(env, &self->set, self->tables);
    self->queries = kbn_query_scheduler_new(env, &self->set);
    self->statuses = (kbn_status_publisher){
        .env = env, .subscriptions = &self->set, .tables = self->tables, .broker = broker};
    self->subscriptions = (kbn_subscriptions){.env = env,
                                              .set = &self->set,
                                              .tables = self->tables,
                                              .covering = self->covering,
                                              .queries = self->queries,
                                              .statuses = &self->statuses};
    self->content = kbn_content_new();
    kbn_core_attach(core, (kbn_core_extension){.step = step,
                                               .add_destinations = add_destinations,
                                               .choose_tree = choose_tree,
                                               .add_topics = add_topics,
                                               .on_packet = on_packet,
                                               .on_routes = on_routes,
                                               .load = load,
                                               .save_all = save_all,
                                               .context = self});
    return self;
}

void kbn_semantic_configure(kbn_semantic *self, const kbn_ontology *ontology) {
    kbn_semantic_env_configure(&self->env, ontology);
    kbn_query_scheduler_configure(self->queries);
    kbn_subscriptions_configure(&self->subscriptions);
    kbn_site_tables_configure(self->tables);
    kbn_site_tables_update_interest(self->tables);
}

void kbn_semantic_free(kbn_semantic *self) {
    if (!self)
        return;
    kbn_content_free(self->content);
    kbn_subscriptions_free(&self->subscriptions);
    kbn_query_scheduler_free(self->queries);
    kbn_covering_free(self->covering);
    kbn_channel_selector_free(self->channels);
    kbn_site_tables_free(self->tables);
    kbn_match_samples_free(&self->samples);
    kbn_semantic_env_free(&self->env);
    free(self);
}

/* ---- What the pipeline and the daemon call ---- */

void kbn_semantic_on_requests_replaying(kbn_semantic *self) {
    kbn_subscriptions_expect_replay(&self->subscriptions);
}

bool kbn_semantic_on_request(kbn_semantic *self, const char *name, const kbn_message *request) {
    return kbn_subscriptions_take_request(&self->subscriptions, name, request);
}

void kbn_semantic_on_requests_idle(kbn_semantic *self, size_t limit, kbn_strings *missing) {
    kbn_subscriptions_find_missing(&self->subscriptions, limit, missing);
}

void kbn_semantic_write_demand(const kbn_semantic *self, const kbn_demand_options *options,
                               kbn_buffer *json) {
    kbn_demand_write(self->env.sites->self->name, &self->set, &self->samples, options, json);
}

void kbn_semantic_age_demand(kbn_semantic *self) {
    kbn_match_samples_age(&self->samples, self->env.context->now.steady_ms);
}

void kbn_semantic_set_channels(kbn_semantic *self, kbn_channel_plan *plan, int64_t until_ms) {
    kbn_channel_selector_set_plan(self->channels, plan, until_ms);
}

void kbn_semantic_add_status(const kbn_semantic *self, kbn_router_status *status) {
    status->ontology = self->env.ontology_digest.text;
    kbn_channel_selector_add_status(self->channels, status);
    const kbn_subscription_list *with_query = kbn_query_scheduler_all(self->queries);
    KBN_EACH (subscription, *with_query)
        status->counters[KBN_ROUTER_STOPPED_QUERIES] += (*subscription)->stopped;
}
