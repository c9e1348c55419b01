/* The closure's triples between IRIs, as sorted arrays. Terms are numbered in the order of their IRIs, so
 * ontologies with one digest agree on the numbers too. */
#include "kbn/knowledge/ontology.h"

#include <string.h>

#include "kbn/base/text.h"

/* For each term, a run of rows sorted by key and then by value. */
typedef struct {
    uint32_t *starts;
    kbn_term *keys, *values;
} relation;

typedef struct {
    kbn_term term, key, value;
} row;
typedef KBN_ARRAY(row) rows;

struct kbn_ontology {
    kbn_lexicon iris, prefixes;
    KBN_ARRAY(kbn_word) spaces; /* There is one for each prefix. */
    relation kinds;             /* Its rows have no keys. */
    relation subjects;          /* Its rows are a property, an object and a subject. */
    kbn_term type, subclass, subproperty;
    kbn_uuid digest;
    kbn_rdf_graph *graph;
};

static int by_row(const void *left, const void *right) {
    const row *a = left, *b = right;
    if (a->term != b->term)
        return KBN_ORDER(a->term, b->term);
    return a->key != b->key ? KBN_ORDER(a->key, b->key) : KBN_ORDER(a->value, b->value);
}

/* Frees the rows. */
static relation relation_of(rows *all, size_t terms) {
    KBN_SORT(*all, by_row);
    relation made = {.starts = kbn_alloc(terms + 2, sizeof(uint32_t)),
                     .keys = kbn_alloc(all->count + 1, sizeof(kbn_term)),
                     .values = kbn_alloc(all->count + 1, sizeof(kbn_term))};
    size_t count = 0;
    KBN_EACH (each, *all) {
        if (each > all->items && by_row(each - 1, each) == 0)
            continue;
        made.starts[each->term + 1]++;
        made.keys[count] = each->key;
        made.values[count++] = each->value;
    }
    for (size_t term = 1; term < terms + 2; term++)
        made.starts[term] += made.starts[term - 1];
    free(all->items);
    return made;
}

static void relation_free(relation *table) {
    free(table->starts);
    free(table->keys);
    free(table->values);
}

typedef struct {
    const char *text;
    uint32_t number;
} named;

static int by_text(const void *a, const void *b) {
    return strcmp(((const named *)a)->text, ((const named *)b)->text);
}

/* Returns each id's term, or KBN_NO_TERM. */
static kbn_term *number_iris(kbn_ontology *self, const kbn_rdf_graph *graph) {
    kbn_term *terms = kbn_alloc(graph->terms.lexicon.words.count + 1, sizeof *terms);
    KBN_ARRAY(named) iris = {0};
    KBN_EACH (triple, graph->triples) {
        const kbn_rdf_id parts[] = {triple->subject, triple->predicate, triple->object};
        for (size_t i = 0; i < KBN_COUNT(parts); i++) {
            kbn_rdf_term term = kbn_rdf_term_of(&graph->terms, parts[i]);
            if (term.kind == KBN_RDF_IRI && !terms[parts[i]]++)
                KBN_APPEND(iris, (named){.text = term.text, .number = parts[i]});
        }
    }
    KBN_SORT(iris, by_text);
    KBN_EACH (iri, iris)
        terms[iri->number] = kbn_lexicon_add(&self->iris, iri->text, strlen(iri->text));
    free(iris.items);
    return terms;
}

static void index_triples(kbn_ontology *self, const kbn_rdf_graph *graph) {
    KBN_AUTO_FREE kbn_term *terms = number_iris(self, graph);
    self->type = terms[KBN_RDF_TYPE];
    self->subclass = terms[KBN_RDFS_SUBCLASS];
    self->subproperty = terms[KBN_RDFS_SUBPROPERTY];
    rows kinds = {0}, subjects = {0};
    for (kbn_term term = 1; term <= kbn_ontology_size(self); term++)
        KBN_APPEND(kinds, (row){.term = term, .key = 0, .value = term});
    KBN_EACH (triple, graph->triples) {
        kbn_term subject = terms[triple->subject], property = terms[triple->predicate];
        kbn_term object = terms[triple->object];
        if (!subject || !object)
            continue;
        KBN_APPEND(subjects, (row){.term = property, .key = object, .value = subject});
        if (property == self->type || property == self->subclass || property == self->subproperty)
            KBN_APPEND(kinds, (row){.term = subject, .key = 0, .value = object});
    }
    self->kinds = relation_of(&kinds, kbn_ontology_size(self));
    self->subjects = relation_of(&subjects, kbn_ontology_size(self));
}

static void copy_prefixes(kbn_ontology *self, const kbn_rdf_graph *graph) {
    KBN_ARRAY(named) sorted = {0};
    for (size_t i = 0; i < graph->spaces.count; i++)
        KBN_APPEND(sorted,
                   (named){.text = graph->prefixes.words.items[i].bytes, .number = graph->spaces.items[i]});
    KBN_SORT(sorted, by_text);
    KBN_EACH (prefix, sorted) {
        kbn_rdf_term space = kbn_rdf_term_of(&graph->terms, prefix->number);
        kbn_lexicon_add(&self->prefixes, prefix->text, strlen(prefix->text));
        KBN_APPEND(self->spaces, (kbn_word){.bytes = kbn_arena_strdup(&self->prefixes.arena, space.text),
                                            .size = (uint32_t)space.length});
    }
    free(sorted.items);
}

static bool has_terms_in(const kbn_ontology *self, const char *space) {
    size_t low = 0, high = kbn_ontology_size(self);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(self->iris.words.items[middle].bytes, space) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < kbn_ontology_size(self) && kbn_text_starts_with(self->iris.words.items[low].bytes, space);
}

static void fold(kbn_uuid *digest, kbn_buffer *text) {
    kbn_uuid_text before = kbn_uuid_format(*digest);
    *digest = kbn_uuid_of((const char *[]){before.text, kbn_buffer_text(text)}, 2);
    kbn_buffer_truncate(text, 0);
}

static kbn_uuid digest_of(const kbn_ontology *self) {
    kbn_uuid digest = {0};
    KBN_AUTO_BUFFER text = {0};
    for (size_t i = 0; i < self->spaces.count; i++)
        if (has_terms_in(self, self->spaces.items[i].bytes))
            kbn_buffer_printf(&text, "%s: %s\n", self->prefixes.words.items[i].bytes,
                              self->spaces.items[i].bytes);
    const relation *triples = &self->subjects;
    for (kbn_term term = 1; term <= kbn_ontology_size(self); term++) {
        kbn_buffer_printf(&text, "<%s>\n", kbn_ontology_iri(self, term));
        for (uint32_t i = triples->starts[term]; i < triples->starts[term + 1]; i++)
            kbn_buffer_printf(&text, "%x %x\n", triples->keys[i], triples->values[i]);
        if (text.size > 1 << 16)
            fold(&digest, &text);
    }
    fold(&digest, &text);
    return digest;
}

/* Takes the graph over, and leaves it empty. */
static kbn_ontology *reason_over(kbn_rdf_graph *graph, kbn_error *err) {
    static const kbn_prefix usual[] = {
        {"rdf", KBN_RDF_NS}, {"rdfs", KBN_RDFS_NS}, {"owl", KBN_OWL_NS}, {"xsd", KBN_XSD_NS}};
    for (size_t i = 0; i < KBN_COUNT(usual); i++)
        kbn_rdf_graph_declare(graph, usual[i].name, usual[i].iri);
    if (!kbn_rdf_graph_close(graph, KBN_ENTAIL_FULL, err))
        return NULL;
    kbn_ontology *self = kbn_alloc(1, sizeof *self);
    index_triples(self, graph);
    copy_prefixes(self, graph);
    self->digest = digest_of(self);
    kbn_rdf_graph_declare(graph, "field", KBN_FIELD_NS);
    self->graph = kbn_memdup(graph, sizeof *graph);
    *graph = (kbn_rdf_graph){0};
    return self;
}

static void drop_graph(kbn_ontology *self) {
    if (self->graph)
        kbn_rdf_graph_free(self->graph);
    free(self->graph);
    self->graph = NULL;
}

kbn_ontology *kbn_ontology_load(const kbn_strings *paths, const kbn_prefix *prefixes, size_t prefix_count,
                                kbn_error *err) {
    kbn_ontology *self = kbn_ontology_load_whole(paths, prefixes, prefix_count, err);
    if (self)
        drop_graph(self);
    return self;
}

kbn_ontology *kbn_ontology_load_whole(const kbn_strings *paths, const kbn_prefix *prefixes,
                                      size_t prefix_count, kbn_error *err) {
    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    for (size_t i = 0; i < prefix_count; i++)
        kbn_rdf_graph_declare(&graph, prefixes[i].name, prefixes[i].iri);
    KBN_EACH (path, *paths) {
        /* The base is not the file's own IRI, which differs between sites that keep it in different folders.
         */
        KBN_AUTO_BUFFER base = {0};
        const char *slash = strrchr(*path, '/');
        kbn_buffer_add_text(&base, "file:///");
        kbn_buffer_add_url(&base, slash ? slash + 1 : *path);
        if (!kbn_rdf_graph_read(&graph, *path, base.data, err))
            return NULL;
    }
    return reason_over(&graph, err);
}

kbn_ontology *kbn_ontology_parse(const char *turtle, kbn_error *err) {
    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    return kbn_rdf_graph_parse(&graph, "ontology.ttl", NULL, turtle, strlen(turtle), err)
               ? reason_over(&graph, err)
               : NULL;
}

void kbn_ontology_free(kbn_ontology *ontology) {
    if (!ontology)
        return;
    drop_graph(ontology);
    kbn_lexicon_free(&ontology->iris);
    kbn_lexicon_free(&ontology->prefixes);
    free(ontology->spaces.items);
    relation_free(&ontology->kinds);
    relation_free(&ontology->subjects);
    free(ontology);
}

const kbn_rdf_graph *kbn_ontology_graph(const kbn_ontology *ontology) {
    return ontology->graph;
}

size_t kbn_ontology_size(const kbn_ontology *ontology) {
    return ontology->iris.words.count;
}

kbn_uuid kbn_ontology_digest(const kbn_ontology *ontology) {
    return ontology->digest;
}

const char *kbn_ontology_iri(const kbn_ontology *ontology, kbn_term term) {
    return term ? ontology->iris.words.items[term - 1].bytes : "";
}

/* Returns the namespace of the prefix that `text` starts with, or NULL. */
static const kbn_word *space_of(const kbn_ontology *self, const char *text, const char *colon) {
    uint32_t prefix = colon ? kbn_lexicon_find(&self->prefixes, text, (size_t)(colon - text)) : 0;
    return prefix ? &self->spaces.items[prefix - 1] : NULL;
}

kbn_term kbn_ontology_find(const kbn_ontology *ontology, const char *text, size_t length) {
    if (length > 2 && text[0] == '<' && text[length - 1] == '>')
        return kbn_lexicon_find(&ontology->iris, text + 1, length - 2);
    const char *colon = length ? memchr(text, ':', length) : NULL;
    if (!colon)
        return KBN_NO_TERM;
    size_t local = length - (size_t)(colon + 1 - text);
    bool url = local >= 2 && colon[1] == '/' && colon[2] == '/';
    const kbn_word *space = url ? NULL : space_of(ontology, text, colon);
    if (!space)
        return kbn_lexicon_find(&ontology->iris, text, length);
    char iri[KBN_MAX_IRI];
    if (space->size + local > sizeof iri)
        return KBN_NO_TERM;
    memcpy(iri, space->bytes, space->size);
    memcpy(iri + space->size, colon + 1, local);
    return kbn_lexicon_find(&ontology->iris, iri, space->size + local);
}

static bool fail_unknown_prefix(const kbn_ontology *self, const char *text, const char *colon,
                                kbn_error *err) {
    KBN_AUTO_FREE char *prefix = kbn_strndup(text, (size_t)(colon - text));
    kbn_suggestion near = {.word = prefix};
    KBN_EACH (known, self->prefixes.words)
        if (known->size)
            kbn_suggestion_offer(&near, known->bytes);
    return near.best ? kbn_fail(err, "unknown prefix \"%.60s\"; did you mean \"%s\"?", prefix, near.best)
                     : kbn_fail(err, "unknown prefix \"%.60s\"; declare it in an ontology or in [knowledge]",
                                prefix);
}

bool kbn_ontology_resolve(const kbn_ontology *ontology, const char *text, kbn_term *term, kbn_error *err) {
    if ((*term = kbn_ontology_find(ontology, text, strlen(text))))
        return true;
    const char *colon = strchr(text, ':');
    if (!colon)
        return kbn_fail(err, "\"%.100s\" is not a term; write PREFIX:NAME or <IRI>", text);
    bool full = *text == '<' || kbn_text_starts_with(colon, "://");
    const kbn_word *space = full ? &(const kbn_word){.bytes = ""} : space_of(ontology, text, colon);
    if (!space)
        return fail_unknown_prefix(ontology, text, colon, err);
    const char *name = full ? text + (*text == '<') : colon + 1;
    KBN_AUTO_FREE char *word = kbn_strndup(name, strcspn(name, ">"));
    kbn_suggestion near = {.word = word};
    KBN_EACH (iri, ontology->iris.words)
        if (kbn_text_starts_with(iri->bytes, space->bytes))
            kbn_suggestion_offer(&near, iri->bytes + space->size);
    if (near.best)
        return kbn_fail(err, "unknown term %.200s; did you mean %.*s%s%s?", text, (int)(name - text), text,
                        near.best, *text == '<' ? ">" : "");
    return kbn_fail(err, "unknown term %.200s; no ontology mentions it", text);
}

/* Returns how many items are below `term`. */
static size_t rank(kbn_terms terms, kbn_term term) {
    size_t low = 0;
    for (size_t count = terms.count; count;) {
        size_t half = count / 2;
        bool below = terms.items[low + half] < term;
        low += below ? count - half : 0;
        count = half;
    }
    return low;
}

bool kbn_terms_has(kbn_terms terms, kbn_term term) {
    size_t at = rank(terms, term);
    return at < terms.count && terms.items[at] == term;
}

kbn_terms kbn_ontology_kinds(const kbn_ontology *ontology, kbn_term term) {
    const uint32_t *start = &ontology->kinds.starts[term];
    return (kbn_terms){.items = ontology->kinds.values + start[0], .count = start[1] - start[0]};
}

bool kbn_ontology_is_a(const kbn_ontology *ontology, kbn_term term, kbn_term kind) {
    return kbn_terms_has(kbn_ontology_kinds(ontology, term), kind);
}

kbn_terms kbn_ontology_subjects(const kbn_ontology *ontology, kbn_term property, kbn_term object) {
    const uint32_t *start = &ontology->subjects.starts[property];
    kbn_terms objects = {.items = ontology->subjects.keys + start[0], .count = start[1] - start[0]};
    size_t first = rank(objects, object);
    return (kbn_terms){.items = ontology->subjects.values + start[0] + first,
                       .count = rank(objects, object + 1) - first};
}

/* IS_A is not transitive: a sensor IS_A Sensor, and Sensor IS_A owl:Class. So where the hierarchy does not
 * vouch for what lies below `kind` by `property`, each of those is asked. */
static bool all_below_are(const kbn_ontology *self, kbn_term property, kbn_term hierarchy, kbn_term kind,
                          kbn_term wider) {
    if (kbn_terms_has(kbn_ontology_subjects(self, hierarchy, wider), kind))
        return true;
    kbn_terms below = kbn_ontology_subjects(self, property, kind);
    for (size_t i = 0; i < below.count; i++)
        if (!kbn_ontology_is_a(self, below.items[i], wider))
            return false;
    return true;
}

bool kbn_ontology_includes(const kbn_ontology *ontology, kbn_term wider, kbn_term kind) {
    return wider == kind ||
           (kbn_ontology_is_a(ontology, kind, wider) &&
            all_below_are(ontology, ontology->subclass, ontology->subclass, kind, wider) &&
            all_below_are(ontology, ontology->type, ontology->subclass, kind, wider) &&
            all_below_are(ontology, ontology->subproperty, ontology->subproperty, kind, wider));
}
