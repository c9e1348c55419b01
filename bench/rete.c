/* Times the stream engine alone: the stream is parsed into memory first. bench/stream.py drives it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/knowledge/stream.h"

enum { MOST_BYTES = 1 << 30, MOST_WORKLOADS = 4, TRIPLES_PER_TURN = 15000 };

typedef struct {
    int64_t time_ms;
    kbn_stream_triple triple;
} timed_triple;

typedef struct {
    kbn_rdf_graph schema;
    kbn_stream_query *query;
    kbn_arena strings;
    KBN_ARRAY(timed_triple) triples;
    kbn_stream *stream;
    clock_t spent;
} workload;

static void workload_free(workload *work) {
    kbn_stream_free(work->stream);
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
            KBN_APPEND(work->triples,
                       (timed_triple){.time_ms = line.time_ms,
                                      .triple = {copy_term(&work->strings, line.triple.subject),
                                                 copy_term(&work->strings, line.triple.predicate),
                                                 copy_term(&work->strings, line.triple.object)}});
    }
    return true;
}

static bool load(workload *work, const char *query, char *const paths[2], kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    work->schema = kbn_rdf_graph_make();
    kbn_stream_settings settings = {&work->schema, &work->schema, .most_bytes = MOST_BYTES};
    return kbn_file_read_text(query, KBN_MAX_STREAM_QUERY, &text, err) &&
           (work->query = kbn_stream_query_parse(kbn_buffer_text(&text), NULL, err)) &&
           kbn_rdf_graph_read(&work->schema, paths[0], NULL, err) &&
           kbn_rdf_graph_close(&work->schema, KBN_ENTAIL_FULL, err) && read_stream(work, paths[1], err) &&
           (work->stream = kbn_stream_new(work->query, &settings, err));
}

/* Returns false if the stream has no triples from `first` on. */
static bool take_turn(workload *work, size_t first) {
    clock_t start = clock();
    for (size_t i = first; i < KBN_MIN(first + TRIPLES_PER_TURN, work->triples.count); i++)
        kbn_stream_push(work->stream, NULL, work->triples.items[i].time_ms, &work->triples.items[i].triple,
                        1);
    work->spent += clock() - start;
    return first < work->triples.count;
}

/* The streams take short turns, so that a machine whose speed drifts slows them alike. */
static bool measure(workload *works, size_t count, kbn_error *err) {
    bool busy = true;
    for (size_t first = 0; busy; first += TRIPLES_PER_TURN) {
        busy = false;
        for (size_t i = 0; i < count; i++)
            busy |= take_turn(&works[i], first);
    }
    for (workload *work = works; work < works + count; work++) {
        clock_t start = clock();
        if (!kbn_stream_finish(work->stream))
            return kbn_fail(err, "%s", kbn_stream_failure(work->stream)->text);
        printf("{\"cpu_seconds\": %.6f, \"rows\": %" PRIu64 "}\n",
               (double)(work->spent + clock() - start) / CLOCKS_PER_SEC, kbn_stream_count(work->stream).rows);
    }
    return true;
}

int kbn_bench_rete(int argc, char **argv) {
    kbn_command_line line = {
        .name = "kbn-bench rete",
        .synopsis = "QUERY.rq SCHEMA STREAM [SCHEMA STREAM]...",
        .about = "Prints the CPU time that a query takes over each stream, without reading and printing.",
        .least_arguments = 3,
        .most_arguments = 1 + 2 * MOST_WORKLOADS};
    KBN_AUTO(kbn_strings_free) kbn_strings paths = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &paths, &exit_code))
        return exit_code;
    if (paths.count % 2 == 0)
        return kbn_usage_error(line.name, "each schema needs a stream");
    workload works[MOST_WORKLOADS] = {0};
    size_t count = paths.count / 2;
    kbn_error err;
    bool good = true;
    for (size_t i = 0; i < count && good; i++)
        good = load(&works[i], paths.items[0], paths.items + 1 + 2 * i, &err);
    if (!(good = good && measure(works, count, &err)))
        kbn_log_error("%s", err.text);
    for (size_t i = 0; i < count; i++)
        workload_free(&works[i]);
    return good ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}
