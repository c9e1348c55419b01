#include <string.h>

#include "cluster/outbox.h"
#include "testing.h"

enum { OLD_MS = 1000000, NOW_MS = OLD_MS + KBN_OUTBOX_STALE_MS };

static kbn_outbox outbox_new(void) {
    return kbn_outbox_open(kbn_spool_open(NULL, KBN_LEAST_SPOOL_BYTES, NULL));
}

static void outbox_free(kbn_outbox *outbox) {
    kbn_spool_close(outbox->spool);
    kbn_outbox_free(outbox);
}

/* "a1 b2p c3b" is a full, a partial and a backlog report, each with its broker and number. */
static void add(kbn_outbox *outbox, const char *reports, int64_t arrived_ms) {
    for (char *at = (char *)reports; *at; at += strspn(at, "pb"), at += *at == ' ') {
        char broker[] = {*at, 0};
        kbn_report report = {.broker = broker,
                             .run = "run",
                             .seq = strtol(at + 1, &at, 10),
                             .time_ms = arrived_ms,
                             .interval_ms = 1000};
        report.partial = *at == 'p';
        report.backlog = *at == 'b';
        require(kbn_outbox_add(outbox, &report, arrived_ms, NULL));
    }
}

static kbn_outbox_batch expect(kbn_outbox *outbox, kbn_outbox_lane lane, const char *want) {
    KBN_AUTO_BUFFER xml = {0};
    KBN_AUTO_BUFFER got = {0};
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch sent = {0};
    kbn_buffer_add_text(&xml, "<reports>");
    kbn_outbox_batch batch = kbn_outbox_fill(outbox, lane, 100, NOW_MS, &xml);
    kbn_buffer_add_text(&xml, "</reports>");
    require(kbn_report_parse(xml.data, xml.size, &sent, NULL));
    KBN_EACH (report, sent.reports)
        kbn_buffer_printf(&got, "%s%s%d%s%s", got.size ? " " : "", report->broker, (int)report->seq,
                          report->partial ? "p" : "", report->backlog ? "b" : "");
    assert_string_equal(kbn_buffer_text(&got), want);
    return batch;
}

static void deliver(kbn_outbox *outbox, kbn_outbox_lane lane, const char *want) {
    kbn_outbox_batch batch = expect(outbox, lane, want);
    kbn_outbox_acknowledge(outbox, &batch);
}

TEST(fresh_reports_go_in_order_until_they_are_acknowledged) {
    KBN_AUTO(outbox_free) kbn_outbox outbox = outbox_new();
    add(&outbox, "a1 a2 b1", NOW_MS);
    expect(&outbox, KBN_LANE_LIVE, "a1 a2 b1");
    assert_int_equal(outbox.waiting, 3);
    deliver(&outbox, KBN_LANE_LIVE, "a1 a2 b1");
    deliver(&outbox, KBN_LANE_LIVE, "");
    assert_int_equal(outbox.waiting, 0);
    assert_false(kbn_outbox_has_backfill(&outbox));
}

TEST(after_an_outage_and_a_restart_all_that_makes_up_the_present_goes_first) {
    KBN_AUTO(outbox_free) kbn_outbox outbox = outbox_new();
    add(&outbox, "a1 r1 a2p a3 b5 a4p b4 c1b", OLD_MS);
    kbn_outbox_free(&outbox);
    outbox = kbn_outbox_open(outbox.spool);
    expect(&outbox, KBN_LANE_BACKFILL, "");
    deliver(&outbox, KBN_LANE_LIVE, "r1 a3 b5 a4p b4");
    add(&outbox, "a5p", NOW_MS);
    deliver(&outbox, KBN_LANE_LIVE, "a5p");
    assert_int_equal(outbox.waiting, 9);
    deliver(&outbox, KBN_LANE_BACKFILL, "a1b r1b a2pb a3b b5b a4pb b4b c1b");
    assert_int_equal(outbox.waiting, 0);
}

TEST(a_full_spool_drops_the_oldest_and_counts_the_rest) {
    enum { REPORTS = 5000 };
    KBN_AUTO(outbox_free) kbn_outbox outbox = outbox_new();
    add(&outbox, "a1 a2", OLD_MS);
    deliver(&outbox, KBN_LANE_LIVE, "a2");
    for (int i = 0; i < REPORTS; i++)
        add(&outbox, "a3", NOW_MS);
    uint64_t overflowed = kbn_spool_status_of(outbox.spool).overflowed;
    assert_true(overflowed > 2);
    assert_int_equal(outbox.waiting + overflowed, REPORTS + 2);
    assert_false(kbn_outbox_has_backfill(&outbox));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fresh_reports_go_in_order_until_they_are_acknowledged),
        cmocka_unit_test(after_an_outage_and_a_restart_all_that_makes_up_the_present_goes_first),
        cmocka_unit_test(a_full_spool_drops_the_oldest_and_counts_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
