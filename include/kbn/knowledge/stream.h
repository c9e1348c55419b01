/* stream.h: continuous queries over streams of RDF triples. docs/streams.md has the language.
 * No clock, I/O or globals: time is what the caller says it is. One thread at a time may use an engine. */
#pragma once

#include "kbn/knowledge/rdf.h"

enum {
    KBN_MAX_STREAM_QUERY = 64 << 10, /* This bounds the bytes of its text. */
    KBN_MAX_STREAM_LINE = 1 << 20,
    KBN_STREAM_DEFAULT_BYTES = 64 << 20,
    KBN_STREAM_DEFAULT_STEPS = 10000000, /* These take some tenths of a second. */
    KBN_STREAM_DEFAULT_EMPTY_WINDOWS = 1000,
};
#define KBN_MAX_STREAM_TIME INT64_C(1000000000000000) /* Times and durations, in ms, lie from 0 to this. */

/* ---- Terms ---- */

typedef struct {
    kbn_rdf_kind kind;
    const char *text; /* UTF-8. In a result it ends in a NUL, and NULL means that the variable is unbound. */
    size_t length;
    const char *datatype; /* It is an IRI, or NULL for a string. */
    const char *language; /* It is in lower case, or NULL. */
} kbn_stream_term;

typedef struct {
    kbn_stream_term subject, predicate, object;
} kbn_stream_triple;

/* These borrow their strings. */
kbn_stream_term kbn_stream_iri(const char *iri);
kbn_stream_term kbn_stream_literal(const char *text, const char *datatype);
kbn_stream_term kbn_stream_term_of(const kbn_rdf_terms *terms, kbn_rdf_id id);
kbn_stream_triple kbn_stream_triple_of(const kbn_rdf_terms *terms, kbn_triple triple);

/* ---- Queries ---- */

/* A query never changes, so any number of engines may share it. */
typedef struct kbn_stream_query kbn_stream_query;

/* Every field is optional. */
typedef struct {
    const char *base;
    const kbn_rdf_graph *prefixes; /* The prefixes that it declares need no PREFIX line. */
    /* The window of a query that has none of its own. Without a step, results come at once on a match. */
    int64_t range_ms, step_ms;
} kbn_stream_defaults;

/* `defaults` may be NULL. An error reads "LINE:COLUMN: cause". */
kbn_stream_query *kbn_stream_query_parse(const char *text, const kbn_stream_defaults *defaults,
                                         kbn_error *err);
void kbn_stream_query_free(kbn_stream_query *query); /* Accepts NULL. */

/* A parser's error, split into its parts. It borrows the error's text. */
typedef struct {
    long line, column;
    const char *cause;
} kbn_stream_fault;

kbn_stream_fault kbn_stream_fault_of(const kbn_error *err);

typedef enum {
    KBN_STREAM_ONCE,     /* Without a window, kbn_stream_finish() gives one result over the background. */
    KBN_STREAM_ON_CLOSE, /* Each window gives a result, even an empty one. */
    KBN_STREAM_ON_MATCH, /* A result comes whenever there are new rows. */
} kbn_stream_timing;

typedef struct {
    kbn_stream_timing timing;
    int64_t range_ms, step_ms;    /* These are the widest window's. */
    bool own_window;              /* The text has a window, so the default was not used. */
    bool ask;                     /* For ASK, one row without variables means yes. */
    bool ends_only;               /* The query is a DSTREAM. */
    const char *const *variables; /* The names of the columns, without "?". */
    size_t variable_count;
} kbn_stream_shape;

const kbn_stream_shape *kbn_stream_query_shape(const kbn_stream_query *query);
/* Returns the IRIs and literals of the query's patterns and expressions. They belong to the query. */
const kbn_stream_term *kbn_stream_query_constants(const kbn_stream_query *query, size_t *count);
/* Fails if the query reads a variable that can have no value there, which SPARQL allows. */
bool kbn_stream_query_check_variables(const kbn_stream_query *query, kbn_error *err);
/* Fails if the query names an IRI that is not in `graph` or `more`, but is much like one that is. That is
 * cause for a warning only, since the stream may have it. */
bool kbn_stream_query_check_terms(const kbn_stream_query *query, const kbn_rdf_graph *graph,
                                  const kbn_strings *more, kbn_error *err);

/* ---- The engine ---- */

typedef struct kbn_stream kbn_stream;

/* A result lasts until the callback returns. */
typedef struct {
    const kbn_stream_shape *shape;
    int64_t open_ms, close_ms;    /* The window is [open, close). On a match, both are its time. */
    bool ended;                   /* These rows matched before and no longer do. See `report_ends`. */
    const kbn_stream_term *cells; /* The rows follow each other, and have a cell for each variable. */
    size_t row_count;
} kbn_stream_result;

/* A field that is zero has its default. The graphs are borrowed for kbn_stream_new() only, and may be the
 * same one. */
typedef struct {
    const kbn_rdf_graph *schema;     /* It must be closed. NULL turns entailment off. */
    const kbn_rdf_graph *background; /* These static triples are taken as they are. */
    int64_t lateness_ms;             /* Results wait this long for triples that come out of order. */
    size_t most_bytes;               /* This bounds all that the engine holds. */
    uint64_t most_steps;             /* This bounds the work of one call. */
    uint64_t most_empty_windows;     /* A longer run of empty windows is skipped. */
    bool report_ends;                /* On a match, each row is given again when it ends. */
    void (*on_result)(void *context, const kbn_stream_result *result); /* It must not call the engine. */
    void *context;
    /* If set, kbn_stream_advance() returns between two held events once it has taken so many steps. Call it
     * again while it is due, and push nothing meanwhile. */
    uint64_t pause_steps;
} kbn_stream_settings;

/* Borrows `query` for the engine's life. Fails only if the background alone passes a bound. */
kbn_stream *kbn_stream_new(const kbn_stream_query *query, const kbn_stream_settings *settings,
                           kbn_error *err);
void kbn_stream_free(kbn_stream *stream); /* Accepts NULL. */

typedef enum {
    KBN_STREAM_TAKEN,
    KBN_STREAM_LATE,    /* Results were due without the triples, or the time is out of range. */
    KBN_STREAM_STOPPED, /* kbn_stream_failure() says why. */
} kbn_stream_outcome;

/* Takes the triples of one event, so that no result sees only some of them, and moves time on to `time_ms`.
 * They enter the windows on the stream whose IRI is `source`, or every window for NULL. */
kbn_stream_outcome kbn_stream_push(kbn_stream *stream, const char *source, int64_t time_ms,
                                   const kbn_stream_triple *triples, size_t count);
/* Moves time on without a triple, so that windows close and matches end. It returns false once the engine has
 * stopped. */
bool kbn_stream_advance(kbn_stream *stream, int64_t time_ms);
/* Returns the earliest time at which kbn_stream_advance() has anything to do, or INT64_MAX for never. */
int64_t kbn_stream_due_ms(const kbn_stream *stream);
/* Ends the input, and closes every window that opens at or before the last time. Push nothing more. */
bool kbn_stream_finish(kbn_stream *stream);

/* Returns NULL while the engine runs. An engine that passes a bound gives no partial result, frees what it
 * holds, and stays stopped. */
const kbn_error *kbn_stream_failure(const kbn_stream *stream);

typedef struct {
    uint64_t triples, late_triples; /* The first includes the second. */
    uint64_t results, rows, skipped_windows;
    uint64_t steps; /* This counts the work of all calls. */
    size_t matches; /* The whole and partial matches that are held now. */
    size_t terms, bytes, peak_bytes;
} kbn_stream_counters;

kbn_stream_counters kbn_stream_count(const kbn_stream *stream);

/* ---- As text ---- */

/* Appends {"open":..,"close":..,"rows":[..]} with SPARQL's JSON bindings, and no line end. A match has
 * "time" in place of the first two, and a query without a window has neither. */
void kbn_stream_write_result(const kbn_stream_result *result, kbn_buffer *out);

/* A reader of lines that hold a time in ms, a blank and an N-Triples statement. A zeroed one is ready. */
typedef struct {
    int64_t time_ms;
    kbn_stream_triple triple; /* It lasts until the next read, and no longer than the line's text. */
    kbn_buffer text;
    kbn_rdf_terms terms;
} kbn_stream_line;

typedef enum { KBN_LINE_TRIPLE, KBN_LINE_EMPTY, KBN_LINE_BAD } kbn_stream_line_kind;

/* `text` is one line without its end. A comment counts as empty. */
kbn_stream_line_kind kbn_stream_line_read(kbn_stream_line *line, const char *text, size_t length,
                                          kbn_error *err);
void kbn_stream_line_free(kbn_stream_line *line);
