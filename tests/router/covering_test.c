/* A site's table, as its subscriptions come and go, against plain arithmetic. */
#include <string.h>

#include "semantic/modules.h"
#include "world.h"

enum { NAMES = 12, THRESHOLDS = 6 };
/* The first covers the others, and those not each other. */
static const char *const topics[] = {"t/#", "t/+/x", "t/1/#"};

typedef struct {
    bool exists;
    size_t topic;
    long above;
    int64_t delay_ms;
} asked;

static bool includes(asked wide, asked narrow) {
    return wide.above <= narrow.above && (wide.topic == 0 || wide.topic == narrow.topic);
}

static asked read_filter(const kbn_subscription_filter *filter) {
    asked read = {true, kbn_word_find(topics, KBN_COUNT(topics), filter->topic),
                  strtol(filter->where + strlen("v > "), NULL, 10), filter->max_delay_ms};
    return read;
}

static void change_one(world *w, asked *all) {
    size_t number = kbn_random_below(&w->random, NAMES);
    asked *one = &all[number];
    *one = (asked){kbn_random_chance(&w->random, 0.6), kbn_random_below(&w->random, KBN_COUNT(topics)),
                   (long)kbn_random_below(&w->random, THRESHOLDS),
                   1 + (int64_t)kbn_random_below(&w->random, 100)};
    KBN_AUTO_FREE char *name = kbn_format("o/0%zu", number),
                       *json =
                           kbn_format("{\"topic\": \"%s\", \"where\": \"v > %ld\", \"max_delay\": \"%dms\"}",
                                      topics[one->topic], one->above, (int)one->delay_ms);
    world_request(w, 0, name, kbn_cursor_over(json, one->exists ? strlen(json) : 0));
}

static void check_table(const kbn_subscription_table *table, const asked *all) {
    for (const asked *one = all; one < all + NAMES; one++) {
        bool served = !one->exists;
        KBN_EACH (filter, table->filters)
            served |= includes(read_filter(filter), *one) && filter->max_delay_ms <= one->delay_ms;
        assert_true(served);
    }
    KBN_EACH (filter, table->filters) {
        bool asked_for = false;
        for (const asked *one = all; one < all + NAMES; one++)
            asked_for |= one->exists && includes(*one, read_filter(filter));
        assert_true(asked_for);
        KBN_EACH (other, table->filters)
            assert_true(other == filter || !includes(read_filter(other), read_filter(filter)));
    }
}

TEST(the_neighbour_holds_just_the_widest_subscriptions_with_their_tightest_delays) {
    world *w = world_new(1, "ab", (const unsigned[MAX_SITES]){0}, "[knowledge]\nsubscribable = #");
    asked all[NAMES] = {0};
    world_run(w, 1000);
    for (int round = 0; round < 300; round++) {
        for (uint64_t changes = 1 + kbn_random_below(&w->random, 3); changes; changes--)
            change_one(w, all);
        world_run(w, 1200);
        kbn_semantic *at_b = kbn_pipeline_semantic(w->sites[1].router);
        check_table(kbn_site_tables_get(at_b->tables, kbn_sites_find(at_b->env.sites, "a")).table, all);
    }
    world_free(w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_neighbour_holds_just_the_widest_subscriptions_with_their_tightest_delays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
