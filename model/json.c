#include "kbn/model/json.h"

const char *kbn_json_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int append(const char *bytes, size_t size, void *out) {
    kbn_buffer_add(out, bytes, size);
    return 0;
}

void kbn_json_write(const json_t *value, kbn_buffer *out) {
    /* With 15 digits, a decimal such as 0.1 is written as it was typed. */
    json_dump_callback(value, append, out, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}
