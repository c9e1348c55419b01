#include "commands.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},
    {"to", "TO", KBNCTL_TEXT, false},
    {"messages", "MESSAGES", KBNCTL_EXACT, false},
    {"bytes", "SIZE", KBNCTL_BYTES, false},
    {"oldest_s", "OLDEST", KBNCTL_SECONDS, false},
    {"stale", "STALE", KBNCTL_TEXT, true},
    {"why", "WHY", KBNCTL_TEXT, false},
};

int kbnctl_backlog(kbnctl *ctl, int argc, char **argv) {
    const char *from = NULL, *to = NULL;
    const kbn_option options[] = {
        {"from", "BROKER", "only those that wait at this site", .value = &from},
        {"to", "BROKER", "only those for this site", .value = &to},
    };
    kbn_command_line line = {
        .name = "kbnctl backlog",
        .synopsis = "[OPTIONS]",
        .about = "Lists the messages that wait in the routers, by origin and final destination.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "from", from);
    kbn_form_add(&query, "to", to);
    kbnctl_table table = {KBNCTL_COLUMNS(columns), .when_empty = "No router reports messages that wait."};
    return kbnctl_show(ctl, (kbn_api_request){.path = "/api/v1/backlog", .query = query.data}, &table, NULL);
}
