/* memory.h: allocation that cannot fail, scoped release, and growable arrays.
 * Every function here aborts when memory runs out. Inputs are bounded, so that is not an input error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define KBN_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KBN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KBN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KBN_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define KBN_NONNULL __attribute__((returns_nonnull))

/* Calls `release(&variable)` when the variable leaves its scope. */
#define KBN_AUTO(release) __attribute__((cleanup(release)))
#define KBN_AUTO_FREE KBN_AUTO(kbn_free_pointer)

/* Returns zeroed memory. The caller frees the result of each function in this group with free(). */
KBN_NONNULL void *kbn_alloc(size_t count, size_t size);
KBN_NONNULL void *kbn_realloc(void *memory, size_t count, size_t size);
KBN_NONNULL void *kbn_memdup(const void *memory, size_t size);
KBN_NONNULL char *kbn_strndup(const char *text, size_t length);
KBN_NONNULL char *kbn_format(const char *format, ...) KBN_PRINTF(1, 2);
/* Returns NULL for NULL. */
char *kbn_strdup(const char *text);
/* Frees what a pointer variable points to. KBN_AUTO_FREE calls it. */
void kbn_free_pointer(void *address_of_pointer);

/* Makes `*slot` an owned copy of `text`, which may be NULL, and frees what it held. */
void kbn_string_set(char **slot, const char *text);

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are declared, not evaluated. */

/* A growable array. Zeroed means empty; release it with free(array.items). */
#define KBN_ARRAY(type)                                                                                      \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* Reallocates an array's items so that `needed` of them fit. The macros below call it. */
KBN_NONNULL void *kbn_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#define KBN_ITEM_SIZE(array) sizeof(__typeof__(*(array).items))
#define KBN_RESERVE(array, needed)                                                                           \
    ((array).items = kbn_grow((array).items, &(array).capacity, needed, KBN_ITEM_SIZE(array)))
/* The value is read after the array has grown, so it must not point into the array. */
#define KBN_APPEND(array, ...)                                                                               \
    (KBN_RESERVE(array, (array).count + 1), (array).items[(array).count] = (__VA_ARGS__), (array).count++)
KBN_NONNULL void *kbn_open_gap(void *items, size_t *count, size_t position, size_t item_size);
void kbn_close_gap(void *items, size_t *count, size_t position, size_t item_size);
#define KBN_INSERT(array, position, ...)                                                                     \
    (KBN_RESERVE(array, (array).count + 1),                                                                  \
     *(__typeof__((array).items))kbn_open_gap((array).items, &(array).count, position,                       \
                                              KBN_ITEM_SIZE(array)) = (__VA_ARGS__))
#define KBN_REMOVE(array, position)                                                                          \
    kbn_close_gap((array).items, &(array).count, position, KBN_ITEM_SIZE(array))
/* `item` points at each element in turn. The array must not grow meanwhile. */
#define KBN_EACH(item, array)                                                                                \
    for (__typeof__(*(array).items) *item = (array).items; item && item < (array).items + (array).count;     \
         item++)
/* This is qsort(), except that `items` may be NULL when `count` is 0. */
#define KBN_SORT(array, compare) kbn_sort((array).items, (array).count, KBN_ITEM_SIZE(array), compare)

/* NOLINTEND(bugprone-macro-parentheses) */

/* Gives -1, 0 or 1, as a comparison function must. */
#define KBN_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* qsort() that accepts NULL for no items. */
void kbn_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* A list that owns its strings. */
typedef KBN_ARRAY(char *) kbn_strings;
void kbn_strings_add(kbn_strings *strings, const char *text);
bool kbn_strings_has(const kbn_strings *strings, const char *text);
/* Removes every copy of `text`. */
void kbn_strings_remove(kbn_strings *strings, const char *text);
/* Makes `strings` a copy of `from`, which must be another list. */
void kbn_strings_set(kbn_strings *strings, const kbn_strings *from);
/* Returns whether both have the same strings in the same order. */
bool kbn_strings_equal(const kbn_strings *a, const kbn_strings *b);
void kbn_strings_free(kbn_strings *strings);
