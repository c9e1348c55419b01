#include "store/journal.h"

#include <string.h>

int64_t kbn_chain_extend(kbn_store *store, const char *broker, int64_t row, kbn_chain **chain) {
    *chain = kbn_table_get_text(&store->chains, broker);
    if (!*chain) {
        size_t size = strlen(broker) + 1;
        *chain = kbn_alloc(1, sizeof **chain + size);
        memcpy((*chain)->broker, broker, size);
        pthread_mutex_lock(&store->chains_lock);
        kbn_table_put_text(&store->chains, broker, *chain);
        pthread_mutex_unlock(&store->chains_lock);
    }
    int64_t previous = (*chain)->written;
    (*chain)->written = row;
    return previous;
}

int64_t kbn_chain_newest(kbn_store *store, const char *broker) {
    pthread_mutex_lock(&store->chains_lock);
    const kbn_chain *chain = kbn_table_get_text(&store->chains, broker);
    int64_t row = chain ? chain->stored : 0;
    pthread_mutex_unlock(&store->chains_lock);
    return row;
}

void kbn_store_count_report(kbn_store *store, const kbn_report_record *record, size_t bytes, bool unsealed) {
    kbn_history_reach *reach = &store->status.reach;
    store->journal_since_wall_ms = KBN_MIN(store->journal_since_wall_ms, record->sample_wall_ms);
    reach->samples_since_wall_ms = KBN_MIN(reach->samples_since_wall_ms, record->sample_wall_ms);
    reach->since_wall_ms = KBN_MIN(reach->since_wall_ms, record->sample_wall_ms);
    if (unsealed) {
        store->status.unsealed_bytes += (int64_t)bytes;
        store->status.unsealed_samples += (int64_t)record->report.link_count;
    }
}

int64_t kbn_journal_sealed_row(kbn_db *db, const char *broker) {
    bool passed =
        kbn_db_number(db, 0, "SELECT value >= ? FROM facts WHERE name = 'sealing_broker'", "t", broker);
    return kbn_db_fact(db, passed ? KBN_FACT_SEALING : KBN_FACT_SEALED);
}

static void visit_service(const kbn_report_record *record, kbn_sample_visitor *visit, void *context) {
    static const kbn_link_state states[KBN_SERVICE_STATE_COUNT] = {[KBN_SERVICE_UNKNOWN] = KBN_LINK_UNKNOWN,
                                                                   [KBN_SERVICE_UP] = KBN_LINK_UP,
                                                                   [KBN_SERVICE_DOWN] = KBN_LINK_DOWN};
    const kbn_service *service = record->report.service;
    kbn_link_key key = kbn_broker_series_key(record->report.broker);
    kbn_custom_value values[KBN_MAX_SERVICE_VALUES];
    kbn_link_report sample = {.to = key.to, .state = states[service->state], .values.custom = values};
    sample.values.custom_count = (uint32_t)kbn_service_list(service, values);
    visit(context, &key, record->sample_wall_ms, &sample);
}

void kbn_report_record_visit(const kbn_report_record *record, kbn_sample_visitor *visit, void *context) {
    if (record->report.service)
        visit_service(record, visit, context);
    for (size_t i = 0; i < record->report.link_count; i++) {
        kbn_link_key key = kbn_link_report_key(&record->report, &record->report.links[i]);
        visit(context, &key, record->sample_wall_ms, &record->report.links[i]);
    }
}

typedef struct {
    int64_t wall_ms, row;
} timed_row;

static int by_time(const void *left, const void *right) {
    const timed_row *a = left, *b = right;
    return a->wall_ms != b->wall_ms ? KBN_ORDER(a->wall_ms, b->wall_ms) : KBN_ORDER(a->row, b->row);
}

/* Reads a report, which is good until the next call. Returns the previous row of its chain, or 0. */
static int64_t read_report(kbn_db *db, int64_t row, kbn_arena *arena, kbn_report_record *record) {
    sqlite3_stmt *entry = kbn_db_query(db, "SELECT previous, data FROM journal WHERE row = ?", "i", row);
    if (!kbn_db_row(db, entry) || !kbn_report_record_decode(kbn_db_bytes(entry, 1), arena, record) ||
        record->sample_wall_ms < 0) {
        kbn_db_damaged(db, "its journal cannot be read");
        return 0;
    }
    int64_t previous = sqlite3_column_int64(entry, 0);
    return previous < row ? previous : 0;
}

void kbn_journal_walk(kbn_db *db, const char *broker, int64_t newest, int64_t last, kbn_report_visitor *visit,
                      void *context) {
    KBN_ARRAY(timed_row) rows = {0};
    kbn_report_record record = {0};
    for (int64_t row = newest, sealed = kbn_journal_sealed_row(db, broker), previous; row > sealed;
         row = previous) {
        previous = read_report(db, row, NULL, &record);
        if (row <= last)
            KBN_APPEND(rows, (timed_row){.wall_ms = record.sample_wall_ms, .row = row});
    }
    KBN_SORT(rows, by_time);
    KBN_EACH (each, rows) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        read_report(db, each->row, &arena, &record);
        if (db->failed)
            break;
        visit(context, &record);
    }
    free(rows.items);
}
