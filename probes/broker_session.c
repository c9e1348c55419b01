#include "broker_session.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"

static kbn_broker_reply end_with(kbn_broker_session *session, kbn_broker_reply reply, const char *why) {
    snprintf(session->why, sizeof session->why, "%s", why);
    kbn_text_make_plain(session->why);
    return reply;
}

static kbn_broker_reply reject_protocol(kbn_broker_session *session) {
    return end_with(session, KBN_BROKER_REPLY_INVALID, "it speaks another protocol");
}

/* ---- MQTT ---- */

static void send_packet(const kbn_broker_session *session, kbn_mqtt_packet packet, kbn_buffer *out) {
    kbn_mqtt_encode(session->mqtt_version, &packet, out);
}

static void mqtt_connect(const kbn_broker_session *session, kbn_buffer *out) {
    /* A broker need not accept more than 23 bytes, or any but letters and digits. */
    KBN_AUTO_FREE char *id = kbn_format("kbnmon%016" PRIx64, session->client_id);
    send_packet(session,
                (kbn_mqtt_packet){.type = KBN_MQTT_CONNECT,
                                  .connect = {.version = session->mqtt_version,
                                              .clean_start = true,
                                              .keep_alive_s = session->keep_alive_s,
                                              .client_id = id,
                                              .username = session->username,
                                              .password = session->password}},
                out);
}

/* A broker may refuse in the other version's form. The code has the same place in both, and the values of
 * the two do not overlap. */
static kbn_broker_reply read_connack(kbn_broker_session *session, kbn_cursor packet) {
    static const int reasons_of_311[] = {KBN_MQTT_RC_SUCCESS,
                                         KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION,
                                         KBN_MQTT_RC_CLIENT_IDENTIFIER_NOT_VALID,
                                         KBN_MQTT_RC_SERVER_UNAVAILABLE,
                                         KBN_MQTT_RC_BAD_USER_NAME_OR_PASSWORD,
                                         KBN_MQTT_RC_NOT_AUTHORIZED};
    const uint8_t *length_end = packet.at + 1;
    while (*length_end & 0x80)
        length_end++;
    if (packet.end - length_end < 3)
        return reject_protocol(session);
    int reason = length_end[2] < KBN_COUNT(reasons_of_311) ? reasons_of_311[length_end[2]] : length_end[2];
    if (reason == KBN_MQTT_RC_SUCCESS) {
        session->is_accepted = true;
        return KBN_BROKER_REPLY_WELCOME;
    }
    kbn_broker_reply reply = KBN_BROKER_REPLY_REFUSAL;
    if (reason == KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION)
        reply = KBN_BROKER_REPLY_BAD_VERSION;
    else if (reason == KBN_MQTT_RC_SERVER_UNAVAILABLE || reason == KBN_MQTT_RC_SERVER_BUSY)
        reply = KBN_BROKER_REPLY_UNAVAILABLE;
    KBN_AUTO_FREE char *why = kbn_format("it says \"%s\"", kbn_mqtt_reason_name(reason));
    return end_with(session, reply, why);
}

/* `bytes` is a whole packet, or the start of a long one. A message that cannot be read is no fault of the
 * broker's, since any client may have sent it. */
static kbn_broker_reply read_packet(kbn_broker_session *session, kbn_cursor bytes, bool is_whole) {
    if (!session->is_accepted)
        return read_connack(session, bytes);
    kbn_mqtt_packet_type type = *bytes.at >> 4;
    if (type == KBN_MQTT_PINGRESP)
        return KBN_BROKER_REPLY_PONG;
    if (type != KBN_MQTT_PUBLISH || !session->on_message)
        return KBN_BROKER_REPLY_NONE;
    kbn_mqtt_packet packet;
    kbn_error ignored;
    session->decoder.version = session->mqtt_version;
    if (is_whole ? kbn_mqtt_decode(&session->decoder, &bytes, &packet, &ignored) == KBN_MQTT_COMPLETE
                 : kbn_mqtt_decode_head(&session->decoder, bytes, &packet, &ignored))
        session->on_message(session->context, &packet.message);
    return KBN_BROKER_REPLY_NONE;
}

/* Each of these two reads one packet or line, and sets `*used` to its size, or to 0 if it is not whole. */
static kbn_broker_reply mqtt_next(kbn_broker_session *session, kbn_cursor in, size_t *used) {
    if (!session->is_accepted && *in.at != KBN_MQTT_CONNACK << 4)
        return reject_protocol(session);
    size_t size = 0;
    kbn_mqtt_decoded header = kbn_mqtt_measure(in, &size);
    if (header == KBN_MQTT_MALFORMED)
        return reject_protocol(session);
    size_t wanted = KBN_MIN(size, KBN_MAX_BROKER_PACKET);
    if (header != KBN_MQTT_COMPLETE || kbn_cursor_left(in) < wanted)
        return KBN_BROKER_REPLY_NONE;
    *used = size;
    return read_packet(session, kbn_cursor_over(in.at, wanted), wanted == size);
}

void kbn_broker_session_subscribe(const kbn_broker_session *session, const kbn_strings *filters,
                                  kbn_buffer *out) {
    KBN_ARRAY(kbn_mqtt_subscription) wanted = {0};
    KBN_EACH (filter, *filters)
        if (kbn_topic_filter_check(*filter, NULL) && kbn_mqtt_text_is_valid(*filter, strlen(*filter)))
            KBN_APPEND(wanted, (kbn_mqtt_subscription){.filter = *filter});
    if (wanted.count)
        send_packet(session,
                    (kbn_mqtt_packet){.type = KBN_MQTT_SUBSCRIBE,
                                      .packet_id = 1,
                                      .subscriptions = wanted.items,
                                      .subscription_count = wanted.count},
                    out);
    free(wanted.items);
}

/* ---- NATS ---- */

static void nats_connect(const kbn_broker_session *session, kbn_buffer *out) {
    kbn_buffer_add_text(out, "CONNECT {\"verbose\":false,\"name\":\"kbn-monitor\"");
    if (session->username) {
        kbn_buffer_add_text(out, ",\"user\":");
        kbn_buffer_add_json(out, session->username);
        kbn_buffer_add_text(out, ",\"pass\":");
        kbn_buffer_add_json(out, session->password ? session->password : "");
    }
    kbn_buffer_add_text(out, "}\r\nPING\r\n");
}

/* A server that wants what we lack is not asked, so that it logs no error. */
static kbn_broker_reply read_info(kbn_broker_session *session, const char *text, size_t size,
                                  kbn_buffer *out) {
    json_t *info = json_loadb(text, size, JSON_DECODE_INT_AS_REAL, NULL);
    bool is_info = json_is_object(info), wants_login = json_is_true(json_object_get(info, "auth_required")),
         wants_tls = json_is_true(json_object_get(info, "tls_required")),
         offers_tls = json_is_true(json_object_get(info, "tls_available")),
         wants_certificate = json_is_true(json_object_get(info, "tls_verify"));
    json_decref(info);
    if (!is_info)
        return reject_protocol(session);
    session->is_greeted = true;
    if (wants_certificate && !session->has_certificate)
        return end_with(session, KBN_BROKER_REPLY_REFUSAL, "it wants a client's certificate");
    if (wants_login && !wants_certificate && !session->username)
        return end_with(session, KBN_BROKER_REPLY_REFUSAL, "it wants a login");
    if (!session->is_secure && (wants_tls || (offers_tls && session->needs_tls)))
        return KBN_BROKER_REPLY_START_TLS;
    if (!session->is_secure && session->needs_tls && session->password)
        return end_with(session, KBN_BROKER_REPLY_REFUSAL,
                        "it offers no TLS though ca_file is set, so it gets no password");
    nats_connect(session, out);
    return KBN_BROKER_REPLY_NONE;
}

static bool line_starts_with(kbn_cursor line, const char *word) {
    return kbn_cursor_left(line) >= strlen(word) && memcmp(line.at, word, strlen(word)) == 0;
}

static kbn_broker_reply nats_next(kbn_broker_session *session, kbn_cursor in, size_t *used, kbn_buffer *out) {
    const uint8_t *end = memchr(in.at, '\n', kbn_cursor_left(in));
    if (!end)
        return kbn_cursor_left(in) > KBN_MAX_BROKER_PACKET ? reject_protocol(session) : KBN_BROKER_REPLY_NONE;
    *used = (size_t)(end + 1 - in.at);
    kbn_cursor line = kbn_cursor_over(in.at, *used);
    const char *text = (const char *)in.at;
    /* INFO comes again when the cluster changes. After a fatal error the server closes the connection. */
    if (line_starts_with(line, "INFO "))
        return session->is_greeted ? KBN_BROKER_REPLY_NONE : read_info(session, text + 5, *used - 5, out);
    if (line_starts_with(line, "-ERR")) {
        KBN_AUTO_FREE char *words = kbn_strndup(text + 4, KBN_MIN(*used - 4, 80));
        words[strcspn(words, "\r\n")] = '\0';
        KBN_AUTO_FREE char *why = kbn_format("it says %s", kbn_text_trim(words));
        return session->is_accepted ? KBN_BROKER_REPLY_NONE
                                    : end_with(session, KBN_BROKER_REPLY_REFUSAL, why);
    }
    if (session->is_greeted && line_starts_with(line, "PONG")) {
        session->is_accepted = true;
        return KBN_BROKER_REPLY_PONG;
    }
    if (line_starts_with(line, "PING"))
        kbn_buffer_add_text(out, "PONG\r\n");
    else if (!line_starts_with(line, "+OK"))
        return reject_protocol(session);
    return KBN_BROKER_REPLY_NONE;
}

/* ---- Both ---- */

void kbn_broker_session_begin(kbn_broker_session *session, kbn_buffer *out) {
    if (!session->is_nats)
        mqtt_connect(session, out);
}

void kbn_broker_session_secured(kbn_broker_session *session, kbn_buffer *out) {
    session->is_secure = true;
    kbn_buffer_truncate(&session->input, 0); /* Anyone could have sent what came before. */
    if (!session->is_nats)
        mqtt_connect(session, out);
    else if (session->is_greeted)
        nats_connect(session, out);
}

kbn_broker_reply kbn_broker_session_receive(kbn_broker_session *session, const char *bytes, size_t size,
                                            kbn_buffer *out) {
    size_t skipped = KBN_MIN(session->skip_bytes, size);
    session->skip_bytes -= skipped;
    kbn_buffer_add(&session->input, bytes + skipped, size - skipped);
    kbn_cursor in = kbn_cursor_of(&session->input);
    kbn_broker_reply reply = KBN_BROKER_REPLY_NONE;
    while (kbn_cursor_more(&in) && reply < KBN_BROKER_REPLY_START_TLS) {
        size_t used = 0;
        kbn_broker_reply next =
            session->is_nats ? nats_next(session, in, &used, out) : mqtt_next(session, in, &used);
        reply = KBN_MAX(reply, next);
        if (!used)
            break;
        size_t here = KBN_MIN(used, kbn_cursor_left(in));
        session->skip_bytes = used - here;
        in.at += here;
    }
    kbn_buffer_consume(&session->input, session->input.size - kbn_cursor_left(in));
    return reply;
}

void kbn_broker_session_ping(const kbn_broker_session *session, kbn_buffer *out) {
    if (session->is_nats)
        kbn_buffer_add_text(out, "PING\r\n");
    else
        send_packet(session, (kbn_mqtt_packet){.type = KBN_MQTT_PINGREQ}, out);
}

void kbn_broker_session_leave(const kbn_broker_session *session, kbn_buffer *out) {
    if (!session->is_nats && session->is_accepted)
        send_packet(session, (kbn_mqtt_packet){.type = KBN_MQTT_DISCONNECT}, out);
}

void kbn_broker_session_free(kbn_broker_session *session) {
    kbn_buffer_free(&session->input);
    kbn_mqtt_decoder_free(&session->decoder);
    *session = (kbn_broker_session){0};
}
