/* echoes.h: tells messages that a native bridge carries in a circle from those that clients publish.
 *
 * Nothing may be added to a message, so only its content can give it away. Clients may well repeat
 * themselves, so that alone is never enough: there must be a bridge between two sites, or a storm. */
#pragma once

#include "kbn/model/message.h"

typedef enum { KBN_TAKEN, KBN_DELIVERED } kbn_direction;

typedef struct kbn_sighting kbn_sighting;
/* Zeroed means empty. */
typedef struct {
    kbn_sighting *sightings;
    int64_t storm_until_ms;
} kbn_echo_guard;

uint64_t kbn_fingerprint(const kbn_message *message);
/* Notes a message, and returns whether to drop it. */
bool kbn_echo_guard_check(kbn_echo_guard *guard, uint64_t fingerprint, kbn_direction direction, bool bridged,
                          int64_t now_ms);
void kbn_echo_guard_free(kbn_echo_guard *guard);
