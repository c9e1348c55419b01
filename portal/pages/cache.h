/* cache.h: rendered panels, kept apart by what their reader may see. Zeroed means empty. */
#pragma once

#include "kbn/aggregator/visibility.h"
#include "kbn/base/buffer.h"

enum { KBN_MAX_CACHE_BYTES = 8 << 20 };

typedef struct {
    kbn_table entries;
    size_t bytes;
} kbn_cache;

/* What an entry was made from. It is good while this stays the same. */
typedef struct {
    uint64_t reports, events, settings, routes;
} kbn_cache_stamp;

/* The only way to make a key, so that none can lack the grant. The caller frees it. */
typedef struct {
    char *text;
} kbn_cache_key;
kbn_cache_key kbn_cache_key_of(const kbn_grant *grant, const char *view);

/* NULL if there is none. The content lasts until the next put. */
const kbn_buffer *kbn_cache_get(const kbn_cache *cache, kbn_cache_key key, kbn_cache_stamp stamp,
                                int64_t now_ms);
/* The oldest entries make room. */
void kbn_cache_put(kbn_cache *cache, kbn_cache_key key, kbn_cache_stamp stamp, int64_t until_ms,
                   const kbn_buffer *content);
void kbn_cache_free(kbn_cache *cache);
