/* connection.h: carries bytes between the real MQTT client and a simulated broker.
 *
 * It defines the functions of kbn/net/mqtt.h, which the linker then takes in place of the real ones. So the
 * router's real adapter runs against the broker. */
#pragma once

#include "broker.h"
#include "kbn/net/mqtt.h"

/* Pass this where the adapter wants an event loop. */
uv_loop_t *broker_as_loop(broker *self);
/* What the router has written and the broker has not read is lost, as in a power cut. */
void broker_lose_unread(broker *self);
