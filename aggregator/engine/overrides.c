#include "engine/overrides.h"

#include <string.h>

#include "engine/settings.h"
#include "kbn/base/text.h"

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

const kbn_override *kbn_overrides_find(const kbn_overrides *overrides, kbn_uuid id) {
    KBN_EACH (override, overrides->active)
        if (kbn_uuid_equal(kbn_override_id(override), id))
            return override;
    return NULL;
}

static bool covers(const char *wanted, const char *text) {
    return !wanted || kbn_text_equal(wanted, text);
}

bool kbn_silence_covers(const kbn_override *silence, const kbn_alert_facts *alert) {
    return covers(silence->rule, alert->rule) && covers(silence->from, alert->subject.from) &&
           covers(silence->to, alert->subject.to) && covers(silence->name, alert->subject.name) &&
           covers(silence->about, alert->about);
}

const kbn_override *kbn_overrides_silencing(const kbn_overrides *overrides, const kbn_alert_facts *alert) {
    KBN_EACH (override, overrides->active)
        if (override->kind == KBN_SILENCE && kbn_silence_covers(override, alert))
            return override;
    return NULL;
}

const kbn_override *kbn_overrides_draining(const kbn_overrides *overrides, const kbn_link_key *subject) {
    if (subject->kind != KBN_KIND_BROKER)
        return NULL;
    KBN_EACH (override, overrides->active)
        if (override->kind == KBN_DRAIN && kbn_text_equal(override->from, subject->from) &&
            kbn_text_equal(override->to, subject->to) && covers(override->name, subject->name))
            return override;
    return NULL;
}

void kbn_overrides_free(kbn_overrides *overrides) {
    free(overrides->active.items);
    kbn_arena_free(&overrides->arena);
    *overrides = (kbn_overrides){0};
}

json_t *kbn_override_to_json(kbn_override override) {
    json_t *json =
        json_pack("{s:s, s:I, s:I}", "kind", kbn_override_kind_names[override.kind], "since_ms",
                  (json_int_t) override.since_wall_ms, "until_ms", (json_int_t) override.until_wall_ms);
    for (size_t i = 0; i < KBN_COUNT(text_fields); i++)
        if (*text_field(&override, i))
            json_object_set_new(json, text_fields[i].name, json_string(*text_field(&override, i)));
    return json;
}

bool kbn_override_from_json(const char *text, kbn_arena *arena, kbn_override *override) {
    json_auto_t *json = json_loads(text, 0, NULL);
    const char *kind = json_string_value(json_object_get(json, "kind"));
    override->kind =
        (kbn_override_kind)kbn_word_find(kbn_override_kind_names, KBN_OVERRIDE_KIND_COUNT, kind ? kind : "");
    override->since_wall_ms = json_integer_value(json_object_get(json, "since_ms"));
    override->until_wall_ms = json_integer_value(json_object_get(json, "until_ms"));
    for (size_t i = 0; i < KBN_COUNT(text_fields); i++)
        *text_field(override, i) =
            kbn_arena_strdup(arena, json_string_value(json_object_get(json, text_fields[i].name)));
    return override->kind < KBN_OVERRIDE_KIND_COUNT && override->who &&
           (override->kind != KBN_PIN || (override->from && override->to && override->next));
}

void kbn_overrides_load(kbn_overrides *overrides, const kbn_settings *settings) {
    kbn_overrides_free(overrides);
    KBN_TABLE_EACH (kbn_setting, setting, settings->all) {
        kbn_override override = {0};
        if (setting->value && strcmp(setting->kind, KBN_OVERRIDE_SETTING) == 0 &&
            kbn_override_from_json(setting->value, &overrides->arena, &override))
            KBN_APPEND(overrides->active, override);
    }
}

bool kbn_override_check_form(kbn_override override, kbn_instant now, kbn_error *err) {
    for (size_t i = 0; i < KBN_COUNT(text_fields); i++) {
        const char *text = *text_field(&override, i);
        if (text && (strlen(text) > KBN_MAX_NOTE || !kbn_text_is_plain(text, strlen(text))))
            return kbn_fail(err, "%s: write one line of at most %d bytes", text_fields[i].name, KBN_MAX_NOTE);
    }
    if (override.until_wall_ms <= now.wall_ms)
        return kbn_fail(err, "a %s needs an expiry in the future", kbn_override_kind_names[override.kind]);
    if (override.kind == KBN_PIN &&
        (!override.from || !override.to || !override.next || override.name || override.rule))
        return kbn_fail(err, "a pin takes \"from\", another broker as \"to\", and \"next\"");
    if (override.kind == KBN_PIN && strcmp(override.from, override.to) == 0)
        return kbn_fail(err, "to: a route ends at another broker than it starts from");
    if (override.kind == KBN_DRAIN && override.name && !override.to)
        return kbn_fail(err, "to: the drain of a named link needs that link's far end");
    if (override.kind == KBN_DRAIN && (!override.from || override.next || override.rule))
        return kbn_fail(err, "a drain takes \"from\" for a broker, and also \"to\" for a link");
    if (override.about &&
        (override.kind != KBN_SILENCE || !override.rule || override.from || override.to || override.name))
        return kbn_fail(err, "\"about\" goes with the \"rule\" of a silence, and with no broker or link");
    if (override.kind == KBN_SILENCE && override.next)
        return kbn_fail(err, "a silence takes no \"next\"");
    return true;
}
