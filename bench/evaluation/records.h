/* records.h: the stream file, which kbn-bench's commands pass to each other. Each line is a time in ms, a
 * blank, and a record: an N-Triples statement, a <report>, or a JSON object for an event or an MQTT message.
 */
#pragma once

#include <stdio.h>

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum { KBN_MAX_RECORD_LINE = 32 << 20 };
#define KBN_RECORDS_HEADER "# kbn stream "
#define KBN_RECORDS_VERSION "1"

typedef struct {
    FILE *file;
    const char *name;
    kbn_buffer line;
    int line_number;
    bool after_return;
    size_t bad_lines;
    /* These two describe the last record that was read. */
    int64_t time_ms;
    const char *record;
} kbn_records;

/* Opens `path`, which it borrows. "-" is standard input. */
bool kbn_records_open(kbn_records *records, const char *path, kbn_error *err);
/* Reads the next record, or returns false at the end. It skips comments, and it logs, counts and skips bad
 * lines. */
bool kbn_records_next(kbn_records *records);
/* Logs and counts the last line as bad. The caller then skips it. */
void kbn_records_reject(kbn_records *records, const char *cause);
/* Closes the file, and fails if any line was bad. */
bool kbn_records_close(kbn_records *records, kbn_error *err);

void kbn_records_print_header(void);
void kbn_records_print(int64_t time_ms, const char *record);
/* Fails if anything could not be written to standard output. */
bool kbn_output_flush(kbn_error *err);
