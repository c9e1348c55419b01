#include <string.h>

#include "kbn/aggregator/engine.h"
#include "kbn/base/csv.h"
#include "targets.h"

static const char some_links[] =
    "<report broker='a'><link to='b' rtt_ms='20' x_a='1'/><link to='c' state='down'/></report>";

static void run_engine(kbn_mesh *mesh, kbn_rules rules, const char *xml, size_t size) {
    kbn_engine *engine = kbn_engine_new(mesh, rules, (kbn_instant){0, 1});
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    kbn_error err;
    bool parsed = kbn_report_parse(xml, size, &batch, &err);
    for (int64_t round = 1; parsed && round < 3; round++) {
        kbn_instant now = {round * 60000, round * 60000};
        kbn_engine_ingest(engine, batch.reports.items, batch.reports.count, KBN_NOT_GIVEN, now, &err);
        kbn_engine_settle(engine, now);
    }
    kbn_engine_free(engine);
}

void fuzz_report(char *text, size_t size) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(NULL, NULL, &problems);
    run_engine(mesh, (kbn_rules){0}, text, size);
}

void fuzz_mesh(char *text, size_t size) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = mesh_of(text, size, &problems);
    /* The stock rules are the same each time, and take most of it. */
    mesh->aggregator.stock_rules &= size % 16 == 0;
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_rules_free(&rules);
    kbn_mesh_free(mesh);
}

/* The lines are "when", "clear" and the summary. Only a native rule is sure to end, so only that runs. */
void fuzz_rule(char *text, size_t size) {
    (void)size;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule_spec spec = {.name = "r", .when = strsep(&text, "\n")};
    spec.clear = strsep(&text, "\n");
    spec.summary = text;
    kbn_mesh *mesh = kbn_mesh_load(NULL, NULL, &problems);
    kbn_rule *rule = kbn_rule_compile(&spec, mesh, &problems);
    kbn_rules rules = {0};
    if (rule && rule->native)
        KBN_APPEND(rules, rule);
    else
        kbn_rule_free(rule);
    run_engine(mesh, rules, some_links, strlen(some_links));
}

void fuzz_csv(char *text, size_t size) {
    static const char *const required[] = {"from", "to"};
    kbn_error err;
    KBN_AUTO_CSV *csv =
        kbn_csv_adopt(fmemopen(text, size, "r"), "links.csv", required, KBN_COUNT(required), &err);
    kbn_milli value;
    while (csv && kbn_csv_next(csv, &err) == KBN_CSV_ROW)
        for (size_t column = 0; column < kbn_csv_column_count(csv); column++)
            if (!kbn_csv_is_empty(csv, column) && !kbn_csv_number(csv, column, "ms", &value, &err))
                kbn_csv_locate_error(csv, column, &err);
}
