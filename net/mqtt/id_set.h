/* id_set.h: a set of packet identifiers. Zeroed means empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint8_t bits[(UINT16_MAX + 1) / 8];
} kbn_mqtt_id_set;

/* Both return whether the set has changed. */
static inline bool kbn_mqtt_id_set_add(kbn_mqtt_id_set *set, int id) {
    bool absent = !(set->bits[id / 8] >> id % 8 & 1);
    set->bits[id / 8] |= (uint8_t)(1U << id % 8);
    return absent;
}

static inline bool kbn_mqtt_id_set_remove(kbn_mqtt_id_set *set, int id) {
    bool present = set->bits[id / 8] >> id % 8 & 1;
    set->bits[id / 8] &= (uint8_t) ~(1U << id % 8);
    return present;
}
