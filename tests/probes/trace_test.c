/* The tracer on simulated paths and a virtual clock. The routers limit their ICMP as Linux does. */
#include <stdio.h>
#include <string.h>

#include "testing.h"
#include "trace/tracer.h"

#define SECONDS(count) ((int64_t)(count)*KBN_SECOND_NS)
#define NETWORK KBN_AUTO(network_free) network
enum { HOPS = 5, MAX_LINKS = 200, SMALL_BYTES = 184, INTERFACE_MTU = 1500, ICMP_BURST = 6 };

/* A node is a router or the far end, with the wire that leads to it. All links pass the same routers. */
typedef struct {
    int64_t delay_ns, slow_path_ns;
    double loss;
    int mtu;
    bool tells_mtu, is_cut, refuses, is_silent, quotes_nothing;
    int variant, branches; /* The address depends on the variant, and on a branch that each packet draws. */
    int64_t icmp_gap_ns, icmp_paid_until_ns;
} node;

typedef struct network network;

typedef struct {
    network *net;
    kbn_traced_link *traced;
    int number;
    int64_t bytes, news, urgent_news;
} sim_link;

typedef struct {
    sim_link *link;
    kbn_trace_answer answer;
    int mtu;
} arrival;

struct network {
    kbn_tracer tracer;
    kbn_random random;
    int64_t now_ns;
    node nodes[HOPS + 1];
    sim_link links[MAX_LINKS];
    int link_count, kernel_mtu;
    uint16_t far_port;
    KBN_ARRAY(arrival) arrivals;
    int64_t packets, limited;
};

static kbn_ip address_of(int hop, int variant, int host) {
    char text[32];
    snprintf(text, sizeof text, "10.%d.%d.%d", hop, variant, host);
    kbn_ip ip;
    require(kbn_ip_parse(text, &ip));
    return ip;
}

static bool look(void *context, kbn_link_signs *signs, kbn_traced_flow *flow) {
    const sim_link *link = context;
    double passes = 1;
    *signs = (kbn_link_signs){.distance = HOPS};
    for (const node *at = link->net->nodes + 1; at <= link->net->nodes + HOPS; at++) {
        signs->is_down |= at->is_cut || at->refuses;
        signs->least_rtt_ns = signs->most_rtt_ns += at->delay_ns;
        passes *= 1 - at->loss;
    }
    signs->is_up = !signs->is_down;
    signs->loss = 1 - passes;
    *flow = (kbn_traced_flow){.far_end = address_of(HOPS, 0, link->number), .far_port = link->net->far_port};
    return true;
}

static bool is_busy(void *context, int64_t now_ns) {
    (void)context, (void)now_ns;
    return false;
}

static bool may_send_icmp(network *net, node *at) {
    if (at->is_silent)
        return false;
    if (at->icmp_paid_until_ns > net->now_ns + (ICMP_BURST - 1) * at->icmp_gap_ns) {
        net->limited++;
        return false;
    }
    at->icmp_paid_until_ns = KBN_MAX(at->icmp_paid_until_ns, net->now_ns) + at->icmp_gap_ns;
    return true;
}

/* Carries a packet as far as it gets. Returns whether anything comes back. */
static bool carry(sim_link *link, const kbn_trace_packet *packet, arrival *back) {
    network *net = link->net;
    kbn_trace_answer *answer = &back->answer;
    for (int hop = 1;; hop++) {
        node *at = &net->nodes[hop];
        if (at->mtu && packet->ip_bytes > at->mtu) {
            back->mtu = at->mtu;
            return at->tells_mtu;
        }
        if (at->is_cut || kbn_random_chance(&net->random, at->loss))
            return false;
        answer->arrived_ns += at->delay_ns;
        if (hop == HOPS) {
            answer->from = address_of(HOPS, 0, link->number);
            answer->arrival_ttl = (uint8_t)(packet->ttl - HOPS + 1);
            answer->kind = at->refuses ? KBN_UNREACHABLE : KBN_FROM_FAR_END;
            return true;
        }
        if (hop < packet->ttl && !at->refuses)
            continue;
        answer->kind = at->refuses ? KBN_UNREACHABLE : KBN_TTL_EXCEEDED;
        answer->from =
            address_of(hop, at->variant, (int)kbn_random_below(&net->random, (uint64_t)at->branches));
        answer->has_seq = !at->quotes_nothing;
        answer->arrived_ns += at->slow_path_ns;
        return may_send_icmp(net, at);
    }
}

static int64_t send_packet(void *context, const kbn_trace_packet *packet, int64_t now_ns) {
    sim_link *link = context;
    network *net = link->net;
    if (packet->ip_bytes > net->kernel_mtu) {
        kbn_traced_link_take_mtu_limit(link->traced, (uint32_t)net->kernel_mtu);
        return now_ns;
    }
    net->packets++;
    link->bytes += KBN_MAX(packet->ip_bytes, SMALL_BYTES);
    arrival back = {.link = link, .answer = {.has_seq = true, .seq = packet->seq, .arrived_ns = now_ns}};
    if (carry(link, packet, &back)) {
        link->bytes += SMALL_BYTES;
        KBN_APPEND(net->arrivals, back);
    }
    return now_ns;
}

static void on_urgent_news(void *context) {
    ((sim_link *)context)->urgent_news++;
}

static void network_start(network *net, uint64_t seed, int link_count, bool is_thrifty) {
    static const kbn_tracer_hooks hooks = {
        .look = look, .is_busy = is_busy, .send = send_packet, .on_urgent_news = on_urgent_news};
    *net = (network){.tracer = {.hooks = &hooks, .random = {seed}},
                     .random = {~seed},
                     .now_ns = SECONDS(1000),
                     .link_count = link_count,
                     .kernel_mtu = INTERFACE_MTU};
    for (int hop = 1; hop <= HOPS; hop++)
        net->nodes[hop] = (node){.delay_ns = 4 * KBN_MS_NS, .branches = 1, .icmp_gap_ns = KBN_SECOND_NS};
    for (int i = 0; i < link_count; i++)
        net->links[i] = (sim_link){
            .net = net, .number = i, .traced = kbn_tracer_add(&net->tracer, is_thrifty, &net->links[i])};
}

static void network_free(network *net) {
    for (int i = 0; i < net->link_count; i++)
        kbn_traced_link_remove(net->links[i].traced);
    kbn_tracer_free(&net->tracer);
    free(net->arrivals.items);
}

static void deliver(network *net) {
    size_t kept = 0;
    KBN_EACH (each, net->arrivals) {
        if (each->answer.arrived_ns > net->now_ns)
            net->arrivals.items[kept++] = *each;
        else if (each->mtu)
            kbn_traced_link_take_mtu_limit(each->link->traced, (uint32_t)each->mtu);
        else
            kbn_traced_link_take_answer(each->link->traced, &each->answer);
    }
    net->arrivals.count = kept;
}

static void run(network *net, int64_t duration_ns) {
    for (int64_t end_ns = net->now_ns + duration_ns; net->now_ns < end_ns;) {
        deliver(net);
        int64_t next_ns = kbn_tracer_step(&net->tracer, net->now_ns, net->now_ns / KBN_MS_NS);
        for (int i = 0; i < net->link_count; i++)
            net->links[i].news += kbn_traced_link_take_news(net->links[i].traced, false) != NULL;
        /* Nothing can happen to a thrifty link within a minute, unless a test changes its path. */
        bool may_skip = duration_ns > SECONDS(86400) && !net->tracer.active.count;
        net->now_ns = may_skip ? net->now_ns + SECONDS(60) : next_ns;
    }
}

static const kbn_traceroute *latest(const network *net, int link) {
    const kbn_traceroute *traceroute = kbn_traced_link_latest(net->links[link].traced);
    require(traceroute);
    return traceroute;
}

/* Runs until the first link has been traced, and returns a copy of that for the caller to free. */
static kbn_traceroute *settle(network *net) {
    run(net, SECONDS(20));
    require(kbn_traced_link_is_settled(net->links[0].traced));
    return kbn_traceroute_copy(latest(net, 0));
}

static void assert_fault(const network *net, int link, const kbn_traceroute *usual, kbn_path_fault_kind kind,
                         int hop) {
    kbn_path_fault fault = kbn_traceroute_find_fault(latest(net, link), usual, usual);
    if (fault.kind != kind || fault.hop != hop)
        fail_with("link %d should have %s at hop %d: %s", link, kbn_path_fault_names[kind], hop,
                  kbn_path_fault_describe(&fault).text);
}

TEST(a_sound_path_is_traced_and_reported_seldom) {
    NETWORK net;
    network_start(&net, 1, 1, false);
    net.nodes[2].is_silent = true;
    net.nodes[3].slow_path_ns = 200 * KBN_MS_NS;
    KBN_AUTO_FREE kbn_traceroute *usual = settle(&net);
    KBN_AUTO_BUFFER xml = {0};
    kbn_traceroute_write(usual, &xml);
    assert_contains(xml.data, " path_mtu=\"1500\">\n"
                              "      <hop address=\"10.1.0.0\" rtt_ms=\"4\" loss_pct=\"0\"/>\n"
                              "      <hop/>\n"
                              "      <hop address=\"10.3.0.0\" rtt_ms=\"212\" loss_pct=\"0\"/>\n"
                              "      <hop address=\"10.4.0.0\" rtt_ms=\"16\" loss_pct=\"0\"/>\n"
                              "      <hop address=\"10.5.0.0\" rtt_ms=\"20\" loss_pct=\"0\"/>\n    </");
    assert_int_equal(kbn_traceroute_find_longest_step(usual).kind, KBN_PATH_SOUND);
    run(&net, SECONDS(3 * 3600));
    assert_in_range(net.links[0].news, 3, 4);
    assert_int_equal(net.links[0].urgent_news + net.limited, 0);
    assert_in_range(net.links[0].bytes * 240, 1, 150000000); /* That is in 30 days. */
}

TEST(a_metered_link_costs_little_even_if_it_never_is_well) {
    for (int trouble = 0; trouble < 3; trouble++) {
        NETWORK net;
        network_start(&net, 1, 1, true);
        net.nodes[3].loss = trouble == 1 ? 0.1 : 0;
        for (int days = 0; days < 30; days += 2) {
            run(&net, SECONDS(2 * 86400));
            for (int flaps = 0; trouble == 2 && flaps < 20; flaps++) {
                net.nodes[3].is_cut ^= true;
                run(&net, SECONDS(10));
            }
        }
        assert_in_range(net.links[0].bytes, 1, trouble ? 1500000 : 600000);
    }
}

TEST(delay_and_cuts_are_placed_within_seconds) {
    for (int hop = 1; hop <= HOPS; hop++) {
        for (int quotes_nothing = 0; quotes_nothing < 2; quotes_nothing++) {
            NETWORK net;
            network_start(&net, 1, 1, false);
            for (int each = 1; each < HOPS; each++)
                net.nodes[each] = (node){.delay_ns = 40 * KBN_MS_NS,
                                         .branches = 1,
                                         .icmp_gap_ns = KBN_SECOND_NS,
                                         .quotes_nothing = quotes_nothing};
            KBN_AUTO_FREE kbn_traceroute *usual = settle(&net);
            for (int each = 1; each < HOPS; each++)
                assert_string_equal(kbn_ip_format(&usual->hops[each - 1].address).text,
                                    kbn_ip_format((kbn_ip[]){address_of(each, 0, 0)}).text);
            net.nodes[hop].delay_ns += 50 * KBN_MS_NS;
            run(&net, SECONDS(8));
            assert_fault(&net, 0, usual, KBN_PATH_SLOW, hop);
            net.nodes[hop].is_cut = true;
            run(&net, SECONDS(quotes_nothing ? 25 : 6));
            assert_fault(&net, 0, usual, KBN_PATH_CUT, hop);
            net.nodes[hop].is_cut = false;
            net.nodes[hop].delay_ns -= 50 * KBN_MS_NS;
            run(&net, SECONDS(8));
            assert_fault(&net, 0, usual, KBN_PATH_SOUND, 0);
            assert_int_equal(net.links[0].urgent_news, 3);
        }
    }
}

TEST(a_router_that_refuses_is_the_last_good_hop_and_a_host_that_does_is_reached) {
    NETWORK net;
    network_start(&net, 1, 1, false);
    KBN_AUTO_FREE kbn_traceroute *usual = settle(&net);
    net.nodes[3].refuses = true;
    run(&net, SECONDS(10));
    assert_fault(&net, 0, usual, KBN_PATH_CUT, 4);
    net.nodes[3].refuses = false;
    net.nodes[HOPS].refuses = true;
    run(&net, SECONDS(60));
    assert_fault(&net, 0, usual, KBN_PATH_SOUND, 0);
    assert_int_equal(latest(&net, 0)->hop_count, HOPS);
}

TEST(loss_is_placed_on_its_hop_although_routers_limit_their_icmp) {
    enum { SEEDS = 300 };
    int wrong = 0, late = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        NETWORK net;
        network_start(&net, (uint64_t)seed, 1, false);
        int hop = 1 + seed % HOPS;
        /* Every other path has a router that answers only a third of what Linux would. */
        if (seed % 2 && hop != 2)
            net.nodes[2].icmp_gap_ns = SECONDS(3);
        run(&net, SECONDS(20));
        net.nodes[hop].loss = 0.1;
        run(&net, SECONDS(80));
        late += !net.links[0].urgent_news;
        run(&net, SECONDS(80));
        kbn_path_fault fault = kbn_traceroute_find_fault(latest(&net, 0), NULL, NULL);
        wrong += fault.kind != KBN_PATH_LOSSY || fault.hop != hop;
    }
    printf("Of %d runs, %d were wrong, and %d took over 80 s.\n", SEEDS, wrong, late);
    assert_in_range(wrong, 0, SEEDS / 100);
    assert_in_range(late, 0, SEEDS / 10);
}

TEST(links_that_share_a_bad_hop_all_name_it_and_no_router_is_asked_too_often) {
    enum { LINKS = 12 };
    NETWORK net;
    network_start(&net, 1, LINKS, false);
    run(&net, SECONDS(60));
    KBN_AUTO_FREE kbn_traceroute *usual = settle(&net);
    net.nodes[3].is_cut = true;
    run(&net, SECONDS(12));
    for (int link = 0; link < LINKS; link++)
        assert_fault(&net, link, usual, KBN_PATH_CUT, 3);
    net.nodes[3].is_cut = false;
    run(&net, SECONDS(60));
    net.nodes[3].loss = 0.15;
    run(&net, SECONDS(90));
    for (int link = 0; link < LINKS; link++)
        assert_fault(&net, link, usual, KBN_PATH_LOSSY, 3);
    assert_int_equal(net.limited, 0);
}

TEST(two_hundred_links_in_trouble_send_a_bounded_number_of_packets) {
    NETWORK net;
    network_start(&net, 1, MAX_LINKS, false);
    run(&net, SECONDS(900));
    KBN_AUTO_FREE kbn_traceroute *usual = kbn_traceroute_copy(latest(&net, 0));
    net.nodes[3].is_cut = true;
    for (int second = 0; second < 240; second++) {
        net.packets = 0;
        run(&net, SECONDS(1));
        assert_in_range(net.packets, 0, 200);
    }
    for (int link = 0; link < MAX_LINKS; link++)
        assert_fault(&net, link, usual, KBN_PATH_CUT, 3);
}

TEST(a_black_hole_is_found_to_the_byte_and_placed_even_on_a_lossy_link) {
    for (int seed = 0; seed < 100; seed++) {
        NETWORK net;
        network_start(&net, (uint64_t)seed, 1, false);
        bool is_lossy = seed % 4 == 3;
        int hop = 1 + seed % HOPS, mtu = seed ? 576 + (int)kbn_random_below(&net.random, 923) : 1499;
        run(&net, SECONDS(5 + seed % 45));
        net.nodes[2].loss = is_lossy ? 0.1 : 0;
        net.nodes[hop].mtu = mtu;
        run(&net, SECONDS(90));
        if (latest(&net, 0)->mtu != mtu || !latest(&net, 0)->has_black_hole)
            fail_with("seed %d: the MTU is %d, and not %d", seed, latest(&net, 0)->mtu, mtu);
        if (!is_lossy)
            assert_fault(&net, 0, NULL, KBN_PATH_BLACK_HOLE, hop);
        net.nodes[hop].mtu = 0;
        run(&net, SECONDS(60));
        assert_int_equal(latest(&net, 0)->mtu, INTERFACE_MTU);
        assert_false(latest(&net, 0)->has_black_hole);
    }
}

TEST(neither_loss_nor_an_mtu_that_is_made_known_is_a_black_hole) {
    for (int kind = 0; kind < 3; kind++) {
        NETWORK net;
        network_start(&net, 1, 1, false);
        net.nodes[2].loss = 0.4;
        net.nodes[3].mtu = kind ? 1400 : 0;
        net.nodes[3].tells_mtu = kind == 1;
        net.kernel_mtu = kind == 2 ? 1400 : INTERFACE_MTU;
        run(&net, SECONDS(160));
        for (int checks = 0; checks < 500; checks++) {
            run(&net, SECONDS(20));
            assert_false(latest(&net, 0)->has_black_hole);
            assert_int_equal(latest(&net, 0)->mtu, kind ? 1400 : INTERFACE_MTU);
        }
    }
}

TEST(another_router_is_a_change_but_a_balancer_is_none) {
    for (int seed = 0; seed < 20; seed++) {
        NETWORK net;
        network_start(&net, (uint64_t)seed, 1, false);
        net.nodes[2].branches = 2 + seed % 3;
        free(settle(&net));
        run(&net, SECONDS(6 * 3600));
        net.far_port++;
        net.nodes[3].variant++;
        run(&net, SECONDS(920));
        assert_int_equal(net.links[0].urgent_news, 0);
        KBN_AUTO_FREE kbn_traceroute *usual = kbn_traceroute_copy(latest(&net, 0));
        net.nodes[4].variant++;
        run(&net, SECONDS(920));
        assert_int_equal(net.links[0].urgent_news, 1);
        assert_int_equal(kbn_traceroute_first_change(usual, latest(&net, 0)), 4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_path_is_traced_and_reported_seldom),
        cmocka_unit_test(a_metered_link_costs_little_even_if_it_never_is_well),
        cmocka_unit_test(delay_and_cuts_are_placed_within_seconds),
        cmocka_unit_test(a_router_that_refuses_is_the_last_good_hop_and_a_host_that_does_is_reached),
        cmocka_unit_test(loss_is_placed_on_its_hop_although_routers_limit_their_icmp),
        cmocka_unit_test(links_that_share_a_bad_hop_all_name_it_and_no_router_is_asked_too_often),
        cmocka_unit_test(two_hundred_links_in_trouble_send_a_bounded_number_of_packets),
        cmocka_unit_test(a_black_hole_is_found_to_the_byte_and_placed_even_on_a_lossy_link),
        cmocka_unit_test(neither_loss_nor_an_mtu_that_is_made_known_is_a_black_hole),
        cmocka_unit_test(another_router_is_a_change_but_a_balancer_is_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
