#include "results.h"

enum { STEPS_PER_RESULT = 16 };

static kbn_budget *budget_of(const kbn_results *self) {
    return &self->rete->evaluator->budget;
}

static bool reports_changes(const kbn_stream_query *query) {
    return query->reports != KBN_RSTREAM || query->shape.timing == KBN_STREAM_ON_MATCH;
}

static void count_row(kbn_results *self, kbn_multiset_row *row, bool added) {
    if (added)
        row->count++;
    else
        row->count--;
    if (!row->changed)
        KBN_BUDGET_APPEND(budget_of(self), self->changed, row);
    row->changed = true;
}

static void on_change(void *context, kbn_rete_match *match, bool added) {
    kbn_results *self = context;
    if (added) {
        kbn_evaluator *evaluator = self->rete->evaluator;
        size_t kept = evaluator->made.count;
        kbn_symbol *columns[KBN_MAX_VARIABLES];
        kbn_solve_match(evaluator, match, columns);
        match->note = kbn_multiset_find(&self->row_counts, columns);
        kbn_evaluator_sweep(evaluator, kept);
    }
    count_row(self, match->note, added);
}

void kbn_results_init(kbn_results *results, kbn_rete *rete, const kbn_stream_settings *settings,
                      kbn_stream_counters *counters) {
    const kbn_stream_query *query = rete->evaluator->query;
    *results = (kbn_results){.rete = rete,
                             .settings = settings,
                             .counters = counters,
                             .row_counts = {&rete->evaluator->symbols, .width = query->columns.count}};
    if (reports_changes(query) && kbn_solve_is_by_match(query)) {
        rete->on_change = on_change;
        rete->context = results;
    }
}

void kbn_results_free(kbn_results *results) {
    kbn_multiset_free(&results->row_counts);
    free(results->rows.cells.items);
    free(results->cells.items);
    free(results->changed.items);
    free(results->previous.items);
}

/* The caller will read or copy each term, so their text is work too. */
static void add_cells(kbn_results *self, kbn_stream_result *result, kbn_symbol *const *row) {
    kbn_budget *budget = budget_of(self);
    size_t width = self->row_counts.width, bytes = 0;
    KBN_BUDGET_RESERVE(budget, self->cells, (result->row_count + 1) * width);
    kbn_stream_term *cells = self->cells.items + result->row_count++ * width;
    for (size_t i = 0; i < width; i++) {
        cells[i] = row[i] ? row[i]->term : (kbn_stream_term){0};
        bytes += 16 + cells[i].length;
    }
    kbn_budget_charge_text(budget, bytes);
}

static void deliver(kbn_results *self, kbn_stream_result result) {
    if ((!result.row_count && result.shape->timing == KBN_STREAM_ON_MATCH) ||
        !kbn_budget_charge(budget_of(self), STEPS_PER_RESULT))
        return;
    result.cells = self->cells.items;
    self->counters->results += !result.ended;
    self->counters->rows += result.ended ? 0 : result.row_count;
    if (self->settings->on_result)
        self->settings->on_result(self->settings->context, &result);
}

static void deliver_changes(kbn_results *self, kbn_stream_result result, bool gone) {
    size_t most = self->rete->evaluator->query->distinct ? 1 : SIZE_MAX;
    KBN_EACH (row, self->changed) {
        size_t now = KBN_MIN((*row)->count, most), before = KBN_MIN((*row)->reported, most);
        for (size_t i = gone ? now : before; i < (gone ? before : now) && !budget_of(self)->spent; i++)
            add_cells(self, &result, (*row)->cells);
    }
    deliver(self, result);
}

/* Where one match can change other rows, all are worked out again and set against the last. */
static void recount(kbn_results *self) {
    kbn_solve(self->rete, &self->rows);
    size_t old = self->previous.count;
    for (size_t i = 0; i < self->rows.count && !budget_of(self)->spent; i++) {
        kbn_multiset_row *row = kbn_multiset_find(&self->row_counts, kbn_rows_at(&self->rows, i));
        count_row(self, row, true);
        KBN_BUDGET_APPEND(budget_of(self), self->previous, row);
    }
    for (size_t i = 0; i < self->previous.count; i++) {
        if (i < old)
            count_row(self, self->previous.items[i], false);
        else
            self->previous.items[i - old] = self->previous.items[i];
    }
    self->previous.count -= old;
}

static void report_changes(kbn_results *self, kbn_stream_result result) {
    bool leaving = self->rete->evaluator->query->reports == KBN_DSTREAM;
    if (self->rete->changed && !self->rete->on_change)
        recount(self);
    if (self->settings->report_ends && !leaving && result.shape->timing == KBN_STREAM_ON_MATCH) {
        kbn_stream_result ends = result;
        ends.ended = true;
        deliver_changes(self, ends, true);
    }
    deliver_changes(self, result, leaving);
    KBN_EACH (row, self->changed) {
        (*row)->changed = false;
        if (!((*row)->reported = (*row)->count))
            kbn_multiset_remove(&self->row_counts, *row);
    }
    self->changed.count = 0;
}

void kbn_results_report(kbn_results *results, int64_t open_ms, int64_t close_ms) {
    kbn_evaluator *evaluator = results->rete->evaluator;
    kbn_stream_result result = {.shape = &evaluator->query->shape, .open_ms = open_ms, .close_ms = close_ms};
    if (evaluator->budget.spent || (result.shape->timing == KBN_STREAM_ON_MATCH && !results->rete->changed))
        return;
    if (reports_changes(evaluator->query)) {
        report_changes(results, result);
    } else {
        kbn_solve(results->rete, &results->rows);
        for (size_t i = 0; i < results->rows.count && !evaluator->budget.spent; i++)
            add_cells(results, &result, kbn_rows_at(&results->rows, i));
        deliver(results, result);
    }
    results->rete->changed = false;
    kbn_evaluator_sweep(evaluator, 0);
}
