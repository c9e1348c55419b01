#include "plain_xml.h"

#include <string.h>

static bool is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

static char *after_blanks(char *at) {
    while (is_blank(*at))
        at++;
    return at;
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || c == '_';
}

/* Names that start with "xml" are XML's own. */
static char *after_name(char *at) {
    if (!is_letter(*at) || (at[0] == 'x' && at[1] == 'm'))
        return at;
    while (is_letter(*at) || (*at >= '0' && *at <= '9'))
        at++;
    return at;
}

/* Returns where it ends, or NULL. */
static char *read_attribute(char *name, kbn_xml_attribute *attribute) {
    char *at = after_name(name);
    if (at == name || at[0] != '=' || at[1] != '"')
        return NULL;
    *at = '\0';
    const char *value = at += 2;
    while (*at >= ' ' && *at <= '~' && *at != '"' && *at != '<' && *at != '&')
        at++;
    *attribute = (kbn_xml_attribute){name, value, (size_t)(at - value)};
    return *at == '"' ? at + 1 : NULL;
}

static bool is_repeat(const kbn_xml_attribute *attributes, size_t last) {
    const kbn_xml_attribute *own = &attributes[last];
    for (const kbn_xml_attribute *other = attributes; other < own; other++)
        if (other->value - other->name == own->value - own->name && other->name[0] == own->name[0] &&
            strcmp(other->name, own->name) == 0)
            return true;
    return false;
}

/* From the element's name to behind its '>', or NULL. */
static char *read_start_tag(char *name, const kbn_plain_xml_handlers *handlers, void *context, bool *empty) {
    kbn_xml_attribute attributes[KBN_MAX_PLAIN_ATTRIBUTES];
    size_t count = 0;
    char *name_end = after_name(name), *at = name_end;
    for (char *next; is_letter(*(next = after_blanks(at))) && next > at; count++) {
        at = count < KBN_COUNT(attributes) ? read_attribute(next, &attributes[count]) : NULL;
        if (!at || is_repeat(attributes, count))
            return NULL;
    }
    at = after_blanks(at);
    *empty = *at == '/';
    if (name_end == name || at[*empty] != '>')
        return NULL;
    *name_end = '\0';
    return handlers->start(context, name, attributes, count) ? at + *empty + 1 : NULL;
}

bool kbn_plain_xml_read(char *xml, const kbn_plain_xml_handlers *handlers, void *context) {
    const char *open[KBN_MAX_PLAIN_DEPTH];
    size_t depth = 0;
    char *at = after_blanks(xml);
    do {
        bool ends = at[0] == '<' && at[1] == '/' && depth;
        if (ends) {
            size_t length = strlen(open[--depth]);
            at = strncmp(at + 2, open[depth], length) == 0 && at[2 + length] == '>' ? at + length + 3 : NULL;
        } else if (at[0] == '<' && depth < KBN_COUNT(open)) {
            open[depth] = at + 1;
            at = read_start_tag(at + 1, handlers, context, &ends);
            depth += !ends;
        } else {
            return false;
        }
        if (!at || (ends && !handlers->end(context)))
            return false;
        at = after_blanks(at);
    } while (depth);
    return *at == '\0';
}
