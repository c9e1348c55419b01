/* Every time includes reading the message's JSON. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/knowledge/index.h"
#include "market.h"

enum { MESSAGES = 20000, SCANNED_MESSAGES = 100, PASSES = 5 };

typedef struct {
    double per_second, scans_per_second, matches, predicates, megabytes;
    bool agrees;
} outcome;

typedef KBN_ARRAY(kbn_filter *) filter_list;

/* The fastest pass counts, because the others also measure whatever else the machine did. */
static void time_index(kbn_index *index, const kbn_strings *messages, kbn_content *message, outcome *o) {
    for (int pass = 0; pass < PASSES; pass++) {
        size_t matches = 0;
        int64_t began_ns = kbn_steady_ns();
        KBN_EACH (text, *messages) {
            kbn_content_read(message, "plant/line/sensor", *text, strlen(*text));
            matches += kbn_index_match(index, message)->count;
        }
        double rate = (double)messages->count * 1e9 / (double)(kbn_steady_ns() - began_ns);
        o->per_second = KBN_MAX(o->per_second, rate);
        o->matches = (double)matches / (double)messages->count;
    }
}

static void time_scan(kbn_index *index, const filter_list *filters, const kbn_strings *messages,
                      kbn_content *message, outcome *o) {
    int64_t spent_ns = 0;
    o->agrees = true;
    for (size_t i = 0; i < KBN_MIN(messages->count, SCANNED_MESSAGES); i++) {
        size_t matches = 0;
        int64_t began_ns = kbn_steady_ns();
        kbn_content_read(message, "plant/line/sensor", messages->items[i], strlen(messages->items[i]));
        KBN_EACH (filter, *filters)
            matches += kbn_filter_matches(*filter, message);
        spent_ns += kbn_steady_ns() - began_ns;
        o->agrees &= matches == kbn_index_match(index, message)->count;
    }
    o->scans_per_second = SCANNED_MESSAGES * 1e9 / (double)KBN_MAX(spent_ns, 1);
}

static outcome measure(const kbn_ontology *ontology, const kbn_strings *messages, int64_t count,
                       kbn_random random, bool by_meaning) {
    outcome o = {0};
    kbn_index *index = kbn_index_new(ontology);
    filter_list filters = {0};
    for (int64_t i = 0; i < count; i++) {
        KBN_AUTO_BUFFER text = {0};
        o.predicates += (double)kbn_market_filter(&random, by_meaning, &text) / (double)count;
        kbn_filter *filter = kbn_filter_parse(text.data, ontology, NULL);
        KBN_APPEND(filters, filter);
        kbn_index_add(index, filter);
    }
    kbn_content *message = kbn_content_new();
    time_index(index, messages, message, &o);
    time_scan(index, &filters, messages, message, &o);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    o.megabytes = (double)usage.ru_maxrss * 1024 / 1e6;
    kbn_content_free(message);
    kbn_index_free(index);
    KBN_EACH (filter, filters)
        kbn_filter_free(*filter);
    free(filters.items);
    return o;
}

static bool row(bool met, const char *figure, double result, int decimals, const char *target) {
    printf("| %s | %.*f | %s | %s |\n", figure, decimals, result, target, met ? "pass" : "**miss**");
    return met;
}

static bool print(int64_t count, outcome meaning, outcome equality) {
    double speedup = meaning.per_second / meaning.scans_per_second,
           cost = equality.per_second / meaning.per_second;
    printf("%lld filters of %.1f predicates, and %.0f matches a message.\n\n| Figure | Result | Target | "
           "|\n|---|---|---|---|\n",
           (long long)count, meaning.predicates, meaning.matches);
    bool met = row(meaning.per_second >= 50000, "Messages a second", meaning.per_second, 0, "≥ 50,000");
    met &= row(speedup >= 100, "Times as fast as a linear scan", speedup, 0, "≥ 100");
    met &= row(meaning.megabytes < 100, "Peak memory of the process, MB", meaning.megabytes, 0, "< 100");
    return row(cost <= 1.5, "Cost of IS_A over that of equality", cost, 2, "≤ 1.5") && met;
}

int kbn_bench_match(int argc, char **argv) {
    const char *filters = NULL, *seed = NULL;
    const kbn_option options[] = {
        {"filters", "N", "default: 100000", .value = &filters},
        {"seed", "N", "default: 1", .value = &seed},
    };
    kbn_command_line line = {.name = "kbn-bench match",
                             .synopsis = "[OPTIONS]",
                             .about = "Prints a table, and fails if a target is missed.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    int exit_code;
    int64_t count = 100000, state = 1;
    if (!kbn_options_parse(&line, argc, argv, NULL, &exit_code))
        return exit_code;
    if (!kbn_bench_number("filters", filters, 1, 10000000, &count) ||
        !kbn_bench_number("seed", seed, 0, INT32_MAX, &state))
        return KBN_EXIT_USAGE;
    kbn_random random = {.state = (uint64_t)state};
    KBN_AUTO_BUFFER text = {0};
    kbn_market_ontology(&text);
    kbn_ontology *ontology = kbn_ontology_parse(text.data, NULL);
    KBN_AUTO(kbn_strings_free) kbn_strings messages = {0};
    for (int i = 0; i < MESSAGES; i++) {
        kbn_buffer_truncate(&text, 0);
        kbn_market_message(&random, &text);
        kbn_strings_add(&messages, text.data);
    }
    outcome meaning = measure(ontology, &messages, count, random, true);
    outcome equality = measure(ontology, &messages, count, random, false);
    kbn_ontology_free(ontology);
    if (meaning.agrees && equality.agrees && meaning.matches == equality.matches)
        return print(count, meaning, equality) ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
    kbn_log_error("the ways of matching disagree");
    return KBN_EXIT_FAILURE;
}
