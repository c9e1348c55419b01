/* request.h: reads the JSON that a client publishes on kbn/subscribe/OWNER/ID. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/clock.h"
#include "table_format.h"

enum { KBN_MAX_REQUEST_BYTES = 64 << 10, KBN_MAX_SUBSCRIPTION_NAME = 256 };

typedef struct {
    kbn_subscription_filter filter;
    const char *query;     /* NULL if it has none */
    int64_t lateness_ms;   /* -1 if it names none */
    int64_t until_wall_ms; /* KBN_NEVER if it does not expire */
    kbn_arena arena;
} kbn_subscription_request;

/* `name` is OWNER/ID. It does not parse the content filter or the query. The caller frees `request`, also
 * after a failure. */
bool kbn_subscription_request_parse(const char *name, kbn_cursor payload, kbn_subscription_request *request,
                                    kbn_error *err);
void kbn_subscription_request_free(kbn_subscription_request *request);
