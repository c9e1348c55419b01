#include "../commands.h"
#include "kbn/base/file.h"
#include "runs.h"

static bool run(const kbn_scenario *scenario, kbn_error *err) {
    if (scenario->ontology_out) {
        KBN_AUTO_BUFFER turtle = {0};
        kbn_vocabulary_write(scenario, &turtle);
        return kbn_file_replace(scenario->ontology_out, turtle.data, turtle.size, 0644, err);
    }
    KBN_AUTO(kbn_vocabulary_free) kbn_vocabulary vocabulary = {0};
    if (!kbn_vocabulary_load(scenario, &vocabulary, err))
        return false;
    if (scenario->live_urls)
        return kbn_run_live(scenario, &vocabulary, err);
    return kbn_run_simulated(scenario, &vocabulary, err);
}

int kbn_bench_kbn(int argc, char **argv) {
    kbn_scenario scenario;
    int exit_code;
    kbn_error err;
    if (!kbn_scenario_parse(argc, argv, &scenario, &exit_code))
        return exit_code;
    return kbn_bench_exit_code(run(&scenario, &err), &err);
}
