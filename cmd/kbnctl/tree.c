#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "kbn/base/csv.h"
#include "kbn/model/mesh.h"
#include "kbn/topology/tree.h"

enum { EFFORT = 40000000, MOST_LINKS = 500000 };

/* Until the graph is sealed, an edge's id carries its delay. */
static bool read_link(kbn_csv *csv, kbn_graph *graph, kbn_error *err) {
    uint32_t ends[2];
    kbn_milli amounts[2];
    for (size_t i = 0; i < 2; i++) {
        size_t name = kbn_csv_find(csv, i ? "to" : "from"), amount = kbn_csv_find(csv, i ? "cost" : "rtt_ms");
        if (!kbn_name_check(kbn_csv_text(csv, name), err))
            return kbn_csv_locate_error(csv, name, err);
        ends[i] = kbn_graph_add_node(graph, kbn_csv_text(csv, name));
        if (i && kbn_csv_is_empty(csv, amount))
            amounts[i] = amounts[0];
        else if (!kbn_csv_number(csv, amount, "ms", &amounts[i], err))
            return false;
        if (amounts[i] < 0 || amounts[i] > KBN_MAX_TREE_COST)
            return kbn_fail(err, "this is not from 0 to 1e9") || kbn_csv_locate_error(csv, amount, err);
    }
    if (graph->edges.count == MOST_LINKS || graph->nodes.count > KBN_MAX_BROKERS)
        return kbn_fail(err, "more than %d links or %d brokers", MOST_LINKS, KBN_MAX_BROKERS);
    kbn_edge edge = {ends[0], ends[1], .weight.cost = amounts[1]};
    memcpy(edge.id.bytes, &amounts[0], sizeof amounts[0]);
    kbn_graph_add_edge(graph, edge);
    return true;
}

static bool read_links(const char *path, kbn_graph *graph, kbn_error *err) {
    static const char *const required[] = {"from", "to", "rtt_ms"};
    KBN_AUTO_CSV *csv = kbn_csv_open(path, required, KBN_COUNT(required), err);
    kbn_csv_step step = KBN_CSV_FAILED;
    while (csv && (step = kbn_csv_next(csv, err)) == KBN_CSV_ROW)
        if (!read_link(csv, graph, err))
            return false;
    kbn_graph_seal(graph);
    return step == KBN_CSV_END;
}

static bool find(const kbn_graph *graph, const char *name, uint32_t *node, kbn_error *err) {
    *node = kbn_graph_find_node(graph, name);
    return *node != KBN_NO_NODE || kbn_fail(err, "no link has a broker \"%s\"", name);
}

static void print_tree(const kbn_graph *graph, const kbn_tree *tree, uint32_t root) {
    KBN_AUTO_BUFFER out = {0};
    KBN_AUTO_FREE uint32_t *queue = kbn_alloc(graph->nodes.count, sizeof *queue);
    kbn_buffer_add_text(&out, "parent,child\n");
    queue[0] = root;
    for (size_t at = 0, queued = 1; at < queued; at++) {
        const kbn_node *parent = &graph->nodes.items[queue[at]];
        for (uint32_t i = parent->first_edge; i < parent->first_edge + parent->edge_count; i++) {
            const kbn_edge *edge = &graph->edges.items[i];
            if (tree->inbound[edge->to] != edge)
                continue;
            queue[queued++] = edge->to;
            kbn_buffer_add_csv(&out, parent->name);
            kbn_buffer_add_char(&out, ',');
            kbn_buffer_add_csv(&out, graph->nodes.items[edge->to].name);
            kbn_buffer_add_char(&out, '\n');
        }
    }
    fputs(out.data, stdout);
}

/* The planner works in round trips, because halving them into one-way delays would round. */
static bool plan(const kbn_graph *graph, const char *root, const kbn_strings *names, kbn_milli most_rtt,
                 kbn_error *err) {
    KBN_AUTO_FREE kbn_tree_member *members = kbn_alloc(names->count, sizeof *members);
    KBN_AUTO_FREE kbn_milli *rtts = kbn_alloc(graph->edges.count, sizeof *rtts);
    kbn_tree_request request = {graph, rtts, 0, members, names->count, EFFORT};
    if (!find(graph, root, &request.root, err))
        return false;
    for (size_t i = 0; i < names->count; i++) {
        members[i].max_delay = most_rtt;
        if (!find(graph, names->items[i], &members[i].node, err))
            return false;
    }
    KBN_EACH (edge, graph->edges)
        memcpy(&rtts[edge - graph->edges.items], edge->id.bytes, sizeof *rtts);
    kbn_tree_request quick = request;
    quick.effort = 1;
    KBN_AUTO(kbn_tree_free) kbn_tree tree = kbn_tree_plan(&quick);
    for (size_t i = 0; i < names->count; i++) {
        if (members[i].node != request.root && !tree.inbound[members[i].node])
            return kbn_fail(err, "no path leads from \"%s\" to \"%s\"; each direction needs its row", root,
                            names->items[i]);
        if (tree.delays[members[i].node] > most_rtt)
            fprintf(stderr,
                    "kbnctl tree: warning: \"%s\" is at least %s ms away, so every member gets its fastest "
                    "path\n",
                    names->items[i], kbn_milli_format(tree.delays[members[i].node] / 2).text);
        members[i].max_delay = tree.late ? 0 : most_rtt;
    }
    kbn_tree_free(&tree);
    tree = kbn_tree_plan(&request);
    print_tree(graph, &tree, request.root);
    return true;
}

/* Other durations are whole milliseconds, which is too coarse here. */
static bool read_bound(const char *text, kbn_milli *most_rtt, kbn_error *err) {
    size_t length = strcspn(text, "mM");
    kbn_milli delay;
    if (strcasecmp(text + length, "ms") != 0 || !kbn_milli_parse(text, length, &delay) || delay < 0) {
        if (!kbn_parse_duration(text, &delay, err))
            return kbn_fail_within(err, "--max-delay");
        delay *= 1000;
    }
    *most_rtt = 2 * delay;
    return true;
}

int kbnctl_tree(kbnctl *ctl, int argc, char **argv) {
    const char *root = NULL, *members = NULL, *max_delay = NULL;
    const kbn_option options[] = {
        {"root", "BROKER", "where messages start", .value = &root},
        {"members", "A,B", "who gets them", .value = &members},
        {"max-delay", "DURATION", "from the root to each member; half of a round trip counts",
         .value = &max_delay},
    };
    kbn_command_line line = {.name = "kbnctl tree",
                             .synopsis = "LINKS.csv --root BROKER --members A,B [--max-delay 50ms]",
                             .about =
                                 "Prints a cheap delivery tree over from,to,rtt_ms[,cost], as parent,child.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .least_arguments = 1,
                             .most_arguments = 1};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    if (!root || !members)
        return kbn_usage_error(line.name, "--root and --members are required");
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_AUTO(kbn_graph_free) kbn_graph graph = {0};
    kbn_strings names = {0};
    kbn_milli most_rtt = KBN_ANY_DELAY;
    kbn_error err;
    bool understood = kbn_list_parse(members, &arena, &names, &err) &&
                      (!max_delay || read_bound(max_delay, &most_rtt, &err));
    bool planned = understood && read_links(kbnctl_argument(ctl, 0), &graph, &err) &&
                   plan(&graph, root, &names, most_rtt, &err);
    free(names.items);
    return !understood ? kbn_usage_error(line.name, "%s", err.text)
           : planned   ? KBN_EXIT_OK
                       : kbnctl_fail(ctl, &err);
}
