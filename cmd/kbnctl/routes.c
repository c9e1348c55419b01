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

int kbnctl_routes(kbnctl *ctl, int argc, char **argv) {
    const char *from = NULL;
    const kbn_option options[] = {{"from", "BROKER", "the same as the argument", .value = &from}};
    kbn_command_line line = {
        "kbnctl routes", "[OPTIONS] [BROKER]", "Shows one broker's routing table, or all of them.",
        options,         KBN_COUNT(options),   .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (from && ctl->arguments.count)
        return kbn_usage_error(line.name, "name the broker once");
    from = from ? from : kbnctl_argument(ctl, 0);
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "from", from);
    return kbnctl_show(ctl, (kbn_api_request){.path = "/api/v1/routes", .query = query.data},
                       &(kbnctl_table){KBNCTL_COLUMNS(columns), "No routes."}, from ? add_table : add_tables);
}
