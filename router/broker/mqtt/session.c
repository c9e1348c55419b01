#include "session.h"

#include <string.h>

#include "kbn/base/log.h"
#include "kbn/model/flow.h"

enum {
    SESSION_EXPIRY_S = 7 * 24 * 3600,
    MARKER_WAIT_MS = 3000,
    DRAIN_MS = 2000,
    SHORT_CONNECTION_MS = 3000,
    EVICTIONS = 4,
    /* MQTT 3.1.1 does not say how many messages may be in flight. This is Mosquitto's default. */
    RECEIVE_MAXIMUM_311 = 20,
};

void kbn_mqtt_session_init(kbn_mqtt_session *session, kbn_mqtt_env *env, kbn_mqtt_replay *replay) {
    *session = (kbn_mqtt_session){
        .env = env,
        .subscriber = {.env = env, .probes = &session->probes, .trials = &session->trials},
        .probes = {.env = env, .relay = &replay->client},
        .marker.env = env,
        .intake = {.env = env, .subscriber = &session->subscriber, .probes = &session->probes},
        .in_flight.env = env,
        .scan = {.env = env, .probes = &session->probes, .replay = replay}};
}

static void enter(kbn_mqtt_session *session, kbn_mqtt_session_state state) {
    session->state = state;
    session->deadline_ms = 0;
}

static bool is_past_deadline(kbn_mqtt_session *session, int64_t patience_ms) {
    if (!session->deadline_ms)
        session->deadline_ms = session->env->now_ms + patience_ms;
    return kbn_mqtt_env_is_due(session->env, session->deadline_ms);
}

/* ---- Loops ---- */

static bool is_311(const kbn_mqtt_session *session) {
    return session->broker.version == KBN_MQTT_311;
}

static bool may_hear_itself(const kbn_mqtt_session *session) {
    return is_311(session) && session->probes.no_local != KBN_NO_LOCAL_HOLDS &&
           !kbn_mqtt_env_is_watching(session->env);
}

static bool check_loops(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_error *err) {
    return kbn_flows_check_loops(mesh, site, err) ||
           kbn_fail_within(err, "the broker has only MQTT 3.1.1, and no way to keep the router from hearing "
                                "its own deliveries");
}

static void look_for_loop(kbn_mqtt_session *session) {
    session->loop = (kbn_error){0};
    if (is_311(session))
        check_loops(session->env->mesh, session->env->site, &session->loop);
}

bool kbn_mqtt_session_fears_loop(const kbn_mqtt_session *session) {
    return *session->loop.text && may_hear_itself(session);
}

kbn_flows_verdict kbn_mqtt_session_judge_flows(const kbn_mqtt_session *session, const kbn_mesh *mesh,
                                               const kbn_mesh_broker *site, kbn_error *err) {
    if (session->broker.version == KBN_MQTT_5 || session->probes.no_local == KBN_NO_LOCAL_HOLDS)
        return KBN_FLOWS_FIT;
    /* The file may name another broker, and a renewal of the subscriptions may yet bring No Local. */
    if (session->probes.no_local == KBN_NO_LOCAL_UNKNOWN ||
        !kbn_urls_has(&site->urls, kbn_mqtt_url(session->client.mqtt)) ||
        (session->broker.as_bridge && session->subscriber.may_renew))
        return KBN_FLOWS_UNJUDGED;
    return check_loops(mesh, site, err) ? KBN_FLOWS_FIT : KBN_FLOWS_LOOP;
}

/* A router that is about to refuse its flows must leave no subscription for the broker to queue for. */
static bool may_refuse_flows(const kbn_mqtt_session *session) {
    bool can_judge = !session->probes.unwritable && !session->probes.unreadable;
    return session->is_starting && can_judge && kbn_mqtt_session_fears_loop(session) &&
           !session->subscriber.confirmed.count &&
           !(session->broker.as_bridge && session->subscriber.may_renew);
}

/* ---- Connecting ---- */

static bool is_session_lost(const kbn_mqtt_session *session) {
    return !session->broker.session_present && !kbn_mqtt_env_is_watching(session->env);
}

static void announce(kbn_mqtt_session *session, uint64_t marker) {
    const kbn_broker_events *events = &session->env->events;
    kbn_broker_caps caps = {.has_retained = session->broker.retain_available,
                            .has_transactions = session->broker.max_qos == 2,
                            .drops_properties = is_311(session)};
    enter(session, KBN_SESSION_UP);
    events->up(events->context, caps, is_session_lost(session), marker);
    kbn_mqtt_intake_open(&session->intake);
}

static void read_marker(kbn_mqtt_session *session) {
    kbn_mqtt_pass pass;
    if (kbn_mqtt_replay_run(session->scan.replay, &(kbn_strings){0}, 0, &pass)) {
        session->scan.marker_shown = pass.has_marker;
        session->scan.marker_hidden &= !pass.has_marker;
        /* A scan needs some marker to end with, and this one says that there was none. */
        if (!pass.has_marker)
            kbn_mqtt_marker_set(&session->marker, 0);
        announce(session, pass.marker);
    } else if (is_past_deadline(session, session->scan.lacks_client ? 0 : MARKER_WAIT_MS)) {
        kbn_mqtt_replay_cancel(session->scan.replay);
        session->scan.marker_shown = false;
        announce(session, 0);
    }
}

static void open_session(kbn_mqtt_session *session, bool resumed) {
    if (is_311(session)) {
        session->broker.max_qos = session->trials.max_qos;
        session->broker.receive_maximum = RECEIVE_MAXIMUM_311;
    }
    kbn_mqtt_in_flight_begin(&session->in_flight, session->client.mqtt, session->broker);
    if (resumed || kbn_mqtt_env_is_watching(session->env) || !session->broker.retain_available) {
        announce(session, KBN_MARKER_CURRENT);
    } else {
        enter(session, KBN_SESSION_READING_MARKER);
        kbn_mqtt_pause(session->client.mqtt);
    }
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    kbn_mqtt_session *session = context;
    bool resumed = session->state == KBN_SESSION_MOVING && connack.session_present;
    bool is_watching = kbn_mqtt_env_is_watching(session->env);
    session->broker = connack;
    session->up_ms = 0;
    if (!resumed)
        kbn_logged_mqtt_log_up(&session->client, "own broker");
    look_for_loop(session);
    kbn_mqtt_subscriber_begin(&session->subscriber, &connack, is_session_lost(session), resumed);
    kbn_mqtt_intake_begin(&session->intake, &connack, resumed);
    if (!is_watching)
        kbn_mqtt_probes_begin(&session->probes, session->client.mqtt, &connack, resumed);
    if (!is_311(session))
        session->trials = (kbn_mqtt_trials){0};
    if (is_311(session) && !resumed) {
        enter(session, KBN_SESSION_TRYING);
        kbn_mqtt_trials_begin(&session->trials, session->client.mqtt, session->env->site->name);
    } else {
        open_session(session, resumed);
    }
}

static void go_down(kbn_mqtt_session *session, const char *objection, bool new_client) {
    kbn_mqtt_scan_cancel(&session->scan);
    kbn_mqtt_marker_abort(&session->marker);
    kbn_mqtt_intake_end(&session->intake, new_client);
    kbn_mqtt_in_flight_abort(&session->in_flight, objection);
    session->env->events.down(session->env->events.context);
}

static void on_down(void *context, const kbn_error *err) {
    kbn_mqtt_session *session = context;
    bool was_up = session->in_flight.mqtt != NULL;
    bool objects = err->fault == KBN_FAULT_INVALID || err->fault == KBN_FAULT_DENIED;
    if (was_up && session->state == KBN_SESSION_MOVING) {
        go_down(session, NULL, false);
        return;
    }
    if (was_up && (objects || is_311(session)))
        kbn_mqtt_probes_note_hangup(&session->probes);
    const char *objection = objects ? err->text : NULL;
    if (is_311(session) && session->in_flight.publications.count)
        objection = "the broker hangs up over it, and MQTT 3.1.1 gives no cause; see the broker's log";
    /* A broker that is away refuses connections, and one that objects says so. Neither is an eviction. */
    session->short_connections = was_up && !objection ? session->short_connections + 1 : 0;
    enter(session, KBN_SESSION_DOWN);
    kbn_logged_mqtt_log_down(&session->client, "own broker", err);
    go_down(session, objection, false);
}

bool kbn_mqtt_session_is_evicted(const kbn_mqtt_session *session) {
    return session->short_connections >= EVICTIONS;
}

/* ---- The other hooks ---- */

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    kbn_mqtt_session *session = context;
    kbn_mqtt_intake_take(&session->intake, &(kbn_mqtt_input_item){.message = *message, .arrival = *arrival});
}

static void on_released(void *context, int packet_id, uint64_t token) {
    kbn_mqtt_session *session = context;
    kbn_mqtt_intake_take(&session->intake,
                         &(kbn_mqtt_input_item){.arrival = {.packet_id = packet_id, .token = token}});
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_session *session = context;
    if (!kbn_mqtt_probes_take_answer(&session->probes, answer) &&
        !kbn_mqtt_marker_take_answer(&session->marker, answer))
        kbn_mqtt_in_flight_take_answer(&session->in_flight, answer);
    kbn_mqtt_session_send_own(session);
}

static void on_completed(void *context, int packet_id) {
    kbn_mqtt_session *session = context;
    kbn_mqtt_in_flight_take_completed(&session->in_flight, packet_id);
    kbn_mqtt_session_send_own(session);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    kbn_mqtt_session *session = context;
    kbn_mqtt_intake_note_answer(&session->intake);
    if (session->state == KBN_SESSION_TRYING) {
        if (kbn_mqtt_trials_take_answer(&session->trials, answer) && session->trials.is_over)
            open_session(session, false);
    } else if (!kbn_mqtt_in_flight_take_fence(&session->in_flight, answer)) {
        kbn_mqtt_subscriber_take_answer(&session->subscriber, answer);
    }
}

void kbn_mqtt_session_configure(kbn_mqtt_session *session) {
    bool is_watching = kbn_mqtt_env_is_watching(session->env);
    kbn_mqtt_hooks hooks = {.up = on_up,
                            .down = on_down,
                            .message = on_message,
                            .released = on_released,
                            .published = on_published,
                            .completed = on_completed,
                            .subscribed = on_subscribed,
                            .context = session};
    session->is_starting = !session->client.mqtt;
    /* The operator may have mended the broker's settings. */
    session->probes.hangups = 0;
    session->in_flight.refusals.added = 0;
    session->subscriber.needs_sync = true;
    look_for_loop(session);
    /* A session that stayed would queue messages, and pass them on long after, when the watching ends. So a
     * router that has one watches under the same name, with a clean session in its place. */
    bool keeps_name = !is_watching || session->subscriber.confirmed.count;
    if (kbn_mqtt_env_connect(session->env, &session->client, keeps_name ? "router" : "watcher",
                             is_watching ? 0 : SESSION_EXPIRY_S, hooks)) {
        session->probes.no_local = KBN_NO_LOCAL_UNKNOWN;
        enter(session, KBN_SESSION_DOWN);
        go_down(session, NULL, true);
    }
}

/* ---- Each flush ---- */

bool kbn_mqtt_session_delivers(const kbn_mqtt_session *session) {
    return session->state == KBN_SESSION_UP && !kbn_mqtt_session_fears_loop(session) &&
           (kbn_mqtt_env_is_watching(session->env) || kbn_mqtt_probes_allow_deliveries(&session->probes));
}

static bool check_delivery(const kbn_mqtt_session *session, const kbn_message *message, kbn_error *err) {
    const char *refused = strpbrk(message->topic, session->trials.refused_characters);
    if (refused)
        return kbn_fail(err, "the broker allows no \"%c\" in a topic; publish under another topic", *refused);
    /* Such a message is a dead letter, or dates from before a reload. A retained one is the site's own value,
     * which a broker that has lost it must get back. */
    return message->retain || !may_hear_itself(session) ||
           !kbn_flows_take(session->env->mesh, session->env->site, message->topic) ||
           kbn_fail(err, "the router takes this topic from the broker, which would send the message back");
}

void kbn_mqtt_session_publish(kbn_mqtt_session *session, kbn_broker_delivery delivery,
                              const kbn_message *message) {
    const kbn_broker_events *events = &session->env->events;
    kbn_error err;
    session->retained_deliveries += message->retain;
    if (!is_311(session) || check_delivery(session, message, &err))
        kbn_mqtt_in_flight_publish(&session->in_flight, delivery, message);
    else
        events->delivered(events->context, delivery.id, KBN_DELIVERY_REFUSED, err.text);
}

void kbn_mqtt_session_send_own(kbn_mqtt_session *session) {
    if (!session->in_flight.mqtt || kbn_mqtt_env_is_watching(session->env) ||
        kbn_mqtt_in_flight_may_be_full(&session->in_flight))
        return;
    if (session->probes.unwritable)
        kbn_mqtt_marker_abort(&session->marker);
    /* A broker may hang up over the router's own topics, and the first probe finds that out. */
    if (kbn_mqtt_probes_is_answered(&session->probes, session->probes.first)) {
        kbn_mqtt_marker_send(&session->marker, session->client.mqtt);
        if (session->marker.is_due)
            return;
    }
    kbn_mqtt_probes_send(&session->probes, session->client.mqtt);
}

/* Mosquitto sends again what it has left out only on a new connection. If the session were offline in
 * between, the limit on its queue would apply, so the new connection takes over from the old. */
static void drain(kbn_mqtt_session *session) {
    const kbn_mqtt_in_flight *in_flight = &session->in_flight;
    if (session->state == KBN_SESSION_UP) {
        enter(session, KBN_SESSION_DRAINING);
        session->drain_probe = 0;
    }
    if (!kbn_mqtt_intake_is_synced(&session->intake))
        return;
    if (!session->drain_probe)
        session->drain_probe = kbn_mqtt_probes_request(&session->probes);
    bool is_drained =
        kbn_mqtt_probes_is_answered(&session->probes, session->drain_probe) && !in_flight->publications.count;
    if (!is_drained && !is_past_deadline(session, DRAIN_MS))
        return;
    kbn_log_info("own broker: connecting anew, so that it sends what the router has not had");
    enter(session, KBN_SESSION_MOVING);
    kbn_mqtt_take_over(session->client.mqtt);
}

static void review(kbn_mqtt_session *session) {
    kbn_mqtt_intake *intake = &session->intake;
    if (!session->up_ms)
        session->up_ms = session->env->now_ms;
    if (session->env->now_ms - session->up_ms > SHORT_CONNECTION_MS)
        session->short_connections = 0;
    if (session->is_starting)
        session->is_starting = kbn_mqtt_session_judge_flows(session, session->env->mesh, session->env->site,
                                                            NULL) != KBN_FLOWS_FIT;
    if (!may_refuse_flows(session))
        kbn_mqtt_subscriber_sync(&session->subscriber, session->client.mqtt, &session->broker);
    kbn_mqtt_session_send_own(session);
    if (session->state == KBN_SESSION_READING_MARKER)
        read_marker(session);
    if (session->state == KBN_SESSION_READING_MARKER)
        return;
    kbn_mqtt_in_flight_review(&session->in_flight);
    kbn_mqtt_intake_review(intake, session->client.mqtt);
    /* A scan ends its passes with the marker, so the first one must be in place. */
    bool lacks_marker = !session->scan.marker_shown && (session->marker.is_due || session->marker.packet_id);
    if (!lacks_marker)
        kbn_mqtt_scan_step(&session->scan, intake->retained_arrivals + session->retained_deliveries,
                           session->broker.max_qos);
    if (intake->is_leaving && !intake->is_closed)
        drain(session);
    kbn_mqtt_probes_review(&session->probes, intake->arrivals, !intake->is_leaving);
    kbn_mqtt_session_send_own(session);
    /* The probe may just have gone, and then its time begins. */
    kbn_mqtt_probes_review(&session->probes, intake->arrivals, !intake->is_leaving);
}

void kbn_mqtt_session_flush(kbn_mqtt_session *session, kbn_broker_intake intake) {
    session->intake.is_closed = intake == KBN_INTAKE_CLOSED;
    if (session->in_flight.mqtt)
        review(session);
    kbn_mqtt_flush(session->client.mqtt);
    kbn_mqtt_expect_acks(session->client.mqtt, session->in_flight.acknowledged);
    if (intake == KBN_INTAKE_PAUSED || session->state == KBN_SESSION_READING_MARKER)
        kbn_mqtt_pause(session->client.mqtt);
}

void kbn_mqtt_session_close(kbn_mqtt_session *session, bool orderly) {
    if (orderly && session->client.mqtt)
        kbn_mqtt_leave(session->client.mqtt);
    kbn_logged_mqtt_close(&session->client);
    kbn_mqtt_scan_cancel(&session->scan);
    kbn_mqtt_subscriber_free(&session->subscriber);
    kbn_mqtt_probes_free(&session->probes);
    kbn_mqtt_intake_free(&session->intake);
    kbn_mqtt_in_flight_free(&session->in_flight);
}
