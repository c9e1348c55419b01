#include "mqtt/acks.h"

#include <string.h>

static kbn_mqtt_id_set *set_of(kbn_mqtt_acks *acks, const kbn_mqtt_ack *ack) {
    return ack->type == KBN_MQTT_PUBCOMP ? &acks->releases : &acks->publishes;
}

void kbn_mqtt_acks_add(kbn_mqtt_acks *acks, kbn_mqtt_ack ack) {
    if (kbn_mqtt_id_set_add(set_of(acks, &ack), ack.packet_id))
        KBN_APPEND(acks->queue, ack);
}

void kbn_mqtt_acks_send_through(kbn_mqtt_acks *acks, uint64_t token, kbn_mqtt_output_queue *output) {
    for (; acks->sent < acks->queue.count && acks->queue.items[acks->sent].token <= token; acks->sent++) {
        const kbn_mqtt_ack *ack = &acks->queue.items[acks->sent];
        kbn_mqtt_id_set_remove(set_of(acks, ack), ack->packet_id);
        kbn_mqtt_output_add(output, &(kbn_mqtt_packet){.type = ack->type, .packet_id = ack->packet_id});
    }
    if (acks->sent > acks->queue.count / 2) {
        acks->queue.count -= acks->sent;
        memmove(acks->queue.items, acks->queue.items + acks->sent, acks->queue.count * sizeof(kbn_mqtt_ack));
        acks->sent = 0;
    }
}

void kbn_mqtt_acks_free(kbn_mqtt_acks *acks) {
    free(acks->queue.items);
    *acks = (kbn_mqtt_acks){0};
}
