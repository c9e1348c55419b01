/* uplink.h: passes a domain's reports on to each of its parents, through a spool for each.
 * They keep their `run` and `seq`, so a parent counts each once, however many aggregators pass it on. */
#pragma once

#include "cluster/contact.h"

typedef struct kbn_uplink kbn_uplink;
typedef KBN_ARRAY(int) kbn_descriptors;

/* Keeps its spools in `folder`. */
KBN_NONNULL kbn_uplink *kbn_uplink_open(uv_loop_t *loop, const char *folder, kbn_contacts *contacts);
/* With a NULL token there are no parents. A failure leaves out the parents whose spools cannot be opened. */
bool kbn_uplink_configure(kbn_uplink *uplink, const kbn_aggregator_settings *settings, const char *token,
                          kbn_error *err);
void kbn_uplink_close(kbn_uplink *uplink); /* Accepts NULL. */

/* Takes the reports among the engine's records. */
void kbn_uplink_take(kbn_uplink *uplink, kbn_cursor records);
/* All that was taken is on disk once any thread has called fdatasync() on these. It closes them. */
void kbn_uplink_begin_sync(kbn_uplink *uplink, kbn_descriptors *descriptors);
/* Sends what is due. Returns when it next wants a look. */
int64_t kbn_uplink_poll(kbn_uplink *uplink, kbn_instant now);
