#include "xml_tree.h"

#include <libxml/SAX2.h>
#include <libxml/c14n.h>
#include <libxml/parser.h>
#include <string.h>

#include "kbn/base/text.h"

enum { MAX_ENTITY_DEPTH = 8 };

typedef struct {
    xmlParserCtxt *xml;
    bool builds;
    size_t expanded, nodes;
    bool failed;
    int line;
    kbn_error *err;
} guard;

static guard *guard_of(void *context) {
    return ((xmlParserCtxt *)context)->_private;
}

static void note(guard *self, const char *cause) {
    if (self->failed)
        return;
    self->failed = true;
    self->line = self->xml->inputNr ? self->xml->inputTab[0]->line : 1;
    kbn_error_set(self->err, KBN_FAULT_INVALID, "%s", cause);
}

static void refuse(void *context, const char *cause) {
    note(guard_of(context), cause);
    xmlStopParser(context);
}

static void on_error(void *context, const xmlError *error) {
    if (error->level < XML_ERR_ERROR || error->code == XML_WAR_NS_URI) /* An IRI need not be a URI. */
        return;
    KBN_AUTO_FREE char *cause =
        kbn_strdup(error->message ? error->message : "there is not enough memory to read it");
    cause[strcspn(cause, "\n")] = '\0';
    /* measure() has caught every real loop before. */
    note(guard_of(context),
         error->code == XML_ERR_ENTITY_LOOP ? "entities expand to many times the file's size" : cause);
}

/* The whole tree is built before a triple is counted, so it needs a bound of its own. */
static bool count_nodes(void *context, size_t count) {
    guard *self = guard_of(context);
    if ((self->nodes += count) <= KBN_MAX_XML_NODES)
        return true;
    KBN_AUTO_FREE char *cause =
        kbn_format("there are more elements, attributes and comments than the limit of %d; save it as Turtle",
                   KBN_MAX_XML_NODES);
    refuse(context, cause);
    return false;
}

static void on_element(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *space,
                       int space_count, const xmlChar **spaces, int attribute_count, int defaulted,
                       const xmlChar **attributes) {
    guard *self = guard_of(context);
    if (self->xml->nameNr >= KBN_MAX_RDF_NESTING) {
        KBN_AUTO_FREE char *cause =
            kbn_format("the nesting is deeper than the limit of %d", KBN_MAX_RDF_NESTING);
        refuse(context, cause);
    } else if (count_nodes(context, 1 + (size_t)attribute_count + (size_t)space_count) && self->builds) {
        xmlSAX2StartElementNs(context, name, prefix, space, space_count, spaces, attribute_count, defaulted,
                              attributes);
    }
}

static void on_comment(void *context, const xmlChar *text) {
    if (count_nodes(context, 1) && guard_of(context)->builds)
        xmlSAX2Comment(context, text);
}

static void on_instruction(void *context, const xmlChar *target, const xmlChar *text) {
    if (count_nodes(context, 1) && guard_of(context)->builds)
        xmlSAX2ProcessingInstruction(context, target, text);
}

static void on_entity(void *context, const xmlChar *name, int type, const xmlChar *public_id,
                      const xmlChar *system_id, xmlChar *content) {
    if (type != XML_INTERNAL_GENERAL_ENTITY)
        refuse(context, "external and parameter entities are not read; put the text in this file");
    else if (xmlStrchr(content, '<'))
        refuse(context, "an entity may hold only text, and this one holds markup");
    else
        xmlSAX2EntityDecl(context, name, type, public_id, system_id, content);
}

static void on_attribute_list(void *context, const xmlChar *element, const xmlChar *name, int type, int need,
                              const xmlChar *fallback, xmlEnumeration *choices) {
    (void)element, (void)name, (void)type, (void)need;
    xmlFreeEnumeration(choices);
    if (fallback)
        refuse(context, "defaults from a DTD are not applied; write the attribute on its elements");
}

/* Adds the bytes that expanding it would read, and stops once they are too many. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENTITY_DEPTH bounds it. */
static void measure(const xmlDoc *document, const xmlEntity *entity, int depth, size_t *size) {
    if (!entity || !entity->content)
        return;
    const char *text = (const char *)entity->content;
    *size += depth > MAX_ENTITY_DEPTH ? KBN_MAX_XML_ENTITY + 1 : strlen(text);
    while (*size <= KBN_MAX_XML_ENTITY && (text = strchr(text, '&'))) {
        text++;
        KBN_AUTO_FREE char *name = kbn_strndup(text, strcspn(text, ";"));
        measure(document, xmlGetDocEntity(document, (const xmlChar *)name), depth + 1, size);
    }
}

static xmlEntity *on_reference(void *context, const xmlChar *name) {
    guard *self = guard_of(context);
    xmlEntity *entity = xmlGetDocEntity(self->xml->myDoc, name);
    size_t size = 0;
    measure(self->xml->myDoc, entity, 1, &size);
    self->expanded += size;
    if (size <= KBN_MAX_XML_ENTITY && self->expanded <= KBN_MAX_RDF_FILE)
        return entity;
    refuse(context, "entities expand beyond the limit of 8 KiB and 8 levels each, or of 64 MiB in all");
    return NULL;
}

/* Without `builds`, the document stays empty. */
static xmlDoc *parse(const char *text, size_t size, bool builds, int *line, kbn_error *err) {
    xmlParserCtxt *xml = xmlNewParserCtxt();
    if (!xml)
        abort();
    guard self = {.xml = xml, .builds = builds, .err = err};
    xml->_private = &self;
    xml->sax->serror = (xmlStructuredErrorFunc)on_error;
    xml->sax->startElementNs = on_element;
    xml->sax->comment = on_comment;
    xml->sax->processingInstruction = on_instruction;
    xml->sax->entityDecl = on_entity;
    xml->sax->attributeDecl = on_attribute_list;
    xml->sax->getEntity = on_reference;
    xml->sax->externalSubset = NULL;
    if (!builds) {
        xml->sax->endElementNs = NULL;
        xml->sax->characters = xml->sax->ignorableWhitespace = NULL;
    }
    xmlDoc *document = xmlCtxtReadMemory(xml, text, (int)size, NULL, NULL,
                                         XML_PARSE_NOENT | XML_PARSE_NONET | XML_PARSE_NOCDATA |
                                             XML_PARSE_BIG_LINES | XML_PARSE_COMPACT);
    if (!document || (builds && !xmlDocGetRootElement(document)))
        note(&self, "this is not XML");
    xmlFreeParserCtxt(xml);
    if (!self.failed)
        return document;
    *line = self.line;
    xmlFreeDoc(document);
    return NULL;
}

xmlDoc *kbn_xml_tree_read(const char *text, size_t size, int *line, kbn_error *err) {
    /* A tree at the limit takes 400 MB, so a text that might be over it is counted first. */
    if (size > KBN_MAX_XML_NODES * strlen("<a/>")) {
        xmlDoc *empty = parse(text, size, false, line, err);
        if (!empty)
            return NULL;
        xmlFreeDoc(empty);
    }
    return parse(text, size, true, line, err);
}

/* This goes through a document of its own, because the canonical writer walks all of one. */
bool kbn_xml_tree_write_content(const xmlNode *element, kbn_buffer *out, kbn_error *err) {
    xmlDoc *document = xmlNewDoc(NULL);
    xmlNode *wrapper = xmlNewDocNode(document, NULL, (const xmlChar *)"w", NULL);
    xmlDocSetRootElement(document, wrapper);
    for (xmlNode *child = element->children; child; child = child->next)
        xmlAddChild(wrapper, xmlDocCopyNode(child, document, 1));
    xmlChar *text = NULL;
    int size = xmlC14NDocDumpMemory(document, NULL, XML_C14N_EXCLUSIVE_1_0, NULL, 1, &text);
    if (size > 0)
        kbn_buffer_add(out, text + strlen("<w>"), (size_t)size - strlen("<w></w>"));
    xmlFree(text);
    xmlFreeDoc(document);
    return size > 0 || kbn_fail(err, "this XML literal has no canonical form; make its namespaces absolute");
}
