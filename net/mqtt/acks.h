/* acks.h: the acknowledgements that wait for the owner's word, in the order in which they must be sent. */
#pragma once

#include "mqtt/id_set.h"
#include "mqtt/output.h"

typedef struct {
    uint64_t token;
    kbn_mqtt_packet_type type; /* PUBACK, PUBREC or PUBCOMP */
    int packet_id;
} kbn_mqtt_ack;

/* Zeroed means empty. */
typedef struct {
    KBN_ARRAY(kbn_mqtt_ack) queue;
    size_t sent;                         /* Those before this position are done with. */
    kbn_mqtt_id_set publishes, releases; /* the packets that wait for their acknowledgement */
} kbn_mqtt_acks;

/* A packet that is repeated while it waits gets no second acknowledgement, which the broker could take for
 * that of a later message. So the packet identifiers bound the queue. */
void kbn_mqtt_acks_add(kbn_mqtt_acks *acks, kbn_mqtt_ack ack);
void kbn_mqtt_acks_send_through(kbn_mqtt_acks *acks, uint64_t token, kbn_mqtt_output_queue *output);
void kbn_mqtt_acks_free(kbn_mqtt_acks *acks);
