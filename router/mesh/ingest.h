/* ingest.h: takes messages from this site's broker, chooses the sites that each is for, and gathers them
 * into batches for the log. All that follows sees only those sites, and no topics. */
#pragma once

#include "backlog.h"
#include "flow_counts.h"
#include "interest.h"
#include "loop_guard.h"
#include "retained.h"

typedef struct kbn_ingest kbn_ingest;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_interest *interest;
    kbn_new_flows *new_flows;
    kbn_flow_counts *counts;
    kbn_retained_store *retained;
    kbn_loop_guard *loop_guard;
    const kbn_message_log *log;
    kbn_receipts *receipts;
    kbn_backlog *backlog;
    const kbn_core_hooks *hooks;
    const kbn_core_extension *extension;
} kbn_ingest_options;

KBN_NONNULL kbn_ingest *kbn_ingest_new(kbn_ingest_options options);
void kbn_ingest_free(kbn_ingest *ingest);

/* Adds a client's message to the open batch, unless no site wants it or the log has it already. */
void kbn_ingest_take(kbn_ingest *ingest, const kbn_message *message, kbn_broker_arrival arrival);
/* Stores a retained value or deletion that a scan has found, and adds it for the sites that want it. */
void kbn_ingest_take_found(kbn_ingest *ingest, const kbn_message *value);
/* Adds a retained value that nobody has just published. No subscription sees it. Flows must take it to all of
 * `destinations`, which are in the order of kbn_interest_find_sites(). */
void kbn_ingest_add_repair(kbn_ingest *ingest, const kbn_batch_item *value,
                           const kbn_site_list *destinations);
/* Appends the open batch to the log. */
void kbn_ingest_flush(kbn_ingest *ingest);

/* In watch-only mode: returns how many messages the site would have got since the last call. */
int64_t kbn_ingest_reset_watched(kbn_ingest *ingest, const kbn_site *site);
