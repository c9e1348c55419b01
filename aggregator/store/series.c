#include "store/series.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef KBN_ARRAY(int64_t **) array_list;

/* Returns the address of each array that has an item for each row. The caller frees `items`. */
static array_list arrays_of(kbn_series *series) {
    array_list list = {0};
    KBN_APPEND(list, &series->wall_ms);
    KBN_APPEND(list, &series->states);
    if (series->summarised)
        KBN_APPEND(list, &series->samples);
    KBN_EACH (column, series->columns) {
        KBN_APPEND(list, &column->values);
        if (series->summarised) {
            KBN_APPEND(list, &column->least);
            KBN_APPEND(list, &column->most);
        }
    }
    return list;
}

void kbn_series_free(kbn_series *series) {
    array_list arrays = arrays_of(series);
    KBN_EACH (array, arrays)
        free(**array);
    free(arrays.items);
    free(series->columns.items);
    *series = (kbn_series){0};
}

/* Room beyond the last row always holds KBN_NO_VALUE. */
static void widen(int64_t **array, size_t used, size_t capacity) {
    *array = kbn_realloc(*array, capacity, sizeof **array);
    for (size_t row = used; row < capacity; row++)
        (*array)[row] = KBN_NO_VALUE;
}

static void set_capacity(kbn_series *series, size_t capacity) {
    array_list arrays = arrays_of(series);
    KBN_EACH (array, arrays)
        widen(*array, series->rows, capacity);
    free(arrays.items);
    series->capacity = capacity;
}

size_t kbn_series_add_rows(kbn_series *series, size_t count) {
    if (series->rows + count > series->capacity)
        set_capacity(series, KBN_MAX(series->rows + count, KBN_MAX(2 * series->capacity, 16)));
    series->rows += count;
    return series->rows - count;
}

kbn_link_key kbn_broker_series_key(const char *broker) {
    return (kbn_link_key){.from = broker, .to = broker, .name = NULL, .kind = KBN_KIND_BROKER};
}

bool kbn_is_broker_series(const kbn_link_key *key) {
    return key->kind == KBN_KIND_BROKER && key->to && strcmp(key->from, key->to) == 0;
}

const kbn_column *kbn_series_find(const kbn_series *series, const char *name) {
    KBN_EACH (column, series->columns)
        if (strcmp(column->name, name) == 0)
            return column;
    return NULL;
}

kbn_column *kbn_series_ensure_column(kbn_series *series, kbn_metric metric, const char *name) {
    KBN_EACH (column, series->columns)
        if (column->metric == metric && (metric < KBN_METRIC_COUNT || strcmp(column->name, name) == 0))
            return column;
    kbn_column column = {.metric = metric};
    snprintf(column.name, sizeof column.name, "%s",
             metric < KBN_METRIC_COUNT ? kbn_metrics[metric].name : name);
    widen(&column.values, 0, series->capacity);
    if (series->summarised) {
        widen(&column.least, 0, series->capacity);
        widen(&column.most, 0, series->capacity);
    }
    KBN_APPEND(series->columns, column);
    return &series->columns.items[series->columns.count - 1];
}

static void set_value(kbn_column *column, size_t row, kbn_milli value) {
    column->values[row] = value;
    if (column->least)
        column->least[row] = column->most[row] = value;
}

void kbn_series_add_sample(kbn_series *series, int64_t wall_ms, const kbn_link_report *link) {
    size_t row = kbn_series_add_rows(series, 1);
    series->wall_ms[row] = wall_ms;
    series->states[row] = link->state;
    if (series->summarised)
        series->samples[row] = 1;
    const kbn_values *values = &link->values;
    for (kbn_metric_set left = values->present; left; left &= left - 1) {
        kbn_metric metric = (kbn_metric)__builtin_ctz(left);
        set_value(kbn_series_ensure_column(series, metric, ""), row, values->of[metric]);
    }
    for (size_t i = 0; i < values->custom_count; i++)
        set_value(kbn_series_ensure_column(series, KBN_METRIC_COUNT, values->custom[i].name), row,
                  values->custom[i].value);
}

/* Makes each row a summary of itself. */
static void make_summarised(kbn_series *series) {
    if (series->summarised)
        return;
    series->summarised = true;
    if (series->capacity == 0)
        return;
    widen(&series->samples, 0, series->capacity);
    for (size_t row = 0; row < series->rows; row++)
        series->samples[row] = 1;
    KBN_EACH (column, series->columns) {
        column->least = kbn_memdup(column->values, series->capacity * sizeof *column->values);
        column->most = kbn_memdup(column->values, series->capacity * sizeof *column->values);
    }
}

void kbn_series_append(kbn_series *series, const kbn_series *more, int64_t start_wall_ms,
                       int64_t end_wall_ms) {
    size_t first = 0, end = more->rows;
    while (first < end && more->wall_ms[first] < start_wall_ms)
        first++;
    while (first < end && more->wall_ms[end - 1] > end_wall_ms)
        end--;
    if (first == end)
        return;
    if (more->summarised)
        make_summarised(series);
    size_t at = kbn_series_add_rows(series, end - first), size = (end - first) * sizeof(int64_t);
    memcpy(series->wall_ms + at, more->wall_ms + first, size);
    memcpy(series->states + at, more->states + first, size);
    for (size_t row = first; series->summarised && row < end; row++)
        series->samples[at + row - first] = more->summarised ? more->samples[row] : 1;
    KBN_EACH (source, more->columns) {
        kbn_column *column = kbn_series_ensure_column(series, source->metric, source->name);
        memcpy(column->values + at, source->values + first, size);
        if (column->least) {
            memcpy(column->least + at, (source->least ? source->least : source->values) + first, size);
            memcpy(column->most + at, (source->most ? source->most : source->values) + first, size);
        }
    }
}

typedef struct {
    int64_t wall_ms;
    size_t row;
} row_time;

static int by_time(const void *left, const void *right) {
    const row_time *a = left, *b = right;
    return a->wall_ms != b->wall_ms ? KBN_ORDER(a->wall_ms, b->wall_ms) : KBN_ORDER(a->row, b->row);
}

static int by_metric(const void *left, const void *right) {
    const kbn_column *a = left, *b = right;
    return a->metric != b->metric ? KBN_ORDER(a->metric, b->metric) : strcmp(a->name, b->name);
}

void kbn_series_sort(kbn_series *series) {
    KBN_SORT(series->columns, by_metric);
    size_t ordered = 1;
    while (ordered < series->rows && series->wall_ms[ordered - 1] <= series->wall_ms[ordered])
        ordered++;
    if (ordered >= series->rows)
        return;
    KBN_AUTO_FREE row_time *order = kbn_alloc(series->rows, sizeof *order);
    for (size_t row = 0; row < series->rows; row++)
        order[row] = (row_time){.wall_ms = series->wall_ms[row], .row = row};
    kbn_sort(order, series->rows, sizeof *order, by_time);
    array_list arrays = arrays_of(series);
    KBN_EACH (array, arrays) {
        KBN_AUTO_FREE int64_t *before = kbn_memdup(**array, series->rows * sizeof *before);
        for (size_t row = 0; row < series->rows; row++)
            (**array)[row] = before[order[row].row];
    }
    free(arrays.items);
}

static void merge_values(kbn_column *column, const int64_t *samples, size_t first, size_t end, size_t into) {
    bool adds_up = column->metric < KBN_METRIC_COUNT && kbn_metrics[column->metric].unit->adds_up;
    double sum = 0, weight = 0;
    kbn_milli least = INT64_MAX, most = KBN_NO_VALUE;
    for (size_t row = first; row < end; row++) {
        if (column->values[row] == KBN_NO_VALUE)
            continue;
        sum += (double)column->values[row] * (adds_up ? 1 : (double)samples[row]);
        weight += (double)samples[row];
        least = KBN_MIN(least, column->least[row]);
        most = KBN_MAX(most, column->most[row]);
    }
    column->values[into] = weight > 0 ? llround(adds_up ? sum : sum / weight) : KBN_NO_VALUE;
    column->least[into] = weight > 0 ? least : KBN_NO_VALUE;
    column->most[into] = most;
}

static void merge_rows(kbn_series *series, size_t first, size_t end, size_t into) {
    KBN_EACH (column, series->columns)
        merge_values(column, series->samples, first, end, into);
    int64_t samples = 0, state = KBN_LINK_UP;
    for (size_t row = first; row < end; row++) {
        samples += series->samples[row];
        if (state == KBN_LINK_UP || series->states[row] == KBN_LINK_DOWN)
            state = series->states[row];
    }
    series->samples[into] = samples;
    series->states[into] = state;
}

void kbn_series_summarise(kbn_series *series, int64_t step_ms) {
    kbn_series_sort(series);
    make_summarised(series);
    size_t rows = 0;
    for (size_t first = 0, end = 0; first < series->rows; first = end) {
        int64_t start_ms = series->wall_ms[first] - series->wall_ms[first] % step_ms;
        while (end < series->rows && series->wall_ms[end] - start_ms < step_ms)
            end++;
        merge_rows(series, first, end, rows);
        series->wall_ms[rows++] = start_ms;
    }
    series->rows = rows;
    if (rows)
        set_capacity(series, rows);
}

kbn_link_history *kbn_histories_ensure_link(kbn_histories *past, const kbn_link_key *key) {
    char name[3 * (KBN_MAX_NAME + 1) + 1];
    const char *parts[] = {key->from, key->to, key->name ? key->name : ""};
    size_t size = 0;
    for (size_t i = 0; i < KBN_COUNT(parts); i++) {
        size_t length = strnlen(parts[i], KBN_MAX_NAME);
        memcpy(name + size, parts[i], length);
        size += length;
        name[size++] = '\0';
    }
    name[size++] = (char)key->kind;
    kbn_link_history *link = kbn_table_get(&past->links, name, size);
    if (link)
        return link;
    link = kbn_arena_alloc(&past->arena, 1, sizeof *link);
    link->key = (kbn_link_key){.from = kbn_arena_strdup(&past->arena, key->from),
                               .to = kbn_arena_strdup(&past->arena, key->to),
                               .name = kbn_arena_strdup(&past->arena, key->name),
                               .kind = key->kind};
    kbn_table_put(&past->links, name, size, link);
    return link;
}

static void free_link_past(void *link) {
    kbn_series_free(&((kbn_link_history *)link)->series);
}

void kbn_histories_free(kbn_histories *past) {
    kbn_table_clear(&past->links, free_link_past);
    kbn_arena_free(&past->arena);
}
