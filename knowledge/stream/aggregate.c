/* Computes COUNT, SUM and the other aggregates over one group. */
#include "multiset.h"
#include "solve.h"

typedef struct {
    const kbn_aggregate *aggregate;
    int64_t count;
    kbn_xsd sum;
    kbn_symbol *chosen;
    kbn_buffer text;
    bool spoiled; /* It has met a value that cannot be added or joined. */
} accumulator;

static void add_text(kbn_evaluator *evaluator, accumulator *self, const kbn_symbol *symbol) {
    const kbn_stream_term *separator = &self->aggregate->separator;
    self->spoiled |= !symbol || symbol->term.kind == KBN_RDF_BLANK || self->text.size > KBN_MAX_COMPUTED_TEXT;
    if (!symbol || self->spoiled ||
        !kbn_budget_charge_text(&evaluator->budget, symbol->term.length + separator->length))
        return;
    kbn_buffer_add(&self->text, separator->text, self->count ? separator->length : 0);
    kbn_buffer_add(&self->text, symbol->term.text, symbol->term.length);
}

static void accumulate(kbn_evaluator *evaluator, accumulator *self, kbn_xsd value) {
    kbn_aggregate_kind kind = self->aggregate->kind;
    if (kind == KBN_AGGREGATE_SUM || kind == KBN_AGGREGATE_AVG) {
        self->sum = kbn_xsd_calculate('+', &self->sum, &value);
    } else if (kind == KBN_AGGREGATE_CONCAT) {
        add_text(evaluator, self, kbn_evaluator_symbol(evaluator, value));
    } else if (kind != KBN_AGGREGATE_COUNT) {
        kbn_symbol *symbol = kbn_evaluator_symbol(evaluator, value);
        int better = kind == KBN_AGGREGATE_MIN ? -1 : 1;
        if (symbol && kbn_budget_charge_text(&evaluator->budget, symbol->term.length / 8) &&
            (!self->chosen ||
             (kind != KBN_AGGREGATE_SAMPLE && kbn_symbol_order(symbol, self->chosen) == better)))
            self->chosen = symbol;
    }
    self->count += value.type != KBN_TYPE_ERROR;
}

static kbn_xsd outcome_of(kbn_evaluator *evaluator, const accumulator *self) {
    kbn_xsd count = kbn_xsd_integer(self->count);
    switch (self->aggregate->kind) {
    case KBN_AGGREGATE_COUNT:
        return count;
    case KBN_AGGREGATE_SUM:
        return self->sum;
    case KBN_AGGREGATE_AVG:
        return self->count ? kbn_xsd_calculate('/', &self->sum, &count) : self->sum;
    case KBN_AGGREGATE_CONCAT:
        return self->spoiled
                   ? KBN_XSD_ERROR
                   : kbn_string_make(evaluator, kbn_buffer_text(&self->text), self->text.size, NULL);
    default:
        return self->chosen ? self->chosen->value : KBN_XSD_ERROR;
    }
}

/* This serves COUNT(DISTINCT *), to which the blank nodes of a pattern make no difference. */
static kbn_multiset_row *find_named(const kbn_stream_query *query, kbn_multiset *seen,
                                    kbn_symbol *const *row) {
    kbn_symbol *named[KBN_MAX_VARIABLES];
    for (size_t i = 0; i < query->width; i++)
        named[i] = query->names[i] ? row[i] : NULL;
    return kbn_multiset_find(seen, named);
}

kbn_symbol *kbn_aggregate_rows(kbn_evaluator *evaluator, const kbn_aggregate *aggregate,
                               const kbn_rows *table, const size_t *members, size_t count) {
    const kbn_expression *argument = aggregate->argument;
    accumulator self = {.aggregate = aggregate, .sum = kbn_xsd_integer(0)};
    KBN_AUTO(kbn_multiset_free)
    kbn_multiset seen = {.symbols = &evaluator->symbols, .width = argument ? 1 : table->width};
    for (size_t i = 0; i < count && kbn_budget_charge(&evaluator->budget, 1); i++) {
        kbn_symbol *const *row = kbn_rows_at(table, members[i]);
        kbn_xsd value =
            argument ? kbn_evaluate(evaluator, argument, row, KBN_TIMELESS) : kbn_xsd_boolean(true);
        kbn_symbol *symbol = aggregate->distinct && argument ? kbn_evaluator_symbol(evaluator, value) : NULL;
        if (!aggregate->distinct ||
            (argument ? kbn_multiset_find(&seen, &symbol) : find_named(evaluator->query, &seen, row))
                    ->count++ == 0)
            accumulate(evaluator, &self, value);
    }
    kbn_symbol *outcome = kbn_evaluator_symbol(evaluator, outcome_of(evaluator, &self));
    kbn_buffer_free(&self.text);
    return outcome;
}
