#include "testing.h"

#include <string.h>

#include "discovery.h"
#include "kbn/base/file.h"
#include "kbn/model/mosquitto.h"
#include "partial_reports.h"
#include "peers.h"
#include "pending_events.h"

TEST(probes_and_the_broker_add_up_to_one_state) {
    static const struct {
        const char *name;
        kbn_probe_path_status path;
        kbn_broker_status broker;
        kbn_link_state want;
    } cases[] = {
        {"all is well", {.state = KBN_LINK_UP}, {.confirmed_ms = 50}, KBN_LINK_UP},
        {"the broker has not answered yet", {.state = KBN_LINK_UP}, {0}, KBN_LINK_UP},
        {"a hung broker", {.state = KBN_LINK_UP}, {.failure = "hung"}, KBN_LINK_DOWN},
        {"a site behind NAT",
         {.state = KBN_LINK_UP, .far_end_dials_out = true},
         {.failure = "hung"},
         KBN_LINK_UP},
        {"a dead monitor", {.state = KBN_LINK_DOWN}, {.confirmed_ms = 101}, KBN_LINK_UNKNOWN},
        {"a cut, after the broker's last answer",
         {.state = KBN_LINK_DOWN},
         {.confirmed_ms = 99},
         KBN_LINK_DOWN},
        {"a dead monitor, and then a cut",
         {.state = KBN_LINK_DOWN},
         {.failure = "hung", .confirmed_ms = 101, .rtt_ms = 0},
         KBN_LINK_DOWN},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        if (kbn_link_state_from(&cases[i].path, 100, &cases[i].broker, &(const char *){NULL}) !=
            cases[i].want)
            fail_with("%s", cases[i].name);
}

TEST(min_change_leaves_out_what_has_not_moved) {
    static const struct {
        const char *name;
        int64_t now_ms;
        double rtt_ms;
        size_t links; /* the second is steady */
        kbn_link_state state;
        bool need_full, partial;
        int64_t sent; /* in the report; 0 if the first link is left out */
    } steps[] = {
        {"the first is full", 0, 100, 2, KBN_LINK_UP, false, false, 10},
        {"a small move", 1000, 106, 2, KBN_LINK_UP, false, true, 0},
        {"small moves add up, and so do counts", 2000, 111, 2, KBN_LINK_UP, false, true, 20},
        {"a change of state", 3000, 111, 2, KBN_LINK_DOWN, false, true, 10},
        {"an aggregator is back", 4000, 111, 2, KBN_LINK_DOWN, true, false, 10},
        {"a link has gone", 5000, 111, 1, KBN_LINK_DOWN, false, false, 10},
        {"nothing", 60000, 111, 1, KBN_LINK_DOWN, false, true, 0},
        {"a minute is up", 65000, 111, 1, KBN_LINK_DOWN, false, false, 20},
    };
    KBN_AUTO(kbn_partial_reports_free) kbn_partial_reports changes = {0};
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        kbn_link_report links[] = {{.to = "b", .state = steps[i].state}, {.to = "c"}};
        kbn_values_measure(&links->values, KBN_RTT, steps[i].rtt_ms);
        kbn_values_measure(&links->values, KBN_SENT, 10);
        kbn_report report = {
            .broker = "a", .interval_ms = 1000, .links = links, .link_count = steps[i].links};
        kbn_partial_reports_trim(&changes, &report, 10000, steps[i].need_full, steps[i].now_ms);
        if (report.partial != steps[i].partial ||
            report.link_count != (report.partial ? steps[i].sent > 0 : steps[i].links) ||
            (report.link_count && links->values.of[KBN_SENT] != steps[i].sent * 1000))
            fail_with("%s", steps[i].name);
    }
}

static kbn_address at(const char *host, uint16_t port) {
    kbn_address address;
    require(kbn_address_parse(host, port, &address));
    return address;
}

TEST(traffic_goes_to_its_peer_or_to_the_busiest_clients) {
    static const struct {
        const char *local, *remote;
        uint16_t local_port, remote_port;
        uint64_t bytes_out, bytes_in; /* each second */
    } flows[] = {
        {"10.0.0.1", "10.0.0.2", 40000, 1883, 1000000, 0}, /* our bridge to the peer */
        {"10.0.0.1", "10.0.0.2", 1883, 40001, 250000, 0},  /* its bridge to us */
        {"10.0.0.2", "10.0.0.1", 1883, 40000, 999999, 0},  /* the first, as a capture shows its other end */
        {"10.0.0.1", "10.0.0.7", 1883, 40002, 125000, 0},
        {"10.0.0.1", "10.0.0.7", 1883, 40003, 125000, 0},
        {"10.0.0.1", "10.0.0.8", 1883, 40004, 0, 500000}, /* a publisher */
        {"10.0.0.1", "10.0.0.9", 1883, 40005, 10, 0},
        {"10.0.0.1", "10.0.0.6", 40006, 1883, 999999, 0}, /* another program, and another broker */
    };
    KBN_AUTO(kbn_traffic_free) kbn_traffic traffic = {0};
    for (uint64_t second = 100; second <= 101; second++) {
        kbn_traffic_begin(&traffic,
                          &(kbn_urls){.items = &(kbn_url){.endpoint.port = 1883}, .count = 1, .capacity = 0});
        kbn_traffic_add_peer(&traffic, &(kbn_link_key){.from = "a", .to = "b"}, at("10.0.0.2", 1883));
        kbn_traffic_add_peer(&traffic, &(kbn_link_key){.from = "a", .to = "b"}, at("10.0.0.2", 0));
        for (size_t i = 0; i < KBN_COUNT(flows); i++) {
            kbn_tcp_counts counts = {.bytes_out = flows[i].bytes_out * second,
                                     .bytes_in = flows[i].bytes_in * second,
                                     .segments_out = 100 * second,
                                     .retransmissions = i ? 0 : 4 * second};
            kbn_traffic_add_connection(
                &traffic, &(kbn_tcp_connection){.id = i,
                                                .local = at(flows[i].local, flows[i].local_port),
                                                .remote = at(flows[i].remote, flows[i].remote_port),
                                                .counts = counts,
                                                .rtt_ms = 7});
        }
        kbn_traffic_end(&traffic, (int64_t)second * 1000);
    }
    kbn_link_reports links = {0};
    KBN_APPEND(links, (kbn_link_report){.to = "b"});
    kbn_traffic_report(&traffic, "a", 2, &links);
    KBN_AUTO_BUFFER xml = {0};
    kbn_report_write(&(kbn_report){.broker = "a", .links = links.items, .link_count = links.count}, &xml);
    assert_int_equal(links.count, 3);
    assert_contains(xml.data, "to=\"b\" state=\"up\" throughput_mbps=\"10\" retransmit_pct=\"2\"");
    assert_contains(xml.data, "\"10.0.0.7\" kind=\"client\" state=\"up\" rtt_ms=\"7\" throughput_mbps=\"2\" "
                              "retransmit_pct=\"0\" x_connections=\"2\"");
    assert_contains(xml.data, "x_throughput_in_mbps=\"4\"");
    free(links.items);
}

TEST(bridges_are_read_and_matched_to_the_mesh) {
    const char *included = scratch_file(
        "b.conf", "connection Far Away\r\n\taddress  fd00::7:8883 [::1]:8884\r\nbridge_cafile ca.pem\r\n");
    KBN_AUTO_FREE char *folder = kbn_path_beside(included, ".");
    KBN_AUTO_FREE char *text = kbn_format(
        "#connection old\ninclude_dir %s\nconnection to-paris\naddress PARIS.example.org\n", folder);
    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config config = {0};
    require(kbn_mosquitto_read(scratch_file("mosquitto.conf", text), &config, NULL) &&
            config.bridges.count == 2);
    const kbn_urls *paris = &config.bridges.items[0].urls, *far = &config.bridges.items[1].urls;
    assert_string_equal(paris->items[0].text, "mqtt://PARIS.example.org:1883");
    assert_string_equal(far->items[0].text, "mqtts://[fd00::7]:8883");
    assert_string_equal(far->items[1].text, "mqtts://[::1]:8884");

    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(
        scratch_file("mesh.conf", "[broker a]\nhost=127.0.0.1\n[broker paris]\nhost=paris.example.org:9\n"),
        NULL, &problems);
    kbn_mesh_link link = kbn_discovered_peer_link(
        &(kbn_discovered_peer){.name = "to-paris", .host = paris->items->endpoint.host, .urls = *paris}, mesh,
        mesh->brokers.items);
    assert_string_equal(link.key.to, "paris");
    assert_int_equal(link.probe.port, 9);
    link = kbn_discovered_peer_link(&(kbn_discovered_peer){.name = "next door", .host = "127.0.0.1"}, mesh,
                                    mesh->brokers.items);
    assert_string_equal(link.key.to, "next door");
    kbn_mesh_free(mesh);

    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config broken = {0};
    kbn_error err;
    assert_false(kbn_mosquitto_read(scratch_file("mosquitto.conf", "connection x\naddress host:http\n"),
                                    &broken, &err));
    assert_contains(err.text, "connection x: the port");
}

TEST(a_command_that_is_far_behind_still_hears_the_outcome) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(scratch_file("mesh.conf", "[rule r]\nwhen = //link\nremedy = run c\n"),
                                   NULL, &problems);
    KBN_AUTO(kbn_pending_events_free) kbn_pending_events pending = kbn_pending_events_make("c", NULL);
    pending.needs_resync = false;
    json_auto_t *firing = json_object();
    for (int i = 0; i <= KBN_MAX_WAITING_EVENTS + 1; i++) {
        bool last = i > KBN_MAX_WAITING_EVENTS;
        json_auto_t *event = json_pack("{ssssss}", "id", last ? "late" : "flapping", "rule", "r", "state",
                                       i % 2 && !last ? "resolved" : "firing");
        assert_int_equal(kbn_pending_events_add(&pending, mesh, event), i < KBN_MAX_WAITING_EVENTS);
        if (last)
            json_object_set(firing, "late", event);
    }
    int runs = 0;
    for (json_t *event; (event = kbn_pending_events_next(&pending, mesh, firing)); json_decref(event), runs++)
        kbn_pending_events_done(&pending, event);
    assert_int_equal(runs, KBN_MAX_WAITING_EVENTS + 1);
    require(json_equal(pending.open, firing));
    kbn_mesh_free(mesh);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_that_is_far_behind_still_hears_the_outcome),
        cmocka_unit_test(probes_and_the_broker_add_up_to_one_state),
        cmocka_unit_test(min_change_leaves_out_what_has_not_moved),
        cmocka_unit_test(traffic_goes_to_its_peer_or_to_the_busiest_clients),
        cmocka_unit_test(bridges_are_read_and_matched_to_the_mesh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
