/* Says what each ability of this site's broker means for its router. */
#include "doctor.h"
#include "doctor_trials.h"
#include "kbn/base/units.h"
#include "kbn/model/flow.h"

static void judge_version(const kbnctl_abilities *broker, xmlNode *findings) {
    if (broker->connack.version != KBN_MQTT_5)
        kbnctl_add_finding(
            findings, KBNCTL_WARNING, "version",
            "the broker speaks only MQTT 3.1.1, so messages arrive here without their properties, "
            "and what its ACL or size limit refuses may be lost unseen; upgrade it if that matters");
    if (!broker->connack.wildcards_available)
        kbnctl_add_finding(
            findings, KBNCTL_PROBLEM, "wildcards",
            "the broker allows no wildcards, so the router cannot read kbn/in/+; turn them on");
}

static void judge_clients(const kbnctl_abilities *broker, xmlNode *findings) {
    if (broker->evicts == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "clients",
                           "clients with one login throw each other out, and the router needs several; turn "
                           "use_username_as_clientid off, or give the router a listener without it");
    else if (broker->evicts == KBNCTL_NO)
        kbnctl_add_finding(findings, KBNCTL_OK, "clients", "several clients can share the router's login");
}

static void judge_session(const kbnctl_abilities *broker, xmlNode *findings) {
    uint32_t expiry_s = broker->connack.session_expiry_s;
    if (!expiry_s || broker->keeps_session == KBNCTL_NO)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "session",
                           "the broker keeps no session, so what is published while the router is away is "
                           "lost; allow persistent sessions");
    else if (expiry_s < KBNCTL_SESSION_EXPIRY_S)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "session",
                           "the broker keeps the router's session for only %s, and a longer absence loses "
                           "messages; raise its limit on session expiry to %s",
                           kbn_duration_format(expiry_s * INT64_C(1000)).text,
                           kbn_duration_format(KBNCTL_SESSION_EXPIRY_S * INT64_C(1000)).text);
    else if (broker->keeps_session == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_OK, "session",
                           "the broker keeps the router's session while it is away");
}

static void judge_qos(const kbnctl_abilities *broker, xmlNode *findings) {
    int qos = broker->connack.max_qos;
    if (broker->granted_qos >= 0)
        qos = KBN_MIN(qos, broker->granted_qos);
    if (qos == 0)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "qos",
                           "the broker grants only QoS 0, so messages are lost while the router is away or "
                           "busy; raise its max_qos");
    else if (qos == 1)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "qos",
                           "the broker grants only QoS 1, so a message of QoS 2 can come twice; raise its "
                           "max_qos if that matters");
    else if (broker->granted_qos == 2)
        kbnctl_add_finding(findings, KBNCTL_OK, "qos", "the broker grants QoS 2");
}

static void judge_subscriptions(const kbnctl_abilities *broker, xmlNode *findings) {
    if (broker->connack.version != KBN_MQTT_5)
        return;
    if (broker->honours_no_local == KBNCTL_NO)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "no-local",
                           "the broker ignores No Local and would hand the router its own deliveries, so the "
                           "router delivers nothing; upgrade it");
    else if (broker->honours_no_local == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_OK, "no-local",
                           "the broker keeps the router's own deliveries from it");
    if (!broker->connack.identifiers_available || broker->sends_identifiers == KBNCTL_NO)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "identifiers",
                           "the broker has no subscription identifiers, so the router widens filters that "
                           "overlap, and may be sent topics that no site wants; turn them on if it can");
    else if (broker->sends_identifiers == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_OK, "identifiers",
                           "the broker says which subscription a message is for");
}

static void judge_loops(const kbnctl_abilities *broker, const kbn_router_config *config, xmlNode *findings) {
    kbn_error loop;
    if (broker->connack.version == KBN_MQTT_5 || broker->honours_no_local == KBNCTL_UNTRIED)
        return;
    if (broker->honours_no_local == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_OK, "no-local",
                           "the broker takes the router for a bridge, and keeps its own deliveries from it");
    else if (kbn_flows_check_loops(config->mesh, config->broker, &loop))
        kbnctl_add_finding(findings, KBNCTL_OK, "no-local",
                           "the broker sends the router its own deliveries, but no flow would loop here");
    else
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "no-local",
                           "the broker sends the router its own deliveries, so the router will not start: %s",
                           loop.text);
}

static void judge_retained(const kbnctl_abilities *broker, xmlNode *findings) {
    if (!broker->connack.retain_available || broker->replays_by_name == KBNCTL_NO)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "retained",
                           "the broker retains nothing, so other sites' values reach only clients that are "
                           "subscribed at the time; turn retain_available on");
    else if (broker->replays_by_name == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "retained",
                           "the broker replays no retained value to a wildcard, so the router misses those "
                           "from before its first start; publish them again once it runs");
    else if (broker->replays_to_wildcard == KBNCTL_YES)
        kbnctl_add_finding(findings, KBNCTL_OK, "retained",
                           "the broker replays retained values to a wildcard");
}

static void judge_size(const kbnctl_abilities *broker, xmlNode *findings) {
    size_t bytes = broker->connack.max_packet_bytes;
    if (bytes < KBN_MAX_MESSAGE_BYTES)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "size",
                           "the broker takes packets of %zu bytes, so larger messages from other sites are "
                           "set aside; raise its max_packet_size if they send any",
                           bytes);
    else if (broker->connack.version == KBN_MQTT_5)
        kbnctl_add_finding(findings, KBNCTL_OK, "size",
                           "the broker announces no limit below the router's 16 MiB");
}

static void judge_trials(const kbnctl_abilities *broker, xmlNode *findings) {
    if (broker->answers_subscribe == KBNCTL_NO)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "trials",
                           "the broker does not answer a SUBSCRIBE at QoS 2, so the router gets no messages; "
                           "see its log, and whether it has QoS 2");
    else if (broker->obstacle)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "trials",
                           "they have ended early (%s), so not all that the broker can do is known; let the "
                           "router's login read and write " KBNCTL_TRIAL_TOPICS "#",
                           broker->obstacle);
}

bool kbnctl_try_broker(const kbn_router_config *config, xmlNode *findings) {
    kbnctl_abilities broker =
        kbnctl_run_trials(&config->broker->urls, kbn_mesh_login(config->mesh, config->broker));
    if (broker.connected) {
        judge_version(&broker, findings);
        judge_clients(&broker, findings);
        judge_session(&broker, findings);
        judge_qos(&broker, findings);
        judge_subscriptions(&broker, findings);
        judge_loops(&broker, config, findings);
        judge_retained(&broker, findings);
        judge_size(&broker, findings);
        judge_trials(&broker, findings);
    }
    free(broker.obstacle);
    return broker.evicts != KBNCTL_YES;
}
