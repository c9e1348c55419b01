#include "filter/sieve_nodes.h"

/* Going to a node costs as much as testing a dozen entries, so a branch must spare more than that. */
enum { NODE_SIZE = 48, LEAST_GAIN = 12, MOST_BRANCHES_TRIED = 64 };

static bool is_open(const kbn_bounds *set, size_t index) {
    return !(set->settled >> index & 1);
}

/* The directory that a bound would go in, with its key in `least`; or a gate if there is none. */
static kbn_branch way_of(const kbn_bound *bound) {
    bool mark = bound->family != bound->variable;
    return (kbn_branch){mark                          ? KBN_BY_MARK
                        : bound->least == bound->most ? KBN_BY_KEY
                                                      : KBN_GATE,
                        bound->family, .least = mark ? bound->variable : bound->least, .most = bound->most};
}

/* The index of the bound by which the set can go down the branch, or its count. */
static size_t bound_for(const kbn_bounds *set, const kbn_branch *branch) {
    for (size_t i = 0; i < set->count; i++) {
        kbn_branch way = way_of(&set->of[i]);
        if (is_open(set, i) && way.variable == branch->variable && way.kind == branch->kind &&
            (way.kind != KBN_GATE || (way.least >= branch->least && way.most <= branch->most)))
            return i;
    }
    return set->count;
}

static kbn_sieve_entry entry_of(const kbn_bounds *set) {
    kbn_sieve_entry entry = {.owner = set->owner | (set->partial ? KBN_LOOK_FURTHER : 0)};
    for (size_t i = 0, used = 0; i < set->count; i++) {
        if (is_open(set, i) && used == KBN_INLINE_BOUNDS) {
            entry.owner |= KBN_LOOK_FURTHER;
        } else if (is_open(set, i)) {
            entry.variables[used] = set->of[i].variable;
            entry.least[used] = set->of[i].least;
            entry.span[used++] = set->of[i].most - set->of[i].least;
        }
    }
    return entry;
}

static kbn_sieve_node *node_below(kbn_sieve_node *parent, kbn_branch way) {
    kbn_sieve_node *node = kbn_alloc(1, sizeof *node);
    *node = (kbn_sieve_node){.split_at = NODE_SIZE, .parent = parent, .way = way};
    return node;
}

static kbn_sieve_node *go_down(kbn_sieve_node *node, kbn_branch *branch, kbn_bounds *set, size_t index) {
    if (branch->kind == KBN_GATE)
        return branch->child = branch->child ? branch->child : node_below(node, *branch);
    kbn_branch way = way_of(&set->of[index]);
    set->settled |= UINT32_C(1) << index;
    kbn_sieve_node *child = kbn_key_map_get(&branch->children, way.least);
    if (!child)
        kbn_key_map_add(&branch->children, way.least, child = node_below(node, way));
    return child;
}

static void place(kbn_sieve_node *node, kbn_bounds *set) {
    /* Most nodes stay small, so they grow in small steps. */
    if (node->entries.count == node->entries.capacity) {
        node->entries.capacity = node->sets.capacity = node->entries.count + node->entries.count / 4 + 1;
        node->entries.items =
            kbn_realloc(node->entries.items, node->entries.capacity, KBN_ITEM_SIZE(node->entries));
        node->sets.items = kbn_realloc(node->sets.items, node->sets.capacity, KBN_ITEM_SIZE(node->sets));
    }
    set->node = node;
    set->position = (uint32_t)node->sets.count;
    KBN_APPEND(node->entries, entry_of(set));
    KBN_APPEND(node->sets, set);
}

static void take_out(kbn_sieve_node *node, size_t position) {
    node->entries.items[position] = node->entries.items[--node->entries.count];
    node->sets.items[position] = node->sets.items[--node->sets.count];
    node->sets.items[position]->position = (uint32_t)position;
}

static int by_key(const void *left, const void *right) {
    return KBN_ORDER(*(const kbn_key *)left, *(const kbn_key *)right);
}

/* How many tests the branch would spare a message, if messages are spread as the filters are. A gate gets
 * its pivot here: the median of the ends on its side. */
static double gain_of(const kbn_sieve_node *node, kbn_branch *branch, bool upper, kbn_key *keys) {
    size_t count = 0;
    KBN_EACH (set, node->sets) {
        size_t index = bound_for(*set, branch);
        kbn_branch way = index < (*set)->count ? way_of(&(*set)->of[index]) : *branch;
        kbn_key key = upper ? way.most : way.least;
        bool telling =
            branch->kind != KBN_GATE || (upper ? key < KBN_KEY_MOST_NUMBER : key > KBN_KEY_LEAST_NUMBER);
        if (index < (*set)->count && telling)
            keys[count++] = key;
    }
    kbn_sort(keys, count, sizeof *keys, by_key);
    if (count == 0)
        return 0;
    if (branch->kind == KBN_GATE) {
        *(upper ? &branch->most : &branch->least) = keys[count / 2];
        return keys[0] == keys[count - 1] ? 0 : (double)count / 3;
    }
    double met = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && keys[end] == keys[first])
            end++;
        met += (double)(end - first) * (double)(end - first) / (double)count;
    }
    return (double)count - met;
}

static bool choose_branch(const kbn_sieve_node *node, kbn_branch *best) {
    KBN_AUTO_FREE kbn_key *keys = kbn_alloc(node->sets.count, sizeof *keys);
    kbn_branch tried[MOST_BRANCHES_TRIED];
    size_t count = 0;
    double most = LEAST_GAIN;
    KBN_EACH (set, node->sets) {
        for (size_t i = 0; i < (*set)->count && count < KBN_COUNT(tried); i++) {
            kbn_branch way = way_of(&(*set)->of[i]);
            bool known = !is_open(*set, i);
            for (size_t t = 0; t < count && !known; t++)
                known = tried[t].kind == way.kind && tried[t].variable == way.variable;
            for (int side = 0; !known && side <= (way.kind == KBN_GATE); side++) {
                kbn_branch branch = {way.kind, way.variable, .most = way.kind == KBN_GATE ? UINT64_MAX : 0};
                double gain = gain_of(node, &branch, side, keys);
                *best = gain > most ? branch : *best;
                most = KBN_MAX(most, gain);
            }
            if (!known)
                tried[count++] = way;
        }
    }
    return most > LEAST_GAIN;
}

static void split(kbn_sieve_node *node) {
    kbn_branch chosen = {0};
    size_t before = node->sets.count;
    if (choose_branch(node, &chosen)) {
        KBN_APPEND(node->branches, chosen);
        kbn_branch *branch = &node->branches.items[node->branches.count - 1];
        for (size_t i = node->sets.count; i--;) {
            kbn_bounds *set = node->sets.items[i];
            size_t index = bound_for(set, branch);
            if (index < set->count) {
                take_out(node, i);
                place(go_down(node, branch, set, index), set);
            }
        }
    }
    node->split_at = KBN_MAX(NODE_SIZE, node->sets.count + node->sets.count / 2 +
                                            (node->sets.count == before ? before / 2 : 0));
}

void kbn_sieve_add(kbn_sieve *sieve, kbn_bounds *set) {
    kbn_sieve_node *node = sieve->root = sieve->root ? sieve->root : node_below(NULL, (kbn_branch){0});
    for (size_t at = 0; at < node->branches.count;) {
        kbn_branch *branch = &node->branches.items[at++];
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

static void cut_off(kbn_sieve_node *parent, const kbn_sieve_node *child) {
    for (size_t i = 0; i < parent->branches.count; i++) {
        kbn_branch *branch = &parent->branches.items[i];
        if (branch->kind != child->way.kind || branch->variable != child->way.variable ||
            (branch->kind == KBN_GATE && branch->child != child))
            continue;
        if (branch->kind != KBN_GATE) {
            kbn_key_map_remove(&branch->children, child->way.least);
            if (branch->children.count)
                return;
            free(branch->children.slots);
        }
        KBN_REMOVE(parent->branches, i);
        return;
    }
}

void kbn_sieve_remove(kbn_sieve *sieve, const kbn_bounds *set) {
    kbn_sieve_node *node = set->node;
    take_out(node, set->position);
    while (node && node->sets.count == 0 && node->branches.count == 0) {
        kbn_sieve_node *parent = node->parent;
        if (parent)
            cut_off(parent, node);
        else
            sieve->root = NULL;
        free(node->entries.items);
        free(node->sets.items);
        free(node->branches.items);
        free(node);
        node = parent;
    }
}

void kbn_sieve_free(kbn_sieve *sieve) {
    free(sieve->waiting.items);
    free(sieve->sure.items);
    free(sieve->unsure.items);
}
