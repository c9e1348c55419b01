#include "broker_protocols.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"

enum { CONNECT = 0x10, CONNACK = 0x20, PINGREQ = 0xc0, PINGRESP = 0xd0, DISCONNECT = 0xe0 };
enum { MAX_NATS_LINE = 64 << 10 };

/* This is MQTT 3.1.1, which every broker speaks, with a clean session. */
static void mqtt_connect(uint64_t client_id, uint8_t keep_alive_s, kbn_buffer *out) {
    enum { ID_BYTES = 22 }; /* A broker need not accept more than 23 bytes, or any but letters and digits. */
    const uint8_t start[] = {CONNECT, 12 + ID_BYTES, 0, 4,       'M', 'Q', 'T', 'T', 4, 2,
                             0,       keep_alive_s,  0, ID_BYTES};
    kbn_buffer_add(out, start, sizeof start);
    kbn_buffer_printf(out, "kbnmon%016" PRIx64, client_id);
}

static kbn_broker_reply mqtt_read_reply(kbn_buffer *in, kbn_buffer *out) {
    (void)out;
    const uint8_t *packet = (const uint8_t *)in->data;
    if (packet[0] != CONNACK && packet[0] != PINGRESP)
        return KBN_BROKER_REPLY_INVALID;
    size_t size = packet[0] == CONNACK ? 4 : 2;
    if (in->size < size)
        return KBN_BROKER_REPLY_NONE;
    bool refused = packet[0] == CONNACK && packet[3] != 0;
    kbn_buffer_truncate(in, 0);
    return refused ? KBN_BROKER_REPLY_REFUSAL : KBN_BROKER_REPLY_ANSWER;
}

static void mqtt_ping(kbn_buffer *out) {
    kbn_buffer_add(out, (uint8_t[]){PINGREQ, 0}, 2);
}

static void mqtt_disconnect(kbn_buffer *out) {
    kbn_buffer_add(out, (uint8_t[]){DISCONNECT, 0}, 2);
}

static kbn_broker_reply nats_line(const char *line, kbn_buffer *out) {
    if (kbn_text_starts_with(line, "PONG"))
        return KBN_BROKER_REPLY_ANSWER;
    if (kbn_text_starts_with(line, "-ERR") || strstr(line, "\"tls_required\":true"))
        return KBN_BROKER_REPLY_REFUSAL;
    /* INFO comes again when the cluster changes, and a second CONNECT does no harm. */
    if (kbn_text_starts_with(line, "INFO "))
        kbn_buffer_add_text(out, "CONNECT {\"verbose\":false,\"name\":\"kbn-monitor\"}\r\nPING\r\n");
    else if (kbn_text_starts_with(line, "PING"))
        kbn_buffer_add_text(out, "PONG\r\n");
    else if (!kbn_text_starts_with(line, "+OK"))
        return KBN_BROKER_REPLY_INVALID;
    return KBN_BROKER_REPLY_NONE;
}

static kbn_broker_reply nats_read_reply(kbn_buffer *in, kbn_buffer *out) {
    kbn_broker_reply reply = KBN_BROKER_REPLY_NONE;
    for (char *end; (end = memchr(in->data, '\n', in->size));) {
        *end = '\0';
        kbn_broker_reply now = nats_line(in->data, out);
        reply = KBN_MAX(reply, now);
        kbn_buffer_consume(in, (size_t)(end + 1 - in->data));
    }
    return in->size > MAX_NATS_LINE ? KBN_BROKER_REPLY_INVALID : reply;
}

static void nats_ping(kbn_buffer *out) {
    kbn_buffer_add_text(out, "PING\r\n");
}

const kbn_broker_protocol *kbn_broker_protocol_of(kbn_scheme scheme) {
    static const kbn_broker_protocol mqtt = {.connect = mqtt_connect,
                                             .read_reply = mqtt_read_reply,
                                             .ping = mqtt_ping,
                                             .disconnect = mqtt_disconnect};
    static const kbn_broker_protocol nats = {.read_reply = nats_read_reply, .ping = nats_ping}, tcp = {0};
    if (scheme == KBN_MQTT || scheme == KBN_MQTTS)
        return &mqtt;
    return scheme == KBN_NATS ? &nats : &tcp;
}
