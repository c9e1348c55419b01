#include <assert.h>

#include "filter/predicate_nodes.h"

/* Going to a node costs as much as testing a dozen entries, so a branch must spare more than that. */
enum { NODE_SIZE = 48, LEAST_GAIN = 12, MOST_BRANCHES_TRIED = 64 };
/* So many gates, or so many entries of a range table, cost as much as one entry that is read. */
enum { GATES_PER_ENTRY = 3, ROW_BITS_PER_ENTRY = 32 };

static bool is_untested(const kbn_bounds *set, size_t index) {
    return !(set->tested >> index & 1);
}

/* Returns the directory that a bound would go in, with its key in `least`, or else a range branch. */
static kbn_predicate_branch branch_of(const kbn_bound *bound) {
    kbn_predicate_branch branch = {
        .kind = KBN_BY_RANGE, .variable = bound->family, .least = bound->least, .most = bound->most};
    if (bound->family != bound->variable) {
        branch.kind = KBN_BY_MARK;
        branch.least = bound->variable;
    } else if (bound->least == bound->most) {
        branch.kind = KBN_BY_KEY;
    }
    return branch;
}

/* Returns the first equality that the path has not tested, or NULL. */
static const kbn_bound *untested_equality(const kbn_bounds *set) {
    for (size_t i = 0; i < set->count; i++)
        if (is_untested(set, i) && set->of[i].least == set->of[i].most)
            return &set->of[i];
    return NULL;
}

/* Returns the index of the bound by which the set can go down the branch, or the set's count if there is
 * none. */
static size_t bound_for(const kbn_bounds *set, const kbn_predicate_branch *branch) {
    /* A range branch spares half of the messages, where an equality spares nearly all. */
    if (branch->kind == KBN_BY_RANGE && untested_equality(set))
        return set->count;
    for (size_t i = 0; i < set->count; i++) {
        kbn_predicate_branch inbound = branch_of(&set->of[i]);
        if (is_untested(set, i) && inbound.variable == branch->variable && inbound.kind == branch->kind &&
            (inbound.kind != KBN_BY_RANGE ||
             (inbound.least >= branch->least && inbound.most <= branch->most)))
            return i;
    }
    return set->count;
}

static kbn_predicate_entry entry_of(const kbn_bounds *set) {
    kbn_predicate_entry entry = {.owner = set->owner | (set->partial ? KBN_NEEDS_FULL_CHECK : 0)};
    for (size_t i = 0, used = 0; i < set->count; i++) {
        if (is_untested(set, i) && used == KBN_INLINE_BOUNDS) {
            entry.owner |= KBN_NEEDS_FULL_CHECK;
        } else if (is_untested(set, i)) {
            entry.variables[used] = set->of[i].variable;
            entry.least[used] = set->of[i].least;
            entry.span[used++] = set->of[i].most - set->of[i].least;
        }
    }
    return entry;
}

static kbn_predicate_node *node_below(kbn_predicate_node *parent, kbn_predicate_branch inbound) {
    kbn_predicate_node *node = kbn_alloc(1, sizeof *node);
    *node = (kbn_predicate_node){.split_at = NODE_SIZE, .parent = parent, .inbound = inbound};
    return node;
}

static kbn_predicate_node *go_down(kbn_predicate_node *node, kbn_predicate_branch *branch, kbn_bounds *set,
                                   size_t index) {
    if (branch->kind == KBN_BY_RANGE) {
        if (!branch->child)
            branch->child = node_below(node, *branch);
        return branch->child;
    }
    kbn_predicate_branch inbound = branch_of(&set->of[index]);
    set->tested |= UINT32_C(1) << index;
    kbn_predicate_node *child = kbn_key_map_get(&branch->children, inbound.least);
    if (!child) {
        child = node_below(node, inbound);
        kbn_key_map_add(&branch->children, inbound.least, child);
    }
    return child;
}

/* Most nodes stay small, so they grow in small steps. */
static void fit_room(kbn_predicate_node *node) {
    size_t capacity = node->sets.count + node->sets.count / 4 + 1;
    node->gates = kbn_realloc(node->gates, capacity, sizeof *node->gates);
    node->entries = kbn_realloc(node->entries, capacity, sizeof *node->entries);
    node->sets.items = kbn_realloc(node->sets.items, capacity, KBN_ITEM_SIZE(node->sets));
    node->sets.capacity = capacity;
}

static void move(kbn_predicate_node *node, size_t from, size_t to) {
    if (from == to)
        return;
    node->gates[to] = node->gates[from];
    node->entries[to] = node->entries[from];
    node->sets.items[to] = node->sets.items[from];
    node->sets.items[to]->position = (uint32_t)to;
}

static void drop_table(kbn_predicate_node *node) {
    free(node->table);
    node->table = NULL;
    node->visits = 0;
}

static void place(kbn_predicate_node *node, kbn_bounds *set) {
    if (node->sets.count == node->sets.capacity)
        fit_room(node);
    const kbn_bound *equality = untested_equality(set);
    kbn_predicate_gate gate = {0};
    size_t position = node->sets.count++;
    if (equality && equality->variable <= UINT16_MAX) {
        gate = (kbn_predicate_gate){.variable = (uint16_t)equality->variable,
                                    .tag = kbn_tag_of(equality->least)};
    } else {
        drop_table(node);
        move(node, node->ungated, position);
        position = node->ungated++;
    }
    set->node = node;
    set->position = (uint32_t)position;
    node->gates[position] = gate;
    node->entries[position] = entry_of(set);
    node->sets.items[position] = set;
}

/* Only sets from later positions move. */
static void take_out(kbn_predicate_node *node, size_t position) {
    if (position < node->ungated) {
        drop_table(node);
        move(node, --node->ungated, position);
        position = node->ungated;
    }
    move(node, --node->sets.count, position);
}

static int by_key(const void *left, const void *right) {
    return KBN_ORDER(*(const kbn_key *)left, *(const kbn_key *)right);
}

/* Returns how many entries' worth the branch would spare a message, if messages are spread as the filters
 * are. A range branch gets its pivot here: the median of the ends on its side. */
static double gain_of(const kbn_predicate_node *node, kbn_predicate_branch *branch, bool upper,
                      kbn_key *keys) {
    size_t count = 0;
    KBN_EACH (set, node->sets) {
        size_t index = bound_for(*set, branch);
        kbn_predicate_branch inbound = index < (*set)->count ? branch_of(&(*set)->of[index]) : *branch;
        kbn_key key = upper ? inbound.most : inbound.least;
        bool selective =
            branch->kind != KBN_BY_RANGE || (upper ? key < KBN_KEY_MOST_NUMBER : key > KBN_KEY_LEAST_NUMBER);
        if (index < (*set)->count && selective)
            keys[count++] = key;
    }
    kbn_sort(keys, count, sizeof *keys, by_key);
    if (count == 0)
        return 0;
    if (branch->kind == KBN_BY_RANGE) {
        if (upper)
            branch->most = keys[count / 2];
        else
            branch->least = keys[count / 2];
        return keys[0] == keys[count - 1] ? 0 : (double)count / 3 / ROW_BITS_PER_ENTRY;
    }
    double met = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && keys[end] == keys[first])
            end++;
        met += (double)(end - first) * (double)(end - first) / (double)count;
    }
    /* Half of the messages are taken to have none of these keys, so even one key that all share is a gain. */
    return ((double)count - met / 2) / GATES_PER_ENTRY;
}

/* A branch that a node might get, and how many of its sets could take it. */
typedef struct {
    kbn_predicate_branch_kind kind;
    uint32_t variable;
    size_t sets;
} candidate;

typedef KBN_ARRAY(candidate) candidates;

static int by_sets(const void *left, const void *right) {
    return KBN_ORDER(((const candidate *)right)->sets, ((const candidate *)left)->sets);
}

static void count_candidate(const kbn_bound *bound, kbn_key_map *known, candidates *found) {
    kbn_predicate_branch branch = branch_of(bound);
    uint64_t key = (uint64_t)branch.variable << 2 | branch.kind;
    candidate *own = kbn_key_map_get(known, key);
    if (!own) {
        assert(found->count < found->capacity); /* The map points into the array. */
        own = &found->items[found->count++];
        *own = (candidate){.kind = branch.kind, .variable = branch.variable};
        kbn_key_map_add(known, key, own);
    }
    own->sets++;
}

/* Lists them with the most sets first. */
static candidates find_candidates(const kbn_predicate_node *node) {
    candidates found = {0};
    kbn_key_map known = {0};
    size_t bounds = 0;
    KBN_EACH (set, node->sets)
        bounds += (*set)->count;
    KBN_RESERVE(found, bounds);
    KBN_EACH (set, node->sets) {
        bool is_gated = (*set)->position >= node->ungated;
        for (size_t i = 0; i < (*set)->count; i++)
            if (is_untested(*set, i) && (!is_gated || (*set)->of[i].least == (*set)->of[i].most))
                count_candidate(&(*set)->of[i], &known, &found);
    }
    free(known.slots);
    kbn_sort(found.items, found.count, sizeof *found.items, by_sets);
    return found;
}

static bool choose_branch(const kbn_predicate_node *node, kbn_predicate_branch *best) {
    KBN_AUTO_FREE kbn_key *keys = kbn_alloc(node->sets.count, sizeof *keys);
    candidates all = find_candidates(node);
    double most = LEAST_GAIN;
    size_t tried = 0;
    KBN_EACH (next, all) {
        bool is_range = next->kind == KBN_BY_RANGE;
        double at_best = (double)next->sets / (is_range ? 3 * ROW_BITS_PER_ENTRY : GATES_PER_ENTRY);
        if (at_best <= most || ++tried > MOST_BRANCHES_TRIED)
            continue;
        for (int side = 0; side <= is_range; side++) {
            kbn_predicate_branch branch = {
                .kind = next->kind, .variable = next->variable, .most = is_range ? UINT64_MAX : 0};
            double gain = gain_of(node, &branch, side, keys);
            if (gain > most) {
                *best = branch;
                most = gain;
            }
        }
    }
    free(all.items);
    return most > LEAST_GAIN;
}

static void split(kbn_predicate_node *node) {
    kbn_predicate_branch chosen = {0};
    size_t before = node->sets.count;
    while (choose_branch(node, &chosen)) {
        KBN_APPEND(node->branches, chosen);
        kbn_predicate_branch *branch = &node->branches.items[node->branches.count - 1];
        for (size_t i = node->sets.count; i--;) {
            kbn_bounds *set = node->sets.items[i];
            size_t index = bound_for(set, branch);
            if (index < set->count) {
                take_out(node, i);
                place(go_down(node, branch, set, index), set);
            }
        }
    }
    if (node->sets.count < before)
        fit_room(node);
    node->split_at = KBN_MAX(NODE_SIZE, node->sets.count + node->sets.count / 2 +
                                            (node->sets.count == before ? before / 2 : 0));
}

void kbn_predicate_index_add(kbn_predicate_index *predicates, kbn_bounds *set) {
    if (!predicates->root)
        predicates->root = node_below(NULL, (kbn_predicate_branch){0});
    kbn_predicate_node *node = predicates->root;
    for (size_t at = 0; at < node->branches.count;) {
        kbn_predicate_branch *branch = &node->branches.items[at++];
        size_t index = bound_for(set, branch);
        if (index < set->count) {
            node = go_down(node, branch, set, index);
            at = 0;
        }
    }
    place(node, set);
    if (node->sets.count >= node->split_at)
        split(node);
}

static void cut_off(kbn_predicate_node *parent, const kbn_predicate_node *child) {
    for (size_t i = 0; i < parent->branches.count; i++) {
        kbn_predicate_branch *branch = &parent->branches.items[i];
        if (branch->kind != child->inbound.kind || branch->variable != child->inbound.variable ||
            (branch->kind == KBN_BY_RANGE && branch->child != child))
            continue;
        if (branch->kind != KBN_BY_RANGE) {
            kbn_key_map_remove(&branch->children, child->inbound.least);
            if (branch->children.count)
                return;
            free(branch->children.slots);
        }
        KBN_REMOVE(parent->branches, i);
        return;
    }
}

void kbn_predicate_index_remove(kbn_predicate_index *predicates, const kbn_bounds *set) {
    kbn_predicate_node *node = set->node;
    assert(node->sets.items[set->position] == set);
    take_out(node, set->position);
    while (node && node->sets.count == 0 && node->branches.count == 0) {
        kbn_predicate_node *parent = node->parent;
        if (parent)
            cut_off(parent, node);
        else
            predicates->root = NULL;
        free(node->gates);
        free(node->entries);
        free(node->sets.items);
        free(node->branches.items);
        free(node);
        node = parent;
    }
}

void kbn_predicate_index_free(kbn_predicate_index *predicates) {
    assert(!predicates->root);
    free(predicates->queue.items);
    free(predicates->passed.items);
    free(predicates->words.items);
    free(predicates->matched.items);
    free(predicates->candidates.items);
}
