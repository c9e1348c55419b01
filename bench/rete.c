/* Times the stream engine alone: the stream is parsed into memory first. bench/stream.py drives it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/knowledge/stream.h"

enum { MOST_BYTES = 1 << 30 };

typedef struct {
    int64_t time_ms;
    kbn_stream_triple triple;
} timed_triple;

typedef struct {
    kbn_rdf_graph schema;
    kbn_stream_query *query;
    kbn_arena strings;
    KBN_ARRAY(timed_triple) triples;
} workload;

static void workload_free(workload *work) {
    kbn_rdf_graph_free(&work->schema);
    kbn_stream_query_free(work->query);
    kbn_arena_free(&work->strings);
    free(work->triples.items);
}

/* Each triple gets strings of its own, so the engine must look every term up, as it does in service. */
static kbn_stream_term copy_term(kbn_arena *arena, kbn_stream_term term) {
    return (kbn_stream_term){term.kind, kbn_arena_strndup(arena, term.text, term.length), term.length,
                             kbn_arena_strdup(arena, term.datatype), kbn_arena_strdup(arena, term.language)};
}

static bool read_stream(workload *work, const char *path, kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    KBN_AUTO(kbn_stream_line_free) kbn_stream_line line = {0};
    if (!kbn_file_read(path, MOST_BYTES, &text, err))
        return false;
    for (char *rest = text.data, *next; (next = strsep(&rest, "\n"));) {
        kbn_stream_line_kind kind = kbn_stream_line_read(&line, next, strlen(next), err);
        if (kind == KBN_LINE_BAD)
            return kbn_fail_within(err, "%s", path);
        if (kind == KBN_LINE_TRIPLE)
            KBN_APPEND(work->triples, (timed_triple){line.time_ms,
                                                     {copy_term(&work->strings, line.triple.subject),
                                                      copy_term(&work->strings, line.triple.predicate),
                                                      copy_term(&work->strings, line.triple.object)}});
    }
    return true;
}

static bool load(workload *work, char *const paths[3], kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    return kbn_file_read_text(paths[0], KBN_MAX_STREAM_QUERY, &text, err) &&
           (work->query = kbn_stream_query_parse(kbn_buffer_text(&text), NULL, err)) &&
           kbn_rdf_graph_read(&work->schema, paths[1], NULL, err) &&
           kbn_rdf_graph_close(&work->schema, KBN_ENTAIL_FULL, err) && read_stream(work, paths[2], err);
}

static bool measure(const workload *work, kbn_error *err) {
    kbn_stream *stream = kbn_stream_new(
        work->query, &(kbn_stream_settings){&work->schema, &work->schema, .most_bytes = MOST_BYTES}, err);
    if (!stream)
        return false;
    clock_t start = clock();
    KBN_EACH (next, work->triples)
        kbn_stream_push(stream, NULL, next->time_ms, &next->triple, 1);
    bool finished = kbn_stream_finish(stream) || kbn_fail(err, "%s", kbn_stream_failure(stream)->text);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    if (finished)
        printf("{\"cpu_seconds\": %.6f, \"rows\": %" PRIu64 "}\n", seconds, kbn_stream_count(stream).rows);
    kbn_stream_free(stream);
    return finished;
}

int kbn_bench_rete(int argc, char **argv) {
    kbn_command_line line = {
        "kbn-bench rete", "QUERY.rq SCHEMA STREAM",
        "Prints the CPU time that a query takes over a stream, without reading and printing.",
        .least_arguments = 3, .most_arguments = 3};
    KBN_AUTO(kbn_strings_free) kbn_strings paths = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &paths, &exit_code))
        return exit_code;
    KBN_AUTO(workload_free) workload work = {.schema = kbn_rdf_graph_make()};
    kbn_error err;
    if (load(&work, paths.items, &err) && measure(&work, &err))
        return KBN_EXIT_OK;
    kbn_log_error("%s", err.text);
    return KBN_EXIT_FAILURE;
}
