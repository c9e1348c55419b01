#include "demand_reporter.h"

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "post.h"

enum {
    /* The interval grows with the mesh, so that all sites together call an aggregator at most 50 times a
       second. */
    MIN_INTERVAL_MS = 1000,
    INTERVAL_PER_SITE_MS = 20,
    THRIFTY_INTERVAL_MS = 600000,
    SILENCE_MS = 10000,
    PLAN_LIFE_INTERVALS = 3,
};

typedef struct {
    kbn_demand_reporter *reporter;
    char *url;
    kbn_http_call *call; /* It is NULL unless a report is under way. */
    int64_t revision;    /* of this site's subscriptions, as that aggregator has them */
    bool refused;
    int64_t thrifty_due_ms; /* Over a metered uplink, the next report waits until then. */
} aggregator_state;

struct kbn_demand_reporter {
    kbn_pipeline *pipeline;
    const kbn_router_config *config;
    const kbn_egress *egress;
    uv_timer_t *timer;
    aggregator_state aggregators[KBN_MAX_API_URLS];
    char *followed_url, *plan_version;
};

static int64_t interval_ms(const kbn_demand_reporter *self) {
    return MIN_INTERVAL_MS + INTERVAL_PER_SITE_MS * (int64_t)self->config->mesh->brokers.count;
}

/* ---- The plan in an answer ---- */

/* `positions` has numbers with blanks between. Returns the item of `list` at the next one, or NULL at the
 * end. */
static const json_t *next_item(const char **positions, const json_t *list) {
    if (!*positions)
        return NULL;
    char *end;
    size_t position = strtoul(*positions, &end, 10);
    if (end == *positions)
        return NULL;
    *positions = end;
    return json_array_get(list, position);
}

static const char *copy_text(kbn_channel_plan *plan, const json_t *text) {
    return kbn_arena_strdup(&plan->arena, json_is_string(text) ? json_string_value(text) : "");
}

/* What cannot be read is left out, since any part of a plan is a plan. */
static kbn_channel read_channel(const json_t *answer, const json_t *item, kbn_channel_plan *plan) {
    kbn_channel channel = {.rendezvous = copy_text(plan, json_object_get(item, "rendezvous"))};
    const char *members = kbn_json_text(item, "members"), *branches = kbn_json_text(item, "branches");
    for (const json_t *site; (site = next_item(&members, json_object_get(answer, "sites")));)
        KBN_APPEND(channel.members, copy_text(plan, site));
    for (const json_t *link; (link = next_item(&branches, json_object_get(answer, "links")));) {
        kbn_channel_branch branch = {.from = copy_text(plan, json_object_get(link, "from")),
                                     .to = copy_text(plan, json_object_get(link, "to"))};
        const char *id = kbn_json_text(link, "id");
        if (id && kbn_uuid_parse(id, &branch.link))
            KBN_APPEND(channel.branches, branch);
    }
    return channel;
}

/* An answer without channels only confirms the plan of its version. */
static void take_plan(kbn_demand_reporter *self, const json_t *answer) {
    const json_t *channels = json_object_get(answer, "channels");
    const char *version = kbn_json_text(answer, "plan");
    if (!channels && !kbn_text_equal(self->plan_version, version))
        return;
    KBN_AUTO(kbn_channels_free) kbn_channel_plan plan = {0};
    for (size_t i = 0; i < KBN_MIN(json_array_size(channels), KBN_MAX_CHANNELS); i++)
        KBN_APPEND(plan.channels, read_channel(answer, json_array_get(channels, i), &plan));
    kbn_string_set(&self->plan_version, version);
    kbn_semantic_set_channels(kbn_pipeline_semantic(self->pipeline), channels ? &plan : NULL,
                              kbn_steady_ms() + SILENCE_MS + PLAN_LIFE_INTERVALS * interval_ms(self));
}

/* ---- Reports ---- */

static bool is_followed(const aggregator_state *aggregator) {
    return kbn_text_equal(aggregator->url, aggregator->reporter->followed_url);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    aggregator_state *aggregator = context;
    aggregator->call = NULL;
    bool refused = answer->status >= 400;
    kbn_error err;
    if (refused && !aggregator->refused && !kbn_api_explain(aggregator->url, answer, &err))
        kbn_log_warning("the site's subscriptions were not taken, so it gets no channels: %s", err.text);
    aggregator->refused = refused;
    if (answer->status != 200)
        return;
    json_auto_t *json = json_loadb(kbn_buffer_text(&answer->body), answer->body.size, 0, NULL);
    if (!json)
        return;
    aggregator->revision = json_integer_value(json_object_get(json, "revision"));
    if (is_followed(aggregator))
        take_plan(aggregator->reporter, json);
}

static void report_to(kbn_demand_reporter *self, aggregator_state *aggregator) {
    bool thrifty = kbn_egress_is_thrifty(self->egress, aggregator->url);
    if (thrifty && kbn_steady_ms() < aggregator->thrifty_due_ms)
        return;
    aggregator->thrifty_due_ms = thrifty ? kbn_steady_ms() + THRIFTY_INTERVAL_MS : 0;
    kbn_demand_options options = {.interval_ms = thrifty ? THRIFTY_INTERVAL_MS : interval_ms(self),
                                  .known_revision = aggregator->revision};
    /* A plan would lapse long before the next report, so a thrifty site sends along the routes. */
    if (is_followed(aggregator) && !thrifty)
        options.plan = self->plan_version ? self->plan_version : "";
    KBN_AUTO_BUFFER body = {0};
    kbn_semantic_write_demand(kbn_pipeline_semantic(self->pipeline), &options, &body);
    const char *headers[] = {"Content-Type: application/json", NULL};
    aggregator->call =
        kbn_router_post(self->egress, &self->config->api, aggregator->url, "/api/v1/demand?format=json",
                        (kbn_http_request){.headers = headers,
                                           .body = body.data,
                                           .body_size = body.size,
                                           .silence_ms = SILENCE_MS,
                                           .on_done = on_answer,
                                           .context = aggregator});
}

static void report(uv_timer_t *timer) {
    kbn_demand_reporter *self = timer->data;
    const kbn_router_config *config = self->config;
    kbn_timer_set(timer, report, interval_ms(self));
    kbn_semantic_age_demand(kbn_pipeline_semantic(self->pipeline));
    if (config->mesh->router.watch_only)
        return;
    for (size_t i = 0; i < KBN_MIN(config->api.urls.count, KBN_COUNT(self->aggregators)); i++) {
        aggregator_state *aggregator = &self->aggregators[i];
        /* Where nothing is subscribable any more, an aggregator must still hear that the subscriptions have
         * ended. */
        bool has_news = config->mesh->knowledge.subscribable.count || aggregator->revision;
        if (aggregator->call || !has_news)
            continue;
        aggregator->reporter = self;
        kbn_string_set(&aggregator->url, config->api.urls.items[i]);
        report_to(self, aggregator);
    }
}

kbn_demand_reporter *kbn_demand_reporter_open(uv_loop_t *loop, kbn_pipeline *pipeline,
                                              const kbn_egress *egress) {
    kbn_demand_reporter *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_demand_reporter){.pipeline = pipeline, .egress = egress, .timer = kbn_timer_new(loop, self)};
    kbn_timer_set(self->timer, report, MIN_INTERVAL_MS);
    return self;
}

void kbn_demand_reporter_configure(kbn_demand_reporter *self, const kbn_router_config *config) {
    self->config = config;
}

void kbn_demand_reporter_follow(kbn_demand_reporter *self, const char *url) {
    kbn_string_set(&self->followed_url, url);
}

void kbn_demand_reporter_close(kbn_demand_reporter *self) {
    if (!self)
        return;
    kbn_handle_free(self->timer);
    for (size_t i = 0; i < KBN_COUNT(self->aggregators); i++) {
        kbn_http_cancel(self->aggregators[i].call);
        free(self->aggregators[i].url);
    }
    free(self->followed_url);
    free(self->plan_version);
    free(self);
}
