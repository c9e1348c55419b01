/* loop_guard.h: tells messages that a broker's own bridge carries in a loop from those that clients publish.
 *
 * Nothing may be added to a message, so only its content can give it away. Clients may well repeat
 * themselves, so content alone is never enough: without a bridge between two sites, a loop is only suspected.
 */
#pragma once

#include "kbn/router/broker.h"
#include "kbn/router/mesh/context.h"

typedef enum { KBN_FROM_BROKER, KBN_TO_BROKER } kbn_loop_direction;

typedef struct kbn_loop_entry kbn_loop_entry;
/* Zeroed means empty. */
typedef struct {
    bool bridged; /* Its owner sets whether a bridge joins this site to another. */
    kbn_loop_entry *entries;
} kbn_loop_guard;

/* Notes that the message passes. Returns whether it is looping, and must be dropped. It reports a loop, and
 * also one that it only suspects. */
bool kbn_loop_guard_check(kbn_loop_guard *guard, kbn_router_context *context, const kbn_message *message,
                          kbn_loop_direction direction);
/* Returns the index of the site from which the message has lately come first. That is `origin` if it is new.
 */
uint32_t kbn_loop_guard_first_origin(kbn_loop_guard *guard, const kbn_message *message, uint32_t origin,
                                     int64_t now_ms);
void kbn_loop_guard_free(kbn_loop_guard *guard);
