/* clock.h: the two clocks, and times as text. Only shells read a clock; logic is told the time. */
#pragma once

#include "kbn/base/error.h"

#define KBN_NEVER INT64_MAX

typedef struct {
    int64_t steady_ms; /* monotonic: for every interval, timeout and hold */
    int64_t wall_ms;   /* since 1970: only to label records */
} kbn_instant;

kbn_instant kbn_now(void);
int64_t kbn_steady_ms(void);
int64_t kbn_steady_ns(void);
int64_t kbn_wall_ms(void);

/* Returned by value, so `kbn_time_format(t).text` can be an argument. */
typedef struct {
    char text[40];
} kbn_time_text;

kbn_time_text kbn_time_format(int64_t wall_ms);                          /* 2026-03-01T09:30:00.000Z */
kbn_time_text kbn_time_format_http(int64_t wall_ms);                     /* Sun, 01 Mar 2026 09:30:00 GMT */
bool kbn_time_parse(const char *text, int64_t *wall_ms, kbn_error *err); /* RFC 3339, years 1970 to 9999. */
bool kbn_time_parse_http(const char *text, int64_t *wall_ms);
