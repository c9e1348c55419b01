/* records.h: the file that joins the parts. Each line is a time in ms, a blank, and a record: an N-Triples
 * statement, a <report>, or a JSON object for an event or an MQTT message. */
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
    /* The last one read: */
    int64_t time_ms;
    const char *record;
} kbn_records;

/* "-" is standard input. It borrows `path`. */
bool kbn_records_open(kbn_records *records, const char *path, kbn_error *err);
/* False at the end. It passes over comments, and names and counts a line that has no time. */
bool kbn_records_next(kbn_records *records);
/* Names and counts the last line, which the caller then passes over. */
void kbn_records_reject(kbn_records *records, const char *cause);
/* Fails if any line was bad. */
bool kbn_records_close(kbn_records *records, kbn_error *err);

void kbn_records_print_header(void);
void kbn_records_print(int64_t time_ms, const char *record);
/* Fails if anything could not be written to standard output. */
bool kbn_output_flush(kbn_error *err);
