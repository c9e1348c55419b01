/* Puts the parts behind kbn_broker_ops, and passes what the main connection brings to the part that it is
 * for. */
#include <string.h>

#include "in_flight.h"
#include "inbox.h"
#include "kbn/base/text.h"
#include "kbn/router/broker/nats.h"
#include "sources.h"

enum {
    ADVISORY_GAP_MS = 20,
    CLIENTS_RETURN_MS = 3000, /* NATS clients wait 2 s before they reconnect, and up to 1 s more with TLS. */
};

typedef struct {
    kbn_nats_env env;
    kbn_nats_streams streams;
    kbn_nats_intake intake;
    kbn_nats_sources sources;
    kbn_nats_replies replies;
    kbn_nats_in_flight in_flight;
    kbn_nats_inbox inbox;
    bool is_up; /* The core has been told so. */
    bool lacks_inbox;
    uint64_t url_hash, server_id; /* of the latest connection */
    bool has_restarted;           /* The server at that URL is another than before. */
} adapter;

/* ---- The main connection ---- */

static void on_up(void *context) {
    adapter *self = context;
    uint64_t url_hash = kbn_hash_text(0, kbn_nats_url(self->env.nats));
    uint64_t server_id = kbn_nats_server_of(self->env.nats)->id;
    self->has_restarted |= url_hash == self->url_hash && server_id != self->server_id;
    self->url_hash = url_hash;
    self->server_id = server_id;
    self->lacks_inbox = false;
    kbn_nats_env_begin(&self->env);
    kbn_nats_replies_begin(&self->replies);
    kbn_nats_streams_begin(&self->streams);
}

static void on_down(void *context, const kbn_error *err) {
    adapter *self = context;
    kbn_nats_streams_end(&self->streams);
    kbn_nats_sources_end(&self->sources);
    kbn_nats_in_flight_abort(&self->in_flight, err);
    self->is_up = false;
    self->env.events.down(self->env.events.context);
}

static void take_answer(adapter *self, const kbn_nats_message *message) {
    kbn_nats_place place;
    kbn_nats_answer_kind kind;
    uint64_t number;
    if (kbn_nats_ack_subject_read(message->reply, &place))
        kbn_nats_sources_take_consumed(&self->sources, message, &place);
    else if (!kbn_nats_env_read_answer_subject(message->subject, &kind, &number))
        return;
    else if (kind == KBN_ANSWER_PUBLISH)
        kbn_nats_in_flight_take_answer(&self->in_flight, number, message);
    else if (kind == KBN_ANSWER_CALL)
        kbn_nats_calls_take_answer(&self->env, number, message);
    else
        KBN_TABLE_EACH (kbn_nats_reader, reader, self->sources.readers)
            kbn_nats_consumer_take_status(&reader->consumer, number, message);
}

/* "No responders" here says nothing of the other sites that the request has gone to, so it is no reply. */
static void take_reply(adapter *self, const kbn_nats_message *reply) {
    kbn_nats_response request;
    if (!kbn_nats_status(reply->headers) && kbn_nats_replies_find(&self->replies, reply->subject, &request))
        kbn_nats_intake_take_reply(&self->intake, reply, request);
}

static void on_message(void *context, const kbn_nats_message *message) {
    adapter *self = context;
    if (message->sid >= KBN_SID_INTEREST)
        kbn_nats_sources_take_subscribed(&self->sources, message);
    else if (message->sid == KBN_SID_ANSWERS)
        take_answer(self, message);
    else if (message->sid == KBN_SID_REPLIES)
        take_reply(self, message);
    else
        kbn_nats_streams_refresh(&self->streams, self->streams.began_ms + ADVISORY_GAP_MS);
}

static void on_pong(void *context, uint64_t number) {
    adapter *self = context;
    kbn_nats_in_flight_take_pong(&self->in_flight, number);
    kbn_nats_subscriber_take_pong(&self->sources.subscriber, number);
    kbn_nats_streams_take_pong(&self->streams, number);
}

static void on_denied(void *context, kbn_nats_violation violation, const char *subject) {
    adapter *self = context;
    if (violation == KBN_NATS_SUBSCRIBE_DENIED) {
        self->lacks_inbox |= kbn_text_starts_with(subject, "_INBOX.");
        kbn_nats_subscriber_take_denial(&self->sources.subscriber, subject);
    } else if (*subject != '$') {
        kbn_nats_in_flight_take_denial(&self->in_flight, subject);
    } else {
        kbn_nats_calls_take_denial(&self->env, subject);
        KBN_TABLE_EACH (kbn_nats_reader, reader, self->sources.readers)
            kbn_nats_consumer_take_denial(&reader->consumer, subject);
    }
}

static void on_error(void *context, const char *words) {
    const kbn_broker_events *events = &((adapter *)context)->env.events;
    KBN_AUTO_FREE char *text =
        kbn_format("the server says \"%.200s\"; check the limits of the router's user", words);
    events->error(events->context, text);
}

/* ---- Its life ---- */

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_broker *site) {
    adapter *self = context;
    self->env.mesh = mesh;
    self->env.site = site;
    kbn_nats_intake_configure(&self->intake);
    kbn_nats_inbox_configure(&self->inbox);
    kbn_nats_sources_renew(&self->sources);
    kbn_nats_hooks hooks = {.up = on_up,
                            .down = on_down,
                            .message = on_message,
                            .pong = on_pong,
                            .denied = on_denied,
                            .error = on_error,
                            .context = self};
    if (kbn_nats_env_connect(&self->env, &self->env.nats, "router", "own broker", hooks))
        on_down(self, NULL);
    else if (self->lacks_inbox)
        kbn_nats_reconnect(self->env.nats, "the router asks again for its inbox");
}

static bool delivers_on_core(const adapter *self) {
    KBN_AUTO(kbn_strings_free) kbn_strings patterns = {0};
    kbn_nats_patterns_of_interest(&self->intake.delivered_filters, &patterns);
    return self->env.mesh->knowledge.subscribable.count ||
           !kbn_nats_streams_hold_all(&self->streams, &patterns);
}

static void step(adapter *self) {
    bool is_listed = kbn_nats_streams_step(&self->streams);
    kbn_nats_sources_step(&self->sources, is_listed);
    kbn_nats_in_flight_step(&self->in_flight, is_listed);
    /* Deliveries wait for the list of streams too, or they would go without an acknowledgement. */
    if (self->is_up || !self->sources.is_subscribed)
        return;
    /* What has waited for the server would reach nobody, if it went before the subscribers are back. */
    if (self->has_restarted && delivers_on_core(self))
        kbn_nats_in_flight_hold(&self->in_flight, self->env.now_ms + CLIENTS_RETURN_MS);
    self->has_restarted = false;
    self->is_up = true;
    self->env.events.up(self->env.events.context, (kbn_broker_caps){0}, false, KBN_MARKER_CURRENT);
}

static int64_t flush(void *context, kbn_broker_intake intake, int64_t now_ms) {
    adapter *self = context;
    self->env.now_ms = now_ms;
    self->env.wake_ms = KBN_NEVER;
    kbn_nats_intake_set_closed(&self->intake, intake == KBN_INTAKE_CLOSED);
    kbn_nats_replies_trim(&self->replies);
    kbn_nats_inbox_flush(&self->inbox);
    bool had_room = !kbn_nats_is_up(self->env.nats) || kbn_nats_in_flight_has_room(&self->in_flight);
    if (kbn_nats_is_up(self->env.nats))
        step(self);
    kbn_nats_flush(self->env.nats);
    if (intake == KBN_INTAKE_PAUSED)
        kbn_nats_pause(self->env.nats);
    return !had_room && kbn_nats_in_flight_has_room(&self->in_flight) ? now_ms : self->env.wake_ms;
}

static const char *find_misconfiguration(adapter *self) {
    if (self->lacks_inbox)
        return "the server does not let the router subscribe to its inbox, so it gets no replies and cannot "
               "use "
               "JetStream; let its user subscribe to _INBOX.>, and reload the router";
    if (*self->inbox.problem.text)
        return self->inbox.problem.text;
    if (!kbn_nats_is_up(self->env.nats))
        return NULL;
    const char *problem = kbn_nats_sources_problem(&self->sources);
    return problem ? problem : kbn_nats_in_flight_problem(&self->in_flight);
}

static kbn_broker_problems problems(void *context) {
    adapter *self = context;
    const kbn_error *failure = kbn_nats_failure(self->env.nats);
    kbn_broker_problems found = {.down = failure ? failure->text : NULL,
                                 .misconfigured = find_misconfiguration(self)};
    if (kbn_nats_inbox_has_rival(&self->inbox))
        found.duplicate =
            "another router for this site uses the same server, so messages may be repeated; stop one";
    return found;
}

static bool is_heard(void *context) {
    return !kbn_nats_sources_owe_acks(&((adapter *)context)->sources);
}

static void close_adapter(void *context, bool orderly) {
    (void)orderly;
    adapter *self = context;
    kbn_nats_inbox_close(&self->inbox);
    kbn_nats_in_flight_free(&self->in_flight);
    kbn_nats_replies_free(&self->replies);
    kbn_nats_sources_free(&self->sources);
    kbn_nats_intake_free(&self->intake);
    kbn_nats_streams_free(&self->streams);
    kbn_nats_close(self->env.nats);
    free(self);
}

/* ---- Messages from the site's clients ---- */

static void restore_interest(void *self, const kbn_strings *saved) {
    kbn_nats_sources_restore(&((adapter *)self)->sources, saved);
}

static void set_interest(void *context, const kbn_strings *filters) {
    adapter *self = context;
    kbn_nats_subscriber_set_interest(&self->sources.subscriber, filters);
    kbn_nats_sources_renew(&self->sources);
}

static void ack_through(void *self, kbn_ack_token token) {
    ((adapter *)self)->env.synced_token = token;
}

/* ---- Messages to the site's clients ---- */

static bool is_ready(const void *self) {
    return kbn_nats_in_flight_is_ready(&((const adapter *)self)->in_flight);
}

static bool has_room(const void *context, kbn_broker_delivery delivery) {
    (void)delivery;
    const adapter *self = context;
    return self->is_up && kbn_nats_in_flight_has_room(&self->in_flight);
}

static void publish(void *self, kbn_broker_delivery delivery, const kbn_message *message) {
    kbn_nats_in_flight_publish(&((adapter *)self)->in_flight, delivery, message);
}

/* Only a journal from a time when the site had an MQTT broker holds transactions. */
static void commit(void *self, uint32_t handle) {
    const kbn_broker_events *events = &((adapter *)self)->env.events;
    events->committed(events->context, handle);
}

/* ---- The router's own topics ---- */

static bool post(void *self, const char *topic, kbn_cursor payload) {
    return kbn_nats_inbox_post(&((adapter *)self)->inbox, topic, payload);
}

static void answer_trace(void *self, kbn_cursor answer) {
    post(self, ((adapter *)self)->inbox.traced_topic, answer);
}

static void retain(void *self, const char *topic, const char *text) {
    kbn_nats_inbox_set_state(&((adapter *)self)->inbox, topic, text);
}

/* A name with a blank has no subject, and can only be left from a time when the site had an MQTT broker. */
static bool publish_status(void *self, const char *name, const char *json) {
    KBN_AUTO_FREE char *topic = kbn_format("kbn/status/%s", name);
    return post(self, topic, kbn_cursor_over(json, strlen(json))) || strchr(name, ' ');
}

kbn_broker_adapter kbn_nats_adapter_new(uv_loop_t *loop, uint64_t run, kbn_broker_events events) {
    static const kbn_broker_ops ops = {
        .configure = configure,
        .flush = flush,
        .problems = problems,
        .is_heard = is_heard,
        .close = close_adapter,
        .restore_interest = restore_interest,
        .set_interest = set_interest,
        .ack_through = ack_through,
        .is_ready = is_ready,
        .has_room = has_room,
        .publish = publish,
        .commit = commit,
        .post = post,
        .answer_trace = answer_trace,
        .retain = retain,
        .publish_status = publish_status,
    };
    adapter *self = kbn_alloc(1, sizeof *self);
    self->env = (kbn_nats_env){.loop = loop, .events = events, .run = run};
    self->streams.env = self->intake.env = self->replies.env = self->inbox.env = self->in_flight.env =
        &self->env;
    self->in_flight.streams = &self->streams;
    self->in_flight.replies = &self->replies;
    kbn_nats_sources_init(&self->sources, &self->streams, &self->intake);
    return (kbn_broker_adapter){.ops = &ops, .self = self};
}
