#include "vocabulary.h"

#include "../chance.h"
#include "kbn/base/clock.h"
#include "kbn/knowledge/rdf.h"

/* Level by level, each term gets its children. What the depth leaves no room for goes below random terms. */
static void write_hierarchy(const kbn_scenario *s, kbn_random *random, const char *name, const char *below,
                            size_t count, kbn_buffer *turtle) {
    KBN_ARRAY(size_t) levels = {0};
    KBN_APPEND(levels, 0);
    for (size_t turn = 0, inner = 1; levels.count < count; turn++) {
        size_t parent = turn < inner ? turn : kbn_random_below(random, inner);
        size_t children = 1 + kbn_chance_poisson(random, s->bushiness - 1), level = levels.items[parent] + 1;
        for (; children && levels.count < count; children--) {
            kbn_buffer_printf(turtle, "ex:%s%zu rdfs:%s ex:%s%zu .\n", name, levels.count, below, name,
                              parent);
            inner += inner == levels.count && (double)level < s->depth;
            KBN_APPEND(levels, level);
        }
    }
    free(levels.items);
}

void kbn_vocabulary_write(const kbn_scenario *scenario, kbn_buffer *turtle) {
    kbn_random random = {.state = (uint64_t)scenario->seed + 1};
    size_t classes = (size_t)scenario->classes;
    kbn_buffer_add_text(turtle, "@prefix ex: <http://example.org/> .\n@prefix rdfs: <" KBN_RDFS_NS "> .\n");
    write_hierarchy(scenario, &random, "C", "subClassOf", classes, turtle);
    write_hierarchy(scenario, &random, "p", "subPropertyOf", classes / 10, turtle);
    for (size_t i = 0; i < classes; i++)
        kbn_buffer_printf(turtle, "ex:i%zu a ex:C%zu .\n", i, (size_t)kbn_random_below(&random, classes));
}

/* A term goes by the first of these that it is the subject of. */
static void sort_terms(const kbn_rdf_graph *graph, kbn_random *random, kbn_vocabulary *v) {
    static const struct {
        kbn_rdf_id predicate;
        kbn_field_type type;
    } sorts[] = {{KBN_RDFS_SUBCLASS, KBN_FIELD_CLASS},
                 {KBN_RDFS_SUBPROPERTY, KBN_FIELD_PROPERTY},
                 {KBN_RDF_TYPE, KBN_FIELD_INSTANCE}};
    KBN_AUTO_FREE bool *sorted = kbn_alloc(kbn_ontology_size(v->ontology) + 1, sizeof *sorted);
    for (size_t i = 0; i < KBN_COUNT(sorts); i++) {
        kbn_term_pool *pool = &v->pools[sorts[i].type];
        KBN_EACH (triple, graph->triples) {
            kbn_rdf_term subject = kbn_rdf_term_of(&graph->terms, triple->subject);
            if (triple->predicate != sorts[i].predicate || subject.kind != KBN_RDF_IRI)
                continue;
            kbn_term term = kbn_ontology_find(v->ontology, subject.text, subject.length);
            if (term == KBN_NO_TERM || sorted[term])
                continue;
            sorted[term] = true;
            size_t last = KBN_APPEND(*pool, term), other = kbn_random_below(random, pool->count);
            pool->items[last] = pool->items[other];
            pool->items[other] = term;
        }
    }
}

bool kbn_vocabulary_load(const kbn_scenario *scenario, kbn_vocabulary *vocabulary, kbn_error *err) {
    const char *path = scenario->ontology_path;
    KBN_AUTO_BUFFER turtle = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings paths = {0};
    if (path)
        kbn_strings_add(&paths, path);
    else
        kbn_vocabulary_write(scenario, &turtle);
    int64_t began_ns = kbn_steady_ns();
    vocabulary->ontology =
        path ? kbn_ontology_load(&paths, NULL, 0, err) : kbn_ontology_parse(turtle.data, err);
    vocabulary->load_ms = (double)(kbn_steady_ns() - began_ns) / 1e6;
    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    if (!vocabulary->ontology ||
        !(path ? kbn_rdf_graph_read(&graph, path, NULL, err)
               : kbn_rdf_graph_parse(&graph, "made-up.ttl", NULL, turtle.data, turtle.size, err)))
        return false;
    sort_terms(&graph, &(kbn_random){.state = (uint64_t)scenario->seed + 2}, vocabulary);
    return vocabulary->pools[KBN_FIELD_CLASS].count > 1 ||
           kbn_fail(err, "%s has no hierarchy of classes", path);
}

void kbn_vocabulary_free(kbn_vocabulary *vocabulary) {
    kbn_ontology_free(vocabulary->ontology);
    for (size_t i = 0; i < KBN_FIELD_TYPES; i++)
        free(vocabulary->pools[i].items);
}
