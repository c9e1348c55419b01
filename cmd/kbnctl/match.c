#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/knowledge/index.h"

enum {
    MOST_FILE_BYTES = 128 << 20,
    MOST_FILTERS = 1000000,
    MOST_LINE_BYTES = 16 << 20,
    READ_BYTES = 64 << 10,
    MOST_NUMBER_BYTES = 11, /* with its blank */
};

typedef struct {
    kbn_ontology *ontology;
    kbn_index *index;
    KBN_ARRAY(kbn_filter *) filters;
    KBN_ARRAY(uint32_t) line_numbers; /* of each filter */
    kbn_content *message;
    kbn_buffer out;
    size_t lines, not_json;
} matcher;

static bool holds_filter(const char *line) {
    return !strchr("#\n", line[strspn(line, " \t")]);
}

static size_t count_filters(const char *text) {
    size_t count = 0;
    for (const char *line = text; *line; line = strchrnul(line, '\n'), line += *line == '\n')
        count += holds_filter(line);
    return count;
}

static void add_filters(matcher *m, const char *path, char *text, kbn_problems *problems) {
    int number = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        kbn_error err;
        number++;
        if (!holds_filter(line))
            continue;
        kbn_filter *filter = kbn_filter_parse(line, m->ontology, &err);
        if (!filter) {
            kbn_problems_add(problems, path, number, "%s", err.text);
            continue;
        }
        kbn_index_add(m->index, filter);
        KBN_APPEND(m->filters, filter);
        KBN_APPEND(m->line_numbers, (uint32_t)number);
    }
}

/* Writes a number and a blank so that they end at `end`, and returns their start. printf() would take longer
 * than the matching. */
static char *write_before(char *end, uint32_t number) {
    *--end = ' ';
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

static void match_line(matcher *m, const char *line, size_t length) {
    m->lines++;
    if (!kbn_content_read(m->message, NULL, line, length) && m->not_json++ == 0)
        fprintf(stderr, "kbnctl match: warning: line %zu is not JSON, so it has no fields\n", m->lines);
    const kbn_filter_numbers *matches = kbn_index_match(m->index, m->message);
    KBN_EACH (number, *matches)
        __builtin_prefetch(&m->line_numbers.items[*number]);
    size_t most = (matches->count + 1) * MOST_NUMBER_BYTES;
    char *room = kbn_buffer_reserve(&m->out, most), *end = room + most, *start = end - !matches->count;
    for (size_t i = matches->count; i--;)
        start = write_before(start, m->line_numbers.items[matches->items[i]]);
    end[-1] = '\n';
    memmove(room, start, (size_t)(end - start));
    kbn_buffer_commit(&m->out, (size_t)(end - start));
}

static bool flush(matcher *m, kbn_error *err) {
    bool written = kbn_write_all(STDOUT_FILENO, m->out.data, m->out.size);
    kbn_buffer_truncate(&m->out, 0);
    return written || kbn_fail_errno(err, "cannot write");
}

/* Answers are written before each wait for input, so that a program at a pipe gets each one at once. */
static bool match_input(matcher *m, kbn_error *err) {
    KBN_AUTO_BUFFER in = {0};
    for (ssize_t size; (size = read(STDIN_FILENO, kbn_buffer_reserve(&in, READ_BYTES), READ_BYTES)) != 0;) {
        if (size < 0)
            return kbn_fail_errno(err, "cannot read");
        const char *line = in.data, *unseen = in.data + in.size;
        kbn_buffer_commit(&in, (size_t)size);
        for (const char *end; (end = memchr(unseen, '\n', (size_t)(in.data + in.size - unseen))) &&
                              end - line <= MOST_LINE_BYTES;
             unseen = line = end + 1) {
            match_line(m, line, (size_t)(end - line));
            if (m->out.size > READ_BYTES && !flush(m, err))
                return false;
        }
        kbn_buffer_consume(&in, (size_t)(line - in.data));
        if (!flush(m, err))
            return false;
        if (in.size > MOST_LINE_BYTES)
            return kbn_fail(err, "line %zu is longer than the limit of %d MiB", m->lines + 1,
                            MOST_LINE_BYTES >> 20);
    }
    if (in.size)
        match_line(m, in.data, in.size);
    return flush(m, err);
}

static int run(const kbnctl *ctl, matcher *m, const char *path) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    KBN_AUTO_BUFFER text = {0};
    kbn_error err;
    if (!kbn_file_read_text(path, MOST_FILE_BYTES, &text, &err))
        return kbnctl_fail(ctl, &err);
    if (count_filters(kbn_buffer_text(&text)) > MOST_FILTERS)
        kbn_problems_add(&problems, path, 0, "there are more than %d filters", MOST_FILTERS);
    else
        add_filters(m, path, text.data, &problems);
    kbn_buffer_free(&text);
    kbn_problems_print(&problems);
    if (problems.count)
        return KBN_EXIT_USAGE;
    return match_input(m, &err) ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
}

int kbnctl_match(kbnctl *ctl, int argc, char **argv) {
    const char *path = NULL;
    KBN_AUTO(kbn_strings_free) kbn_strings ontologies = {0};
    const kbn_option options[] = {
        {"filters", "FILE", "a filter on each line", .value = &path},
        {"ontology", "FILE", "for tests of meaning; it may repeat", .values = &ontologies},
    };
    kbn_command_line line = {
        .name = "kbnctl match",
        .synopsis = "--filters FILE [--ontology FILE]... < MESSAGES.jsonl",
        .about = "Prints, for each JSON line, the numbers of the lines whose filters match it.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    if (!path)
        return kbn_usage_error(line.name, "--filters is required");
    kbn_error err;
    matcher m = {.ontology = kbn_ontology_load(&ontologies, NULL, 0, &err)};
    if (!m.ontology)
        return kbnctl_fail(ctl, &err);
    m.index = kbn_index_new(m.ontology);
    m.message = kbn_content_new();
    int exit_code = run(ctl, &m, path);
    kbn_index_free(m.index);
    KBN_EACH (filter, m.filters)
        kbn_filter_free(*filter);
    free(m.filters.items);
    free(m.line_numbers.items);
    kbn_content_free(m.message);
    kbn_buffer_free(&m.out);
    kbn_ontology_free(m.ontology);
    return exit_code;
}
