#include "problems.h"

static const char *find_misconfiguration(const kbn_mqtt_session *session, const kbn_mqtt_inbox *inbox,
                                         kbn_error *room) {
    const kbn_mqtt_probes *probes = &session->probes;
    const kbn_mqtt_scan *scan = &session->scan;
    const char *refusal = kbn_mqtt_in_flight_lasting_refusal(&session->in_flight);
    if (kbn_mqtt_session_is_evicted(session) && !kbn_mqtt_inbox_has_rival(inbox))
        return "the broker keeps closing the router's connections, as it does when two share a client "
               "identifier; turn off use_username_as_clientid on the router's listener, or stop the other "
               "client";
    if (kbn_mqtt_session_fears_loop(session) && probes->no_local == KBN_NO_LOCAL_LACKING &&
        !session->is_starting) {
        kbn_fail(room, "deliveries wait: %s", session->loop.text);
        return room->text;
    }
    if (kbn_mqtt_session_fears_loop(session) && (probes->unwritable || probes->unreadable))
        return "deliveries wait, because the router cannot ask its broker of MQTT 3.1.1 whether they would "
               "come "
               "back; add \"topic readwrite " KBN_OWN_TOPICS "#\" to its user in the broker's ACL";
    if (!probes->is_311 && probes->no_local == KBN_NO_LOCAL_LACKING && !session->subscriber.may_renew)
        return "the broker ignores No Local and would send deliveries back, so messages for this site wait "
               "at their origins; use a broker that follows MQTT 5 in this";
    if (*inbox->problem.text)
        return inbox->problem.text;
    if (*session->subscriber.problem.text)
        return session->subscriber.problem.text;
    if (session->broker.version && !session->broker.max_qos)
        return "the broker allows only QoS 0, so messages may be lost; raise its max_qos";
    if (refusal)
        kbn_fail(
            room,
            "the broker has put off every delivery for a while (%.200s); raise its limits for the router",
            refusal);
    else if (scan->lacks_client)
        kbn_fail(room,
                 "the router's client for retained values cannot connect (%.200s); let kbn-retained-%s in",
                 scan->replay->client.failure ? scan->replay->client.failure : "no answer",
                 session->env->site->name);
    else if (probes->unwritable || probes->unreadable || session->marker.unwritable || scan->marker_hidden)
        return "the router cannot use its own topics, so it may not notice when the broker drops messages or "
               "goes back to a save; add \"topic readwrite " KBN_OWN_TOPICS
               "#\" to its user in the broker's ACL";
    else
        return NULL;
    return room->text;
}

kbn_broker_problems kbn_mqtt_find_problems(const kbn_mqtt_session *session, const kbn_mqtt_inbox *inbox,
                                           kbn_error *room) {
    kbn_broker_problems problems = {.down = session->client.failure,
                                    .misconfigured = find_misconfiguration(session, inbox, room)};
    if (kbn_mqtt_inbox_has_rival(inbox))
        problems.duplicate =
            "another router for this site uses the same broker, and the two evict each other; stop one";
    return problems;
}
