#include "format.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

static const uint8_t magic[] = {'K', 'B', 'N', 'L', 'O', 'G'};
enum { FORMAT = 2 };

/* These are the offsets of the fields in a segment's header, a record's header and the mark. */
enum { SEGMENT_FORMAT = 6, SEGMENT_KEY = 8, SEGMENT_CHECK = 20 };
enum { SIZE = 4, POSITION = 8, SPAN = 16, UNSYNCED = 20, CHECKSUM = 24, CHECK = 28 };
enum { MARK_RELEASED = 8, MARK_KEY = 16, MARK_SYNCED = 24, MARK_FORMAT_1_END = 32, MARK_CHECK = 40 };

/* Every key has these bits, so a record never starts with a zero byte, even after one bit has flipped. */
enum { KEY_BITS = 0x81 };

uint32_t kbn_load_u32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

static uint64_t load_u64(const uint8_t *bytes) {
    return kbn_load_u32(bytes) | (uint64_t)kbn_load_u32(bytes + 4) << 32;
}

static void store_u32(uint8_t *bytes, uint32_t value) {
    value = htole32(value);
    memcpy(bytes, &value, sizeof value);
}

static void store_u64(uint8_t *bytes, uint64_t value) {
    store_u32(bytes, (uint32_t)value);
    store_u32(bytes + 4, (uint32_t)(value >> 32));
}

bool kbn_is_all_zeros(const uint8_t *bytes, size_t size) {
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

uint32_t kbn_record_checksum(const void *bytes, size_t size) {
    return size ? (uint32_t)crc32_z(0, bytes, size) : 0;
}

/* ---- Segments ---- */

kbn_segment_name kbn_segment_name_of(uint64_t start) {
    kbn_segment_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 ".log", start);
    return name;
}

bool kbn_segment_name_parse(const char *name, uint64_t *start) {
    enum { DIGITS = 16 };
    *start = strtoull(name, NULL, 16);
    return strspn(name, "0123456789abcdef") == DIGITS && strcmp(name + DIGITS, ".log") == 0 &&
           *start <= INT64_MAX;
}

uint64_t kbn_spool_key_from(uint64_t random) {
    return random | KEY_BITS;
}

void kbn_spool_key_marker(uint64_t key, uint8_t marker[KBN_MARKER_BYTES]) {
    store_u32(marker, (uint32_t)key);
}

void kbn_segment_header_encode(uint64_t key, uint8_t out[KBN_SEGMENT_HEADER_BYTES]) {
    memset(out, 0, KBN_SEGMENT_HEADER_BYTES);
    memcpy(out, magic, sizeof magic);
    out[SEGMENT_FORMAT + 1] = FORMAT;
    store_u64(out + SEGMENT_KEY, key);
    store_u32(out + SEGMENT_CHECK, kbn_record_checksum(out, SEGMENT_CHECK));
}

/* Later formats keep the checksum in its place, which tells them from a flipped bit in the number. */
unsigned kbn_segment_header_decode(const uint8_t *bytes, size_t size, uint64_t *key) {
    if (size < KBN_FORMAT_1_HEADER_BYTES || memcmp(bytes, magic, sizeof magic) != 0)
        return 0;
    unsigned format = (unsigned)bytes[SEGMENT_FORMAT] << 8 | bytes[SEGMENT_FORMAT + 1];
    if (format <= 1)
        return format;
    if (size < KBN_SEGMENT_HEADER_BYTES ||
        kbn_load_u32(bytes + SEGMENT_CHECK) != kbn_record_checksum(bytes, SEGMENT_CHECK))
        return 0;
    *key = kbn_spool_key_from(load_u64(bytes + SEGMENT_KEY));
    return format;
}

/* ---- Records ---- */

static uint32_t check_of(uint64_t key, const uint8_t *header) {
    return kbn_record_checksum(header + SIZE, CHECK - SIZE) ^ (uint32_t)(key >> 32);
}

void kbn_record_encode(uint64_t key, kbn_record_header header, const void *bytes, kbn_buffer *out) {
    uint8_t *stored = (uint8_t *)kbn_buffer_reserve(out, KBN_RECORD_HEADER_BYTES + (size_t)header.size);
    kbn_spool_key_marker(key, stored);
    store_u32(stored + SIZE, header.size);
    store_u64(stored + POSITION, header.position);
    store_u32(stored + SPAN, (uint32_t)(header.next - header.position));
    store_u32(stored + UNSYNCED, (uint32_t)KBN_MIN(header.position - header.synced, UINT32_MAX));
    store_u32(stored + CHECKSUM, kbn_record_checksum(bytes, header.size));
    store_u32(stored + CHECK, check_of(key, stored));
    if (header.size)
        memcpy(stored + KBN_RECORD_HEADER_BYTES, bytes, header.size);
    kbn_buffer_commit(out, KBN_RECORD_HEADER_BYTES + (size_t)header.size);
}

bool kbn_record_header_decode(uint64_t key, const uint8_t *bytes, kbn_record_header *header) {
    if (kbn_load_u32(bytes) != (uint32_t)key || kbn_load_u32(bytes + CHECK) != check_of(key, bytes))
        return false;
    uint64_t position = load_u64(bytes + POSITION), unsynced = kbn_load_u32(bytes + UNSYNCED);
    *header = (kbn_record_header){.position = position,
                                  .next = position + kbn_load_u32(bytes + SPAN),
                                  .size = kbn_load_u32(bytes + SIZE),
                                  .checksum = kbn_load_u32(bytes + CHECKSUM)};
    if (unsynced < UINT32_MAX && unsynced <= position)
        header->synced = position - unsynced;
    return position < INT64_MAX;
}

uint64_t kbn_record_header_key(const uint8_t *bytes) {
    uint64_t key = kbn_load_u32(bytes) | (uint64_t)(kbn_load_u32(bytes + CHECK) ^ check_of(0, bytes)) << 32;
    return key == kbn_spool_key_from(key) ? key : 0;
}

bool kbn_record_header_is_damaged(uint64_t key, const uint8_t *bytes) {
    return (kbn_load_u32(bytes) == (uint32_t)key) != (kbn_load_u32(bytes + CHECK) == check_of(key, bytes));
}

uint32_t kbn_format_1_seed(uint64_t position, uint64_t size) {
    uint8_t seed[16];
    store_u64(seed, position);
    store_u64(seed + 8, size);
    return kbn_record_checksum(seed, sizeof seed);
}

uint32_t kbn_format_1_checksum(uint64_t position, const void *bytes, size_t size) {
    uint32_t seed = kbn_format_1_seed(position, size);
    return size ? (uint32_t)crc32_z(seed, bytes, size) : seed;
}

/* ---- The mark ---- */

/* It starts with a record of format 1, at position 0. */
void kbn_spool_mark_encode(kbn_spool_mark mark, uint8_t out[KBN_MARK_BYTES]) {
    store_u64(out + MARK_RELEASED, mark.released);
    store_u32(out, sizeof mark.released);
    store_u32(out + 4, kbn_format_1_checksum(0, out + MARK_RELEASED, sizeof mark.released));
    store_u64(out + MARK_KEY, mark.key);
    store_u64(out + MARK_SYNCED, mark.synced);
    store_u64(out + MARK_FORMAT_1_END, mark.format_1_end);
    store_u32(out + MARK_CHECK, kbn_record_checksum(out, MARK_CHECK));
}

bool kbn_spool_mark_decode(const uint8_t *bytes, size_t size, kbn_spool_mark *mark) {
    *mark = (kbn_spool_mark){0};
    if (size < MARK_KEY || load_u64(bytes + MARK_RELEASED) >= INT64_MAX ||
        kbn_load_u32(bytes + 4) != kbn_format_1_checksum(0, bytes + MARK_RELEASED, sizeof mark->released))
        return kbn_is_all_zeros(bytes, size);
    mark->released = load_u64(bytes + MARK_RELEASED);
    if (size < KBN_MARK_BYTES || load_u64(bytes + MARK_SYNCED) >= INT64_MAX ||
        kbn_load_u32(bytes + MARK_CHECK) != kbn_record_checksum(bytes, MARK_CHECK))
        return kbn_is_all_zeros(bytes + MARK_KEY, size - MARK_KEY);
    mark->key = kbn_spool_key_from(load_u64(bytes + MARK_KEY));
    mark->synced = load_u64(bytes + MARK_SYNCED);
    mark->format_1_end = load_u64(bytes + MARK_FORMAT_1_END);
    return true;
}
