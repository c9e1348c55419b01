#include "subscriber.h"

#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "stamp.h"

enum { FILTER_HASHES = 1 << 26, MAX_COPIES = 256, ANSWER_MS = 5000, RETRY_MS = 5000 };

/* ---- Rounds ---- */

static void confirm(kbn_mqtt_subscriber *subscriber, const kbn_strings *filters, bool is_current) {
    kbn_strings_set(&subscriber->confirmed, filters);
    subscriber->env->events.subscribed(subscriber->env->events.context, filters, is_current);
}

void kbn_mqtt_subscriber_begin(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_connack *broker,
                               bool session_lost, bool resumed) {
    const kbn_broker_events *events = &subscriber->env->events;
    const kbn_strings *confirmed = &subscriber->confirmed;
    /* A broker that has gone back to a save has the subscriptions of that time. */
    subscriber->needs_sync |= !resumed || subscriber->last_packet_id;
    /* A long replay leaves a gap, and so a new connection. To subscribe again there would never end. */
    subscriber->awaits_fence &= resumed && !subscriber->last_packet_id;
    subscriber->last_packet_id = 0;
    subscriber->identifiers.count = 0;
    subscriber->may_renew |= !confirmed->count || !kbn_mqtt_stamp_fits(confirmed, broker);
    subscriber->may_renew &= broker->session_present;
    if (confirmed->count && session_lost)
        events->missed(events->context,
                       "the broker has lost the router's session, and with it any message that was published "
                       "until the router was back; turn on the broker's persistence");
    if (confirmed->count && (session_lost || kbn_mqtt_env_is_watching(subscriber->env)))
        confirm(subscriber, &(kbn_strings){0}, false);
    if (resumed)
        return;
    kbn_strings_set(&subscriber->present, confirmed);
    subscriber->doubts_present = true;
    kbn_string_set(&subscriber->probes->stamp_topic, kbn_mqtt_stamp_find(confirmed));
}

bool kbn_mqtt_subscriber_only_replays(const kbn_mqtt_subscriber *subscriber) {
    return subscriber->replaying.count && !subscriber->confirmed.count;
}

static void finish_round(kbn_mqtt_subscriber *subscriber) {
    size_t count = subscriber->subscribe_ids.count;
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

static void remove_old_filters(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt) {
    unsubscribe_others(subscriber, mqtt, &subscriber->confirmed, &subscriber->requested);
    unsubscribe_others(subscriber, mqtt, &subscriber->former, &subscriber->requested);
    kbn_strings_free(&subscriber->former);
    if (!subscriber->last_packet_id)
        finish_round(subscriber);
}

static bool any_overlap(const kbn_strings *filters) {
    for (size_t i = 0; i < filters->count; i++)
        for (size_t k = 0; k < i; k++)
            if (kbn_topic_filters_overlap(filters->items[i], filters->items[k]))
                return true;
    return false;
}

/* Mosquitto keeps the options with which a subscription was first made. */
static bool must_renew(const kbn_mqtt_subscriber *subscriber, const kbn_mqtt_connack *broker) {
    return subscriber->may_renew && subscriber->probes->no_local == KBN_NO_LOCAL_LACKING &&
           (broker->version == KBN_MQTT_5 || broker->as_bridge);
}

static void begin_round(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt, const kbn_mqtt_connack *broker) {
    KBN_AUTO(kbn_strings_free) kbn_strings wanted = {0};
    /* Without identifiers, a second copy looks like a second message, so overlapping filters are merged. */
    KBN_EACH (filter, subscriber->interest) {
        const char *refused = strpbrk(*filter, subscriber->trials->refused_characters);
        if (refused)
            kbn_log_warning("own broker: it allows no \"%c\" in a topic, so no topic can match %.80s",
                            *refused, *filter);
        else if (broker->identifiers_available)
            kbn_strings_add(&wanted, *filter);
        else
            kbn_topic_cover_add(&wanted, *filter);
    }
    bool is_311 = broker->version == KBN_MQTT_311, renews = must_renew(subscriber, broker);
    if (renews || (subscriber->doubts_present && !subscriber->probes->has_stamp))
        kbn_strings_free(&subscriber->present);
    subscriber->doubts_present = subscriber->needs_sync = subscriber->refused = false;
    subscriber->last_packet_id = 0;
    subscriber->subscribe_ids.count = 0;
    subscriber->flaw = (kbn_error){0};
    subscriber->qos = kbn_mqtt_env_is_watching(subscriber->env) ? 0 : broker->max_qos;
    subscriber->overdue_ms = subscriber->env->now_ms + ANSWER_MS;
    subscriber->retry_ms = subscriber->env->now_ms + RETRY_MS;
    subscriber->overlap = any_overlap(&wanted);
    /* New filters come before the old ones go, so that no message is missed. */
    KBN_EACH (filter, wanted) {
        if (is_311 && kbn_strings_has(&subscriber->present, *filter)) {
            KBN_APPEND(subscriber->subscribe_ids, 0);
            continue;
        }
        if (renews)
            kbn_mqtt_unsubscribe(mqtt, *filter);
        if (is_311 && !kbn_strings_has(&subscriber->replaying, *filter))
            kbn_strings_add(&subscriber->replaying, *filter);
        subscribe(subscriber, mqtt, *filter);
    }
    /* The echo's subscription must never promise more than the others keep. */
    if (renews || (subscriber->may_renew && is_311 && !broker->as_bridge)) {
        subscriber->may_renew = false;
        kbn_mqtt_probes_renew(subscriber->probes, mqtt);
    }
    if (renews && subscriber->confirmed.count)
        kbn_log_warning("own broker: its version has changed, so the subscriptions are made anew; a message "
                        "that is published in this moment may be missed");
    KBN_EACH (filter, subscriber->requested)
        if (!kbn_strings_has(&subscriber->former, *filter))
            kbn_strings_add(&subscriber->former, *filter);
    kbn_strings_set(&subscriber->requested, &wanted);
    subscriber->awaits_fence = is_311;
    subscriber->fence = 0;
    if (!is_311)
        remove_old_filters(subscriber, mqtt);
}

/* Ends a round of MQTT 3.1.1, once its replays are over. */
static void pass_fence(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt, const kbn_mqtt_connack *broker) {
    bool is_watching = kbn_mqtt_env_is_watching(subscriber->env);
    if (subscriber->replaying.count && !is_watching) {
        if (!subscriber->fence)
            subscriber->fence = kbn_mqtt_probes_request(subscriber->probes);
        if (!kbn_mqtt_probes_has_returned(subscriber->probes, subscriber->fence))
            return;
    }
    KBN_AUTO(kbn_strings_free) kbn_strings present = {0};
    KBN_EACH (filter, subscriber->requested)
        if (kbn_strings_has(&subscriber->present, *filter) ||
            kbn_strings_has(&subscriber->replaying, *filter))
            kbn_strings_add(&present, *filter);
    kbn_strings_set(&subscriber->present, &present);
    kbn_strings_free(&subscriber->replaying);
    subscriber->awaits_fence = false;
    subscriber->overdue_ms = subscriber->env->now_ms + ANSWER_MS;
    if (present.count && !is_watching) {
        KBN_AUTO_FREE char *stamp = kbn_mqtt_stamp_topic(subscriber->env, broker->as_bridge, &present);
        kbn_strings_add(&subscriber->requested, stamp);
        subscriber->last_packet_id = kbn_mqtt_subscribe(mqtt, (kbn_mqtt_subscription){.filter = stamp});
    }
    remove_old_filters(subscriber, mqtt);
}

static bool may_begin_round(const kbn_mqtt_subscriber *subscriber, const kbn_mqtt_connack *broker) {
    if (broker->version == KBN_MQTT_5)
        return true;
    const kbn_mqtt_probes *probes = subscriber->probes;
    /* The stamp comes back before the first probe. */
    return !subscriber->last_packet_id && !subscriber->awaits_fence &&
           (kbn_mqtt_env_is_watching(subscriber->env) || kbn_mqtt_probes_has_returned(probes, probes->first));
}

void kbn_mqtt_subscriber_sync(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt,
                              const kbn_mqtt_connack *broker) {
    kbn_mqtt_env *env = subscriber->env;
    bool must_retry = !subscriber->last_packet_id && *subscriber->problem.text && subscriber->refused;
    subscriber->may_renew &= subscriber->probes->no_local != KBN_NO_LOCAL_HOLDS;
    subscriber->needs_sync |= must_renew(subscriber, broker);
    if (may_begin_round(subscriber, broker) &&
        (subscriber->needs_sync || (must_retry && kbn_mqtt_env_is_due(env, subscriber->retry_ms))))
        begin_round(subscriber, mqtt, broker);
    if (subscriber->awaits_fence && !subscriber->last_packet_id)
        pass_fence(subscriber, mqtt, broker);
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
            kbn_strings_remove(&subscriber->replaying, filter);
        if (answer->reason && subscriber->probes->is_311)
            kbn_fail(
                &subscriber->flaw,
                "the broker refuses a subscription to %.80s, and MQTT 3.1.1 gives no cause; let the router "
                "read what other sites want, and at nats-server lower max_ack_pending for more filters",
                filter);
        else if (answer->reason)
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
    if (answer->packet_id != subscriber->last_packet_id)
        return;
    subscriber->last_packet_id = 0;
    if (!subscriber->awaits_fence)
        finish_round(subscriber);
}

void kbn_mqtt_subscriber_free(kbn_mqtt_subscriber *subscriber) {
    kbn_strings_free(&subscriber->interest);
    kbn_strings_free(&subscriber->requested);
    kbn_strings_free(&subscriber->former);
    kbn_strings_free(&subscriber->confirmed);
    kbn_strings_free(&subscriber->present);
    kbn_strings_free(&subscriber->replaying);
    free(subscriber->subscribe_ids.items);
    free(subscriber->identifiers.items);
}

/* ---- Replays and second copies ---- */

static bool any_matches(const kbn_strings *filters, const char *topic) {
    KBN_EACH (filter, *filters)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}

/* A replay can outlast the router that has asked for it, and then its filter was never confirmed. */
bool kbn_mqtt_subscriber_is_replay(const kbn_mqtt_subscriber *subscriber, const kbn_message *message) {
    return message->retain && (kbn_mqtt_env_is_watching(subscriber->env) ||
                               any_matches(&subscriber->replaying, message->topic) ||
                               !any_matches(&subscriber->present, message->topic));
}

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
