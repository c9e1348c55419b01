#include "session.h"

enum {
    SESSION_EXPIRY_S = 7 * 24 * 3600,
    MAX_REPLAY = 1000, /* Mosquitto drops what is over max_queued_messages, and this is its default. */
};

static void go_down(kbn_mqtt_session *session, const char *protocol_error) {
    const kbn_broker_events *events = &session->env->events;
    kbn_mqtt_in_flight_abort(&session->in_flight, protocol_error, events);
    events->down(events->context);
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    kbn_mqtt_session *session = context;
    const kbn_mqtt_env *env = session->env;
    bool session_lost = !connack.session_present && !env->mesh->router.watch_only;
    kbn_logged_mqtt_log_up(&session->client, "own broker");
    if (session_lost)
        kbn_mqtt_subscriber_session_lost(&session->subscriber, env);
    session->in_flight.receive_maximum = KBN_MIN(connack.receive_maximum, (size_t)KBN_MQTT_MAX_IN_FLIGHT);
    env->events.up(env->events.context, (kbn_broker_caps){.max_replay = MAX_REPLAY}, session_lost);
    /* A session keeps nothing of QoS 0, so retained values may have changed even if it is resumed. */
    kbn_mqtt_subscriber_sync(&session->subscriber, env, session->client.mqtt, true);
}

static void on_down(void *context, const kbn_error *err) {
    kbn_mqtt_session *session = context;
    kbn_logged_mqtt_log_down(&session->client, "own broker", err);
    go_down(session, err->fault == KBN_FAULT_INVALID ? err->text : NULL);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    uint32_t identifier = arrival->identifiers[0];
    kbn_mqtt_session *session = context;
    const kbn_broker_events *events = &session->env->events;
    /* These are never acknowledged, so the broker sends them again after the restart. */
    if (session->stopping && message->qos > 0)
        return;
    if (arrival->skipped_bytes) {
        events->error(events->context, "a message is too large to carry, and is dropped");
        return;
    }
    kbn_mqtt_message_kind kind = kbn_mqtt_subscriber_classify(&session->subscriber, message, identifier);
    /* A second copy is as safe as the first, so it shares that one's token. */
    if (kind != KBN_MQTT_SECOND_COPY)
        session->received++;
    if (message->qos > 0)
        session->needs_ack = session->received;
    if (kind != KBN_MQTT_SECOND_COPY)
        events->message(events->context, message, session->received, kind == KBN_MQTT_REPLAY);
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_session *session = context;
    kbn_mqtt_in_flight_answered(&session->in_flight, answer->packet_id, answer->reason,
                                &session->env->events);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_session *session = context;
    kbn_mqtt_subscriber_answered(&session->subscriber, session->env, answer->packet_id, answer->reason);
}

void kbn_mqtt_session_configure(kbn_mqtt_session *session) {
    bool watching = session->env->mesh->router.watch_only;
    kbn_mqtt_hooks hooks = {.up = on_up,
                            .down = on_down,
                            .message = on_message,
                            .published = on_published,
                            .subscribed = on_subscribed,
                            .context = session};
    if (kbn_mqtt_env_connect(session->env, &session->client, watching ? "watcher" : "router",
                             watching ? 0 : SESSION_EXPIRY_S, hooks))
        go_down(session, NULL);
    else if (kbn_mqtt_is_up(session->client.mqtt))
        kbn_mqtt_subscriber_sync(&session->subscriber, session->env, session->client.mqtt, false);
}

bool kbn_mqtt_session_awaits_disk(const kbn_mqtt_session *session) {
    return session->needs_ack > session->synced;
}

void kbn_mqtt_session_flush(kbn_mqtt_session *session) {
    kbn_mqtt *mqtt = session->client.mqtt;
    if (session->subscriber.wanted_changed && kbn_mqtt_is_up(mqtt))
        kbn_mqtt_subscriber_sync(&session->subscriber, session->env, mqtt, false);
    if (session->stopping)
        return;
    /* Nothing is acknowledged, and nothing more read, until ack_through() has covered all that has come. */
    if (kbn_mqtt_session_awaits_disk(session)) {
        kbn_mqtt_pause(mqtt);
    } else {
        kbn_mqtt_ack_through(mqtt, UINT64_MAX);
        kbn_mqtt_flush(mqtt);
    }
}

void kbn_mqtt_session_publish(kbn_mqtt_session *session, kbn_delivery_id id, const kbn_message *message) {
    const kbn_broker_events *events = &session->env->events;
    kbn_mqtt_publication publication = {.delivery = id, .qos = message->qos};
    kbn_error err;
    if (kbn_mqtt_publish(session->client.mqtt, message, &publication.packet_id, &err)) {
        kbn_mqtt_in_flight_add(&session->in_flight, publication);
    } else if (err.fault == KBN_FAULT_UNAVAILABLE) {
        events->delivered(events->context, id, KBN_DELIVERY_RETRY, NULL);
        go_down(session, NULL);
    } else {
        events->delivered(events->context, id, KBN_DELIVERY_REFUSED, err.text);
    }
}

bool kbn_mqtt_session_stop(kbn_mqtt_session *session, int64_t now_ms) {
    (void)now_ms;
    session->stopping = true;
    kbn_mqtt_pause(session->client.mqtt);
    return true;
}

void kbn_mqtt_session_close(kbn_mqtt_session *session) {
    kbn_logged_mqtt_close(&session->client);
    kbn_mqtt_subscriber_free(&session->subscriber);
    kbn_mqtt_in_flight_free(&session->in_flight);
}
