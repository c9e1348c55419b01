#include "testing.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "kbn/net/mqtt_codec.h"
#include "kbn/net/nats_client.h"
#include "kbn/net/nats_properties.h"
#include "kbn/net/nats_subject.h"

static kbn_cursor over(const char *text) {
    return kbn_cursor_over(text, strlen(text));
}

/* ---- Subjects ---- */

TEST(topics_and_subjects_map_as_in_the_gateway) {
    static const char *const pairs[][2] = {
        {"a", "a"},       {"a/b/c", "a.b.c"}, {"/a", "/.a"},       {"a/", "a./"},       {"a//b", "a./.b"},
        {"//a", "/./.a"}, {"/", "/./"},       {"a.b/c", "a//b.c"}, {"./..", "//.////"}, {"a*/>b", "a*.>b"}};
    for (size_t i = 0; i < KBN_COUNT(pairs); i++) {
        KBN_AUTO_BUFFER subject = {0}, topic = {0};
        require(kbn_nats_subject_of(pairs[i][0], &subject, NULL) &&
                kbn_nats_topic_of(pairs[i][1], &topic, NULL));
        assert_string_equal(subject.data, pairs[i][1]);
        assert_string_equal(topic.data, pairs[i][0]);
    }
}

TEST(what_has_no_counterpart_says_why) {
    static const struct {
        bool is_topic;
        const char *text, *cause;
    } cases[] = {{true, "a b", "blank"},
                 {true, "a\r\nPUB b 0", "control"},
                 {true, "a/*", "wildcard"},
                 {true, ">/a", "wildcard"},
                 {true, "", "empty"},
                 {false, "a/b", "within a token"},
                 {false, "a///b", "within a token"},
                 {false, "a..b", "empty token"},
                 {false, "a.*", "wildcard"},
                 {false, "a.b#", "a + or a #"},
                 {false, "a.\xff", "UTF-8"},
                 {false, "/", "no text"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER out = {0};
        kbn_error err;
        require(!(cases[i].is_topic ? kbn_nats_subject_of : kbn_nats_topic_of)(cases[i].text, &out, &err));
        assert_contains(err.text, cases[i].cause);
        require(cases[i].is_topic || kbn_mqtt_message_check(&(kbn_message){.topic = out.data}, NULL));
    }
}

static char *random_topic(kbn_random *random, bool is_filter) {
    KBN_AUTO_BUFFER topic = {0};
    for (uint64_t levels = 1 + kbn_random_below(random, 3); levels; levels--) {
        bool is_wild = is_filter && kbn_random_chance(random, 0.4);
        kbn_buffer_add_text(&topic, is_wild ? PICK(random, "+", levels == 1 ? "#" : "+")
                                            : PICK(random, "a", "b", "", "a.b"));
        kbn_buffer_add_text(&topic, levels > 1 ? "/" : "");
    }
    return kbn_strdup(topic.size ? topic.data : "a");
}

static kbn_strings patterns_of(const char *filter) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    kbn_strings patterns = {0};
    kbn_strings_add(&filters, filter);
    kbn_nats_patterns_of_interest(&filters, &patterns);
    return patterns;
}

TEST(patterns_match_just_what_their_filters_do) {
    kbn_random random = {19};
    for (int round = 0; round < 20000; round++) {
        KBN_AUTO_FREE char *topic = random_topic(&random, false), *filter = random_topic(&random, true);
        KBN_AUTO_FREE char *other = random_topic(&random, true);
        KBN_AUTO(kbn_strings_free) kbn_strings ours = patterns_of(filter), theirs = patterns_of(other);
        KBN_AUTO_BUFFER subject = {0};
        require(kbn_nats_subject_of(topic, &subject, NULL));
        if (kbn_nats_any_covers(&ours, subject.data) != kbn_topic_matches(filter, topic))
            fail_with("round %d: %s on %s", round, filter, topic);
        const char *a = ours.items[0], *b = theirs.items[0];
        KBN_AUTO_FREE char *met = kbn_nats_intersect(a, b), *joined = kbn_nats_join(a, b);
        bool in_both = kbn_nats_covers(a, subject.data) && kbn_nats_covers(b, subject.data);
        if (in_both != (met && kbn_nats_covers(met, subject.data)) || !kbn_nats_covers(joined, a) ||
            !kbn_nats_covers(joined, b))
            fail_with("round %d: %s and %s on %s", round, a, b, subject.data);
    }
    KBN_AUTO(kbn_strings_free) kbn_strings inboxes = patterns_of("_INBOX/#"), blank = patterns_of("a b/#");
    assert_int_equal(inboxes.count + blank.count, 0);
}

/* ---- Properties ---- */

static bool headers_for(const char *name, const char *value, kbn_buffer *headers, kbn_error *err) {
    KBN_AUTO_BUFFER properties = {0};
    kbn_put_uint(&properties, KBN_USER_PROPERTY);
    kbn_put_bytes(&properties, name, strlen(name));
    kbn_put_bytes(&properties, value, strlen(value));
    return kbn_nats_headers_of(kbn_cursor_of(&properties), "a.b", (uint64_t[]){1, 2}, true, headers, err);
}

TEST(no_property_adds_a_line_or_commands_the_server) {
    static const char *const refused[][2] = {
        {"a", "b\r\nNats-Rollup: all"}, {"a", "b\n"}, {"a\r\nb", "c"}, {"a:b", "c"}, {"a b", "c"}, {"", "c"}};
    for (size_t i = 0; i < KBN_COUNT(refused); i++) {
        KBN_AUTO_BUFFER headers = {0};
        kbn_error err;
        require(!headers_for(refused[i][0], refused[i][1], &headers, &err));
        assert_contains(err.text, "cannot be a NATS header");
    }
    KBN_AUTO_BUFFER headers = {0};
    require(headers_for("nats-Rollup", "all", &headers, NULL));
    assert_contains(headers.data, "\r\nOriginal-nats-Rollup: all\r\n\r\n");
    require(headers_for("Nmqtt-Pub", "1", &headers, NULL));
    assert_contains(headers.data, "\r\nOriginal-Nmqtt-Pub: 1\r\n");
}

TEST(the_mark_of_a_delivery_holds_for_one_subject) {
    KBN_AUTO_BUFFER headers = {0};
    require(headers_for("a", "b", &headers, NULL));
    kbn_nats_message message = {.subject = "a.b", .headers = kbn_cursor_of(&headers)};
    require(kbn_nats_is_delivery(&message));
    message.subject = "a.c";
    require(!kbn_nats_is_delivery(&message));
    require(!kbn_nats_is_delivery(
        &(kbn_nats_message){.subject = "a.b", .headers = over("NATS/1.0\r\nNats-Msg-Id: 7\r\n\r\n")}));
}

TEST(any_headers_that_are_taken_make_a_valid_message) {
    KBN_AUTO_BUFFER properties = {0};
    require(kbn_nats_properties_of(
        over("NATS/1.0\r\nContent-Type: a\r\ncontent-type: b\r\nMqtt-Payload-Format: 7\r\n"
             "Mqtt-Response-Topic: a/#\r\nMqtt-Correlation-Data: stale\r\n\r\n"),
        (kbn_nats_response){.correlation = over("kept")}, &properties, NULL));
    kbn_message message = {.topic = "a", .properties = properties.data, .properties_size = properties.size};
    require(kbn_mqtt_message_check(&message, NULL));
    kbn_nats_response response = kbn_nats_response_of(kbn_cursor_of(&properties));
    require(!response.topic.at && kbn_cursor_left(response.correlation) == 4);
    assert_memory_equal(response.correlation.at, "kept", 4);
}

/* ---- The client ---- */

static void note_message(void *log, const kbn_nats_message *message) {
    kbn_buffer_printf(log, "[%s %s %d %zu+%zu %zu]", message->subject, message->reply ? message->reply : "-",
                      kbn_nats_status(message->headers), kbn_cursor_left(message->headers),
                      kbn_cursor_left(message->payload), message->skipped_bytes);
}

static void note_denial(void *log, kbn_nats_violation violation, const char *subject) {
    kbn_buffer_printf(log, "[%s %s]", violation == KBN_NATS_PUBLISH_DENIED ? "pub" : "sub", subject);
}

static kbn_nats *logged_in(kbn_buffer *log) {
    kbn_nats *nats =
        kbn_nats_new((kbn_nats_hooks){.message = note_message, .denied = note_denial, .context = log}, NULL);
    require(kbn_nats_receive(nats, over("INFO {\"headers\":true,\"max_payload\":100}\r\n"), 1, NULL));
    kbn_nats_log_in(nats, &(kbn_nats_connect){.name = "a\"\r\n", .token = "t", .keep_alive_ms = 10000}, 1);
    require(kbn_nats_receive(nats, over("PONG\r\nINFO {\"max_payload\":10}\r\nPONG\r\n"), 1, NULL));
    require(kbn_nats_is_up(nats));
    kbn_nats_written(nats, kbn_nats_unsent_bytes(nats));
    return nats;
}

TEST(input_reads_the_same_in_pieces_of_any_size) {
    const char *input = "MSG a 1 2\r\n\r\n\r\nPING\r\nHMSG b 2 r 16 16\r\nNATS/1.0 503\r\n\r\n\r\n+OK\r\n"
                        "-ERR 'Permissions Violation for Publish to \"a\\\"\\u00a0\"'\r\nMSG c 3  0\r\n\r\n";
    for (size_t piece = 1; piece <= strlen(input); piece++) {
        KBN_AUTO_BUFFER log = {0};
        kbn_nats *nats = logged_in(&log);
        for (size_t at = 0; at < strlen(input); at += piece)
            require(kbn_nats_receive(nats, kbn_cursor_over(input + at, KBN_MIN(piece, strlen(input) - at)), 1,
                                     NULL));
        assert_string_equal(log.data, "[a - 0 0+2 0][b r 503 16+0 0][pub a\"\u00a0][c - 0 0+0 0]");
        assert_string_equal(kbn_nats_output(nats).at, "PONG\r\n");
        kbn_nats_free(nats);
    }
}

TEST(a_message_that_is_too_large_is_skipped_as_it_streams_by) {
    enum { PIECE = 1 << 20, PIECES = 17 };
    KBN_AUTO_BUFFER log = {0};
    KBN_AUTO_FREE char *piece = kbn_alloc(1, PIECE);
    kbn_nats *nats = logged_in(&log);
    require(kbn_nats_receive(nats, over("MSG a 1 17825792\r\n"), 1, NULL));
    for (int i = 0; i < PIECES; i++)
        require(kbn_nats_receive(nats, kbn_cursor_over(piece, PIECE), 1, NULL));
    require(kbn_nats_receive(nats, over("\r\nMSG b 1 0\r\n\r\n"), 1, NULL));
    assert_string_equal(log.data, "[a - 0 0+0 17825792][b - 0 0+0 0]");
    require(kbn_nats_receive(nats, kbn_cursor_over(piece, PIECE), 1, NULL));
    require(!kbn_nats_receive(nats, over("the line goes on"), 1, NULL));
    kbn_nats_free(nats);
}

TEST(bad_input_ends_the_connection_with_its_cause) {
    static const struct {
        const char *input, *cause;
        kbn_fault fault;
    } cases[] = {{"MSG a 1\r\n", "cannot be read", KBN_FAULT_UNAVAILABLE},
                 {"MSG a 1 -1\r\n", "cannot be read", KBN_FAULT_UNAVAILABLE},
                 {"HMSG a 1 3 2\r\n", "cannot be read", KBN_FAULT_UNAVAILABLE},
                 {"MSG a 1 1\r\nabc", "cannot be read", KBN_FAULT_UNAVAILABLE},
                 {"-ERR 'Maximum Payload Violation'\r\n", "Payload", KBN_FAULT_TOO_LARGE},
                 {"-ERR 'User Authentication Expired'\r\n", "credentials_file", KBN_FAULT_DENIED}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER log = {0};
        kbn_nats *nats = logged_in(&log);
        kbn_error err;
        require(!kbn_nats_receive(nats, over(cases[i].input), 1, &err));
        assert_contains(err.text, cases[i].cause);
        assert_int_equal(err.fault, cases[i].fault);
        kbn_nats_free(nats);
    }
}

TEST(it_keeps_to_the_latest_limit_and_gives_up_on_silence) {
    KBN_AUTO_BUFFER log = {0};
    kbn_nats *nats = logged_in(&log);
    kbn_error err;
    require(
        !kbn_nats_publish(nats, &(kbn_nats_message){.subject = "a", .payload = over("12345678901")}, &err));
    assert_contains(err.text, "max_payload of 10");
    require(kbn_nats_publish(
        nats, &(kbn_nats_message){.subject = "a", .reply = "r", .payload = over("1234567890")}, NULL));
    require(kbn_nats_tick(nats, 10001, 0, NULL) && kbn_nats_tick(nats, 20000, 0, NULL));
    assert_string_equal(kbn_nats_output(nats).at, "PUB a r 10\r\n1234567890\r\nPING\r\n");
    require(kbn_nats_tick(nats, 20001, 1, NULL) && !kbn_nats_tick(nats, 20001, 0, NULL));
    kbn_nats_free(nats);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(topics_and_subjects_map_as_in_the_gateway),
        cmocka_unit_test(what_has_no_counterpart_says_why),
        cmocka_unit_test(patterns_match_just_what_their_filters_do),
        cmocka_unit_test(no_property_adds_a_line_or_commands_the_server),
        cmocka_unit_test(the_mark_of_a_delivery_holds_for_one_subject),
        cmocka_unit_test(any_headers_that_are_taken_make_a_valid_message),
        cmocka_unit_test(input_reads_the_same_in_pieces_of_any_size),
        cmocka_unit_test(a_message_that_is_too_large_is_skipped_as_it_streams_by),
        cmocka_unit_test(bad_input_ends_the_connection_with_its_cause),
        cmocka_unit_test(it_keeps_to_the_latest_limit_and_gives_up_on_silence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
