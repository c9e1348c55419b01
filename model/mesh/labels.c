/* The label.NAME settings, which become attributes of <broker> and <link>. */
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/fields.h"
#include "kbn/model/service.h"
#include "kbn/model/usage.h"
#include "schema.h"

static bool is_among(const char *const *names, size_t count, const char *name) {
    return kbn_word_find(names, count, name) < count;
}

static bool is_reserved_everywhere(const char *name) {
    return kbn_text_starts_with(name, "xml") || kbn_text_starts_with(name, "x_");
}

static bool is_reserved_on_brokers(const char *name) {
    /* "links" is the key of a broker's children in JSON. */
    return is_among(kbn_broker_field_names, KBN_BROKER_FIELD_COUNT, name) ||
           is_among(kbn_service_note_names, KBN_SERVICE_NOTE_COUNT, name) ||
           kbn_broker_metric_find(name) < KBN_BROKER_METRIC_COUNT || strcmp(name, "links") == 0 ||
           kbn_text_starts_with(name, "router_") || is_reserved_everywhere(name);
}

static bool is_reserved_on_links(const char *name) {
    for (int index = 0; index < KBN_USAGE_ATTRIBUTE_COUNT; index++)
        if (strcmp(kbn_usage_attribute_name(index), name) == 0)
            return true;
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        if (strcmp(kbn_notes[note].name, name) == 0)
            return true;
    return is_among(kbn_link_field_names, KBN_LINK_FIELD_COUNT, name) ||
           kbn_metric_find(name) < KBN_METRIC_COUNT || is_reserved_everywhere(name);
}

/* These are the labels that notifications give alerts and incidents. */
static bool is_reserved_on_rules(const char *name) {
    static const char *const reserved[] = {"alertname", "severity", "job",   "from",  "to",       "name",
                                           "kind",      "broker",   "about", "cause", "incident", "rule"};
    return kbn_word_find(reserved, KBN_COUNT(reserved), name) < KBN_COUNT(reserved);
}

/* Returns the name in lower case, or NULL. */
static const char *read_name(const char *typed, kbn_arena *arena, kbn_error *err) {
    char *name = kbn_arena_strndup(arena, typed, strlen(typed));
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (strlen(name) <= KBN_MAX_LABEL_NAME && isalpha((unsigned char)*name) &&
        !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-.")])
        return name;
    kbn_error_set(
        err, KBN_FAULT_INVALID,
        "a label's name is an ASCII letter, and then letters, digits, '_', '-' and '.', within %d bytes",
        KBN_MAX_LABEL_NAME);
    return NULL;
}

static bool check_rule_label(const char *name, kbn_error *err) {
    return !is_reserved_on_rules(name) ||
           kbn_fail(err, "notifications have their own use for \"%s\"; choose another name, such as rule_%s",
                    name, name);
}

static bool check_length(const char *text, kbn_error *err) {
    return strlen(text) <= KBN_MAX_NOTE ||
           kbn_fail(err, "the value is longer than the limit of %d bytes", KBN_MAX_NOTE);
}

static bool read_label(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    bool of_link = value->row->kind == &kbn_as_link_label;
    const char *name = read_name(value->suffix, value->arena, err);
    if (!name)
        return false;
    if (value->row->kind == &kbn_as_rule_label) {
        if (!check_rule_label(name, err))
            return false;
    } else if (of_link ? is_reserved_on_links(name) : is_reserved_on_brokers(name)) {
        return kbn_fail(err, "<%s> has its own use for \"%s\"; choose another name, such as %s_%s",
                        of_link ? "link" : "broker", name, of_link ? "link" : "site", name);
    }
    kbn_label *label = slot;
    label->name = name;
    return check_length(value->text, err) && kbn_as_text.read(value, &label->value, err);
}

static bool add_rule_label(char *item, kbn_arena *arena, kbn_labels *labels, kbn_error *err) {
    char *equals = strchr(item, '=');
    if (!equals || !*kbn_text_trim(equals + 1))
        return kbn_fail(err, "write each label as NAME=VALUE, with commas between them");
    *equals = '\0';
    kbn_label label = {.name = read_name(kbn_text_trim(item), arena, err),
                       .value = kbn_text_trim(equals + 1)};
    if (!label.name || !check_rule_label(label.name, err) || !check_length(label.value, err))
        return false;
    KBN_EACH (other, *labels)
        if (strcmp(other->name, label.name) == 0)
            return kbn_fail(err, "the label %s is given twice", label.name);
    labels->items[labels->count++] = label;
    return true;
}

bool kbn_rule_labels_parse(const char *text, kbn_arena *arena, kbn_labels *labels, kbn_error *err) {
    kbn_strings items = {0};
    bool good = kbn_list_parse(text, arena, &items, err) &&
                (items.count <= KBN_MAX_RULE_LABELS ||
                 kbn_fail(err, "a rule has at most %d labels", KBN_MAX_RULE_LABELS));
    *labels = (kbn_labels){.items = kbn_arena_alloc(arena, items.count, sizeof(kbn_label))};
    KBN_EACH (item, items)
        good = good && add_rule_label(*item, arena, labels, err);
    free(items.items);
    return good;
}

void kbn_labels_write(const kbn_labels *labels, kbn_buffer *out) {
    KBN_EACH (label, *labels) {
        KBN_AUTO_FREE char *item = kbn_format("%s=%s", label->name, label->value);
        kbn_buffer_add_text(out, label == labels->items ? "" : ", ");
        kbn_name_write(out, item);
    }
}

const kbn_value_kind kbn_as_rule_label = {
    .read = read_label, .size = sizeof(kbn_label), .allows_comment = false};
const kbn_value_kind kbn_as_label = {.read = read_label, .size = sizeof(kbn_label), .allows_comment = false};
const kbn_value_kind kbn_as_link_label = {
    .read = read_label, .size = sizeof(kbn_label), .allows_comment = false};
