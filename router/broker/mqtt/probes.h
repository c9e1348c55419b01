/* probes.h: the messages that the session sends to itself through the broker.
 *
 * A probe comes back behind all that the broker had for the session, so it is a fence. It also has the next
 * packet identifier, and so shows a gap at the end of a burst. An echo goes to a subscription with No Local,
 * and comes back only from a broker that ignores that.
 *
 * MQTT 3.1.1 has No Local for all of a client's subscriptions or for none. There each probe goes to the
 * echo's topic, and once the broker has it, another client relays it. Which of the two comes back shows what
 * the broker does. The echo's subscription is as old as the others, so it has their options even at a broker
 * that never changes those of a subscription. */
#pragma once

#include "env.h"

typedef enum { KBN_NO_LOCAL_UNKNOWN, KBN_NO_LOCAL_HOLDS, KBN_NO_LOCAL_LACKING } kbn_mqtt_no_local;

/* Set `env` and `relay`, and zero the rest. Probes are numbered from 1. */
typedef struct {
    kbn_mqtt_env *env;
    const kbn_logged_mqtt *relay;
    uint64_t requested, sent, answered, returned;
    uint64_t first;  /* of this connection */
    int packet_id;   /* of the latest probe */
    bool needs_echo; /* The next probe has an echo before it. */
    int64_t resend_ms;
    int misses;
    uint64_t arrivals_at_send;
    /* These are what the broker has shown of itself. */
    bool unwritable, unreadable;
    kbn_mqtt_no_local no_local;
    int hangups;

    /* The rest is for MQTT 3.1.1. */
    bool is_311, as_bridge;
    bool keeps_retain_flag; /* The broker has shown that it has Retain As Published. */
    uint64_t relayed;
    uint64_t deciding_probe; /* If only its relay comes back, the broker has No Local. It is 0 at first. */
    char *stamp_topic; /* An empty message on it goes before each probe, until one of those has returned. */
    bool has_stamp;    /* That message has come back. */
} kbn_mqtt_probes;

/* A connection begins. Unless it has `resumed` the one before it, this subscribes, and tests the broker anew.
 */
void kbn_mqtt_probes_begin(kbn_mqtt_probes *probes, kbn_mqtt *mqtt, const kbn_mqtt_connack *broker,
                           bool resumed);
/* Ends the echo's subscription, makes it anew with this connection's options, and tests the broker again. */
void kbn_mqtt_probes_renew(kbn_mqtt_probes *probes, kbn_mqtt *mqtt);
void kbn_mqtt_probes_free(kbn_mqtt_probes *probes);
/* The connection has ended, because the broker objects to something that it was sent. */
void kbn_mqtt_probes_note_hangup(kbn_mqtt_probes *probes);

/* Asks for a probe behind all that was published so far, and returns its number. */
uint64_t kbn_mqtt_probes_request(kbn_mqtt_probes *probes);
/* Whether the broker has read all that was sent before that probe. */
bool kbn_mqtt_probes_is_answered(const kbn_mqtt_probes *probes, uint64_t number);
/* Whether all that the broker had for the session by then has come, too. */
bool kbn_mqtt_probes_has_returned(const kbn_mqtt_probes *probes, uint64_t number);
/* Whether the broker has had its chance to show that it would send deliveries back, and has not done so.
 * In MQTT 3.1.1 it may do so, and the session then judges the flows. */
bool kbn_mqtt_probes_allow_deliveries(const kbn_mqtt_probes *probes);

/* Sends the probe that is asked for, if the broker has room, and relays the one that is answered. */
void kbn_mqtt_probes_send(kbn_mqtt_probes *probes, kbn_mqtt *mqtt);
/* Asks again for one that is overdue. `arrivals` counts the session's messages, and `can_return` is false
 * while those are left to the broker. */
void kbn_mqtt_probes_review(kbn_mqtt_probes *probes, uint64_t arrivals, bool can_return);
/* Each returns whether the answer or the message was for a probe or an echo. */
bool kbn_mqtt_probes_take_answer(kbn_mqtt_probes *probes, const kbn_mqtt_answer *answer);
bool kbn_mqtt_probes_take_message(kbn_mqtt_probes *probes, const kbn_message *message);
