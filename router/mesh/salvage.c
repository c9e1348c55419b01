#include "salvage.h"

#include <string.h>

#include "kbn/base/hash.h"

enum { CHECKSUM_BYTES = 4 };

/* The offset counts too, or damage could turn an entry into a copy of a later one. */
static void write_checksum(const uint8_t *first, const uint8_t *start, const uint8_t *end,
                           uint8_t out[CHECKSUM_BYTES]) {
    uint64_t hash = kbn_hash((uint64_t)(start - first), start, (size_t)(end - start));
    for (size_t i = 0; i < CHECKSUM_BYTES; i++)
        out[i] = (uint8_t)(hash >> 8 * i);
}

void kbn_salvage_prepare(kbn_cursor batch, kbn_buffer *checksums) {
    const uint8_t *first = batch.at;
    kbn_batch_entry entry;
    for (const uint8_t *start = first; kbn_batch_next(&batch, &entry); start = batch.at) {
        if (start == first && !kbn_cursor_more(&batch))
            return;
        uint8_t checksum[CHECKSUM_BYTES];
        write_checksum(first, start, batch.at, checksum);
        kbn_buffer_add(checksums, checksum, sizeof checksum);
    }
}

/* Moves past the checksum that matches these bytes, if one is left that does. */
static bool take_checksum(kbn_cursor *checksums, const uint8_t *first, const uint8_t *start,
                          const uint8_t *end) {
    uint8_t checksum[CHECKSUM_BYTES];
    write_checksum(first, start, end, checksum);
    for (const uint8_t *at = checksums->at; checksums->end - at >= CHECKSUM_BYTES; at += CHECKSUM_BYTES) {
        if (memcmp(at, checksum, sizeof checksum) == 0) {
            checksums->at = at + CHECKSUM_BYTES;
            return true;
        }
    }
    return false;
}

/* The damage may have hit a length, so the next entry is looked for at each byte. */
void kbn_salvage(kbn_cursor batch, kbn_cursor checksums, kbn_buffer *sound) {
    const uint8_t *first = batch.at;
    while (kbn_cursor_more(&batch) && kbn_cursor_more(&checksums)) {
        kbn_cursor rest = batch;
        kbn_batch_entry entry;
        kbn_batch_item item;
        if (kbn_batch_next(&rest, &entry) && kbn_batch_item_decode(entry.item, &item) &&
            take_checksum(&checksums, first, batch.at, rest.at)) {
            kbn_buffer_add(sound, batch.at, (size_t)(rest.at - batch.at));
            batch = rest;
        } else {
            batch.at++;
        }
    }
}
