/* Terms, the lines of a stream, and results as JSON. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/knowledge/stream.h"

kbn_stream_term kbn_stream_iri(const char *iri) {
    return (kbn_stream_term){.kind = KBN_RDF_IRI, .text = iri, .length = strlen(iri)};
}

kbn_stream_term kbn_stream_literal(const char *text, const char *datatype) {
    return (kbn_stream_term){
        .kind = KBN_RDF_LITERAL, .text = text, .length = strlen(text), .datatype = datatype};
}

kbn_stream_term kbn_stream_term_of(const kbn_rdf_terms *terms, kbn_rdf_id id) {
    kbn_rdf_term term = kbn_rdf_term_of(terms, id);
    return (kbn_stream_term){.kind = term.kind,
                             .text = term.text,
                             .length = term.length,
                             .datatype = term.datatype ? kbn_rdf_term_of(terms, term.datatype).text : NULL,
                             .language = term.language};
}

kbn_stream_triple kbn_stream_triple_of(const kbn_rdf_terms *terms, kbn_triple triple) {
    return (kbn_stream_triple){.subject = kbn_stream_term_of(terms, triple.subject),
                               .predicate = kbn_stream_term_of(terms, triple.predicate),
                               .object = kbn_stream_term_of(terms, triple.object)};
}

/* ---- Results ---- */

static void add_string(kbn_buffer *out, const char *text, size_t length) {
    kbn_buffer_add_char(out, '"');
    const char *plain = text;
    for (const char *at = text; at < text + length; at++) {
        if ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
            continue;
        kbn_buffer_add(out, plain, (size_t)(at - plain));
        kbn_buffer_printf(out, *at < ' ' ? "\\u%04x" : "\\%c", *at);
        plain = at + 1;
    }
    kbn_buffer_add(out, plain, (size_t)(text + length - plain));
    kbn_buffer_add_char(out, '"');
}

static void add_binding(kbn_buffer *out, const char *name, const kbn_stream_term *term) {
    static const char *const starts[] = {[KBN_RDF_IRI] = ":{\"type\":\"uri\",\"value\":",
                                         [KBN_RDF_BLANK] = ":{\"type\":\"bnode\",\"value\":",
                                         [KBN_RDF_LITERAL] = ":{\"type\":\"literal\",\"value\":"};
    add_string(out, name, strlen(name));
    kbn_buffer_add_text(out, starts[term->kind]);
    add_string(out, term->text, term->length);
    const char *tag = term->datatype ? term->datatype : term->language;
    if (tag) {
        kbn_buffer_add_text(out, term->datatype ? ",\"datatype\":" : ",\"xml:lang\":");
        add_string(out, tag, strlen(tag));
    }
    kbn_buffer_add_char(out, '}');
}

void kbn_stream_write_result(const kbn_stream_result *result, kbn_buffer *out) {
    const kbn_stream_shape *shape = result->shape;
    kbn_buffer_add_char(out, '{');
    if (shape->timing == KBN_STREAM_ON_CLOSE)
        kbn_buffer_printf(out, "\"open\":%" PRId64 ",\"close\":%" PRId64 ",", result->open_ms,
                          result->close_ms);
    if (shape->timing == KBN_STREAM_ON_MATCH)
        kbn_buffer_printf(out, "\"time\":%" PRId64 ",%s", result->close_ms,
                          result->ended ? "\"ended\":true," : "");
    if (shape->ask)
        kbn_buffer_add_text(out, result->row_count ? "\"boolean\":true," : "\"boolean\":false,");
    kbn_buffer_add_text(out, "\"rows\":[");
    for (size_t row = 0; row < result->row_count; row++) {
        kbn_buffer_add_text(out, row ? ",{" : "{");
        for (size_t column = 0, written = 0; column < shape->variable_count; column++) {
            const kbn_stream_term *term = &result->cells[row * shape->variable_count + column];
            if (term->text && written++)
                kbn_buffer_add_char(out, ',');
            if (term->text)
                add_binding(out, shape->variables[column], term);
        }
        kbn_buffer_add_char(out, '}');
    }
    kbn_buffer_add_text(out, "]}");
}

/* ---- Plain statements ----
 * Most are printable ASCII with no escape, blank node or language. Reading those here is ten times as fast
 * as starting a parser for each line. The parser reads all else, and words every error. */

static char *skip_blanks(char *at) {
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

static bool in_plain_iri(char byte) {
    static const uint64_t allowed[] = {UINT64_C(0xaffffffa00000000), UINT64_C(0x47fffffeafffffff), 0, 0};
    return allowed[(unsigned char)byte / 64] >> ((unsigned char)byte % 64) & 1;
}

/* These end the term's text with a NUL, and return what follows it, or NULL. */
static char *read_plain_iri(char *at, kbn_stream_term *term) {
    if (*at != '<')
        return NULL;
    char *start = ++at;
    while (*at >= 'a' && *at <= 'z')
        at++;
    if (at == start || *at != ':')
        return NULL;
    while (in_plain_iri(*at))
        at++;
    if (*at != '>' || at - start > KBN_MAX_IRI)
        return NULL;
    *term = (kbn_stream_term){.kind = KBN_RDF_IRI, .text = start, .length = (size_t)(at - start)};
    *at = '\0';
    return skip_blanks(at + 1);
}

static char *read_plain_literal(char *at, kbn_stream_term *term) {
    char *start = ++at;
    while (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    if (*at != '"')
        return NULL;
    *term = (kbn_stream_term){.kind = KBN_RDF_LITERAL, .text = start, .length = (size_t)(at - start)};
    *at++ = '\0';
    if (at[0] != '^' || at[1] != '^')
        return skip_blanks(at);
    kbn_stream_term datatype;
    if ((at = read_plain_iri(at + 2, &datatype)) && strcmp(datatype.text, KBN_XSD_NS "string") != 0)
        term->datatype = datatype.text;
    return at;
}

static bool read_plain(kbn_stream_line *line, const char *text, size_t length) {
    kbn_stream_triple *triple = &line->triple;
    kbn_buffer_truncate(&line->text, 0);
    kbn_buffer_add(&line->text, text, length);
    char *at = read_plain_iri(skip_blanks(line->text.data), &triple->subject);
    if (at)
        at = read_plain_iri(at, &triple->predicate);
    if (at)
        at = *at == '"' ? read_plain_literal(at, &triple->object) : read_plain_iri(at, &triple->object);
    return at && *at == '.' && skip_blanks(at + 1) == line->text.data + length;
}

/* ---- Lines ---- */

static bool keep_triple(void *context, kbn_triple triple, kbn_error *err) {
    kbn_triple *kept = context;
    if (kept->subject)
        return kbn_fail(err, "a line holds one statement");
    *kept = triple;
    return true;
}

static bool read_any(kbn_stream_line *line, const char *text, size_t length, kbn_error *err) {
    enum { MOST_KEPT_BYTES = 64 << 10 };
    if (!line->terms.lexicon.bytes || line->terms.lexicon.bytes > MOST_KEPT_BYTES) {
        kbn_rdf_terms_free(&line->terms);
        line->terms = kbn_rdf_terms_make();
    }
    kbn_triple triple = {0};
    kbn_rdf_reading reading = {
        .syntax = KBN_NTRIPLES, .shared_labels = true, .on_triple = keep_triple, .context = &triple};
    int ignored;
    if (!kbn_utf8_valid(text, length))
        return kbn_fail(err, "this is not UTF-8");
    if (!kbn_rdf_parse(&line->terms, &reading, text, length, &ignored, err))
        return false;
    if (!triple.subject)
        return kbn_fail(err, "there is no statement after the time");
    line->triple = kbn_stream_triple_of(&line->terms, triple);
    return true;
}

static bool read_timed(kbn_stream_line *line, const char *text, const char *end, kbn_error *err) {
    const char *at = text;
    for (line->time_ms = 0; at < end && isdigit((unsigned char)*at); at++)
        if ((line->time_ms = 10 * line->time_ms + (*at - '0')) > KBN_MAX_STREAM_TIME)
            return kbn_fail(err, "the time is over the limit of 10^15 ms");
    if (at == text || (at < end && !isblank((unsigned char)*at)))
        return kbn_fail(err, "a line starts with a time in whole ms and a blank");
    return read_plain(line, at, (size_t)(end - at)) || read_any(line, at, (size_t)(end - at), err);
}

kbn_stream_line_kind kbn_stream_line_read(kbn_stream_line *line, const char *text, size_t length,
                                          kbn_error *err) {
    if (length > KBN_MAX_STREAM_LINE) {
        kbn_error_set(err, KBN_FAULT_TOO_LARGE, "it is longer than the limit of %d MiB",
                      KBN_MAX_STREAM_LINE >> 20);
        return KBN_LINE_BAD;
    }
    const char *end = text + length - (length && text[length - 1] == '\r');
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    while (text < end && isblank((unsigned char)*text))
        text++;
    if (text >= end || *text == '#')
        return KBN_LINE_EMPTY;
    return read_timed(line, text, end, err) ? KBN_LINE_TRIPLE : KBN_LINE_BAD;
}

void kbn_stream_line_free(kbn_stream_line *line) {
    kbn_buffer_free(&line->text);
    kbn_rdf_terms_free(&line->terms);
}
