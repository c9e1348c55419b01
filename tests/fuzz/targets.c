/* libFuzzer targets for our parsers. KBN_FUZZ_TARGET names one; scripts/fuzz runs them. What a parser accepts
 * is also put to use, since that is where a wrong tree does its harm. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kbn/aggregator/engine.h"
#include "kbn/base/file.h"
#include "kbn/knowledge/index.h"
#include "kbn/knowledge/rdf.h"
#include "kbn/knowledge/stream.h"
#include "kbn/probes/flows.h"
#include "stamp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char some_links[] =
    "<report broker='a'><link to='b' rtt_ms='20' x_a='1'/><link to='c' state='down'/></report>";
static const char some_json[] =
    "{\"n\": 3, \"s\": \"e:A\", \"on\": true, \"bag\": [1, \"e:B\"], \"a\": {\"b\": 1.5}}";

static void run_engine(kbn_mesh *mesh, kbn_rules rules, const char *xml, size_t size) {
    kbn_engine *engine = kbn_engine_new(mesh, rules, (kbn_instant){0, 1});
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    kbn_error err;
    bool parsed = kbn_report_parse(xml, size, &batch, &err);
    for (int64_t round = 1; parsed && round < 3; round++) {
        kbn_instant now = {round * 60000, round * 60000};
        kbn_engine_take(engine, batch.reports.items, batch.reports.count, KBN_NOT_GIVEN, now, &err);
        kbn_engine_settle(engine, now);
    }
    kbn_engine_free(engine);
}

static void fuzz_report(char *text, size_t size) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(NULL, NULL, &problems);
    run_engine(mesh, (kbn_rules){0}, text, size);
}

static void fuzz_mesh(char *text, size_t size) {
    int file = memfd_create("mesh", 0);
    KBN_AUTO_FREE char *path = kbn_format("/proc/self/fd/%d", file);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_write_all(file, text, size);
    kbn_mesh *mesh = kbn_mesh_load(path, NULL, &problems);
    close(file);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_rules_free(&rules);
    kbn_mesh_free(mesh);
}

/* The lines are "when", "clear" and the summary. Only a native rule is sure to end, so only that runs. */
static void fuzz_rule(char *text, size_t size) {
    (void)size;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule_spec spec = {.name = "r", .when = strsep(&text, "\n")};
    spec.clear = strsep(&text, "\n");
    spec.summary = text;
    kbn_mesh *mesh = kbn_mesh_load(NULL, NULL, &problems);
    kbn_rule *rule = kbn_rule_compile(&spec, mesh, &problems);
    kbn_rules rules = {0};
    if (rule && rule->native)
        KBN_APPEND(rules, rule);
    else
        kbn_rule_free(rule);
    run_engine(mesh, rules, some_links, strlen(some_links));
}

static void match_both_ways(const char *text, const char *json, size_t size) {
    static kbn_ontology *ontology;
    if (!ontology)
        ontology = kbn_ontology_parse("@prefix e: <http://e.example/> . e:A a e:B ; e:p e:B .", NULL);
    kbn_error err;
    kbn_filter *filter = kbn_filter_parse(text, ontology, &err);
    if (!filter)
        return;
    kbn_content *message = kbn_content_new();
    kbn_index *index = kbn_index_new(ontology);
    kbn_content_read(message, "t", json, size);
    kbn_index_add(index, filter);
    size_t found = kbn_index_match(index, message)->count;
    bool matches = kbn_filter_matches(filter, message);
    assert(found == matches);
    kbn_index_free(index);
    kbn_content_free(message);
    kbn_filter_free(filter);
}

static void fuzz_filter(char *text, size_t size) {
    (void)size;
    match_both_ways(text, some_json, strlen(some_json));
}

static void fuzz_json(char *text, size_t size) {
    match_both_ways("n > 1 AND s IS_A e:B OR a.b = 1.5 OR bag SUBBAG (1, 2) OR s LIKE '%_x'", text, size);
}

static void fuzz_stamp(char *bytes, size_t size) {
    kbn_stamp_key key = kbn_stamp_key_of("secret", strlen("secret"));
    const kbn_stamp_key *modes[] = {NULL, &key};
    for (size_t i = 0; i < KBN_COUNT(modes); i++) {
        kbn_stamp stamp;
        if (kbn_stamp_read(modes[i], (uint8_t *)bytes, size, &stamp))
            kbn_stamp_is_reply(&stamp);
        kbn_tlvs tlvs = kbn_stamp_tlvs(modes[i], (uint8_t *)bytes, size);
        kbn_tlvs_verify(modes[i], 1, tlvs);
        for (kbn_tlv tlv; kbn_tlvs_next(&tlvs, &tlv);)
            continue;
    }
}

/* A link type, and then frames that each start with their length. */
static void fuzz_frame(char *text, size_t size) {
    const uint8_t *bytes = (uint8_t *)text;
    kbn_flows flows = {.limit = 100};
    for (size_t at = 2; size > 2 && kbn_flows_can_read(bytes[0]) && at < size; at += bytes[at - 1] + 1U) {
        size_t length = KBN_MIN(bytes[at - 1], size - at);
        KBN_AUTO_FREE uint8_t *exact = kbn_memdup(bytes + at, length);
        kbn_flows_add(&flows, &(kbn_frame){bytes[0], (int64_t)at, exact, length, length + at % 2 * 1000});
    }
    kbn_flows_free(&flows);
}

static bool take_triple(void *context, kbn_triple triple, kbn_error *err) {
    (void)err;
    KBN_AUTO_BUFFER out = {0};
    kbn_rdf_write_triple(context, triple, &out);
    return true;
}

static void parse_rdf(kbn_rdf_syntax syntax, const char *text, size_t size) {
    KBN_AUTO(kbn_rdf_terms_free) kbn_rdf_terms terms = kbn_rdf_terms_make();
    kbn_error err;
    int line;
    kbn_rdf_parse(
        &terms,
        &(kbn_rdf_reading){syntax, "http://e.example/a/b", .on_triple = take_triple, .context = &terms}, text,
        size, &line, &err);
}

static void fuzz_turtle(char *text, size_t size) {
    parse_rdf(KBN_TURTLE, text, size);
}

static void fuzz_rdfxml(char *text, size_t size) {
    parse_rdf(KBN_RDFXML, text, size);
}

static void write_result(void *context, const kbn_stream_result *result) {
    (void)context;
    KBN_AUTO_BUFFER out = {0};
    kbn_stream_write_result(result, &out);
}

static void run_query(const char *text, char *lines) {
    static const char schema[] =
        "@prefix : <e:> . :p <" KBN_RDFS_NS "domain> :C ; <" KBN_OWL_NS "inverseOf> :q . :a :n 1.5 .";
    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    kbn_rdf_graph_parse(&graph, "schema.ttl", NULL, schema, strlen(schema), NULL);
    kbn_rdf_graph_close(&graph, KBN_ENTAIL_FULL, NULL);
    kbn_error err;
    kbn_stream_query *query = kbn_stream_query_parse(text, &(kbn_stream_defaults){.prefixes = &graph}, &err);
    kbn_stream_settings settings = {&graph, &graph, 2, 1 << 20, 100000, 5, true, .on_result = write_result};
    kbn_stream *stream = query ? kbn_stream_new(query, &settings, &err) : NULL;
    KBN_AUTO(kbn_stream_line_free) kbn_stream_line line = {0};
    for (char *next; stream && (next = strsep(&lines, "\n"));)
        if (kbn_stream_line_read(&line, next, strlen(next), &err) == KBN_LINE_TRIPLE)
            kbn_stream_push(stream, NULL, line.time_ms, &line.triple, 1);
    if (stream)
        kbn_stream_finish(stream);
    kbn_stream_free(stream);
    kbn_stream_query_free(query);
}

static void fuzz_query(char *text, size_t size) {
    (void)size;
    char lines[] =
        "1 <e:a> <e:p> <e:b> .\n2 <e:b> <e:p> _:c .\n2 <e:b> <e:n> \"7\"^^<" KBN_XSD_NS "integer> .\n"
        "6 <e:a> <e:n> \"x\"@en .\n5 <e:b> <e:q> <e:a> .\n12 <e:a> <e:p> <e:a> .\n";
    run_query(text, lines);
}

/* The reader has a short way for plain statements. What it takes, the parser must take too. */
static void fuzz_stream(char *text, size_t size) {
    KBN_AUTO(kbn_stream_line_free) kbn_stream_line line = {0};
    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    kbn_error err;
    if (kbn_stream_line_read(&line, text, size, &err) == KBN_LINE_TRIPLE) {
        size_t time = strcspn(text, "<_");
        bool parsed = kbn_rdf_graph_parse(&graph, "line.nt", NULL, text + time, size - time, &err);
        assert(parsed && graph.triples.count == 1);
        kbn_stream_term object = kbn_stream_term_of(&graph.terms, graph.triples.items->object);
        assert(object.kind == KBN_RDF_BLANK || strcmp(object.text, line.triple.object.text) == 0);
    }
    run_query(
        "SELECT ?s (SUM(?o * ?o / 0.3) AS ?n) (MAX(YEAR(?o)) AS ?y) FROM STREAM :in [RANGE 9ms STEP 3ms] "
        "{ ?s ?p ?o OPTIONAL { ?o a ?c } } GROUP BY ?s ORDER BY MIN(?o)",
        text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        void (*run)(char *bytes, size_t size);
    } targets[] = {{"report", fuzz_report}, {"mesh", fuzz_mesh},     {"rule", fuzz_rule},
                   {"filter", fuzz_filter}, {"json", fuzz_json},     {"stamp", fuzz_stamp},
                   {"frame", fuzz_frame},   {"turtle", fuzz_turtle}, {"rdfxml", fuzz_rdfxml},
                   {"query", fuzz_query},   {"stream", fuzz_stream}};
    const char *wanted = getenv("KBN_FUZZ_TARGET");
    for (size_t i = 0; wanted && i < KBN_COUNT(targets); i++) {
        if (strcmp(targets[i].name, wanted) == 0) {
            KBN_AUTO_FREE char *copy = memcpy(kbn_alloc(1, size + 1), data, size);
            targets[i].run(copy, size);
            return 0;
        }
    }
    fputs("KBN_FUZZ_TARGET must name a folder of tests/fuzz/seeds\n", stderr);
    exit(2);
}
