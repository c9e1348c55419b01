/* table.h: a site's KBN table: the widest of its filters, which tell every origin what to send there.
 * docs/router-formats.md has the bytes. What is decoded points into its input. */
#pragma once

#include "kbn/model/demand.h"
#include "wire/batch.h"

enum { KBN_MAX_TABLE_BYTES = 6 << 20 };

typedef struct {
    const char *topic, *where;
    int64_t max_delay_ms; /* or 0 for any */
} kbn_wish;

typedef struct {
    const char *ontology; /* the digest of the one that its filters are meant in */
    KBN_ARRAY(kbn_wish) wishes;
} kbn_wishes;

void kbn_wishes_encode(const kbn_wishes *table, kbn_buffer *out);
/* Either way the caller frees `table`. */
bool kbn_wishes_decode(kbn_cursor in, kbn_wishes *table);
void kbn_wishes_free(kbn_wishes *table);
