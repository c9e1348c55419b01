#include "inbox.h"

#include <string.h>

#include "kbn/base/text.h"

#define FRAMES "kbn.in.*"
#define REQUESTS "kbn.subscribe.>"
enum { SID_FRAMES = 1, SID_OWNER, SID_TRACE, SID_REQUESTS };
enum { CLAIM_GAP_MS = 2000, RIVAL_MS = 7000, REFUSED_MS = 3000 };

typedef struct {
    char *topic, *text;
} site_state;

static void free_state(void *value) {
    site_state *state = value;
    free(state->topic);
    free(state->text);
    free(state);
}

/* ---- Posting ---- */

bool kbn_nats_inbox_post(kbn_nats_inbox *inbox, const char *topic, kbn_cursor payload) {
    KBN_AUTO_BUFFER subject = {0};
    return kbn_nats_is_up(inbox->nats) && kbn_nats_subject_of(topic, &subject, NULL) &&
           kbn_nats_publish(inbox->nats, &(kbn_nats_message){.subject = subject.data, .payload = payload},
                            NULL);
}

static void post_state(kbn_nats_inbox *inbox, const site_state *state) {
    kbn_nats_inbox_post(inbox, state->topic, kbn_cursor_over(state->text, strlen(state->text)));
}

void kbn_nats_inbox_set_state(kbn_nats_inbox *inbox, const char *topic, const char *text) {
    site_state *state = kbn_alloc(1, sizeof *state);
    *state = (site_state){.topic = kbn_strdup(topic), .text = kbn_strdup(text)};
    site_state *former = kbn_table_put_text(&inbox->states, topic, state);
    if (former)
        free_state(former);
    post_state(inbox, state);
}

static void claim_site(kbn_nats_inbox *inbox) {
    if (!kbn_nats_env_is_watching(inbox->env))
        kbn_nats_inbox_post(inbox, inbox->owner_topic,
                            kbn_cursor_over(&inbox->env->run, sizeof inbox->env->run));
}

/* ---- Hooks ---- */

static void subscribe_to_topic(const kbn_nats_inbox *inbox, const char *topic, uint64_t sid) {
    KBN_AUTO_BUFFER subject = {0};
    if (kbn_nats_subject_of(topic, &subject, NULL))
        kbn_nats_subscribe(inbox->nats, subject.data, NULL, sid);
}

/* The server ignores a subscription that it has already. */
static void subscribe(kbn_nats_inbox *inbox) {
    inbox->problem = (kbn_error){0};
    kbn_nats_subscribe(inbox->nats, FRAMES, NULL, SID_FRAMES);
    subscribe_to_topic(inbox, inbox->owner_topic, SID_OWNER);
    subscribe_to_topic(inbox, inbox->trace_topic, SID_TRACE);
    kbn_nats_subscribe(inbox->nats, REQUESTS, NULL, SID_REQUESTS);
}

static void on_up(void *context) {
    kbn_nats_inbox *inbox = context;
    subscribe(inbox);
    claim_site(inbox);
    KBN_TABLE_EACH (site_state, state, inbox->states)
        post_state(inbox, state);
}

/* The router's journal keeps a subscription in the place of a retained request. */
static void take_request(const kbn_nats_inbox *inbox, const char *topic, kbn_cursor payload) {
    kbn_message request = {
        .topic = topic, .payload = payload.at, .payload_size = kbn_cursor_left(payload), .retain = true};
    inbox->env->events.request(inbox->env->events.context, topic + strlen("kbn/subscribe/"), &request);
}

static void on_message(void *context, const kbn_nats_message *message) {
    kbn_nats_inbox *inbox = context;
    const kbn_broker_events *events = &inbox->env->events;
    kbn_buffer_truncate(&inbox->name, 0);
    if (message->skipped_bytes || !kbn_nats_topic_of(message->subject, &inbox->name, NULL))
        return;
    const char *topic = inbox->name.data;
    if (kbn_text_starts_with(topic, "kbn/in/"))
        events->inbox(events->context, topic, message->payload);
    else if (strcmp(topic, inbox->trace_topic) == 0)
        events->trace_requested(events->context, message->payload);
    else if (strcmp(topic, inbox->owner_topic) == 0)
        inbox->has_heard_rival |= kbn_cursor_left(message->payload) != sizeof inbox->env->run ||
                                  memcmp(message->payload.at, &inbox->env->run, sizeof inbox->env->run) != 0;
    else if (kbn_text_starts_with(topic, "kbn/subscribe/") && !kbn_nats_env_is_watching(inbox->env))
        take_request(inbox, topic, message->payload);
}

static void on_denied(void *context, kbn_nats_violation violation, const char *subject) {
    kbn_nats_inbox *inbox = context;
    bool is_unused = strcmp(subject, REQUESTS) == 0 && !inbox->env->mesh->knowledge.subscribable.count;
    if (!is_unused && !*inbox->problem.text)
        kbn_fail(
            &inbox->problem,
            "the server does not let the router %s %.200s; let its user publish and subscribe to kbn.>, and "
            "reload the router",
            violation == KBN_NATS_PUBLISH_DENIED ? "publish on" : "subscribe to", subject);
}

/* ---- Its life ---- */

void kbn_nats_inbox_configure(kbn_nats_inbox *inbox) {
    if (!inbox->owner_topic) {
        inbox->owner_topic = kbn_router_own_topic(inbox->env->site->name, "owner");
        inbox->trace_topic = kbn_router_own_topic(inbox->env->site->name, KBN_TRACE_REQUESTS);
        inbox->traced_topic = kbn_router_own_topic(inbox->env->site->name, KBN_TRACE_ANSWERS);
    }
    kbn_nats_hooks hooks = {.up = on_up, .message = on_message, .denied = on_denied, .context = inbox};
    kbn_nats_env_connect(inbox->env, &inbox->nats, "inbox", NULL, hooks);
    if (kbn_nats_is_up(inbox->nats))
        subscribe(inbox);
}

bool kbn_nats_inbox_has_rival(const kbn_nats_inbox *inbox) {
    return inbox->env->now_ms < inbox->rival_until_ms;
}

/* While the main connection is down too, that one names the cause. */
static void look_for_refusal(kbn_nats_inbox *inbox) {
    const kbn_error *failure = kbn_nats_failure(inbox->nats);
    if (!failure || !kbn_nats_is_up(inbox->env->nats))
        inbox->refused_ms = 0;
    else if (!inbox->refused_ms)
        inbox->refused_ms = inbox->env->now_ms;
    else if (inbox->env->now_ms - inbox->refused_ms >= REFUSED_MS && !*inbox->problem.text)
        kbn_fail(&inbox->problem,
                 "the router cannot make its second connection (%.300s), so neighbours cannot reach it "
                 "through the server; check the server's limits on connections",
                 failure->text);
}

/* Two rivals go on answering each other, and so both know when the other has stopped. */
void kbn_nats_inbox_flush(kbn_nats_inbox *inbox) {
    kbn_nats_env *env = inbox->env;
    if (inbox->has_heard_rival && !kbn_nats_env_is_watching(env))
        inbox->rival_until_ms = env->now_ms + RIVAL_MS;
    inbox->has_heard_rival = false;
    if (kbn_nats_inbox_has_rival(inbox) && kbn_nats_env_is_due(env, inbox->next_claim_ms)) {
        inbox->next_claim_ms = env->now_ms + CLAIM_GAP_MS;
        claim_site(inbox);
    }
    look_for_refusal(inbox);
    kbn_nats_flush(inbox->nats);
}

void kbn_nats_inbox_close(kbn_nats_inbox *inbox) {
    kbn_nats_close(inbox->nats);
    kbn_table_clear(&inbox->states, free_state);
    free(inbox->owner_topic);
    free(inbox->trace_topic);
    free(inbox->traced_topic);
    kbn_buffer_free(&inbox->name);
}
