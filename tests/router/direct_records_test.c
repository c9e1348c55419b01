/* The records of a direct link, however TCP cuts them. */
#include <string.h>

#include "link/direct/records.h"
#include "testing.h"

TEST(a_record_is_whole_only_with_its_last_byte) {
    static const size_t sizes[] = {0, 1, 127, 128, 16383, 16384, KBN_MAX_DIRECT_FRAME_BYTES};
    KBN_AUTO_FREE char *content = kbn_alloc(KBN_MAX_DIRECT_FRAME_BYTES, 1);
    for (size_t i = 0; i < KBN_COUNT(sizes); i++) {
        KBN_AUTO_BUFFER bytes = {0};
        kbn_direct_record_add(&bytes, kbn_cursor_over(content, sizes[i]));
        for (size_t have = 0; have <= bytes.size; have++) {
            kbn_cursor input = kbn_cursor_over(bytes.data, have), record = {0};
            kbn_direct_record_state state =
                kbn_direct_record_next(&input, KBN_MAX_DIRECT_FRAME_BYTES, &record);
            bool is_whole = have == bytes.size;
            assert_int_equal(state, is_whole ? KBN_DIRECT_RECORD_WHOLE : KBN_DIRECT_RECORD_PARTIAL);
            assert_int_equal(kbn_cursor_left(input), is_whole ? 0 : have);
            assert_int_equal(kbn_cursor_left(record), is_whole ? sizes[i] : 0);
        }
    }
}

TEST(a_length_over_the_limit_is_refused_before_its_bytes_come) {
    static const char *const headers[] = {"\x81\x08", "\x80\x80\x80", "\xff\xff\xff\xff\x0f"};
    for (size_t i = 0; i < KBN_COUNT(headers); i++) {
        kbn_cursor input = kbn_cursor_over(headers[i], strlen(headers[i])), record;
        assert_int_equal(kbn_direct_record_next(&input, KBN_MAX_GREETING_BYTES, &record),
                         KBN_DIRECT_RECORD_TOO_LARGE);
    }
}

static bool read_answer(const char *refusal, kbn_error *err) {
    KBN_AUTO_BUFFER bytes = {0};
    kbn_answer_add(&bytes, refusal);
    kbn_cursor input = kbn_cursor_of(&bytes), record;
    require(kbn_direct_record_next(&input, KBN_MAX_GREETING_BYTES, &record) == KBN_DIRECT_RECORD_WHOLE);
    return kbn_answer_decode(record, err);
}

TEST(a_refusal_reaches_the_log_only_as_plain_text) {
    kbn_error err;
    assert_true(read_answer(NULL, &err));
    assert_false(read_answer("not today", &err));
    assert_contains(err.text, "not today");
    assert_false(read_answer("a\nforged line", &err));
    assert_string_equal(err.text, "its answer cannot be read");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_whole_only_with_its_last_byte),
        cmocka_unit_test(a_length_over_the_limit_is_refused_before_its_bytes_come),
        cmocka_unit_test(a_refusal_reaches_the_log_only_as_plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
