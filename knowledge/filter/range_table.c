#include "filter/range_table.h"

#include <string.h>

enum {
    BUCKETS = 16,
    /* A column costs a message about as much as this many entries do, and one more for each word of its row.
     */
    COLUMN_COST = 6,
};

typedef struct {
    kbn_key pivots[BUCKETS - 1]; /* the least key of each bucket but the first */
    uint32_t variable;
} column;

/* The rows follow the columns. */
struct kbn_range_table {
    size_t entry_count, word_count, column_count;
    column columns[];
};

typedef struct {
    uint32_t variable, entry;
    kbn_key least, most;
} range;

/* The ranges of one variable. */
typedef struct {
    size_t first, count;
} run;

static size_t row_offset(const kbn_range_table *table, size_t column_number, size_t bucket) {
    return (column_number * BUCKETS + bucket) * table->word_count;
}

static size_t bucket_of(const column *own, kbn_key key) {
    size_t bucket = 0;
    for (size_t step = BUCKETS / 2; step; step /= 2)
        bucket += step * (key >= own->pivots[bucket + step - 1]);
    return bucket;
}

static int by_variable(const void *left, const void *right) {
    return KBN_ORDER(((const range *)left)->variable, ((const range *)right)->variable);
}

static int by_key(const void *left, const void *right) {
    return KBN_ORDER(*(const kbn_key *)left, *(const kbn_key *)right);
}

/* A missing value has the first bucket to itself, and the others share the ranges' ends evenly. */
static void choose_pivots(column *own, const range *ranges, size_t count) {
    KBN_AUTO_FREE kbn_key *ends = kbn_alloc(2 * count, sizeof *ends);
    size_t end_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].least > KBN_KEY_LEAST_NUMBER)
            ends[end_count++] = ranges[i].least;
        if (ranges[i].most < KBN_KEY_MOST_NUMBER)
            ends[end_count++] = ranges[i].most + 1;
    }
    kbn_sort(ends, end_count, sizeof *ends, by_key);
    own->pivots[0] = KBN_KEY_MISSING + 1;
    for (size_t i = 1; i < BUCKETS - 1; i++)
        own->pivots[i] = end_count ? ends[i * end_count / (BUCKETS - 1)] : UINT64_MAX;
}

static void fill_column(kbn_range_table *table, size_t number, const range *ranges, size_t count) {
    column *own = &table->columns[number];
    uint64_t *rows = (uint64_t *)(table->columns + table->column_count);
    own->variable = ranges->variable;
    choose_pivots(own, ranges, count);
    memset(rows + row_offset(table, number, 0), 0xff, BUCKETS * table->word_count * sizeof *rows);
    for (const range *each = ranges; each < ranges + count; each++) {
        size_t first = bucket_of(own, each->least), last = bucket_of(own, each->most);
        for (size_t bucket = 0; bucket < BUCKETS; bucket++)
            if (bucket < first || bucket > last)
                rows[row_offset(table, number, bucket) + each->entry / 64] &=
                    ~(UINT64_C(1) << each->entry % 64);
    }
}

/* Returns how many ranges it has listed, in the order of their variables. */
static size_t list_ranges(const kbn_predicate_entry *entries, size_t count, range *ranges) {
    size_t listed = 0;
    for (uint32_t i = 0; i < count; i++)
        for (size_t k = 0; k < KBN_INLINE_BOUNDS && entries[i].variables[k]; k++)
            ranges[listed++] = (range){.variable = entries[i].variables[k],
                                       .entry = i,
                                       .least = entries[i].least[k],
                                       .most = entries[i].least[k] + entries[i].span[k]};
    kbn_sort(ranges, listed, sizeof *ranges, by_variable);
    return listed;
}

kbn_range_table *kbn_range_table_new(const kbn_predicate_entry *entries, size_t count) {
    KBN_AUTO_FREE range *ranges = kbn_alloc(count * KBN_INLINE_BOUNDS, sizeof *ranges);
    size_t range_count = list_ranges(entries, count, ranges), word_count = (count + 63) / 64;
    KBN_ARRAY(run) runs = {0};
    for (size_t first = 0, end = 0; first < range_count; first = end) {
        while (end < range_count && ranges[end].variable == ranges[first].variable)
            end++;
        if (end - first >= COLUMN_COST + word_count)
            KBN_APPEND(runs, (run){.first = first, .count = end - first});
    }
    kbn_range_table *table =
        kbn_alloc(1, sizeof *table + runs.count * (sizeof(column) + BUCKETS * word_count * sizeof(uint64_t)));
    *table = (kbn_range_table){.entry_count = count, .word_count = word_count, .column_count = runs.count};
    for (size_t i = 0; i < runs.count; i++)
        fill_column(table, i, ranges + runs.items[i].first, runs.items[i].count);
    free(runs.items);
    return table;
}

void kbn_range_table_find(const kbn_range_table *table, const kbn_key *keys, uint64_t *words) {
    const uint64_t *rows = (const uint64_t *)(table->columns + table->column_count);
    size_t word_count = table->word_count;
    memset(words, 0xff, word_count * sizeof *words);
    words[word_count - 1] >>= 64 * word_count - table->entry_count;
    for (size_t number = 0; number < table->column_count; number++) {
        const column *own = &table->columns[number];
        const uint64_t *row = rows + row_offset(table, number, bucket_of(own, keys[own->variable]));
        for (size_t i = 0; i < word_count; i++)
            words[i] &= row[i];
    }
}
