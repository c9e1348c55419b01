/* The algebra of filters and prefixes, against what it does to each of many topics. */
#include <string.h>

#include "bridges/remap.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "testing.h"

enum { SEEDS = 1500, MOST_LEVELS = 5 };

static kbn_strings all_topics;

/* No filter names the level "z", and none has more than four levels. */
static int make_topics(__attribute__((unused)) void **unused) {
    static const char *const levels[] = {"a", "b", "ab", "z"};
    for (size_t i = 0; i < KBN_COUNT(levels); i++)
        kbn_strings_add(&all_topics, levels[i]);
    for (size_t start = 0, depth = 1; depth < MOST_LEVELS; depth++)
        for (size_t end = all_topics.count; start < end; start++)
            for (size_t i = 0; i < KBN_COUNT(levels); i++) {
                char *topic = kbn_format("%s/%s", all_topics.items[start], levels[i]);
                KBN_APPEND(all_topics, topic);
            }
    return 0;
}

static int free_topics(__attribute__((unused)) void **unused) {
    kbn_strings_free(&all_topics);
    return 0;
}

/* Returns what becomes of the topic, or NULL. The caller frees it. */
static char *apply(const kbn_remap *remap, const char *topic) {
    if (!topic || !kbn_topic_matches(remap->filter, topic) || !kbn_text_starts_with(topic, remap->strip))
        return NULL;
    for (size_t i = 0; i < remap->exception_count; i++)
        if (kbn_topic_matches(remap->exceptions[i], topic))
            return NULL;
    return kbn_format("%s%s", remap->add, topic + strlen(remap->strip));
}

static kbn_remap random_remap(kbn_random *random, kbn_remap_space *space) {
    const char *pattern = PICK(random, "#", "#", "+", "+/#", "b", "b/#", "b/+", "+/b");
    kbn_remap remap = {.strip = PICK(random, "", "", "a/", "b/"), .add = PICK(random, "", "", "a/", "a/b/")};
    if (*pattern == 'b' && kbn_random_chance(random, 0.3))
        *(kbn_random_chance(random, 0.5) ? &remap.strip : &remap.add) = "a";
    KBN_AUTO_FREE char *filter = kbn_format("%s%s", remap.strip, pattern);
    remap.filter = kbn_arena_strdup(&space->arena, filter);
    for (uint64_t count = kbn_random_below(random, 3); count--;)
        kbn_remap_exclude(space, &remap, PICK(random, "a", "+", "a/+/#", "+/b", "b/#", "+/+/#", "a/b/#"));
    return remap;
}

TEST(a_composition_does_what_one_does_after_the_other) {
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        kbn_random random = {seed};
        kbn_remap_space space = {0};
        kbn_remap first = random_remap(&random, &space), second = random_remap(&random, &space), both;
        bool composed = kbn_remap_compose(&space, &first, &second, &both), any = false;
        kbn_remap shortened = composed ? kbn_remap_shorten(&space, &both) : first;
        KBN_EACH (topic, all_topics) {
            KBN_AUTO_FREE char *between = apply(&first, *topic);
            KBN_AUTO_FREE char *wanted = apply(&second, between);
            KBN_AUTO_FREE char *got = composed ? apply(&both, *topic) : NULL;
            KBN_AUTO_FREE char *got_shortened = composed ? apply(&shortened, *topic) : NULL;
            if (!kbn_text_equal(wanted, got) || !kbn_text_equal(wanted, got_shortened))
                fail_with("seed %u: %s does not become %s", seed, *topic, wanted ? wanted : "nothing");
            any |= wanted != NULL;
        }
        if (composed != any)
            fail_with("seed %u: the composition takes no topic", seed);
        kbn_arena_free(&space.arena);
    }
}

TEST(overlapping_and_covering_go_by_what_becomes_of_each_topic) {
    size_t overlapping = 0, covering = 0;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        kbn_random random = {seed};
        kbn_remap_space space = {0};
        kbn_remap a = random_remap(&random, &space), b = random_remap(&random, &space);
        bool overlaps = false, covers = true, is_empty = true;
        KBN_EACH (topic, all_topics) {
            KBN_AUTO_FREE char *by_a = apply(&a, *topic);
            KBN_AUTO_FREE char *by_b = apply(&b, *topic);
            overlaps |= by_b && kbn_text_equal(by_a, by_b);
            covers &= !by_b || kbn_text_equal(by_a, by_b);
            is_empty &= !by_b;
        }
        if (kbn_remap_is_empty(&space, &b) != is_empty || kbn_remap_overlaps(&space, &a, &b) != overlaps ||
            (!is_empty && kbn_remap_covers(&space, &a, &b) != covers))
            fail_with("seed %u: %s and %s are misjudged", seed, a.filter, b.filter);
        overlapping += overlaps;
        covering += overlaps && covers;
        kbn_arena_free(&space.arena);
    }
    require(covering > 0 && overlapping > covering);
}

TEST(exceptions_can_cover_a_filter_between_them) {
    kbn_remap_space space = {0};
    kbn_remap remap = kbn_remap_of("a/#");
    const char *const parts[] = {"a/+/+/#", "+", "+/+"};
    for (size_t i = 0; i < KBN_COUNT(parts); i++) {
        assert_false(kbn_remap_is_empty(&space, &remap));
        kbn_remap_exclude(&space, &remap, parts[i]);
    }
    assert_true(kbn_remap_is_empty(&space, &remap));
    kbn_arena_free(&space.arena);
}

TEST(only_whole_levels_are_shortened) {
    kbn_remap_space space = {0};
    kbn_remap remap = kbn_remap_shorten(
        &space, &(kbn_remap){.filter = "north/x/t", .strip = "north/x/", .add = "south/x/"});
    assert_string_equal(remap.strip, "north/");
    assert_string_equal(remap.add, "south/");
    kbn_arena_free(&space.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_composition_does_what_one_does_after_the_other),
        cmocka_unit_test(overlapping_and_covering_go_by_what_becomes_of_each_topic),
        cmocka_unit_test(exceptions_can_cover_a_filter_between_them),
        cmocka_unit_test(only_whole_levels_are_shortened),
    };
    return cmocka_run_group_tests(tests, make_topics, free_topics);
}
