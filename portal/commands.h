/* commands.h: the changes that a request can make, each in the name of its account. The route has checked the
 * role, and the engine checks the account's limits. A change is on disk only after kbn_answer_when_stored().
 */
#pragma once

#include "kbn/aggregator/incidents.h"
#include "request.h"

/* These four parse the request's body. The last two append their answer to `request->output`. */
bool kbn_command_ingest_reports(kbn_request *request, int64_t sender_wall_ms, kbn_error *err);
bool kbn_command_ingest_router_status(kbn_request *request, kbn_error *err);
bool kbn_command_ingest_demand(kbn_request *request, kbn_error *err);
bool kbn_command_sync_with_peer(kbn_request *request, kbn_error *err);

bool kbn_command_forget_broker(const kbn_request *request, const char *name, kbn_error *err);
/* Fails as kbn_command_add_override() would, and changes nothing. */
bool kbn_command_check_override(const kbn_request *request, const kbn_override *override, kbn_instant now,
                                kbn_error *err);
bool kbn_command_add_override(const kbn_request *request, const kbn_override *override, kbn_instant now,
                              kbn_error *err);
bool kbn_command_lift_override(const kbn_request *request, kbn_uuid id, kbn_error *err);
bool kbn_command_acknowledge(const kbn_request *request, kbn_uuid incident,
                             kbn_acknowledgement acknowledgement, kbn_error *err);
/* Returns false after adding all that is wrong to `problems`. */
bool kbn_command_save_rule(const kbn_request *request, const kbn_rule_spec *spec, kbn_problems *problems);
bool kbn_command_delete_rule(const kbn_request *request, const char *name, kbn_error *err);

/* Adds "WHO WHAT" to the audit log, which only administrators see. Line ends become blanks. */
void kbn_command_audit(const kbn_request *request, const char *format, ...) KBN_PRINTF(2, 3);
