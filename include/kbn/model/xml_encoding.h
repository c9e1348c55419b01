/* xml_encoding.h: brings an XML document into UTF-8. libxml2 decides which encoding the document is in, from
 * its byte order mark and its declaration. The conversion is a step of its own because readers check limits
 * on the text before they let libxml2 parse it. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

typedef struct {
    const char *text; /* It points into the input or into `converted`, and has no byte order mark. */
    size_t size;
    kbn_buffer converted;
} kbn_xml_text;

/* Fills `xml`, which must be zeroed. Its declaration may still name the old encoding, so parse it with
 * XML_PARSE_IGNORE_ENC. Input that names no other encoding is passed on unchecked and without a copy.
 * Returns false, and sets `line`, if the encoding is unknown or the bytes are not in it. */
bool kbn_xml_to_utf8(const char *bytes, size_t size, kbn_xml_text *xml, int *line, kbn_error *err);
void kbn_xml_text_free(kbn_xml_text *xml);
#define KBN_AUTO_XML_TEXT KBN_AUTO(kbn_xml_text_free) kbn_xml_text
