/* Turtle and N-Triples. serd does the grammar; names, IRIs and bounds are ours. */
#include <ctype.h>
#include <serd/serd.h>
#include <string.h>

#include "kbn/base/text.h"
#include "parser.h"

enum { BLOCK_BYTES = 64 << 10, MOST_KNOWN_BYTES = 64 << 10 };

typedef struct {
    SerdType type;
    kbn_rdf_id id;
} known_node;

typedef struct {
    kbn_rdf_parser *parser;
    const char *start, *rest,
        *end; /* These point into the input. `rest` is NULL once all of it is in `text`. */
    int depth;
    kbn_buffer text, name;
    size_t taken; /* serd has read this much of `text`, and looks one byte ahead. */
    const char *base;
    kbn_lexicon prefixes;
    KBN_ARRAY(kbn_rdf_id) spaces;
    kbn_lexicon names; /* Recent names as they are written, since most come again. */
    KBN_ARRAY(known_node) known;
    bool failed;
} turtle;

static int line_at(const char *text, size_t offset) {
    int line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
    return line;
}

/* Unrolled over a constant set, this is several times as quick as strchr(). */
static inline __attribute__((always_inline)) bool is_one_of(char byte, const char *set) {
    bool found = false;
#pragma GCC unroll 16
    for (size_t i = 0; i < strlen(set); i++)
        found |= byte == set[i];
    return found;
}

static bool starts_name(char byte) {
    return isalpha((unsigned char)byte) || (byte & 0x80) || byte == '_' || byte == ':';
}

static const char *end_of_string(const char *at, const char *end) {
    const char quotes[] = {*at, *at, *at};
    size_t width = end - at >= 3 && memcmp(at, quotes, 3) == 0 ? 3 : 1;
    for (at += width; (size_t)(end - at) >= width; at += *at == '\\' && end - at > 1 ? 2 : 1)
        if (memcmp(at, quotes, width) == 0)
            return at + width;
    return end;
}

/* This is exact enough to tell brackets and labels from the insides of other tokens. */
static const char *end_of_token(const char *at, const char *end) {
    char first = *at;
    if (first == '"' || first == '\'')
        return end_of_string(at, end);
    at++;
    if (first == '#' || first == '<')
        while (at < end && !(first == '#' ? is_one_of(*at, "\r\n") : *at == '>'))
            at++;
    else if (first == '@')
        while (at < end && (isalnum((unsigned char)*at) || *at == '-'))
            at++;
    else if (starts_name(first))
        while (at < end && (starts_name(*at) || is_one_of(*at, "0123456789-.%\\")))
            at += *at == '\\' && end - at > 1 ? 2 : 1;
    return at;
}

static bool continues_number(const char *at, const char *end) {
    if (at < end && is_one_of(*at, "eE"))
        return ++at < end && is_one_of(*at, "0123456789+-");
    return at < end && isdigit((unsigned char)*at);
}

static const char *insert(turtle *self, const char *copied, const char *at, char byte) {
    kbn_buffer_add(&self->text, copied, (size_t)(at - copied));
    kbn_buffer_add_char(&self->text, byte);
    return at;
}

/* Copies the next block of the text for serd, and works around four of serd's faults. It drops the datatype
 * of an integer that touches the final dot. It recurses without a bound. It takes some Turtle in N-Triples.
 * And it confuses the labels b1 and B1, so labels like those get a letter more. */
static bool prepare(turtle *self) {
    kbn_rdf_parser *parser = self->parser;
    bool lines = parser->reading->syntax == KBN_NTRIPLES;
    const char *text = self->start, *at = self->rest, *end = self->end, *copied = at;
    for (const char *next; at < end && at - self->rest < BLOCK_BYTES; at = next) {
        next = end_of_token(at, end);
        self->depth += is_one_of(*at, "[(") - (self->depth && is_one_of(*at, "])"));
        bool label = next - at > 2 && at[0] == '_' && at[1] == ':';
        bool fits = *at && (!lines || label || is_one_of(*at, "<>\"#@^. \t\r\n"));
        if (!kbn_parser_check_depth(parser, self->depth) || !fits) {
            parser->line = line_at(text, (size_t)(at - text));
            return !fits && kbn_fail(parser->err, *at ? "this is not N-Triples; a file of Turtle ends in .ttl"
                                                      : "this is not text: it has a NUL byte");
        }
        if (label && !lines && is_one_of(at[2], "bB"))
            copied = insert(self, copied, at + 2, 'B');
        else if (*at == '.' && at > text && isdigit((unsigned char)at[-1]) && !continues_number(next, end))
            copied = insert(self, copied, at, ' ');
    }
    kbn_buffer_add(&self->text, copied, (size_t)(at - copied));
    if (at == end)
        kbn_buffer_add_char(&self->text, '\n');
    self->rest = at < end ? at : NULL;
    return true;
}

/* This gives one byte at a time, so that we always know where serd is. After a failure the input ends. */
static size_t give_byte(void *out, size_t size, size_t count, void *context) {
    (void)size, (void)count;
    turtle *self = context;
    if (self->taken == self->text.size && self->rest && !self->failed)
        self->failed = !prepare(self);
    if (self->failed || self->taken == self->text.size)
        return 0;
    *(char *)out = self->text.data[self->taken++];
    return 1;
}

static int no_stream_error(void *context) {
    (void)context;
    return 0;
}

static bool is_all_taken(const turtle *self) {
    return !self->rest && self->taken == self->text.size;
}

static SerdStatus outcome(turtle *self, bool good) {
    if (!good && !self->failed) {
        size_t offset = self->taken ? self->taken - 1 : 0;
        while (offset && isspace((unsigned char)self->text.data[offset]))
            offset--;
        self->parser->line = line_at(self->text.data, offset);
        self->failed = true;
    }
    return good ? SERD_SUCCESS : SERD_ERR_BAD_SYNTAX;
}

static SerdStatus on_error(void *context, const SerdError *error) {
    turtle *self = context;
    if (self->failed)
        return SERD_SUCCESS;
    char cause[200];
    va_list arguments;
    va_copy(arguments, *error->args); /* NOLINT(clang-analyzer-valist.Uninitialized): serd has begun it */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    vsnprintf(cause, sizeof cause, error->fmt, arguments); /* NOLINT(clang-analyzer-valist.Uninitialized) */
#pragma GCC diagnostic pop
    va_end(arguments);
    kbn_text_make_plain(kbn_text_trim(cause));
    return outcome(self, kbn_fail(self->parser->err, "%s%s", cause,
                                  is_all_taken(self) ? ", at the end of the text" : ""));
}

static const char *text_of(const SerdNode *node) {
    return node->buf ? (const char *)node->buf : "";
}

static kbn_rdf_id expand(turtle *self, const char *name) {
    size_t length = strcspn(name, ":");
    uint32_t prefix = name[length] ? kbn_lexicon_find(&self->prefixes, name, length) : 0;
    const char *space = prefix ? kbn_rdf_term_of(self->parser->terms, self->spaces.items[prefix - 1]).text
                               : kbn_rdf_graph_space(self->parser->reading->prefixes, name, length);
    if (!space || !name[length])
        return kbn_fail(self->parser->err, "the prefix of %.100s is not declared; add a @prefix line", name);
    kbn_buffer_truncate(&self->name, 0);
    kbn_buffer_add_text(&self->name, space);
    kbn_buffer_add_text(&self->name, name + length + 1);
    return kbn_parser_iri(self->parser, NULL, self->name.data);
}

static kbn_rdf_id resource(turtle *self, const SerdNode *node) {
    /* serd leaves a final dot in the text, beyond its length. */
    KBN_AUTO_FREE char *text = kbn_strndup(text_of(node), node->n_bytes);
    if (memchr(text_of(node), 0, node->n_bytes))
        return kbn_fail(self->parser->err, "an IRI cannot hold a NUL");
    if (node->type == SERD_BLANK)
        return kbn_parser_blank(self->parser, text);
    return node->type == SERD_CURIE ? expand(self, text) : kbn_parser_iri(self->parser, self->base, text);
}

static void forget_names(turtle *self) {
    kbn_lexicon_free(&self->names);
    self->known.count = 0;
}

static kbn_rdf_id recall(turtle *self, const SerdNode *node) {
    if (self->names.bytes > MOST_KNOWN_BYTES)
        forget_names(self);
    uint32_t number = kbn_lexicon_add(&self->names, text_of(node), node->n_bytes);
    if (number > self->known.count)
        KBN_APPEND(self->known, (known_node){.type = SERD_NOTHING, .id = 0});
    known_node *known = &self->known.items[number - 1];
    if (known->type != node->type)
        *known = (known_node){.type = node->type, .id = resource(self, node)};
    return known->id;
}

static kbn_rdf_id value(turtle *self, const SerdNode *node, const SerdNode *datatype,
                        const SerdNode *language) {
    if (node->type != SERD_LITERAL)
        return recall(self, node);
    kbn_rdf_id type = 0;
    if (datatype && datatype->buf && !(type = recall(self, datatype)))
        return 0;
    return kbn_parser_literal(self->parser, text_of(node), node->n_bytes, type,
                              language && language->buf ? text_of(language) : NULL);
}

static SerdStatus on_statement(void *context, SerdStatementFlags flags, const SerdNode *graph,
                               const SerdNode *subject, const SerdNode *predicate, const SerdNode *object,
                               const SerdNode *datatype, const SerdNode *language) {
    (void)flags;
    turtle *self = context;
    if (self->failed)
        return SERD_ERR_BAD_SYNTAX;
    if (graph && graph->buf)
        return outcome(self, kbn_fail(self->parser->err, "named graphs are not Turtle"));
    kbn_rdf_id from = recall(self, subject), by = from ? recall(self, predicate) : 0;
    return outcome(self,
                   by && kbn_parser_emit(self->parser, from, by, value(self, object, datatype, language)));
}

static SerdStatus on_base(void *context, const SerdNode *iri) {
    turtle *self = context;
    forget_names(self);
    kbn_rdf_id base = self->failed ? 0 : resource(self, iri);
    if (base)
        self->base = kbn_rdf_term_of(self->parser->terms, base).text;
    return outcome(self, base);
}

static SerdStatus on_prefix(void *context, const SerdNode *name, const SerdNode *iri) {
    turtle *self = context;
    forget_names(self);
    kbn_rdf_id space = self->failed ? 0 : resource(self, iri);
    if (!space)
        return outcome(self, false);
    uint32_t prefix = kbn_lexicon_add(&self->prefixes, text_of(name), name->n_bytes);
    if (prefix > self->spaces.count)
        KBN_APPEND(self->spaces, 0);
    self->spaces.items[prefix - 1] = space;
    const kbn_rdf_reading *reading = self->parser->reading;
    if (reading->on_prefix)
        reading->on_prefix(reading->context, text_of(name), kbn_rdf_term_of(self->parser->terms, space).text);
    return SERD_SUCCESS;
}

static bool run_serd(turtle *self, SerdSyntax syntax) {
    SerdReader *reader = serd_reader_new(syntax, self, NULL, on_base, on_prefix, on_statement, NULL);
    serd_reader_set_strict(reader, true);
    serd_reader_set_error_sink(reader, on_error, self);
    SerdStatus status =
        serd_reader_read_source(reader, give_byte, no_stream_error, self, (const uint8_t *)"", 1);
    serd_reader_free(reader);
    if (!self->failed && (status > SERD_FAILURE || !is_all_taken(self)))
        outcome(self, kbn_fail(self->parser->err, "this is not a valid statement"));
    return !self->failed;
}

bool kbn_parse_turtle(kbn_rdf_parser *parser, const char *text, size_t size) {
    bool lines = parser->reading->syntax == KBN_NTRIPLES;
    turtle self = {.parser = parser,
                   .start = text,
                   .rest = text,
                   .end = text + size,
                   .base = lines ? NULL : parser->reading->base};
    bool read = run_serd(&self, lines ? SERD_NTRIPLES : SERD_TURTLE);
    kbn_buffer_free(&self.text);
    kbn_buffer_free(&self.name);
    kbn_lexicon_free(&self.names);
    free(self.known.items);
    kbn_lexicon_free(&self.prefixes);
    free(self.spaces.items);
    return read;
}
