/* What a router makes of bytes that no router would send, and the pieces of logic below it. */
#include <string.h>

#include "kbn/model/topic.h"
#include "kbn/router/mesh/packet.h"
#include "mesh/wire/compression.h"
#include "mesh/wire/frame.h"
#include "world.h"

static void write_sample(kbn_packet_kind kind, kbn_buffer *out) {
    KBN_AUTO_BUFFER packet = {0}, item = {0};
    kbn_tree_node nodes[] = {{.site = "b", .descendants = 1, .target = true}, {.site = "a", .target = true}};
    kbn_message message = {
        .topic = "t0/x", .payload = "payload", .payload_size = 7, .qos = 1, .retain = true, .expires = true};
    kbn_batch_item_encode(&(kbn_batch_item){.message = message, .version = {.clock = 5, .author = "a"}},
                          &item);
    kbn_advert advert = {
        .site = "a", .version = 7, .links = {.items = &(kbn_advert_link){.to = "b"}, .count = 1}};
    if (kind == KBN_PACKET_ADVERT)
        kbn_advert_encode(&advert, &packet);
    else
        kbn_packet_encode_header(
            &(kbn_packet){
                .kind = kind, .origin = "a", .epoch = 1, .end = 100, .nodes = nodes, .node_count = 2},
            &packet);
    if (kind == KBN_PACKET_DATA)
        kbn_batch_add(&packet,
                      (kbn_batch_entry){.mask = kbn_cursor_over("\1", 1), .item = kbn_cursor_of(&item)});
    kbn_fragment_add(out, (kbn_fragment){.lane = kbn_lane_of(KBN_PRIORITY_NORMAL),
                                         .first = true,
                                         .last = true,
                                         .bytes = kbn_cursor_of(&packet)});
}

TEST(damaged_frames_are_counted_and_harm_nothing) {
    world *w = world_new(1, "ab", (unsigned[]){0, 1}, "");
    broker_set_reachable(&w->sites[1].broker, false);
    world_run(w, 1000);
    kbn_core *core = kbn_pipeline_core(w->sites[1].router);
    for (uint64_t round = 0; round < 5000; round++) {
        KBN_AUTO_BUFFER bytes = {0};
        kbn_link_frame_encode_header(&(kbn_link_frame){.session = round + 1, .number = 1}, &bytes);
        write_sample((kbn_packet_kind)(round % KBN_PACKET_KIND_COUNT), &bytes);
        bytes.data[kbn_random_below(&w->random, bytes.size)] =
            (char)kbn_random_below(&w->random, round % 2 ? 256 : 4);
        size_t size = round % 7 ? bytes.size : 1 + kbn_random_below(&w->random, bytes.size);
        KBN_AUTO_FREE void *exact = kbn_memdup(bytes.data, size);
        kbn_core_on_frame(core, "a", kbn_cursor_over(exact, size));
        if (round % 50 == 0)
            kbn_core_step(core);
    }
    int64_t malformed = world_counter(w, 1, KBN_ROUTER_MALFORMED);
    assert_in_range(malformed, 1000, 4500);
    kbn_core_on_frame(core, "stranger", kbn_cursor_over("KBN\2\0\0\1\1\0", 9));
    assert_int_equal(world_counter(w, 1, KBN_ROUTER_MALFORMED), malformed + 1);
    world_free(w);
}

/* Returns a frame whose fragments are so many bytes when they are expanded. */
static kbn_buffer compressed_frame(uint64_t session, size_t size) {
    KBN_AUTO_BUFFER fragments = {0};
    KBN_AUTO(kbn_compressor_end) kbn_compressor compressor = {0};
    while (fragments.size < size)
        write_sample(KBN_PACKET_ACK, &fragments);
    kbn_buffer frame = {0};
    kbn_link_frame_encode_header(
        &(kbn_link_frame){.session = session, .number = 1, .compressed = true, .starts_stream = true},
        &frame);
    kbn_compressor_add(&compressor, kbn_cursor_of(&fragments), &frame);
    return frame;
}

TEST(a_frame_that_expands_too_far_is_refused) {
    world *w = world_new(1, "ab", (unsigned[]){0, 1}, "");
    kbn_core *core = kbn_pipeline_core(w->sites[1].router);
    KBN_AUTO_BUFFER fitting = compressed_frame(1, KBN_MAX_EXPANDED_BYTES - 100);
    KBN_AUTO_BUFFER too_large = compressed_frame(2, 8 << 20);
    assert_in_range(too_large.size, 1, KBN_MAX_EXPANDED_BYTES / 2);
    kbn_core_on_frame(core, "a", kbn_cursor_of(&fitting));
    assert_int_equal(world_counter(w, 1, KBN_ROUTER_MALFORMED), 0);
    kbn_core_on_frame(core, "a", kbn_cursor_of(&too_large));
    assert_int_equal(world_counter(w, 1, KBN_ROUTER_MALFORMED), 1);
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
        KBN_AUTO_FREE char *met = kbn_topic_filters_intersect(a, b);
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
        cmocka_unit_test(damaged_frames_are_counted_and_harm_nothing),
        cmocka_unit_test(a_frame_that_expands_too_far_is_refused),
        cmocka_unit_test(a_cover_matches_each_wanted_topic_exactly_once),
        cmocka_unit_test(two_topic_filters_meet_in_what_both_match_and_cover_only_what_they_do),
        cmocka_unit_test(a_digest_changes_only_with_what_sites_must_agree_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
