/* Open addressing, at most half full. It is on the path of every message, where kbn_table is too slow. */
#include "kbn/knowledge/lexicon.h"

#include <string.h>

static uint64_t mix(uint64_t value) {
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return value ^ (value >> 32);
}

uint32_t kbn_lexicon_hash(const void *data, size_t size) {
    const unsigned char *bytes = data;
    uint64_t hash = mix(size), word = 0;
    if (size < sizeof word) {
        for (size_t i = 0; i < size; i++)
            word = word << 8 | bytes[i];
    } else {
        for (size_t i = 0; i + sizeof word < size; i += sizeof word) {
            memcpy(&word, bytes + i, sizeof word);
            hash = mix(hash ^ word);
        }
        memcpy(&word, bytes + size - sizeof word, sizeof word);
    }
    return (uint32_t)mix(mix(hash ^ word));
}

/* A slot's low bits are a word's number. The others are from its hash, and save a look at most words. */
static uint32_t number_bits(const kbn_lexicon *lexicon) {
    return (uint32_t)lexicon->slot_count - 1;
}

/* Returns the word's slot, or the empty one where it would go. */
static uint32_t *slot_of(const kbn_lexicon *lexicon, const void *bytes, size_t size, uint32_t hash) {
    for (uint32_t at = hash, low = number_bits(lexicon);; at++) {
        uint32_t *slot = &lexicon->slots[at & low];
        if (!*slot)
            return slot;
        const kbn_word *word = &lexicon->words.items[(*slot & low) - 1];
        if ((*slot ^ hash) <= low && word->size == size && memcmp(word->bytes, bytes, size) == 0)
            return slot;
    }
}

static void grow(kbn_lexicon *lexicon) {
    free(lexicon->slots);
    lexicon->slot_count = KBN_MAX(2 * lexicon->slot_count, 16);
    lexicon->slots = kbn_alloc(lexicon->slot_count, sizeof *lexicon->slots);
    uint32_t number = 0, low = number_bits(lexicon);
    KBN_EACH (word, lexicon->words) {
        uint32_t at = word->hash;
        while (lexicon->slots[at & low])
            at++;
        lexicon->slots[at & low] = (word->hash & ~low) | ++number;
    }
}

uint32_t kbn_lexicon_add(kbn_lexicon *lexicon, const void *bytes, size_t size) {
    if (2 * lexicon->words.count >= lexicon->slot_count)
        grow(lexicon);
    uint32_t hash = kbn_lexicon_hash(bytes, size), *slot = slot_of(lexicon, bytes, size, hash);
    if (!*slot) {
        char *copy = memcpy(kbn_arena_alloc(&lexicon->arena, size + 1, 1), bytes, size);
        KBN_APPEND(lexicon->words, (kbn_word){.bytes = copy, .size = (uint32_t)size, .hash = hash});
        lexicon->bytes += size;
        *slot = (hash & ~number_bits(lexicon)) | (uint32_t)lexicon->words.count;
    }
    return *slot & number_bits(lexicon);
}

uint32_t kbn_lexicon_find(const kbn_lexicon *lexicon, const void *bytes, size_t size) {
    if (!lexicon->slots)
        return 0;
    return *slot_of(lexicon, bytes, size, kbn_lexicon_hash(bytes, size)) & number_bits(lexicon);
}

void kbn_lexicon_free(kbn_lexicon *lexicon) {
    free(lexicon->words.items);
    free(lexicon->slots);
    kbn_arena_free(&lexicon->arena);
    *lexicon = (kbn_lexicon){0};
}
