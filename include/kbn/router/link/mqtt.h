/* mqtt.h: the transport that carries a link's frames through MQTT brokers, as messages of QoS 0.
 *
 * It connects to the neighbour's broker, and publishes to this site's inbox there. While it cannot connect,
 * it leaves the frames in an outbox on this site's own broker, and the neighbour's transport fetches them.
 * So a link works if either end can reach the other's broker. */
#pragma once

#include <uv.h>

#include "kbn/router/link.h"

/* Publishes a frame on this site's own broker, without acknowledgement. False if it cannot now. */
typedef struct {
    bool (*post)(void *context, const char *topic, kbn_cursor frame);
    void *context;
} kbn_link_outbox;

/* Nothing connects before configure(). The transport gets only the frames that it fetches: those that
 * neighbours leave in this site's inbox come through the broker adapter. */
kbn_link_transport kbn_mqtt_transport_new(uv_loop_t *loop, kbn_link_outbox outbox, kbn_link_events events);
