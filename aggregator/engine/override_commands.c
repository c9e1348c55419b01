#include "engine/override_commands.h"

#include <string.h>

#include "engine/overrides.h"
#include "engine/plan.h"
#include "engine/schedule.h"
#include "engine/setting_effects.h"
#include "engine/settings.h"
#include "kbn/aggregator/override_effects.h"
#include "kbn/base/text.h"

/* Expiry goes by the wall clock, which may step, so it is checked at least this often. */
enum { MAX_SLEEP_MS = 60000 };

static const char *silenced_scope(const kbn_override *o) {
    if (o->from)
        return o->from;
    return o->about ? o->about : "the whole network";
}

static void describe(const kbn_override *o, kbn_buffer *out) {
    kbn_link_text link = kbn_link_describe(&(kbn_link_key){.from = o->from ? o->from : "any broker",
                                                           .to = o->to ? o->to : "",
                                                           .name = o->name,
                                                           .kind = KBN_KIND_BROKER});
    if (o->kind == KBN_PIN)
        kbn_buffer_printf(out, "the route from %s to %s through %s", o->from, o->to, o->next);
    else if (o->kind == KBN_DRAIN)
        kbn_buffer_printf(out, "the %s %s", o->to ? "link" : "broker", o->to ? link.text : o->from);
    else
        kbn_buffer_printf(out, "%s on %s", o->rule ? o->rule : "all alerts",
                          o->to ? link.text : silenced_scope(o));
}

/* The entry names a rule or a route, so only those who may see that may read the entry. */
static void audit(kbn_engine *engine, const kbn_override *o, const char *who, const char *what,
                  kbn_instant now) {
    const kbn_rule *rule = o->rule ? kbn_rules_find(&engine->rules, o->rule) : NULL;
    kbn_reads reads = {0};
    if (o->kind == KBN_PIN)
        reads = engine->network.cost_reads;
    else if (rule)
        reads = rule->reads;
    else if (o->rule)
        reads = (kbn_reads){.metrics = KBN_ALL_METRICS, .custom = "*"};
    kbn_engine_audit(
        engine, &(kbn_operator_action){.who = who, .what = what, .broker = o->from, .reads = reads}, now);
}

/* `replaced` is the earlier override of the same subject, or NULL. */
static void audit_start(kbn_engine *engine, const kbn_override *o, const kbn_override *replaced,
                        kbn_instant now) {
    static const char *const verbs[KBN_OVERRIDE_KIND_COUNT] = {"silenced", "drained", "pinned"};
    KBN_AUTO_BUFFER what = {0};
    kbn_buffer_printf(&what, "%s ", verbs[o->kind]);
    describe(o, &what);
    kbn_buffer_printf(&what, " for %s%s%s", kbn_age_format(o->until_wall_ms - now.wall_ms).text,
                      o->comment ? ": " : "", o->comment ? o->comment : "");
    if (replaced) {
        kbn_buffer_printf(&what, "; this replaces the %s by %s", kbn_override_kind_names[o->kind],
                          replaced->who);
        if (replaced->next)
            kbn_buffer_printf(&what, " through %s", replaced->next);
        kbn_buffer_printf(&what, " until %s", kbn_time_format(replaced->until_wall_ms).text);
        if (replaced->comment)
            kbn_buffer_printf(&what, ": %s", replaced->comment);
    }
    audit(engine, o, o->who, what.data, now);
}

static void audit_end(kbn_engine *engine, const kbn_override *o, const char *who, kbn_instant now) {
    bool expired = o->until_wall_ms <= now.wall_ms;
    KBN_AUTO_BUFFER what = {0};
    kbn_buffer_printf(&what, "%s the %s of ", expired ? "ended" : "lifted", kbn_override_kind_names[o->kind]);
    describe(o, &what);
    audit(engine, o, expired ? "expiry" : who, what.data, now);
}

void kbn_overrides_audit_peer_change(kbn_engine *engine, const char *before, const char *after,
                                     kbn_instant now) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_override o = {0};
    if (!(after || before) || !kbn_override_from_json(after ? after : before, &arena, &o))
        return;
    if (!after)
        audit_end(engine, &o, KBN_PEER_NAME, now);
    else if (o.until_wall_ms > now.wall_ms)
        audit_start(engine, &o, NULL, now);
}

void kbn_overrides_expire(kbn_engine *engine, kbn_instant now) {
    /* The loop runs backwards, because ending an override takes it out of the list. */
    for (size_t i = engine->overrides.active.count; i--;) {
        const kbn_override *o = &engine->overrides.active.items[i];
        if (o->until_wall_ms <= now.wall_ms) {
            audit_end(engine, o, NULL, now);
            kbn_engine_expire_setting(engine, KBN_OVERRIDE_SETTING, kbn_uuid_format(kbn_override_id(o)).text,
                                      now);
        } else {
            kbn_schedule_tick(engine->schedule,
                              now.steady_ms + KBN_MIN(o->until_wall_ms - now.wall_ms, MAX_SLEEP_MS));
        }
    }
}

static bool has_link(const kbn_broker *from, const char *to, const char *name, bool clients_too) {
    KBN_EACH (link, from->links)
        if (((*link)->to || clients_too) && strcmp((*link)->key.to, to) == 0 &&
            (!name || kbn_text_equal(name, (*link)->key.name)))
            return true;
    return false;
}

static bool check_subject(const kbn_engine *engine, const kbn_grant *grant, const kbn_override *o,
                          kbn_error *err) {
    if (o->rule && !kbn_rules_find(&engine->rules, o->rule))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no rule \"%s\"", o->rule);
    if (!o->from)
        return kbn_may_steer(grant, NULL) ||
               kbn_fail_as(err, KBN_FAULT_DENIED, "you may silence only your own brokers; name one");
    const kbn_broker *from = kbn_network_find_broker(&engine->network, o->from);
    if (!from || !kbn_may_steer(grant, o->from))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no broker \"%s\"", o->from);
    const char *neighbour = o->kind == KBN_PIN ? o->next : o->to;
    if (neighbour && !has_link(from, neighbour, o->name, o->kind == KBN_SILENCE))
        return kbn_fail_as(
            err, KBN_FAULT_MISSING, "%s: there is no link %s", o->kind == KBN_PIN ? "next" : "to",
            kbn_link_describe(
                &(kbn_link_key){.from = o->from, .to = neighbour, .name = o->name, .kind = KBN_KIND_BROKER})
                .text);
    return true;
}

/* The routes may be a plan behind, so this looks at the network as it is now. */
static bool check_pin(kbn_engine *engine, const kbn_override *pin, kbn_error *err) {
    if (!kbn_network_find_broker(&engine->network, pin->to))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no route from %s to %s", pin->from, pin->to);
    KBN_AUTO(kbn_graph_free) kbn_graph graph = {0};
    kbn_plan_build_graph(engine, false, &graph);
    return kbn_pin_check(&graph, engine->mesh, pin, err) ||
           kbn_fail_within(err, "next: this pin cannot hold");
}

static bool check_role(const kbn_grant *grant, kbn_error *err) {
    return grant->role == KBN_ADMIN || grant->role == KBN_OPERATOR ||
           kbn_fail_as(err, KBN_FAULT_DENIED, "only operators and administrators may silence, drain and pin");
}

bool kbn_engine_check_override(kbn_engine *engine, const kbn_grant *grant, const kbn_override *override,
                               kbn_instant now, kbn_error *err) {
    if (!check_role(grant, err) || !kbn_override_check_form(*override, now, err) ||
        !check_subject(engine, grant, override, err))
        return false;
    if (engine->overrides.active.count >= KBN_MAX_OVERRIDES &&
        !kbn_overrides_find(&engine->overrides, kbn_override_id(override)))
        return kbn_fail(err, "there are %d silences, drains and pins already", KBN_MAX_OVERRIDES);
    return override->kind != KBN_PIN || check_pin(engine, override, err);
}

bool kbn_engine_override(kbn_engine *engine, const kbn_grant *grant, const kbn_override *override,
                         kbn_instant now, kbn_error *err) {
    if (!kbn_engine_check_override(engine, grant, override, now, err))
        return false;
    kbn_override o = *override, replaced = {0};
    o.since_wall_ms = now.wall_ms;
    kbn_uuid_text key = kbn_uuid_format(kbn_override_id(&o));
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    const char *before = kbn_settings_get(&engine->settings, KBN_OVERRIDE_SETTING, key.text);
    bool replaces = before && kbn_override_from_json(before, &arena, &replaced);
    if (!kbn_engine_set_json(engine, KBN_OVERRIDE_SETTING, key.text, kbn_override_to_json(o), now, err))
        return false;
    audit_start(engine, &o, replaces ? &replaced : NULL, now);
    return true;
}

bool kbn_engine_lift(kbn_engine *engine, const kbn_grant *grant, const char *who, kbn_uuid override_id,
                     kbn_instant now, kbn_error *err) {
    const kbn_override *o = kbn_overrides_find(&engine->overrides, override_id);
    if (!check_role(grant, err))
        return false;
    if (!o || !kbn_may_steer(grant, o->from))
        return kbn_fail_as(err, KBN_FAULT_MISSING,
                           "there is no such silence, drain or pin; it may have ended, or been lifted");
    audit_end(engine, o, who, now);
    return kbn_engine_set(engine, KBN_OVERRIDE_SETTING, kbn_uuid_format(override_id).text, NULL, now, err);
}
