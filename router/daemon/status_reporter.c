#include "status_reporter.h"

#include "kbn/base/log.h"
#include "kbn/net/handle.h"
#include "post.h"

enum { INTERVAL_MS = 2000, MIN_GAP_MS = 250, TIMEOUT_MS = 5000 };

typedef struct {
    kbn_http_call *call; /* It is NULL unless a report is under way. */
    bool refused;
} aggregator_state;

struct kbn_status_reporter {
    kbn_pipeline *pipeline;
    const kbn_router_config *config;
    kbn_uuid_text mesh_digest;
    kbn_http *http;
    uv_timer_t *timer;
    int64_t started_ms, reported_ms;
    aggregator_state aggregators[KBN_MAX_API_URLS];
};

static void on_answer(void *context, const kbn_http_answer *answer) {
    aggregator_state *aggregator = context;
    aggregator->call = NULL;
    bool refused = answer->status >= 400;
    kbn_error err;
    if (refused && !aggregator->refused && !kbn_api_explain("an aggregator", answer, &err))
        kbn_log_warning("the router's counters were refused: %s", err.text);
    aggregator->refused = refused;
}

static void report(uv_timer_t *timer) {
    kbn_status_reporter *self = timer->data;
    const kbn_api *api = &self->config->api;
    self->reported_ms = kbn_steady_ms();
    kbn_timer_set(timer, report, INTERVAL_MS);
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(self->pipeline);
    status.interval_ms = INTERVAL_MS;
    status.started_ms = self->started_ms;
    status.mesh = self->mesh_digest.text;
    KBN_AUTO_BUFFER xml = {0};
    kbn_router_status_write(&status, &xml);
    const char *headers[] = {"Content-Type: application/xml", NULL};
    for (size_t i = 0; i < KBN_MIN(api->urls.count, KBN_COUNT(self->aggregators)); i++) {
        aggregator_state *aggregator = &self->aggregators[i];
        if (!aggregator->call)
            aggregator->call =
                kbn_router_post(self->http, api, api->urls.items[i], "/api/v1/routers?format=json",
                                (kbn_http_request){.headers = headers,
                                                   .body = xml.data,
                                                   .body_size = xml.size,
                                                   .timeout_ms = TIMEOUT_MS,
                                                   .on_done = on_answer,
                                                   .context = aggregator});
    }
}

kbn_status_reporter *kbn_status_reporter_open(uv_loop_t *loop, kbn_pipeline *pipeline) {
    kbn_status_reporter *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_status_reporter){.pipeline = pipeline,
                                  .started_ms = kbn_now().wall_ms,
                                  .http = kbn_http_open(loop),
                                  .timer = kbn_timer_new(loop, self)};
    return self;
}

void kbn_status_reporter_configure(kbn_status_reporter *self, const kbn_router_config *config) {
    self->config = config;
    self->mesh_digest = kbn_mesh_digest(config->mesh);
    uv_timer_stop(self->timer);
    kbn_status_reporter_hurry(self);
}

void kbn_status_reporter_hurry(kbn_status_reporter *self) {
    if (self->config && self->config->api.urls.count)
        kbn_timer_set(self->timer, report, self->reported_ms + MIN_GAP_MS - kbn_steady_ms());
}

void kbn_status_reporter_close(kbn_status_reporter *self) {
    if (!self)
        return;
    kbn_http_close(self->http);
    kbn_handle_free(self->timer);
    free(self);
}
