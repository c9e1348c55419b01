#include "probes.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/base/units.h"

enum {
    RESEND_MS = 500,
    MAX_MISSES = 4,
    BUSY_ARRIVALS = 500, /* A probe may well be behind so many messages. */
    MAX_HANGUPS = 2,
};

/* RabbitMQ hangs up over a topic that is not allowed, where others refuse the message. */
static bool is_given_up(const kbn_mqtt_probes *probes) {
    return probes->hangups >= MAX_HANGUPS;
}

void kbn_mqtt_probes_begin(kbn_mqtt_probes *probes, kbn_mqtt *mqtt, bool resumed) {
    probes->first = kbn_mqtt_probes_request(probes);
    probes->packet_id = probes->misses = 0;
    if (resumed || is_given_up(probes))
        return;
    probes->needs_echo = true;
    probes->unreadable = probes->ignores_no_local = false;
    kbn_mqtt_subscription subscriptions[] = {
        {.filter = probes->env->probe_topic, .qos = 1, .no_replay = true},
        {.filter = probes->env->echo_topic, .no_local = true, .no_replay = true}};
    kbn_mqtt_subscribe_all(mqtt, subscriptions, KBN_COUNT(subscriptions));
}

void kbn_mqtt_probes_note_hangup(kbn_mqtt_probes *probes) {
    probes->hangups += probes->answered < probes->first;
}

uint64_t kbn_mqtt_probes_request(kbn_mqtt_probes *probes) {
    return probes->requested = probes->sent + 1;
}

bool kbn_mqtt_probes_is_answered(const kbn_mqtt_probes *probes, uint64_t number) {
    return probes->answered >= number;
}

bool kbn_mqtt_probes_has_returned(const kbn_mqtt_probes *probes, uint64_t number) {
    /* A broker's answer has waited behind the same messages, so it is the next best thing. */
    bool cannot_return = probes->unwritable || probes->unreadable;
    return (cannot_return ? probes->answered : probes->returned) >= number;
}

bool kbn_mqtt_probes_allow_deliveries(const kbn_mqtt_probes *probes) {
    return probes->answered >= probes->first && !probes->ignores_no_local;
}

static void publish(kbn_mqtt *mqtt, const char *topic, const char *text, int qos, int *packet_id) {
    kbn_message message = {.topic = topic, .payload = text, .payload_size = strlen(text), .qos = qos};
    kbn_mqtt_publish(mqtt, &message, packet_id, NULL);
}

void kbn_mqtt_probes_send(kbn_mqtt_probes *probes, kbn_mqtt *mqtt) {
    if (probes->sent == probes->requested || !kbn_mqtt_has_quota(mqtt))
        return;
    probes->sent++;
    probes->resend_ms = 0;
    if (is_given_up(probes)) {
        probes->unwritable = true;
        probes->answered = probes->sent;
        return;
    }
    if (probes->needs_echo)
        publish(mqtt, probes->env->echo_topic, probes->env->run, 0, NULL);
    probes->needs_echo = false;
    KBN_AUTO_FREE char *text = kbn_format("%s %" PRIu64, probes->env->run, probes->sent);
    publish(mqtt, probes->env->probe_topic, text, 1, &probes->packet_id);
}

void kbn_mqtt_probes_review(kbn_mqtt_probes *probes, uint64_t arrivals, bool can_return) {
    bool is_answered = probes->answered == probes->sent;
    if (probes->sent < probes->requested ||
        (can_return ? kbn_mqtt_probes_has_returned(probes, probes->sent) : is_answered))
        return;
    if (!probes->resend_ms) {
        probes->resend_ms = probes->env->now_ms + RESEND_MS;
        probes->arrivals_at_send = arrivals;
    }
    if (!kbn_mqtt_env_is_due(probes->env, probes->resend_ms))
        return;
    /* Mosquitto's ACL lets a client subscribe to anything, and then withholds the messages. */
    if (is_answered && probes->returned < probes->first &&
        arrivals - probes->arrivals_at_send < BUSY_ARRIVALS)
        probes->unreadable = ++probes->misses >= MAX_MISSES;
    kbn_mqtt_probes_request(probes);
}

bool kbn_mqtt_probes_take_answer(kbn_mqtt_probes *probes, const kbn_mqtt_answer *answer) {
    if (answer->packet_id != probes->packet_id)
        return false;
    probes->packet_id = 0;
    probes->answered = probes->sent;
    probes->unwritable = answer->verdict == KBN_MQTT_REFUSED;
    probes->hangups = 0;
    return true;
}

bool kbn_mqtt_probes_take_message(kbn_mqtt_probes *probes, const kbn_message *message) {
    const kbn_mqtt_env *env = probes->env;
    if (!kbn_text_starts_with(message->topic, KBN_OWN_TOPICS))
        return false;
    if (strcmp(message->topic, env->echo_topic) == 0)
        probes->ignores_no_local |= kbn_mqtt_payload_is(message, env->run);
    if (strcmp(message->topic, env->probe_topic) != 0)
        return true;
    KBN_AUTO_FREE char *text = kbn_strndup(message->payload, message->payload_size);
    size_t length = strlen(env->run);
    int64_t number;
    if (kbn_text_starts_with(text, env->run) && text[length] == ' ' &&
        kbn_parse_integer(text + length + 1, 1, (int64_t)probes->sent, &number, NULL)) {
        probes->returned = KBN_MAX(probes->returned, (uint64_t)number);
        probes->answered = KBN_MAX(probes->answered, probes->returned);
        probes->unreadable = false;
    }
    return true;
}
