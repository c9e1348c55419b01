/* Messages as triples, with a mapping and without. */
#include "kbn/knowledge/payloads.h"

#include <inttypes.h>
#include <string.h>

#include "testing.h"

static const char ontology_text[] = "@prefix : <x:> . @prefix ex: <x:> . :Probe a :Class .";

typedef struct {
    kbn_mesh *mesh;
    kbn_ontology *ontology;
    kbn_payloads *reader;
    kbn_content *content;
    kbn_problems problems;
    kbn_buffer out;
    uint64_t blanks;
} rig;

static rig rig_with(const char *mesh_text) {
    rig r = {.ontology = kbn_ontology_parse(ontology_text, NULL), .content = kbn_content_new_exact()};
    r.mesh = kbn_mesh_load(scratch_file("mesh.conf", mesh_text), NULL, &r.problems);
    r.reader = kbn_payloads_new(r.mesh, r.ontology, &r.problems);
    return r;
}

static void rig_free(rig *r) {
    kbn_payloads_free(r->reader);
    kbn_content_free(r->content);
    kbn_ontology_free(r->ontology);
    kbn_mesh_free(r->mesh);
    kbn_problems_free(&r->problems);
    kbn_buffer_free(&r->out);
}

/* Without namespaces: a string in quotes, and any other literal with its type after a caret. */
static void add_term(kbn_buffer *out, const kbn_stream_term *term, const char *after) {
    const char *text = term->text;
    if (term->kind == KBN_RDF_LITERAL && term->datatype)
        kbn_buffer_printf(out, "%s^%s", text, term->datatype + strlen(KBN_XSD_NS));
    else if (term->kind == KBN_RDF_LITERAL)
        kbn_buffer_printf(out, "'%s'", text);
    else if (strstr(text, KBN_FIELD_NS))
        kbn_buffer_add_text(out, text + strlen("urn:kbn:"));
    else
        kbn_buffer_add_text(out, term->kind == KBN_RDF_BLANK ? "_" : strstr(text, KBN_RDF_NS) ? "a" : text);
    kbn_buffer_add_text(out, after);
}

static bool read_event(rig *r, const char *topic, const char *text, kbn_payload_event *event,
                       kbn_error *err) {
    kbn_content_read(r->content, topic, text, strlen(text));
    kbn_content_add_property(r->content, "unit", "K");
    return kbn_payloads_read(r->reader, &(kbn_payload){topic, text, strlen(text), r->content}, &r->blanks,
                             event, err);
}

static const char *describe(rig *r, const char *topic, const char *text) {
    kbn_payload_event event;
    kbn_error err;
    kbn_buffer_truncate(&r->out, 0);
    if (!read_event(r, topic, text, &event, &err))
        kbn_buffer_printf(&r->out, "! %s", err.text);
    for (size_t i = 0; i < event.count; i++) {
        add_term(&r->out, &event.triples[i].subject, " ");
        add_term(&r->out, &event.triples[i].predicate, " ");
        add_term(&r->out, &event.triples[i].object, ";");
    }
    if (event.count && event.time_ms >= 0)
        kbn_buffer_printf(&r->out, "@%" PRId64, event.time_ms);
    return kbn_buffer_text(&r->out);
}

#define OWN_FIELDS "_ field:topic 'raw';_ field:prop.unit 'K';"

TEST(each_payload_gives_its_triples_or_the_cause_why_not) {
    static const struct {
        const char *name, *topic, *payload, *want;
    } cases[] = {
        {"N-Triples", "raw", "<x:a> <x:p> \"1\" .\r\n<x:a> <x:p> <x:b> .", "x:a x:p '1';x:a x:p x:b;"},
        {"known prefixes, and a mark", "raw", "\xef\xbb\xbf[] a ex:Probe; ex:v 1.5 .",
         "_ a x:Probe;_ x:v 1.5^decimal;"},
        {"its own prefix wins", "raw", "@prefix ex: <y:> . ex:a ex:p 1 .", "y:a y:p 1^integer;"},
        {"half of it is bad", "raw", "ex:a ex:p 1 .\nno:a ex:p 2 .",
         "! it is neither JSON nor Turtle: line 2: the prefix of no:a"},
        {"a plain word", "raw", "ON", "! it is neither JSON nor Turtle: line 1"},
        {"binary", "raw", "\xff\x01", "! it is not UTF-8"},
        {"broken JSON", "raw", "{\"v\": }", "! it is not JSON"},
        {"a batch", "raw", " [{\"v\": 1}]", "! it is an array of objects"},
        {"a bare number", "raw", "21.50", "_ field:payload 21.50^decimal;" OWN_FIELDS},
        {"no mapping", "raw",
         "{\"type\": \"ex:Probe\", \"a b\": {\"c\": [true, 1e3, null]}, \"s\": \"ex:No\"}",
         "_ field:type x:Probe;_ field:a%20b.c true^boolean;_ field:a%20b.c 1e3^double;_ field:s "
         "'ex:No';" OWN_FIELDS},
        {"all digits stay", "raw", "{\"n\": 9007199254740993}",
         "_ field:n 9007199254740993^integer;" OWN_FIELDS},
        {"a mapping", "plant/7/t", "{\"id\": \"é /1\", \"type\": \"ex:New\", \"m\": {\"v\": 3}}",
         "x:é%20%2F1 a x:New;x:é%20%2F1 x:v 3^integer;x:é%20%2F1 x:in x:room7-K;"},
        {"arrays, and full IRIs", "plant/7/t",
         "{\"id\": 1, \"type\": [\"<ex:A>\", \"http://b/\"], \"tags\": [1, \"b\"]}",
         "x:1 a ex:A;x:1 a http://b/;x:1 x:in x:room7-K;x:1 x:tag y:1;x:1 x:tag y:b;"},
        {"no subject", "plant/7/t", "{\"m\": {\"v\": 3}}",
         "! it lacks a field that the mapping's subject needs"},
        {"no IRI", "plant/7/t", "{\"id\": 1, \"type\": \"Probe\"}", "! type: <Probe> is not an absolute IRI"},
        {"none of the fields", "timed", "{\"w\": 1}", "! it has none of the fields"},
        {"no time", "timed", "{\"v\": 1}", "_ x:v 1^integer;"},
        {"RFC 3339", "timed", "{\"v\": 1, \"at\": \"2023-11-14T23:13:20.123+01:00\"}",
         "_ x:v 1^integer;@1700000000123"},
        {"seconds", "timed", "{\"v\": 1, \"at\": 1700000000.123}", "_ x:v 1^integer;@1700000000123"},
        {"ms in a string", "timed", "{\"v\": 1, \"at\": \"1700000000123\"}",
         "_ x:v 1^integer;@1700000000123"},
        {"microseconds", "timed", "{\"v\": 1, \"at\": 1700000000123456}", "_ x:v 1^integer;@1700000000123"},
        {"ns", "timed", "{\"v\": 1, \"at\": 1700000000123456789}", "_ x:v 1^integer;@1700000000123"},
        {"a bad time", "timed", "{\"v\": 1, \"at\": 1e99}", "! time: \"1e99\" is not a time"},
        {"the latest time in RDF", "rdf/1", "[] ex:at 1700000002, 1700000001 .",
         "_ x:at 1700000002^integer;_ x:at 1700000001^integer;@1700000002000"},
    };
    rig r = rig_with(
        "[mapping plant/+/t]\nsubject = ex:{id}\n"
        "triples = a <{type}>, ex:v {m.v}, \\\n  ex:in ex:room{topic.2}-{prop.unit}, <x:tag> <y:{tags}>\n"
        "[mapping timed]\ntime = {at}\ntriples = ex:v {v}\n[mapping rdf/#]\ntime = ex:at\n");
    assert_int_equal(r.problems.count, 0);
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        const char *got = describe(&r, cases[i].topic, cases[i].payload), *want = cases[i].want;
        if (strncmp(got, want, strlen(want) + (*want != '!')) != 0)
            fail_with("%s: got %s", cases[i].name, got);
    }
    assert_true(kbn_payloads_are_timed(r.reader, "+/1"));
    assert_false(kbn_payloads_are_timed(r.reader, "plant/#"));
    rig_free(&r);
}

TEST(no_two_messages_share_a_blank_node) {
    rig r = rig_with("");
    kbn_lexicon labels = {0};
    for (uint32_t count = 1; count <= 10000; count++) {
        kbn_payload_event event;
        require(read_event(&r, "raw", count % 2 ? "_:a ex:p 1 ." : "{}", &event, NULL));
        assert_int_equal(kbn_lexicon_add(&labels, event.triples->subject.text, event.triples->subject.length),
                         count);
    }
    kbn_lexicon_free(&labels);
    rig_free(&r);
}

TEST(a_message_may_make_only_so_many_triples) {
    rig r = rig_with("");
    KBN_AUTO_BUFFER text = {0};
    for (int i = 0; i < KBN_MAX_EVENT_TRIPLES; i++)
        kbn_buffer_add_text(&text, "ex:a ex:p 1 . ");
    assert_contains(describe(&r, "raw", text.data), "x:a x:p 1^integer;");
    kbn_buffer_add_text(&text, "ex:a ex:p 1 . ");
    assert_contains(describe(&r, "raw", text.data), "over 10000 triples");
    rig_free(&r);
}

TEST(a_bad_mapping_is_named_by_its_line) {
    static const char *const cases[][2] = {
        {"subject = {id}", ":2: subject: a subject is an IRI; write <{id}> or PREFIX:{id}"},
        {"subject = no:{id}", ":2: subject: the prefix of no:{id} is unknown"},
        {"subject = ex:{id", "braces hold the name of a field"},
        {"subject = <{a}{b}>", "not an absolute IRI"},
        {"subject = <>", "not an absolute IRI"},
        {"time = at", "time: \"at\" is not a term; write PREFIX:NAME, <IRI> or {FIELD}"},
        {"time = ex:{at}", "write a field"},
        {"triples = ex:v", "is not a property and an object"},
        {"triples = ex:{p} {v}", "cannot have a field in it"},
        {"triples = ex:v {v}{w}", "nothing may follow the field"},
        {"triples = ex:v {v}; ex:w {w}", "write commas between the pairs"},
        {"triples = ex:v {v}, a ex:Reading.", "nothing after the last"},
        {"triples = ex:in ex:room{n};", "nothing after the last"},
        {"triples = ex:v ex:a b", "a character that an IRI cannot hold"},
        {"[mapping a/b]", ":2: [mapping a/#] takes all of these topics first"},
        {"[mapping b/#/c]", "whole last level"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *text = kbn_format("[mapping a/#]\n%s\n", cases[i][0]);
        rig r = rig_with(text);
        require(r.problems.count == 1);
        assert_contains(r.problems.lines.items[0], cases[i][1]);
        rig_free(&r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_payload_gives_its_triples_or_the_cause_why_not),
        cmocka_unit_test(no_two_messages_share_a_blank_node),
        cmocka_unit_test(a_message_may_make_only_so_many_triples),
        cmocka_unit_test(a_bad_mapping_is_named_by_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
