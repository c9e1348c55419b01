#include "commands.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},      {"to", "TO", KBNCTL_TEXT, false},
    {"next", "NEXT", KBNCTL_TEXT, false},      {"link_name", "LINK", KBNCTL_TEXT, true},
    {"cost", "COST ms", KBNCTL_NUMBER, false}, {"via", "VIA", KBNCTL_TEXT, true},
};

static void add_table(xmlNode *table, xmlNode *rows) {
    KBNCTL_EACH_CHILD (route, table) {
        KBN_AUTO_BUFFER via = {0};
        KBNCTL_EACH_CHILD (hop, route) {
            const char *broker = kbn_element_get(hop, "broker");
            kbn_buffer_printf(&via, "%s%s", via.size ? " > " : "", broker ? broker : "?");
        }
        xmlNode *row = kbn_element_copy(rows, route);
        kbn_set_text(row, "from", kbn_element_get(table, "from"));
        kbn_set_text(row, "via", via.data);
    }
}

static void add_tables(xmlNode *tables, xmlNode *rows) {
    KBNCTL_EACH_CHILD (table, tables) {
        add_table(table, rows);
    }
}

static const kbnctl_column path_columns[] = {
    {"standing", "STANDING", KBNCTL_TEXT, false},
    {"cost", "COST ms", KBNCTL_NUMBER, false},
    {"path", "PATH", KBNCTL_TEXT, false},
    {"why", "WHY NOT", KBNCTL_TEXT, true},
};

static void add_paths(xmlNode *explanation, xmlNode *rows) {
    KBNCTL_EACH_CHILD (path, explanation) {
        KBN_AUTO_BUFFER hops = {0};
        KBNCTL_EACH_CHILD (hop, path) {
            const char *from = kbn_element_get(hop, "from"), *to = kbn_element_get(hop, "to"),
                       *name = kbn_element_get(hop, "name");
            kbn_buffer_printf(&hops, "%s > %s", hops.size || !from ? "" : from, to ? to : "?");
            if (name)
                kbn_buffer_printf(&hops, " (%s)", name);
        }
        kbn_set_text(kbn_element_copy(rows, path), "path", hops.data);
    }
}

static int explain(kbnctl *ctl, const char *from, const char *to) {
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "from", from);
    kbn_form_add(&query, "to", to);
    return kbnctl_show(ctl, (kbn_api_request){.path = "/api/v1/why", .query = query.data},
                       &(kbnctl_table){KBNCTL_COLUMNS(path_columns), .when_empty = "No route."}, add_paths);
}

int kbnctl_routes(kbnctl *ctl, int argc, char **argv) {
    const char *from = NULL;
    bool why = false;
    const kbn_option options[] = {{"from", "BROKER", "the same as the argument", .value = &from},
                                  {"why", NULL, "explain the route between two brokers", .flag = &why}};
    kbn_command_line line = {.name = "kbnctl routes",
                             .synopsis = "[OPTIONS] [BROKER | --why FROM TO]",
                             .about = "Shows one broker's routing table, or all of them.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .most_arguments = 2};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (why != (ctl->arguments.count == 2))
        return kbn_usage_error(line.name, "name one broker, or two after --why");
    if (from && ctl->arguments.count)
        return kbn_usage_error(line.name, "name the broker once");
    if (why)
        return explain(ctl, kbnctl_argument(ctl, 0), kbnctl_argument(ctl, 1));
    from = from ? from : kbnctl_argument(ctl, 0);
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "from", from);
    return kbnctl_show(ctl, (kbn_api_request){.path = "/api/v1/routes", .query = query.data},
                       &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No routes."},
                       from ? add_table : add_tables);
}
