#include "way.h"

#include <string.h>

#include "kbn/client/reporter.h"

static void finish(kbn_way *way, kbn_outcome outcome) {
    way->busy = false;
    way->call = NULL;
    way->on_done(way->context, &outcome);
}

/* An aggregator's own words, or else the start of whatever answered in its place. */
static char *describe_refusal(const kbn_http_answer *answer) {
    const char *body = kbn_buffer_text(&answer->body), *message = strstr(body, " message=\"");
    const char *text = message ? strchr(message, '"') + 1 : body;
    size_t length = message ? strcspn(text, "\"") : strlen(text);
    return kbn_format("status %d: %.*s", answer->status, (int)KBN_MIN(length, 300), text);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    KBN_AUTO_FREE char *problem =
        answer->status ? describe_refusal(answer) : kbn_strndup(answer->err.text, sizeof answer->err.text);
    finish(context, (kbn_outcome){answer->status / 100 == 2 ? NULL : problem, answer->status != 0,
                                  answer->status == 400 || answer->status == 413, answer->retry_after_ms});
}

static void on_published(void *context, const kbn_error *err) {
    finish(context, (kbn_outcome){err ? err->text : NULL, .answered = true});
}

void kbn_way_use_stream(kbn_way *way, uv_loop_t *loop, const kbn_jetstream_settings *settings,
                        const char *subject) {
    if (way->publisher && kbn_publisher_has_settings(way->publisher, settings))
        return;
    kbn_publisher_close(way->publisher);
    way->publisher = kbn_publisher_open(loop, settings, subject);
    if (way->busy)
        finish(way, (kbn_outcome){.problem = "its settings have changed"});
}

void kbn_way_send(kbn_way *way, const kbn_buffer *xml) {
    way->busy = true;
    if (way->publisher) {
        kbn_publisher_send(way->publisher, xml, on_published, way);
        return;
    }
    KBN_AUTO_FREE char *route = kbn_format("%s/api/v1/reports", way->url);
    KBN_AUTO_FREE char *date = kbn_format("Date: %s", kbn_time_format_http(kbn_wall_ms()).text);
    kbn_http_request request = {
        .url = route,
        .token = way->access->token,
        .ca_file = way->access->ca_file,
        .headers = (const char *[]){"Content-Type: application/xml", date, NULL},
        .body = kbn_buffer_text(xml),
        .body_size = xml->size,
        .silence_ms = KBN_REPORT_TIMEOUT_MS,
        .max_answer_bytes = 64 << 10,
        .on_done = on_answer,
        .context = way,
    };
    way->call = kbn_http_start(way->access->http, &request);
}

void kbn_way_close(kbn_way *way) {
    kbn_http_cancel(way->call);
    kbn_publisher_close(way->publisher);
}
