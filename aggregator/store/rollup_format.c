#include "store/rollup_format.h"

#include "availability/histogram.h"
#include "kbn/model/report.h"

/* Times count from the start of the hour. A link has its runs, a mask of the slices that have values, and
 * then each such slice: its loss, whose weight is a difference from the one before, and its bins. Their
 * weights are divided by their common factor. The lowest bit of each says that its bin is not simply the next
 * one, and that a difference follows. So a bin mostly takes one byte. */

/* No sum of real reports comes near this, and damaged ones cannot overflow below it. */
#define MAX_SUM (INT64_C(1) << 56)
enum { MAX_FACTOR = 1 << 16 };

static int64_t common_factor(const kbn_delay_count *counts, size_t count) {
    int64_t factor = 0;
    for (size_t i = 0; i < count; i++) {
        for (int64_t other = counts[i].weight; other;) {
            int64_t rest = factor % other;
            factor = other;
            other = rest;
        }
    }
    return factor > 0 && factor <= MAX_FACTOR ? factor : 1;
}

static void put_bins(const kbn_delay_count *counts, size_t count, int64_t *bin, kbn_buffer *out) {
    int64_t factor = common_factor(counts, count);
    kbn_put_uint(out, (uint64_t)factor);
    for (size_t i = 0; i < count; i++) {
        /* The first bin of a steady link is the one that the slice before had. */
        int64_t expected = *bin + (i > 0), step = counts[i].bin - expected;
        kbn_put_uint(out, (uint64_t)(counts[i].weight / factor) << 1 | (step != 0));
        if (step)
            kbn_put_int(out, step);
        *bin = counts[i].bin;
    }
}

static void put_slices(const kbn_link_rollup *link, kbn_buffer *out) {
    size_t counts[KBN_SLICES] = {0}, at = 0;
    unsigned used = 0;
    KBN_EACH (count, link->delays)
        counts[count->slice]++;
    for (unsigned slice = 0; slice < KBN_SLICES; slice++)
        if (counts[slice] || link->loss[slice].weight)
            used |= 1U << slice;
    kbn_put_uint(out, used);
    int64_t bin = 0, loss_weight = 0;
    for (unsigned slice = 0; slice < KBN_SLICES; slice++) {
        if (!(used & 1U << slice))
            continue;
        kbn_put_int(out, link->loss[slice].weight - loss_weight);
        kbn_put_uint(out, (uint64_t)link->loss[slice].sum);
        loss_weight = link->loss[slice].weight;
        kbn_put_uint(out, counts[slice]);
        if (counts[slice])
            put_bins(link->delays.items + at, counts[slice], &bin, out);
        at += counts[slice];
    }
}

void kbn_rollup_encode(const kbn_rollup *rollup, kbn_buffer *out) {
    kbn_put_uint(out, rollup->is_rough);
    kbn_put_uint(out, rollup->reports.count);
    KBN_EACH (run, rollup->reports) {
        kbn_put_uint(out, (uint64_t)(run->first_ms - rollup->start_ms));
        kbn_put_uint(out, (uint64_t)(run->last_ms - run->first_ms));
        kbn_put_uint(out, (uint64_t)run->interval_ms);
        kbn_put_uint(out, run->full_ms == KBN_NEVER ? 0 : (uint64_t)(run->full_ms - run->first_ms + 1));
    }
    KBN_EACH (entry, rollup->links) {
        const kbn_link_rollup *link = *entry;
        kbn_put_string(out, link->to);
        kbn_put_string(out, link->name);
        kbn_put_uint(out, link->runs.count);
        int64_t before_ms = rollup->start_ms;
        KBN_EACH (run, link->runs) {
            kbn_put_uint(out, (uint64_t)run->state << 1 | run->is_open);
            kbn_put_uint(out, (uint64_t)(run->start_ms - before_ms));
            kbn_put_uint(out, (uint64_t)(run->end_ms - run->start_ms));
            before_ms = run->end_ms;
        }
        put_slices(link, out);
    }
}

static int64_t get_up_to(kbn_cursor *in, int64_t most) {
    uint64_t value = kbn_get_uint(in);
    in->failed |= value > (uint64_t)most;
    return in->failed ? 0 : (int64_t)value;
}

/* Reads a difference, and returns what it leads to from `before`. */
static int64_t get_step(kbn_cursor *in, int64_t before, int64_t most) {
    int64_t step = kbn_get_int(in);
    in->failed |= step < -before || step > most - before;
    return in->failed ? 0 : before + step;
}

static void get_bins(kbn_cursor *in, unsigned slice, size_t count, int64_t *bin, kbn_link_rollup *link) {
    int64_t factor = get_up_to(in, MAX_FACTOR);
    KBN_RESERVE(link->delays, link->delays.count + count);
    for (size_t i = 0; i < count && !in->failed; i++) {
        int64_t code = get_up_to(in, MAX_SUM / MAX_FACTOR);
        *bin += i > 0;
        if (code & 1)
            *bin = get_step(in, *bin, KBN_DELAY_BINS - 1);
        in->failed |= *bin >= KBN_DELAY_BINS;
        link->delays.items[link->delays.count++] =
            (kbn_delay_count){.slice = slice, .bin = (unsigned)*bin, .weight = (code >> 1) * factor};
    }
}

static void get_slices(kbn_cursor *in, kbn_link_rollup *link) {
    unsigned used = kbn_get_below(in, 1U << KBN_SLICES);
    int64_t bin = 0, loss_weight = 0;
    for (unsigned slice = 0; slice < KBN_SLICES; slice++) {
        if (!(used & 1U << slice))
            continue;
        link->loss[slice].weight = loss_weight = get_step(in, loss_weight, MAX_SUM);
        link->loss[slice].sum = get_up_to(in, MAX_SUM);
        size_t count = kbn_get_below(in, KBN_DELAY_BINS + 1);
        if (count)
            get_bins(in, slice, count, &bin, link);
    }
}

static void get_link(kbn_cursor *in, kbn_rollup *rollup) {
    const char *to = kbn_get_text(in);
    kbn_link_rollup *link = kbn_rollup_add_link(rollup, to, kbn_get_string(in));
    int64_t before_ms = rollup->start_ms;
    for (size_t left = kbn_get_count(in); left && !in->failed; left--) {
        unsigned code = kbn_get_below(in, (size_t)KBN_LINK_STATE_COUNT * 2);
        kbn_state_run run = {.state = code >> 1, .is_open = code & 1};
        run.start_ms = before_ms + get_up_to(in, KBN_ROLLUP_MS);
        run.end_ms = before_ms = run.start_ms + get_up_to(in, KBN_ROLLUP_MS);
        KBN_APPEND(link->runs, run);
    }
    in->failed |= before_ms >= rollup->start_ms + KBN_ROLLUP_MS;
    get_slices(in, link);
}

bool kbn_rollup_decode(kbn_cursor in, kbn_rollup *rollup) {
    rollup->is_rough = kbn_get_below(&in, 2);
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--) {
        kbn_report_run run = {.first_ms = rollup->start_ms + get_up_to(&in, KBN_ROLLUP_MS)};
        run.last_ms = run.first_ms + get_up_to(&in, KBN_ROLLUP_MS);
        run.interval_ms = get_up_to(&in, KBN_MAX_INTERVAL_MS);
        int64_t full = get_up_to(&in, KBN_ROLLUP_MS);
        run.full_ms = full ? run.first_ms + full - 1 : KBN_NEVER;
        KBN_APPEND(rollup->reports, run);
    }
    while (!in.failed && kbn_cursor_more(&in))
        get_link(&in, rollup);
    return !in.failed && rollup->reports.count;
}
