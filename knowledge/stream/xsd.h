/* xsd.h: what a term means, by XML Schema's datatypes, and arithmetic on that. */
#pragma once

#include "kbn/knowledge/stream.h"

/* A number in units of 10^-18, so that sums of decimals are exact. It reaches 10^20. */
__extension__ typedef __int128 kbn_exact;
#define KBN_EXACT_ONE ((kbn_exact)1000000000000000000)

/* The types stand in the order of ORDER BY. Numbers stand in the order in which they are promoted. */
typedef enum {
    KBN_TYPE_ERROR, /* An unbound variable has this type too. */
    KBN_TYPE_BLANK,
    KBN_TYPE_IRI,
    KBN_TYPE_INTEGER,
    KBN_TYPE_DECIMAL,
    KBN_TYPE_FLOAT,
    KBN_TYPE_DOUBLE,
    KBN_TYPE_BOOLEAN,
    KBN_TYPE_DATE_TIME,
    KBN_TYPE_DATE,
    KBN_TYPE_STRING,
    KBN_TYPE_TAGGED,    /* It is a string with a language. */
    KBN_TYPE_MALFORMED, /* It is not the number or the boolean that its datatype says. */
    KBN_TYPE_OTHER,
} kbn_xsd_type;

typedef struct kbn_symbol kbn_symbol;

/* A value. A zeroed one is an error. */
typedef struct {
    kbn_xsd_type type;
    bool zoned;
    int16_t zone_minutes;
    kbn_symbol *symbol; /* It is NULL only for a computed number or boolean. */
    union {
        kbn_exact exact; /* An integer, a decimal, a boolean as 0 or 1, or a time in seconds since 1970. */
        double real;
    };
} kbn_xsd;

#define KBN_XSD_ERROR ((kbn_xsd){0})

static inline bool kbn_xsd_is_number(kbn_xsd_type type) {
    return type >= KBN_TYPE_INTEGER && type <= KBN_TYPE_DOUBLE;
}

static inline kbn_xsd kbn_xsd_boolean(bool truth) {
    return (kbn_xsd){.type = KBN_TYPE_BOOLEAN, .exact = truth ? KBN_EXACT_ONE : 0};
}

static inline kbn_xsd kbn_xsd_integer(int64_t number) {
    return (kbn_xsd){.type = KBN_TYPE_INTEGER, .exact = number * KBN_EXACT_ONE};
}

/* Parses a term, whose text must end in a NUL. The result has no symbol. */
kbn_xsd kbn_xsd_read(const kbn_stream_term *term);
const char *kbn_xsd_datatype(kbn_xsd_type type); /* Returns the IRI, or NULL if it has none. */

/* Returns the datatype that the spelling of a number gives it in SPARQL and Turtle. */
const char *kbn_xsd_datatype_of_number(const char *text, size_t length);

typedef struct {
    char text[48];
} kbn_xsd_text;

kbn_xsd_text kbn_xsd_format(const kbn_xsd *value); /* It must be a number or a boolean. */

/* Converts between the types of numbers and booleans. */
kbn_xsd kbn_xsd_convert(const kbn_xsd *value, kbn_xsd_type type);
/* `sign` is one of + - * /. */
kbn_xsd kbn_xsd_calculate(char sign, const kbn_xsd *a, const kbn_xsd *b);
kbn_exact kbn_exact_floor(kbn_exact number);
