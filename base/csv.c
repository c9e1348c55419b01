#include "kbn/base/csv.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"

struct kbn_csv {
    FILE *file;
    char *path;
    bool after_return;
    int lines_read, row_line;
    kbn_buffer line;

    char separator;
    char decimal_mark; /* It is 0 until a number has shown which mark the file uses. */
    kbn_strings header;
    size_t least_cells;
    kbn_buffer cells; /* It holds the row's cells, each with a NUL after it. */
    KBN_ARRAY(size_t) starts;
};

/* Lines */

static kbn_csv_step refuse(const kbn_csv *csv, kbn_error *err, const char *cause) {
    kbn_error_set(err, KBN_FAULT_INVALID, "%s:%d: %s", csv->path, csv->row_line, cause);
    return KBN_CSV_FAILED;
}

static kbn_csv_step read_line(kbn_csv *csv, kbn_error *err) {
    kbn_buffer_truncate(&csv->line, 0);
    int byte = getc_unlocked(csv->file);
    if (byte == '\n' && csv->after_return)
        byte = getc_unlocked(csv->file);
    if (byte == EOF && !ferror(csv->file))
        return KBN_CSV_END;
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc_unlocked(csv->file)) {
        if (csv->line.size == KBN_MAX_CSV_ROW)
            return refuse(csv, err, "the row is longer than the limit of 64 KiB");
        kbn_buffer_add_char(&csv->line, (char)byte);
    }
    if (byte == EOF && ferror(csv->file)) {
        kbn_error_set_errno(err, "cannot read %s", csv->path);
        return KBN_CSV_FAILED;
    }
    csv->after_return = byte == '\r';
    csv->lines_read += csv->lines_read < INT_MAX - 1;
    if (!kbn_text_check(csv->line.data, csv->line.size, NULL, err)) {
        kbn_error_prefix(err, "%s:%d", csv->path, csv->lines_read);
        return KBN_CSV_FAILED;
    }
    /* Files that were joined have a byte order mark on later lines too. */
    for (size_t mark; (mark = kbn_utf8_mark_length(csv->line.data, csv->line.size));)
        kbn_buffer_consume(&csv->line, mark);
    return KBN_CSV_ROW;
}

/* Cells */

static const char *skip_padding(const kbn_csv *csv, const char *at) {
    return at + strspn(at, csv->separator == '\t' ? " " : " \t");
}

/* Takes what follows an opening quote. Returns NULL if the line ends first. */
static const char *take_quoted(kbn_csv *csv, const char *at) {
    for (; *at; at++) {
        if (*at == '"' && *++at != '"')
            return skip_padding(csv, at);
        kbn_buffer_add_char(&csv->cells, *at);
    }
    kbn_buffer_add_char(&csv->cells, '\n');
    return NULL;
}

/* Adds the line's cells to the row. Returns false if it ends inside quotes: the next line then goes on. */
static bool split_line(kbn_csv *csv, bool in_quotes) {
    for (const char *at = kbn_buffer_text(&csv->line);; at++, in_quotes = false) {
        if (!in_quotes) {
            KBN_APPEND(csv->starts, csv->cells.size);
            in_quotes = *skip_padding(csv, at) == '"';
            at = in_quotes ? skip_padding(csv, at) + 1 : at;
        }
        if (in_quotes && !(at = take_quoted(csv, at)))
            return false;
        const char *end = strchrnul(at, csv->separator);
        kbn_buffer_add(&csv->cells, at, (size_t)(end - at));
        size_t *start = &csv->starts.items[csv->starts.count - 1];
        if (!in_quotes)
            *start = (size_t)(kbn_text_trim(csv->cells.data + *start) - csv->cells.data);
        kbn_buffer_add_char(&csv->cells, '\0');
        if (!*(at = end))
            return true;
    }
}

static bool start_row(kbn_csv *csv) {
    kbn_buffer_truncate(&csv->cells, 0);
    csv->starts.count = 0;
    return split_line(csv, false);
}

const char *kbn_csv_text(const kbn_csv *csv, size_t column) {
    const char *text = column < csv->starts.count ? csv->cells.data + csv->starts.items[column] : "";
    /* Undoes kbn_buffer_add_csv()'s guard against formulas. */
    return text + (text[0] == '\'' && text[1] && strchr("=+-@", text[1]));
}

static bool is_blank(const char *text) {
    return !text[strspn(text, " \t")];
}

/* The header */

static bool same_name(const char *a, const char *b) {
    for (;; a++, b++) {
        while (*a && !isalnum((unsigned char)*a))
            a++;
        while (*b && !isalnum((unsigned char)*b))
            b++;
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

size_t kbn_csv_find(const kbn_csv *csv, const char *name) {
    for (size_t column = 0; column < csv->header.count; column++)
        if (same_name(csv->header.items[column], name))
            return column;
    return KBN_CSV_ABSENT;
}

/* Takes the line as the header, and returns how many of the required columns it has. */
static size_t try_header(kbn_csv *csv, char separator, const char *const *required, size_t count) {
    csv->separator = separator;
    kbn_strings_free(&csv->header);
    start_row(csv);
    KBN_EACH (start, csv->starts)
        kbn_strings_add(&csv->header, kbn_text_trim(csv->cells.data + *start));
    size_t found = csv->least_cells = 0;
    for (size_t i = 0; i < count; i++) {
        size_t column = kbn_csv_find(csv, required[i]);
        found += column != KBN_CSV_ABSENT;
        csv->least_cells = KBN_MAX(csv->least_cells, column + 1);
    }
    return found;
}

static bool check_header(const kbn_csv *csv, kbn_error *err) {
    if (csv->header.count > KBN_MAX_CSV_COLUMNS)
        return kbn_fail(err, "a table can have at most %d columns", KBN_MAX_CSV_COLUMNS);
    for (size_t column = 0; column < csv->header.count; column++) {
        const char *name = csv->header.items[column];
        if (!same_name(name, "") && kbn_csv_find(csv, name) != column)
            return kbn_fail(err, "two columns are called \"%.60s\"; remove or rename one", name);
    }
    return true;
}

static bool find_header(kbn_csv *csv, const char *const *required, size_t count, kbn_error *err) {
    KBN_AUTO_BUFFER wanted = {0};
    for (size_t i = 0; i < count; i++)
        kbn_buffer_printf(&wanted, "%s%s", i ? "," : "", required[i]);
    kbn_error nearest;
    kbn_error_set(&nearest, KBN_FAULT_INVALID, "%s: there is no header", csv->path);
    size_t most_found = 0;
    kbn_csv_step step = KBN_CSV_ROW;
    while (++csv->row_line <= KBN_MAX_CSV_TITLE_LINES + 1 && (step = read_line(csv, err)) == KBN_CSV_ROW) {
        for (const char *separator = ",;\t|"; *separator; separator++) {
            size_t found = try_header(csv, *separator, required, count), missing = 0;
            if (found == count)
                return check_header(csv, err) || kbn_csv_locate_error(csv, KBN_CSV_ABSENT, err);
            while (kbn_csv_find(csv, required[missing]) != KBN_CSV_ABSENT)
                missing++;
            if (found > most_found)
                kbn_error_set(&nearest, KBN_FAULT_INVALID, "%s:%d: the header has no column \"%s\"",
                              csv->path, csv->row_line, required[missing]);
            most_found = KBN_MAX(most_found, found);
        }
    }
    if (step == KBN_CSV_ROW)
        kbn_buffer_printf(&wanted, ", below at most %d other lines", KBN_MAX_CSV_TITLE_LINES);
    return step != KBN_CSV_FAILED &&
           kbn_fail(err, "%s; the table needs the columns %s", nearest.text, kbn_buffer_text(&wanted));
}

kbn_csv *kbn_csv_open(const char *path, const char *const *required, size_t count, kbn_error *err) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!file) {
        kbn_error_set_errno(err, "cannot read %s", path);
        return NULL;
    }
    return kbn_csv_adopt(file, file == stdin ? "standard input" : path, required, count, err);
}

kbn_csv *kbn_csv_adopt(FILE *file, const char *name, const char *const *required, size_t count,
                       kbn_error *err) {
    kbn_csv *csv = kbn_alloc(1, sizeof *csv);
    *csv = (kbn_csv){.file = file, .path = kbn_strdup(name)};
    if (!find_header(csv, required, count, err))
        kbn_csv_close(&csv);
    return csv;
}

void kbn_csv_close(kbn_csv **csv) {
    kbn_csv *self = *csv;
    if (!self)
        return;
    if (self->file != stdin)
        fclose(self->file);
    kbn_buffer_free(&self->line);
    kbn_buffer_free(&self->cells);
    kbn_strings_free(&self->header);
    free(self->starts.items);
    free(self->path);
    free(self);
    *csv = NULL;
}

size_t kbn_csv_column_count(const kbn_csv *csv) {
    return csv->header.count;
}

const char *kbn_csv_column_name(const kbn_csv *csv, size_t column) {
    return csv->header.items[column];
}

/* Rows */

int kbn_csv_line(const kbn_csv *csv) {
    return csv->row_line;
}

bool kbn_csv_locate_error(const kbn_csv *csv, size_t column, kbn_error *err) {
    if (column < csv->header.count)
        kbn_error_prefix(err, "%.60s", csv->header.items[column]);
    return kbn_fail_within(err, "%s:%d", csv->path, csv->row_line);
}

static size_t filled_cells(const kbn_csv *csv) {
    size_t count = csv->starts.count;
    while (count && is_blank(kbn_csv_text(csv, count - 1)))
        count--;
    return count;
}

static bool repeats_header(const kbn_csv *csv) {
    for (size_t column = 0; column < csv->header.count; column++)
        if (strcmp(kbn_csv_text(csv, column), csv->header.items[column]) != 0)
            return false;
    return true;
}

static kbn_csv_step read_row(kbn_csv *csv, kbn_error *err) {
    csv->row_line = csv->lines_read + 1;
    kbn_csv_step step = read_line(csv, err);
    for (bool whole = step != KBN_CSV_ROW || start_row(csv); !whole; whole = split_line(csv, true)) {
        if ((step = read_line(csv, err)) == KBN_CSV_FAILED)
            break;
        if (step == KBN_CSV_END || csv->cells.size > KBN_MAX_CSV_ROW)
            return refuse(csv, err, "a quote opens here and is not closed; write a quote in a cell as \"\"");
    }
    return step;
}

kbn_csv_step kbn_csv_next(kbn_csv *csv, kbn_error *err) {
    kbn_csv_step step;
    while ((step = read_row(csv, err)) == KBN_CSV_ROW) {
        size_t filled = filled_cells(csv);
        /* A name may start with "#" too, but then the row has all its cells. */
        bool comment = kbn_csv_text(csv, 0)[0] == '#' && filled < csv->least_cells;
        if (!filled || comment || repeats_header(csv))
            continue;
        if (csv->starts.count < csv->least_cells)
            return refuse(csv, err, "the row has fewer cells than the header");
        if (filled > csv->header.count)
            return refuse(csv, err,
                          "the row has more cells than the header; quote a cell that holds a comma");
        break;
    }
    return step;
}

/* Numbers */

bool kbn_csv_is_empty(const kbn_csv *csv, size_t column) {
    static const char *const words[] = {"", "-", "na", "n/a", "#n/a", "null", "none"};
    const char *text = skip_padding(csv, kbn_csv_text(csv, column));
    if (isdigit((unsigned char)*text))
        return false;
    for (size_t i = 0; i < KBN_COUNT(words); i++)
        if (strncasecmp(text, words[i], strlen(words[i])) == 0 && is_blank(text + strlen(words[i])))
            return true;
    return false;
}

static bool three_digits_follow(const char *mark) {
    return strspn(mark + 1, "0123456789") == 3;
}

/* Returns the decimal mark in `text`, or NULL: in 1,234,567 the last mark only groups digits. */
static char *find_decimal_mark(char *text) {
    char *last = NULL;
    for (char *at = text; (at = strpbrk(at, ".,")); at++)
        last = at;
    return last && strchr(text, *last) == last ? last : NULL;
}

static bool accept_mark(kbn_csv *csv, const char *text, const char *mark, kbn_error *err) {
    bool could_group = three_digits_follow(mark) && mark - text <= 3 && text[0] != '0';
    bool usual = *mark == '.' || csv->separator == ';';
    if (csv->decimal_mark && csv->decimal_mark != *mark)
        return kbn_fail(err, "\"%s\" has \"%c\" where earlier numbers have \"%c\"; write all in one way",
                        text, *mark, csv->decimal_mark);
    if (!csv->decimal_mark && could_group && !usual)
        return kbn_fail(err, "the comma in \"%s\" could mark decimals or thousands; write numbers as 1234.5",
                        text);
    csv->decimal_mark = *mark;
    return true;
}

/* Returns the length of the character at `at` if it can stand between groups of digits, and otherwise 0. */
static size_t grouping_mark_length(const char *at) {
    static const char *const marks[] = {"\u00a0", "\u202f"};
    if (strchr(".,' ", *at))
        return 1;
    for (size_t i = 0; (unsigned char)*at >= 0x80 && i < KBN_COUNT(marks); i++)
        if (kbn_text_starts_with(at, marks[i]))
            return strlen(marks[i]);
    return 0;
}

/* Leaves only what kbn_milli_parse() reads. What does not group three digits stays, and is refused. */
static void drop_grouping(char *text, const char *decimal_mark) {
    char *to = text;
    for (const char *at = text; *at; at++) {
        size_t width = grouping_mark_length(at);
        if (at == decimal_mark)
            *to++ = '.';
        else if (width && to > text && (!decimal_mark || at < decimal_mark) &&
                 three_digits_follow(at + width - 1))
            at += width - 1;
        else
            *to++ = (char)(width ? '?' : *at);
    }
    *to = '\0';
}

bool kbn_csv_number(kbn_csv *csv, size_t column, const char *unit, kbn_milli *value, kbn_error *err) {
    const char *cell = kbn_csv_text(csv, column);
    char copy[80] = "";
    if (strlen(cell) < sizeof copy)
        memcpy(copy, cell, strlen(cell) + 1);
    char *text = kbn_text_trim(copy), *end = text + strlen(text);
    if (unit && strlen(text) > strlen(unit) && strcasecmp(end - strlen(unit), unit) == 0) {
        *(end - strlen(unit)) = '\0';
        text = kbn_text_trim(text);
    }
    const char *mark = find_decimal_mark(text);
    if (mark && !accept_mark(csv, text, mark, err))
        return kbn_csv_locate_error(csv, column, err);
    drop_grouping(text, mark);
    if (kbn_milli_parse(text, strlen(text), value))
        return true;
    kbn_error_set(err, KBN_FAULT_INVALID, "\"%.60s\" is not a number such as 17.2", cell);
    return kbn_csv_locate_error(csv, column, err);
}
