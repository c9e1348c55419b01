/* Reads one section's settings by its table. */
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "schema.h"

/* Every KBN_ARRAY has this layout. */
typedef KBN_ARRAY(char) any_array;

static bool takes_suffix(const kbn_setting_row *row) {
    return strchr("._", row->key[strlen(row->key) - 1]);
}

static bool row_matches(const kbn_setting_row *row, const char *key) {
    return strncasecmp(key, row->key, strlen(row->key) + !takes_suffix(row)) == 0;
}

const kbn_setting_row *kbn_section_kind_find(const kbn_section_kind *kind, const char *key) {
    for (size_t i = 0; i < kind->row_count; i++)
        if (row_matches(&kind->rows[i], key))
            return &kind->rows[i];
    return NULL;
}

const kbn_ini_line *kbn_section_find(const kbn_section *section, const char *key) {
    KBN_EACH (setting, section->settings)
        if (strcasecmp((*setting)->key, key) == 0)
            return *setting;
    return NULL;
}

static bool append_item(const kbn_mesh_value *value, void *field, kbn_error *err) {
    size_t size = value->row->kind->size;
    any_array array;
    memcpy(&array, field, sizeof array);
    if (array.count == array.capacity) {
        array.capacity = KBN_MAX(2 * array.capacity, 2);
        char *larger = kbn_arena_alloc(value->arena, array.capacity, size);
        array.items = array.count ? memcpy(larger, array.items, array.count * size) : larger;
    }
    bool good = value->row->kind->read(value, array.items + array.count * size, err);
    array.count += good;
    memcpy(field, &array, sizeof array);
    return good;
}

static void report_error(const kbn_mesh_value *value, const kbn_error *err) {
    bool commented = !value->row->kind->allows_comment && kbn_ini_find_comment(value->text);
    kbn_problem_at(value->reader, value->location, "%s%s: %s%s", value->row->key, value->suffix, err->text,
                   commented ? KBN_COMMENT_HINT : "");
}

/* `peers = "a, b"` names one peer if there is such a broker. Otherwise the quotes enclose the list. */
static bool quotes_enclose_list(kbn_mesh_value value, const char *item) {
    value.text = item;
    void *slot = kbn_arena_alloc(&value.reader->scratch, 1, value.row->kind->size);
    return strchr(item, ',') && !value.row->kind->read(&value, slot, NULL);
}

/* An item that the line does not hold as it is had quotes, since only they allow an escape. */
static bool is_quoted_in(const char *line, const char *item) {
    const char *at = strstr(line, item);
    return !at || (at > line && !strchr(" \t,", at[-1]));
}

static void read_list(kbn_mesh_value value, void *field) {
    kbn_strings items = {0};
    kbn_error err;
    bool good = kbn_list_parse(value.text, value.arena, &items, &err);
    if (good && items.count == 1 && quotes_enclose_list(value, items.items[0])) {
        items.count = 0;
        good = kbn_list_parse(items.items[0], value.arena, &items, &err);
    }
    if (!good)
        report_error(&value, &err);
    const char *line = value.text;
    KBN_EACH (item, items) {
        value.text = *item;
        value.is_quoted = is_quoted_in(line, *item);
        if (**item && !append_item(&value, field, &err))
            report_error(&value, &err);
    }
    free(items.items);
}

static const char *without_comment(const kbn_mesh_value *value) {
    /* In "a; b" the semicolon is more likely a wrong separator than a comment, so a list needs a blank. */
    const char *comment = value->row->list ? kbn_ini_find_comment(value->text) : strpbrk(value->text, "#;");
    if (!comment || !value->row->kind->allows_comment)
        return value->text;
    return kbn_text_trim(kbn_arena_strndup(value->arena, value->text, (size_t)(comment - value->text)));
}

static void read_value(kbn_mesh_value value, void *target) {
    void *field = (char *)target + value.row->offset;
    value.text = without_comment(&value);
    if (value.row->list) {
        read_list(value, field);
        return;
    }
    const char *line = value.text;
    if (value.row->kind->keeps_quotes)
        value.text = kbn_arena_strndup(value.arena, value.text, strlen(value.text));
    else
        value.text = kbn_ini_unquote(value.text, value.arena);
    value.is_quoted = strcmp(line, value.text) != 0;
    kbn_error err;
    bool good = *value.text || kbn_fail(&err, "the value is missing; give one, or remove the line");
    if (good && takes_suffix(value.row))
        good = append_item(&value, field, &err);
    else if (good)
        good = value.row->kind->read(&value, field, &err);
    if (!good)
        report_error(&value, &err);
}

void kbn_section_read(kbn_mesh_reader *reader, const kbn_section *section) {
    for (size_t i = 0; i < section->kind->row_count; i++) {
        const kbn_setting_row *row = &section->kind->rows[i];
        kbn_mesh_value value = {.text = row->fallback,
                                .suffix = "",
                                .location = {.file = "default", .line = 0},
                                .row = row,
                                .reader = reader,
                                .arena = &reader->mesh->arena};
        bool given = kbn_section_find(section, row->key);
        if (row->fallback && !(given && row->list))
            read_value(value, section->target);
        if (row->required && !given)
            kbn_problem_at(reader, section->header->location,
                           "[%s %s] has no \"%s\"; add a line \"%s = ...\"", section->kind->name,
                           section->header->value, row->key, row->key);
        KBN_EACH (setting, section->settings) {
            if (!row_matches(row, (*setting)->key))
                continue;
            value.text = (*setting)->value;
            value.suffix = (*setting)->key + strlen(row->key);
            value.location = (*setting)->location;
            read_value(value, section->target);
        }
    }
}

const char *kbn_read_name(kbn_mesh_reader *reader, const char *names, kbn_error *err) {
    const char *rest = names;
    const char *name = kbn_ini_take_quoted(&rest, &reader->mesh->arena);
    if (*names == '"' && (!name || *rest)) {
        kbn_error_set(err, KBN_FAULT_INVALID,
                      "the quotes in %.60s must enclose the whole name; write a quote inside it as \\\"",
                      names);
        return NULL;
    }
    if (!name || *rest)
        name = kbn_arena_strndup(&reader->mesh->arena, names, strlen(names));
    return kbn_name_check(name, err) ? name : NULL;
}

void kbn_section_require(kbn_mesh_reader *reader, const kbn_section *section, const char *key,
                         const char *other) {
    const kbn_ini_line *setting = kbn_section_find(section, key);
    if (setting && !kbn_section_find(section, other))
        kbn_problem_at(reader, setting->location, "%s is of no use alone; set %s too", key, other);
}
