/* What comes off the wire: STAMP packets, packet trains and captured frames. */
#include "testing.h"

#include <math.h>
#include <string.h>

#include "capacity.h"
#include "frames.h"
#include "kbn/base/random.h"
#include "reflector.h"

TEST(ntp_time_wraps_without_harm) {
    int64_t wrap_ns = INT64_C(2085978496) * KBN_SECOND_NS; /* 2036-02-07 */
    uint64_t before = kbn_ntp_of(wrap_ns - 1500), after = kbn_ntp_of(wrap_ns + 2500);
    assert_true(after < before);
    assert_int_equal(kbn_ntp_since_ns(after, before), 4000);
    assert_int_equal(kbn_ntp_since_ns(before, after), -4000);
    kbn_stamp ptp = {.error = 0x4001};
    assert_int_equal(kbn_stamp_ntp(&ptp, UINT64_C(7) << 32 | 500000000), kbn_ntp_of(7500000000));
}

TEST(an_error_estimate_never_understates) {
    for (int64_t error_ns = 1; error_ns < 100 * KBN_SECOND_NS; error_ns *= 7)
        assert_in_range(kbn_stamp_error_ns(kbn_stamp_error_of(error_ns)), error_ns,
                        error_ns + error_ns / 100 + 1);
    assert_int_equal(kbn_stamp_error_ns(kbn_stamp_error_of(KBN_CLOCK_UNSYNCHRONIZED)),
                     KBN_CLOCK_UNSYNCHRONIZED);
}

TEST(no_bit_of_a_signed_packet_can_change) {
    kbn_stamp_key key = kbn_stamp_key_of("0123456789abcdef", 16);
    uint8_t packet[256];
    size_t size = KBN_STAMP_SIGNED_BYTES;
    kbn_stamp_write(&key, &(kbn_stamp){.seq = 7, .time = 99}, packet);
    kbn_tlv_add(packet, &size, KBN_TLV_CLASS_OF_SERVICE, 4);
    size_t hmac_at = size;
    kbn_tlv_add(packet, &size, KBN_TLV_HMAC, KBN_STAMP_HMAC_BYTES);
    kbn_tlvs tlvs = kbn_stamp_tlvs(&key, packet, size);
    kbn_tlvs_sign(&key, 7, tlvs);
    kbn_stamp read;
    assert_true(kbn_stamp_read(&key, packet, size, &read) && kbn_tlvs_verify(&key, read.seq, tlvs));
    assert_false(kbn_tlvs_verify(&key, 8, tlvs));
    for (size_t at = 0; at < size; at++) {
        packet[at] ^= 1;
        assert_true(at == hmac_at || !kbn_stamp_read(&key, packet, size, &read) ||
                    !kbn_tlvs_verify(&key, read.seq, tlvs));
        packet[at] ^= 1;
    }
}

TEST(an_allowance_bounds_the_rate) {
    kbn_rate_limiter rate_limiter = {0};
    int taken = 0;
    for (int64_t now_ns = KBN_SECOND_NS; now_ns < 11 * KBN_SECOND_NS; now_ns += KBN_MS_NS)
        taken += kbn_rate_limiter_take(&rate_limiter, 100, now_ns);
    assert_in_range(taken, 1000, 1026);
}

typedef struct {
    const char *name;
    double mbps, burst_bytes, jitter_ms;
    double tolerance, most_bytes;
    bool confident;
} bottleneck;

/* A sender of 1 Gbit/s, a token bucket with 50 ms of queue, and then jitter that keeps the order. */
static size_t carry_train(const bottleneck *link, size_t packets, kbn_random *random, uint32_t *arrivals_ns) {
    double gap_ns = KBN_TRAIN_IP_BYTES * 8e3 / link->mbps, free_ns = -link->burst_bytes * 8e3 / link->mbps,
           last_ns = 0;
    size_t count = 0;
    for (size_t i = 0; i < packets; i++) {
        double sent_ns = (double)i * KBN_TRAIN_IP_BYTES * 8;
        if (free_ns - sent_ns > 50e6)
            continue;
        free_ns += gap_ns;
        last_ns = fmax(last_ns, fmax(sent_ns, free_ns) + link->jitter_ms * 2e6 * kbn_random_unit(random));
        arrivals_ns[count++] = (uint32_t)last_ns;
    }
    return count;
}

TEST(trains_find_the_capacity_within_their_budget) {
    static const bottleneck links[] = {
        {"very slow", 0.25, 0, 0, 0.01, 40e3, true},
        {"slow", 10, 0, 0, 0.01, 300e3, true},
        {"fast", 200, 0, 0, 0.01, 300e3, true},
        {"slow, shaped", 10, 32768, 0, 0.01, 300e3, true},
        {"fast, shaped", 200, 32768, 0, 0.01, 300e3, true},
        {"shaped, with a long burst", 50, 131072, 0, 0.01, 1500e3, true},
        {"slow, with jitter", 10, 0, 2, 0.05, 1500e3, true},
        {"fast, with jitter", 200, 0, 2, 0.15, 1500e3, true},
        {"faster than the sender", 10000, 0, 0, 0.91, 1500e3, false},
    };
    for (size_t seed = 0; seed < 20 * KBN_COUNT(links); seed++) {
        const bottleneck *link = &links[seed % KBN_COUNT(links)];
        kbn_random random = {.state = seed};
        kbn_capacity_test test = {.budget_bytes = 1500000};
        for (size_t packets; (packets = kbn_capacity_next_train(&test));) {
            uint32_t arrivals_ns[KBN_MAX_TRAIN_PACKETS];
            size_t arrived = carry_train(link, packets, &random, arrivals_ns);
            kbn_capacity_add_train(&test, packets, (int64_t)packets * KBN_TRAIN_IP_BYTES * 8, arrivals_ns,
                                   arrived);
            test.spent_bytes += (int64_t)(packets + 1) * KBN_TRAIN_IP_BYTES;
        }
        kbn_capacity found = kbn_capacity_result(&test);
        if (fabs(found.mbps / link->mbps - 1) > link->tolerance ||
            (double)test.spent_bytes > link->most_bytes || found.confident != link->confident)
            fail_with("%s, seed %zu: %g Mbit/s for %g bytes, confident: %d", link->name, seed, found.mbps,
                      (double)test.spent_bytes, found.confident);
    }
}

#define MACS "020000000001020000000002"
#define HOSTS "0a0000010a000002"
#define HOSTS_6 "fd000000000000000000000000000001fd000000000000000000000000000002"
#define SEGMENT "075b9c40 00000001 00000001 5010ffff00000000 aabbcc"
#define PACKET "4500002b 00010000 40060000" HOSTS SEGMENT
#define OUTER(protocol) "45000000 00010000 40" protocol "0000 c0000201c0000202"

static const struct {
    int link_type;
    const char *name, *hex;
} frames[] = {
    {1, "padding", MACS "0800" PACKET "000000"},
    {1, "two tags", MACS "88a8000a 81000014 0800" PACKET},
    {1, "MPLS", MACS "8847 00001040 00002140" PACKET},
    {1, "PPPoE", MACS "8864 11000001002d 0021" PACKET},
    {101, "IP in IP", OUTER("04") PACKET},
    {101, "GRE with a key", OUTER("2f") "20000800 00000007" PACKET},
    {101, "ERSPAN", OUTER("2f") "100088be 00000001 1000000000000000" MACS "0800" PACKET},
    {101, "VXLAN", OUTER("11") "123412b500000000 0800000000000100" MACS "0800" PACKET},
    {0, "IPv6 options", "1e000000 60000000001f0040" HOSTS_6 "0600000000000000" SEGMENT},
};

static kbn_captured_frame frame_of(int link_type, const char *hex, uint8_t *bytes) {
    size_t size = 0;
    require(sodium_hex2bin(bytes, 256, hex, strlen(hex), " ", &size, NULL) == 0);
    return (kbn_captured_frame){
        .link_type = link_type, .time_ns = 0, .bytes = bytes, .size = size, .wire_size = size};
}

TEST(tcp_is_found_under_tags_and_tunnels) {
    for (size_t i = 0; i < KBN_COUNT(frames); i++) {
        uint8_t bytes[256];
        kbn_captured_frame frame = frame_of(frames[i].link_type, frames[i].hex, bytes);
        kbn_segment segment;
        if (kbn_captured_frame_read(&frame, &segment) != KBN_CAPTURED_SEGMENT || segment.payload_bytes != 3 ||
            segment.key.ends[0].port != 1883 || segment.key.ends[1].host[15] != 2)
            fail_with("%s", frames[i].name);
    }
}

TEST(fragments_join_and_a_new_syn_parts) {
    static const char *const packets[] = {
        "4500002c 00072000 40060000" HOSTS SEGMENT "dd",
        "45000019 00070003 40060000" HOSTS "0102030405",
        "45000028 00080000 40060000" HOSTS "075b9c40 00005000 00000000 5002ffff00000000",
        "45000028 00090000 40060000" HOSTS "075b9c40 00005000 00000000 5002ffff00000000",
    };
    KBN_AUTO(kbn_tcp_flows_free) kbn_tcp_flows flows = {.limit = 10};
    for (size_t i = 0; i < KBN_COUNT(packets); i++) {
        uint8_t bytes[256];
        kbn_captured_frame frame = frame_of(101, packets[i], bytes);
        kbn_tcp_flows_add(&flows, &frame);
    }
    require(flows.all.count == 2);
    assert_int_equal(flows.all.items[0]->halves[0].packets, 1);
    assert_int_equal(flows.all.items[0]->halves[0].payload_bytes, 9);
    assert_int_equal(flows.all.items[1]->halves[0].retransmissions, 1);
}

/* Each input is a heap block of its exact size, so that the sanitizer sees any step outside it. */
TEST(damaged_frames_stay_within_their_bytes_and_the_limit) {
    kbn_random random = {.state = 1};
    KBN_AUTO(kbn_tcp_flows_free) kbn_tcp_flows flows = {.limit = 100};
    for (size_t round = 0; round < 50000; round++) {
        uint8_t bytes[256];
        kbn_captured_frame frame = frame_of(frames[round % KBN_COUNT(frames)].link_type,
                                            frames[round % KBN_COUNT(frames)].hex, bytes);
        for (int changes = 0; changes < 3; changes++)
            bytes[kbn_random_below(&random, frame.size)] = (uint8_t)kbn_random_next(&random);
        frame.size -= round % 2 * kbn_random_below(&random, frame.size);
        KBN_AUTO_FREE uint8_t *exact = kbn_memdup(bytes, frame.size);
        frame.bytes = exact;
        kbn_tcp_flows_add(&flows, &frame);
    }
    assert_int_equal(flows.all.count, 100);
    assert_true(flows.cut_short && flows.over_limit);
}

TEST(random_tlvs_are_all_marked_within_their_bytes) {
    kbn_random random = {.state = 1};
    for (int round = 0; round < 50000; round++) {
        size_t size = KBN_STAMP_PLAIN_BYTES + 1 + kbn_random_below(&random, 80);
        KBN_AUTO_FREE uint8_t *bytes = kbn_alloc(size, 1);
        for (size_t i = KBN_STAMP_PLAIN_BYTES; i < size; i++)
            bytes[i] =
                (uint8_t)(i % 4 == 2 ? 0
                                     : kbn_random_below(&random, i % 4 == 1 ? 9 : 12) * (i % 4 == 3 ? 4 : 1));
        kbn_reflect_tlvs(&(kbn_reflector_session){0}, NULL, true, false,
                         &(kbn_datagram){.bytes = bytes, .size = size});
        assert_int_equal(bytes[KBN_STAMP_PLAIN_BYTES] & ~(KBN_TLV_UNRECOGNIZED | KBN_TLV_MALFORMED), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ntp_time_wraps_without_harm),
        cmocka_unit_test(an_error_estimate_never_understates),
        cmocka_unit_test(no_bit_of_a_signed_packet_can_change),
        cmocka_unit_test(an_allowance_bounds_the_rate),
        cmocka_unit_test(trains_find_the_capacity_within_their_budget),
        cmocka_unit_test(tcp_is_found_under_tags_and_tunnels),
        cmocka_unit_test(fragments_join_and_a_new_syn_parts),
        cmocka_unit_test(damaged_frames_stay_within_their_bytes_and_the_limit),
        cmocka_unit_test(random_tlvs_are_all_marked_within_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
