#include "shell/route_planner.h"

#include "engine/plan.h"
#include "engine/schedule.h"
#include "kbn/net/worker.h"

/* Drifting costs get a plan about once a second, unless that would take more than a tenth of a core. A
 * reader waits for such a plan only where it is quick. */
enum { MIN_PLAN_GAP_MS = 200, USUAL_PLAN_GAP_MS = 850, QUICK_PLAN_MS = 5 };

struct kbn_route_planner {
    kbn_engine *engine;
    kbn_worker worker;
    kbn_plan plan;
    uint64_t begun, finished;
    int64_t began_ms;
    bool urgent;
    /* These describe the last plan that followed the drift of costs, and did not only repair a fault. */
    int64_t drift_began_ms, took_ms;
};

kbn_route_planner *kbn_route_planner_open(uv_loop_t *loop, kbn_engine *engine) {
    kbn_route_planner *self = kbn_alloc(1, sizeof *self);
    self->engine = engine;
    kbn_worker_open(&self->worker, loop, self);
    return self;
}

static void run_plan(void *context) {
    kbn_route_planner *self = context;
    kbn_plan_run(&self->plan);
}

static void on_planned(void *context) {
    kbn_route_planner *self = context;
    kbn_instant now = kbn_now();
    if (!self->urgent || self->plan.complete) {
        self->drift_began_ms = self->began_ms;
        self->took_ms = now.steady_ms - self->began_ms;
    }
    kbn_plan_adopt(self->engine, &self->plan, now);
    self->finished++;
}

int64_t kbn_route_planner_poll(kbn_route_planner *self, bool latest_awaited, bool next_awaited,
                               kbn_instant now) {
    kbn_route_need need = self->engine->schedule->route_need;
    /* A fault cuts short a plan that only follows drift. */
    if (self->worker.busy && !self->urgent && need == KBN_ROUTES_URGENT && !latest_awaited)
        atomic_store(&self->plan.enough, true);
    if (self->worker.busy || need == KBN_ROUTES_CURRENT)
        return KBN_NEVER;
    int64_t gap_ms =
        KBN_MIN(KBN_MAX(40 * self->took_ms, MIN_PLAN_GAP_MS), KBN_MAX(10 * self->took_ms, USUAL_PLAN_GAP_MS));
    if (need == KBN_ROUTES_DRIFTED && now.steady_ms < self->drift_began_ms + gap_ms && !next_awaited)
        return self->drift_began_ms + gap_ms;
    self->began_ms = now.steady_ms;
    self->begun++;
    self->urgent = need == KBN_ROUTES_URGENT;
    kbn_plan_begin(self->engine, &self->plan);
    self->plan.urgent = self->urgent;
    kbn_worker_run(&self->worker, run_plan, on_planned);
    return KBN_NEVER;
}

uint64_t kbn_route_planner_latest(const kbn_route_planner *self) {
    return self->begun;
}

uint64_t kbn_route_planner_plan_to_await(const kbn_route_planner *self) {
    bool quick = self->took_ms <= QUICK_PLAN_MS;
    kbn_route_need need = self->engine->schedule->route_need;
    if (need == KBN_ROUTES_URGENT || (need == KBN_ROUTES_DRIFTED && quick))
        return self->begun + 1;
    return quick || self->urgent ? self->begun : 0;
}

bool kbn_route_planner_has_finished(const kbn_route_planner *self, uint64_t plan) {
    return plan <= self->finished;
}

void kbn_route_planner_close(kbn_route_planner *self) {
    kbn_worker_close(&self->worker);
    free(self);
}
