/* The parts of the NATS adapter that choose between a subscription's copy of a message and a consumer's. */
#include "testing.h"

#include <stdio.h>
#include <string.h>

#include "broker/nats/reader.h"

enum { MESSAGES = 600, TICK_MS = 5, LAG_TICKS = 10 };

typedef struct {
    char payload[16];
    int subscribed_tick; /* when the subscription brings it */
    int taken;
} sent_message;

static kbn_nats_message message_of(const char *subject, const char *payload) {
    return (kbn_nats_message){.subject = subject, .payload = kbn_cursor_over(payload, strlen(payload))};
}

/* One message is published in each tick, and the stream holds them from `first_held` on. The subscription and
 * the stream's count each lag at random, and the consumer starts once the handover lets it. */
static void hand_over(uint64_t seed, bool are_identical, sent_message sent[MESSAGES]) {
    kbn_random random = {seed};
    kbn_nats_stream stream = {0};
    kbn_strings_add(&stream.subjects, "a.>");
    kbn_nats_handover handover = {0};
    int first_held = 50, first_listed = first_held + (int)kbn_random_below(&random, 50),
        ready = first_listed + 20;
    int next_consumed =
        first_held + (int)kbn_random_below(&random, (uint64_t)(first_listed - first_held) + 1);
    for (int i = 0; i < MESSAGES; i++) {
        sent[i] = (sent_message){.subscribed_tick = i + (int)kbn_random_below(&random, LAG_TICKS)};
        snprintf(sent[i].payload, sizeof sent[i].payload, "%d", are_identical ? 0 : i);
    }
    for (int tick = 0; tick < MESSAGES + 2 * LAG_TICKS; tick++) {
        for (int i = 0; i < MESSAGES; i++) {
            kbn_nats_message message = message_of("a.b", sent[i].payload);
            if (sent[i].subscribed_tick == tick)
                sent[i].taken += tick < first_listed ||
                                 kbn_nats_handover_takes_subscribed(&handover, &message, KBN_BEFORE_COUNT);
        }
        int lag = (int)kbn_random_below(&random, LAG_TICKS), stored = KBN_MIN(tick - lag, MESSAGES - 1);
        if (tick >= first_listed && (tick == first_listed || kbn_random_chance(&random, 0.3))) {
            stream.last_seq = (uint64_t)KBN_MAX(stored - first_held + 1, 0);
            kbn_nats_handover_review(&handover, (kbn_nats_listing){.stream = &stream,
                                                                   .asked_ms = (int64_t)tick * TICK_MS,
                                                                   .now_ms = (int64_t)tick * TICK_MS,
                                                                   .is_subscribed = true,
                                                                   .consumer_is_ready = tick >= ready});
        }
        for (; tick > first_listed && !kbn_nats_handover_is_open(&handover) && next_consumed <= stored;
             next_consumed++) {
            kbn_nats_message message = message_of("a.b", sent[next_consumed].payload);
            uint64_t seq = (uint64_t)(next_consumed - first_held) + 1;
            sent[next_consumed].taken += kbn_nats_handover_takes_consumed(&handover, &stream, &message, seq);
        }
    }
    require(next_consumed == MESSAGES && handover.phase == KBN_HANDOVER_NONE);
    kbn_nats_handover_free(&handover);
    kbn_strings_free(&stream.subjects);
}

TEST(a_handover_takes_each_message_once) {
    static sent_message sent[MESSAGES];
    for (uint64_t seed = 0; seed < 100; seed++) {
        hand_over(seed, false, sent);
        for (int i = 0; i < MESSAGES; i++)
            if (sent[i].taken != 1)
                fail_with("seed %d: message %d was taken %d times", (int)seed, i, sent[i].taken);
    }
}

/* In a cluster the two ways can lag behind each other, and nothing shows the router by how many. */
TEST(a_handover_of_identical_messages_is_off_by_no_more_than_the_lag) {
    static sent_message sent[MESSAGES];
    for (uint64_t seed = 0; seed < 100; seed++) {
        hand_over(seed, true, sent);
        int taken = 0;
        for (int i = 0; i < MESSAGES; i++)
            taken += sent[i].taken;
        if (abs(taken - MESSAGES) > LAG_TICKS)
            fail_with("seed %d: %d were taken", (int)seed, taken);
    }
}

/* Identical messages come before, around and after each count of the server's, and one that comes around a
 * count may be on either side of it. Returns how many more are taken than were published. */
static int hand_over_identical(uint64_t seed, double blurred_share) {
    kbn_random random = {seed};
    kbn_nats_stream stream = {0};
    kbn_strings_add(&stream.subjects, "a.>");
    kbn_nats_message message = message_of("a.b", "the same");
    kbn_nats_handover handover = {0};
    uint64_t published = 0;
    int taken = 0;
    for (int64_t now_ms = 0; handover.phase != KBN_HANDOVER_CANCELLING; now_ms += TICK_MS) {
        uint64_t counts[] = {[KBN_BEFORE_COUNT] = kbn_random_below(&random, 5),
                             [KBN_AROUND_COUNT] = kbn_random_chance(&random, blurred_share) ? LAG_TICKS : 0,
                             [KBN_AFTER_COUNT] = kbn_random_below(&random, 5)};
        stream.last_seq =
            published + counts[KBN_BEFORE_COUNT] + kbn_random_below(&random, counts[KBN_AROUND_COUNT] + 1);
        for (kbn_nats_moment moment = KBN_BEFORE_COUNT; moment <= KBN_AFTER_COUNT; moment++)
            for (; counts[moment]; counts[moment]--, published++)
                taken += kbn_nats_handover_takes_subscribed(&handover, &message, moment);
        /* Some answers are errors. */
        if (kbn_random_chance(&random, 0.8))
            kbn_nats_handover_review(&handover, (kbn_nats_listing){.stream = &stream,
                                                                   .asked_ms = now_ms,
                                                                   .now_ms = now_ms,
                                                                   .is_subscribed = true,
                                                                   .consumer_is_ready = true});
        kbn_nats_handover_step(&handover);
    }
    published += MESSAGES;
    for (uint64_t seq = 1; seq <= published; seq++)
        taken += kbn_nats_handover_takes_consumed(&handover, &stream, &message, seq);
    kbn_nats_handover_free(&handover);
    kbn_strings_free(&stream.subjects);
    return taken - (int)published;
}

TEST(identical_messages_are_counted_exactly_if_they_ever_pause_and_are_never_lost) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        int with_pauses = hand_over_identical(seed, 0.7), without = hand_over_identical(seed, 1);
        if (with_pauses || without < 0 || without > LAG_TICKS)
            fail_with("seed %d: off by %d with pauses, and by %d without", (int)seed, with_pauses, without);
    }
}

static void note_copy(void *log, const kbn_nats_message *copy) {
    kbn_buffer_add(log, copy->payload.at, kbn_cursor_left(copy->payload));
}

TEST(only_copies_that_no_consumer_has_brought_are_released) {
    /* A letter comes by the subscription, and its capital from the consumer. */
    static const char *const cases[][2] = {
        {"aAbBc", "c"}, {"Aab", "b"}, {"abcBA", "c"}, {"aaaA", "aa"}, {"AAaaa", "a"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_nats_copies copies = {0};
        for (const char *step = cases[i][0]; *step; step++) {
            char payload[] = {(char)(*step | 32), 0};
            kbn_nats_message message = message_of("s", payload);
            if (*step & 32)
                kbn_nats_copies_add(&copies, &message, 1, 0);
            else
                kbn_nats_copies_cancel(&copies, &message, 0);
        }
        KBN_AUTO_BUFFER released = {0};
        KBN_AUTO(kbn_strings_free) kbn_strings held = {0};
        kbn_strings_add(&held, "*");
        kbn_nats_copies_release(&copies, &held, note_copy, &released);
        assert_int_equal(released.size, 0);
        kbn_nats_copies_release(&copies, &(kbn_strings){0}, note_copy, &released);
        assert_string_equal(released.data, cases[i][1]);
        assert_int_equal(copies.bytes, 0);
    }
}

TEST(copies_are_bounded_by_size_and_age) {
    kbn_nats_copies copies = {0};
    kbn_nats_message message = message_of("s", "payload");
    for (int i = 0; i < 100; i++)
        kbn_nats_copies_add(&copies, &message, 1, 0);
    require(kbn_nats_copies_trim(&copies, 1000, 0) && copies.bytes <= 1000 && copies.bytes > 0);
    require(!kbn_nats_copies_trim(&copies, 1000, 0));
    require(kbn_nats_copies_trim(&copies, 1000, 60000) && copies.bytes == 0);
}

TEST(a_consumer_gets_the_narrowest_filter_that_the_stream_allows) {
    static const struct {
        const char *subjects[2], *interest[2], *filter;
    } cases[] = {{{"a.>", "z"}, {"a.b.*", "y"}, "a.b.*"},
                 {{"a.*.c", "z"}, {"*.b.>", "y"}, "a.b.c"},
                 {{"a.>", "z"}, {"a.b.c", "a.d.c"}, "a.*.c"},
                 {{"a.b", "a.c"}, {"a.>", "y"}, "all"},
                 {{"a.>", "z"}, {"a", "y"}, "none"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_nats_stream stream = {.subjects = {.items = (char **)cases[i].subjects, .count = 2}};
        KBN_AUTO_FREE char *filter = NULL;
        bool is_wanted = kbn_nats_reader_choose_filter(
            &stream, &(kbn_strings){.items = (char **)cases[i].interest, .count = 2}, &filter);
        assert_string_equal(is_wanted ? (filter ? filter : "all") : "none", cases[i].filter);
    }
}

TEST(both_forms_of_an_ack_subject_are_read) {
    static const char *const subjects[] = {"$JS.ACK.S.C.1.20.3.400.5",
                                           "$JS.ACK._.hash.S.C.1.20.3.400.5.token"};
    kbn_nats_place read;
    for (size_t i = 0; i < KBN_COUNT(subjects); i++) {
        require(kbn_nats_ack_subject_read(subjects[i], &read));
        require(*read.stream.at == 'S' && *read.consumer.at == 'C' && kbn_cursor_left(read.stream) == 1);
        require(read.seq == 20 && read.delivery == 3 && read.stored_ns == 400 && read.waiting == 5);
    }
    require(!kbn_nats_ack_subject_read("$JS.ACK.S.C.1.20.3.400", &read) &&
            !kbn_nats_ack_subject_read(NULL, &read));
    require(!kbn_nats_ack_subject_read("$JS.ACK.S.C.1.-2.3.400.5", &read));
}

static bool read_stored(const char *members, kbn_arena *arena, kbn_nats_message *message,
                        kbn_nats_place *place) {
    KBN_AUTO_FREE char *text =
        kbn_format("{\"message\":{\"seq\":7,\"time\":\"1970-01-01T00:00:02.00000345Z\",%s}}", members);
    json_auto_t *answer = json_loads(text, JSON_ALLOW_NUL, NULL);
    return kbn_nats_stored_read(answer, arena, message, place);
}

TEST(a_fetched_message_is_read_only_if_it_is_as_it_was_published) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_nats_message message;
    kbn_nats_place place;
    require(read_stored("\"subject\":\"a.b\",\"data\":\"AGE=\"", &arena, &message, &place));
    require(place.seq == 7 && place.stored_ns == 2000003450 && !kbn_cursor_left(message.headers));
    require(kbn_cursor_left(message.payload) == 2 && memcmp(message.payload.at, "\0a", 2) == 0);
    static const char *const bad[] = {"\"data\":\"\"", "\"subject\":\"a\",\"data\":\"A\"",
                                      "\"subject\":\"a\",\"hdrs\":5", "\"subject\":\"a\\ufffd\"",
                                      "\"subject\":\"a\\u0000b\""};
    for (size_t i = 0; i < KBN_COUNT(bad); i++)
        if (read_stored(bad[i], &arena, &message, &place))
            fail_with("%s was read", bad[i]);
}

static void take_listing(kbn_nats_streams *streams, int last_seq, const char *missing) {
    KBN_AUTO_FREE char *page =
        kbn_format("{\"total\":1,\"limit\":256,\"missing\":[%s],\"streams\":[{\"config\":{\"name\":"
                   "\"S\",\"subjects\":[\"a.>\"]},\"created\":\"2026-03-01T09:30:00.123456789Z\","
                   "\"state\":{\"last_seq\":%d}}]}",
                   missing, last_seq);
    streams->call = (kbn_nats_call){.state = KBN_CALL_ANSWERED, .answer = json_loads(page, 0, NULL)};
    require(kbn_nats_streams_step(streams));
}

/* A consumer that began after the empty stream's last message would forward all of its history. */
TEST(a_stream_whose_servers_are_away_is_not_taken_for_an_empty_one) {
    kbn_nats_env env = {0};
    kbn_nats_streams streams = {.env = &env};
    take_listing(&streams, 0, "\"S\"");
    require(streams.is_partial && !streams.all.count);
    take_listing(&streams, 7, "");
    take_listing(&streams, 0, "\"S\"");
    const kbn_nats_stream *stream = kbn_nats_streams_holding(&streams, "a.b");
    require(!streams.is_partial && streams.all.count == 1 && stream && stream->last_seq == 7);
    require(!kbn_nats_streams_holding(&streams, "a"));
    kbn_nats_streams_free(&streams);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handover_takes_each_message_once),
        cmocka_unit_test(a_handover_of_identical_messages_is_off_by_no_more_than_the_lag),
        cmocka_unit_test(identical_messages_are_counted_exactly_if_they_ever_pause_and_are_never_lost),
        cmocka_unit_test(only_copies_that_no_consumer_has_brought_are_released),
        cmocka_unit_test(copies_are_bounded_by_size_and_age),
        cmocka_unit_test(a_consumer_gets_the_narrowest_filter_that_the_stream_allows),
        cmocka_unit_test(both_forms_of_an_ack_subject_are_read),
        cmocka_unit_test(a_fetched_message_is_read_only_if_it_is_as_it_was_published),
        cmocka_unit_test(a_stream_whose_servers_are_away_is_not_taken_for_an_empty_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
