/* rule_views.h: rules as forms send them and as readers see them. */
#pragma once

#include "request.h"

/* Reads name, when, clear, for, severity, action and summary. The spec borrows from `fields`, in which
 * line ends have become blanks. */
bool kbn_read_rule(kbn_fields *fields, kbn_rule_spec *spec, kbn_error *err);
bool kbn_fail_with_problems(const kbn_problems *problems, kbn_error *err);

/* A reader who is limited to some brokers sees the stock rules, and the names of those with alerts there. */
bool kbn_sees_rule(const kbn_request *request, const kbn_rule *rule);
/* Its expressions could name any broker. */
bool kbn_sees_rule_text(const kbn_grant *grant, const kbn_rule *rule);
void kbn_describe_rule(const kbn_request *request, const kbn_rule *rule, xmlNode *element);

extern const char *const kbn_rule_origin_names[];

/* As the mesh file has it: "penalize 100ms". */
typedef struct {
    char text[48];
} kbn_action_text;
kbn_action_text kbn_action_format(kbn_action action);
