/* way.h: carries one request of reports at a time, to an aggregator by HTTP or to the stream. */
#pragma once

#include "kbn/net/http.h"
#include "publisher.h"

/* What all ways by HTTP share. */
typedef struct {
    kbn_http *http;
    char *token, *ca_file;
} kbn_way_access;

typedef struct {
    const char *problem; /* NULL if the reports were taken */
    bool answered;       /* the problem reads the same for as long as it lasts */
    bool hopeless;       /* they were refused for what they are */
    int64_t retry_after_ms;
} kbn_outcome;

/* Set the first four, which it borrows. */
typedef struct {
    const kbn_way_access *access;
    const char *url;
    void (*on_done)(void *context, const kbn_outcome *outcome);
    void *context;
    bool busy;
    /* Private: */
    kbn_http_call *call;
    kbn_publisher *publisher;
} kbn_way;

/* From now on it leads to `subject`. If the settings have changed, a request under way fails. */
void kbn_way_use_stream(kbn_way *way, uv_loop_t *loop, const kbn_jetstream_settings *settings,
                        const char *subject);
void kbn_way_send(kbn_way *way, const kbn_buffer *xml); /* It must not be busy. */
void kbn_way_close(kbn_way *way);                       /* No callback follows. */
