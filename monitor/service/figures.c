#include "service/figures.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "kbn/model/metric_mapping.h"

kbn_read_value *kbn_reading_add(kbn_reading *reading, const char *name, double value) {
    assert(reading->count < KBN_COUNT(reading->items));
    kbn_read_value *item = &reading->items[reading->count++];
    *item = (kbn_read_value){.value = value};
    snprintf(item->name, sizeof item->name, "%s", name);
    return item;
}

static size_t position_of(const kbn_reading *reading, const char *name) {
    size_t at = 0;
    while (at < reading->count && strcmp(reading->items[at].name, name) != 0)
        at++;
    return at;
}

/* Adds an interval, and returns the rate over the window. A single drop never rounds to 0. */
static double add_drops(kbn_figures *figures, double count, int64_t length_ms) {
    memmove(figures->drops + 1, figures->drops, sizeof figures->drops - sizeof *figures->drops);
    figures->drops[0].count = count;
    figures->drops[0].length_ms = length_ms;
    double sum = 0;
    int64_t covered_ms = 0;
    for (size_t i = 0; i < KBN_MAX_DROP_INTERVALS && covered_ms < KBN_DROP_WINDOW_MS; i++) {
        sum += figures->drops[i].count;
        covered_ms += figures->drops[i].length_ms;
    }
    return sum > 0 ? KBN_MAX(sum * 1000 / (double)covered_ms, 0.001) : 0;
}

static double rate_of(kbn_figures *figures, const kbn_read_value *now, int64_t length_ms) {
    size_t before = position_of(&figures->last, now->name);
    if (before == figures->last.count)
        return -1;
    if (length_ms <= 0)
        return figures->rates[before];
    double increase = now->is_new_base ? -1 : now->value - figures->last.items[before].value;
    if (kbn_broker_metric_find(now->name) == KBN_DROPPED)
        return add_drops(figures, KBN_MAX(increase, 0), length_ms);
    return increase * 1000 / (double)length_ms;
}

void kbn_figures_add(kbn_figures *figures, const kbn_reading *reading, int64_t at_ms) {
    double rates[KBN_MAX_SERVICE_VALUES] = {0};
    int64_t length_ms = at_ms - figures->last_ms;
    for (size_t i = 0; i < reading->count; i++)
        if (kbn_metric_is_rate(reading->items[i].name))
            rates[i] = rate_of(figures, &reading->items[i], length_ms);
    figures->has_rates |= figures->last.count && length_ms > 0;
    memcpy(figures->rates, rates, sizeof rates);
    figures->last = *reading;
    figures->last_ms = at_ms;
}

void kbn_figures_report(const kbn_figures *figures, kbn_service *service) {
    for (size_t i = 0; i < figures->last.count; i++) {
        const kbn_read_value *item = &figures->last.items[i];
        if (!kbn_metric_is_rate(item->name))
            kbn_service_put(service, item->name, kbn_milli_from_double(item->value));
        else if (figures->rates[i] >= 0)
            kbn_service_put(service, item->name, kbn_milli_from_double(figures->rates[i]));
    }
}
