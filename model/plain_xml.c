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

/* The attributes of the latest tag. The next mostly has the same names, which then need no checking. */
typedef struct {
    kbn_xml_attribute attributes[KBN_MAX_PLAIN_ATTRIBUTES];
    size_t name_lengths[KBN_MAX_PLAIN_ATTRIBUTES];
    size_t known; /* So many of the names are known to be valid and distinct. */
} tag;

/* Returns where the name ends, or NULL. */
static char *read_name(char *name, tag *t, size_t index) {
    size_t length = t->name_lengths[index];
    if (index < t->known && strncmp(name, t->attributes[index].name, length) == 0 && name[length] == '=')
        return name + length;
    char *end = after_name(name);
    if (end == name || *end != '=')
        return NULL;
    *end = '\0';
    for (size_t i = 0; i < index; i++)
        if (strcmp(t->attributes[i].name, name) == 0)
            return NULL;
    t->attributes[index].name = name;
    t->name_lengths[index] = (size_t)(end - name);
    t->known = index + 1;
    return end;
}

static char *read_attribute(char *name, tag *t, size_t index) {
    char *end = index < KBN_MAX_PLAIN_ATTRIBUTES ? read_name(name, t, index) : NULL;
    if (!end || end[1] != '"')
        return NULL;
    char *value = end + 2;
    size_t length = 0;
    while (value[length] >= ' ' && value[length] != '"' && value[length] != '<')
        length++;
    t->attributes[index].value = value;
    t->attributes[index].length = length;
    return value[length] == '"' ? value + length + 1 : NULL;
}

/* Reads a start tag from its name on. It returns what follows the '>', or NULL on failure. */
static char *read_start_tag(char *name, tag *t, const kbn_plain_xml_handlers *handlers, void *context,
                            bool *empty) {
    size_t count = 0;
    char *name_end = after_name(name), *at = name_end;
    for (char *next; is_letter(*(next = after_blanks(at))) && next > at; count++)
        if (!(at = read_attribute(next, t, count)))
            return NULL;
    at = after_blanks(at);
    *empty = *at == '/';
    if (name_end == name || at[*empty] != '>')
        return NULL;
    *name_end = '\0';
    return handlers->start(context, name, t->attributes, count) ? at + *empty + 1 : NULL;
}

static unsigned char is_odd(char character) {
    unsigned char c = (unsigned char)character;
    return (c > '~') | (c == '&') | ((c < ' ') & (c != '\n') & (c != '\r') & (c != '\t'));
}

/* The loop has blocks of a fixed size and no branches, so that the compiler uses vector instructions. */
static bool has_odd_bytes(const char *xml, size_t size) {
    enum { BLOCK = 64 };
    unsigned char odd = 0;
    for (; size >= BLOCK; size -= BLOCK, xml += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            odd |= is_odd(xml[i]);
    while (size--)
        odd |= is_odd(xml[size]);
    return odd;
}

bool kbn_plain_xml_read(char *xml, const kbn_plain_xml_handlers *handlers, void *context) {
    const char *open[KBN_MAX_PLAIN_DEPTH];
    size_t depth = 0;
    tag latest = {0};
    if (has_odd_bytes(xml, strlen(xml)))
        return false;
    char *at = after_blanks(xml);
    do {
        bool ends = at[0] == '<' && at[1] == '/' && depth;
        if (ends) {
            size_t length = strlen(open[--depth]);
            at = strncmp(at + 2, open[depth], length) == 0 && at[2 + length] == '>' ? at + length + 3 : NULL;
        } else if (at[0] == '<' && depth < KBN_COUNT(open)) {
            open[depth] = at + 1;
            at = read_start_tag(at + 1, &latest, handlers, context, &ends);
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
