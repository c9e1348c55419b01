/* uthash's macros are large, so they are expanded here and nowhere else. */
#include "kbn/base/table.h"

#include <string.h>

/* This hash takes eight bytes a step, where uthash's own takes one. */
static unsigned hash_of(const char *key, size_t size) {
    uint64_t hash = size, word;
    for (size_t at = 0; at < size; at += sizeof word) {
        word = 0;
        if (size >= sizeof word)
            memcpy(&word, key + KBN_MIN(at, size - sizeof word), sizeof word);
        for (size_t i = 0; size < sizeof word && i < size; i++)
            word = word << 8 | (uint8_t)key[i];
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return (unsigned)(hash * UINT64_C(0xbf58476d1ce4e5b9) >> 32);
}

#define uthash_malloc(size) kbn_alloc(1, size)
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_of((const char *)(key), size))
#include <uthash.h>
/* Each step along a chain misses the cache, so chains are kept shorter than the usual ten. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 6U

struct kbn_table_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static kbn_table_entry *find(const kbn_table *table, const void *key, size_t size) {
    kbn_table_entry *entry;
    HASH_FIND(hh, table->entries, key, (unsigned)size, entry);
    return entry;
}

void *kbn_table_get(const kbn_table *table, const void *key, size_t size) {
    kbn_table_entry *entry = find(table, key, size);
    return entry ? entry->value : NULL;
}

void *kbn_table_put(kbn_table *table, const void *key, size_t size, void *value) {
    kbn_table_entry *entry = find(table, key, size);
    if (!entry) {
        entry = kbn_alloc(1, sizeof *entry + size);
        memcpy(entry->key, key, size);
        HASH_ADD_KEYPTR(hh, table->entries, entry->key, (unsigned)size, entry);
    }
    void *before = entry->value;
    entry->value = value;
    return before;
}

void *kbn_table_remove(kbn_table *table, const void *key, size_t size) {
    kbn_table_entry *entry = find(table, key, size);
    if (!entry || !table->entries)
        return NULL;
    void *value = entry->value;
    HASH_DELETE(hh, table->entries, entry);
    free(entry);
    return value;
}

void *kbn_table_get_text(const kbn_table *table, const char *key) {
    return kbn_table_get(table, key, strlen(key));
}

void *kbn_table_put_text(kbn_table *table, const char *key, void *value) {
    return kbn_table_put(table, key, strlen(key), value);
}

void *kbn_table_remove_text(kbn_table *table, const char *key) {
    return kbn_table_remove(table, key, strlen(key));
}

size_t kbn_table_count(const kbn_table *table) {
    return HASH_COUNT(table->entries);
}

void kbn_table_clear(kbn_table *table, void (*release)(void *value)) {
    kbn_table_entry *entry = table->entries;
    HASH_CLEAR(hh, table->entries);
    for (kbn_table_entry *next; entry; entry = next) {
        next = entry->hh.next;
        if (release)
            release(entry->value);
        free(entry);
    }
}

void *kbn_table_next(kbn_table_entry **position) {
    kbn_table_entry *entry = *position;
    if (!entry)
        return NULL;
    *position = entry->hh.next;
    return entry->value;
}
