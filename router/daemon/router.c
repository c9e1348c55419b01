/* Hosts the pipeline on the event loop: it gives it the clock, the disk, the MQTT adapter and transports, and
 * the aggregators. The disk is synced on another thread. */
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/units.h"
#include "kbn/net/handle.h"
#include "kbn/net/worker.h"
#include "kbn/router/broker/mqtt.h"
#include "kbn/router/broker/nats.h"
#include "kbn/router/link/selector.h"
#include "map_follower.h"
#include "resender.h"

enum { MAX_BOOT_ID_BYTES = 256 };

struct kbn_router {
    uv_loop_t *loop;
    kbn_router_config *config;
    kbn_router_hooks hooks;
    kbn_broker_adapter broker; /* The pipeline owns it. */
    bool is_starting;          /* The broker has yet to show whether it can carry the first file's flows. */
    kbn_spool *log, *journal;
    kbn_direct_listener *listener;
    kbn_pipeline *pipeline;
    kbn_egress *egress;
    kbn_status_reporter *status;
    kbn_demand_reporter *demand;
    kbn_map_follower *follower;
    kbn_letter_tally *letters; /* This and the next are NULL without a folder. */
    kbn_resender *resender;
    uv_prepare_t turn;
    uv_timer_t *timer;
    kbn_worker syncer;
    kbn_spool_sync_job *sync_jobs[2]; /* While a sync runs, only its thread may touch them. */
};

/* ---- The disk ---- */

static void sync_files(void *context) {
    kbn_router *self = context;
    for (size_t i = 0; i < KBN_COUNT(self->sync_jobs); i++)
        if (self->sync_jobs[i])
            kbn_spool_run_sync(self->sync_jobs[i]);
}

static void on_synced(void *context) {
    kbn_pipeline_synced(((kbn_router *)context)->pipeline);
}

static void run_sync(void *context, kbn_spool_sync_job *log, kbn_spool_sync_job *journal) {
    kbn_router *self = context;
    self->sync_jobs[0] = log;
    self->sync_jobs[1] = journal;
    kbn_worker_run(&self->syncer, sync_files, on_synced);
}

static bool open_spools(kbn_router *self, kbn_error *err) {
    const char *folder = self->config->options.data;
    if (!folder)
        return (self->log = kbn_spool_open(NULL, 0, err));
    KBN_AUTO_FREE char *log = kbn_format("%s/log", folder), *journal = kbn_format("%s/journal", folder);
    return kbn_folder_make(folder, err) && (self->log = kbn_spool_open(log, 0, err)) &&
           (self->journal = kbn_spool_open(journal, 0, err));
}

/* ---- The rest of the pipeline's host ---- */

static kbn_instant read_clock(void *context) {
    (void)context;
    return kbn_now();
}

/* Without the kernel's word, each start counts as a new boot, and the wall clock bridges the gap. */
static uint64_t read_boot_id(void) {
    KBN_AUTO_BUFFER id = {0};
    if (!kbn_file_read("/proc/sys/kernel/random/boot_id", MAX_BOOT_ID_BYTES, &id, NULL))
        return kbn_random_from_system().state;
    return kbn_hash(0, id.data, id.size);
}

static kbn_broker_adapter new_broker(void *context, kbn_broker_events events) {
    const kbn_router *self = context;
    uint64_t run = kbn_random_from_system().state;
    if (kbn_urls_are_nats(&self->config->broker->urls))
        return kbn_nats_adapter_new(self->loop, run, events);
    return kbn_mqtt_adapter_new(self->loop, run, events);
}

static kbn_broker_adapter keep_new_broker(void *context, kbn_broker_events events) {
    return ((kbn_router *)context)->broker = new_broker(context, events);
}

static kbn_link_transport new_transport(void *context, kbn_broker_adapter broker, kbn_link_events events) {
    kbn_link_outbox outbox = {.post = broker.ops->post, .context = broker.self};
    const kbn_router *self = context;
    return kbn_link_selector_new(self->loop, self->listener, outbox, events);
}

static void on_direct_frame(void *context, const char *neighbour, kbn_cursor frame) {
    kbn_core_on_frame(kbn_pipeline_core(((kbn_router *)context)->pipeline), neighbour, frame);
}

static void on_rejected(void *context) {
    kbn_pipeline_count_rejection(((kbn_router *)context)->pipeline);
}

static void on_cannot_listen(void *context, const kbn_error *why) {
    kbn_pipeline_report(((kbn_router *)context)->pipeline, KBN_ROUTER_FAILURES, 1, why->text);
}

static void on_status_changed(void *context) {
    const kbn_router *self = context;
    /* This can happen while the pipeline is being opened. */
    if (self->status)
        kbn_status_reporter_review(self->status);
}

static void on_uplink_changed(void *context) {
    kbn_status_reporter_hurry(((kbn_router *)context)->status);
}

static void on_dead_letter(void *context, const kbn_refusal *refusal) {
    const kbn_router *self = context;
    kbn_error why;
    size_t lost = self->letters ? kbn_letter_tally_append(self->letters, refusal, kbn_wall_ms(), &why) : 0;
    if (lost)
        kbn_pipeline_report(self->pipeline, KBN_ROUTER_OVERFLOWED, lost, why.text);
}

static void publish_reroute(const kbn_router *self, const kbn_site_reroute *changes, size_t count) {
    json_t *list = json_array();
    const char *reason = "the routers' heartbeats";
    for (const kbn_site_reroute *change = changes; change < changes + count; change++) {
        if (change->trouble)
            reason = change->trouble;
        json_t *cost =
            change->next ? json_loads(kbn_milli_format(change->cost).text, JSON_DECODE_ANY, NULL) : NULL;
        json_array_append_new(list, json_pack("{ss ss? ss? so?}", "to", change->to, "old_next",
                                              change->old_next, "next", change->next, "cost", cost));
    }
    json_auto_t *event = json_pack("{ss ss ss so}", "version", kbn_map_follower_version(self->follower),
                                   "from", self->config->broker->name, "reason", reason, "changes", list);
    KBN_AUTO_BUFFER json = {0};
    kbn_json_write(event, &json);
    kbn_pipeline_publish_event(self->pipeline, "reroute", kbn_buffer_text(&json));
}

/* A site's first route is no change, so this never happens while the pipeline is being opened. */
static void on_rerouted(void *context, const kbn_site_reroute *changes, size_t count, bool by_map) {
    const kbn_router *self = context;
    const char *verb = self->config->mesh->router.watch_only ? "would reroute" : "reroute";
    for (const kbn_site_reroute *change = changes; change < changes + count; change++)
        kbn_log_info("%s for %s: next %s, was %s%s%s", verb, change->to, change->next ? change->next : "none",
                     change->old_next ? change->old_next : "none", change->trouble ? "; " : "",
                     change->trouble ? change->trouble : "");
    if (!by_map)
        publish_reroute(self, changes, count);
}

/* ---- Its life ---- */

static void free_router(uv_handle_t *turn) {
    free(turn->data);
}

static void close_all(kbn_router *self) {
    kbn_worker_close(&self->syncer);
    kbn_map_follower_close(self->follower);
    kbn_demand_reporter_close(self->demand);
    kbn_status_reporter_close(self->status);
    kbn_egress_close(self->egress);
    kbn_resender_free(self->resender);
    kbn_pipeline_close(self->pipeline);
    kbn_direct_listener_free(self->listener);
    kbn_letter_tally_free(self->letters);
    kbn_spool_close(self->log);
    kbn_spool_close(self->journal);
    kbn_router_config_free(self->config);
    kbn_handle_free(self->timer);
    uv_close((uv_handle_t *)&self->turn, free_router);
}

/* The timer only ends the loop's sleep, and the turn follows. */
static void on_timer(uv_timer_t *timer) {
    (void)timer;
}

/* Returns when they need the next turn. */
static int64_t tend_dead_letters(kbn_router *self) {
    if (!self->letters)
        return KBN_NEVER;
    kbn_instant now = kbn_now();
    int64_t resend_ms = kbn_resender_step(self->resender, now);
    int64_t count_ms = kbn_letter_tally_step(self->letters, now.steady_ms);
    return KBN_MIN(resend_ms, count_ms);
}

static kbn_flows_verdict judge_flows(const kbn_router *self, const kbn_router_config *config,
                                     kbn_error *err) {
    const kbn_broker_adapter *broker = &self->broker;
    if (!broker->ops->judge_flows || config->mesh->router.watch_only)
        return KBN_FLOWS_FIT;
    return broker->ops->judge_flows(broker->self, config->mesh, config->broker, err);
}

/* A broker that changes later must not end a router that carries other sites' messages. Its adapter then
 * holds the deliveries back, and raises an alert. */
static void judge_start(kbn_router *self) {
    kbn_error why;
    kbn_flows_verdict verdict = judge_flows(self, self->config, &why);
    self->is_starting = verdict == KBN_FLOWS_UNJUDGED;
    if (verdict == KBN_FLOWS_LOOP)
        self->hooks.refused(self->hooks.context, &why);
}

static void on_turn(uv_prepare_t *turn) {
    kbn_router *self = turn->data;
    if (self->is_starting)
        judge_start(self);
    int64_t wake_ms = kbn_pipeline_turn(self->pipeline);
    int64_t letters_ms = tend_dead_letters(self);
    if (kbn_pipeline_has_stopped(self->pipeline))
        close_all(self);
    else
        kbn_timer_set(self->timer, on_timer, KBN_MIN(wake_ms, letters_ms) - kbn_steady_ms());
}

static bool open_pipeline(kbn_router *self, kbn_error *err) {
    kbn_pipeline_options options = {.mesh = self->config->mesh,
                                    .ontology = self->config->ontology,
                                    .site = self->config->broker->name,
                                    .log = self->log,
                                    .journal = self->journal,
                                    .seed = kbn_random_from_system().state,
                                    .boot = read_boot_id(),
                                    .host = {.now = read_clock,
                                             .new_broker = keep_new_broker,
                                             .new_transport = new_transport,
                                             .run_sync = run_sync,
                                             .status_changed = on_status_changed,
                                             .rerouted = on_rerouted,
                                             .dead_letter = on_dead_letter,
                                             .context = self}};
    self->pipeline = kbn_pipeline_open(&options, err);
    return self->pipeline || kbn_fail_within(err, "cannot use %s", self->config->options.data);
}

static void configure_aggregators(kbn_router *self) {
    const kbn_aggregator_settings *aggregators = &self->config->mesh->aggregator;
    kbn_egress_configure(self->egress, self->config->broker, &aggregators->urls, aggregators->ca_file);
    kbn_status_reporter_configure(self->status, self->config);
    kbn_demand_reporter_configure(self->demand, self->config);
    kbn_map_follower_configure(self->follower, self->config);
}

kbn_router *kbn_router_start(uv_loop_t *loop, kbn_router_config *config, kbn_router_hooks hooks,
                             kbn_error *err) {
    kbn_router *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_router){.loop = loop,
                         .config = config,
                         .hooks = hooks,
                         .is_starting = true,
                         .timer = kbn_timer_new(loop, self)};
    uv_prepare_init(loop, &self->turn);
    self->turn.data = self;
    kbn_worker_open(&self->syncer, loop, self);
    self->listener = kbn_direct_listener_new(loop, (kbn_direct_hooks){.frame = on_direct_frame,
                                                                      .rejected = on_rejected,
                                                                      .cannot_listen = on_cannot_listen,
                                                                      .context = self});
    if (!open_spools(self, err) ||
        !kbn_direct_listener_configure(self->listener, config->mesh, config->broker, config->tls, err) ||
        !open_pipeline(self, err)) {
        close_all(self);
        return NULL;
    }
    if (config->options.data) {
        self->letters = kbn_letter_tally_new(config->options.data);
        self->resender = kbn_resender_new(config->options.data, self->pipeline);
    }
    self->egress = kbn_egress_open(loop, on_uplink_changed, self);
    self->status = kbn_status_reporter_open(loop, self->pipeline, self->egress, self->letters);
    self->demand = kbn_demand_reporter_open(loop, self->pipeline, self->egress);
    self->follower =
        kbn_map_follower_open(loop, config, self->pipeline, self->egress, self->status, self->demand);
    configure_aggregators(self);
    uv_prepare_start(&self->turn, on_turn);
    return self;
}

bool kbn_router_check_reload(const kbn_router *self, const kbn_router_config *config, kbn_error *err) {
    bool is_nats = kbn_urls_are_nats(&config->broker->urls);
    if (is_nats != kbn_urls_are_nats(&self->config->broker->urls))
        return kbn_fail(err,
                        "the url of [broker %s] has changed from %s, which needs a restart of the router",
                        config->broker->name, is_nats ? "MQTT to NATS" : "NATS to MQTT");
    return judge_flows(self, config, err) != KBN_FLOWS_LOOP;
}

void kbn_router_reload(kbn_router *self, kbn_router_config *config) {
    kbn_router_config *former = self->config;
    self->config = config;
    self->is_starting = false;
    kbn_error err;
    if (!kbn_direct_listener_configure(self->listener, config->mesh, config->broker, config->tls, &err))
        kbn_log_warning("%s; trying again", err.text);
    kbn_pipeline_configure(self->pipeline, config->mesh, config->ontology);
    configure_aggregators(self);
    kbn_router_config_free(former);
}

void kbn_router_stop(kbn_router *self) {
    self->is_starting = false;
    if (self->resender)
        kbn_resender_stop(self->resender);
    kbn_pipeline_stop(self->pipeline);
}
