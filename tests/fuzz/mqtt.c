#include <string.h>

#include "kbn/net/mqtt_client.h"
#include "targets.h"

static void insist(bool condition) {
    if (!condition)
        abort();
}

static int version_in(const char *input) {
    return *input & 1 ? KBN_MQTT_5 : KBN_MQTT_311;
}

/* What was decoded must encode to bytes that come back the same once more. */
static void check_round_trip(int version, const kbn_mqtt_packet *packet) {
    KBN_AUTO_BUFFER first = {0}, second = {0};
    kbn_mqtt_encode(version, packet, &first);
    insist(first.size == kbn_mqtt_encoded_size(version, packet));
    KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = version};
    kbn_cursor in = kbn_cursor_of(&first);
    kbn_mqtt_packet again;
    insist(kbn_mqtt_decode(&decoder, &in, &again, NULL) == KBN_MQTT_COMPLETE && !kbn_cursor_more(&in));
    kbn_mqtt_encode(version, &again, &second);
    insist(first.size == second.size && memcmp(first.data, second.data, first.size) == 0);
}

/* The version, and then packets. */
void fuzz_mqtt_codec(char *input, size_t size) {
    if (!size)
        return;
    KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = version_in(input)};
    KBN_AUTO_FREE void *exact = kbn_memdup(input + 1, size - 1);
    kbn_cursor in = kbn_cursor_over(exact, size - 1);
    kbn_mqtt_packet packet;
    kbn_error err;
    while (kbn_mqtt_decode(&decoder, &in, &packet, &err) == KBN_MQTT_COMPLETE) {
        if (packet.type == KBN_MQTT_PUBLISH)
            kbn_mqtt_message_check(&packet.message, &err);
        check_round_trip(decoder.version, &packet);
    }
    kbn_mqtt_decode_head(&decoder, in, &packet, &err);
}

typedef struct {
    kbn_mqtt *mqtt;
    kbn_mqtt_connect connect;
    kbn_mqtt_connack connack;
    uint64_t token;
    int64_t now_ms;
} owner;

static void on_up(void *context, kbn_mqtt_connack connack) {
    owner *self = context;
    self->connack = connack;
    kbn_mqtt_subscribe(self->mqtt, (kbn_mqtt_subscription){.filter = "t/#", .qos = 2, .identifier = 1});
}

/* Like a router, it publishes what it gets. */
static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    owner *self = context;
    insist(arrival->token > self->token);
    self->token = arrival->token;
    kbn_mqtt_publish(self->mqtt, message, arrival->dup ? &(int){0} : NULL, NULL);
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    insist((answer->verdict == KBN_MQTT_ACCEPTED) == !answer->reason);
    if (answer->packet_id <= KBN_MQTT_MAX_OWN_ID && answer->packet_id % 2)
        kbn_mqtt_release(((owner *)context)->mqtt, answer->packet_id);
}

/* All that the client writes must be well-formed, and within what the CONNACK allows. */
static void write_all(owner *self) {
    KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = self->connect.version};
    for (kbn_cursor out; out = kbn_mqtt_output(self->mqtt), kbn_cursor_more(&out);) {
        size_t before = kbn_cursor_left(out);
        kbn_mqtt_packet packet;
        insist(kbn_mqtt_decode(&decoder, &out, &packet, NULL) == KBN_MQTT_COMPLETE);
        size_t size = before - kbn_cursor_left(out);
        if (packet.type == KBN_MQTT_PUBLISH)
            insist(size <= self->connack.max_packet_bytes && packet.message.qos <= self->connack.max_qos &&
                   (!packet.message.retain || self->connack.retain_available));
        kbn_mqtt_written(self->mqtt, size, self->now_ms);
    }
}

static bool act(owner *self, uint8_t action, kbn_error *err) {
    int number = action & 15;
    int64_t wake_ms;
    kbn_message message = {.topic = "t", .qos = number % 3, .retain = number & 4};
    switch (action >> 4) {
    case 8:
        kbn_mqtt_publish(self->mqtt, &message, number & 8 ? &(int){0} : NULL, NULL);
        return true;
    case 9:
        kbn_mqtt_prepare(self->mqtt, &message, 1 + number, false, NULL);
        return true;
    case 10:
        kbn_mqtt_release(self->mqtt, 1 + number);
        return true;
    case 11:
        kbn_mqtt_unsubscribe(self->mqtt, number ? "t/+" : "t#");
        return true;
    case 12:
        kbn_mqtt_ack_through(self->mqtt, self->token + (uint64_t)number);
        return true;
    case 13:
        self->now_ms += INT64_C(1) << number;
        return kbn_mqtt_tick(self->mqtt, self->now_ms, &wake_ms, err);
    case 14:
        write_all(self);
        return true;
    default:
        return kbn_fail(err, "cut");
    }
}

/* The version and the kind of acks, and then steps. A byte below 128 says how many bytes from the broker
 * follow, and any other is an action. */
void fuzz_mqtt_client(char *input, size_t size) {
    owner self = {
        .connect = {.version = version_in(input), .session_expiry_s = 60, .manual_acks = *input & 2}};
    self.mqtt = kbn_mqtt_new(
        (kbn_mqtt_hooks){.up = on_up, .message = on_message, .published = on_published, .context = &self},
        NULL);
    kbn_mqtt_begin(self.mqtt, &self.connect, 0);
    for (size_t at = 1; at < size;) {
        uint8_t step = (uint8_t)input[at++];
        size_t length = step < 128 ? KBN_MIN(step, size - at) : 0;
        KBN_AUTO_FREE void *exact = kbn_memdup(input + at, length);
        at += length;
        kbn_error err;
        if (!(step < 128 ? kbn_mqtt_receive(self.mqtt, kbn_cursor_over(exact, length), self.now_ms, &err)
                         : act(&self, step, &err))) {
            kbn_mqtt_end(self.mqtt, &err);
            kbn_mqtt_begin(self.mqtt, &self.connect, self.now_ms);
        }
    }
    write_all(&self);
    kbn_mqtt_free(self.mqtt);
}
