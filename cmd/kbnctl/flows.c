/* kbnctl flows: where messages go by a mesh file, and why they do not. */
#include "commands.h"
#include "kbn/model/flow_outcomes.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},
    {"to", "TO", KBNCTL_TEXT, false},
    {"topic", "TOPIC", KBNCTL_TEXT, false},
    {"except", "EXCEPT", KBNCTL_TEXT, true},
    {"arrives_as", "ARRIVES AS", KBNCTL_TEXT, true},
    {"flow", "FLOW", KBNCTL_TEXT, true},
    {"priority", "PRIORITY", KBNCTL_TEXT, true},
    {"max_age", "MAX AGE", KBNCTL_TEXT, true},
    {"via", "VIA", KBNCTL_TEXT, true},
    {"why_not", "WHY NOT", KBNCTL_TEXT, true},
};

static void describe(const kbn_flow_outcome *delivery, xmlNode *row) {
    const char *const texts[] = {
        delivery->from, delivery->to,       delivery->topic,   delivery->except, delivery->arrives_as,
        delivery->flow, delivery->priority, delivery->max_age, delivery->via,    delivery->why_not};
    _Static_assert(KBN_COUNT(texts) == KBN_COUNT(columns), "each column has a text");
    for (size_t i = 0; i < KBN_COUNT(columns); i++)
        kbn_set_text(row, columns[i].attribute, texts[i]);
    kbn_set_flag(row, "delivered", !delivery->why_not);
}

static int show(const kbnctl *ctl, const kbn_mesh *mesh, const char *from, const char *to,
                const char *topic) {
    kbn_error err;
    kbn_flow_question asked = {.topic = topic};
    KBN_AUTO(kbn_flow_outcomes_free) kbn_flow_outcomes deliveries = {0};
    if ((from && !(asked.from = kbn_mesh_find_broker(mesh, from, &err))) ||
        (to && !(asked.to = kbn_mesh_find_broker(mesh, to, &err))) ||
        !kbn_flow_outcomes_find(mesh, asked, &deliveries, &err))
        return kbn_usage_error("kbnctl flows", "%s", err.text);
    KBN_AUTO_DOCUMENT *root = kbn_document_new("flows");
    kbn_element_lists(root, "delivery");
    KBN_EACH (delivery, deliveries)
        describe(delivery, kbn_element_add(root, "delivery"));
    const char *when_empty = topic ? "No flow carries that topic. Name an origin with --from to see why not."
                                   : "No flow carries anything.";
    kbnctl_print(ctl, root, &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = when_empty});
    return KBN_EXIT_OK;
}

int kbnctl_flows(kbnctl *ctl, int argc, char **argv) {
    const char *path = NULL, *local = NULL, *from = NULL, *to = NULL, *topic = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the same as the argument", .value = &path},
        {"local", "FILE", "a host's own file, read with it", .value = &local},
        {"from", "SITE", "only what is published there", .value = &from},
        {"to", "SITE", "only what would arrive there", .value = &to},
        {"topic", "TOPIC", "one topic, as it is published at the origin", .value = &topic},
    };
    kbn_command_line line = {
        .name = "kbnctl flows",
        .synopsis = "[OPTIONS] MESH_FILE",
        .about = "Says where a message would go, under which topic and by which flow, or why\n"
                 "it would not. It reads only the mesh file.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (!path == !ctl->arguments.count)
        return kbn_usage_error(line.name, "name one mesh file");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path ? path : kbnctl_argument(ctl, 0), local, &problems);
    kbn_problems_print(&problems);
    int exit_code = problems.count ? KBN_EXIT_USAGE : show(ctl, mesh, from, to, topic);
    kbn_mesh_free(mesh);
    return exit_code;
}
