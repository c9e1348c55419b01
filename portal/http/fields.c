#include "fields.h"

#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"

static bool is_text(const char *text, size_t size) {
    for (size_t start = 0; start < size;) {
        size_t length = strcspn(text + start, "\t\r\n");
        if (!kbn_text_is_plain(text + start, length) || (start + length < size && !text[start + length]))
            return false;
        start += length + 1;
    }
    return true;
}

/* Returns NULL if the result is not text. */
static const char *decode(kbn_arena *arena, const char *at, const char *end) {
    char *text = kbn_arena_alloc(arena, (size_t)(end - at) + 1, 1);
    for (size_t i = 0; at + i < end; i++)
        text[i] = (char)(at[i] == '+' ? ' ' : at[i]);
    size_t size = kbn_percent_decode(text, (size_t)(end - at));
    return is_text(text, size) ? text : NULL;
}

static const char *find(const char *at, const char *end, char wanted) {
    const char *found = memchr(at, wanted, (size_t)(end - at));
    return found ? found : end;
}

bool kbn_fields_parse(kbn_fields *fields, const char *text, size_t size, kbn_error *err) {
    for (const char *at = text, *end = text + size; at < end;) {
        if (fields->all.count == KBN_MAX_FIELDS)
            return kbn_fail(err, "the request has more than the limit of %d fields", KBN_MAX_FIELDS);
        const char *stop = find(at, end, '&'), *equals = find(at, stop, '=');
        kbn_form_field field = {.name = decode(&fields->arena, at, equals),
                                .value = decode(&fields->arena, equals < stop ? equals + 1 : stop, stop)};
        if (!field.name || !field.value)
            return kbn_fail(err, "%.60s holds a control character, or is not UTF-8",
                            field.name ? field.name : "a field's name");
        KBN_APPEND(fields->all, field);
        at = stop < end ? stop + 1 : end;
    }
    return true;
}

void kbn_fields_set(kbn_fields *fields, const char *name, const char *value) {
    size_t kept = 0;
    KBN_EACH (field, fields->all)
        if (strcmp(field->name, name) != 0)
            fields->all.items[kept++] = *field;
    fields->all.count = kept;
    kbn_arena *arena = &fields->arena;
    if (value)
        KBN_APPEND(fields->all, (kbn_form_field){.name = kbn_arena_strdup(arena, name),
                                                 .value = kbn_arena_strdup(arena, value)});
}

void kbn_fields_write(const kbn_fields *fields, kbn_buffer *out) {
    const char *separator = "";
    KBN_EACH (field, fields->all) {
        if (!*field->value)
            continue;
        kbn_buffer_add_text(out, separator);
        kbn_buffer_add_url(out, field->name);
        kbn_buffer_add_char(out, '=');
        kbn_buffer_add_url(out, field->value);
        separator = "&";
    }
}

void kbn_fields_free(kbn_fields *fields) {
    free(fields->all.items);
    kbn_arena_free(&fields->arena);
    *fields = (kbn_fields){0};
}

const char *kbn_fields_get(const kbn_fields *fields, const char *name) {
    KBN_EACH (field, fields->all)
        if (*field->value && strcmp(field->name, name) == 0)
            return field->value;
    return NULL;
}

const char *kbn_fields_require(const kbn_fields *fields, const char *name, kbn_error *err) {
    const char *value = kbn_fields_get(fields, name);
    if (!value)
        kbn_error_set(err, KBN_FAULT_INVALID, "%s: this field is missing or empty", name);
    return value;
}

void kbn_fields_get_lines(const kbn_fields *fields, const char *name, kbn_strings *lines) {
    KBN_EACH (field, fields->all) {
        if (strcmp(field->name, name) != 0)
            continue;
        for (const char *at = field->value; *(at += strspn(at, "\r\n")); at += strcspn(at, "\r\n")) {
            KBN_AUTO_FREE char *line = kbn_strndup(at, strcspn(at, "\r\n"));
            if (!kbn_strings_has(lines, line))
                kbn_strings_add(lines, line);
        }
    }
}

bool kbn_fields_get_switch(const kbn_fields *fields, const char *name, bool *on, kbn_error *err) {
    const char *text = kbn_fields_get(fields, name);
    return !text || kbn_parse_switch(text, on, err) || kbn_fail_within(err, "%s", name);
}

bool kbn_fields_get_number(const kbn_fields *fields, const char *name, int64_t least, int64_t most,
                           int64_t *number, kbn_error *err) {
    const char *text = kbn_fields_get(fields, name);
    return !text || kbn_parse_integer(text, least, most, number, err) || kbn_fail_within(err, "%s", name);
}

bool kbn_fields_get_duration(const kbn_fields *fields, const char *name, int64_t *duration_ms,
                             kbn_error *err) {
    const char *text = kbn_fields_get(fields, name);
    return !text || kbn_parse_duration(text, duration_ms, err) || kbn_fail_within(err, "%s", name);
}

bool kbn_fields_get_time(const kbn_fields *fields, const char *name, int64_t *wall_ms, kbn_error *err) {
    KBN_AUTO_FREE char *copy = kbn_strdup(kbn_fields_get(fields, name));
    if (!copy)
        return true;
    /* An offset's "+" that was typed into a URL has become a blank. */
    char *text = kbn_text_trim(copy), *blank = strrchr(text, ' ');
    if (blank && strlen(blank) == strlen("+00:00") && memchr(text, ':', (size_t)(blank - text)))
        *blank = '+';
    return kbn_time_parse(text, wall_ms, err) || kbn_fail_within(err, "%s", name);
}

bool kbn_fields_get_word(const kbn_fields *fields, const char *name, const char *const *words, size_t count,
                         size_t *index, kbn_error *err) {
    const char *text = kbn_fields_get(fields, name);
    size_t found = text ? kbn_word_find(words, count, text) : *index;
    if (!text || found < count) {
        *index = found;
        return true;
    }
    KBN_AUTO_BUFFER choices = {0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            kbn_buffer_add_text(&choices, i + 1 < count ? ", " : " or ");
        kbn_buffer_add_text(&choices, words[i]);
    }
    return kbn_fail(err, "%s cannot be \"%.60s\"; write %s", name, text, kbn_buffer_text(&choices));
}

bool kbn_read_link_key(const kbn_fields *fields, kbn_link_key *key, kbn_error *err) {
    size_t kind = KBN_KIND_BROKER;
    *key = (kbn_link_key){.name = kbn_fields_get(fields, "name")};
    if (!(key->from = kbn_fields_require(fields, "from", err)) ||
        !(key->to = kbn_fields_require(fields, "to", err)) ||
        !kbn_fields_get_word(fields, "kind", kbn_link_kind_names, KBN_LINK_KIND_COUNT, &kind, err))
        return false;
    key->kind = (kbn_link_kind)kind;
    return kbn_name_check(key->from, err) && kbn_name_check(key->to, err) &&
           (!key->name || kbn_name_check(key->name, err));
}
