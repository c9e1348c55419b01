#include <stdio.h>

#include "commands.h"

int kbnctl_triples(kbnctl *ctl, int argc, char **argv) {
    bool background = false;
    const kbn_option options[] = {
        {"background", NULL, "print the ontology and the labels instead, as Turtle", .flag = &background},
    };
    kbn_command_line line = {.name = "kbnctl triples",
                             .synopsis = "[OPTIONS]",
                             .about = "Prints the newest part of the stream that patterns read.\n"
                                      "  kbnctl triples --background > background.ttl\n"
                                      "  kbnctl triples | kbnctl stream query.rq --ontology background.ttl",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    kbn_api_request request = {.path = background ? "/api/v1/triples/background" : "/api/v1/triples"};
    KBN_AUTO_BUFFER text = {0};
    kbn_error err;
    if (!kbn_api_call(&ctl->api, &request, &text, &err))
        return kbnctl_fail(ctl, &err);
    fputs(kbn_buffer_text(&text), stdout);
    return KBN_EXIT_OK;
}
