#include "testing.h"

#include <string.h>

#include "library/table.h"
#include "sse.h"

/* Feeds `stream` in pieces of `step` bytes, and notes each event as "KIND(DATA)@ID ". */
static void feed(kbn_sse *sse, const char *stream, size_t step, kbn_buffer *seen) {
    for (const char *at = stream, *end = stream + strlen(stream); at < end;) {
        const char *piece_end = at + KBN_MIN(step, (size_t)(end - at));
        while (kbn_sse_read(sse, &at, piece_end) == KBN_SSE_EVENT)
            kbn_buffer_printf(seen, "%s(%s)@%s ", kbn_buffer_text(&sse->kind), kbn_buffer_text(&sse->data),
                              sse->last_id ? sse->last_id : "");
    }
}

TEST(events_read_the_same_however_the_bytes_are_cut) {
    static const struct {
        const char *stream, *want;
    } cases[] = {
        {"id: 1\nevent: alert\ndata: {}\n\n", "alert({})@1 "},
        {": hello\n\nretry: 5\n\ndata:a\ndata:  b\n\n", "message(a\n b)@ "},
        {"event: a\r\ndata: 1\r\n\r\nevent: b\rdata: 2\r\r", "a(1)@ b(2)@ "},
        {"id: 7\n\ndata: x\n\nid\ndata: y\n\n", "message(x)@7 message(y)@ "},
        {"event: reset\n\n", "reset()@ "},
        {"id: 1\n\nid: a\x01z\ndata: x\n\n", "message(x)@1 "},
        {"data: half", ""},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        for (size_t step = 1; step <= strlen(cases[i].stream); step++) {
            KBN_AUTO(kbn_sse_free) kbn_sse sse = {0};
            KBN_AUTO_BUFFER seen = {0};
            feed(&sse, cases[i].stream, step, &seen);
            assert_string_equal(kbn_buffer_text(&seen), cases[i].want);
        }
    }
}

TEST(half_an_event_is_asked_for_again) {
    KBN_AUTO(kbn_sse_free) kbn_sse sse = {0};
    KBN_AUTO_BUFFER seen = {0};
    feed(&sse, "id: 1\ndata: a\n\nid: 2\nevent: lost\ndata: b\nda", 100, &seen);
    kbn_sse_restart(&sse);
    feed(&sse, "data: c\n\n", 100, &seen);
    assert_string_equal(kbn_buffer_text(&seen), "message(a)@1 message(c)@1 ");
}

TEST(an_endless_event_is_refused) {
    KBN_AUTO(kbn_sse_free) kbn_sse sse = {0};
    KBN_AUTO_FREE char *line = kbn_format("data: %0*d\n", 1 << 20, 0);
    for (int megabytes = 1; megabytes <= 8; megabytes++) {
        const char *at = line;
        assert_int_equal(kbn_sse_read(&sse, &at, line + strlen(line)),
                         megabytes < 8 ? KBN_SSE_MORE : KBN_SSE_TOO_LONG);
    }
}

/* `routes` is JSON with apostrophes for quotes. */
static kbn_client_table *table_of(const char *routes) {
    KBN_AUTO_FREE char *text = kbn_format("{'routes':%s}", routes);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_auto_t *document = json_loads(text, 0, NULL);
    require(document);
    return kbn_client_table_parse(document, NULL);
}

TEST(a_table_answers_for_each_destination) {
    kbn_client_table *table =
        table_of("[{'to':'z','next':'b','cost':7.5,'link_name':'vpn','vias':[{'broker':'b'}]},"
                 "{'to':'b','next':'b','cost':2}]");
    assert_string_equal(kbn_client_route_to(kbn_client_table_at(table, 0)), "b");
    assert_null(kbn_client_table_at(table, 2));
    assert_null(kbn_client_table_find(table, "c"));
    assert_null(kbn_client_table_find(NULL, "b"));
    const kbn_client_route *route = kbn_client_table_find(table, "z");
    assert_string_equal(kbn_client_route_link_name(route), "vpn");
    assert_string_equal(kbn_client_route_via(route, 0), "b");
    assert_null(kbn_client_route_via(route, 1));
    assert_true(kbn_client_route_cost_ms(route) == 7.5);
    kbn_client_table_release(table);
    assert_null(table_of("7"));
    assert_null(table_of("[{'to':'b'}]"));
}

TEST(only_another_path_is_a_change) {
    static const struct {
        const char *routes;
        bool same;
    } cases[] = {
        {"[{'to':'z','next':'b','cost':9,'vias':[{'broker':'b'}]}]", true},
        {"[{'to':'z','next':'b','vias':[{'broker':'b'},{'broker':'c'}]}]", false},
        {"[{'to':'z','next':'b','link_name':'vpn','vias':[{'broker':'b'}]}]", false},
        {"[]", false},
    };
    kbn_client_table *before = table_of("[{'to':'z','next':'b','cost':1,'vias':[{'broker':'b'}]}]");
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_client_table *after = table_of(cases[i].routes);
        require(before && after);
        assert_int_equal(kbn_client_table_same_paths(before, after), cases[i].same);
        kbn_client_table_release(after);
    }
    kbn_client_table_release(before);
}

TEST(wrong_use_of_a_client_is_named) {
    kbn_client *client = kbn_client_new("dublin");
    assert_int_equal(kbn_client_start(client), -1);
    assert_contains(kbn_client_error(client), "\"url\" first");
    assert_int_equal(kbn_client_set(client, "url", "ftp://127.0.0.1"), -1);
    assert_contains(kbn_client_error(client), "must start with http://");
    assert_int_equal(kbn_client_set(client, "colour", "red"), -1);
    assert_contains(kbn_client_error(client), "unknown option \"colour\"");
    assert_int_equal(kbn_client_set(client, "token_file", scratch_file("token", "\n")), -1);
    assert_null(kbn_client_routes(client));
    kbn_client_free(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_read_the_same_however_the_bytes_are_cut),
        cmocka_unit_test(half_an_event_is_asked_for_again),
        cmocka_unit_test(an_endless_event_is_refused),
        cmocka_unit_test(a_table_answers_for_each_destination),
        cmocka_unit_test(only_another_path_is_a_change),
        cmocka_unit_test(wrong_use_of_a_client_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
