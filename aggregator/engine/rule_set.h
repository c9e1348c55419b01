/* rule_set.h: puts a new set of rules in force. The engine's rules are the configured ones, which come from
 * the mesh file and the stock, followed by those that were saved in the portal. Nothing here runs a rule. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Takes over `configured`, compiles the saved rules anew, and frees all earlier rules. */
void kbn_rule_set_install(kbn_engine *engine, kbn_rules configured, kbn_instant now);
/* Replaces only the saved rules, from the settings. */
void kbn_rule_set_reload_saved(kbn_engine *engine, kbn_instant now);
size_t kbn_rule_set_count_saved(const kbn_engine *engine);
