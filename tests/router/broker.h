/* broker.h: a simulated MQTT 5 broker that fails as Mosquitto does. It drops messages at the end of an absent
 * session's queue, drops any packet behind a full socket, and comes back from a crash with its last save. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/net/mqtt_codec.h"
#include "simulator.h"

typedef struct broker broker;
typedef struct broker_session broker_session;

/* The broker's end of a connection. connection.c carries its bytes. */
typedef struct broker_socket broker_socket;
struct broker_socket {
    broker *broker;
    broker_session *session; /* It is NULL before the CONNECT, and once the socket is closed. */
    bool is_closed;
    kbn_buffer output;
    size_t output_packets;
    void (*changed)(broker_socket *socket); /* It has output, or the broker has closed it. */
};

typedef struct {
    /* The broker has passed on a message that a router has published. At QoS 2 it may have held that since
     * `read_ms`. */
    void (*published)(void *context, const kbn_message *message, int64_t read_ms);
    /* It has lost a message on its way to the router, or from it. No client could have prevented that. */
    void (*lost)(void *context, const kbn_message *message);
    /* A save has brought back a message that may have been passed on since. */
    void (*revived)(void *context, const kbn_message *message);
    /* These two are for connection.c. A router has read a message; and its loop must turn. */
    void (*handed_over)(void *context, const kbn_message *message);
    void (*woken)(void *context);
    void *context;
} broker_watchers;

typedef struct {
    kbn_table sessions, retained;
} broker_state;

struct broker {
    simulator *simulator;
    int site;
    broker_watchers watchers;
    size_t receive_maximum;
    size_t max_queued;  /* messages for an absent session */
    size_t max_waiting; /* packets behind a socket */
    int64_t answer_ms;  /* how long a packet of the router's session takes to be read */
    bool reachable;
    broker_state now, saved;
    KBN_ARRAY(broker_socket *) sockets; /* It frees them at its end. */
};

void broker_free(broker *self);
/* While it is out of reach, it goes on serving other clients. */
void broker_set_reachable(broker *self, bool reachable);
void broker_save(broker *self);
/* It closes all sockets, and goes back to its last save, which may be empty. */
void broker_crash(broker *self);
/* As a client other than the router. */
void broker_publish(broker *self, const kbn_message *message);
const kbn_message *broker_retained(const broker *self, const char *topic); /* Or NULL. */

void broker_take_packet(broker_socket *socket, const kbn_mqtt_packet *packet);
void broker_close_socket(broker_socket *socket);
