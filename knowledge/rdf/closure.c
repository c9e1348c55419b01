/* Forward chaining. Each triple is taken once, in order, and meets the inferences and triples before it.
 *
 * A chain is only ever extended by a step: a triple that did not itself come from that property's
 * transitivity. So a hierarchy costs its pairs times a class's parents, and not times its depth. */
#include "kbn/knowledge/rdf.h"

/* What a list holds. */
typedef enum { INFERENCES_ON, CHAINS_BY, TRIPLES_OF, ENDING_AT, STEPS_FROM, LIST_KINDS } list_kind;

typedef struct {
    uint32_t kind;
    kbn_rdf_id property, term;
} list_key;

typedef struct {
    uint32_t value, next; /* `next` counts from 1. */
} cell;

/* Most lists start here, where no hash is needed to find them. */
typedef struct {
    uint32_t heads[LIST_KINDS];
    kbn_rdf_id chained[LIST_KINDS - ENDING_AT]; /* The first property to have such a list at this term. */
} term_lists;

typedef struct {
    kbn_rdf_graph *graph;
    kbn_entailment level;
    KBN_ARRAY(kbn_inference) inferences;
    KBN_ARRAY(bool) is_step; /* There is one for each triple. */
    term_lists *by_term;
    kbn_lexicon keys; /* The keys of the other lists. */
    KBN_ARRAY(uint32_t) heads;
    KBN_ARRAY(cell) cells;
    struct {
        kbn_triple triple;
        bool step;
    } derived[KBN_TRIPLES_AHEAD]; /* These are not yet in the graph. */
    size_t derived_count, steps;
    bool counts_only, failed;
    kbn_error *err;
} reasoner;

size_t kbn_inferences_of(kbn_triple triple, kbn_entailment level, kbn_inference found[2]) {
    kbn_rdf_id subject = triple.subject, object = triple.object;
    switch (triple.predicate) {
    case KBN_RDFS_DOMAIN:
        found[0] = (kbn_inference){.kind = KBN_INFER_SUBJECT_TYPE, .property = subject, .other = object};
        return 1;
    case KBN_RDFS_RANGE:
        found[0] = (kbn_inference){.kind = KBN_INFER_OBJECT_TYPE, .property = subject, .other = object};
        return 1;
    case KBN_RDFS_SUBPROPERTY:
        found[0] = (kbn_inference){.kind = KBN_INFER_ALSO, .property = subject, .other = object};
        return 1;
    case KBN_OWL_INVERSE:
        found[0] = (kbn_inference){.kind = KBN_INFER_REVERSE, .property = subject, .other = object};
        found[1] = (kbn_inference){.kind = KBN_INFER_REVERSE, .property = object, .other = subject};
        return 2;
    case KBN_RDF_TYPE:
        found[0] = (kbn_inference){.kind = object == KBN_OWL_SYMMETRIC ? KBN_INFER_REVERSE : KBN_INFER_CHAIN,
                                   .property = subject,
                                   .other = subject};
        return object == KBN_OWL_SYMMETRIC || (object == KBN_OWL_TRANSITIVE && level == KBN_ENTAIL_FULL);
    default:
        return 0;
    }
}

/* Returns NULL if the list is one of those in `keys`. */
static uint32_t *head_by_term(reasoner *self, list_key key) {
    if (key.kind < ENDING_AT)
        return &self->by_term[key.property].heads[key.kind];
    term_lists *lists = &self->by_term[key.term];
    kbn_rdf_id *owner = &lists->chained[key.kind - ENDING_AT];
    if (!*owner)
        *owner = key.property;
    return *owner == key.property ? &lists->heads[key.kind] : NULL;
}

static void push(reasoner *self, list_key key, size_t value) {
    uint32_t *head = head_by_term(self, key);
    if (!head) {
        uint32_t list = kbn_lexicon_add(&self->keys, &key, sizeof key);
        if (list > self->heads.count)
            KBN_APPEND(self->heads, 0);
        head = &self->heads.items[list - 1];
    }
    KBN_APPEND(self->cells, (cell){.value = (uint32_t)value, .next = *head});
    *head = (uint32_t)self->cells.count;
}

/* Returns a position before the list's first value. Values that are pushed later are not visited. */
static cell open_list(reasoner *self, list_key key) {
    const uint32_t *head = head_by_term(self, key);
    if (head)
        return (cell){.next = *head};
    uint32_t list = kbn_lexicon_find(&self->keys, &key, sizeof key);
    return (cell){.next = list ? self->heads.items[list - 1] : 0};
}

static bool advance(reasoner *self, cell *at) {
    if (!at->next || self->failed)
        return false;
    if (++self->steps > KBN_MAX_INFERENCES)
        self->failed = !kbn_fail_as(self->err, KBN_FAULT_TOO_LARGE,
                                    "it takes more steps than the limit of %d", KBN_MAX_INFERENCES);
    *at = self->cells.items[at->next - 1];
    return true;
}

static void add_derived(reasoner *self) {
    for (size_t i = 0; i < self->derived_count && !self->failed; i++) {
        self->failed = !kbn_rdf_graph_add(self->graph, self->derived[i].triple, self->err);
        if (self->graph->triples.count > self->is_step.count)
            KBN_APPEND(self->is_step, self->derived[i].step);
    }
    self->derived_count = 0;
}

static void derive(reasoner *self, kbn_triple triple, bool step) {
    if (self->counts_only || kbn_rdf_kind_of(&self->graph->terms, triple.subject) == KBN_RDF_LITERAL)
        return;
    kbn_rdf_graph_prefetch(self->graph, triple);
    self->derived[self->derived_count].triple = triple;
    self->derived[self->derived_count].step = step;
    if (++self->derived_count == KBN_COUNT(self->derived))
        add_derived(self);
}

static void apply(reasoner *self, kbn_inference inference, kbn_triple triple) {
    kbn_rdf_id subject = triple.subject, object = triple.object, other = inference.other;
    switch (inference.kind) {
    case KBN_INFER_SUBJECT_TYPE:
        derive(self, (kbn_triple){subject, KBN_RDF_TYPE, other}, true);
        break;
    case KBN_INFER_OBJECT_TYPE:
        derive(self, (kbn_triple){object, KBN_RDF_TYPE, other}, true);
        break;
    case KBN_INFER_ALSO:
        derive(self, (kbn_triple){subject, other, object}, true);
        break;
    case KBN_INFER_REVERSE:
        derive(self, (kbn_triple){object, other, subject}, true);
        break;
    case KBN_INFER_CHAIN:
        push(self, (list_key){.kind = ENDING_AT, .property = triple.predicate, .term = object}, subject);
        for (cell end = open_list(self, (list_key){.kind = STEPS_FROM, .property = other, .term = object});
             advance(self, &end);)
            derive(self, (kbn_triple){subject, triple.predicate, end.value}, other != triple.predicate);
        break;
    }
}

static void add_step(reasoner *self, kbn_inference chain, kbn_triple step) {
    push(self, (list_key){.kind = STEPS_FROM, .property = step.predicate, .term = step.subject}, step.object);
    for (cell start =
             open_list(self, (list_key){.kind = ENDING_AT, .property = chain.property, .term = step.subject});
         advance(self, &start);)
        derive(self, (kbn_triple){start.value, chain.property, step.object}, chain.other != chain.property);
}

/* An inference that comes late catches up with the triples already taken. */
static void add_inference(reasoner *self, kbn_inference inference) {
    push(self, (list_key){.kind = INFERENCES_ON, .property = inference.property, .term = 0},
         self->inferences.count);
    if (inference.kind == KBN_INFER_CHAIN)
        push(self, (list_key){.kind = CHAINS_BY, .property = inference.other, .term = 0},
             self->inferences.count);
    KBN_APPEND(self->inferences, inference);
    for (cell at = open_list(self, (list_key){.kind = TRIPLES_OF, .property = inference.property, .term = 0});
         advance(self, &at);) {
        kbn_triple triple = self->graph->triples.items[at.value];
        apply(self, inference, triple);
        if (inference.kind == KBN_INFER_CHAIN && self->is_step.items[at.value])
            add_step(self, inference, triple);
    }
}

static void take(reasoner *self, size_t index) {
    kbn_triple triple = self->graph->triples.items[index];
    push(self, (list_key){.kind = TRIPLES_OF, .property = triple.predicate, .term = 0}, index);
    for (cell at =
             open_list(self, (list_key){.kind = INFERENCES_ON, .property = triple.predicate, .term = 0});
         advance(self, &at);)
        apply(self, self->inferences.items[at.value], triple);
    if (self->is_step.items[index])
        for (cell at =
                 open_list(self, (list_key){.kind = CHAINS_BY, .property = triple.predicate, .term = 0});
             advance(self, &at);)
            add_step(self, self->inferences.items[at.value], triple);
    kbn_inference found[2];
    for (size_t i = 0, count = kbn_inferences_of(triple, self->level, found); i < count; i++)
        add_inference(self, found[i]);
}

static void add_vocabulary(reasoner *self) {
    add_inference(
        self,
        (kbn_inference){.kind = KBN_INFER_CHAIN, .property = KBN_RDFS_SUBCLASS, .other = KBN_RDFS_SUBCLASS});
    add_inference(self, (kbn_inference){.kind = KBN_INFER_CHAIN,
                                        .property = KBN_RDFS_SUBPROPERTY,
                                        .other = KBN_RDFS_SUBPROPERTY});
    add_inference(
        self, (kbn_inference){.kind = KBN_INFER_CHAIN, .property = KBN_RDF_TYPE, .other = KBN_RDFS_SUBCLASS});
    add_inference(
        self,
        (kbn_inference){.kind = KBN_INFER_REVERSE, .property = KBN_OWL_INVERSE, .other = KBN_OWL_INVERSE});
    if (self->level != KBN_ENTAIL_FULL)
        return;
    add_inference(self, (kbn_inference){.kind = KBN_INFER_ALSO,
                                        .property = KBN_OWL_EQUIVALENT_CLASS,
                                        .other = KBN_RDFS_SUBCLASS});
    add_inference(self, (kbn_inference){.kind = KBN_INFER_REVERSE,
                                        .property = KBN_OWL_EQUIVALENT_CLASS,
                                        .other = KBN_OWL_EQUIVALENT_CLASS});
    add_inference(self, (kbn_inference){.kind = KBN_INFER_ALSO,
                                        .property = KBN_OWL_EQUIVALENT_PROPERTY,
                                        .other = KBN_RDFS_SUBPROPERTY});
    add_inference(self, (kbn_inference){.kind = KBN_INFER_REVERSE,
                                        .property = KBN_OWL_EQUIVALENT_PROPERTY,
                                        .other = KBN_OWL_EQUIVALENT_PROPERTY});
}

/* A blank property, as in [owl:inverseOf p], carries inferences, but its own triples are not RDF. */
static void drop_unnamed_predicates(kbn_rdf_graph *graph) {
    size_t kept = 0;
    KBN_EACH (triple, graph->triples)
        if (kbn_rdf_kind_of(&graph->terms, triple->predicate) == KBN_RDF_IRI)
            graph->triples.items[kept++] = *triple;
    if (kept < graph->triples.count)
        kbn_rdf_graph_truncate(graph, kept);
}

static bool reason(kbn_rdf_graph *graph, kbn_entailment level, bool counts_only, kbn_error *err) {
    reasoner self = {.graph = graph, .level = level, .counts_only = counts_only, .err = err};
    self.by_term = kbn_alloc(graph->terms.lexicon.words.count + 1, sizeof *self.by_term);
    while (self.is_step.count < graph->triples.count)
        KBN_APPEND(self.is_step, true);
    add_vocabulary(&self);
    for (size_t i = 0; i < self.is_step.count && !self.failed; i++) {
        take(&self, i);
        if (i + 1 == self.is_step.count)
            add_derived(&self);
    }
    free(self.inferences.items);
    free(self.is_step.items);
    free(self.by_term);
    free(self.heads.items);
    free(self.cells.items);
    kbn_lexicon_free(&self.keys);
    return !self.failed;
}

bool kbn_rdf_graph_close(kbn_rdf_graph *graph, kbn_entailment level, kbn_error *err) {
    /* To count the stated triples' steps is far quicker than to follow them, and they may be too many. */
    bool closed = reason(graph, level, true, err) && reason(graph, level, false, err);
    drop_unnamed_predicates(graph);
    return closed || kbn_fail_within(err, "the closure is too large");
}
