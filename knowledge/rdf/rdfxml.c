/* The grammar of RDF 1.1 XML Syntax, section 7.2, over a tree. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "parser.h"
#include "xml_tree.h"

/* The names of the syntax itself. The first six are attributes. */
enum { ID, ABOUT, NODE_ID, RESOURCE, DATATYPE, PARSE_TYPE, ATTRIBUTE_COUNT };
static const char *const reserved[] = {"ID",        "about", "nodeID", "resource",  "datatype",
                                       "parseType", "RDF",   "bagID",  "aboutEach", "aboutEachPrefix"};

typedef struct {
    kbn_rdf_parser *parser;
    kbn_lexicon ids;
    kbn_buffer text;
} rdfxml;

/* An element, with what it inherits. */
typedef struct {
    const xmlNode *node;
    const char *base, *language;
    int depth;
    const char *syntax[ATTRIBUTE_COUNT];
    bool has_properties;
} element;

static const char *plain(const xmlChar *text) {
    return text ? (const char *)text : "";
}

static const char *value_of(const xmlAttr *attribute) {
    return plain(attribute->children ? attribute->children->content : NULL);
}

static bool is_in(const xmlNs *space, const char *iri) {
    return space && strcmp(plain(space->href), iri) == 0;
}

static bool is_rdf(const xmlNode *node, const char *name) {
    return is_in(node->ns, KBN_RDF_NS) && strcmp(plain(node->name), name) == 0;
}

static size_t reserved_index(const char *name) {
    size_t index = 0;
    while (index < KBN_COUNT(reserved) && strcmp(reserved[index], name) != 0)
        index++;
    return index;
}

static kbn_rdf_id rdf(rdfxml *self, const char *name) {
    char iri[sizeof KBN_RDF_NS + 32];
    snprintf(iri, sizeof iri, KBN_RDF_NS "%s", name);
    return kbn_rdf_iri(self->parser->terms, iri);
}

static void point_at(rdfxml *self, const xmlNode *node) {
    self->parser->line = (int)KBN_MAX(xmlGetLineNo(node), 1);
}

static kbn_rdf_id name_iri(rdfxml *self, const xmlNs *space, const xmlChar *name) {
    if (!space)
        return kbn_fail(self->parser->err, "%.100s has no namespace, which RDF/XML needs", plain(name));
    KBN_AUTO_FREE char *iri = kbn_format("%s%s", plain(space->href), plain(name));
    return kbn_parser_iri(self->parser, NULL, iri);
}

static bool is_xml_attribute(const xmlAttr *attribute) {
    return strncasecmp(plain(attribute->ns ? attribute->ns->prefix : attribute->name), "xml", 3) == 0;
}

/* Returns the attribute's name in the RDF namespace, or NULL. Old documents leave the prefix off five of
 * them. */
static const char *rdf_name(const xmlAttr *attribute) {
    const char *name = plain(attribute->name);
    size_t index = reserved_index(name);
    bool old =
        index == ID || index == ABOUT || index == RESOURCE || index == PARSE_TYPE || !strcmp(name, "type");
    return is_in(attribute->ns, KBN_RDF_NS) || (!attribute->ns && old) ? name : NULL;
}

static bool is_property(const xmlAttr *attribute) {
    const char *name = rdf_name(attribute);
    return !is_xml_attribute(attribute) && (!name || reserved_index(name) == KBN_COUNT(reserved));
}

static bool note_attribute(rdfxml *self, element *at, const xmlAttr *attribute) {
    const char *name = rdf_name(attribute), *value = value_of(attribute);
    size_t index = name ? reserved_index(name) : KBN_COUNT(reserved);
    bool of_xml = is_in(attribute->ns, plain(XML_XML_NAMESPACE));
    if (of_xml && strcmp(plain(attribute->name), "lang") == 0) {
        at->language = *value ? value : NULL;
    } else if (of_xml && strcmp(plain(attribute->name), "base") == 0) {
        kbn_rdf_id base = kbn_parser_iri(self->parser, at->base, value);
        if (!base)
            return false;
        at->base = kbn_rdf_term_of(self->parser->terms, base).text;
    } else if (index < ATTRIBUTE_COUNT) {
        at->syntax[index] = value;
        if ((index == ID || index == NODE_ID) && xmlValidateNCName((const xmlChar *)value, 0) != 0)
            return kbn_fail(self->parser->err, "rdf:%s=\"%.100s\" is not an XML name", name, value);
    } else if (name && (index < KBN_COUNT(reserved) || !strcmp(name, "li") || !strcmp(name, "Description"))) {
        return kbn_fail(self->parser->err, "rdf:%s cannot be an attribute", name);
    }
    at->has_properties |= is_property(attribute);
    return true;
}

static bool enter(rdfxml *self, const element *parent, const xmlNode *node, element *at) {
    *at = (element){
        .node = node, .base = parent->base, .language = parent->language, .depth = parent->depth + 1};
    point_at(self, node);
    const kbn_rdf_reading *reading = self->parser->reading;
    for (const xmlNs *space = node->nsDef; space && reading->on_prefix; space = space->next)
        if (kbn_iri_resolve(NULL, plain(space->href), &self->text, NULL))
            reading->on_prefix(reading->context, plain(space->prefix), self->text.data);
    for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next)
        if (!note_attribute(self, at, attribute))
            return false;
    return kbn_parser_check_depth(self->parser, at->depth) && kbn_parser_has_room(self->parser);
}

/* `allowed` has a bit for each attribute of the syntax. */
static bool allow_only(rdfxml *self, const element *at, unsigned allowed, bool properties,
                       const char *where) {
    for (unsigned i = 0; i < ATTRIBUTE_COUNT; i++)
        if (at->syntax[i] && !(allowed & 1U << i))
            return kbn_fail(self->parser->err, "rdf:%s cannot stand on %s", reserved[i], where);
    return properties || !at->has_properties ||
           kbn_fail(self->parser->err, "a property attribute cannot stand on %s", where);
}

static bool check_name(rdfxml *self, const xmlNode *node, const char *also_refused, const char *role) {
    bool refused = is_rdf(node, also_refused) ||
                   (is_in(node->ns, KBN_RDF_NS) && reserved_index(plain(node->name)) < KBN_COUNT(reserved));
    return !refused || kbn_fail(self->parser->err, "rdf:%s cannot name a %s", plain(node->name), role);
}

static bool check_no_text(rdfxml *self, const xmlNode *parent) {
    for (const xmlNode *child = parent->children; child; child = child->next)
        if (child->type == XML_TEXT_NODE && !xmlIsBlankNode(child))
            return kbn_fail(self->parser->err, "%.100s has text where only elements may stand",
                            plain(parent->name));
    return true;
}

static const xmlNode *element_from(const xmlNode *node) {
    while (node && node->type != XML_ELEMENT_NODE)
        node = node->next;
    return node;
}

static kbn_rdf_id claim_id(rdfxml *self, const element *at) {
    KBN_AUTO_FREE char *fragment = kbn_format("#%s", at->syntax[ID]);
    kbn_rdf_id id = kbn_parser_iri(self->parser, at->base, fragment);
    size_t claimed = self->ids.words.count;
    if (id && kbn_lexicon_add(&self->ids, &id, sizeof id) <= claimed)
        return kbn_fail(self->parser->err, "rdf:ID=\"%.100s\" is used twice", at->syntax[ID]);
    return id;
}

/* `naming` is the attribute that gives an IRI here. */
static kbn_rdf_id identify(rdfxml *self, const element *at, size_t naming) {
    if (at->syntax[naming])
        return kbn_parser_iri(self->parser, at->base, at->syntax[naming]);
    return at->syntax[NODE_ID] ? kbn_parser_blank(self->parser, at->syntax[NODE_ID])
                               : kbn_rdf_new_blank(self->parser->terms);
}

static bool read_attributes(rdfxml *self, const element *at, kbn_rdf_id subject) {
    for (const xmlAttr *attribute = at->node->properties; attribute; attribute = attribute->next) {
        if (!is_property(attribute))
            continue;
        const char *value = value_of(attribute);
        bool type = kbn_text_equal(rdf_name(attribute), "type");
        kbn_rdf_id predicate = type ? KBN_RDF_TYPE : name_iri(self, attribute->ns, attribute->name);
        kbn_rdf_id object = type ? kbn_parser_iri(self->parser, at->base, value)
                                 : kbn_parser_literal(self->parser, value, strlen(value), 0, at->language);
        if (!kbn_parser_emit(self->parser, subject, predicate, object))
            return false;
    }
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): enter() bounds the depth. */
static bool read_properties(rdfxml *self, const element *parent, kbn_rdf_id subject);

static kbn_rdf_id read_node(rdfxml *self, const element *parent, const xmlNode *node) {
    element at;
    if (!enter(self, parent, node, &at) || !check_name(self, node, "li", "node") ||
        !allow_only(self, &at, 1U << ID | 1U << ABOUT | 1U << NODE_ID, true, "a node"))
        return 0;
    if (!!at.syntax[ID] + !!at.syntax[ABOUT] + !!at.syntax[NODE_ID] > 1)
        return kbn_fail(self->parser->err, "a node takes only one of rdf:ID, rdf:about and rdf:nodeID");
    kbn_rdf_id subject = at.syntax[ID] ? claim_id(self, &at) : identify(self, &at, ABOUT);
    bool read = subject &&
                (is_rdf(node, "Description") || kbn_parser_emit(self->parser, subject, KBN_RDF_TYPE,
                                                                name_iri(self, node->ns, node->name))) &&
                read_attributes(self, &at, subject) && read_properties(self, &at, subject);
    return read ? subject : 0;
}

static kbn_rdf_id read_collection(rdfxml *self, const element *at) {
    const xmlNode *node = element_from(at->node->children);
    kbn_rdf_id nil = rdf(self, "nil"), head = node ? kbn_rdf_new_blank(self->parser->terms) : nil;
    for (kbn_rdf_id cell = head, rest; node; cell = rest) {
        kbn_rdf_id item = read_node(self, at, node);
        node = element_from(node->next);
        rest = node ? kbn_rdf_new_blank(self->parser->terms) : nil;
        if (!kbn_parser_emit(self->parser, cell, rdf(self, "first"), item) ||
            !kbn_parser_emit(self->parser, cell, rdf(self, "rest"), rest))
            return 0;
    }
    return head;
}

static kbn_rdf_id read_parse_type(rdfxml *self, const element *at) {
    if (!allow_only(self, at, 1U << ID | 1U << PARSE_TYPE, false, "a property with rdf:parseType"))
        return 0;
    if (strcmp(at->syntax[PARSE_TYPE], "Collection") == 0)
        return check_no_text(self, at->node) ? read_collection(self, at) : 0;
    if (strcmp(at->syntax[PARSE_TYPE], "Resource") == 0) {
        kbn_rdf_id blank = kbn_rdf_new_blank(self->parser->terms);
        return read_properties(self, at, blank) ? blank : 0;
    }
    kbn_buffer_truncate(&self->text, 0);
    if (!kbn_xml_tree_write_content(at->node, &self->text, self->parser->err))
        return 0;
    return kbn_parser_literal(self->parser, kbn_buffer_text(&self->text), self->text.size,
                              rdf(self, "XMLLiteral"), NULL);
}

static kbn_rdf_id read_text(rdfxml *self, const element *at) {
    kbn_rdf_id datatype = 0;
    if (!allow_only(self, at, 1U << ID | 1U << DATATYPE, false, "a property that holds text") ||
        (at->syntax[DATATYPE] && !(datatype = kbn_parser_iri(self->parser, at->base, at->syntax[DATATYPE]))))
        return 0;
    return kbn_parser_literal(self->parser, kbn_buffer_text(&self->text), self->text.size, datatype,
                              datatype ? NULL : at->language);
}

static kbn_rdf_id read_object(rdfxml *self, const element *at) {
    if (at->syntax[PARSE_TYPE])
        return read_parse_type(self, at);
    const xmlNode *node = element_from(at->node->children);
    if (node && element_from(node->next))
        return kbn_fail(self->parser->err, "a property holds one node; repeat the property for each");
    if (node)
        return allow_only(self, at, 1U << ID, false, "a property that holds a node") &&
                       check_no_text(self, at->node)
                   ? read_node(self, at, node)
                   : 0;
    kbn_buffer_truncate(&self->text, 0);
    for (node = at->node->children; node; node = node->next)
        if (node->type == XML_TEXT_NODE)
            kbn_buffer_add_text(&self->text, plain(node->content));
    /* Editors put a line break between the tags of an empty property. */
    bool empty = strspn(kbn_buffer_text(&self->text), " \t\n") == self->text.size;
    if (!empty || !(at->syntax[RESOURCE] || at->syntax[NODE_ID] || at->has_properties))
        return read_text(self, at);
    if (!allow_only(self, at, 1U << ID | 1U << (at->syntax[RESOURCE] ? RESOURCE : NODE_ID), true,
                    "a property that names its object"))
        return 0;
    kbn_rdf_id object = identify(self, at, RESOURCE);
    return object && read_attributes(self, at, object) ? object : 0;
}

static bool reify(rdfxml *self, const element *at, kbn_triple triple) {
    point_at(self, at->node);
    kbn_rdf_id statement = claim_id(self, at);
    return kbn_parser_emit(self->parser, statement, KBN_RDF_TYPE, rdf(self, "Statement")) &&
           kbn_parser_emit(self->parser, statement, rdf(self, "subject"), triple.subject) &&
           kbn_parser_emit(self->parser, statement, rdf(self, "predicate"), triple.predicate) &&
           kbn_parser_emit(self->parser, statement, rdf(self, "object"), triple.object);
}

static bool read_properties(rdfxml *self, const element *parent, kbn_rdf_id subject) {
    if (!check_no_text(self, parent->node))
        return false;
    unsigned members = 0;
    for (const xmlNode *node = element_from(parent->node->children); node; node = element_from(node->next)) {
        element at;
        if (!enter(self, parent, node, &at) || !check_name(self, node, "Description", "property"))
            return false;
        char member[16] = "";
        if (is_rdf(node, "li"))
            snprintf(member, sizeof member, "_%u", ++members);
        kbn_rdf_id predicate = *member ? rdf(self, member) : name_iri(self, node->ns, node->name);
        kbn_rdf_id object = predicate ? read_object(self, &at) : 0;
        if (!kbn_parser_emit(self->parser, subject, predicate, object) ||
            (at.syntax[ID] && !reify(self, &at, (kbn_triple){subject, predicate, object})))
            return false;
    }
    return true;
}
/* NOLINTEND(misc-no-recursion) */

/* An anonymous ontology has no ontologyIRI, but every one that an editor saves declares something. */
static bool is_owl_xml(const xmlNode *root) {
    if (!is_in(root->ns, KBN_OWL_NS) || xmlHasProp(root, (const xmlChar *)"about"))
        return false;
    for (const xmlNode *child = root->children; child; child = child->next)
        if (xmlStrEqual(child->name, (const xmlChar *)"Prefix") ||
            xmlStrEqual(child->name, (const xmlChar *)"Declaration"))
            return true;
    return xmlHasProp(root, (const xmlChar *)"ontologyIRI");
}

static bool read_root(rdfxml *self, const xmlNode *root) {
    element outside = {.base = self->parser->reading->base}, at;
    point_at(self, root);
    if (is_owl_xml(root))
        return kbn_fail(self->parser->err, "this is OWL/XML; save it as RDF/XML or Turtle");
    if (!is_rdf(root, "RDF"))
        return read_node(self, &outside, root);
    if (!enter(self, &outside, root, &at) || !allow_only(self, &at, 0, false, "rdf:RDF") ||
        !check_no_text(self, root))
        return false;
    for (const xmlNode *node = element_from(root->children); node; node = element_from(node->next))
        if (!read_node(self, &at, node))
            return false;
    return true;
}

bool kbn_parse_rdfxml(kbn_rdf_parser *parser, const char *text, size_t size) {
    xmlDoc *document = kbn_xml_tree_read(text, size, &parser->line, parser->err);
    rdfxml self = {.parser = parser};
    bool read = document && read_root(&self, xmlDocGetRootElement(document));
    kbn_lexicon_free(&self.ids);
    kbn_buffer_free(&self.text);
    xmlFreeDoc(document);
    return read;
}
