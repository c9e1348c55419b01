#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "mqtt/acks.h"
#include "mqtt/input.h"
#include "mqtt/pending.h"
#include "mqtt/reasons.h"
#include "mqtt/watchdog.h"

enum { TICK_MS = 1000 };
/* A broker has 65,535 packet identifiers, so it cannot ask for so many acknowledgements without reading any.
 */
enum { MAX_UNREAD_ACKS = 4 * UINT16_MAX };

struct kbn_mqtt {
    kbn_mqtt_hooks hooks;
    void *io;
    int64_t now_ms; /* the latest time that it was told */
    uint64_t token;
    char *assigned_client_id;
    /* Without manual acks: the messages of QoS 2 that were passed on and are not released. They are part of
     * the session, and so outlive a connection. */
    kbn_mqtt_id_set unreleased;

    /* The rest belongs to one connection. */
    enum { DOWN, CONNECTING, UP, VERSION_REFUSED } state;
    bool manual_acks, has_input;
    const char *unfit_login; /* the part of the CONNECT that could not be sent */
    int64_t began_ms, grace_ms;
    uint16_t keep_alive_s;     /* that it has asked for */
    uint32_t session_expiry_s; /* as asked for */
    kbn_mqtt_connack broker;
    kbn_mqtt_input input;
    kbn_mqtt_output_queue output;
    kbn_mqtt_acks acks;
    uint64_t ack_mark; /* a place in the output */
    size_t acks_since_mark;
    kbn_mqtt_pending pending;
    kbn_mqtt_backlog backlog;
    kbn_mqtt_watchdog watchdog;
};

static void send_packet(kbn_mqtt *self, const kbn_mqtt_packet *packet) {
    kbn_mqtt_output_add(&self->output, packet);
}

static void send_ack(kbn_mqtt *self, kbn_mqtt_packet_type type, int packet_id) {
    send_packet(self, &(kbn_mqtt_packet){.type = type, .packet_id = packet_id});
}

static bool fits(const kbn_mqtt *self, const kbn_mqtt_packet *packet) {
    return kbn_mqtt_encoded_size(self->broker.version, packet) <= self->broker.max_packet_bytes;
}

bool kbn_mqtt_is_up(const kbn_mqtt *self) {
    return self->state == UP;
}

size_t kbn_mqtt_unsent_bytes(const kbn_mqtt *self) {
    return (size_t)(self->output.queued - self->output.written) + self->backlog.waiting_bytes;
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

static void send_backlog(kbn_mqtt *self) {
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
        send_backlog(self);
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

static void take_answer(kbn_mqtt *self, const kbn_mqtt_packet *packet) {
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
    send_backlog(self);
}

/* ---- Receiving messages ---- */

static void acknowledge(kbn_mqtt *self, kbn_mqtt_packet_type type, int packet_id) {
    self->acks_since_mark++;
    if (self->manual_acks)
        kbn_mqtt_acks_add(&self->acks,
                          (kbn_mqtt_ack){.token = self->token, .type = type, .packet_id = packet_id});
    else
        send_ack(self, type, packet_id);
}

/* Acknowledgements would otherwise pile up without bound, for a broker that only writes. */
static bool check_acks_are_read(kbn_mqtt *self, kbn_error *err) {
    if (self->output.written >= self->ack_mark) {
        self->ack_mark = self->output.queued;
        self->acks_since_mark = 0;
    }
    return self->acks_since_mark < MAX_UNREAD_ACKS ||
           kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                       "the broker goes on sending, and reads no acknowledgements");
}

void kbn_mqtt_ack_through(kbn_mqtt *self, uint64_t token) {
    kbn_mqtt_acks_send_through(&self->acks, token, &self->output);
}

static void take_publish(kbn_mqtt *self, const kbn_mqtt_packet *packet) {
    kbn_message message = packet->message;
    kbn_mqtt_arrival arrival = {.packet_id = packet->packet_id,
                                .dup = packet->dup,
                                .token = ++self->token,
                                .identifier_count = packet->identifier_count};
    memcpy(arrival.identifiers, packet->identifiers, sizeof arrival.identifiers);
    if (!message.payload) {
        arrival.skipped_bytes = message.payload_size;
        message.payload = "";
        message.payload_size = 0;
    }
    if (message.qos)
        acknowledge(self, message.qos == 1 ? KBN_MQTT_PUBACK : KBN_MQTT_PUBREC, packet->packet_id);
    bool repeated =
        message.qos == 2 && !self->manual_acks && !kbn_mqtt_id_set_add(&self->unreleased, packet->packet_id);
    if (!repeated && self->hooks.message)
        self->hooks.message(self->hooks.context, &message, &arrival);
}

static void take_pubrel(kbn_mqtt *self, int packet_id) {
    self->token++;
    kbn_mqtt_id_set_remove(&self->unreleased, packet_id);
    acknowledge(self, KBN_MQTT_PUBCOMP, packet_id);
    if (self->manual_acks && self->hooks.released)
        self->hooks.released(self->hooks.context, packet_id, self->token);
}

/* ---- The connection ---- */

static bool take_connack(kbn_mqtt *self, const kbn_mqtt_packet *packet, kbn_error *err) {
    if (packet->reason == KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION)
        self->state = VERSION_REFUSED;
    if (packet->reason)
        return kbn_mqtt_fail_connack(packet, err);
    self->broker = packet->connack;
    if (!packet->has_session_expiry)
        self->broker.session_expiry_s = self->session_expiry_s;
    if (!packet->has_keep_alive)
        self->broker.keep_alive_s = self->keep_alive_s;
    if (packet->assigned_client_id)
        kbn_string_set(&self->assigned_client_id, packet->assigned_client_id);
    if (!self->broker.session_present)
        self->unreleased = (kbn_mqtt_id_set){0};
    self->watchdog = kbn_mqtt_watchdog_start(self->keep_alive_s, self->broker.keep_alive_s, self->now_ms);
    self->state = UP;
    if (self->hooks.up)
        self->hooks.up(self->hooks.context, self->broker);
    return true;
}

static bool take_packet(kbn_mqtt *self, const kbn_mqtt_packet *packet, kbn_error *err) {
    switch (packet->type) {
    case KBN_MQTT_CONNACK:
        if (self->state == CONNECTING)
            return take_connack(self, packet, err);
        break;
    case KBN_MQTT_PUBLISH:
        if (packet->topic_alias)
            return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                               "the broker uses a topic alias, though it was allowed none");
        take_publish(self, packet);
        return true;
    case KBN_MQTT_PUBREL:
        take_pubrel(self, packet->packet_id);
        return true;
    case KBN_MQTT_PUBACK:
    case KBN_MQTT_PUBREC:
    case KBN_MQTT_PUBCOMP:
    case KBN_MQTT_SUBACK:
    case KBN_MQTT_UNSUBACK:
        take_answer(self, packet);
        return true;
    case KBN_MQTT_PINGRESP:
        kbn_mqtt_watchdog_pong(&self->watchdog);
        return true;
    case KBN_MQTT_DISCONNECT:
        return kbn_mqtt_fail_disconnect(packet, err);
    default:
        break;
    }
    return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the broker has sent an unexpected %s",
                       kbn_mqtt_packet_name(packet->type));
}

/* Another protocol's first bytes could announce a long packet, for which it would be wrong to wait. */
static bool starts_like_mqtt(uint8_t first, kbn_error *err) {
    enum { TLS_ALERT = 21 };
    if (first == TLS_ALERT)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "this port expects TLS; use mqtts://");
    return first == KBN_MQTT_CONNACK << 4 || first == KBN_MQTT_DISCONNECT << 4 ||
           kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "what answers there is no MQTT broker; check the port");
}

bool kbn_mqtt_receive(kbn_mqtt *self, kbn_cursor bytes, int64_t now_ms, kbn_error *err) {
    assert(self->state == CONNECTING || self->state == UP);
    if (!kbn_cursor_more(&bytes))
        return true;
    if (!self->has_input && !starts_like_mqtt(*bytes.at, err))
        return false;
    self->has_input = true;
    kbn_mqtt_excuse_silence(self, now_ms);
    for (;;) {
        kbn_mqtt_packet packet;
        kbn_error flaw;
        kbn_mqtt_decoded result = kbn_mqtt_input_next(&self->input, &bytes, &packet, &flaw);
        if (result == KBN_MQTT_INCOMPLETE)
            return true;
        if (result == KBN_MQTT_MALFORMED)
            return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the broker has sent %s", flaw.text);
        if (!take_packet(self, &packet, err) || !check_acks_are_read(self, err))
            return false;
    }
}

static bool check_connect(const kbn_mqtt *self, kbn_error *err) {
    if (self->unfit_login)
        return kbn_fail_as(err, KBN_FAULT_DENIED,
                           "MQTT cannot carry the %s: it is too long, or is not plain text",
                           self->unfit_login);
    return self->now_ms - self->began_ms < KBN_MQTT_CONNECT_MS + self->grace_ms ||
           kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "no answer to CONNECT");
}

bool kbn_mqtt_tick(kbn_mqtt *self, int64_t now_ms, int64_t *wake_ms, kbn_error *err) {
    self->now_ms = now_ms;
    *wake_ms = now_ms + TICK_MS;
    if (self->state != UP)
        return self->state != CONNECTING || check_connect(self, err);
    send_backlog(self);
    const kbn_mqtt_request *oldest = TAILQ_FIRST(&self->pending.unanswered);
    self->watchdog.grace_ms = self->grace_ms;
    kbn_mqtt_health health =
        kbn_mqtt_watchdog_check(&self->watchdog, oldest ? oldest->serial : 0, &self->output, now_ms);
    const char *request = kbn_mqtt_packet_name(oldest ? oldest->sent : KBN_MQTT_PINGREQ);
    if (health == KBN_MQTT_SILENT)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "no answer to %s: the broker has fallen silent",
                           request);
    if (health == KBN_MQTT_PASSED_OVER)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                           "no answer to %s, though the broker answers later requests", request);
    *wake_ms = KBN_MIN(*wake_ms, kbn_mqtt_watchdog_keep_alive_ms(&self->watchdog));
    if (self->backlog.resume_ms > now_ms)
        *wake_ms = KBN_MIN(*wake_ms, self->backlog.resume_ms);
    return true;
}

kbn_cursor kbn_mqtt_output(kbn_mqtt *self) {
    return kbn_mqtt_output_peek(&self->output);
}

void kbn_mqtt_written(kbn_mqtt *self, size_t size, int64_t now_ms) {
    self->now_ms = now_ms;
    if (!size)
        return;
    kbn_mqtt_watchdog_writing(&self->watchdog, self->output.written, now_ms);
    kbn_mqtt_output_consume(&self->output, size);
    for (kbn_mqtt_request *next;
         (next = TAILQ_FIRST(&self->pending.unwritten)) && next->end <= self->output.written;) {
        kbn_mqtt_request request = kbn_mqtt_pending_remove(&self->pending, next);
        report(self, &request, request.refusal, NULL);
    }
}

void kbn_mqtt_in_transit(kbn_mqtt *self, size_t size, int64_t now_ms) {
    kbn_mqtt_watchdog_delivered(&self->watchdog, self->output.written - KBN_MIN(size, self->output.written),
                                now_ms);
}

void kbn_mqtt_set_grace(kbn_mqtt *self, int64_t grace_ms) {
    self->grace_ms = grace_ms;
}

void kbn_mqtt_excuse_silence(kbn_mqtt *self, int64_t now_ms) {
    self->now_ms = self->began_ms = now_ms;
    kbn_mqtt_watchdog_heard(&self->watchdog, now_ms);
}

static void drop_connection(kbn_mqtt *self) {
    self->state = DOWN;
    self->has_input = false;
    self->ack_mark = 0;
    kbn_mqtt_input_free(&self->input);
    kbn_mqtt_output_free(&self->output);
    kbn_mqtt_acks_free(&self->acks);
    kbn_mqtt_pending_clear(&self->pending);
    kbn_mqtt_backlog_clear(&self->backlog);
}

static const char *unfit_part_of(const kbn_mqtt_packet *packet) {
    const char *client_id = packet->connect.client_id, *username = packet->connect.username;
    if (!kbn_mqtt_text_is_valid(client_id, strlen(client_id)))
        return "client identifier";
    if (username && !kbn_mqtt_text_is_valid(username, strlen(username)))
        return "user name";
    return packet->connect.password && strlen(packet->connect.password) > UINT16_MAX ? "password" : NULL;
}

void kbn_mqtt_begin(kbn_mqtt *self, const kbn_mqtt_connect *connect, int64_t now_ms) {
    assert(connect->version == KBN_MQTT_5 || connect->version == KBN_MQTT_311);
    drop_connection(self);
    self->state = CONNECTING;
    self->now_ms = self->began_ms = now_ms;
    self->manual_acks = connect->manual_acks;
    self->keep_alive_s = connect->keep_alive_s ? connect->keep_alive_s : KBN_MQTT_KEEP_ALIVE_S;
    self->session_expiry_s = connect->session_expiry_s;
    self->input.decoder.version = self->output.version = connect->version;
    const char *client_id =
        connect->client_id && *connect->client_id ? connect->client_id : self->assigned_client_id;
    kbn_mqtt_packet packet = {.type = KBN_MQTT_CONNECT,
                              .connect = {.version = connect->version,
                                          .clean_start = !connect->session_expiry_s,
                                          .keep_alive_s = self->keep_alive_s,
                                          .client_id = client_id ? client_id : "",
                                          .username = connect->username,
                                          .password = connect->password,
                                          .session_expiry_s = connect->session_expiry_s,
                                          /* It is the default, but Mosquitto would take 20 without it. */
                                          .receive_maximum = UINT16_MAX}};
    self->unfit_login = unfit_part_of(&packet);
    if (!self->unfit_login)
        send_packet(self, &packet);
}

bool kbn_mqtt_version_refused(const kbn_mqtt *self) {
    return self->state == VERSION_REFUSED;
}

void kbn_mqtt_disconnect(kbn_mqtt *self) {
    self->hooks = (kbn_mqtt_hooks){0};
    if (self->state == UP)
        send_packet(self, &(kbn_mqtt_packet){.type = KBN_MQTT_DISCONNECT});
}

void kbn_mqtt_end(kbn_mqtt *self, const kbn_error *why) {
    drop_connection(self);
    if (self->hooks.down)
        self->hooks.down(self->hooks.context, why);
}

kbn_mqtt *kbn_mqtt_new(kbn_mqtt_hooks hooks, void *io) {
    kbn_mqtt *self = kbn_alloc(1, sizeof *self);
    self->hooks = hooks;
    self->io = io;
    kbn_mqtt_pending_init(&self->pending);
    kbn_mqtt_backlog_init(&self->backlog);
    return self;
}

void *kbn_mqtt_io(const kbn_mqtt *self) {
    return self->io;
}

void kbn_mqtt_free(kbn_mqtt *self) {
    if (!self)
        return;
    drop_connection(self);
    free(self->assigned_client_id);
    free(self);
}
