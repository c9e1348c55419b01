/* session.h: the one client that both takes messages from the broker and delivers to it. Being one client, it
 * can ask with No Local never to be sent its own deliveries. Its functions are the adapter's of the same
 * name. */
#pragma once

#include "in_flight.h"
#include "subscriber.h"

/* Set `env`, and zero the rest. */
typedef struct {
    const kbn_mqtt_env *env;
    kbn_logged_mqtt client;
    kbn_mqtt_subscriber subscriber;
    kbn_mqtt_in_flight in_flight;
    /* The tokens of the latest message, of the latest that needs an ack, and of the latest on disk. */
    kbn_receipt_token received, needs_ack, synced;
    bool stopping;
} kbn_mqtt_session;

void kbn_mqtt_session_configure(kbn_mqtt_session *session);
/* Whether a message waits for the disk before it may be acknowledged. */
bool kbn_mqtt_session_awaits_disk(const kbn_mqtt_session *session);
void kbn_mqtt_session_flush(kbn_mqtt_session *session);
void kbn_mqtt_session_publish(kbn_mqtt_session *session, kbn_delivery_id id, const kbn_message *message);
bool kbn_mqtt_session_stop(kbn_mqtt_session *session, int64_t now_ms);
void kbn_mqtt_session_close(kbn_mqtt_session *session);
