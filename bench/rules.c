/* Ours is all that the engine does with a round of reports. The other is only libxml2's evaluation of
 * compiled expressions, on a document that is there already. */
#include <libxml/xpath.h>
#include <stdio.h>

#include "commands.h"
#include "kbn/aggregator/attributes.h"
#include "kbn/aggregator/engine.h"
#include "workload.h"

enum { LEAST_NS = 500000000, ROUND_MS = 5000 };

static int64_t take_round(kbn_engine *engine, const kbn_workload *workload, int64_t round) {
    int64_t spent_ns = 0;
    for (int64_t broker = 0; broker < workload->brokers; broker++) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_report report = kbn_workload_report(workload, broker, round, &arena);
        int64_t began_ns = kbn_steady_ns();
        kbn_engine_ingest(engine, &report, 1, KBN_NOT_GIVEN,
                          (kbn_instant){.steady_ms = round * ROUND_MS, .wall_ms = round * ROUND_MS + 1},
                          NULL);
        spent_ns += kbn_steady_ns() - began_ns;
    }
    return spent_ns;
}

static double time_ours(kbn_engine *engine, const kbn_workload *workload) {
    take_round(engine, workload, 0);
    int64_t spent_ns = 0, rounds = 0;
    while (spent_ns < LEAST_NS / 2)
        spent_ns += take_round(engine, workload, ++rounds);
    return (double)spent_ns / (double)rounds / 1e6;
}

static int64_t evaluate_all(const kbn_engine *engine, xmlXPathContext *context, size_t *selected) {
    int64_t spent_ns = 0;
    *selected = 0;
    KBN_EACH (rule, engine->rules) {
        if ((*rule)->spec.is_pattern)
            continue;
        xmlXPathCompExpr *compiled = xmlXPathCompile(BAD_CAST(*rule)->spec.when);
        int64_t began_ns = kbn_steady_ns();
        xmlXPathObject *result = xmlXPathCompiledEval(compiled, context);
        spent_ns += kbn_steady_ns() - began_ns;
        *selected += result ? (size_t)xmlXPathNodeSetGetLength(result->nodesetval) : 0;
        xmlXPathFreeObject(result);
        xmlXPathFreeCompExpr(compiled);
    }
    return spent_ns;
}

static double time_document(const kbn_engine *engine, size_t *selected) {
    kbn_grant everything = {.role = KBN_ADMIN};
    kbn_lens lens = kbn_lens_make(&engine->network, &everything);
    KBN_AUTO_DOCUMENT *root = kbn_view_network(&lens, 0);
    xmlXPathOrderDocElems(root->doc);
    xmlXPathContext *context = xmlXPathNewContext(root->doc);
    int64_t spent_ns = 0, rounds = 0;
    for (; spent_ns < LEAST_NS; rounds++)
        spent_ns += evaluate_all(engine, context, selected);
    xmlXPathFreeContext(context);
    return (double)spent_ns / (double)rounds / 1e6;
}

int kbn_bench_rules(int argc, char **argv) {
    kbn_workload workload = {.brokers = 1000, .links = 16};
    const char *config = NULL, *brokers = NULL, *links = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file with the rules", .value = &config},
        {"brokers", "N", "default: 1000", .value = &brokers},
        {"links", "N", "of each broker (default: 16)", .value = &links},
    };
    kbn_command_line line = {.name = "kbn-bench rules",
                             .synopsis = "[OPTIONS]",
                             .about = "Prints, as JSON, the time of one round each way.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, NULL, &exit_code))
        return exit_code;
    if (!kbn_bench_number("brokers", brokers, 18, KBN_MAX_BROKERS / 2, &workload.brokers) ||
        !kbn_bench_number("links", links, 1, KBN_MIN(workload.brokers - 2, KBN_MAX_LINKS / workload.brokers),
                          &workload.links))
        return KBN_EXIT_USAGE;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(config, NULL, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_engine *engine = kbn_engine_new(mesh, rules, (kbn_instant){.steady_ms = 0, .wall_ms = 1});
    if (!problems.count && rules.count) {
        size_t selected;
        double ours_ms = time_ours(engine, &workload), document_ms = time_document(engine, &selected);
        printf("{\"ours_ms\": %f, \"document_ms\": %f, \"alerts\": %zu, \"selected\": %zu}\n", ours_ms,
               document_ms, kbn_table_count(&engine->alerts), selected);
    }
    kbn_problems_print(&problems);
    kbn_engine_free(engine);
    return problems.count ? KBN_EXIT_USAGE : KBN_EXIT_OK;
}
