/* document.h: builds the XML of answers and views, and writes it as XML or as JSON.
 * Attributes remember their type, so a broker named "42" stays a string in JSON. */
#pragma once

#include <libxml/tree.h>

#include "kbn/base/buffer.h"
#include "kbn/base/units.h"

/* Returns the root of a new document. kbn_document_free() takes the address of any of its elements. */
KBN_NONNULL xmlNode *kbn_document_new(const char *root_name);
void kbn_document_free(xmlNode **element);
#define KBN_AUTO_DOCUMENT KBN_AUTO(kbn_document_free) xmlNode

/* Appends a child element, which belongs to the document. */
KBN_NONNULL xmlNode *kbn_element_add(xmlNode *parent, const char *name);
/* Names the kinds of children for which JSON has an array even when there are none. `child_names` has
 * blanks between the names, and must be a string literal, because it is not copied. */
void kbn_element_lists(xmlNode *element, const char *child_names);
void kbn_element_add_text(xmlNode *element, const char *text);
/* Adds text that JSON writes without quotes: a finite number, true or false. */
void kbn_element_add_literal(xmlNode *element, const char *text);
/* Returns whether JSON writes the attribute without quotes. */
bool kbn_attribute_is_literal(const xmlAttr *attribute);

/* Each kbn_set function adds an attribute that the element must not have yet. A NULL `text` adds nothing. */
void kbn_set_text(xmlNode *element, const char *name, const char *text);
void kbn_set_milli(xmlNode *element, const char *name, kbn_milli value);
void kbn_set_integer(xmlNode *element, const char *name, int64_t value);
void kbn_set_flag(xmlNode *element, const char *name, bool value);
void kbn_set_time(xmlNode *element, const char *name, int64_t wall_ms);

/* Appends a deep copy of `element`, which may be of another document, with its types. */
KBN_NONNULL xmlNode *kbn_element_copy(xmlNode *parent, const xmlNode *element);

/* Returns an attribute's value, which lives as long as the element, or NULL if there is no such attribute. */
const char *kbn_element_get(const xmlNode *element, const char *name);

void kbn_document_write_xml(const xmlNode *root, kbn_buffer *out);
/* The root is an object. Attributes become keys, children become arrays named in the plural, and text
 * becomes "value". */
void kbn_document_write_json(const xmlNode *root, kbn_buffer *out);
