#include "records.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/base/units.h"
#include "kbn/knowledge/stream.h"

enum { MOST_NAMED_LINES = 20 };

bool kbn_records_open(kbn_records *records, const char *path, kbn_error *err) {
    bool piped = strcmp(path, "-") == 0;
    *records =
        (kbn_records){.file = piped ? stdin : fopen(path, "re"), .name = piped ? "standard input" : path};
    return records->file || kbn_fail_errno(err, "cannot read %s", path);
}

void kbn_records_reject(kbn_records *records, const char *cause) {
    if (records->bad_lines++ < MOST_NAMED_LINES)
        kbn_log_warning("%s:%d: %s", records->name, records->line_number, cause);
}

static bool read_line(kbn_records *records) {
    kbn_buffer_truncate(&records->line, 0);
    int character = getc_unlocked(records->file);
    if (character == '\n' && records->after_return)
        character = getc_unlocked(records->file);
    for (; character != EOF && character != '\n' && character != '\r';
         character = getc_unlocked(records->file))
        if (records->line.size <= KBN_MAX_RECORD_LINE)
            kbn_buffer_add_char(&records->line, (char)character);
    records->after_return = character == '\r';
    records->line_number++;
    return character != EOF || records->line.size;
}

bool kbn_records_next(kbn_records *records) {
    while (read_line(records)) {
        if (!records->line.size)
            continue;
        kbn_error err;
        bool is_text = records->line.size <= KBN_MAX_RECORD_LINE
                           ? kbn_text_check(records->line.data, records->line.size, NULL, &err)
                           : kbn_fail(&err, "the line is over 32 MiB");
        if (!is_text) {
            kbn_records_reject(records, err.text);
            continue;
        }
        char *text =
            kbn_text_trim(records->line.data + kbn_utf8_mark_length(records->line.data, records->line.size));
        if (kbn_text_starts_with(text, KBN_RECORDS_HEADER) &&
            strcmp(text, KBN_RECORDS_HEADER KBN_RECORDS_VERSION) != 0) {
            kbn_records_reject(records, "this release reads only version " KBN_RECORDS_VERSION);
            return false;
        }
        if (*text == '#' || !*text)
            continue;
        char *rest = text + strcspn(text, " \t");
        if (*rest)
            *rest++ = '\0';
        records->record = kbn_text_trim(rest);
        if (*records->record && kbn_parse_integer(text, 0, KBN_MAX_STREAM_TIME, &records->time_ms, NULL))
            return true;
        kbn_records_reject(records, "a line is a time in ms, a blank and a record");
    }
    return false;
}

bool kbn_records_close(kbn_records *records, kbn_error *err) {
    bool read = !ferror(records->file) || kbn_fail_errno(err, "cannot read %s", records->name);
    if (records->file != stdin)
        fclose(records->file);
    kbn_buffer_free(&records->line);
    return read &&
           (!records->bad_lines || kbn_fail(err, "%s: bad lines: %zu", records->name, records->bad_lines));
}

void kbn_records_print_header(void) {
    puts(KBN_RECORDS_HEADER KBN_RECORDS_VERSION);
}

void kbn_records_print(int64_t time_ms, const char *record) {
    printf("%" PRId64 " %s\n", time_ms, record);
}

bool kbn_output_flush(kbn_error *err) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || kbn_fail_errno(err, "cannot write to standard output");
}
