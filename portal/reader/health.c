#include "health.h"

#include "uncut.h"

const char *const kbn_health_names[KBN_HEALTH_COUNT] = {
    "down", "silent", "critical", "warning", "unknown", "held", "pending", "info", "drained", "up",
};

kbn_health kbn_alert_health(const kbn_alert_facts *alert) {
    static const kbn_health by_severity[KBN_SEVERITY_COUNT] = {[KBN_INFO] = KBN_HEALTH_INFO,
                                                               [KBN_WARNING] = KBN_HEALTH_WARNING,
                                                               [KBN_CRITICAL] = KBN_HEALTH_CRITICAL};
    if (alert->state == KBN_FIRING)
        return by_severity[alert->severity];
    return alert->state == KBN_PENDING ? KBN_HEALTH_PENDING : KBN_HEALTH_UP;
}

/* Returns the worst of `condition` and the visible alerts in the list. */
static kbn_condition with_alerts(const kbn_grant *grant, const kbn_alert *alert, kbn_condition condition) {
    for (; alert; alert = alert->next)
        if (kbn_alert_health(&alert->facts) < condition.health && kbn_sees_alert(grant, &alert->facts))
            condition = (kbn_condition){.health = kbn_alert_health(&alert->facts),
                                        .since_wall_ms = alert->facts.since_wall_ms};
    return condition;
}

/* A drain has an age of its own. The other states are as old as the subject's. */
static kbn_condition aged(const kbn_reader *reader, kbn_health health, const kbn_link_key *subject,
                          int64_t since_wall_ms) {
    const kbn_override *drain =
        health == KBN_HEALTH_DRAINED ? kbn_overrides_draining(&engine_of(reader)->overrides, subject) : NULL;
    return (kbn_condition){.health = health, .since_wall_ms = drain ? drain->since_wall_ms : since_wall_ms};
}

kbn_condition kbn_reader_link_condition(const kbn_reader *reader, const kbn_visible_link *visible) {
    const kbn_link *link = link_of(visible);
    kbn_link_state state = kbn_link_state_now(link);
    if (link->from->state == KBN_BROKER_SILENT)
        return (kbn_condition){.health = KBN_HEALTH_UNKNOWN, .since_wall_ms = link->from->since_wall_ms};
    if (state != KBN_LINK_UP)
        return (kbn_condition){.health = state == KBN_LINK_DOWN ? KBN_HEALTH_DOWN : KBN_HEALTH_UNKNOWN,
                               .since_wall_ms = link->since_wall_ms};
    kbn_health health = KBN_HEALTH_UP;
    if (link->held)
        health = KBN_HEALTH_HELD;
    else if (link->steering.drained)
        health = KBN_HEALTH_DRAINED;
    return with_alerts(reader->grant, link->alerts, aged(reader, health, &link->key, link->since_wall_ms));
}

kbn_condition kbn_reader_broker_condition(const kbn_reader *reader, const kbn_visible_broker *visible) {
    const kbn_broker *broker = broker_of(visible);
    kbn_health health = KBN_HEALTH_UP;
    if (broker->state == KBN_BROKER_SILENT)
        health = KBN_HEALTH_SILENT;
    else if (broker->state == KBN_BROKER_UNKNOWN || !broker->listed)
        health = KBN_HEALTH_UNKNOWN;
    else if (broker->steering.drained)
        health = KBN_HEALTH_DRAINED;
    return with_alerts(reader->grant, broker->alerts,
                       aged(reader, health, &(kbn_link_key){.from = broker->name, .kind = KBN_KIND_BROKER},
                            broker->since_wall_ms));
}
