#include "transactions.h"

#include <assert.h>

enum { SWEEP_GAP_MS = 100 };

struct kbn_transactions {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_broker_adapter broker;
    kbn_table by_key;    /* in the order in which they were opened */
    kbn_table by_handle; /* only those that are not complete */
    uint32_t last_handle;
    int64_t next_sweep_ms;
};

kbn_transactions *kbn_transactions_new(kbn_router_context *context, kbn_sites *sites,
                                       kbn_router_journal *journal, kbn_broker_adapter broker) {
    kbn_transactions *all = kbn_alloc(1, sizeof *all);
    /* If the journal is lost, the broker may still hold messages under the handles of the last run. */
    *all = (kbn_transactions){.context = context,
                              .sites = sites,
                              .journal = journal,
                              .broker = broker,
                              .last_handle =
                                  (uint32_t)kbn_random_below(&context->random, KBN_MAX_TRANSACTION_HANDLE)};
    return all;
}

void kbn_transactions_free(kbn_transactions *all) {
    kbn_table_clear(&all->by_handle, NULL);
    kbn_table_clear(&all->by_key, free);
    free(all);
}

kbn_transaction *kbn_transactions_find(const kbn_transactions *all, uint32_t handle) {
    return kbn_table_get(&all->by_handle, &handle, sizeof handle);
}

static void save(const kbn_transactions *all, const kbn_transaction *transaction) {
    kbn_buffer *out = kbn_router_journal_begin(all->journal, KBN_JOURNAL_TRANSACTION);
    kbn_put_string(out, all->sites->all.items[transaction->key.origin]->name);
    kbn_put_uint(out, transaction->key.traffic);
    kbn_put_uint(out, transaction->key.incarnation);
    kbn_put_uint(out, transaction->key.end);
    kbn_put_uint(out, transaction->key.entry);
    kbn_put_uint(out, transaction->handle);
    kbn_put_uint(out, transaction->state);
    kbn_router_journal_end(all->journal);
}

static void apply_state(kbn_transactions *all, kbn_transaction *transaction, kbn_transaction_state state) {
    transaction->state = state;
    if (state != KBN_TRANSACTION_COMPLETE)
        kbn_table_put(&all->by_handle, &transaction->handle, sizeof transaction->handle, transaction);
    else if (kbn_transactions_find(all, transaction->handle) == transaction)
        kbn_table_remove(&all->by_handle, &transaction->handle, sizeof transaction->handle);
}

void kbn_transactions_set_state(kbn_transactions *all, kbn_transaction *transaction,
                                kbn_transaction_state state) {
    assert(transaction->state != KBN_TRANSACTION_COMPLETE);
    apply_state(all, transaction, state);
    save(all, transaction);
    /* The handle is used again only after a later record, so the end of a transaction needs no sync of its
     * own. */
    if (state != KBN_TRANSACTION_COMPLETE) {
        transaction->ticket = kbn_router_journal_request_sync(all->journal);
        kbn_router_wake_now(all->context);
    }
}

static kbn_transaction *add(kbn_transactions *all, kbn_transaction_key key, uint32_t handle) {
    kbn_transaction *transaction = kbn_alloc(1, sizeof *transaction);
    *transaction = (kbn_transaction){.key = key, .handle = handle};
    kbn_table_put(&all->by_key, &transaction->key, sizeof key, transaction);
    return transaction;
}

/* At most one delivery queue of handles is open, and one more for each crash before those are finished. */
static uint32_t free_handle(kbn_transactions *all) {
    assert(kbn_table_count(&all->by_handle) < KBN_MAX_TRANSACTION_HANDLE);
    do
        all->last_handle = all->last_handle % KBN_MAX_TRANSACTION_HANDLE + 1;
    while (kbn_transactions_find(all, all->last_handle));
    return all->last_handle;
}

kbn_transaction *kbn_transactions_claim(kbn_transactions *all, kbn_transaction_key key,
                                        kbn_delivery_id delivery) {
    kbn_transaction *transaction = kbn_table_get(&all->by_key, &key, sizeof key);
    if (!transaction) {
        transaction = add(all, key, free_handle(all));
        kbn_transactions_set_state(all, transaction, KBN_TRANSACTION_OPEN);
    }
    assert(!transaction->in_queue);
    transaction->in_queue = true;
    transaction->delivery = delivery;
    return transaction;
}

bool kbn_transactions_is_synced(const kbn_transactions *all, const kbn_transaction *transaction) {
    return kbn_router_journal_is_synced(all->journal, transaction->ticket);
}

void kbn_transactions_send_commit(kbn_transactions *all, kbn_transaction *transaction) {
    assert(transaction->state == KBN_TRANSACTION_COMMITTED && kbn_transactions_is_synced(all, transaction));
    transaction->commit_sent = transaction->commit_may_be_sent = true;
    all->broker.ops->commit(all->broker.self, transaction->handle);
}

void kbn_transactions_disconnected(kbn_transactions *all) {
    KBN_TABLE_EACH (kbn_transaction, transaction, all->by_handle)
        transaction->commit_sent = false;
    all->next_sweep_ms = 0;
}

void kbn_transactions_step(kbn_transactions *all, kbn_batch_is_past *is_past, void *context) {
    if (!kbn_table_count(&all->by_key) || !kbn_router_is_due(all->context, all->next_sweep_ms))
        return;
    all->next_sweep_ms = all->context->now.steady_ms + SWEEP_GAP_MS;
    KBN_TABLE_EACH (kbn_transaction, transaction, all->by_key) {
        if (transaction->in_queue)
            continue;
        kbn_batch_source source = {.origin = all->sites->all.items[transaction->key.origin],
                                   .traffic = (kbn_traffic_class)transaction->key.traffic,
                                   .incarnation = transaction->key.incarnation,
                                   .end = transaction->key.end};
        bool is_over = !source.end || is_past(context, &source);
        /* A message that will not come again may still take up room at the broker, which cannot be told to
         * drop it. */
        if (transaction->state == KBN_TRANSACTION_OPEN && is_over)
            kbn_transactions_set_state(all, transaction, KBN_TRANSACTION_COMMITTED);
        else if (transaction->state == KBN_TRANSACTION_COMMITTED && !transaction->commit_sent &&
                 kbn_transactions_is_synced(all, transaction))
            kbn_transactions_send_commit(all, transaction);
        else if (transaction->state == KBN_TRANSACTION_COMPLETE && is_over)
            free(kbn_table_remove(&all->by_key, &transaction->key, sizeof transaction->key));
    }
}

void kbn_transactions_save_all(kbn_transactions *all) {
    KBN_TABLE_EACH (kbn_transaction, transaction, all->by_key)
        save(all, transaction);
}

void kbn_transactions_load(kbn_transactions *all, kbn_cursor in) {
    const kbn_site *origin = kbn_sites_add(all->sites, kbn_get_text(&in));
    kbn_transaction_key key = {.origin = origin ? origin->index : 0,
                               .traffic = kbn_get_below(&in, KBN_CLASS_COUNT)};
    key.incarnation = kbn_get_uint(&in);
    key.end = kbn_get_uint(&in);
    key.entry = kbn_get_uint(&in);
    uint32_t handle = kbn_get_below(&in, KBN_MAX_TRANSACTION_HANDLE + 1);
    kbn_transaction_state state = kbn_get_below(&in, KBN_TRANSACTION_COMPLETE + 1);
    if (!origin || !handle || in.failed)
        return;
    kbn_transaction *transaction = kbn_table_get(&all->by_key, &key, sizeof key);
    if (!transaction)
        transaction = add(all, key, handle);
    /* If damage has taken the record of an earlier transaction's end, the reuse of its handle still shows it.
     */
    kbn_transaction *earlier = kbn_transactions_find(all, handle);
    if (earlier && earlier != transaction && state != KBN_TRANSACTION_COMPLETE)
        apply_state(all, earlier, KBN_TRANSACTION_COMPLETE);
    apply_state(all, transaction, KBN_TRANSACTION_COMPLETE);
    transaction->handle = handle;
    transaction->published = true;
    transaction->commit_may_be_sent = state != KBN_TRANSACTION_OPEN;
    apply_state(all, transaction, state);
    /* A record that was read may not be on disk yet, if the last run was killed before its sync. */
    transaction->ticket = kbn_router_journal_request_sync(all->journal);
}
