/* stored_rule.h: the JSON in which a rule that was written in the portal is stored. */
#pragma once

#include <jansson.h>

#include "kbn/aggregator/rules.h"

/* Returns a value that the caller owns, or NULL if some text is not UTF-8. */
json_t *kbn_stored_rule_encode(const kbn_rule_spec *spec);
/* Returns a rule that the caller frees. If it no longer compiles, it has a `failure` and does not run. */
KBN_NONNULL kbn_rule *kbn_stored_rule_compile(const kbn_mesh *mesh, const char *name, const char *text);
