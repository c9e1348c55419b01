#include "partial_reports.h"

#include <math.h>

#include "kbn/base/text.h"

typedef struct {
    kbn_uuid id;
    kbn_link_state state;
    kbn_uuid notes;    /* This is a digest of the notes. */
    kbn_values levels; /* These are as last reported, without the custom ones. */
    kbn_milli custom[KBN_MAX_CUSTOM_METRICS];
    kbn_values unreported; /* These counts wait for the link's next appearance. */
    bool listed;
} known_link;

static bool differs(kbn_milli before, kbn_milli now, kbn_milli min_change_pct) {
    return before != now &&
           fabs((double)(now - before)) * 100e3 >= (double)min_change_pct * fabs((double)before);
}

static bool has_changed(const known_link *known, const kbn_link_report *link, kbn_milli min_change_pct) {
    const kbn_values *values = &link->values;
    if (link->traceroute || known->state != link->state || known->levels.present != values->present ||
        known->levels.custom_count != values->custom_count ||
        !kbn_uuid_equal(known->notes, kbn_uuid_of(link->notes, KBN_NOTE_COUNT)))
        return true;
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        if (kbn_values_has(values, metric) && !kbn_metrics[metric].unit->adds_up &&
            differs(known->levels.of[metric], values->of[metric], min_change_pct))
            return true;
    for (size_t i = 0; i < values->custom_count; i++)
        if (differs(known->custom[i], values->custom[i].value, min_change_pct))
            return true;
    return false;
}

static void add_counts(kbn_values *sum, const kbn_values *more) {
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        if (kbn_values_has(more, metric) && kbn_metrics[metric].unit->adds_up)
            kbn_values_set(sum, metric, sum->of[metric] + more->of[metric]);
}

static void remember(known_link *known, kbn_link_report *link) {
    known->state = link->state;
    known->notes = kbn_uuid_of(link->notes, KBN_NOTE_COUNT);
    known->levels = link->values;
    known->levels.custom = NULL;
    for (size_t i = 0; i < link->values.custom_count; i++)
        known->custom[i] = link->values.custom[i].value;
    add_counts(&link->values, &known->unreported);
    known->unreported = (kbn_values){0};
}

static known_link *find_or_add(kbn_partial_reports *state, const kbn_report *report,
                               const kbn_link_report *link) {
    kbn_link_key key = kbn_link_report_key(report, link);
    known_link fresh = {.id = kbn_link_id(&key), .state = KBN_LINK_STATE_COUNT};
    known_link *known = kbn_table_get(&state->links, &fresh.id, sizeof fresh.id);
    if (!known) {
        known = kbn_memdup(&fresh, sizeof fresh);
        kbn_table_put(&state->links, &fresh.id, sizeof fresh.id, known);
    }
    known->listed = true;
    return known;
}

/* Only a full report can retire a link. Returns whether there was one to forget. */
static bool forget_unlisted(kbn_partial_reports *state) {
    size_t before = kbn_table_count(&state->links);
    KBN_TABLE_EACH (known_link, known, state->links) {
        if (known->listed)
            known->listed = false;
        else
            free(kbn_table_remove(&state->links, &known->id, sizeof known->id));
    }
    return kbn_table_count(&state->links) < before;
}

static bool service_has_changed(const kbn_service *known, const kbn_service *now, kbn_milli min_change_pct) {
    if (!known || known->state != now->state || known->partial != now->partial ||
        known->present != now->present || known->custom_count != now->custom_count)
        return true;
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++)
        if (!kbn_text_equal(known->notes[note], now->notes[note]))
            return true;
    kbn_custom_value values[KBN_MAX_SERVICE_VALUES];
    kbn_milli before;
    for (size_t i = 0, count = kbn_service_list(now, values); i < count; i++)
        if (!kbn_service_get(known, values[i].name, &before) ||
            differs(before, values[i].value, min_change_pct))
            return true;
    return false;
}

static void trim_service(kbn_partial_reports *state, kbn_report *report, kbn_milli min_change_pct) {
    if (!report->service)
        return;
    if (report->partial && !service_has_changed(state->service, report->service, min_change_pct)) {
        report->service = NULL;
        return;
    }
    free(state->service);
    state->service = kbn_service_copy(report->service, NULL);
}

void kbn_partial_reports_trim(kbn_partial_reports *state, kbn_report *report, kbn_milli min_change_pct,
                              bool need_full, int64_t now_ms) {
    if (!min_change_pct && !kbn_table_count(&state->links))
        return;
    KBN_AUTO_FREE known_link **known = kbn_alloc(report->link_count, sizeof(known_link *));
    for (size_t i = 0; i < report->link_count; i++)
        known[i] = find_or_add(state, report, &report->links[i]);
    report->partial = !forget_unlisted(state) && min_change_pct && !need_full && now_ms < state->full_due_ms;
    if (!report->partial)
        state->full_due_ms = now_ms + KBN_FULL_REPORT_MS - report->interval_ms;
    size_t kept = 0;
    for (size_t i = 0; i < report->link_count; i++) {
        if (report->partial && !has_changed(known[i], &report->links[i], min_change_pct)) {
            add_counts(&known[i]->unreported, &report->links[i].values);
            continue;
        }
        remember(known[i], &report->links[i]);
        report->links[kept++] = report->links[i];
    }
    report->link_count = kept;
    trim_service(state, report, min_change_pct);
    if (!min_change_pct)
        kbn_partial_reports_free(state);
}

void kbn_partial_reports_free(kbn_partial_reports *state) {
    kbn_table_clear(&state->links, free);
    free(state->service);
    state->service = NULL;
}
