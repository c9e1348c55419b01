#include "kbn/model/mesh.h"

#include <string.h>

#include "kbn/base/buffer.h"
#include "testing.h"

#define TWO_BROKERS "[broker a]\nhost = a.example\n[broker b]\nhost = b.example\n"

/* Returns the mesh, and its problems a line each. */
static kbn_mesh *load_with_problems(const char *text, const char *local, kbn_buffer *found) {
    kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(scratch_file("mesh.conf", text),
                                   local ? scratch_file("local.conf", local) : NULL, &problems);
    KBN_EACH (line, problems.lines)
        kbn_buffer_printf(found, "%s\n", *line);
    kbn_problems_free(&problems);
    return mesh;
}

static kbn_mesh *load(const char *text, const char *local) {
    KBN_AUTO_BUFFER problems = {0};
    kbn_mesh *mesh = load_with_problems(text, local, &problems);
    assert_string_equal(kbn_buffer_text(&problems), "");
    return mesh;
}

static const kbn_mesh_broker *broker(const kbn_mesh *mesh, const char *name) {
    const kbn_mesh_broker *found = kbn_mesh_find_broker(mesh, name, NULL);
    require(found);
    return found;
}

static void assert_links(const kbn_mesh *mesh, const char *want) {
    KBN_AUTO_BUFFER links = {0};
    KBN_EACH (from, mesh->brokers) {
        KBN_EACH (link, from->links) {
            kbn_buffer_printf(&links, "%s at %s:%u", kbn_link_describe(&link->key).text, link->probe.host,
                              link->probe.port);
            KBN_EACH (url, link->urls)
                kbn_buffer_printf(&links, " %s", url->text);
            kbn_buffer_add_char(&links, '\n');
        }
    }
    assert_string_equal(kbn_buffer_text(&links), want);
}

TEST(no_file_gives_the_defaults) {
    kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(NULL, NULL, &problems);
    assert_int_equal(problems.count, 0);
    assert_string_equal(mesh->aggregator.listen.host, "127.0.0.1");
    assert_int_equal(mesh->aggregator.listen.port, 8460);
    assert_true(mesh->aggregator.stock_rules);
    assert_int_equal(mesh->monitor.probes.interval_ms, 100);
    assert_int_equal(mesh->monitor.probes.idle_ms, 500);
    assert_int_equal(mesh->monitor.report_interval_ms, 1000);
    assert_int_equal(mesh->monitor.bandwidth_tests.interval_ms, 300000);
    assert_null(mesh->monitor.probe_listen);
    assert_null(kbn_mesh_find_broker(mesh, "a", NULL));
    kbn_mesh_free(mesh);
}

TEST(settings_are_read_as_people_type_them) {
    kbn_mesh *mesh = load("\xef\xbb\xbf; top\r\n[ Aggregator ] # here\r\n"
                          "  URL = \"HTTP://a:1/ops/, https://[::1]\" # both\r\nStock_Rules='Off';quiet\r\n"
                          "[MONITOR]\r\nprobe_interval = 20 MS ; fast\r\nbandwidth_interval = off\r\n"
                          "min_change = 2.5 %\r\nprobe_listen = [::1]\r\n"
                          "reflect_for = 192.0.2.77/24, \\\r\n# skipped\r\n   2001:db8::1,\r\n"
                          "[knowledge]\nontologies = a.ttl, /b.owl\nprefix.Ex = <http://example.org/x#>\n"
                          "subscribable = \"plant/#, x/+\"\n",
                          NULL);
    require(mesh->aggregator.urls.count == 2 && mesh->monitor.reflect_for.count == 2);
    assert_string_equal(mesh->aggregator.urls.items[0].text, "http://a:1/ops");
    assert_string_equal(mesh->aggregator.urls.items[1].endpoint.host, "::1");
    assert_int_equal(mesh->aggregator.urls.items[1].endpoint.port, 443);
    assert_false(mesh->aggregator.stock_rules);
    assert_int_equal(mesh->monitor.probes.interval_ms, 20);
    assert_int_equal(mesh->monitor.bandwidth_tests.interval_ms, 0);
    assert_int_equal(mesh->monitor.min_change_pct, 2500);
    assert_string_equal(mesh->monitor.probe_listen, "::1");
    assert_memory_equal(mesh->monitor.reflect_for.items[0].address + 10, "\xff\xff\xc0\x00\x02\x00", 6);
    assert_int_equal(mesh->monitor.reflect_for.items[0].bits, 120);
    assert_int_equal(mesh->monitor.reflect_for.items[1].bits, 128);
    assert_contains(mesh->knowledge.ontologies.items[0], "/a.ttl");
    assert_string_equal(mesh->knowledge.ontologies.items[1], "/b.owl");
    assert_string_equal(mesh->knowledge.prefixes.items[0].name, "Ex");
    assert_string_equal(mesh->knowledge.prefixes.items[0].iri, "http://example.org/x#");
    assert_string_equal(mesh->knowledge.subscribable.items[1], "x/+");
    kbn_mesh_free(mesh);
}

TEST(a_rule_keeps_its_text_and_lines) {
    kbn_mesh *mesh =
        load("[rule slow link]\nwhen = //link[@to = \"a ; b\" or\\\n  @to = 'c #1']\nfor = 3s # why\n"
             "action = Penalize 0.1 s\nsummary = \"{@from}\" to \"{@to}\"\nclear = \"@rtt_ms < 1\"\n",
             NULL);
    require(mesh->rules.count == 1);
    const kbn_rule_spec *rule = mesh->rules.items;
    assert_string_equal(rule->name, "slow link");
    assert_string_equal(rule->when, "//link[@to = \"a ; b\" or @to = 'c #1']");
    assert_string_equal(rule->summary, "\"{@from}\" to \"{@to}\"");
    assert_string_equal(rule->clear, "@rtt_ms < 1");
    assert_true(rule->for_ms == 3000 && rule->severity == KBN_WARNING);
    assert_true(rule->action.kind == KBN_PENALIZE && rule->action.penalty_ms == 100);
    assert_true(rule->when_line == 2 && rule->action_line == 5 && rule->summary_line == 6 &&
                rule->clear_line == 7);
    kbn_mesh_free(mesh);
}

TEST(links_follow_from_peers_and_link_sections) {
    kbn_mesh *mesh = load(
        "[link a->b vpn]\nhost = ::2\n[link b -> a]\nprobe_port = 9\nurl = nats://n\n[link c -> a spare]\n"
        "[broker b]\nhost = b\nurl = mqtt://b, mqtts://b:1\n"
        "[broker a]\nhost = [::1]:7\npeers = b, b\n[broker c]\nhost = c\n",
        NULL);
    assert_links(mesh, "a -> b at b:8620 mqtt://b mqtts://b:1\n"
                       "a -> b (vpn) at ::2:8620 mqtt://[::2]:1883 mqtts://[::2]:1\n"
                       "a -> c at c:8620\n"
                       "b -> a at ::1:9 nats://n\n"
                       "c -> a (spare) at ::1:7\n");
    kbn_mesh_free(mesh);
}

static const kbn_mesh_link *link_of(const kbn_mesh *mesh, const char *from, const char *to,
                                    const char *name) {
    const kbn_mesh_link *found =
        kbn_mesh_find_link(broker(mesh, from), &(kbn_link_key){.from = from, .to = to, .name = name});
    require(found);
    return found;
}

TEST(metered_holds_for_both_directions_and_follows_standby) {
    static const struct {
        const char *sections, *name, *name_back;
        bool out, back;
    } cases[] = {
        {"[link a -> b]\n", NULL, NULL, false, false},
        {"[link a -> b]\nmetered = on\n", NULL, NULL, true, true},
        {"[link a -> b]\n[link b -> a]\nmetered = on\n", NULL, NULL, true, true},
        {"[link a -> b]\nstandby = on\n[link b -> a]\n", NULL, NULL, true, true},
        {"[link a -> b]\nstandby = on\nmetered = off\n", NULL, NULL, false, false},
        {"[link a -> b]\nstandby = on\n[link b -> a]\nmetered = off\n", NULL, NULL, false, false},
        {"[link a -> b lte]\nmetered = on\n", "lte", NULL, true, true},
        {"[link a -> b lte]\nstandby = on\n[link b -> a lte]\n", "lte", "lte", true, true},
        {"[link a -> b lte]\nmetered = on\n[link a -> b dsl]\n", "lte", NULL, true, false},
        {"[link a -> b lte]\nmetered = on\n[link a -> b]\n", NULL, NULL, false, false},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *text = kbn_format(TWO_BROKERS "%s", cases[i].sections);
        kbn_mesh *mesh = load(text, NULL);
        if (link_of(mesh, "a", "b", cases[i].name)->metered != cases[i].out ||
            link_of(mesh, "b", "a", cases[i].name_back)->metered != cases[i].back)
            fail_msg("wrong for %s", cases[i].sections);
        kbn_mesh_free(mesh);
    }
}

TEST(a_link_has_its_own_pace_source_and_budget) {
    kbn_mesh *mesh =
        load(TWO_BROKERS "[monitor]\nprobe_interval = 50ms\n[link a -> b]\nbandwidth_interval = off\n"
                         "[link a -> b lte]\nmetered = on\nmonthly_budget = 500MB\n"
                         "[link b -> a lte]\nprobe_interval = 5s\nbandwidth_interval = 1d\n",
             "[link a -> b lte]\nsource = 192.0.2.7\n");
    const kbn_mesh_link *plain = link_of(mesh, "a", "b", NULL), *out = link_of(mesh, "a", "b", "lte"),
                        *back = link_of(mesh, "b", "a", "lte");
    assert_int_equal(plain->probes.interval_ms, 50);
    assert_int_equal(plain->probes.idle_ms, 50);
    assert_int_equal(plain->bandwidth_tests.interval_ms, 0);
    assert_int_equal(out->probes.interval_ms, KBN_METERED_PROBE_INTERVAL_MS);
    assert_int_equal(out->bandwidth_tests.interval_ms, 0);
    assert_int_equal(out->monthly_budget_bytes, 500000000);
    assert_string_equal(out->source, "192.0.2.7");
    assert_int_equal(back->probes.interval_ms, 5000);
    assert_int_equal(back->bandwidth_tests.interval_ms, 86400000);
    assert_null(back->source);
    kbn_mesh_free(mesh);
}

TEST(awkward_names_stay_intact) {
    kbn_mesh *mesh = load(
        "[broker New York]\nhost = h\npeers = \"a, b \", Zürich #2, \"q\\\"] ;\"\nLABEL.Region = R&D #1\n"
        "[broker \"a, b \"]\nhost = h\n[broker Zürich #2]\nhost = h\n[broker \"q\"\"] ;\"] # note\nhost = "
        "h\n"
        "[link New York -> Zürich #2 sea cable]\n",
        NULL);
    const kbn_mesh_broker *york = broker(mesh, "New York");
    require(york->links.count == 4 && york->labels.count == 1);
    assert_string_equal(kbn_link_describe(&york->links.items[1].key).text,
                        "New York -> Z\u00fcrich #2 (sea cable)");
    assert_string_equal(york->links.items[2].key.to, "a, b ");
    assert_string_equal(york->links.items[3].key.to, "q\"] ;");
    assert_string_equal(york->labels.items[0].name, "region");
    assert_string_equal(york->labels.items[0].value, "R&D #1");
    kbn_mesh_free(mesh);
}

TEST(the_local_file_overrides_setting_by_setting) {
    kbn_mesh *mesh =
        load("[aggregator]\nurl = http://a, http://b\nstock_rules = off\n" TWO_BROKERS
             "peers = a\nlabel.x = 1\nlabel.y = 2\n",
             "[aggregator]\nurl = http://c\ntoken_file = t\n[broker b]\nhost = near\nlabel.X = 3\n");
    require(mesh->aggregator.urls.count == 1 && broker(mesh, "b")->labels.count == 2);
    assert_string_equal(mesh->aggregator.urls.items[0].text, "http://c");
    assert_false(mesh->aggregator.stock_rules);
    assert_contains(mesh->aggregator.token_file, "/t");
    assert_string_equal(broker(mesh, "b")->labels.items[0].value, "3");
    assert_links(mesh, "a -> b at near:8620\nb -> a at a.example:8620\n");
    kbn_mesh_free(mesh);
}

TEST(each_mistake_is_named_once_with_its_line_and_fix) {
    static const struct {
        const char *text, *want;
    } cases[] = {
        {"host = a\n", ":1: \"host\" stands before the first section"},
        {"[monitor]\nprobe_interval 5s\n", ":2: \"probe_interval 5s\" is not a setting"},
        {"[broker a\nhost = a\n", ":1: the header \"[broker a\" must end with"},
        {"[brokre a]\nhost = a\n", ":1: unknown section \"brokre\"; did you mean \"broker\"?"},
        {"[broker]\n", ":1: this section needs a name"},
        {"[broker \"a]\n", ":1: the quotes in \"a must enclose"},
        {"[monitor x]\n", ":1: [monitor] takes no name"},
        {"[monitor]\nprobe_intervall = 1s\n", "did you mean \"probe_interval\"?"},
        {"[monitor]\nstock_rules = on\n", "it belongs in [aggregator]"},
        {"[monitor]\nprobe_interval = 100\n", ":2: probe_interval: \"100\" has no unit"},
        {"[monitor]\nprobe_interval = 0\n", "write a duration from 1ms to 1h"},
        {"[monitor]\nprobe_interval = # none\n", "the value is missing"},
        {"[monitor]\nbandwidth_interval = on\n", "or \"off\""},
        {"[monitor]\nmin_change = 1\n[monitor]\nMIN_CHANGE = 2\n",
         ":4: \"MIN_CHANGE\" is already set on line 2"},
        {"[monitor]\nreflect_for = 10.0.0.0/33\n", "from 0 to 32"},
        {"[monitor]\nprobe_listen = 127.0.0.1:80\n", "not an address alone"},
        {"[aggregator]\ntoken_file = t\n", "move it to the file given with --local"},
        {"[aggregator]\nurl = ops:8460\n", "must start with http:// or https://"},
        {"[aggregator]\nurl = http://a; http://b\n", "put commas between several"},
        {"[aggregator]\nurl = http://me:secret@a\n", "must not hold a user name"},
        {"[aggregator]\nlisten = 8460\n", "\"8460\" is not an address"},
        {"[aggregator]\nlisten = a:70000\n", "from 1 to 65535"},
        {"[broker a]\n", ":1: [broker a] has no \"host\""},
        {"[broker a]\nhost = 10.0.0.256\n", "is not an address"},
        {"[broker a]\nhost = a:1\nprobe_port = 2\n", ":3: probe_port is 2, but"},
        {TWO_BROKERS "[broker \"a\"]\n", ":5: [broker \"a\"] already stands on line 1"},
        {TWO_BROKERS "peers = A\n", ":5: peers: there is no [broker A]; did you mean \"a\"?"},
        {"[broker Zürich]\nhost = a\npeers = Zu\u0308rich\n", "in another Unicode form"},
        {TWO_BROKERS "peers = a # near\n", "give it its own line"},
        {TWO_BROKERS "peers = b\n", "cannot be its own peer"},
        {TWO_BROKERS "url = tcp://b\n", "needs a port"},
        {TWO_BROKERS "topics = a/#/b\n", "must be the whole last level"},
        {TWO_BROKERS "topics = a+\n", "must be a whole level"},
        {TWO_BROKERS "topics = a/b ; note\n", "give it its own line"},
        {TWO_BROKERS "label.state = ca\n", "choose another name"},
        {TWO_BROKERS "label.a b = c\n", "a label's name is"},
        {TWO_BROKERS "[link a b]\n", "[link FROM -> TO]"},
        {TWO_BROKERS "[link a -> a]\n", "to itself"},
        {TWO_BROKERS "[link a -> b]\nmetered = on\n[link b -> a]\nmetered = off\n",
         "holds for both directions"},
        {TWO_BROKERS "[link a -> b]\nsource = wwan0\n", "is not an address alone"},
        {TWO_BROKERS "[link a -> b]\nhost = ::2\nsource = 192.0.2.7\n", "of the same family"},
        {TWO_BROKERS "[link a -> nowhere]\n", "there is no [broker nowhere]"},
        {TWO_BROKERS "[link a -> b]\n[link a->\"b\"]\n", "already stands on line 5"},
        {"[rule r]\nfor = 1s\n", "has no \"when\""},
        {"[rule r]\nwhen = 1\naction = penalize\n", "is not an action"},
        {"[rule r]\nwhen = 1\nseverity = high\n", "write info, warning or critical"},
        {"[knowledge]\nprefix.ex = example\n", "is not an absolute IRI"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER problems = {0};
        kbn_mesh_free(load_with_problems(cases[i].text, NULL, &problems));
        assert_contains(kbn_buffer_text(&problems), cases[i].want);
        assert_string_equal(strchr(kbn_buffer_text(&problems), '\n'), "\n");
    }
}

TEST(all_mistakes_of_both_files_are_named_at_once) {
    KBN_AUTO_BUFFER problems = {0};
    kbn_mesh_free(load_with_problems("[broker a]\nhost = !\npeers = x, y\n",
                                     "oops = 1\n[aggregator]\ntls_key = k\n", &problems));
    static const char *const wanted[] = {"mesh.conf:2: host", "[broker x]", "[broker y]",
                                         "local.conf:1: \"oops\"", "local.conf:3: tls_key"};
    for (size_t i = 0; i < KBN_COUNT(wanted); i++)
        assert_contains(kbn_buffer_text(&problems), wanted[i]);
}

TEST(limits_are_enforced) {
    KBN_AUTO_BUFFER text = {0};
    KBN_AUTO_BUFFER problems = {0};
    kbn_buffer_printf(&text, "[monitor]\nx = 1%*s1\n[rule long]\nwhen = 1%*s1\n", KBN_MAX_MESH_LINE, "",
                      KBN_MAX_XPATH, "");
    for (int i = 0; i < KBN_MAX_RULES; i++)
        kbn_buffer_printf(&text, "[rule r%d]\nwhen = 1\n", i);
    kbn_mesh_free(load_with_problems(text.data, NULL, &problems));
    assert_contains(kbn_buffer_text(&problems), ":2: the line is longer");
    assert_contains(kbn_buffer_text(&problems), ":4: when: the text is longer");
    assert_contains(kbn_buffer_text(&problems), "at most 1000 [rule] sections");
}

TEST(a_router_port_takes_the_place_of_the_broker) {
#define A "[broker a]\nhost = a\npeers = b\n"
#define B "[broker b]\nhost = b\n"
    static const struct {
        const char *name, *text, *there, *back;
    } cases[] = {
        {"neither listens", A "url = mqtt://a\n" B "url = mqtt://b\n", "mqtt://b", "mqtt://a"},
        {"both listen", A "router_port = 1\n" B "router_port = 2\nurl = mqtt://b\n",
         "kbns://b:2 direct only shared", "kbns://a:1 direct only shared"},
        {"one listens", A "url = mqtt://a\n" B "router_port = 2\n", "kbns://b:2 direct only", "direct only"},
        {"the one that listens cannot be reached", A "url = mqtt://a\n" B "router_port = 2\ndial_only = on\n",
         "", "mqtt://a"},
        {"a link has its own host", A "router_port = 1\n" B "router_port = 2\n[link a -> b]\nhost = ::1\n",
         "kbns://[::1]:2 direct only", "kbns://a:1 direct only"},
        {"a link keeps to the broker",
         A "url = mqtt://a\n" B "router_port = 2\n[link a -> b]\nurl = mqtt://b\n", "mqtt://b", "mqtt://a"},
        {"a site lists both", A "url = mqtt://a\n" B "router_port = 2\nurl = KBNS://nat:9, mqtt://b\n",
         "kbns://nat:9 mqtt://b direct", "mqtt://a direct"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_mesh *mesh = load(cases[i].text, NULL);
        KBN_EACH (from, mesh->brokers) {
            const kbn_mesh_link *link = from->links.items;
            KBN_AUTO_BUFFER got = {0};
            KBN_EACH (url, link->urls)
                kbn_buffer_printf(&got, " %s", url->text);
            kbn_buffer_printf(&got, "%s%s%s", link->is_direct ? " direct" : "",
                              kbn_mesh_is_direct_only(from, link->key.to) ? " only" : "",
                              link->shares_connection ? " shared" : "");
            if (strcmp(kbn_buffer_text(&got) + !!got.size,
                       from == mesh->brokers.items ? cases[i].there : cases[i].back) != 0)
                fail_msg("%s: the link from %s has%s", cases[i].name, from->name, kbn_buffer_text(&got));
            assert_int_equal(kbn_urls_count(&from->urls, KBN_SCHEME_BIT(KBN_KBNS)), 0);
        }
        kbn_mesh_free(mesh);
    }
    KBN_AUTO_BUFFER problems = {0};
    kbn_mesh_free(
        load_with_problems(A "url = kbns://a\n" B "[link a -> b]\nurl = kbns://b\n", NULL, &problems));
    assert_contains(kbn_buffer_text(&problems), ":4: url: the router of \"a\" does not listen");
    assert_contains(kbn_buffer_text(&problems), ":8: url: the router of \"b\" does not listen");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_file_gives_the_defaults),
        cmocka_unit_test(settings_are_read_as_people_type_them),
        cmocka_unit_test(a_rule_keeps_its_text_and_lines),
        cmocka_unit_test(links_follow_from_peers_and_link_sections),
        cmocka_unit_test(metered_holds_for_both_directions_and_follows_standby),
        cmocka_unit_test(a_link_has_its_own_pace_source_and_budget),
        cmocka_unit_test(a_router_port_takes_the_place_of_the_broker),
        cmocka_unit_test(awkward_names_stay_intact),
        cmocka_unit_test(the_local_file_overrides_setting_by_setting),
        cmocka_unit_test(each_mistake_is_named_once_with_its_line_and_fix),
        cmocka_unit_test(all_mistakes_of_both_files_are_named_at_once),
        cmocka_unit_test(limits_are_enforced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
