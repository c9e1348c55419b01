#include "solve.h"

#include <string.h>

#include "multiset.h"

typedef KBN_ARRAY(size_t) numbers;

static void assign(kbn_evaluator *evaluator, const kbn_assignments *assignments, kbn_symbol **row) {
    KBN_EACH (each, *assignments)
        if (each->expression)
            row[each->variable] =
                kbn_evaluator_symbol(evaluator, kbn_evaluate(evaluator, each->expression, row, KBN_TIMELESS));
}

static void project(const kbn_stream_query *query, kbn_symbol *const *row, kbn_symbol **columns) {
    KBN_EACH (column, query->columns)
        *columns++ = row[column->variable];
}

bool kbn_solve_is_by_match(const kbn_stream_query *query) {
    return !query->grouped && !query->having.count && !query->order.count && !query->offset &&
           query->limit == UINT64_MAX;
}

void kbn_solve_match(kbn_evaluator *evaluator, const kbn_rete_match *match, kbn_symbol **columns) {
    kbn_symbol *row[KBN_MAX_VARIABLES];
    memcpy(row, match->row, evaluator->query->width * sizeof(void *));
    assign(evaluator, &evaluator->query->columns, row);
    project(evaluator->query, row, columns);
}

static kbn_symbol **add_row(kbn_budget *budget, kbn_rows *rows, kbn_symbol *const *cells) {
    kbn_budget_charge(budget, 1 + rows->width / 8);
    KBN_BUDGET_RESERVE(budget, rows->cells, (rows->count + 1) * rows->width);
    return memcpy(kbn_rows_at(rows, rows->count++), cells, rows->width * sizeof(void *));
}

/* ---- Sorting ---- */

typedef struct {
    const kbn_rows *table;
    const kbn_assignments *keys;
    bool by_value; /* Without this, the sort only brings equal terms together. */
    kbn_budget *budget;
} sorting;

static int order_terms(const sorting *by, const kbn_symbol *a, const kbn_symbol *b) {
    if (a == b)
        return 0;
    if (!a || !b)
        return a ? 1 : -1;
    if (by->by_value)
        return kbn_budget_charge_text(by->budget, KBN_MIN(a->term.length, b->term.length) / 8)
                   ? kbn_symbol_order(a, b)
                   : 0;
    return a->link.hash != b->link.hash ? KBN_ORDER(a->link.hash, b->link.hash)
                                        : KBN_ORDER((uintptr_t)a, (uintptr_t)b);
}

static int order_rows(const sorting *by, size_t a, size_t b) {
    KBN_EACH (key, *by->keys) {
        int order = order_terms(by, kbn_rows_at(by->table, a)[key->variable],
                                kbn_rows_at(by->table, b)[key->variable]);
        if (order)
            return key->descending ? -order : order;
    }
    return 0;
}

static int order_stably(const void *a, const void *b, void *by) {
    size_t first = *(const size_t *)a, second = *(const size_t *)b;
    int order = order_rows(by, first, second);
    return order ? order : KBN_ORDER(first, second);
}

/* Returns the numbers of the rows, in order. */
static numbers sort(sorting by) {
    numbers order = {.count = by.table->count};
    KBN_BUDGET_RESERVE(by.budget, order, order.count);
    for (size_t i = 0; i < order.count; i++)
        order.items[i] = i;
    if (by.keys->count && kbn_budget_charge(by.budget, 4 * order.count))
        qsort_r(order.items, order.count, sizeof *order.items, order_stably, &by);
    return order;
}

/* ---- The stages ---- */

/* Takes a match or a group through HAVING, and gives it its columns and sort keys. */
static void finish_row(kbn_evaluator *evaluator, kbn_rows *table, kbn_symbol *const *cells) {
    const kbn_stream_query *query = evaluator->query;
    kbn_symbol **row = add_row(&evaluator->budget, table, cells);
    assign(evaluator, &query->columns, row);
    KBN_EACH (test, query->having) {
        if (!kbn_evaluate_test(evaluator, *test, row, KBN_TIMELESS)) {
            table->count--;
            return;
        }
    }
    assign(evaluator, &query->order, row);
}

static void add_group(kbn_evaluator *evaluator, kbn_rows *table, const kbn_rows *matches,
                      const size_t *members, size_t count) {
    kbn_symbol *row[KBN_MAX_VARIABLES];
    memset(row, 0, table->width * sizeof(void *));
    KBN_EACH (key, evaluator->query->keys)
        row[key->variable] = kbn_rows_at(matches, members[0])[key->variable];
    KBN_EACH (aggregate, evaluator->query->aggregates)
        row[aggregate->variable] = kbn_aggregate_rows(evaluator, aggregate, matches, members, count);
    finish_row(evaluator, table, row);
}

/* Without GROUP BY there is one group, even of no matches. */
static void add_groups(kbn_evaluator *evaluator, kbn_rows *table, const kbn_rows *matches) {
    sorting by = {
        .table = matches, .keys = &evaluator->query->keys, .by_value = false, .budget = &evaluator->budget};
    numbers order = sort(by);
    if (!by.keys->count && !order.count)
        add_group(evaluator, table, matches, order.items, 0);
    for (size_t start = 0, end = 0; start < order.count && !evaluator->budget.spent; start = end) {
        while (end < order.count && order_rows(&by, order.items[start], order.items[end]) == 0)
            end++;
        add_group(evaluator, table, matches, order.items + start, end - start);
    }
    KBN_BUDGET_FREE(&evaluator->budget, order);
}

static void select_rows(kbn_evaluator *evaluator, const kbn_rows *table, kbn_rows *out) {
    const kbn_stream_query *query = evaluator->query;
    numbers order = sort(
        (sorting){.table = table, .keys = &query->order, .by_value = true, .budget = &evaluator->budget});
    KBN_AUTO(kbn_multiset_free) kbn_multiset seen = {.symbols = &evaluator->symbols, .width = out->width};
    for (size_t i = 0, skipped = 0; i < order.count && out->count < query->limit && !evaluator->budget.spent;
         i++) {
        kbn_symbol *columns[KBN_MAX_VARIABLES];
        project(query, kbn_rows_at(table, order.items[i]), columns);
        if ((!query->distinct || kbn_multiset_find(&seen, columns)->count++ == 0) &&
            skipped++ >= query->offset)
            add_row(&evaluator->budget, out, columns);
    }
    KBN_BUDGET_FREE(&evaluator->budget, order);
}

void kbn_solve(const kbn_rete *rete, kbn_rows *out) {
    kbn_evaluator *evaluator = rete->evaluator;
    const kbn_stream_query *query = evaluator->query;
    kbn_rows matches = {.width = query->width}, table = {.width = query->width};
    for (kbn_bucket_link *link = rete->whole; link && !evaluator->budget.spent; link = link->next) {
        kbn_symbol *const *row = KBN_OWNER(kbn_rete_match, stored, link)->row;
        if (query->grouped)
            assign(evaluator, &query->keys, add_row(&evaluator->budget, &matches, row));
        else
            finish_row(evaluator, &table, row);
    }
    if (query->grouped)
        add_groups(evaluator, &table, &matches);
    out->width = query->columns.count;
    out->count = 0;
    select_rows(evaluator, &table, out);
    KBN_BUDGET_FREE(&evaluator->budget, matches.cells);
    KBN_BUDGET_FREE(&evaluator->budget, table.cells);
}
