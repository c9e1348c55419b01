#include "commands.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kbn/aggregator/coordinator.h"
#include "kbn/aggregator/routers.h"
#include "kbn/aggregator/saved_rules.h"
#include "kbn/base/text.h"
#include "state.h"

bool kbn_command_ingest_reports(kbn_request *request, int64_t sender_wall_ms, kbn_error *err) {
    return kbn_aggregator_ingest(request->portal->aggregator, &request->account->grant,
                                 kbn_buffer_text(request->body), request->body->size, sender_wall_ms, err);
}

bool kbn_command_ingest_router_status(kbn_request *request, kbn_error *err) {
    return kbn_engine_ingest_router_status(request->portal->engine, &request->account->grant,
                                           kbn_buffer_text(request->body), request->body->size, kbn_now(),
                                           err);
}

bool kbn_command_ingest_demand(kbn_request *request, kbn_error *err) {
    return kbn_coordinator_ingest_demand(kbn_aggregator_coordinator(request->portal->aggregator),
                                         &request->portal->engine->network, &request->account->grant,
                                         request->body, kbn_now(), &request->output, err);
}

bool kbn_command_sync_with_peer(kbn_request *request, kbn_error *err) {
    return kbn_aggregator_answer_peer(request->portal->aggregator, request->body, &request->output, err);
}

bool kbn_command_forget_broker(const kbn_request *request, const char *name, kbn_error *err) {
    return kbn_engine_forget(request->portal->engine, request->account->name, name, kbn_now(), err);
}

bool kbn_command_check_override(const kbn_request *request, const kbn_override *override, kbn_instant now,
                                kbn_error *err) {
    return kbn_engine_check_override(request->portal->engine, &request->account->grant, override, now, err);
}

bool kbn_command_add_override(const kbn_request *request, const kbn_override *override, kbn_instant now,
                              kbn_error *err) {
    return kbn_engine_override(request->portal->engine, &request->account->grant, override, now, err);
}

bool kbn_command_lift_override(const kbn_request *request, kbn_uuid id, kbn_error *err) {
    return kbn_engine_lift(request->portal->engine, &request->account->grant, request->account->name, id,
                           kbn_now(), err);
}

bool kbn_command_acknowledge(const kbn_request *request, kbn_uuid incident,
                             kbn_acknowledgement acknowledgement, kbn_error *err) {
    return kbn_engine_acknowledge(request->portal->engine, &request->account->grant, request->account->name,
                                  incident, acknowledgement, kbn_now(), err);
}

bool kbn_command_save_rule(const kbn_request *request, const kbn_rule_spec *spec, kbn_problems *problems) {
    return kbn_engine_save_rule(request->portal->engine, request->account->name, spec, kbn_now(), problems);
}

bool kbn_command_delete_rule(const kbn_request *request, const char *name, kbn_error *err) {
    return kbn_engine_delete_rule(request->portal->engine, request->account->name, name, kbn_now(), err);
}

void kbn_command_audit(const kbn_request *request, const char *format, ...) {
    KBN_AUTO_FREE char *what = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&what, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort(); /* Memory has run out. */
    for (char *at = what; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    kbn_text_make_plain(what);
    kbn_engine_audit(request->portal->engine,
                     &(kbn_operator_action){.who = request->account->name, .what = what}, kbn_now());
}
