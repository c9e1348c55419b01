/* engine.h: the top of the engine: creating it, freeing it, and its timers.
 *
 * The modules of this folder call only those that come later in this list:
 *
 *   recovery, checkpoint            a restart
 *   engine, sharing, saved_rules    timers, peers, and the portal's rules
 *   incident_review, incident_grouping, acknowledgements, incident_list
 *   configure, override_commands    a new mesh file; silences, drains and pins
 *   setting_effects, routers, ingest, capacity, plan, reroute_reason, triples
 *   rule_set, inventory, link_paths
 *   native_rules, snapshot, pattern_runner    the three ways in which a rule runs
 *   alerts
 *   steering, emit, settings, local_state
 *   change_log, event_log, setting_table, overrides, rule_index, target
 *   network, runs, schedule, journal_buffer
 *
 * A lower module that needs work from a higher one asks for it in the schedule. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Returns an engine without a mesh or rules, into which recovery can replay the store. */
KBN_NONNULL kbn_engine *kbn_engine_new_unconfigured(void);
