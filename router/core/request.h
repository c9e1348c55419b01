/* request.h: what a client publishes on kbn/subscribe/OWNER/ID. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/clock.h"
#include "wire/table.h"

enum { KBN_MAX_REQUEST_BYTES = 64 << 10, KBN_MAX_SUBSCRIPTION_NAME = 256 };

typedef struct {
    kbn_wish wish;
    const char *query;     /* or NULL */
    int64_t lateness_ms;   /* or -1 */
    int64_t until_wall_ms; /* or KBN_NEVER */
    kbn_arena arena;
} kbn_request;

/* `name` is OWNER/ID. The filter or query itself is not read. Either way the caller frees `request`. */
bool kbn_request_parse(const char *name, kbn_cursor payload, kbn_request *request, kbn_error *err);
void kbn_request_free(kbn_request *request);
