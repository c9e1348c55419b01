/* deliveries.h: the delivery queue. It takes batches from the arrivals, gives their messages to this site's
 * broker in order, and follows each until the broker has acknowledged or refused it. */
#pragma once

#include "admission.h"
#include "loop_guard.h"
#include "receive_windows.h"
#include "retained.h"
#include "transactions.h"

typedef struct kbn_deliveries kbn_deliveries;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_router_journal *journal;
    const kbn_log_identity *identity;
    kbn_arrivals *arrivals;
    kbn_receive_windows *windows; /* They are told when the broker has answered for all of a batch. */
    kbn_transactions *transactions;
    kbn_retained_store *retained;
    kbn_loop_guard *loop_guard;
    kbn_broker_adapter broker;
    const kbn_core_hooks *hooks;
    kbn_admission *admission;
} kbn_deliveries_options;

KBN_NONNULL kbn_deliveries *kbn_deliveries_new(kbn_deliveries_options options);
void kbn_deliveries_free(kbn_deliveries *queue);

/* Copies a retained value that the broker must get again. */
void kbn_deliveries_add_retained(kbn_deliveries *queue, const kbn_batch_item *value);
/* Copies a message of the extension's own, which may be under kbn/. */
void kbn_deliveries_add_own(kbn_deliveries *queue, const kbn_message *message);
/* These two are kbn_core_resend() and kbn_core_latest_resend(). */
void kbn_deliveries_resend(kbn_deliveries *queue, const kbn_message *message);
KBN_NONNULL const kbn_resend *kbn_deliveries_latest_resend(const kbn_deliveries *queue);
/* How many bytes the broker has yet to acknowledge: of the extension's messages, and of all others. */
size_t kbn_deliveries_own_bytes(const kbn_deliveries *queue);
size_t kbn_deliveries_bytes(const kbn_deliveries *queue);

/* Gives the broker as many messages as it has room for. */
void kbn_deliveries_step(kbn_deliveries *queue);
/* Begins no further batch. Returns whether those that were begun are finished, or cannot be. */
bool kbn_deliveries_finish(kbn_deliveries *queue);

/* These pass on the adapter's events `up`, `down`, `delivered` and `committed`. */
void kbn_deliveries_connected(kbn_deliveries *queue, kbn_broker_caps caps);
void kbn_deliveries_disconnected(kbn_deliveries *queue);
void kbn_deliveries_take_result(kbn_deliveries *queue, kbn_delivery_id id, kbn_delivery_result result,
                                const char *reason);
void kbn_deliveries_take_committed(kbn_deliveries *queue, uint32_t handle);
bool kbn_deliveries_is_connected(const kbn_deliveries *queue);
