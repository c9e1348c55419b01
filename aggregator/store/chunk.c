#include "store/chunk.h"

#include <assert.h>

#include "store/series.h"

/* A column with gaps has their pattern first, and then only the values that are there. The first column
 * without gaps is the reference of the later ones, and a mean is the reference of its least and most. */

static size_t gather(const int64_t *column, size_t rows, int64_t *dense) {
    size_t count = 0;
    for (size_t row = 0; row < rows; row++)
        if (column[row] != KBN_NO_VALUE)
            dense[count++] = column[row];
    return count;
}

static void put_column(const kbn_column *column, size_t first, size_t rows, const int64_t **reference,
                       kbn_buffer *out) {
    int64_t values[KBN_MAX_CHUNK_ROWS], other[KBN_MAX_CHUNK_ROWS];
    size_t count = gather(column->values + first, rows, values);
    if (count == 0)
        return;
    kbn_put_uint(out, column->metric < KBN_METRIC_COUNT ? column->metric + 1 : 0);
    if (column->metric == KBN_METRIC_COUNT)
        kbn_put_string(out, column->name);
    kbn_put_uint(out, rows - count);
    if (count < rows) {
        for (size_t row = 0; row < rows; row++)
            other[row] = column->values[first + row] != KBN_NO_VALUE;
        kbn_numbers_pack(other, NULL, rows, out);
    }
    kbn_numbers_pack(values, count == rows ? *reference : NULL, count, out);
    if (count == rows && !*reference)
        *reference = column->values + first;
    if (column->least) {
        kbn_numbers_pack(other, values, gather(column->least + first, rows, other), out);
        kbn_numbers_pack(other, values, gather(column->most + first, rows, other), out);
    }
}

void kbn_chunk_encode(const kbn_series *series, size_t first_row, size_t rows, kbn_buffer *out) {
    assert(rows >= 1 && rows <= KBN_MAX_CHUNK_ROWS && first_row + rows <= series->rows);
    kbn_put_uint(out, rows);
    kbn_put_uint(out, series->summarised);
    kbn_numbers_pack(series->wall_ms + first_row, NULL, rows, out);
    kbn_numbers_pack(series->states + first_row, NULL, rows, out);
    if (series->summarised)
        kbn_numbers_pack(series->samples + first_row, NULL, rows, out);
    const int64_t *reference = NULL;
    KBN_EACH (column, series->columns)
        put_column(column, first_row, rows, &reference, out);
}

static void scatter(const int64_t *dense, size_t count, const int64_t *present, size_t rows,
                    int64_t *column) {
    for (size_t row = 0, used = 0; row < rows && used < count; row++)
        if (count == rows || present[row])
            column[row] = dense[used++];
}

static void get_column(kbn_cursor *in, kbn_series *series, const int64_t **reference) {
    int64_t present[KBN_MAX_CHUNK_ROWS] = {0}, values[KBN_MAX_CHUNK_ROWS], other[KBN_MAX_CHUNK_ROWS];
    uint32_t code = kbn_get_below(in, KBN_METRIC_COUNT + 1);
    kbn_column *column =
        kbn_series_ensure_column(series, code ? code - 1 : KBN_METRIC_COUNT, code ? "" : kbn_get_text(in));
    size_t rows = series->rows, count = rows - kbn_get_below(in, rows);
    if (count < rows)
        kbn_numbers_unpack(in, NULL, rows, present);
    kbn_numbers_unpack(in, count == rows ? *reference : NULL, count, values);
    scatter(values, count, present, rows, column->values);
    if (count == rows && !*reference)
        *reference = column->values;
    int64_t *extremes[] = {column->least, column->most};
    for (size_t i = 0; series->summarised && i < KBN_COUNT(extremes); i++) {
        kbn_numbers_unpack(in, values, count, other);
        scatter(other, count, present, rows, extremes[i]);
    }
}

bool kbn_chunk_decode(kbn_cursor in, kbn_series *series) {
    size_t rows = kbn_get_below(&in, KBN_MAX_CHUNK_ROWS + 1);
    series->summarised = kbn_get_below(&in, 2);
    if (rows == 0)
        return false;
    kbn_series_add_rows(series, rows);
    kbn_numbers_unpack(&in, NULL, rows, series->wall_ms);
    kbn_numbers_unpack(&in, NULL, rows, series->states);
    if (series->summarised)
        kbn_numbers_unpack(&in, NULL, rows, series->samples);
    for (size_t row = 0; row < rows; row++)
        in.failed |= series->wall_ms[row] < 0 || (uint64_t)series->states[row] >= KBN_LINK_STATE_COUNT;
    const int64_t *reference = NULL;
    while (!in.failed && kbn_cursor_more(&in))
        get_column(&in, series, &reference);
    return !in.failed;
}
