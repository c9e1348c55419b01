/* mqtt.h: the adapter for brokers of MQTT 5 and 3.1.1. It is four clients of the site's broker:
 *
 *   kbn-router-SITE         takes and delivers messages, in a session that outlasts the router
 *   kbn-retained-SITE       reads the retained values and the marker
 *   kbn-inbox-SITE          gets the neighbours' frames and the state of bridges, and posts
 *   kbn-subscriptions-SITE  reads requests for subscriptions by meaning, and writes their statuses
 *
 * Only the first ever waits for the disk. */
#pragma once

#include <uv.h>

#include "kbn/router/broker.h"

/* Nothing connects before configure(). `run` is a random number that tells this process from any other. */
kbn_broker_adapter kbn_mqtt_adapter_new(uv_loop_t *loop, uint64_t run, kbn_broker_events events);
