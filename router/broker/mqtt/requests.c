#include "requests.h"

#include <string.h>

#include "kbn/base/text.h"

#define PREFIX "kbn/subscribe/"
enum { SILENCE_MS = 1000, MAX_ASKED_BY_NAME = 500 };
/* Mosquitto drops nothing of a shorter replay, unless its max_queued_messages is set lower. */
enum { LONG_REPLAY = 1000 };

static int subscribe(const kbn_mqtt_requests *requests, const char *filter) {
    return kbn_mqtt_subscribe(
        requests->client.mqtt,
        (kbn_mqtt_subscription){.filter = filter, .qos = 0, .retain_as_published = true});
}

static void stop_waiting(kbn_mqtt_requests *requests) {
    requests->replaying = false;
    requests->last_packet_id = 0;
}

static void ask_for_all(kbn_mqtt_requests *requests) {
    stop_waiting(requests);
    requests->env->events.requests_replaying(requests->env->events.context);
    requests->replayed = 0;
    requests->may_have_ended = requests->has_end = requests->asks_by_name = false;
    /* The marker comes last, and so shows that the replay has not been cut short. */
    kbn_mqtt_subscription filters[] = {{.filter = PREFIX "#", .retain_as_published = true},
                                       {.filter = requests->env->marker_topic}};
    requests->last_packet_id =
        kbn_mqtt_subscribe_all(requests->client.mqtt, filters, requests->avoids_marker ? 1 : 2);
}

static void report_cut_replay(kbn_mqtt_requests *requests) {
    const kbn_broker_events *events = &requests->env->events;
    if (requests->replayed >= LONG_REPLAY)
        events->missed(events->context,
                       "the broker may have cut its replay of the subscriptions short, and those that have "
                       "no status must be published again; raise max_queued_messages in Mosquitto");
    requests->replayed = 0;
}

/* Returns the identifier of the last packet. */
static int ask_by_name(const kbn_mqtt_requests *requests, const char *topic) {
    subscribe(requests, topic);
    return kbn_mqtt_unsubscribe(requests->client.mqtt, topic);
}

static void ask_for_missing(kbn_mqtt_requests *requests) {
    KBN_AUTO(kbn_strings_free) kbn_strings missing = {0};
    stop_waiting(requests);
    if (!requests->has_end)
        report_cut_replay(requests);
    requests->asks_by_name = true;
    requests->env->events.requests_idle(requests->env->events.context, MAX_ASKED_BY_NAME, &missing);
    KBN_EACH (name, missing) {
        KBN_AUTO_FREE char *topic = kbn_format(PREFIX "%s", *name);
        requests->last_packet_id = ask_by_name(requests, topic);
    }
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    ask_for_all(context);
}

/* The session reports the broker's absence, so this client need not. */
static void on_down(void *context, const kbn_error *err) {
    (void)err;
    stop_waiting(context);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_requests *requests = context;
    const kbn_mqtt_env *env = requests->env;
    if (answer->reason && !requests->avoids_marker) {
        requests->avoids_marker = true;
        ask_for_all(requests);
    } else if (answer->reason) {
        stop_waiting(requests);
        if (env->mesh->knowledge.subscribable.count)
            env->events.error(env->events.context,
                              "the broker refuses a subscription; let the router read " PREFIX "#");
    } else if (answer->packet_id == requests->last_packet_id) {
        requests->replaying = requests->heard = true;
    }
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    kbn_mqtt_requests *requests = context;
    const kbn_broker_events *events = &requests->env->events;
    if (!kbn_text_starts_with(message->topic, PREFIX)) {
        requests->has_end |= message->retain;
        kbn_mqtt_unsubscribe(requests->client.mqtt, requests->env->marker_topic);
        return;
    }
    /* MQTT 3.1.1 does not say whether a live message was retained, so only a replay counts. */
    if (!message->retain && kbn_mqtt_is_311(requests->client.mqtt)) {
        if (message->payload_size)
            ask_by_name(requests, message->topic);
        else
            requests->may_have_ended = true;
        return;
    }
    bool was_awaited = events->request(events->context, message->topic + strlen(PREFIX), message);
    requests->heard |= was_awaited;
    requests->replayed += !requests->asks_by_name;
    if (was_awaited && requests->asks_by_name)
        report_cut_replay(requests);
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    const kbn_broker_events *events = &((kbn_mqtt_requests *)context)->env->events;
    if (answer->reason)
        events->error(events->context,
                      "the broker refuses a subscription's status; let the router write kbn/status/#");
}

void kbn_mqtt_requests_configure(kbn_mqtt_requests *requests) {
    kbn_mqtt_hooks hooks = {.up = on_up,
                            .down = on_down,
                            .message = on_message,
                            .published = on_published,
                            .subscribed = on_subscribed,
                            .context = requests};
    if (requests->env->mesh->router.watch_only)
        kbn_mqtt_requests_close(requests);
    else if (kbn_mqtt_env_connect(requests->env, &requests->client, "subscriptions", 0, hooks))
        stop_waiting(requests);
    else if (kbn_mqtt_is_up(requests->client.mqtt))
        ask_for_all(requests); /* A request that was refused may be good after a reload. */
}

void kbn_mqtt_requests_flush(kbn_mqtt_requests *requests) {
    if (!requests->client.mqtt)
        return;
    if (requests->heard)
        requests->silent_ms = requests->env->now_ms + SILENCE_MS;
    requests->heard = false;
    if (requests->replaying && kbn_mqtt_env_is_due(requests->env, requests->silent_ms))
        ask_for_missing(requests);
    if (requests->may_have_ended && !requests->last_packet_id && kbn_mqtt_is_up(requests->client.mqtt))
        ask_for_all(requests);
    kbn_mqtt_flush(requests->client.mqtt);
}

bool kbn_mqtt_requests_publish_status(kbn_mqtt_requests *requests, const char *name, const char *json) {
    KBN_AUTO_FREE char *topic = kbn_format("kbn/status/%s", name);
    kbn_message status = {
        .topic = topic, .payload = json, .payload_size = strlen(json), .qos = 1, .retain = true};
    return requests->client.mqtt && kbn_mqtt_publish(requests->client.mqtt, &status, NULL, NULL);
}

void kbn_mqtt_requests_close(kbn_mqtt_requests *requests) {
    kbn_logged_mqtt_close(&requests->client);
    stop_waiting(requests);
}
