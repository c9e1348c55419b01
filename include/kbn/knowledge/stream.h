/* stream.h: continuous queries over streams of RDF triples. docs/streams.md has the language.
 * No clock, I/O or globals: time is what the caller says it is. One thread at a time may use an engine. */
#pragma once

#include "kbn/knowledge/rdf.h"

enum {
    KBN_MAX_STREAM_QUERY = 64 << 10, /* bytes of its text */
    KBN_MAX_STREAM_LINE = 1 << 20,
    KBN_STREAM_DEFAULT_BYTES = 64 << 20,
    KBN_STREAM_DEFAULT_STEPS = 10000000, /* some tenths of a second */
    KBN_STREAM_DEFAULT_EMPTY_WINDOWS = 1000,
};
#define KBN_MAX_STREAM_TIME INT64_C(1000000000000000) /* Times and durations, in ms, lie from 0 to this. */

/* ---- Terms ---- */

typedef struct {
    kbn_rdf_kind kind;
    const char *text; /* UTF-8. In a result it ends in a NUL, and NULL means that the variable is unbound. */
    size_t length;
    const char *datatype; /* an IRI; NULL for a string */
    const char *language; /* in lower case, or NULL */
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

/* It never changes, so any number of engines may share it. */
typedef struct kbn_stream_query kbn_stream_query;

/* All of it is optional. */
typedef struct {
    const char *base;
    const kbn_rdf_graph *prefixes; /* those that it declares need no PREFIX line */
    /* The window of a query that has none of its own. Without a step, results come at once on a match. */
    int64_t range_ms, step_ms;
} kbn_stream_defaults;

/* `defaults` may be NULL. An error reads "LINE:COLUMN: cause". */
kbn_stream_query *kbn_stream_query_parse(const char *text, const kbn_stream_defaults *defaults,
                                         kbn_error *err);
void kbn_stream_query_free(kbn_stream_query *query); /* Accepts NULL. */

/* Such an error in its parts. It borrows the error's text. */
typedef struct {
    long line, column;
    const char *cause;
} kbn_stream_fault;

kbn_stream_fault kbn_stream_fault_of(const kbn_error *err);

typedef enum {
    KBN_STREAM_ONCE,     /* no window: one result, over the background, from kbn_stream_finish() */
    KBN_STREAM_ON_CLOSE, /* a result for each window, empty ones too */
    KBN_STREAM_ON_MATCH, /* a result whenever there are new rows */
} kbn_stream_timing;

typedef struct {
    kbn_stream_timing timing;
    int64_t range_ms, step_ms;    /* of the widest window */
    bool own_window;              /* the text has one, so the default was not used */
    bool ask;                     /* then one row without variables means yes */
    bool ends_only;               /* DSTREAM */
    const char *const *variables; /* the columns, without "?" */
    size_t variable_count;
} kbn_stream_shape;

const kbn_stream_shape *kbn_stream_query_shape(const kbn_stream_query *query);
/* The IRIs and literals of its patterns and expressions. They belong to the query. */
const kbn_stream_term *kbn_stream_query_constants(const kbn_stream_query *query, size_t *count);
/* Fails if it reads a variable that can have no value there, which SPARQL allows. */
bool kbn_stream_query_check_variables(const kbn_stream_query *query, kbn_error *err);
/* Fails if it names an IRI that is not in `graph` or `more`, but is much like one that is. That is cause for
 * a warning only, since the stream may have it. */
bool kbn_stream_query_check_terms(const kbn_stream_query *query, const kbn_rdf_graph *graph,
                                  const kbn_strings *more, kbn_error *err);

/* ---- The engine ---- */

typedef struct kbn_stream kbn_stream;

/* It lasts until the callback returns. */
typedef struct {
    const kbn_stream_shape *shape;
    int64_t open_ms, close_ms;    /* the window is [open, close); on a match, both are its time */
    bool ended;                   /* these rows matched before and no longer do; see `report_ends` */
    const kbn_stream_term *cells; /* row after row, each of shape->variable_count */
    size_t row_count;
} kbn_stream_result;

/* Zero means the default. The graphs are borrowed for kbn_stream_new() only, and may be the same one. */
typedef struct {
    const kbn_rdf_graph *schema;     /* after kbn_rdf_graph_close(); NULL for no entailment */
    const kbn_rdf_graph *background; /* static triples, taken as they are */
    int64_t lateness_ms;             /* how long results wait for triples that come out of order */
    size_t most_bytes;               /* of all that the engine holds */
    uint64_t most_steps;             /* of work in one call */
    uint64_t most_empty_windows;     /* a longer run of them is skipped */
    bool report_ends;                /* on a match, also give each row again when it ends */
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
    KBN_STREAM_LATE,    /* results were due without them, or the time is out of range */
    KBN_STREAM_STOPPED, /* see kbn_stream_failure() */
} kbn_stream_outcome;

/* Takes the triples of one event, so that no result sees only some of them, and moves time on to `time_ms`.
 * They enter the windows on the stream whose IRI is `source`, or every window for NULL. */
kbn_stream_outcome kbn_stream_push(kbn_stream *stream, const char *source, int64_t time_ms,
                                   const kbn_stream_triple *triples, size_t count);
/* Moves time on without a triple: windows close and matches end. False once the engine has stopped. */
bool kbn_stream_advance(kbn_stream *stream, int64_t time_ms);
/* No kbn_stream_advance() to a time before this has work to do. INT64_MAX if none ever would. */
int64_t kbn_stream_due_ms(const kbn_stream *stream);
/* The input has ended: closes every window that opens at or before the last time. Push nothing more. */
bool kbn_stream_finish(kbn_stream *stream);

/* NULL while it runs. An engine that passes a bound gives no partial result, frees what it holds, and
 * stays stopped. */
const kbn_error *kbn_stream_failure(const kbn_stream *stream);

typedef struct {
    uint64_t triples, late_triples; /* the first includes the second */
    uint64_t results, rows, skipped_windows;
    uint64_t steps; /* of work, in all calls */
    size_t matches; /* held now, whole and partial */
    size_t terms, bytes, peak_bytes;
} kbn_stream_counters;

kbn_stream_counters kbn_stream_count(const kbn_stream *stream);

/* ---- As text ---- */

/* Appends {"open":..,"close":..,"rows":[..]} with SPARQL's JSON bindings, and no line end. A match has
 * "time" in place of the first two, and a query without a window has neither. */
void kbn_stream_write_result(const kbn_stream_result *result, kbn_buffer *out);

/* Reads lines of a time in ms, a blank and an N-Triples statement. Zeroed means ready. */
typedef struct {
    int64_t time_ms;
    kbn_stream_triple triple; /* it lasts until the next read, and no longer than the line's text */
    kbn_buffer text;
    kbn_rdf_terms terms;
} kbn_stream_line;

typedef enum { KBN_LINE_TRIPLE, KBN_LINE_EMPTY, KBN_LINE_BAD } kbn_stream_line_kind;

/* `text` is one line without its end. A comment counts as empty. */
kbn_stream_line_kind kbn_stream_line_read(kbn_stream_line *line, const char *text, size_t length,
                                          kbn_error *err);
void kbn_stream_line_free(kbn_stream_line *line);
