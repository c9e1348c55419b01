/* topic_index.h: finds the topic filters that match a topic, in a time that does not grow with the others.
 * It is a tree of the filters' levels. A zeroed index is empty. */
#pragma once

#include "kbn/base/arena.h"

typedef struct kbn_topic_index_node kbn_topic_index_node;
typedef struct {
    kbn_topic_index_node *root;
    kbn_arena arena;
} kbn_topic_index;

/* Adds a valid filter, which it copies, with a value that it borrows. */
void kbn_topic_index_add(kbn_topic_index *index, const char *filter, const void *value);

typedef void kbn_topic_index_visit(void *context, const void *value);
/* Calls `visit` with the value of each filter that matches as by kbn_topic_matches(), in no set order. */
void kbn_topic_index_find(const kbn_topic_index *index, const char *topic, kbn_topic_index_visit *visit,
                          void *context);
/* Returns whether any filter matches. */
bool kbn_topic_index_has(const kbn_topic_index *index, const char *topic);

void kbn_topic_index_free(kbn_topic_index *index);
