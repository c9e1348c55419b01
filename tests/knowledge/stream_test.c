#include "kbn/knowledge/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "testing.h"

/* An engine, and its results in brief: "TIME: a,b c,d; " has two rows, and "TIME ends: " those that end. */
typedef struct {
    kbn_stream_query *query;
    kbn_stream *stream;
    kbn_buffer told;
} rig;

static void rig_free(rig *r) {
    kbn_stream_free(r->stream);
    kbn_stream_query_free(r->query);
    kbn_buffer_free(&r->told);
}

#define RIG KBN_AUTO(rig_free) rig

static void note(void *context, const kbn_stream_result *result) {
    kbn_buffer *told = context;
    if (result->shape->timing != KBN_STREAM_ONCE)
        kbn_buffer_printf(told, "%" PRId64 "%s:", result->close_ms, result->ended ? " ends" : "");
    size_t width = result->shape->variable_count;
    for (size_t i = 0; i < result->row_count * width; i++) {
        const kbn_stream_term *cell = &result->cells[i];
        kbn_buffer_printf(told, "%s%s%s%s",
                          i % width    ? ","
                          : told->size ? " "
                                       : "",
                          cell->text ? cell->text + (cell->kind == KBN_RDF_IRI ? 2 : 0) : "-",
                          cell->language ? "@" : "", cell->language ? cell->language : "");
    }
    kbn_buffer_add_text(told, result->shape->timing == KBN_STREAM_ONCE ? "" : "; ");
}

static kbn_rdf_graph graph_of(const char *turtle) {
    kbn_rdf_graph graph = kbn_rdf_graph_make();
    KBN_AUTO_FREE char *text = kbn_format(
        "@prefix : <e:> . @prefix rdfs: <" KBN_RDFS_NS "> . @prefix owl: <" KBN_OWL_NS "> . %s", turtle);
    kbn_error err;
    if (!kbn_rdf_graph_parse(&graph, "test.ttl", NULL, text, strlen(text), &err))
        fail_with("%s", err.text);
    return graph;
}

static void start(rig *r, const char *query, const char *background, kbn_stream_settings settings) {
    KBN_AUTO_RDF_GRAPH graph = graph_of(background);
    kbn_error err;
    require(kbn_rdf_graph_close(&graph, KBN_ENTAIL_FULL, &err));
    settings.schema = settings.background = &graph;
    settings.on_result = note;
    settings.context = &r->told;
    if (!(r->query = kbn_stream_query_parse(query, &(kbn_stream_defaults){.prefixes = &graph}, &err)) ||
        !(r->stream = kbn_stream_new(r->query, &settings, &err)))
        fail_with("%s: %s", query, err.text);
}

static kbn_stream_outcome push_to(rig *r, const char *source, int64_t time_ms, const char *turtle) {
    KBN_AUTO_RDF_GRAPH graph = graph_of(turtle);
    KBN_AUTO_FREE kbn_stream_triple *triples = kbn_alloc(graph.triples.count, sizeof *triples);
    for (size_t i = 0; i < graph.triples.count; i++)
        triples[i] = kbn_stream_triple_of(&graph.terms, graph.triples.items[i]);
    return kbn_stream_push(r->stream, source, time_ms, triples, graph.triples.count);
}

/* Events are "TIME TURTLE", between bars. */
static void play(rig *r, const char *events) {
    KBN_AUTO_FREE char *copy = kbn_strdup(events);
    for (char *rest = copy, *next; (next = strsep(&rest, "|")) && *next;) {
        int64_t time_ms = strtoll(next, &next, 10);
        push_to(r, NULL, time_ms, next);
    }
}

static void assert_told(const rig *r, const char *what, const char *want) {
    if (strcmp(kbn_buffer_text(&r->told), want) != 0)
        fail_with("%s\n gave \"%s\"\n want \"%s\"", what, kbn_buffer_text(&r->told), want);
}

TEST(expressions_have_the_values_that_sparql_gives_them) {
    static const char *const cases[][2] = {
        {"0.1 + 0.2 = 0.3", "true"},
        {"0.1 = 0.1e0", "true"},
        {"1 / 3", "0.333333333333333333"},
        {"-7 / 2", "-3.5"},
        {"1 / 0.3", "3.333333333333333333"},
        {"1 / 0", "-"},
        {"1e0 / 0", "INF"},
        {"2 -1 * 3", "-1"},
        {"1.5 * -1.5", "-2.25"},
        {"0.1e0 + 0.2e0", "0.30000000000000004"},
        {"9007199254740993 + 2", "9007199254740995"},
        {"99999999999 * 99999999999", "-"},
        {"99999999999999999999 + 99999999999999999999", "-"},
        {"100000000000000000000000 > 1", "true"},
        {"DATATYPE(4 / 2) = xsd:decimal", "true"},
        {"DATATYPE('1'^^xsd:short + 1) = xsd:integer", "true"},
        {"isNumeric('300'^^xsd:byte)", "false"},
        {"!'x'^^xsd:integer", "true"},
        {"'1' + 1", "-"},
        {"'NaN'^^xsd:double = 'NaN'^^xsd:double", "false"},
        {"'a' = 1", "false"},
        {"'a' < 1", "-"},
        {"'a'^^:t = 'b'^^:t", "-"},
        {"'a'@en = 'a'@EN", "true"},
        {"sameTerm(1, 01)", "false"},
        {"?none || true", "true"},
        {"?none && true", "-"},
        {"?none && false", "false"},
        {"2 IN (1 / 0, 2.0)", "true"},
        {"2 NOT IN (1 / 0, 3)", "-"},
        {"2 NOT IN ()", "true"},
        {"IF(1 > 2, 1 / 0, 'no')", "no"},
        {"COALESCE(?none, 1 / 0, 3)", "3"},
        {"BOUND(?none)", "false"},
        {"xsd:integer(' 12 ')", "12"},
        {"xsd:integer('1.5')", "-"},
        {"xsd:integer(-2.9e0)", "-2"},
        {"xsd:decimal(0.1e0)", "0.1"},
        {"xsd:boolean('0')", "false"},
        {"xsd:double(true)", "1"},
        {"ROUND(-2.5)", "-2"},
        {"ROUND(2.5e0)", "3"},
        {"CEIL(-1.5)", "-1"},
        {"FLOOR(-1.5)", "-2"},
        {"ABS(-1.5)", "1.5"},
        {"STRLEN('\\u00e9t\\U000000e9')", "3"},
        {"SUBSTR('été x'@fr, 2, 2)", "té@fr"},
        {"SUBSTR('abc', 0, 2)", "a"},
        {"UCASE('été')", "ÉTÉ"},
        {"LCASE('ÉT')", "ét"},
        {"STRBEFORE('abc'@en, 'c')", "ab@en"},
        {"STRAFTER('abc'@en, 'x')", ""},
        {"STRENDS('abc', 'bc') && STRSTARTS('abc', 'a')", "true"},
        {"CONTAINS('abc', 'b'@en)", "-"},
        {"CONCAT('a'@en, 'b'@en)", "ab@en"},
        {"CONCAT('a'@en, STR(1 + 1))", "a2"},
        {"ENCODE_FOR_URI('a b/é')", "a%20b%2F%C3%A9"},
        {"LANGMATCHES(LANG('a'@en-GB), 'EN')", "true"},
        {"LANGMATCHES('eng', 'en')", "false"},
        {"STRLANG('a', 'EN')", "a@en"},
        {"STRDT('2', xsd:int) * 2", "4"},
        {"IRI('e:x') = :x", "true"},
        {"isLiteral(1 + 1) && isIRI(:x) && !isBlank(:x)", "true"},
        {"REGEX('É', '^é$', 'i')", "true"},
        {"REGEX('a\\nb', 'a.b', 's')", "true"},
        {"REGEX('a\\n', 'a$')", "false"},
        {"REGEX('a b', 'a [ ] b', 'x')", "true"},
        {"REGEX('A.', 'a.', 'iq')", "true"},
        {"REGEX(:x, 'x')", "-"},
        {"REGEX('a', CONCAT('(', ''))", "-"},
        {"REPLACE('abab'@en, '(a)(x)?', '[$1$2\\\\$]')", "[a$]b[a$]b@en"},
        {"REPLACE('ab', 'x*', '-')", "-"},
        {"HOURS('2026-03-01T23:30:05.5-02:00'^^xsd:dateTime)", "23"},
        {"SECONDS('1969-12-31T23:59:05.5Z'^^xsd:dateTime)", "5.5"},
        {"TZ('2026-03-01-02:00'^^xsd:date)", "-02:00"},
        {"DAY('2026-02-30T00:00:00Z'^^xsd:dateTime)", "-"},
        {"'2026-03-01T01:00:00+01:00'^^xsd:dateTime = xsd:dateTime('2026-03-01T00:00:00Z')", "true"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        RIG r = {0};
        KBN_AUTO_FREE char *query = kbn_format("SELECT (%s AS ?v) {}", cases[i][0]);
        start(&r, query, "", (kbn_stream_settings){0});
        require(kbn_stream_finish(r.stream));
        assert_told(&r, cases[i][0], cases[i][1]);
    }
}

TEST(a_query_without_a_window_runs_over_the_background) {
    static const char data[] = ":a :n 1, 2 ; :to :b . :b :n 2.5, 10 ; :to :c . :c :s 'x' ; :list (7 8) .";
    static const char *const cases[][2] = {
        {"SELECT ?n { ?s :n ?n } ORDER BY DESC(?n) LIMIT 2 OFFSET 1", "2.5 2"},
        {"SELECT DISTINCT ?s { ?s :n ?n } ORDER BY (-?n)", "b a"},
        {"SELECT ?s (SUM(?n) AS ?t) (AVG(?n) AS ?m) { ?s :n ?n } GROUP BY ?s ORDER BY MAX(?n)",
         "a,3,1.5 b,12.5,6.25"},
        {"SELECT ?s { ?s :n ?n } GROUP BY ?s HAVING (MIN(?n) > 1) (COUNT(*) = 2)", "b"},
        {"SELECT (COUNT(DISTINCT ?s) AS ?c) (GROUP_CONCAT(?n; SEPARATOR='+') AS ?g) { ?s :n ?n }",
         "2,1+2+2.5+10"},
        {"SELECT (COUNT(*) AS ?c) (SUM(?n) AS ?t) (MAX(?n) AS ?m) { ?s :none ?n }", "0,0,-"},
        {"SELECT (SUM(?o) AS ?t) { :a ?p ?o }", "-"},
        {"SELECT * { :a :to/:to/:s ?v ; ^:to ?none }", ""},
        {"SELECT * { :c ^:to/^:to [ :n ?n ] FILTER(?n > 1) }", "2"},
        {"SELECT * { ?s :list (7 ?last) }", "c,8"},
        {"SELECT * { VALUES (?s ?n) { (:a UNDEF) (:b 10) (:b 3) } ?s :n ?n } ORDER BY ?n", "a,1 a,2 b,10"},
        {"SELECT ?s { ?s :to ?o FILTER NOT EXISTS { ?o :n ?n FILTER(?s = :a) } }", "b"},
        {"SELECT ?s { ?s :to ?o FILTER (EXISTS { ?o :s ?x }) }", "b"},
        {"SELECT ?s ?x { ?s :to ?o OPTIONAL { ?o :s ?x } } ORDER BY ?x", "a,- b,x"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        RIG r = {0};
        start(&r, cases[i][0], data, (kbn_stream_settings){0});
        require(kbn_stream_finish(r.stream));
        assert_told(&r, cases[i][0], cases[i][1]);
    }
}

#define ON_MATCH " FROM STREAM :in [RANGE 10ms] "

TEST(streams_give_the_results_that_the_manual_promises) {
    static const char pairs[] = "1 :a :p 1 . | 2 :a :p 2 . | 4 :a :q 3 . | 5 :a :q 4 . | 6 :a :q 5 .";
    static const struct {
        const char *query, *background, *events, *want;
    } cases[] = {
        {"REGISTER QUERY my-query COMPUTED EVERY 5ms AS SELECT ?o FROM STREAM :in [RANGE 10 ms STEP 5 ms] "
         "FROM :x { ?s :p ?o }",
         "", "0 :a :p 1 . | 9 :a :p 2 . | 10 :a :p 2 .", "10: 1 2; 15: 2; 20: 2; "},
        {"REGISTER ISTREAM :out AS SELECT ?o FROM NAMED WINDOW :w ON STREAM :in [RANGE PT0.01S STEP "
         "PT0.005S] WHERE { WINDOW :w { ?s :p ?o } ?s a :T }",
         ":a a :T ; :p 0 .", "0 :a :p 1 . :b :p 7 ; a :T . | 10 :a :p 2 .", "10: 1; 15: 2; 20:; "},
        {"SELECT DSTREAM (COUNT(*) AS ?n) FROM STREAM :in [RANGE 5ms TUMBLING] { ?s :p ?o }", "",
         "0 :a :p 1 . | 5 :a :p 2 . | 10 :a :p 3, 4 .", "5:; 10:; 15: 1; "},
        {"SELECT ?x ?y FROM NAMED WINDOW :long ON :in [RANGE 10ms STEP 5ms] FROM NAMED WINDOW :short ON :in "
         "[RANGE 2ms STEP 5ms] { WINDOW :long { ?s :p ?x } WINDOW :short { ?s :q ?y } }",
         "", "1 :a :p 1 . | 7 :a :q 2 . | 8 :a :q 3 .", "10: 1,3; 15:; "},
        {"SELECT ?s" ON_MATCH "{ ?s a :Link }",
         ":p rdfs:domain :Fibre . :Fibre owl:equivalentClass :F . :F rdfs:subClassOf :Link .",
         "0 :a :p 1 . | 6 :a a :F . | 15 | 30", "0: a; 16 ends: a; "},
        {"SELECT ?s" ON_MATCH "{ ?s :q ?o }", ":p rdfs:subPropertyOf [ owl:inverseOf :q ] .",
         "1 :a :p :b, 5 .", "1: b; "},
        {"SELECT ?p" ON_MATCH "{ ?s ?p ?o }", ":A rdfs:subClassOf :B . :p a owl:SymmetricProperty .",
         "1 :a :q 1 .", "1: q; "},
        {"SELECT ?c" ON_MATCH "{ ?s :kind ?c . ?c rdfs:subClassOf :B }", ":A rdfs:subClassOf :B .",
         "1 :a :kind :A, :C .", "1: A; "},
        {"SELECT ?x" ON_MATCH "{ ?s :p ?x ; :q ?y }", "[] :p 1 .", "1 [] :q 2 .", ""},
        {"SELECT ?s ?y" ON_MATCH "{ ?s :p ?x OPTIONAL { ?s :q ?y } }", "", "1 :a :p 1 ; :q 2 .", "1: a,2; "},
        {"SELECT ?s" ON_MATCH "{ ?s :p ?x FILTER NOT EXISTS { ?s :q ?y } }", "",
         "1 :a :q 1 . | 4 :a :p 1 . | 99", "11: a; 14 ends: a; "},
        {"SELECT ?o" ON_MATCH "{ ?s :p ?o } GROUP BY ?o HAVING (COUNT(?s) >= 2)", "",
         "1 :a :p :x . | 2 :b :p :x . | 3 :c :p :x . | 50", "2: x; 12 ends: x; "},
        {"SELECT ?x ?y" ON_MATCH "{ { ?s :p ?x } BEFORE [3ms] { ?s :q ?y } } ORDER BY ?x", "", pairs,
         "4: 1,3 2,3; 5: 2,4; "},
        {"SELECT ?x ?y" ON_MATCH "{ { ?s :p ?x } BEFORE [5ms, *] { ?s :q ?y } }", "", pairs, "6: 1,5; "},
        {"SELECT ?x ?y" ON_MATCH "{ { ?s :p ?x } BEFORE RECENT { ?s :q ?y } }", "", pairs,
         "4: 2,3; 5: 2,4; 6: 2,5; "},
        {"SELECT ?x ?y" ON_MATCH "{ { ?s :p ?x } BEFORE CHRONOLOGICAL { ?s :q ?y } }", "", pairs,
         "4: 1,3; 5: 2,4; "},
        {"SELECT ?x ?y" ON_MATCH "{ { ?s :p ?x } BEFORE RECENT { ?s :q ?y FILTER(?y = ?x + 3) } }", "", pairs,
         "5: 1,4; 6: 2,5; "},
        {"SELECT ?from ?to" ON_MATCH
         "{ ?s :p 1 ; :q 4 BIND(MATCH_START() AS ?from) BIND(MATCH_END() AS ?to) }",
         "", pairs, "5: 1,5; "},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        RIG r = {0};
        start(&r, cases[i].query, cases[i].background, (kbn_stream_settings){.report_ends = true});
        play(&r, cases[i].events);
        require(kbn_stream_finish(r.stream));
        assert_told(&r, cases[i].query, cases[i].want);
    }
}

TEST(a_triple_enters_only_the_windows_on_its_stream) {
    RIG r = {0};
    start(&r, "SELECT ?o" ON_MATCH "{ ?s :p ?o }", "", (kbn_stream_settings){0});
    push_to(&r, "e:other", 1, ":a :p 1 .");
    push_to(&r, "e:in", 2, ":a :p 2 .");
    assert_told(&r, "two streams", "2: 2; ");
}

TEST(results_wait_for_the_lateness_and_come_as_time_passes) {
    RIG r = {0};
    start(&r, "SELECT ?o" ON_MATCH "{ ?s :p ?o }", "", (kbn_stream_settings){.lateness_ms = 5});
    play(&r, "20 :a :p 1 . | 17 :a :p 2 . | 17 :a :p 3 .");
    assert_int_equal(kbn_stream_due_ms(r.stream), 22);
    require(kbn_stream_advance(r.stream, 21));
    assert_told(&r, "too early", "");
    require(kbn_stream_advance(r.stream, 25));
    assert_int_equal(push_to(&r, NULL, 19, ":a :p 4 ."), KBN_STREAM_LATE);
    assert_int_equal(push_to(&r, NULL, -1, ":a :p 5 ."), KBN_STREAM_LATE);
    assert_told(&r, "in order", "17: 2; 17: 3; 20: 1; ");
    assert_int_equal(kbn_stream_count(r.stream).late_triples, 2);
}

TEST(a_long_silence_gives_one_empty_window) {
    RIG r = {0};
    start(&r, "SELECT ?o FROM STREAM :in [RANGE 1ms STEP 1ms] { ?s :p ?o }", "", (kbn_stream_settings){0});
    play(&r, "1 :a :p 1 . | 9000000000000 :a :p 2 .");
    require(kbn_stream_finish(r.stream));
    assert_told(&r, "a jump", "1:; 2: 1; 3:; 9000000000001: 2; ");
    assert_int_equal(kbn_stream_count(r.stream).skipped_windows, 9000000000000 - 3);
}

static kbn_stream_outcome push_fresh(rig *r, int64_t time_ms) {
    char subject[32], value[32];
    snprintf(subject, sizeof subject, "e:%09" PRId64, time_ms / 2);
    snprintf(value, sizeof value, "%" PRId64, 100000000 + time_ms);
    kbn_stream_triple triple = {kbn_stream_iri(subject), kbn_stream_iri(time_ms % 2 ? "e:q" : "e:p"),
                                kbn_stream_literal(value, KBN_XSD_NS "integer")};
    kbn_buffer_truncate(&r->told, 0);
    return kbn_stream_push(r->stream, NULL, time_ms, &triple, 1);
}

TEST(memory_is_flat_though_every_term_is_new) {
    static const char *const queries[] = {
        "SELECT DISTINCT (STR(?z) AS ?t)" ON_MATCH "{ ?s :p ?x OPTIONAL { ?s :q ?y } BIND(?x + ?y AS ?z) }",
        "SELECT ?s (SUM(DISTINCT ?x) AS ?t)" ON_MATCH
        "{ ?s ?p ?x FILTER REGEX(STR(?s), STR(?s)) } GROUP BY ?s",
        "SELECT * FROM STREAM :in [RANGE 20ms STEP 5ms] { { ?s :p ?x } BEFORE CHRONOLOGICAL { ?t :q ?y } ?s "
        "a :C } ORDER BY (?x * 2)",
    };
    for (size_t i = 0; i < KBN_COUNT(queries); i++) {
        RIG r = {0};
        start(&r, queries[i], ":p rdfs:domain :C .", (kbn_stream_settings){.lateness_ms = 3});
        kbn_stream_counters early = {0};
        for (int64_t time_ms = 0; time_ms <= 2000; time_ms++) {
            assert_int_equal(push_fresh(&r, time_ms), KBN_STREAM_TAKEN);
            early = time_ms == 200 ? kbn_stream_count(r.stream) : early;
        }
        kbn_stream_counters late = kbn_stream_count(r.stream);
        require(late.rows > 5 * early.rows && early.rows > 0);
        assert_int_equal(late.bytes, early.bytes);
        assert_int_equal(late.terms, early.terms);
        require(kbn_stream_advance(r.stream, 3000));
        assert_int_equal(kbn_stream_count(r.stream).matches, 0);
    }
}

/* The sanitizers see to it that a stop at any point leaves nothing behind. */
TEST(a_query_that_passes_a_bound_stops_and_says_which) {
    static const char query[] = "SELECT ?a (COUNT(DISTINCT ?z) AS ?n) FROM STREAM :in [RANGE 1h] "
                                "{ ?a :p ?x OPTIONAL { ?b :q ?y BIND(?y + 1 AS ?z) } } GROUP BY ?a";
    for (size_t bound = 100; bound < 300; bound++) {
        RIG r = {0};
        bool memory = bound % 2;
        start(&r, query, "",
              (kbn_stream_settings){.lateness_ms = 2,
                                    .most_bytes = memory ? 100 * bound : 0,
                                    .most_steps = memory ? 0 : bound});
        int64_t time_ms = 0;
        while (push_fresh(&r, time_ms) != KBN_STREAM_STOPPED)
            require(time_ms++ < 100);
        assert_told(&r, "no partial result", "");
        assert_contains(kbn_stream_failure(r.stream)->text, memory ? "memory bound" : "steps of work");
        require(!kbn_stream_advance(r.stream, 1000) && !kbn_stream_finish(r.stream));
        assert_int_equal(kbn_stream_count(r.stream).bytes, 0);
    }
}

TEST(a_join_on_a_computed_value_does_not_search_the_window) {
    RIG r = {0};
    start(&r, "SELECT ?t FROM STREAM :in [RANGE 1h] { ?s :p ?x BIND(?x + 1 AS ?y) ?t :q ?y }", "",
          (kbn_stream_settings){.most_steps = 200});
    for (int64_t time_ms = 0; time_ms < 2000; time_ms++)
        assert_int_equal(push_fresh(&r, time_ms), KBN_STREAM_TAKEN);
    assert_int_equal(kbn_stream_count(r.stream).rows, 1000);
}

TEST(a_regular_expression_cannot_stall_the_caller) {
    RIG r = {0};
    start(&r, "SELECT *" ON_MATCH "{ ?s :p ?o FILTER REGEX(?o, '(a+)+$') }", "",
          (kbn_stream_settings){.most_steps = 100000});
    assert_int_equal(push_to(&r, NULL, 1, ":a :p 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab' ."),
                     KBN_STREAM_STOPPED);
}

static void assert_refused(const char *query, const char *want) {
    kbn_error err;
    if (kbn_stream_query_parse(query, NULL, &err))
        fail_with("%s was accepted", query);
    assert_contains(err.text, want);
}

TEST(a_wrong_query_is_refused_with_position_and_cause) {
    static const char *const cases[][2] = {
        {"", "1:1: expected SELECT or ASK, but the query ends"},
        {"SELECT *\n{ ?é p:x ?o }", "2:6: the prefix of p:x is not declared"},
        {"SELECT * { ?s ?p 'open }", "1:18: this string has no closing '"},
        {"SELECT * { ?s ?p '\\d' }", "1:19: this is not an escape"},
        {"SELECT * { ?s ?p '\xff' }", "1:19: this is not UTF-8"},
        {"SELECT * { ?s ?p ?o ?x ?y ?z }", "1:21: expected \".\" or \"}\", not \"?x\""},
        {"SELECT * { ?s ?p ?o", "1:20: expected \".\" or \"}\", but the query ends"},
        {"SELECT * { <x> ?p ?o }", "1:12: <x> is not an absolute IRI"},
        {"SELECT * {} garbage", "1:13: expected the end of the query"},
        {"CONSTRUCT { ?s ?p ?o } {}", "1:1: CONSTRUCT is not supported"},
        {"SELECT * { { SELECT * {} } }", "1:14: subqueries are not supported"},
        {"SELECT * { GRAPH ?g {} }", "1:12: named graphs are not supported"},
        {"SELECT * { ?s a* ?o }", "1:16: of property paths"},
        {"SELECT * { FILTER(?a || EXISTS {}) }", "1:25: EXISTS is supported only as a whole filter"},
        {"SELECT * { ?s ?p ?o FILTER EXISTS { BIND(?o AS ?x) } }", "1:37: using ?o this far"},
        {"SELECT * { ?s ?p ?o OPTIONAL { ?s ?q ?x FILTER EXISTS { ?x ?q ?o } } }", "1:41: using ?o this far"},
        {"SELECT * { FILTER STRLN(?a) }", "1:19: the function STRLN is not supported; did you mean STRLEN?"},
        {"SELECT * { FILTER STR(?a, 1) }", "1:19: STR takes 1 argument"},
        {"SELECT * { FILTER REGEX(?a, '(') }", "1:19: the regular expression is wrong"},
        {"SELECT * { FILTER(COUNT(*) > 1) }", "1:19: an aggregate may stand only in"},
        {"SELECT * { ?s ?p ?o BIND(1 AS ?o) }", "1:31: this variable has a value already"},
        {"SELECT ?s (COUNT(*) AS ?n) { ?s ?p ?o }", "1:8: ?s is neither in GROUP BY"},
        {"SELECT COUNT(*) { }", "1:8: a computed column needs a name"},
        {"SELECT (MATCH_END() AS ?t) { }", "1:9: MATCH_END may stand only between the braces"},
        {"SELECT * { {} BEFORE {} }", "1:15: an interval operator needs a window"},
        {"SELECT * FROM STREAM <e:s> [RANGE 1s] { {} BEFORE [2s, 1s] {} }", "1:51: no gap lies within"},
        {"SELECT * FROM STREAM <e:s> [RANGE 10 STEP 1s] {}", "1:35: \"10\" has no unit"},
        {"SELECT * FROM STREAM <e:s> [RANGE P1M] {}", "1:35: \"P1M\" is not a duration"},
        {"SELECT * FROM STREAM <e:s> [RANGE 1s STEP 0s] {}", "1:43: a step must be 1ms or more"},
        {"SELECT * FROM STREAM <e:s> [RANGE TRIPLES 5] {}", "1:35: windows that count triples"},
        {"SELECT * FROM STREAM <e:s> [RANGE 1s] FROM STREAM <e:t> [RANGE 1s STEP 1s] {}",
         "1:57: windows with different steps"},
        {"SELECT * FROM NAMED WINDOW <e:w> ON <e:s> [RANGE 1s] { ?s ?p ?o }",
         "1:10: no pattern reads this window"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

TEST(every_way_to_nest_or_repeat_has_a_limit) {
    static const char *const cases[][2] = {
        {"", "{"},
        {"{ FILTER", "("},
        {"{ FILTER(1", "+1"},
        {"{ ?s ?p ", "("},
        {"{", "[?p"},
        {"{", "?s ?p ?o."},
        {"{ {}", "UNION{}"},
        {"{", "FILTER(EXISTS{"},
        {"{} ORDER BY", "?s"},
        {"{}", "              "},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER query = {0};
        kbn_buffer_printf(&query, "SELECT * %s", cases[i][0]);
        for (size_t k = 0; k < (cases[i][1][0] == ' ' ? 5000 : 2000); k++)
            kbn_buffer_add_text(&query, cases[i][1]);
        assert_refused(query.data, "the limit of");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_have_the_values_that_sparql_gives_them),
        cmocka_unit_test(a_query_without_a_window_runs_over_the_background),
        cmocka_unit_test(streams_give_the_results_that_the_manual_promises),
        cmocka_unit_test(a_triple_enters_only_the_windows_on_its_stream),
        cmocka_unit_test(results_wait_for_the_lateness_and_come_as_time_passes),
        cmocka_unit_test(a_long_silence_gives_one_empty_window),
        cmocka_unit_test(memory_is_flat_though_every_term_is_new),
        cmocka_unit_test(a_query_that_passes_a_bound_stops_and_says_which),
        cmocka_unit_test(a_join_on_a_computed_value_does_not_search_the_window),
        cmocka_unit_test(a_regular_expression_cannot_stall_the_caller),
        cmocka_unit_test(a_wrong_query_is_refused_with_position_and_cause),
        cmocka_unit_test(every_way_to_nest_or_repeat_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
