/* The order of a client's attempts to connect, and the waits between them. */
#include "kbn/net/redial.h"

#include "testing.h"

static kbn_url two_urls[] = {{.text = "first"}, {.text = "second"}};
static const kbn_addresses two_addresses = {.count = 2};

static int64_t fail_attempt(kbn_redial *redial, kbn_redial_end end) {
    kbn_redial_choose(redial, &two_addresses);
    return kbn_redial_advance(redial, end);
}

static int64_t wait_after_many(kbn_redial *redial, kbn_redial_end end) {
    int64_t longest_ms = 0;
    for (int i = 0; i < 40; i++) {
        int64_t wait_ms = fail_attempt(redial, end);
        longest_ms = KBN_MAX(longest_ms, wait_ms);
    }
    return longest_ms;
}

TEST(each_address_of_each_url_is_tried_and_only_a_whole_round_backs_off) {
    kbn_redial redial = {.urls = {.items = two_urls, .count = 2}};
    wait_after_many(&redial, (kbn_redial_end){0});
    static const char *const round[] = {"first", "first", "second", "second"};
    for (size_t i = 0; i < KBN_COUNT(round); i++) {
        assert_string_equal(kbn_redial_url(&redial)->text, round[i]);
        assert_int_equal(redial.address_index, i % 2);
        bool backs_off = fail_attempt(&redial, (kbn_redial_end){0}) >= KBN_BACKOFF_CAP_MS / 2;
        assert_int_equal(backs_off, i == 3);
        assert_int_equal(redial.is_exhausted, i == 3);
    }
}

TEST(connections_that_end_at_once_back_off_at_any_url_until_one_lasts) {
    kbn_redial redial = {.urls = {.items = two_urls, .count = 2}};
    for (size_t i = 0; i < KBN_COUNT(two_urls); i++) {
        require(wait_after_many(&redial, (kbn_redial_end){.was_up = true}) >= KBN_BACKOFF_CAP_MS / 2);
        require(fail_attempt(&redial, (kbn_redial_end){.was_up = true, .lasted_ms = 60000}) <=
                KBN_BACKOFF_FIRST_MS);
        require(kbn_redial_url(&redial) == &two_urls[i] && !redial.is_exhausted);
        fail_attempt(&redial, (kbn_redial_end){.was_up = true, .leaves_url = true});
    }
    require(redial.is_exhausted);
}

TEST(a_nearby_server_is_spared_only_after_a_refusal_and_a_metered_one_most) {
    kbn_redial nearby = {.urls = {.items = two_urls, .count = 1}, .is_nearby = true};
    assert_int_equal(wait_after_many(&nearby, (kbn_redial_end){0}), KBN_BACKOFF_FIRST_MS);
    assert_in_range(wait_after_many(&nearby, (kbn_redial_end){.is_refused = true}), KBN_BACKOFF_CAP_MS / 2,
                    KBN_BACKOFF_CAP_MS);
    kbn_redial metered = {.urls = nearby.urls, .is_metered = true};
    require(wait_after_many(&metered, (kbn_redial_end){.is_refused = true}) > KBN_BACKOFF_CAP_MS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_address_of_each_url_is_tried_and_only_a_whole_round_backs_off),
        cmocka_unit_test(connections_that_end_at_once_back_off_at_any_url_until_one_lasts),
        cmocka_unit_test(a_nearby_server_is_spared_only_after_a_refusal_and_a_metered_one_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
