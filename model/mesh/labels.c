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

static bool read_label(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    bool of_link = value->row->kind == &kbn_as_link_label;
    size_t length = strlen(value->suffix);
    char *name = kbn_arena_strndup(value->arena, value->suffix, length);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (length > KBN_MAX_LABEL_NAME || !isalpha((unsigned char)*name) ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-.")])
        return kbn_fail(
            err,
            "a label's name is an ASCII letter, and then letters, digits, '_', '-' and '.', within %d bytes",
            KBN_MAX_LABEL_NAME);
    if (of_link ? is_reserved_on_links(name) : is_reserved_on_brokers(name))
        return kbn_fail(err, "<%s> has its own use for \"%s\"; choose another name, such as %s_%s",
                        of_link ? "link" : "broker", name, of_link ? "link" : "site", name);
    if (strlen(value->text) > KBN_MAX_NOTE)
        return kbn_fail(err, "the value is longer than the limit of %d bytes", KBN_MAX_NOTE);
    kbn_label *label = slot;
    label->name = name;
    return kbn_as_text.read(value, &label->value, err);
}

const kbn_value_kind kbn_as_label = {.read = read_label, .size = sizeof(kbn_label), .allows_comment = false};
const kbn_value_kind kbn_as_link_label = {
    .read = read_label, .size = sizeof(kbn_label), .allows_comment = false};
