/* transactions.h: gives each message of the highest QoS to the broker exactly once, through any crash.
 *
 * The message goes in two steps, and the journal is synced before each. First the journal ties the message to
 * a handle, and it is published under that; the broker takes it once however often this is repeated. Then the
 * journal says that it is committed, and the broker is told to pass it on; from then on it is never published
 * again. After a crash the origin sends its batch again, and each message finds how far it had come. */
#pragma once

#include "arrivals.h"
#include "journal.h"

/* Which message a transaction is for. It is the same after a restart. */
typedef struct {
    uint64_t origin;                    /* the site's index */
    uint64_t traffic, incarnation, end; /* as in kbn_batch_source */
    uint64_t entry; /* its number in the batch, mixed with any topic that it has been given here */
} kbn_transaction_key;

/* States are stored by number. */
typedef enum {
    KBN_TRANSACTION_OPEN,
    KBN_TRANSACTION_COMMITTED,
    KBN_TRANSACTION_COMPLETE
} kbn_transaction_state;

typedef struct {
    kbn_transaction_key key;
    uint32_t handle;
    kbn_transaction_state state;
    uint64_t ticket;          /* for the journal's record of that state */
    bool published;           /* The broker may hold its message. */
    bool commit_may_be_sent;  /* on any connection, also before a restart */
    bool commit_sent;         /* on the present connection */
    bool in_queue;            /* The delivery queue has its message, and moves it on. */
    kbn_delivery_id delivery; /* It is set while that is so. */
} kbn_transaction;

typedef struct kbn_transactions kbn_transactions;

KBN_NONNULL kbn_transactions *kbn_transactions_new(kbn_router_context *context, kbn_sites *sites,
                                                   kbn_router_journal *journal, kbn_broker_adapter broker);
void kbn_transactions_free(kbn_transactions *all);

/* Returns the message's transaction from before a restart, or else opens one. It is `in_queue` until the
 * caller clears that. */
KBN_NONNULL kbn_transaction *kbn_transactions_claim(kbn_transactions *all, kbn_transaction_key key,
                                                    kbn_delivery_id delivery);
/* Journals the new state. */
void kbn_transactions_set_state(kbn_transactions *all, kbn_transaction *transaction,
                                kbn_transaction_state state);
/* Whether its state is on disk, so that the broker may be told the next step. */
bool kbn_transactions_is_synced(const kbn_transactions *all, const kbn_transaction *transaction);
/* Tells the broker to commit. The transaction must be committed on disk. */
void kbn_transactions_send_commit(kbn_transactions *all, kbn_transaction *transaction);
/* Returns the transaction that is not complete and has this handle, or NULL. */
kbn_transaction *kbn_transactions_find(const kbn_transactions *all, uint32_t handle);

/* The connection has ended, so each commit must be sent again. */
void kbn_transactions_disconnected(kbn_transactions *all);
/* Returns whether a batch is delivered, or will never come again. */
typedef bool kbn_batch_is_past(void *context, const kbn_batch_source *source);
/* While the broker is connected: finishes the transactions whose message is not in the queue, and forgets
 * those of batches that are past. */
void kbn_transactions_step(kbn_transactions *all, kbn_batch_is_past *is_past, void *context);

void kbn_transactions_save_all(kbn_transactions *all);
void kbn_transactions_load(kbn_transactions *all, kbn_cursor record);
