/* arena.h: memory for many small objects that are all freed together. A zeroed arena is empty and ready
 * for use. */
#pragma once

#include "kbn/base/memory.h"

typedef struct kbn_arena_block kbn_arena_block;
typedef struct {
    kbn_arena_block *blocks;
} kbn_arena;

/* Returns zeroed memory, which lives until the arena is freed. */
KBN_NONNULL void *kbn_arena_alloc(kbn_arena *arena, size_t count, size_t size);
/* Copies `length` bytes into the arena, and adds a NUL. */
KBN_NONNULL char *kbn_arena_strndup(kbn_arena *arena, const char *text, size_t length);
/* Copies the string into the arena. It returns NULL for NULL. */
char *kbn_arena_strdup(kbn_arena *arena, const char *text);
/* Frees all that was allocated, and leaves the arena empty. */
void kbn_arena_free(kbn_arena *arena);
