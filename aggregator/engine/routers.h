/* routers.h: keeps each broker's kbn_router_record up to date. kbn_engine_ingest_router_status() is here too.
 */
#pragma once

#include "kbn/aggregator/routers.h"

/* Restores the stored records, adds one wherever a router is expected, and flags the routers whose mesh file
 * or ontology differs from the others'. It runs no rule. */
void kbn_routers_compare(kbn_engine *engine, kbn_instant now);
/* Marks the broker's router absent if its status is overdue, and lets its old errors lapse. */
void kbn_router_tick(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
/* Drops the broker's record, from the store too. */
void kbn_router_forget(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
