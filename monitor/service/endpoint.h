/* endpoint.h: fetches a broker's page of figures again and again. A thread parses it, so no probe waits. */
#pragma once

#include <uv.h>

#include "service/pages.h"

enum { KBN_ENDPOINT_TIMEOUT_MS = 5000, KBN_MAX_METRICS_PAGE_BYTES = 4 << 20, KBN_MAX_VARZ_BYTES = 256 << 10 };

typedef struct kbn_endpoint_reader kbn_endpoint_reader;

/* The reader borrows all of this until it is closed. */
typedef struct {
    const char *url;
    const char *ca_file; /* With NULL, the system's authorities are trusted. */
    const kbn_metric_mapping *mapping;
    int64_t interval_ms;
    /* The loop calls this after each attempt. `err` is NULL unless some or all values are missing. */
    void (*on_reading)(void *context, const kbn_reading *reading, const kbn_error *err);
    void *context;
} kbn_endpoint_settings;

KBN_NONNULL kbn_endpoint_reader *kbn_endpoint_reader_open(uv_loop_t *loop, kbn_endpoint_settings settings);
/* No call follows. Accepts NULL. */
void kbn_endpoint_reader_close(kbn_endpoint_reader *reader);
