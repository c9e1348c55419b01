/* A query may rightly name what only its stream has, so an unknown IRI alone proves nothing. One that is
 * nearly a known IRI is probably a slip. */
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "syntax.h"

enum { SHORTEST_NAME = 4, MOST_SUSPECTS = 8 /* each costs a pass over the vocabulary */ };

typedef KBN_ARRAY(const char *) iris;

static const char *name_of(const char *iri) {
    const char *name = iri + strlen(iri);
    while (name > iri && !strchr("#/:", name[-1]))
        name--;
    return name;
}

/* Names such as room7 are near each other by design. */
static bool could_be_a_slip(const char *iri) {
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

/* A like name in the same namespace, or else the same name in a like one, such as another version's. */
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

bool kbn_stream_query_check_spelling(const kbn_stream_query *query, const kbn_rdf_graph *graph,
                                     const kbn_strings *more, kbn_error *err) {
    KBN_AUTO(kbn_lexicon_free) kbn_lexicon used = {0};
    KBN_EACH (term, query->constants)
        if (term->kind == KBN_RDF_IRI && could_be_a_slip(term->text))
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
