/* plain_xml.h: a quick reader of the plainest XML, which is what monitors write: ASCII, elements with
 * attributes in double quotes, and nothing else. libxml2 judges all other
 * input. */
#pragma once

#include "kbn/base/memory.h"

enum { KBN_MAX_PLAIN_ATTRIBUTES = 48, KBN_MAX_PLAIN_DEPTH = 4 };

typedef struct {
    const char *name; /* as in libxml2, a name that comes again mostly has the same address */
    const char *value;
    size_t length; /* the value has no NUL after it */
} kbn_xml_attribute;

typedef struct {
    bool (*start)(void *context, const char *name, const kbn_xml_attribute *attributes, size_t count);
    bool (*end)(void *context);
} kbn_plain_xml_handlers;

/* `xml` ends in a NUL, and is written over. False if a handler was, or if it is not well formed and plain. */
bool kbn_plain_xml_read(char *xml, const kbn_plain_xml_handlers *handlers, void *context);
