/* subscriber.h: keeps the session's subscriptions in line with the router's interest, and tells from a
 * message's subscription identifier whether it is a second copy. It never asks for retained values: see
 * scan.h.
 *
 * In MQTT 3.1.1 each SUBSCRIBE brings the retained values even so, and they could crowd live messages out of
 * the session's queue. So a round there subscribes only to what the session lacks, and knows that by the
 * stamp: see stamp.h. A probe then shows where the replay ends, and only after that do old filters go. */
#pragma once

#include "probes.h"
#include "trials.h"

/* Set the first three fields, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    kbn_mqtt_probes *probes;
    const kbn_mqtt_trials *trials;
    kbn_strings interest;
    bool needs_sync;
    kbn_strings requested; /* by the latest round of SUBSCRIBE packets */
    kbn_strings former;    /* Earlier rounds have requested these, and the one under way will end them. */
    kbn_strings confirmed; /* The session has these, as far as the router knows. */
    bool may_renew;        /* They may have been made by another kind of connection, and so lack No Local. */
    bool overlap;          /* A topic can match two of them. */

    /* The round under way. */
    KBN_ARRAY(int) subscribe_ids; /* for each requested filter */
    int last_packet_id;           /* Its answer ends the round. */
    int qos;                      /* that the broker should grant */
    int64_t overdue_ms, retry_ms;
    kbn_error flaw; /* what was wrong in this round */
    bool refused;

    /* These are for MQTT 3.1.1. */
    kbn_strings present;   /* The session has these, and their replay is over. */
    kbn_strings replaying; /* The broker has not refused these, and may still be replaying them. */
    bool doubts_present;   /* The stamp has yet to show that the broker has not gone back to a save. */
    bool awaits_fence;
    uint64_t fence; /* the probe behind the replay, once that is asked for */

    kbn_error problem; /* Its text is empty unless the latest round went wrong. */

    /* The latest message, and the subscription identifiers with which it has come. */
    uint64_t fingerprint;
    KBN_ARRAY(uint32_t) identifiers;
} kbn_mqtt_subscriber;

/* A connection begins. If the broker has lost the session, this sends the events for that. */
void kbn_mqtt_subscriber_begin(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_connack *broker,
                               bool session_lost, bool resumed);
/* Subscribes to the interest and unsubscribes from all else, if that is due. */
void kbn_mqtt_subscriber_sync(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt,
                              const kbn_mqtt_connack *broker);
/* Takes a SUBACK or UNSUBACK. It sends the `subscribed` event when a round ends. */
void kbn_mqtt_subscriber_take_answer(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_answer *answer);
void kbn_mqtt_subscriber_free(kbn_mqtt_subscriber *subscriber);
/* Whether the first filters are still being replayed, so that nothing is promised of any message yet. */
bool kbn_mqtt_subscriber_only_replays(const kbn_mqtt_subscriber *subscriber);
/* In MQTT 3.1.1: whether the message may be a retained value that a SUBSCRIBE has brought. */
bool kbn_mqtt_subscriber_is_replay(const kbn_mqtt_subscriber *subscriber, const kbn_message *message);

/* Some brokers send a copy for each filter that matches, in a row. Call this once for each message, in order.
 */
bool kbn_mqtt_subscriber_is_second_copy(kbn_mqtt_subscriber *subscriber, const kbn_message *message,
                                        const kbn_mqtt_arrival *arrival);
/* Whether a further copy of that latest message may be about to come. */
bool kbn_mqtt_subscriber_expects_copy(const kbn_mqtt_subscriber *subscriber, const char *topic);
