/* rule_form.h: a rule as the fields of a form, which the API and the rule editor share. */
#pragma once

#include "reader/rules.h"
#include "request.h"

/* The names of the form's fields. The list ends in NULL. */
extern const char *const kbn_rule_fields[];

/* The spec borrows from `fields`, in which line ends have become blanks. */
bool kbn_read_rule(kbn_fields *fields, kbn_rule_spec *spec, kbn_error *err);
/* Joins the problems into one error, and returns false. */
bool kbn_fail_with_problems(const kbn_problems *problems, kbn_error *err);
/* Sets the request's fields to what its reader sees of a running rule. */
bool kbn_fill_in_rule(kbn_request *request, const char *name, kbn_error *err);
/* Backtests the rule in `fields` over their range, by default the last day. It calls back unless it fails. */
bool kbn_start_backtest(const kbn_reader *reader, kbn_fields *fields, kbn_backtest_done *done, void *context,
                        kbn_error *err);
