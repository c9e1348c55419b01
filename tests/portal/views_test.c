#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "format.h"
#include "http/fields.h"
#include "kbn/base/random.h"
#include "pages/cache.h"
#include "pages/layout.h"
#include "pages/plot.h"
#include "testing.h"

TEST(fields_are_decoded_and_only_text_is_let_in) {
    static const struct {
        const char *sent, *value; /* NULL if it is refused */
    } cases[] = {
        {"a=%C3%A9+%2B%26", "é +&"}, {"&&a=&a=1=2&", "1=2"}, {"a=100%", "100%"}, {"a=%4", "%4"},
        {"a=x%0D%0Ay", "x\r\ny"},    {"a=x%00", NULL},       {"a=%0A%01", NULL}, {"%E9=1", NULL},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_fields_free) kbn_fields fields = {0};
        if (kbn_fields_parse(&fields, cases[i].sent, strlen(cases[i].sent), NULL) != (cases[i].value != NULL))
            fail_with("%s was judged wrongly", cases[i].sent);
        if (cases[i].value)
            assert_string_equal(kbn_fields_get(&fields, "a"), cases[i].value);
    }
}

TEST(numbers_are_rounded_for_reading) {
    static const struct {
        double number;
        const char *text;
    } cases[] = {{0, "0"},        {0.004, "0.004"}, {0.126, "0.13"},
                 {17.26, "17.3"}, {99.96, "100"},   {-1234567.8, "-1,234,568"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        assert_string_equal(kbn_number_for_people(cases[i].number).text, cases[i].text);
}

TEST(missing_data_is_a_gap_and_never_zero) {
    int64_t times[] = {0, 100, 200, 300, 400, 800, 900};
    kbn_milli values[] = {5000, 10000, KBN_NO_VALUE, 5000, 5000, 10000, 10000};
    kbn_series series = {.rows = KBN_COUNT(times), .wall_ms = times};
    kbn_plot plot = {&series, 0, 1000, 0, kbn_plot_find_gap(&series, 0), .most = 10};
    KBN_AUTO_BUFFER path = {0};
    kbn_plot_line(&plot, values, NULL, 0, &path);
    assert_string_equal(path.data, "M0 500L0 500L100 0M300 500L300 500L400 500M800 0L800 0L900 0");
}

TEST(a_scale_holds_its_values_in_a_few_round_ticks) {
    static const double cases[][2] = {{0, 0}, {0, 0.001}, {17, 317}, {-3, -1}, {-40, 1e14}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_plot plot = {0};
        kbn_plot_scale(&plot, cases[i][0], cases[i][1]);
        require(plot.least <= cases[i][0] && plot.most >= cases[i][1] && plot.most > plot.least);
        require((plot.most - plot.least) / plot.tick < 6.5);
    }
}

TEST(any_graph_is_laid_out_on_the_canvas_with_room_between_nodes) {
    enum { MOST = 40 };
    for (uint64_t seed = 0; seed < 150; seed++) {
        kbn_random random = {.state = seed};
        size_t nodes = 1 + kbn_random_below(&random, MOST), links = kbn_random_below(&random, 3 * nodes);
        kbn_link_ends pairs[3 * MOST];
        kbn_point on_earth[MOST], places[MOST];
        for (size_t i = 0; i < links; i++)
            pairs[i] = (kbn_link_ends){(uint32_t)kbn_random_below(&random, nodes),
                                       (uint32_t)kbn_random_below(&random, nodes)};
        for (size_t i = 0; i < nodes; i++) /* several in one city, and some nowhere */
            on_earth[i] = (kbn_point){seed % 2 || i % 4 == 3 ? NAN : (double)(i % 3) * 20, 50};
        kbn_layout(&(kbn_layout_input){nodes, links, pairs, on_earth, {1000, 600}, 40}, places);
        for (size_t i = 0; i < nodes; i++) {
            bool good = fabs(places[i].x - 500) < 500 && fabs(places[i].y - 300) < 300;
            for (size_t j = 0; j < i; j++)
                good &= hypot(places[i].x - places[j].x, places[i].y - places[j].y) > 25;
            if (!good)
                fail_with("seed %" PRIu64 ": node %zu is at %g, %g", seed, i, places[i].x, places[i].y);
        }
    }
}

TEST(a_cached_view_is_only_for_its_grant_its_stamp_and_its_time) {
    char name[] = "rtt_ms", *names[] = {name};
    const kbn_grant grants[] = {{.role = KBN_VIEWER},
                                {.role = KBN_OPERATOR},
                                {.role = KBN_VIEWER, .brokers = {names, 1, 1}},
                                {.role = KBN_VIEWER, .metrics = {names, 1, 1}}};
    KBN_AUTO(kbn_cache_free) kbn_cache cache = {0};
    KBN_AUTO_BUFFER content = {0};
    kbn_buffer_printf(&content, "%*s", KBN_MAX_CACHE_BYTES / 6, "");
    for (size_t i = 0; i < KBN_COUNT(grants); i++) {
        kbn_cache_key key = kbn_cache_key_of(&grants[i], "map");
        assert_null(kbn_cache_get(&cache, key, (kbn_revisions){0}, 0));
        kbn_cache_put(&cache, key, (kbn_revisions){0}, 10, &content);
        assert_non_null(kbn_cache_get(&cache, key, (kbn_revisions){0}, 9));
        assert_null(kbn_cache_get(&cache, key, (kbn_revisions){0}, 10));
        assert_null(kbn_cache_get(&cache, key, (kbn_revisions){.events = 1}, 9));
        kbn_buffer_printf(&content, "%*s", KBN_MAX_CACHE_BYTES / 16, "");
        require(cache.bytes <= KBN_MAX_CACHE_BYTES);
        free(key.text);
    }
    require(kbn_table_count(&cache.entries) < KBN_COUNT(grants));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_decoded_and_only_text_is_let_in),
        cmocka_unit_test(numbers_are_rounded_for_reading),
        cmocka_unit_test(missing_data_is_a_gap_and_never_zero),
        cmocka_unit_test(a_scale_holds_its_values_in_a_few_round_ticks),
        cmocka_unit_test(any_graph_is_laid_out_on_the_canvas_with_room_between_nodes),
        cmocka_unit_test(a_cached_view_is_only_for_its_grant_its_stamp_and_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
