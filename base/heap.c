#include "kbn/base/heap.h"

void kbn_heap_push(kbn_heap *heap, uint64_t key, uint64_t value) {
    if (heap->count == heap->capacity)
        KBN_RESERVE(*heap, heap->count + 1);
    size_t at = heap->count++;
    for (; at && key < heap->items[(at - 1) / 2].key; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = (kbn_heap_item){.key = key, .value = value};
}

bool kbn_heap_pop(kbn_heap *heap, kbn_heap_item *least) {
    if (heap->count == 0)
        return false;
    kbn_heap_item *items = heap->items, last = items[--heap->count];
    *least = items[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && items[child + 1].key < items[child].key;
        if (items[child].key >= last.key)
            break;
        items[at] = items[child];
    }
    items[at] = last;
    return true;
}
