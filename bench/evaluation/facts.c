#include "facts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/base/units.h"

enum { MOST_KEPT_BYTES = 1 << 20 };

static const char *as_ntriples(kbn_facts *facts, kbn_stream_term term) {
    kbn_rdf_id datatype = term.datatype ? kbn_rdf_iri(&facts->terms, term.datatype) : 0;
    kbn_rdf_id id = kbn_rdf_intern(
        &facts->terms, (kbn_rdf_term){term.kind, term.text, term.length, datatype, term.language});
    kbn_buffer_truncate(&facts->term, 0);
    kbn_rdf_write_term(&facts->terms, id, &facts->term);
    return facts->term.data;
}

static void add_rdf(kbn_facts *facts, const kbn_stream_term *terms) {
    for (size_t i = 0; i < 3; i++)
        kbn_buffer_printf(&facts->line, "%s ", as_ntriples(facts, terms[i]));
    kbn_buffer_add_char(&facts->line, '.');
}

static void add_csv(kbn_facts *facts, const kbn_stream_term *terms) {
    for (size_t i = 0; i < 3; i++) {
        KBN_AUTO_FREE char *text = kbn_format("%s%.*s", terms[i].kind == KBN_RDF_BLANK ? "_:" : "",
                                              (int)terms[i].length, terms[i].text);
        kbn_milli number;
        /* A negative number is no formula. */
        if (terms[i].datatype && kbn_milli_parse(text, strlen(text), &number))
            kbn_buffer_add_text(&facts->line, text);
        else
            kbn_buffer_add_csv(&facts->line, text);
        kbn_buffer_add_text(&facts->line, i < 2 ? "," : "");
    }
}

/* clingo's numbers have 32 bits. Every other term is a string that holds its N-Triples. */
static void add_asp_term(kbn_facts *facts, kbn_stream_term term) {
    KBN_AUTO_FREE char *text = kbn_strndup(term.text, term.length);
    int64_t number;
    if (kbn_text_equal(term.datatype, KBN_XSD_NS "integer") &&
        kbn_parse_integer(text, -INT32_MAX, INT32_MAX, &number, NULL)) {
        kbn_buffer_printf(&facts->line, "%" PRId64, number);
        return;
    }
    kbn_buffer_add_char(&facts->line, '"');
    for (const char *at = as_ntriples(facts, term); *at; at++) {
        kbn_buffer_add_text(&facts->line, *at == '"' || *at == '\\' ? "\\" : "");
        kbn_buffer_add_char(&facts->line, *at);
    }
    kbn_buffer_add_char(&facts->line, '"');
}

/* The predicate goes by its last part. */
static void add_asp(kbn_facts *facts, const kbn_stream_term *terms) {
    const char *end = terms[1].text + terms[1].length, *name = end;
    while (name > terms[1].text && !strchr("#/:", name[-1]))
        name--;
    bool keyword = end - name == 3 && memcmp(name, "not", 3) == 0;
    kbn_buffer_add_text(&facts->line, name < end && islower((unsigned char)*name) && !keyword ? "" : "p_");
    for (; name < end; name++)
        kbn_buffer_add(&facts->line, isalnum((unsigned char)*name) ? name : "_", 1);
    kbn_buffer_add_char(&facts->line, '(');
    add_asp_term(facts, terms[0]);
    kbn_buffer_add_char(&facts->line, ',');
    add_asp_term(facts, terms[2]);
    kbn_buffer_add_text(&facts->line, ").");
}

void kbn_facts_print(kbn_facts *facts, int64_t time_ms, kbn_stream_triple triple) {
    static void (*const writers[KBN_FACT_FORMATS])(kbn_facts *, const kbn_stream_term *) = {add_rdf, add_csv,
                                                                                            add_asp};
    bool csv = facts->format == KBN_AS_CSV;
    if (!facts->count || facts->terms.lexicon.bytes > MOST_KEPT_BYTES) {
        kbn_rdf_terms_free(&facts->terms);
        facts->terms = kbn_rdf_terms_make();
    }
    if (!facts->count++ && csv)
        puts("time_ms,subject,predicate,object");
    kbn_buffer_truncate(&facts->line, 0);
    if (time_ms != KBN_TIMELESS)
        kbn_buffer_printf(&facts->line, "%" PRId64 "%s", time_ms, csv ? "" : " ");
    kbn_buffer_add_text(&facts->line, csv ? "," : "");
    writers[facts->format](facts, (kbn_stream_term[]){triple.subject, triple.predicate, triple.object});
    puts(facts->line.data);
}

void kbn_facts_free(kbn_facts *facts) {
    kbn_rdf_terms_free(&facts->terms);
    kbn_buffer_free(&facts->line);
    kbn_buffer_free(&facts->term);
}
