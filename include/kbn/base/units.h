/* units.h: numbers and quantities as people write them. Nothing here depends on the locale. */
#pragma once

#include "kbn/base/error.h"

/* A decimal in thousandths: 17.214 is 17214. Sums and comparisons are exact. */
typedef int64_t kbn_milli;
#define KBN_MILLI_LIMIT INT64_C(1000000000000000000) /* No value reaches it, so differences fit. */

typedef struct {
    char text[32];
} kbn_number_text;

/* Reads a decimal with optional sign, exponent and surrounding blanks, and rounds it to three places.
 * False for anything else, NaN and infinity included, and for 10^15 or more. */
bool kbn_milli_parse(const char *text, size_t length, kbn_milli *value);
kbn_number_text kbn_milli_format(kbn_milli value); /* No trailing zeros. */
kbn_milli kbn_milli_from_double(double value);

/* In these, a blank may stand before the unit, and the unit's letter case is free. */
bool kbn_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value, kbn_error *err);
bool kbn_parse_duration(const char *text, int64_t *duration_ms, kbn_error *err); /* 100ms, 1.5 s, 1h30m, 0 */
bool kbn_parse_size(const char *text, int64_t *bytes, kbn_error *err);           /* 10GB, 4 MiB, 512 */
bool kbn_parse_percent(const char *text, kbn_milli *percent, kbn_error *err);    /* 5%, 0.5 */
bool kbn_parse_switch(const char *text, bool *on, kbn_error *err);               /* on, no, true, 0 */

/* Exact, in the largest unit that divides it: "90s", "5m". kbn_parse_duration() reads it back. */
kbn_number_text kbn_duration_format(int64_t duration_ms);
/* Rounded for reading: "4 s", "3 min", "2 h 5 min". */
kbn_number_text kbn_age_format(int64_t duration_ms);
