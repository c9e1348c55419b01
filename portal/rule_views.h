/* rule_views.h: rules as forms send them and as readers see them. */
#pragma once

#include "kbn/aggregator/backtest.h"
#include "request.h"

extern const char *const kbn_rule_fields[]; /* It ends in NULL. */

/* The spec borrows from `fields`, in which line ends have become blanks. */
bool kbn_read_rule(kbn_fields *fields, kbn_rule_spec *spec, kbn_error *err);
bool kbn_fail_with_problems(const kbn_problems *problems, kbn_error *err);
/* Sets the request's fields to what its reader sees of a running rule. */
bool kbn_fill_in_rule(kbn_request *request, const char *name, kbn_error *err);
/* Of the rule and the range in `fields`; by default the last day. It calls back unless it fails. */
bool kbn_start_backtest(const kbn_request *request, kbn_fields *fields, kbn_backtest_done *done,
                        void *context, kbn_error *err);

/* A reader who is limited to some brokers sees the stock rules, and the names of those with alerts there. */
bool kbn_sees_rule(const kbn_request *request, const kbn_rule *rule);
/* Or NULL. A hidden rule fails as one that does not exist. */
const kbn_rule *kbn_find_visible_rule(const kbn_request *request, const char *name, kbn_error *err);
/* Its expressions could name any broker. */
bool kbn_sees_rule_text(const kbn_grant *grant, const kbn_rule *rule);
void kbn_describe_rule(const kbn_request *request, const kbn_rule *rule, xmlNode *element);

extern const char *const kbn_rule_origin_names[];
