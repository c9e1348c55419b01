#include "way.h"

#include "kbn/client/api.h"
#include "kbn/client/reporter.h"

static void finish(kbn_way *way, kbn_outcome outcome) {
    way->busy = false;
    way->call = NULL;
    way->on_done(way->context, &outcome);
}

/* Only an aggregator's word lets a report go: a wrong URL must not lose it, whatever answers there. */
static void on_answer(void *context, const kbn_http_answer *answer) {
    int status = answer->status;
    if (!status || status == 204) {
        finish(context, (kbn_outcome){status ? NULL : answer->err.text, .answered = status});
        return;
    }
    KBN_AUTO_FREE char *refusal = kbn_api_refusal(answer);
    KBN_AUTO_FREE char *problem = kbn_format("status %d: %.300s", status,
                                             refusal ? refusal : "no aggregator answers so; check the URL");
    finish(context,
           (kbn_outcome){problem, true, refusal && (status == 400 || status == 413), answer->retry_after_ms});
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
    KBN_AUTO_FREE char *route = kbn_format("%s/api/v1/reports?format=json", way->url);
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
