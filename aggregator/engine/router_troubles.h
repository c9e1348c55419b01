/* router_troubles.h: which troubles a router has at present, and the cause of each.
 * A gauge's trouble lasts while it is above 0, and a counter's for KBN_ROUTER_TROUBLE_MS after it rose. */
#pragma once

#include <jansson.h>

#include "kbn/aggregator/routers.h"

/* Compares a new status with the record, which must still hold the one before. */
void kbn_router_troubles_take(kbn_router_record *router, const kbn_router_status *status, int64_t now_ms);
/* Ends the troubles whose time is over, and returns whether there were any. */
bool kbn_router_troubles_lapse(kbn_router_record *router, int64_t now_ms);

/* These add to, and read from, the object that is stored for the router. */
void kbn_router_troubles_save(const kbn_router_record *router, json_t *stored);
void kbn_router_troubles_restore(kbn_router_record *router, json_t *stored, int64_t now_ms);

/* Returns whether the status is of another run than the last one that was taken. */
bool kbn_router_has_restarted(const kbn_router_record *router, const kbn_router_status *status);
