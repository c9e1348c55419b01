#include "engine/alerts.h"

#include <assert.h>

#include "engine/emit.h"
#include "engine/journal_buffer.h"
#include "engine/schedule.h"
#include "engine/steering.h"
#include "kbn/base/text.h"
#include "reads.h"
#include "rules/program.h"

const char *const kbn_alert_state_names[KBN_ALERT_STATE_COUNT] = {"pending", "firing", "resolved"};

static kbn_uuid alert_id(const kbn_rule *rule, kbn_target target, const char *about) {
    kbn_link_key key = kbn_target_key(target);
    const char *parts[] = {
        "alert", rule->spec.name, key.from, key.to, key.name, kbn_link_kind_names[key.kind], about};
    return kbn_uuid_of(parts, about ? KBN_COUNT(parts) : KBN_COUNT(parts) - 1);
}

/* A pattern can have many alerts on one target, which only their ids tell apart. */
static kbn_alert *find_alert(kbn_engine *engine, const kbn_rule *rule, kbn_target target, const char *about) {
    if (!rule->spec.is_pattern)
        return kbn_target_find_alert(&engine->network, target, rule);
    kbn_uuid id = alert_id(rule, target, about);
    return kbn_table_get(&engine->alerts, &id, sizeof id);
}

static void journal_alert(kbn_engine *engine, const kbn_alert_facts *facts, int64_t began_ms) {
    kbn_alert_record_encode(&(kbn_alert_record){.facts = *facts, .began_ms = began_ms},
                            kbn_journal_buffer_begin(engine->journal));
    kbn_journal_buffer_append(engine->journal, KBN_RECORD_ALERT);
}

static void emit_alert(kbn_engine *engine, const kbn_alert_facts *facts, kbn_instant now) {
    assert(facts->state != KBN_PENDING);
    kbn_engine_emit(engine, &(kbn_event){.kind = KBN_EVENT_ALERT, .alert = *facts}, now);
    kbn_schedule_incidents(engine->schedule, now.steady_ms);
}

static void record_resolution(kbn_engine *engine, kbn_alert_facts facts, kbn_alert_ending ending,
                              kbn_instant now) {
    assert(facts.state == KBN_PENDING || facts.state == KBN_FIRING);
    bool was_firing = facts.state == KBN_FIRING;
    facts.state = KBN_RESOLVED;
    journal_alert(engine, &facts, 0);
    if (!was_firing)
        return;
    KBN_AUTO_FREE char *summary = kbn_alert_summary_at_end(facts.summary, ending);
    facts.summary = summary;
    if (ending != KBN_ENDED_BY_RECOVERY)
        free(kbn_table_put(&engine->unrecovered, &facts.id, sizeof facts.id,
                           kbn_memdup(&ending, sizeof ending)));
    emit_alert(engine, &facts, now);
}

static void free_alert(void *memory) {
    kbn_alert *alert = memory;
    free(alert->summary);
    free(alert->latest_summary);
    free(alert->custom_reads);
    free(alert->about);
    free(alert);
}

void kbn_alerts_free(kbn_engine *engine) {
    kbn_table_clear(&engine->alerts, free_alert);
    kbn_table_clear(&engine->past_alerts, free);
    kbn_table_clear(&engine->unrecovered, free);
}

static kbn_uuid past_alert_key(const char *rule, const char *broker) {
    const char *parts[] = {rule, broker};
    return kbn_uuid_of(parts, KBN_COUNT(parts));
}

bool kbn_past_alerts_have(const kbn_table *past_alerts, const char *rule, const char *broker) {
    kbn_uuid key = past_alert_key(rule, broker);
    return kbn_table_get(past_alerts, &key, sizeof key) != NULL;
}

/* Each value is its own key, so that the oldest can be removed. */
static void add_past_alert(kbn_table *past_alerts, const kbn_alert_facts *alert) {
    kbn_uuid key = past_alert_key(alert->rule, alert->subject.from);
    free(kbn_table_remove(past_alerts, &key, sizeof key));
    if (kbn_table_count(past_alerts) == KBN_MAX_PAST_ALERTS) {
        kbn_table_entry *oldest = past_alerts->entries;
        free(kbn_table_remove(past_alerts, kbn_table_next(&oldest), sizeof key));
    }
    kbn_table_put(past_alerts, &key, sizeof key, kbn_memdup(&key, sizeof key));
}

static void end_alert(kbn_engine *engine, kbn_alert *alert, kbn_alert_ending ending, kbn_instant now) {
    if (alert->facts.state == KBN_PENDING && alert->broker)
        add_past_alert(&engine->past_alerts, &alert->facts);
    record_resolution(engine, alert->facts, ending, now);
    kbn_target target = kbn_target_of(alert);
    kbn_alert **slot = kbn_target_alerts(&engine->network, target);
    while (*slot != alert) {
        assert(*slot); /* A live alert is always in its target's list. */
        slot = &(*slot)->next;
    }
    *slot = alert->next;
    kbn_alert *removed = kbn_table_remove(&engine->alerts, &alert->facts.id, sizeof alert->facts.id);
    assert(removed == alert);
    free_alert(removed);
    kbn_steering_update(engine, target);
}

void kbn_alert_resolve(kbn_engine *engine, kbn_alert *alert, kbn_instant now) {
    end_alert(engine, alert, KBN_ENDED_BY_RECOVERY, now);
}

kbn_alert_ending kbn_alert_ending_of_site(const kbn_mesh *mesh, const char *gone) {
    KBN_EACH (site, mesh->brokers)
        if (kbn_text_equal(site->formerly, gone))
            return KBN_ENDED_BY_RENAMING;
    return KBN_ENDED_BY_SITE_REMOVAL;
}

void kbn_alerts_end_on(kbn_engine *engine, kbn_target target, kbn_alert_ending ending, kbn_instant now) {
    while (*kbn_target_alerts(&engine->network, target))
        end_alert(engine, *kbn_target_alerts(&engine->network, target), ending, now);
}

/* Returns whether the rule, which may be NULL, runs and could have raised an alert like this one. */
static bool can_raise(const kbn_engine *engine, const kbn_rule *rule, const kbn_alert_facts *alert) {
    if (!rule || !rule->program)
        return false;
    if (rule->spec.is_pattern && !rule->program->pattern) {
        const kbn_rule *stopped = alert->about ? kbn_rules_find(&engine->rules, alert->about) : NULL;
        return stopped && stopped->spec.is_pattern;
    }
    if (rule->spec.is_pattern)
        return true;
    if (alert->about)
        return false;
    const kbn_link_key *subject = &alert->subject;
    return !rule->native || (subject->from && rule->program->of_links == (subject->to != NULL));
}

static void set_reads(kbn_alert *alert, kbn_reads reads) {
    kbn_string_set(&alert->custom_reads, reads.custom);
    alert->facts.reads = (kbn_reads){.metrics = reads.metrics, .custom = alert->custom_reads};
}

/* The alert takes the rule's severity and action. */
static void bind_to_rule(kbn_engine *engine, kbn_alert *alert, kbn_rule *rule) {
    /* The alert's summary may still show metrics that an earlier form of the rule read. */
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    set_reads(alert, kbn_reads_join(rule->reads, alert->facts.reads, &arena));
    kbn_string_set(&alert->latest_summary, NULL);
    alert->rule = rule;
    alert->facts.rule = rule->spec.name;
    alert->facts.severity = rule->spec.severity;
    alert->facts.action = rule->spec.action;
    kbn_steering_update(engine, kbn_target_of(alert));
}

void kbn_alerts_rebind(kbn_engine *engine, kbn_instant now) {
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        kbn_rule *rule = kbn_rules_find(&engine->rules, alert->facts.rule);
        if (can_raise(engine, rule, &alert->facts))
            bind_to_rule(engine, alert, rule);
        else
            end_alert(engine, alert, KBN_ENDED_BY_RULE_REMOVAL, now);
    }
}

static kbn_alert *insert_alert(kbn_engine *engine, kbn_rule *rule, kbn_target target,
                               const kbn_alert_record *record) {
    assert(record->facts.state != KBN_RESOLVED);
    assert(target.link == NULL || target.link->from == target.broker);
    assert(!kbn_table_get(&engine->alerts, &record->facts.id, sizeof record->facts.id));
    kbn_alert *alert = kbn_alloc(1, sizeof *alert);
    kbn_alert **first = kbn_target_alerts(&engine->network, target);
    *alert = (kbn_alert){.facts = record->facts,
                         .broker = target.broker,
                         .link = target.link,
                         .began_ms = record->began_ms,
                         .next = *first};
    alert->facts.subject = kbn_target_key(target);
    alert->facts.summary = alert->summary = kbn_strdup(record->facts.summary);
    alert->facts.about = alert->about = kbn_strdup(record->facts.about);
    set_reads(alert, record->facts.reads);
    *first = alert;
    kbn_table_put(&engine->alerts, &alert->facts.id, sizeof alert->facts.id, alert);
    bind_to_rule(engine, alert, rule);
    return alert;
}

/* The mesh file has changed while the aggregator was stopped. */
static kbn_alert_ending ending_of_lost_target(const kbn_engine *engine, const kbn_link_key *subject) {
    const char *const ends[] = {subject->from, subject->kind == KBN_KIND_BROKER ? subject->to : NULL};
    for (size_t i = 0; i < KBN_COUNT(ends); i++)
        if (ends[i] && !kbn_network_find_broker(&engine->network, ends[i]))
            return kbn_alert_ending_of_site(engine->mesh, ends[i]);
    return KBN_ENDED_BY_LINK_REMOVAL;
}

void kbn_alert_restore(kbn_engine *engine, const kbn_alert_record *record, kbn_instant now) {
    kbn_rule *rule = kbn_rules_find(&engine->rules, record->facts.rule);
    kbn_target target;
    if (!kbn_target_find(&engine->network, &record->facts.subject, &target))
        record_resolution(engine, record->facts, ending_of_lost_target(engine, &record->facts.subject), now);
    else if (!can_raise(engine, rule, &record->facts))
        record_resolution(engine, record->facts, KBN_ENDED_BY_RULE_REMOVAL, now);
    else
        insert_alert(engine, rule, target, record);
}

static void update_summary(kbn_engine *engine, kbn_alert *alert, const char *given) {
    kbn_subject subject = kbn_target_subject(&engine->network, kbn_target_of(alert));
    if (given || alert->rule->native) {
        free(alert->summary);
        alert->facts.summary = alert->summary =
            given ? kbn_strdup(given) : kbn_rule_summary(alert->rule, &subject, NULL);
        set_reads(alert, alert->rule->reads);
        alert->facts.looks_beyond = alert->rule->looks_beyond;
    }
}

/* The alert stays the same one, so no event tells of this. */
static void follow_causes(kbn_engine *engine, kbn_alert *alert, const char *given) {
    KBN_AUTO_FREE char *before = kbn_strdup(alert->summary);
    update_summary(engine, alert, given);
    if (!kbn_text_equal(before, alert->summary))
        journal_alert(engine, &alert->facts, alert->began_ms);
}

static kbn_alert *start_pending(kbn_engine *engine, kbn_rule *rule, kbn_target target, const char *about,
                                kbn_instant now) {
    if (kbn_table_count(&engine->alerts) >= KBN_MAX_ALERTS) {
        if (!rule->failure)
            rule->failure =
                kbn_format("some of its alerts were not raised, as there were %d already", KBN_MAX_ALERTS);
        return NULL;
    }
    kbn_alert_facts facts = {.id = alert_id(rule, target, about),
                             .state = KBN_PENDING,
                             .since_wall_ms = now.wall_ms,
                             .summary = "",
                             .about = about};
    return insert_alert(engine, rule, target, &(kbn_alert_record){.facts = facts, .began_ms = now.steady_ms});
}

/* What a silent broker has reported is stale, so a rule that tests that cannot resolve an alert. */
static bool broker_is_silent(const kbn_rule *rule, kbn_target target) {
    return rule->program->tests_reports && target.broker && target.broker->state == KBN_BROKER_SILENT;
}

/* Missing data is neither good nor bad news, so the last values of an unknown link decide nothing. */
static bool lacks_current_values(const kbn_rule *rule, kbn_target target) {
    return rule->program->tests_values && (broker_is_silent(rule, target) ||
                                           (target.link && target.link->reported_state == KBN_LINK_UNKNOWN));
}

char *kbn_alert_present_summary(const kbn_alert *alert, const kbn_network *network) {
    kbn_target target = kbn_target_of(alert);
    bool lost_its_values = !alert->selected && alert->link && kbn_link_state_now(alert->link) != KBN_LINK_UP;
    if (lost_its_values || broker_is_silent(alert->rule, target) || lacks_current_values(alert->rule, target))
        return NULL;
    if (!alert->rule->native)
        return alert->rule->failure ? NULL : kbn_strdup(alert->latest_summary);
    kbn_subject subject = kbn_target_subject(network, target);
    return kbn_rule_summary(alert->rule, &subject, NULL);
}

/* Returns whether the alert fired now. */
static bool fire_if_due(kbn_engine *engine, kbn_alert *alert, kbn_instant now) {
    int64_t due_ms = alert->began_ms + alert->rule->spec.for_ms;
    if (alert->facts.state != KBN_PENDING || !alert->selected ||
        lacks_current_values(alert->rule, kbn_target_of(alert)))
        return false;
    if (now.steady_ms < due_ms) {
        kbn_schedule_tick(engine->schedule, due_ms);
        return false;
    }
    alert->facts.state = KBN_FIRING;
    update_summary(engine, alert, NULL);
    journal_alert(engine, &alert->facts, alert->began_ms);
    emit_alert(engine, &alert->facts, now);
    kbn_steering_update(engine, kbn_target_of(alert));
    return true;
}

static bool is_planned(kbn_target target) {
    return (target.broker && target.broker->planned) ||
           (target.link && target.link->to && target.link->to->planned);
}

void kbn_alerts_update(kbn_engine *engine, kbn_rule *rule, kbn_target target, kbn_rule_result result,
                       kbn_instant now) {
    kbn_alert *alert = find_alert(engine, rule, target, result.about);
    if (is_planned(target)) {
        if (alert)
            end_alert(engine, alert, KBN_ENDED_BY_PLANNING, now);
        return;
    }
    bool no_values = lacks_current_values(rule, target);
    bool is_new = !alert;
    if (is_new && result.selected && !no_values)
        alert = start_pending(engine, rule, target, result.about, now);
    if (!alert)
        return;
    assert(alert->rule == rule && alert->facts.state != KBN_RESOLVED);
    alert->selected = result.selected;
    bool pending = alert->facts.state == KBN_PENDING;
    if (!result.selected && (pending || !result.holds) && !no_values && !broker_is_silent(rule, target)) {
        kbn_alert_resolve(engine, alert, now);
        return;
    }
    kbn_string_set(&alert->latest_summary, result.latest_summary);
    if (pending && result.selected)
        update_summary(engine, alert, result.summary);
    else if (result.selected && rule->program->tells_causes)
        follow_causes(engine, alert, result.summary);
    if (!fire_if_due(engine, alert, now) && is_new)
        journal_alert(engine, &alert->facts, alert->began_ms);
}

void kbn_alerts_tick(kbn_engine *engine, kbn_instant now) {
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
        fire_if_due(engine, alert, now);
}
