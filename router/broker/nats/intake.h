/* intake.h: turns a NATS message into one of the router's, and passes it on or sets it aside. */
#pragma once

#include "env.h"
#include "kbn/net/nats_properties.h"

/* Its owner sets `env`, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    bool is_closed;                /* The disk fails, or the router is stopping. */
    int64_t dropped;               /* messages of core NATS, while it was closed */
    kbn_strings delivered_filters; /* what flows bring to this site */
    bool has_warned;               /* of a request whose reply no flow brings back */
    kbn_buffer topic, response_topic, properties;
} kbn_nats_intake;

void kbn_nats_intake_configure(kbn_nats_intake *intake);
void kbn_nats_intake_set_closed(kbn_nats_intake *intake, bool is_closed);
/* `handle` is as in kbn_broker_arrival. */
void kbn_nats_intake_take(kbn_nats_intake *intake, const kbn_nats_message *message, uint32_t handle);
/* Takes the reply to a request that the router has delivered, as a message on the request's response topic.
 */
void kbn_nats_intake_take_reply(kbn_nats_intake *intake, const kbn_nats_message *reply,
                                kbn_nats_response request);
void kbn_nats_intake_free(kbn_nats_intake *intake);
