/* configure.h: brings the network into line with a new mesh file, and removes brokers that are gone.
 * kbn_engine_configure() and kbn_engine_forget() are here too. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Is like kbn_engine_configure(), but runs no rule, so that recovery can restore the alerts first. */
void kbn_engine_swap_config(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now);
/* Removes the brokers that go on under another name, once they no longer report under the old one. */
void kbn_engine_remove_renamed(kbn_engine *engine, kbn_instant now);
