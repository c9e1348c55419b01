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
    MAX_SILENT_HANGUPS = 5, /* In MQTT 3.1.1, an outage looks the same. */
};
#define RELAYED " relayed"

/* RabbitMQ hangs up over a topic that is not allowed, where others refuse the message. */
static bool is_given_up(const kbn_mqtt_probes *probes) {
    return probes->hangups >= (probes->is_311 ? MAX_SILENT_HANGUPS : MAX_HANGUPS);
}

static void begin_test(kbn_mqtt_probes *probes, kbn_mqtt *mqtt) {
    probes->needs_echo = !probes->is_311;
    probes->unreadable = probes->keeps_retain_flag = false;
    probes->no_local = KBN_NO_LOCAL_UNKNOWN;
    probes->deciding_probe = 0;
    kbn_mqtt_subscription subscriptions[] = {
        {.filter = probes->env->probe_topic, .qos = 1, .no_replay = true},
        {.filter = probes->env->echo_topic, .no_local = true, .no_replay = true}};
    if (probes->is_311)
        kbn_mqtt_subscribe(mqtt, (kbn_mqtt_subscription){.filter = probes->env->echo_topic, .qos = 1});
    else
        kbn_mqtt_subscribe_all(mqtt, subscriptions, KBN_COUNT(subscriptions));
}

void kbn_mqtt_probes_begin(kbn_mqtt_probes *probes, kbn_mqtt *mqtt, const kbn_mqtt_connack *broker,
                           bool resumed) {
    probes->first = kbn_mqtt_probes_request(probes);
    probes->packet_id = probes->misses = 0;
    probes->is_311 = broker->version == KBN_MQTT_311;
    probes->as_bridge = broker->as_bridge;
    probes->relayed = probes->sent;
    probes->has_stamp = false;
    if (!resumed && !is_given_up(probes))
        begin_test(probes, mqtt);
}

void kbn_mqtt_probes_renew(kbn_mqtt_probes *probes, kbn_mqtt *mqtt) {
    if (is_given_up(probes))
        return;
    probes->first = kbn_mqtt_probes_request(probes);
    kbn_mqtt_unsubscribe(mqtt, probes->env->echo_topic);
    begin_test(probes, mqtt);
}

void kbn_mqtt_probes_free(kbn_mqtt_probes *probes) {
    free(probes->stamp_topic);
}

void kbn_mqtt_probes_note_hangup(kbn_mqtt_probes *probes) {
    probes->hangups += probes->answered < probes->first && (!probes->is_311 || probes->packet_id);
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
    return probes->answered >= probes->first && (probes->is_311 || probes->no_local != KBN_NO_LOCAL_LACKING);
}

static void publish(kbn_mqtt *mqtt, const char *topic, const char *text, int qos, int *packet_id) {
    kbn_message message = {.topic = topic, .payload = text, .payload_size = strlen(text), .qos = qos};
    kbn_mqtt_publish(mqtt, &message, packet_id, NULL);
}

static const char *probe_topic(const kbn_mqtt_probes *probes) {
    return probes->is_311 ? probes->env->echo_topic : probes->env->probe_topic;
}

static void send_stamp(const kbn_mqtt_probes *probes, kbn_mqtt *mqtt) {
    if (probes->is_311 && probes->stamp_topic && probes->returned < probes->first)
        publish(mqtt, probes->stamp_topic, "", 0, NULL);
}

static void relay(kbn_mqtt_probes *probes) {
    if (!probes->is_311 || probes->relayed >= probes->answered || probes->returned >= probes->answered ||
        probes->unwritable || !kbn_logged_mqtt_is_up(probes->relay))
        return;
    probes->relayed = probes->answered;
    send_stamp(probes, probes->relay->mqtt);
    KBN_AUTO_FREE char *text = kbn_format("%s %" PRIu64 RELAYED, probes->env->run, probes->relayed);
    kbn_message message = {.topic = probe_topic(probes),
                           .payload = text,
                           .payload_size = strlen(text),
                           .qos = 1,
                           .retain = probes->as_bridge && probes->no_local == KBN_NO_LOCAL_UNKNOWN};
    kbn_mqtt_publish(probes->relay->mqtt, &message, NULL, NULL);
}

void kbn_mqtt_probes_send(kbn_mqtt_probes *probes, kbn_mqtt *mqtt) {
    relay(probes);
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
    send_stamp(probes, mqtt);
    KBN_AUTO_FREE char *text = kbn_format("%s %" PRIu64, probes->env->run, probes->sent);
    publish(mqtt, probe_topic(probes), text, 1, &probes->packet_id);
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

/* A full queue may have dropped a probe and taken its relay. The next probe finds room, so it takes two. */
static void take_relayed(kbn_mqtt_probes *probes, uint64_t number, bool retain) {
    if (probes->no_local != KBN_NO_LOCAL_UNKNOWN)
        return;
    if (!probes->deciding_probe) {
        probes->deciding_probe = kbn_mqtt_probes_request(probes);
    } else if (number >= probes->deciding_probe) {
        /* Without the bridge bit, only subscriptions that an earlier connection has made can have No Local.
         */
        probes->no_local = probes->as_bridge ? KBN_NO_LOCAL_HOLDS : KBN_NO_LOCAL_LACKING;
        probes->keeps_retain_flag = retain;
    }
}

static void take_probe(kbn_mqtt_probes *probes, const kbn_message *message) {
    KBN_AUTO_FREE char *text = kbn_strndup(message->payload, message->payload_size);
    char *suffix = strstr(text, RELAYED);
    if (suffix)
        *suffix = '\0';
    size_t length = strlen(probes->env->run);
    int64_t number;
    if (!kbn_text_starts_with(text, probes->env->run) || text[length] != ' ' ||
        !kbn_parse_integer(text + length + 1, 1, (int64_t)probes->sent, &number, NULL))
        return;
    probes->returned = KBN_MAX(probes->returned, (uint64_t)number);
    probes->answered = KBN_MAX(probes->answered, probes->returned);
    probes->unreadable = false;
    if ((uint64_t)number < probes->first)
        return;
    if (suffix)
        take_relayed(probes, (uint64_t)number, message->retain);
    else if (probes->is_311)
        probes->no_local = KBN_NO_LOCAL_LACKING;
    else if (probes->no_local == KBN_NO_LOCAL_UNKNOWN)
        probes->no_local = KBN_NO_LOCAL_HOLDS;
}

bool kbn_mqtt_probes_take_message(kbn_mqtt_probes *probes, const kbn_message *message) {
    const kbn_mqtt_env *env = probes->env;
    if (!kbn_text_starts_with(message->topic, KBN_OWN_TOPICS))
        return false;
    probes->has_stamp |= kbn_text_equal(message->topic, probes->stamp_topic);
    if (strcmp(message->topic, probe_topic(probes)) == 0)
        take_probe(probes, message);
    else if (strcmp(message->topic, env->echo_topic) == 0 && kbn_mqtt_payload_is(message, env->run))
        probes->no_local = KBN_NO_LOCAL_LACKING;
    return true;
}
