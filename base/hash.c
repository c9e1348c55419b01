#include "kbn/base/hash.h"

#include <endian.h>
#include <string.h>

uint64_t kbn_hash(uint64_t seed, const void *bytes, size_t size) {
    uint64_t word, hash = kbn_hash_number(seed, size);
    const uint8_t *at = bytes;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = kbn_hash_number(hash, le64toh(word));
    }
    for (word = 0; size; size--)
        word = word << 8 | *at++;
    return kbn_hash_number(kbn_hash_number(hash, word), 0);
}

uint64_t kbn_hash_text(uint64_t seed, const char *text) {
    return kbn_hash(seed, text, strlen(text));
}
