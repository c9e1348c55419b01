/* broker.h: a simulated MQTT broker, with sessions, retained values and acknowledgements.
 *
 * It also defines the functions of kbn/net/mqtt.h, which the linker then takes in place of the real
 * connection. So the router's real adapter runs against it: pass broker_as_loop() where the adapter wants an
 * event loop.
 */
#pragma once

#include "kbn/base/table.h"
#include "kbn/net/mqtt.h"
#include "simulator.h"

typedef struct broker_session broker_session;

typedef struct {
    void (*published)(void *context, const kbn_message *message);   /* A router has published it. */
    void (*handed_over)(void *context, const kbn_message *message); /* A router has read it. */
    void (*woken)(void *context); /* A router has had a callback, so its loop must turn. */
    void *context;
} broker_watchers;

typedef struct {
    simulator *simulator;
    int site;
    broker_watchers watchers;
    size_t receive_maximum;
    int64_t answer_ms; /* how long it takes to acknowledge a publish */
    bool reachable;
    kbn_table sessions, retained;
} broker;

uv_loop_t *broker_as_loop(broker *self);
void broker_free(broker *self);
/* While it is out of reach it goes on queueing for its sessions, at QoS 0 too. */
void broker_set_reachable(broker *self, bool reachable);
/* As a client other than the router. */
void broker_publish(broker *self, const kbn_message *message);
const kbn_message *broker_retained(const broker *self, const char *topic); /* Or NULL. */
