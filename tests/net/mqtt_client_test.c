/* Each packet sequence is a script, whose bytes are written out from the specification. A step is one of:
 *   "< BYTES"  the broker sends them          "> BYTES"  the client has written just these since the last
 * such step
 *   "= TEXT"   the hooks were told just this  "+ MS"     time passes
 * or a call, which perform() lists. Each script runs twice: with whole packets, and byte by byte. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "hex.h"
#include "kbn/base/text.h"
#include "kbn/net/mqtt_client.h"
#include "testing.h"

typedef struct {
    kbn_mqtt *mqtt;
    kbn_mqtt_connect connect;
    kbn_mqtt_connack connack;
    kbn_buffer told;
    int64_t now_ms;
    size_t piece_bytes;
} rig;

static const char *const faults[] = {[KBN_FAULT_INVALID] = "invalid",
                                     [KBN_FAULT_DENIED] = "denied",
                                     [KBN_FAULT_TOO_LARGE] = "too large",
                                     [KBN_FAULT_UNAVAILABLE] = "unavailable"};

static kbn_buffer *tell(void *context) {
    rig *self = context;
    if (self->told.size)
        kbn_buffer_add_text(&self->told, " | ");
    return &self->told;
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    ((rig *)context)->connack = connack;
}

static void on_down(void *context, const kbn_error *err) {
    kbn_buffer_printf(tell(context), "down, %s: %s", faults[err->fault], err->text);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    kbn_buffer *told = tell(context);
    kbn_buffer_printf(told, "#%" PRIu64 " %s %.*s", arrival->token, message->topic,
                      (int)KBN_MIN(message->payload_size, 4), (const char *)message->payload);
    if (arrival->dup)
        kbn_buffer_add_text(told, " dup");
    for (size_t i = 0; i < arrival->identifier_count; i++)
        kbn_buffer_printf(told, " by %u", arrival->identifiers[i]);
    if (arrival->skipped_bytes)
        kbn_buffer_printf(told, "skipped %zu", arrival->skipped_bytes);
}

static void on_released(void *context, int packet_id, uint64_t token) {
    kbn_buffer_printf(tell(context), "#%" PRIu64 " released %04x", token, packet_id);
}

static void tell_answer(kbn_buffer *told, const char *what, const kbn_mqtt_answer *answer) {
    kbn_buffer_printf(told, "%s %04x", what, answer->packet_id);
    if (answer->verdict != KBN_MQTT_ACCEPTED || answer->reason)
        kbn_buffer_printf(told, " %s: %s", answer->verdict == KBN_MQTT_BUSY ? "busy" : "refused",
                          answer->reason);
    if (answer->granted_qos)
        kbn_buffer_printf(told, " at %d", answer->granted_qos);
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    tell_answer(tell(context), "published", answer);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    tell_answer(tell(context), "subscribed", answer);
}

static void on_completed(void *context, int packet_id) {
    kbn_buffer_printf(tell(context), "completed %04x", packet_id);
}

static void rig_init(rig *self, size_t piece_bytes) {
    *self = (rig){.connect = {.version = 5, .client_id = "c"}, .piece_bytes = piece_bytes};
    self->mqtt = kbn_mqtt_new((kbn_mqtt_hooks){.up = on_up,
                                               .down = on_down,
                                               .message = on_message,
                                               .released = on_released,
                                               .published = on_published,
                                               .completed = on_completed,
                                               .subscribed = on_subscribed,
                                               .context = self},
                              NULL);
}

static void rig_free(rig *self) {
    kbn_mqtt_free(self->mqtt);
    kbn_buffer_free(&self->told);
}

static void receive(rig *self, kbn_cursor bytes) {
    kbn_error err;
    for (size_t size; (size = KBN_MIN(kbn_cursor_left(bytes), self->piece_bytes)); bytes.at += size) {
        KBN_AUTO_FREE void *exact = kbn_memdup(bytes.at, size);
        if (!kbn_mqtt_receive(self->mqtt, kbn_cursor_over(exact, size), self->now_ms, &err)) {
            kbn_mqtt_end(self->mqtt, &err);
            return;
        }
    }
}

static void receive_hex(rig *self, const char *text) {
    KBN_AUTO_BUFFER bytes = {0};
    hex_add(&bytes, text);
    receive(self, kbn_cursor_of(&bytes));
}

/* Writes at most `most` bytes, and appends them to `out` unless that is NULL. */
static void write_out(rig *self, size_t most, kbn_buffer *out) {
    for (;;) {
        kbn_cursor bytes = kbn_mqtt_output(self->mqtt);
        size_t size = KBN_MIN(KBN_MIN(kbn_cursor_left(bytes), self->piece_bytes), most);
        if (!size)
            return;
        if (out)
            kbn_buffer_add(out, bytes.at, size);
        kbn_mqtt_written(self->mqtt, size, self->now_ms);
        most -= size;
    }
}

static void pass_time(rig *self, int64_t span_ms) {
    kbn_error err;
    for (int64_t end_ms = self->now_ms + span_ms, wake_ms;; self->now_ms = KBN_MIN(wake_ms, end_ms)) {
        if (!kbn_mqtt_tick(self->mqtt, self->now_ms, &wake_ms, &err))
            kbn_mqtt_end(self->mqtt, &err);
        require(wake_ms > self->now_ms);
        if (self->now_ms == end_ms)
            return;
    }
}

static void connect_with(rig *self, const char *connack) {
    kbn_mqtt_begin(self->mqtt, &self->connect, self->now_ms);
    write_out(self, SIZE_MAX, NULL);
    receive_hex(self, *connack ? connack : "20 03 00 00 00");
}

/* The arguments are a number, a topic and a payload. A payload that starts with R is retained. */
static void publish(rig *self, const char *verb, const char *arguments) {
    char *rest, topic[16] = "", payload[16] = "";
    int number = (int)strtol(arguments, &rest, 10), packet_id;
    require(sscanf(rest, "%15s %15s", topic, payload) > 0);
    kbn_message message = {.topic = topic,
                           .payload = payload,
                           .payload_size = strlen(payload),
                           .qos = number,
                           .retain = *payload == 'R'};
    kbn_error err;
    bool queued =
        kbn_text_starts_with(verb, "prepare")
            ? kbn_mqtt_prepare(self->mqtt, &message, number, kbn_text_equal(verb, "prepare-again"), &err)
            : kbn_mqtt_publish(self->mqtt, &message, kbn_text_equal(verb, "post") ? NULL : &packet_id, &err);
    if (!queued)
        kbn_buffer_add_text(tell(self), faults[err.fault]);
}

static void change_filters(rig *self, bool subscribe, const char *arguments) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    kbn_mqtt_subscription subscriptions[4];
    for (size_t length; (length = strcspn(arguments, " "));
         arguments += length + (arguments[length] == ' ')) {
        size_t i = KBN_APPEND(filters, kbn_strndup(arguments, length));
        subscriptions[i] =
            (kbn_mqtt_subscription){.filter = filters.items[i], .qos = 2, .identifier = 7, .no_local = true};
    }
    if (!(subscribe ? kbn_mqtt_subscribe_all(self->mqtt, subscriptions, filters.count)
                    : kbn_mqtt_unsubscribe_all(self->mqtt, &filters)))
        kbn_buffer_add_text(tell(self), "not sent");
}

static void perform(rig *self, const char *name, const char *step) {
    KBN_AUTO_FREE char *verb = kbn_strndup(step, strcspn(step, " "));
    const char *rest = step + strlen(verb) + (step[strlen(verb)] == ' ');
    int number = (int)strtol(rest, NULL, 10);
    if (kbn_text_equal(verb, "<")) {
        receive_hex(self, rest);
    } else if (kbn_text_equal(verb, ">")) {
        KBN_AUTO_BUFFER out = {0};
        write_out(self, SIZE_MAX, &out);
        assert_hex(name, kbn_cursor_of(&out), rest);
    } else if (kbn_text_equal(verb, "=")) {
        if (strcmp(kbn_buffer_text(&self->told), rest) != 0)
            fail_with("%s: told \"%s\", want \"%s\"", name, kbn_buffer_text(&self->told), rest);
        kbn_buffer_truncate(&self->told, 0);
    } else if (kbn_text_equal(verb, "+")) {
        pass_time(self, number);
    } else if (kbn_text_equal(verb, "begin")) {
        kbn_mqtt_begin(self->mqtt, &self->connect, self->now_ms);
    } else if (kbn_text_equal(verb, "up")) {
        connect_with(self, rest);
    } else if (kbn_text_equal(verb, "cut")) {
        kbn_mqtt_end(self->mqtt, &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE, .text = "cut"});
    } else if (kbn_text_equal(verb, "leave")) {
        kbn_mqtt_disconnect(self->mqtt);
    } else if (kbn_text_equal(verb, "ack")) {
        kbn_mqtt_ack_through(self->mqtt, (uint64_t)number);
    } else if (kbn_text_equal(verb, "release")) {
        kbn_mqtt_release(self->mqtt, number);
    } else if (strstr(verb, "subscribe")) {
        change_filters(self, *verb == 's', rest);
    } else {
        publish(self, verb, rest);
    }
}

#define MANUAL                                                                                               \
    { .version = 5, .client_id = "c", .session_expiry_s = 60, .manual_acks = true }
#define RESUMED "up 20 03 01 00 00"
#define ONE_AT_A_TIME "up 20 06 00 00 03 21 00 01"
#define PING "> c0 00"
#define PONG "< d0 00"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long steps are wrapped. */
static const struct {
    const char *name;
    const char *steps[28];
    kbn_mqtt_connect connect; /* if it is not the usual one */
} scripts[] = {
    {"a clean session",
     .steps = {"begin", "> 10 11 00 04 'MQTT' 05 02 00 0a 03 21 ff ff 00 01 'c'", "publish 0 t",
               "subscribe t", "= unavailable | not sent", "< 20 03 00 00 00", "leave", "> e0 00"}},
    {"a session with a login",
     {"begin", "> 10 1c 00 04 'MQTT' 05 c0 00 0a 08 11 00 00 00 3c 21 ff ff 00 01 'c' 00 01 'u' 00 01 'p'"},
     {.version = 5, .client_id = "c", .username = "u", .password = "p", .session_expiry_s = 60}},
    {"a login that MQTT cannot carry",
     {"begin", ">", "+ 0",
      "= down, denied: MQTT cannot carry the user name: it is too long, or is not plain text"},
     {.version = 5, .client_id = "c", .username = "\xe9"}},
    {"an assigned identifier is used again",
     {"up 20 07 00 00 04 12 00 01 'x'", "begin", "> 10 11 00 04 'MQTT' 05 02 00 0a 03 21 ff ff 00 01 'x'"},
     {.version = 5}},
    {"MQTT 3.1.1",
     {"begin", "> 10 0d 00 04 'MQTT' 04 02 00 0a 00 01 'c'", "< 20 02 00 00", "subscribe t", "publish 1 t x",
      "> 82 06 80 00 00 01 't' 02  32 06 00 01 't' 80 01 'x'",
      "< 90 03 80 00 01  40 02 80 01  32 06 00 01 't' 00 05 'x'",
      "= subscribed 8000 at 1 | published 8001 | #1 t x", "unsubscribe t",
      "> 40 02 00 05  a2 05 80 02 00 01 't'", "< b0 02 80 02", "= subscribed 8002"},
     {.version = 4, .client_id = "c"}},
    {"refused connections",
     .steps = {"up 20 03 00 87 00", "= down, denied: the broker refuses the connection: Not authorized",
               "up 20 03 00 89 00", "= down, unavailable: the broker refuses the connection: Server busy",
               "up 20 07 00 9c 04 1c 00 01 'b'",
               "= down, unavailable: the broker refuses the connection: Use another server; it refers to b",
               "up 20 02 00 01",
               "= down, denied: the broker speaks only MQTT 3.1.1, and MQTT 5 is needed; upgrade it, or turn "
               "MQTT 5 on"}},
    {"other protocols", .steps = {"up 'HTTP/1.1 400'",
                                  "= down, unavailable: what answers there is no MQTT broker; check the port",
                                  "up 15 03 03", "= down, unavailable: this port expects TLS; use mqtts://"}},
    {"a DISCONNECT is named",
     .steps = {"up", "< e0 01 8e", "= down, unavailable: the broker has hung up: Session taken over", "up",
               "< e0 08 95 06 1f 00 03 'a' 1b 'b'",
               "= down, invalid: the broker has hung up: Packet too large (a?b)", "up", "< e0 00",
               "= down, unavailable: the broker has hung up: Normal disconnection"}},
    {"a broker that breaks the protocol",
     .steps = {"up", "< 20 03 00 00 00", "= down, unavailable: the broker has sent an unexpected CONNACK",
               "up", "< 40 01 00",
               "= down, unavailable: the broker has sent a malformed PUBACK: it ends too soon", "up",
               "< 30 06 00 00 03 23 00 07",
               "= down, unavailable: the broker uses a topic alias, though it was allowed none"}},

    {"QoS 0 is over once it is written",
     .steps = {"up", "publish 0 t x", "post 0 t y", "=", "> 30 05 00 01 't' 00 'x'  30 05 00 01 't' 00 'y'",
               "= published 8000"}},
    {"QoS 1 and its answers",
     .steps =
         {"up", "publish 1 t", "publish 1 t", "publish 1 t",
          "> 32 06 00 01 't' 80 00 00  32 06 00 01 't' 80 01 00  32 06 00 01 't' 80 02 00",
          "< 40 03 80 01 97  40 03 80 00 10  40 03 80 02 87  40 02 80 02  40 02 00 09",
          "= published 8001 busy: Quota exceeded | published 8000 | published 8002 refused: Not authorized"}},
    {"QoS 2", .steps = {"up", "publish 2 t", "> 34 06 00 01 't' 80 00 00", "< 50 02 80 00", "=",
                        "> 62 02 80 00", "< 70 02 80 00", "= published 8000"}},
    {"QoS 2 refused",
     .steps = {ONE_AT_A_TIME, "publish 2 t", "> 34 06 00 01 't' 80 00 00", "< 50 03 80 00 87",
               "= published 8000 refused: Not authorized", "publish 1 t", "> 32 06 00 01 't' 80 01 00"}},
    {"QoS 2 in separate steps holds quota to its end",
     .steps = {ONE_AT_A_TIME, "prepare 5 t", "> 34 06 00 01 't' 00 05 00", "< 50 02 00 05",
               "= published 0005", ">", "prepare 6 t", "= unavailable", "release 5", "release 5",
               "> 62 02 00 05", "publish 1 t", "< 70 02 00 05", "= unavailable | completed 0005",
               "prepare 6 t", "> 34 06 00 01 't' 00 06 00"}},
    {"QoS 2 goes on after a crash",
     {RESUMED, "< 50 02 00 05", ">", "release 5", "prepare-again 6 t",
      "> 62 02 00 05  3c 06 00 01 't' 00 06 00", "< 70 03 00 05 92  50 02 00 06",
      "= completed 0005 | published 0006"},
     MANUAL},
    {"nothing is sent again behind the owner's back",
     .steps = {ONE_AT_A_TIME, "publish 1 t", "post 1 t", "subscribe t", "cut", "= down, unavailable: cut",
               RESUMED, "+ 2000", ">"}},
    {"what a broker lacks", .steps = {"up 20 09 00 00 06 24 01 25 00 29 00", "publish 2 t R", "subscribe t",
                                      "> 32 07 00 01 't' 80 00 00 'R'  82 07 80 01 00 00 01 't' 06",
                                      "prepare 1 t", "publish 1 a/+", "= unavailable | invalid"}},
    {"the packet size holds to the byte",
     .steps =
         {"up 20 08 00 00 05 27 00 00 00 0b", "publish 1 t abcd", "post 0 t abcdef", "prepare 1 t abcd",
          "subscribe ab", "= too large | too large | too large | not sent", "publish 1 t abc",
          "post 0 t abcde", "subscribe a",
          "> 32 09 00 01 't' 80 01 00 'abc'  30 09 00 01 't' 00 'abcde'  82 09 80 02 02 0b 07 00 01 'a' 06"}},
    {"the client waits for quota, in order",
     .steps = {ONE_AT_A_TIME, "post 1 t a", "post 1 t b", "post 0 t c", "> 32 07 00 01 't' 80 00 00 'a'",
               "< 40 02 80 00", "> 32 07 00 01 't' 80 01 00 'b'  30 05 00 01 't' 00 'c'", "< 40 03 80 01 87",
               "= published 8001 refused: Not authorized"}},
    {"the client tries again, in order and ever more slowly",
     .steps = {"up", "post 1 t a", "post 1 t b",
               "> 32 07 00 01 't' 80 00 00 'a'  32 07 00 01 't' 80 01 00 'b'",
               "< 40 03 80 00 97  40 03 80 01 97", "post 1 t c", "+ 99", ">", "+ 1",
               "> 32 07 00 01 't' 80 02 00 'a'", "< 40 03 80 02 97", "+ 199", ">", "+ 1",
               "> 32 07 00 01 't' 80 03 00 'a'", "< 40 02 80 03",
               "> 32 07 00 01 't' 80 04 00 'b'  32 07 00 01 't' 80 05 00 'c'"}},
    {"trying again never rolls a retained value back",
     .steps = {"up", "post 1 t R1", "post 1 t R2",
               "> 33 08 00 01 't' 80 00 00 'R1'  33 08 00 01 't' 80 01 00 'R2'",
               "< 40 03 80 00 97  40 02 80 01", "+ 5000", ">"}},

    {"subscribing",
     .steps = {"up", "subscribe a b", "> 82 0d 80 00 02 0b 07 00 01 'a' 06 00 01 'b' 06",
               "< 90 05 80 00 00 02 01", "= subscribed 8000 at 1", "unsubscribe a b",
               "> a2 09 80 01 00 00 01 'a' 00 01 'b'", "< b0 05 80 01 00 00 11", "= subscribed 8001"}},
    {"the worst refusal counts",
     .steps = {"up", "subscribe a b c", "subscribe a b", "< 90 06 80 00 00 97 87 02  90 05 80 01 00 02 97",
               "= subscribed 8000 refused: Not authorized | subscribed 8001 busy: Quota exceeded"}},
    {"a forbidden filter is refused without being sent",
     .steps = {"up 20 07 00 00 04 28 00 2a 00", "subscribe a/#", "subscribe $share/g/a", "subscribe a#", "=",
               "> c0 00 c0 00 c0 00",
               "= subscribed 8000 refused: Wildcard Subscriptions not supported | subscribed 8001 refused: "
               "Shared Subscriptions not supported | subscribed 8002 refused: Topic Filter invalid",
               "subscribe + a", "> 82 09 80 03 02 0b 07 00 01 'a' 06", "< 90 04 80 03 00 02",
               "= subscribed 8003 refused: Wildcard Subscriptions not supported"}},

    {"receiving", .steps = {"up", "< 30 09 00 01 't' 04 0b 01 0b 02 'a'  32 07 00 01 't' 00 01 00 'b'",
                            "= #1 t a by 1 by 2 | #2 t b", "> 40 02 00 01"}},
    {"QoS 2 is passed on once, across connections",
     .steps = {"up", "< 34 07 00 01 't' 00 01 00 'a'", "> 50 02 00 01", "cut", RESUMED,
               "< 3c 07 00 01 't' 00 01 00 'a'  62 02 00 01", "> 50 02 00 01  70 02 00 01",
               "< 34 07 00 01 't' 00 01 00 'b'", "= #1 t a | down, unavailable: cut | #4 t b", "up",
               "< 34 07 00 01 't' 00 01 00 'c'", "= #5 t c"}},
    {"manual acks",
     {"up", "< 32 07 00 01 't' 00 09 00 'a'  30 05 00 01 't' 00 'b'  34 07 00 01 't' 00 02 00 'c'",
      "= #1 t a | #2 t b | #3 t c", ">", "ack 2", "> 40 02 00 09", "ack 3", "ack 3", "> 50 02 00 02",
      "< 62 02 00 02", "= #4 released 0002", ">", "ack 4", "> 70 02 00 02"},
     MANUAL},
    {"manual acks end with their connection",
     {"up", "< 34 07 00 01 't' 00 01 00 'a'", "cut", "ack 1", RESUMED, "ack 1", ">",
      "< 3c 07 00 01 't' 00 01 00 'a'", "= #1 t a | down, unavailable: cut | #2 t a dup", "ack 1", ">",
      "ack 2", "> 50 02 00 01"},
     MANUAL},
    {"a repeat that waits gets one ack",
     {"up", "< 32 07 00 01 't' 00 01 00 'a'  3a 07 00 01 't' 00 01 00 'a'", "= #1 t a | #2 t a dup", "ack 2",
      "> 40 02 00 01"},
     MANUAL},

    {"no CONNACK", .steps = {"begin", "+ 4999", "=", "+ 1", "= down, unavailable: no answer to CONNECT"}},
    {"keep-alive", .steps = {"up", "+ 9999", ">", "+ 1", PING, PONG, "+ 10000", PING, "+ 9999", "=", "+ 1",
                             "= down, unavailable: no answer to PINGREQ: the broker has fallen silent"}},
    {"the server's keep-alive holds while only messages come",
     .steps = {"up 20 06 00 00 03 13 00 02", "+ 1999", "< 30 05 00 01 't' 00 'a'", ">", "+ 1", PING,
               "= #1 t a"}},
    {"silence names the request",
     .steps = {"up", "publish 1 t", "+ 14999", "=", "+ 1",
               "= down, unavailable: no answer to PUBLISH: the broker has fallen silent"}},
    {"a SUBSCRIBE is passed over",
     .steps = {"up", "subscribe t", "> 82 09 80 00 02 0b 07 00 01 't' 06", "+ 5000", PING, PONG, "+ 10000",
               PING, PONG, "+ 5000", PING, "=", PONG, "+ 0",
               "= down, unavailable: no answer to SUBSCRIBE, though the broker answers later requests"}},
    {"a PUBREL is passed over, and a PINGRESP is lost",
     .steps = {"up",
               "release 1",
               "> 62 02 00 01",
               "+ 5000",
               PING,
               "< 40 02 00 09",
               "+ 10000",
               PING,
               PONG,
               "+ 10000",
               PING,
               PONG,
               "+ 5000",
               PING,
               PONG,
               "+ 10000",
               PING,
               "=",
               PONG,
               "+ 0",
               "= down, unavailable: no answer to PUBREL, though the broker answers later requests"}},
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

TEST(each_sequence_goes_as_specified) {
    for (size_t i = 0; i < 2 * KBN_COUNT(scripts); i++) {
        KBN_AUTO(rig_free) rig self;
        rig_init(&self, i % 2 ? 1 : SIZE_MAX);
        if (scripts[i / 2].connect.version)
            self.connect = scripts[i / 2].connect;
        for (const char *const *step = scripts[i / 2].steps; *step; step++)
            perform(&self, scripts[i / 2].name, *step);
        perform(&self, scripts[i / 2].name, "=");
    }
}

TEST(a_connack_has_the_defaults_and_what_was_asked_for) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, SIZE_MAX);
    self.connect.session_expiry_s = 600;
    connect_with(&self, "");
    kbn_mqtt_connack got = self.connack;
    require(got.version == 5 && got.session_expiry_s == 600 && got.keep_alive_s == 10 && got.max_qos == 2);
    require(got.receive_maximum == 65535 && got.max_packet_bytes == 268435460 && !got.session_present);
    require(got.retain_available && got.wildcards_available && got.identifiers_available);
    connect_with(&self, "20 0b 01 00 08 11 00 00 00 00 13 00 3c");
    require(self.connack.session_present && self.connack.session_expiry_s == 0 &&
            self.connack.keep_alive_s == 60);
}

enum { LARGE_BYTES = 15 << 20, SLOW_BYTES_PER_S = 50000 };

static void publish_large(rig *self) {
    KBN_AUTO_FREE char *payload = kbn_alloc(1, LARGE_BYTES);
    kbn_message message = {.topic = "t", .payload = payload, .payload_size = LARGE_BYTES, .qos = 1};
    require(kbn_mqtt_publish(self->mqtt, &message, &(int){0}, NULL));
}

TEST(unsent_bytes_fall_and_no_deadline_runs_on_a_slow_line) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, SIZE_MAX);
    connect_with(&self, "");
    publish_large(&self);
    perform(&self, "large", "post 0 t");
    perform(&self, "large", "= unavailable");
    for (size_t before; (before = kbn_mqtt_unsent_bytes(self.mqtt)) > SLOW_BYTES_PER_S;
         pass_time(&self, 1000)) {
        write_out(&self, SLOW_BYTES_PER_S, NULL);
        assert_int_equal(kbn_mqtt_unsent_bytes(self.mqtt), before - SLOW_BYTES_PER_S);
    }
    perform(&self, "large", "post 0 t");
    perform(&self, "large", "=");
    pass_time(&self, 30000);
    assert_contains(kbn_buffer_text(&self.told), "no answer to PUBLISH");
}

TEST(no_deadline_runs_while_the_system_drains_or_a_packet_trickles_in_or_reading_is_paused) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, SIZE_MAX);
    connect_with(&self, "");
    publish_large(&self);
    for (size_t left = LARGE_BYTES; left > SLOW_BYTES_PER_S; left -= SLOW_BYTES_PER_S) {
        write_out(&self, SIZE_MAX, NULL);
        kbn_mqtt_in_transit(self.mqtt, left, self.now_ms);
        pass_time(&self, 1000);
    }
    /* The PINGREQs have queued up behind the message, so their answers come at once and prove nothing. */
    for (int i = 0; i < 30; i++)
        receive_hex(&self, "d0 00");
    receive_hex(&self, "30 68 00 01 't' 00");
    for (int i = 0; i < 200; i++) {
        pass_time(&self, 5000);
        write_out(&self, SIZE_MAX, NULL);
        if (i < 100)
            receive_hex(&self, "'x'");
        else
            kbn_mqtt_excuse_silence(self.mqtt, self.now_ms);
    }
    receive_hex(&self, "40 02 80 00");
    perform(&self, "slow", "= #1 t xxxx | published 8000");
}

TEST(our_own_traffic_does_not_hide_a_frozen_broker) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, SIZE_MAX);
    connect_with(&self, "");
    for (int second = 0; second < 22 && kbn_mqtt_is_up(self.mqtt); second++) {
        perform(&self, "frozen", "post 0 t x");
        write_out(&self, SIZE_MAX, NULL);
        kbn_mqtt_in_transit(self.mqtt, 3, self.now_ms);
        pass_time(&self, 1000);
    }
    assert_contains(kbn_buffer_text(&self.told), "no answer to PINGREQ");
}

TEST(a_payload_over_the_limit_is_skipped_and_acknowledged) {
    static const struct {
        size_t payload_size, property_count;
        const char *told;
    } cases[] = {
        {KBN_MAX_MESSAGE_BYTES, 0, "= #1 t xxxx by 3 | #2 t z"},
        {KBN_MAX_MESSAGE_BYTES + 1, 0, "= #1 t  by 3skipped 16777217 | #2 t z"},
        {20000000, 1, "= #1 t  by 3skipped 20000000 | #2 t z"},
        {20000000, 300000, "= #1 t skipped 21500005 | #2 t z"},
    };
    for (size_t i = 0; i < 2 * KBN_COUNT(cases); i++) {
        KBN_AUTO(rig_free) rig self;
        rig_init(&self, i % 2 ? 65521 : SIZE_MAX);
        connect_with(&self, "");
        size_t size = cases[i / 2].payload_size;
        KBN_AUTO_FREE char *payload = memset(kbn_alloc(1, size), 'x', size);
        KBN_AUTO_BUFFER bytes = {0}, properties = {0};
        for (size_t count = 0; count < cases[i / 2].property_count; count++)
            hex_add(&properties, "26 00 00");
        kbn_message message = {.topic = "t",
                               .payload = payload,
                               .payload_size = size,
                               .properties = properties.data,
                               .properties_size = properties.size,
                               .qos = 1};
        kbn_mqtt_encode(5,
                        &(kbn_mqtt_packet){.type = KBN_MQTT_PUBLISH,
                                           .packet_id = 1,
                                           .message = message,
                                           .identifiers = {3},
                                           .identifier_count = 1},
                        &bytes);
        hex_add(&bytes, "30 05 00 01 't' 00 'z'");
        receive(&self, kbn_cursor_of(&bytes));
        perform(&self, "skipping", cases[i / 2].told);
        perform(&self, "skipping", "> 40 02 00 01");
    }
}

TEST(identifiers_come_round_and_skip_those_in_use) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, SIZE_MAX);
    connect_with(&self, "");
    kbn_message message = {.topic = "t", .qos = 1};
    int packet_id = 0, count = 0;
    while (kbn_mqtt_has_quota(self.mqtt))
        count += kbn_mqtt_publish(self.mqtt, &message, &packet_id, NULL);
    assert_int_equal(count, KBN_MQTT_MAX_IN_FLIGHT);
    while (kbn_mqtt_unsubscribe(self.mqtt, "t"))
        count++;
    assert_int_equal(count, 65535 - KBN_MQTT_MAX_OWN_ID);
    receive_hex(&self, "40 02 80 07");
    assert_int_equal(kbn_mqtt_unsubscribe(self.mqtt, "t"), 0x8007);
}

TEST(acks_do_not_pile_up_for_a_broker_that_only_writes) {
    for (int reads = 0; reads < 2; reads++) {
        KBN_AUTO(rig_free) rig self;
        rig_init(&self, SIZE_MAX);
        connect_with(&self, "");
        for (int i = 1; i < 600000 && kbn_mqtt_is_up(self.mqtt); i++) {
            receive(&self, kbn_cursor_over("\x62\x02\x00\x01", 4));
            if (reads && i % 65535 == 0)
                write_out(&self, SIZE_MAX, NULL);
        }
        perform(&self, "acks",
                reads ? "="
                      : "= down, unavailable: the broker goes on sending, and reads no acknowledgements");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sequence_goes_as_specified),
        cmocka_unit_test(a_connack_has_the_defaults_and_what_was_asked_for),
        cmocka_unit_test(unsent_bytes_fall_and_no_deadline_runs_on_a_slow_line),
        cmocka_unit_test(
            no_deadline_runs_while_the_system_drains_or_a_packet_trickles_in_or_reading_is_paused),
        cmocka_unit_test(our_own_traffic_does_not_hide_a_frozen_broker),
        cmocka_unit_test(a_payload_over_the_limit_is_skipped_and_acknowledged),
        cmocka_unit_test(identifiers_come_round_and_skip_those_in_use),
        cmocka_unit_test(acks_do_not_pile_up_for_a_broker_that_only_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
