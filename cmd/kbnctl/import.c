/* kbnctl import: a table of links becomes one report for each broker. Nothing is sent unless all is good. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "kbn/base/csv.h"
#include "kbn/base/table.h"
#include "kbn/base/text.h"
#include "kbn/model/report.h"

enum { MAX_ROWS = 500000, BATCH_BYTES = 1 << 20 };
enum { FROM, TO, NAME, KIND, STATE, REASON, WORD_COLUMNS };
static const char *const word_columns[WORD_COLUMNS] = {"from", "to", "name", "kind", "state", "reason"};

typedef struct {
    const char *broker;
    KBN_ARRAY(kbn_link_report) links;
} broker_links;

typedef struct {
    kbn_csv *csv;
    size_t word_at[WORD_COLUMNS], metric_at[KBN_METRIC_COUNT];
    size_t custom_at[KBN_MAX_CUSTOM_METRICS], custom_count;
    kbn_table brokers; /* It maps a broker's name to its broker_links. */
    size_t link_count, loops;
    kbn_arena arena;
} importer;

static bool is_among(size_t column, const size_t *columns, size_t count) {
    while (count && columns[count - 1] != column)
        count--;
    return count;
}

static bool find_columns(importer *self, kbn_error *err) {
    for (size_t i = 0; i < WORD_COLUMNS; i++)
        self->word_at[i] = kbn_csv_find(self->csv, word_columns[i]);
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        self->metric_at[metric] = kbn_csv_find(self->csv, kbn_metrics[metric].name);
    KBN_AUTO_BUFFER ignored = {0};
    for (size_t column = 0; column < kbn_csv_column_count(self->csv); column++) {
        const char *name = kbn_csv_column_name(self->csv, column);
        if (kbn_metric_is_custom(name) && self->custom_count == KBN_MAX_CUSTOM_METRICS)
            return kbn_fail(err, "a link can have at most %d custom metrics", KBN_MAX_CUSTOM_METRICS);
        if (kbn_metric_is_custom(name))
            self->custom_at[self->custom_count++] = column;
        else if (*name && !is_among(column, self->word_at, WORD_COLUMNS) &&
                 !is_among(column, self->metric_at, KBN_METRIC_COUNT))
            kbn_buffer_printf(&ignored, "%s%s", ignored.size ? ", " : "", name);
    }
    if (ignored.size) {
        kbn_text_make_plain(ignored.data);
        fprintf(stderr, "kbnctl import: these columns are not used: %s\n", ignored.data);
    }
    return true;
}

static bool read_name(importer *self, size_t column, bool required, const char **name, kbn_error *err) {
    const char *text = kbn_csv_text(self->csv, column);
    if (!required && !text[strspn(text, " \t")])
        return true;
    *name = kbn_arena_strdup(&self->arena, text);
    return kbn_name_check(text, err) || kbn_csv_locate_error(self->csv, column, err);
}

/* An empty cell means the first of the words. */
static bool read_word(importer *self, size_t column, const char *const *words, size_t count,
                      const char *choices, unsigned *index, kbn_error *err) {
    KBN_AUTO_FREE char *cell = kbn_strdup(kbn_csv_text(self->csv, column));
    const char *word = kbn_text_trim(cell);
    *index = *word ? (unsigned)kbn_word_find(words, count, word) : 0;
    return *index < count || kbn_fail(err, "\"%.60s\" is not %s", word, choices) ||
           kbn_csv_locate_error(self->csv, column, err);
}

static bool read_values(importer *self, kbn_values *values, kbn_error *err) {
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++) {
        const kbn_unit *unit = kbn_metrics[metric].unit;
        size_t column = self->metric_at[metric];
        kbn_milli value;
        if (kbn_csv_is_empty(self->csv, column))
            continue;
        if (!kbn_csv_number(self->csv, column, unit->symbol, &value, err))
            return false;
        if (value < 0 || value > unit->most)
            return kbn_fail(err, "%s is not from 0 to %s", kbn_milli_format(value).text,
                            kbn_milli_format(unit->most).text) ||
                   kbn_csv_locate_error(self->csv, column, err);
        kbn_values_set(values, metric, value);
    }
    values->custom = kbn_arena_alloc(&self->arena, self->custom_count, sizeof *values->custom);
    for (size_t i = 0; i < self->custom_count; i++) {
        if (kbn_csv_is_empty(self->csv, self->custom_at[i]))
            continue;
        kbn_custom_value *custom = &values->custom[values->custom_count++];
        snprintf(custom->name, sizeof custom->name, "%s", kbn_csv_column_name(self->csv, self->custom_at[i]));
        if (!kbn_csv_number(self->csv, self->custom_at[i], NULL, &custom->value, err))
            return false;
    }
    return true;
}

static bool add_link(importer *self, const char *from, const kbn_link_report *link, kbn_error *err) {
    broker_links *broker = kbn_table_get_text(&self->brokers, from);
    if (!broker) {
        broker = kbn_arena_alloc(&self->arena, 1, sizeof *broker);
        broker->broker = from;
        kbn_table_put_text(&self->brokers, from, broker);
    }
    if (broker->links.count == KBN_MAX_LINKS_PER_BROKER || self->link_count == MAX_ROWS)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE,
                           "a file can have at most %d links, and %d for one broker", MAX_ROWS,
                           KBN_MAX_LINKS_PER_BROKER) ||
               kbn_csv_locate_error(self->csv, KBN_CSV_ABSENT, err);
    KBN_APPEND(broker->links, *link);
    self->link_count++;
    return true;
}

static bool read_row(importer *self, kbn_error *err) {
    const size_t *at = self->word_at;
    const char *from = "";
    kbn_link_report link = {.to = "", .line = kbn_csv_line(self->csv)};
    if (!read_name(self, at[FROM], true, &from, err) || !read_name(self, at[TO], true, &link.to, err) ||
        !read_name(self, at[NAME], false, &link.name, err) ||
        !read_word(self, at[KIND], kbn_link_kind_names, KBN_LINK_KIND_COUNT, "broker or client", &link.kind,
                   err) ||
        !read_word(self, at[STATE], kbn_link_state_names, KBN_LINK_STATE_COUNT, "up, down or unknown",
                   &link.state, err) ||
        !read_values(self, &link.values, err))
        return false;
    if (!kbn_csv_is_empty(self->csv, at[REASON])) {
        const char *cell = kbn_csv_text(self->csv, at[REASON]);
        char *reason = kbn_arena_strndup(&self->arena, cell, strnlen(cell, KBN_MAX_NOTE));
        kbn_text_make_plain(reason);
        link.notes[KBN_NOTE_REASON] = reason;
    }
    /* A table of all pairs has rows from a broker to itself, which are skipped. */
    bool loop = link.kind == KBN_KIND_BROKER && strcmp(from, link.to) == 0;
    self->loops += loop;
    return loop || add_link(self, from, &link, err);
}

static kbn_report report_of(const broker_links *broker, kbn_report settings) {
    settings.broker = broker->broker;
    settings.links = broker->links.items;
    settings.link_count = broker->links.count;
    return settings;
}

static void find_repeats(const importer *self, const char *path, kbn_problems *problems) {
    KBN_TABLE_EACH (broker_links, broker, self->brokers) {
        kbn_report report = report_of(broker, (kbn_report){0});
        kbn_report_sort(&report);
        for (size_t i = 1; i < report.link_count; i++) {
            const kbn_link_report *a = &report.links[i - 1], *b = &report.links[i];
            kbn_link_key key = kbn_link_report_key(&report, a), next = kbn_link_report_key(&report, b);
            if (kbn_link_key_compare(&key, &next) == 0)
                kbn_problems_add(problems, path, KBN_MAX(a->line, b->line),
                                 "%s is on line %d too; remove one, or tell them apart in a column \"name\"",
                                 kbn_link_describe(&key).text, KBN_MIN(a->line, b->line));
        }
    }
}

/* Prints every error in the table. */
static bool read_links(importer *self, const char *path) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_error err;
    size_t bad_rows = 0;
    for (kbn_csv_step step; (step = kbn_csv_next(self->csv, &err)) != KBN_CSV_END;) {
        if (step == KBN_CSV_ROW && read_row(self, &err))
            continue;
        fprintf(stderr, "%s\n", err.text);
        if (++bad_rows == KBN_MAX_PROBLEMS || step == KBN_CSV_FAILED || err.fault == KBN_FAULT_TOO_LARGE)
            break;
    }
    find_repeats(self, path, &problems);
    if (!self->link_count && !bad_rows)
        kbn_problems_add(&problems, path, 0, "there is no link below the header");
    kbn_problems_print(&problems);
    if (self->loops)
        fprintf(stderr, "kbnctl import: rows from a broker to itself are left out: %zu\n", self->loops);
    return !bad_rows && !problems.count;
}

static bool send_batch(const kbnctl *ctl, kbn_buffer *batch, bool print, kbn_error *err) {
    KBN_AUTO_FREE char *xml = kbn_format("<reports>\n%s</reports>\n", kbn_buffer_text(batch));
    kbn_buffer_truncate(batch, 0);
    if (print)
        fputs(xml, stdout);
    return print ||
           kbn_api_call(&ctl->api, &(kbn_api_request){.path = "/api/v1/reports", .xml = xml}, NULL, err);
}

static int send_links(const kbnctl *ctl, const importer *self, kbn_report settings, bool print) {
    KBN_AUTO_BUFFER batch = {0};
    size_t written = 0, sent = 0, brokers = kbn_table_count(&self->brokers);
    KBN_TABLE_EACH (broker_links, broker, self->brokers) {
        kbn_report report = report_of(broker, settings);
        kbn_report_write(&report, &batch);
        if (++written < brokers && (print || batch.size < BATCH_BYTES))
            continue;
        kbn_error err;
        if (!send_batch(ctl, &batch, print, &err)) {
            if (sent)
                kbn_error_prefix(&err, "stopped after %zu of %zu brokers", sent, brokers);
            return kbnctl_fail(ctl, &err);
        }
        sent = written;
    }
    if (!print)
        printf("Imported %zu link%s of %zu broker%s.\n", self->link_count, self->link_count == 1 ? "" : "s",
               brokers, brokers == 1 ? "" : "s");
    return KBN_EXIT_OK;
}

static void free_importer(importer *self) {
    KBN_TABLE_EACH (broker_links, broker, self->brokers)
        free(broker->links.items);
    kbn_table_clear(&self->brokers, NULL);
    kbn_arena_free(&self->arena);
    kbn_csv_close(&self->csv);
}

int kbnctl_import(kbnctl *ctl, int argc, char **argv) {
    kbn_report settings = {.seq = KBN_NOT_GIVEN, .time_ms = KBN_NOT_GIVEN};
    const char *interval = "365d";
    bool print = false;
    const kbn_option options[] = {
        {"interval", "DURATION",
         "when the next import is due; after three, its brokers are silent (default: 365d)",
         .value = &interval},
        {"partial", NULL, "keep a broker's links that the file does not have", .flag = &settings.partial},
        {"dry-run", NULL, "print the reports, and send nothing", .flag = &print},
    };
    kbn_command_line line = {
        .name = "kbnctl import",
        .synopsis = "[OPTIONS] LINKS.csv",
        .about =
            "Reports the links of a table with the columns from, to and rtt_ms, a row for each direction.\n"
            "It may also have name, kind, state, reason and any other metric. \"-\" is standard input.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    kbn_error err;
    if (!kbn_parse_duration(interval, &settings.interval_ms, &err))
        return kbn_usage_error(line.name, "--interval: %s", err.text);
    if (settings.interval_ms < 1 || settings.interval_ms > KBN_MAX_INTERVAL_MS)
        return kbn_usage_error(line.name, "--interval is from 1ms to 366d");

    static const char *const required[] = {"from", "to", "rtt_ms"};
    const char *path = kbnctl_argument(ctl, 0);
    KBN_AUTO(free_importer) importer self = {.csv = kbn_csv_open(path, required, KBN_COUNT(required), &err)};
    if (!self.csv || !find_columns(&self, &err))
        return kbnctl_fail(ctl, &err);
    if (!read_links(&self, path))
        return kbnctl_fail(ctl, &(kbn_error){.fault = KBN_FAULT_INVALID, .text = "nothing was imported"});
    return send_links(ctl, &self, settings, print);
}
