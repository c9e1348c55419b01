/* ingest.h: takes messages from this site's broker, chooses the sites that each is for, and gathers them
 * into batches for the log. All that follows sees only those sites, and no topics. */
#pragma once

#include "backlog.h"
#include "interest.h"

typedef struct kbn_ingest kbn_ingest;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    const kbn_interest *interest;
    kbn_retained_store *retained;
    kbn_loop_guard *loop_guard;
    const kbn_backlog *backlog;
    const kbn_core_hooks *hooks;
    const kbn_core_extension *extension;
} kbn_ingest_options;

KBN_NONNULL kbn_ingest *kbn_ingest_new(kbn_ingest_options options);
void kbn_ingest_free(kbn_ingest *ingest);

/* Adds the message to the open batch, unless no site wants it or it is no news. */
void kbn_ingest_take(kbn_ingest *ingest, const kbn_message *message, bool is_replay);
/* Adds a retained value that nobody has just published. No subscription sees it. */
void kbn_ingest_add_repair(kbn_ingest *ingest, const kbn_batch_item *value,
                           const kbn_site_list *destinations);
/* Appends the open batch to the log. After a failure it stays open. */
bool kbn_ingest_flush(kbn_ingest *ingest, kbn_error *err);

/* In watch-only mode: returns how many messages the site would have got since the last call. */
int64_t kbn_ingest_take_watched(kbn_ingest *ingest, const kbn_site *site);
