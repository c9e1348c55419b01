/* json.h: conveniences around Jansson, which reads and writes all JSON outside the hot paths. */
#pragma once

#include <jansson.h>

#include "kbn/base/buffer.h"

/* Returns the string under `key`, or NULL if there is none. It lives as long as `object`. */
const char *kbn_json_text(const json_t *object, const char *key);
/* Appends `value` without blanks, and with each object's keys in the order in which they were set. */
void kbn_json_write(const json_t *value, kbn_buffer *out);
