#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "../commands.h"
#include "kbn/base/file.h"
#include "records.h"

enum { MOST_FILE_BYTES = 512 << 20 };

typedef struct {
    kbn_buffer text;
    KBN_ARRAY(const char *) lines;
} rows;

typedef struct {
    size_t expected, missing, extra;
} difference;

static void rows_free(rows *r) {
    kbn_buffer_free(&r->text);
    free(r->lines.items);
}

static int by_text(const void *left, const void *right) {
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static bool read_rows(const char *path, rows *r, kbn_error *err) {
    if (!kbn_file_read_text(path, MOST_FILE_BYTES, &r->text, err))
        return false;
    for (char *rest = r->text.data, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            KBN_APPEND(r->lines, line);
    KBN_SORT(r->lines, by_text);
    return true;
}

/* A row that comes twice counts twice. */
static bool compare_files(const char *oracle_path, const char *path, size_t shown, difference *d,
                          kbn_error *err) {
    KBN_AUTO(rows_free) rows oracle = {0};
    KBN_AUTO(rows_free) rows got = {0};
    if (!read_rows(oracle_path, &oracle, err) || !read_rows(path, &got, err))
        return false;
    *d = (difference){.expected = oracle.lines.count};
    for (size_t a = 0, b = 0; a < oracle.lines.count || b < got.lines.count;) {
        int order;
        if (a == oracle.lines.count)
            order = 1;
        else if (b == got.lines.count)
            order = -1;
        else
            order = by_text(&oracle.lines.items[a], &got.lines.items[b]);
        if (order < 0 && d->missing++ < shown)
            printf("%s: missing: %s\n", path, oracle.lines.items[a]);
        if (order > 0 && d->extra++ < shown)
            printf("%s: extra: %s\n", path, got.lines.items[b]);
        a += order <= 0, b += order >= 0;
    }
    return true;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* In folders, each file is a feature. A file stands for itself, as the feature "". */
static kbn_strings features_of(const char *oracle) {
    kbn_strings names = {0};
    struct dirent **entries = NULL;
    int count = scandir(oracle, &entries, is_visible, versionsort);
    if (count < 0)
        kbn_strings_add(&names, "");
    for (int i = 0; i < count; i++) {
        kbn_strings_add(&names, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

static bool add_feature(const kbn_strings *paths, const char *feature, size_t shown, kbn_buffer *table,
                        bool *same, kbn_error *err) {
    const char *slash = *feature ? "/" : "";
    KBN_AUTO_FREE char *oracle = kbn_format("%s%s%s", paths->items[0], slash, feature);
    difference d = {0};
    if (!compare_files(oracle, oracle, 0, &d, err))
        return false;
    kbn_buffer_printf(table, "| %s | %zu |", *feature ? feature : basename(oracle), d.expected);
    for (size_t i = 1; i < paths->count; i++) {
        KBN_AUTO_FREE char *path = kbn_format("%s%s%s", paths->items[i], slash, feature);
        bool absent = *feature && access(paths->items[i], F_OK) == 0 && access(path, F_OK) != 0;
        if (!absent && !compare_files(oracle, path, shown, &d, err))
            return false;
        if (absent || !(d.missing + d.extra))
            kbn_buffer_printf(table, " %s |", absent ? "no result" : "same");
        else
            kbn_buffer_printf(table, " %zu missing, %zu extra |", d.missing, d.extra);
        *same &= !absent && !(d.missing + d.extra);
    }
    kbn_buffer_add_char(table, '\n');
    return true;
}

int kbn_bench_compare(int argc, char **argv) {
    const char *show = NULL;
    const kbn_option options[] = {
        {"show", "N", "missing and extra rows of each file (default: 10)", .value = &show}};
    kbn_command_line line = {.name = "kbn-bench compare",
                             .synopsis = "[OPTIONS] ORACLE OTHER...",
                             .about =
                                 "Compares formatted results, in files or in folders with a file for each "
                                 "feature.\nFails if any differs.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .least_arguments = 2,
                             .most_arguments = SIZE_MAX};
    KBN_AUTO(kbn_strings_free) kbn_strings paths = {0};
    int exit_code;
    int64_t shown = 10;
    if (!kbn_options_parse(&line, argc, argv, &paths, &exit_code))
        return exit_code;
    if (!kbn_bench_number("show", show, 0, INT32_MAX, &shown))
        return KBN_EXIT_USAGE;
    KBN_AUTO_BUFFER table = {0};
    kbn_buffer_add_text(&table, "| Feature | Rows |");
    for (size_t i = 1; i < paths.count; i++)
        kbn_buffer_printf(&table, " %s |",
                          *basename(paths.items[i]) ? basename(paths.items[i]) : paths.items[i]);
    for (size_t i = 0; i <= paths.count; i++)
        kbn_buffer_add_text(&table, i ? "---|" : "\n|---|");
    kbn_buffer_add_char(&table, '\n');
    KBN_AUTO(kbn_strings_free) kbn_strings features = features_of(paths.items[0]);
    kbn_error err;
    bool same = true, compared = features.count || kbn_fail(&err, "%s is empty", paths.items[0]);
    KBN_EACH (feature, features)
        compared = compared && add_feature(&paths, *feature, (size_t)shown, &table, &same, &err);
    if (compared)
        fputs(table.data, stdout);
    return kbn_bench_exit_code(
        compared && kbn_output_flush(&err) && (same || kbn_fail(&err, "the results differ")), &err);
}
