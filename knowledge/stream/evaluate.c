#include "evaluate.h"

void kbn_evaluator_sweep(kbn_evaluator *evaluator, size_t kept) {
    while (evaluator->made.count > kept)
        kbn_symbol_release(&evaluator->symbols, evaluator->made.items[--evaluator->made.count]);
}

kbn_xsd kbn_evaluator_make(kbn_evaluator *evaluator, kbn_stream_term term) {
    if (term.length > KBN_MAX_COMPUTED_TEXT || evaluator->budget.spent)
        return KBN_XSD_ERROR;
    kbn_symbol *symbol = kbn_symbols_intern(&evaluator->symbols, &term);
    KBN_BUDGET_APPEND(&evaluator->budget, evaluator->made, symbol);
    return symbol->value;
}

kbn_symbol *kbn_evaluator_symbol(kbn_evaluator *evaluator, kbn_xsd value) {
    if (value.symbol || value.type == KBN_TYPE_ERROR)
        return value.symbol;
    enum { STEPS_TO_PRINT = 48 };
    kbn_budget_charge(&evaluator->budget, STEPS_TO_PRINT);
    kbn_xsd_text number = kbn_xsd_format(&value);
    return kbn_evaluator_make(evaluator, kbn_stream_literal(number.text, kbn_xsd_datatype(value.type)))
        .symbol;
}

typedef struct {
    kbn_evaluator *evaluator;
    kbn_symbol *const *row;
    kbn_span span;
} scope;

/* NOLINTBEGIN(misc-no-recursion): the parser bounds an expression's height. */

static kbn_xsd value_of(const scope *in, const kbn_expression *expression);

static kbn_xsd truth_of(const scope *in, const kbn_expression *expression) {
    kbn_xsd value = value_of(in, expression);
    return kbn_xsd_truth(&value);
}

/* Any function may read all of its arguments' text. */
static kbn_xsd operand_of(const scope *in, const kbn_expression *expression) {
    kbn_xsd value = value_of(in, expression);
    if (value.type >= KBN_TYPE_STRING)
        kbn_budget_charge_text(&in->evaluator->budget, value.symbol->term.length);
    return value;
}

static kbn_xsd apply(const scope *in, const kbn_expression *expression) {
    kbn_xsd arguments[KBN_MAX_ARGUMENTS];
    kbn_application call = {.evaluator = in->evaluator,
                            .variant = expression->function->variant,
                            .arguments = arguments,
                            .count = 0};
    for (const kbn_expression *argument = expression->arguments; argument; argument = argument->next)
        if ((arguments[call.count++] = operand_of(in, argument)).type == KBN_TYPE_ERROR)
            return KBN_XSD_ERROR;
    return expression->function->apply(&call);
}

/* An error counts only if no other operand decides. With `subject`, each operand is compared with it. */
static kbn_xsd seek(const scope *in, const kbn_expression *operand, bool deciding, const kbn_xsd *subject) {
    kbn_xsd otherwise = kbn_xsd_boolean(!deciding);
    for (; operand; operand = operand->next) {
        kbn_xsd value = operand_of(in, operand);
        kbn_xsd truth = subject ? kbn_xsd_equal(subject, &value) : kbn_xsd_truth(&value);
        if (truth.type == KBN_TYPE_ERROR)
            otherwise = truth;
        else if ((truth.exact != 0) == deciding)
            return truth;
    }
    return otherwise;
}

static kbn_xsd value_of(const scope *in, const kbn_expression *expression) {
    const kbn_expression *first = expression->arguments;
    kbn_xsd value = KBN_XSD_ERROR;
    if (!kbn_budget_charge(&in->evaluator->budget, 1))
        return value;
    switch (expression->kind) {
    case KBN_EXPRESSION_VARIABLE:
        return in->row[expression->index] ? in->row[expression->index]->value : value;
    case KBN_EXPRESSION_CONSTANT:
        return in->evaluator->constants[expression->index]->value;
    case KBN_EXPRESSION_CALL:
        return apply(in, expression);
    case KBN_EXPRESSION_OR:
    case KBN_EXPRESSION_AND:
        return seek(in, first, expression->kind == KBN_EXPRESSION_OR, NULL);
    case KBN_EXPRESSION_IN:
        value = value_of(in, first);
        return seek(in, first->next, true, &value);
    case KBN_EXPRESSION_IF:
        value = truth_of(in, first);
        return value.type == KBN_TYPE_ERROR ? value
                                            : value_of(in, value.exact ? first->next : first->next->next);
    case KBN_EXPRESSION_COALESCE:
        for (; first && value.type == KBN_TYPE_ERROR; first = first->next)
            value = value_of(in, first);
        return value;
    case KBN_EXPRESSION_BOUND:
        return kbn_xsd_boolean(in->row[first->index]);
    case KBN_EXPRESSION_START:
    case KBN_EXPRESSION_END:
        if (in->span.start_ms > in->span.end_ms)
            return value;
        return kbn_xsd_integer(expression->kind == KBN_EXPRESSION_START ? in->span.start_ms
                                                                        : in->span.end_ms);
    }
    return value;
}

/* NOLINTEND(misc-no-recursion) */

kbn_xsd kbn_evaluate(kbn_evaluator *evaluator, const kbn_expression *expression, kbn_symbol *const *row,
                     kbn_span span) {
    return value_of(&(scope){.evaluator = evaluator, .row = row, .span = span}, expression);
}

bool kbn_evaluate_test(kbn_evaluator *evaluator, const kbn_expression *expression, kbn_symbol *const *row,
                       kbn_span span) {
    size_t kept = evaluator->made.count;
    bool passes = truth_of(&(scope){.evaluator = evaluator, .row = row, .span = span}, expression).exact != 0;
    kbn_evaluator_sweep(evaluator, kept);
    return passes;
}
