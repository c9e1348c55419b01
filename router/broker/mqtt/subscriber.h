/* subscriber.h: keeps the session's subscriptions in line with the router's interest, and tells from a
 * message's subscription identifier whether it is a replay or a second copy. */
#pragma once

#include "env.h"

/* Zeroed means that nothing is wanted or known. */
typedef struct {
    kbn_strings wanted;
    bool wanted_changed;
    kbn_strings requested; /* by the latest round of SUBSCRIBE packets */
    kbn_strings confirmed; /* The session has these, as far as the router knows. */
    int last_packet_id;    /* Its answer ends the round. */
    bool refused;
    /* The latest message, and the subscription identifiers with which it has come. */
    uint64_t fingerprint;
    KBN_ARRAY(uint32_t) identifiers;
} kbn_mqtt_subscriber;

/* Subscribes to the wanted filters, and unsubscribes from all others. It asks for the retained values of new
 * filters, and with `replay_all` of the others too. */
void kbn_mqtt_subscriber_sync(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env, kbn_mqtt *mqtt,
                              bool replay_all);
/* Takes a SUBACK or UNSUBACK. It sends the `subscribed` event when a round ends well. */
void kbn_mqtt_subscriber_answered(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env, int packet_id,
                                  const char *refusal);
/* The broker has lost the session, and with it the subscriptions. */
void kbn_mqtt_subscriber_session_lost(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env);
void kbn_mqtt_subscriber_request_replay(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env,
                                        kbn_mqtt *mqtt, const char *topic);

typedef enum { KBN_MQTT_LIVE, KBN_MQTT_REPLAY, KBN_MQTT_SECOND_COPY } kbn_mqtt_message_kind;

/* Call it once for each message, in order. */
kbn_mqtt_message_kind kbn_mqtt_subscriber_classify(kbn_mqtt_subscriber *subscriber,
                                                   const kbn_message *message, uint32_t identifier);
void kbn_mqtt_subscriber_free(kbn_mqtt_subscriber *subscriber);
