/* What the adapter makes of packet identifiers, and how far it acknowledges. */
#include "broker/mqtt/sequence.h"
#include "broker/mqtt/tokens.h"
#include "kbn/base/random.h"
#include "testing.h"

static size_t lost;

static kbn_mqtt_sequence_verdict take(kbn_mqtt_sequence *sequence, int packet_id) {
    return kbn_mqtt_sequence_check(sequence, packet_id, &lost);
}

static void take_run(kbn_mqtt_sequence *sequence, int first, int count) {
    for (int i = 0; i < count; i++)
        assert_int_equal(take(sequence, (first - 1 + i) % UINT16_MAX + 1), KBN_SEQUENCE_NEXT);
}

TEST(a_gap_that_a_new_connection_fills_is_no_loss) {
    kbn_mqtt_sequence sequence = {0};
    take_run(&sequence, 65000, 1000);
    assert_int_equal(take(&sequence, 900), KBN_SEQUENCE_GAP);
    kbn_mqtt_sequence_begin(&sequence, true);
    take_run(&sequence, 465, 1000);
}

TEST(a_gap_that_stays_is_counted_even_if_it_spans_most_identifiers) {
    for (int dropped = 1; dropped < 60000; dropped *= 6) {
        kbn_mqtt_sequence sequence = {0};
        take_run(&sequence, 1, 1000);
        assert_int_equal(take(&sequence, 1001 + dropped), KBN_SEQUENCE_GAP);
        kbn_mqtt_sequence_begin(&sequence, true);
        assert_int_equal(take(&sequence, 1001 + dropped), KBN_SEQUENCE_LOSS);
        assert_int_equal(lost, dropped);
        take_run(&sequence, 1002 + dropped, 10);
    }
}

TEST(a_gap_behind_many_other_packets_is_tried_again) {
    kbn_mqtt_sequence sequence = {0};
    take_run(&sequence, 1, 100);
    assert_int_equal(take(&sequence, 120), KBN_SEQUENCE_GAP);
    kbn_mqtt_sequence_begin(&sequence, true);
    sequence.packets_before += 100;
    assert_int_equal(take(&sequence, 110), KBN_SEQUENCE_GAP);
    kbn_mqtt_sequence_begin(&sequence, true);
    take_run(&sequence, 101, 50);
}

TEST(a_broker_that_does_not_count_is_never_blamed) {
    kbn_mqtt_sequence lowest_free = {0}, drawn = {0};
    kbn_random random = {1};
    for (int round = 0; round < 1000; round++) {
        take_run(&lowest_free, 1, 1 + (int)kbn_random_below(&random, 100));
        assert_int_equal(take(&drawn, 1 + (int)kbn_random_below(&random, UINT16_MAX)), KBN_SEQUENCE_NEXT);
    }
}

TEST(a_skipped_token_is_safe_only_with_all_before_it) {
    KBN_AUTO(kbn_mqtt_tokens_free) kbn_mqtt_tokens tokens = {0};
    kbn_mqtt_tokens_skip(&tokens, 1);
    assert_int_equal(tokens.safe, 1);
    kbn_mqtt_tokens_pass(&tokens, 2);
    kbn_mqtt_tokens_skip(&tokens, 3);
    kbn_mqtt_tokens_skip(&tokens, 4);
    kbn_mqtt_tokens_pass(&tokens, 5);
    kbn_mqtt_tokens_skip(&tokens, 6);
    assert_int_equal(tokens.safe, 1);
    kbn_mqtt_tokens_set_synced(&tokens, 2);
    assert_int_equal(tokens.safe, 4);
    kbn_mqtt_tokens_set_synced(&tokens, 5);
    assert_int_equal(tokens.safe, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_that_a_new_connection_fills_is_no_loss),
        cmocka_unit_test(a_gap_that_stays_is_counted_even_if_it_spans_most_identifiers),
        cmocka_unit_test(a_gap_behind_many_other_packets_is_tried_again),
        cmocka_unit_test(a_broker_that_does_not_count_is_never_blamed),
        cmocka_unit_test(a_skipped_token_is_safe_only_with_all_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
