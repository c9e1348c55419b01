#include "entail.h"

#include <string.h>

#include "kbn/base/text.h"

typedef struct {
    int kind; /* It is the kind of a kbn_inference. */
    kbn_symbol *other;
} edge;

struct kbn_entail_node {
    /* A class has these two fields. */
    KBN_ARRAY(kbn_symbol *) superclasses; /* Only those that lead to a pattern are listed. */
    bool named;                           /* A pattern names it. */
    /* A property has these two. */
    kbn_leaves leaves;
    KBN_ARRAY(edge) edges;
};

static kbn_evaluator *evaluator_of(const kbn_entail *entail) {
    return entail->rete->evaluator;
}

/* ---- Compiling ---- */

/* A symbol that has a node is held for ever. */
static kbn_entail_node *node_of(kbn_entail *entail, kbn_symbol *symbol) {
    if (!symbol->role) {
        kbn_symbol_hold(symbol)->role = kbn_alloc(1, sizeof *symbol->role);
        kbn_budget_resize(&evaluator_of(entail)->budget, 0, sizeof *symbol->role);
        KBN_APPEND(entail->nodes, symbol->role);
    }
    return symbol->role;
}

static void add_leaf(kbn_entail *entail, kbn_rete_node *leaf) {
    const kbn_pattern_term *predicate = &leaf->clause->terms[1], *object = &leaf->clause->terms[2];
    kbn_symbol **constants = evaluator_of(entail)->constants;
    kbn_leaves *leaves =
        predicate->is_variable ? &entail->open_leaves : &node_of(entail, constants[predicate->index])->leaves;
    KBN_APPEND(*leaves, leaf);
    if (!predicate->is_variable && constants[predicate->index] != entail->type)
        return;
    if (object->is_variable || predicate->is_variable)
        entail->every_class = true;
    else
        node_of(entail, constants[object->index])->named = true;
}

/* A blank node of a file is never one of the stream, whatever their labels. */
static kbn_stream_term static_term(kbn_entail *entail, const kbn_rdf_graph *graph, kbn_rdf_id id) {
    kbn_stream_term term = kbn_stream_term_of(&graph->terms, id);
    kbn_buffer *label = &evaluator_of(entail)->text;
    if (term.kind != KBN_RDF_BLANK)
        return term;
    kbn_buffer_truncate(label, 0);
    kbn_buffer_printf(label, "static:%s", term.text);
    return (kbn_stream_term){.kind = KBN_RDF_BLANK, .text = label->data, .length = label->size};
}

static kbn_symbol *intern_static(kbn_entail *entail, const kbn_rdf_graph *graph, kbn_rdf_id id) {
    kbn_stream_term term = static_term(entail, graph, id);
    return kbn_symbols_intern(&evaluator_of(entail)->symbols, &term);
}

/* What a term of the schema has to do with the patterns. */
typedef struct {
    bool leads_as_property, named_class;
    uint32_t named_above; /* It counts the superclasses that a pattern names. */
} relevance;

static relevance *first_relevance(kbn_entail *entail, const kbn_rdf_graph *schema) {
    size_t count = schema->terms.lexicon.words.count;
    relevance *terms = kbn_alloc(count + 1, sizeof *terms);
    for (kbn_rdf_id id = 1; id <= count; id++) {
        kbn_stream_term term = static_term(entail, schema, id);
        const kbn_symbol *symbol = kbn_symbols_find(&evaluator_of(entail)->symbols, &term);
        const kbn_entail_node *node = symbol ? symbol->role : NULL;
        terms[id].leads_as_property = entail->open_leaves.count || (node && node->leaves.count);
        terms[id].named_class = node && node->named;
    }
    KBN_EACH (triple, schema->triples)
        if (triple->predicate == KBN_RDFS_SUBCLASS && terms[triple->object].named_class)
            terms[triple->subject].named_above++;
    return terms;
}

static bool leads_to_pattern(const kbn_entail *entail, const relevance *terms, kbn_inference inference) {
    if (inference.kind == KBN_INFER_ALSO || inference.kind == KBN_INFER_REVERSE)
        return terms[inference.other].leads_as_property;
    return entail->every_class || terms[inference.other].named_class || terms[inference.other].named_above;
}

/* Works back from the patterns, until no further inference leads to one. */
static void add_edges(kbn_entail *entail, const kbn_rdf_graph *schema, relevance *terms) {
    kbn_budget *budget = &evaluator_of(entail)->budget;
    KBN_ARRAY(kbn_inference) unused = {0};
    KBN_EACH (triple, schema->triples) {
        kbn_inference found[2];
        /* An inverse's second inference is also the first of the mirrored triple, which a closure has. */
        if (kbn_inferences_of(*triple, KBN_ENTAIL_BASIC, found))
            KBN_APPEND(unused, found[0]);
    }
    for (size_t before = SIZE_MAX; unused.count < before && kbn_budget_charge(budget, unused.count);) {
        before = unused.count;
        unused.count = 0;
        for (size_t i = 0; i < before && !budget->spent; i++) {
            kbn_inference inference = unused.items[i];
            if (!leads_to_pattern(entail, terms, inference)) {
                unused.items[unused.count++] = inference;
                continue;
            }
            terms[inference.property].leads_as_property = true;
            entail->every_class |= inference.property == KBN_RDF_TYPE;
            entail->infers_types |= inference.other == KBN_RDF_TYPE;
            kbn_entail_node *node = node_of(entail, intern_static(entail, schema, inference.property));
            edge added = {.kind = (int)inference.kind,
                          .other = intern_static(entail, schema, inference.other)};
            KBN_BUDGET_APPEND(budget, node->edges, added);
        }
    }
    free(unused.items);
}

typedef KBN_ARRAY(kbn_alias) alias_list;

/* Most classes of a large schema lead to one named class, and matter in no other way. Such a class is only
 * another name for that one. */
static void add_superclass(kbn_entail *entail, const kbn_rdf_graph *schema, kbn_triple link, bool only,
                           alias_list *aliases) {
    kbn_evaluator *evaluator = evaluator_of(entail);
    kbn_symbol *superclass = intern_static(entail, schema, link.object);
    kbn_stream_term class = kbn_stream_term_of(&schema->terms, link.subject);
    if (only && !entail->every_class && !entail->infers_types && class.kind == KBN_RDF_IRI &&
        !kbn_symbols_find(&evaluator->symbols, &class)) {
        KBN_APPEND(*aliases, (kbn_alias){.text = class.text, .length = class.length, .meaning = superclass});
    } else {
        kbn_entail_node *node = node_of(entail, intern_static(entail, schema, link.subject));
        KBN_BUDGET_APPEND(&evaluator->budget, node->superclasses, superclass);
    }
}

void kbn_entail_compile(kbn_entail *entail, kbn_rete *rete, const kbn_rdf_graph *schema) {
    kbn_stream_term type = kbn_stream_iri(KBN_RDF_NS "type");
    *entail = (kbn_entail){.rete = rete, .type = kbn_symbols_intern(&rete->evaluator->symbols, &type)};
    KBN_EACH (node, rete->nodes)
        if ((*node)->kind == KBN_CLAUSE_TRIPLE)
            add_leaf(entail, *node);
    if (!schema)
        return;
    KBN_AUTO_FREE relevance *terms = first_relevance(entail, schema);
    add_edges(entail, schema, terms);
    alias_list aliases = {0};
    KBN_EACH (triple, schema->triples)
        if (triple->predicate == KBN_RDFS_SUBCLASS && triple->subject != triple->object &&
            (entail->every_class || terms[triple->object].named_class) && !rete->evaluator->budget.spent)
            add_superclass(entail, schema, *triple, terms[triple->subject].named_above == 1, &aliases);
    entail->aliases = kbn_aliases_make(&rete->evaluator->budget, aliases.items, aliases.count);
    free(aliases.items);
}

void kbn_entail_free(kbn_entail *entail) {
    KBN_EACH (node, entail->nodes) {
        free((*node)->superclasses.items);
        free((*node)->leaves.items);
        free((*node)->edges.items);
        free(*node);
    }
    free(entail->nodes.items);
    free(entail->open_leaves.items);
    free(entail->pending.items);
    kbn_aliases_free(&entail->aliases);
}

/* ---- Running ---- */

void kbn_entail_prefetch(const kbn_entail *entail, const kbn_stream_triple *triple) {
    if (triple->predicate.length == entail->type->term.length && triple->object.kind == KBN_RDF_IRI)
        kbn_aliases_prefetch(&entail->aliases, triple->object.text, triple->object.length);
}

/* Returns NULL if the class leads to no pattern. */
static kbn_symbol *find_class(kbn_entail *entail, const kbn_stream_term *term) {
    kbn_symbol *class =
        term->kind == KBN_RDF_IRI ? kbn_aliases_find(&entail->aliases, term->text, term->length) : NULL;
    class = class ? class : kbn_symbols_find(&evaluator_of(entail)->symbols, term);
    return class && class->role ? class : NULL;
}

bool kbn_entail_admit(kbn_entail *entail, const kbn_stream_triple *triple, kbn_symbol *symbols[3]) {
    kbn_symbols *table = &evaluator_of(entail)->symbols;
    kbn_symbol *predicate = kbn_symbols_find(table, &triple->predicate), *object = NULL;
    if (!(predicate && predicate->role) && !entail->open_leaves.count)
        return false;
    if (predicate == entail->type && !entail->every_class && !(object = find_class(entail, &triple->object)))
        return false;
    symbols[1] = predicate ? kbn_symbol_hold(predicate) : kbn_symbols_intern(table, &triple->predicate);
    symbols[2] = object ? kbn_symbol_hold(object) : kbn_symbols_intern(table, &triple->object);
    symbols[0] = kbn_symbols_intern(table, &triple->subject);
    return true;
}

static void offer(kbn_entail *entail, const kbn_leaves *leaves, kbn_symbol *const triple[3],
                  kbn_triple_scope scope) {
    KBN_EACH (leaf, *leaves)
        if ((*leaf)->clause->graph == scope.graph)
            kbn_rete_offer(entail->rete, *leaf, triple, scope.span, scope.expires_ms);
}

static void dispatch(kbn_entail *entail, kbn_symbol *const triple[3], kbn_triple_scope scope) {
    if (triple[1]->role)
        offer(entail, &triple[1]->role->leaves, triple, scope);
    /* A blank property carries inferences, but its own triples are not RDF. */
    if (triple[1]->term.kind == KBN_RDF_IRI)
        offer(entail, &entail->open_leaves, triple, scope);
}

static void infer(kbn_entail *entail, kbn_symbol *subject, kbn_symbol *predicate, kbn_symbol *object,
                  bool classified) {
    kbn_budget *budget = &evaluator_of(entail)->budget;
    if (subject->term.kind == KBN_RDF_LITERAL || !kbn_budget_charge(budget, 1 + entail->pending.count / 16))
        return;
    KBN_EACH (known, entail->pending)
        if (known->terms[2] == object && known->terms[1] == predicate && known->terms[0] == subject)
            return;
    KBN_BUDGET_APPEND(budget, entail->pending,
                      (kbn_consequence){.terms = {subject, predicate, object}, .classified = classified});
}

static void add_consequences(kbn_entail *entail, kbn_consequence triple) {
    kbn_symbol *subject = triple.terms[0], *predicate = triple.terms[1], *object = triple.terms[2];
    if (predicate == entail->type && !triple.classified && object->role)
        KBN_EACH (superclass, object->role->superclasses)
            infer(entail, subject, predicate, *superclass, true);
    if (!predicate->role)
        return;
    KBN_EACH (next, predicate->role->edges) {
        if (next->kind == KBN_INFER_ALSO)
            infer(entail, subject, next->other, object, false);
        else if (next->kind == KBN_INFER_REVERSE)
            infer(entail, object, next->other, subject, false);
        else
            infer(entail, next->kind == KBN_INFER_SUBJECT_TYPE ? subject : object, entail->type, next->other,
                  false);
    }
}

void kbn_entail_take(kbn_entail *entail, kbn_symbol *const triple[3], kbn_triple_scope scope) {
    kbn_budget *budget = &evaluator_of(entail)->budget;
    entail->pending.count = 0;
    KBN_BUDGET_APPEND(budget, entail->pending,
                      (kbn_consequence){.terms = {triple[0], triple[1], triple[2]}, .classified = false});
    for (size_t i = 0; i < entail->pending.count && !budget->spent; i++) {
        dispatch(entail, entail->pending.items[i].terms, scope);
        add_consequences(entail, entail->pending.items[i]);
    }
}

/* ---- The background ---- */

static bool is_vocabulary(const kbn_stream_term *term) {
    return term->kind == KBN_RDF_IRI &&
           (kbn_text_starts_with(term->text, KBN_RDF_NS) || kbn_text_starts_with(term->text, KBN_RDFS_NS) ||
            kbn_text_starts_with(term->text, KBN_OWL_NS));
}

/* A schema would otherwise fill every window of ?s ?p ?o, so it goes only to patterns that ask for it. */
static void offer_schema(kbn_entail *entail, kbn_symbol *const triple[3]) {
    if (!triple[1]->role)
        return;
    KBN_EACH (leaf, triple[1]->role->leaves)
        if (!(*leaf)->clause->graph && (triple[1] != entail->type || !(*leaf)->clause->terms[2].is_variable))
            kbn_rete_offer(entail->rete, *leaf, triple, KBN_TIMELESS, KBN_FOR_EVER);
}

void kbn_entail_load(kbn_entail *entail, const kbn_rdf_graph *background) {
    kbn_evaluator *evaluator = evaluator_of(entail);
    for (size_t i = 0; i < background->triples.count && !evaluator->budget.spent; i++) {
        kbn_triple ids = background->triples.items[i];
        kbn_stream_term predicate = kbn_stream_term_of(&background->terms, ids.predicate);
        const kbn_symbol *known = kbn_symbols_find(&evaluator->symbols, &predicate);
        if (!entail->open_leaves.count && !(known && known->role && known->role->leaves.count))
            continue;
        kbn_symbol *triple[] = {intern_static(entail, background, ids.subject),
                                intern_static(entail, background, ids.predicate),
                                intern_static(entail, background, ids.object)};
        bool schema = ids.predicate == KBN_RDF_TYPE ? is_vocabulary(&triple[2]->term)
                                                    : ids.predicate < KBN_RDF_FIRST_FREE_ID;
        if (schema && evaluator->query->shape.timing != KBN_STREAM_ONCE)
            offer_schema(entail, triple);
        else
            dispatch(entail, triple,
                     (kbn_triple_scope){.graph = 0, .span = KBN_TIMELESS, .expires_ms = KBN_FOR_EVER});
        for (size_t k = 0; k < KBN_COUNT(triple); k++)
            kbn_symbol_release(&evaluator->symbols, triple[k]);
    }
}
