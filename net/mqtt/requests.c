#include "mqtt/requests.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "mqtt/reasons.h"

static bool fits(const kbn_mqtt *self, const kbn_mqtt_packet *packet) {
    return kbn_mqtt_encoded_size(self->broker.version, packet) <= self->broker.max_packet_bytes;
}

/* ---- Publishing ---- */

static bool has_publish_id(const kbn_mqtt *self) {
    return self->pending.ids_taken < KBN_MQTT_MAX_IN_FLIGHT;
}

bool kbn_mqtt_has_quota(const kbn_mqtt *self) {
    return self->state == UP && self->pending.quota_taken < self->broker.receive_maximum &&
           has_publish_id(self);
}

/* Makes the PUBLISH that this broker allows, still without a packet identifier. */
static bool make_publish(const kbn_mqtt *self, const kbn_message *message, kbn_mqtt_packet *packet,
                         kbn_error *err) {
    if (self->state != UP)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "there is no connection");
    if (!kbn_mqtt_message_check(message, err))
        return false;
    *packet = (kbn_mqtt_packet){.type = KBN_MQTT_PUBLISH, .message = *message};
    packet->message.qos = KBN_MIN(message->qos, self->broker.max_qos);
    packet->message.retain &= self->broker.retain_available;
    return fits(self, packet) ||
           kbn_fail_as(err, KBN_FAULT_TOO_LARGE,
                       "it is over the broker's size limit: its packet has %zu bytes, and %zu are allowed",
                       kbn_mqtt_encoded_size(self->broker.version, packet), self->broker.max_packet_bytes);
}

static void send_publish(kbn_mqtt *self, const kbn_mqtt_packet *packet, kbn_mqtt_held *held) {
    static const kbn_mqtt_packet_type answer_by_qos[] = {[1] = KBN_MQTT_PUBACK, [2] = KBN_MQTT_PUBREC};
    send_packet(self, packet);
    kbn_mqtt_pending_add(&self->pending, (kbn_mqtt_request){.packet_id = packet->packet_id,
                                                            .sent = KBN_MQTT_PUBLISH,
                                                            .awaited = answer_by_qos[packet->message.qos],
                                                            .takes_quota = packet->message.qos > 0,
                                                            .held = held,
                                                            .end = self->output.queued});
}

void kbn_mqtt_send_backlog(kbn_mqtt *self) {
    for (kbn_mqtt_held *held;
         (held = kbn_mqtt_backlog_take(&self->backlog, kbn_mqtt_has_quota(self), self->now_ms));) {
        kbn_mqtt_packet packet = {.type = KBN_MQTT_PUBLISH, .message = held->message};
        if (packet.message.qos) {
            packet.packet_id = kbn_mqtt_pending_next_id(&self->pending);
            send_publish(self, &packet, held);
        } else {
            send_packet(self, &packet);
            kbn_mqtt_backlog_finish(&self->backlog, held);
        }
    }
}

static bool publish_unattended(kbn_mqtt *self, const kbn_mqtt_packet *packet, kbn_error *err) {
    if (kbn_mqtt_unsent_bytes(self) + self->backlog.taken_bytes >= KBN_MQTT_MAX_UNSENT_BYTES)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the broker does not keep up");
    /* QoS 0 needs no copy, unless the backlog has messages that it could overtake or make obsolete. */
    if (!packet->message.qos && !self->backlog.waiting_bytes && !self->backlog.taken_count) {
        send_packet(self, packet);
    } else {
        kbn_mqtt_backlog_add(&self->backlog, &packet->message);
        kbn_mqtt_send_backlog(self);
    }
    return true;
}

static bool fail_for_quota(kbn_error *err) {
    return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "too many messages are in flight");
}

bool kbn_mqtt_publish(kbn_mqtt *self, const kbn_message *message, int *packet_id, kbn_error *err) {
    kbn_mqtt_packet packet;
    if (!make_publish(self, message, &packet, err))
        return false;
    if (!packet_id)
        return publish_unattended(self, &packet, err);
    if (packet.message.qos ? !kbn_mqtt_has_quota(self) : !has_publish_id(self))
        return fail_for_quota(err);
    *packet_id = packet.packet_id = kbn_mqtt_pending_next_id(&self->pending);
    send_publish(self, &packet, NULL);
    return true;
}

bool kbn_mqtt_prepare(kbn_mqtt *self, const kbn_message *message, int packet_id, bool dup, kbn_error *err) {
    assert(packet_id > 0 && packet_id <= KBN_MQTT_MAX_OWN_ID);
    kbn_message exactly_once = *message;
    exactly_once.qos = 2;
    kbn_mqtt_packet packet;
    if (!make_publish(self, &exactly_once, &packet, err))
        return false;
    if (packet.message.qos < 2)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the broker has no QoS 2");
    if (!kbn_mqtt_has_quota(self) || kbn_mqtt_pending_find(&self->pending, packet_id))
        return fail_for_quota(err);
    packet.packet_id = packet_id;
    packet.dup = dup;
    send_publish(self, &packet, NULL);
    return true;
}

static void send_pubrel(kbn_mqtt *self, int packet_id, kbn_mqtt_held *held) {
    send_ack(self, KBN_MQTT_PUBREL, packet_id);
    kbn_mqtt_pending_add(&self->pending, (kbn_mqtt_request){.packet_id = packet_id,
                                                            .sent = KBN_MQTT_PUBREL,
                                                            .awaited = KBN_MQTT_PUBCOMP,
                                                            .takes_quota = true,
                                                            .held = held});
}

void kbn_mqtt_release(kbn_mqtt *self, int packet_id) {
    assert(packet_id > 0 && packet_id <= KBN_MQTT_MAX_OWN_ID);
    kbn_mqtt_request *earlier = kbn_mqtt_pending_find(&self->pending, packet_id);
    if (self->state != UP || (earlier && earlier->sent == KBN_MQTT_PUBREL))
        return;
    if (earlier)
        kbn_mqtt_pending_remove(&self->pending, earlier);
    send_pubrel(self, packet_id, NULL);
}

/* ---- Subscribing ---- */

/* Returns the reason code with which the broker would hang up over this filter, or 0. */
static int objection_to(const kbn_mqtt *self, const char *filter) {
    if (!kbn_mqtt_text_is_valid(filter, strlen(filter)) || !kbn_topic_filter_check(filter, NULL))
        return KBN_MQTT_RC_TOPIC_FILTER_INVALID;
    if (!self->broker.wildcards_available && strpbrk(filter, "+#"))
        return KBN_MQTT_RC_WILDCARD_SUBSCRIPTIONS_NOT_SUPPORTED;
    if (!self->broker.shared_available && kbn_text_starts_with(filter, "$share/"))
        return KBN_MQTT_RC_SHARED_SUBSCRIPTIONS_NOT_SUPPORTED;
    return 0;
}

static int send_filters(kbn_mqtt *self, kbn_mqtt_packet_type type, const kbn_mqtt_subscription *subscriptions,
                        size_t count) {
    if (self->state != UP || !count)
        return 0;
    KBN_AUTO_FREE kbn_mqtt_subscription *allowed = kbn_alloc(count, sizeof *allowed);
    kbn_mqtt_packet packet = {.type = type, .subscriptions = allowed};
    kbn_mqtt_request request = {.sent = type};
    for (size_t i = 0; i < count; i++) {
        int objection = objection_to(self, subscriptions[i].filter);
        if (objection)
            request.refusal = objection;
        else
            allowed[packet.subscription_count++] = subscriptions[i];
    }
    allowed[0].identifier = self->broker.identifiers_available ? subscriptions[0].identifier : 0;
    request.packet_id = packet.packet_id = kbn_mqtt_pending_next_id(&self->pending);
    if (!request.packet_id || (packet.subscription_count && !fits(self, &packet)))
        return 0;
    if (packet.subscription_count) {
        request.awaited = type == KBN_MQTT_SUBSCRIBE ? KBN_MQTT_SUBACK : KBN_MQTT_UNSUBACK;
        send_packet(self, &packet);
    } else {
        /* The owner must know the identifier before it gets the refusal, which so waits for the next write.
         */
        kbn_mqtt_watchdog_ping(&self->watchdog, &self->output, self->now_ms);
        request.end = self->output.queued;
    }
    kbn_mqtt_pending_add(&self->pending, request);
    return request.packet_id;
}

int kbn_mqtt_subscribe_all(kbn_mqtt *self, const kbn_mqtt_subscription *subscriptions, size_t count) {
    return send_filters(self, KBN_MQTT_SUBSCRIBE, subscriptions, count);
}

int kbn_mqtt_subscribe(kbn_mqtt *self, kbn_mqtt_subscription subscription) {
    return send_filters(self, KBN_MQTT_SUBSCRIBE, &subscription, 1);
}

int kbn_mqtt_unsubscribe_all(kbn_mqtt *self, const kbn_strings *filters) {
    KBN_AUTO_FREE kbn_mqtt_subscription *subscriptions = kbn_alloc(filters->count, sizeof *subscriptions);
    for (size_t i = 0; i < filters->count; i++)
        subscriptions[i].filter = filters->items[i];
    return send_filters(self, KBN_MQTT_UNSUBSCRIBE, subscriptions, filters->count);
}

int kbn_mqtt_unsubscribe(kbn_mqtt *self, const char *filter) {
    return send_filters(self, KBN_MQTT_UNSUBSCRIBE, &(kbn_mqtt_subscription){.filter = filter}, 1);
}

/* ---- Answers ---- */

/* Passes the outcome of a request to its hook. `packet` is NULL if no packet has answered it. */
static void report(kbn_mqtt *self, const kbn_mqtt_request *request, int reason,
                   const kbn_mqtt_packet *packet) {
    kbn_mqtt_answer answer = {.packet_id = request->packet_id, .verdict = kbn_mqtt_verdict_of(reason)};
    kbn_error words;
    if (answer.verdict != KBN_MQTT_ACCEPTED) {
        kbn_mqtt_explain(reason, packet, &words);
        answer.reason = words.text;
    }
    if (packet && packet->type == KBN_MQTT_SUBACK) {
        /* A refused filter is granted nothing. */
        answer.granted_qos = answer.verdict == KBN_MQTT_ACCEPTED ? 2 : 0;
        for (size_t i = 0; i < packet->reason_count; i++)
            answer.granted_qos = KBN_MIN(answer.granted_qos, packet->reasons[i]);
    }
    bool about_filters = request->sent == KBN_MQTT_SUBSCRIBE || request->sent == KBN_MQTT_UNSUBSCRIBE;
    void (*hook)(void *, const kbn_mqtt_answer *) =
        about_filters ? self->hooks.subscribed : self->hooks.published;
    if (hook)
        hook(self->hooks.context, &answer);
}

static void finish_filters(kbn_mqtt *self, const kbn_mqtt_request *request, const kbn_mqtt_packet *packet) {
    int worst = request->refusal;
    for (size_t i = 0; i < packet->reason_count; i++)
        if (kbn_mqtt_verdict_of(packet->reasons[i]) > kbn_mqtt_verdict_of(worst))
            worst = packet->reasons[i];
    report(self, request, worst, packet);
}

static void finish_publish(kbn_mqtt *self, const kbn_mqtt_request *request, int reason,
                           const kbn_mqtt_packet *packet) {
    kbn_mqtt_verdict verdict = kbn_mqtt_verdict_of(reason);
    if (request->held && verdict == KBN_MQTT_BUSY)
        kbn_mqtt_backlog_retry(&self->backlog, request->held, self->now_ms);
    else if (request->held)
        kbn_mqtt_backlog_finish(&self->backlog, request->held);
    if (!request->held || verdict == KBN_MQTT_REFUSED)
        report(self, request, reason, packet);
}

static void take_pubrec(kbn_mqtt *self, kbn_mqtt_request request, const kbn_mqtt_packet *packet) {
    if (packet->reason >= KBN_MQTT_RC_UNSPECIFIED_ERROR) {
        finish_publish(self, &request, packet->reason, packet);
    } else if (request.packet_id > KBN_MQTT_MAX_OWN_ID) {
        send_pubrel(self, request.packet_id, request.held);
    } else {
        request.awaited = 0;
        kbn_mqtt_pending_add(&self->pending, request);
        report(self, &request, packet->reason, packet);
    }
}

/* Its only failure is that the broker does not know the identifier, because an earlier PUBREL has come. */
static void take_pubcomp(kbn_mqtt *self, const kbn_mqtt_request *request) {
    if (request->packet_id > KBN_MQTT_MAX_OWN_ID)
        finish_publish(self, request, KBN_MQTT_RC_SUCCESS, NULL);
    else if (self->hooks.completed)
        self->hooks.completed(self->hooks.context, request->packet_id);
}

void kbn_mqtt_take_answer(kbn_mqtt *self, const kbn_mqtt_packet *packet) {
    kbn_mqtt_request *found = kbn_mqtt_pending_find(&self->pending, packet->packet_id);
    /* A broker may repeat an answer, or give one that is left from an earlier connection. */
    if (!found || found->awaited != packet->type)
        return;
    kbn_mqtt_request request = kbn_mqtt_pending_remove(&self->pending, found);
    if (packet->type == KBN_MQTT_PUBACK)
        finish_publish(self, &request, packet->reason, packet);
    else if (packet->type == KBN_MQTT_PUBREC)
        take_pubrec(self, request, packet);
    else if (packet->type == KBN_MQTT_PUBCOMP)
        take_pubcomp(self, &request);
    else
        finish_filters(self, &request, packet);
    kbn_mqtt_send_backlog(self);
}

void kbn_mqtt_finish_written(kbn_mqtt *self) {
    for (kbn_mqtt_request *next;
         (next = TAILQ_FIRST(&self->pending.unwritten)) && next->end <= self->output.written;) {
        kbn_mqtt_request request = kbn_mqtt_pending_remove(&self->pending, next);
        report(self, &request, request.refusal, NULL);
    }
}
