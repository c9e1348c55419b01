/* clock.h: the monotonic clock, the wall clock, and times as text. Only the code that does I/O reads a
 * clock. Logic is given the time as an argument. */
#pragma once

#include "kbn/base/error.h"

#define KBN_NEVER INT64_MAX

typedef struct {
    int64_t steady_ms; /* Use this monotonic time for every interval and timeout. */
    int64_t wall_ms;   /* Use this time since 1970 only to label records. */
} kbn_instant;

kbn_instant kbn_now(void);
int64_t kbn_steady_ms(void);
int64_t kbn_steady_ns(void);
int64_t kbn_wall_ms(void);

/* Returns the whole days from one time to another, rounded down, so that it is negative once that is past. */
int64_t kbn_days_until(int64_t end_wall_ms, int64_t now_wall_ms);

/* Returns when the month begins, by UTC, that is `ahead` months after the one of `wall_ms`. */
int64_t kbn_month_start_ms(int64_t wall_ms, int ahead);

/* This is returned by value, so `kbn_time_format(t).text` can be an argument. */
typedef struct {
    char text[40];
} kbn_time_text;

/* Writes a time as in 2026-03-01T09:30:00.000Z. */
kbn_time_text kbn_time_format(int64_t wall_ms);
/* Writes a time as in Sun, 01 Mar 2026 09:30:00 GMT. */
kbn_time_text kbn_time_format_http(int64_t wall_ms);
/* Reads an RFC 3339 time in the years 1970 to 9999. */
bool kbn_time_parse(const char *text, int64_t *wall_ms, kbn_error *err);
/* Reads the value of an HTTP Date header. */
bool kbn_time_parse_http(const char *text, int64_t *wall_ms);
