#include "subscriber.h"

#include "kbn/base/log.h"
#include "kbn/model/topic.h"

enum { FILTER_HASHES = 1 << 26, MAX_COPIES = 256, ANSWER_MS = 5000, RETRY_MS = 5000 };

/* ---- Rounds ---- */

static void confirm(kbn_mqtt_subscriber *subscriber, const kbn_strings *filters, bool is_current) {
    kbn_strings_set(&subscriber->confirmed, filters);
    subscriber->env->events.subscribed(subscriber->env->events.context, filters, is_current);
}

void kbn_mqtt_subscriber_begin(kbn_mqtt_subscriber *subscriber, bool session_lost, bool resumed) {
    const kbn_broker_events *events = &subscriber->env->events;
    /* A broker that has gone back to a save has the subscriptions of that time. */
    subscriber->needs_sync |= !resumed || subscriber->last_packet_id;
    subscriber->last_packet_id = 0;
    subscriber->identifiers.count = 0;
    if (!subscriber->confirmed.count || !(session_lost || kbn_mqtt_env_is_watching(subscriber->env)))
        return;
    if (session_lost)
        events->missed(events->context,
                       "the broker has lost the router's session, and with it any message that was published "
                       "until the router was back; turn on the broker's persistence");
    confirm(subscriber, &(kbn_strings){0}, false);
}

static void finish_round(kbn_mqtt_subscriber *subscriber) {
    size_t count = subscriber->requested.count;
    subscriber->last_packet_id = 0;
    subscriber->problem = subscriber->flaw;
    if (subscriber->refused)
        return;
    /* A router that only watches has a clean session of its own, of which nothing must be remembered. */
    if (!kbn_mqtt_env_is_watching(subscriber->env))
        confirm(subscriber, &subscriber->requested, !subscriber->needs_sync);
    kbn_log_info("subscribed to %zu filter%s for other sites", count, count == 1 ? "" : "s");
}

static void subscribe(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt, const char *filter) {
    uint32_t identifier = (uint32_t)(1 + kbn_hash_text(0, filter) % FILTER_HASHES);
    int packet_id = kbn_mqtt_subscribe(mqtt, (kbn_mqtt_subscription){.filter = filter,
                                                                     .qos = subscriber->qos,
                                                                     .identifier = identifier,
                                                                     .no_local = true,
                                                                     .retain_as_published = true,
                                                                     .no_replay = true});
    KBN_APPEND(subscriber->subscribe_ids, packet_id);
    if (packet_id)
        subscriber->last_packet_id = packet_id;
    else
        subscriber->refused = !kbn_fail(
            &subscriber->flaw, "the filter %.80s is over the broker's packet size; shorten it", filter);
}

static void unsubscribe_others(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt, const kbn_strings *filters,
                               const kbn_strings *wanted) {
    KBN_EACH (filter, *filters) {
        int packet_id = kbn_strings_has(wanted, *filter) ? 0 : kbn_mqtt_unsubscribe(mqtt, *filter);
        if (packet_id)
            subscriber->last_packet_id = packet_id;
    }
}

static bool any_overlap(const kbn_strings *filters) {
    for (size_t i = 0; i < filters->count; i++)
        for (size_t k = 0; k < i; k++)
            if (kbn_topic_filters_overlap(filters->items[i], filters->items[k]))
                return true;
    return false;
}

static void begin_round(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt, const kbn_mqtt_connack *broker) {
    KBN_AUTO(kbn_strings_free) kbn_strings wanted = {0};
    /* Without identifiers, a second copy looks like a second message, so overlapping filters are merged. */
    KBN_EACH (filter, subscriber->interest) {
        if (broker->identifiers_available)
            kbn_strings_add(&wanted, *filter);
        else
            kbn_topic_cover_add(&wanted, *filter);
    }
    subscriber->needs_sync = subscriber->refused = false;
    subscriber->last_packet_id = 0;
    subscriber->subscribe_ids.count = 0;
    subscriber->flaw = (kbn_error){0};
    subscriber->qos = kbn_mqtt_env_is_watching(subscriber->env) ? 0 : broker->max_qos;
    subscriber->overdue_ms = subscriber->env->now_ms + ANSWER_MS;
    subscriber->retry_ms = subscriber->env->now_ms + RETRY_MS;
    subscriber->overlap = any_overlap(&wanted);
    /* New filters come before the old ones go, so that no message is missed. */
    KBN_EACH (filter, wanted)
        subscribe(subscriber, mqtt, *filter);
    unsubscribe_others(subscriber, mqtt, &subscriber->confirmed, &wanted);
    unsubscribe_others(subscriber, mqtt, &subscriber->requested, &wanted);
    kbn_strings_set(&subscriber->requested, &wanted);
    if (!subscriber->last_packet_id)
        finish_round(subscriber);
}

void kbn_mqtt_subscriber_sync(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt,
                              const kbn_mqtt_connack *broker) {
    kbn_mqtt_env *env = subscriber->env;
    bool must_retry = !subscriber->last_packet_id && *subscriber->problem.text && subscriber->refused;
    if (subscriber->needs_sync || (must_retry && kbn_mqtt_env_is_due(env, subscriber->retry_ms)))
        begin_round(subscriber, mqtt, broker);
    if (subscriber->last_packet_id && kbn_mqtt_env_is_due(env, subscriber->overdue_ms))
        kbn_fail(&subscriber->problem, "the broker does not answer the router's SUBSCRIBE, so messages for "
                                       "other sites may be missed; check the broker's log and its limits");
}

void kbn_mqtt_subscriber_take_answer(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_answer *answer) {
    if (!subscriber->last_packet_id)
        return;
    for (size_t i = 0; i < subscriber->subscribe_ids.count; i++) {
        const char *filter = subscriber->requested.items[i];
        if (subscriber->subscribe_ids.items[i] != answer->packet_id)
            continue;
        subscriber->refused |= answer->reason != NULL;
        if (answer->reason)
            kbn_fail(
                &subscriber->flaw,
                "the broker refuses a subscription to %.80s (%s); let the router read what other sites want",
                filter, answer->reason);
        else if (answer->granted_qos < subscriber->qos && !subscriber->refused)
            kbn_fail(&subscriber->flaw,
                     "the broker grants only QoS %d for %.80s, so messages may be %s; let the router "
                     "subscribe at QoS %d",
                     answer->granted_qos, filter, answer->granted_qos ? "repeated" : "lost", subscriber->qos);
    }
    if (answer->packet_id == subscriber->last_packet_id)
        finish_round(subscriber);
}

void kbn_mqtt_subscriber_free(kbn_mqtt_subscriber *subscriber) {
    kbn_strings_free(&subscriber->interest);
    kbn_strings_free(&subscriber->requested);
    kbn_strings_free(&subscriber->confirmed);
    free(subscriber->subscribe_ids.items);
    free(subscriber->identifiers.items);
}

/* ---- Second copies ---- */

bool kbn_mqtt_subscriber_is_second_copy(kbn_mqtt_subscriber *subscriber, const kbn_message *message,
                                        const kbn_mqtt_arrival *arrival) {
    uint64_t fingerprint = kbn_message_fingerprint(message);
    bool is_copy = fingerprint == subscriber->fingerprint && arrival->identifier_count &&
                   subscriber->identifiers.count && subscriber->identifiers.count < MAX_COPIES;
    for (size_t i = 0; i < arrival->identifier_count; i++)
        KBN_EACH (seen, subscriber->identifiers)
            is_copy &= *seen != arrival->identifiers[i];
    if (!is_copy)
        subscriber->identifiers.count = 0;
    subscriber->fingerprint = fingerprint;
    for (size_t i = 0; i < arrival->identifier_count; i++)
        KBN_APPEND(subscriber->identifiers, arrival->identifiers[i]);
    return is_copy;
}

bool kbn_mqtt_subscriber_expects_copy(const kbn_mqtt_subscriber *subscriber, const char *topic) {
    if (!subscriber->overlap)
        return false;
    size_t matches = 0;
    KBN_EACH (filter, subscriber->requested)
        matches += kbn_topic_matches(*filter, topic);
    return matches > subscriber->identifiers.count;
}
