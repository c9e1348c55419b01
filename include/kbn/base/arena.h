/* arena.h: many small allocations with one lifetime. Zeroed means empty. */
#pragma once

#include "kbn/base/memory.h"

typedef struct kbn_arena_block kbn_arena_block;
typedef struct {
    kbn_arena_block *blocks;
} kbn_arena;

KBN_NONNULL void *kbn_arena_alloc(kbn_arena *arena, size_t count, size_t size); /* Zeroed. */
KBN_NONNULL char *kbn_arena_strndup(kbn_arena *arena, const char *text, size_t length);
char *kbn_arena_strdup(kbn_arena *arena, const char *text); /* NULL gives NULL. */
void kbn_arena_free(kbn_arena *arena);
