#include "inbox.h"

#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "kbn/router/broker/mqtt.h"

#define PREFIX "kbn/in/"
enum { MAX_BRIDGES = 100 };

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

static void on_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    kbn_mqtt_inbox *inbox = context;
    /* The states are retained, so those of the bridges that are still there come again. */
    kbn_strings_free(&inbox->bridges);
    report_bridges(inbox);
    kbn_mqtt_subscribe(inbox->client.mqtt, (kbn_mqtt_subscription){.filter = PREFIX "+", .no_replay = true});
    kbn_mqtt_subscribe(inbox->client.mqtt, (kbn_mqtt_subscription){.filter = KBN_BRIDGE_STATES});
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    kbn_mqtt_inbox *inbox = context;
    const kbn_broker_events *events = &inbox->env->events;
    if (kbn_text_starts_with(message->topic, PREFIX))
        events->inbox(events->context, message->topic,
                      kbn_cursor_over(message->payload, message->payload_size));
    else if (kbn_topic_matches(KBN_BRIDGE_STATES, message->topic))
        take_bridge_state(inbox, message);
}

void kbn_mqtt_inbox_configure(kbn_mqtt_inbox *inbox) {
    kbn_mqtt_env_connect(inbox->env, &inbox->client, "inbox", 0,
                         (kbn_mqtt_hooks){.up = on_up, .message = on_message, .context = inbox});
}

bool kbn_mqtt_inbox_post(kbn_mqtt_inbox *inbox, const char *topic, kbn_cursor payload) {
    kbn_message message = {
        .topic = topic, .payload = payload.at, .payload_size = kbn_cursor_left(payload), .qos = 0};
    return inbox->client.mqtt && kbn_mqtt_publish(inbox->client.mqtt, &message, NULL, NULL);
}

void kbn_mqtt_inbox_close(kbn_mqtt_inbox *inbox) {
    kbn_logged_mqtt_close(&inbox->client);
    kbn_strings_free(&inbox->bridges);
}
