/* receipts.h: takes each message of the highest QoS from the broker exactly once.
 *
 * The broker sends such a message again, under the same handle, until it knows that the router has it. So the
 * handle goes into the log as a receipt, in the record of its message, and a repeat is known after any crash.
 * The broker releases handles in order, and reuses one only when the journal says that it is released. */
#pragma once

#include "journal.h"
#include "message_log.h"

typedef struct kbn_receipts kbn_receipts;

KBN_NONNULL kbn_receipts *kbn_receipts_new(kbn_router_context *context, kbn_router_journal *journal);
void kbn_receipts_free(kbn_receipts *receipts);

/* Whether the log has this message already. */
bool kbn_receipts_has(const kbn_receipts *receipts, uint32_t handle, const kbn_message *message);
/* Opens a receipt, and appends it to `out`, for a record that will start at or after `position`. */
void kbn_receipts_open(kbn_receipts *receipts, uint32_t handle, const kbn_message *message, uint64_t position,
                       kbn_buffer *out);
/* Closes the receipt with this handle, and all before it. */
void kbn_receipts_release(kbn_receipts *receipts, uint32_t handle);
/* The broker has forgotten them all. */
void kbn_receipts_release_all(kbn_receipts *receipts);
/* Closes receipts that stay open for long while the broker is connected and has every ack. It has forgotten
 * them. */
void kbn_receipts_expire(kbn_receipts *receipts, bool broker_is_current);
/* The log must keep its records from this position on, or UINT64_MAX for none. */
uint64_t kbn_receipts_first_position(const kbn_receipts *receipts);

/* Appends how far the receipts are closed: with `always`, or else only if that has changed. */
void kbn_receipts_save(kbn_receipts *receipts, bool always);
void kbn_receipts_load(kbn_receipts *receipts, kbn_cursor record);
/* At the start, after the journal: takes the receipts of each record of the log in turn. */
void kbn_receipts_recover(kbn_receipts *receipts, const kbn_log_record *record);
