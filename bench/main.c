#include <string.h>

#include "commands.h"
#include "kbn/base/buffer.h"
#include "kbn/base/log.h"
#include "kbn/base/units.h"

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"capture", "record a live stream with its timing", kbn_bench_capture},
    {"compare", "show where engines' formatted results differ from the oracle's", kbn_bench_compare},
    {"convert", "turn GTFS, GTFS-realtime or RDF into N-Triples, CSV or ASP facts", kbn_bench_convert},
    {"feed", "play a recorded stream to a pipe, a broker or an aggregator", kbn_bench_feed},
    {"format", "write an engine's results in one canonical form", kbn_bench_format},
    {"kbn", "route messages by meaning in several ways, in simulation or through live routers",
     kbn_bench_kbn},
    {"load", "send a made-up network's reports to an aggregator or a peer, on loopback", kbn_bench_load},
    {"match", "match messages against many filters, by the index and one by one", kbn_bench_match},
    {"nats-traffic", "send messages from one NATS server to another, and time them", kbn_bench_nats_traffic},
    {"rete", "time the stream engine on a stream held in memory", kbn_bench_rete},
    {"rules", "time a round of rules, natively and on one document", kbn_bench_rules},
    {"traffic", "send messages from one MQTT broker to another, and time them", kbn_bench_traffic},
};

bool kbn_bench_number(const char *option, const char *text, int64_t least, int64_t most, int64_t *value) {
    kbn_error err;
    if (!text || kbn_parse_integer(text, least, most, value, &err))
        return true;
    kbn_usage_error("kbn-bench", "--%s: %s", option, err.text);
    return false;
}

int kbn_bench_exit_code(bool succeeded, const kbn_error *err) {
    if (!succeeded)
        kbn_log_error("%s", err->text);
    return succeeded ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}

int main(int argc, char **argv) {
    KBN_AUTO_BUFFER about = {0};
    kbn_buffer_add_text(
        &about, "KBN's benchmarks, and the parts that record and replay streams. Each has its own --help.\n");
    for (size_t i = 0; i < KBN_COUNT(commands); i++)
        kbn_buffer_printf(&about, "\n  %-12s %s", commands[i].name, commands[i].summary);
    kbn_command_line line = {.name = "kbn-bench",
                             .synopsis = "COMMAND ...",
                             .about = about.data,
                             .least_arguments = 1,
                             .most_arguments = SIZE_MAX,
                             .stop_at_argument = true};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &arguments, &exit_code))
        return exit_code;
    int count = (int)arguments.count;
    for (size_t i = 0; i < KBN_COUNT(commands); i++)
        if (strcmp(commands[i].name, arguments.items[0]) == 0)
            return commands[i].run(count, argv + argc - count);
    return kbn_usage_error(line.name, "unknown command \"%s\"", arguments.items[0]);
}
