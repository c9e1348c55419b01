#include "wiring.h"

#include <string.h>

#include <inttypes.h>

#include "kbn/base/log.h"

void kbn_router_parts_set_time(kbn_router_parts *parts) {
    parts->context.now = parts->host.now(parts->host.context);
}

/* Every event starts with this. */
static kbn_router_parts *enter(void *context) {
    kbn_router_parts *parts = context;
    kbn_router_parts_set_time(parts);
    parts->had_event = true;
    return parts;
}

/* ---- From the broker adapter ---- */

static void on_up(void *context, kbn_broker_caps caps, bool session_lost, uint64_t marker) {
    kbn_router_parts *parts = enter(context);
    kbn_core_on_broker_up(parts->core, caps, session_lost, marker);
    parts->host.status_changed(parts->host.context);
}

static void on_down(void *context) {
    kbn_router_parts *parts = enter(context);
    kbn_core_on_broker_down(parts->core);
    parts->host.status_changed(parts->host.context);
}

static void on_subscribed(void *context, const kbn_strings *filters, bool is_current) {
    kbn_core_on_subscribed(enter(context)->core, filters, is_current);
}

static void on_message(void *context, const kbn_message *message, kbn_broker_arrival arrival) {
    kbn_router_parts *parts = enter(context);
    parts->gathering.messages++;
    kbn_core_on_message(parts->core, message, arrival);
}

static void on_released(void *context, uint32_t handle, kbn_ack_token token) {
    kbn_core_on_released(enter(context)->core, handle, token);
}

static void on_flooded(void *context) {
    /* It only sets a time, so it needs no further turn. */
    kbn_core_on_flooded(((kbn_router_parts *)context)->core);
}

static void on_retained_unsure(void *context, const kbn_message *message, bool is_live) {
    kbn_core_on_retained_unsure(enter(context)->core, message, is_live);
}

static void on_set_aside(void *context, const kbn_message *message, const char *reason) {
    kbn_router_parts *parts = enter(context);
    kbn_router_report(&parts->context, KBN_ROUTER_REFUSED, 1, "a message from %s on %.80s was set aside: %s",
                      parts->site, message->topic, reason);
    parts->host.dead_letter(parts->host.context,
                            &(kbn_refusal){.message = message, .origin = parts->site, .reason = reason});
}

static void on_missed(void *context, const char *cause) {
    kbn_router_report(&enter(context)->context, KBN_ROUTER_MISSED, 1, "%s", cause);
}

static void on_delivered(void *context, kbn_delivery_id id, kbn_delivery_result result, const char *reason) {
    kbn_core_on_delivered(enter(context)->core, id, result, reason);
}

static void on_committed(void *context, uint32_t handle) {
    kbn_core_on_committed(enter(context)->core, handle);
}

static void on_scanned(void *context, const kbn_message *value) {
    kbn_core_on_scanned(enter(context)->core, value);
}

static void on_scan_done(void *context, kbn_scan_result result) {
    kbn_core_on_scan_done(enter(context)->core, result);
}

static void on_marker_set(void *context, uint64_t marker) {
    kbn_core_on_marker_set(enter(context)->core, marker);
}

static void on_inbox(void *context, const char *topic, kbn_cursor frame) {
    kbn_router_parts *parts = enter(context);
    kbn_inbox_name sender = kbn_inbox_sender(topic);
    /* Such a neighbour proves itself by its certificate, and nothing says that an ACL guards its inbox. */
    if (!kbn_mesh_is_direct_only(kbn_mesh_find_broker(parts->context.mesh, sender.text, NULL), parts->site))
        kbn_core_on_frame(parts->core, sender.text, frame);
    else if (kbn_cursor_more(&frame))
        kbn_router_report(
            &parts->context, KBN_ROUTER_DENIED, 1,
            "a frame in the name of %s has come through the broker, and this site's mesh file has only "
            "direct links from there; give both sites the same file, or find who writes to kbn/in/",
            sender.text);
}

/* A request is a word of letters, digits and dashes, a blank, and a site. Anything else is ignored. */
static void on_trace_requested(void *context, kbn_cursor request) {
    size_t size = kbn_cursor_left(request);
    if (!size || size > KBN_MAX_TRACE_WORD + 1 + KBN_MAX_NAME)
        return;
    KBN_AUTO_FREE char *word = kbn_strndup((const char *)request.at, size);
    size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (!length || length > KBN_MAX_TRACE_WORD || word[length] != ' ')
        return;
    word[length] = '\0';
    kbn_core_trace(enter(context)->core, word, word + length + 1);
}

static void on_bridges(void *context, const kbn_strings *names) {
    kbn_core_on_bridges(enter(context)->core, names);
}

static void on_requests_replaying(void *context) {
    kbn_semantic_on_requests_replaying(enter(context)->semantic);
}

static bool on_request(void *context, const char *name, const kbn_message *request) {
    return kbn_semantic_on_request(enter(context)->semantic, name, request);
}

static void on_requests_idle(void *context, size_t limit, kbn_strings *missing) {
    kbn_semantic_on_requests_idle(enter(context)->semantic, limit, missing);
}

static void on_error(void *context, const char *text) {
    kbn_router_report(&enter(context)->context, KBN_ROUTER_FAILURES, 1, "%s", text);
}

/* ---- From the transports ---- */

static void on_connection_changed(void *context, const kbn_link_key *link) {
    kbn_core_on_connection_changed(enter(context)->core, link);
}

static void on_frame(void *context, const char *neighbour, kbn_cursor frame) {
    kbn_core_on_frame(enter(context)->core, neighbour, frame);
}

/* ---- From the core ---- */

static kbn_link_transport new_transport(void *context) {
    kbn_router_parts *parts = context;
    kbn_link_events events = {
        .connection_changed = on_connection_changed, .frame = on_frame, .context = parts};
    return parts->host.new_transport(parts->host.context, parts->broker, events);
}

static void on_link_changed(void *context, const kbn_link_key *link, bool up) {
    const kbn_pipeline_host *host = &((kbn_router_parts *)context)->host;
    if (up)
        kbn_log_info("%s is up", kbn_link_describe(link).text);
    else
        kbn_log_warning("%s is down", kbn_link_describe(link).text);
    host->status_changed(host->context);
}

static void on_link_filled(void *context, const kbn_link_key *link, int64_t capacity_kbps) {
    const kbn_pipeline_host *host = &((kbn_router_parts *)context)->host;
    if (capacity_kbps)
        kbn_log_info("%s is saturated, at %" PRId64 " kbit/s", kbn_link_describe(link).text, capacity_kbps);
    else
        kbn_log_info("%s has room again", kbn_link_describe(link).text);
    host->status_changed(host->context);
}

static void on_rerouted(void *context, const kbn_site_reroute *changes, size_t count, bool by_map) {
    const kbn_pipeline_host *host = &((kbn_router_parts *)context)->host;
    host->rerouted(host->context, changes, count, by_map);
}

static void on_dead_letter(void *context, const kbn_refusal *refusal) {
    const kbn_pipeline_host *host = &((kbn_router_parts *)context)->host;
    host->dead_letter(host->context, refusal);
}

static void on_traced(void *context, const char *word, const kbn_trace *trace, const char *refusal) {
    kbn_router_parts *parts = context;
    KBN_AUTO_DOCUMENT *answer = kbn_document_new("trace");
    kbn_set_text(answer, "word", word);
    kbn_set_text(answer, "refusal", refusal);
    if (trace)
        kbn_trace_describe(trace, answer);
    KBN_AUTO_BUFFER xml = {0};
    kbn_document_write_xml(answer, &xml);
    parts->broker.ops->answer_trace(parts->broker.self, kbn_cursor_of(&xml));
    if (trace)
        parts->host.status_changed(parts->host.context);
}

void kbn_router_parts_init(kbn_router_parts *parts, const kbn_pipeline_options *options) {
    *parts = (kbn_router_parts){
        .host = options->host,
        .site = kbn_strdup(options->site),
        .context = {.mesh = options->mesh, .boot = options->boot, .random = {.state = options->seed}}};
    kbn_router_parts_set_time(parts);
    kbn_broker_events events = {.up = on_up,
                                .down = on_down,
                                .subscribed = on_subscribed,
                                .message = on_message,
                                .released = on_released,
                                .set_aside = on_set_aside,
                                .missed = on_missed,
                                .flooded = on_flooded,
                                .retained_unsure = on_retained_unsure,
                                .delivered = on_delivered,
                                .committed = on_committed,
                                .scanned = on_scanned,
                                .scan_done = on_scan_done,
                                .marker_set = on_marker_set,
                                .inbox = on_inbox,
                                .trace_requested = on_trace_requested,
                                .bridges = on_bridges,
                                .requests_replaying = on_requests_replaying,
                                .request = on_request,
                                .requests_idle = on_requests_idle,
                                .error = on_error,
                                .context = parts};
    parts->broker = parts->host.new_broker(parts->host.context, events);
    kbn_core_hooks hooks = {.new_transport = new_transport,
                            .link_changed = on_link_changed,
                            .link_filled = on_link_filled,
                            .rerouted = on_rerouted,
                            .dead_letter = on_dead_letter,
                            .traced = on_traced,
                            .context = parts};
    parts->core = kbn_core_new(&(kbn_core_options){.context = &parts->context,
                                                   .site = options->site,
                                                   .log = options->log,
                                                   .journal = options->journal,
                                                   .broker = parts->broker,
                                                   .hooks = hooks});
    parts->semantic = kbn_semantic_new(&parts->context, parts->core, parts->broker);
}

void kbn_router_parts_free(kbn_router_parts *parts, bool orderly) {
    kbn_semantic_free(parts->semantic);
    kbn_core_free(parts->core);
    parts->broker.ops->close(parts->broker.self, orderly);
    free(parts->site);
}
