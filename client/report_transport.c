#include "report_transport.h"

#include "kbn/client/api.h"
#include "kbn/client/reporter.h"

static void finish(kbn_report_transport *transport, kbn_report_outcome outcome) {
    transport->busy = false;
    transport->call = NULL;
    transport->on_done(transport->context, &outcome);
}

/* Only an aggregator's own answer lets a report be dropped. A wrong URL must not lose it, whatever answers
 * there. */
static void on_answer(void *context, const kbn_http_answer *answer) {
    int status = answer->status;
    if (!status || status == 204) {
        finish(context,
               (kbn_report_outcome){.problem = status ? NULL : answer->err.text, .answered = status});
        return;
    }
    KBN_AUTO_FREE char *refusal = kbn_api_refusal(answer);
    KBN_AUTO_FREE char *problem = kbn_format("status %d: %.300s", status,
                                             refusal ? refusal : "no aggregator answers so; check the URL");
    finish(context, (kbn_report_outcome){.problem = problem,
                                         .answered = true,
                                         .permanent = refusal && (status == 400 || status == 413),
                                         .retry_after_ms = answer->retry_after_ms});
}

static void on_published(void *context, const kbn_error *err) {
    finish(context, (kbn_report_outcome){.problem = err ? err->text : NULL, .answered = true});
}

void kbn_report_transport_use_stream(kbn_report_transport *transport, uv_loop_t *loop,
                                     const kbn_jetstream_settings *settings, const char *subject) {
    if (transport->publisher && kbn_publisher_has_settings(transport->publisher, settings))
        return;
    kbn_publisher_close(transport->publisher);
    transport->publisher = kbn_publisher_open(loop, settings, subject);
    if (transport->busy)
        finish(transport, (kbn_report_outcome){.problem = "its settings have changed"});
}

void kbn_report_transport_send(kbn_report_transport *transport, const kbn_buffer *xml) {
    transport->busy = true;
    if (transport->publisher) {
        kbn_publisher_send(transport->publisher, xml, on_published, transport);
        return;
    }
    KBN_AUTO_FREE char *route = kbn_format("%s/api/v1/reports?format=json", transport->url);
    KBN_AUTO_FREE char *date = kbn_format("Date: %s", kbn_time_format_http(kbn_wall_ms()).text);
    kbn_http_request request = {
        .url = route,
        .token = transport->access->token,
        .ca_file = transport->access->ca_file,
        .headers = (const char *[]){"Content-Type: application/xml", date, NULL},
        .body = kbn_buffer_text(xml),
        .body_size = xml->size,
        .silence_ms = KBN_REPORT_TIMEOUT_MS,
        .max_answer_bytes = 64 << 10,
        .on_done = on_answer,
        .context = transport,
    };
    transport->call = kbn_http_start(kbn_egress_client(transport->access->egress, transport->url), &request);
}

void kbn_report_transport_close(kbn_report_transport *transport) {
    kbn_http_cancel(transport->call);
    kbn_publisher_close(transport->publisher);
}
