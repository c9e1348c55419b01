/* A row becomes one line: when its window closed, and its bindings in the order of their names. Numbers are
 * written by value, and the lines of a window are sorted. So results that mean the same are the same text. */
#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "../commands.h"
#include "kbn/base/text.h"
#include "kbn/knowledge/rdf.h"
#include "records.h"

static int by_text(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool is_numeric(const char *datatype) {
    static const char *const endings[] = {"nteger", "decimal", "double", "float", "int",
                                          "Int",    "ong",     "hort",   "yte"};
    for (size_t i = 0; datatype && kbn_text_starts_with(datatype, KBN_XSD_NS) && i < KBN_COUNT(endings); i++)
        if (strcmp(datatype + strlen(datatype) - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

/* Engines calculate to different precisions, so only a whole number keeps all of its digits. */
static bool add_number(const char *text, kbn_buffer *out) {
    char *end;
    long double value = strtold(text, &end);
    if (end == text || *end)
        return false;
    if (value == floorl(value) && fabsl(value) < 1e19L)
        kbn_buffer_printf(out, "%.0Lf", value + 0);
    else
        kbn_buffer_printf(out, "%.9Lg", value);
    return true;
}

static char *write_binding(const char *name, json_t *term, kbn_error *err) {
    const char *type, *value, *datatype = NULL, *language = NULL;
    if (json_unpack(term, "{s:s, s:s, s?s, s?s}", "type", &type, "value", &value, "datatype", &datatype,
                    "xml:lang", &language) != 0) {
        kbn_error_set(err, KBN_FAULT_INVALID, "?%.60s needs a type and a value", name);
        return NULL;
    }
    kbn_buffer out = {0};
    kbn_buffer_printf(&out, "?%s=", name);
    if (strcmp(type, "uri") == 0) {
        kbn_buffer_printf(&out, "<%s>", value);
    } else if (strcmp(type, "bnode") == 0) {
        kbn_buffer_add_text(&out, "[]"); /* Each engine has labels of its own. */
    } else if (!is_numeric(datatype) || !add_number(value, &out)) {
        kbn_buffer_add_json(&out, value);
        kbn_buffer_add_text(&out, language ? "@" : "");
        for (const char *at = language; at && *at; at++)
            kbn_buffer_add_char(&out, (char)tolower((unsigned char)*at));
        if (!language && datatype && strcmp(datatype, KBN_XSD_NS "string") != 0)
            kbn_buffer_printf(&out, "^^<%s>", datatype);
    }
    kbn_text_make_plain(out.data);
    return kbn_buffer_take(&out);
}

static bool add_row(json_t *row, int64_t time_ms, kbn_strings *lines, kbn_error *err) {
    KBN_AUTO(kbn_strings_free) kbn_strings bindings = {0};
    if (!json_is_object(row))
        return kbn_fail(err, "a row is an object of bindings");
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at)) {
        char *binding = write_binding(json_object_iter_key(at), json_object_iter_value(at), err);
        if (!binding)
            return false;
        KBN_APPEND(bindings, binding);
    }
    KBN_SORT(bindings, by_text);
    kbn_buffer line = {0};
    kbn_buffer_printf(&line, "%" PRId64, time_ms);
    KBN_EACH (binding, bindings)
        kbn_buffer_printf(&line, "\t%s", *binding);
    KBN_APPEND(*lines, kbn_buffer_take(&line));
    return true;
}

/* Ours has "rows". CSRBench's recordings have SPARQL's "results", each row wrapped in a "binding". */
static bool print_window(json_t *window, bool keep_order, kbn_error *err) {
    json_t *rows = json_object_get(window, "rows");
    bool recorded = !rows;
    rows = rows ? rows : json_object_get(json_object_get(window, "results"), "bindings");
    if (!json_is_array(rows))
        return kbn_fail(err, "a result needs \"rows\"");
    json_t *time = json_object_get(window, recorded ? "timestamp" : "close");
    int64_t time_ms = json_integer_value(time ? time : json_object_get(window, "time"));
    KBN_AUTO(kbn_strings_free) kbn_strings lines = {0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i), *wrapped = recorded ? json_object_get(row, "binding") : NULL;
        if (!add_row(wrapped && !json_object_get(wrapped, "value") ? wrapped : row, time_ms, &lines, err))
            return false;
    }
    if (!keep_order)
        KBN_SORT(lines, by_text);
    KBN_EACH (line, lines)
        puts(*line);
    return true;
}

static bool format(FILE *file, bool keep_order, kbn_error *err) {
    for (size_t number = 1;; number++) {
        int next;
        while ((next = getc(file)) != EOF && next <= ' ')
            continue;
        if (ungetc(next, file) == EOF)
            return !ferror(file) || kbn_fail_errno(err, "cannot read the results");
        json_error_t fault;
        json_auto_t *result = json_loadf(file, JSON_DISABLE_EOF_CHECK, &fault);
        json_t *relations = json_object_get(result, "relations");
        bool printed = result || kbn_fail(err, "%s", fault.text);
        for (size_t i = 0; printed && i < (relations ? json_array_size(relations) : 1); i++)
            printed = print_window(relations ? json_array_get(relations, i) : result, keep_order, err);
        if (!printed)
            return kbn_fail_within(err, "result %zu", number);
    }
}

int kbn_bench_format(int argc, char **argv) {
    bool keep_order = false;
    const kbn_option options[] = {{"keep-order", NULL, "do not sort a window's rows", .flag = &keep_order}};
    kbn_command_line line = {
        .name = "kbn-bench format",
        .synopsis = "[OPTIONS] [FILE]",
        .about = "Prints an engine's JSON results, by default from standard input, a row on each line.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .most_arguments = 1};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    kbn_error err;
    if (!kbn_options_parse(&line, argc, argv, &arguments, &exit_code))
        return exit_code;
    FILE *file = arguments.count ? fopen(arguments.items[0], "re") : stdin;
    bool formatted =
        file ? format(file, keep_order, &err) : kbn_fail_errno(&err, "cannot read %s", arguments.items[0]);
    if (file && file != stdin)
        fclose(file);
    return kbn_bench_exit_code(formatted && kbn_output_flush(&err), &err);
}
