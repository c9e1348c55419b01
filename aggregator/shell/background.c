#include "shell/background.h"

#include "engine/schedule.h"
#include "shell/route_planner.h"
#include "shell/snapshot_runner.h"

enum { SETTLE_WITHIN_MS = 1000 };

typedef struct {
    kbn_done *done;
    void *context;
    uint64_t network_revision; /* The rules must see this revision. It is 0 once they have. */
    uint64_t plan;             /* After that, this route plan must finish. */
    int64_t deadline_ms;
} reader;
typedef KBN_ARRAY(reader) reader_list;

struct kbn_background {
    kbn_engine *engine;
    kbn_wakeup *wakeup;
    kbn_snapshot_runner *rules;
    kbn_route_planner *routes;
    reader_list readers; /* The one that has waited longest comes first. */
    bool stopped;
};

kbn_background *kbn_background_open(uv_loop_t *loop, kbn_engine *engine, kbn_wakeup *wakeup) {
    kbn_background *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_background){.engine = engine,
                             .wakeup = wakeup,
                             .rules = kbn_snapshot_runner_open(loop, engine),
                             .routes = kbn_route_planner_open(loop, engine)};
    return self;
}

static bool are_rules_awaited(const kbn_background *self) {
    return self->readers.count &&
           self->readers.items[0].network_revision > kbn_snapshot_runner_seen_revision(self->rules);
}

static bool is_plan_awaited(const kbn_background *self, uint64_t plan) {
    KBN_EACH (waiter, self->readers)
        if (waiter->plan == plan)
            return true;
    return false;
}

int64_t kbn_background_poll(kbn_background *self, kbn_instant now) {
    bool rules_awaited = are_rules_awaited(self);
    int64_t rules_ms = kbn_snapshot_runner_poll(self->rules, rules_awaited, now);
    /* With no rule to run, no child will end and wake the loop for the reader. */
    if (rules_awaited && !are_rules_awaited(self))
        kbn_wakeup_request(self->wakeup);
    uint64_t latest = kbn_route_planner_latest(self->routes);
    int64_t routes_ms = kbn_route_planner_poll(self->routes, is_plan_awaited(self, latest),
                                               is_plan_awaited(self, latest + 1), now);
    int64_t reader_ms = self->readers.count ? self->readers.items[0].deadline_ms : KBN_NEVER;
    return KBN_MIN(KBN_MIN(rules_ms, routes_ms), reader_ms);
}

void kbn_background_when_settled(kbn_background *self, kbn_done *done, void *context) {
    KBN_APPEND(self->readers, (reader){.done = done,
                                       .context = context,
                                       .network_revision = self->engine->schedule->network_revision,
                                       .deadline_ms = kbn_steady_ms() + SETTLE_WITHIN_MS});
    kbn_wakeup_request(self->wakeup);
}

static bool has_settled(const kbn_background *self, reader *waiter) {
    if (kbn_snapshot_runner_seen_revision(self->rules) < waiter->network_revision)
        return false;
    if (waiter->network_revision) {
        waiter->network_revision = 0;
        waiter->plan = kbn_route_planner_plan_to_await(self->routes);
    }
    return kbn_route_planner_has_finished(self->routes, waiter->plan);
}

void kbn_background_release_waiters(kbn_background *self, kbn_instant now) {
    /* A callback may begin a new wait, so the list is taken out first. */
    reader_list waiting = self->readers;
    self->readers = (reader_list){0};
    KBN_EACH (waiter, waiting) {
        if (self->stopped)
            waiter->done(waiter->context,
                         &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE, .text = "the aggregator is stopping"});
        else if (has_settled(self, waiter) || now.steady_ms >= waiter->deadline_ms)
            waiter->done(waiter->context, NULL);
        else
            KBN_APPEND(self->readers, *waiter);
    }
    free(waiting.items);
}

void kbn_background_stop(kbn_background *self) {
    self->stopped = true;
    kbn_snapshot_runner_stop(self->rules);
    kbn_route_planner_close(self->routes);
    self->routes = NULL;
    kbn_background_release_waiters(self, kbn_now());
}

void kbn_background_free(kbn_background *self) {
    free(self->readers.items);
    kbn_snapshot_runner_free(self->rules);
    free(self);
}
