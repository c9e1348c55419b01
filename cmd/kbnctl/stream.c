#include "kbn/knowledge/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/base/units.h"

enum { READ_BYTES = 64 << 10, MOST_NAMED = 100, MOST_EMPTY_WINDOWS = 100000, DEFAULT_BYTES = 256 << 20 };
#define DEFAULT_STEPS INT64_C(2000000000)

typedef struct {
    kbn_strings ontologies, statics;
    const char *base, *range, *step, *lateness, *memory, *work;
    bool stats;
} choices;

typedef struct {
    kbn_stream *stream;
    kbn_stream_line line;
    kbn_buffer out;
    int write_errno;
    size_t lines, bad_lines, named;
} runner;

static void flush(runner *r) {
    if (!r->write_errno && !kbn_write_all(STDOUT_FILENO, r->out.data, r->out.size))
        r->write_errno = errno;
    kbn_buffer_truncate(&r->out, 0);
}

static void print_result(void *context, const kbn_stream_result *result) {
    runner *r = context;
    kbn_stream_write_result(result, &r->out);
    kbn_buffer_add_char(&r->out, '\n');
    if (r->out.size > READ_BYTES)
        flush(r);
}

static void name_line(runner *r, const char *cause) {
    if (r->named++ < MOST_NAMED)
        fprintf(stderr, "kbnctl stream: warning: line %zu: %s\n", r->lines, cause);
    else if (r->named == MOST_NAMED + 1)
        fprintf(stderr, "kbnctl stream: warning: further bad and late lines are only counted\n");
}

static void take_line(runner *r, const char *text, size_t length) {
    kbn_error err;
    r->lines++;
    kbn_stream_line_kind kind = kbn_stream_line_read(&r->line, text, length, &err);
    if (kind == KBN_LINE_BAD) {
        r->bad_lines++;
        /* If the line is not UTF-8, that is the cause to report, with how to convert the stream. */
        if (err.fault == KBN_FAULT_INVALID)
            kbn_text_check(text, length, NULL, &err);
        name_line(r, err.text);
    } else if (kind == KBN_LINE_TRIPLE &&
               kbn_stream_push(r->stream, NULL, r->line.time_ms, &r->line.triple, 1) == KBN_STREAM_LATE) {
        name_line(r, "it is late: results were given without it; see --lateness");
    }
}

/* In N-Triples, a carriage return alone ends a line too. */
static void take_lines(runner *r, const char *text, size_t length) {
    for (const char *end;
         length > 1 && length <= KBN_MAX_STREAM_LINE && (end = memchr(text, '\r', length - 1));) {
        take_line(r, text, (size_t)(end - text));
        length -= (size_t)(end + 1 - text);
        text = end + 1;
    }
    take_line(r, text, length);
}

/* Results are written before each wait for input, so that a live pipe gets them at once. */
static bool take_input(runner *r, kbn_error *err) {
    KBN_AUTO_BUFFER in = {0};
    while (!r->write_errno && !kbn_stream_failure(r->stream)) {
        ssize_t size = read(STDIN_FILENO, kbn_buffer_reserve(&in, READ_BYTES), READ_BYTES);
        if (size < 0)
            return kbn_fail_errno(err, "cannot read");
        if (size == 0) {
            take_lines(r, in.data, in.size);
            break;
        }
        const char *line = in.data, *unseen = in.data + in.size;
        kbn_buffer_commit(&in, (size_t)size);
        for (const char *end; (end = memchr(unseen, '\n', (size_t)(in.data + in.size - unseen))) &&
                              !kbn_stream_failure(r->stream);
             unseen = line = end + 1)
            take_lines(r, line, (size_t)(end - line));
        kbn_buffer_consume(&in, (size_t)(line - in.data));
        /* Of a line that is too long, keep only enough to refuse it. */
        kbn_buffer_truncate(&in, KBN_MIN(in.size, KBN_MAX_STREAM_LINE + 1));
        flush(r);
    }
    return true;
}

static void print_counts(const runner *r, bool always) {
    kbn_stream_counters counts = kbn_stream_count(r->stream);
    if (r->bad_lines || counts.late_triples || always)
        fprintf(stderr, "kbnctl stream: %" PRIu64 " triples read, %" PRIu64 " late; %zu bad line%s skipped\n",
                counts.triples, counts.late_triples, r->bad_lines, r->bad_lines == 1 ? "" : "s");
    if (counts.skipped_windows)
        fprintf(stderr, "kbnctl stream: %" PRIu64 " empty windows were left out, in runs of over %d\n",
                counts.skipped_windows, MOST_EMPTY_WINDOWS);
    if (always)
        fprintf(stderr, "kbnctl stream: %" PRIu64 " rows in %" PRIu64 " results; at most %zu bytes held\n",
                counts.rows, counts.results, counts.peak_bytes);
}

static bool run(runner *r, bool windowed, bool stats, kbn_error *err) {
    if (windowed && !take_input(r, err))
        return false;
    bool finished = kbn_stream_finish(r->stream);
    flush(r);
    print_counts(r, stats);
    if (!finished)
        return kbn_fail(err, "stopped after %" PRIu64 " triples: %s; or raise --memory or --work",
                        kbn_stream_count(r->stream).triples, kbn_stream_failure(r->stream)->text);
    errno = r->write_errno;
    return !errno || kbn_fail_errno(err, "cannot write");
}

static bool read_duration(const char *option, const char *text, bool may_be_zero, int64_t *ms,
                          kbn_error *err) {
    if (text && !kbn_parse_duration(text, ms, err))
        return kbn_fail_within(err, "%s", option);
    return !text || *ms || may_be_zero || kbn_fail(err, "%s must be 1ms or more", option);
}

static bool read_choices(const choices *given, kbn_stream_defaults *defaults, kbn_stream_settings *settings,
                         kbn_error *err) {
    KBN_AUTO_BUFFER base = {0};
    int64_t bytes = DEFAULT_BYTES, steps = DEFAULT_STEPS;
    if (given->base && !kbn_iri_resolve(NULL, given->base, &base, err))
        return kbn_fail_within(err, "--base");
    if (given->memory && !kbn_parse_size(given->memory, &bytes, err))
        return kbn_fail_within(err, "--memory");
    if (given->work && !kbn_parse_integer(given->work, 1, INT64_MAX, &steps, err))
        return kbn_fail_within(err, "--work");
    if (given->step && !given->range)
        return kbn_fail(err, "--step needs --range");
    settings->most_bytes = (size_t)KBN_MAX(bytes, 1);
    settings->most_steps = (uint64_t)steps;
    return read_duration("--range", given->range, false, &defaults->range_ms, err) &&
           read_duration("--step", given->step, false, &defaults->step_ms, err) &&
           read_duration("--lateness", given->lateness, true, &settings->lateness_ms, err);
}

/* Without an ontology nothing is inferred, as in plain SPARQL. */
static bool read_graph(const choices *given, kbn_rdf_graph *graph, kbn_error *err) {
    KBN_EACH (path, given->ontologies)
        if (!kbn_rdf_graph_read(graph, *path, given->base, err))
            return false;
    KBN_EACH (path, given->statics)
        if (!kbn_strings_has(&given->ontologies, *path) &&
            !kbn_rdf_graph_read(graph, *path, given->base, err))
            return false;
    return !given->ontologies.count || kbn_rdf_graph_close(graph, KBN_ENTAIL_FULL, err);
}

static kbn_stream_query *read_query(const char *path, const kbn_stream_defaults *defaults,
                                    const kbn_buffer *text) {
    kbn_error err;
    kbn_stream_query *query = kbn_stream_query_parse(kbn_buffer_text(text), defaults, &err);
    if (!query) {
        fprintf(stderr, "%s:%s\n", path, err.text);
        return NULL;
    }
    const kbn_stream_shape *shape = kbn_stream_query_shape(query);
    if (!defaults->range_ms || (shape->range_ms == defaults->range_ms && shape->step_ms == defaults->step_ms))
        return query;
    kbn_usage_error("kbnctl stream", "%s has a window of its own, so leave out --range and --step", path);
    kbn_stream_query_free(query);
    return NULL;
}

static void warn_of_slips(const kbn_stream_query *query, const kbn_rdf_graph *ontology) {
    kbn_error err;
    if (!kbn_stream_query_check_variables(query, &err) ||
        (ontology && !kbn_stream_query_check_terms(query, ontology, &(kbn_strings){0}, &err)))
        fprintf(stderr, "kbnctl stream: warning: %s\n", err.text);
}

static int start(const kbnctl *ctl, const choices *given) {
    runner r = {0};
    kbn_rdf_graph graph = kbn_rdf_graph_make();
    kbn_stream_defaults defaults = {given->base, .prefixes = &graph};
    kbn_stream_settings settings = {given->ontologies.count ? &graph : NULL, &graph,
                                    .most_empty_windows = MOST_EMPTY_WINDOWS, .on_result = print_result,
                                    .context = &r};
    const char *path = kbnctl_argument(ctl, 0);
    KBN_AUTO_BUFFER text = {0};
    kbn_stream_query *query = NULL;
    kbn_error err;
    int exit_code = KBN_EXIT_USAGE;
    if (!read_choices(given, &defaults, &settings, &err))
        kbn_usage_error("kbnctl stream", "%s", err.text);
    else if (!kbn_file_read_text(path, 4 * (size_t)KBN_MAX_STREAM_QUERY, &text, &err) ||
             !read_graph(given, &graph, &err))
        exit_code = kbnctl_fail(ctl, &err);
    else if ((query = read_query(path, &defaults, &text)))
        r.stream = kbn_stream_new(query, &settings, &err);
    if (r.stream)
        warn_of_slips(query, settings.schema);
    kbn_rdf_graph_free(&graph);
    if (query) {
        bool windowed = kbn_stream_query_shape(query)->timing != KBN_STREAM_ONCE;
        exit_code = r.stream && run(&r, windowed, given->stats, &err) ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
    }
    kbn_stream_free(r.stream);
    kbn_stream_query_free(query);
    kbn_stream_line_free(&r.line);
    kbn_buffer_free(&r.out);
    return exit_code;
}

int kbnctl_stream(kbnctl *ctl, int argc, char **argv) {
    choices given = {0};
    const kbn_option options[] = {
        {"ontology", "FILE", "the schema to infer by; it may repeat", .values = &given.ontologies},
        {"static", "FILE", "background data; it may repeat", .values = &given.statics},
        {"base", "IRI", "where relative IRIs start, in the query and the files", .value = &given.base},
        {"range", "DURATION", "the window of a query that has none", .value = &given.range},
        {"step", "DURATION", "how far that window moves (default: results at once on a match)",
         .value = &given.step},
        {"lateness", "DURATION", "how long to wait for triples out of order (default: 0)",
         .value = &given.lateness},
        {"memory", "SIZE", "stop if the query holds more (default: 256MiB)", .value = &given.memory},
        {"work", "STEPS", "stop if one line takes more (default: 2000000000)", .value = &given.work},
        {"stats", NULL, "print counts to standard error at the end", .flag = &given.stats},
    };
    kbn_command_line line = {
        .name = "kbnctl stream",
        .synopsis = "QUERY.rq [OPTIONS] < STREAM",
        .about = "Runs a query in RSP-QL, C-SPARQL or SPARQL, and prints a JSON line for each window.\n"
                 "Each line of the stream is a time in ms, a blank and an N-Triples statement.\n"
                 "A query with no window runs once over the static data.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = 1};
    int exit_code = kbnctl_parse(ctl, 0, line, argc, argv) ? start(ctl, &given) : ctl->exit_code;
    kbn_strings_free(&given.ontologies);
    kbn_strings_free(&given.statics);
    return exit_code;
}
