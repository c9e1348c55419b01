/* The reader must cut the network by itself, whatever a handler asks of it. */
#include <string.h>

#include "reader/alerts.h"
#include "reader/health.h"
#include "reader/routes.h"
#include "reader/rules.h"
#include "reader/status.h"
#include "state.h"
#include "testing.h"

static const kbn_instant now = {.steady_ms = 1000000, .wall_ms = 1772357400000};
static const kbn_link_key own_link = {.from = "mine", .to = "other", .kind = KBN_KIND_BROKER};
static const kbn_link_key other_link = {.from = "other", .to = "mine", .kind = KBN_KIND_BROKER};

static void add_report(kbn_engine *engine, const char *xml) {
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    require(kbn_report_parse(xml, strlen(xml), &batch, NULL));
    require(kbn_engine_ingest(engine, batch.reports.items, batch.reports.count, KBN_NOT_GIVEN, now, NULL));
    kbn_engine_settle(engine, now);
}

/* Both links are lossy, so each has one alert. */
static kbn_portal make_portal(void) {
    const char *path = scratch_file("mesh.conf", "[rule drops]\nwhen = //link[@loss_pct > 0]\n");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path, NULL, &problems);
    require(mesh);
    kbn_engine *engine = kbn_engine_new(mesh, kbn_rules_compile(mesh, &problems), now);
    add_report(engine,
               "<report broker='mine'><link to='other' rtt_ms='12' loss_pct='1' x_depth='3'/></report>");
    add_report(engine, "<report broker='other'><link to='mine' rtt_ms='13' loss_pct='1'/></report>");
    return (kbn_portal){.engine = engine};
}

static void free_portal(kbn_portal *portal) {
    kbn_engine_free(portal->engine);
}

static size_t count_alerts(const kbn_reader *reader) {
    size_t count = 0;
    KBN_EACH_ALERT (alert, reader)
        if (strcmp(kbn_reader_alert_facts(reader, alert).rule, "drops") == 0)
            count++;
    return count;
}

TEST(a_reader_without_limits_sees_the_whole_network) {
    KBN_AUTO(free_portal) kbn_portal portal = make_portal();
    kbn_reader reader = {.portal = &portal, .grant = &(kbn_grant){.role = KBN_VIEWER}};
    const kbn_visible_link *link = kbn_reader_find_link(&reader, &own_link);
    require(link && kbn_reader_find_link(&reader, &other_link));
    assert_int_equal(count_alerts(&reader), 2);
    assert_int_equal(kbn_reader_link_condition(&reader, link).health, KBN_HEALTH_WARNING);
    assert_non_null(kbn_reader_next_custom_metric(&reader, link, &(size_t){0}));
    assert_int_equal(kbn_reader_count_routes_from(&reader, "other"), 1);
    assert_non_null(kbn_reader_counters(&reader));
    assert_null(kbn_reader_map(&reader, NULL));
}

TEST(a_hidden_broker_is_only_the_name_at_the_end_of_a_link) {
    KBN_AUTO(free_portal) kbn_portal portal = make_portal();
    KBN_AUTO(kbn_grant_free) kbn_grant grant = {.role = KBN_VIEWER};
    kbn_strings_add(&grant.brokers, "mine");
    kbn_reader reader = {.portal = &portal, .grant = &grant};
    KBN_AUTO_BUFFER seen = {0};
    KBN_EACH_BROKER (broker, &reader)
        KBN_EACH_LINK (link, broker)
            kbn_buffer_printf(&seen, "%s>%s ", kbn_visible_broker_name(broker),
                              kbn_visible_link_target(link));
    assert_string_equal(kbn_buffer_text(&seen), "mine>other ");
    assert_null(kbn_reader_find_broker(&reader, "other", NULL));
    assert_null(kbn_reader_find_link(&reader, &other_link));
    assert_int_equal(count_alerts(&reader), 1);
    kbn_visible_route route;
    assert_int_equal(kbn_reader_find_route(&reader, "mine", "other", &route), KBN_LOOKUP_FOUND);
    assert_int_equal(kbn_reader_find_route(&reader, "other", "mine", &route), KBN_LOOKUP_UNKNOWN);
    const kbn_visible_rule *rule = kbn_reader_find_rule(&reader, "drops", NULL);
    require(rule);
    assert_null(kbn_reader_rule_facts(&reader, rule).when);
    assert_null(kbn_reader_counters(&reader));
}

TEST(a_hidden_metric_reads_as_absent_and_hides_what_derives_from_it) {
    KBN_AUTO(free_portal) kbn_portal portal = make_portal();
    KBN_AUTO(kbn_grant_free) kbn_grant grant = {.role = KBN_VIEWER};
    kbn_strings_add(&grant.metrics, "rtt_ms");
    kbn_reader reader = {.portal = &portal, .grant = &grant};
    const kbn_visible_link *link = kbn_reader_find_link(&reader, &own_link);
    require(link);
    kbn_milli number = 0;
    assert_true(kbn_visible_link_metric(link, kbn_reader_metric(&reader, KBN_RTT), &number));
    assert_false(kbn_visible_link_metric(link, kbn_reader_metric(&reader, KBN_LOSS), &number));
    assert_int_equal(number, 12000);
    static const char *const hidden[] = {"loss_pct", "cost", "x_depth"};
    for (size_t i = 0; i < KBN_COUNT(hidden); i++) {
        kbn_checked_attribute attribute = kbn_reader_link_attribute(&reader, hidden[i]);
        kbn_value value;
        kbn_reader_read_attribute(&reader, link, &attribute, &value);
        if (value.type != KBN_ABSENT_VALUE)
            fail_with("%s was read", hidden[i]);
    }
    assert_null(kbn_reader_next_custom_metric(&reader, link, &(size_t){0}));
    assert_int_equal(count_alerts(&reader), 0);
    assert_int_equal(kbn_reader_link_condition(&reader, link).health, KBN_HEALTH_UP);
    assert_null(kbn_reader_find_rule(&reader, "drops", NULL));
    assert_int_equal(kbn_reader_count_routes_from(&reader, "mine"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_without_limits_sees_the_whole_network),
        cmocka_unit_test(a_hidden_broker_is_only_the_name_at_the_end_of_a_link),
        cmocka_unit_test(a_hidden_metric_reads_as_absent_and_hides_what_derives_from_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
