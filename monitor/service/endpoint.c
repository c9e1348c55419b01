#include "service/endpoint.h"

#include <string.h>

#include "kbn/net/handle.h"
#include "kbn/net/http.h"
#include "kbn/net/worker.h"

struct kbn_endpoint_reader {
    kbn_endpoint_settings settings;
    char *url;
    uv_timer_t *timer;
    kbn_http *http;
    kbn_worker worker;
    bool is_closing;
    /* These belong to the worker while it is busy. */
    kbn_buffer page;
    kbn_reading reading;
    bool is_whole;
    kbn_error err;
};

static void fetch(uv_timer_t *timer);

static void parse(void *context) {
    kbn_endpoint_reader *reader = context;
    const char *page = kbn_buffer_text(&reader->page);
    const kbn_metric_mapping *mapping = reader->settings.mapping;
    reader->is_whole =
        mapping->is_nats
            ? kbn_nats_varz_read(page, reader->page.size, &reader->reading, &reader->err)
            : kbn_prometheus_read(page, reader->page.size, mapping, &reader->reading, &reader->err);
}

static void finish(void *context) {
    kbn_endpoint_reader *reader = context;
    kbn_buffer_free(&reader->page);
    if (reader->is_closing)
        return;
    if (!reader->is_whole)
        kbn_error_prefix(&reader->err, "%.80s", reader->url);
    kbn_timer_set(reader->timer, fetch, reader->settings.interval_ms);
    reader->settings.on_reading(reader->settings.context, &reader->reading,
                                reader->is_whole ? NULL : &reader->err);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    kbn_endpoint_reader *reader = context;
    reader->reading.count = 0;
    reader->is_whole = false;
    if (answer->status == 200) {
        kbn_buffer_add(&reader->page, kbn_buffer_text(&answer->body), answer->body.size);
        kbn_worker_run(&reader->worker, parse, finish);
        return;
    }
    if (answer->status)
        kbn_error_set(&reader->err, KBN_FAULT_UNAVAILABLE,
                      "it answers with the status %d; metrics_url must name a page that needs no login",
                      answer->status);
    else
        reader->err = answer->err;
    finish(reader);
}

static void fetch(uv_timer_t *timer) {
    static const char *const text[] = {"Accept: text/plain; version=0.0.4, */*; q=0.1", NULL};
    kbn_endpoint_reader *reader = timer->data;
    bool is_nats = reader->settings.mapping->is_nats;
    kbn_http_start(reader->http, &(kbn_http_request){.url = reader->url,
                                                     .ca_file = reader->settings.ca_file,
                                                     .headers = is_nats ? NULL : text,
                                                     .timeout_ms = KBN_ENDPOINT_TIMEOUT_MS,
                                                     .max_answer_bytes = is_nats ? KBN_MAX_VARZ_BYTES
                                                                                 : KBN_MAX_METRICS_PAGE_BYTES,
                                                     .on_done = on_answer,
                                                     .context = reader});
}

kbn_endpoint_reader *kbn_endpoint_reader_open(uv_loop_t *loop, kbn_endpoint_settings settings) {
    const char *last_part = strrchr(settings.url, '/');
    bool lacks_page = settings.mapping->is_nats && strcmp(last_part, "/varz") != 0;
    kbn_endpoint_reader *reader = kbn_alloc(1, sizeof *reader);
    *reader = (kbn_endpoint_reader){.settings = settings,
                                    .url = kbn_format("%s%s", settings.url, lacks_page ? "/varz" : ""),
                                    .timer = kbn_timer_new(loop, reader),
                                    .http = kbn_http_open(loop)};
    kbn_worker_open(&reader->worker, loop, reader);
    kbn_timer_set(reader->timer, fetch, 0);
    return reader;
}

void kbn_endpoint_reader_close(kbn_endpoint_reader *reader) {
    if (!reader)
        return;
    reader->is_closing = true;
    kbn_http_close(reader->http);
    kbn_worker_close(&reader->worker);
    kbn_handle_free(reader->timer);
    free(reader->url);
    free(reader);
}
