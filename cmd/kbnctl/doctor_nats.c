/* Tries at each NATS server what a router, or a forger, would do there. It publishes only empty messages
 * under kbn., which routers ignore, and a request for the list of streams. */
#include <string.h>

#include "doctor.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "kbn/model/flow.h"
#include "kbn/net/handle.h"
#include "kbn/net/nats.h"
#include "kbn/net/nats_subject.h"
#include "kbn/router/broker/nats.h"
#include "kbn/router/link.h"

#define LIST_STREAMS "$JS.API.STREAM.LIST"
enum { LISTEN_MS = 2000, SID_ANSWER = 1, SID_FRAMES, SID_INTEREST };

typedef struct {
    enum { AS_ROUTER, AS_NEIGHBOUR, AS_STRANGER } role;
    const kbn_mesh_link *link;
    const kbn_strings *interest;
    kbn_nats *nats;
    kbn_buffer subject, streams;
    bool answered, has_jetstream;
    kbn_error failure;
    kbn_strings unwritable, unreadable;
    size_t frames;
} visit;

typedef struct {
    KBN_ARRAY(visit *) visits;
    kbn_strings interest;
    uv_prepare_t turn;
    int rounds;
} tour;

/* ---- Visiting ---- */

static void ask_as_router(visit *self) {
    KBN_AUTO_FREE char *answer =
        kbn_format("_INBOX.kbn-doctor-%llx", (unsigned long long)kbn_random_from_system().state);
    kbn_nats_subscribe(self->nats, answer, NULL, SID_ANSWER);
    kbn_nats_subscribe(self->nats, "kbn.in.*", NULL, SID_FRAMES);
    KBN_EACH (pattern, *self->interest) {
        kbn_nats_subscribe(self->nats, *pattern, NULL, SID_INTEREST);
        kbn_nats_unsubscribe(self->nats, SID_INTEREST);
    }
    self->has_jetstream = kbn_nats_server_of(self->nats)->has_jetstream;
    if (self->has_jetstream)
        kbn_nats_publish(self->nats, &(kbn_nats_message){.subject = LIST_STREAMS, .reply = answer}, NULL);
}

static void on_up(void *context) {
    visit *self = context;
    if (self->role == AS_ROUTER)
        ask_as_router(self);
    kbn_nats_publish(self->nats, &(kbn_nats_message){.subject = self->subject.data}, NULL);
    kbn_nats_ping(self->nats);
}

static void on_down(void *context, const kbn_error *err) {
    ((visit *)context)->failure = *err;
}

static void on_pong(void *context, uint64_t number) {
    (void)number;
    ((visit *)context)->answered = true;
}

static void on_message(void *context, const kbn_nats_message *message) {
    visit *self = context;
    self->frames += message->sid == SID_FRAMES && kbn_cursor_left(message->payload);
    if (message->sid == SID_ANSWER && !self->streams.size)
        kbn_buffer_add(&self->streams, message->payload.at, kbn_cursor_left(message->payload));
}

static void on_denied(void *context, kbn_nats_violation violation, const char *subject) {
    visit *self = context;
    kbn_strings_add(violation == KBN_NATS_PUBLISH_DENIED ? &self->unwritable : &self->unreadable, subject);
}

static void add_visit(tour *all, uv_loop_t *loop, visit plan, const kbn_urls *urls, kbn_login login) {
    visit *self = kbn_memdup(&plan, sizeof plan);
    KBN_AUTO_BUFFER topic = {0};
    if (plan.role == AS_ROUTER)
        kbn_buffer_add_text(&topic, "kbn/events/doctor");
    else
        kbn_inbox_topic(
            &(kbn_link_key){.from = plan.role == AS_STRANGER ? plan.link->key.to : plan.link->key.from},
            &topic);
    kbn_nats_subject_of(topic.data, &self->subject, NULL);
    self->nats = kbn_nats_open(loop, &(kbn_nats_target){.urls = *urls, .name = "kbn-doctor", .login = login},
                               (kbn_nats_hooks){.up = on_up,
                                                .down = on_down,
                                                .message = on_message,
                                                .pong = on_pong,
                                                .denied = on_denied,
                                                .context = self});
    KBN_APPEND(all->visits, self);
}

static void plan_tour(tour *all, uv_loop_t *loop, const kbn_router_config *config) {
    const kbn_mesh_broker *own = config->broker;
    kbn_login login = kbn_mesh_login(config->mesh, own);
    if (kbn_urls_are_nats(&own->urls)) {
        add_visit(all, loop, (visit){.role = AS_ROUTER, .interest = &all->interest}, &own->urls, login);
        const kbn_mesh_link *by_broker = kbnctl_find_link_by_broker(config);
        if (by_broker)
            add_visit(all, loop, (visit){.role = AS_STRANGER, .link = by_broker}, &own->urls,
                      (kbn_login){.ca_file = login.ca_file});
    }
    KBN_EACH (link, own->links) {
        const kbn_mesh_broker *far = kbn_mesh_find_broker(config->mesh, link->key.to, NULL);
        if (!far->dial_only && kbn_mesh_dials_nats(config->mesh, link))
            add_visit(all, loop, (visit){.role = AS_NEIGHBOUR, .link = link}, &link->urls,
                      kbn_mesh_login(config->mesh, far));
    }
}

static void on_turn(uv_prepare_t *turn) {
    KBN_EACH (each, ((tour *)turn->data)->visits)
        kbn_nats_flush((*each)->nats);
}

static bool is_waiting(const visit *self) {
    bool awaits_streams =
        self->has_jetstream && !self->streams.size && !self->unwritable.count && !self->unreadable.count;
    return self->answered ? awaits_streams : !*self->failure.text;
}

static void on_round(uv_timer_t *timer) {
    tour *all = timer->data;
    bool waiting = false;
    KBN_EACH (each, all->visits)
        waiting |= is_waiting(*each);
    if (++all->rounds * LISTEN_MS < 2 * KBN_NATS_CONNECT_MS && waiting) {
        kbn_timer_set(timer, on_round, LISTEN_MS);
        return;
    }
    KBN_EACH (each, all->visits)
        kbn_nats_close((*each)->nats);
    kbn_handle_free(timer);
    uv_close((uv_handle_t *)&all->turn, NULL);
}

/* ---- Judging ---- */

static const char *failure_of(const visit *self) {
    return *self->failure.text ? self->failure.text : "no answer";
}

static void judge_streams(const visit *self, xmlNode *findings) {
    if (self->has_jetstream && !self->streams.size) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "streams",
                           "JetStream does not list its streams to the router");
        return;
    }
    KBN_EACH (pattern, *self->interest) {
        if (kbn_nats_pattern_is_parent(self->interest, *pattern))
            continue;
        KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
        bool is_whole = kbn_nats_find_read_streams(kbn_cursor_of(&self->streams), *pattern, &names);
        KBN_EACH (name, names)
            kbnctl_add_finding(findings, KBNCTL_OK, "streams",
                               "the stream %s keeps %s%s for a router that is away", *name,
                               is_whole ? "" : "part of ", *pattern);
        if (!is_whole)
            kbnctl_add_finding(
                findings, KBNCTL_WARNING, "streams",
                "what is published on %s%s while the router is away is not forwarded; a JetStream "
                "stream would keep it",
                names.count ? "the rest of " : "", *pattern);
    }
}

static void judge_own(const visit *self, xmlNode *findings) {
    if (!self->answered) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "broker", "%s", failure_of(self));
        return;
    }
    size_t problems = self->unwritable.count;
    KBN_EACH (subject, self->unwritable)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "acl", "the router may not publish on %s here",
                           *subject);
    KBN_EACH (pattern, self->unreadable) {
        if (kbn_nats_pattern_is_parent(self->interest, *pattern))
            continue;
        problems++;
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "acl", "the router may not subscribe to %s here",
                           kbn_text_starts_with(*pattern, "_INBOX.") ? "_INBOX.>" : *pattern);
    }
    if (!problems)
        kbnctl_add_finding(findings, KBNCTL_OK, "acl",
                           "the router may use kbn.> here, and subscribe to what it forwards");
    if (self->frames)
        kbnctl_add_finding(findings, KBNCTL_OK, "inbox", "frames arrive, and the router may read them");
    judge_streams(self, findings);
}

static void judge(const visit *self, xmlNode *findings) {
    bool refused = self->unwritable.count;
    if (self->role == AS_ROUTER)
        judge_own(self, findings);
    else if (self->role == AS_NEIGHBOUR && !self->answered)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "link", "%s: %s",
                           kbn_link_describe(&self->link->key).text, failure_of(self));
    else if (self->role == AS_NEIGHBOUR)
        kbnctl_add_finding(
            findings, refused ? KBNCTL_PROBLEM : KBNCTL_OK, "acl", "%s: the router may %spublish on %s there",
            kbn_link_describe(&self->link->key).text, refused ? "not " : "", self->subject.data);
    else if (self->answered && !refused)
        kbnctl_add_finding(
            findings, KBNCTL_WARNING, "acl",
            "anyone may publish on %s here, and so forge messages; give the server users and permissions",
            self->subject.data);
    else if (self->answered || (*self->failure.text && self->failure.fault == KBN_FAULT_DENIED))
        kbnctl_add_finding(findings, KBNCTL_OK, "acl", "a client without a login may not publish on %s here",
                           self->subject.data);
}

void kbnctl_check_nats_servers(const kbn_router_config *config, xmlNode *findings) {
    KBN_AUTO(kbn_strings_free) kbn_strings sent = {0};
    tour all = {0};
    kbn_flows_sent_filters(config->mesh, config->broker, &sent);
    kbn_nats_patterns_of_interest(&sent, &all.interest);
    uv_loop_t loop;
    uv_loop_init(&loop);
    plan_tour(&all, &loop, config);
    uv_prepare_init(&loop, &all.turn);
    all.turn.data = &all;
    uv_prepare_start(&all.turn, on_turn);
    kbn_timer_set(kbn_timer_new(&loop, &all), on_round, all.visits.count ? LISTEN_MS : 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    KBN_EACH (each, all.visits) {
        visit *self = *each;
        judge(self, findings);
        kbn_buffer_free(&self->subject);
        kbn_buffer_free(&self->streams);
        kbn_strings_free(&self->unwritable);
        kbn_strings_free(&self->unreadable);
        free(self);
    }
    free(all.visits.items);
    kbn_strings_free(&all.interest);
}
