#include "kbn/model/xml_encoding.h"

#include <libxml/parser.h>
#include <libxml/parserInternals.h>
#include <string.h>

#include "kbn/base/text.h"

/* What libxml2 made of the start of a document. */
typedef struct {
    xmlParserCtxt *parser;
    char *encoding; /* It is NULL for UTF-8. */
    bool failed;
    kbn_error *err;
} prolog;

/* libxml2 calls this after the declaration and before any element. */
static void on_start_document(void *context) {
    prolog *self = context;
    const xmlCharEncodingHandler *encoder = self->parser->input->buf->encoder;
    self->encoding = encoder ? kbn_strdup(encoder->name) : NULL;
    xmlStopParser(self->parser);
}

static void on_prolog_error(void *context, const xmlError *error) {
    prolog *self = context;
    /* Bytes that do not convert are found again later, with their line. */
    if (self->failed || error->level != XML_ERR_FATAL || error->domain != XML_FROM_PARSER)
        return;
    const char *message = error->message ? error->message : "";
    kbn_error_set(self->err, KBN_FAULT_INVALID, "the XML declaration is wrong: %.*s",
                  (int)strcspn(message, "\n"), message);
    self->failed = true;
    self->parser->instate = XML_PARSER_EOF; /* Otherwise it would search the whole input for more errors. */
}

static void ignore_error(void *context, const xmlError *error) {
    (void)context, (void)error;
}

/* Sets `encoding` to a name that the caller frees, or to NULL for UTF-8. */
static bool read_prolog(const char *bytes, size_t size, int options, char **encoding, kbn_error *err) {
    enum { PROLOG_BYTES = 64 << 10 }; /* libxml2 copies its input, and needs only the start. */
    prolog self = {.parser = xmlCreateMemoryParserCtxt(bytes, (int)KBN_MIN(size, PROLOG_BYTES)), .err = err};
    if (!self.parser)
        return kbn_fail_as(err, KBN_FAULT_SYSTEM, "cannot start the XML parser");
    xmlCtxtUseOptions(self.parser, XML_PARSE_NONET | options);
    *self.parser->sax = (xmlSAXHandler){.initialized = XML_SAX2_MAGIC,
                                        .startDocument = on_start_document,
                                        .serror = (xmlStructuredErrorFunc)on_prolog_error};
    self.parser->userData = &self;
    xmlParseDocument(self.parser);
    xmlFreeParserCtxt(self.parser);
    *encoding = self.encoding;
    return !self.failed;
}

/* After a failure, `out` holds the text before the first bad byte. */
static bool convert(const char *encoding, const char *bytes, size_t size, kbn_buffer *out) {
    enum { BLOCK_BYTES = 64 << 10 };
    xmlCharEncodingHandler *encoder = xmlFindCharEncodingHandler(encoding);
    xmlBuffer *from = xmlBufferCreate(), *to = xmlBufferCreate();
    if (!from || !to)
        abort(); /* libxml2 ran out of memory. */
    size_t taken = 0;
    for (bool moving = encoder; moving;) {
        size_t block = KBN_MIN(size - taken, BLOCK_BYTES - (size_t)xmlBufferLength(from));
        xmlBufferAdd(from, (const xmlChar *)bytes + taken, (int)block);
        taken += block;
        int waiting = xmlBufferLength(from);
        xmlCharEncInFunc(encoder, to, from);
        kbn_buffer_add(out, xmlBufferContent(to), (size_t)xmlBufferLength(to));
        xmlBufferEmpty(to);
        moving = xmlBufferLength(from) < waiting;
    }
    bool whole = taken == size && xmlBufferLength(from) == 0;
    xmlBufferFree(from);
    xmlBufferFree(to);
    if (encoder)
        xmlCharEncCloseFunc(encoder);
    return whole;
}

static void point_at(kbn_xml_text *xml, const char *text, size_t size) {
    size_t mark = kbn_utf8_mark_length(text, size);
    xml->text = text + mark;
    xml->size = size - mark;
}

bool kbn_xml_to_utf8(const char *bytes, size_t size, kbn_xml_text *xml, int *line, kbn_error *err) {
    point_at(xml, bytes, size);
    /* A here-document leaves blanks before the declaration, where XML allows none. */
    size_t blanks = 0;
    while (blanks < size && bytes[blanks] && strchr(" \t\r\n", bytes[blanks]))
        blanks++;
    xmlCharEncoding family = xmlDetectCharEncoding((const xmlChar *)bytes + blanks, (int)(size - blanks));
    /* A byte order mark outranks the declaration (RFC 7303), which an editor does not rewrite. */
    if (family == XML_CHAR_ENCODING_NONE || kbn_utf8_mark_length(bytes, size))
        return true;
    bool utf16 = family == XML_CHAR_ENCODING_UTF16LE || family == XML_CHAR_ENCODING_UTF16BE;

    /* The converters would print their errors on standard error. The handler belongs to this thread. */
    xmlSetStructuredErrorFunc(NULL, (xmlStructuredErrorFunc)ignore_error);
    KBN_AUTO_FREE char *encoding = NULL;
    bool good = read_prolog(bytes + blanks, size - blanks, utf16 ? XML_PARSE_IGNORE_ENC : 0, &encoding, err);
    *line = kbn_text_line_at(bytes, blanks);
    if (good && encoding) {
        good = convert(encoding, bytes, size, &xml->converted) ||
               kbn_fail(err, "this is not valid %s; declare the encoding that the XML is in", encoding);
        point_at(xml, kbn_buffer_text(&xml->converted), xml->converted.size);
        *line = kbn_text_line_at(xml->text, xml->size);
    }
    xmlSetStructuredErrorFunc(NULL, NULL);
    return good;
}

void kbn_xml_text_free(kbn_xml_text *xml) {
    kbn_buffer_free(&xml->converted);
}
