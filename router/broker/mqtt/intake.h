/* intake.h: passes the session's messages on to the core, in order and without gaps, and acknowledges them.
 *
 * What it cannot pass on, it leaves to the broker: from then on it acknowledges nothing further, and the
 * broker sends all of that again on the next connection. That is so after a gap, and while the intake is
 * closed. */
#pragma once

#include "probes.h"
#include "sequence.h"
#include "subscriber.h"
#include "tokens.h"

/* A message, or without a topic a release. */
typedef struct {
    kbn_message message;
    kbn_mqtt_arrival arrival;
} kbn_mqtt_input_item;

/* The gaps among the messages that the broker had queued when the session connected. */
typedef struct {
    bool is_over;
    size_t length; /* so far, with the gaps */
    size_t gaps, last_gap, before_last_gap;
} kbn_mqtt_queue_gaps;

/* Set the first three fields, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    kbn_mqtt_subscriber *subscriber;
    kbn_mqtt_probes *probes;
    kbn_mqtt_sequence sequence;
    kbn_mqtt_queue_gaps queue;
    kbn_mqtt_tokens tokens;
    kbn_ack_token latest, base; /* A new client counts its tokens from 1 again, so `base` is added. */
    uint64_t arrivals, retained_arrivals;

    bool is_holding; /* It keeps copies of what comes, until the core has been told of the connection. */
    KBN_ARRAY(kbn_mqtt_input_item) held;
    kbn_arena held_arena;

    bool is_closed, is_leaving; /* The intake is closed; and it leaves messages to the broker. */
    bool is_311;
    bool is_resumed; /* The broker repeats only what was left to it. */
    kbn_ack_token first_left;
    size_t dropped; /* messages of QoS 0 that came while the intake was closed */

    kbn_ack_token
        awaits_copy; /* This message is not acknowledged before its second copy, or before a pause. */
    uint64_t reviewed_arrivals, burst;
    int64_t quiet_ms;
} kbn_mqtt_intake;

/* A connection begins, and what comes is held. With `resumed`, it has replaced the one before without a
 * break. */
void kbn_mqtt_intake_begin(kbn_mqtt_intake *intake, const kbn_mqtt_connack *broker, bool resumed);
/* Passes on what was held, and holds nothing further. */
void kbn_mqtt_intake_open(kbn_mqtt_intake *intake);
/* The connection has ended. With `new_client`, another kbn_mqtt takes its place. */
void kbn_mqtt_intake_end(kbn_mqtt_intake *intake, bool new_client);
void kbn_mqtt_intake_free(kbn_mqtt_intake *intake);
/* The broker has answered a subscription. That packet has taken room behind the socket, as a message does. */
void kbn_mqtt_intake_note_answer(kbn_mqtt_intake *intake);

void kbn_mqtt_intake_take(kbn_mqtt_intake *intake, const kbn_mqtt_input_item *item);
/* Queues the acknowledgements that are due, and asks for a probe at the end of a burst. Call it at each
 * flush. */
void kbn_mqtt_intake_review(kbn_mqtt_intake *intake, kbn_mqtt *mqtt);
/* Whether all that the core has got is on disk. */
bool kbn_mqtt_intake_is_synced(const kbn_mqtt_intake *intake);
