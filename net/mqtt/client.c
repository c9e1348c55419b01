/* The client's connection, and the messages that it receives. */
#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"
#include "mqtt/reasons.h"
#include "mqtt/requests.h"

enum { TICK_MS = 1000 };
/* A broker has 65,535 packet identifiers, so it cannot ask for so many acknowledgements without reading any.
 */
enum { MAX_UNREAD_ACKS = 4 * UINT16_MAX };

bool kbn_mqtt_is_up(const kbn_mqtt *self) {
    return self->state == UP;
}

bool kbn_mqtt_is_311(const kbn_mqtt *self) {
    return self->state == UP && self->broker.version == KBN_MQTT_311;
}

size_t kbn_mqtt_unsent_bytes(const kbn_mqtt *self) {
    return (size_t)(self->output.queued - self->output.written) + self->backlog.waiting_bytes;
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
    if (self->only_asks) {
        self->state = ANSWERED;
        if (!packet->reason)
            send_packet(self, &(kbn_mqtt_packet){.type = KBN_MQTT_DISCONNECT});
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the broker has answered");
    }
    if (packet->reason == KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION)
        self->state = VERSION_REFUSED;
    if (packet->reason)
        return kbn_mqtt_fail_connack(packet, err);
    self->broker = packet->connack;
    self->broker.as_bridge = self->as_bridge;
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
        kbn_mqtt_take_answer(self, packet);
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
    kbn_mqtt_send_backlog(self);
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
    kbn_mqtt_finish_written(self);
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
    self->as_bridge = connect->as_bridge;
    self->only_asks = connect->only_asks;
    self->keep_alive_s = connect->keep_alive_s ? connect->keep_alive_s : KBN_MQTT_KEEP_ALIVE_S;
    self->session_expiry_s = connect->session_expiry_s;
    self->input.decoder.version = self->output.version = connect->version;
    const char *client_id =
        connect->client_id && *connect->client_id ? connect->client_id : self->assigned_client_id;
    kbn_mqtt_packet packet = {.type = KBN_MQTT_CONNECT,
                              .connect = {.version = connect->version,
                                          .as_bridge = connect->as_bridge,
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

kbn_mqtt_reply kbn_mqtt_reply_to_connect(const kbn_mqtt *self) {
    if (self->state == VERSION_REFUSED)
        return KBN_MQTT_REPLY_WRONG_VERSION;
    if (self->state == ANSWERED)
        return KBN_MQTT_REPLY_CONNACK;
    return self->has_input ? KBN_MQTT_REPLY_OTHER : KBN_MQTT_REPLY_NONE;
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
