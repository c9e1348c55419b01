/* fields.h: the fields of a message, as a kbn_content holds them. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/knowledge/content.h"

typedef enum {
    KBN_DATUM_MISSING,
    KBN_DATUM_NUMBER,
    KBN_DATUM_TRUTH, /* Its `number` is 0 or 1. */
    KBN_DATUM_TEXT,
    KBN_DATUM_BAG,
    KBN_DATUM_OTHER, /* It is an object, or an array inside an array. */
} kbn_datum_type;

/* A range of the message's `texts`, or for a bag of its `elements`. */
typedef struct {
    uint32_t start, length;
} kbn_content_range;

typedef struct {
    kbn_datum_type type;
    int16_t rest; /* See kbn_read_rest(). */
    double number;
    kbn_content_range content;
} kbn_datum;

typedef struct {
    kbn_content_range name;
    uint32_t hash;
    kbn_datum datum;
} kbn_content_field;

struct kbn_content {
    KBN_ARRAY(kbn_content_field) fields; /* Each name occurs once. */
    KBN_ARRAY(kbn_datum) elements;
    kbn_buffer texts;
    KBN_ARRAY(uint32_t) slots; /* A hash table, in which a slot is one more than a field's index, or 0. */
    bool keeps_digits;         /* With this, a number's `content` is its text. */
    bool is_json;
};

/* This is FNV-1a. On the short names and values of a message it takes fewer instructions than kbn_hash(). */
uint32_t kbn_field_hash(const char *name, size_t length);
/* Returns NULL if there is no field of that name. */
kbn_content_field *kbn_content_find(const kbn_content *message, const char *name, size_t length,
                                    uint32_t hash);

/* From here on, a double stands for several integers. */
#define KBN_LEAST_ROUNDED 0x1p53

/* Returns the difference between an integer of up to 64 bits and `rounded`, the double that it was read as.
 * For any other number it returns 0. */
int16_t kbn_read_rest(const char *text, size_t length, double rounded);
