/* negotiation.h: chooses each CONNECT of one attempt, from what became of the one before. No I/O.
 *
 * Every attempt begins with MQTT 5, so a broker that was upgraded is found at once. Some old brokers close
 * the connection in place of refusing a version, and so does a proxy whose broker is away. A witness tells
 * them apart: it is a connection of MQTT 3.1.1 under another name, which only asks for a CONNACK. A version
 * is given up only if the broker answers the witness, and then closes on that version twice more. */
#pragma once

#include "kbn/net/mqtt_client.h"

typedef struct {
    /* The CONNECT to send next. */
    int version;
    bool as_bridge, is_witness;

    bool wants_bridge;
    bool is_guess; /* MQTT 5 was given up although the broker has never refused it in words. */
    int closes;    /* on this kind of CONNECT */
} kbn_mqtt_negotiation;

kbn_mqtt_negotiation kbn_mqtt_negotiation_begin(bool wants_bridge);
/* The connection has failed; `was_closed` says that the other end has ended it. Returns whether there is
 * another CONNECT to try at once. */
bool kbn_mqtt_negotiation_step(kbn_mqtt_negotiation *negotiation, kbn_mqtt_reply reply, bool was_closed);
