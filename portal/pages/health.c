#include "health.h"

const char *const kbn_health_names[KBN_HEALTH_COUNT] = {
    "down", "silent", "critical", "warning", "unknown", "held", "pending", "info", "drained", "up",
};

kbn_health kbn_alert_health(const kbn_alert_facts *alert) {
    static const kbn_health by_severity[KBN_SEVERITY_COUNT] = {[KBN_INFO] = KBN_HEALTH_INFO,
                                                               [KBN_WARNING] = KBN_HEALTH_WARNING,
                                                               [KBN_CRITICAL] = KBN_HEALTH_CRITICAL};
    return alert->state == KBN_FIRING    ? by_severity[alert->severity]
           : alert->state == KBN_PENDING ? KBN_HEALTH_PENDING
                                         : KBN_HEALTH_UP;
}

static kbn_condition with_alerts(const kbn_grant *grant, const kbn_alert *alert, kbn_condition condition) {
    for (; alert; alert = alert->next)
        if (kbn_alert_health(&alert->facts) < condition.health && kbn_sees_alert(grant, &alert->facts))
            condition = (kbn_condition){kbn_alert_health(&alert->facts), alert->facts.since_wall_ms};
    return condition;
}

kbn_condition kbn_link_condition(const kbn_grant *grant, const kbn_link *link) {
    kbn_link_state state = kbn_link_state_now(link);
    if (link->from->state == KBN_BROKER_SILENT)
        return (kbn_condition){KBN_HEALTH_UNKNOWN, link->from->since_wall_ms};
    if (state != KBN_LINK_UP)
        return (kbn_condition){state == KBN_LINK_DOWN ? KBN_HEALTH_DOWN : KBN_HEALTH_UNKNOWN,
                               link->since_wall_ms};
    kbn_health health = link->held               ? KBN_HEALTH_HELD
                        : link->steering.drained ? KBN_HEALTH_DRAINED
                                                 : KBN_HEALTH_UP;
    return with_alerts(grant, link->alerts, (kbn_condition){health, link->since_wall_ms});
}

kbn_condition kbn_broker_condition(const kbn_grant *grant, const kbn_broker *broker) {
    kbn_health health = broker->state == KBN_BROKER_SILENT                       ? KBN_HEALTH_SILENT
                        : broker->state == KBN_BROKER_UNKNOWN || !broker->listed ? KBN_HEALTH_UNKNOWN
                        : broker->steering.drained                               ? KBN_HEALTH_DRAINED
                                                                                 : KBN_HEALTH_UP;
    return with_alerts(grant, broker->alerts, (kbn_condition){health, broker->since_wall_ms});
}
