/* The walk is breadth first, so that each node's memory can be asked for well before it is read. */
#include "filter/range_table.h"

enum {
    LOOKAHEAD = 4,
    ENTRIES_AHEAD = 16,
    GATES_AT_ONCE = 256,
    LINE_BYTES = 64,
    MOST_BYTES_AHEAD = 16 * LINE_BYTES
};

/* To make a range table costs about as much as to read its entries that many times. */
enum { VISITS_FOR_TABLE = 100, LEAST_FOR_TABLE = 64 };

static inline void prefetch(const void *start, size_t size) {
    size = KBN_MIN(size, (size_t)MOST_BYTES_AHEAD);
    for (size_t offset = 0; offset < size; offset += LINE_BYTES)
        __builtin_prefetch((const char *)start + offset);
    if (size)
        __builtin_prefetch((const char *)start + size - 1);
}

static void enqueue(kbn_predicate_index *predicates, kbn_predicate_node *node) {
    if (!node)
        return;
    prefetch(node, offsetof(kbn_predicate_node, split_at));
    if (predicates->queue.count == predicates->queue.capacity)
        KBN_RESERVE(predicates->queue, predicates->queue.count + 1);
    predicates->queue.items[predicates->queue.count++] = node;
}

static void follow(kbn_predicate_index *predicates, const kbn_predicate_branch *branch,
                   const kbn_message_keys *v) {
    kbn_key key = v->keys[branch->variable];
    if (branch->kind == KBN_BY_RANGE) {
        enqueue(predicates, key >= branch->least && key <= branch->most ? branch->child : NULL);
    } else if (branch->kind == KBN_BY_KEY) {
        enqueue(predicates, kbn_key_map_get(&branch->children, key));
    } else {
        struct kbn_marks family = v->families[branch->variable];
        for (uint32_t i = 0; i < family.count; i++)
            enqueue(predicates, kbn_key_map_get(&branch->children, v->marks.items[family.first + i]));
    }
}

static unsigned meets_bound(const kbn_predicate_entry *entry, size_t i, const kbn_key *keys) {
    return keys[entry->variables[i]] - entry->least[i] <= entry->span[i];
}

static void check_in_full(kbn_predicate_index *predicates, const kbn_bounds *set, const kbn_key *keys) {
    for (size_t i = 0; i < set->count; i++)
        if (keys[set->of[i].variable] < set->of[i].least || keys[set->of[i].variable] > set->of[i].most)
            return;
    if (set->partial)
        KBN_APPEND(predicates->candidates, set->owner);
    else
        predicates->matched.items[predicates->matched.count++] = set->owner;
}

static void test_passed(kbn_predicate_index *predicates, const kbn_key *keys) {
    _Static_assert(KBN_INLINE_BOUNDS == 3, "each inline bound is tested below");
    const struct kbn_entry_place *passed = predicates->passed.items;
    size_t count = predicates->passed.count, found = 0;
    uint32_t *matched = KBN_RESERVE(predicates->matched, count + 1);
    for (size_t i = 0; i < count; i++) {
        const kbn_predicate_entry *ahead = passed[KBN_MIN(i + ENTRIES_AHEAD, count - 1)].entry;
        __builtin_prefetch(ahead);
        __builtin_prefetch(&ahead->owner);
        const kbn_predicate_entry *entry = passed[i].entry;
        /* A branch on this would be mispredicted half of the time. */
        unsigned met =
            meets_bound(entry, 0, keys) & meets_bound(entry, 1, keys) & meets_bound(entry, 2, keys);
        if (met & entry->owner / KBN_NEEDS_FULL_CHECK) {
            predicates->matched.count = found;
            check_in_full(predicates, *passed[i].set, keys);
            found = predicates->matched.count;
            continue;
        }
        matched[found] = entry->owner;
        found += met;
    }
    predicates->matched.count = found;
}

static struct kbn_entry_place place_in(const kbn_predicate_node *node, size_t position) {
    return (struct kbn_entry_place){.entry = &node->entries[position], .set = &node->sets.items[position]};
}

/* This and the next append to `passed`, which must have room for all of the node's entries. */
static void pass_gated(kbn_predicate_index *predicates, const kbn_predicate_node *node, const kbn_key *keys) {
    const kbn_predicate_gate *gates = node->gates;
    uint32_t open[GATES_AT_ONCE];
    for (size_t next = node->ungated; next < node->sets.count;) {
        size_t count = 0;
        for (size_t end = KBN_MIN(next + GATES_AT_ONCE, node->sets.count); next < end; next++) {
            open[count] = (uint32_t)next;
            count += kbn_tag_of(keys[gates[next].variable]) == gates[next].tag;
        }
        for (size_t i = 0; i < count; i++)
            predicates->passed.items[predicates->passed.count++] = place_in(node, open[i]);
    }
}

static void pass_ungated(kbn_predicate_index *predicates, kbn_predicate_node *node, const kbn_key *keys) {
    struct kbn_entry_place *passed = predicates->passed.items;
    size_t count = predicates->passed.count;
    if (!node->table && node->ungated >= LEAST_FOR_TABLE && ++node->visits >= VISITS_FOR_TABLE)
        node->table = kbn_range_table_new(node->entries, node->ungated);
    if (node->table) {
        size_t word_count = (node->ungated + 63) / 64;
        uint64_t *words = KBN_RESERVE(predicates->words, word_count);
        kbn_range_table_find(node->table, keys, words);
        for (size_t word = 0; word < word_count; word++)
            for (uint64_t bits = words[word]; bits; bits &= bits - 1)
                passed[count++] = place_in(node, 64 * word + (size_t)__builtin_ctzll(bits));
    } else {
        for (size_t position = 0; position < node->ungated; position++)
            passed[count++] = place_in(node, position);
    }
    predicates->passed.count = count;
}

/* Queues all nodes that the message reaches, and returns how many entries they have. */
static size_t walk(kbn_predicate_index *predicates, const kbn_message_keys *variables) {
    size_t entries = 0;
    enqueue(predicates, predicates->root);
    for (size_t at = 0; at < predicates->queue.count; at++) {
        const kbn_predicate_node *node = predicates->queue.items[at];
        entries += node->sets.count;
        if (node->sets.count > node->ungated)
            prefetch(node->gates + node->ungated, (node->sets.count - node->ungated) * sizeof *node->gates);
        if (node->table)
            __builtin_prefetch(node->table);
        if (at + LOOKAHEAD < predicates->queue.count)
            __builtin_prefetch(predicates->queue.items[at + LOOKAHEAD]->branches.items);
        KBN_EACH (branch, node->branches)
            follow(predicates, branch, variables);
    }
    return entries;
}

void kbn_predicate_index_search(kbn_predicate_index *predicates, const kbn_message_keys *variables) {
    predicates->queue.count = predicates->passed.count = 0;
    predicates->matched.count = predicates->candidates.count = 0;
    size_t entries = walk(predicates, variables);
    KBN_RESERVE(predicates->passed, entries);
    KBN_EACH (node, predicates->queue) {
        pass_gated(predicates, *node, variables->keys);
        pass_ungated(predicates, *node, variables->keys);
    }
    test_passed(predicates, variables->keys);
}
