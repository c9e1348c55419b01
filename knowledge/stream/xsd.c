#include "xsd.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "kbn/base/text.h"

#define EXACT_LIMIT (100 * KBN_EXACT_ONE * KBN_EXACT_ONE)

static const char digits[] = "0123456789";

/* The first of each type gives its name to computed values. */
static const struct {
    const char *iri;
    kbn_xsd_type type;
    double least, most; /* These bound an integer. */
} datatypes[] = {
    {KBN_XSD_NS "integer", KBN_TYPE_INTEGER, -INFINITY, INFINITY},
    {KBN_XSD_NS "decimal", KBN_TYPE_DECIMAL, 0, 0},
    {KBN_XSD_NS "double", KBN_TYPE_DOUBLE, 0, 0},
    {KBN_XSD_NS "float", KBN_TYPE_FLOAT, 0, 0},
    {KBN_XSD_NS "boolean", KBN_TYPE_BOOLEAN, 0, 0},
    {KBN_XSD_NS "dateTime", KBN_TYPE_DATE_TIME, 0, 0},
    {KBN_XSD_NS "dateTimeStamp", KBN_TYPE_DATE_TIME, 0, 0},
    {KBN_XSD_NS "date", KBN_TYPE_DATE, 0, 0},
    {KBN_XSD_NS "string", KBN_TYPE_STRING, 0, 0},
    {KBN_XSD_NS "long", KBN_TYPE_INTEGER, -0x1p63, 0x1p63},
    {KBN_XSD_NS "int", KBN_TYPE_INTEGER, INT32_MIN, INT32_MAX},
    {KBN_XSD_NS "short", KBN_TYPE_INTEGER, INT16_MIN, INT16_MAX},
    {KBN_XSD_NS "byte", KBN_TYPE_INTEGER, INT8_MIN, INT8_MAX},
    {KBN_XSD_NS "unsignedLong", KBN_TYPE_INTEGER, 0, 0x1p64},
    {KBN_XSD_NS "unsignedInt", KBN_TYPE_INTEGER, 0, UINT32_MAX},
    {KBN_XSD_NS "unsignedShort", KBN_TYPE_INTEGER, 0, UINT16_MAX},
    {KBN_XSD_NS "unsignedByte", KBN_TYPE_INTEGER, 0, UINT8_MAX},
    {KBN_XSD_NS "nonNegativeInteger", KBN_TYPE_INTEGER, 0, INFINITY},
    {KBN_XSD_NS "positiveInteger", KBN_TYPE_INTEGER, 1, INFINITY},
    {KBN_XSD_NS "nonPositiveInteger", KBN_TYPE_INTEGER, -INFINITY, 0},
    {KBN_XSD_NS "negativeInteger", KBN_TYPE_INTEGER, -INFINITY, -1},
};

const char *kbn_xsd_datatype(kbn_xsd_type type) {
    for (size_t i = 0; i < KBN_COUNT(datatypes); i++)
        if (datatypes[i].type == type)
            return datatypes[i].iri;
    return NULL;
}

const char *kbn_xsd_datatype_of_number(const char *text, size_t length) {
    if (memchr(text, 'e', length) || memchr(text, 'E', length))
        return KBN_XSD_NS "double";
    return memchr(text, '.', length) ? KBN_XSD_NS "decimal" : KBN_XSD_NS "integer";
}

/* ---- Reading ---- */

static kbn_xsd make_real(kbn_xsd_type type, double real) {
    return (kbn_xsd){.type = type, .real = type == KBN_TYPE_FLOAT ? (float)real : real};
}

static kbn_xsd make_exact(kbn_xsd_type type, kbn_exact exact) {
    return exact > -EXACT_LIMIT && exact < EXACT_LIMIT ? (kbn_xsd){.type = type, .exact = exact}
                                                       : KBN_XSD_ERROR;
}

/* Reads the digits after a point. Those past the eighteenth are dropped. */
static kbn_exact read_fraction(const char *at) {
    int64_t fraction = 0;
    for (int64_t unit = (int64_t)KBN_EXACT_ONE / 10; unit && isdigit((unsigned char)*at); unit /= 10)
        fraction += unit * (*at++ - '0');
    return fraction;
}

static bool is_number(const char *text, kbn_xsd_type type) {
    const char *at = text + (*text == '+' || *text == '-');
    bool real = type >= KBN_TYPE_FLOAT;
    if (real && (strcmp(at, "INF") == 0 || strcmp(text, "NaN") == 0))
        return true;
    size_t whole = strspn(at, digits);
    bool point = type != KBN_TYPE_INTEGER && at[whole] == '.';
    size_t fraction = point ? strspn(at + whole + 1, digits) : 0;
    at += whole + point + fraction;
    if (real && (*at == 'e' || *at == 'E')) {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (isdigit((unsigned char)*exponent))
            at = exponent + strspn(exponent, digits);
    }
    return whole + fraction > 0 && !*at;
}

/* A number too large to be exact is taken as a double. */
static kbn_xsd read_number(const char *text, kbn_xsd_type type) {
    if (!is_number(text, type))
        return (kbn_xsd){.type = KBN_TYPE_MALFORMED};
    if (type >= KBN_TYPE_FLOAT)
        return make_real(type, strtod(text, NULL));
    kbn_exact whole = 0;
    const char *at = text + (*text == '+' || *text == '-');
    for (; isdigit((unsigned char)*at); at++)
        if ((whole = 10 * whole + (*at - '0')) >= 100 * KBN_EXACT_ONE)
            return make_real(KBN_TYPE_DOUBLE, strtod(text, NULL));
    kbn_exact exact = whole * KBN_EXACT_ONE + (*at ? read_fraction(at + 1) : 0);
    return make_exact(type, *text == '-' ? -exact : exact);
}

static kbn_xsd read_boolean(const char *text) {
    bool truth = strcmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (truth || strcmp(text, "false") == 0 || strcmp(text, "0") == 0)
        return kbn_xsd_boolean(truth);
    return (kbn_xsd){.type = KBN_TYPE_MALFORMED};
}

/* Reads two digits after `mark`. */
static bool read_field(const char **at, char mark, int most, int *field) {
    const char *text = *at;
    if (*text != mark || !isdigit((unsigned char)text[1]) || !isdigit((unsigned char)text[2]))
        return false;
    *at += 3;
    *field = 10 * (text[1] - '0') + (text[2] - '0');
    return *field <= most;
}

static bool read_day(const char **at, kbn_exact *seconds) {
    size_t sign = **at == '-', length = strspn(*at + sign, digits);
    if (length < 4 || length > 8)
        return false;
    struct tm day = {.tm_year = (int)strtol(*at, NULL, 10) - 1900};
    int month;
    *at += sign + length;
    if (!read_field(at, '-', 12, &month) || !read_field(at, '-', 31, &day.tm_mday))
        return false;
    day.tm_mon = month - 1;
    *seconds = timegm(&day) * KBN_EXACT_ONE;
    return day.tm_mon == month - 1; /* Otherwise timegm() has normalised a day that does not exist. */
}

static bool add_time_of_day(const char **at, kbn_exact *seconds) {
    int hour, minute, second;
    if (!read_field(at, 'T', 24, &hour) || !read_field(at, ':', 59, &minute) ||
        !read_field(at, ':', 59, &second))
        return false;
    kbn_exact time = (hour * 3600 + minute * 60 + second) * KBN_EXACT_ONE;
    if (**at == '.' && isdigit((unsigned char)(*at)[1])) {
        time += read_fraction(++*at);
        *at += strspn(*at, digits);
    }
    *seconds += time;
    return time <= 86400 * KBN_EXACT_ONE;
}

static kbn_xsd read_time(const char *at, kbn_xsd_type type) {
    kbn_xsd time = {.type = type};
    bool good = read_day(&at, &time.exact) && (type == KBN_TYPE_DATE || add_time_of_day(&at, &time.exact));
    int hours = 0, minutes = 0, sign = *at == '-' ? -1 : 1;
    time.zoned = *at;
    if (*at == 'Z')
        at++;
    else if (*at == '+' || *at == '-')
        good = good && read_field(&at, *at, 14, &hours) && read_field(&at, ':', 59, &minutes);
    time.zone_minutes = (int16_t)(sign * (hours * 60 + minutes));
    time.exact -= KBN_EXACT_ONE * 60 * time.zone_minutes;
    return good && !*at ? time : (kbn_xsd){.type = KBN_TYPE_OTHER};
}

static double real_of(const kbn_xsd *value) {
    if (value->type == KBN_TYPE_FLOAT || value->type == KBN_TYPE_DOUBLE)
        return value->real;
    /* The wider type rounds once, where a double would twice and make 0.1 differ from 0.1e0. */
    return (double)((long double)value->exact / 1e18L);
}

kbn_xsd kbn_xsd_read(const kbn_stream_term *term) {
    if (term->kind != KBN_RDF_LITERAL)
        return (kbn_xsd){.type = term->kind == KBN_RDF_IRI ? KBN_TYPE_IRI : KBN_TYPE_BLANK};
    if (!term->datatype)
        return (kbn_xsd){.type = term->language ? KBN_TYPE_TAGGED : KBN_TYPE_STRING};
    size_t i = 0;
    while (i < KBN_COUNT(datatypes) && strcmp(datatypes[i].iri, term->datatype) != 0)
        i++;
    if (i == KBN_COUNT(datatypes) || strlen(term->text) != term->length)
        return (kbn_xsd){.type = KBN_TYPE_OTHER};
    kbn_xsd_type type = datatypes[i].type;
    if (type == KBN_TYPE_BOOLEAN)
        return read_boolean(term->text);
    if (type == KBN_TYPE_STRING)
        return (kbn_xsd){.type = type};
    if (!kbn_xsd_is_number(type))
        return read_time(term->text, type);
    kbn_xsd number = read_number(term->text, type);
    bool limited = i > 0 && type == KBN_TYPE_INTEGER && number.type != KBN_TYPE_MALFORMED;
    if (limited && (real_of(&number) < datatypes[i].least || real_of(&number) > datatypes[i].most))
        return (kbn_xsd){.type = KBN_TYPE_MALFORMED};
    return number;
}

/* ---- Writing ---- */

static kbn_xsd_text format_exact(kbn_exact exact) {
    kbn_xsd_text out;
    kbn_exact size = exact < 0 ? -exact : exact, whole = size / KBN_EXACT_ONE;
    unsigned long long tens = (unsigned long long)(whole / 10),
                       fraction = (unsigned long long)(size % KBN_EXACT_ONE);
    int length = snprintf(out.text, sizeof out.text, "%s%.0llu%u.%018llu", exact < 0 ? "-" : "", tens,
                          (unsigned)(whole % 10), fraction);
    while (out.text[--length] == '0')
        continue;
    out.text[length + (out.text[length] != '.')] = '\0';
    return out;
}

kbn_xsd_text kbn_xsd_format(const kbn_xsd *value) {
    if (value->type == KBN_TYPE_BOOLEAN)
        return value->exact ? (kbn_xsd_text){"true"} : (kbn_xsd_text){"false"};
    if (value->type <= KBN_TYPE_DECIMAL)
        return format_exact(value->exact);
    if (isnan(value->real))
        return (kbn_xsd_text){"NaN"};
    if (isinf(value->real))
        return value->real > 0 ? (kbn_xsd_text){"INF"} : (kbn_xsd_text){"-INF"};
    /* Find the fewest digits that read back as the same number. */
    kbn_xsd_text out;
    for (int precision = value->type == KBN_TYPE_FLOAT ? 6 : 15; precision <= 17; precision++) {
        snprintf(out.text, sizeof out.text, "%.*G", precision, value->real);
        if (make_real(value->type, strtod(out.text, NULL)).real == value->real)
            break;
    }
    return out;
}

/* ---- Arithmetic ---- */

kbn_exact kbn_exact_floor(kbn_exact number) {
    kbn_exact rest = number % KBN_EXACT_ONE;
    return number - rest - (rest < 0 ? KBN_EXACT_ONE : 0);
}

/* Converts a number by way of its shortest text, so that 0.1e0 becomes 0.1. */
static kbn_xsd exact_of_real(const kbn_xsd *value) {
    if (!(fabs(value->real) < 1e20))
        return KBN_XSD_ERROR;
    kbn_xsd_text text = kbn_xsd_format(value);
    if (strchr(text.text, 'E'))
        snprintf(text.text, sizeof text.text, "%.18f", value->real);
    return read_number(text.text, KBN_TYPE_DECIMAL);
}

kbn_xsd kbn_xsd_convert(const kbn_xsd *value, kbn_xsd_type type) {
    bool real = value->type == KBN_TYPE_FLOAT || value->type == KBN_TYPE_DOUBLE;
    if (type == KBN_TYPE_BOOLEAN)
        return kbn_xsd_boolean(real ? value->real != 0 && !isnan(value->real) : value->exact != 0);
    if (type >= KBN_TYPE_FLOAT)
        return make_real(type, real_of(value));
    kbn_xsd exact = real ? exact_of_real(value) : *value;
    if (real && exact.type != KBN_TYPE_DECIMAL)
        return KBN_XSD_ERROR;
    return make_exact(type, exact.exact - (type == KBN_TYPE_INTEGER ? exact.exact % KBN_EXACT_ONE : 0));
}

static kbn_xsd multiply(kbn_xsd_type type, kbn_exact a, kbn_exact b) {
    kbn_exact whole = a / KBN_EXACT_ONE, fraction = a % KBN_EXACT_ONE;
    long double size = fabsl((long double)whole * (long double)b);
    kbn_exact rest = fraction * (b / KBN_EXACT_ONE) + fraction * (b % KBN_EXACT_ONE) / KBN_EXACT_ONE, product;
    if (size > 1.5L * (long double)EXACT_LIMIT || __builtin_add_overflow(whole * b, rest, &product))
        return KBN_XSD_ERROR;
    return make_exact(type, product);
}

/* Long division, since the dividend times 10^18 would not fit. */
static kbn_xsd divide(kbn_exact a, kbn_exact b) {
    bool negative = (a < 0) != (b < 0);
    a = a < 0 ? -a : a;
    b = b < 0 ? -b : b;
    if (b % KBN_EXACT_ONE == 0 && b)
        return make_exact(KBN_TYPE_DECIMAL, (negative ? -a : a) / (b / KBN_EXACT_ONE));
    if (!b || a / b >= 100 * KBN_EXACT_ONE)
        return KBN_XSD_ERROR;
    for (; b > EXACT_LIMIT / 10; b /= 10)
        a /= 10;
    kbn_exact quotient = a / b, rest = a % b;
    for (int place = 0; place < 18; place++) {
        quotient = 10 * quotient + 10 * rest / b;
        rest = 10 * rest % b;
    }
    return make_exact(KBN_TYPE_DECIMAL, negative ? -quotient : quotient);
}

kbn_xsd kbn_xsd_calculate(char sign, const kbn_xsd *a, const kbn_xsd *b) {
    if (!kbn_xsd_is_number(a->type) || !kbn_xsd_is_number(b->type))
        return KBN_XSD_ERROR;
    kbn_xsd_type type = KBN_MAX(a->type, b->type);
    if (type >= KBN_TYPE_FLOAT) {
        double x = kbn_xsd_convert(a, type).real, y = kbn_xsd_convert(b, type).real;
        if (sign == '+')
            return make_real(type, x + y);
        if (sign == '-')
            return make_real(type, x - y);
        return make_real(type, sign == '*' ? x * y : x / y);
    }
    if (sign == '*')
        return multiply(type, a->exact, b->exact);
    if (sign == '/')
        return divide(a->exact, b->exact);
    kbn_exact sum;
    bool overflows = __builtin_add_overflow(a->exact, sign == '+' ? b->exact : -b->exact, &sum);
    return overflows ? KBN_XSD_ERROR : make_exact(type, sum);
}
