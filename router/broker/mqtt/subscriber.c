#include "subscriber.h"

#include "kbn/base/log.h"

/* A subscription identifier is a hash of the filter, and its lowest bit marks a replay. */
enum { REPLAY_BIT = 1, FILTER_HASHES = 1 << 26, MAX_COPIES = 64 };

static bool is_watching(const kbn_mqtt_env *env) {
    return env->mesh->router.watch_only;
}

/* A replay looks just like a new retained message. So a filter is first subscribed with an identifier that
 * marks replays, and at once again with its own. Returns the packet identifier. */
static int subscribe(const kbn_mqtt_env *env, kbn_mqtt *mqtt, const char *filter, bool replay) {
    uint32_t identifier = (uint32_t)(1 + kbn_hash_text(0, filter) % FILTER_HASHES) << 1;
    return kbn_mqtt_subscribe(mqtt,
                              (kbn_mqtt_subscription){.filter = filter,
                                                      .qos = is_watching(env) ? 0 : 2,
                                                      .identifier = identifier | (replay ? REPLAY_BIT : 0U),
                                                      .no_local = true,
                                                      .retain_as_published = true,
                                                      .no_replay = !replay});
}

static void confirm(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env, const kbn_strings *filters) {
    kbn_strings_set(&subscriber->confirmed, filters);
    subscriber->identifiers.count = 0;
    env->events.subscribed(env->events.context, filters);
}

static void finish_round(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env) {
    size_t count = subscriber->requested.count;
    subscriber->last_packet_id = 0;
    /* A router that only watches has a clean session of its own, of which nothing must be remembered. */
    if (!is_watching(env))
        confirm(subscriber, env, &subscriber->requested);
    kbn_log_info("subscribed to %zu filter%s for other sites", count, count == 1 ? "" : "s");
}

static void unsubscribe_unwanted(kbn_mqtt_subscriber *subscriber, kbn_mqtt *mqtt,
                                 const kbn_strings *filters) {
    KBN_EACH (filter, *filters)
        if (!kbn_strings_has(&subscriber->wanted, *filter))
            subscriber->last_packet_id = kbn_mqtt_unsubscribe(mqtt, *filter);
}

void kbn_mqtt_subscriber_sync(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env, kbn_mqtt *mqtt,
                              bool replay_all) {
    subscriber->wanted_changed = subscriber->refused = false;
    subscriber->last_packet_id = 0;
    /* New filters come before the old ones go, so that no message is missed. */
    KBN_EACH (filter, subscriber->wanted) {
        if (!is_watching(env) && (replay_all || !kbn_strings_has(&subscriber->confirmed, *filter)))
            subscribe(env, mqtt, *filter, true);
        subscriber->last_packet_id = subscribe(env, mqtt, *filter, false);
    }
    unsubscribe_unwanted(subscriber, mqtt, &subscriber->confirmed);
    unsubscribe_unwanted(subscriber, mqtt, &subscriber->requested);
    kbn_strings_set(&subscriber->requested, &subscriber->wanted);
    if (!subscriber->last_packet_id)
        finish_round(subscriber, env);
}

void kbn_mqtt_subscriber_answered(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env, int packet_id,
                                  const char *refusal) {
    if (refusal && !subscriber->refused) {
        subscriber->refused = true;
        env->events.error(env->events.context,
                          "the broker refuses a subscription; let the router read what other sites want");
    }
    if (packet_id == subscriber->last_packet_id && !subscriber->refused)
        finish_round(subscriber, env);
}

void kbn_mqtt_subscriber_session_lost(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env) {
    if (!subscriber->confirmed.count)
        return;
    kbn_log_warning("the broker has lost the router's session, and with it what was published meanwhile");
    confirm(subscriber, env, &(kbn_strings){0});
}

void kbn_mqtt_subscriber_request_replay(kbn_mqtt_subscriber *subscriber, const kbn_mqtt_env *env,
                                        kbn_mqtt *mqtt, const char *topic) {
    subscribe(env, mqtt, topic, true);
    if (kbn_strings_has(&subscriber->requested, topic))
        subscribe(env, mqtt, topic, false);
    else
        kbn_mqtt_unsubscribe(mqtt, topic);
}

/* While the filters change, old and new ones overlap, and the broker sends a copy for each in a row. */
static bool is_second_copy(kbn_mqtt_subscriber *subscriber, const kbn_message *message, uint32_t identifier) {
    uint64_t fingerprint = kbn_message_fingerprint(message);
    bool is_copy = fingerprint == subscriber->fingerprint && subscriber->identifiers.count &&
                   subscriber->identifiers.count < MAX_COPIES;
    KBN_EACH (seen, subscriber->identifiers)
        is_copy &= *seen != identifier;
    if (!is_copy)
        subscriber->identifiers.count = 0;
    subscriber->fingerprint = fingerprint;
    KBN_APPEND(subscriber->identifiers, identifier);
    return is_copy;
}

kbn_mqtt_message_kind kbn_mqtt_subscriber_classify(kbn_mqtt_subscriber *subscriber,
                                                   const kbn_message *message, uint32_t identifier) {
    if (message->retain && identifier & REPLAY_BIT)
        return KBN_MQTT_REPLAY;
    return is_second_copy(subscriber, message, identifier >> 1) ? KBN_MQTT_SECOND_COPY : KBN_MQTT_LIVE;
}

void kbn_mqtt_subscriber_free(kbn_mqtt_subscriber *subscriber) {
    kbn_strings_free(&subscriber->wanted);
    kbn_strings_free(&subscriber->requested);
    kbn_strings_free(&subscriber->confirmed);
    free(subscriber->identifiers.items);
}
