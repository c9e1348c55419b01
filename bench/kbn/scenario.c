#include "scenario.h"

#include <string.h>

#include "kbn/base/arena.h"
#include "kbn/base/units.h"
#include "kbn/knowledge/channel.h"

#define AT(field) offsetof(kbn_scenario, field)

/* Each is `count` numbers with commas between them. */
static const struct setting {
    const char *name, *usual, *help;
    size_t offset, count;
    double least, most;
} settings[] = {
    {"seed", "1", "of every random choice", AT(seed), 1, 0, 1e12},
    {"brokers", "600", "in a made-up topology", AT(brokers), 1, 2, KBN_MAX_CHANNEL_SITES},
    {"publishers", "60", "how many of the brokers publish", AT(publishers), 1, 1, KBN_MAX_CHANNEL_SITES},
    {"filters", "7000", "active at once, on average", AT(filters), 1, 1, 100000},
    {"rate", "20", "messages a second, at Poisson times", AT(rate), 1, 0.001, 100000},
    {"seconds", "600", "measured, after one period of warming up", AT(seconds), 1, 1, 100000},
    {"replan", "200", "seconds between plans of channels", AT(replan_s), 1, 1, 100000},
    {"active", "3600", "mean seconds for which a subscription is on", AT(active_s), 1, 1, 1e9},
    {"idle", "400", "and off", AT(idle_s), 1, 0, 1e9},
    {"classes", "1000", "in a made-up ontology, with a tenth as many properties", AT(classes), 1, 20, 200000},
    {"depth", "5", "its levels, at most", AT(depth), 1, 1, 100},
    {"bushiness", "5", "a term's mean children", AT(bushiness), 1, 1, 100},
    {"zipf", "1", "the exponent by which terms and texts are popular", AT(zipf), 1, 0, 5},
    {"overlap", "90", "percent of the subscribers' vocabulary that publishers use", AT(overlap_pct), 1, 0,
     100},
    {"attributes", "12", "names of fields", AT(attributes), 1, 1, 1000},
    {"fields", "8", "mean fields in a message", AT(fields), 1, 1, 100},
    {"predicates", "3", "mean tests in a filter", AT(predicates), 1, 2, 20},
    {"values", "100", "different numbers or texts in a field", AT(values), 1, 2, 1000000},
    {"types", "3,3,1,3,1,1", "shares of number,text,boolean,class,property,instance", AT(type_mix),
     KBN_FIELD_TYPES, 0, 1000},
    {"operators", "4,4,1,1", "shares of equality,range or IS_A,IN,LIKE or SUBSUMES", AT(test_mix),
     KBN_TEST_KINDS, 0, 1000},
};

static bool read_setting(const struct setting *setting, const char *text, kbn_scenario *scenario) {
    double *values = (double *)((char *)scenario + setting->offset), sum = 0;
    for (size_t i = 0; i < setting->count; i++) {
        size_t length = strcspn(text, ",");
        kbn_milli value;
        if (!kbn_milli_parse(text, length, &value) || (text[length] == ',') != (i + 1 < setting->count))
            return false;
        sum += values[i] = (double)value / 1000;
        if (values[i] < setting->least || values[i] > setting->most)
            return false;
        text += length + 1;
    }
    return setting->count == 1 || sum > 0;
}

bool kbn_scenario_parse(int argc, char **argv, kbn_scenario *scenario, int *exit_code) {
    *scenario = (kbn_scenario){.topology = "clustered"};
    enum { NAMED = 4 };
    kbn_option options[NAMED + KBN_COUNT(settings)] = {
        {"topology", "KIND", "random, clustered (the default), or a CSV file of from,to,rtt_ms",
         .value = &scenario->topology},
        {"ontology", "FILE", "a real one, in place of the made-up", .value = &scenario->ontology_path},
        {"live", "URL,...", "use these brokers, whose routers let clients subscribe to bench/kbn",
         .value = &scenario->live_urls},
        {"write-ontology", "FILE", "only write the made-up ontology, for live routers",
         .value = &scenario->ontology_out},
    };
    const char *given[KBN_COUNT(settings)];
    KBN_AUTO(kbn_strings_free) kbn_strings helps = {0};
    for (size_t i = 0; i < KBN_COUNT(settings); i++) {
        given[i] = settings[i].usual;
        KBN_APPEND(helps, kbn_format("%s (default: %s)", settings[i].help, settings[i].usual));
        options[NAMED + i] = (kbn_option){.name = settings[i].name,
                                          .placeholder = settings[i].count > 1 ? "N,..." : "N",
                                          .help = helps.items[i],
                                          .value = &given[i]};
    }
    kbn_command_line line = {
        .name = "kbn-bench kbn",
        .synopsis = "[OPTIONS]",
        .about = "Sends a made-up workload to its subscribers in several ways, and prints what each costs.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbn_options_parse(&line, argc, argv, NULL, exit_code))
        return false;
    for (size_t i = 0; i < KBN_COUNT(settings); i++) {
        const struct setting *s = &settings[i];
        if (!read_setting(s, given[i], scenario)) {
            *exit_code = kbn_usage_error(line.name, "--%s takes %s from %g to %g, such as %s", s->name,
                                         s->count > 1 ? "shares" : "a number", s->least, s->most, s->usual);
            return false;
        }
    }
    return true;
}
