/* One client has a session, as the router does, and publishes. The other has none, and gets the messages. So
 * a doctor that is killed leaves no session for which the broker would queue any. */
#include "doctor_trials.h"

#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/model/link.h"
#include "kbn/net/handle.h"

enum { ANSWER_MS = 5000, DELIVERY_MS = 2000, TURN_MS = 50, RETAINED_EXPIRY_S = 60, IDENTIFIER = 7 };

typedef struct {
    kbn_mqtt *mqtt;
    bool up, lost;
    kbn_mqtt_connack connack;
    /* These are about the latest request. */
    bool answered;
    int granted_qos;
    kbn_error refusal; /* or why the connection was lost */
    /* These say which of the trials' messages have come. */
    bool got_own, got_other, got_retained, got_identifier;
} client;

typedef struct {
    uv_loop_t loop;
    uv_timer_t *timer;
    kbn_mqtt_target target;
    kbn_uuid_text run;
    client keeper, listener;
    kbnctl_abilities found;
} trials;

static void on_up(void *context, kbn_mqtt_connack connack) {
    client *self = context;
    self->up = true;
    self->connack = connack;
}

static void on_down(void *context, const kbn_error *err) {
    client *self = context;
    self->lost = true;
    self->refusal = *err;
}

static void on_answer(void *context, const kbn_mqtt_answer *answer) {
    client *self = context;
    self->answered = true;
    self->granted_qos = answer->granted_qos;
    kbn_error_set(&self->refusal, KBN_FAULT_DENIED, "%s", answer->reason ? answer->reason : "");
}

static bool says(const kbn_message *message, const char *text) {
    return message->payload_size == strlen(text) && memcmp(message->payload, text, strlen(text)) == 0;
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    client *self = context;
    self->got_own |= says(message, "own");
    self->got_other |= says(message, "other");
    self->got_retained |= says(message, "retained");
    self->got_identifier |= arrival->identifier_count && arrival->identifiers[0] == IDENTIFIER;
}

static void wake(uv_timer_t *timer) {
    (void)timer;
}

/* Runs the loop until the flag is set, the client has lost its connection, or the time is up. */
static bool await(trials *all, const client *one, const bool *flag, int64_t patience_ms) {
    for (int64_t end_ms = kbn_steady_ms() + patience_ms; !*flag && !one->lost && kbn_steady_ms() < end_ms;) {
        if (all->keeper.mqtt)
            kbn_mqtt_flush(all->keeper.mqtt);
        if (all->listener.mqtt)
            kbn_mqtt_flush(all->listener.mqtt);
        uv_run(&all->loop, UV_RUN_ONCE);
    }
    return *flag;
}

/* Notes why the trials end here, unless there is a cause already. Returns false. */
static bool stumble(trials *all, const char *step, const client *one) {
    if (!all->found.obstacle)
        all->found.obstacle =
            kbn_format("%s: %s", step, *one->refusal.text ? one->refusal.text : "no answer");
    return false;
}

static void leave(client *one) {
    if (one->mqtt)
        kbn_mqtt_leave(one->mqtt);
    kbn_mqtt_close(one->mqtt);
    *one = (client){0};
}

/* It acknowledges nothing, in case the broker hands it the router's session. */
static bool connect_as(trials *all, client *one, uint32_t session_expiry_s) {
    leave(one);
    /* A broker need not take an identifier of more than 23 bytes. */
    KBN_AUTO_FREE char *id = kbn_format("kbn-doctor-%.8s-%c", all->run.text, one == &all->keeper ? 'k' : 'l');
    kbn_mqtt_target target = all->target;
    target.client_id = id;
    target.session_expiry_s = session_expiry_s;
    one->mqtt = kbn_mqtt_open(&all->loop, &target,
                              (kbn_mqtt_hooks){.up = on_up,
                                               .down = on_down,
                                               .message = on_message,
                                               .published = on_answer,
                                               .subscribed = on_answer,
                                               .context = one});
    /* After a failure, the client goes on to the next address or URL. */
    int64_t end_ms = kbn_steady_ms() + ANSWER_MS;
    for (size_t tries = 0; !one->up && tries < 2 * target.urls.count && kbn_steady_ms() < end_ms; tries++) {
        one->lost = false;
        await(all, one, &one->up, end_ms - kbn_steady_ms());
    }
    return one->up;
}

static bool is_accepted(trials *all, client *one) {
    one->answered = false;
    if (!one->lost)
        one->refusal = (kbn_error){0};
    return await(all, one, &one->answered, ANSWER_MS) && !*one->refusal.text;
}

static char *topic_of(const trials *all, const char *end) {
    return kbn_format(KBNCTL_TRIAL_TOPICS "%.8s/%s", all->run.text, end);
}

static bool publish(trials *all, client *one, const char *topic_end, const char *payload, bool retain) {
    KBN_AUTO_FREE char *topic = topic_of(all, topic_end);
    kbn_message message = {.topic = topic,
                           .payload = payload,
                           .payload_size = strlen(payload),
                           .qos = 1,
                           .retain = retain,
                           .expires = retain,
                           .expiry_s = RETAINED_EXPIRY_S};
    return (kbn_mqtt_publish(one->mqtt, &message, &(int){0}, &one->refusal) && is_accepted(all, one)) ||
           stumble(all, "publishing", one);
}

static bool subscribe(trials *all, client *one, const char *filter_end, kbn_mqtt_subscription subscription) {
    KBN_AUTO_FREE char *filter = topic_of(all, filter_end);
    subscription.filter = filter;
    kbn_mqtt_subscribe(one->mqtt, subscription);
    return is_accepted(all, one) || stumble(all, "subscribing", one);
}

static kbnctl_outcome outcome_of(bool yes) {
    return yes ? KBNCTL_YES : KBNCTL_NO;
}

static bool try_two_clients(trials *all) {
    if (!connect_as(all, &all->listener, 0))
        return stumble(all, "a second connection", &all->listener);
    /* The answer to a request that changes nothing shows that the first client is still there. */
    KBN_AUTO_FREE char *filter = topic_of(all, "live");
    kbn_mqtt_unsubscribe(all->keeper.mqtt, filter);
    is_accepted(all, &all->keeper);
    all->found.evicts = outcome_of(all->keeper.lost);
    return !all->keeper.lost;
}

/* RabbitMQ has no session for a client without a subscription. */
static void try_session(trials *all) {
    if (!subscribe(all, &all->keeper, "idle", (kbn_mqtt_subscription){.qos = 1}))
        return;
    if (connect_as(all, &all->keeper, KBNCTL_SESSION_EXPIRY_S))
        all->found.keeps_session = outcome_of(all->keeper.connack.session_present);
    else
        stumble(all, "connecting again", &all->keeper);
}

static bool try_delivery(trials *all) {
    client *listener = &all->listener;
    bool granted = subscribe(all, listener, "live",
                             (kbn_mqtt_subscription){.qos = 2, .identifier = IDENTIFIER, .no_local = true});
    if (!listener->lost)
        all->found.answers_subscribe = outcome_of(listener->answered);
    if (!granted)
        return false;
    all->found.granted_qos = listener->granted_qos;
    /* Its own message would come before the other client's, so there is no need to wait for it. */
    if (!publish(all, listener, "live", "own", false) || !publish(all, &all->keeper, "live", "other", false))
        return false;
    if (!await(all, listener, &listener->got_other, DELIVERY_MS)) {
        all->found.obstacle = kbn_strdup("a message does not arrive");
        return false;
    }
    all->found.honours_no_local = outcome_of(!listener->got_own);
    all->found.sends_identifiers = outcome_of(listener->got_identifier);
    return true;
}

static kbnctl_outcome try_replay(trials *all, const char *filter_end) {
    if (!subscribe(all, &all->listener, filter_end, (kbn_mqtt_subscription){.qos = 0}))
        return KBNCTL_UNTRIED;
    return outcome_of(await(all, &all->listener, &all->listener.got_retained, DELIVERY_MS));
}

static void try_retained(trials *all) {
    kbnctl_abilities *found = &all->found;
    if (!found->connack.retain_available || !publish(all, &all->keeper, "kept/value", "retained", true))
        return;
    found->replays_to_wildcard = found->connack.wildcards_available ? try_replay(all, "kept/+") : KBNCTL_NO;
    if (found->replays_to_wildcard == KBNCTL_NO)
        found->replays_by_name = try_replay(all, "kept/value");
    publish(all, &all->keeper, "kept/value", "", true);
}

static void try_all(trials *all) {
    all->found.connected = true;
    all->found.connack = all->keeper.connack;
    /* Nobody has used this client identifier before. So the broker has put another in its place, and the
     * session is the router's, which a clean start would wipe. */
    if (all->keeper.connack.session_present) {
        all->found.evicts = KBNCTL_YES;
        return;
    }
    if (try_two_clients(all) && try_delivery(all))
        try_retained(all);
    leave(&all->listener);
    if (all->found.granted_qos >= 0)
        try_session(all);
    if (all->found.evicts != KBNCTL_YES)
        connect_as(all, &all->keeper, 0);
}

kbnctl_abilities kbnctl_run_trials(const kbn_urls *urls, kbn_login login) {
    trials all = {
        .target = {.urls = *urls, .login = login, .manual_acks = true, .allow_311 = true, .as_bridge = true},
        .run = kbn_uuid_format(kbn_uuid_random()),
        .found = {.granted_qos = -1}};
    uv_loop_init(&all.loop);
    all.timer = kbn_timer_new(&all.loop, NULL);
    uv_timer_start(all.timer, wake, TURN_MS, TURN_MS);
    if (connect_as(&all, &all.keeper, KBNCTL_SESSION_EXPIRY_S))
        try_all(&all);
    leave(&all.keeper);
    kbn_handle_free(all.timer);
    uv_run(&all.loop, UV_RUN_DEFAULT);
    uv_loop_close(&all.loop);
    return all.found;
}
