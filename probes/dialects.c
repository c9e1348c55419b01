#include "dialects.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"

enum { CONNECT = 0x10, CONNACK = 0x20, PINGREQ = 0xc0, PINGRESP = 0xd0, DISCONNECT = 0xe0 };
enum { MAX_NATS_LINE = 64 << 10 };

/* MQTT 3.1.1, which every broker speaks, with a clean session and a keep-alive of a minute. */
static void mqtt_greet(uint64_t client_id, kbn_buffer *out) {
    enum { ID_BYTES = 22 }; /* a broker need not take more than 23, or any but letters and digits */
    static const uint8_t start[] = {CONNECT, 12 + ID_BYTES, 0, 4, 'M', 'Q', 'T', 'T', 4, 2, 0, 60,
                                    0,       ID_BYTES};
    kbn_buffer_add(out, start, sizeof start);
    kbn_buffer_printf(out, "kbnmon%016" PRIx64, client_id);
}

static kbn_heard mqtt_listen(kbn_buffer *in, kbn_buffer *out) {
    (void)out;
    const uint8_t *packet = (const uint8_t *)in->data;
    if (packet[0] != CONNACK && packet[0] != PINGRESP)
        return KBN_HEARD_NONSENSE;
    size_t size = packet[0] == CONNACK ? 4 : 2;
    if (in->size < size)
        return KBN_HEARD_NOTHING;
    bool refused = packet[0] == CONNACK && packet[3] != 0;
    kbn_buffer_truncate(in, 0);
    return refused ? KBN_HEARD_REFUSAL : KBN_HEARD_ANSWER;
}

static void mqtt_ping(kbn_buffer *out) {
    kbn_buffer_add(out, (uint8_t[]){PINGREQ, 0}, 2);
}

static void mqtt_part(kbn_buffer *out) {
    kbn_buffer_add(out, (uint8_t[]){DISCONNECT, 0}, 2);
}

static kbn_heard nats_line(const char *line, kbn_buffer *out) {
    if (kbn_text_starts_with(line, "PONG"))
        return KBN_HEARD_ANSWER;
    if (kbn_text_starts_with(line, "-ERR") || strstr(line, "\"tls_required\":true"))
        return KBN_HEARD_REFUSAL;
    /* INFO comes again when the cluster changes, and a second CONNECT does no harm. */
    if (kbn_text_starts_with(line, "INFO "))
        kbn_buffer_add_text(out, "CONNECT {\"verbose\":false,\"name\":\"kbn-monitor\"}\r\nPING\r\n");
    else if (kbn_text_starts_with(line, "PING"))
        kbn_buffer_add_text(out, "PONG\r\n");
    else if (!kbn_text_starts_with(line, "+OK"))
        return KBN_HEARD_NONSENSE;
    return KBN_HEARD_NOTHING;
}

static kbn_heard nats_listen(kbn_buffer *in, kbn_buffer *out) {
    kbn_heard heard = KBN_HEARD_NOTHING;
    for (char *end; (end = memchr(in->data, '\n', in->size));) {
        *end = '\0';
        kbn_heard now = nats_line(in->data, out);
        heard = KBN_MAX(heard, now);
        kbn_buffer_consume(in, (size_t)(end + 1 - in->data));
    }
    return in->size > MAX_NATS_LINE ? KBN_HEARD_NONSENSE : heard;
}

static void nats_ping(kbn_buffer *out) {
    kbn_buffer_add_text(out, "PING\r\n");
}

const kbn_dialect *kbn_dialect_of(kbn_scheme scheme) {
    static const kbn_dialect mqtt = {mqtt_greet, mqtt_listen, mqtt_ping, mqtt_part};
    static const kbn_dialect nats = {.listen = nats_listen, .ping = nats_ping}, tcp = {0};
    return scheme == KBN_MQTT || scheme == KBN_MQTTS ? &mqtt : scheme == KBN_NATS ? &nats : &tcp;
}
