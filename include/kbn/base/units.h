/* units.h: numbers and quantities as people write them. Nothing here depends on the locale. */
#pragma once

#include "kbn/base/error.h"

/* A decimal in thousandths: 17.214 is 17214. Sums and comparisons are exact. */
typedef int64_t kbn_milli;
#define KBN_MILLI_LIMIT INT64_C(1000000000000000000) /* No value reaches it, so differences fit. */

typedef struct {
    char text[32];
} kbn_number_text;

/* Reads a decimal with an optional sign, exponent and surrounding blanks, and rounds it to three places.
 * It returns false for anything else, including NaN, infinity and values of 10^15 or more. */
bool kbn_milli_parse(const char *text, size_t length, kbn_milli *value);
/* Writes the number without trailing zeros. */
kbn_number_text kbn_milli_format(kbn_milli value);
kbn_milli kbn_milli_from_double(double value);

/* Reads a whole number from `least` to `most`. */
bool kbn_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value, kbn_error *err);
/* Reads a duration such as 100ms, 1.5 s, 1h30m or 0. Here and below, a blank may stand before the unit,
 * and the unit may be in any letter case. */
bool kbn_parse_duration(const char *text, int64_t *duration_ms, kbn_error *err);
/* Reads a size such as 10GB, 4 MiB or 512. */
bool kbn_parse_size(const char *text, int64_t *bytes, kbn_error *err);
/* Reads a percentage such as 5% or 0.5. */
bool kbn_parse_percent(const char *text, kbn_milli *percent, kbn_error *err);
/* Reads a truth value such as on, no, true or 0. */
bool kbn_parse_switch(const char *text, bool *on, kbn_error *err);

/* Writes a duration exactly, in the largest unit that divides it, such as "90s" or "5m".
 * kbn_parse_duration() reads it back. */
kbn_number_text kbn_duration_format(int64_t duration_ms);
/* Writes a duration rounded for people, such as "4 s", "3 min" or "2 h 5 min". */
kbn_number_text kbn_age_format(int64_t duration_ms);
/* Does the same more closely for what is under an hour, such as "0.4 s" or "3 min 59 s". */
kbn_number_text kbn_length_format(int64_t duration_ms);
