#include "kbn/aggregator/ledger.h"

#include "kbn/base/clock.h"
#include "kbn/base/memory.h"

/* The first minutes, with their handshakes and tests, say little of a month. */
#define SHORTEST_BASIS_MS INT64_C(86400000)

static bool has_fallen(const kbn_usage *before, const kbn_usage *now) {
    for (kbn_purpose purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++)
        if (now->of[purpose] < before->of[purpose])
            return true;
    return false;
}

/* Returns the part of the reading that has been counted, or that belongs to no known time. */
static kbn_usage baseline_of(const kbn_ledger *ledger, const kbn_usage_reading *reading, int64_t start_ms) {
    uint64_t run = ledger->latest[reading->by].run;
    const kbn_usage *counted = &ledger->latest[reading->by].counts;
    if (reading->run == run)
        return has_fallen(counted, &reading->counts) ? (kbn_usage){0} : *counted;
    /* Two daemons under one name take turns, and would be counted anew at each turn. */
    bool is_back = reading->run == ledger->latest[reading->by].former_run;
    bool is_old = !run && reading->began_wall_ms < start_ms;
    return is_back || is_old ? reading->counts : (kbn_usage){0};
}

void kbn_ledger_add(kbn_ledger *ledger, const kbn_usage_reading *reading, int64_t wall_ms) {
    int64_t start_ms = kbn_month_start_ms(wall_ms, 0);
    if (ledger->until_wall_ms < start_ms) {
        ledger->month = (kbn_usage){0};
        ledger->since_wall_ms = ledger->until_wall_ms ? start_ms : wall_ms;
    }
    if (reading->began_wall_ms >= start_ms)
        ledger->since_wall_ms = KBN_MIN(ledger->since_wall_ms, reading->began_wall_ms);
    ledger->until_wall_ms = wall_ms;
    kbn_usage baseline = baseline_of(ledger, reading, start_ms);
    for (kbn_purpose purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++) {
        int64_t added = KBN_MIN(reading->counts.of[purpose] - baseline.of[purpose], KBN_MOST_USAGE_BYTES);
        ledger->month.of[purpose] = KBN_MIN(ledger->month.of[purpose] + added, KBN_MOST_USAGE_BYTES);
    }
    if (reading->run != ledger->latest[reading->by].run)
        ledger->latest[reading->by].former_run = ledger->latest[reading->by].run;
    ledger->latest[reading->by].run = reading->run;
    ledger->latest[reading->by].counts = reading->counts;
}

static void add_end(kbn_month *month, const kbn_ledger *ledger, int64_t wall_ms) {
    if (!ledger || ledger->until_wall_ms < kbn_month_start_ms(wall_ms, 0))
        return;
    for (kbn_purpose purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++)
        month->used.of[purpose] += ledger->month.of[purpose];
    double basis_ms = (double)KBN_MAX(wall_ms - ledger->since_wall_ms, SHORTEST_BASIS_MS);
    double left_ms = (double)(kbn_month_start_ms(wall_ms, 1) - wall_ms);
    month->forecast_bytes += (int64_t)((double)kbn_usage_total(&ledger->month) * (1 + left_ms / basis_ms));
}

kbn_month kbn_ledger_month(const kbn_ledger *one, const kbn_ledger *other) {
    int64_t wall_ms = KBN_MAX(one ? one->until_wall_ms : 0, other ? other->until_wall_ms : 0);
    kbn_month month = {0};
    add_end(&month, one, wall_ms);
    add_end(&month, other, wall_ms);
    return month;
}

static void put_usage(const kbn_usage *usage, kbn_buffer *out) {
    for (kbn_purpose purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++)
        kbn_put_int(out, usage->of[purpose]);
}

static void get_usage(kbn_cursor *in, kbn_usage *usage) {
    for (kbn_purpose purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++) {
        int64_t bytes = kbn_get_int(in);
        usage->of[purpose] = KBN_MAX(0, KBN_MIN(bytes, KBN_MOST_USAGE_BYTES));
    }
}

void kbn_ledger_encode(const kbn_ledger *ledger, kbn_buffer *out) {
    put_usage(&ledger->month, out);
    kbn_put_int(out, ledger->since_wall_ms);
    kbn_put_int(out, ledger->until_wall_ms);
    for (size_t by = 0; by < KBN_COUNTER_KIND_COUNT; by++) {
        kbn_put_uint(out, ledger->latest[by].run);
        kbn_put_uint(out, ledger->latest[by].former_run);
        put_usage(&ledger->latest[by].counts, out);
    }
}

void kbn_ledger_decode(kbn_cursor *in, kbn_ledger *ledger) {
    get_usage(in, &ledger->month);
    ledger->since_wall_ms = kbn_get_int(in);
    ledger->until_wall_ms = kbn_get_int(in);
    for (size_t by = 0; by < KBN_COUNTER_KIND_COUNT; by++) {
        ledger->latest[by].run = kbn_get_uint(in);
        ledger->latest[by].former_run = kbn_get_uint(in);
        get_usage(in, &ledger->latest[by].counts);
    }
}
