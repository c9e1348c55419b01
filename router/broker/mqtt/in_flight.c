#include "in_flight.h"

#include <assert.h>
#include <string.h>

enum {
    MAX_HANGUPS = 2,
    MAX_SILENT_HANGUPS = 3, /* In MQTT 3.1.1, an outage looks the same. */
    MAX_UNSENT_BYTES = 1 << 20,
    MIN_PAUSE_MS = 10,
    MAX_PAUSE_MS = 250,
    CAREFUL_MS = 600000,
    LASTING_MS = 10000,
    MOSQUITTO_LEVELS = 200,
};

static bool is_311(const kbn_mqtt_in_flight *in_flight) {
    return in_flight->broker.version == KBN_MQTT_311;
}

static size_t window(const kbn_mqtt_in_flight *in_flight) {
    return KBN_MIN(in_flight->broker.receive_maximum, (size_t)KBN_MQTT_MAX_IN_FLIGHT);
}

static void report(const kbn_mqtt_in_flight *in_flight, kbn_delivery_id id, kbn_delivery_result result,
                   const char *reason) {
    in_flight->env->events.delivered(in_flight->env->events.context, id, result, reason);
}

void kbn_mqtt_in_flight_begin(kbn_mqtt_in_flight *in_flight, kbn_mqtt *mqtt, kbn_mqtt_connack broker) {
    in_flight->mqtt = mqtt;
    in_flight->broker = broker;
}

void kbn_mqtt_in_flight_free(kbn_mqtt_in_flight *in_flight) {
    free(in_flight->publications.items);
    free(in_flight->transactions.items);
    free(in_flight->suspects.items);
}

/* ---- Room ---- */

bool kbn_mqtt_in_flight_is_ready(const kbn_mqtt_in_flight *in_flight) {
    /* Refilling the window at each PUBACK would cost a TCP segment for each message. */
    return in_flight->mqtt && in_flight->acknowledged <= window(in_flight) / 2;
}

bool kbn_mqtt_in_flight_may_be_full(const kbn_mqtt_in_flight *in_flight) {
    return is_311(in_flight) && in_flight->transactions.count;
}

bool kbn_mqtt_in_flight_has_room(const kbn_mqtt_in_flight *in_flight, kbn_broker_delivery delivery) {
    if (!in_flight->mqtt || !kbn_mqtt_has_quota(in_flight->mqtt) || in_flight->was_busy ||
        in_flight->resume_ms || kbn_mqtt_unsent_bytes(in_flight->mqtt) >= MAX_UNSENT_BYTES)
        return false;
    if (kbn_mqtt_in_flight_may_be_full(in_flight) ||
        (is_311(in_flight) && in_flight->acknowledged >= window(in_flight)))
        return false;
    /* Mosquitto hangs up over such a topic. If it has unread bytes then, the connection is reset, and its
     * answers to the messages before are lost. */
    size_t count = in_flight->publications.count;
    if (count && in_flight->publications.items[count - 1].is_deep)
        return false;
    /* A broker does not say which message it hung up over, so the suspects are tried one by one. And one that
     * is often busy could take a message after it has refused the one before. */
    if (delivery.id < in_flight->suspects_end || in_flight->careful_until_ms)
        return !count;
    /* The messages that the broker holds when the router crashes go on counting against its receive maximum.
     */
    return !delivery.handle || in_flight->transactions.count < KBN_MAX(window(in_flight) / 2, 1);
}

/* ---- Transactions ---- */

static void open_transaction(kbn_mqtt_in_flight *in_flight, uint32_t handle) {
    KBN_EACH (open, in_flight->transactions)
        if (*open == handle)
            return;
    KBN_APPEND(in_flight->transactions, handle);
}

static void close_transaction(kbn_mqtt_in_flight *in_flight, uint32_t handle) {
    for (size_t i = 0; i < in_flight->transactions.count; i++)
        if (in_flight->transactions.items[i] == handle)
            KBN_REMOVE(in_flight->transactions, i);
}

void kbn_mqtt_in_flight_commit(kbn_mqtt_in_flight *in_flight, uint32_t handle) {
    assert(in_flight->mqtt);
    open_transaction(in_flight, handle);
    if (in_flight->broker.max_qos == 2)
        kbn_mqtt_release(in_flight->mqtt, (int)handle);
}

void kbn_mqtt_in_flight_take_completed(kbn_mqtt_in_flight *in_flight, int packet_id) {
    close_transaction(in_flight, (uint32_t)packet_id);
    in_flight->env->events.committed(in_flight->env->events.context, (uint32_t)packet_id);
}

/* ---- Publishing ---- */

static bool is_deep(const char *topic) {
    if (strlen(topic) < MOSQUITTO_LEVELS)
        return false;
    size_t levels = 1;
    for (const char *at = topic; *at; at++)
        levels += *at == '/';
    return levels > MOSQUITTO_LEVELS;
}

void kbn_mqtt_in_flight_publish(kbn_mqtt_in_flight *in_flight, kbn_broker_delivery delivery,
                                const kbn_message *message) {
    bool in_two_steps = delivery.handle && in_flight->broker.max_qos == 2;
    kbn_mqtt_publication publication = {.delivery = delivery.id,
                                        .packet_id = (int)delivery.handle,
                                        .qos = KBN_MIN(message->qos, in_flight->broker.max_qos),
                                        .is_deep = is_deep(message->topic)};
    /* The answers that are still due could be lost with the connection, so it waits for them as a suspect
     * does. */
    if (publication.is_deep && in_flight->publications.count) {
        in_flight->suspects_end = KBN_MAX(in_flight->suspects_end, delivery.id + 1);
        report(in_flight, delivery.id, KBN_DELIVERY_RETRY, NULL);
        return;
    }
    kbn_message lowered = *message;
    lowered.qos = publication.qos;
    if (is_311(in_flight))
        publication.shape = kbn_mqtt_shape_of(message);
    if (is_311(in_flight) &&
        kbn_mqtt_refusals_have(&in_flight->refusals, publication.shape, in_flight->env->now_ms)) {
        report(in_flight, delivery.id, KBN_DELIVERY_REFUSED,
               "the broker has just hung up over a message on this topic; check its ACL and its limits");
        return;
    }
    kbn_error err;
    bool is_sent = in_two_steps ? kbn_mqtt_prepare(in_flight->mqtt, message, publication.packet_id,
                                                   delivery.repeated, &err)
                                : kbn_mqtt_publish(in_flight->mqtt, &lowered, &publication.packet_id, &err);
    if (is_sent) {
        KBN_APPEND(in_flight->publications, publication);
        in_flight->acknowledged += publication.qos > 0;
        if (in_two_steps)
            open_transaction(in_flight, delivery.handle);
    } else if (err.fault == KBN_FAULT_UNAVAILABLE) {
        in_flight->was_busy = true;
        in_flight->busy_reason = err;
        report(in_flight, delivery.id, KBN_DELIVERY_RETRY, NULL);
    } else {
        report(in_flight, delivery.id, KBN_DELIVERY_REFUSED, err.text);
    }
}

static void finish(kbn_mqtt_in_flight *in_flight, kbn_mqtt_publication answered,
                   const kbn_mqtt_answer *answer) {
    in_flight->acknowledged -= answered.qos > 0;
    if (answer->verdict != KBN_MQTT_ACCEPTED)
        close_transaction(in_flight, (uint32_t)answered.packet_id);
    if (answer->verdict == KBN_MQTT_BUSY) {
        in_flight->was_busy = true;
        kbn_fail(&in_flight->busy_reason, "%s", answer->reason);
        report(in_flight, answered.delivery, KBN_DELIVERY_RETRY, NULL);
        return;
    }
    in_flight->pause_ms = in_flight->busy_since_ms = 0;
    if (answered.delivery + 1 >= in_flight->suspects_end)
        in_flight->suspects.count = 0;
    report(in_flight, answered.delivery, answer->reason ? KBN_DELIVERY_REFUSED : KBN_DELIVERY_OK,
           answer->reason);
}

void kbn_mqtt_in_flight_take_answer(kbn_mqtt_in_flight *in_flight, const kbn_mqtt_answer *answer) {
    for (size_t i = 0; i < in_flight->publications.count; i++) {
        kbn_mqtt_publication answered = in_flight->publications.items[i];
        if (answered.packet_id != answer->packet_id)
            continue;
        if (is_311(in_flight) && !answered.qos) {
            in_flight->publications.items[i].packet_id = 0;
            return;
        }
        KBN_REMOVE(in_flight->publications, i);
        finish(in_flight, answered, answer);
        return;
    }
}

/* To end a subscription that does not exist changes nothing, and is answered. */
static void send_fence(kbn_mqtt_in_flight *in_flight) {
    KBN_EACH (publication, in_flight->publications) {
        if (publication->qos)
            continue;
        if (!in_flight->fence)
            in_flight->fence = kbn_mqtt_unsubscribe(in_flight->mqtt, in_flight->env->owner_topic);
        publication->fence = in_flight->fence;
    }
}

bool kbn_mqtt_in_flight_take_fence(kbn_mqtt_in_flight *in_flight, const kbn_mqtt_answer *answer) {
    if (answer->packet_id != in_flight->fence)
        return false;
    in_flight->fence = 0;
    for (size_t i = 0; i < in_flight->publications.count;) {
        kbn_mqtt_publication publication = in_flight->publications.items[i];
        if (publication.fence != answer->packet_id) {
            i++;
            continue;
        }
        KBN_REMOVE(in_flight->publications, i);
        finish(in_flight, publication, &(kbn_mqtt_answer){.verdict = KBN_MQTT_ACCEPTED});
    }
    return true;
}

void kbn_mqtt_in_flight_review(kbn_mqtt_in_flight *in_flight) {
    kbn_mqtt_env *env = in_flight->env;
    if (is_311(in_flight) && !in_flight->fence)
        send_fence(in_flight);
    /* A broker that has lost its QoS 2 has passed these messages on already. */
    while (in_flight->broker.max_qos < 2 && in_flight->transactions.count)
        kbn_mqtt_in_flight_take_completed(in_flight, (int)in_flight->transactions.items[0]);
    if (in_flight->was_busy) {
        in_flight->was_busy = false;
        in_flight->pause_ms = KBN_MIN(KBN_MAX(2 * in_flight->pause_ms, MIN_PAUSE_MS), MAX_PAUSE_MS);
        in_flight->resume_ms = env->now_ms + in_flight->pause_ms;
        in_flight->careful_until_ms = env->now_ms + CAREFUL_MS;
        if (!in_flight->busy_since_ms)
            in_flight->busy_since_ms = env->now_ms;
    }
    if (in_flight->resume_ms && kbn_mqtt_env_is_due(env, in_flight->resume_ms)) {
        in_flight->resume_ms = 0;
        env->wake_ms = env->now_ms;
    }
    if (env->now_ms >= in_flight->careful_until_ms)
        in_flight->careful_until_ms = 0;
}

const char *kbn_mqtt_in_flight_lasting_refusal(const kbn_mqtt_in_flight *in_flight) {
    bool lasts = in_flight->busy_since_ms && in_flight->env->now_ms - in_flight->busy_since_ms >= LASTING_MS;
    return lasts ? in_flight->busy_reason.text : NULL;
}

/* ---- The end of a connection ---- */

/* Returns how often the broker has now hung up with this delivery in flight. */
static int add_hangup(kbn_mqtt_in_flight *in_flight, kbn_delivery_id delivery) {
    in_flight->suspects_end = KBN_MAX(in_flight->suspects_end, delivery + 1);
    KBN_EACH (suspect, in_flight->suspects)
        if (suspect->delivery == delivery)
            return ++suspect->hangups;
    KBN_APPEND(in_flight->suspects, (kbn_mqtt_suspect){.delivery = delivery, .hangups = 1});
    return 1;
}

static bool is_to_blame(kbn_mqtt_in_flight *in_flight, const kbn_mqtt_publication *publication) {
    int hangups = add_hangup(in_flight, publication->delivery);
    if (!is_311(in_flight))
        return hangups >= MAX_HANGUPS;
    if (hangups < MAX_SILENT_HANGUPS)
        return false;
    kbn_mqtt_refusals_add(&in_flight->refusals, publication->shape, in_flight->env->now_ms);
    return true;
}

void kbn_mqtt_in_flight_abort(kbn_mqtt_in_flight *in_flight, const char *objection) {
    in_flight->mqtt = NULL;
    in_flight->fence = 0;
    KBN_EACH (publication, in_flight->publications) {
        if (objection && is_to_blame(in_flight, publication))
            report(in_flight, publication->delivery, KBN_DELIVERY_REFUSED, objection);
        else
            report(in_flight, publication->delivery, KBN_DELIVERY_RETRY, NULL);
    }
    in_flight->publications.count = in_flight->transactions.count = in_flight->acknowledged = 0;
}
