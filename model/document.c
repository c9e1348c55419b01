#include "kbn/model/document.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/clock.h"

/* An attribute's _private points here if JSON writes its value without quotes. An element's _private holds
 * the names that kbn_element_lists() was given. */
static char unquoted;

static void *made(void *node) {
    if (!node)
        abort(); /* libxml2 ran out of memory. */
    return node;
}

xmlNode *kbn_document_new(const char *root_name) {
    xmlDoc *document = made(xmlNewDoc(BAD_CAST "1.0"));
    document->dict = xmlDictCreate(); /* With it, attributes share their names and do not copy them. */
    xmlNode *root = made(xmlNewDocNode(document, NULL, BAD_CAST root_name, NULL));
    xmlDocSetRootElement(document, root);
    return root;
}

void kbn_document_free(xmlNode **element) {
    if (*element)
        xmlFreeDoc((*element)->doc);
    *element = NULL;
}

xmlNode *kbn_element_add(xmlNode *parent, const char *name) {
    return made(xmlNewChild(parent, NULL, BAD_CAST name, NULL));
}

void kbn_element_lists(xmlNode *element, const char *child_names) {
    element->_private = (void *)child_names;
}

void kbn_element_add_text(xmlNode *element, const char *text) {
    xmlAddChild(element, made(xmlNewDocText(element->doc, BAD_CAST text)));
}

static xmlAttr *add_attribute(xmlNode *element, const char *name, const char *value) {
    return made(xmlNewProp(element, BAD_CAST name, BAD_CAST value));
}

void kbn_set_text(xmlNode *element, const char *name, const char *text) {
    if (text)
        add_attribute(element, name, text);
}

void kbn_set_milli(xmlNode *element, const char *name, kbn_milli value) {
    add_attribute(element, name, kbn_milli_format(value).text)->_private = &unquoted;
}

void kbn_set_integer(xmlNode *element, const char *name, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    add_attribute(element, name, text)->_private = &unquoted;
}

void kbn_set_flag(xmlNode *element, const char *name, bool value) {
    add_attribute(element, name, value ? "true" : "false")->_private = &unquoted;
}

void kbn_set_time(xmlNode *element, const char *name, int64_t wall_ms) {
    add_attribute(element, name, kbn_time_format(wall_ms).text);
}

static const char *name_of(const xmlNode *node) {
    return (const char *)node->name;
}

static const char *value_of(const xmlAttr *attribute) {
    return attribute->children && attribute->children->content ? (const char *)attribute->children->content
                                                               : "";
}

/* NOLINTBEGIN(misc-no-recursion): our documents are a few levels deep. */

xmlNode *kbn_element_copy(xmlNode *parent, const xmlNode *element) {
    xmlNode *copy = kbn_element_add(parent, name_of(element));
    copy->_private = element->_private;
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next)
        add_attribute(copy, (const char *)attribute->name, value_of(attribute))->_private =
            attribute->_private;
    for (const xmlNode *child = element->children; child; child = child->next) {
        if (child->type == XML_ELEMENT_NODE)
            kbn_element_copy(copy, child);
        else if (child->type == XML_TEXT_NODE)
            kbn_element_add_text(copy, (const char *)child->content);
    }
    return copy;
}

const char *kbn_element_get(const xmlNode *element, const char *name) {
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next)
        if (strcmp((const char *)attribute->name, name) == 0)
            return value_of(attribute);
    return NULL;
}

static void write_element(const xmlNode *element, int depth, kbn_buffer *out) {
    kbn_buffer_printf(out, "%*s<%s", 2 * depth, "", name_of(element));
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next) {
        kbn_buffer_add_char(out, ' ');
        kbn_buffer_add_text(out, (const char *)attribute->name);
        kbn_buffer_add_text(out, "=\"");
        kbn_buffer_add_xml(out, value_of(attribute));
        kbn_buffer_add_char(out, '"');
    }
    if (!element->children) {
        kbn_buffer_add_text(out, "/>\n");
        return;
    }
    bool nested = element->children->type == XML_ELEMENT_NODE;
    kbn_buffer_add_text(out, nested ? ">\n" : ">");
    for (const xmlNode *child = element->children; child; child = child->next) {
        if (child->type == XML_ELEMENT_NODE)
            write_element(child, depth + 1, out);
        else if (child->type == XML_TEXT_NODE)
            kbn_buffer_add_xml(out, (const char *)child->content);
    }
    kbn_buffer_printf(out, "%*s</%s>\n", nested ? 2 * depth : 0, "", name_of(element));
}

void kbn_document_write_xml(const xmlNode *root, kbn_buffer *out) {
    kbn_buffer_add_text(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    write_element(root, 0, out);
}

/* Writes the comma that the open object or array needs before its next member. */
static void separate(kbn_buffer *out) {
    if (!strchr("{[", out->data[out->size - 1]))
        kbn_buffer_add_char(out, ',');
}

static void write_key(const char *name, kbn_buffer *out) {
    separate(out);
    kbn_buffer_add_json(out, name);
    kbn_buffer_add_char(out, ':');
}

static void write_value(const char *text, bool is_literal, kbn_buffer *out) {
    if (is_literal)
        kbn_buffer_add_text(out, text);
    else
        kbn_buffer_add_json(out, text);
}

static char *plural_of(const char *name) {
    size_t length = strlen(name);
    if (length > 1 && name[length - 1] == 'y' && !strchr("aeiou", name[length - 2]))
        return kbn_format("%.*sies", (int)length - 1, name);
    return kbn_format("%s%s", name, length && strchr("sx", name[length - 1]) ? "es" : "s");
}

static kbn_strings child_names_of(const xmlNode *element) {
    kbn_strings names = {0};
    for (const char *at = element->_private; at && *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        KBN_APPEND(names, kbn_strndup(at, length));
        at += length;
    }
    for (const xmlNode *child = element->children; child; child = child->next)
        if (child->type == XML_ELEMENT_NODE && !kbn_strings_has(&names, name_of(child)))
            kbn_strings_add(&names, name_of(child));
    return names;
}

static void write_object(const xmlNode *element, kbn_buffer *out) {
    kbn_buffer_add_char(out, '{');
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next) {
        write_key((const char *)attribute->name, out);
        write_value(value_of(attribute), kbn_attribute_is_literal(attribute), out);
    }
    const xmlNode *text = element->children;
    if (text && text->type == XML_TEXT_NODE) {
        write_key("value", out);
        write_value((const char *)text->content, text->_private != NULL, out);
    }
    KBN_AUTO(kbn_strings_free) kbn_strings names = child_names_of(element);
    KBN_EACH (name, names) {
        KBN_AUTO_FREE char *plural = plural_of(*name);
        write_key(plural, out);
        kbn_buffer_add_char(out, '[');
        for (const xmlNode *child = element->children; child; child = child->next) {
            if (child->type == XML_ELEMENT_NODE && strcmp(name_of(child), *name) == 0) {
                separate(out);
                write_object(child, out);
            }
        }
        kbn_buffer_add_char(out, ']');
    }
    kbn_buffer_add_char(out, '}');
}

/* NOLINTEND(misc-no-recursion) */

void kbn_document_write_json(const xmlNode *root, kbn_buffer *out) {
    write_object(root, out);
    kbn_buffer_add_char(out, '\n');
}

void kbn_element_add_literal(xmlNode *element, const char *text) {
    kbn_element_add_text(element, text);
    element->last->_private = &unquoted;
}

bool kbn_attribute_is_literal(const xmlAttr *attribute) {
    return attribute->_private != NULL;
}
