/* The walk is breadth first, so that each node's memory can be asked for well before it is read. */
#include "filter/predicate_nodes.h"

enum { LOOKAHEAD = 4, LINES_AHEAD = 8 };

static void enqueue(kbn_predicate_index *predicates, const kbn_predicate_node *node) {
    if (!node)
        return;
    __builtin_prefetch(node);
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

static bool meets(const kbn_predicate_entry *entry, const kbn_key *keys) {
    /* This has no branches, which would be mispredicted half of the time. */
    unsigned met = 1;
    for (size_t i = 0; i < KBN_INLINE_BOUNDS; i++)
        met &= keys[entry->variables[i]] - entry->least[i] <= entry->span[i];
    return met;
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

static void scan(kbn_predicate_index *predicates, const kbn_predicate_node *node, const kbn_key *keys) {
    size_t count = node->entries.count, found = predicates->matched.count;
    if (found + count >= predicates->matched.capacity)
        KBN_RESERVE(predicates->matched, found + count + 1);
    for (size_t i = 0; i < count; i++) {
        const kbn_predicate_entry *entry = &node->entries.items[i];
        bool met = meets(entry, keys);
        if (met & (entry->owner >= KBN_NEEDS_FULL_CHECK)) {
            predicates->matched.count = found;
            check_in_full(predicates, node->sets.items[i], keys);
            found = predicates->matched.count;
            continue;
        }
        predicates->matched.items[found] = entry->owner;
        found += met;
    }
    predicates->matched.count = found;
}

void kbn_predicate_index_search(kbn_predicate_index *predicates, const kbn_message_keys *variables) {
    predicates->queue.count = predicates->matched.count = predicates->candidates.count = 0;
    enqueue(predicates, predicates->root);
    for (size_t at = 0; at < predicates->queue.count; at++) {
        const kbn_predicate_node *node = predicates->queue.items[at];
        for (size_t line = 0; line < KBN_MIN(node->entries.count, LINES_AHEAD); line++)
            __builtin_prefetch(&node->entries.items[line]);
        if (at + LOOKAHEAD < predicates->queue.count)
            __builtin_prefetch(predicates->queue.items[at + LOOKAHEAD]->branches.items);
        KBN_EACH (branch, node->branches)
            follow(predicates, branch, variables);
    }
    KBN_EACH (node, predicates->queue)
        scan(predicates, *node, variables->keys);
}
