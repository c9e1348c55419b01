#include "stores.h"

#include "testing.h"

const kbn_store_retention usual_retention = {
    .keep_samples_ms = 7 * DAY_MS, .keep_summaries_ms = 90 * DAY_MS, .max_bytes = INT64_C(10000000000)};

static bool accept_any(void *context, kbn_record_kind kind, kbn_cursor content) {
    (void)context, (void)kind, (void)content;
    return true;
}

kbn_store *open_store(const char *folder) {
    kbn_error err;
    kbn_store *store = kbn_store_open(folder, &err);
    if (!store || !kbn_store_replay(store, accept_any, NULL, &err))
        fail_with("%s", err.text);
    return store;
}

void write_out(kbn_store *store, kbn_store_batch *commit, bool seal) {
    kbn_error err;
    commit->seal = seal;
    kbn_buffer_add_text(&commit->checkpoint, seal ? "state" : "");
    if (!kbn_store_commit(store, commit, &err))
        fail_with("%s", err.text);
    kbn_buffer_free(&commit->records);
    kbn_buffer_free(&commit->checkpoint);
}

bool maintain_once(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms) {
    bool more;
    kbn_error err;
    if (!kbn_store_maintain(store, retention, wall_ms, 0, false, &more, &err))
        fail_with("%s", err.text);
    return more;
}

void maintain(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms) {
    while (maintain_once(store, retention, wall_ms))
        continue;
}

void add_to_commit(kbn_store_batch *commit, int64_t wall_ms, const kbn_report *report) {
    KBN_AUTO_BUFFER record = {0};
    kbn_report_record_encode(&(kbn_report_record){.sample_wall_ms = wall_ms, .report = *report}, &record);
    kbn_record_append(&commit->records, KBN_RECORD_REPORT, &record);
}
