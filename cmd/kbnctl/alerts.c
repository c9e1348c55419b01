#include "commands.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"state", "STATE", KBNCTL_TEXT, false},
    {"severity", "SEVERITY", KBNCTL_TEXT, false},
    {"since", "FOR", KBNCTL_AGE, false},
    {"rule", "RULE", KBNCTL_TEXT, false},
    {"broker", "BROKER", KBNCTL_TEXT, true},
    {"from", "FROM", KBNCTL_TEXT, true},
    {"to", "TO", KBNCTL_TEXT, true},
    {"name", "NAME", KBNCTL_TEXT, true},
    {"silenced", "SILENCED", KBNCTL_TEXT, true},
    {"summary", "SUMMARY", KBNCTL_TEXT, false},
    {"id", NULL, KBNCTL_TEXT, false},
};

int kbnctl_alerts(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {
        .name = "kbnctl alerts", .synopsis = "[OPTIONS]", .about = "Lists firing and pending alerts."};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    return kbnctl_show(ctl, (kbn_api_request){.path = "/api/v1/alerts"},
                       &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No alerts."}, NULL);
}
