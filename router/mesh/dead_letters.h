/* dead_letters.h: the one way out for a message that can never be forwarded or delivered. */
#pragma once

#include "kbn/router/mesh/core.h"
#include "kbn/router/mesh/sites.h"

/* Counts and reports the message, and gives it to the hook `dead_letter`. */
static inline void kbn_dead_letter(kbn_router_context *context, const kbn_core_hooks *hooks,
                                   const kbn_message *message, const kbn_site *origin, const char *reason) {
    kbn_router_report(context, KBN_ROUTER_REFUSED, 1, "a message from %s on %.80s was set aside: %s",
                      origin->name, message->topic, reason);
    hooks->dead_letter(hooks->context, message, origin->name, reason);
}
