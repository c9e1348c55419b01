#include "kbn/aggregator/flow_rates.h"

#include <assert.h>
#include <string.h>

typedef struct {
    int64_t older[KBN_FLOW_COUNTER_COUNT], newer[KBN_FLOW_COUNTER_COUNT];
    int64_t latest[KBN_FLOW_COUNTER_COUNT];
} counts;

void kbn_flow_rates_clear(kbn_flow_rates *rates) {
    kbn_table_clear(&rates->marks, free);
    *rates = (kbn_flow_rates){0};
}

static bool has_fallen(const counts *known, const kbn_flow_status *flow) {
    for (size_t i = 0; i < KBN_FLOW_COUNTER_COUNT; i++)
        if (flow->counters[i] < known->latest[i])
            return true;
    return false;
}

/* A flow that was left out had carried nothing. One that reloads have removed and added starts from 0. */
static counts *take_counts(kbn_table *former, const kbn_flow_status *flow) {
    counts *known = kbn_table_remove_text(former, flow->name);
    if (!known)
        known = kbn_alloc(1, sizeof *known);
    if (has_fallen(known, flow))
        *known = (counts){0};
    memcpy(known->latest, flow->counters, sizeof known->latest);
    return known;
}

static void move_marks(kbn_flow_rates *rates) {
    KBN_TABLE_EACH (counts, known, rates->marks) {
        memcpy(known->older, known->newer, sizeof known->older);
        memcpy(known->newer, known->latest, sizeof known->newer);
    }
    rates->older_ms = rates->newer_ms;
    rates->newer_ms = rates->latest_ms;
}

void kbn_flow_rates_take(kbn_flow_rates *rates, const kbn_router_status *status, int64_t now_ms) {
    kbn_table former = rates->marks;
    rates->marks = (kbn_table){0};
    KBN_EACH (flow, status->flows)
        kbn_table_put_text(&rates->marks, flow->name, take_counts(&former, flow));
    kbn_table_clear(&former, free);
    rates->latest_ms = now_ms;
    if (!rates->has_marks) /* The first status is both marks. */
        move_marks(rates);
    if (!rates->has_marks || now_ms - rates->newer_ms >= KBN_FLOW_RATE_WINDOW_MS)
        move_marks(rates);
    rates->has_marks = true;
}

bool kbn_flow_rates_are_known(const kbn_flow_rates *rates) {
    return rates->latest_ms - rates->older_ms >= KBN_FLOW_RATE_LEAST_MS;
}

double kbn_flow_rate(const kbn_flow_rates *rates, const kbn_flow_status *flow, kbn_flow_counter counter) {
    const counts *known = kbn_table_get_text(&rates->marks, flow->name);
    assert(known && kbn_flow_rates_are_known(rates));
    return 1000 * (double)(known->latest[counter] - known->older[counter]) /
           (double)(rates->latest_ms - rates->older_ms);
}
