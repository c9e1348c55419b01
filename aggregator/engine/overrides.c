#include <string.h>

#include "engine/alerting.h"
#include "kbn/base/text.h"

const char *const kbn_override_kind_names[KBN_OVERRIDE_KIND_COUNT] = {"silence", "drain", "pin"};

/* Expiry goes by the wall clock, which may step, so it is looked at again at least this often. */
enum { LONGEST_SLEEP_MS = 60000 };

static const struct {
    const char *name;
    size_t offset;
} text_fields[] = {
    {"from", offsetof(kbn_override, from)},       {"to", offsetof(kbn_override, to)},
    {"name", offsetof(kbn_override, name)},       {"rule", offsetof(kbn_override, rule)},
    {"next", offsetof(kbn_override, next)},       {"who", offsetof(kbn_override, who)},
    {"comment", offsetof(kbn_override, comment)}, {"about", offsetof(kbn_override, about)},
};

static const char **text_field(kbn_override *override, size_t index) {
    return (const char **)((char *) override + text_fields[index].offset);
}

kbn_uuid kbn_override_id(const kbn_override *o) {
    const char *parts[] = {"override", kbn_override_kind_names[o->kind], o->from, o->to, o->name, o->rule,
                           o->about};
    return kbn_uuid_of(parts, KBN_COUNT(parts) - !o->about);
}

const kbn_override *kbn_overrides_find(const kbn_overrides *overrides, kbn_uuid id) {
    KBN_EACH (override, overrides->active)
        if (kbn_uuid_equal(kbn_override_id(override), id))
            return override;
    return NULL;
}

static bool covers(const char *wanted, const char *text) {
    return !wanted || kbn_text_equal(wanted, text);
}

const kbn_override *kbn_overrides_silencing(const kbn_overrides *overrides, const kbn_alert_facts *alert) {
    KBN_EACH (o, overrides->active)
        if (o->kind == KBN_SILENCE && covers(o->rule, alert->rule) && covers(o->from, alert->subject.from) &&
            covers(o->to, alert->subject.to) && covers(o->name, alert->subject.name) &&
            covers(o->about, alert->about))
            return o;
    return NULL;
}

bool kbn_overrides_drain(const kbn_overrides *overrides, const kbn_link_key *subject) {
    KBN_EACH (o, overrides->active)
        if (o->kind == KBN_DRAIN && kbn_text_equal(o->from, subject->from) &&
            kbn_text_equal(o->to, subject->to) && covers(o->name, subject->name))
            return subject->kind == KBN_KIND_BROKER;
    return false;
}

void kbn_overrides_free(kbn_overrides *overrides) {
    free(overrides->active.items);
    kbn_arena_free(&overrides->arena);
    *overrides = (kbn_overrides){0};
}

static json_t *to_json(kbn_override o) {
    json_t *json = json_pack("{s:s, s:I, s:I}", "kind", kbn_override_kind_names[o.kind], "since_ms",
                             (json_int_t)o.since_wall_ms, "until_ms", (json_int_t)o.until_wall_ms);
    for (size_t i = 0; i < KBN_COUNT(text_fields); i++)
        if (*text_field(&o, i))
            json_object_set_new(json, text_fields[i].name, json_string(*text_field(&o, i)));
    return json;
}

static bool from_json(const char *text, kbn_arena *arena, kbn_override *o) {
    json_auto_t *json = json_loads(text, 0, NULL);
    const char *kind = json_string_value(json_object_get(json, "kind"));
    o->kind =
        (kbn_override_kind)kbn_word_find(kbn_override_kind_names, KBN_OVERRIDE_KIND_COUNT, kind ? kind : "");
    o->since_wall_ms = json_integer_value(json_object_get(json, "since_ms"));
    o->until_wall_ms = json_integer_value(json_object_get(json, "until_ms"));
    for (size_t i = 0; i < KBN_COUNT(text_fields); i++)
        *text_field(o, i) =
            kbn_arena_strdup(arena, json_string_value(json_object_get(json, text_fields[i].name)));
    return o->kind < KBN_OVERRIDE_KIND_COUNT && o->who &&
           (o->kind != KBN_PIN || (o->from && o->to && o->next));
}

void kbn_engine_reload_overrides(kbn_engine *engine, kbn_instant now) {
    kbn_overrides *overrides = &engine->overrides;
    kbn_overrides_free(overrides);
    KBN_TABLE_EACH (kbn_setting, setting, engine->settings.all) {
        kbn_override override = {0};
        if (setting->value && strcmp(setting->kind, KBN_OVERRIDE_SETTING) == 0 &&
            from_json(setting->value, &overrides->arena, &override))
            KBN_APPEND(overrides->active, override);
    }
    kbn_engine_steer_all(engine);
    kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
    kbn_engine_due(engine, now.steady_ms);
}

static void describe(const kbn_override *o, kbn_buffer *out) {
    kbn_link_text link = kbn_link_describe(
        &(kbn_link_key){o->from ? o->from : "any broker", o->to ? o->to : "", o->name, KBN_KIND_BROKER});
    if (o->kind == KBN_PIN)
        kbn_buffer_printf(out, "the route from %s to %s through %s", o->from, o->to, o->next);
    else if (o->kind == KBN_DRAIN)
        kbn_buffer_printf(out, "the %s %s", o->to ? "link" : "broker", o->to ? link.text : o->from);
    else
        kbn_buffer_printf(out, "%s on %s", o->rule ? o->rule : "all alerts",
                          o->to      ? link.text
                          : o->from  ? o->from
                          : o->about ? o->about
                                     : "the whole network");
}

/* The words name a rule or a route, so only those who see that may read them. */
static void record(kbn_engine *engine, const kbn_override *o, const char *who, const char *what,
                   kbn_instant now) {
    const kbn_rule *rule = o->rule ? kbn_rules_find(&engine->rules, o->rule) : NULL;
    kbn_reads reads = o->kind == KBN_PIN ? engine->network.cost_reads
                      : rule             ? rule->reads
                      : o->rule          ? (kbn_reads){KBN_ALL_METRICS, "*"}
                                         : (kbn_reads){0};
    kbn_engine_record(engine, &(kbn_operator_action){who, what, o->from, reads}, now);
}

static void record_start(kbn_engine *engine, const kbn_override *o, kbn_instant now) {
    static const char *const verbs[KBN_OVERRIDE_KIND_COUNT] = {"silenced", "drained", "pinned"};
    KBN_AUTO_BUFFER what = {0};
    kbn_buffer_printf(&what, "%s ", verbs[o->kind]);
    describe(o, &what);
    kbn_buffer_printf(&what, " for %s%s%s", kbn_age_format(o->until_wall_ms - now.wall_ms).text,
                      o->comment ? ": " : "", o->comment ? o->comment : "");
    record(engine, o, o->who, what.data, now);
}

static void record_end(kbn_engine *engine, const kbn_override *o, const char *who, kbn_instant now) {
    bool expired = o->until_wall_ms <= now.wall_ms;
    KBN_AUTO_BUFFER what = {0};
    kbn_buffer_printf(&what, "%s the %s of ", expired ? "ended" : "lifted", kbn_override_kind_names[o->kind]);
    describe(o, &what);
    record(engine, o, expired ? "expiry" : who, what.data, now);
}

void kbn_engine_record_shared_override(kbn_engine *engine, const char *before, const char *after,
                                       kbn_instant now) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_override o = {0};
    if (!(after || before) || !from_json(after ? after : before, &arena, &o))
        return;
    if (!after)
        record_end(engine, &o, KBN_PEER_NAME, now);
    else if (o.until_wall_ms > now.wall_ms)
        record_start(engine, &o, now);
}

void kbn_engine_expire_overrides(kbn_engine *engine, kbn_instant now) {
    /* Backwards, because ending one takes it out of the list. */
    for (size_t i = engine->overrides.active.count; i--;) {
        const kbn_override *o = &engine->overrides.active.items[i];
        if (o->until_wall_ms <= now.wall_ms) {
            record_end(engine, o, NULL, now);
            kbn_engine_lapse(engine, KBN_OVERRIDE_SETTING, kbn_uuid_format(kbn_override_id(o)).text, now);
        } else {
            kbn_engine_due(engine, now.steady_ms + KBN_MIN(o->until_wall_ms - now.wall_ms, LONGEST_SLEEP_MS));
        }
    }
}

static bool has_link(const kbn_broker *from, const char *to, const char *name, bool clients_too) {
    KBN_EACH (link, from->links)
        if (((*link)->to || clients_too) && strcmp((*link)->key.to, to) == 0 &&
            covers(name, (*link)->key.name))
            return true;
    return false;
}

static bool check_form(kbn_override o, kbn_instant now, kbn_error *err) {
    for (size_t i = 0; i < KBN_COUNT(text_fields); i++) {
        const char *text = *text_field(&o, i);
        if (text && (strlen(text) > KBN_MAX_NOTE || !kbn_text_is_plain(text, strlen(text))))
            return kbn_fail(err, "\"%s\" must be one line of at most %d bytes", text_fields[i].name,
                            KBN_MAX_NOTE);
    }
    if (o.until_wall_ms <= now.wall_ms)
        return kbn_fail(err, "a %s needs an expiry in the future", kbn_override_kind_names[o.kind]);
    if (o.kind == KBN_PIN && (!o.from || !o.to || !o.next || o.name || o.rule || strcmp(o.from, o.to) == 0))
        return kbn_fail(err, "a pin takes \"from\", another broker as \"to\", and \"next\"");
    if (o.kind == KBN_DRAIN && (!o.from || o.next || o.rule || (o.name && !o.to)))
        return kbn_fail(err, "a drain takes \"from\" for a broker, and also \"to\" for a link");
    if (o.about && (o.kind != KBN_SILENCE || !o.rule || o.from || o.to || o.name))
        return kbn_fail(err, "\"about\" goes with the \"rule\" of a silence, and with no broker or link");
    if (o.kind == KBN_SILENCE && o.next)
        return kbn_fail(err, "a silence takes no \"next\"");
    return true;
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
            err, KBN_FAULT_MISSING, "there is no link %s",
            kbn_link_describe(&(kbn_link_key){o->from, neighbour, o->name, KBN_KIND_BROKER}).text);
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    if (o->kind == KBN_PIN && !kbn_routes_next(engine->routes, kbn_graph_find_node(graph, o->from),
                                               kbn_graph_find_node(graph, o->to)))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no route from %s to %s", o->from, o->to);
    return true;
}

static bool check_role(const kbn_grant *grant, kbn_error *err) {
    return grant->role == KBN_ADMIN || grant->role == KBN_OPERATOR ||
           kbn_fail_as(err, KBN_FAULT_DENIED, "only operators and administrators may silence, drain and pin");
}

bool kbn_engine_override(kbn_engine *engine, const kbn_grant *grant, const kbn_override *override,
                         kbn_instant now, kbn_error *err) {
    kbn_override o = *override;
    o.since_wall_ms = now.wall_ms;
    if (!check_role(grant, err) || !check_form(o, now, err) || !check_subject(engine, grant, &o, err))
        return false;
    kbn_uuid id = kbn_override_id(&o);
    if (engine->overrides.active.count >= KBN_MAX_OVERRIDES && !kbn_overrides_find(&engine->overrides, id))
        return kbn_fail(err, "there are %d silences, drains and pins already", KBN_MAX_OVERRIDES);
    if (!kbn_engine_set_json(engine, KBN_OVERRIDE_SETTING, kbn_uuid_format(id).text, to_json(o), now, err))
        return false;
    record_start(engine, &o, now);
    return true;
}

bool kbn_engine_lift(kbn_engine *engine, const kbn_grant *grant, const char *who, kbn_uuid override_id,
                     kbn_instant now, kbn_error *err) {
    const kbn_override *o = kbn_overrides_find(&engine->overrides, override_id);
    if (!check_role(grant, err))
        return false;
    if (!o || !kbn_may_steer(grant, o->from))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no such silence, drain or pin");
    record_end(engine, o, who, now);
    return kbn_engine_set(engine, KBN_OVERRIDE_SETTING, kbn_uuid_format(override_id).text, NULL, now, err);
}
