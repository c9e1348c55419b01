/* schedule.h: the work that the engine has asked for and that has not been done yet.
 * The engine's modules only make requests here. Whoever drives the engine reads the fields and does the work,
 * so no module needs to call the ones above it. */
#pragma once

#include "kbn/base/memory.h"

typedef enum {
    KBN_ROUTES_CURRENT,
    KBN_ROUTES_DRIFTED, /* Costs have moved a little, so a plan may wait. */
    KBN_ROUTES_URGENT,  /* A link or its steering has changed, or a cost has jumped. */
} kbn_route_need;

typedef struct kbn_schedule {
    int64_t next_tick_ms; /* kbn_engine_tick() has nothing to do before this time on the steady clock. */
    /* This rises whenever the <network> document may have changed, so that snapshot rules must run again. */
    uint64_t network_revision;
    kbn_route_need route_need;
    int64_t incidents_due_ms;   /* kbn_incidents_review() has nothing to do before this time. */
    int64_t report_grace_ms;    /* The transport of the reports may delay each by this much. */
    int64_t self_checks_due_ms; /* The aggregator's own certificate is next looked at then. */
} kbn_schedule;

/* Asks for a tick at `due_ms` or earlier. */
static inline void kbn_schedule_tick(kbn_schedule *schedule, int64_t due_ms) {
    schedule->next_tick_ms = KBN_MIN(schedule->next_tick_ms, due_ms);
}

static inline void kbn_schedule_incidents(kbn_schedule *schedule, int64_t due_ms) {
    schedule->incidents_due_ms = KBN_MIN(schedule->incidents_due_ms, due_ms);
}

/* Asks for a route plan. The most urgent request wins. */
static inline void kbn_schedule_routes(kbn_schedule *schedule, kbn_route_need need) {
    schedule->route_need = KBN_MAX(schedule->route_need, need);
}

/* Notes that the network has changed, which asks for a run of the snapshot rules. */
static inline void kbn_schedule_snapshot_rules(kbn_schedule *schedule) {
    schedule->network_revision++;
}
