#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "../commands.h"
#include "gtfs.h"
#include "kbn/base/file.h"
#include "kbn/base/units.h"
#include "kbn/model/link.h"
#include "records.h"

typedef struct {
    kbn_facts facts;
    kbn_timetable timetable;
    kbn_rdf_graph graph; /* One graph for all files keeps their blank nodes apart. */
    int64_t time_ms;     /* The current file's triples get this time. */
} converter;

static bool convert_timetable(converter *c, const char *path, kbn_error *err) {
    KBN_AUTO(kbn_timetable_free) kbn_timetable timetable = {0};
    return kbn_timetable_read(&timetable, path, &c->facts, err);
}

static bool convert_snapshot(converter *c, const char *path, kbn_error *err) {
    KBN_AUTO_BUFFER bytes = {0};
    return kbn_file_read(path, KBN_MAX_SNAPSHOT_BYTES, &bytes, err) &&
           (kbn_snapshot_convert(&bytes, &c->timetable, KBN_MAX(c->time_ms, 0), &(int64_t){KBN_TIMELESS},
                                 &c->facts, err) ||
            kbn_fail_within(err, "%s", path));
}

static bool convert_rdf(converter *c, const char *path, kbn_error *err) {
    kbn_rdf_graph_truncate(&c->graph, 0);
    if (!kbn_rdf_graph_read(&c->graph, path, NULL, err))
        return false;
    KBN_EACH (triple, c->graph.triples)
        kbn_facts_print(&c->facts, c->time_ms, kbn_stream_triple_of(&c->graph.terms, *triple));
    return true;
}

static bool convert_stream(converter *c, const char *path, kbn_error *err) {
    kbn_records records;
    if (!kbn_records_open(&records, path, err))
        return false;
    KBN_AUTO(kbn_stream_line_free) kbn_stream_line line = {0};
    while (kbn_records_next(&records)) {
        KBN_AUTO_FREE char *text = kbn_format("0 %s", records.record);
        kbn_stream_line_kind kind = kbn_stream_line_read(&line, text, strlen(text), err);
        if (kind == KBN_LINE_TRIPLE)
            kbn_facts_print(&c->facts, records.time_ms, line.triple);
        else if (kind == KBN_LINE_BAD)
            kbn_records_reject(&records, err->text);
    }
    return kbn_records_close(&records, err);
}

static bool convert(converter *c, const char *path, kbn_error *err) {
    const char *extension = strrchr(path, '.') ? strrchr(path, '.') : "";
    struct stat status;
    if (strcasecmp(extension, ".zip") == 0 || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return convert_timetable(c, path, err);
    if (strcasecmp(extension, ".pb") == 0)
        return convert_snapshot(c, path, err);
    if (strcasecmp(extension, ".stream") == 0 || strcmp(path, "-") == 0)
        return convert_stream(c, path, err);
    return convert_rdf(c, path, err);
}

int kbn_bench_convert(int argc, char **argv) {
    static const char *const formats[KBN_FACT_FORMATS] = {"rdf", "csv", "asp"};
    const char *format = "rdf", *timetable = NULL, *every = NULL;
    const kbn_option options[] = {
        {"to", "FORMAT", "rdf (N-Triples, the default), csv or asp", .value = &format},
        {"timetable", "GTFS", "for the delays that GTFS-realtime does not state", .value = &timetable},
        {"every", "DURATION", "make a stream of RDF files, with this time between them", .value = &every},
    };
    kbn_command_line line = {
        .name = "kbn-bench convert",
        .synopsis = "[OPTIONS] FILE...",
        .about = "Prints the triples of GTFS (.zip, or a folder), GTFS-realtime (.pb), a stream "
                 "(.stream, or -) or RDF.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = SIZE_MAX};
    KBN_AUTO(kbn_strings_free) kbn_strings paths = {0};
    int exit_code;
    int64_t every_ms = 0;
    kbn_error err;
    if (!kbn_options_parse(&line, argc, argv, &paths, &exit_code))
        return exit_code;
    converter c = {.facts.format = (kbn_fact_format)kbn_word_find(formats, KBN_COUNT(formats), format)};
    if (c.facts.format == KBN_FACT_FORMATS)
        return kbn_usage_error(line.name, "--to is rdf, csv or asp");
    if (every && !kbn_parse_duration(every, &every_ms, &err))
        return kbn_usage_error(line.name, "--every: %s", err.text);
    c.graph = kbn_rdf_graph_make();
    bool converted = !timetable || kbn_timetable_read(&c.timetable, timetable, NULL, &err);
    for (size_t i = 0; converted && i < paths.count; i++) {
        c.time_ms = every ? (int64_t)i * every_ms : KBN_TIMELESS;
        converted = convert(&c, paths.items[i], &err);
    }
    kbn_facts_free(&c.facts);
    kbn_timetable_free(&c.timetable);
    kbn_rdf_graph_free(&c.graph);
    return kbn_bench_exit_code(converted && kbn_output_flush(&err), &err);
}
