/* symptom.h: what an alert says about the network, whichever rule raised it. */
#pragma once

#include "kbn/aggregator/incidents.h"

/* The stock patterns that only sum other alerts up. */
#define KBN_FAILING_SITE "failing-site"
#define KBN_SHARED_CAUSE "shared-cause"

bool kbn_rule_is_echo(const kbn_rule *rule);
/* `rule` and `link` may be NULL if they are gone. */
kbn_symptom kbn_symptom_of(const kbn_alert_facts *alert, const kbn_rule *rule, const kbn_link *link);
