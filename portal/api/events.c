/* The event stream. A reader is only a position in the engine's log, so a slow one holds no memory. */
#include <string.h>

#include "api.h"
#include "identity.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "routes.h"

enum { BATCH_BYTES = 16 << 10 };

typedef struct kbn_stream {
    LIST_ENTRY(kbn_stream) siblings;
    kbn_request *request;
    const char *broker; /* or NULL for all */
    bool with_actions, with_firing, needs_firing;
    bool fails_over; /* the reader has another aggregator to go to */
    uint64_t told;   /* the number of the last event that was sent or skipped */
    bool needs_position, needs_reset, needs_heartbeat, revoked;
} kbn_stream;

static void write_member(const char *before, const char *text, kbn_buffer *out) {
    kbn_buffer_add_text(out, before);
    kbn_buffer_add_json(out, text);
}

static void write_reroute(const kbn_request *request, const kbn_event *event, kbn_buffer *out) {
    kbn_reroute reroute = event->reroute;
    write_member("{\"version\":", kbn_version_of(request->portal, reroute.version).text, out);
    write_member(",\"time\":", kbn_time_format(event->wall_ms).text, out);
    write_member(",\"from\":", reroute.from, out);
    write_member(",\"reason\":", kbn_reroute_reason_for(request->grant, &reroute), out);
    if (reroute.omitted)
        kbn_buffer_printf(out, ",\"omitted\":%zu", reroute.omitted);
    kbn_buffer_add_text(out, ",\"changes\":[");
    kbn_next_hop_change change;
    for (bool first = true; kbn_reroute_next_change(&reroute, &change); first = false) {
        write_member(first ? "{\"to\":" : ",{\"to\":", change.to, out);
        write_member(",\"old_next\":", change.old_next, out);
        write_member(",\"next\":", change.next, out);
        if (change.link_name)
            write_member(",\"link_name\":", change.link_name, out);
        kbn_buffer_printf(out, ",\"cost\":%s}", change.next ? kbn_milli_format(change.cost).text : "null");
    }
    kbn_buffer_add_text(out, "]}\n");
}

static void write_data(const kbn_request *request, const kbn_event *event, kbn_buffer *out) {
    if (event->kind == KBN_EVENT_REROUTE) {
        write_reroute(request, event, out);
        return;
    }
    KBN_AUTO_DOCUMENT *data = kbn_document_new("data");
    if (event->kind == KBN_EVENT_ALERT) {
        kbn_describe_alert(request, &event->alert, data);
    } else {
        kbn_set_text(data, "who", event->action.who);
        kbn_set_text(data, "what", event->action.what);
        kbn_set_text(data, "broker", event->action.broker);
    }
    kbn_set_time(data, "time", event->wall_ms);
    kbn_document_write_json(data, out);
}

static bool wants(const kbn_stream *stream, const kbn_event *event) {
    return (stream->with_actions || event->kind != KBN_EVENT_ACTION) &&
           (!stream->broker || kbn_text_equal(stream->broker, kbn_event_broker(event))) &&
           kbn_sees_event(stream->request->grant, event);
}

/* Skips what is not for this reader. False if nothing is left. */
static bool peek(kbn_stream *stream, kbn_event *event) {
    const kbn_event_log *log = &stream->request->engine->events;
    if (stream->told < log->forgotten) {
        stream->needs_reset = true;
        stream->told = log->stored;
    }
    for (; !stream->needs_reset && stream->told < log->stored; stream->told++)
        if (kbn_event_log_get(log, stream->told + 1, event) && wants(stream, event))
            return true;
    return false;
}

static void check_rights(kbn_stream *stream, bool always) {
    kbn_request *request = stream->request;
    if (!stream->revoked && (always || request->identified_at != request->engine->settings.revision))
        stream->revoked = !kbn_identify(request, NULL) ||
                          !kbn_audience_includes(request->route->audience, request->grant->role);
}

static void write_start(const kbn_stream *stream, const char *kind, kbn_buffer *out) {
    kbn_buffer_printf(
        out, "id: %s\nevent: %s\ndata: ", kbn_version_of(stream->request->portal, stream->told).text, kind);
}

/* It is in the stream, so that no event can overtake it. */
static void write_firing(const kbn_stream *stream, kbn_buffer *out) {
    const kbn_request *request = stream->request;
    KBN_AUTO_DOCUMENT *data = kbn_document_new("data");
    kbn_element_lists(data, "alert");
    KBN_TABLE_EACH (const kbn_alert, alert, request->engine->alerts) {
        kbn_event event = {.kind = KBN_EVENT_ALERT, .alert = alert->facts};
        if (alert->facts.state == KBN_FIRING && wants(stream, &event))
            kbn_describe_alert(request, &alert->facts, kbn_element_add(data, "alert"));
    }
    write_start(stream, "firing", out);
    kbn_document_write_json(data, out);
    kbn_buffer_add_char(out, '\n');
}

static bool fill(void *context, kbn_buffer *out) {
    const kbn_request *request = context;
    kbn_stream *stream = request->state;
    check_rights(stream, false);
    /* Without a store no report is taken, and the reader is better off elsewhere. */
    if (stream->revoked ||
        (stream->fails_over && !kbn_aggregator_can_store(request->portal->aggregator, NULL)))
        return false;
    /* The position lets a reader that has seen no event yet resume without a gap. */
    if (stream->needs_position && !stream->needs_reset)
        kbn_buffer_printf(out, ": alive\nid: %s\n\n", kbn_version_of(request->portal, stream->told).text);
    else if (stream->needs_heartbeat)
        kbn_buffer_add_text(out, ": alive\n\n");
    kbn_event event;
    while (out->size < BATCH_BYTES && peek(stream, &event)) {
        stream->told++;
        write_start(stream, kbn_event_kind_names[event.kind], out);
        write_data(request, &event, out);
        kbn_buffer_add_char(out, '\n');
    }
    if (stream->needs_reset) {
        write_start(stream, "reset", out);
        kbn_buffer_add_text(out, "{}\n\n");
        stream->needs_firing = stream->with_firing;
    }
    if (stream->needs_firing && stream->told == request->engine->events.stored) {
        write_firing(stream, out);
        stream->needs_firing = false;
    }
    stream->needs_position = stream->needs_heartbeat = stream->needs_reset = false;
    return true;
}

static void on_events(void *context) {
    kbn_portal *portal = context;
    kbn_stream *stream;
    LIST_FOREACH (stream, &portal->streams, siblings) {
        kbn_event event;
        check_rights(stream, false);
        if (stream->revoked || peek(stream, &event) || stream->needs_reset)
            kbn_exchange_wake(stream->request->exchange);
    }
}

/* Only a write shows that a sleeping stream's reader has left. Sessions also end without any change. */
static void on_heartbeat(uv_timer_t *timer) {
    kbn_portal *portal = timer->data;
    kbn_stream *stream;
    LIST_FOREACH (stream, &portal->streams, siblings) {
        check_rights(stream, stream->request->proof != KBN_BY_TOKEN);
        stream->needs_heartbeat = true;
        kbn_exchange_wake(stream->request->exchange);
    }
}

static void on_quick_heartbeat(uv_timer_t *timer) {
    kbn_portal *portal = timer->data;
    kbn_stream *stream;
    LIST_FOREACH (stream, &portal->streams, siblings) {
        if (stream->fails_over) {
            stream->needs_heartbeat = true;
            kbn_exchange_wake(stream->request->exchange);
        }
    }
}

static void resume_after(kbn_stream *stream, const char *id) {
    const char *dash = strrchr(id, '-');
    uint64_t number = dash ? strtoull(dash + 1, NULL, 10) : 0;
    if (number <= stream->told && strcmp(id, kbn_version_of(stream->request->portal, number).text) == 0)
        stream->told = number;
    else
        stream->needs_reset = true;
}

static void release(void *state) {
    kbn_stream *stream = state;
    LIST_REMOVE(stream, siblings);
    stream->request->portal->stream_count--;
}

static bool open_stream(kbn_request *request, kbn_error *err) {
    kbn_portal *portal = request->portal;
    bool with_actions = false, with_firing = false, fails_over = false;
    if (!kbn_fields_get_switch(&request->fields, "actions", &with_actions, err) ||
        !kbn_fields_get_switch(&request->fields, "firing", &with_firing, err) ||
        !kbn_fields_get_switch(&request->fields, "failover", &fails_over, err) ||
        (fails_over && !kbn_aggregator_can_store(portal->aggregator, err)))
        return false;
    if (portal->stream_count == KBN_MAX_STREAMS)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the limit of %d event streams is reached",
                           KBN_MAX_STREAMS);
    kbn_stream *stream = kbn_request_keep(request, sizeof *stream, release);
    *stream = (kbn_stream){.request = request,
                           .broker = kbn_fields_get(&request->fields, "broker"),
                           .with_actions = with_actions,
                           .with_firing = with_firing,
                           .needs_firing = with_firing,
                           .fails_over = fails_over,
                           .told = request->engine->events.stored,
                           .needs_position = true,
                           .needs_heartbeat = true};
    LIST_INSERT_HEAD(&portal->streams, stream, siblings);
    portal->stream_count++;
    if (fails_over && !uv_is_active((uv_handle_t *)portal->quick_heartbeat))
        uv_timer_start(portal->quick_heartbeat, on_quick_heartbeat, KBN_QUICK_HEARTBEAT_MS,
                       KBN_QUICK_HEARTBEAT_MS);
    const char *last = kbn_exchange_header(request->exchange, "Last-Event-ID");
    if (last && *last)
        resume_after(stream, last);
    kbn_exchange_stream(request->exchange, fill);
    kbn_exchange_add_header(request->exchange, "Content-Type", "text/event-stream");
    kbn_exchange_add_header(request->exchange, "Cache-Control", "no-store");
    kbn_exchange_add_header(request->exchange, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    return true;
}

static void on_stored(void *request, const kbn_error *err) {
    (void)err; /* events go on when the store does */
    kbn_request_run(request, open_stream);
}

/* A stream starts after the last stored event, so it waits for those that have already happened. */
bool kbn_get_events(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_aggregator_when_stored(request->portal->aggregator, on_stored, request);
    return true;
}

void kbn_streams_start(kbn_portal *portal) {
    portal->heartbeat = kbn_timer_new(portal->loop, portal);
    portal->quick_heartbeat = kbn_timer_new(portal->loop, portal);
    uv_timer_start(portal->heartbeat, on_heartbeat, KBN_HEARTBEAT_MS, KBN_HEARTBEAT_MS);
    kbn_aggregator_on_events(portal->aggregator, on_events, portal);
}

void kbn_streams_stop(kbn_portal *portal) {
    on_heartbeat(portal->heartbeat);
    kbn_handle_free(portal->heartbeat);
    kbn_handle_free(portal->quick_heartbeat);
}
