#include "kbn/aggregator/catalog.h"

#include <string.h>

#include "kbn/aggregator/history.h"
#include "kbn/base/text.h"
#include "kbn/model/service.h"
#include "records.h"

typedef struct {
    kbn_link_key key;     /* A site's has only `from`. */
    int64_t left_wall_ms; /* It left the mesh file at this time, or this is 0. */
    const char *formerly;
    bool is_planned;
    kbn_labels labels;
} entry;

static void put_entry(kbn_buffer *out, const entry *item) {
    if (!item->labels.count && !item->formerly && !item->is_planned)
        return;
    kbn_put_link_key(out, &item->key);
    kbn_put_int(out, item->left_wall_ms);
    kbn_put_string(out, item->formerly);
    kbn_put_uint(out, item->is_planned);
    kbn_put_uint(out, item->labels.count);
    KBN_EACH (label, item->labels) {
        kbn_put_string(out, label->name);
        kbn_put_string(out, label->value);
    }
}

/* Returns NULL at the end. */
static entry *get_entry(kbn_cursor *in, kbn_arena *arena) {
    if (in->failed || !kbn_cursor_more(in))
        return NULL;
    entry *item = kbn_arena_alloc(arena, 1, sizeof *item);
    item->key = kbn_get_link_key(in);
    item->left_wall_ms = kbn_get_int(in);
    item->formerly = kbn_get_string(in);
    item->is_planned = kbn_get_below(in, 2);
    item->labels.count = kbn_get_below(in, KBN_MAX_SECTION_SETTINGS + 2);
    item->labels.items = kbn_arena_alloc(arena, item->labels.count, sizeof(kbn_label));
    KBN_EACH (label, item->labels) {
        label->name = kbn_get_text(in);
        label->value = kbn_get_text(in);
    }
    return in->failed || !item->key.from ? NULL : item;
}

void kbn_catalog_encode(const kbn_mesh *mesh, kbn_cursor before, int64_t wall_ms, int64_t keep_ms,
                        kbn_buffer *out) {
    KBN_EACH (site, mesh->brokers) {
        put_entry(out, &(entry){.key = {.from = site->name},
                                .formerly = site->formerly,
                                .is_planned = site->planned,
                                .labels = site->labels});
        KBN_EACH (link, site->links)
            put_entry(out, &(entry){.key = link->key, .labels = link->labels});
    }
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    for (entry *old; (old = get_entry(&before, &arena));) {
        const kbn_mesh_broker *site = kbn_mesh_find_broker(mesh, old->key.from, NULL);
        if (site && (!old->key.to || kbn_mesh_find_link(site, &old->key)))
            continue;
        if (!old->left_wall_ms)
            old->left_wall_ms = wall_ms;
        /* The earlier name may be in use again. */
        if (old->formerly && kbn_mesh_find_broker(mesh, old->formerly, NULL))
            old->formerly = NULL;
        if (old->left_wall_ms >= wall_ms - keep_ms)
            put_entry(out, old);
    }
}

void kbn_catalog_decode(kbn_cursor in, kbn_catalog *catalog) {
    for (entry *item; (item = get_entry(&in, &catalog->arena));) {
        const kbn_link_key *key = &item->key;
        kbn_table_put_text(&catalog->entries, kbn_link_index_of(key->from, key->to, key->name).text, item);
        /* What the mesh file has now comes first, and wins. */
        if (item->formerly && !kbn_table_get_text(&catalog->renamed, item->formerly))
            kbn_table_put_text(&catalog->renamed, item->formerly, item);
    }
}

void kbn_catalog_free(kbn_catalog *catalog) {
    kbn_table_clear(&catalog->entries, NULL);
    kbn_table_clear(&catalog->renamed, NULL);
    kbn_arena_free(&catalog->arena);
}

static const entry *find(const kbn_catalog *catalog, const char *from, const char *to, const char *name) {
    return kbn_table_get_text(&catalog->entries, kbn_link_index_of(from, to, name).text);
}

/* A site that has itself been renamed since does not count, because history follows only one earlier name. */
static const entry *find_successor(const kbn_catalog *catalog, const char *name) {
    const entry *site = kbn_table_get_text(&catalog->renamed, name);
    return site && !kbn_table_get_text(&catalog->renamed, site->key.from) ? site : NULL;
}

const char *kbn_catalog_present_name(const kbn_catalog *catalog, const char *name) {
    const entry *site = find_successor(catalog, name);
    return site ? site->key.from : name;
}

const char *kbn_catalog_former_name(const kbn_catalog *catalog, const char *name) {
    const entry *site = find(catalog, name, NULL, NULL);
    return site && site->formerly && find_successor(catalog, site->formerly) == site ? site->formerly : NULL;
}

bool kbn_catalog_is_planned(const kbn_catalog *catalog, const char *name) {
    const entry *site = find(catalog, name, NULL, NULL);
    return site && site->is_planned;
}

static bool is_extreme_of_metric(const char *name) {
    const char *ending = strrchr(name, '_');
    if (!ending || (strcmp(ending, "_min") != 0 && strcmp(ending, "_max") != 0))
        return false;
    KBN_AUTO_FREE char *metric = kbn_strndup(name, (size_t)(ending - name));
    return kbn_metric_find(metric) < KBN_METRIC_COUNT ||
           kbn_broker_metric_find(metric) < KBN_BROKER_METRIC_COUNT;
}

/* The mesh file refuses the names of a link's own attributes, but not those that only tables have. */
static bool is_other_column(const char *name) {
    static const char *const columns[] = {
        "time", "samples", "up_pct",    "unknown_pct", "outages", "rtt_p50_ms",      "rtt_p95_ms",
        "up_s", "down_s",  "unknown_s", "broker",      "rough",   "longest_outage_s"};
    return kbn_word_find(columns, KBN_COUNT(columns), name) < KBN_COUNT(columns) ||
           is_extreme_of_metric(name) || kbn_text_starts_with(name, "from.") ||
           kbn_text_starts_with(name, "to.") || kbn_text_starts_with(name, "label.");
}

kbn_labels kbn_catalog_labels(const kbn_catalog *catalog, const kbn_grant *grant, const kbn_link_key *key,
                              kbn_arena *arena) {
    struct {
        const entry *owner;
        const char *prefix;
    } parts[] = {{.prefix = ""}, {.prefix = "from."}, {.prefix = "to."}};
    parts[kbn_is_broker_series(key) ? 0 : 1].owner = find(catalog, key->from, NULL, NULL);
    if (key->kind == KBN_KIND_BROKER && !kbn_is_broker_series(key)) {
        parts[0].owner = find(catalog, key->from, key->to, key->name);
        parts[2].owner = kbn_sees_broker(grant, key->to) ? find(catalog, key->to, NULL, NULL) : NULL;
    }
    size_t count = 0;
    for (size_t i = 0; i < KBN_COUNT(parts); i++)
        count += parts[i].owner ? parts[i].owner->labels.count : 0;
    kbn_labels labels = {.items = kbn_arena_alloc(arena, count, sizeof(kbn_label))};
    for (size_t i = 0; i < KBN_COUNT(parts); i++) {
        if (!parts[i].owner)
            continue;
        KBN_EACH (label, parts[i].owner->labels) {
            const char *prefix = i == 0 && is_other_column(label->name) ? "label." : parts[i].prefix;
            KBN_AUTO_FREE char *name = kbn_format("%s%s", prefix, label->name);
            labels.items[labels.count++] = (kbn_label){.name = kbn_arena_strdup(arena, name),
                                                       .value = kbn_arena_strdup(arena, label->value)};
        }
    }
    return labels;
}

const char *kbn_labels_get(kbn_labels labels, const char *name) {
    KBN_EACH (label, labels)
        if (strcmp(label->name, name) == 0)
            return label->value;
    return NULL;
}

void kbn_labels_add_names(kbn_labels labels, kbn_strings *names) {
    KBN_EACH (label, labels)
        if (!kbn_strings_has(names, label->name))
            kbn_strings_add(names, label->name);
}
