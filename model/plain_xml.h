/* plain_xml.h: a fast reader of the XML that monitors write: ASCII elements with attributes in double
 * quotes, and nothing else. It refuses a declaration too. All that it refuses goes to libxml2. */
#pragma once

#include "kbn/base/memory.h"

enum { KBN_MAX_PLAIN_ATTRIBUTES = 48, KBN_MAX_PLAIN_DEPTH = 5 };

typedef struct {
    const char *name; /* As in libxml2, a name that comes again mostly has the same address. */
    const char *value;
    size_t length; /* The value has no NUL after it. */
} kbn_xml_attribute;

typedef struct {
    bool (*start)(void *context, const char *name, const kbn_xml_attribute *attributes, size_t count);
    bool (*end)(void *context);
} kbn_plain_xml_handlers;

/* Calls the handlers for each element. `xml` must end in a NUL, and is overwritten. It returns false if a
 * handler did, or if the XML is not well formed and plain. */
bool kbn_plain_xml_read(char *xml, const kbn_plain_xml_handlers *handlers, void *context);
