#include "kbn/model/topic_index.h"

#include <string.h>

typedef struct value_list {
    const void *value;
    struct value_list *next;
} value_list;

struct kbn_topic_index_node {
    const char *level;
    size_t length;
    KBN_ARRAY(kbn_topic_index_node *) children; /* The literal levels are sorted, and lie in the arena. */
    kbn_topic_index_node *plus;
    value_list *ending_here, *ending_in_hash;
};

static int compare_level(const char *level, size_t length, const kbn_topic_index_node *node) {
    if (length != node->length)
        return KBN_ORDER(length, node->length);
    return memcmp(level, node->level, length);
}

/* Returns the child for this level, or NULL. `place` is where it is, or would be. */
static kbn_topic_index_node *find_child(const kbn_topic_index_node *node, const char *level, size_t length,
                                        size_t *place) {
    size_t low = 0, high = node->children.count;
    while (low < high) {
        *place = low + (high - low) / 2;
        int order = compare_level(level, length, node->children.items[*place]);
        if (order == 0)
            return node->children.items[*place];
        if (order < 0)
            high = *place;
        else
            low = *place + 1;
    }
    *place = low;
    return NULL;
}

static void make_room_for_child(kbn_topic_index_node *node, kbn_arena *arena) {
    if (node->children.count < node->children.capacity)
        return;
    node->children.capacity = KBN_MAX(2 * node->children.capacity, 1);
    kbn_topic_index_node **larger =
        kbn_arena_alloc(arena, node->children.capacity, KBN_ITEM_SIZE(node->children));
    for (size_t i = 0; i < node->children.count; i++)
        larger[i] = node->children.items[i];
    node->children.items = larger;
}

static kbn_topic_index_node *add_child(kbn_topic_index_node *node, const char *level, size_t length,
                                       kbn_arena *arena) {
    if (*level == '+') {
        if (!node->plus)
            node->plus = kbn_arena_alloc(arena, 1, sizeof *node);
        return node->plus;
    }
    size_t place;
    kbn_topic_index_node *child = find_child(node, level, length, &place);
    if (child)
        return child;
    child = kbn_arena_alloc(arena, 1, sizeof *child);
    *child = (kbn_topic_index_node){.level = kbn_arena_strndup(arena, level, length), .length = length};
    make_room_for_child(node, arena);
    KBN_INSERT(node->children, place, child);
    return child;
}

static void prepend(value_list **list, const void *value, kbn_arena *arena) {
    value_list *first = kbn_arena_alloc(arena, 1, sizeof *first);
    *first = (value_list){.value = value, .next = *list};
    *list = first;
}

void kbn_topic_index_add(kbn_topic_index *index, const char *filter, const void *value) {
    if (!index->root)
        index->root = kbn_arena_alloc(&index->arena, 1, sizeof *index->root);
    kbn_topic_index_node *node = index->root;
    for (const char *level = filter; *level != '#'; level++) {
        size_t length = strcspn(level, "/");
        node = add_child(node, level, length, &index->arena);
        level += length;
        if (!*level) {
            prepend(&node->ending_here, value, &index->arena);
            return;
        }
    }
    prepend(&node->ending_in_hash, value, &index->arena);
}

typedef struct {
    kbn_topic_index_visit *visit;
    void *context;
} visitor;

static void visit_all(const value_list *list, const visitor *each) {
    for (; list; list = list->next)
        each->visit(each->context, list->value);
}

/* `level` is the rest of the topic below `node`, or NULL if the topic ends there. */
/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as one filter has plus signs. */
static void walk(const kbn_topic_index_node *node, const char *level, const visitor *each) {
    while (node) {
        visit_all(node->ending_in_hash, each);
        if (!level) {
            visit_all(node->ending_here, each);
            return;
        }
        size_t length = strcspn(level, "/"), place;
        const char *next = level[length] ? level + length + 1 : NULL;
        if (node->plus)
            walk(node->plus, next, each);
        node = find_child(node, level, length, &place);
        level = next;
    }
}

void kbn_topic_index_find(const kbn_topic_index *index, const char *topic, kbn_topic_index_visit *visit,
                          void *context) {
    walk(index->root, topic, &(visitor){.visit = visit, .context = context});
}

static void note_found(void *found, const void *value) {
    (void)value;
    *(bool *)found = true;
}

bool kbn_topic_index_has(const kbn_topic_index *index, const char *topic) {
    bool found = false;
    kbn_topic_index_find(index, topic, note_found, &found);
    return found;
}

void kbn_topic_index_free(kbn_topic_index *index) {
    kbn_arena_free(&index->arena);
    index->root = NULL;
}
