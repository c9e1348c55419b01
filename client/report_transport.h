/* report_transport.h: carries one request of reports at a time, to an aggregator by HTTP or to the stream. */
#pragma once

#include "kbn/client/egress.h"
#include "publisher.h"

/* All transports by HTTP share these. */
typedef struct {
    const kbn_egress *egress;
    char *token, *ca_file;
} kbn_report_transport_access;

typedef struct {
    const char *problem; /* This is NULL if the reports were accepted. */
    bool answered;  /* The other side has answered, so the problem reads the same for as long as it lasts. */
    bool permanent; /* The reports themselves were refused, so sending them again cannot help. */
    int64_t retry_after_ms;
} kbn_report_outcome;

/* Set the first four fields, which it borrows, and zero the rest. */
typedef struct {
    const kbn_report_transport_access *access;
    const char *url;
    void (*on_done)(void *context, const kbn_report_outcome *outcome);
    void *context;
    bool busy;
    /* The rest is private. */
    kbn_http_call *call;
    kbn_publisher *publisher;
} kbn_report_transport;

/* Sends to the stream's `subject` from now on. If the settings have changed, a request under way fails. */
void kbn_report_transport_use_stream(kbn_report_transport *transport, uv_loop_t *loop,
                                     const kbn_jetstream_settings *settings, const char *subject);
/* Starts a request, and calls `on_done` when it has ended. The transport must not be busy. */
void kbn_report_transport_send(kbn_report_transport *transport, const kbn_buffer *xml);
/* Cancels the request under way. No callback follows. */
void kbn_report_transport_close(kbn_report_transport *transport);
