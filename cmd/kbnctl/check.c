#include <stdio.h>

#include "commands.h"
#include "kbn/aggregator/rules.h"
#include "kbn/model/flow.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"name", "RULE", KBNCTL_TEXT, false},     {"origin", "FROM", KBNCTL_TEXT, false},
    {"action", "ACTION", KBNCTL_TEXT, false}, {"runs", "RUNS", KBNCTL_TEXT, false},
    {"why", "WHY", KBNCTL_TEXT, false},
};

static const char *how_it_runs(const kbn_rule *rule) {
    if (rule->native)
        return "native";
    return rule->spec.is_pattern ? "pattern" : "snapshot";
}

static void add_rule(xmlNode *root, const kbn_rule *rule) {
    xmlNode *row = kbn_element_add(root, "rule");
    kbn_set_text(row, "name", rule->spec.name);
    kbn_set_text(row, "origin", rule->origin == KBN_RULE_STOCK ? "stock" : "file");
    kbn_set_text(row, "action", kbn_action_names[rule->spec.action.kind]);
    kbn_set_text(row, "runs", how_it_runs(rule));
    kbn_set_text(row, "why", rule->native ? "it tests one link or broker at a time" : rule->why_not_native);
}

static void print_findings(const kbnctl *ctl, const kbn_mesh *mesh, const kbn_rules *rules) {
    size_t links = 0;
    KBN_EACH (broker, mesh->brokers)
        links += broker->links.count;
    KBN_AUTO_DOCUMENT *root = kbn_document_new("mesh");
    kbn_element_lists(root, "rule");
    kbn_set_integer(root, "brokers", (int64_t)mesh->brokers.count);
    kbn_set_integer(root, "links", (int64_t)links);
    KBN_EACH (rule, *rules)
        add_rule(root, *rule);
    if (ctl->format == KBNCTL_TABLE)
        printf("No errors. Brokers: %zu. Links, counting each direction: %zu.\n\n", mesh->brokers.count,
               links);
    kbnctl_print(ctl, root, &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No rules."});
}

int kbnctl_check(kbnctl *ctl, int argc, char **argv) {
    const char *path = NULL, *local = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the same as the argument", .value = &path},
        {"local", "FILE", "a host's own file, checked with it", .value = &local},
    };
    kbn_command_line line = {
        .name = "kbnctl check",
        .synopsis = "[OPTIONS] MESH_FILE",
        .about = "Checks a mesh file, with no aggregator, and says how each rule runs: natively, on the\n"
                 "links that a report touches, on a snapshot of the whole network, or as a pattern.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (!path == !ctl->arguments.count)
        return kbn_usage_error(line.name, "name one mesh file");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path ? path : kbnctl_argument(ctl, 0), local, &problems);
    /* A flow that a wrong line has cut short would only bring errors that follow from that one. */
    if (!problems.count)
        kbn_flows_review(mesh, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    if (problems.count)
        kbn_problems_print(&problems);
    else
        print_findings(ctl, mesh, &rules);
    kbn_rules_free(&rules);
    kbn_mesh_free(mesh);
    return problems.count ? KBN_EXIT_USAGE : KBN_EXIT_OK;
}
