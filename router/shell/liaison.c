/* Tells each aggregator this site's demand, and takes the channels from the answer of the one whose routes
 * the router follows. */
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "shell/shell.h"

/* The gap grows with the mesh, so that all sites together tell an aggregator at most 50 times a second. */
enum { LEAST_GAP_MS = 1000, GAP_PER_SITE_MS = 20, CALL_MS = 10000, PLAN_LASTS_GAPS = 3 };

typedef struct {
    kbn_liaison *liaison;
    kbn_http_call *call;
    char *url;
    int64_t revision; /* of our subscriptions, as it has them */
    bool refused;
} line;

struct kbn_liaison {
    kbn_router *router;
    kbn_http *http;
    uv_timer_t *timer;
    line lines[KBN_MAX_API_URLS];
    char *followed, *plan;
};

static int64_t gap_ms(const kbn_liaison *self) {
    return LEAST_GAP_MS + GAP_PER_SITE_MS * (int64_t)self->router->config->mesh->brokers.count;
}

/* Reads the next of some positions in `list`, which have blanks between. NULL at the end. */
static const json_t *next_in(const char **positions, const json_t *list) {
    char *end = NULL;
    size_t position = *positions ? strtoul(*positions, &end, 10) : 0;
    if (end == *positions)
        return NULL;
    *positions = end;
    return json_array_get(list, position);
}

static const char *keep(kbn_channel_plan *plan, const json_t *text) {
    return kbn_arena_strdup(&plan->arena, json_is_string(text) ? json_string_value(text) : "");
}

/* What cannot be read is left out: any part of a plan is a plan. */
static kbn_channel read_channel(const json_t *answer, const json_t *item, kbn_channel_plan *plan) {
    kbn_channel channel = {.rendezvous = keep(plan, json_object_get(item, "rendezvous"))};
    const char *members = kbn_json_text(item, "members"), *branches = kbn_json_text(item, "branches");
    for (const json_t *site; (site = next_in(&members, json_object_get(answer, "sites")));)
        KBN_APPEND(channel.members, keep(plan, site));
    for (const json_t *link; (link = next_in(&branches, json_object_get(answer, "links")));) {
        kbn_branch branch = {keep(plan, json_object_get(link, "from")),
                             .to = keep(plan, json_object_get(link, "to"))};
        const char *id = kbn_json_text(link, "id");
        if (id && kbn_uuid_parse(id, &branch.link))
            KBN_APPEND(channel.branches, branch);
    }
    return channel;
}

static void take_plan(kbn_liaison *self, const json_t *answer) {
    const json_t *channels = json_object_get(answer, "channels");
    KBN_AUTO(kbn_channels_free) kbn_channel_plan plan = {0};
    for (size_t i = 0; i < KBN_MIN(json_array_size(channels), KBN_MAX_CHANNELS); i++)
        KBN_APPEND(plan.channels, read_channel(answer, json_array_get(channels, i), &plan));
    if (channels)
        kbn_string_set(&self->plan, kbn_json_text(answer, "plan"));
    if (kbn_text_equal(self->plan, kbn_json_text(answer, "plan")))
        kbn_core_set_channels(self->router->core, channels ? &plan : NULL,
                              kbn_steady_ms() + CALL_MS + PLAN_LASTS_GAPS * gap_ms(self));
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    line *to = context;
    to->call = NULL;
    kbn_error err;
    if (answer->status >= 400 && !to->refused && !kbn_api_explain(to->url, answer, &err))
        kbn_log_warning("the site's subscriptions were not taken, so it gets no channels: %s", err.text);
    to->refused = answer->status >= 400;
    json_auto_t *json =
        answer->status == 200 ? json_loadb(kbn_buffer_text(&answer->body), answer->body.size, 0, NULL) : NULL;
    if (!json)
        return;
    to->revision = json_integer_value(json_object_get(json, "revision"));
    if (kbn_text_equal(to->url, to->liaison->followed))
        take_plan(to->liaison, json);
}

static void tell(kbn_liaison *self, line *to) {
    const kbn_api *api = &self->router->config->api;
    KBN_AUTO_BUFFER body = {0};
    const char *plan = !kbn_text_equal(to->url, self->followed) ? NULL : self->plan ? self->plan : "";
    kbn_core_write_demand(self->router->core, &(kbn_demand_asked){gap_ms(self), to->revision, plan}, &body);
    KBN_AUTO_FREE char *url = kbn_format("%s/api/v1/demand?format=json", to->url);
    const char *headers[] = {"Content-Type: application/json", NULL};
    to->call = kbn_http_start(self->http, &(kbn_http_request){.url = url,
                                                              .token = api->token,
                                                              .ca_file = api->ca_file,
                                                              .timeout_ms = CALL_MS,
                                                              .headers = headers,
                                                              .body = body.data,
                                                              .body_size = body.size,
                                                              .on_done = on_answer,
                                                              .context = to});
}

static void tell_all(uv_timer_t *timer) {
    kbn_liaison *self = timer->data;
    const kbn_router_config *config = self->router->config;
    kbn_timer_set(timer, tell_all, gap_ms(self));
    kbn_core_age_demand(self->router->core, kbn_now());
    for (size_t i = 0; i < KBN_MIN(config->api.urls.count, KBN_COUNT(self->lines)); i++) {
        line *to = &self->lines[i];
        /* Where nothing is subscribable any more, it must still hear that the subscriptions have ended. */
        if (to->call || config->mesh->router.watch_only ||
            (!config->mesh->knowledge.subscribable.count && !to->revision))
            continue;
        to->liaison = self;
        kbn_string_set(&to->url, config->api.urls.items[i]);
        tell(self, to);
    }
}

kbn_liaison *kbn_liaison_open(kbn_router *router) {
    kbn_liaison *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_liaison){router, kbn_http_open(router->loop), .timer = kbn_timer_new(router->loop, self)};
    kbn_timer_set(self->timer, tell_all, LEAST_GAP_MS);
    return self;
}

void kbn_liaison_follow(kbn_liaison *self, const char *url) {
    kbn_string_set(&self->followed, url);
}

void kbn_liaison_close(kbn_liaison *self) {
    if (!self)
        return;
    kbn_http_close(self->http);
    kbn_handle_free(self->timer);
    for (size_t i = 0; i < KBN_COUNT(self->lines); i++)
        free(self->lines[i].url);
    free(self->followed);
    free(self->plan);
    free(self);
}
