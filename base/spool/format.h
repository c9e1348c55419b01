/* format.h: the bytes of a spool's files, as docs/router-formats.md describes them. No I/O. */
#pragma once

#include "kbn/base/buffer.h"

enum {
    KBN_SEGMENT_HEADER_BYTES = 24,
    KBN_RECORD_HEADER_BYTES = 32,
    KBN_MARKER_BYTES = 4,
    KBN_MARK_BYTES = 44,
    /* In format 1, both kinds of header have this size. In either format, a record takes up as many positions
     * as it would take bytes in format 1. */
    KBN_FORMAT_1_HEADER_BYTES = 8,
};

typedef struct {
    char text[24];
} kbn_segment_name;

kbn_segment_name kbn_segment_name_of(uint64_t start);
bool kbn_segment_name_parse(const char *name, uint64_t *start);

/* A key is a folder's secret, without which no record's header can be made. It is never 0. */
uint64_t kbn_spool_key_from(uint64_t random);
/* Writes the bytes with which every record of that key starts. */
void kbn_spool_key_marker(uint64_t key, uint8_t marker[KBN_MARKER_BYTES]);

void kbn_segment_header_encode(uint64_t key, uint8_t out[KBN_SEGMENT_HEADER_BYTES]);
/* Returns the format's number, or 0 if the header is damaged. From format 2 on, it sets `key`. */
unsigned kbn_segment_header_decode(const uint8_t *bytes, size_t size, uint64_t *key);

/* A header with `position` equal to `next` is a skip. It has no record, and says that none is missing before
 * its position. */
typedef struct {
    uint64_t position, next;
    uint64_t synced; /* When the record was appended, all before this position was on disk. */
    uint32_t size, checksum;
} kbn_record_header;

uint32_t kbn_record_checksum(const void *bytes, size_t size);
/* Appends the header and the bytes. It works out the header's checksum itself. */
void kbn_record_encode(uint64_t key, kbn_record_header header, const void *bytes, kbn_buffer *out);
bool kbn_record_header_decode(uint64_t key, const uint8_t *bytes, kbn_record_header *header);
/* Returns the key with which the header would be valid, or 0 if there is none. */
uint64_t kbn_record_header_key(const uint8_t *bytes);
/* Returns whether the bytes are invalid as a header, but must once have been one. */
bool kbn_record_header_is_damaged(uint64_t key, const uint8_t *bytes);

uint32_t kbn_load_u32(const uint8_t *bytes);
/* Returns what a record's checksum in format 1 is before its first byte. */
uint32_t kbn_format_1_seed(uint64_t position, uint64_t size);
uint32_t kbn_format_1_checksum(uint64_t position, const void *bytes, size_t size);

/* The mark is the content of the file "released". In format 1 it has only its first field. */
typedef struct {
    uint64_t released;
    uint64_t key;          /* It is 0 in format 1. */
    uint64_t synced;       /* All before this position has been on disk. */
    uint64_t format_1_end; /* No segment from this position on is of format 1. */
} kbn_spool_mark;

void kbn_spool_mark_encode(kbn_spool_mark mark, uint8_t out[KBN_MARK_BYTES]);
/* Fills in what is valid, and zeros for the rest. It returns false if the bytes are damaged. */
bool kbn_spool_mark_decode(const uint8_t *bytes, size_t size, kbn_spool_mark *mark);

bool kbn_is_all_zeros(const uint8_t *bytes, size_t size);
