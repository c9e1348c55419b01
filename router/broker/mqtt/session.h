/* session.h: the one client that both takes messages from the broker and delivers to it. Being one client, it
 * can ask with No Local never to be sent its own deliveries. Where MQTT 3.1.1 has no such thing, it
 * delivers only while no topic is both delivered and taken. This file follows its connection, and passes
 * each hook on to the part that it concerns. */
#pragma once

#include "in_flight.h"
#include "intake.h"
#include "marker.h"
#include "scan.h"
#include "trials.h"

typedef enum {
    KBN_SESSION_DOWN,
    KBN_SESSION_TRYING,         /* It awaits the trials of a broker of MQTT 3.1.1. */
    KBN_SESSION_READING_MARKER, /* The core is told of the connection only with the marker. */
    KBN_SESSION_UP,
    KBN_SESSION_DRAINING, /* It finishes what is under way, so that a new connection repeats nothing. */
    KBN_SESSION_MOVING,   /* The new connection is taking over. */
} kbn_mqtt_session_state;

typedef struct {
    kbn_mqtt_env *env;
    kbn_logged_mqtt client;
    kbn_mqtt_connack broker;
    kbn_mqtt_session_state state;
    int64_t deadline_ms; /* of reading the marker, or of draining; 0 until a flush has set it */
    uint64_t drain_probe;
    uint64_t retained_deliveries;
    int64_t up_ms;
    int short_connections; /* how many in a row the broker has ended at once */
    kbn_error loop;        /* In MQTT 3.1.1, its text says what would loop without No Local, or is empty. */
    bool is_starting;      /* The router ends if its flows turn out to loop. */

    kbn_mqtt_trials trials;
    kbn_mqtt_subscriber subscriber;
    kbn_mqtt_probes probes;
    kbn_mqtt_marker marker;
    kbn_mqtt_intake intake;
    kbn_mqtt_in_flight in_flight;
    kbn_mqtt_scan scan;
} kbn_mqtt_session;

void kbn_mqtt_session_init(kbn_mqtt_session *session, kbn_mqtt_env *env, kbn_mqtt_replay *replay);
void kbn_mqtt_session_configure(kbn_mqtt_session *session);
void kbn_mqtt_session_flush(kbn_mqtt_session *session, kbn_broker_intake intake);
void kbn_mqtt_session_close(kbn_mqtt_session *session, bool orderly);

/* Whether the core's deliveries may go now, if the broker has room. */
bool kbn_mqtt_session_delivers(const kbn_mqtt_session *session);
/* Whether deliveries wait because they might go round. */
bool kbn_mqtt_session_fears_loop(const kbn_mqtt_session *session);
/* These two are the adapter's functions of the same name. */
kbn_flows_verdict kbn_mqtt_session_judge_flows(const kbn_mqtt_session *session, const kbn_mesh *mesh,
                                               const kbn_mesh_broker *site, kbn_error *err);
void kbn_mqtt_session_publish(kbn_mqtt_session *session, kbn_broker_delivery delivery,
                              const kbn_message *message);
/* Sends the marker and the probe that are due, in that order, and ahead of any later delivery. */
void kbn_mqtt_session_send_own(kbn_mqtt_session *session);
/* Whether the broker keeps ending its connections as soon as they are made. */
bool kbn_mqtt_session_is_evicted(const kbn_mqtt_session *session);
