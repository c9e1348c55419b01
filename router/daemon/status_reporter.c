#include "status_reporter.h"

#include "kbn/base/hash.h"
#include "kbn/base/log.h"
#include "kbn/net/backoff.h"
#include "kbn/net/handle.h"
#include "post.h"

enum { INTERVAL_MS = 2000, MIN_GAP_MS = 250, SILENCE_MS = 5000 };
enum { THRIFTY_QUEUES = 16 };
enum { FIRST_CONNECTIONS_MS = 5000 }; /* Until then a link that is down may only be new. */

typedef struct {
    kbn_status_reporter *reporter;
    kbn_http_call *call; /* It is NULL unless a report is under way. */
    bool refused;
    int64_t due_ms; /* Over a metered uplink, the next report waits until then. */
    kbn_backoff backoff;
} aggregator_state;

struct kbn_status_reporter {
    kbn_pipeline *pipeline;
    kbn_egress *egress;
    const kbn_letter_tally *letters; /* or NULL */
    const kbn_router_config *config;
    kbn_uuid_text mesh_digest;
    uv_timer_t *timer;
    kbn_random random;
    kbn_instant started;
    int64_t reviewed_ms;
    aggregator_state aggregators[KBN_MAX_API_URLS];

    /* These are from the latest review, and show what is news. */
    uint64_t link_states;
    int64_t counters[KBN_ROUTER_COUNTER_COUNT];
    int64_t rising_until_ms[KBN_ROUTER_COUNTER_COUNT];
};

static void on_answer(void *context, const kbn_http_answer *answer) {
    aggregator_state *aggregator = context;
    aggregator->call = NULL;
    bool refused = answer->status >= 400;
    kbn_error err;
    if (refused && !aggregator->refused && !kbn_api_explain("an aggregator", answer, &err))
        kbn_log_warning("the router's counters were refused: %s", err.text);
    aggregator->refused = refused;
    if (answer->status && !refused) {
        kbn_backoff_reset(&aggregator->backoff);
        return;
    }
    int64_t wait_ms = kbn_backoff_next_ms(&aggregator->backoff, &aggregator->reporter->random);
    aggregator->due_ms = KBN_MIN(aggregator->due_ms, kbn_steady_ms() + KBN_THRIFTY_BACKOFF_FACTOR * wait_ms);
}

static kbn_link_key key_of(const kbn_status_reporter *self, const kbn_hop_status *hop) {
    return (kbn_link_key){.from = self->config->broker->name, .to = hop->to, .name = hop->name};
}

/* An error that goes on is news only when it begins. */
static bool take_news(kbn_status_reporter *self, const kbn_router_status *status, int64_t now_ms) {
    uint64_t link_states = 0;
    KBN_EACH (hop, status->links)
        link_states = kbn_hash(link_states, &hop->state, sizeof hop->state);
    bool has_news = link_states != self->link_states;
    self->link_states = link_states;
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        int64_t was = self->counters[i], count = status->counters[i];
        self->counters[i] = count;
        if (!kbn_router_counters[i].trouble || count == was)
            continue;
        has_news |= kbn_router_counters[i].gauge ? !was || !count : now_ms >= self->rising_until_ms[i];
        self->rising_until_ms[i] = now_ms + KBN_METERED_REPORT_INTERVAL_MS;
    }
    return has_news;
}

static void make_all_due(kbn_status_reporter *self) {
    for (size_t i = 0; i < KBN_COUNT(self->aggregators); i++)
        self->aggregators[i].due_ms = 0;
}

/* `status` is a shallow copy, since each aggregator gets its own selection. */
static void write_status(kbn_router_status status, bool thrifty, kbn_buffer *out) {
    kbn_whereabouts *all = &status.whereabouts;
    KBN_AUTO_FREE kbn_queue_status *queues =
        all->queues.count ? kbn_memdup(all->queues.items, all->queues.count * sizeof *queues) : NULL;
    all->queues.items = queues;
    kbn_whereabouts_limit_queues(all, thrifty ? THRIFTY_QUEUES : KBN_MAX_NAMED_QUEUES);
    if (thrifty)
        all->traces.count = KBN_MIN(all->traces.count, 1);
    kbn_router_status_write(&status, out);
}

static void post(kbn_status_reporter *self, size_t index, kbn_router_status *status) {
    const kbn_api *api = &self->config->api;
    aggregator_state *aggregator = &self->aggregators[index];
    bool thrifty = kbn_egress_is_thrifty(self->egress, api->urls.items[index]);
    if (aggregator->call || (thrifty && self->reviewed_ms < aggregator->due_ms))
        return;
    status->interval_ms = thrifty ? KBN_METERED_REPORT_INTERVAL_MS : INTERVAL_MS;
    KBN_AUTO_BUFFER xml = {0};
    write_status(*status, thrifty, &xml);
    const char *headers[] = {"Content-Type: application/xml", NULL};
    aggregator->reporter = self;
    aggregator->due_ms = self->reviewed_ms + status->interval_ms;
    aggregator->call =
        kbn_router_post(self->egress, api, api->urls.items[index], "/api/v1/routers?format=json",
                        (kbn_http_request){.headers = headers,
                                           .body = xml.data,
                                           .body_size = xml.size,
                                           .silence_ms = SILENCE_MS,
                                           .on_done = on_answer,
                                           .context = aggregator});
}

static void review(uv_timer_t *timer) {
    kbn_status_reporter *self = timer->data;
    int64_t now_ms = self->reviewed_ms = kbn_steady_ms();
    kbn_timer_set(timer, review, INTERVAL_MS);
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(self->pipeline);
    status.started_ms = self->started.wall_ms;
    status.mesh = self->mesh_digest.text;
    if (self->letters)
        kbn_letter_tally_list(self->letters, &status.whereabouts);
    bool is_new = now_ms - self->started.steady_ms < FIRST_CONNECTIONS_MS;
    KBN_EACH (hop, status.links) {
        kbn_link_key key = key_of(self, hop);
        kbn_egress_set_link(self->egress, &key, hop->state == KBN_HOP_DOWN && !is_new);
        hop->counters[KBN_HOP_REPORT_BYTES] = kbn_egress_bytes(self->egress, &key);
    }
    if (take_news(self, &status, now_ms))
        make_all_due(self);
    for (size_t i = 0; i < KBN_MIN(self->config->api.urls.count, KBN_COUNT(self->aggregators)); i++)
        post(self, i, &status);
}

kbn_status_reporter *kbn_status_reporter_open(uv_loop_t *loop, kbn_pipeline *pipeline, kbn_egress *egress,
                                              const kbn_letter_tally *letters) {
    kbn_status_reporter *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_status_reporter){.pipeline = pipeline,
                                  .egress = egress,
                                  .letters = letters,
                                  .timer = kbn_timer_new(loop, self),
                                  .random = kbn_random_from_system(),
                                  .started = kbn_now()};
    return self;
}

void kbn_status_reporter_configure(kbn_status_reporter *self, const kbn_router_config *config) {
    self->config = config;
    self->mesh_digest = kbn_mesh_digest(config->mesh);
    uv_timer_stop(self->timer);
    kbn_status_reporter_hurry(self);
}

void kbn_status_reporter_review(kbn_status_reporter *self) {
    if (self->config && self->config->api.urls.count)
        kbn_timer_set(self->timer, review, self->reviewed_ms + MIN_GAP_MS - kbn_steady_ms());
}

void kbn_status_reporter_hurry(kbn_status_reporter *self) {
    make_all_due(self);
    kbn_status_reporter_review(self);
}

void kbn_status_reporter_close(kbn_status_reporter *self) {
    if (!self)
        return;
    for (size_t i = 0; i < KBN_COUNT(self->aggregators); i++)
        kbn_http_cancel(self->aggregators[i].call);
    kbn_handle_free(self->timer);
    free(self);
}
