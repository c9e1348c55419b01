/* deliveries.h: the delivery queue. It gives the messages of whole batches to this site's broker, in order,
 * and follows each until the broker has acknowledged or refused it. */
#pragma once

#include "kbn/router/mesh/extension.h"
#include "loop_guard.h"
#include "retained.h"

typedef struct kbn_deliveries kbn_deliveries;

/* Where a batch has come from. */
typedef struct {
    const kbn_site *origin;
    uint64_t incarnation; /* of the receive window */
    uint64_t end;         /* in the origin's log; 0 for a batch that is made here and needs no ack */
    uint32_t slot;        /* this site's, in the batch's masks */
    uint64_t age_ms;      /* how long it has waited so far */
} kbn_batch_source;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_retained_store *retained;
    kbn_loop_guard *loop_guard;
    kbn_broker_adapter broker;
    const kbn_core_hooks *hooks;
    const kbn_core_extension *extension;
    /* Called for each batch that has an `end`, once the broker has answered for all of its messages. */
    void (*batch_done)(void *context, const kbn_batch_source *source, size_t bytes);
    void *batch_done_context;
} kbn_deliveries_options;

KBN_NONNULL kbn_deliveries *kbn_deliveries_new(kbn_deliveries_options options);
void kbn_deliveries_free(kbn_deliveries *queue);

/* Takes over `batch`, and leaves it empty. All of its entries must be for this site. */
void kbn_deliveries_add(kbn_deliveries *queue, kbn_batch_source source, kbn_buffer *batch);
/* Copies a message of the extension's own, which may be under kbn/. */
void kbn_deliveries_add_own(kbn_deliveries *queue, const kbn_message *message);
/* Whether no further batch should be added. The extension's messages are counted apart. */
bool kbn_deliveries_is_full(const kbn_deliveries *queue);
size_t kbn_deliveries_own_bytes(const kbn_deliveries *queue);
bool kbn_deliveries_is_empty(const kbn_deliveries *queue);

/* Gives the broker as many messages as it has room for. */
void kbn_deliveries_step(kbn_deliveries *queue);
/* Begins no further batch. Returns whether those that were begun are finished, or cannot be. */
bool kbn_deliveries_finish(kbn_deliveries *queue);

/* These pass on the adapter's events. */
void kbn_deliveries_set_connected(kbn_deliveries *queue, bool connected);
bool kbn_deliveries_is_connected(const kbn_deliveries *queue);
void kbn_deliveries_take_result(kbn_deliveries *queue, kbn_delivery_id id, kbn_delivery_result result,
                                const char *reason);
