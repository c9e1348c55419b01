#include "testing.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/arena.h"
#include "kbn/base/binary.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/heap.h"
#include "kbn/base/options.h"
#include "kbn/base/random.h"
#include "kbn/base/table.h"
#include "kbn/base/text.h"
#include "kbn/base/units.h"

#define REFUSED INT64_MIN

static bool milli(const char *text, int64_t *value, kbn_error *err) {
    (void)err;
    return kbn_milli_parse(text, strlen(text), value);
}

TEST(quantities_are_read_as_people_write_them) {
    static const struct {
        bool (*parse)(const char *, int64_t *, kbn_error *);
        const char *text;
        int64_t want;
    } cases[] = {
        {milli, "17.214", 17214},
        {milli, "5.", 5000},
        {milli, "99999999999999", 99999999999999000},
        {milli, " -.5 ", -500},
        {milli, "1.0005", 1001},
        {milli, "1.00049999999999999999999", 1000},
        {milli, "1.5E+2", 150000},
        {milli, "1e-9999999999", 0},
        {milli, "1e15", REFUSED},
        {milli, "NaN", REFUSED},
        {milli, "1e", REFUSED},
        {milli, "0x10", REFUSED},
        {milli, "", REFUSED},
        {kbn_parse_duration, "100 ms", 100},
        {kbn_parse_duration, "1.5\u00a0S", 1500},
        {kbn_parse_duration, "1h30m", 5400000},
        {kbn_parse_duration, "0", 0},
        {kbn_parse_duration, "5", REFUSED},
        {kbn_parse_duration, "-1s", REFUSED},
        {kbn_parse_duration, "99999999999999w", REFUSED},
        {kbn_parse_size, "4 MiB", 4 << 20},
        {kbn_parse_size, "1.5gb", 1500000000},
        {kbn_parse_size, "512", 512},
        {kbn_parse_size, "1 GB 2", REFUSED},
        {kbn_parse_percent, "2.5 %", 2500},
        {kbn_parse_percent, "101", REFUSED},
        {kbn_time_parse, "1970-01-02T00:00:00.25Z", 86400250},
        {kbn_time_parse, "2024-02-29 01:00:00+01:00", 1709164800000},
        {kbn_time_parse, "2026-02-29T00:00:00Z", REFUSED},
        {kbn_time_parse, "2026-03-01T09:30:00", REFUSED},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        int64_t value = 0;
        if (!cases[i].parse(cases[i].text, &value, NULL))
            value = REFUSED;
        if (value != cases[i].want)
            fail_with("\"%s\" gives %lld", cases[i].text, (long long)value);
    }
}

TEST(what_is_written_reads_back) {
    kbn_random random = {1};
    for (int i = 0; i < 2000; i++) {
        int64_t value = (int64_t)kbn_random_below(&random, UINT64_C(2) << (i % 46)), back = -1;
        assert_true(milli(kbn_milli_format(-value).text, &back, NULL) && back == -value);
        assert_true(kbn_parse_duration(kbn_duration_format(value).text, &back, NULL) && back == value);
        assert_true(kbn_time_parse(kbn_time_format(value).text, &back, NULL) && back == value);
        assert_true(kbn_time_parse_http(kbn_time_format_http(value).text, &back) &&
                    back == value / 1000 * 1000);
    }
    assert_string_equal(kbn_milli_format(17200).text, "17.2");
    assert_string_equal(kbn_age_format(7500000).text, "2 h 5 min");
    assert_string_equal(kbn_age_format(3600000).text, "1 h");
}

TEST(escapes_keep_text_as_text) {
    static const struct {
        void (*add)(kbn_buffer *, const char *);
        const char *text, *want;
    } cases[] = {
        {kbn_buffer_add_xml, "<a b=\"&\">\n", "&lt;a b=&quot;&amp;&quot;&gt;&#10;"},
        {kbn_buffer_add_json, "é\"\\\n", "\"é\\\"\\\\\\u000a\""},
        {kbn_buffer_add_url, "é &+/", "%C3%A9%20%26%2B%2F"},
        {kbn_buffer_add_csv, "a,\"b\"", "\"a,\"\"b\"\"\""},
        {kbn_buffer_add_csv, "=1+1", "'=1+1"},
        {kbn_buffer_add_csv, "-1.5", "-1.5"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER out = {0};
        cases[i].add(&out, cases[i].text);
        assert_string_equal(kbn_buffer_text(&out), cases[i].want);
    }
}

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(text_is_utf8_with_any_line_ends) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *want;
    } cases[] = {
        {BYTES("\ufeffé\r\nb\rc\r\r\n"), "é\nb\nc\n"},
        {BYTES("\xe9\x80"), NULL},
        {BYTES("\xff\xfe\xe9\0\r\0\n\0"), NULL},
        {BYTES("\0x\0y"), NULL},
        {BYTES("ab\0c"), NULL},
        {BYTES("\ufeff\xe9"), NULL},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER out = {0};
        bool good = kbn_text_decode(cases[i].bytes, cases[i].size, &out, NULL);
        require(kbn_text_equal(good ? kbn_buffer_text(&out) : NULL, cases[i].want));
    }
    assert_false(kbn_utf8_valid(BYTES("\xc0\xaf")));     /* overlong */
    assert_false(kbn_utf8_valid(BYTES("\xed\xa0\x80"))); /* a surrogate */
    assert_false(kbn_text_is_plain(BYTES("\xc2\x9b")));  /* a terminal's control */
}

TEST(a_bad_byte_is_named_with_its_line) {
    kbn_error err;
    int line;
    require(!kbn_text_check(BYTES("é\r\nb\rc\r\r\n\xe9"), &line, &err));
    assert_int_equal(line, 4);
    assert_contains(err.text, "0xE9");
}

TEST(percent_escapes_are_decoded_once) {
    char text[] = "%C3%a9+%2541%zz%00%4";
    assert_int_equal(kbn_percent_decode(text, strlen(text)), 12);
    assert_memory_equal(text, "é+%41%zz\0%4", 13);
}

TEST(a_secret_is_never_decoded) {
    kbn_error err;
    KBN_AUTO_FREE char *secret = kbn_file_read_secret(scratch_file("latin", "caf\xe9\x81\r\n"), &err);
    assert_string_equal(secret, "caf\xe9\x81");
    const char *wide = scratch_file("wide", "");
    require(kbn_file_replace(wide, BYTES("\xff\xfex\0y\0"), 0600, NULL));
    assert_null(kbn_file_read_secret(wide, &err));
    assert_contains(err.text, "wide:1: a secret cannot hold a NUL byte");
}

TEST(an_error_stays_plain_text_when_it_is_cut) {
    KBN_AUTO_BUFFER name = {0};
    for (int i = 0; i < 400; i++)
        kbn_buffer_add_text(&name, "é");
    kbn_error err;
    kbn_error_set(&err, KBN_FAULT_MISSING, "\x1b%s", name.data);
    kbn_error_prefix(&err, "in %d", 12);
    assert_true(kbn_text_is_plain(err.text, strlen(err.text)) && kbn_text_starts_with(err.text, "in 12: ?é"));
    assert_int_equal(err.fault, KBN_FAULT_MISSING);
}

static bool read_record(kbn_cursor in) {
    bool same = kbn_get_uint(&in) == UINT64_MAX && kbn_get_int(&in) == INT64_MIN &&
                kbn_get_double(&in) == 0.1 && !kbn_get_string(&in) &&
                kbn_text_equal(kbn_get_string(&in), "é");
    return same && !in.failed && !kbn_cursor_more(&in);
}

TEST(a_record_reads_back_only_when_whole) {
    KBN_AUTO_BUFFER out = {0};
    kbn_put_uint(&out, UINT64_MAX);
    kbn_put_int(&out, INT64_MIN);
    kbn_put_double(&out, 0.1);
    kbn_put_string(&out, NULL);
    kbn_put_string(&out, "é");
    for (size_t size = 0; size <= out.size; size++) {
        KBN_AUTO_FREE char *part = kbn_memdup(out.data, size);
        assert_int_equal(read_record(kbn_cursor_over(part, size)), size == out.size);
    }
}

TEST(a_heap_gives_the_least_first) {
    kbn_random random = {2};
    kbn_heap heap = {0};
    for (int i = 0; i < 500; i++)
        kbn_heap_push(&heap, kbn_random_below(&random, 100), 1);
    uint64_t last = 0, count = 0;
    for (kbn_heap_item item; kbn_heap_pop(&heap, &item); last = item.key, count += item.value)
        assert_true(item.key >= last);
    assert_int_equal(count, 500);
    free(heap.items);
}

TEST(a_table_keeps_the_order_of_insertion_through_removals) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_table table = {0};
    for (const char *letter = "dcab"; *letter; letter++) {
        char *key = kbn_arena_strndup(&arena, letter, 1);
        assert_null(kbn_table_put_text(&table, key, key));
    }
    KBN_AUTO_BUFFER order = {0};
    KBN_TABLE_EACH (char, key, table) {
        kbn_buffer_add_text(&order, key);
        if (*key == 'c')
            assert_ptr_equal(kbn_table_remove_text(&table, key), key);
    }
    assert_string_equal(kbn_buffer_text(&order), "dcab");
    assert_null(kbn_table_get_text(&table, "c"));
    assert_int_equal(kbn_table_count(&table), 3);
    kbn_table_clear(&table, NULL);
}

TEST(files_are_bounded_private_and_locked) {
    const char *path = scratch_file("token", "\ufeff secret \r\n");
    struct stat status;
    require(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);
    kbn_error err;
    KBN_AUTO_FREE char *secret = kbn_file_read_secret(path, &err);
    assert_string_equal(secret, "secret");
    assert_null(kbn_file_read_secret(scratch_file("two", "a\nb\n"), &err));
    assert_contains(err.text, "on one line");
    KBN_AUTO_BUFFER content = {0};
    assert_false(kbn_file_read(path, 4, &content, &err));
    assert_int_equal(err.fault, KBN_FAULT_TOO_LARGE);

    KBN_AUTO_FREE char *folder = kbn_format("%s/a/b", scratch_folder());
    require(kbn_folder_make(folder, &err));
    int lock = kbn_folder_lock(folder, &err);
    require(lock >= 0 && kbn_folder_lock(folder, &err) == -1);
    assert_contains(err.text, "another process is using");
    close(lock);
}

TEST(options_and_arguments_mix) {
    const char *url = NULL;
    bool all = false;
    const kbn_option options[] = {{"url", "URL", "", .value = &url}, {"all", NULL, "", .flag = &all}};
    kbn_command_line line = {"test", "", "", options, KBN_COUNT(options), .most_arguments = 2};
    const char *argv[] = {"test", "a", "--url=x=y", "--all", "--", "--b", "c"};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    require(kbn_options_parse(&line, 6, (char *const *)argv, &arguments, &exit_code));
    assert_true(all && kbn_text_equal(url, "x=y") && arguments.count == 2 &&
                kbn_strings_has(&arguments, "--b"));
    assert_false(kbn_options_parse(&line, 7, (char *const *)argv, &arguments, &exit_code));
    assert_int_equal(exit_code, KBN_EXIT_USAGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_as_people_write_them),
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(escapes_keep_text_as_text),
        cmocka_unit_test(text_is_utf8_with_any_line_ends),
        cmocka_unit_test(a_bad_byte_is_named_with_its_line),
        cmocka_unit_test(percent_escapes_are_decoded_once),
        cmocka_unit_test(a_secret_is_never_decoded),
        cmocka_unit_test(an_error_stays_plain_text_when_it_is_cut),
        cmocka_unit_test(a_record_reads_back_only_when_whole),
        cmocka_unit_test(a_heap_gives_the_least_first),
        cmocka_unit_test(a_table_keeps_the_order_of_insertion_through_removals),
        cmocka_unit_test(files_are_bounded_private_and_locked),
        cmocka_unit_test(options_and_arguments_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
