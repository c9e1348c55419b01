#include <stdio.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "output.h"

/* A group has the first two columns, and a link the next three. */
static const kbnctl_column figure_columns[] = {
    {"value", "GROUP", KBNCTL_TEXT, true},
    {"links", "LINKS", KBNCTL_EXACT, true},
    {"from", "FROM", KBNCTL_TEXT, true},
    {"to", "TO", KBNCTL_TEXT, true},
    {"name", "NAME", KBNCTL_TEXT, true},
    {"up_pct", "UP %", KBNCTL_EXACT, false},
    {"unknown_pct", "UNKNOWN %", KBNCTL_EXACT, false},
    {"outages", "OUTAGES", KBNCTL_EXACT, false},
    {"down_s", "DOWN", KBNCTL_SECONDS, false},
    {"rtt_p50_ms", "P50 ms", KBNCTL_NUMBER, true},
    {"rtt_p95_ms", "P95 ms", KBNCTL_NUMBER, true},
    {"rtt_p99_ms", "P99 ms", KBNCTL_NUMBER, true},
    {"loss_pct", "LOSS %", KBNCTL_NUMBER, true},
    {"rough", "ROUGH", KBNCTL_TEXT, true},
};

static const kbnctl_column outage_columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},
    {"to", "TO", KBNCTL_TEXT, false},
    {"name", "NAME", KBNCTL_TEXT, true},
    {"start", "BEGAN", KBNCTL_TEXT, false},
    {"down_s", "DOWN", KBNCTL_SECONDS, false},
    {"lasts", "STILL DOWN", KBNCTL_TEXT, true},
    {"site_silent", "SITE CUT OFF", KBNCTL_TEXT, true},
};

static bool add_time(kbn_buffer *query, const char *name, const char *typed, kbn_error *err) {
    int64_t wall_ms;
    if (!typed)
        return true;
    if (!kbnctl_read_time(typed, &wall_ms, err))
        return kbn_fail_within(err, "--%s", name);
    kbn_form_add(query, name, kbn_time_format(wall_ms).text);
    return true;
}

/* The aggregator's CSV has the same columns whatever the rows are. */
static int print_csv(const kbnctl *ctl, const kbn_api_request *request) {
    KBN_AUTO_BUFFER body = {0};
    kbn_error err;
    if (!kbn_api_call(&ctl->api, request, &body, &err))
        return kbnctl_fail(ctl, &err);
    fputs(kbn_buffer_text(&body), stdout);
    return KBN_EXIT_OK;
}

static int print_table(const kbnctl *ctl, const kbn_api_request *request, bool lists_outages) {
    kbn_error err;
    KBN_AUTO_DOCUMENT *answer = kbn_api_document(&ctl->api, request, &err);
    if (!answer)
        return kbnctl_fail(ctl, &err);
    kbnctl_table table = {KBNCTL_COLUMNS(figure_columns),
                          .when_empty = "No link was reported in that range."};
    if (lists_outages)
        table = (kbnctl_table){KBNCTL_COLUMNS(outage_columns), .when_empty = "No outages."};
    kbnctl_print(ctl, answer, &table);
    const char *unlabelled = kbn_element_get(answer, "unlabelled"),
               *all = kbn_element_get(answer, "outage_count");
    int64_t count;
    (void)fflush(stdout); /* The notes follow the table. main() reports a failure to write. */
    if (unlabelled && kbn_parse_integer(unlabelled, 1, INT64_MAX, &count, NULL))
        fprintf(stderr, "Links without that label are left out: %lld.\n", (long long)count);
    int64_t listed = (int64_t)xmlChildElementCount(answer);
    if (lists_outages && all && kbn_parse_integer(all, listed + 1, INT64_MAX, &count, NULL))
        fprintf(stderr, "These are the longest of %lld outages.\n", (long long)count);
    return KBN_EXIT_OK;
}

int kbnctl_availability(kbnctl *ctl, int argc, char **argv) {
    const char *month = NULL, *start = NULL, *end = NULL, *by = NULL, *from = NULL, *to = NULL;
    bool lists_outages = false;
    const kbn_option options[] = {
        {"month", "MONTH", "last, this, or one such as 2026-03, by UTC", .value = &month},
        {"start", "TIME", "RFC 3339, or how long ago (default: 30d before the end)", .value = &start},
        {"end", "TIME", "the same (default: now)", .value = &end},
        {"by", "LABEL", "a row for each value of this label, or of from, to or name", .value = &by},
        {"from", "BROKER", "only its links", .value = &from},
        {"to", "BROKER", "only the links to it", .value = &to},
        {"outages", NULL, "list the outages instead", .flag = &lists_outages},
    };
    kbn_command_line line = {
        .name = "kbnctl availability",
        .synopsis = "[OPTIONS]",
        .about = "Reports links' time up, outages, round trips and loss over a range of time.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (month && (start || end))
        return kbn_usage_error(line.name, "give either --month, or --start and --end");
    KBN_AUTO_BUFFER query = {0};
    kbn_error err;
    if (!add_time(&query, "start", start, &err) || !add_time(&query, "end", end, &err))
        return kbn_usage_error(line.name, "%s", err.text);
    kbn_form_add(&query, "month", month);
    kbn_form_add(&query, "by", by);
    kbn_form_add(&query, "from", from);
    kbn_form_add(&query, "to", to);
    kbn_form_add(&query, "outages", lists_outages ? "true" : NULL);
    kbn_api_request request = {
        .path = "/api/v1/availability", .query = query.data, .csv = ctl->format == KBNCTL_CSV};
    if (request.csv)
        return print_csv(ctl, &request);
    if (ctl->format == KBNCTL_TABLE)
        return print_table(ctl, &request, lists_outages);
    return kbnctl_show(ctl, request, NULL, NULL);
}
