#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/knowledge/rdf.h"
#include "kbn/model/xml_encoding.h"

kbn_rdf_graph kbn_rdf_graph_make(void) {
    return (kbn_rdf_graph){.terms = kbn_rdf_terms_make()};
}

void kbn_rdf_graph_free(kbn_rdf_graph *graph) {
    kbn_rdf_terms_free(&graph->terms);
    free(graph->slots);
    kbn_lexicon_free(&graph->prefixes);
    free(graph->triples.items);
    free(graph->spaces.items);
}

static size_t home_of(const kbn_rdf_graph *graph, kbn_triple triple) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)triple.subject << 32 | triple.object) * odd + triple.predicate;
    return ((hash ^ hash >> 32) * odd >> 32) & (graph->slot_count - 1);
}

void kbn_rdf_graph_expect(const kbn_rdf_graph *graph, kbn_triple triple) {
    if (graph->slots)
        __builtin_prefetch(&graph->slots[home_of(graph, triple)]);
}

/* The triple's slot, or the empty one where it would go. Reasoning spends most of its time here, and a
 * lexicon would miss the cache three times where this misses it once. */
static kbn_triple *slot_of(const kbn_rdf_graph *graph, kbn_triple triple) {
    for (size_t at = home_of(graph, triple);; at++) {
        kbn_triple *slot = &graph->slots[at & (graph->slot_count - 1)];
        if (!slot->predicate || memcmp(slot, &triple, sizeof triple) == 0)
            return slot;
    }
}

void kbn_rdf_graph_truncate(kbn_rdf_graph *graph, size_t count) {
    graph->triples.count = count;
    for (graph->slot_count = 16; graph->slot_count <= 2 * count;)
        graph->slot_count *= 2;
    free(graph->slots);
    graph->slots = kbn_alloc(graph->slot_count, sizeof *graph->slots);
    for (size_t i = 0; i < count; i++) {
        kbn_rdf_graph_expect(graph, graph->triples.items[KBN_MIN(i + KBN_TRIPLES_AHEAD, count - 1)]);
        *slot_of(graph, graph->triples.items[i]) = graph->triples.items[i];
    }
}

bool kbn_rdf_graph_add(kbn_rdf_graph *graph, kbn_triple triple, kbn_error *err) {
    if (2 * graph->triples.count >= graph->slot_count)
        kbn_rdf_graph_truncate(graph, graph->triples.count);
    kbn_triple *slot = slot_of(graph, triple);
    if (slot->predicate)
        return true;
    if (graph->triples.count == KBN_MAX_TRIPLES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "there are more triples than the limit of %d",
                           KBN_MAX_TRIPLES);
    *slot = triple;
    KBN_APPEND(graph->triples, triple);
    return true;
}

void kbn_rdf_graph_declare(kbn_rdf_graph *graph, const char *prefix, const char *iri) {
    if (kbn_lexicon_add(&graph->prefixes, prefix, strlen(prefix)) > graph->spaces.count)
        KBN_APPEND(graph->spaces, kbn_rdf_iri(&graph->terms, iri));
}

const char *kbn_rdf_graph_space(const kbn_rdf_graph *graph, const char *prefix, size_t length) {
    uint32_t number = graph ? kbn_lexicon_find(&graph->prefixes, prefix, length) : 0;
    return number ? kbn_rdf_term_of(&graph->terms, graph->spaces.items[number - 1]).text : NULL;
}

/* Triples wait here while their slots come into the cache. */
typedef struct {
    kbn_rdf_graph *graph;
    kbn_triple waiting[KBN_TRIPLES_AHEAD];
    size_t count;
} intake;

static bool add_waiting(intake *self, kbn_error *err) {
    bool added = true;
    for (size_t i = 0; i < self->count && added; i++)
        added = kbn_rdf_graph_add(self->graph, self->waiting[i], err);
    self->count = 0;
    return added;
}

/* One that may be too many does not wait, so that the error has its line. */
static bool on_triple(void *context, kbn_triple triple, kbn_error *err) {
    intake *self = context;
    kbn_rdf_graph_expect(self->graph, triple);
    self->waiting[self->count++] = triple;
    return (self->count < KBN_TRIPLES_AHEAD && self->graph->triples.count + self->count <= KBN_MAX_TRIPLES) ||
           add_waiting(self, err);
}

static void on_prefix(void *context, const char *name, const char *iri) {
    kbn_rdf_graph_declare(((intake *)context)->graph, name, iri);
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

/* A parser's own words on another format tell nobody what to do. NULL if it seems to be the right one. */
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
    intake taken = {.graph = graph};
    kbn_rdf_reading reading = {syntax_of(name, kbn_buffer_text(&text)), base, .on_triple = on_triple,
                               .on_prefix = on_prefix, .context = &taken};
    if (kbn_rdf_parse(&graph->terms, &reading, kbn_buffer_text(&text), text.size, &line, err))
        return add_waiting(&taken, err);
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
