/* in_flight.h: the publishes that the broker has not answered, and the rules for when another may follow. */
#pragma once

#include "kbn/router/broker.h"

typedef struct {
    kbn_delivery_id delivery;
    int packet_id, qos;
} kbn_mqtt_publication;

/* A message that was in flight when the broker hung up over something that it was sent. */
typedef struct {
    kbn_delivery_id delivery;
    int hangups;
} kbn_mqtt_suspect;

/* Zeroed means empty. */
typedef struct {
    size_t receive_maximum;                       /* the broker's; 0 while there is no connection */
    KBN_ARRAY(kbn_mqtt_publication) publications; /* the oldest first */
    size_t by_qos[3];
    KBN_ARRAY(kbn_mqtt_suspect) suspects;
    kbn_delivery_id suspects_end; /* Deliveries before this one go one at a time. */
} kbn_mqtt_in_flight;

/* These two are the adapter's `is_ready` and `has_room`. */
bool kbn_mqtt_in_flight_is_ready(const kbn_mqtt_in_flight *in_flight);
bool kbn_mqtt_in_flight_has_room(const kbn_mqtt_in_flight *in_flight, kbn_delivery_id delivery, int qos);

void kbn_mqtt_in_flight_add(kbn_mqtt_in_flight *in_flight, kbn_mqtt_publication publication);
/* The broker has answered a publish, with NULL for no refusal. It sends the `delivered` event. */
void kbn_mqtt_in_flight_answered(kbn_mqtt_in_flight *in_flight, int packet_id, const char *refusal,
                                 const kbn_broker_events *events);
/* The connection has ended. It sends a `delivered` event for each publish. `protocol_error`, unless NULL, is
 * what the broker said when it hung up over something that it was sent. */
void kbn_mqtt_in_flight_abort(kbn_mqtt_in_flight *in_flight, const char *protocol_error,
                              const kbn_broker_events *events);
void kbn_mqtt_in_flight_free(kbn_mqtt_in_flight *in_flight);
