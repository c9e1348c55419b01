/* Route plans and whole-network rules, off the loop and at a pace that leaves the CPU to reports. */
#include "engine/snapshot.h"
#include "kbn/base/log.h"
#include "shell/shell.h"

enum { SETTLE_WITHIN_MS = 1000 };
/* Drifting costs get a plan about once a second, unless that would take more than a tenth of a core. A
 * reader waits for such a plan only where it is quick. */
enum { LEAST_PLAN_GAP_MS = 200, USUAL_PLAN_GAP_MS = 850, QUICK_PLAN_MS = 5 };
enum { LEAST_RULE_GAP_MS = 100, FAILED_RULE_GAP_MS = 30000 };
/* Building the document is not the rules' fault. */
enum { LINKS_PER_EXTRA_MS = 50 };

static void plan(void *context) {
    kbn_plan_run(&((kbn_aggregator *)context)->planning.plan);
}

static void on_planned(void *context) {
    kbn_aggregator *aggregator = context;
    kbn_planning *p = &aggregator->planning;
    kbn_instant now = kbn_now();
    if (!p->urgent || p->plan.complete) {
        p->drift_began_ms = p->began_ms;
        p->took_ms = now.steady_ms - p->began_ms;
    }
    kbn_plan_adopt(aggregator->engine, &p->plan, now);
    p->finished++;
}

static bool is_plan_awaited(const kbn_aggregator *aggregator, uint64_t number) {
    KBN_EACH (waiter, aggregator->settling)
        if (waiter->plan == number)
            return true;
    return false;
}

static int64_t look_at_routes(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_planning *p = &aggregator->planning;
    kbn_route_need need = aggregator->engine->work->route_need;
    if (p->worker.busy && !p->urgent && need == KBN_ROUTES_URGENT && !is_plan_awaited(aggregator, p->begun))
        atomic_store(&p->plan.enough, true);
    if (p->worker.busy || need == KBN_ROUTES_CURRENT)
        return KBN_NEVER;
    int64_t gap_ms =
        KBN_MIN(KBN_MAX(40 * p->took_ms, LEAST_PLAN_GAP_MS), KBN_MAX(10 * p->took_ms, USUAL_PLAN_GAP_MS));
    if (need == KBN_ROUTES_DRIFTED && now.steady_ms < p->drift_began_ms + gap_ms &&
        !is_plan_awaited(aggregator, p->begun + 1))
        return p->drift_began_ms + gap_ms;
    p->began_ms = now.steady_ms;
    p->begun++;
    p->urgent = need == KBN_ROUTES_URGENT;
    kbn_plan_begin(aggregator->engine, &p->plan);
    p->plan.hurried = p->urgent;
    kbn_worker_run(&p->worker, plan, on_planned);
    return KBN_NEVER;
}

static bool run_rules(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_rule_lane *lane = context;
    kbn_snapshot_run(lane->aggregator->engine, &lane->rules, kbn_wall_ms(), out);
    return true;
}

static void blame(kbn_rule_lane *lane, const kbn_error *err, kbn_instant now) {
    KBN_EACH (entry, lane->rules) {
        kbn_rule *rule = *entry;
        rule->program->runs_alone = true;
        if (lane->rules.count > 1)
            continue;
        if (!rule->failure)
            kbn_log_warning("the rule \"%s\" does not run: %s", rule->spec.name, err->text);
        kbn_string_set(&rule->failure, err->text);
        rule->program->retry_ms = now.steady_ms + FAILED_RULE_GAP_MS;
    }
}

static void on_rules_run(void *context, kbn_buffer *out, const kbn_error *err) {
    kbn_rule_lane *lane = context;
    kbn_aggregator *aggregator = lane->aggregator;
    kbn_instant now = kbn_now();
    int64_t took_ms = now.steady_ms - lane->began_ms;
    lane->running = false;
    lane->next_ms = lane->began_ms + KBN_MAX(4 * took_ms, LEAST_RULE_GAP_MS);
    if (lane->rules_revision != aggregator->engine->work->rules_revision ||
        (err && err->fault == KBN_FAULT_UNAVAILABLE))
        return;
    if (err) {
        lane->next_ms = now.steady_ms;
        blame(lane, err, now);
        return;
    }
    kbn_snapshot_apply(aggregator->engine, &lane->rules, kbn_cursor_of(out), now);
    lane->seen_changes = lane->changes;
    if (lane == &aggregator->alone && took_ms < KBN_ISOLATED_LIMIT_MS / 4) {
        lane->rules.items[0]->program->runs_alone = false;
        lane->next_ms = now.steady_ms;
    }
}

static void start_rules(kbn_rule_lane *lane, kbn_instant now) {
    const kbn_engine *engine = lane->aggregator->engine;
    lane->running = true;
    lane->began_ms = now.steady_ms;
    lane->changes = engine->work->changes;
    lane->rules_revision = engine->work->rules_revision;
    kbn_isolation_add(&lane->aggregator->rule_children,
                      KBN_ISOLATED_LIMIT_MS + (int64_t)engine->network.link_count / LINKS_PER_EXTRA_MS,
                      run_rules, on_rules_run, lane);
}

static int64_t look_at_rules_together(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_rule_lane *lane = &aggregator->together;
    const kbn_engine_work *work = aggregator->engine->work;
    if (lane->running || lane->seen_changes == work->changes)
        return KBN_NEVER;
    lane->rules.count = 0;
    KBN_EACH (rule, work->snapshot_rules)
        if (!(*rule)->program->runs_alone)
            KBN_APPEND(lane->rules, *rule);
    bool awaited = aggregator->settling.count && aggregator->settling.items[0].changes > lane->seen_changes;
    if (lane->rules.count == 0) {
        lane->seen_changes = work->changes;
        if (awaited)
            kbn_aggregator_wake(aggregator);
    } else if (now.steady_ms < lane->next_ms && !awaited) {
        return lane->next_ms;
    } else {
        start_rules(lane, now);
    }
    return KBN_NEVER;
}

static int64_t look_at_rules_alone(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_rule_lane *lane = &aggregator->alone;
    const kbn_rules *rules = &aggregator->engine->work->snapshot_rules;
    int64_t next_ms = KBN_NEVER;
    for (size_t tried = 0; tried < rules->count && !lane->running; tried++) {
        kbn_rule *rule = rules->items[(lane->turn + tried) % rules->count];
        int64_t due_ms = KBN_MAX(rule->program->retry_ms, lane->next_ms);
        if (rule->program->runs_alone && due_ms > now.steady_ms) {
            next_ms = KBN_MIN(next_ms, due_ms);
        } else if (rule->program->runs_alone) {
            lane->turn += tried + 1;
            lane->rules.count = 0;
            KBN_APPEND(lane->rules, rule);
            start_rules(lane, now);
        }
    }
    return next_ms;
}

int64_t kbn_background_look(kbn_aggregator *aggregator, kbn_instant now) {
    int64_t together_ms = look_at_rules_together(aggregator, now),
            alone_ms = look_at_rules_alone(aggregator, now);
    int64_t routes_ms = look_at_routes(aggregator, now);
    int64_t waiter_ms = aggregator->settling.count ? aggregator->settling.items[0].deadline_ms : KBN_NEVER;
    return KBN_MIN(KBN_MIN(together_ms, alone_ms), KBN_MIN(routes_ms, waiter_ms));
}

void kbn_aggregator_when_settled(kbn_aggregator *aggregator, kbn_done *done, void *context) {
    KBN_APPEND(aggregator->settling, (kbn_waiter){done, context, .changes = aggregator->engine->work->changes,
                                                  .deadline_ms = kbn_steady_ms() + SETTLE_WITHIN_MS});
    kbn_aggregator_wake(aggregator);
}

static bool has_settled(const kbn_aggregator *aggregator, kbn_waiter *waiter) {
    const kbn_planning *p = &aggregator->planning;
    if (aggregator->together.seen_changes < waiter->changes)
        return false;
    if (waiter->changes) {
        bool quick = p->took_ms <= QUICK_PLAN_MS;
        kbn_route_need need = aggregator->engine->work->route_need;
        waiter->changes = 0;
        waiter->plan = need == KBN_ROUTES_URGENT || (need == KBN_ROUTES_DRIFTED && quick) ? p->begun + 1
                       : quick || p->urgent                                               ? p->begun
                                                                                          : 0;
    }
    return waiter->plan <= p->finished;
}

void kbn_background_release(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_waiters waiting = aggregator->settling;
    aggregator->settling = (kbn_waiters){0};
    KBN_EACH (waiter, waiting) {
        if (aggregator->stopped)
            waiter->done(waiter->context, &(kbn_error){KBN_FAULT_UNAVAILABLE, "the aggregator is stopping"});
        else if (has_settled(aggregator, waiter) || now.steady_ms >= waiter->deadline_ms)
            waiter->done(waiter->context, NULL);
        else
            KBN_APPEND(aggregator->settling, *waiter);
    }
    free(waiting.items);
}

void kbn_background_stop(kbn_aggregator *aggregator) {
    kbn_isolation_stop(&aggregator->rule_children);
    kbn_isolation_stop(&aggregator->reader_children);
    kbn_worker_close(&aggregator->planning.worker);
    kbn_background_release(aggregator, kbn_now());
}
