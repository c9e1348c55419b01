#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "commands.h"
#include "kbn/aggregator/engine.h"
#include "kbn/base/csv.h"
#include "kbn/base/file.h"

enum { MOST_LINES = 10000000, MOST_BROKERS = 4096 };

typedef struct {
    int64_t wall_ms;
    const char *time, *from, *to; /* These are as the file spells them. */
    kbn_milli rtt, loss;          /* An empty cell gives KBN_NOT_GIVEN. */
    size_t order;
} sample;

typedef struct {
    int64_t step_ms;
    KBN_ARRAY(sample) samples;
    kbn_table names;
    kbn_arena arena;
    kbn_engine *engine;
    kbn_routes *printed;
    const char *time;
} simulation;

static bool read_name(simulation *s, const kbn_csv *csv, const char *title, const char **name,
                      kbn_error *err) {
    size_t column = kbn_csv_find(csv, title);
    const char *text = kbn_csv_text(csv, column);
    *name = kbn_table_get_text(&s->names, text);
    if (*name)
        return true;
    if (!kbn_name_check(text, err) ||
        (kbn_table_count(&s->names) == MOST_BROKERS && !kbn_fail(err, "more than %d brokers", MOST_BROKERS)))
        return kbn_csv_locate_error(csv, column, err);
    char *copy = kbn_arena_strdup(&s->arena, text);
    kbn_table_put_text(&s->names, text, copy);
    *name = copy;
    return true;
}

static bool read_time(simulation *s, kbn_csv *csv, sample *row, kbn_error *err) {
    size_t column = kbn_csv_find(csv, "time");
    const char *text = kbn_csv_text(csv, column);
    const sample *last = s->samples.count ? &s->samples.items[s->samples.count - 1] : NULL;
    row->time = last && strcmp(last->time, text) == 0 ? last->time : kbn_arena_strdup(&s->arena, text);
    if (!s->step_ms && strchr(text, ':'))
        return kbn_time_parse(text, &row->wall_ms, err) || kbn_csv_locate_error(csv, column, err);
    kbn_milli count;
    if (!kbn_csv_number(csv, column, NULL, &count, err))
        return false;
    double wall_ms = (double)count / 1000 * (double)(s->step_ms ? s->step_ms : 1000);
    row->wall_ms = wall_ms >= 0 && wall_ms < 1e17 ? (int64_t)(wall_ms + 0.5) : KBN_NOT_GIVEN;
    return row->wall_ms != KBN_NOT_GIVEN ||
           (kbn_fail(err, "this time is out of range") || kbn_csv_locate_error(csv, column, err));
}

static bool read_value(kbn_csv *csv, kbn_metric metric, kbn_milli *value, kbn_error *err) {
    const kbn_unit *unit = kbn_metrics[metric].unit;
    size_t column = kbn_csv_find(csv, kbn_metrics[metric].name);
    *value = KBN_NOT_GIVEN;
    if (kbn_csv_is_empty(csv, column))
        return true;
    if (!kbn_csv_number(csv, column, unit->symbol, value, err))
        return false;
    return (*value >= 0 && *value <= unit->most) ||
           kbn_fail(err, "this is not from 0 to %s", kbn_milli_format(unit->most).text) ||
           kbn_csv_locate_error(csv, column, err);
}

static int by_time(const void *left, const void *right) {
    const sample *a = left, *b = right;
    return a->wall_ms != b->wall_ms ? KBN_ORDER(a->wall_ms, b->wall_ms) : KBN_ORDER(a->order, b->order);
}

static bool refuse_length(const char *path, kbn_error *err) {
    return kbn_fail(err, "%s has more lines than the limit of %d", path, MOST_LINES);
}

static bool read_series(simulation *s, const char *path, kbn_error *err) {
    static const char *const required[] = {"time", "from", "to", "rtt_ms"};
    struct stat file; /* Only a regular file is counted first, since a pipe can be read only once. */
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
        kbn_file_has_more_lines(fopen(path, "re"), MOST_LINES))
        return refuse_length(path, err);
    KBN_AUTO_CSV *csv = kbn_csv_open(path, required, KBN_COUNT(required), err);
    kbn_csv_step step = KBN_CSV_FAILED;
    while (csv && (step = kbn_csv_next(csv, err)) == KBN_CSV_ROW) {
        sample row = {.order = s->samples.count};
        if (!read_time(s, csv, &row, err) || !read_name(s, csv, "from", &row.from, err) ||
            !read_name(s, csv, "to", &row.to, err) || !read_value(csv, KBN_RTT, &row.rtt, err) ||
            !read_value(csv, KBN_LOSS, &row.loss, err))
            return false;
        if (kbn_csv_line(csv) > MOST_LINES)
            return refuse_length(path, err);
        KBN_APPEND(s->samples, row);
    }
    KBN_SORT(s->samples, by_time);
    return step == KBN_CSV_END;
}

static void print_row(const simulation *s, const char *from, const char *to, const char *last) {
    const char *fields[] = {s->time, from, to, last};
    KBN_AUTO_BUFFER line = {0};
    for (size_t i = 0; i < KBN_COUNT(fields); i++) {
        kbn_buffer_add_csv(&line, fields[i]);
        kbn_buffer_add_char(&line, i + 1 < KBN_COUNT(fields) ? ',' : '\n');
    }
    fputs(line.data, stdout);
}

static void print_changes(const kbn_route_change *changes, size_t count, void *context) {
    const simulation *s = context;
    const kbn_graph *graph = kbn_routes_graph(s->engine->routes);
    for (const kbn_route_change *change = changes; change < changes + count; change++)
        print_row(s, change->from, change->to,
                  change->after ? graph->nodes.items[change->after->to].name : "");
}

static void print_routes(simulation *s) {
    kbn_routes_compare(s->printed, s->engine->routes, print_changes, s);
    kbn_routes_free(s->printed);
    s->printed = kbn_routes_copy(s->engine->routes);
}

static bool report(simulation *s, const sample *row, bool forecasts, kbn_error *err) {
    if (row->rtt == KBN_NOT_GIVEN || row->from == row->to)
        return true;
    kbn_link_report link = {.to = row->to};
    kbn_values_set(&link.values, KBN_RTT, row->rtt);
    if (row->loss != KBN_NOT_GIVEN)
        kbn_values_set(&link.values, KBN_LOSS, row->loss);
    /* A gap in the series must not make a broker silent, so the next report is never due. */
    kbn_report partial = {.broker = row->from,
                          .seq = KBN_NOT_GIVEN,
                          .time_ms = KBN_NOT_GIVEN,
                          .interval_ms = INT64_MAX / 8,
                          .partial = true,
                          .links = &link,
                          .link_count = 1};
    if (!kbn_engine_ingest(s->engine, &partial, 1, KBN_NOT_GIVEN,
                           (kbn_instant){.steady_ms = row->wall_ms, .wall_ms = row->wall_ms + 1}, err))
        return false;
    const kbn_link *known =
        forecasts
            ? kbn_network_find_link(&s->engine->network, &(kbn_link_key){.from = row->from, .to = row->to})
            : NULL;
    if (known)
        print_row(s, row->from, row->to,
                  kbn_milli_format(kbn_milli_from_double(kbn_forecast_next(&known->forecast))).text);
    return true;
}

static bool run(simulation *s, bool forecasts, kbn_error *err) {
    puts(forecasts ? "time,from,to,forecast_rtt_ms" : "time,from,to,next");
    for (size_t i = 0; i < s->samples.count; i++) {
        const sample *row = &s->samples.items[i];
        s->time = row->time;
        if (!report(s, row, forecasts, err))
            return false;
        if (forecasts || (i + 1 < s->samples.count && row[1].wall_ms == row->wall_ms))
            continue;
        kbn_engine_settle(s->engine, (kbn_instant){.steady_ms = row->wall_ms, .wall_ms = row->wall_ms + 1});
        print_routes(s);
    }
    return true;
}

static int simulate(const kbnctl *ctl, simulation *s, const char *config, bool forecasts) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(config, NULL, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_error err;
    bool good = problems.count || read_series(s, kbnctl_argument(ctl, 0), &err);
    int64_t start_ms = s->samples.count ? s->samples.items[0].wall_ms : 0;
    s->engine = kbn_engine_new(mesh, rules, (kbn_instant){.steady_ms = start_ms, .wall_ms = start_ms + 1});
    s->printed = kbn_routes_copy(s->engine->routes);
    kbn_problems_print(&problems);
    return problems.count                    ? KBN_EXIT_USAGE
           : good && run(s, forecasts, &err) ? KBN_EXIT_OK
                                             : kbnctl_fail(ctl, &err);
}

int kbnctl_simulate(kbnctl *ctl, int argc, char **argv) {
    const char *step = NULL, *config = NULL;
    bool forecasts = false;
    const kbn_option options[] = {
        {"step", "DURATION", "\"time\" counts steps of this length, not seconds", .value = &step},
        {"config", "FILE", "a mesh file, for the actions of its rules", .value = &config},
        {"forecasts", NULL, "print the forecast after each sample, in place of routes", .flag = &forecasts},
    };
    kbn_command_line line = {
        .name = "kbnctl simulate",
        .synopsis = "[OPTIONS] SERIES.csv",
        .about = "Runs the aggregator's own routing on time,from,to,rtt_ms[,loss_pct]. Prints whole tables\n"
                 "at the first time, and then each change.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    simulation s = {0};
    kbn_error err;
    if (step &&
        (!kbn_parse_duration(step, &s.step_ms, &err) || (!s.step_ms && !kbn_fail(&err, "it must not be 0"))))
        return kbn_usage_error(line.name, "--step: %s", err.text);
    int exit_code = simulate(ctl, &s, config, forecasts);
    kbn_routes_free(s.printed);
    kbn_engine_free(s.engine);
    free(s.samples.items);
    kbn_table_clear(&s.names, NULL);
    kbn_arena_free(&s.arena);
    return exit_code;
}
