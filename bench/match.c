/* Every time is CPU time, and includes reading the message's JSON. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "attributes.h"
#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/knowledge/index.h"
#include "market.h"

enum { SCANNED_MESSAGES = 100, PASSES = 5 };

typedef enum { BY_MEANING, BY_EQUALITY, ATTRIBUTES } workload;

typedef struct {
    int64_t filters, messages, seed;
    kbn_attribute_workload attributes;
} settings;

typedef struct {
    double per_second, scans_per_second, matches, predicates, megabytes;
    bool agrees;
} outcome;

typedef KBN_ARRAY(kbn_filter *) filter_list;

/* ---- The workloads ---- */

/* Returns the state from which the filters are drawn. */
static kbn_random make_messages(const settings *given, workload kind, kbn_strings *messages) {
    kbn_random random = {.state = (uint64_t)given->seed};
    for (int64_t i = 0; i < given->messages; i++) {
        KBN_AUTO_BUFFER text = {0};
        if (kind == ATTRIBUTES)
            kbn_attributes_message(&given->attributes, &random, &text);
        else
            kbn_market_message(&random, &text);
        kbn_strings_add(messages, text.data);
    }
    return random;
}

static size_t make_filter(const settings *given, workload kind, kbn_random *random, kbn_buffer *out) {
    if (kind == ATTRIBUTES)
        return kbn_attributes_filter(&given->attributes, random, out);
    return kbn_market_filter(random, kind == BY_MEANING, out);
}

static bool write_file(const char *folder, const char *name, const char *ending, const kbn_buffer *text,
                       kbn_error *err) {
    KBN_AUTO_FREE char *path = kbn_format("%s/%s.%s", folder, name, ending);
    return kbn_file_replace(path, text->data, text->size, 0644, err);
}

static bool write_workload(const settings *given, workload kind, const char *folder, kbn_error *err) {
    const char *name = kind == ATTRIBUTES ? "attributes" : "classes";
    KBN_AUTO(kbn_strings_free) kbn_strings messages = {0};
    KBN_AUTO_BUFFER lines = {0}, filters = {0};
    kbn_random random = make_messages(given, kind, &messages);
    KBN_EACH (text, messages)
        kbn_buffer_printf(&lines, "%s\n", *text);
    for (int64_t i = 0; i < given->filters; i++) {
        make_filter(given, kind, &random, &filters);
        kbn_buffer_add_char(&filters, '\n');
    }
    return write_file(folder, name, "jsonl", &lines, err) &&
           write_file(folder, name, "filters", &filters, err);
}

/* ---- Timing ---- */

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The fastest pass counts, because the others also measure whatever else the machine did. */
static void time_index(kbn_index *index, const kbn_strings *messages, kbn_content *message, outcome *o) {
    for (int pass = 0; pass < PASSES; pass++) {
        size_t matches = 0;
        double began_s = cpu_seconds();
        KBN_EACH (text, *messages) {
            kbn_content_read(message, "plant/line/sensor", *text, strlen(*text));
            matches += kbn_index_match(index, message)->count;
        }
        double rate = (double)messages->count / (cpu_seconds() - began_s);
        o->per_second = KBN_MAX(o->per_second, rate);
        o->matches = (double)matches / (double)messages->count;
    }
}

static void time_scan(kbn_index *index, const filter_list *filters, const kbn_strings *messages,
                      kbn_content *message, outcome *o) {
    size_t count = KBN_MIN(messages->count, SCANNED_MESSAGES);
    double spent_s = 0;
    o->agrees = true;
    for (size_t i = 0; i < count; i++) {
        size_t matches = 0;
        double began_s = cpu_seconds();
        kbn_content_read(message, "plant/line/sensor", messages->items[i], strlen(messages->items[i]));
        KBN_EACH (filter, *filters)
            matches += kbn_filter_matches(*filter, message);
        spent_s += cpu_seconds() - began_s;
        o->agrees &= matches == kbn_index_match(index, message)->count;
    }
    o->scans_per_second = (double)count / spent_s;
}

static outcome measure(const kbn_ontology *ontology, const settings *given, workload kind) {
    outcome o = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings messages = {0};
    kbn_random random = make_messages(given, kind, &messages);
    kbn_index *index = kbn_index_new(ontology);
    filter_list filters = {0};
    for (int64_t i = 0; i < given->filters; i++) {
        KBN_AUTO_BUFFER text = {0};
        o.predicates += (double)make_filter(given, kind, &random, &text) / (double)given->filters;
        kbn_filter *filter = kbn_filter_parse(text.data, ontology, NULL);
        KBN_APPEND(filters, filter);
        kbn_index_add(index, filter);
    }
    kbn_content *message = kbn_content_new();
    time_index(index, &messages, message, &o);
    time_scan(index, &filters, &messages, message, &o);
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

static bool print(const char *name, int64_t filters, outcome o) {
    double speedup = o.per_second / o.scans_per_second;
    printf("%s: %lld filters of %.1f predicates, and %.0f matches a message.\n\n| Figure | Result | Target | "
           "|\n|---|---|---|---|\n",
           name, (long long)filters, o.predicates, o.matches);
    bool met = row(o.per_second >= 50000, "Messages a CPU second", o.per_second, 0, "≥ 50,000");
    return row(speedup >= 100, "Times as fast as a linear scan", speedup, 0, "≥ 100") && met;
}

static int measure_all(const settings *given, const char *turtle) {
    kbn_ontology *ontology = kbn_ontology_parse(turtle, NULL);
    outcome meaning = measure(ontology, given, BY_MEANING), equality = measure(ontology, given, BY_EQUALITY);
    outcome attributes = measure(ontology, given, ATTRIBUTES);
    kbn_ontology_free(ontology);
    if (!meaning.agrees || !equality.agrees || !attributes.agrees || meaning.matches != equality.matches) {
        kbn_log_error("the ways of matching disagree");
        return KBN_EXIT_FAILURE;
    }
    double cost = equality.per_second / meaning.per_second;
    bool met = print("Classes", given->filters, meaning);
    met &= row(meaning.megabytes < 100, "Peak memory of the process, MB", meaning.megabytes, 0, "< 100");
    met &= row(cost <= 1.5, "Cost of IS_A over that of equality", cost, 2, "≤ 1.5");
    putchar('\n');
    met &= print("Attributes", given->filters, attributes);
    return met ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}

int kbn_bench_match(int argc, char **argv) {
    struct {
        const char *filters, *messages, *seed, *attributes, *carried, *tests, *ranges, *values, *folder;
    } texts = {0};
    int exit_code;
    settings given = {
        .filters = 100000,
        .messages = 20000,
        .seed = 1,
        .attributes = {.attributes = 50, .carried = 35, .tests = 4, .ranges_pct = 60, .values = 100}};
    kbn_attribute_workload *second = &given.attributes;
    const kbn_option options[] = {
        {"filters", "N", "default: 100000", .value = &texts.filters},
        {"messages", "N", "default: 20000", .value = &texts.messages},
        {"seed", "N", "default: 1", .value = &texts.seed},
        {"attributes", "N", "of the second workload, as are the next five; default: 50",
         .value = &texts.attributes},
        {"carried", "N", "attributes of a message; default: 35", .value = &texts.carried},
        {"tests", "N", "of a filter, give or take one; default: 4", .value = &texts.tests},
        {"ranges", "PERCENT", "of the numeric tests, with < or >; default: 60", .value = &texts.ranges},
        {"values", "N", "of each attribute; default: 100", .value = &texts.values},
        {"skewed", NULL, "choose values by Zipf's law too", .flag = &second->skewed},
        {"write", "FOLDER", "time nothing, and write the workloads there for kbnctl match",
         .value = &texts.folder},
    };
    kbn_command_line line = {.name = "kbn-bench match",
                             .synopsis = "[OPTIONS]",
                             .about =
                                 "Prints a table for each of two workloads, and fails if a target is missed.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    if (!kbn_options_parse(&line, argc, argv, NULL, &exit_code))
        return exit_code;
    if (!kbn_bench_number("filters", texts.filters, 1, 10000000, &given.filters) ||
        !kbn_bench_number("messages", texts.messages, 1, 10000000, &given.messages) ||
        !kbn_bench_number("seed", texts.seed, 0, INT32_MAX, &given.seed) ||
        !kbn_bench_number("attributes", texts.attributes, 1, KBN_MAX_ATTRIBUTES, &second->attributes) ||
        !kbn_bench_number("carried", texts.carried, 1, second->attributes, &second->carried) ||
        !kbn_bench_number("tests", texts.tests, 2, 100, &second->tests) ||
        !kbn_bench_number("ranges", texts.ranges, 0, 100, &second->ranges_pct) ||
        !kbn_bench_number("values", texts.values, 1, INT32_MAX, &second->values))
        return KBN_EXIT_USAGE;
    second->carried = KBN_MIN(second->carried, second->attributes);
    KBN_AUTO_BUFFER turtle = {0};
    kbn_market_ontology(&turtle);
    if (!texts.folder)
        return measure_all(&given, turtle.data);
    kbn_error err;
    return kbn_bench_exit_code(kbn_folder_make(texts.folder, &err) &&
                                   write_file(texts.folder, "classes", "ttl", &turtle, &err) &&
                                   write_workload(&given, BY_MEANING, texts.folder, &err) &&
                                   write_workload(&given, ATTRIBUTES, texts.folder, &err),
                               &err);
}
