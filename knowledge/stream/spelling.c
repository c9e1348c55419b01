/* Finds typos that leave a query valid, but without the rows that its author meant. */
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "syntax.h"

enum { SHORTEST_NAME = 4, MOST_SUSPECTS = 8 /* Each costs a pass over the vocabulary. */ };

/* ---- Variables ---- */

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the clauses. */
static kbn_variables bound_anywhere(const kbn_sparql_clause *clause) {
    kbn_variables found = clause->binds | (clause->second ? bound_anywhere(clause->second) : 0);
    for (const kbn_sparql_clause *part = clause->first; part; part = part->next)
        found |= bound_anywhere(part);
    return found;
}

/* Returns the variables that have a value even after GROUP BY. */
static kbn_variables assigned_by(const kbn_stream_query *query) {
    kbn_variables found = 0;
    KBN_EACH (key, query->keys)
        found |= key->expression ? kbn_variable_bit(key->variable)
                                 : query->where->binds & kbn_variable_bit(key->variable);
    KBN_EACH (column, query->columns)
        found |= column->expression ? kbn_variable_bit(column->variable) : 0;
    return found;
}

static kbn_variables read_after_grouping(const kbn_stream_query *query) {
    kbn_variables found = 0;
    KBN_EACH (test, query->having)
        found |= (*test)->reads;
    KBN_EACH (key, query->order)
        found |= key->expression ? key->expression->reads : kbn_variable_bit(key->variable);
    return query->grouped ? found : 0;
}

static bool fail_unbound(const kbn_stream_query *query, const char *name, kbn_variables bound,
                         kbn_error *err) {
    kbn_suggestion near = {.word = name};
    for (uint32_t other = 0; other < query->width; other++)
        if (query->names[other] && (bound & kbn_variable_bit(other)))
            kbn_suggestion_offer(&near, query->names[other]);
    return near.best && strlen(name) > 1
               ? kbn_fail(err, "nothing gives ?%.100s a value; did you mean ?%.100s?", name, near.best)
               : kbn_fail(err, "nothing gives ?%.100s a value", name);
}

bool kbn_stream_query_check_variables(const kbn_stream_query *query, kbn_error *err) {
    kbn_variables assigned = assigned_by(query), bound = assigned | bound_anywhere(query->where);
    kbn_variables loose = read_after_grouping(query) & ~assigned;
    for (uint32_t variable = 0; variable < query->width; variable++) {
        const char *name = query->names[variable];
        if (name && !(bound & kbn_variable_bit(variable)))
            return fail_unbound(query, name, bound, err);
        if (name && (loose & kbn_variable_bit(variable)))
            return kbn_fail(err, "?%.100s is neither in GROUP BY nor inside an aggregate", name);
    }
    return true;
}

/* ---- Terms: a query may name what only its stream has, so only a near miss counts. ---- */

typedef KBN_ARRAY(const char *) iris;

static const char *name_of(const char *iri) {
    const char *name = iri + strlen(iri);
    while (name > iri && !strchr("#/:", name[-1]))
        name--;
    return name;
}

/* Names such as room7 are near each other by design. */
static bool could_be_a_typo(const char *iri) {
    const char *name = name_of(iri);
    size_t length = strlen(name);
    return length >= SHORTEST_NAME && !isdigit((unsigned char)name[length - 1]);
}

static bool is_near(const char *text, size_t length, const char *known, size_t known_length) {
    KBN_AUTO_FREE char *word = kbn_strndup(text, length), *other = kbn_strndup(known, known_length);
    kbn_suggestion near = {.word = word};
    kbn_suggestion_offer(&near, other);
    return near.best;
}

/* Returns a similar name in the same namespace, or else the same name in a similar one, such as another
 * version's. */
static const char *nearest(const char *iri, const iris *known) {
    const char *name = name_of(iri), *elsewhere = NULL;
    size_t space = (size_t)(name - iri);
    kbn_suggestion near = {.word = name};
    KBN_EACH (other, *known) {
        const char *other_name = name_of(*other);
        size_t other_space = (size_t)(other_name - *other);
        if (other_space == space && memcmp(iri, *other, space) == 0)
            kbn_suggestion_offer(&near, other_name);
        else if (!elsewhere && strcmp(name, other_name) == 0 && is_near(iri, space, *other, other_space))
            elsewhere = *other;
    }
    return near.best ? near.best - space : elsewhere;
}

static iris vocabulary_of(const kbn_rdf_graph *graph, const kbn_strings *more) {
    iris known = {0};
    for (kbn_rdf_id id = 1; id <= graph->terms.lexicon.words.count; id++)
        if (kbn_rdf_kind_of(&graph->terms, id) == KBN_RDF_IRI)
            KBN_APPEND(known, kbn_rdf_term_of(&graph->terms, id).text);
    KBN_EACH (iri, *more)
        KBN_APPEND(known, *iri);
    return known;
}

bool kbn_stream_query_check_terms(const kbn_stream_query *query, const kbn_rdf_graph *graph,
                                  const kbn_strings *more, kbn_error *err) {
    KBN_AUTO(kbn_lexicon_free) kbn_lexicon used = {0};
    KBN_EACH (term, query->constants)
        if (term->kind == KBN_RDF_IRI && could_be_a_typo(term->text))
            kbn_lexicon_add(&used, term->text, strlen(term->text));
    KBN_AUTO_FREE bool *is_known = kbn_alloc(used.words.count + 1, sizeof *is_known);
    iris known = vocabulary_of(graph, more);
    KBN_EACH (iri, known)
        is_known[kbn_lexicon_find(&used, *iri, strlen(*iri))] = true;
    const char *suspect = NULL, *meant = NULL;
    for (size_t i = 0, suspects = 0; i < used.words.count && suspects < MOST_SUSPECTS && !meant; i++) {
        if (is_known[i + 1])
            continue;
        suspects++;
        suspect = used.words.items[i].bytes;
        meant = nearest(suspect, &known);
    }
    free(known.items);
    return !meant || kbn_fail(err, "unknown term <%.200s>; did you mean <%.200s>?", suspect, meant);
}
