#include "kbn/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LARGE_BYTES = 32 << 20 };

static _Noreturn void out_of_memory(void) {
    fputs("out of memory\n", stderr);
    abort();
}

static void *checked(void *memory) {
    if (!memory)
        out_of_memory();
    return memory;
}

void *kbn_alloc(size_t count, size_t size) {
    return checked(calloc(KBN_MAX(count, 1), KBN_MAX(size, 1)));
}

void *kbn_realloc(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, KBN_MAX(count, 1), KBN_MAX(size, 1)));
}

void *kbn_memdup(const void *memory, size_t size) {
    void *copy = kbn_realloc(NULL, size, 1);
    return size ? memcpy(copy, memory, size) : copy;
}

char *kbn_strndup(const char *text, size_t length) {
    return checked(strndup(text, length));
}

char *kbn_strdup(const char *text) {
    return text ? checked(strdup(text)) : NULL;
}

char *kbn_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();
    return text;
}

void kbn_free_pointer(void *address_of_pointer) {
    void *pointer;
    memcpy(&pointer, address_of_pointer, sizeof pointer);
    free(pointer);
}

void kbn_string_set(char **slot, const char *text) {
    if (*slot && text && strcmp(*slot, text) == 0)
        return;
    char *copy = kbn_strdup(text);
    free(*slot);
    *slot = copy;
}

void *kbn_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items && needed <= *capacity)
        return items;
    /* A large block is remapped, not copied, and doubling it would count against a cap on memory. */
    size_t more = *capacity * item_size < LARGE_BYTES ? *capacity : *capacity / 8;
    *capacity = KBN_MAX(needed, KBN_MAX(*capacity + more, 4));
    return kbn_realloc(items, *capacity, item_size);
}

void *kbn_open_gap(void *items, size_t *count, size_t position, size_t item_size) {
    char *gap = (char *)items + position * item_size;
    memmove(gap + item_size, gap, ((*count)++ - position) * item_size);
    return gap;
}

void kbn_close_gap(void *items, size_t *count, size_t position, size_t item_size) {
    char *gap = (char *)items + position * item_size;
    memmove(gap, gap + item_size, (--*count - position) * item_size);
}

void kbn_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}

void kbn_strings_add(kbn_strings *strings, const char *text) {
    KBN_APPEND(*strings, kbn_strdup(text));
}

bool kbn_strings_has(const kbn_strings *strings, const char *text) {
    KBN_EACH (item, *strings)
        if (strcmp(*item, text) == 0)
            return true;
    return false;
}

void kbn_strings_remove(kbn_strings *strings, const char *text) {
    for (size_t i = strings->count; i--;) {
        if (strcmp(strings->items[i], text) == 0) {
            free(strings->items[i]);
            KBN_REMOVE(*strings, i);
        }
    }
}

void kbn_strings_set(kbn_strings *strings, const kbn_strings *from) {
    kbn_strings_free(strings);
    KBN_EACH (item, *from)
        kbn_strings_add(strings, *item);
}

bool kbn_strings_equal(const kbn_strings *a, const kbn_strings *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = strcmp(a->items[i], b->items[i]) == 0;
    return equal;
}

void kbn_strings_free(kbn_strings *strings) {
    KBN_EACH (item, *strings)
        free(*item);
    free(strings->items);
    *strings = (kbn_strings){0};
}
