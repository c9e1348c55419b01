#include "kbn/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

typedef struct {
    const char *spellings; /* Each spelling has a blank on both sides. */
    int64_t factor;
} unit;

static const unit time_units[] = {
    {" ms msec millisecond milliseconds ", 1},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {" w week weeks ", INT64_C(7) * DAY},
};
static const unit size_units[] = {
    {"  b byte bytes ", 1},      {" kb k ", 1000},
    {" mb m ", 1000000},         {" gb g ", 1000000000},
    {" tb t ", 1000000000000},   {" kib ", INT64_C(1) << 10},
    {" mib ", INT64_C(1) << 20}, {" gib ", INT64_C(1) << 30},
    {" tib ", INT64_C(1) << 40},
};

static bool is_digit(const char *at, const char *end) {
    return at < end && *at >= '0' && *at <= '9';
}

static bool take_sign(const char **at, const char *end) {
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

/* Stores digits * 10^exponent, rounded half up. */
static bool scale(uint64_t digits, int exponent, kbn_milli *value) {
    for (; exponent > 0 && digits && digits < KBN_MILLI_LIMIT; exponent--)
        digits *= 10;
    for (; exponent < 0 && digits; exponent++)
        digits = (digits + (exponent == -1 ? 5 : 0)) / 10;
    *value = (kbn_milli)digits;
    return digits < KBN_MILLI_LIMIT;
}

/* This is the fast path for what nearly all reports hold: digits, with at most three after a point. */
static bool parse_plain(const char *text, size_t length, kbn_milli *value) {
    static const kbn_milli scales[] = {1000, 100, 10, 1};
    kbn_milli digits = 0;
    size_t point = SIZE_MAX;
    for (size_t i = 0; i < length; i++) {
        if (text[i] >= '0' && text[i] <= '9')
            digits = digits * 10 + (text[i] - '0');
        else if (text[i] == '.' && i > 0 && point == SIZE_MAX)
            point = i;
        else
            return false;
    }
    size_t places = point == SIZE_MAX ? 0 : length - 1 - point;
    if (places < KBN_COUNT(scales))
        *value = digits * scales[places];
    return places < KBN_COUNT(scales);
}

bool kbn_milli_parse(const char *text, size_t length, kbn_milli *value) {
    if (length > 0 && length < 15 && parse_plain(text, length, value))
        return true;
    const char *at = text, *end = text + length;
    while (at < end && *at == ' ')
        at++;
    while (at < end && end[-1] == ' ')
        end--;
    bool negative = take_sign(&at, end), any = false, in_fraction = false;
    uint64_t digits = 0;
    int exponent = 3;
    for (; is_digit(at, end) || (at < end && *at == '.' && !in_fraction); at++) {
        if (*at == '.') {
            in_fraction = true;
        } else if (digits < KBN_MILLI_LIMIT) {
            digits = digits * 10 + (uint64_t)(*at - '0');
            exponent -= in_fraction;
            any = true;
        } else {
            exponent += !in_fraction;
        }
    }
    if (any && at < end && (*at == 'e' || *at == 'E')) {
        at++;
        bool down = take_sign(&at, end);
        int written = 0;
        for (any = is_digit(at, end); is_digit(at, end); at++)
            written = KBN_MIN(written * 10 + (*at - '0'), 9999);
        exponent += down ? -written : written;
    }
    if (!any || at != end || !scale(digits, exponent, value))
        return false;
    *value = negative ? -*value : *value;
    return true;
}

kbn_number_text kbn_milli_format(kbn_milli value) {
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    char reversed[24];
    size_t count = 0;
    for (int place = 0; place < 4 || rest; place++, rest /= 10) {
        if (place == 3 && count)
            reversed[count++] = '.';
        if (place >= 3 || count || rest % 10)
            reversed[count++] = (char)('0' + rest % 10);
    }
    kbn_number_text out = {.text = "-"};
    for (char *at = out.text + (value < 0); count;)
        *at++ = reversed[--count];
    return out;
}

kbn_milli kbn_milli_from_double(double value) {
    return llround(fmax(fmin(value, 9e14), -9e14) * 1000);
}

bool kbn_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value, kbn_error *err) {
    char *end;
    intmax_t number = strtoimax(text, &end, 10);
    bool overflowed = number == INTMAX_MIN || number == INTMAX_MAX;
    if (end == text || end[strspn(end, " ")] || overflowed || number < least || number > most)
        return kbn_fail(err, "\"%.60s\" is not a whole number from %" PRId64 " to %" PRId64, text, least,
                        most);
    *value = number;
    return true;
}

static const char *skip_blanks(const char *at) {
    for (;;) {
        at += strspn(at, " \t");
        if (strncmp(at, "\xc2\xa0", 2) != 0)
            return at;
        at += 2;
    }
}

/* Reads one number and its unit, and adds their product to `total`. */
static bool take_quantity(const char **at, const unit *units, size_t unit_count, int64_t *total) {
    size_t length = strspn(*at, "0123456789."), letters = 0;
    kbn_milli number;
    if (!kbn_milli_parse(*at, length, &number))
        return false;
    const char *name = skip_blanks(*at + length);
    while (isalpha((unsigned char)name[letters]))
        letters++;
    char wanted[24];
    snprintf(wanted, sizeof wanted, " %.*s ", (int)KBN_MIN(letters, 20), name);
    *at = skip_blanks(name + letters);
    for (size_t i = 0; i < unit_count; i++) {
        int64_t product;
        if (strcasestr(units[i].spellings, wanted))
            return !__builtin_mul_overflow(number, units[i].factor, &product) && product < KBN_MILLI_LIMIT &&
                   (*total += (product + 500) / 1000) < KBN_MILLI_LIMIT / 1000;
    }
    return false;
}

bool kbn_parse_duration(const char *text, int64_t *duration_ms, kbn_error *err) {
    const char *at = skip_blanks(text);
    kbn_milli bare;
    if (kbn_milli_parse(at, strlen(at), &bare) && bare >= 0) {
        if (bare != 0)
            return kbn_fail(err, "\"%.30s\" has no unit; write %.30sms or %.30ss", at, at, at);
        *duration_ms = 0;
        return true;
    }
    int64_t total = 0;
    do {
        if (!take_quantity(&at, time_units, KBN_COUNT(time_units), &total))
            return kbn_fail(err, "\"%.60s\" is not a duration; write one such as 100ms, 1.5s, 5m, 2h or 7d",
                            text);
    } while (*at);
    *duration_ms = total;
    return true;
}

bool kbn_parse_size(const char *text, int64_t *bytes, kbn_error *err) {
    const char *at = skip_blanks(text);
    int64_t total = 0;
    if (!take_quantity(&at, size_units, KBN_COUNT(size_units), &total) || *at)
        return kbn_fail(err, "\"%.60s\" is not a size; write one such as 300kB, 64MiB or 10GB", text);
    *bytes = total;
    return true;
}

bool kbn_parse_percent(const char *text, kbn_milli *percent, kbn_error *err) {
    const char *at = skip_blanks(text);
    size_t length = strspn(at, "0123456789.");
    const char *rest = skip_blanks(at + length);
    if (*skip_blanks(rest + (*rest == '%')) || !kbn_milli_parse(at, length, percent) || *percent > 100000)
        return kbn_fail(err, "\"%.60s\" is not a percentage from 0%% to 100%%, such as 2.5%%", text);
    return true;
}

bool kbn_parse_switch(const char *text, bool *on, kbn_error *err) {
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};
    for (size_t i = 0; i < KBN_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    }
    return kbn_fail(err, "\"%.60s\" is neither on nor off", text);
}

kbn_number_text kbn_duration_format(int64_t duration_ms) {
    static const unit units[] = {{"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"ms", 1}};
    const unit *fit = duration_ms ? units : &units[3];
    while (duration_ms % fit->factor)
        fit++;
    kbn_number_text out;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", duration_ms / fit->factor, fit->spellings);
    return out;
}

kbn_number_text kbn_age_format(int64_t duration_ms) {
    int seconds = (int)KBN_MIN(KBN_MAX(duration_ms, 0) / SECOND, INT32_MAX);
    int minutes = seconds / 60, hours = minutes / 60;
    kbn_number_text out;
    if (hours >= 24)
        snprintf(out.text, sizeof out.text, hours % 24 ? "%d d %d h" : "%d d", hours / 24, hours % 24);
    else if (hours)
        snprintf(out.text, sizeof out.text, minutes % 60 ? "%d h %d min" : "%d h", hours, minutes % 60);
    else if (minutes)
        snprintf(out.text, sizeof out.text, "%d min", minutes);
    else
        snprintf(out.text, sizeof out.text, "%d s", seconds);
    return out;
}

kbn_number_text kbn_length_format(int64_t duration_ms) {
    int64_t tenths = (KBN_MAX(duration_ms, 0) + 50) / 100, seconds = (tenths + 5) / 10;
    kbn_number_text out;
    if (tenths < 100)
        snprintf(out.text, sizeof out.text, "%.20s s",
                 kbn_milli_format(tenths ? tenths * 100 : KBN_MAX(duration_ms, 0)).text);
    else if (seconds > 60 && seconds < 3600 && seconds % 60)
        snprintf(out.text, sizeof out.text, "%d min %d s", (int)(seconds / 60), (int)(seconds % 60));
    else
        return kbn_age_format(seconds * SECOND);
    return out;
}
