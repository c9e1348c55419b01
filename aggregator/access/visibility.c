#include "kbn/aggregator/visibility.h"

#include "kbn/aggregator/events.h"
#include "kbn/aggregator/paths.h"
#include "reads.h"

const char *const kbn_role_names[KBN_ROLE_COUNT] = {"admin", "operator", "viewer", "broker"};

void kbn_grant_free(kbn_grant *grant) {
    kbn_strings_free(&grant->brokers);
    kbn_strings_free(&grant->metrics);
}

bool kbn_sees_all_brokers(const kbn_grant *grant) {
    return grant->role == KBN_ADMIN || grant->brokers.count == 0;
}

bool kbn_sees_broker(const kbn_grant *grant, const char *broker) {
    return kbn_sees_all_brokers(grant) || (broker && kbn_strings_has(&grant->brokers, broker));
}

bool kbn_sees_all_metrics(const kbn_grant *grant) {
    return grant->role == KBN_ADMIN || grant->metrics.count == 0;
}

bool kbn_sees_metric(const kbn_grant *grant, const char *name) {
    return kbn_sees_all_metrics(grant) || kbn_strings_has(&grant->metrics, name);
}

bool kbn_sees_derived(const kbn_grant *grant, kbn_reads reads) {
    if (kbn_sees_all_metrics(grant))
        return true;
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        if (reads.metrics & KBN_METRIC_BIT(metric) && !kbn_sees_metric(grant, kbn_metrics[metric].name))
            return false;
    for (char name[KBN_MAX_CUSTOM_NAME + 1]; kbn_reads_next_custom(&reads.custom, name);)
        if (*name == '*' || !kbn_sees_metric(grant, name))
            return false;
    return true;
}

bool kbn_may_report(const kbn_grant *grant, const char *broker) {
    return (grant->role == KBN_ADMIN || grant->role == KBN_BROKER_ROLE) && kbn_sees_broker(grant, broker);
}

bool kbn_may_steer(const kbn_grant *grant, const char *broker) {
    return (grant->role == KBN_ADMIN || grant->role == KBN_OPERATOR) && kbn_sees_broker(grant, broker);
}

bool kbn_sees_alert(const kbn_grant *grant, const kbn_alert_facts *alert) {
    return kbn_sees_broker(grant, alert->subject.from) && kbn_sees_derived(grant, alert->reads);
}

const char *kbn_alert_summary_for(const kbn_grant *grant, const kbn_alert_facts *alert) {
    return alert->looks_beyond && !kbn_sees_all_brokers(grant) ? alert->rule : alert->summary;
}

bool kbn_sees_event(const kbn_grant *grant, const kbn_event *event) {
    if (event->kind == KBN_EVENT_ALERT)
        return kbn_sees_alert(grant, &event->alert);
    const char *broker = kbn_event_broker(event);
    if (!broker)
        return grant->role == KBN_ADMIN;
    if (event->kind == KBN_EVENT_PATH)
        return kbn_sees_broker(grant, broker) && kbn_sees_derived(grant, KBN_PATH_READS);
    kbn_reads reads = event->kind == KBN_EVENT_REROUTE ? event->reroute.reads : event->action.reads;
    return kbn_sees_broker(grant, broker) && kbn_sees_derived(grant, reads);
}

const char *kbn_reroute_reason_for(const kbn_grant *grant, const kbn_reroute *reroute) {
    /* A broker may read the whole map anyway. */
    bool may_know = grant->role == KBN_BROKER_ROLE || kbn_sees_broker(grant, reroute->reason_about);
    return may_know ? reroute->reason : reroute->own_reason;
}
