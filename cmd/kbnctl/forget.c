#include "commands.h"

int kbnctl_forget(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {
        .name = "kbnctl forget",
        .synopsis = "[OPTIONS] BROKER...",
        .about = "Removes brokers that are gone, with their links and alerts. Their history stays.\n"
                 "A broker that reports again is back.",
        .least_arguments = 1,
        .most_arguments = SIZE_MAX};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    int exit_code = KBN_EXIT_OK;
    KBN_EACH (broker, ctl->arguments)
        exit_code |= kbnctl_delete(ctl, "/api/v1/brokers", "name", *broker);
    return exit_code;
}
