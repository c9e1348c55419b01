#include "sent_form.h"

#include <string.h>

#include "kbn/base/text.h"

/* These say how the form was sent, and are not sent again. */
static bool is_envelope(const kbn_form_field *field) {
    static const char *const names[] = {"method", "path", "format", "ask"};
    return kbn_word_find(names, KBN_COUNT(names), field->name) < KBN_COUNT(names);
}

static const char *value_to_give_back(const kbn_form_field *field) {
    return strstr(field->name, "password") ? "" : field->value;
}

void kbn_describe_sent_form(const kbn_http_route *route, const kbn_fields *fields, xmlNode *parent) {
    xmlNode *sent = kbn_element_add(parent, "sent");
    kbn_set_text(sent, "method", route->method);
    kbn_set_text(sent, "path", route->path + 1);
    KBN_EACH (field, fields->all) {
        if (is_envelope(field))
            continue;
        xmlNode *element = kbn_element_add(sent, "field");
        kbn_set_text(element, "name", field->name);
        kbn_set_text(element, "value", value_to_give_back(field));
    }
}

char *kbn_sent_form_pack(const kbn_request *request) {
    kbn_buffer text = {0};
    kbn_buffer_printf(&text, "method=%s&path=%s", request->route->method, request->route->path);
    KBN_EACH (field, request->fields.all) {
        if (is_envelope(field))
            continue;
        kbn_buffer_add_char(&text, '&');
        kbn_buffer_add_url(&text, field->name);
        kbn_buffer_add_char(&text, '=');
        kbn_buffer_add_url(&text, value_to_give_back(field));
    }
    return kbn_buffer_take(&text);
}

bool kbn_sent_form_unpack(const char *text, kbn_fields *fields, const char **method, const char **path) {
    if (!kbn_fields_parse(fields, text, strlen(text), NULL))
        return false;
    *method = kbn_fields_get(fields, "method");
    *path = kbn_fields_get(fields, "path");
    return *method && *path;
}
