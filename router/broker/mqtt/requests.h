/* requests.h: the client that reads kbn/subscribe/ and writes kbn/status/. Its session is clean, since all
 * that it needs is retained. Its functions are the adapter's of the same name.
 *
 * MQTT does not say where a replay ends, and Mosquitto cuts a long one short. So after a silence each request
 * that is still missing is asked for by name, and only a second silence ends that subscription. */
#pragma once

#include "env.h"

/* Set `env`, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    kbn_logged_mqtt client;
    int last_packet_id; /* Its answer starts the wait for silence. */
    bool replaying;
    bool heard; /* The replay has gone on since the last flush. */
    int64_t silent_ms;
    size_t replayed;
    bool has_end, asks_by_name;
    bool may_have_ended; /* An empty request has come in MQTT 3.1.1, and the next replay will tell. */
    bool avoids_marker;  /* The broker has refused a subscription, perhaps only that to the marker. */
} kbn_mqtt_requests;

void kbn_mqtt_requests_configure(kbn_mqtt_requests *requests);
void kbn_mqtt_requests_flush(kbn_mqtt_requests *requests);
bool kbn_mqtt_requests_publish_status(kbn_mqtt_requests *requests, const char *name, const char *json);
void kbn_mqtt_requests_close(kbn_mqtt_requests *requests);
