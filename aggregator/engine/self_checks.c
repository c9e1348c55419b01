#include "engine/self_checks.h"

#include "engine/schedule.h"
#include "engine/snapshot.h"

enum { CHECK_EVERY_MS = 600000 };

static void check(kbn_engine *engine, kbn_instant now) {
    kbn_snapshot_run_on_root(engine, now);
    kbn_schedule_snapshot_rules(engine->schedule);
    engine->schedule->self_checks_due_ms = now.steady_ms + CHECK_EVERY_MS;
}

void kbn_self_checks_tick(kbn_engine *engine, kbn_instant now) {
    if (!engine->network.certificate_ends_wall_ms)
        return;
    if (now.steady_ms >= engine->schedule->self_checks_due_ms)
        check(engine, now);
    kbn_schedule_tick(engine->schedule, engine->schedule->self_checks_due_ms);
}

void kbn_engine_set_certificate(kbn_engine *engine, int64_t ends_wall_ms, int64_t authority_ends_wall_ms,
                                kbn_instant now) {
    engine->network.certificate_ends_wall_ms = ends_wall_ms;
    engine->network.authority_ends_wall_ms = authority_ends_wall_ms;
    check(engine, now);
    kbn_self_checks_tick(engine, now);
}

void kbn_engine_set_store_failing(kbn_engine *engine, bool is_failing, kbn_instant now) {
    if (is_failing == engine->network.store_is_failing)
        return;
    engine->network.store_is_failing = is_failing;
    check(engine, now);
}
