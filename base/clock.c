#include "kbn/base/clock.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

/* No program here sets a locale, so the day and month names are English, as HTTP wants. */
#define HTTP_DATE "%a, %d %b %Y %H:%M:%S GMT"

static int64_t read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t kbn_steady_ns(void) {
    return read_ns(CLOCK_MONOTONIC);
}

int64_t kbn_steady_ms(void) {
    return kbn_steady_ns() / 1000000;
}

int64_t kbn_wall_ms(void) {
    return read_ns(CLOCK_REALTIME) / 1000000;
}

kbn_instant kbn_now(void) {
    return (kbn_instant){.steady_ms = kbn_steady_ms(), .wall_ms = kbn_wall_ms()};
}

static struct tm calendar_of(int64_t wall_ms) {
    time_t seconds = (time_t)(KBN_MAX(wall_ms, 0) / 1000);
    struct tm calendar = {0};
    gmtime_r(&seconds, &calendar);
    return calendar;
}

kbn_time_text kbn_time_format(int64_t wall_ms) {
    struct tm calendar = calendar_of(wall_ms);
    kbn_time_text out = {.text = ""};
    char *end = out.text + strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S.000Z", &calendar);
    char *digit = end - 2;
    for (int64_t rest = wall_ms % 1000; rest > 0 && end > out.text; rest /= 10)
        *digit-- = (char)('0' + rest % 10);
    return out;
}

kbn_time_text kbn_time_format_http(int64_t wall_ms) {
    struct tm calendar = calendar_of(wall_ms);
    kbn_time_text out = {.text = ""};
    strftime(out.text, sizeof out.text, HTTP_DATE, &calendar);
    return out;
}

static bool take_digits(const char **at, int count, int least, int most, int *value) {
    for (*value = 0; count > 0; count--, (*at)++) {
        if (!isdigit((unsigned char)**at))
            return false;
        *value = *value * 10 + (**at - '0');
    }
    return *value >= least && *value <= most;
}

static bool take_one_of(const char **at, const char *characters) {
    if (!**at || !strchr(characters, **at))
        return false;
    (*at)++;
    return true;
}

static bool take_zone(const char **at, int *offset_minutes) {
    if (take_one_of(at, "Zz"))
        return true;
    int sign = **at == '-' ? -1 : 1, hours, minutes;
    /* A "+" that was not escaped in a URL arrives as a blank. */
    if (!take_one_of(at, "+- ") || !take_digits(at, 2, 0, 23, &hours))
        return false;
    take_one_of(at, ":");
    if (!take_digits(at, 2, 0, 59, &minutes))
        return false;
    *offset_minutes = sign * (hours * 60 + minutes);
    return true;
}

static int days_in_month(int year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month - 1] + (month == 2 && leap);
}

bool kbn_time_parse(const char *text, int64_t *wall_ms, kbn_error *err) {
    const char *at = text;
    struct tm t = {0};
    int year = 0, month = 1, milliseconds = 0, offset_minutes = 0;
    bool good = take_digits(&at, 4, 1970, 9999, &year) && take_one_of(&at, "-") &&
                take_digits(&at, 2, 1, 12, &month) && take_one_of(&at, "-") &&
                take_digits(&at, 2, 1, days_in_month(year, month), &t.tm_mday) && take_one_of(&at, "Tt ") &&
                take_digits(&at, 2, 0, 23, &t.tm_hour) && take_one_of(&at, ":") &&
                take_digits(&at, 2, 0, 59, &t.tm_min) && take_one_of(&at, ":") &&
                take_digits(&at, 2, 0, 60, &t.tm_sec);
    if (good && take_one_of(&at, ".")) {
        good = isdigit((unsigned char)*at);
        for (int weight = 100; isdigit((unsigned char)*at); weight /= 10)
            milliseconds += weight * (*at++ - '0');
    }
    if (!good || !take_zone(&at, &offset_minutes) || *at)
        return kbn_fail(err, "\"%.60s\" is not a time with a zone, such as 2026-03-01T09:30:00Z", text);
    t.tm_year = year - 1900;
    t.tm_mon = month - 1;
    *wall_ms = ((int64_t)timegm(&t) - (int64_t)offset_minutes * 60) * 1000 + milliseconds;
    return true;
}

bool kbn_time_parse_http(const char *text, int64_t *wall_ms) {
    struct tm calendar = {0};
    const char *end = strptime(text, HTTP_DATE, &calendar);
    if (!end || *end || calendar.tm_year < 70)
        return false;
    *wall_ms = (int64_t)timegm(&calendar) * 1000;
    return true;
}

int64_t kbn_days_until(int64_t end_wall_ms, int64_t now_wall_ms) {
    enum { DAY_MS = 86400000 };
    int64_t left_ms = end_wall_ms - now_wall_ms;
    return left_ms / DAY_MS - (left_ms % DAY_MS < 0);
}

int64_t kbn_month_start_ms(int64_t wall_ms, int ahead) {
    struct tm now = {0};
    gmtime_r(&(time_t){wall_ms / 1000}, &now);
    return (int64_t)timegm(&(struct tm){.tm_year = now.tm_year, .tm_mon = now.tm_mon + ahead, .tm_mday = 1}) *
           1000;
}
