/* Puts the four clients behind kbn_broker_ops. */
#include <inttypes.h>

#include "kbn/router/broker/mqtt.h"
#include "problems.h"
#include "requests.h"

typedef struct {
    kbn_mqtt_env env;
    kbn_mqtt_session session;
    kbn_mqtt_replay replay;
    kbn_mqtt_inbox inbox;
    kbn_mqtt_requests requests;
    kbn_error problem_text;
    uint64_t last_probe;
} adapter;

static kbn_mqtt_session *session_of(void *self) {
    return &((adapter *)self)->session;
}

/* ---- Its life ---- */

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_broker *site) {
    adapter *self = context;
    kbn_mqtt_env_configure(&self->env, mesh, site);
    kbn_mqtt_inbox_configure(&self->inbox);
    kbn_mqtt_replay_configure(&self->replay);
    kbn_mqtt_session_configure(&self->session);
    kbn_mqtt_requests_configure(&self->requests);
}

static int64_t flush(void *context, kbn_broker_intake intake, int64_t now_ms) {
    adapter *self = context;
    const kbn_mqtt_probes *probes = &self->session.probes;
    self->env.now_ms = now_ms;
    self->env.wake_ms = KBN_NEVER;
    self->inbox.has_own_topics = probes->answered && !probes->unwritable;
    self->inbox.may_claim = self->inbox.has_own_topics && self->session.broker.retain_available;
    kbn_mqtt_inbox_flush(&self->inbox);
    kbn_mqtt_requests_flush(&self->requests);
    kbn_mqtt_session_flush(&self->session, intake);
    kbn_mqtt_replay_flush(&self->replay);
    return self->env.wake_ms;
}

static kbn_broker_problems problems(void *context) {
    adapter *self = context;
    return kbn_mqtt_find_problems(&self->session, &self->inbox, &self->problem_text);
}

static kbn_flows_verdict judge_flows(const void *self, const kbn_mesh *mesh, const kbn_mesh_broker *site,
                                     kbn_error *err) {
    return kbn_mqtt_session_judge_flows(&((const adapter *)self)->session, mesh, site, err);
}

static bool is_heard(void *context) {
    adapter *self = context;
    if (self->session.state != KBN_SESSION_UP || kbn_mqtt_env_is_watching(&self->env))
        return true;
    if (!self->last_probe)
        self->last_probe = kbn_mqtt_probes_request(&self->session.probes);
    return kbn_mqtt_probes_is_answered(&self->session.probes, self->last_probe);
}

static void close_adapter(void *context, bool orderly) {
    adapter *self = context;
    kbn_mqtt_session_close(&self->session, orderly);
    kbn_mqtt_replay_close(&self->replay);
    kbn_mqtt_requests_close(&self->requests);
    kbn_mqtt_inbox_close(&self->inbox);
    kbn_mqtt_env_free(&self->env);
    free(self);
}

/* ---- Messages from the site's clients ---- */

static void restore_interest(void *self, const kbn_strings *filters) {
    kbn_strings_set(&session_of(self)->subscriber.confirmed, filters);
}

static void set_interest(void *self, const kbn_strings *filters) {
    kbn_mqtt_subscriber *subscriber = &session_of(self)->subscriber;
    kbn_strings_set(&subscriber->interest, filters);
    subscriber->needs_sync = true;
}

static void ack_through(void *self, kbn_ack_token token) {
    kbn_mqtt_tokens_set_synced(&session_of(self)->intake.tokens, token);
}

/* ---- Messages to the site's clients ---- */

static bool is_ready(const void *self) {
    const kbn_mqtt_session *session = &((const adapter *)self)->session;
    return kbn_mqtt_in_flight_is_ready(&session->in_flight) && !kbn_mqtt_session_fears_loop(session);
}

static bool has_room(const void *self, kbn_broker_delivery delivery) {
    const kbn_mqtt_session *session = &((const adapter *)self)->session;
    return kbn_mqtt_session_delivers(session) && kbn_mqtt_in_flight_has_room(&session->in_flight, delivery);
}

static void publish(void *self, kbn_broker_delivery delivery, const kbn_message *message) {
    kbn_mqtt_session_publish(session_of(self), delivery, message);
}

static void commit(void *self, uint32_t handle) {
    kbn_mqtt_in_flight_commit(&session_of(self)->in_flight, handle);
}

/* ---- Retained values ---- */

static void scan(void *self, const kbn_strings *topics) {
    kbn_mqtt_session *session = session_of(self);
    kbn_mqtt_scan_begin(&session->scan, topics ? topics : &session->subscriber.interest);
}

static void set_marker(void *self, uint64_t marker) {
    kbn_mqtt_marker_set(&session_of(self)->marker, marker);
    kbn_mqtt_session_send_own(session_of(self));
}

/* ---- The router's own topics ---- */

static bool post(void *self, const char *topic, kbn_cursor payload) {
    return kbn_mqtt_inbox_post(&((adapter *)self)->inbox, topic, payload);
}

static void answer_trace(void *self, kbn_cursor answer) {
    post(self, ((adapter *)self)->env.traced_topic, answer);
}

static void retain(void *self, const char *topic, const char *text) {
    kbn_mqtt_inbox_retain(&((adapter *)self)->inbox, topic, text);
}

static bool publish_status(void *self, const char *name, const char *json) {
    return kbn_mqtt_requests_publish_status(&((adapter *)self)->requests, name, json);
}

kbn_broker_adapter kbn_mqtt_adapter_new(uv_loop_t *loop, uint64_t run, kbn_broker_events events) {
    static const kbn_broker_ops ops = {
        .configure = configure,
        .flush = flush,
        .problems = problems,
        .judge_flows = judge_flows,
        .is_heard = is_heard,
        .close = close_adapter,
        .restore_interest = restore_interest,
        .set_interest = set_interest,
        .ack_through = ack_through,
        .is_ready = is_ready,
        .has_room = has_room,
        .publish = publish,
        .commit = commit,
        .scan = scan,
        .set_marker = set_marker,
        .post = post,
        .answer_trace = answer_trace,
        .retain = retain,
        .publish_status = publish_status,
    };
    adapter *self = kbn_alloc(1, sizeof *self);
    self->env = (kbn_mqtt_env){.loop = loop, .events = events, .run = kbn_format("%016" PRIx64, run)};
    self->replay.env = self->inbox.env = self->requests.env = &self->env;
    self->inbox.trials = &self->session.trials;
    kbn_mqtt_session_init(&self->session, &self->env, &self->replay);
    return (kbn_broker_adapter){.ops = &ops, .self = self};
}
