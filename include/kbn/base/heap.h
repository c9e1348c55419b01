/* heap.h: a priority queue that gives the smallest key first. A zeroed heap is empty. Release it with
 * free(heap.items). */
#pragma once

#include "kbn/base/memory.h"

typedef struct {
    uint64_t key, value;
} kbn_heap_item;
typedef KBN_ARRAY(kbn_heap_item) kbn_heap;

void kbn_heap_push(kbn_heap *heap, uint64_t key, uint64_t value);
/* Moves the item with the smallest key to `least`. It returns false if the heap is empty. */
bool kbn_heap_pop(kbn_heap *heap, kbn_heap_item *least);
