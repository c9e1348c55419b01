/* query.h: answers a question about availability from the store.
 *
 * The modules of this folder call only those that come later in this list:
 *
 *   query, site_reader       read the store, on a worker thread
 *   figures, cut_off         from timelines to an answer
 *   rollup_builder, rollup   what the store keeps, and makes as it seals
 *   runs, histogram
 */
#pragma once

#include "kbn/aggregator/availability.h"
#include "store/store.h"

/* This is kbn_aggregator_read_availability(). */
bool kbn_availability_read(kbn_store *store, const kbn_availability_snapshot *snapshot,
                           const kbn_grant *grant, const kbn_availability_query *query,
                           kbn_availability *availability, kbn_error *err);
