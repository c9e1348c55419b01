#include "cluster/parent.h"

#include "kbn/base/log.h"

enum { MAX_REPORTS = 4096, KEEPALIVE_EVERY_MS = 5000, SILENCE_MS = 10000, MAX_ANSWER_BYTES = 64 << 10 };
/* The parent takes our brokers for silent if we wait long, so the live lane retries sooner than is usual. */
enum { MAX_LIVE_RETRY_MS = 1000 };

kbn_parent *kbn_parent_new(kbn_parent_access *access, kbn_contact *contact, kbn_spool *spool) {
    kbn_parent *parent = kbn_alloc(1, sizeof *parent);
    *parent = (kbn_parent){.access = access, .contact = contact, .outbox = kbn_outbox_open(spool)};
    for (kbn_outbox_lane lane = 0; lane < KBN_OUTBOX_LANE_COUNT; lane++)
        parent->lanes[lane] = (kbn_parent_lane){.parent = parent, .max_reports = MAX_REPORTS};
    return parent;
}

void kbn_parent_free(kbn_parent *parent) {
    for (kbn_outbox_lane lane = 0; lane < KBN_OUTBOX_LANE_COUNT; lane++)
        kbn_http_cancel(parent->lanes[lane].call);
    kbn_outbox_free(&parent->outbox);
    free(parent->refusal);
    free(parent);
}

void kbn_parent_count_lost(kbn_parent *parent, const char *cause) {
    parent->refused++;
    if ((parent->refused & (parent->refused - 1)) == 0) /* Only powers of two are logged. */
        kbn_log_warning("a report will never reach the parent %s: %s", parent->contact->name, cause);
}

static void wait_to_retry(kbn_parent_lane *lane) {
    int64_t wait_ms = kbn_backoff_next_ms(&lane->backoff, &lane->parent->access->random);
    lane->retry_ms =
        kbn_steady_ms() + (lane->batch.lane == KBN_LANE_LIVE ? KBN_MIN(wait_ms, MAX_LIVE_RETRY_MS) : wait_ms);
}

static bool refuses_reports(const kbn_http_answer *answer) {
    KBN_AUTO_FREE char *refusal = kbn_api_refusal(answer);
    return refusal && (answer->status == 400 || answer->status == 403 || answer->status == 413);
}

/* One bad report must not hold up the domain. A report that the token does not cover is kept, because the
 * token can be changed. */
static void on_refusal(kbn_parent_lane *lane, const kbn_error *err) {
    kbn_parent *parent = lane->parent;
    if (lane->batch.reports > 1) {
        lane->max_reports = lane->batch.reports / 2;
    } else if (err->fault != KBN_FAULT_DENIED) {
        kbn_parent_count_lost(parent, err->text);
        kbn_outbox_acknowledge(&parent->outbox, &lane->batch);
    } else {
        kbn_string_set(&parent->refusal, err->text);
        if (lane->batch.lane == KBN_LANE_LIVE)
            kbn_outbox_defer(&parent->outbox, &lane->batch);
        else
            wait_to_retry(lane);
    }
}

static void update_contact(kbn_parent *parent) {
    bool late = kbn_wall_ms() - parent->lanes[KBN_LANE_LIVE].batch.oldest_wall_ms >= KBN_OUTBOX_STALE_MS;
    if (!kbn_outbox_has_backfill(&parent->outbox))
        kbn_string_set(&parent->refusal, NULL);
    if (late || kbn_outbox_has_backfill(&parent->outbox))
        kbn_contact_set(parent->contact, KBN_CONTACT_BEHIND,
                        parent->refusal ? parent->refusal : "older reports are still being sent");
    else
        kbn_contact_set(parent->contact, KBN_CONTACT_UP, NULL);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    kbn_parent_lane *lane = context;
    kbn_parent *parent = lane->parent;
    lane->call = NULL;
    kbn_error err = answer->err;
    if (answer->status == 204) {
        kbn_outbox_acknowledge(&parent->outbox, &lane->batch);
        kbn_backoff_reset(&lane->backoff);
        lane->max_reports = KBN_MIN(2 * lane->max_reports, MAX_REPORTS);
        update_contact(parent);
        return;
    }
    if (answer->status)
        kbn_api_explain(parent->contact->name, answer, &err);
    if (lane->batch.reports && refuses_reports(answer)) {
        on_refusal(lane, &err);
        update_contact(parent);
    } else {
        wait_to_retry(lane);
        parent->keepalive_ms = 0;
        kbn_contact_set(parent->contact, KBN_CONTACT_UNREACHABLE, err.text);
    }
}

static void post(kbn_parent_lane *lane, const kbn_buffer *xml, kbn_instant now) {
    const kbn_parent_access *access = lane->parent->access;
    KBN_AUTO_FREE char *url = kbn_format("%s/api/v1/reports?format=json", lane->parent->contact->name);
    KBN_AUTO_FREE char *date = kbn_format("Date: %s", kbn_time_format_http(now.wall_ms).text);
    const char *headers[] = {"Content-Type: application/xml", date, NULL};
    lane->call = kbn_http_start(access->http, &(kbn_http_request){.url = url,
                                                                  .token = access->token,
                                                                  .ca_file = access->ca_file,
                                                                  .headers = headers,
                                                                  .body = xml->data,
                                                                  .body_size = xml->size,
                                                                  .silence_ms = SILENCE_MS,
                                                                  .max_answer_bytes = MAX_ANSWER_BYTES,
                                                                  .on_done = on_answer,
                                                                  .context = lane});
}

static int64_t poll_lane(kbn_parent *parent, kbn_outbox_lane which, kbn_instant now) {
    kbn_parent_lane *lane = &parent->lanes[which];
    bool unreachable = parent->contact->state == KBN_CONTACT_UNREACHABLE;
    if (lane->call ||
        (which == KBN_LANE_BACKFILL && (unreachable || !kbn_outbox_has_backfill(&parent->outbox))))
        return KBN_NEVER;
    if (now.steady_ms < lane->retry_ms)
        return lane->retry_ms;
    KBN_AUTO_BUFFER xml = {0};
    kbn_buffer_add_text(&xml, "<reports>\n");
    /* An unreachable parent gets only empty requests, which cost little. */
    lane->batch =
        kbn_outbox_fill(&parent->outbox, which, unreachable ? 0 : lane->max_reports, now.wall_ms, &xml);
    kbn_buffer_add_text(&xml, "</reports>\n");
    if (!lane->batch.reports && (which == KBN_LANE_BACKFILL || now.steady_ms < parent->keepalive_ms)) {
        kbn_outbox_acknowledge(&parent->outbox, &lane->batch);
        return which == KBN_LANE_LIVE ? parent->keepalive_ms : KBN_NEVER;
    }
    parent->keepalive_ms = now.steady_ms + KEEPALIVE_EVERY_MS;
    post(lane, &xml, now);
    return KBN_NEVER;
}

int64_t kbn_parent_poll(kbn_parent *parent, kbn_instant now) {
    int64_t news_ms = poll_lane(parent, KBN_LANE_LIVE, now),
            history_ms = poll_lane(parent, KBN_LANE_BACKFILL, now);
    parent->contact->backlog = parent->outbox.waiting;
    parent->contact->lost = parent->refused + kbn_spool_status_of(parent->outbox.spool).overflowed;
    return KBN_MIN(news_ms, history_ms);
}
