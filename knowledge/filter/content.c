#include <ctype.h>
#include <math.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "filter/fields.h"

enum { FIRST_SLOTS = 64, MOST_TEXT_BYTES = 256 << 20 };
static const char property_prefix[] = "prop.";

kbn_content *kbn_content_new(void) {
    return kbn_alloc(1, sizeof(kbn_content));
}

kbn_content *kbn_content_new_exact(void) {
    kbn_content *message = kbn_content_new();
    message->keeps_digits = true;
    return message;
}

void kbn_content_free(kbn_content *message) {
    if (!message)
        return;
    free(message->fields.items);
    free(message->elements.items);
    free(message->slots.items);
    kbn_buffer_free(&message->texts);
    free(message);
}

uint32_t kbn_field_hash(const char *name, size_t length) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)name[i]) * 16777619U;
    return hash ^ hash >> 16;
}

static uint32_t *slot_of(const kbn_content *m, const char *name, size_t length, uint32_t hash) {
    for (size_t mask = m->slots.count - 1, at = hash & mask;; at = (at + 1) & mask) {
        uint32_t *slot = &m->slots.items[at];
        const kbn_content_field *field = *slot ? &m->fields.items[*slot - 1] : NULL;
        if (!field || (field->hash == hash && field->name.length == length &&
                       memcmp(m->texts.data + field->name.start, name, length) == 0))
            return slot;
    }
}

kbn_content_field *kbn_content_find(const kbn_content *m, const char *name, size_t length, uint32_t hash) {
    uint32_t slot = m->slots.count ? *slot_of(m, name, length, hash) : 0;
    return slot ? &m->fields.items[slot - 1] : NULL;
}

static void rehash(kbn_content *m, size_t count) {
    KBN_RESERVE(m->slots, count);
    memset(m->slots.items, 0, count * sizeof *m->slots.items);
    m->slots.count = count;
    KBN_EACH (field, m->fields)
        *slot_of(m, m->texts.data + field->name.start, field->name.length, field->hash) =
            (uint32_t)(field - m->fields.items + 1);
}

static kbn_content_range store_text(kbn_content *m, const void *text, size_t length) {
    kbn_buffer_add(&m->texts, text, length);
    return (kbn_content_range){.start = (uint32_t)(m->texts.size - length), .length = (uint32_t)length};
}

static kbn_datum *find_or_add_field(kbn_content *m, const char *name, size_t length) {
    if (2 * m->fields.count >= m->slots.count)
        rehash(m, 2 * m->slots.count);
    uint32_t hash = kbn_field_hash(name, length), *slot = slot_of(m, name, length, hash);
    if (!*slot) {
        KBN_APPEND(m->fields, (kbn_content_field){.name = store_text(m, name, length), .hash = hash});
        *slot = (uint32_t)m->fields.count;
    }
    return &m->fields.items[*slot - 1].datum;
}

/* Reads a well-formed number exactly as strtod() does. */
static double read_decimal(const char *text, size_t length) {
    /* Up to 15 digits and their power of ten are exact, so one division rounds as strtod() does. */
    double digits = 0, scale = 0;
    size_t at = *text == '-';
    for (; at < length && length <= 15 && text[at] != 'e' && text[at] != 'E'; at++) {
        scale = text[at] == '.' ? 1 : scale * 10;
        digits = text[at] == '.' ? digits : digits * 10 + (text[at] - '0');
    }
    if (at == length)
        return (*text == '-' ? -digits : digits) / (scale > 0 ? scale : 1);
    KBN_AUTO_FREE char *copy = kbn_strndup(text, length);
    return strtod(copy, NULL);
}

int16_t kbn_read_rest(const char *text, size_t length, double rounded) {
    double size = fabs(rounded);
    if (size < KBN_LEAST_ROUNDED || size > 0x1p64)
        return 0;
    size_t at = *text == '-' || *text == '+';
    bool hexadecimal = tolower((unsigned char)text[at + 1]) == 'x';
    uint64_t whole = 0; /* It is modulo 2^64, which is enough for the difference. */
    for (at += hexadecimal ? 2 : 0; at < length; at++) {
        int digit = tolower((unsigned char)text[at]);
        if (!(hexadecimal ? isxdigit(digit) : isdigit(digit)))
            return 0;
        whole = whole * (hexadecimal ? 16 : 10) + (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    int64_t rest = (int64_t)(whole - (size < 0x1p64 ? (uint64_t)size : 0));
    return (int16_t)(rounded < 0 ? -rest : rest);
}

typedef struct {
    kbn_content *message;
    char path[KBN_MAX_FIELD_NAME];
    size_t length;                       /* It exceeds the path's size where no filter can name the value. */
    size_t prefixes[KBN_MAX_JSON_DEPTH]; /* The path's length at each open object. */
    size_t depth, values;
    size_t bag_depth; /* The depth inside the outermost open array, or 0. */
    bool has_topic;
} reading;

/* The payload cannot pass for the topic or a property. */
static bool is_nameable(const reading *r) {
    return r->length <= sizeof r->path && !(r->has_topic && r->length >= strlen(property_prefix) &&
                                            memcmp(r->path, property_prefix, strlen(property_prefix)) == 0);
}

static int add(reading *r, kbn_datum datum) {
    kbn_content *m = r->message;
    if (r->bag_depth && r->depth == r->bag_depth)
        KBN_APPEND(m->elements, datum);
    else if (!r->bag_depth && is_nameable(r))
        *find_or_add_field(m, r->path, r->length) = datum;
    return ++r->values <= KBN_MAX_MESSAGE_VALUES;
}

static int on_null(void *context) {
    return add(context, (kbn_datum){.type = KBN_DATUM_MISSING});
}

static int on_boolean(void *context, int truth) {
    return add(context, (kbn_datum){.type = KBN_DATUM_TRUTH, .number = truth != 0});
}

static int on_number(void *context, const char *text, size_t length) {
    reading *r = context;
    kbn_content_range digits =
        r->message->keeps_digits ? store_text(r->message, text, length) : (kbn_content_range){0};
    double number = read_decimal(text, length);
    return add(r, (kbn_datum){.type = KBN_DATUM_NUMBER,
                              .rest = kbn_read_rest(text, length, number),
                              .number = number,
                              .content = digits});
}

static int on_string(void *context, const unsigned char *text, size_t length) {
    reading *r = context;
    return add(r, (kbn_datum){.type = KBN_DATUM_TEXT, .content = store_text(r->message, text, length)});
}

static int on_object(void *context) {
    reading *r = context;
    if (r->depth == KBN_MAX_JSON_DEPTH || (r->depth && !add(r, (kbn_datum){.type = KBN_DATUM_OTHER})))
        return false;
    r->prefixes[r->depth] = r->depth ? r->length + 1 : 0;
    r->depth++;
    return true;
}

static int on_key(void *context, const unsigned char *key, size_t length) {
    reading *r = context;
    if (r->bag_depth)
        return true;
    size_t prefix = r->prefixes[r->depth - 1];
    r->length = prefix + length;
    if (r->length <= sizeof r->path) {
        memcpy(r->path + prefix, key, length);
        if (prefix)
            r->path[prefix - 1] = '.';
    }
    return true;
}

static int on_array(void *context) {
    reading *r = context;
    kbn_datum bag = {.type = r->bag_depth ? KBN_DATUM_OTHER : KBN_DATUM_BAG,
                     .content.start = (uint32_t)r->message->elements.count};
    if (r->depth == KBN_MAX_JSON_DEPTH || !add(r, bag))
        return false;
    r->depth++;
    r->bag_depth = r->bag_depth ? r->bag_depth : r->depth;
    return true;
}

static int on_end(void *context) {
    reading *r = context;
    if (r->depth-- != r->bag_depth)
        return true;
    r->bag_depth = 0;
    if (is_nameable(r)) {
        kbn_content_range *elements = &find_or_add_field(r->message, r->path, r->length)->content;
        elements->length = (uint32_t)r->message->elements.count - elements->start;
    }
    return true;
}

static void clear(kbn_content *m) {
    m->fields.count = m->elements.count = 0;
    kbn_buffer_truncate(&m->texts, 0);
    rehash(m, FIRST_SLOTS);
}

static bool read_json(kbn_content *m, bool has_topic, const unsigned char *payload, size_t size) {
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,   NULL,     on_number, on_string,
                                             on_object, on_key,     on_end, on_array, on_end};
    /* A payload that is not an object goes by this name. */
    reading r = {.message = m, .path = "payload", .length = strlen("payload"), .has_topic = has_topic};
    size_t mark = size >= 3 && memcmp(payload, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &r);
    bool good = yajl_parse(parser, payload + mark, size - mark) == yajl_status_ok &&
                yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return good;
}

static void set_text(kbn_content *m, kbn_datum *datum, const char *text) {
    *datum = (kbn_datum){.type = KBN_DATUM_TEXT, .content = store_text(m, text, strlen(text))};
}

bool kbn_content_read(kbn_content *m, const char *topic, const void *payload, size_t size) {
    clear(m);
    m->is_json = size && size <= MOST_TEXT_BYTES && read_json(m, topic, payload, size);
    if (!m->is_json)
        clear(m);
    if (topic)
        set_text(m, find_or_add_field(m, "topic", strlen("topic")), topic);
    return m->is_json;
}

void kbn_content_add_property(kbn_content *m, const char *name, const char *value) {
    KBN_AUTO_FREE char *path = kbn_format("%s%s", property_prefix, name);
    kbn_datum *datum = find_or_add_field(m, path, strlen(path));
    if (datum->type == KBN_DATUM_MISSING)
        set_text(m, datum, value);
}
