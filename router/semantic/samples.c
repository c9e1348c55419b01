#include "samples.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kbn/model/demand.h"

enum { FADE_MS = 30000 };
#define FORGOTTEN_BYTES 1.0

typedef struct {
    double bytes; /* They fade with time. */
    size_t count;
    uint64_t filters[];
} sample;

static int by_number(const void *a, const void *b) {
    return KBN_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Returns NULL if there is no room for a new one. */
static sample *find_or_add(kbn_match_samples *samples, const uint64_t *ids, size_t count) {
    sample *found = kbn_table_get(&samples->by_filters, ids, count * sizeof *ids);
    if (found || kbn_table_count(&samples->by_filters) >= KBN_MAX_SAMPLES ||
        samples->filter_count + count > KBN_MAX_SAMPLED_FILTERS)
        return found;
    found = kbn_alloc(1, sizeof *found + count * sizeof *ids);
    found->count = count;
    memcpy(found->filters, ids, count * sizeof *ids);
    kbn_table_put(&samples->by_filters, ids, count * sizeof *ids, found);
    samples->filter_count += count;
    return found;
}

void kbn_match_samples_count(kbn_match_samples *samples, size_t bytes) {
    /* Several sites can have the same filter, and a set has it once. */
    KBN_SORT(samples->matched, by_number);
    uint64_t *ids = samples->matched.items;
    size_t count = 0;
    KBN_EACH (id, samples->matched)
        if (!count || *id != ids[count - 1])
            ids[count++] = *id;
    samples->matched.count = 0;
    sample *counted = count ? find_or_add(samples, ids, count) : NULL;
    if (counted)
        counted->bytes += (double)bytes;
}

/* When the table is nearly full, the sets below the mean make room for new ones. */
static double forget_below(const kbn_match_samples *samples) {
    size_t count = kbn_table_count(&samples->by_filters);
    if (count < KBN_MAX_SAMPLES && samples->filter_count < KBN_MAX_SAMPLED_FILTERS * 9 / 10)
        return FORGOTTEN_BYTES;
    double sum = 0;
    KBN_TABLE_EACH (sample, each, samples->by_filters)
        sum += each->bytes;
    return sum / (double)count;
}

void kbn_match_samples_age(kbn_match_samples *samples, int64_t now_ms) {
    double fading = exp((double)(samples->aged_ms - now_ms) / FADE_MS), threshold = forget_below(samples);
    samples->aged_ms = now_ms;
    KBN_TABLE_EACH (sample, each, samples->by_filters) {
        if (each->bytes > threshold) {
            each->bytes *= fading;
            continue;
        }
        samples->filter_count -= each->count;
        free(kbn_table_remove(&samples->by_filters, each->filters, each->count * sizeof *each->filters));
    }
}

json_t *kbn_match_samples_to_json(const kbn_match_samples *samples) {
    json_t *list = json_array();
    KBN_TABLE_EACH (sample, each, samples->by_filters) {
        KBN_AUTO_BUFFER ids = {0};
        for (size_t i = 0; i < each->count; i++)
            kbn_buffer_printf(&ids, "%s%" PRIx64, i ? " " : "", each->filters[i]);
        /* Six digits of a rate are plenty, and keep the report small. */
        KBN_AUTO_FREE char *rate = kbn_format("%.6g", each->bytes * 1000 / FADE_MS);
        json_array_append_new(
            list, json_pack("{so ss}", "rate", json_loads(rate, JSON_DECODE_ANY, NULL), "filters", ids.data));
    }
    return list;
}

void kbn_match_samples_free(kbn_match_samples *samples) {
    kbn_table_clear(&samples->by_filters, free);
    free(samples->matched.items);
}
