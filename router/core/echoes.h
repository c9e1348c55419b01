/* echoes.h: tells messages that a native bridge carries in a circle from those that clients publish.
 *
 * Nothing may be added to a message, so only its content can give it away. Clients may well repeat
 * themselves, so that alone is never enough: without a bridge between two sites, it is only a suspicion. */
#pragma once

#include "kbn/model/message.h"

typedef enum { KBN_TAKEN, KBN_DELIVERED } kbn_direction;
typedef enum { KBN_GENUINE, KBN_SUSPECT, KBN_ECHO } kbn_echo_verdict;

typedef struct kbn_sighting kbn_sighting;
/* Zeroed means empty. */
typedef struct {
    kbn_sighting *sightings;
} kbn_echo_guard;

uint64_t kbn_fingerprint(const kbn_message *message);
kbn_echo_verdict kbn_echo_guard_check(kbn_echo_guard *guard, uint64_t fingerprint, kbn_direction direction,
                                      bool bridged, int64_t now_ms);
/* The site that this message lately came from first, which is `origin` if it is new. */
uint32_t kbn_echo_guard_first_origin(kbn_echo_guard *guard, uint64_t fingerprint, uint32_t origin,
                                     int64_t now_ms);
void kbn_echo_guard_free(kbn_echo_guard *guard);
