/* loop_guard.h: tells messages that a broker's own bridge carries in a loop from those that clients publish.
 *
 * Nothing may be added to a message, so only its content can give it away. Clients may well repeat
 * themselves, so content alone is never enough. Where a bridge joins this site to another and a message keeps
 * coming back quickly, the guard makes a trial: it holds back what this site sends for a moment. A client
 * goes on publishing meanwhile, but a loop stands still, and resumes at once. Only after two such trials is
 * anything dropped. */
#pragma once

#include "kbn/router/broker.h"
#include "kbn/router/mesh/context.h"

typedef enum { KBN_FROM_BROKER, KBN_TO_BROKER } kbn_loop_direction;
typedef struct kbn_loop_guard kbn_loop_guard;

KBN_NONNULL kbn_loop_guard *kbn_loop_guard_new(kbn_router_context *context);
void kbn_loop_guard_free(kbn_loop_guard *guard);
/* Sets whether a bridge joins this site to another, and the longest round trip to any site. */
void kbn_loop_guard_set_bridged(kbn_loop_guard *guard, bool bridged);
void kbn_loop_guard_set_rtt(kbn_loop_guard *guard, int64_t rtt_ms);

/* Notes that the message passes. Returns whether it is looping, and must be dropped. It reports a loop, and
 * also a storm that looks like one where no bridge is known. */
bool kbn_loop_guard_check(kbn_loop_guard *guard, const kbn_message *message, kbn_loop_direction direction);
/* Whether a trial is under way, so that this site must send no batch. */
bool kbn_loop_guard_holds_back(kbn_loop_guard *guard);
/* Notes that the message has come from the site with the index `origin`. Returns the index of the site from
 * which it came first in the last two seconds. */
uint32_t kbn_loop_guard_first_origin(kbn_loop_guard *guard, const kbn_message *message, uint32_t origin);
