/* The bytes are written out from the specifications of MQTT 5 and 3.1.1. */
#include <string.h>

#include "hex.h"
#include "kbn/net/mqtt_codec.h"
#include "testing.h"

#define PROPERTIES(text) .properties = (text), .properties_size = sizeof(text) - 1
#define PAYLOAD(text) .payload = (text), .payload_size = sizeof(text) - 1
#define ALL_AVAILABLE                                                                                        \
    .max_qos = 2, .retain_available = true, .wildcards_available = true, .identifiers_available = true,      \
    .shared_available = true

static const kbn_mqtt_subscription filters[] = {
    {.filter = "a/#",
     .qos = 2,
     .identifier = 200,
     .no_local = true,
     .retain_as_published = true,
     .no_replay = true},
    {.filter = "b", .qos = 1, .replay_if_new = true},
};
static const uint8_t granted[] = {2, 0x87};

static const struct {
    int version;
    const char *bytes;
    kbn_mqtt_packet packet;
} packets[] = {
    {5,
     "10 0e 00 04 'MQTT' 05 02 00 0a 00 00 01 'c'",
     {.type = KBN_MQTT_CONNECT,
      .connect = {.version = 5, .clean_start = true, .keep_alive_s = 10, .client_id = "c"}}},
    {5,
     "10 21 00 04 'MQTT' 05 c0 01 00 0d 11 00 01 51 80 21 ff ff 27 00 00 07 d0 00 01 'c' 00 01 'u' 00 01 'p'",
     {.type = KBN_MQTT_CONNECT,
      .connect = {.version = 5,
                  .keep_alive_s = 256,
                  .client_id = "c",
                  .username = "u",
                  .password = "p",
                  .session_expiry_s = 86400,
                  .receive_maximum = 65535,
                  .max_packet_bytes = 2000}}},
    {5,
     "10 16 00 04 'MQTT' 05 2c 00 00 00 00 00 02 01 01 00 01 'w' 00 01 'x'",
     {.type = KBN_MQTT_CONNECT,
      .connect = {.version = 5, .client_id = "", .has_will = true},
      .message = {.topic = "w", PAYLOAD("x"), PROPERTIES("\x01\x01\x01"), .qos = 1, .retain = true}}},
    {4,
     "10 13 00 04 'MQTT' 04 c2 00 0a 00 01 'c' 00 01 'u' 00 01 'p'",
     {.type = KBN_MQTT_CONNECT,
      .connect = {.version = 4,
                  .clean_start = true,
                  .keep_alive_s = 10,
                  .client_id = "c",
                  .username = "u",
                  .password = "p"}}},
    {5, "20 03 01 00 00", {.type = KBN_MQTT_CONNACK, .connack = {.session_present = true, ALL_AVAILABLE}}},
    {5,
     "20 21 00 00 1e 11 00 00 00 3c 12 00 01 'x' 13 00 05 21 00 14 24 01 25 00 27 00 00 07 d0 28 00 29 00 2a "
     "00",
     {.type = KBN_MQTT_CONNACK,
      .has_session_expiry = true,
      .has_keep_alive = true,
      .assigned_client_id = "x",
      .connack = {.session_expiry_s = 60,
                  .keep_alive_s = 5,
                  .receive_maximum = 20,
                  .max_qos = 1,
                  .max_packet_bytes = 2000}}},
    {5,
     "20 0c 00 9c 09 1f 00 02 'go' 1c 00 01 'b'",
     {.type = KBN_MQTT_CONNACK, .reason = 0x9c, .reason_string = "go", .server_reference = "b"}},
    {4, "20 02 01 00", {.type = KBN_MQTT_CONNACK, .connack = {.session_present = true}}},
    {4, "20 02 00 04", {.type = KBN_MQTT_CONNACK, .reason = 0x86}},
    {5, "30 04 00 01 't' 00", {.type = KBN_MQTT_PUBLISH, .message = {.topic = "t"}}},
    {5,
     "3d 08 00 01 't' 12 34 00 'hi'",
     {.type = KBN_MQTT_PUBLISH,
      .packet_id = 0x1234,
      .dup = true,
      .message = {.topic = "t", PAYLOAD("hi"), .qos = 2, .retain = true}}},
    {5,
     "32 2c 00 01 't' 00 01 25 01 01 03 00 01 'c' 08 00 01 'r' 09 00 02 00 ff 26 00 01 'k' 00 01 'v' 26 00 "
     "00 00 00 02 00 00 00 09 0b 01 0b c8 01 'x'",
     {.type = KBN_MQTT_PUBLISH,
      .packet_id = 1,
      .identifiers = {1, 200},
      .identifier_count = 2,
      .message = {.topic = "t",
                  PAYLOAD("x"),
                  .qos = 1,
                  .expires = true,
                  .expiry_s = 9,
                  PROPERTIES("\001\001\001\003\001c\010\001r\011\002\000\377&\001k\001v&\000\000")}}},
    {5,
     "32 0f 00 01 't' 00 01 09 03 00 00 08 00 00 09 00 00",
     {.type = KBN_MQTT_PUBLISH,
      .packet_id = 1,
      .message = {.topic = "t", .qos = 1, PROPERTIES("\003\000\010\000\011\000")}}},
    {5, "30 06 00 00 03 23 00 07", {.type = KBN_MQTT_PUBLISH, .topic_alias = 7, .message = {.topic = ""}}},
    {4,
     "33 07 00 01 't' 00 01 'hi'",
     {.type = KBN_MQTT_PUBLISH,
      .packet_id = 1,
      .message = {.topic = "t", PAYLOAD("hi"), .qos = 1, .retain = true}}},
    {5, "40 02 00 01", {.type = KBN_MQTT_PUBACK, .packet_id = 1}},
    {5, "40 03 ff ff 97", {.type = KBN_MQTT_PUBACK, .packet_id = 65535, .reason = 0x97}},
    {5,
     "50 09 00 01 87 05 1f 00 02 'no'",
     {.type = KBN_MQTT_PUBREC, .packet_id = 1, .reason = 0x87, .reason_string = "no"}},
    {5, "62 02 00 01", {.type = KBN_MQTT_PUBREL, .packet_id = 1}},
    {5, "70 03 00 01 92", {.type = KBN_MQTT_PUBCOMP, .packet_id = 1, .reason = 0x92}},
    {4, "62 02 00 01", {.type = KBN_MQTT_PUBREL, .packet_id = 1}},
    {5,
     "82 10 00 01 03 0b c8 01 00 03 'a/#' 2e 00 01 'b' 11",
     {.type = KBN_MQTT_SUBSCRIBE, .packet_id = 1, .subscriptions = filters, .subscription_count = 2}},
    {4,
     "82 0c 00 01 00 03 'a/#' 02 00 01 'b' 01",
     {.type = KBN_MQTT_SUBSCRIBE, .packet_id = 1, .subscriptions = filters, .subscription_count = 2}},
    {5,
     "90 05 00 01 00 02 87",
     {.type = KBN_MQTT_SUBACK, .packet_id = 1, .reasons = granted, .reason_count = 2}},
    {4,
     "90 04 00 01 02 80",
     {.type = KBN_MQTT_SUBACK, .packet_id = 1, .reasons = granted, .reason_count = 2}},
    {5,
     "a2 0b 00 01 00 00 03 'a/#' 00 01 'b'",
     {.type = KBN_MQTT_UNSUBSCRIBE, .packet_id = 1, .subscriptions = filters, .subscription_count = 2}},
    {4,
     "a2 07 00 01 00 03 'a/#'",
     {.type = KBN_MQTT_UNSUBSCRIBE, .packet_id = 1, .subscriptions = filters, .subscription_count = 1}},
    {5,
     "b0 04 00 01 00 87",
     {.type = KBN_MQTT_UNSUBACK, .packet_id = 1, .reasons = granted + 1, .reason_count = 1}},
    {4, "b0 02 00 01", {.type = KBN_MQTT_UNSUBACK, .packet_id = 1}},
    {5, "c0 00", {.type = KBN_MQTT_PINGREQ}},
    {4, "d0 00", {.type = KBN_MQTT_PINGRESP}},
    {5, "e0 00", {.type = KBN_MQTT_DISCONNECT}},
    {5, "e0 01 8e", {.type = KBN_MQTT_DISCONNECT, .reason = 0x8e}},
    {4, "e0 00", {.type = KBN_MQTT_DISCONNECT, .reason = 0x8e}},
    {5, "f0 02 18 00", {.type = KBN_MQTT_AUTH, .reason = 0x18}},
};

static void assert_encodes_to(int version, const kbn_mqtt_packet *packet, const char *bytes) {
    KBN_AUTO_BUFFER out = {0};
    kbn_mqtt_encode(version, packet, &out);
    assert_hex("encoding", kbn_cursor_of(&out), bytes);
    assert_int_equal(kbn_mqtt_encoded_size(version, packet), out.size);
}

TEST(each_packet_is_encoded_as_specified) {
    for (size_t i = 0; i < KBN_COUNT(packets); i++)
        assert_encodes_to(packets[i].version, &packets[i].packet, packets[i].bytes);
}

/* The test above holds the encoder to the bytes, so this one holds the decoder to the fields. */
TEST(each_packet_is_decoded_once_it_is_whole) {
    for (size_t i = 0; i < KBN_COUNT(packets); i++) {
        KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = packets[i].version};
        KBN_AUTO_BUFFER bytes = {0};
        hex_add(&bytes, packets[i].bytes);
        kbn_mqtt_packet packet;
        for (size_t size = 0; size < bytes.size; size++) {
            kbn_cursor part = kbn_cursor_over(bytes.data, size);
            assert_int_equal(kbn_mqtt_decode(&decoder, &part, &packet, NULL), KBN_MQTT_INCOMPLETE);
            assert_int_equal(kbn_cursor_left(part), size);
        }
        hex_add(&bytes, "c0");
        kbn_cursor in = kbn_cursor_of(&bytes);
        kbn_error err = {0};
        if (kbn_mqtt_decode(&decoder, &in, &packet, &err) != KBN_MQTT_COMPLETE)
            fail_with("%s: %s", packets[i].bytes, err.text);
        assert_int_equal(kbn_cursor_left(in), 1);
        assert_encodes_to(packets[i].version, &packet, packets[i].bytes);
    }
}

TEST(a_malformed_packet_is_named) {
    static const struct {
        int version;
        const char *bytes, *flaw;
    } cases[] = {
        {5, "00 00", "no such packet"},
        {4, "f0 00", "no such packet"},
        {5, "30 80 80 80 80", "more than four bytes"},
        {5, "41 02 00 01", "PUBACK: its flags"},
        {5, "60 02 00 01", "PUBREL: its flags"},
        {5, "40 01 00", "ends too soon"},
        {5, "40 02 00 00", "identifier is 0"},
        {4, "40 03 00 01 00", "left over"},
        {5, "d0 01 00", "left over"},
        {5, "20 02 00 00", "ends too soon"},
        {5, "20 03 02 00 00", "flags"},
        {4, "20 02 00 06", "unknown"},
        {5, "20 06 00 00 03 21 00 00", "out of range"},
        {5, "20 05 00 00 02 25 02", "out of range"},
        {5, "20 07 00 00 04 24 01 24 01", "twice"},
        {5, "20 05 00 00 02 01 01", "does not belong"},
        {5, "20 05 00 00 02 7f 01", "does not belong"},
        {5, "20 06 00 00 02 21 00 01", "ends too soon"},
        {5, "36 06 00 01 't' 00 01 00", "QoS is 3"},
        {5, "30 03 00 00 00", "no topic"},
        {5, "30 04 00 09 't' 00", "ends too soon"},
        {5, "30 04 00 01 00 00", "NUL"},
        {5, "30 06 00 03 ed a0 80 00", "not UTF-8"},
        {5, "30 04 00 01 't' 05", "ends too soon"},
        {5, "30 06 00 01 't' 02 0b 00", "out of range"},
        {5, "82 03 00 01 00", "no filter"},
        {5, "82 07 00 01 00 00 01 't' 30", "options"},
        {4, "82 06 00 01 00 01 't' 04", "options"},
        {5, "90 03 00 01 00", "no reason code"},
        {5, "90 04 00 01 00 03", "unknown"},
        {5, "10 0c 00 04 'MQTT' 06 02 00 0a 00 00", "neither"},
        {4, "10 0c 00 04 'MQTT' 04 03 00 0a 00 00", "flags"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = cases[i].version};
        KBN_AUTO_BUFFER bytes = {0};
        hex_add(&bytes, cases[i].bytes);
        kbn_cursor in = kbn_cursor_of(&bytes);
        kbn_error err = {0};
        if (kbn_mqtt_decode(&decoder, &in, &(kbn_mqtt_packet){0}, &err) != KBN_MQTT_MALFORMED ||
            !strstr(err.text, cases[i].flaw))
            fail_with("%s: got \"%s\", want \"%s\"", cases[i].bytes, err.text, cases[i].flaw);
    }
}

TEST(a_remaining_length_grows_at_the_specified_sizes) {
    static const struct {
        size_t length;
        const char *header;
    } cases[] = {{127, "30 7f"},         {128, "30 80 01"},        {16383, "30 ff 7f"},
                 {16384, "30 80 80 01"}, {2097151, "30 ff ff 7f"}, {2097152, "30 80 80 80 01"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *payload = kbn_alloc(1, cases[i].length);
        KBN_AUTO_BUFFER out = {0};
        kbn_message message = {.topic = "t", .payload = payload, .payload_size = cases[i].length - 4};
        kbn_mqtt_encode(5, &(kbn_mqtt_packet){.type = KBN_MQTT_PUBLISH, .message = message}, &out);
        assert_hex("header", kbn_cursor_over(out.data, out.size - cases[i].length), cases[i].header);
        size_t size = 0;
        assert_int_equal(kbn_mqtt_measure(kbn_cursor_over(out.data, 5), &size), KBN_MQTT_COMPLETE);
        assert_int_equal(size, out.size);
    }
}

TEST(a_message_that_mqtt_forbids_is_refused) {
    static const kbn_message cases[] = {
        {.topic = ""},
        {.topic = "a/+"},
        {.topic = "#"},
        {.topic = "a\nb"},
        {.topic = "\xe9"},
        {.topic = "\xef\xbf\xbf"},
        {.topic = "t", PROPERTIES("\001\001\002")},
        {.topic = "t", PROPERTIES("\001\000")},
        {.topic = "t", PROPERTIES("\003\001\000")},
        {.topic = "t", PROPERTIES("\003\001a\003\001a")},
        {.topic = "t", PROPERTIES("\010\001#")},
        {.topic = "t", PROPERTIES("\013\001\001")},
        {.topic = "t", PROPERTIES("&\001k")},
        {.topic = "t", PROPERTIES("\011\005a")},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        if (kbn_mqtt_message_check(&cases[i], NULL))
            fail_with("case %zu is accepted", i);
    KBN_AUTO_FREE char *topic = memset(kbn_alloc(1, 65537), 't', 65536);
    assert_false(kbn_mqtt_message_check(&(kbn_message){.topic = topic}, NULL));
    assert_true(kbn_mqtt_message_check(&(kbn_message){.topic = topic + 1}, NULL));
    assert_true(kbn_mqtt_message_check(
        &(kbn_message){.topic = "zürich/ ", PROPERTIES("\003\000&\000\000&\000\000")}, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_packet_is_encoded_as_specified),
        cmocka_unit_test(each_packet_is_decoded_once_it_is_whole),
        cmocka_unit_test(a_malformed_packet_is_named),
        cmocka_unit_test(a_remaining_length_grows_at_the_specified_sizes),
        cmocka_unit_test(a_message_that_mqtt_forbids_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
