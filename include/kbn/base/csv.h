/* csv.h: tables as people and spreadsheets save them, read one row at a time in constant memory.
 * A table is UTF-8, with any line ends, and with commas, semicolons, tabs or bars between its cells. Blanks
 * around a cell are dropped unless they stand inside its quotes. Errors start with "FILE:LINE: ". */
#pragma once

#include <stdio.h>

#include "kbn/base/units.h"

enum { KBN_MAX_CSV_ROW = 64 << 10, KBN_MAX_CSV_COLUMNS = 256, KBN_MAX_CSV_TITLE_LINES = 100 };
#define KBN_CSV_ABSENT SIZE_MAX

typedef struct kbn_csv kbn_csv;

/* Opens `path`, or standard input for "-". The header is the first line that has all the `required`
 * columns, in any order, and the lines above it are skipped. It returns NULL on failure. */
kbn_csv *kbn_csv_open(const char *path, const char *const *required, size_t count, kbn_error *err);
/* Does the same for a file that is open already. The reader owns the file from then on, even after a
 * failure. */
kbn_csv *kbn_csv_adopt(FILE *file, const char *name, const char *const *required, size_t count,
                       kbn_error *err);
/* Closes the reader, and sets `*csv` to NULL. It does nothing if that is NULL already. */
void kbn_csv_close(kbn_csv **csv);
#define KBN_AUTO_CSV KBN_AUTO(kbn_csv_close) kbn_csv

/* Returns the index of a column, or KBN_CSV_ABSENT. Only letters and digits count, in any case, so
 * "rtt_ms" finds "RTT (ms)". */
size_t kbn_csv_find(const kbn_csv *csv, const char *name);
size_t kbn_csv_column_count(const kbn_csv *csv);
/* Returns a column's name as the header spells it. */
const char *kbn_csv_column_name(const kbn_csv *csv, size_t column);

typedef enum { KBN_CSV_ROW, KBN_CSV_END, KBN_CSV_FAILED } kbn_csv_step;

/* Moves to the next row, past empty ones, "#" comments and repeats of the header. */
kbn_csv_step kbn_csv_next(kbn_csv *csv, kbn_error *err);
/* Returns the number of the line on which the current row starts. */
int kbn_csv_line(const kbn_csv *csv);

/* Returns a cell of the current row, or "" for an absent column. The text is valid until the next row is
 * read. */
const char *kbn_csv_text(const kbn_csv *csv, size_t column);
/* Returns whether the cell is blank, or holds a word for no value, such as NA, N/A, null or a dash. */
bool kbn_csv_is_empty(const kbn_csv *csv, size_t column);
/* Reads 1234.5, 1234,5 or 1,234.5, with `unit` after it or not. Refuses to guess what "1,234" means
 * unless the file has shown it. `unit` may be NULL. */
bool kbn_csv_number(kbn_csv *csv, size_t column, const char *unit, kbn_milli *value, kbn_error *err);

/* Puts "FILE:LINE: COLUMN: " before the caller's own error about a cell, or, with KBN_CSV_ABSENT, about
 * the row. Returns false. */
bool kbn_csv_locate_error(const kbn_csv *csv, size_t column, kbn_error *err);
