#include "shell/snapshot_runner.h"

#include "engine/rule_index.h"
#include "engine/schedule.h"
#include "engine/snapshot.h"
#include "kbn/base/log.h"
#include "shell/isolation.h"

enum { MIN_RULE_GAP_MS = 100, FAILED_RULE_GAP_MS = 30000, CHILDREN = 2 };
/* The time limit grows with the network, because building the document is not the rules' fault. */
enum { LINKS_PER_EXTRA_MS = 50 };

/* A lane runs one child at a time. */
typedef struct {
    kbn_snapshot_runner *runner;
    kbn_rules rules;
    bool running;
    uint64_t rules_revision, network_revision; /* These are the revisions that the current run began with. */
    uint64_t seen_revision;
    int64_t began_ms, next_ms;
} rule_lane;

struct kbn_snapshot_runner {
    kbn_engine *engine;
    kbn_isolation children;
    rule_lane together, quarantine;
    size_t quarantine_turn;
};

kbn_snapshot_runner *kbn_snapshot_runner_open(uv_loop_t *loop, kbn_engine *engine) {
    kbn_snapshot_runner *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_snapshot_runner){.engine = engine,
                                  .children = {.loop = loop, .max_running = CHILDREN},
                                  .together.runner = self,
                                  .quarantine.runner = self};
    return self;
}

static bool run_rules(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const rule_lane *lane = context;
    kbn_snapshot_run(lane->runner->engine, &lane->rules, kbn_wall_ms(), out);
    return true;
}

/* Only a rule that has failed alone is known to be at fault. */
static void quarantine_rules(rule_lane *lane, const kbn_error *err, kbn_instant now) {
    KBN_EACH (entry, lane->rules) {
        kbn_rule *rule = *entry;
        rule->program->quarantined = true;
        if (lane->rules.count > 1)
            continue;
        if (!rule->failure)
            kbn_log_warning("the rule \"%s\" does not run: %s", rule->spec.name, err->text);
        kbn_string_set(&rule->failure, err->text);
        rule->program->retry_ms = now.steady_ms + FAILED_RULE_GAP_MS;
    }
}

static void on_rules_run(void *context, kbn_buffer *out, const kbn_error *err) {
    rule_lane *lane = context;
    kbn_snapshot_runner *self = lane->runner;
    kbn_instant now = kbn_now();
    int64_t took_ms = now.steady_ms - lane->began_ms;
    lane->running = false;
    lane->next_ms = lane->began_ms + KBN_MAX(4 * took_ms, MIN_RULE_GAP_MS);
    if (lane->rules_revision != self->engine->rules_revision || (err && err->fault == KBN_FAULT_UNAVAILABLE))
        return;
    if (err) {
        lane->next_ms = now.steady_ms;
        quarantine_rules(lane, err, now);
        return;
    }
    kbn_snapshot_apply(self->engine, &lane->rules, kbn_cursor_of(out), now);
    lane->seen_revision = lane->network_revision;
    if (lane == &self->quarantine && took_ms < KBN_ISOLATED_LIMIT_MS / 4) {
        lane->rules.items[0]->program->quarantined = false;
        lane->next_ms = now.steady_ms;
    }
}

static void start_rules(rule_lane *lane, kbn_instant now) {
    const kbn_engine *engine = lane->runner->engine;
    lane->running = true;
    lane->began_ms = now.steady_ms;
    lane->network_revision = engine->schedule->network_revision;
    lane->rules_revision = engine->rules_revision;
    kbn_isolation_add(&lane->runner->children,
                      KBN_ISOLATED_LIMIT_MS + (int64_t)engine->network.link_count / LINKS_PER_EXTRA_MS,
                      run_rules, on_rules_run, lane);
}

static int64_t poll_together(kbn_snapshot_runner *self, bool awaited, kbn_instant now) {
    rule_lane *lane = &self->together;
    uint64_t revision = self->engine->schedule->network_revision;
    if (lane->running || lane->seen_revision == revision)
        return KBN_NEVER;
    lane->rules.count = 0;
    KBN_EACH (rule, self->engine->rule_index->snapshot_rules)
        if (!(*rule)->program->quarantined)
            KBN_APPEND(lane->rules, *rule);
    if (lane->rules.count == 0)
        lane->seen_revision = revision;
    else if (now.steady_ms < lane->next_ms && !awaited)
        return lane->next_ms;
    else
        start_rules(lane, now);
    return KBN_NEVER;
}

/* The quarantined rules take turns. */
static int64_t poll_quarantine(kbn_snapshot_runner *self, kbn_instant now) {
    rule_lane *lane = &self->quarantine;
    const kbn_rules *rules = &self->engine->rule_index->snapshot_rules;
    int64_t next_ms = KBN_NEVER;
    for (size_t tried = 0; tried < rules->count && !lane->running; tried++) {
        kbn_rule *rule = rules->items[(self->quarantine_turn + tried) % rules->count];
        int64_t due_ms = KBN_MAX(rule->program->retry_ms, lane->next_ms);
        if (rule->program->quarantined && due_ms > now.steady_ms) {
            next_ms = KBN_MIN(next_ms, due_ms);
        } else if (rule->program->quarantined) {
            self->quarantine_turn += tried + 1;
            lane->rules.count = 0;
            KBN_APPEND(lane->rules, rule);
            start_rules(lane, now);
        }
    }
    return next_ms;
}

int64_t kbn_snapshot_runner_poll(kbn_snapshot_runner *self, bool awaited, kbn_instant now) {
    int64_t together_ms = poll_together(self, awaited, now);
    int64_t quarantine_ms = poll_quarantine(self, now);
    return KBN_MIN(together_ms, quarantine_ms);
}

uint64_t kbn_snapshot_runner_seen_revision(const kbn_snapshot_runner *self) {
    return self->together.seen_revision;
}

void kbn_snapshot_runner_stop(kbn_snapshot_runner *self) {
    kbn_isolation_stop(&self->children);
}

void kbn_snapshot_runner_free(kbn_snapshot_runner *self) {
    free(self->together.rules.items);
    free(self->quarantine.rules.items);
    free(self);
}
