#include <string.h>

#include "broker_session.h"
#include "testing.h"

#define SESSION KBN_AUTO(kbn_broker_session_free) kbn_broker_session
#define BYTES(text) sizeof(text) - 1, text

TEST(a_brokers_words_are_understood_byte_by_byte) {
    static const struct {
        size_t size;
        const char *words;
        bool is_nats;
        kbn_broker_reply heard;
    } cases[] = {
        {BYTES("\x20\x02\x00\x00"), false, KBN_BROKER_REPLY_WELCOME},
        {BYTES("\x20\x02\x00\x05"), false, KBN_BROKER_REPLY_REFUSAL},
        {BYTES("\x20\x02\x00\x03"), false, KBN_BROKER_REPLY_UNAVAILABLE},
        {BYTES("\x20\x03\x00\x88\x00"), false, KBN_BROKER_REPLY_UNAVAILABLE},
        {BYTES("\x20\x02\x00\x01"), false, KBN_BROKER_REPLY_BAD_VERSION},
        {BYTES("\x20\x03\x00\x84\x00"), false, KBN_BROKER_REPLY_BAD_VERSION},
        {BYTES("\x20\x01\x00"), false, KBN_BROKER_REPLY_INVALID},
        {BYTES("H"), false, KBN_BROKER_REPLY_INVALID},
        {BYTES("INFO {}\r\nPING\r\nPONG\r\n"), true, KBN_BROKER_REPLY_PONG},
        {BYTES("INFO {}\r\n-ERR 'no'\r\n"), true, KBN_BROKER_REPLY_REFUSAL},
        {BYTES("INFO {\"auth_required\": true}\r\n"), true, KBN_BROKER_REPLY_REFUSAL},
        {BYTES("INFO {\"tls_required\": true}\r\n"), true, KBN_BROKER_REPLY_START_TLS},
        {BYTES("SSH-2.0\r\n"), true, KBN_BROKER_REPLY_INVALID},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        SESSION session = {.is_nats = cases[i].is_nats, .mqtt_version = KBN_MQTT_311};
        KBN_AUTO_BUFFER out = {0};
        for (size_t at = 0; at < cases[i].size; at++)
            assert_int_equal(kbn_broker_session_receive(&session, cases[i].words + at, 1, &out),
                             at + 1 == cases[i].size ? cases[i].heard : KBN_BROKER_REPLY_NONE);
    }
}

TEST(a_nats_password_waits_for_tls_where_that_is_expected) {
    static const char *const greetings[] = {"INFO {}\r\n", "INFO {\"tls_available\":true}\r\n",
                                            "INFO {\"tls_required\":true}\r\nPONG\r\n"};
    for (size_t i = 0; i < KBN_COUNT(greetings); i++) {
        SESSION session = {.is_nats = true, .username = "u", .password = "se\"cret", .needs_tls = true};
        KBN_AUTO_BUFFER out = {0};
        assert_int_equal(kbn_broker_session_receive(&session, greetings[i], strlen(greetings[i]), &out),
                         i ? KBN_BROKER_REPLY_START_TLS : KBN_BROKER_REPLY_REFUSAL);
        assert_int_equal(out.size, 0);
        if (!i)
            continue;
        kbn_broker_session_secured(&session, &out);
        assert_contains(out.data, "\"pass\":\"se\\\"cret\"");
        assert_int_equal(kbn_broker_session_receive(&session, "+OK\r\n", 5, &out), KBN_BROKER_REPLY_NONE);
    }
}

static void note_message(void *context, const kbn_message *message) {
    kbn_buffer_printf(context, "%s %zu %d;", message->topic, message->payload_size, message->payload != NULL);
}

TEST(a_huge_message_is_skipped_and_the_session_goes_on) {
    enum { LARGE = 1 << 20, PIECE = 5000 };
    KBN_AUTO_FREE char *payload = kbn_alloc(LARGE, 1);
    for (int version = KBN_MQTT_311; version <= KBN_MQTT_5; version++) {
        KBN_AUTO_BUFFER in = {0}, out = {0}, seen = {0};
        kbn_mqtt_encode(
            version,
            &(kbn_mqtt_packet){.type = KBN_MQTT_CONNACK, .connack = kbn_mqtt_connack_defaults(version)}, &in);
        kbn_mqtt_packet publish = {.type = KBN_MQTT_PUBLISH,
                                   .message = {.topic = "a", .payload = payload, .payload_size = LARGE}};
        kbn_mqtt_encode(version, &publish, &in);
        publish.message = (kbn_message){.topic = "b", .payload = payload, .payload_size = 1};
        kbn_mqtt_encode(version, &publish, &in);
        kbn_mqtt_encode(version, &(kbn_mqtt_packet){.type = KBN_MQTT_PINGRESP}, &in);
        SESSION session = {.mqtt_version = version, .on_message = note_message, .context = &seen};
        kbn_broker_reply reply = KBN_BROKER_REPLY_NONE;
        for (size_t at = 0; at < in.size; at += PIECE) {
            reply = kbn_broker_session_receive(&session, in.data + at, KBN_MIN(PIECE, in.size - at), &out);
            assert_true(session.input.size < KBN_MAX_BROKER_PACKET);
        }
        assert_int_equal(reply, KBN_BROKER_REPLY_PONG);
        assert_string_equal(seen.data, "a 1048576 0;b 1 1;");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_brokers_words_are_understood_byte_by_byte),
        cmocka_unit_test(a_nats_password_waits_for_tls_where_that_is_expected),
        cmocka_unit_test(a_huge_message_is_skipped_and_the_session_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
