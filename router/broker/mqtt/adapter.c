/* Puts the three clients behind kbn_broker_ops. */
#include <assert.h>

#include "inbox.h"
#include "kbn/router/broker/mqtt.h"
#include "requests.h"
#include "session.h"

typedef struct {
    kbn_mqtt_env env;
    kbn_mqtt_session session;
    kbn_mqtt_inbox inbox;
    kbn_mqtt_requests requests;
} adapter;

static kbn_mqtt_session *session_of(void *self) {
    return &((adapter *)self)->session;
}

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_broker *site) {
    adapter *self = context;
    self->env.mesh = mesh;
    self->env.site = site;
    kbn_mqtt_inbox_configure(&self->inbox);
    kbn_mqtt_session_configure(&self->session);
    kbn_mqtt_requests_configure(&self->requests);
}

static int64_t flush(void *context, int64_t now_ms) {
    adapter *self = context;
    kbn_mqtt_flush(self->inbox.client.mqtt);
    int64_t wake_ms = kbn_mqtt_requests_flush(&self->requests, now_ms);
    kbn_mqtt_session_flush(&self->session);
    return wake_ms;
}

static bool stop(void *self, int64_t now_ms) {
    return kbn_mqtt_session_stop(session_of(self), now_ms);
}

static void close_adapter(void *context) {
    adapter *self = context;
    kbn_mqtt_session_close(&self->session);
    kbn_mqtt_requests_close(&self->requests);
    kbn_mqtt_inbox_close(&self->inbox);
    free(self);
}

static void restore_interest(void *self, const kbn_strings *filters) {
    kbn_strings_set(&session_of(self)->subscriber.confirmed, filters);
}

static void set_interest(void *self, const kbn_strings *filters) {
    kbn_mqtt_subscriber *subscriber = &session_of(self)->subscriber;
    kbn_strings_set(&subscriber->wanted, filters);
    subscriber->wanted_changed = true;
}

static void request_replay(void *self, const char *topic) {
    kbn_mqtt_session *session = session_of(self);
    kbn_mqtt_subscriber_request_replay(&session->subscriber, session->env, session->client.mqtt, topic);
}

static void ack_through(void *self, kbn_receipt_token token) {
    kbn_mqtt_session *session = session_of(self);
    assert(session->synced <= token && token <= session->received);
    session->synced = token;
}

static bool is_acked(const void *self) {
    return !kbn_mqtt_session_awaits_disk(&((const adapter *)self)->session);
}

static void pause_reading(void *self) {
    kbn_mqtt_pause(session_of(self)->client.mqtt);
}

static bool is_ready(const void *self) {
    return kbn_mqtt_in_flight_is_ready(&((const adapter *)self)->session.in_flight);
}

static bool has_room(const void *self, kbn_delivery_id id, int qos) {
    return kbn_mqtt_in_flight_has_room(&((const adapter *)self)->session.in_flight, id, qos);
}

static void publish(void *self, kbn_delivery_id id, const kbn_message *message) {
    kbn_mqtt_session_publish(session_of(self), id, message);
}

static bool post(void *self, const char *topic, kbn_cursor payload) {
    return kbn_mqtt_inbox_post(&((adapter *)self)->inbox, topic, payload);
}

static bool publish_status(void *self, const char *name, const char *json) {
    return kbn_mqtt_requests_publish_status(&((adapter *)self)->requests, name, json);
}

kbn_broker_adapter kbn_mqtt_adapter_new(uv_loop_t *loop, kbn_broker_events events) {
    static const kbn_broker_ops ops = {
        .configure = configure,
        .flush = flush,
        .stop = stop,
        .close = close_adapter,
        .restore_interest = restore_interest,
        .set_interest = set_interest,
        .request_replay = request_replay,
        .ack_through = ack_through,
        .is_acked = is_acked,
        .pause = pause_reading,
        .is_ready = is_ready,
        .has_room = has_room,
        .publish = publish,
        .post = post,
        .publish_status = publish_status,
    };
    adapter *self = kbn_alloc(1, sizeof *self);
    self->env = (kbn_mqtt_env){.loop = loop, .events = events};
    self->session.env = self->inbox.env = self->requests.env = &self->env;
    return (kbn_broker_adapter){.ops = &ops, .self = self};
}
