#include <assert.h>
#include <string.h>

#include "kbn/knowledge/index.h"
#include "kbn/knowledge/payloads.h"
#include "kbn/knowledge/rdf.h"
#include "kbn/knowledge/stream.h"
#include "targets.h"

static const char some_json[] =
    "{\"n\": 3, \"s\": \"e:A\", \"on\": true, \"bag\": [1, \"e:B\"], \"a\": {\"b\": 1.5}}";

static const kbn_ontology *some_ontology(void) {
    static kbn_ontology *ontology;
    if (!ontology)
        ontology = kbn_ontology_parse("@prefix e: <http://e.example/> . e:A a e:B ; e:p e:B .", NULL);
    return ontology;
}

static void match_both_ways(const char *text, const char *json, size_t size) {
    const kbn_ontology *ontology = some_ontology();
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

void fuzz_filter(char *text, size_t size) {
    (void)size;
    match_both_ways(text, some_json, strlen(some_json));
}

void fuzz_json(char *text, size_t size) {
    match_both_ways("n > 1 AND s IS_A e:B OR a.b = 1.5 OR bag SUBBAG (1, 2) OR s LIKE '%_x'", text, size);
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

void fuzz_turtle(char *text, size_t size) {
    parse_rdf(KBN_TURTLE, text, size);
}

void fuzz_rdfxml(char *text, size_t size) {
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

void fuzz_query(char *text, size_t size) {
    (void)size;
    char lines[] =
        "1 <e:a> <e:p> <e:b> .\n2 <e:b> <e:p> _:c .\n2 <e:b> <e:n> \"7\"^^<" KBN_XSD_NS "integer> .\n"
        "6 <e:a> <e:n> \"x\"@en .\n5 <e:b> <e:q> <e:a> .\n12 <e:a> <e:p> <e:a> .\n";
    run_query(text, lines);
}

/* The reader has a short way for plain statements. What it takes, the parser must take too. */
void fuzz_stream(char *text, size_t size) {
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

/* The first line is a message's payload, and the rest a mesh file with mappings. */
void fuzz_payload(char *text, size_t size) {
    size_t length = strcspn(text, "\n");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = mesh_of(text + length, size - length, &problems);
    kbn_payloads *reader = kbn_payloads_new(mesh, some_ontology(), &problems);
    KBN_AUTO_FREE char *exact = kbn_memdup(text, length);
    kbn_content *content = kbn_content_new_exact();
    kbn_content_read(content, "t/1", exact, length);
    kbn_payload_event event;
    kbn_error err;
    if (kbn_payloads_read(reader, &(kbn_payload){"t/1", exact, length, content}, &(uint64_t){0}, &event,
                          &err))
        for (size_t i = 0; i < event.count; i++)
            assert(event.triples[i].predicate.kind == KBN_RDF_IRI &&
                   strlen(event.triples[i].object.text) <= KBN_MAX_EVENT_TEXT);
    kbn_content_free(content);
    kbn_payloads_free(reader);
    kbn_mesh_free(mesh);
}
