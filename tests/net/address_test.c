#include "testing.h"

#include "kbn/net/address.h"
#include "kbn/net/backoff.h"

static kbn_address parsed(const char *host) {
    kbn_address address;
    require(kbn_address_parse(host, 8620, &address));
    return address;
}

TEST(addresses_survive_text_and_sockets) {
    static const struct {
        const char *host, *text;
        int family;
    } cases[] = {
        {"192.0.2.1", "192.0.2.1:8620", AF_INET},
        {"192.0.2.1", "192.0.2.1:8620", AF_INET6},
        {"::ffff:192.0.2.1", "192.0.2.1:8620", AF_INET},
        {"2001:DB8:0::1", "[2001:db8::1]:8620", AF_INET6},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_address address = parsed(cases[i].host);
        kbn_socket_address socket_address;
        kbn_address_to_socket(&address, cases[i].family, &socket_address);
        kbn_address back = kbn_address_of_socket(&socket_address);
        assert_string_equal(kbn_address_format(&back).text, cases[i].text);
    }
    assert_false(kbn_address_parse("localhost", 1, &(kbn_address){0}));
}

TEST(a_subnet_may_end_inside_a_byte) {
    kbn_subnet subnet = {{[10] = 0xff, 0xff, 192, 0, 2, 64}, 96 + 26};
    kbn_address first = parsed("192.0.2.64"), last = parsed("192.0.2.127"), next = parsed("192.0.2.128");
    assert_true(kbn_address_in_subnet(&first, &subnet));
    assert_true(kbn_address_in_subnet(&last, &subnet));
    assert_false(kbn_address_in_subnet(&next, &subnet));
    subnet.bits = 128;
    assert_true(kbn_address_in_subnet(&first, &subnet));
    assert_false(kbn_address_in_subnet(&last, &subnet));
}

TEST(back_off_grows_to_its_cap_and_starts_over) {
    kbn_backoff backoff = {0};
    kbn_random random = {1};
    assert_in_range(kbn_backoff_next_ms(&backoff, &random), 50, 100);
    for (int i = 1; i < 100; i++)
        assert_in_range(kbn_backoff_next_ms(&backoff, &random), i < 7 ? 100 : 5000, KBN_BACKOFF_CAP_MS);
    kbn_backoff_reset(&backoff);
    assert_in_range(kbn_backoff_next_ms(&backoff, &random), 50, 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_survive_text_and_sockets),
        cmocka_unit_test(a_subnet_may_end_inside_a_byte),
        cmocka_unit_test(back_off_grows_to_its_cap_and_starts_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
