#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "kbn/aggregator/rule_tests.h"
#include "kbn/aggregator/rules.h"
#include "output.h"

static int run_tests(kbnctl *ctl, int argc, char **argv) {
    const char *config = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file whose rules are tested", .value = &config}};
    kbn_command_line line = {.name = "kbnctl rules test",
                             .synopsis = "--config MESH_FILE TESTS.xml...",
                             .about = "Runs unit tests of rules on a virtual clock, with no aggregator.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .least_arguments = 1,
                             .most_arguments = SIZE_MAX};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule_test_results results = {0};
    for (size_t i = 0; i < ctl->arguments.count && !problems.count; i++)
        kbn_rule_tests_run(config, ctl->arguments.items[i], &results, &problems);
    printf("%s%zu passed, %zu failed\n", kbn_buffer_text(&results.log), results.passed, results.failed);
    kbn_buffer_free(&results.log);
    kbn_problems_print(&problems);
    if (problems.count)
        return KBN_EXIT_USAGE;
    return results.failed ? KBN_EXIT_FAILURE : KBN_EXIT_OK;
}

static const kbnctl_column columns[] = {
    {"fired", "FIRED", KBNCTL_TEXT, false},
    {"resolved", "RESOLVED", KBNCTL_TEXT, false},
    {"broker", "BROKER", KBNCTL_TEXT, true},
    {"from", "FROM", KBNCTL_TEXT, true},
    {"to", "TO", KBNCTL_TEXT, true},
    {"name", "NAME", KBNCTL_TEXT, true},
    {"summary", "SUMMARY", KBNCTL_TEXT, false},
};

static void list_episodes(xmlNode *answer, xmlNode *rows) {
    KBNCTL_EACH_CHILD (episode, answer)
        kbn_element_copy(rows, episode);
    const char *step = kbn_element_get(answer, "step_ms");
    fprintf(
        stderr,
        "It would have fired %s times. Samples: %s%s%s%s. Brokers: %s, and %s skipped for lack of time.\n",
        kbn_element_get(answer, "episode_count"), kbn_element_get(answer, "samples"),
        step ? ", each the mean of " : "", step ? step : "", step ? " ms" : "",
        kbn_element_get(answer, "brokers"), kbn_element_get(answer, "brokers_skipped"));
}

static void add_spec(kbn_buffer *query, const kbn_rule_spec *spec, const char *hold) {
    kbn_form_add(query, "name", spec->name);
    kbn_form_add(query, "when", spec->when);
    kbn_form_add(query, "clear", spec->clear);
    kbn_form_add(query, "summary", spec->summary);
    kbn_form_add(query, "for", hold);
}

static bool add_from_file(kbn_buffer *query, const char *config, const char *name) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(config, NULL, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    const kbn_rule *rule = kbn_rules_find(&rules, name);
    if (rule && rule->spec.is_pattern)
        kbn_problems_add(&problems, config, 0,
                         "\"%s\" is a pattern; try it with kbnctl triples and kbnctl stream", name);
    else if (rule)
        add_spec(query, &rule->spec, kbn_duration_format(rule->spec.for_ms).text);
    else if (!problems.count)
        kbn_problems_add(&problems, config, 0, "there is no rule \"%s\"", name);
    kbn_problems_print(&problems);
    kbn_rules_free(&rules);
    kbn_mesh_free(mesh);
    return problems.count == 0;
}

static int run_backtest(kbnctl *ctl, int argc, char **argv) {
    kbn_rule_spec spec = {.name = "backtest"};
    const char *config = NULL, *hold = NULL, *start = "1d", *end = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "take the rule NAME from this mesh file, not from the aggregator",
         .value = &config},
        {"when", "XPATH", "in place of NAME: what selects", .value = &spec.when},
        {"clear", "XPATH", "with --when: what ends an alert", .value = &spec.clear},
        {"for", "DURATION", "with --when: how long it must hold", .value = &hold},
        {"start", "TIME", "RFC 3339, or how long ago (default: 1d)", .value = &start},
        {"end", "TIME", "the same (default: now)", .value = &end},
    };
    kbn_command_line line = {.name = "kbnctl rules backtest",
                             .synopsis = "[OPTIONS] NAME | --when XPATH",
                             .about = "Shows what a rule would have done over the stored history.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    const char *name = kbnctl_argument(ctl, 0);
    if (!name == !spec.when || (name ? spec.clear || hold : config != NULL))
        return kbn_usage_error(line.name, "name a rule, or write one with --when, --clear and --for");
    int64_t start_ms, end_ms;
    kbn_error err;
    if (!kbnctl_read_time(start, &start_ms, &err) || !kbnctl_read_time(end ? end : "0", &end_ms, &err))
        return kbn_usage_error(line.name, "%s", err.text);
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "start", kbn_time_format(start_ms).text);
    kbn_form_add(&query, "end", end ? kbn_time_format(end_ms).text : NULL);
    if (!name)
        add_spec(&query, &spec, hold);
    else if (!config)
        kbn_form_add(&query, "rule", name);
    else if (!add_from_file(&query, config, name))
        return KBN_EXIT_USAGE;
    return kbnctl_show(ctl, (kbn_api_request){.path = "/api/v1/backtest", .query = query.data},
                       &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No alerts."}, list_episodes);
}

int kbnctl_rules(kbnctl *ctl, int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "test") == 0)
        return run_tests(ctl, argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "backtest") == 0)
        return run_backtest(ctl, argc - 1, argv + 1);
    kbn_command_line line = {.name = "kbnctl rules",
                             .synopsis = "test | backtest [OPTIONS]",
                             .about =
                                 "Tries rules before they run: in unit tests, or over the stored history."};
    return kbnctl_parse(ctl, 0, line, argc, argv) ? kbn_usage_error(line.name, "say test or backtest")
                                                  : ctl->exit_code;
}
