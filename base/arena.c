#include "kbn/base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <string.h>

/* The first block is small enough for malloc's fast path. Later blocks double, up to the second size. */
enum { FIRST_BLOCK_SIZE = 960, LARGEST_BLOCK_SIZE = 65536 };

struct kbn_arena_block {
    kbn_arena_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

static void *take(kbn_arena *arena, size_t size, size_t alignment) {
    kbn_arena_block *block = arena->blocks;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!block || start + size > block->size) {
        size_t usual = block ? KBN_MIN(block->size * 2, LARGEST_BLOCK_SIZE) : FIRST_BLOCK_SIZE;
        block = kbn_realloc(NULL, 1, sizeof *block + KBN_MAX(size, usual));
        block->next = arena->blocks;
        block->size = KBN_MAX(size, usual);
        arena->blocks = block;
        start = 0;
    }
    block->used = start + size;
    return block->bytes + start;
}

void *kbn_arena_alloc(kbn_arena *arena, size_t count, size_t size) {
    assert(size == 0 || count < SIZE_MAX / 2 / size);
    return memset(take(arena, count * size, alignof(max_align_t)), 0, count * size);
}

char *kbn_arena_strndup(kbn_arena *arena, const char *text, size_t length) {
    char *copy = take(arena, length + 1, 1);
    /* An empty buffer has no bytes to point at. */
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *kbn_arena_strdup(kbn_arena *arena, const char *text) {
    return text ? kbn_arena_strndup(arena, text, strlen(text)) : NULL;
}

void kbn_arena_free(kbn_arena *arena) {
    for (kbn_arena_block *next; arena->blocks; arena->blocks = next) {
        next = arena->blocks->next;
        free(arena->blocks);
    }
}
