/* KBN_FUZZ_TARGET names the target; scripts/fuzz runs them all. */
#include "targets.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kbn/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

kbn_mesh *mesh_of(const char *text, size_t size, kbn_problems *problems) {
    int file = memfd_create("mesh", 0);
    KBN_AUTO_FREE char *path = kbn_format("/proc/self/fd/%d", file);
    kbn_write_all(file, text, size);
    kbn_mesh *mesh = kbn_mesh_load(path, NULL, problems);
    close(file);
    return mesh;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        fuzz_target *run;
    } targets[] = {{"report", fuzz_report},
                   {"mesh", fuzz_mesh},
                   {"rule", fuzz_rule},
                   {"csv", fuzz_csv},
                   {"filter", fuzz_filter},
                   {"json", fuzz_json},
                   {"turtle", fuzz_turtle},
                   {"rdfxml", fuzz_rdfxml},
                   {"query", fuzz_query},
                   {"stream", fuzz_stream},
                   {"payload", fuzz_payload},
                   {"spool", fuzz_spool},
                   {"stamp", fuzz_stamp},
                   {"frame", fuzz_frame},
                   {"pcapng", fuzz_pcapng},
                   {"prometheus", fuzz_prometheus},
                   {"varz", fuzz_varz},
                   {"proc", fuzz_proc},
                   {"broker-session", fuzz_broker_session},
                   {"link-frame", fuzz_link_frame},
                   {"direct-link", fuzz_direct_link},
                   {"subscription", fuzz_subscription},
                   {"dead-letter", fuzz_dead_letter},
                   {"router-status", fuzz_router_status},
                   {"nats-client", fuzz_nats_client},
                   {"nats-stored", fuzz_nats_stored},
                   {"nats-streams", fuzz_nats_streams},
                   {"mqtt-codec", fuzz_mqtt_codec},
                   {"mqtt-client", fuzz_mqtt_client}};
    const char *wanted = getenv("KBN_FUZZ_TARGET");
    for (size_t i = 0; wanted && i < KBN_COUNT(targets); i++) {
        if (strcmp(targets[i].name, wanted) == 0) {
            KBN_AUTO_FREE char *copy = memcpy(kbn_alloc(1, size + 1), data, size);
            targets[i].run(copy, size);
            return 0;
        }
    }
    fputs("KBN_FUZZ_TARGET must name a folder of tests/fuzz/seeds\n", stderr);
    exit(2);
}
