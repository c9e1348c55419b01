#include "simulator.h"

void simulator_add(simulator *all, int64_t at_ms, simulator_event event) {
    kbn_heap_push(&all->order, (uint64_t)at_ms << 32 | all->events.count, all->events.count);
    KBN_APPEND(all->events, event);
}

void simulator_run(simulator *all, int64_t duration_ms) {
    int64_t end_ms = all->now_ms + duration_ms;
    kbn_heap_item next;
    while (all->order.count && (int64_t)(all->order.items->key >> 32) <= end_ms &&
           kbn_heap_pop(&all->order, &next)) {
        simulator_event event = all->events.items[next.value];
        all->events.items[next.value].bytes = NULL;
        all->now_ms = (int64_t)(next.key >> 32);
        if (all->now_ms < all->stalled_until_ms[event.site]) {
            simulator_add(all, all->stalled_until_ms[event.site], event);
            continue;
        }
        event.happen(&event);
        free(event.bytes);
    }
    all->now_ms = end_ms;
}

void simulator_free(simulator *all) {
    KBN_EACH (event, all->events)
        free(event->bytes);
    free(all->events.items);
    free(all->order.items);
}
