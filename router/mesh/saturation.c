#include "saturation.h"

#include "kbn/base/memory.h"

enum { INTERVAL_MS = 300, MAX_STRIKES = 4, GROWTH_PCT = 10 };

static void open_interval(kbn_saturation *link, kbn_saturation_sample sample) {
    link->is_open = link->all_delayed = link->all_waiting = true;
    link->any_delayed = false;
    link->first_sent_ms = sample.sent_ms;
    link->first_acked_ms = sample.acked_ms;
    link->bytes = 0;
}

static void add_strike(kbn_saturation *link, int64_t acking_ms) {
    double rate = (double)link->bytes / (double)acking_ms;
    if (link->strikes) {
        link->bytes_per_ms += (rate - link->bytes_per_ms) / (link->strikes + 1);
    } else {
        link->since_ms = link->first_acked_ms;
        link->bytes_per_ms = rate;
    }
    link->strikes = KBN_MIN(link->strikes + 1, MAX_STRIKES);
}

void kbn_saturation_add(kbn_saturation *link, kbn_saturation_sample sample) {
    if (!link->is_open) {
        if (sample.is_delayed)
            open_interval(link, sample);
        return;
    }
    link->bytes += sample.bytes;
    link->all_delayed &= sample.is_delayed;
    link->any_delayed |= sample.is_delayed;
    link->all_waiting &= sample.has_waiting;
    int64_t acking_ms = sample.acked_ms - link->first_acked_ms,
            sending_ms = sample.sent_ms - link->first_sent_ms;
    if (acking_ms < INTERVAL_MS)
        return;
    bool has_grown = 100 * acking_ms >= (100 + GROWTH_PCT) * sending_ms;
    if ((link->all_delayed && has_grown) || (link->any_delayed && link->all_waiting))
        add_strike(link, acking_ms);
    else if (link->strikes)
        link->strikes--;
    open_interval(link, sample);
    link->is_open = link->strikes || sample.is_delayed;
}

void kbn_saturation_end(kbn_saturation *link) {
    link->is_open = false;
    link->strikes = 0;
}
