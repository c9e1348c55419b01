/* override_commands.h: starts and ends overrides, and writes each start and end to the audit log.
 * kbn_engine_override() and kbn_engine_lift() are here too. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Ends the overrides whose time is up, and asks for a tick when the next one ends. */
void kbn_overrides_expire(kbn_engine *engine, kbn_instant now);
/* Audits a peer's change of an override's setting from `before` to `after`. Either may be NULL. */
void kbn_overrides_audit_peer_change(kbn_engine *engine, const char *before, const char *after,
                                     kbn_instant now);
