#include "availability/rollup_builder.h"

#include <assert.h>
#include <string.h>

#include "availability/histogram.h"

static kbn_report_run *current_run(const kbn_rollup_builder *builder) {
    const kbn_report_runs *runs = &builder->rollup.reports;
    return runs->count ? &runs->items[runs->count - 1] : NULL;
}

/* Counts a link's values as having stood from `wall_ms` for that long. */
static void count_values(const kbn_rollup_builder *builder, const kbn_standing_link *values, int64_t wall_ms,
                         int64_t stood_ms) {
    if (stood_ms <= 0)
        return;
    unsigned slice = (unsigned)((wall_ms - builder->rollup.start_ms) / KBN_SLICE_MS);
    int64_t weight = KBN_MAX(1, (KBN_MIN(stood_ms, KBN_ROLLUP_MS) + KBN_WEIGHT_MS / 2) / KBN_WEIGHT_MS);
    if (values->bin >= 0)
        kbn_link_rollup_add_delay(
            values->link, (kbn_delay_count){.slice = slice, .bin = (unsigned)values->bin, .weight = weight});
    if (values->loss >= 0) {
        values->link->loss[slice].sum += values->loss * weight;
        values->link->loss[slice].weight += weight;
    }
}

/* The last report of a run is taken to stand as long as the one before it did. */
static void end_run(kbn_rollup_builder *builder) {
    const kbn_report_run *run = current_run(builder);
    int64_t stood_ms = builder->gap_ms ? KBN_MIN(builder->gap_ms, run->interval_ms) : run->interval_ms;
    KBN_EACH (values, builder->standing)
        count_values(builder, values, run->last_ms, stood_ms);
    builder->standing.count = 0;
    builder->gap_ms = 0;
}

static void end_hour(kbn_rollup_builder *builder) {
    builder->rollup.is_rough = builder->is_rough;
    builder->visit(builder->context, &builder->rollup);
    kbn_rollup_free(&builder->rollup);
}

/* Returns the run that a report of this time belongs to. */
static kbn_report_run *advance(kbn_rollup_builder *builder, int64_t wall_ms) {
    int64_t hour_ms = wall_ms - wall_ms % KBN_ROLLUP_MS;
    kbn_report_run *run = current_run(builder);
    assert(!run || wall_ms >= run->last_ms);
    if (run && hour_ms == builder->rollup.start_ms && kbn_report_run_reaches(run, wall_ms)) {
        KBN_EACH (values, builder->standing)
            count_values(builder, values, run->last_ms, wall_ms - run->last_ms);
        if (wall_ms > run->last_ms)
            builder->gap_ms = wall_ms - run->last_ms;
        return run;
    }
    if (run)
        end_run(builder);
    if (run && hour_ms != builder->rollup.start_ms)
        end_hour(builder);
    builder->rollup.start_ms = hour_ms;
    KBN_APPEND(builder->rollup.reports, (kbn_report_run){.first_ms = wall_ms, .full_ms = KBN_NEVER});
    return &builder->rollup.reports.items[builder->rollup.reports.count - 1];
}

static kbn_state_run *extend_state(kbn_link_rollup *link, int64_t wall_ms) {
    kbn_state_run *run = &link->runs.items[link->runs.count - 1];
    run->end_ms = wall_ms;
    return run;
}

/* A partial report confirms a link that it leaves out, and a full one retires it. */
static void leave_out(kbn_rollup_builder *builder, kbn_standing_link values, int64_t wall_ms, bool partial) {
    extend_state(values.link, wall_ms)->is_open = partial;
    if (partial)
        KBN_APPEND(builder->spare, values);
}

static kbn_standing_link take_sample(kbn_link_rollup *link, bool was_standing, const kbn_link_report *sample,
                                     int64_t wall_ms) {
    kbn_state_run *run = was_standing ? extend_state(link, wall_ms) : NULL;
    if (run)
        run->is_open = run->state == sample->state;
    if (!run || !run->is_open)
        KBN_APPEND(
            link->runs,
            (kbn_state_run){.start_ms = wall_ms, .end_ms = wall_ms, .state = sample->state, .is_open = true});
    kbn_standing_link values = {.link = link, .bin = -1, .loss = -1};
    if (sample->state == KBN_LINK_UP && kbn_values_has(&sample->values, KBN_RTT))
        values.bin = (int)kbn_delay_bin(sample->values.of[KBN_RTT]);
    if (sample->state == KBN_LINK_UP && kbn_values_has(&sample->values, KBN_LOSS))
        values.loss = KBN_MIN(sample->values.of[KBN_LOSS], kbn_metrics[KBN_LOSS].unit->most);
    return values;
}

static int compare(const kbn_link_rollup *link, const kbn_link_report *sample) {
    int order = strcmp(link->to, sample->to);
    return order ? order : strcmp(link->name ? link->name : "", sample->name ? sample->name : "");
}

void kbn_rollup_builder_add(kbn_rollup_builder *builder, int64_t wall_ms, const kbn_report *report) {
    kbn_report_run *run = advance(builder, wall_ms);
    run->last_ms = wall_ms;
    run->interval_ms = report->interval_ms;
    bool is_first_full = !report->partial && run->full_ms == KBN_NEVER;
    if (is_first_full)
        run->full_ms = wall_ms;
    kbn_standing_links before = builder->standing;
    size_t at = 0;
    for (size_t i = 0; i < report->link_count; i++) {
        const kbn_link_report *sample = &report->links[i];
        if (sample->kind != KBN_KIND_BROKER)
            continue;
        int order = 1;
        while (at < before.count && (order = compare(before.items[at].link, sample)) < 0)
            leave_out(builder, before.items[at++], wall_ms, report->partial);
        kbn_link_rollup *link = order == 0
                                    ? before.items[at++].link
                                    : kbn_rollup_ensure_link(&builder->rollup, sample->to, sample->name);
        kbn_standing_link values = take_sample(link, order == 0, sample, wall_ms);
        /* The partial reports at the start of the run have left the link out, so it had about these values.
         */
        if (is_first_full && order != 0)
            count_values(builder, &values, run->first_ms, wall_ms - run->first_ms);
        KBN_APPEND(builder->spare, values);
    }
    while (at < before.count)
        leave_out(builder, before.items[at++], wall_ms, report->partial);
    builder->standing = builder->spare;
    builder->spare = before;
    builder->spare.count = 0;
}

void kbn_rollup_builder_finish(kbn_rollup_builder *builder) {
    if (current_run(builder)) {
        end_run(builder);
        end_hour(builder);
    }
    free(builder->standing.items);
    free(builder->spare.items);
}
