#include "changes.h"

#include <math.h>

typedef struct {
    kbn_uuid id;
    kbn_link_state state;
    kbn_uuid notes;    /* their digest */
    kbn_values levels; /* as last reported, without custom ones */
    kbn_milli custom[KBN_MAX_CUSTOM_METRICS];
    kbn_values owed; /* counts not yet reported */
    bool listed;
} known_link;

static bool differs(kbn_milli before, kbn_milli now, kbn_milli min_change_pct) {
    return before != now &&
           fabs((double)(now - before)) * 100e3 >= (double)min_change_pct * fabs((double)before);
}

static bool has_moved(const known_link *known, const kbn_link_report *link, kbn_milli min_change_pct) {
    const kbn_values *values = &link->values;
    if (known->state != link->state || known->levels.present != values->present ||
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
    add_counts(&link->values, &known->owed);
    known->owed = (kbn_values){0};
}

static known_link *find_or_add(kbn_changes *changes, const kbn_report *report, const kbn_link_report *link) {
    kbn_link_key key = kbn_link_report_key(report, link);
    known_link fresh = {.id = kbn_link_id(&key), .state = KBN_LINK_STATE_COUNT};
    known_link *known = kbn_table_get(&changes->links, &fresh.id, sizeof fresh.id);
    if (!known) {
        known = kbn_memdup(&fresh, sizeof fresh);
        kbn_table_put(&changes->links, &fresh.id, sizeof fresh.id, known);
    }
    known->listed = true;
    return known;
}

/* Only a full report can retire a link. Returns whether there was one to forget. */
static bool forget_unlisted(kbn_changes *changes) {
    size_t before = kbn_table_count(&changes->links);
    KBN_TABLE_EACH (known_link, known, changes->links) {
        if (known->listed)
            known->listed = false;
        else
            free(kbn_table_remove(&changes->links, &known->id, sizeof known->id));
    }
    return kbn_table_count(&changes->links) < before;
}

void kbn_changes_thin(kbn_changes *changes, kbn_report *report, kbn_milli min_change_pct, bool need_full,
                      int64_t now_ms) {
    if (!min_change_pct && !kbn_table_count(&changes->links))
        return;
    KBN_AUTO_FREE known_link **known = kbn_alloc(report->link_count, sizeof(known_link *));
    for (size_t i = 0; i < report->link_count; i++)
        known[i] = find_or_add(changes, report, &report->links[i]);
    report->partial =
        !forget_unlisted(changes) && min_change_pct && !need_full && now_ms < changes->full_due_ms;
    if (!report->partial)
        changes->full_due_ms = now_ms + KBN_FULL_REPORT_MS - report->interval_ms;
    size_t kept = 0;
    for (size_t i = 0; i < report->link_count; i++) {
        if (report->partial && !has_moved(known[i], &report->links[i], min_change_pct)) {
            add_counts(&known[i]->owed, &report->links[i].values);
            continue;
        }
        remember(known[i], &report->links[i]);
        report->links[kept++] = report->links[i];
    }
    report->link_count = kept;
    if (!min_change_pct)
        kbn_changes_free(changes);
}

void kbn_changes_free(kbn_changes *changes) {
    kbn_table_clear(&changes->links, free);
}
