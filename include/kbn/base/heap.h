/* heap.h: a priority queue that gives the least key first. Zeroed means empty; free(heap.items) ends it. */
#pragma once

#include "kbn/base/memory.h"

typedef struct {
    uint64_t key, value;
} kbn_heap_item;
typedef KBN_ARRAY(kbn_heap_item) kbn_heap;

void kbn_heap_push(kbn_heap *heap, uint64_t key, uint64_t value);
bool kbn_heap_pop(kbn_heap *heap, kbn_heap_item *least); /* False if it is empty. */
