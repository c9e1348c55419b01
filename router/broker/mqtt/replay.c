#include "replay.h"

#include <string.h>

#include "kbn/model/topic.h"
#include "marker.h"

enum {
    SILENCE_MS = 500,
    /* Some brokers replay each filter at its own pace, so the marker need not be the very last. */
    AFTER_MARKER_MS = 30,
    LONE_MARKER_MS = 100,
    SHORT_PASS_BYTES = 64 << 10,
    PACKET_OVERHEAD_BYTES = 8,
};

bool kbn_mqtt_pass_is_short(const kbn_mqtt_pass *pass) {
    return pass->bytes <= SHORT_PASS_BYTES;
}

static void end_pass(kbn_mqtt_replay *replay, bool has_result) {
    replay->phase = KBN_REPLAY_IDLE;
    replay->has_result = has_result && !replay->is_cancelled;
    kbn_strings_free(&replay->filters);
}

/* Sends the filters in as few packets as the broker's size limit allows. Returns the last packet identifier.
 */
static int send_filters(const kbn_mqtt_replay *replay, bool subscribe) {
    const kbn_strings *filters = &replay->filters;
    KBN_AUTO_FREE kbn_mqtt_subscription *all = kbn_alloc(filters->count, sizeof *all);
    for (size_t i = 0; i < filters->count; i++)
        all[i] = (kbn_mqtt_subscription){.filter = filters->items[i], .qos = replay->qos};
    int last_id = 0;
    for (size_t first = 0, count = filters->count; first < filters->count;) {
        count = KBN_MIN(count, filters->count - first);
        kbn_strings some = {.items = filters->items + first, .count = count};
        int packet_id = subscribe ? kbn_mqtt_subscribe_all(replay->client.mqtt, all + first, count)
                                  : kbn_mqtt_unsubscribe_all(replay->client.mqtt, &some);
        if (packet_id)
            last_id = packet_id;
        if (packet_id || count == 1)
            first += count;
        else
            count /= 2;
    }
    return last_id;
}

static void unsubscribe(kbn_mqtt_replay *replay) {
    /* The broker keeps what it could not send at a QoS above 0, until the connection ends. */
    if (replay->qos && (replay->is_cancelled || !kbn_mqtt_pass_is_short(&replay->pass))) {
        end_pass(replay, true);
        kbn_mqtt_take_over(replay->client.mqtt);
        return;
    }
    replay->phase = KBN_REPLAY_UNSUBSCRIBING;
    replay->last_packet_id = send_filters(replay, false);
}

static void on_down(void *context, const kbn_error *err) {
    kbn_mqtt_replay *replay = context;
    kbn_string_set(&replay->client.failure, err->text);
    if (replay->phase != KBN_REPLAY_IDLE)
        end_pass(replay, false);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_replay *replay = context;
    if (answer->packet_id != replay->last_packet_id)
        return;
    replay->heard = true;
    if (replay->phase == KBN_REPLAY_SUBSCRIBING)
        replay->phase = KBN_REPLAY_LISTENING;
    else if (replay->phase == KBN_REPLAY_UNSUBSCRIBING)
        end_pass(replay, true);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    kbn_mqtt_replay *replay = context;
    kbn_mqtt_pass *pass = &replay->pass;
    /* Without Retain As Published, only a replayed value has the flag. */
    if (!message->retain || replay->phase == KBN_REPLAY_IDLE || replay->is_cancelled)
        return;
    replay->heard = true;
    pass->ends_with_marker = strcmp(message->topic, replay->env->marker_topic) == 0;
    if (pass->ends_with_marker) {
        pass->has_marker = true;
        pass->marker = kbn_mqtt_marker_parse(message);
        return;
    }
    pass->count++;
    pass->bytes += PACKET_OVERHEAD_BYTES + strlen(message->topic) + message->properties_size +
                   message->payload_size + arrival->skipped_bytes;
    kbn_message value = *message;
    if (!replay->qos)
        value.qos = 1;
    if (!kbn_topic_is_local(value.topic))
        replay->env->events.scanned(replay->env->events.context, &value);
}

void kbn_mqtt_replay_configure(kbn_mqtt_replay *replay) {
    kbn_mqtt_hooks hooks = {
        .down = on_down, .message = on_message, .subscribed = on_subscribed, .context = replay};
    if (kbn_mqtt_env_is_watching(replay->env))
        kbn_mqtt_replay_close(replay);
    else if (kbn_mqtt_env_connect(replay->env, &replay->client, "retained", 0, hooks))
        end_pass(replay, false);
}

bool kbn_mqtt_replay_run(kbn_mqtt_replay *replay, const kbn_strings *filters, int qos, kbn_mqtt_pass *pass) {
    if (replay->has_result) {
        replay->has_result = false;
        *pass = replay->pass;
        return true;
    }
    if (replay->phase != KBN_REPLAY_IDLE || !kbn_logged_mqtt_is_up(&replay->client))
        return false;
    kbn_strings_set(&replay->filters, filters);
    kbn_strings_add(&replay->filters, replay->env->marker_topic);
    replay->phase = KBN_REPLAY_SUBSCRIBING;
    /* nats-server lets a client have only 63 subscriptions above QoS 0. */
    replay->qos = kbn_mqtt_is_311(replay->client.mqtt) ? 0 : qos;
    replay->is_cancelled = false;
    replay->pass = (kbn_mqtt_pass){0};
    replay->last_packet_id = send_filters(replay, true);
    return false;
}

void kbn_mqtt_replay_cancel(kbn_mqtt_replay *replay) {
    replay->is_cancelled = true;
    replay->has_result = false;
}

static int64_t patience_ms(const kbn_mqtt_replay *replay) {
    bool is_marker_alone = replay->filters.count == 1;
    if (replay->is_cancelled || (is_marker_alone && replay->pass.has_marker))
        return 0;
    if (is_marker_alone)
        return LONE_MARKER_MS;
    bool is_over =
        replay->pass.ends_with_marker || (replay->pass.has_marker && kbn_mqtt_pass_is_short(&replay->pass));
    return is_over ? AFTER_MARKER_MS : SILENCE_MS;
}

void kbn_mqtt_replay_flush(kbn_mqtt_replay *replay) {
    kbn_mqtt_env *env = replay->env;
    if (!replay->client.mqtt)
        return;
    if (replay->heard)
        replay->heard_ms = env->now_ms;
    replay->heard = false;
    if (replay->phase == KBN_REPLAY_LISTENING &&
        kbn_mqtt_env_is_due(env, replay->heard_ms + patience_ms(replay)))
        unsubscribe(replay);
    if (replay->has_result)
        env->wake_ms = env->now_ms;
    kbn_mqtt_flush(replay->client.mqtt);
}

void kbn_mqtt_replay_close(kbn_mqtt_replay *replay) {
    kbn_logged_mqtt_close(&replay->client);
    end_pass(replay, false);
}
