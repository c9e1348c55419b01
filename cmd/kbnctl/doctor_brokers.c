/* Tries at each broker what a router, or a forger, would do there. It publishes only empty messages under
 * kbn/, which routers ignore, and at QoS 1, so that the broker reports a refusal. */
#include <string.h>
#include <unistd.h>

#include "doctor.h"
#include "kbn/base/text.h"
#include "kbn/model/flow.h"
#include "kbn/model/mosquitto.h"
#include "kbn/model/topic.h"
#include "kbn/net/handle.h"
#include "kbn/net/mqtt.h"
#include "kbn/router/link.h"

enum { LISTEN_MS = 2000 };

typedef struct {
    enum { AS_ROUTER, AS_NEIGHBOUR, AS_STRANGER } role;
    const kbn_router_config *config;
    const kbn_mesh_link *link;
    kbn_mqtt *mqtt;
    kbn_buffer topic;
    bool answered, refused, failed;
    kbn_error failure;
    kbn_mqtt_connack connack;
    int inbox_packet_id, bridges_packet_id;
    char *inbox_refusal, *topics_refusal;
    kbn_strings bridges;
    size_t frames, messages;
} visit;

typedef struct {
    KBN_ARRAY(visit *) visits;
    uv_prepare_t turn;
    uv_timer_t *timer;
    int rounds;
} tour;

/* Returns a link to a neighbour that may leave frames on this site's broker, or NULL. */
const kbn_mesh_link *kbnctl_find_link_by_broker(const kbn_router_config *config) {
    KBN_EACH (link, config->broker->links)
        if (!kbn_mesh_is_direct_only(kbn_mesh_find_broker(config->mesh, link->key.to, NULL), link->key.from))
            return link;
    return NULL;
}

static void listen_as_router(visit *self) {
    KBN_AUTO(kbn_strings_free) kbn_strings sent = {0}, cover = {0};
    self->inbox_packet_id =
        kbn_mqtt_subscribe(self->mqtt, (kbn_mqtt_subscription){.filter = "kbn/in/+", .no_replay = true});
    kbn_flows_sent_filters(self->config->mesh, self->config->broker, &sent);
    KBN_EACH (filter, sent)
        kbn_topic_cover_add(&cover, *filter);
    KBN_EACH (filter, cover)
        kbn_mqtt_subscribe(self->mqtt, (kbn_mqtt_subscription){.filter = *filter, .no_replay = true});
    self->bridges_packet_id =
        kbn_mqtt_subscribe(self->mqtt, (kbn_mqtt_subscription){.filter = KBN_BRIDGE_STATES});
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    visit *self = context;
    self->connack = connack;
    self->failed = false;
    if (self->role == AS_ROUTER)
        listen_as_router(self);
    /* nats-server's MQTT port hangs up over a dot. */
    KBN_AUTO_FREE char *topic = kbn_topic_escape(self->topic.data, connack.version == KBN_MQTT_5 ? "" : ".");
    kbn_mqtt_publish(self->mqtt, &(kbn_message){.topic = topic, .qos = 1}, &(int){0}, NULL);
}

static void on_down(void *context, const kbn_error *err) {
    visit *self = context;
    self->failed = true;
    self->failure = *err;
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    visit *self = context;
    if (!kbn_topic_matches(KBN_BRIDGE_STATES, message->topic)) {
        self->frames += kbn_text_starts_with(message->topic, "kbn/in/") && message->payload_size;
        self->messages += !kbn_topic_is_local(message->topic) && !message->retain;
    } else if (message->payload_size && *(const char *)message->payload == '1') {
        const char *name = message->topic + strcspn(KBN_BRIDGE_STATES, "+");
        KBN_APPEND(self->bridges, kbn_strndup(name, strcspn(name, "/")));
    }
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    visit *self = context;
    self->answered = true;
    self->refused = answer->verdict == KBN_MQTT_REFUSED;
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    visit *self = context;
    if (answer->packet_id == self->inbox_packet_id)
        kbn_string_set(&self->inbox_refusal, answer->reason);
    else if (answer->reason && answer->packet_id != self->bridges_packet_id)
        kbn_string_set(&self->topics_refusal, answer->reason);
}

static void add_visit(tour *all, uv_loop_t *loop, visit plan, const kbn_urls *urls, kbn_login login) {
    visit *self = kbn_memdup(&plan, sizeof plan);
    if (plan.role == AS_ROUTER)
        kbn_buffer_add_text(&self->topic, "kbn/events/doctor");
    else
        kbn_inbox_topic(
            &(kbn_link_key){.from = plan.role == AS_STRANGER ? plan.link->key.to : plan.link->key.from},
            &self->topic);
    KBN_AUTO_FREE char *id = kbn_format("kbn-doctor-%d-%zu", getpid(), all->visits.count);
    self->mqtt = kbn_mqtt_open(
        loop, &(kbn_mqtt_target){.urls = *urls, .client_id = id, .login = login, .allow_311 = true},
        (kbn_mqtt_hooks){.up = on_up,
                         .down = on_down,
                         .message = on_message,
                         .published = on_published,
                         .subscribed = on_subscribed,
                         .context = self});
    KBN_APPEND(all->visits, self);
}

static void on_turn(uv_prepare_t *turn) {
    KBN_EACH (each, ((tour *)turn->data)->visits)
        kbn_mqtt_flush((*each)->mqtt);
}

static void on_round(uv_timer_t *timer) {
    tour *all = timer->data;
    bool waiting = false;
    KBN_EACH (each, all->visits)
        waiting |= !(*each)->answered && !(*each)->failed;
    if (++all->rounds * LISTEN_MS < 2 * KBN_MQTT_CONNECT_MS && waiting) {
        kbn_timer_set(timer, on_round, LISTEN_MS);
        return;
    }
    KBN_EACH (each, all->visits)
        kbn_mqtt_close((*each)->mqtt);
    kbn_handle_free(timer);
    uv_close((uv_handle_t *)&all->turn, NULL);
}

static const char *failure_of(const visit *self) {
    return self->failed ? self->failure.text : "no answer";
}

/* MQTT 3.1.1 acknowledges a message that it refuses, and a broker without QoS 1 answers none. */
static bool reports_refusals(const visit *self) {
    return self->connack.version == KBN_MQTT_5 && self->connack.max_qos > 0;
}

static void judge_inbox(const visit *self, xmlNode *findings) {
    if (self->inbox_refusal)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "inbox",
                           "the broker refuses the subscription to kbn/in/+: %s; no neighbour can reach the "
                           "router until it may read that",
                           self->inbox_refusal);
    else
        kbnctl_add_finding(
            findings, self->frames ? KBNCTL_OK : KBNCTL_WARNING, "inbox", "%s",
            self->frames
                ? "frames arrive, and the router may read them"
                : "nothing arrives: no neighbour's router dials here, or this one may not read kbn/in/+");
}

static void judge_own(const visit *self, xmlNode *findings) {
    if (!self->answered) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "broker", "%s", failure_of(self));
        return;
    }
    if (reports_refusals(self))
        kbnctl_add_finding(findings, self->refused ? KBNCTL_PROBLEM : KBNCTL_OK, "acl",
                           "the router may %swrite to kbn/events/# here", self->refused ? "not " : "");
    if (self->topics_refusal)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "acl",
                           "the broker refuses a subscription to what other sites want: %s; let the router "
                           "read those topics",
                           self->topics_refusal);
    if (kbnctl_find_link_by_broker(self->config))
        judge_inbox(self, findings);
    KBN_EACH (name, self->bridges)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "bridges",
                           "the bridge \"%s\" is connected; remove it if it carries topics that routers do",
                           *name);
    if (!self->bridges.count)
        kbnctl_add_finding(findings, KBNCTL_OK, "bridges", "the broker announces none");
}

static void judge_neighbour(const visit *self, xmlNode *findings) {
    const kbn_link_key *key = &self->link->key;
    if (!self->answered) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "link", "%s: %s", kbn_link_describe(key).text,
                           failure_of(self));
        return;
    }
    if (self->connack.version != KBN_MQTT_5)
        kbnctl_add_finding(
            findings, KBNCTL_OK, "link",
            "%s: the broker there answers in MQTT 3.1.1, which does not show what its ACL allows",
            kbn_link_describe(key).text);
    if (reports_refusals(self))
        kbnctl_add_finding(findings, self->refused ? KBNCTL_PROBLEM : KBNCTL_OK, "acl",
                           "%s: the router may %swrite to %s there", kbn_link_describe(key).text,
                           self->refused ? "not " : "", self->topic.data);
}

/* Where the router does not get in either, a stranger's failure proves nothing: it may be that of TLS. */
static void judge(const visit *self, bool router_is_out, xmlNode *findings) {
    bool written = self->answered && !self->refused;
    if (self->role == AS_ROUTER)
        judge_own(self, findings);
    else if (self->role == AS_NEIGHBOUR)
        judge_neighbour(self, findings);
    else if (written && !reports_refusals(self))
        kbnctl_add_finding(findings, KBNCTL_WARNING, "acl",
                           "anyone may connect here; see that the ACL keeps them from writing to %s",
                           self->topic.data);
    else if (written)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "acl",
                           "anyone may write to %s here, and so forge messages; give the broker an ACL",
                           self->topic.data);
    else if (self->answered || (self->failure.fault == KBN_FAULT_DENIED && !router_is_out))
        kbnctl_add_finding(findings, KBNCTL_OK, "acl", "a client without a login may not write to %s here",
                           self->topic.data);
}

static void plan_tour(tour *all, uv_loop_t *loop, const kbn_router_config *config, bool as_router) {
    const kbn_mesh_broker *own = config->broker;
    kbn_login login = kbn_mesh_login(config->mesh, own);
    if (as_router)
        add_visit(all, loop, (visit){.role = AS_ROUTER, .config = config}, &own->urls, login);
    const kbn_mesh_link *by_broker = kbnctl_find_link_by_broker(config);
    if (by_broker && kbn_urls_have_mqtt(&own->urls))
        add_visit(all, loop, (visit){.role = AS_STRANGER, .link = by_broker}, &own->urls,
                  (kbn_login){.ca_file = login.ca_file});
    KBN_EACH (link, own->links) {
        const kbn_mesh_broker *far = kbn_mesh_find_broker(config->mesh, link->key.to, NULL);
        if (!far->dial_only && kbn_urls_have_mqtt(&link->urls))
            add_visit(all, loop, (visit){.role = AS_NEIGHBOUR, .link = link}, &link->urls,
                      kbn_mesh_login(config->mesh, far));
    }
}

double kbnctl_check_brokers(const kbn_router_config *config, xmlNode *findings) {
    bool as_router = kbn_urls_have_mqtt(&config->broker->urls) && kbnctl_try_broker(config, findings);
    uv_loop_t loop;
    uv_loop_init(&loop);
    tour all = {.timer = kbn_timer_new(&loop, &all)};
    plan_tour(&all, &loop, config, as_router);
    uv_prepare_init(&loop, &all.turn);
    all.turn.data = &all;
    uv_prepare_start(&all.turn, on_turn);
    kbn_timer_set(all.timer, on_round, LISTEN_MS);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    double rate = -1;
    bool router_is_out = as_router && !all.visits.items[0]->answered;
    KBN_EACH (each, all.visits) {
        visit *self = *each;
        judge(self, router_is_out, findings);
        if (self->role == AS_ROUTER && self->answered)
            rate = 1000.0 * (double)self->messages / (all.rounds * LISTEN_MS);
        kbn_strings_free(&self->bridges);
        kbn_buffer_free(&self->topic);
        free(self->inbox_refusal);
        free(self->topics_refusal);
        free(self);
    }
    free(all.visits.items);
    return rate;
}
