/* uplink.h: passes a domain's reports on to each of its parents, through a spool for each.
 * They keep their `run` and `seq`, so a parent counts each once, however many aggregators pass it on. */
#pragma once

#include "cluster/contact.h"

typedef struct kbn_uplink kbn_uplink;
typedef struct kbn_uplink_sync kbn_uplink_sync;

/* Returns an uplink without parents, which keeps its spools in `folder` and borrows `contacts`. */
KBN_NONNULL kbn_uplink *kbn_uplink_open(uv_loop_t *loop, const char *folder, kbn_contacts *contacts);
/* Sets the parents. With a NULL token there are none. A failure leaves out those whose spools cannot be
 * opened. */
bool kbn_uplink_configure(kbn_uplink *uplink, const kbn_aggregator_settings *settings, const char *token,
                          kbn_error *err);
void kbn_uplink_close(kbn_uplink *uplink); /* Accepts NULL. */

/* Spools each report among the engine's records for every parent. */
void kbn_uplink_forward(kbn_uplink *uplink, kbn_cursor records);
/* Syncs the spools in three steps, of which any thread may call the second. The third frees the sync, also
 * after the uplink has closed. The first returns NULL if there is nothing to do, which the others accept. */
kbn_uplink_sync *kbn_uplink_begin_sync(kbn_uplink *uplink);
void kbn_uplink_run_sync(kbn_uplink_sync *sync);
void kbn_uplink_end_sync(kbn_uplink_sync *sync);
/* Sends what is due, and returns the time of the next poll. */
int64_t kbn_uplink_poll(kbn_uplink *uplink, kbn_instant now);
