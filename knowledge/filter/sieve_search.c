/* The walk is breadth first, so that each node's memory can be asked for well before it is read. */
#include "filter/sieve_nodes.h"

enum { LOOKAHEAD = 4, LINES_AHEAD = 8 };

static void wait_for(kbn_sieve *sieve, const kbn_sieve_node *node) {
    if (!node)
        return;
    __builtin_prefetch(node);
    if (sieve->waiting.count == sieve->waiting.capacity)
        KBN_RESERVE(sieve->waiting, sieve->waiting.count + 1);
    sieve->waiting.items[sieve->waiting.count++] = node;
}

static void follow(kbn_sieve *sieve, const kbn_branch *branch, const kbn_variables *v) {
    kbn_key key = v->keys[branch->variable];
    if (branch->kind == KBN_GATE) {
        wait_for(sieve, key >= branch->least && key <= branch->most ? branch->child : NULL);
    } else if (branch->kind == KBN_BY_KEY) {
        wait_for(sieve, kbn_key_map_get(&branch->children, key));
    } else {
        struct kbn_marks family = v->families[branch->variable];
        for (uint32_t i = 0; i < family.count; i++)
            wait_for(sieve, kbn_key_map_get(&branch->children, v->marks.items[family.first + i]));
    }
}

static bool meets(const kbn_sieve_entry *entry, const kbn_key *keys) {
    /* Without branches, which would be guessed wrong half of the time. */
    unsigned met = 1;
    for (size_t i = 0; i < KBN_INLINE_BOUNDS; i++)
        met &= keys[entry->variables[i]] - entry->least[i] <= entry->span[i];
    return met;
}

static void look_further(kbn_sieve *sieve, const kbn_bounds *set, const kbn_key *keys) {
    for (size_t i = 0; i < set->count; i++)
        if (keys[set->of[i].variable] < set->of[i].least || keys[set->of[i].variable] > set->of[i].most)
            return;
    if (set->partial)
        KBN_APPEND(sieve->unsure, set->owner);
    else
        sieve->sure.items[sieve->sure.count++] = set->owner;
}

static void scan(kbn_sieve *sieve, const kbn_sieve_node *node, const kbn_key *keys) {
    size_t count = node->entries.count, found = sieve->sure.count;
    if (found + count >= sieve->sure.capacity)
        KBN_RESERVE(sieve->sure, found + count + 1);
    for (size_t i = 0; i < count; i++) {
        const kbn_sieve_entry *entry = &node->entries.items[i];
        bool met = meets(entry, keys);
        if (met & (entry->owner >= KBN_LOOK_FURTHER)) {
            sieve->sure.count = found;
            look_further(sieve, node->sets.items[i], keys);
            found = sieve->sure.count;
            continue;
        }
        sieve->sure.items[found] = entry->owner;
        found += met;
    }
    sieve->sure.count = found;
}

void kbn_sieve_search(kbn_sieve *sieve, const kbn_variables *variables) {
    sieve->waiting.count = sieve->sure.count = sieve->unsure.count = 0;
    wait_for(sieve, sieve->root);
    for (size_t at = 0; at < sieve->waiting.count; at++) {
        const kbn_sieve_node *node = sieve->waiting.items[at];
        for (size_t line = 0; line < KBN_MIN(node->entries.count, LINES_AHEAD); line++)
            __builtin_prefetch(&node->entries.items[line]);
        if (at + LOOKAHEAD < sieve->waiting.count)
            __builtin_prefetch(sieve->waiting.items[at + LOOKAHEAD]->branches.items);
        KBN_EACH (branch, node->branches)
            follow(sieve, branch, variables);
    }
    KBN_EACH (node, sieve->waiting)
        scan(sieve, *node, variables->keys);
}
