#include "cache.h"

#include <string.h>

typedef struct {
    char *key;
    kbn_revisions revisions;
    int64_t until_ms;
    kbn_buffer content;
} entry;

/* No name holds a tab or a line end. */
kbn_cache_key kbn_cache_key_of(const kbn_grant *grant, const char *view) {
    kbn_buffer key = {0};
    kbn_buffer_printf(&key, "%s\n", kbn_role_names[grant->role]);
    KBN_EACH (broker, grant->brokers)
        kbn_buffer_printf(&key, "%s\t", *broker);
    kbn_buffer_add_char(&key, '\n');
    KBN_EACH (metric, grant->metrics)
        kbn_buffer_printf(&key, "%s\t", *metric);
    kbn_buffer_printf(&key, "\n%s", view);
    return (kbn_cache_key){.text = kbn_buffer_take(&key)};
}

const kbn_buffer *kbn_cache_get(const kbn_cache *cache, kbn_cache_key key, kbn_revisions revisions,
                                int64_t now_ms) {
    const entry *found = kbn_table_get_text(&cache->entries, key.text);
    return found && now_ms < found->until_ms && memcmp(&found->revisions, &revisions, sizeof revisions) == 0
               ? &found->content
               : NULL;
}

static size_t size_of(const entry *kept) {
    return sizeof *kept + 2 * strlen(kept->key) + kept->content.capacity;
}

static void free_entry(void *value) {
    entry *kept = value;
    kbn_buffer_free(&kept->content);
    free(kept->key);
    free(kept);
}

static void drop(kbn_cache *cache, const char *key) {
    entry *kept = kbn_table_remove_text(&cache->entries, key);
    if (!kept)
        return;
    cache->bytes -= size_of(kept);
    free_entry(kept);
}

void kbn_cache_put(kbn_cache *cache, kbn_cache_key key, kbn_revisions revisions, int64_t until_ms,
                   const kbn_buffer *content) {
    drop(cache, key.text);
    entry *added = kbn_memdup(
        &(entry){.key = kbn_strdup(key.text), .revisions = revisions, .until_ms = until_ms, .content = {0}},
        sizeof *added);
    kbn_buffer_add(&added->content, content->data, content->size);
    kbn_table_put_text(&cache->entries, added->key, added);
    cache->bytes += size_of(added);
    KBN_TABLE_EACH (entry, oldest, cache->entries) {
        if (cache->bytes <= KBN_MAX_CACHE_BYTES)
            break;
        drop(cache, oldest->key);
    }
}

void kbn_cache_free(kbn_cache *cache) {
    kbn_table_clear(&cache->entries, free_entry);
    cache->bytes = 0;
}
