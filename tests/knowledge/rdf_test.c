#include "kbn/knowledge/rdf.h"

#include <string.h>

#include "kbn/base/random.h"
#include "kbn/knowledge/ontology.h"
#include "testing.h"

#define XML(body) "<r:RDF xmlns:r='" KBN_RDF_NS "' xmlns:e='e:'>" body "</r:RDF>"
#define PREFIXES "@prefix : <e:>. @prefix rdfs: <" KBN_RDFS_NS ">. @prefix owl: <" KBN_OWL_NS ">.\n"

/* The triples, or the error. */
static char *read_all(const char *name, const char *text) {
    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    kbn_error err;
    if (!kbn_rdf_graph_parse(&graph, name, "http://h/a/b?q", text, strlen(text), &err))
        return kbn_strdup(err.text);
    kbn_buffer out = {0};
    KBN_EACH (triple, graph.triples)
        kbn_rdf_write_triple(&graph.terms, *triple, &out);
    return kbn_buffer_take(&out);
}

TEST(documents_give_triples_or_a_line_and_cause) {
    static const struct {
        const char *name, *text, *want;
    } cases[] = {
        {"x.ttl", "<c/../d> <#p> <//g/./x>.", "<http://h/a/d> <http://h/a/b?q#p> <http://g/x> ."},
        {"x.ttl", "<e:s> <e:p> 1.", "\"1\"^^<" KBN_XSD_NS "integer> ."},
        {"x.ttl", "<e:s> <e:p> 1.e3.", "\"1.e3\"^^<" KBN_XSD_NS "double> ."},
        {"x.ttl", "<e:s> <e:p> true.", "\"true\"^^<" KBN_XSD_NS "boolean> ."},
        {"x.ttl", "_:B1 <e:p> _:b1, [], _:b1.", "_:genid1 <e:p> _:genid2 .\n_:genid1 <e:p> _:genid3 .\n"},
        {"x.ttl", "@prefix : <e:>. :s :p 1. @prefix : <f:>. :s :p 1.", "<f:s> <f:p>"},
        {"x.ttl", "<s> <p> 1. @base <e:/>. <s> <p> 1.", "<e:/s> <e:/p>"},
        {"x.ttl", "@prefix e: <f:>. <e:s> <e:p> 1. e:s e:p 1.", "<f:s> <f:p>"},
        {"x.owl", "\xef\xbb\xbf<e:s> <e:p> 'a\\u0000\\n'@EN-gb.", "\"a\\u0000\\n\"@en-gb ."},
        {"x.ttl", "<e:s> <e:p> 'caf\xe9'.", "x.ttl:1: the byte 0xE9 is not UTF-8"},
        {"x.ttl", "\r\n\r\n<e:s> <e:p> no:o\n\n.", "x.ttl:3: the prefix of no:o is not declared"},
        {"x.ttl", "\n<e:s> <e:p> '\\ud800'.", "x.ttl:2: a string is not valid Unicode"},
        {"x.ttl", "<e:s> <e:p> <e:o>.\n<e:s> <e:p>", "x.ttl:2: "},
        {"x.ttl", "<e:s> <e:p> <e:o>.\n<e:s> <e:p> <e:o>", "x.ttl:2: "},
        {"x.nt", "<e:s> <e:p> <e:o>, <e:x> .", "x.nt:1: this is not N-Triples"},
        {"x.nt", "<s> <e:p> <e:o> .", "x.nt:1: "},
        {"x",
         "<!DOCTYPE r:RDF [<!ENTITY a 'e:'><!ENTITY b '&a;b'>]>" XML("<e:C r:about='&b;' e:p='&b;&amp;'/>"),
         "<e:b> <e:p> \"e:b&\" ."},
        {"x", XML("<e:C><e:p r:parseType='Literal'><e:b z='1' a='2'/></e:p></e:C>"),
         "\"<e:b xmlns:e=\\\"e:\\\" a=\\\"2\\\" z=\\\"1\\\"></e:b>\"^^"},
        {"x", "<?xml version='1.0' encoding='ISO-8859-15'?>" XML("<e:C e:p='\xa4'/>"), "\"\xe2\x82\xac\""},
        {"x.rdf", XML("\n<e:C>\n<e:p r:about='x'/></e:C>"), "x.rdf:3: rdf:about cannot stand on a property"},
        {"x.rdf", XML("\n<e:C>\n</e:D>"), "x.rdf:3: Opening and ending tag mismatch"},
        {"x.rdf", "<!DOCTYPE r [\n<!ENTITY a SYSTEM 'other.txt'>]>" XML("&a;"), "x.rdf:2: external"},
        {"x.rdf", "<!DOCTYPE r [<!ENTITY a '&a;'>]>" XML("<e:C e:p='&a;'/>"), "entities expand beyond"},
        {"x.rdf", "", "x.rdf:1: "},
        {"x", "\xef\xbb\xbf<?xml version='1.0' encoding='ISO-8859-1'?>" XML("<e:C e:p='\xc3\xa9'/>"),
         "\"\xc3\xa9\""},
        {"x.ttl", "<?xml version='1.0'?>\n" XML(""), "x.ttl:2: this is XML"},
        {"x.ttl", "<e:a b> <e:p> 1.", "x.ttl:1: invalid IRI"},
        {"x.rdf", "@prefix : <e:>.", "x.rdf:1: this is not XML"},
        {"x.ttl", "\n<!doctype html>\n<html>", "this is a web page"},
        {"x.owl", "[ {\"@id\": \"e:a\"} ]", "JSON-LD is not read"},
        {"x.owl", "Prefix(:=<e:>)\nOntology()", "functional syntax"},
        {"x.owl", "Prefix: : <e:>\nOntology:", "Manchester syntax"},
        {"x.owl", "<Ontology xmlns='" KBN_OWL_NS "'><Declaration/></Ontology>", "this is OWL/XML"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *got = read_all(cases[i].name, cases[i].text);
        assert_contains(got, cases[i].want);
    }
}

TEST(a_long_text_is_read_as_a_short_one_is) {
    enum { LINES = 20000 };
    KBN_AUTO_BUFFER text = {0}, want = {0};
    kbn_buffer_add_text(&text, "@prefix : <e:>.\n");
    for (int i = 0; i < LINES; i++) {
        kbn_buffer_printf(&text, "_:b1 :predicate%d %d.\n", i, i);
        kbn_buffer_printf(&want, "_:genid1 <e:predicate%d> \"%d\"^^<" KBN_XSD_NS "integer> .\n", i, i);
    }
    KBN_AUTO_FREE char *got = read_all("x.ttl", text.data);
    require(strcmp(got, want.data) == 0);
    kbn_buffer_add_text(&text, ":s :p ");
    for (int i = 0; i <= KBN_MAX_RDF_NESTING; i++)
        kbn_buffer_printf(&text, "(%1000s", "");
    KBN_AUTO_FREE char *refusal = read_all("x.ttl", text.data);
    assert_contains(refusal, "x.ttl:20002: the nesting is deeper");
}

TEST(nesting_is_bounded) {
    static const char *const forms[][3] = {
        {"<e:s> <e:p> ", "(", ")"}, {"<e:s> <e:p> ", "[<e:p> ", "]"}, {"", "<e:p xmlns:e='e:'>", "</e:p>"}};
    for (size_t form = 0; form < KBN_COUNT(forms); form++) {
        KBN_AUTO_BUFFER text = {0};
        kbn_buffer_add_text(&text, forms[form][0]);
        for (int i = 0; i < 2 * (KBN_MAX_RDF_NESTING + 1); i++)
            kbn_buffer_add_text(&text, forms[form][i <= KBN_MAX_RDF_NESTING ? 1 : 2]);
        KBN_AUTO_FREE char *got = read_all("x", text.data);
        assert_contains(got, "x:1: the nesting is deeper");
    }
}

enum { TERMS = KBN_RDF_FIRST_FREE_ID + 5 };
typedef bool cube[TERMS][TERMS][TERMS];

/* The rules as the specifications write them: whether (s, p, o) follows in one step, by way of x. */
static bool follows(cube has, bool full, unsigned s, unsigned p, unsigned o, unsigned x) {
    bool chains = p == KBN_RDFS_SUBCLASS || p == KBN_RDFS_SUBPROPERTY ||
                  (full && has[p][KBN_RDF_TYPE][KBN_OWL_TRANSITIVE]);
    bool equivalence = p == KBN_OWL_EQUIVALENT_CLASS || p == KBN_OWL_EQUIVALENT_PROPERTY;
    bool symmetric = has[p][KBN_RDF_TYPE][KBN_OWL_SYMMETRIC] || p == KBN_OWL_INVERSE || (full && equivalence);
    for (unsigned y = 1; p == KBN_RDF_TYPE && y < TERMS; y++)
        if ((has[x][KBN_RDFS_DOMAIN][o] && has[s][x][y]) || (has[x][KBN_RDFS_RANGE][o] && has[y][x][s]))
            return true;
    return (chains && has[s][p][x] && has[x][p][o]) || (symmetric && has[o][p][s]) ||
           (has[x][KBN_RDFS_SUBPROPERTY][p] && has[s][x][o]) ||
           (has[x][KBN_OWL_INVERSE][p] && has[o][x][s]) ||
           (p == KBN_RDF_TYPE && has[s][p][x] && has[x][KBN_RDFS_SUBCLASS][o]) ||
           (full && p == KBN_RDFS_SUBCLASS && has[s][KBN_OWL_EQUIVALENT_CLASS][o]) ||
           (full && p == KBN_RDFS_SUBPROPERTY && has[s][KBN_OWL_EQUIVALENT_PROPERTY][o]);
}

static size_t close_plainly(cube has, bool full) {
    for (size_t before = 0;;) {
        size_t count = 0;
        for (unsigned i = 0; i < TERMS * TERMS * TERMS; i++) {
            unsigned s = i / TERMS / TERMS, p = i / TERMS % TERMS, o = i % TERMS;
            for (unsigned x = 1; s && p && o && x < TERMS && !has[s][p][o]; x++)
                has[s][p][o] = follows(has, full, s, p, o, x);
            count += has[s][p][o];
        }
        if (count == before)
            return count;
        before = count;
    }
}

/* One of our own terms, or once in `rarity` any. */
static kbn_rdf_id draw(kbn_random *random, uint64_t rarity) {
    uint64_t least = kbn_random_below(random, rarity) ? KBN_RDF_FIRST_FREE_ID : 1;
    return (kbn_rdf_id)(least + kbn_random_below(random, TERMS - least));
}

TEST(the_closure_agrees_with_a_plain_fixpoint) {
    for (uint64_t seed = 0; seed < 150; seed++) {
        kbn_random random = {seed};
        KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
        for (char iri[] = "e:a"; graph.terms.lexicon.words.count < TERMS - 1; iri[2]++)
            kbn_rdf_iri(&graph.terms, iri);
        cube has = {0};
        for (int i = 0; i < 12; i++) {
            kbn_triple triple = {.subject = draw(&random, 6)};
            triple.predicate = draw(&random, 1);
            triple.object = draw(&random, 6);
            if (triple.predicate == KBN_OWL_SYMMETRIC || triple.predicate == KBN_OWL_TRANSITIVE)
                triple = (kbn_triple){triple.subject, KBN_RDF_TYPE, triple.predicate};
            require(kbn_rdf_graph_add(&graph, triple, NULL));
            has[triple.subject][triple.predicate][triple.object] = true;
        }
        require(kbn_rdf_graph_close(&graph, seed % 2 ? KBN_ENTAIL_FULL : KBN_ENTAIL_BASIC, NULL));
        bool same = close_plainly(has, seed % 2) == graph.triples.count;
        KBN_EACH (triple, graph.triples)
            same = same && has[triple->subject][triple->predicate][triple->object];
        if (!same)
            fail_with("seed %d", (int)seed);
    }
}

static kbn_ontology *parse(const char *turtle) {
    kbn_error err;
    kbn_ontology *ontology = kbn_ontology_parse(turtle, &err);
    if (!ontology)
        fail_with("%s", err.text);
    return ontology;
}

#define TERM(text) kbn_ontology_find(ontology, text, strlen(text))

TEST(an_ontology_answers_by_meaning) {
    kbn_ontology *ontology =
        parse(PREFIXES ":Sensor a owl:Class. :Thermo rdfs:subClassOf :Sensor; owl:equivalentClass :Temp. "
                       ":t1 a :Temp; :in :room. :room :in :hall. :in a owl:TransitiveProperty. "
                       ":holds rdfs:subPropertyOf [owl:inverseOf :in]. :hall :holds :box.");
    require(TERM(":t1") && TERM(":t1") == TERM("e:t1") && TERM(":t1") == TERM("<e:t1>"));
    require(!TERM("t1") && !TERM(":t2") && !TERM("") && !kbn_ontology_kinds(ontology, KBN_NO_TERM).count);
    require(kbn_ontology_is_a(ontology, TERM(":t1"), TERM(":Sensor")));
    require(!kbn_ontology_is_a(ontology, TERM(":Sensor"), TERM(":Temp")));
    require(kbn_ontology_includes(ontology, TERM(":Sensor"), TERM(":Temp")));
    require(kbn_ontology_is_a(ontology, TERM(":Sensor"), TERM("owl:Class")));
    require(!kbn_ontology_includes(ontology, TERM("owl:Class"), TERM(":Sensor")));
    kbn_terms inside = kbn_ontology_subjects(ontology, TERM(":in"), TERM(":hall"));
    require(inside.count == 3 && kbn_terms_has(inside, TERM(":t1")) && kbn_terms_has(inside, TERM(":box")));
    kbn_term term;
    kbn_error err;
    require(!kbn_ontology_resolve(ontology, ":Senser", &term, &err));
    assert_contains(err.text, "did you mean :Sensor?");
    require(!kbn_ontology_resolve(ontology, "rdfz:x", &term, &err));
    assert_contains(err.text, "unknown prefix \"rdfz\"");
    kbn_ontology_free(ontology);
}

TEST(the_digest_follows_the_answers) {
    kbn_ontology *all[] = {
        parse(PREFIXES ":a rdfs:subClassOf :b. :b rdfs:subClassOf :c."),
        parse(PREFIXES "@prefix idle: <f:>. :b rdfs:subClassOf :c. :a rdfs:subClassOf :c, :b."),
        parse(PREFIXES ":a rdfs:subClassOf :c. :b rdfs:subClassOf :c."),
        parse(PREFIXES "@prefix also: <e:>. :a rdfs:subClassOf :b. :b rdfs:subClassOf :c."),
    };
    kbn_uuid first = kbn_ontology_digest(all[0]);
    for (size_t i = 0; i < KBN_COUNT(all); i++) {
        assert_int_equal(kbn_uuid_equal(first, kbn_ontology_digest(all[i])), i < 2);
        kbn_ontology_free(all[i]);
    }
}

TEST(given_prefixes_win_over_a_files) {
    KBN_AUTO(kbn_strings_free) kbn_strings paths = {0};
    kbn_strings_add(&paths, scratch_file("a.ttl", "@prefix p: <e:>. p:x a <f:y>."));
    kbn_ontology *ontology = kbn_ontology_load(&paths, &(kbn_prefix){"p", "f:"}, 1, NULL);
    require(ontology && TERM("p:y") && !TERM("p:x"));
    kbn_ontology_free(ontology);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(documents_give_triples_or_a_line_and_cause),
        cmocka_unit_test(a_long_text_is_read_as_a_short_one_is),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(the_closure_agrees_with_a_plain_fixpoint),
        cmocka_unit_test(an_ontology_answers_by_meaning),
        cmocka_unit_test(the_digest_follows_the_answers),
        cmocka_unit_test(given_prefixes_win_over_a_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
