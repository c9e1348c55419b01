/* Turns clauses into bounds on numbered variables, and a message into those variables' keys. */
#include "kbn/knowledge/index.h"

#include <string.h>

#include "filter/predicate_index.h"

typedef struct {
    KBN_ARRAY(uint32_t) unused;
    uint32_t next;
} numbering;

/* A field, a text that a field is compared with, or a mark: that a field names a term, or one of its kind. */
typedef struct symbol symbol;
struct symbol {
    uint32_t number, uses;
    /* Only a field has these. */
    kbn_key_map texts; /* They are keyed by hash. */
    kbn_key_map marks; /* They are keyed by term and test. */
    /* A text or a field has these. */
    symbol *same_hash;
    size_t length;
    char name[];
};

typedef struct {
    const kbn_filter *filter; /* It is NULL if the number is unused. */
    kbn_bounds *sets;
} member;

/* A text of the message, whose key is yet to be found. */
typedef struct {
    const symbol *field;
    const char *text;
    size_t length;
    uint32_t hash;
} lookup;

struct kbn_index {
    const kbn_ontology *ontology;
    kbn_predicate_index predicates;
    kbn_key_map fields;
    numbering filter_numbers, variable_numbers, text_numbers;
    KBN_ARRAY(member) members;
    kbn_message_keys variables;
    size_t variable_room;
    KBN_ARRAY(uint32_t) touched;
    KBN_ARRAY(lookup) lookups;
    KBN_ARRAY(uint64_t) found,
        found_words; /* There is a bit for each filter, and one for each word of those. */
    kbn_filter_numbers matches;
};

static uint32_t take_number(numbering *n) {
    return n->unused.count ? n->unused.items[--n->unused.count] : n->next++;
}

static uint32_t take_variable(kbn_index *index) {
    uint32_t number = take_number(&index->variable_numbers);
    kbn_message_keys *v = &index->variables;
    if (number >= index->variable_room) {
        /* All are 0 between messages, so nothing need be carried over. */
        index->variable_room = 2 * (size_t)number + 16;
        free(v->keys);
        free(v->families);
        v->keys = kbn_alloc(index->variable_room, sizeof *v->keys);
        v->families = kbn_alloc(index->variable_room, sizeof *v->families);
    }
    return number;
}

kbn_index *kbn_index_new(const kbn_ontology *ontology) {
    kbn_index *index = kbn_alloc(1, sizeof *index);
    index->ontology = ontology;
    take_variable(index);
    return index;
}

static symbol *find_named(const kbn_key_map *map, const char *name, size_t length, uint64_t key) {
    symbol *s = kbn_key_map_get(map, key);
    while (s && (s->length != length || memcmp(s->name, name, length) != 0))
        s = s->same_hash;
    return s;
}

/* Finds or adds a symbol, and counts a use of it. A new symbol has no number yet. */
static symbol *use(kbn_key_map *map, uint64_t key, const char *name, size_t length) {
    symbol *s = find_named(map, name, length, key);
    if (!s) {
        symbol *first = kbn_key_map_get(map, key);
        s = kbn_alloc(1, sizeof *s + length);
        *s = (symbol){.same_hash = first, .length = length};
        memcpy(s->name, name, length);
        if (first)
            kbn_key_map_remove(map, key);
        kbn_key_map_add(map, key, s);
    }
    s->uses++;
    return s;
}

static void release(kbn_key_map *map, uint64_t key, symbol *gone, numbering *numbers) {
    if (--gone->uses)
        return;
    symbol *first = kbn_key_map_get(map, key);
    for (symbol *s = first; s; s = s->same_hash)
        if (s->same_hash == gone)
            s->same_hash = gone->same_hash;
    if (first == gone)
        first = gone->same_hash;
    kbn_key_map_remove(map, key);
    if (first)
        kbn_key_map_add(map, key, first);
    KBN_APPEND(numbers->unused, gone->number);
    free(gone->texts.slots);
    free(gone->marks.slots);
    free(gone);
}

static uint64_t mark_key(kbn_atom_kind kind, uint64_t term) {
    return term << 1 | (kind == KBN_ATOM_IS_A);
}

static kbn_bound bound_of(kbn_index *index, const kbn_filter *filter, const kbn_atom *atom) {
    symbol *field = use(&index->fields, atom->field->text.hash, kbn_filter_text(filter, atom->field),
                        atom->field->text.length);
    if (field->uses == 1)
        field->number = take_variable(index);
    if (atom->kind == KBN_ATOM_RANGE)
        return (kbn_bound){
            .variable = field->number, .family = field->number, .least = atom->least, .most = atom->most};
    if (atom->kind == KBN_ATOM_TEXT) {
        symbol *text = use(&field->texts, atom->node->text.hash, kbn_filter_text(filter, atom->node),
                           atom->node->text.length);
        if (text->uses == 1)
            text->number = take_number(&index->text_numbers);
        return (kbn_bound){.variable = field->number,
                           .family = field->number,
                           .least = KBN_KEY_TEXT + 1 + text->number,
                           .most = KBN_KEY_TEXT + 1 + text->number};
    }
    symbol *mark = use(&field->marks, mark_key(atom->kind, atom->least), "", 0);
    if (mark->uses == 1)
        mark->number = take_variable(index);
    return (kbn_bound){.variable = mark->number, .family = field->number, .least = 1, .most = 1};
}

static symbol *find_node(const kbn_key_map *map, const kbn_filter *filter, const kbn_filter_node *node) {
    return find_named(map, kbn_filter_text(filter, node), node->text.length, node->text.hash);
}

static void release_atom(kbn_index *index, const kbn_filter *filter, const kbn_atom *atom) {
    symbol *field = atom->field ? find_node(&index->fields, filter, atom->field) : NULL;
    if (!field)
        return;
    bool is_text = atom->kind == KBN_ATOM_TEXT;
    uint64_t key = is_text ? atom->node->text.hash : mark_key(atom->kind, atom->least);
    symbol *detail =
        is_text ? find_node(&field->texts, filter, atom->node) : kbn_key_map_get(&field->marks, key);
    if (detail && atom->kind != KBN_ATOM_RANGE)
        release(is_text ? &field->texts : &field->marks, key, detail,
                is_text ? &index->text_numbers : &index->variable_numbers);
    release(&index->fields, atom->field->text.hash, field, &index->variable_numbers);
}

/* The narrowest bound comes first, as only the first few are tested inline. */
static int by_span(const void *left, const void *right) {
    const kbn_bound *a = left, *b = right;
    return KBN_ORDER(a->most - a->least, b->most - b->least);
}

uint32_t kbn_index_add(kbn_index *index, const kbn_filter *filter) {
    uint32_t number = take_number(&index->filter_numbers);
    if (number == index->members.count) {
        KBN_APPEND(index->members, (member){0});
        if (number % 64 == 0)
            KBN_APPEND(index->found, 0);
        if (number % (64 * 64) == 0)
            KBN_APPEND(index->found_words, 0);
    }
    member *own = &index->members.items[number];
    *own = (member){.filter = filter};
    KBN_AUTO(kbn_clauses_free) kbn_clauses clauses = kbn_clauses_of(filter, true);
    KBN_EACH (clause, clauses) {
        kbn_bounds *set = kbn_alloc(1, sizeof *set + clause->atoms.count * sizeof *set->of);
        *set = (kbn_bounds){.owner = number, .partial = clause->lossy, .next = own->sets};
        KBN_EACH (atom, clause->atoms) {
            set->partial |= !atom->field;
            if (atom->field)
                set->of[set->count++] = bound_of(index, filter, atom);
        }
        kbn_sort(set->of, set->count, sizeof *set->of, by_span);
        own->sets = set;
        kbn_predicate_index_add(&index->predicates, set);
    }
    return number;
}

void kbn_index_remove(kbn_index *index, uint32_t number) {
    member *own = &index->members.items[number];
    for (kbn_bounds *set = own->sets, *next; set; set = next) {
        next = set->next;
        kbn_predicate_index_remove(&index->predicates, set);
        free(set);
    }
    KBN_AUTO(kbn_clauses_free) kbn_clauses clauses = kbn_clauses_of(own->filter, true);
    KBN_EACH (clause, clauses)
        KBN_EACH (atom, clause->atoms)
            release_atom(index, own->filter, atom);
    *own = (member){0};
    KBN_APPEND(index->filter_numbers.unused, number);
}

void kbn_index_free(kbn_index *index) {
    if (!index)
        return;
    for (uint32_t number = 0; number < index->members.count; number++)
        if (index->members.items[number].filter)
            kbn_index_remove(index, number);
    kbn_predicate_index_free(&index->predicates);
    void *owned[] = {index->fields.slots,
                     index->filter_numbers.unused.items,
                     index->variable_numbers.unused.items,
                     index->text_numbers.unused.items,
                     index->members.items,
                     index->variables.keys,
                     index->variables.families,
                     index->variables.marks.items,
                     index->touched.items,
                     index->lookups.items,
                     index->found.items,
                     index->found_words.items,
                     index->matches.items};
    for (size_t i = 0; i < KBN_COUNT(owned); i++)
        free(owned[i]);
    free(index);
}

static void set_mark(kbn_message_keys *v, const symbol *field, kbn_atom_kind kind, kbn_term term) {
    const symbol *mark = kbn_key_map_get(&field->marks, mark_key(kind, term));
    if (mark) {
        v->keys[mark->number] = 1;
        KBN_APPEND(v->marks, mark->number);
        v->families[field->number].count++;
    }
}

static void set_marks(kbn_index *index, const symbol *field, const char *text, size_t length) {
    kbn_term term = kbn_ontology_find(index->ontology, text, length);
    if (!term)
        return;
    index->variables.families[field->number].first = (uint32_t)index->variables.marks.count;
    set_mark(&index->variables, field, KBN_ATOM_IS, term);
    kbn_terms kinds = kbn_ontology_kinds(index->ontology, term);
    for (size_t i = 0; i < kinds.count; i++)
        set_mark(&index->variables, field, KBN_ATOM_IS_A, kinds.items[i]);
}

static void take_text(kbn_index *index, const symbol *field, const char *text, size_t length) {
    if (field->marks.count)
        set_marks(index, field, text, length);
    if (!field->texts.count)
        return;
    uint32_t hash = kbn_field_hash(text, length);
    __builtin_prefetch(&field->texts.slots[kbn_key_map_home(&field->texts, hash)]);
    KBN_APPEND(index->lookups, (lookup){.field = field, .text = text, .length = length, .hash = hash});
}

/* Each look-up misses the cache twice. In rounds, the misses of all texts overlap. */
static void look_up_texts(kbn_index *index) {
    KBN_EACH (wanted, index->lookups)
        __builtin_prefetch(kbn_key_map_get(&wanted->field->texts, wanted->hash));
    KBN_EACH (wanted, index->lookups) {
        const symbol *known = find_named(&wanted->field->texts, wanted->text, wanted->length, wanted->hash);
        if (known)
            index->variables.keys[wanted->field->number] = KBN_KEY_TEXT + 1 + known->number;
    }
    index->lookups.count = 0;
}

static void set_variables(kbn_index *index, const kbn_content *message) {
    const char *texts = message->texts.data;
    KBN_EACH (given, message->fields) {
        const symbol *field =
            find_named(&index->fields, texts + given->name.start, given->name.length, given->hash);
        const kbn_datum *d = &given->datum;
        if (!field || d->type == KBN_DATUM_MISSING)
            continue;
        KBN_APPEND(index->touched, field->number);
        kbn_key key = KBN_KEY_OTHER;
        if (d->type == KBN_DATUM_NUMBER)
            key = kbn_key_of_number(d->number);
        else if (d->type == KBN_DATUM_TEXT)
            key = KBN_KEY_TEXT;
        else if (d->type == KBN_DATUM_TRUTH)
            key = d->number > 0 ? KBN_KEY_TRUE : KBN_KEY_FALSE;
        index->variables.keys[field->number] = key;
        if (d->type == KBN_DATUM_TEXT)
            take_text(index, field, texts + d->content.start, d->content.length);
    }
    look_up_texts(index);
}

static void clear_variables(kbn_index *index) {
    kbn_message_keys *v = &index->variables;
    KBN_EACH (field, index->touched)
        v->keys[*field] = v->families[*field].count = 0;
    KBN_EACH (mark, v->marks)
        v->keys[*mark] = 0;
    index->touched.count = v->marks.count = 0;
}

static void note_found(kbn_index *index, uint32_t number) {
    index->found.items[number / 64] |= UINT64_C(1) << number % 64;
    index->found_words.items[number / 64 / 64] |= UINT64_C(1) << number / 64 % 64;
}

static void list_found(kbn_index *index) {
    kbn_filter_numbers *matches = &index->matches;
    KBN_RESERVE(*matches, index->predicates.matched.count + index->predicates.candidates.count);
    matches->count = 0;
    for (uint32_t group = 0; group < index->found_words.count; group++) {
        for (uint64_t *words = &index->found_words.items[group]; *words; *words &= *words - 1) {
            uint32_t word = group * 64 + (uint32_t)__builtin_ctzll(*words);
            for (uint64_t *bits = &index->found.items[word]; *bits; *bits &= *bits - 1)
                matches->items[matches->count++] = word * 64 + (uint32_t)__builtin_ctzll(*bits);
        }
    }
}

const kbn_filter_numbers *kbn_index_match(kbn_index *index, kbn_content *message) {
    set_variables(index, message);
    kbn_predicate_index_search(&index->predicates, &index->variables);
    clear_variables(index);
    KBN_EACH (number, index->predicates.matched)
        note_found(index, *number);
    KBN_EACH (number, index->predicates.candidates)
        if (kbn_filter_matches(index->members.items[*number].filter, message))
            note_found(index, *number);
    list_found(index);
    return &index->matches;
}
