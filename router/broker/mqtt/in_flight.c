#include "in_flight.h"

#include <assert.h>

enum {
    MAX_HANGUPS = 2,
    /* After the router has crashed, the broker holds its unreleased messages of QoS 2 until their packet
     * identifiers come round again. They count against its receive maximum, so there must be few. */
    MAX_QOS2_IN_FLIGHT = 2,
};

bool kbn_mqtt_in_flight_is_ready(const kbn_mqtt_in_flight *in_flight) {
    /* Refilling the window at each PUBACK would cost a TCP segment for each message. */
    return in_flight->by_qos[1] <= in_flight->receive_maximum / 2;
}

bool kbn_mqtt_in_flight_has_room(const kbn_mqtt_in_flight *in_flight, kbn_delivery_id delivery, int qos) {
    const size_t *by_qos = in_flight->by_qos;
    /* A broker does not say which message it hung up over, so the suspects are tried one by one. */
    if (delivery < in_flight->suspects_end)
        return !in_flight->publications.count;
    if (by_qos[1] + by_qos[2] >= in_flight->receive_maximum)
        return false;
    /* A broker passes QoS 2 on only at its PUBREL, so a message of another QoS would overtake it. */
    return qos == 2 ? by_qos[2] < MAX_QOS2_IN_FLIGHT : by_qos[2] == 0;
}

void kbn_mqtt_in_flight_add(kbn_mqtt_in_flight *in_flight, kbn_mqtt_publication publication) {
    KBN_APPEND(in_flight->publications, publication);
    in_flight->by_qos[publication.qos]++;
}

void kbn_mqtt_in_flight_answered(kbn_mqtt_in_flight *in_flight, int packet_id, const char *refusal,
                                 const kbn_broker_events *events) {
    for (size_t i = 0; i < in_flight->publications.count; i++) {
        kbn_mqtt_publication answered = in_flight->publications.items[i];
        if (answered.packet_id != packet_id)
            continue;
        KBN_REMOVE(in_flight->publications, i);
        assert(in_flight->by_qos[answered.qos] > 0);
        in_flight->by_qos[answered.qos]--;
        if (answered.delivery + 1 >= in_flight->suspects_end)
            in_flight->suspects.count = 0;
        events->delivered(events->context, answered.delivery,
                          refusal ? KBN_DELIVERY_REFUSED : KBN_DELIVERY_OK, refusal);
        return;
    }
}

/* Returns how often the broker has now hung up with this delivery in flight. */
static int add_hangup(kbn_mqtt_in_flight *in_flight, kbn_delivery_id delivery) {
    in_flight->suspects_end = KBN_MAX(in_flight->suspects_end, delivery + 1);
    KBN_EACH (suspect, in_flight->suspects)
        if (suspect->delivery == delivery)
            return ++suspect->hangups;
    KBN_APPEND(in_flight->suspects, (kbn_mqtt_suspect){.delivery = delivery, .hangups = 1});
    return 1;
}

void kbn_mqtt_in_flight_abort(kbn_mqtt_in_flight *in_flight, const char *protocol_error,
                              const kbn_broker_events *events) {
    KBN_EACH (publication, in_flight->publications) {
        in_flight->by_qos[publication->qos]--;
        if (protocol_error && add_hangup(in_flight, publication->delivery) >= MAX_HANGUPS)
            events->delivered(events->context, publication->delivery, KBN_DELIVERY_REFUSED, protocol_error);
        else
            events->delivered(events->context, publication->delivery, KBN_DELIVERY_RETRY, NULL);
    }
    in_flight->publications.count = 0;
    in_flight->receive_maximum = 0;
}

void kbn_mqtt_in_flight_free(kbn_mqtt_in_flight *in_flight) {
    free(in_flight->publications.items);
    free(in_flight->suspects.items);
}
