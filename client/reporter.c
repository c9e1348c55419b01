#include "kbn/client/reporter.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/spool.h"
#include "kbn/base/text.h"
#include "kbn/client/spool_health.h"
#include "kbn/client/spool_migration.h"
#include "kbn/net/backoff.h"
#include "kbn/net/handle.h"
#include "report_transport.h"

enum { RECORD_VERSION = 1, BACKLOG_BATCH_BYTES = 256 << 10, MAX_SKIPPED = 256, SLOW_ANSWER_MS = 1000 };
#define NOT_SPOOLED UINT64_MAX

/* This is a report that is not acknowledged yet. An empty `record` means that there is none. */
typedef struct {
    kbn_buffer record;
    uint64_t position; /* This is its position in the spool, or NOT_SPOOLED. */
    bool partial;
} held_report;

typedef struct {
    kbn_reporter *reporter;
    char *url; /* For the stream, this is "nats:SUBJECT". */
    kbn_spool *spool;
    kbn_spool_health spool_health;
    bool is_refusing; /* The spool did not take the latest report. */
    uint64_t overflow_logged;

    /* `newest` waits for the request of `sending` to end, or for the next attempt. */
    held_report sending, newest;
    kbn_report_transport live, backlog;
    uint64_t backlog_end;
    int64_t live_sent_ms;
    int64_t answer_ms; /* A live report takes this long to be answered. It rises at once, and falls slowly. */
    KBN_ARRAY(uint64_t) delivered; /* The reports at these positions of the spool need not be sent again. */

    bool reachable, has_full;
    char *last_error; /* This is the error that was logged last, or NULL while all is well. */
    kbn_backoff backoff;
    uv_timer_t *retry;
} target;

struct kbn_reporter {
    uv_loop_t *loop;
    kbn_report_transport_access access;
    kbn_random random;
    int64_t interval_ms; /* This is the interval of the latest report. */
    uint64_t contacts;
    KBN_ARRAY(target *) targets;
};

static void report_error(target *to, const char *text) {
    if (!kbn_text_equal(to->last_error, text))
        kbn_log_warning("cannot report to %s: %s", to->url, text);
    kbn_string_set(&to->last_error, text);
}

static void flush_spool(target *to) {
    kbn_error err;
    bool flushed = kbn_spool_flush(to->spool, &err);
    kbn_spool_health_note_write(&to->spool_health, flushed ? NULL : &err, to->url);
    kbn_spool_health_check(&to->spool_health, to->spool, to->url);
}

static void spool_report(target *to, held_report *held) {
    if (!held->record.size || held->position != NOT_SPOOLED)
        return;
    kbn_error err;
    uint64_t position = kbn_spool_status_of(to->spool).end;
    bool appended = kbn_spool_append(to->spool, held->record.data, held->record.size, &err);
    held->position = appended ? position : NOT_SPOOLED;
    if (!appended && !to->is_refusing)
        kbn_log_warning("reports for %s are dropped: %s", to->url, err.text);
    to->is_refusing = !appended;
    flush_spool(to);
    uint64_t overflowed = kbn_spool_status_of(to->spool).overflowed;
    if (overflowed > to->overflow_logged)
        kbn_log_warning("the spool for %s is full; its oldest %" PRIu64 " reports were dropped", to->url,
                        overflowed - to->overflow_logged);
    to->overflow_logged = overflowed;
}

/* Live reports go one at a time, so on a slow line the next cannot follow as soon as its interval says. */
static int64_t least_interval_ms(const target *to) {
    return to->answer_ms > SLOW_ANSWER_MS ? to->answer_ms : 0;
}

static void write_record(const target *to, const void *record, size_t size, bool backlog, kbn_buffer *xml) {
    kbn_cursor in = kbn_cursor_over(record, size);
    kbn_arena arena = {0};
    kbn_report report;
    if (kbn_get_uint(&in) == RECORD_VERSION && kbn_report_decode(&in, &arena, &report)) {
        report.backlog |= backlog;
        if (!backlog)
            report.interval_ms = KBN_MAX(report.interval_ms, least_interval_ms(to));
        kbn_report_write(&report, xml);
    }
    kbn_arena_free(&arena);
}

static bool is_thrifty(const kbn_reporter *reporter) {
    return kbn_egress_is_thrifty(reporter->access.egress, NULL);
}

static void send_next(target *to);

static void on_retry(uv_timer_t *timer) {
    send_next(timer->data);
}

/* Returns whether the request is finished, because it was accepted or refused for good. */
static bool handle_outcome(target *to, const kbn_report_outcome *outcome) {
    if (!outcome->problem) {
        if (to->last_error || !to->reachable)
            kbn_log_info("reporting to %s", to->url);
        kbn_string_set(&to->last_error, NULL);
        kbn_backoff_reset(&to->backoff);
        to->reporter->contacts += !to->reachable;
        to->reachable = true;
        return true;
    }
    /* libcurl's message differs from attempt to attempt, so only its first one is logged. */
    if (outcome->answered || to->reachable || !to->last_error)
        report_error(to, outcome->problem);
    if (outcome->permanent)
        return true;
    to->reachable = to->has_full = false;
    /* To try as often as reports are made is no more load than usual, and a longer wait would read as
     * silence. */
    int64_t wait_ms = kbn_backoff_next_ms(&to->backoff, &to->reporter->random);
    wait_ms = KBN_MIN(wait_ms, KBN_MAX(to->reporter->interval_ms, KBN_BACKOFF_FIRST_MS));
    wait_ms = KBN_MIN(KBN_MAX(wait_ms, outcome->retry_after_ms), KBN_BACKOFF_CAP_MS);
    /* The first attempt is not put off, since it may only be that the uplink has changed. */
    if (is_thrifty(to->reporter) && to->backoff.ceiling_ms > KBN_BACKOFF_FIRST_MS)
        wait_ms *= KBN_THRIFTY_BACKOFF_FACTOR;
    kbn_timer_set(to->retry, on_retry, wait_ms);
    return false;
}

static void on_live_done(void *context, const kbn_report_outcome *outcome) {
    target *to = context;
    if (handle_outcome(to, outcome)) {
        int64_t taken_ms = kbn_steady_ms() - to->live_sent_ms;
        to->answer_ms = KBN_MAX(taken_ms, (3 * to->answer_ms + taken_ms) / 4);
        to->has_full |= to->reachable && !to->sending.partial;
        if (to->sending.position != NOT_SPOOLED && to->delivered.count < MAX_SKIPPED)
            KBN_APPEND(to->delivered, to->sending.position);
    } else if (!to->newest.record.size) {
        spool_report(to, &to->sending);
        to->newest = to->sending;
        to->sending = (held_report){0};
    }
    kbn_buffer_free(&to->sending.record);
    send_next(to);
}

static void on_backlog_done(void *context, const kbn_report_outcome *outcome) {
    target *to = context;
    if (handle_outcome(to, outcome))
        kbn_spool_release(to->spool, to->backlog_end);
    send_next(to);
}

static bool was_delivered(target *to, uint64_t position) {
    bool found = false;
    size_t kept = 0;
    KBN_EACH (delivered, to->delivered) {
        found |= *delivered == position;
        if (*delivered > position)
            to->delivered.items[kept++] = *delivered;
    }
    to->delivered.count = kept;
    return found;
}

/* The backlog stops short of a report that may still be sent live, because the aggregator would then ignore
 * the live one as a duplicate. */
static void send_backlog(target *to) {
    const held_report *live_report = to->sending.record.size ? &to->sending : &to->newest;
    uint64_t stop = KBN_MIN(live_report->record.size ? live_report->position : NOT_SPOOLED,
                            kbn_spool_status_of(to->spool).end);
    KBN_AUTO_BUFFER xml = {0};
    kbn_buffer_add_text(&xml, "<reports>\n");
    size_t empty_size = xml.size;
    kbn_spool_record record = {0};
    while (xml.size < BACKLOG_BATCH_BYTES && kbn_spool_read(to->spool, record.next, &record) &&
           record.position < stop) {
        if (!was_delivered(to, record.position))
            write_record(to, record.bytes, record.size, true, &xml);
        to->backlog_end = record.next;
    }
    kbn_spool_health_check(&to->spool_health, to->spool, to->url);
    if (xml.size == empty_size) {
        if (!kbn_spool_status_of(to->spool).read_error)
            kbn_spool_release(to->spool, stop);
        return;
    }
    kbn_buffer_add_text(&xml, "</reports>\n");
    kbn_report_transport_send(&to->backlog, &xml);
}

static void send_next(target *to) {
    if (uv_is_active((uv_handle_t *)to->retry))
        return;
    if (!to->live.busy && to->newest.record.size) {
        to->sending = to->newest;
        to->newest = (held_report){0};
        KBN_AUTO_BUFFER xml = {0};
        to->live_sent_ms = kbn_steady_ms();
        write_record(to, to->sending.record.data, to->sending.record.size, false, &xml);
        kbn_report_transport_send(&to->live, &xml);
    }
    if (!to->backlog.busy && (to->reachable || !to->live.busy))
        send_backlog(to);
}

static bool is_idle(const target *to) {
    return !to->live.busy && !uv_is_active((uv_handle_t *)to->retry);
}

void kbn_reporter_send(kbn_reporter *reporter, const kbn_report *report) {
    KBN_AUTO_BUFFER record = {0};
    kbn_put_uint(&record, RECORD_VERSION);
    kbn_report_encode(report, &record);
    /* A thrifty site's report is rare or urgent, and after a change of pace the aggregator must know the new
     * one. */
    bool is_urgent = is_thrifty(reporter) || reporter->interval_ms != report->interval_ms;
    reporter->interval_ms = report->interval_ms;
    KBN_EACH (slot, reporter->targets) {
        target *to = *slot;
        kbn_buffer_free(&to->newest.record);
        to->newest = (held_report){.position = NOT_SPOOLED, .partial = report->partial};
        kbn_buffer_add(&to->newest.record, record.data, record.size);
        if (!is_idle(to)) {
            spool_report(to, &to->sending);
            spool_report(to, &to->newest);
        }
        if (is_urgent)
            uv_timer_stop(to->retry);
        send_next(to);
    }
}

bool kbn_reporter_has_receivers(const kbn_reporter *reporter) {
    return reporter->targets.count > 0;
}

uint64_t kbn_reporter_contacts(const kbn_reporter *reporter) {
    return reporter->contacts;
}

bool kbn_reporter_needs_full(const kbn_reporter *reporter) {
    KBN_EACH (to, reporter->targets)
        if (!(*to)->has_full || !is_idle(*to))
            return true;
    return false;
}

static target *open_target(kbn_reporter *reporter, const char *url, const char *folder, kbn_error *err) {
    kbn_spool *spool = kbn_spool_open_for(folder, url, RECORD_VERSION, err);
    if (!spool)
        return NULL;
    target *to = kbn_alloc(1, sizeof *to);
    *to = (target){.reporter = reporter,
                   .url = kbn_strdup(url),
                   .spool = spool,
                   .retry = kbn_timer_new(reporter->loop, to)};
    to->live = (kbn_report_transport){
        .access = &reporter->access, .url = to->url, .on_done = on_live_done, .context = to};
    to->backlog = (kbn_report_transport){
        .access = &reporter->access, .url = to->url, .on_done = on_backlog_done, .context = to};
    return to;
}

/* Frees the target and returns its spool, which holds all that was not acknowledged. */
static kbn_spool *close_target(target *to) {
    kbn_report_transport_close(&to->live);
    kbn_report_transport_close(&to->backlog);
    spool_report(to, &to->sending);
    kbn_spool *spool = to->spool;
    kbn_error err;
    if (!kbn_spool_sync(spool, &err))
        kbn_log_warning("%s; the newest reports for %s may be lost", err.text, to->url);
    kbn_handle_free(to->retry);
    kbn_buffer_free(&to->sending.record);
    kbn_buffer_free(&to->newest.record);
    free(to->delivered.items);
    free(to->last_error);
    free(to->url);
    free(to);
    return spool;
}

static void close_targets_after(kbn_reporter *reporter, size_t count) {
    while (reporter->targets.count > count)
        kbn_spool_close(close_target(reporter->targets.items[--reporter->targets.count]));
}

static bool has_target(const kbn_reporter *reporter, const char *url) {
    KBN_EACH (to, reporter->targets)
        if (strcmp((*to)->url, url) == 0)
            return true;
    return false;
}

bool kbn_reporter_configure(kbn_reporter *reporter, const kbn_reporter_settings *settings, kbn_error *err) {
    size_t count_before = reporter->targets.count, kept = 0;
    KBN_AUTO(kbn_spool_migration_free)
    kbn_spool_migration spools = kbn_spool_migration_begin(settings->folder, RECORD_VERSION);
    KBN_AUTO_FREE char *stream =
        settings->jetstream->urls.count ? kbn_format("nats:%s", settings->subject) : NULL;
    kbn_urls urls = stream ? (kbn_urls){.items = &(kbn_url){.text = stream}, .count = 1} : settings->urls;
    KBN_EACH (url, urls) {
        if (has_target(reporter, url->text))
            continue;
        target *to = open_target(reporter, url->text, settings->folder, err);
        if (!to) {
            close_targets_after(reporter, count_before);
            return false;
        }
        KBN_APPEND(reporter->targets, to);
    }
    int64_t spool_bytes =
        settings->folder ? settings->spool_bytes : KBN_MIN(settings->spool_bytes, KBN_MEMORY_SPOOL_BYTES);
    for (size_t i = 0; i < reporter->targets.count; i++) {
        target *to = reporter->targets.items[i];
        kbn_spool_set_limit(to->spool, (uint64_t)spool_bytes);
        if (kbn_urls_has(&urls, to->url)) {
            kbn_spool_migration_add_current(&spools, to->url, to->spool, i >= count_before);
            reporter->targets.items[kept++] = to;
        } else {
            kbn_spool_migration_add_retired(&spools, close_target(to));
        }
    }
    reporter->targets.count = kept;
    kbn_spool_migration_run(&spools);
    kbn_string_set(&reporter->access.token, settings->token);
    kbn_string_set(&reporter->access.ca_file, settings->ca_file);
    if (stream)
        KBN_EACH (to, reporter->targets) {
            kbn_report_transport_use_stream(&(*to)->live, reporter->loop, settings->jetstream,
                                            settings->subject);
            kbn_report_transport_use_stream(&(*to)->backlog, reporter->loop, settings->jetstream,
                                            settings->subject);
        }
    return true;
}

kbn_reporter *kbn_reporter_open(uv_loop_t *loop, const kbn_egress *egress) {
    kbn_reporter *reporter = kbn_alloc(1, sizeof *reporter);
    *reporter =
        (kbn_reporter){.loop = loop, .access = {.egress = egress}, .random = kbn_random_from_system()};
    return reporter;
}

void kbn_reporter_close(kbn_reporter *reporter) {
    if (!reporter)
        return;
    close_targets_after(reporter, 0);
    free(reporter->targets.items);
    free(reporter->access.token);
    free(reporter->access.ca_file);
    free(reporter);
}
