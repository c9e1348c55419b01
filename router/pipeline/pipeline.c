#include <assert.h>
#include <string.h>

#include "kbn/base/log.h"
#include "wiring.h"

enum {
    DISK_RETRY_MS = 1000,
    /* Under load it pays to let messages gather between syncs, unless a full read is waiting already. */
    BUSY_MESSAGES = 12,
    FULL_MESSAGES = 200,
    GATHER_MS = 4,
    ERROR_LOG_GAP_MS = 1000,
    WATCH_LOG_GAP_MS = 5000,
    STOP_PHASE_MS = 3000,
    STOP_TURN_MS = 10,
};

struct kbn_pipeline {
    kbn_router_parts parts;
    char *site;
    kbn_spool *log, *journal;

    enum { SYNC_IDLE, SYNC_RUNNING, SYNC_FAILED } sync;
    kbn_core_commit commit;
    int64_t disk_retry_ms, gather_until_ms;

    enum { RUNNING, FINISHING_DELIVERIES, LEAVING_BROKER, SAVING, STOPPED } phase;
    int64_t phase_end_ms;

    uint64_t logged_errors;
    int64_t next_error_log_ms, next_watch_log_ms;
};

static int64_t now_ms(const kbn_pipeline *self) {
    return self->parts.context.now.steady_ms;
}

/* ---- Commits ---- */

static void report_disk_failure(kbn_pipeline *self, const char *cause) {
    kbn_router_report(&self->parts.context, KBN_ROUTER_FAILURES, 1, "%s; taking no messages until that works",
                      cause);
    self->disk_retry_ms = now_ms(self) + DISK_RETRY_MS;
}

static void begin_sync(kbn_pipeline *self) {
    const kbn_pipeline_host *host = &self->parts.host;
    self->sync = SYNC_RUNNING;
    host->begin_sync(host->context, self->commit.sync_log ? self->log : NULL,
                     self->commit.sync_journal ? self->journal : NULL);
}

void kbn_pipeline_synced(kbn_pipeline *self, const char *failure) {
    assert(self->sync == SYNC_RUNNING);
    kbn_router_parts_set_time(&self->parts);
    self->sync = failure ? SYNC_FAILED : SYNC_IDLE;
    if (failure)
        report_disk_failure(self, failure);
    else
        kbn_core_commit_synced(self->parts.core, &self->commit);
}

static void commit(kbn_pipeline *self) {
    kbn_error err;
    if (self->sync == SYNC_RUNNING || now_ms(self) < self->disk_retry_ms)
        return;
    if (self->sync == SYNC_FAILED) {
        begin_sync(self);
    } else if (!kbn_core_prepare_commit(self->parts.core, &self->commit, &err)) {
        report_disk_failure(self, err.text);
    } else if (self->commit.sync_log || self->commit.sync_journal) {
        bool busy = self->parts.messages >= BUSY_MESSAGES && self->parts.messages < FULL_MESSAGES;
        self->gather_until_ms = busy ? now_ms(self) + GATHER_MS : 0;
        self->parts.messages = 0;
        begin_sync(self);
    } else {
        kbn_core_commit_synced(self->parts.core, &self->commit);
    }
}

static bool is_all_on_disk(const kbn_pipeline *self) {
    return self->sync == SYNC_IDLE && now_ms(self) >= self->disk_retry_ms;
}

/* ---- The log ---- */

static void log_errors(kbn_pipeline *self) {
    const kbn_router_context *context = &self->parts.context;
    if (context->error_count == self->logged_errors || now_ms(self) < self->next_error_log_ms)
        return;
    size_t others = (size_t)(context->error_count - self->logged_errors - 1);
    if (others)
        kbn_log_warning("%s (and %zu more)", context->last_error.text, others);
    else
        kbn_log_warning("%s", context->last_error.text);
    self->logged_errors = context->error_count;
    self->next_error_log_ms = now_ms(self) + ERROR_LOG_GAP_MS;
    self->parts.host.status_changed(self->parts.host.context);
}

static void log_watched(kbn_pipeline *self) {
    if (!self->parts.context.mesh->router.watch_only || now_ms(self) < self->next_watch_log_ms)
        return;
    KBN_AUTO(kbn_strings_free) kbn_strings lines = {0};
    kbn_core_describe_watched(self->parts.core, &lines);
    KBN_EACH (line, lines)
        kbn_log_info("%s", *line);
    if (lines.count)
        self->next_watch_log_ms = now_ms(self) + WATCH_LOG_GAP_MS;
}

/* ---- Stopping ---- */

void kbn_pipeline_stop(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    self->phase = FINISHING_DELIVERIES;
    self->phase_end_ms = now_ms(self) + STOP_PHASE_MS;
}

bool kbn_pipeline_has_stopped(const kbn_pipeline *self) {
    return self->phase == STOPPED;
}

static void go_on_stopping(kbn_pipeline *self, bool all_on_disk) {
    kbn_broker_adapter broker = self->parts.broker;
    bool late = now_ms(self) >= self->phase_end_ms;
    if (self->phase == SAVING) {
        if (all_on_disk || (late && self->sync != SYNC_RUNNING))
            self->phase = STOPPED;
        return;
    }
    /* The broker must have had its acks, or it would send those messages again after the restart. */
    if (self->phase == FINISHING_DELIVERIES &&
        ((kbn_core_finish_deliveries(self->parts.core) && broker.ops->is_acked(broker.self)) || late))
        self->phase = LEAVING_BROKER;
    if (self->phase == LEAVING_BROKER && broker.ops->stop(broker.self, now_ms(self))) {
        kbn_core_checkpoint(self->parts.core);
        self->phase = SAVING;
        self->phase_end_ms = now_ms(self) + STOP_PHASE_MS;
    }
}

/* ---- A turn ---- */

/* Returns when it must be called again. */
static int64_t flush(kbn_pipeline *self) {
    kbn_broker_adapter broker = self->parts.broker;
    kbn_core_flush_links(self->parts.core);
    int64_t wake_ms = broker.ops->flush(broker.self, now_ms(self));
    /* Deliveries need the broker's answers, so nothing gathers while there are any. */
    if (self->phase != RUNNING || now_ms(self) >= self->gather_until_ms ||
        kbn_core_is_delivering(self->parts.core))
        return wake_ms;
    broker.ops->pause(broker.self);
    return KBN_MIN(wake_ms, self->gather_until_ms);
}

int64_t kbn_pipeline_turn(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    commit(self);
    bool all_on_disk = is_all_on_disk(self);
    int64_t step_ms = kbn_core_step(self->parts.core);
    self->parts.had_event = false;
    int64_t flush_ms = flush(self);
    log_errors(self);
    log_watched(self);
    if (self->phase != RUNNING)
        go_on_stopping(self, all_on_disk);
    /* An event that a flush has caused leaves the core with something to do. */
    if (self->parts.had_event)
        return now_ms(self);
    int64_t wake_ms = KBN_MIN(step_ms, flush_ms);
    return self->phase == RUNNING ? wake_ms : KBN_MIN(wake_ms, now_ms(self) + STOP_TURN_MS);
}

/* ---- Its life ---- */

static void configure_around_core(kbn_pipeline *self, const kbn_ontology *ontology) {
    const kbn_mesh *mesh = self->parts.context.mesh;
    kbn_semantic_configure(self->parts.semantic, ontology);
    self->parts.broker.ops->configure(self->parts.broker.self, mesh,
                                      kbn_mesh_find_broker(mesh, self->site, NULL));
}

kbn_pipeline *kbn_pipeline_open(const kbn_pipeline_options *options, kbn_error *err) {
    kbn_pipeline *self = kbn_alloc(1, sizeof *self);
    *self =
        (kbn_pipeline){.site = kbn_strdup(options->site), .log = options->log, .journal = options->journal};
    kbn_router_parts_init(&self->parts, options);
    if (!kbn_core_start(self->parts.core, err)) {
        kbn_pipeline_close(self);
        return NULL;
    }
    configure_around_core(self, options->ontology);
    return self;
}

void kbn_pipeline_configure(kbn_pipeline *self, const kbn_mesh *mesh, const kbn_ontology *ontology) {
    self->parts.context.mesh = mesh;
    kbn_core_configure(kbn_pipeline_core(self));
    configure_around_core(self, ontology);
}

void kbn_pipeline_close(kbn_pipeline *self) {
    if (!self)
        return;
    kbn_router_parts_free(&self->parts);
    free(self->site);
    free(self);
}

kbn_core *kbn_pipeline_core(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    return self->parts.core;
}

kbn_semantic *kbn_pipeline_semantic(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    return self->parts.semantic;
}

void kbn_pipeline_publish_event(kbn_pipeline *self, const char *kind, const char *json) {
    KBN_AUTO_FREE char *topic = kbn_format("kbn/events/%s", kind);
    self->parts.broker.ops->post(self->parts.broker.self, topic, kbn_cursor_over(json, strlen(json)));
}

kbn_router_status kbn_pipeline_status(kbn_pipeline *self) {
    kbn_router_status status = kbn_core_status(kbn_pipeline_core(self));
    kbn_semantic_add_status(self->parts.semantic, &status);
    return status;
}
