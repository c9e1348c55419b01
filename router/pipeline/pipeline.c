#include <string.h>

#include "committer.h"
#include "kbn/base/hash.h"
#include "kbn/base/log.h"

enum {
    REPORT_LOG_GAP_MS = 1000,
    WATCH_LOG_GAP_MS = 5000,
    STOP_PHASE_MS = 3000,
    STOP_TURN_MS = 10,
    SAME_CAUSE_GAP_MS = 60000,
    REMEMBERED_CAUSES = 32,
};

typedef enum { RUNNING, FINISHING_DELIVERIES, ACKNOWLEDGING, SAVING, STOPPED } stop_phase;

struct kbn_pipeline {
    kbn_router_parts parts;
    kbn_router_committer committer;
    stop_phase phase;
    int64_t phase_end_ms;
    /* These are for the log. */
    uint64_t seen_reports[KBN_ROUTER_COUNTER_COUNT], logged_reports[KBN_ROUTER_COUNTER_COUNT];
    struct {
        uint64_t hash;
        int64_t until_ms;
    } logged_causes[REMEMBERED_CAUSES];
    int64_t next_report_log_ms, next_watch_log_ms;
};

static int64_t now_ms(const kbn_pipeline *self) {
    return self->parts.context.now.steady_ms;
}

/* ---- Commits ---- */

void kbn_pipeline_synced(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    kbn_router_committer_finish(&self->committer);
}

static void commit(kbn_pipeline *self) {
    kbn_gathering *gathering = &self->parts.gathering;
    bool gathers = kbn_gathering_step(gathering, self->committer.is_running, now_ms(self));
    if (gathers && self->phase == RUNNING && !kbn_core_awaits_journal(self->parts.core))
        return;
    if (kbn_router_committer_begin(&self->committer))
        kbn_gathering_note_commit(gathering, kbn_core_least_backlog(self->parts.core), now_ms(self));
}

/* ---- The log ---- */

/* Returns false if the cause has just been logged. A lasting trouble repeats its own with every frame. */
static bool note_cause(kbn_pipeline *self, const char *cause) {
    uint64_t hash = kbn_hash_text(0, cause);
    size_t oldest = 0;
    for (size_t i = 0; i < REMEMBERED_CAUSES; i++) {
        if (self->logged_causes[i].hash == hash && now_ms(self) < self->logged_causes[i].until_ms)
            return false;
        if (self->logged_causes[i].until_ms < self->logged_causes[oldest].until_ms)
            oldest = i;
    }
    self->logged_causes[oldest].hash = hash;
    self->logged_causes[oldest].until_ms = now_ms(self) + SAME_CAUSE_GAP_MS;
    return true;
}

static void log_reports(kbn_pipeline *self) {
    const kbn_router_context *context = &self->parts.context;
    if (now_ms(self) < self->next_report_log_ms && self->phase != STOPPED)
        return;
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        size_t count = (size_t)(context->reports[i] - self->logged_reports[i]);
        if (context->reports[i] != self->seen_reports[i]) {
            self->seen_reports[i] = context->reports[i];
            self->next_report_log_ms = now_ms(self) + REPORT_LOG_GAP_MS;
            self->parts.host.status_changed(self->parts.host.context);
        }
        if (!count || (!note_cause(self, context->causes[i].text) && self->phase != STOPPED))
            continue;
        if (count > 1)
            kbn_log_warning("%s (and %zu more)", context->causes[i].text, count - 1);
        else
            kbn_log_warning("%s", context->causes[i].text);
        self->logged_reports[i] = context->reports[i];
    }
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

static void enter_phase(kbn_pipeline *self, stop_phase phase) {
    self->phase = phase;
    self->phase_end_ms = now_ms(self) + STOP_PHASE_MS;
}

void kbn_pipeline_stop(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    enter_phase(self, FINISHING_DELIVERIES);
}

bool kbn_pipeline_has_stopped(const kbn_pipeline *self) {
    return self->phase == STOPPED;
}

/* It runs at the end of a turn, so the acks of all that is on disk have been written. */
static void go_on_stopping(kbn_pipeline *self) {
    kbn_core *core = self->parts.core;
    kbn_broker_adapter broker = self->parts.broker;
    bool is_late = now_ms(self) >= self->phase_end_ms;
    if (self->phase == FINISHING_DELIVERIES) {
        if (kbn_core_finish_deliveries(core) || is_late)
            enter_phase(self, ACKNOWLEDGING);
    } else if (self->phase == ACKNOWLEDGING) {
        /* The broker must have had its acks, or it would send those messages again after the restart. */
        if (kbn_core_is_acked(core) || is_late) {
            kbn_core_checkpoint(core);
            enter_phase(self, SAVING);
        }
    } else if (!self->committer.is_running) {
        bool is_saved = kbn_router_committer_retry_ms(&self->committer) == KBN_NEVER;
        if ((broker.ops->is_heard(broker.self) && is_saved) || is_late)
            enter_phase(self, STOPPED);
    }
}

/* ---- A turn ---- */

static kbn_broker_intake choose_intake(kbn_pipeline *self) {
    if (self->phase >= ACKNOWLEDGING)
        return KBN_INTAKE_CLOSED;
    kbn_broker_intake intake = kbn_router_committer_intake(&self->committer);
    /* Deliveries need the broker's answers, so it is read while there are any. */
    bool gathers = self->phase == RUNNING && self->parts.gathering.state == KBN_GATHERING_WAITS &&
                   !kbn_core_is_delivering(self->parts.core);
    return intake == KBN_INTAKE_OPEN && gathers ? KBN_INTAKE_PAUSED : intake;
}

/* Returns when it must be called again. */
static int64_t flush(kbn_pipeline *self) {
    kbn_broker_adapter broker = self->parts.broker;
    kbn_broker_intake intake = choose_intake(self);
    kbn_core_flush_links(self->parts.core);
    int64_t wake_ms = broker.ops->flush(broker.self, intake, now_ms(self));
    return KBN_MIN(wake_ms, kbn_gathering_wake_ms(&self->parts.gathering));
}

int64_t kbn_pipeline_turn(kbn_pipeline *self) {
    kbn_router_parts_set_time(&self->parts);
    commit(self);
    int64_t step_ms = kbn_core_step(self->parts.core);
    self->parts.had_event = false;
    int64_t flush_ms = flush(self);
    if (self->phase != RUNNING)
        go_on_stopping(self);
    log_reports(self);
    log_watched(self);
    /* An event that a flush has caused leaves the core with something to do. */
    if (self->parts.had_event)
        return now_ms(self);
    int64_t wake_ms = KBN_MIN(KBN_MIN(step_ms, flush_ms), kbn_router_committer_retry_ms(&self->committer));
    return self->phase == RUNNING ? wake_ms : KBN_MIN(wake_ms, now_ms(self) + STOP_TURN_MS);
}

/* ---- Its life ---- */

static void configure_around_core(kbn_pipeline *self, const kbn_ontology *ontology) {
    const kbn_mesh *mesh = self->parts.context.mesh;
    kbn_semantic_configure(self->parts.semantic, ontology);
    self->parts.broker.ops->configure(self->parts.broker.self, mesh,
                                      kbn_mesh_find_broker(mesh, self->parts.site, NULL));
}

kbn_pipeline *kbn_pipeline_open(const kbn_pipeline_options *options, kbn_error *err) {
    kbn_pipeline *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_pipeline){
        .committer = {.parts = &self->parts, .log.spool = options->log, .journal.spool = options->journal}};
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
    kbn_router_committer_free(&self->committer);
    kbn_router_parts_free(&self->parts, self->phase == STOPPED);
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

void kbn_pipeline_count_rejection(kbn_pipeline *self) {
    self->parts.context.counters[KBN_ROUTER_REJECTED]++;
}

void kbn_pipeline_report(kbn_pipeline *self, kbn_router_counter counter, size_t count, const char *cause) {
    kbn_router_report(&self->parts.context, counter, (int64_t)count, "%s", cause);
}

kbn_router_status kbn_pipeline_status(kbn_pipeline *self) {
    kbn_router_status status = kbn_core_status(kbn_pipeline_core(self));
    kbn_semantic_add_status(self->parts.semantic, &status);
    return status;
}
