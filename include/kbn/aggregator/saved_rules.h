/* saved_rules.h: rules that were written in the portal. They work at once, and are kept in the settings. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Adds a rule, or replaces the saved one of that name. Returns false after adding all that is wrong. A
 * name that the mesh file or a stock rule has is refused. The caller has checked that `who` may. */
bool kbn_engine_save_rule(kbn_engine *engine, const char *who, const kbn_rule_spec *spec, kbn_instant now,
                          kbn_problems *problems);
bool kbn_engine_delete_rule(kbn_engine *engine, const char *who, const char *name, kbn_instant now,
                            kbn_error *err);
