#include "inbox.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/mosquitto.h"
#include "kbn/model/topic.h"
#include "kbn/router/broker/mqtt.h"

#define PREFIX "kbn/in/"
enum { MAX_BRIDGES = 100, ANSWER_MS = 5000, RIVAL_SIGHTINGS = 3, RIVAL_MS = 10000 };

typedef struct {
    char *topic, *text;
    bool is_sent; /* on the present connection */
} retained_text;

static void free_retained(void *value) {
    retained_text *retained = value;
    free(retained->topic);
    free(retained->text);
    free(retained);
}

void kbn_mqtt_inbox_retain(kbn_mqtt_inbox *inbox, const char *topic, const char *text) {
    retained_text *retained = kbn_alloc(1, sizeof *retained);
    *retained = (retained_text){.topic = kbn_strdup(topic), .text = kbn_strdup(text)};
    retained_text *former = kbn_table_put_text(&inbox->retained, topic, retained);
    if (former)
        free_retained(former);
    inbox->has_unsent = true;
}

/* Sites' names are part of these topics, and a broker may hang up over a character in one. */
static bool publish(const kbn_mqtt_inbox *inbox, kbn_message message) {
    kbn_mqtt *mqtt = inbox->client.mqtt;
    if (!kbn_mqtt_is_311(mqtt) || !strpbrk(message.topic, KBN_DOUBTFUL_CHARACTERS))
        return kbn_mqtt_publish(mqtt, &message, NULL, NULL);
    KBN_AUTO_FREE char *topic = kbn_topic_escape(message.topic, inbox->trials->refused_characters);
    message.topic = topic;
    return inbox->trials->is_over && kbn_mqtt_publish(mqtt, &message, NULL, NULL);
}

static void send_retained(kbn_mqtt_inbox *inbox) {
    inbox->has_unsent = false;
    KBN_TABLE_EACH (retained_text, retained, inbox->retained) {
        kbn_message message = {.topic = retained->topic,
                               .payload = retained->text,
                               .payload_size = strlen(retained->text),
                               .retain = true};
        if (!retained->is_sent)
            retained->is_sent = publish(inbox, message);
        inbox->has_unsent |= !retained->is_sent;
    }
}

static void report_bridges(const kbn_mqtt_inbox *inbox) {
    inbox->env->events.bridges(inbox->env->events.context, &inbox->bridges);
}

static void take_bridge_state(kbn_mqtt_inbox *inbox, const kbn_message *state) {
    bool connected = state->payload_size && *(const char *)state->payload == '1';
    bool known = kbn_strings_has(&inbox->bridges, state->topic);
    if (connected && !known && inbox->bridges.count < MAX_BRIDGES)
        kbn_strings_add(&inbox->bridges, state->topic);
    else if (!connected && known)
        kbn_strings_remove(&inbox->bridges, state->topic);
    else
        return;
    report_bridges(inbox);
}

/* RabbitMQ reads a dot in a topic as a slash, so such a neighbour's frames come on a topic of more levels. */
static const char *filter_for(const kbn_mesh *mesh) {
    KBN_EACH (broker, mesh->brokers)
        if (strchr(broker->name, '.'))
            return PREFIX "#";
    return PREFIX "+";
}

static void subscribe_to_frames(kbn_mqtt_inbox *inbox) {
    inbox->filter = filter_for(inbox->env->mesh);
    inbox->overdue_ms = 0;
    inbox->packet_id = kbn_mqtt_subscribe(
        inbox->client.mqtt, (kbn_mqtt_subscription){.filter = inbox->filter, .no_replay = true});
}

static void claim_site(kbn_mqtt_inbox *inbox) {
    const kbn_mqtt_env *env = inbox->env;
    kbn_mqtt_subscribe(inbox->client.mqtt, (kbn_mqtt_subscription){.filter = env->owner_topic});
    kbn_message claim = {
        .topic = env->owner_topic, .payload = env->run, .payload_size = strlen(env->run), .retain = true};
    kbn_mqtt_publish(inbox->client.mqtt, &claim, NULL, NULL);
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    kbn_mqtt_inbox *inbox = context;
    /* The states are retained, so those of the bridges that are still there come again. */
    kbn_strings_free(&inbox->bridges);
    report_bridges(inbox);
    subscribe_to_frames(inbox);
    kbn_mqtt_subscribe(inbox->client.mqtt, (kbn_mqtt_subscription){.filter = KBN_BRIDGE_STATES});
    inbox->takes_traces = false;
    KBN_TABLE_EACH (retained_text, retained, inbox->retained)
        retained->is_sent = false;
    inbox->has_unsent = true;
    if (inbox->may_claim && !kbn_mqtt_env_is_watching(inbox->env))
        claim_site(inbox);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_inbox *inbox = context;
    if (answer->packet_id != inbox->packet_id)
        return;
    inbox->packet_id = 0;
    inbox->overdue_ms = 0;
    inbox->problem = (kbn_error){0};
    if (answer->reason)
        kbn_fail(&inbox->problem,
                 "the broker refuses the subscription to %s (%s), so no other site is heard; let the router "
                 "read it",
                 inbox->filter, answer->reason);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    kbn_mqtt_inbox *inbox = context;
    const kbn_broker_events *events = &inbox->env->events;
    /* MQTT 3.1.1 replays retained messages unasked. */
    if (kbn_text_starts_with(message->topic, PREFIX) && !message->retain)
        events->inbox(events->context, message->topic,
                      kbn_cursor_over(message->payload, message->payload_size));
    else if (kbn_topic_matches(KBN_BRIDGE_STATES, message->topic))
        take_bridge_state(inbox, message);
    else if (strcmp(message->topic, inbox->env->trace_topic) == 0 && !message->retain)
        events->trace_requested(events->context, kbn_cursor_over(message->payload, message->payload_size));
    else if (strcmp(message->topic, inbox->env->owner_topic) == 0)
        inbox->saw_other_owner |= !kbn_mqtt_payload_is(message, inbox->env->run);
}

void kbn_mqtt_inbox_configure(kbn_mqtt_inbox *inbox) {
    kbn_mqtt_hooks hooks = {
        .up = on_up, .message = on_message, .subscribed = on_subscribed, .context = inbox};
    kbn_mqtt_env_connect(inbox->env, &inbox->client, "inbox", 0, hooks);
    if (kbn_mqtt_is_up(inbox->client.mqtt) && strcmp(inbox->filter, filter_for(inbox->env->mesh)) != 0) {
        kbn_mqtt_unsubscribe(inbox->client.mqtt, inbox->filter);
        subscribe_to_frames(inbox);
    }
}

static void review_subscription(kbn_mqtt_inbox *inbox) {
    if (!inbox->overdue_ms)
        inbox->overdue_ms = inbox->env->now_ms + ANSWER_MS;
    if (!kbn_mqtt_env_is_due(inbox->env, inbox->overdue_ms))
        return;
    if (inbox->packet_id)
        kbn_fail(&inbox->problem,
                 "the broker does not answer the router's SUBSCRIBE to %s, so no other site is heard; check "
                 "the broker's log and its limits",
                 inbox->filter);
    else
        subscribe_to_frames(inbox);
}

void kbn_mqtt_inbox_flush(kbn_mqtt_inbox *inbox) {
    int64_t now_ms = inbox->env->now_ms;
    if (now_ms - inbox->other_owner_ms > RIVAL_MS)
        inbox->other_owners = 0;
    if (inbox->saw_other_owner) {
        inbox->other_owners++;
        inbox->other_owner_ms = now_ms;
    }
    inbox->saw_other_owner = false;
    if (kbn_mqtt_is_up(inbox->client.mqtt) && (inbox->packet_id || *inbox->problem.text))
        review_subscription(inbox);
    if (kbn_mqtt_is_up(inbox->client.mqtt) && inbox->has_unsent)
        send_retained(inbox);
    if (kbn_mqtt_is_up(inbox->client.mqtt) && inbox->has_own_topics && !inbox->takes_traces)
        inbox->takes_traces =
            kbn_mqtt_subscribe(inbox->client.mqtt,
                               (kbn_mqtt_subscription){.filter = inbox->env->trace_topic, .no_replay = true});
    kbn_mqtt_flush(inbox->client.mqtt);
}

bool kbn_mqtt_inbox_has_rival(const kbn_mqtt_inbox *inbox) {
    return inbox->other_owners >= RIVAL_SIGHTINGS;
}

bool kbn_mqtt_inbox_post(kbn_mqtt_inbox *inbox, const char *topic, kbn_cursor payload) {
    kbn_message message = {
        .topic = topic, .payload = payload.at, .payload_size = kbn_cursor_left(payload), .qos = 0};
    return inbox->client.mqtt && publish(inbox, message);
}

void kbn_mqtt_inbox_close(kbn_mqtt_inbox *inbox) {
    kbn_logged_mqtt_close(&inbox->client);
    kbn_table_clear(&inbox->retained, free_retained);
    kbn_strings_free(&inbox->bridges);
}
