/* key_map.h: maps 64-bit keys to pointers in one array, so that a look-up is one cache miss. A zeroed map is
 * empty, and free(map.slots) frees one. */
#pragma once

#include "kbn/base/memory.h"

typedef struct {
    uint64_t key;
    void *value; /* It is NULL in a free slot. */
} kbn_key_slot;

typedef struct {
    kbn_key_slot *slots;
    uint32_t count, capacity;
} kbn_key_map;

static inline uint32_t kbn_key_map_home(const kbn_key_map *map, uint64_t key) {
    return (uint32_t)((key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->capacity - 1);
}

static inline kbn_key_slot *kbn_key_map_slot(const kbn_key_map *map, uint64_t key) {
    uint32_t at = kbn_key_map_home(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline void *kbn_key_map_get(const kbn_key_map *map, uint64_t key) {
    return map->count ? kbn_key_map_slot(map, key)->value : NULL;
}

void kbn_key_map_add(kbn_key_map *map, uint64_t key, void *value); /* The key must be new. */
void kbn_key_map_remove(kbn_key_map *map, uint64_t key);           /* The key must be there. */
