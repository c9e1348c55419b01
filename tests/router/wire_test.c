/* What a router makes of bytes that no router would send, and the pieces of logic below it. */
#include <string.h>

#include "core/echoes.h"
#include "kbn/model/topic.h"
#include "wire/parcel.h"
#include "world.h"

static void write_sample(int kind, kbn_buffer *out) {
    KBN_AUTO_BUFFER parcel = {0}, item = {0};
    kbn_stop stops[] = {{"b", .behind = 1, .target = true}, {"a", .target = true}};
    kbn_item_encode(
        &(kbn_item){{"t0/x", "payload", 7, .qos = 1, .retain = true, .expires = true}, .version = {5, "a"}},
        &item);
    if (kind == KBN_PARCEL_ADVERT)
        kbn_advert_encode(&(kbn_advert){"a", 7, .links = {&(kbn_advert_link){.to = "b"}, 1, 1}}, &parcel);
    else
        kbn_parcel_encode_head(
            &(kbn_parcel){(kbn_parcel_kind)kind, "a", 1, 100, .stops = stops, .stop_count = 2}, &parcel);
    if (kind == KBN_PARCEL_DATA)
        kbn_batch_add(&parcel, (kbn_entry){kbn_cursor_over("\1", 1), kbn_cursor_of(&item)});
    kbn_piece_add(out, (kbn_piece){KBN_LANE_DATA, true, true, kbn_cursor_of(&parcel)});
}

TEST(damaged_envelopes_are_counted_and_harm_nothing) {
    world *w = world_new(1, "ab", (unsigned[]){0, 1}, "");
    world_set_broker(w, 1, false);
    world_run(w, 1000);
    kbn_core *core = w->sites[1].core;
    for (uint64_t round = 0; round < 5000; round++) {
        KBN_AUTO_BUFFER bytes = {0};
        kbn_envelope_encode_head(&(kbn_envelope){.session = round + 1, .number = 1}, &bytes);
        write_sample((int)(round % KBN_PARCEL_KIND_COUNT), &bytes);
        bytes.data[kbn_random_below(&w->random, bytes.size)] =
            (char)kbn_random_below(&w->random, round % 2 ? 256 : 4);
        size_t size = round % 7 ? bytes.size : 1 + kbn_random_below(&w->random, bytes.size);
        KBN_AUTO_FREE void *exact = kbn_memdup(bytes.data, size);
        kbn_core_receive(core, "a", exact, size, (kbn_instant){w->now_ms, 0});
        if (round % 50 == 0)
            kbn_core_step(core, (kbn_instant){w->now_ms, 0});
    }
    int64_t malformed = world_counter(w, 1, KBN_ROUTER_MALFORMED);
    assert_in_range(malformed, 1000, 4500);
    kbn_core_receive(core, "stranger", "KBN\1\0\0\1\1\0", 9, (kbn_instant){w->now_ms, 0});
    assert_int_equal(world_counter(w, 1, KBN_ROUTER_MALFORMED), malformed + 1);
    world_free(w);
}

static void random_topic(kbn_random *random, size_t kinds, kbn_buffer *out) {
    static const char *const levels[] = {"a", "b", "", "+", "#"};
    kbn_buffer_truncate(out, 0);
    for (uint64_t left = 1 + kbn_random_below(random, 3); left && !strchr(kbn_buffer_text(out), '#');
         left--) {
        const char *level = levels[kbn_random_below(random, kinds)];
        kbn_buffer_printf(out, "%s%s", level, left > 1 && *level != '#' ? "/" : "");
    }
}

static size_t count_matches(const kbn_strings *filters, const char *topic) {
    size_t count = 0;
    KBN_EACH (filter, *filters)
        count += kbn_topic_matches(*filter, topic);
    return count;
}

TEST(a_cover_matches_each_wanted_topic_exactly_once) {
    assert_true(kbn_topic_matches("a/#", "a") && kbn_topic_matches("+/+", "/") &&
                kbn_topic_matches("a/+/#", "a/b"));
    assert_false(kbn_topic_matches("a/#", "ab") || kbn_topic_matches("a/+", "a") ||
                 kbn_topic_matches("+", "a/b"));
    kbn_random random = {1};
    KBN_AUTO_BUFFER text = {0};
    for (int round = 0; round < 2000; round++) {
        KBN_AUTO(kbn_strings_free) kbn_strings wanted = {0}, cover = {0};
        for (int i = 0; i < 4; i++) {
            random_topic(&random, 4 + (size_t)(i == round % 8), &text);
            kbn_strings_add(&wanted, kbn_buffer_text(&text));
            kbn_topic_cover_add(&cover, kbn_buffer_text(&text));
        }
        for (int i = 0; i < 20; i++) {
            random_topic(&random, 3, &text);
            assert_in_range(count_matches(&cover, text.data), count_matches(&wanted, text.data) > 0, 1);
        }
    }
}

TEST(two_topic_filters_meet_in_what_both_match_and_cover_only_what_they_do) {
    assert_true(kbn_topic_filter_covers("a/#", "a") && kbn_topic_filter_covers("+/#", "a/+/#") &&
                kbn_topic_filter_covers("a/+", "a/+"));
    kbn_random random = {2};
    KBN_AUTO_BUFFER first = {0}, second = {0}, topic = {0};
    for (int round = 0; round < 5000; round++) {
        random_topic(&random, 5, &first);
        random_topic(&random, 5, &second);
        const char *a = kbn_buffer_text(&first), *b = kbn_buffer_text(&second);
        KBN_AUTO_FREE char *met = kbn_topic_filters_meet(a, b);
        for (int i = 0; i < 20; i++) {
            random_topic(&random, 3, &topic);
            const char *text = kbn_buffer_text(&topic);
            bool in_a = kbn_topic_matches(a, text), in_b = kbn_topic_matches(b, text);
            if ((met && kbn_topic_matches(met, text)) != (in_a && in_b) ||
                (kbn_topic_filter_covers(a, b) && in_b && !in_a))
                fail_with("\"%s\" and \"%s\" on \"%s\"", a, b, text);
        }
    }
}

TEST(repeats_are_echoes_only_beside_a_bridge) {
    KBN_AUTO(kbn_echo_guard_free) kbn_echo_guard guard = {0};
    for (int64_t ms = 0; ms < 100000; ms += 50)
        assert_false(kbn_echo_guard_check(&guard, 1, (kbn_direction)(ms / 50 % 2), false, ms));
    for (int i = 0; i < 5000; i++)
        assert_false(kbn_echo_guard_check(&guard, 2, KBN_TAKEN, false, 100000));
    assert_false(kbn_echo_guard_check(&guard, 3, KBN_DELIVERED, true, 100000));
    assert_true(kbn_echo_guard_check(&guard, 3, KBN_TAKEN, true, 100010));
    assert_false(kbn_echo_guard_check(&guard, 3, KBN_TAKEN, true, 103000));
    for (int turn = 1; turn <= 4000; turn++)
        assert_int_equal(kbn_echo_guard_check(&guard, 4, (kbn_direction)(turn % 2), false, 104000),
                         turn < 2000 ? KBN_GENUINE : KBN_SUSPECT);
}

static kbn_uuid_text digest_of(const char *text) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(scratch_file("mesh.conf", text), NULL, &problems);
    assert_int_equal(problems.count, 0);
    kbn_uuid_text digest = kbn_mesh_digest(mesh);
    kbn_mesh_free(mesh);
    return digest;
}

TEST(a_digest_changes_only_with_what_sites_must_agree_on) {
    kbn_uuid_text one = digest_of("[broker a]\nhost = a\npeers = b\ntopics = x, y\n[broker b]\nhost = b\n");
    assert_string_equal(
        one.text,
        digest_of("# hi\n[broker b]\nhost = c\npeers = a\n[broker a]\ntopics = y,x,y\nhost = a\n").text);
    assert_string_not_equal(
        one.text, digest_of("[broker a]\nhost = a\npeers = b\n[broker b]\nhost = b\ntopics = x, y\n").text);
    assert_string_not_equal(one.text,
                            digest_of("[broker a]\nhost = a\ntopics = x, y\n[broker b]\nhost = b\n").text);
    assert_string_not_equal(digest_of("[knowledge]\nsubscribable = x\n").text,
                            digest_of("[knowledge]\n").text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_envelopes_are_counted_and_harm_nothing),
        cmocka_unit_test(a_cover_matches_each_wanted_topic_exactly_once),
        cmocka_unit_test(two_topic_filters_meet_in_what_both_match_and_cover_only_what_they_do),
        cmocka_unit_test(repeats_are_echoes_only_beside_a_bridge),
        cmocka_unit_test(a_digest_changes_only_with_what_sites_must_agree_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
