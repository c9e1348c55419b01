/* table.h: a hash table from bytes to pointers, kept in the order of insertion.
 * It copies its keys and does not own its values. A zeroed table is empty. */
#pragma once

#include "kbn/base/memory.h"

typedef struct kbn_table_entry kbn_table_entry;
typedef struct {
    kbn_table_entry *entries;
} kbn_table;

/* Returns the key's value, or NULL. */
void *kbn_table_get(const kbn_table *table, const void *key, size_t size);
/* Both return the value that the key had, or NULL. `value` must not be NULL. */
void *kbn_table_put(kbn_table *table, const void *key, size_t size, void *value);
void *kbn_table_remove(kbn_table *table, const void *key, size_t size);

/* These three do the same with a string as the key. */
void *kbn_table_get_text(const kbn_table *table, const char *key);
void *kbn_table_put_text(kbn_table *table, const char *key, void *value);
void *kbn_table_remove_text(kbn_table *table, const char *key);

size_t kbn_table_count(const kbn_table *table);
/* Empties the table. `release`, unless NULL, gets each value. */
void kbn_table_clear(kbn_table *table, void (*release)(void *value));

/* Returns the value at `*position`, or NULL at the end, and moves on. */
void *kbn_table_next(kbn_table_entry **position);

/* Declares `type *value` for each value in turn. The body may remove that value's key, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KBN_TABLE_EACH(type, value, table)                                                                   \
    for (kbn_table_entry *at_##value = (table).entries; at_##value; at_##value = NULL)                       \
        for (type * value; (value = kbn_table_next(&at_##value));)
/* NOLINTEND(bugprone-macro-parentheses) */
