/* dead_letters.h: the one way out for a message that can never be forwarded or delivered. */
#pragma once

#include "kbn/router/mesh/core.h"

/* Counts and reports the message, and gives it to the hook `dead_letter`. */
static inline void kbn_dead_letter(kbn_router_context *context, const kbn_core_hooks *hooks,
                                   kbn_refusal refusal) {
    kbn_router_report(context, KBN_ROUTER_REFUSED, 1, "a message from %s on %.80s was set aside: %s",
                      refusal.origin, refusal.message->topic, refusal.reason);
    hooks->dead_letter(hooks->context, &refusal);
}
