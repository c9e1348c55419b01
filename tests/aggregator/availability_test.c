#include <math.h>
#include <string.h>

#include "availability/histogram.h"
#include "availability/query.h"
#include "store/format.h"
#include "store/rollup_format.h"
#include "stores.h"
#include "testing.h"

enum { SITES = 4 };
#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define EXPIRED_MS (START_MS + 30 * DAY_MS)
static const char *const site_names[SITES] = {"a", "b", "c", "d"};

/* Times count from START_MS. All sites are in the network. */
static bool try_to_ask(kbn_store *store, int64_t start_ms, int64_t end_ms, int64_t now_ms,
                       kbn_availability *out, kbn_error *err) {
    KBN_AUTO(kbn_availability_snapshot_free)
    kbn_availability_snapshot snapshot = {.wall_ms = START_MS + now_ms};
    for (size_t i = 0; i < SITES; i++)
        kbn_strings_add(&snapshot.sites, site_names[i]);
    kbn_availability_query query = {.start_wall_ms = START_MS + start_ms, .end_wall_ms = START_MS + end_ms};
    return kbn_availability_read(store, &snapshot, &(kbn_grant){0}, &query, out, err);
}

static kbn_availability ask_at(kbn_store *store, int64_t start_ms, int64_t end_ms, int64_t now_ms) {
    kbn_availability answer = {0};
    kbn_error err;
    if (!try_to_ask(store, start_ms, end_ms, now_ms, &answer, &err))
        fail_with("%s", err.text);
    return answer;
}

static kbn_availability_row row_of(const kbn_availability *answer, const char *from, const char *to) {
    KBN_EACH (row, answer->rows)
        if (strcmp(row->key.from, from) == 0 && strcmp(row->key.to, to) == 0)
            return *row;
    return (kbn_availability_row){.rtt = {KBN_NO_VALUE, KBN_NO_VALUE, KBN_NO_VALUE},
                                  .loss_pct = KBN_NO_VALUE};
}

/* Returns the figures of the link from a to b, without its key. */
static kbn_availability_row ask(kbn_store *store, int64_t start_ms, int64_t end_ms) {
    KBN_AUTO(kbn_availability_free) kbn_availability answer = ask_at(store, start_ms, end_ms, 40 * DAY_MS);
    kbn_availability_row row = row_of(&answer, "a", "b");
    row.key = (kbn_link_key){0};
    return row;
}

/* A negative round trip means that the link is down. */
static void add_sample(kbn_store_batch *commit, int64_t time_ms, int64_t interval_ms, kbn_milli rtt) {
    kbn_link_report link = {.to = "b", .state = rtt < 0 ? KBN_LINK_DOWN : KBN_LINK_UP};
    if (rtt >= 0)
        kbn_values_set(&link.values, KBN_RTT, rtt);
    kbn_values_set(&link.values, KBN_LOSS, rtt < 0 ? 100000 : 0);
    add_to_commit(commit, START_MS + time_ms,
                  &(kbn_report){.broker = "a", .interval_ms = interval_ms, .links = &link, .link_count = 1});
}

static int64_t count_rows(kbn_store *store, const char *query) {
    return kbn_db_number(&store->db, 0, query, "");
}

static void expire_samples(kbn_store *store, kbn_store_batch *commit) {
    write_out(store, commit, true);
    maintain(store, &usual_retention, EXPIRED_MS);
    assert_int_equal(count_rows(store, "SELECT count(*) FROM chunks WHERE NOT summarised"), 0);
    assert_int_equal(count_rows(store, "SELECT count(*) FROM journal"), 0);
}

static bool is_near(kbn_milli value, kbn_milli truth, double share) {
    if (value == KBN_NO_VALUE || truth == KBN_NO_VALUE)
        return value == truth;
    return fabs((double)(value - truth)) <= share * (double)truth;
}

TEST(a_bin_is_near_each_of_its_round_trips_and_round_ones_stay_exact) {
    for (unsigned bin = 0; bin < KBN_DELAY_BINS; bin++)
        assert_int_equal(kbn_delay_bin(kbn_delay_of_bin(bin)), bin);
    for (kbn_milli rtt = 0; rtt <= 1000000000; rtt += 1 + rtt / 3000)
        if (!is_near(kbn_delay_of_bin(kbn_delay_bin(rtt)), rtt, 0.0125))
            fail_with("%lld", (long long)rtt);
    assert_int_equal(kbn_delay_of_bin(kbn_delay_bin(17200)), 17200);
    assert_int_equal(kbn_delay_bin(KBN_MILLI_LIMIT - 1), KBN_DELAY_BINS - 1);
}

TEST(a_link_that_is_down_for_37_s_of_five_minutes_is_up_87_7_percent_from_the_summary_alone) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 300; second++)
        add_sample(&commit, second * SECOND, SECOND, second >= 100 && second < 137 ? -1 : 20000);
    expire_samples(store, &commit);
    KBN_AUTO(kbn_availability_free) kbn_availability answer = ask_at(store, 0, 300 * SECOND, 40 * DAY_MS);
    kbn_availability_row row = row_of(&answer, "a", "b");
    assert_int_equal(row.up_pct, 87667);
    require(row.unknown_pct == 0 && row.outages == 1 && row.rtt[1] == 20000 && row.loss_pct == 0 &&
            !row.is_rough);
    require(answer.outages.count == 1 && answer.outages.items[0].start_wall_ms == START_MS + 100 * SECOND);
    assert_int_equal(answer.outages.items[0].down_ms, 37 * SECOND);
    assert_int_equal(ask(store, 120 * SECOND, 154 * SECOND).up_pct, 50000);
    maintain(store, &usual_retention, START_MS + 91 * DAY_MS);
    assert_int_equal(count_rows(store, "SELECT count(*) FROM rollups"), 0);
    assert_int_equal(kbn_db_fact(&store->db, KBN_FACT_SUMMARY_BYTES), 0);
    kbn_store_close(store);
}

static int by_value(const void *left, const void *right) {
    return KBN_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

/* The delay is log-normal, with spikes and with levels that last for some minutes. */
static void make_noisy_samples(kbn_random *r, kbn_milli *rtts, size_t count) {
    double base = 300 * pow(1000, kbn_random_unit(r)), noise = 0.4 * kbn_random_unit(r), level = 1;
    for (size_t i = 0, down_until = 0; i < count; i++) {
        if (kbn_random_chance(r, 0.001))
            level = 1 + kbn_random_unit(r);
        if (kbn_random_chance(r, 0.001))
            down_until = i + kbn_random_below(r, 200);
        double spike = kbn_random_chance(r, 0.02) ? 2 + 8 * kbn_random_unit(r) : 1;
        rtts[i] = i < down_until ? -1 : llround(base * level * spike * exp(noise * kbn_random_normal(r)));
    }
}

TEST(from_summaries_alone_time_up_and_p95_are_those_of_the_raw_samples) {
    enum { COUNT = 6 * 3600 };
    static kbn_milli rtts[COUNT], sorted[COUNT];
    for (uint64_t seed = 1; seed <= 5; seed++) {
        kbn_random r = {.state = seed};
        kbn_store *store = open_store(scratch_folder());
        kbn_store_batch commit = {0};
        make_noisy_samples(&r, rtts, COUNT);
        for (int64_t i = 0; i < COUNT; i++)
            add_sample(&commit, i * SECOND, SECOND, rtts[i]);
        expire_samples(store, &commit);
        for (int round = 0; round < 40; round++) {
            /* A range is any whole number of five minutes, or at least an hour from and to any second. */
            int64_t grain = round % 2 ? 300 : 1, least = round % 2 ? 1 : 3600;
            int64_t length = least + (int64_t)kbn_random_below(&r, (uint64_t)(COUNT / grain - least));
            int64_t first = grain * (int64_t)kbn_random_below(&r, (uint64_t)(COUNT / grain - length + 1));
            size_t up = 0;
            for (int64_t i = first; i < first + length * grain; i++)
                if (rtts[i] >= 0)
                    sorted[up++] = rtts[i];
            kbn_sort(sorted, up, sizeof *sorted, by_value);
            kbn_availability_row row = ask(store, first * SECOND, (first + length * grain) * SECOND);
            kbn_milli p95 = up ? sorted[(up * 95 + 99) / 100 - 1] : KBN_NO_VALUE;
            if (row.up_ms != (int64_t)up * SECOND || row.unknown_ms || !is_near(row.rtt[1], p95, 0.03))
                fail_with("seed %d, round %d: up %lld ms of %zu s; p95 %lld of %lld", (int)seed, round,
                          (long long)row.up_ms, up, (long long)row.rtt[1], (long long)p95);
        }
        kbn_store_close(store);
    }
}

TEST(a_cut_slice_is_counted_from_its_samples_while_there_are_any) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 600; second++)
        add_sample(&commit, second * SECOND, SECOND, second >= 280 && second < 330 ? 90000 : 10000);
    for (int sealed = 0; sealed < 2; sealed++) {
        write_out(store, &commit, sealed);
        maintain(store, &usual_retention, START_MS);
        assert_int_equal(ask(store, 280 * SECOND, 330 * SECOND).rtt[0], 90000);
        assert_int_equal(ask(store, 290 * SECOND, 295 * SECOND).rtt[0], 90000);
        assert_int_equal(ask(store, 0, 280 * SECOND).rtt[2], 10000);
    }
    kbn_store_close(store);
}

TEST(a_site_that_reports_seldom_counts_by_time_and_not_by_reports) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 1200; second++)
        add_sample(&commit, second * SECOND, SECOND, 10000);
    for (int64_t minute = 20; minute < 60; minute += 2)
        add_sample(&commit, minute * MINUTE, 2 * MINUTE, 200000);
    expire_samples(store, &commit);
    kbn_availability_row row = ask(store, 0, HOUR);
    require(row.up_ms == HOUR && row.up_pct == 100000 && row.rtt[0] == 200000);
    kbn_store_close(store);
}

TEST(a_late_report_among_sealed_ones_holds_until_the_next_was_due) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 60; second++)
        add_sample(&commit, second * SECOND, SECOND, 10000);
    expire_samples(store, &commit);
    add_sample(&commit, 10500, SECOND, -1);
    add_sample(&commit, 30500, SECOND, -1);
    for (int sealed = 0; sealed < 2; sealed++) {
        write_out(store, &commit, sealed);
        maintain(store, &usual_retention, EXPIRED_MS);
        kbn_availability_row row = ask(store, 0, MINUTE);
        require(row.outages == 2 && row.down_ms == 2 * SECOND && row.up_ms == 58 * SECOND);
    }
    kbn_store_close(store);
}

TEST(the_newest_report_holds_until_its_site_is_silent_and_a_share_is_not_rounded_to_all) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    add_sample(&commit, 0, 10 * SECOND, -1);
    add_sample(&commit, 1, 10 * MINUTE, 10000);
    write_out(store, &commit, false);
    KBN_AUTO(kbn_availability_free) kbn_availability overdue = ask_at(store, 0, DAY_MS, 30 * MINUTE);
    require(overdue.end_wall_ms == START_MS + 30 * MINUTE && overdue.total.unknown_ms == 0);
    assert_int_equal(overdue.total.up_pct, 99999);
    KBN_AUTO(kbn_availability_free) kbn_availability silent = ask_at(store, 0, DAY_MS, 31 * MINUTE);
    assert_int_equal(silent.total.up_ms, 10 * MINUTE);
    kbn_store_close(store);
}

/* The rest of the file compares the store with a plain model, which keeps every link's phase for each second.
 */
enum { SECONDS = 3 * 3600, REPORTS_PER_PART = 20 };

typedef struct {
    int64_t second, interval;
    bool partial;
    kbn_link_report links[SITES];
    size_t link_count;
} made_report;

typedef struct {
    KBN_ARRAY(made_report) reports[SITES];
    uint8_t phases[SITES][SITES][SECONDS];
} model;

static kbn_phase next_phase(kbn_random *r, kbn_phase phase) {
    static const kbn_phase phases[] = {KBN_PHASE_UP,   KBN_PHASE_UP,   KBN_PHASE_DOWN,    KBN_PHASE_DOWN,
                                       KBN_PHASE_DOWN, KBN_PHASE_DOWN, KBN_PHASE_UNKNOWN, KBN_PHASE_ABSENT};
    return kbn_random_chance(r, 0.02) ? phases[kbn_random_below(r, KBN_COUNT(phases))] : phase;
}

/* A site changes its interval now and then, reports early, misses a few reports, and falls silent. */
static void make_reports(model *m, size_t site, kbn_random *r) {
    kbn_phase phases[SITES] = {0};
    double partial_chance = (double[]){0, 0.9, 0.999}[kbn_random_below(r, 3)];
    int64_t interval = 5;
    for (int64_t second = (int64_t)kbn_random_below(r, 600); second < SECONDS;) {
        if (kbn_random_chance(r, 0.01))
            interval = (int64_t[]){2, 5, 30}[kbn_random_below(r, 3)];
        made_report report = {.second = second, .interval = interval};
        kbn_phase before[SITES];
        memcpy(before, phases, sizeof before);
        report.partial = m->reports[site].count && kbn_random_chance(r, partial_chance);
        for (size_t to = 0; to < SITES; to++) {
            phases[to] = to == site ? KBN_PHASE_ABSENT : next_phase(r, phases[to]);
            report.partial &= phases[to] != KBN_PHASE_ABSENT || before[to] == KBN_PHASE_ABSENT;
        }
        for (size_t to = 0; to < SITES; to++) {
            if (phases[to] == KBN_PHASE_ABSENT || (report.partial && phases[to] == before[to]))
                continue;
            kbn_link_report *link = &report.links[report.link_count++];
            *link = (kbn_link_report){.to = site_names[to], .state = (kbn_link_state)phases[to]};
            kbn_values_set(&link->values, KBN_RTT, 50000 + (kbn_milli)kbn_random_below(r, 1500));
        }
        KBN_APPEND(m->reports[site], report);
        if (kbn_random_chance(r, 0.006))
            second += 1 + (int64_t)kbn_random_below(r, kbn_random_chance(r, 0.1) ? 7000 : 1200);
        else if (kbn_random_chance(r, 0.05))
            second += 1 + (int64_t)kbn_random_below(r, (uint64_t)(4 * interval));
        else
            second += interval;
    }
}

static void play_reports(model *m, size_t site) {
    kbn_phase phases[SITES] = {0};
    memset(m->phases[site], KBN_PHASE_ABSENT, sizeof m->phases[site]);
    for (size_t i = 0; i < m->reports[site].count; i++) {
        const made_report *report = &m->reports[site].items[i];
        for (size_t to = 0; to < SITES && !report->partial; to++)
            phases[to] = KBN_PHASE_ABSENT;
        for (size_t j = 0; j < report->link_count; j++) {
            size_t to = (size_t)(*report->links[j].to - 'a');
            phases[to] = (kbn_phase)report->links[j].state;
        }
        int64_t next = i + 1 < m->reports[site].count ? report[1].second : 2 * (int64_t)SECONDS;
        bool falls_silent = next - report->second > 3 * report->interval + 1;
        for (int64_t second = report->second; second < KBN_MIN(next, SECONDS); second++) {
            for (size_t to = 0; to < SITES; to++) {
                bool is_silent = falls_silent && second >= report->second + report->interval;
                m->phases[site][to][second] =
                    (uint8_t)(is_silent && phases[to] != KBN_PHASE_ABSENT ? KBN_PHASE_SILENT : phases[to]);
            }
        }
    }
}

/* Returns whether the sites of the set are silent, have no way in but from each other, and each lie behind a
 * link that is reported down. */
static bool is_cut_off_together(const model *m, unsigned set, size_t second) {
    unsigned behind = 0, silent = 0;
    for (size_t round = 0; round < SITES; round++) {
        for (size_t pair = 0; pair < (size_t)SITES * SITES; pair++) {
            size_t from = pair / SITES, to = pair % SITES;
            kbn_phase phase = m->phases[from][to][second];
            silent |= (unsigned)(phase == KBN_PHASE_SILENT) << from;
            if (!(set >> to & 1) || phase == KBN_PHASE_ABSENT)
                continue;
            if (phase != KBN_PHASE_DOWN && !(set >> from & 1))
                return false;
            behind |= (unsigned)(phase == KBN_PHASE_DOWN || behind >> from & 1) << to;
        }
    }
    return behind == set && (set & silent) == set;
}

static size_t mark_cut_off(model *m) {
    size_t marked = 0;
    for (size_t second = 0; second < SECONDS; second++) {
        unsigned cut_off = 0;
        for (unsigned set = 1; set < 1U << SITES; set++)
            cut_off |= is_cut_off_together(m, set, second) ? set : 0;
        marked += cut_off != 0;
        for (size_t pair = 0; pair < (size_t)SITES * SITES; pair++)
            if (cut_off >> pair / SITES & 1 &&
                m->phases[pair / SITES][pair % SITES][second] == KBN_PHASE_SILENT)
                m->phases[pair / SITES][pair % SITES][second] = KBN_PHASE_DOWN;
    }
    return marked;
}

static kbn_availability_row expected_row(const uint8_t *phases, int64_t first, int64_t end) {
    kbn_availability_row row = {0};
    bool in_outage = false;
    for (int64_t second = first; second < end; second++) {
        kbn_phase phase = phases[second];
        row.links |= phase != KBN_PHASE_ABSENT;
        row.up_ms += phase == KBN_PHASE_UP ? SECOND : 0;
        row.down_ms += phase == KBN_PHASE_DOWN ? SECOND : 0;
        row.outages += phase == KBN_PHASE_DOWN && !in_outage;
        in_outage =
            phase == KBN_PHASE_DOWN || (in_outage && phase != KBN_PHASE_UP && phase != KBN_PHASE_ABSENT);
    }
    return row;
}

static void compare_with_model(kbn_store *store, const model *m, kbn_random *r, uint64_t seed) {
    for (int round = 0; round < 6; round++) {
        int64_t first = round ? (int64_t)kbn_random_below(r, SECONDS) : 0;
        int64_t end = round ? first + 1 + (int64_t)kbn_random_below(r, (uint64_t)(SECONDS - first)) : SECONDS;
        KBN_AUTO(kbn_availability_free)
        kbn_availability answer = ask_at(store, first * SECOND, end * SECOND, DAY_MS);
        for (size_t pair = 0; pair < (size_t)SITES * SITES; pair++) {
            const char *from = site_names[pair / SITES], *to = site_names[pair % SITES];
            kbn_availability_row got = row_of(&answer, from, to);
            kbn_availability_row want = expected_row(m->phases[pair / SITES][pair % SITES], first, end);
            if (got.links != want.links || got.up_ms != want.up_ms || got.down_ms != want.down_ms ||
                got.outages != want.outages)
                fail_with("seed %d, %s to %s, %d to %d s: up %d of %d ms, down %d of %d ms, %d of %d outages",
                          (int)seed, from, to, (int)first, (int)end, (int)got.up_ms, (int)want.up_ms,
                          (int)got.down_ms, (int)want.down_ms, (int)got.outages, (int)want.outages);
        }
    }
}

typedef struct {
    size_t site, first, end;
} part;

/* Stretches of reports come in any order, as from spools, and the store seals and restarts between them. */
static kbn_store *deliver(const model *m, kbn_random *r) {
    KBN_ARRAY(part) parts = {0};
    for (size_t site = 0; site < SITES; site++) {
        for (size_t first = 0, end; first < m->reports[site].count; first = end) {
            end = first + REPORTS_PER_PART + kbn_random_below(r, 200);
            end = KBN_MIN(end, m->reports[site].count);
            size_t place = kbn_random_below(r, parts.count + 1);
            KBN_INSERT(parts, place, (part){.site = site, .first = first, .end = end});
        }
    }
    const char *folder = scratch_folder();
    kbn_store *store = open_store(folder);
    kbn_store_batch commit = {0};
    KBN_EACH (each, parts) {
        for (size_t i = each->first; i < each->end; i++) {
            made_report *made = &m->reports[each->site].items[i];
            add_to_commit(&commit, START_MS + made->second * SECOND,
                          &(kbn_report){.broker = site_names[each->site],
                                        .interval_ms = made->interval * SECOND,
                                        .partial = made->partial,
                                        .links = made->links,
                                        .link_count = made->link_count});
        }
        if (kbn_random_chance(r, 0.3))
            write_out(store, &commit, true);
        for (uint64_t steps = kbn_random_below(r, 4); steps; steps--)
            maintain_once(store, &usual_retention, START_MS);
        if (kbn_random_chance(r, 0.03)) {
            kbn_store_close(store);
            store = open_store(folder);
        }
    }
    write_out(store, &commit, false);
    free(parts.items);
    return store;
}

TEST(times_and_outages_are_exact_whatever_the_order_of_reports_sealings_and_restarts) {
    const char *asked = getenv("KBN_AVAILABILITY_SEEDS");
    size_t seconds_cut_off = 0;
    for (uint64_t seed = 1; seed <= (asked ? strtoull(asked, NULL, 10) : 12); seed++) {
        kbn_random r = {.state = seed};
        KBN_AUTO_FREE model *m = kbn_alloc(1, sizeof *m);
        for (size_t site = 0; site < SITES; site++) {
            make_reports(m, site, &r);
            play_reports(m, site);
        }
        seconds_cut_off += mark_cut_off(m);
        kbn_store *store = deliver(m, &r);
        compare_with_model(store, m, &r, seed);
        expire_samples(store, &(kbn_store_batch){0});
        compare_with_model(store, m, &r, seed);
        kbn_store_close(store);
        for (size_t site = 0; site < SITES; site++)
            free(m->reports[site].items);
    }
    assert_true(seconds_cut_off > 1000);
}

/* The tables that format 1 has are the same in format 2. */
static kbn_store *reopen_as_format_1(kbn_store *store, const char *folder) {
    kbn_db_script(&store->db,
                  "DROP TABLE rollups; DROP TABLE catalog; DROP TABLE incidents; PRAGMA user_version = 1");
    require(kbn_db_finish(&store->db, NULL));
    kbn_store_close(store);
    return open_store(folder);
}

TEST(history_of_format_1_gives_rough_figures_and_is_converted_across_restarts) {
    const char *folder = scratch_folder();
    kbn_store *store = open_store(folder);
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 1200; second++)
        if (second < 600 || second >= 900)
            add_sample(&commit, second * SECOND, SECOND, second >= 100 && second < 137 ? -1 : 20000);
    expire_samples(store, &commit);
    for (int64_t second = 0; second < 3600; second++) {
        add_sample(&commit, 29 * DAY_MS + second * SECOND, SECOND,
                   second >= 1000 && second < 1360 ? -1 : 30000);
        if (second % 600 == 599) {
            write_out(store, &commit, true);
            maintain(store, &usual_retention, EXPIRED_MS);
        }
    }
    /* Chunks of a client make the store too large to be converted at once. */
    kbn_db_script(&store->db,
                  "INSERT INTO links VALUES (99, 'a', 'meter', '', 1);"
                  "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 20000)"
                  "INSERT INTO chunks SELECT NULL, 99, 0, first_ms, last_ms, x'00' FROM n,"
                  " (SELECT * FROM chunks WHERE NOT summarised LIMIT 1)");
    store = reopen_as_format_1(store, folder);
    KBN_AUTO(kbn_availability_free) kbn_availability early = {0};
    kbn_error err;
    require(!try_to_ask(store, 0, HOUR, DAY_MS, &early, &err) && err.fault == KBN_FAULT_UNAVAILABLE);
    kbn_store_close(store);
    store = open_store(folder);
    add_sample(&commit, 29 * DAY_MS + HOUR, HOUR, 40000);
    write_out(store, &commit, true);
    maintain(store, &usual_retention, EXPIRED_MS + 10 * DAY_MS);
    kbn_availability_row summaries = ask(store, 0, 20 * MINUTE),
                         samples = ask(store, 29 * DAY_MS, 29 * DAY_MS + HOUR);
    require(summaries.is_rough && summaries.outages == 1 && summaries.unknown_ms == 5 * MINUTE);
    assert_in_range(summaries.down_ms, 36900, 37100);
    assert_int_equal(summaries.rtt[0], 20000);
    require(samples.is_rough && samples.outages == 1 && samples.up_pct == 90000 && samples.rtt[2] == 30000);
    kbn_availability_row since = ask(store, 29 * DAY_MS + HOUR, 29 * DAY_MS + 2 * HOUR);
    require(!since.is_rough && since.up_ms == HOUR && since.rtt[0] == 40000);
    kbn_store_close(store);
}

TEST(a_damaged_rollup_is_named_and_does_not_stop_the_sealing) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 900; second++)
        add_sample(&commit, second * SECOND, SECOND, second % 100 < 5 ? -1 : 10000 + 7 * second);
    expire_samples(store, &commit);
    sqlite3_stmt *row = kbn_db_query(&store->db, "SELECT data FROM rollups", "");
    require(kbn_db_row(&store->db, row));
    kbn_cursor whole = kbn_db_bytes(row, 0);
    size_t size = kbn_cursor_left(whole), refused = 0;
    kbn_random r = {.state = 1};
    for (int round = 0; round < 3000; round++) {
        KBN_AUTO_FREE uint8_t *bytes = kbn_memdup(whole.at, size);
        bytes[kbn_random_below(&r, size)] = (uint8_t)kbn_random_next(&r);
        KBN_AUTO(kbn_rollup_free) kbn_rollup rollup = {.start_ms = START_MS};
        if (kbn_rollup_decode(kbn_cursor_over(bytes, size), &rollup))
            kbn_rollup_join(&rollup);
        else
            refused++;
    }
    assert_in_range(refused, 1, 2999);
    sqlite3_reset(row);
    kbn_db_script(&store->db, "UPDATE rollups SET data = x'ff'");
    add_sample(&commit, 1000 * SECOND, SECOND, 10000);
    expire_samples(store, &commit);
    KBN_AUTO(kbn_availability_free) kbn_availability answer = {0};
    kbn_error err;
    require(!try_to_ask(store, 0, HOUR, DAY_MS, &answer, &err));
    assert_contains(err.text, "is damaged");
    kbn_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bin_is_near_each_of_its_round_trips_and_round_ones_stay_exact),
        cmocka_unit_test(
            a_link_that_is_down_for_37_s_of_five_minutes_is_up_87_7_percent_from_the_summary_alone),
        cmocka_unit_test(from_summaries_alone_time_up_and_p95_are_those_of_the_raw_samples),
        cmocka_unit_test(a_cut_slice_is_counted_from_its_samples_while_there_are_any),
        cmocka_unit_test(a_site_that_reports_seldom_counts_by_time_and_not_by_reports),
        cmocka_unit_test(a_late_report_among_sealed_ones_holds_until_the_next_was_due),
        cmocka_unit_test(the_newest_report_holds_until_its_site_is_silent_and_a_share_is_not_rounded_to_all),
        cmocka_unit_test(times_and_outages_are_exact_whatever_the_order_of_reports_sealings_and_restarts),
        cmocka_unit_test(history_of_format_1_gives_rough_figures_and_is_converted_across_restarts),
        cmocka_unit_test(a_damaged_rollup_is_named_and_does_not_stop_the_sealing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
