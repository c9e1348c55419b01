/* client_state.h: the client's state, which client.c and requests.c share. */
#pragma once

#include "mqtt/acks.h"
#include "mqtt/input.h"
#include "mqtt/pending.h"
#include "mqtt/watchdog.h"

struct kbn_mqtt {
    kbn_mqtt_hooks hooks;
    void *io;
    int64_t now_ms; /* the latest time that it was told */
    uint64_t token;
    char *assigned_client_id;
    /* Without manual acks: the messages of QoS 2 that were passed on and are not released. They are part of
     * the session, and so outlive a connection. */
    kbn_mqtt_id_set unreleased;

    /* The rest belongs to one connection. */
    enum { DOWN, CONNECTING, UP, VERSION_REFUSED, ANSWERED } state;
    bool manual_acks, as_bridge, only_asks, has_input;
    const char *unfit_login; /* the part of the CONNECT that could not be sent */
    int64_t began_ms, grace_ms;
    uint16_t keep_alive_s;     /* that it has asked for */
    uint32_t session_expiry_s; /* as asked for */
    kbn_mqtt_connack broker;
    kbn_mqtt_input input;
    kbn_mqtt_output_queue output;
    kbn_mqtt_acks acks;
    uint64_t ack_mark; /* a place in the output */
    size_t acks_since_mark;
    kbn_mqtt_pending pending;
    kbn_mqtt_backlog backlog;
    kbn_mqtt_watchdog watchdog;
};

static inline void send_packet(kbn_mqtt *self, const kbn_mqtt_packet *packet) {
    kbn_mqtt_output_add(&self->output, packet);
}

static inline void send_ack(kbn_mqtt *self, kbn_mqtt_packet_type type, int packet_id) {
    send_packet(self, &(kbn_mqtt_packet){.type = type, .packet_id = packet_id});
}
