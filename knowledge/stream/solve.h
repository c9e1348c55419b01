/* solve.h: from whole matches to rows: groups, aggregates, columns, order and limits.
 * The terms that it gives last until the evaluator is swept, and no longer than the matches. */
#pragma once

#include "rete.h"

/* Rows of `width` terms, one after another. */
typedef struct {
    KBN_ARRAY(kbn_symbol *) cells;
    size_t width, count;
} kbn_rows;

static inline kbn_symbol **kbn_rows_at(const kbn_rows *rows, size_t index) {
    return rows->cells.items + index * rows->width;
}

/* Returns whether each match gives one row, whatever the others are. DISTINCT is left to the caller then. */
bool kbn_solve_is_by_match(const kbn_stream_query *query);
void kbn_solve_match(kbn_evaluator *evaluator, const kbn_rete_match *match, kbn_symbol **columns);

/* Replaces `out` with the rows of all matches. */
void kbn_solve(const kbn_rete *rete, kbn_rows *out);

/* ---- aggregate.c ---- */

/* Computes an aggregate over the rows of `table` whose numbers are in `members`. */
kbn_symbol *kbn_aggregate_rows(kbn_evaluator *evaluator, const kbn_aggregate *aggregate,
                               const kbn_rows *table, const size_t *members, size_t count);
