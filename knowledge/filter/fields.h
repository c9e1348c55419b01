/* fields.h: inside a kbn_content. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/knowledge/content.h"

typedef enum {
    KBN_DATUM_MISSING,
    KBN_DATUM_NUMBER,
    KBN_DATUM_TRUTH, /* `number` is 0 or 1 */
    KBN_DATUM_TEXT,
    KBN_DATUM_BAG,
    KBN_DATUM_OTHER, /* an object, or an array inside an array */
} kbn_datum_type;

/* A stretch of the message's `texts`, or for a bag of its `elements`. */
typedef struct {
    uint32_t start, length;
} kbn_stretch;

typedef struct {
    kbn_datum_type type;
    int16_t rest; /* see kbn_read_rest() */
    double number;
    kbn_stretch content;
} kbn_datum;

typedef struct {
    kbn_stretch name;
    uint32_t hash;
    kbn_datum datum;
} kbn_field;

struct kbn_content {
    KBN_ARRAY(kbn_field) fields; /* each name once */
    KBN_ARRAY(kbn_datum) elements;
    kbn_buffer texts;
    KBN_ARRAY(uint32_t) places; /* a hash table: one more than a field's index, or 0 */
    bool keeps_digits;          /* a number's `content` is then its text */
    bool is_json;
};

uint32_t kbn_field_hash(const char *name, size_t length);
/* NULL if there is none of that name. */
kbn_field *kbn_content_find(const kbn_content *message, const char *name, size_t length, uint32_t hash);

/* As strtod(), for a number that is well formed. */
double kbn_read_decimal(const char *text, size_t length);

/* From here on, a double stands for several integers. */
#define KBN_LEAST_ROUNDED 0x1p53

/* What an integer of up to 64 bits has more than `rounded`, the double that it was read as. Else 0. */
int16_t kbn_read_rest(const char *text, size_t length, double rounded);
