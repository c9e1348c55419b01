/* Reads a document or a file: it finds the syntax, runs that parser, and adds the triples to a graph. */
#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/knowledge/rdf.h"
#include "kbn/model/xml_encoding.h"
#include "parser.h"

bool kbn_rdf_parse(kbn_rdf_terms *terms, const kbn_rdf_reading *reading, const char *text, size_t size,
                   int *line, kbn_error *err) {
    kbn_rdf_parser parser = {.terms = terms, .reading = reading, .line = 1, .err = err};
    bool read;
    if (size > KBN_MAX_RDF_FILE)
        read =
            kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "it is over the limit of %d MiB", KBN_MAX_RDF_FILE >> 20);
    else if (reading->syntax == KBN_RDFXML)
        read = kbn_parse_rdfxml(&parser, text, size);
    else
        read = kbn_parse_turtle(&parser, text, size);
    *line = parser.line;
    kbn_lexicon_free(&parser.labels);
    free(parser.blanks.items);
    kbn_buffer_free(&parser.iri);
    return read;
}

/* Triples wait here while their slots come into the cache. */
typedef struct {
    kbn_rdf_graph *graph;
    kbn_triple waiting[KBN_TRIPLES_AHEAD];
    size_t count;
} triple_batch;

static bool add_waiting(triple_batch *self, kbn_error *err) {
    bool added = true;
    for (size_t i = 0; i < self->count && added; i++)
        added = kbn_rdf_graph_add(self->graph, self->waiting[i], err);
    self->count = 0;
    return added;
}

/* A triple that may pass the limit does not wait, so that the error has its line. */
static bool on_triple(void *context, kbn_triple triple, kbn_error *err) {
    triple_batch *self = context;
    kbn_rdf_graph_prefetch(self->graph, triple);
    self->waiting[self->count++] = triple;
    return (self->count < KBN_TRIPLES_AHEAD && self->graph->triples.count + self->count <= KBN_MAX_TRIPLES) ||
           add_waiting(self, err);
}

static void on_prefix(void *context, const char *name, const char *iri) {
    kbn_rdf_graph_declare(((triple_batch *)context)->graph, name, iri);
}

/* Turtle may start with "<" too, but an IRI has no blank in it, and a root element has one before xmlns. */
static bool looks_like_xml(const char *text) {
    text += strspn(text, " \t\r\n");
    return *text == '<' && (text[1] == '!' || text[strcspn(text, "> \t\r\n")] != '>');
}

/* ".owl" and ".xml" say nothing: editors save Turtle under the first, too. */
static kbn_rdf_syntax syntax_of(const char *name, const char *text) {
    static const char *const extensions[] = {
        [KBN_TURTLE] = ".ttl", [KBN_NTRIPLES] = ".nt", [KBN_RDFXML] = ".rdf"};
    const char *extension = strrchr(name, '.');
    for (size_t i = 0; extension && i < KBN_COUNT(extensions); i++)
        if (strcasecmp(extension, extensions[i]) == 0)
            return (kbn_rdf_syntax)i;
    return looks_like_xml(text) ? KBN_RDFXML : KBN_TURTLE;
}

/* A parser's error about a file of another format tells nobody what to do, so this returns advice. The result
 * is NULL if the format seems to be the right one. */
static const char *advice_for(const char *text, kbn_rdf_syntax syntax) {
    static const char *const formats[][2] = {
        {"<!DOCTYPE html", "this is a web page; download the ontology's own file"},
        {"<html", "this is a web page; download the ontology's own file"},
        {"Prefix(", "this is OWL's functional syntax; save it as RDF/XML or Turtle"},
        {"Ontology(", "this is OWL's functional syntax; save it as RDF/XML or Turtle"},
        {"Prefix: ", "this is OWL's Manchester syntax; save it as RDF/XML or Turtle"},
    };
    text += strspn(text, " \t\r\n");
    for (size_t i = 0; i < KBN_COUNT(formats); i++)
        if (strncasecmp(text, formats[i][0], strlen(formats[i][0])) == 0)
            return formats[i][1];
    if (*text == '{' || (*text == '[' && text[1 + strspn(text + 1, " \t\r\n")] == '{'))
        return "this is JSON, and JSON-LD is not read; save it as RDF/XML or Turtle";
    if (syntax == KBN_RDFXML)
        return *text && *text != '<' ? "this is not XML; a file of Turtle ends in .ttl" : NULL;
    bool xml = looks_like_xml(text) && (text[1] == '!' || strstr(text, "xmlns"));
    return xml ? "this is XML; a file of RDF/XML ends in .rdf or .owl" : NULL;
}

/* Blanks out an XML declaration, and keeps its line breaks. */
static void hide_declaration(char *text) {
    char *start = text + strspn(text, " \t\r\n"), *end = strstr(start, "?>");
    if (kbn_text_starts_with(start, "<?xml") && isspace((unsigned char)start[5]) && end)
        for (; start < end + 2; start++)
            *start = *start == '\n' ? '\n' : ' ';
}

/* Puts the document into `text` as UTF-8. Only RDF/XML may come in another encoding. */
static bool read_text(const char *name, const char *bytes, size_t size, kbn_buffer *text, int *line,
                      kbn_error *err) {
    KBN_AUTO_XML_TEXT xml = {0};
    if (!kbn_xml_to_utf8(bytes, size, &xml, line, err))
        return false;
    kbn_buffer_add(text, xml.text, xml.size);
    hide_declaration(text->data);
    if (syntax_of(name, text->data) == KBN_RDFXML)
        return kbn_text_check(text->data, text->size, line, err);
    /* A string in Turtle may hold a NUL, but a document cannot start with one, as UTF-16 does. */
    return (kbn_utf8_valid(bytes, size) && !memchr(bytes, 0, KBN_MIN(size, 2))) ||
           kbn_text_check(bytes, size, line, err);
}

bool kbn_rdf_graph_parse(kbn_rdf_graph *graph, const char *name, const char *base, const char *bytes,
                         size_t size, kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    int line;
    if (!read_text(name, bytes, size, &text, &line, err))
        return kbn_fail_within(err, "%s:%d", name, line);
    triple_batch batch = {.graph = graph};
    kbn_rdf_reading reading = {.syntax = syntax_of(name, kbn_buffer_text(&text)),
                               .base = base,
                               .on_triple = on_triple,
                               .on_prefix = on_prefix,
                               .context = &batch};
    if (kbn_rdf_parse(&graph->terms, &reading, kbn_buffer_text(&text), text.size, &line, err))
        return add_waiting(&batch, err);
    const char *advice = advice_for(kbn_buffer_text(&text), reading.syntax);
    return advice ? kbn_fail(err, "%s:%d: %s", name, line, advice)
                  : kbn_fail_within(err, "%s:%d", name, line);
}

static void add_file_iri(kbn_buffer *iri, const char *path) {
    KBN_AUTO_FREE char *full = realpath(path, NULL);
    kbn_buffer_add_text(iri, "file://");
    for (char *rest = full ? full + 1 : NULL, *part; (part = strsep(&rest, "/"));) {
        kbn_buffer_add_char(iri, '/');
        kbn_buffer_add_url(iri, part);
    }
}

bool kbn_rdf_graph_read(kbn_rdf_graph *graph, const char *path, const char *base, kbn_error *err) {
    KBN_AUTO_BUFFER bytes = {0};
    KBN_AUTO_BUFFER own = {0};
    if (strstr(path, "://") && access(path, F_OK) != 0)
        return kbn_fail(err, "cannot read %s: no URL is fetched; save it as a file, and name that", path);
    if (!base && strcmp(path, "-") != 0)
        add_file_iri(&own, path);
    return kbn_file_read(path, KBN_MAX_RDF_FILE, &bytes, err) &&
           kbn_rdf_graph_parse(graph, path, base ? base : own.data, kbn_buffer_text(&bytes), bytes.size, err);
}
