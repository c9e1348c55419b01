#include "alerts.h"

#include "kbn/base/text.h"
#include "routes.h"
#include "uncut.h"

const kbn_visible_alert *kbn_reader_next_alert(const kbn_reader *reader, kbn_reader_position *position) {
    bool is_first_call = position->index++ == 0;
    kbn_table_entry *entry = is_first_call ? engine_of(reader)->alerts.entries : position->entry;
    const kbn_alert *alert = kbn_table_next(&entry);
    while (alert && !kbn_sees_alert(reader->grant, &alert->facts))
        alert = kbn_table_next(&entry);
    position->entry = entry;
    return (const kbn_visible_alert *)alert;
}

kbn_alert_facts kbn_reader_alert_facts(const kbn_reader *reader, const kbn_visible_alert *alert) {
    kbn_alert_facts facts = alert_of(alert)->facts;
    facts.summary = kbn_alert_summary_for(reader->grant, &alert_of(alert)->facts);
    return facts;
}

kbn_alert_text kbn_reader_alert_text(const kbn_reader *reader, const kbn_visible_alert *visible,
                                     kbn_arena *arena) {
    const kbn_alert *alert = alert_of(visible);
    bool is_hidden = alert->rule->looks_beyond && !kbn_sees_all_brokers(reader->grant);
    KBN_AUTO_FREE char *present = is_hidden ? NULL : kbn_alert_present_summary(alert, network_of(reader));
    if (!present) {
        const char *first = kbn_alert_summary_for(reader->grant, &alert->facts);
        return (kbn_alert_text){.text = first,
                                .as_of = kbn_text_equal(first, alert->facts.rule) ? NULL : "when it began"};
    }
    return (kbn_alert_text){.text = kbn_arena_strdup(arena, present),
                            .as_of = alert->rule->spec.is_pattern ? "latest match" : NULL};
}

const kbn_visible_broker *kbn_visible_alert_broker(const kbn_visible_alert *alert) {
    return (const kbn_visible_broker *)alert_of(alert)->broker;
}

bool kbn_reader_silenced_until(const kbn_reader *reader, const kbn_alert_facts *alert,
                               int64_t *until_wall_ms) {
    const kbn_override *silence = kbn_overrides_silencing(&engine_of(reader)->overrides, alert);
    if (silence)
        *until_wall_ms = silence->until_wall_ms;
    return silence != NULL;
}

static bool sees_override(const kbn_reader *reader, const kbn_override *override) {
    /* Without a broker it concerns them all, and kbn_sees_broker() then asks for them all. */
    if (!kbn_sees_broker(reader->grant, override->from))
        return false;
    if (override->kind == KBN_PIN)
        return kbn_reader_check_routes(reader, NULL);
    if (!override->rule)
        return true;
    /* A rule that is gone may have read any metric. */
    const kbn_rule *rule = kbn_rules_find(&engine_of(reader)->rules, override->rule);
    return rule ? kbn_sees_derived(reader->grant, rule->reads) : kbn_sees_all_metrics(reader->grant);
}

const kbn_override *kbn_reader_next_override(const kbn_reader *reader, kbn_reader_position *position) {
    const kbn_overrides *overrides = &engine_of(reader)->overrides;
    while (position->index < overrides->active.count) {
        const kbn_override *override = &overrides->active.items[position->index++];
        if (sees_override(reader, override))
            return override;
    }
    return NULL;
}

const kbn_override *kbn_reader_find_override(const kbn_reader *reader, kbn_uuid id) {
    const kbn_override *override = kbn_overrides_find(&engine_of(reader)->overrides, id);
    return override && sees_override(reader, override) ? override : NULL;
}
