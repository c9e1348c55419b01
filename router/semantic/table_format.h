/* table_format.h: a site's subscription table, which tells every origin what to send there.
 * docs/router-formats.md has the bytes. A decoded table points into its input. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/base/hash.h"
#include "kbn/model/demand.h"

enum { KBN_MAX_TABLE_BYTES = 6 << 20 };

/* Which messages a subscription asks for, and how soon. */
typedef struct {
    const char *topic;    /* a topic filter */
    const char *where;    /* a content filter; "" matches all */
    int64_t max_delay_ms; /* 0 for any */
} kbn_subscription_filter;

/* Stands for the filter in a site's demand. It is the same on every site. */
static inline uint64_t kbn_subscription_filter_id(const kbn_subscription_filter *filter) {
    return kbn_hash_text(kbn_hash_text(0, filter->topic), filter->where);
}

/* Returns the shorter of two bounds on delay, where 0 means no bound. */
static inline int64_t kbn_tighter_delay_ms(int64_t a_ms, int64_t b_ms) {
    return a_ms && b_ms ? KBN_MIN(a_ms, b_ms) : KBN_MAX(a_ms, b_ms);
}

typedef struct {
    const char *ontology; /* the digest of the one in which its filters are meant */
    KBN_ARRAY(kbn_subscription_filter) filters;
} kbn_subscription_table;

void kbn_subscription_table_encode(const kbn_subscription_table *table, kbn_buffer *out);
/* The caller frees `table`, also after a failure. */
bool kbn_subscription_table_decode(kbn_cursor in, kbn_subscription_table *table);
void kbn_subscription_table_free(kbn_subscription_table *table);
