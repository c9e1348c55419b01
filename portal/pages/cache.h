/* cache.h: rendered panels, kept apart by what their reader may see. A zeroed cache is empty. */
#pragma once

#include "kbn/base/buffer.h"
#include "reader/reader.h"

enum { KBN_MAX_CACHE_BYTES = 8 << 20 };

typedef struct {
    kbn_table entries;
    size_t bytes;
} kbn_cache;

/* kbn_cache_key_of() is the only way to make a key, so that none can lack the grant. The caller frees `text`.
 */
typedef struct {
    char *text;
} kbn_cache_key;
kbn_cache_key kbn_cache_key_of(const kbn_grant *grant, const char *view);

/* Returns NULL unless there is an entry of the same revisions that has not expired. The content lasts until
 * the next put. */
const kbn_buffer *kbn_cache_get(const kbn_cache *cache, kbn_cache_key key, kbn_revisions revisions,
                                int64_t now_ms);
/* Copies the content. The oldest entries make room for it. */
void kbn_cache_put(kbn_cache *cache, kbn_cache_key key, kbn_revisions revisions, int64_t until_ms,
                   const kbn_buffer *content);
void kbn_cache_free(kbn_cache *cache);
