/* The event stream. A stream is only a position in the engine's log, so a slow client holds no memory. Each
 * event is written once for each stream, so reroutes are written as text, without a tree. */
#include "events.h"

#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>

#include "api.h"
#include "auth/identity.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "reader/events.h"
#include "reader/status.h"

enum { MAX_STREAMS = 12000, BATCH_BYTES = 16 << 10, HEARTBEAT_MS = 5000, QUICK_HEARTBEAT_MS = 400 };
enum { THRIFTY_HEARTBEAT_MS = 60000 };

typedef struct event_stream {
    LIST_ENTRY(event_stream) siblings;
    kbn_request *request;
    kbn_event_filter filter;
    bool with_firing, needs_firing;
    bool fails_over;   /* The client has another aggregator to go to. */
    bool thrifty;      /* The client pays for each byte. */
    int64_t quiet_ms;  /* A thrifty stream has had no heartbeat for this long. */
    uint64_t position; /* The number of the last event that was sent or skipped. */
    bool needs_position, needs_reset, needs_heartbeat, revoked;
} event_stream;

struct kbn_event_streams {
    LIST_HEAD(, event_stream) open;
    size_t count;
    uint32_t run; /* It is new with each start. */
    uv_timer_t *heartbeat, *quick_heartbeat;
};

static void write_member(const char *before, const char *text, kbn_buffer *out) {
    kbn_buffer_add_text(out, before);
    kbn_buffer_add_json(out, text);
}

static void write_reroute(const kbn_request *request, const kbn_event *event, kbn_buffer *out) {
    kbn_reroute reroute = event->reroute;
    write_member("{\"version\":", kbn_reader_format_version(&request->reader, reroute.version).text, out);
    write_member(",\"time\":", kbn_time_format(event->wall_ms).text, out);
    write_member(",\"from\":", reroute.from, out);
    write_member(",\"reason\":", reroute.reason, out);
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
        kbn_describe_alert(&request->reader, &event->alert, data);
    } else if (event->kind == KBN_EVENT_PATH) {
        kbn_describe_path_change(&event->path, data);
    } else {
        kbn_set_text(data, "who", event->action.who);
        kbn_set_text(data, "what", event->action.what);
        kbn_set_text(data, "broker", event->action.broker);
    }
    kbn_set_time(data, "time", event->wall_ms);
    kbn_document_write_json(data, out);
}

/* Skips the events that are not for this stream. It returns false if none is left. */
static bool peek(event_stream *stream, kbn_event *event) {
    const kbn_reader *reader = &stream->request->reader;
    kbn_event_numbers numbers = kbn_reader_event_numbers(reader);
    if (stream->position < numbers.forgotten) {
        stream->needs_reset = true;
        stream->position = numbers.released;
    }
    return !stream->needs_reset && kbn_reader_peek_event(reader, &stream->filter, &stream->position, event);
}

static void check_rights(event_stream *stream, bool always) {
    kbn_request *request = stream->request;
    if (!stream->revoked && (always || kbn_account_may_have_changed(request)))
        stream->revoked = !kbn_identify(request, NULL) ||
                          !kbn_audience_includes(request->route->audience, request->account->grant.role);
}

/* An event that is not on disk may lose its number to another at a restart, so its id holds for this run
 * only.
 */
static char *format_id(const event_stream *stream, uint64_t number, bool is_stored) {
    kbn_version_text plain = kbn_reader_format_version(&stream->request->reader, number);
    if (is_stored)
        return kbn_strdup(plain.text);
    return kbn_format("%08" PRIx32 ".%s", kbn_request_event_streams(stream->request)->run, plain.text);
}

static char *present_id(const event_stream *stream) {
    return format_id(stream, stream->position,
                     stream->position <= kbn_reader_event_numbers(&stream->request->reader).stored);
}

static void write_start(const event_stream *stream, const char *kind, kbn_buffer *out) {
    KBN_AUTO_FREE char *id = present_id(stream);
    kbn_buffer_printf(out, "id: %s\nevent: %s\ndata: ", id, kind);
}

/* The list of firing alerts is sent in the stream, so that no event can overtake it. */
static void write_firing(const event_stream *stream, kbn_buffer *out) {
    const kbn_request *request = stream->request;
    KBN_AUTO_DOCUMENT *data = kbn_document_new("data");
    kbn_element_lists(data, "alert");
    const char *broker = stream->filter.broker;
    KBN_EACH_ALERT (alert, &request->reader) {
        kbn_alert_facts facts = kbn_reader_alert_facts(&request->reader, alert);
        if (facts.state == KBN_FIRING && (!broker || kbn_text_equal(broker, facts.subject.from)))
            kbn_describe_alert(&request->reader, &facts, kbn_element_add(data, "alert"));
    }
    write_start(stream, "firing", out);
    kbn_document_write_json(data, out);
    kbn_buffer_add_char(out, '\n');
}

static bool fill(void *context, kbn_buffer *out) {
    const kbn_request *request = context;
    event_stream *stream = request->state;
    check_rights(stream, false);
    /* Without a store no setting is taken, and the client is better off elsewhere. */
    if (stream->revoked || (stream->fails_over && !kbn_request_can_store(request, NULL)))
        return false;
    /* The position lets a client that has seen no event yet resume without a gap. */
    if (stream->needs_position && !stream->needs_reset) {
        KBN_AUTO_FREE char *id = present_id(stream);
        kbn_buffer_printf(out, ": alive\nid: %s\n\n", id);
    } else if (stream->needs_heartbeat) {
        kbn_buffer_add_text(out, ": alive\n\n");
    }
    kbn_event event;
    while (out->size < BATCH_BYTES && peek(stream, &event)) {
        stream->position++;
        write_start(stream, kbn_event_kind_names[event.kind], out);
        write_data(request, &event, out);
        kbn_buffer_add_char(out, '\n');
    }
    if (stream->needs_reset) {
        write_start(stream, "reset", out);
        kbn_buffer_add_text(out, "{}\n\n");
        stream->needs_firing = stream->with_firing;
    }
    if (stream->needs_firing && stream->position == kbn_reader_event_numbers(&request->reader).released) {
        write_firing(stream, out);
        stream->needs_firing = false;
    }
    stream->needs_position = stream->needs_heartbeat = stream->needs_reset = false;
    return true;
}

void kbn_event_streams_notify(void *context) {
    kbn_event_streams *streams = context;
    event_stream *stream;
    LIST_FOREACH (stream, &streams->open, siblings) {
        kbn_event event;
        check_rights(stream, false);
        if (stream->revoked || peek(stream, &event) || stream->needs_reset)
            kbn_exchange_wake(stream->request->exchange);
    }
}

/* Only a write shows that a sleeping stream's client has left. Sessions also end without any change. */
static void on_heartbeat(uv_timer_t *timer) {
    kbn_event_streams *streams = timer->data;
    event_stream *stream;
    LIST_FOREACH (stream, &streams->open, siblings) {
        check_rights(stream, stream->request->auth_method != KBN_BY_TOKEN);
        stream->quiet_ms += HEARTBEAT_MS;
        if (!stream->thrifty || stream->quiet_ms >= THRIFTY_HEARTBEAT_MS) {
            stream->needs_heartbeat = true;
            stream->quiet_ms = 0;
        }
        kbn_exchange_wake(stream->request->exchange);
    }
}

static void on_quick_heartbeat(uv_timer_t *timer) {
    kbn_event_streams *streams = timer->data;
    event_stream *stream;
    LIST_FOREACH (stream, &streams->open, siblings) {
        if (stream->fails_over && !stream->thrifty) {
            stream->needs_heartbeat = true;
            kbn_exchange_wake(stream->request->exchange);
        }
    }
}

static void resume_after(event_stream *stream, const char *id) {
    const char *dash = strrchr(id, '-');
    uint64_t number = dash ? strtoull(dash + 1, NULL, 10) : 0;
    KBN_AUTO_FREE char *stored = format_id(stream, number, true),
                       *unstored = format_id(stream, number, false);
    if (number <= stream->position && (strcmp(id, stored) == 0 || strcmp(id, unstored) == 0))
        stream->position = number;
    else
        stream->needs_reset = true;
}

static void release(void *state) {
    event_stream *stream = state;
    LIST_REMOVE(stream, siblings);
    kbn_request_event_streams(stream->request)->count--;
}

static bool open_stream(kbn_request *request, kbn_error *err) {
    kbn_event_streams *streams = kbn_request_event_streams(request);
    bool with_actions = false, with_firing = false, fails_over = false, thrifty = false;
    if (!kbn_fields_get_switch(&request->fields, "actions", &with_actions, err) ||
        !kbn_fields_get_switch(&request->fields, "firing", &with_firing, err) ||
        !kbn_fields_get_switch(&request->fields, "failover", &fails_over, err) ||
        !kbn_fields_get_switch(&request->fields, "thrifty", &thrifty, err) ||
        (fails_over && !kbn_request_can_store(request, err)))
        return false;
    if (streams->count == MAX_STREAMS)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the limit of %d event streams is reached",
                           MAX_STREAMS);
    event_stream *stream = kbn_request_new_state(request, sizeof *stream, release);
    *stream = (event_stream){.request = request,
                             .filter = {.broker = kbn_fields_get(&request->fields, "broker"),
                                        .with_actions = with_actions,
                                        .with_paths = !thrifty},
                             .with_firing = with_firing,
                             .needs_firing = with_firing,
                             .fails_over = fails_over,
                             .thrifty = thrifty,
                             .position = kbn_reader_event_numbers(&request->reader).released,
                             .needs_position = true,
                             .needs_heartbeat = true};
    LIST_INSERT_HEAD(&streams->open, stream, siblings);
    streams->count++;
    if (fails_over && !uv_is_active((uv_handle_t *)streams->quick_heartbeat))
        uv_timer_start(streams->quick_heartbeat, on_quick_heartbeat, QUICK_HEARTBEAT_MS, QUICK_HEARTBEAT_MS);
    const char *last = kbn_exchange_header(request->exchange, "Last-Event-ID");
    if (last && *last)
        resume_after(stream, last);
    kbn_exchange_stream(request->exchange, fill);
    kbn_exchange_add_header(request->exchange, "Content-Type", "text/event-stream");
    kbn_exchange_add_header(request->exchange, "Cache-Control", "no-store");
    kbn_exchange_add_header(request->exchange, "X-Accel-Buffering",
                            "no"); /* Otherwise nginx holds events back. */
    return true;
}

static void on_stored(void *request, const kbn_error *err) {
    (void)err; /* Events go on without the store. */
    kbn_run_handler(request, open_stream);
}

/* A stream starts after the last stored event, so it waits for those that have already happened. */
bool kbn_get_events(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_request_when_stored(request, on_stored);
    return true;
}

kbn_event_streams *kbn_event_streams_new(uv_loop_t *loop) {
    kbn_event_streams *streams = kbn_alloc(1, sizeof *streams);
    kbn_random random = kbn_random_from_system();
    streams->run = (uint32_t)kbn_random_next(&random);
    streams->heartbeat = kbn_timer_new(loop, streams);
    streams->quick_heartbeat = kbn_timer_new(loop, streams);
    uv_timer_start(streams->heartbeat, on_heartbeat, HEARTBEAT_MS, HEARTBEAT_MS);
    return streams;
}

size_t kbn_event_streams_count(const kbn_event_streams *streams) {
    return streams->count;
}

void kbn_event_streams_stop(kbn_event_streams *streams) {
    on_heartbeat(streams->heartbeat);
    kbn_handle_free(streams->heartbeat);
    kbn_handle_free(streams->quick_heartbeat);
}
