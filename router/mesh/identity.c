#include "identity.h"

#include <assert.h>
#include <string.h>

enum { JOURNAL_VERSION = 2, FIRST_WITH_RUNS = 2, MAX_RUNS = 1000, JOINING_MS = 60000 };
#define LONG_AGO_MS (-(INT64_C(1) << 48))

static uint64_t new_number(const kbn_log_identity *identity) {
    return 1 + kbn_random_below(&identity->context->random, UINT64_C(1) << 48);
}

void kbn_log_identity_save(const kbn_log_identity *identity) {
    kbn_buffer *out = kbn_router_journal_begin(identity->journal, KBN_JOURNAL_IDENTITY);
    kbn_put_uint(out, JOURNAL_VERSION);
    kbn_put_string(out, identity->site);
    kbn_put_uint(out, identity->state_id);
    kbn_put_uint(out, identity->has_joined);
    kbn_put_int(out, identity->promised_from_ms);
    KBN_EACH (run, identity->runs) {
        kbn_put_uint(out, run->epoch);
        kbn_put_uint(out, run->start);
    }
    kbn_router_journal_end(identity->journal);
}

bool kbn_log_identity_load(kbn_log_identity *identity, kbn_cursor in, kbn_error *err) {
    uint64_t version = kbn_get_uint(&in);
    if (version > JOURNAL_VERSION)
        return kbn_fail(err, "it was written by a newer release; run that, or use an empty folder");
    const char *name = kbn_get_text(&in);
    if (strcmp(name, identity->site) != 0)
        return kbn_fail(err, "it belongs to the router of \"%s\"; give each router its own folder", name);
    identity->state_id = kbn_get_uint(&in);
    identity->runs.count = 0;
    /* In version 1, one number was both the state id and the epoch of all runs, and a promise had no start.
     */
    if (version < FIRST_WITH_RUNS) {
        KBN_APPEND(identity->runs, (kbn_log_run){.epoch = identity->state_id});
        identity->has_joined = true;
        identity->promised_from_ms = LONG_AGO_MS;
        return true;
    }
    identity->has_joined = kbn_get_uint(&in);
    identity->promised_from_ms = kbn_get_int(&in);
    while (kbn_cursor_more(&in)) {
        kbn_log_run run = {.epoch = kbn_get_uint(&in)};
        run.start = kbn_get_uint(&in);
        KBN_APPEND(identity->runs, run);
    }
    return true;
}

void kbn_log_identity_begin_run(kbn_log_identity *identity, uint64_t log_end) {
    /* A log that has lost its end agrees with no earlier run beyond what is left. */
    KBN_EACH (run, identity->runs)
        run->start = KBN_MIN(run->start, log_end);
    if (identity->runs.count >= MAX_RUNS)
        KBN_REMOVE(identity->runs, 0);
    KBN_APPEND(identity->runs, (kbn_log_run){.epoch = new_number(identity), .start = log_end});
    identity->started_ms = kbn_router_age_clock_ms(identity->context);
    if (!identity->state_id)
        identity->state_id = new_number(identity);
    kbn_log_identity_save(identity);
    identity->ticket = kbn_router_journal_request_sync(identity->journal);
}

void kbn_log_identity_free(kbn_log_identity *identity) {
    free(identity->runs.items);
}

uint64_t kbn_log_identity_epoch(const kbn_log_identity *identity) {
    assert(identity->runs.count > 0);
    return identity->runs.items[identity->runs.count - 1].epoch;
}

bool kbn_log_identity_is_synced(const kbn_log_identity *identity) {
    return kbn_router_journal_is_synced(identity->journal, identity->ticket);
}

bool kbn_log_identity_shared_end(const kbn_log_identity *identity, uint64_t epoch, uint64_t *end) {
    for (size_t i = 0; i + 1 < identity->runs.count; i++) {
        if (identity->runs.items[i].epoch == epoch) {
            *end = identity->runs.items[i + 1].start;
            return true;
        }
    }
    return false;
}

void kbn_log_identity_review_joining(kbn_log_identity *identity, bool has_link) {
    const kbn_router_settings *settings = &identity->context->mesh->router;
    int64_t now_ms = kbn_router_age_clock_ms(identity->context), window_ms = settings->join_window_ms;
    if (settings->watch_only)
        identity->started_ms = now_ms;
    if (identity->has_joined || settings->watch_only || !has_link)
        return;
    identity->has_joined = true;
    /* An operator controls when a router starts, and not how soon it has a link. */
    identity->promised_from_ms =
        KBN_MAX(identity->started_ms - window_ms, now_ms - KBN_MAX(window_ms, JOINING_MS));
    kbn_log_identity_save(identity);
    kbn_router_journal_request_sync(identity->journal);
}

void kbn_log_identity_renew_state(kbn_log_identity *identity) {
    identity->state_id = new_number(identity);
    kbn_log_identity_save(identity);
    kbn_router_journal_request_sync(identity->journal);
}
