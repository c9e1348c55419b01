/* fields.h: the names and values of a query string or a form. A zeroed kbn_fields is empty. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/buffer.h"
#include "kbn/base/error.h"
#include "kbn/model/link.h"

enum { KBN_MAX_FIELDS = 4096 };

typedef struct {
    const char *name, *value;
} kbn_form_field;

/* Every string is UTF-8 whose only control characters are tabs and line ends, so it is safe in XML. */
typedef struct {
    KBN_ARRAY(kbn_form_field) all;
    kbn_arena arena;
} kbn_fields;

/* Adds the fields of application/x-www-form-urlencoded text. */
bool kbn_fields_parse(kbn_fields *fields, const char *text, size_t size, kbn_error *err);
/* Replaces all fields of that name with one, or with none if `value` is NULL. Copies both. */
void kbn_fields_set(kbn_fields *fields, const char *name, const char *value);
/* Appends them as a query string, without the empty ones. */
void kbn_fields_write(const kbn_fields *fields, kbn_buffer *out);
void kbn_fields_free(kbn_fields *fields);

/* Returns the first value. A browser sends what was left blank too, so an empty one is NULL like a missing
 * one. */
const char *kbn_fields_get(const kbn_fields *fields, const char *name);
/* Returns the first value, or NULL with an error that names the field. */
const char *kbn_fields_require(const kbn_fields *fields, const char *name, kbn_error *err);
/* Adds every line of every value of that name to `lines`, once each. */
void kbn_fields_get_lines(const kbn_fields *fields, const char *name, kbn_strings *lines);

/* Each leaves the result as it is when there is no such field, and names the field in an error. */
bool kbn_fields_get_switch(const kbn_fields *fields, const char *name, bool *on, kbn_error *err);
bool kbn_fields_get_number(const kbn_fields *fields, const char *name, int64_t least, int64_t most,
                           int64_t *number, kbn_error *err);
bool kbn_fields_get_duration(const kbn_fields *fields, const char *name, int64_t *duration_ms,
                             kbn_error *err);
bool kbn_fields_get_time(const kbn_fields *fields, const char *name, int64_t *wall_ms, kbn_error *err);
bool kbn_fields_get_word(const kbn_fields *fields, const char *name, const char *const *words, size_t count,
                         size_t *index, kbn_error *err);

/* Reads from, to, name and kind. The key borrows its strings from `fields`. */
bool kbn_read_link_key(const kbn_fields *fields, kbn_link_key *key, kbn_error *err);
