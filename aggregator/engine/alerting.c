#include "engine/alerting.h"

#include "reads.h"

const char *const kbn_alert_state_names[KBN_ALERT_STATE_COUNT] = {"pending", "firing", "resolved"};

bool kbn_target_find(const kbn_engine *engine, const kbn_link_key *subject, kbn_target *target) {
    *target = (kbn_target){0};
    if (!subject->from)
        return true;
    target->broker = kbn_network_find_broker(&engine->network, subject->from);
    target->link = subject->to ? kbn_network_find_link(&engine->network, subject) : NULL;
    return target->broker && target->broker->listed && (target->link || !subject->to);
}

kbn_link_key kbn_target_key(kbn_target target) {
    return target.link ? target.link->key
                       : (kbn_link_key){.from = target.broker ? target.broker->name : NULL};
}

static kbn_target target_of(const kbn_alert *alert) {
    return (kbn_target){alert->broker, alert->link};
}

static kbn_subject subject_of(const kbn_engine *engine, kbn_target target) {
    return (kbn_subject){&engine->network, target.broker, target.link};
}

static kbn_alert **alerts_on(kbn_engine *engine, kbn_target target) {
    return target.link     ? &target.link->alerts
           : target.broker ? &target.broker->alerts
                           : &engine->work->network_alerts;
}

static kbn_uuid id_of(const kbn_rule *rule, kbn_target target, const char *about) {
    kbn_link_key key = kbn_target_key(target);
    const char *parts[] = {
        "alert", rule->spec.name, key.from, key.to, key.name, kbn_link_kind_names[key.kind], about};
    return kbn_uuid_of(parts, KBN_COUNT(parts) - !about);
}

static kbn_alert *find(kbn_engine *engine, const kbn_rule *rule, kbn_target target, const char *about) {
    if (rule->spec.is_pattern) {
        kbn_uuid id = id_of(rule, target, about);
        return kbn_table_get(&engine->alerts, &id, sizeof id);
    }
    kbn_alert *alert = *alerts_on(engine, target);
    while (alert && alert->rule != rule)
        alert = alert->next;
    return alert;
}

static bool is_standby(const kbn_link *link) {
    if (link && link->from->settings)
        KBN_EACH (planned, link->from->settings->links)
            if (planned->standby && kbn_link_key_compare(&planned->key, &link->key) == 0)
                return true;
    return false;
}

void kbn_target_steer(kbn_engine *engine, kbn_target target) {
    if (!target.broker)
        return;
    kbn_link_key key = kbn_target_key(target);
    kbn_steering sum = {.drained = kbn_overrides_drain(&engine->overrides, &key),
                        .standby = is_standby(target.link)};
    for (const kbn_alert *alert = *alerts_on(engine, target); alert; alert = alert->next) {
        if (alert->facts.state == KBN_FIRING) {
            sum.strongest = KBN_MAX(sum.strongest, alert->facts.action.kind);
            sum.penalty_ms += alert->facts.action.penalty_ms;
        }
    }
    kbn_steering *steering = target.link ? &target.link->steering : &target.broker->steering;
    if (steering->strongest == sum.strongest && steering->penalty_ms == sum.penalty_ms &&
        steering->drained == sum.drained && steering->standby == sum.standby)
        return;
    *steering = sum;
    target.broker->resteered = target.broker->jolted = true;
    kbn_engine_due(engine, 0);
    engine->work->changes++;
    kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
}

void kbn_engine_steer_all(kbn_engine *engine) {
    KBN_EACH (broker, engine->network.brokers) {
        kbn_target_steer(engine, (kbn_target){*broker, NULL});
        KBN_EACH (link, (*broker)->links)
            kbn_target_steer(engine, (kbn_target){*broker, *link});
    }
}

static void keep(kbn_engine *engine, const kbn_alert_facts *facts, int64_t began_ms) {
    kbn_alert_record_encode(&(kbn_alert_record){*facts, began_ms}, kbn_engine_scratch(engine));
    kbn_engine_keep(engine, KBN_RECORD_ALERT);
}

static void announce(kbn_engine *engine, const kbn_alert_facts *facts, kbn_instant now) {
    kbn_engine_emit(engine, &(kbn_event){.kind = KBN_EVENT_ALERT, .alert = *facts}, now);
}

static void resolve(kbn_engine *engine, kbn_alert_facts facts, kbn_instant now) {
    bool was_firing = facts.state == KBN_FIRING;
    facts.state = KBN_RESOLVED;
    keep(engine, &facts, 0);
    if (was_firing)
        announce(engine, &facts, now);
}

void kbn_alert_free(void *alert) {
    free(((kbn_alert *)alert)->summary);
    free(((kbn_alert *)alert)->custom_reads);
    free(((kbn_alert *)alert)->about);
    free(alert);
}

void kbn_alert_end(kbn_engine *engine, kbn_alert *alert, kbn_instant now) {
    resolve(engine, alert->facts, now);
    kbn_target target = target_of(alert);
    for (kbn_alert **slot = alerts_on(engine, target); *slot; slot = &(*slot)->next) {
        if (*slot == alert) {
            *slot = alert->next;
            break;
        }
    }
    kbn_alert_free(kbn_table_remove(&engine->alerts, &alert->facts.id, sizeof alert->facts.id));
    kbn_target_steer(engine, target);
}

void kbn_alerts_end_on(kbn_engine *engine, kbn_target target, kbn_instant now) {
    while (*alerts_on(engine, target))
        kbn_alert_end(engine, *alerts_on(engine, target), now);
}

bool kbn_rule_can_hold(const kbn_engine *engine, const kbn_rule *rule, const kbn_alert_facts *alert) {
    if (!rule || !rule->program)
        return false;
    if (rule->spec.is_pattern && !rule->program->pattern) {
        const kbn_rule *stopped = alert->about ? kbn_rules_find(&engine->rules, alert->about) : NULL;
        return stopped && stopped->spec.is_pattern;
    }
    const kbn_link_key *on = &alert->subject;
    return rule->spec.is_pattern ||
           (!alert->about && (!rule->native || (on->from && rule->program->of_links == (on->to != NULL))));
}

static void set_reads(kbn_alert *alert, kbn_reads reads) {
    kbn_string_set(&alert->custom_reads, reads.custom);
    alert->facts.reads = (kbn_reads){reads.metrics, alert->custom_reads};
}

void kbn_alert_bind(kbn_engine *engine, kbn_alert *alert, kbn_rule *rule) {
    /* Its summary may still tell what an earlier form of the rule read. */
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    set_reads(alert, kbn_reads_join(rule->reads, alert->facts.reads, &arena));
    alert->rule = rule;
    alert->facts.rule = rule->spec.name;
    alert->facts.severity = rule->spec.severity;
    alert->facts.action = rule->spec.action;
    kbn_target_steer(engine, target_of(alert));
}

static kbn_alert *add(kbn_engine *engine, kbn_rule *rule, kbn_target target, const kbn_alert_record *record) {
    kbn_alert *alert = kbn_alloc(1, sizeof *alert), **first = alerts_on(engine, target);
    *alert = (kbn_alert){record->facts, .broker = target.broker, .link = target.link,
                         .began_ms = record->began_ms, .next = *first};
    alert->facts.subject = kbn_target_key(target);
    alert->facts.summary = alert->summary = kbn_strdup(record->facts.summary);
    alert->facts.about = alert->about = kbn_strdup(record->facts.about);
    set_reads(alert, record->facts.reads);
    *first = alert;
    kbn_table_put(&engine->alerts, &alert->facts.id, sizeof alert->facts.id, alert);
    kbn_alert_bind(engine, alert, rule);
    return alert;
}

void kbn_alert_restore(kbn_engine *engine, const kbn_alert_record *record, kbn_instant now) {
    kbn_rule *rule = kbn_rules_find(&engine->rules, record->facts.rule);
    kbn_target target;
    if (kbn_target_find(engine, &record->facts.subject, &target) &&
        kbn_rule_can_hold(engine, rule, &record->facts))
        add(engine, rule, target, record);
    else
        resolve(engine, record->facts, now);
}

static void summarise(kbn_engine *engine, kbn_alert *alert, const char *given) {
    kbn_subject subject = subject_of(engine, target_of(alert));
    if (given || alert->rule->native) {
        free(alert->summary);
        alert->facts.summary = alert->summary =
            given ? kbn_strdup(given) : kbn_rule_summary(alert->rule, &subject, NULL);
        set_reads(alert, alert->rule->reads);
        alert->facts.looks_beyond = alert->rule->looks_beyond;
    }
}

static kbn_alert *begin(kbn_engine *engine, kbn_rule *rule, kbn_target target, const char *about,
                        kbn_instant now) {
    if (kbn_table_count(&engine->alerts) >= KBN_MAX_ALERTS) {
        if (!rule->failure)
            rule->failure =
                kbn_format("some of its alerts were not raised, as there were %d already", KBN_MAX_ALERTS);
        return NULL;
    }
    kbn_alert_facts facts = {id_of(rule, target, about), .state = KBN_PENDING, .since_wall_ms = now.wall_ms,
                             .summary = "", .about = about};
    return add(engine, rule, target, &(kbn_alert_record){facts, now.steady_ms});
}

/* Whether what the rule knows of links there is stale. */
static bool is_silent(const kbn_rule *rule, kbn_target target) {
    return rule->program->tests_links && target.broker && target.broker->state == KBN_BROKER_SILENT;
}

/* Missing data is not good news, nor bad: the values that an unknown link keeps decide nothing. */
static bool is_blind(const kbn_rule *rule, kbn_target target) {
    return rule->program->tests_values &&
           (is_silent(rule, target) || (target.link && target.link->reported_state == KBN_LINK_UNKNOWN));
}

/* Returns whether it fired. */
static bool fire_if_due(kbn_engine *engine, kbn_alert *alert, kbn_instant now) {
    int64_t due_ms = alert->began_ms + alert->rule->spec.for_ms;
    if (alert->facts.state != KBN_PENDING || !alert->selected || is_blind(alert->rule, target_of(alert)))
        return false;
    if (now.steady_ms < due_ms) {
        kbn_engine_due(engine, due_ms);
        return false;
    }
    alert->facts.state = KBN_FIRING;
    summarise(engine, alert, NULL);
    keep(engine, &alert->facts, alert->began_ms);
    announce(engine, &alert->facts, now);
    kbn_target_steer(engine, target_of(alert));
    return true;
}

kbn_alert *kbn_alerts_judge(kbn_engine *engine, kbn_rule *rule, kbn_target target, kbn_verdict verdict,
                            kbn_instant now) {
    kbn_alert *alert = find(engine, rule, target, verdict.about);
    bool blind = is_blind(rule, target), fresh = !alert;
    if (fresh && verdict.selected && !blind)
        alert = begin(engine, rule, target, verdict.about, now);
    if (!alert)
        return NULL;
    alert->selected = verdict.selected;
    bool pending = alert->facts.state == KBN_PENDING;
    if (!verdict.selected && (pending || !verdict.holds) && !blind && !is_silent(rule, target)) {
        kbn_alert_end(engine, alert, now);
        return NULL;
    }
    if (pending && verdict.selected)
        summarise(engine, alert, verdict.summary);
    if (!fire_if_due(engine, alert, now) && fresh)
        keep(engine, &alert->facts, alert->began_ms);
    return alert;
}

static void run_on_alert(kbn_engine *engine, kbn_alert *alert, kbn_instant now) {
    const kbn_rule_program *program = alert->rule->program;
    kbn_subject subject = subject_of(engine, target_of(alert));
    kbn_verdict verdict = {.selected = kbn_native_test(program->when, &subject)};
    verdict.holds = !verdict.selected && program->clear && !kbn_native_test(program->clear, &subject);
    kbn_alerts_judge(engine, alert->rule, target_of(alert), verdict, now);
}

static void try_rule(kbn_engine *engine, kbn_rule *rule, kbn_target target, kbn_instant now) {
    kbn_subject subject = subject_of(engine, target);
    if (!find(engine, rule, target, NULL) && kbn_native_test(rule->program->when, &subject))
        kbn_alerts_judge(engine, rule, target, (kbn_verdict){.selected = true}, now);
}

static void try_family(kbn_engine *engine, const kbn_rule_family *family, kbn_target target,
                       kbn_instant now) {
    KBN_EACH (entry, family->rules)
        if (kbn_guard_passes(&entry->guard, &target.link->values))
            try_rule(engine, entry->rule, target, now);
}

void kbn_alerts_run_on(kbn_engine *engine, kbn_target target, kbn_instant now) {
    for (kbn_alert *alert = *alerts_on(engine, target), *next; alert; alert = next) {
        next = alert->next;
        if (alert->rule->native)
            run_on_alert(engine, alert, now);
    }
    if (target.link) {
        KBN_EACH (family, engine->work->link_rules)
            if (kbn_guard_passes(&family->guard, &target.link->values))
                try_family(engine, family, target, now);
    } else {
        KBN_EACH (rule, engine->work->broker_rules)
            try_rule(engine, *rule, target, now);
    }
}

void kbn_alerts_run_on_all_of(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    KBN_EACH (link, broker->links)
        kbn_alerts_run_on(engine, (kbn_target){broker, *link}, now);
    if (broker->listed)
        kbn_alerts_run_on(engine, (kbn_target){broker, NULL}, now);
}

void kbn_alerts_tick(kbn_engine *engine, kbn_instant now) {
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
        fire_if_due(engine, alert, now);
}
