#include "refusals.h"

#include "kbn/base/hash.h"

enum { MEMORY_MS = 60000 };

kbn_mqtt_shape kbn_mqtt_shape_of(const kbn_message *message) {
    return (kbn_mqtt_shape){.topic_hash = kbn_hash_text(0, message->topic),
                            .payload_size = message->payload_size};
}

void kbn_mqtt_refusals_add(kbn_mqtt_refusals *refusals, kbn_mqtt_shape shape, int64_t now_ms) {
    size_t slot = refusals->added++ % KBN_MQTT_MAX_REFUSALS;
    refusals->items[slot].shape = shape;
    refusals->items[slot].until_ms = now_ms + MEMORY_MS;
}

bool kbn_mqtt_refusals_have(const kbn_mqtt_refusals *refusals, kbn_mqtt_shape shape, int64_t now_ms) {
    for (size_t i = 0; i < KBN_MIN(refusals->added, (size_t)KBN_MQTT_MAX_REFUSALS); i++) {
        const kbn_mqtt_shape *refused = &refusals->items[i].shape;
        if (refused->topic_hash == shape.topic_hash && refused->payload_size <= shape.payload_size &&
            now_ms < refusals->items[i].until_ms)
            return true;
    }
    return false;
}
