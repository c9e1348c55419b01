#include "history.h"

#include <stdio.h>

#include "uncut.h"

static void drop_hidden_columns(const kbn_grant *grant, kbn_series *series) {
    KBN_AUTO(kbn_series_free) kbn_series hidden = {.summarised = series->summarised};
    size_t kept = 0;
    KBN_EACH (column, series->columns) {
        if (kbn_sees_metric(grant, column->name))
            series->columns.items[kept++] = *column;
        else
            KBN_APPEND(hidden.columns, *column);
    }
    series->columns.count = kept;
}

static void copy_former_name(const kbn_reader *reader, const char *name, char former[KBN_MAX_NAME + 1]) {
    const kbn_mesh_broker *broker = name ? kbn_mesh_find_broker(engine_of(reader)->mesh, name, NULL) : NULL;
    snprintf(former, KBN_MAX_NAME + 1, "%s", broker && broker->formerly ? broker->formerly : "");
}

void kbn_reader_add_former_names(const kbn_reader *reader, kbn_history_query *query) {
    copy_former_name(reader, query->link.from, query->former_from);
    copy_former_name(reader, query->link.to, query->former_to);
}

static bool fail_no_history(const kbn_history_query *query, kbn_error *err) {
    if (query->with_broker)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no history of a broker \"%s\"",
                           query->link.from);
    return kbn_fail_no_link(&query->link, err);
}

bool kbn_reader_check_history(const kbn_reader *reader, const kbn_history_query *query, kbn_error *err) {
    return kbn_sees_broker(reader->grant, query->link.from) || fail_no_history(query, err);
}

bool kbn_reader_read_history(const kbn_reader *reader, const kbn_history_query *query, kbn_series *series,
                             kbn_error *err) {
    if (!kbn_reader_check_history(reader, query, err))
        return false;
    bool read = kbn_aggregator_read_history(reader->portal->aggregator, query, series, err);
    drop_hidden_columns(reader->grant, series);
    if (!read && err->fault == KBN_FAULT_MISSING)
        return fail_no_history(query, err);
    return read;
}

bool kbn_reader_read_histories(const kbn_reader *reader, const kbn_history_query *query, kbn_histories *past,
                               kbn_error *err) {
    if (!kbn_reader_check_history(reader, query, err))
        return false;
    bool read = kbn_aggregator_read_histories(reader->portal->aggregator, query, past, err);
    KBN_TABLE_EACH (kbn_link_history, link, past->links)
        drop_hidden_columns(reader->grant, &link->series);
    if (read && kbn_table_count(&past->links) == 0)
        return fail_no_history(query, err);
    return read;
}

kbn_availability_snapshot kbn_reader_snapshot_for_availability(const kbn_reader *reader) {
    return kbn_aggregator_snapshot_for_availability(reader->portal->aggregator);
}

bool kbn_reader_read_availability(const kbn_reader *reader, const kbn_availability_snapshot *snapshot,
                                  const kbn_availability_query *query, kbn_availability *availability,
                                  kbn_error *err) {
    return kbn_aggregator_read_availability(reader->portal->aggregator, snapshot, reader->grant, query,
                                            availability, err);
}

void kbn_reader_copy_history_labels(const kbn_reader *reader, kbn_history_labels *labels) {
    kbn_aggregator_copy_catalog(reader->portal->aggregator, &labels->bytes);
}

kbn_labels kbn_reader_history_labels_of(const kbn_reader *reader, kbn_history_labels *labels,
                                        const kbn_link_key *key) {
    if (!labels->is_decoded)
        kbn_catalog_decode(kbn_cursor_of(&labels->bytes), &labels->catalog);
    labels->is_decoded = true;
    return kbn_catalog_labels(&labels->catalog, reader->grant, key, &labels->arena);
}

void kbn_history_labels_free(kbn_history_labels *labels) {
    kbn_catalog_free(&labels->catalog);
    kbn_buffer_free(&labels->bytes);
    kbn_arena_free(&labels->arena);
}

static int64_t history_since_wall_ms(const kbn_reader *reader) {
    return kbn_aggregator_history_reach(reader->portal->aggregator).since_wall_ms;
}

void kbn_reader_describe_history_reach(const kbn_reader *reader, xmlNode *element) {
    int64_t since_wall_ms = history_since_wall_ms(reader);
    if (since_wall_ms != KBN_NEVER && kbn_sees_all_brokers(reader->grant))
        kbn_set_time(element, "history_since", since_wall_ms);
}

bool kbn_reader_history_is_younger(const kbn_reader *reader, int64_t age_ms) {
    return history_since_wall_ms(reader) > kbn_wall_ms() - age_ms;
}
