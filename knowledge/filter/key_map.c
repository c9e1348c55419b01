#include "filter/key_map.h"

void kbn_key_map_add(kbn_key_map *map, uint64_t key, void *value) {
    if (2 * (map->count + 1) > map->capacity) {
        kbn_key_map old = *map;
        map->capacity = KBN_MAX(2 * old.capacity, 4);
        map->slots = kbn_alloc(map->capacity, sizeof *map->slots);
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i].value)
                *kbn_key_map_slot(map, old.slots[i].key) = old.slots[i];
        free(old.slots);
    }
    *kbn_key_map_slot(map, key) = (kbn_key_slot){.key = key, .value = value};
    map->count++;
}

/* The keys behind it are inserted again, so that no gap cuts one off from its first slot. */
void kbn_key_map_remove(kbn_key_map *map, uint64_t key) {
    uint32_t mask = map->capacity - 1, gap = (uint32_t)(kbn_key_map_slot(map, key) - map->slots);
    map->slots[gap].value = NULL;
    map->count--;
    for (uint32_t at = (gap + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        kbn_key_slot moved = map->slots[at];
        map->slots[at].value = NULL;
        *kbn_key_map_slot(map, moved.key) = moved;
    }
}
