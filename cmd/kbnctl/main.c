#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "kbn/base/text.h"

#define ROW(name, summary) {#name, summary, kbnctl_##name},
static struct {
    char name[16];
    const char *summary;
    int (*run)(kbnctl *ctl, int argc, char **argv);
} commands[] = {KBNCTL_COMMANDS(ROW)};

static int run_command(kbnctl *ctl, int argc, char **argv) {
    kbn_suggestion near = {.word = argv[0]};
    for (size_t i = 0; i < KBN_COUNT(commands); i++) {
        if (strcmp(commands[i].name, argv[0]) == 0)
            return commands[i].run(ctl, argc, argv);
        kbn_suggestion_offer(&near, commands[i].name);
    }
    return near.best
               ? kbn_usage_error("kbnctl", "unknown command \"%s\"; did you mean \"%s\"?", argv[0], near.best)
               : kbn_usage_error("kbnctl", "unknown command \"%s\"", argv[0]);
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < KBN_COUNT(commands); i++)
        for (char *underscore; (underscore = strchr(commands[i].name, '_'));)
            *underscore = '-';
    KBN_AUTO_BUFFER about = {0};
    kbn_buffer_add_text(&about, "Shows and steers a network of brokers. Each command has its own --help.\n");
    for (size_t i = 0; i < KBN_COUNT(commands); i++)
        kbn_buffer_printf(&about, "\n  %-13s %s", commands[i].name, commands[i].summary);
    kbn_command_line line = {.name = "kbnctl",
                             .synopsis = "[OPTIONS] COMMAND ...",
                             .about = about.data,
                             .least_arguments = 1,
                             .most_arguments = SIZE_MAX,
                             .stop_at_argument = true};
    KBN_AUTO(kbnctl_free) kbnctl ctl = {0};
    if (!kbnctl_parse(&ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl.exit_code;
    int count = (int)ctl.arguments.count, exit_code = run_command(&ctl, count, argv + argc - count);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    perror("kbnctl: cannot write the output");
    return KBN_EXIT_FAILURE;
}
