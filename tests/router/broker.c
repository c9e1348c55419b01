#include "broker.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"

enum { RECONNECT_MS = 100 };

typedef struct {
    enum { PUBLISH, PUBACK, SUBSCRIBE, UNSUBSCRIBE, SUBACK } kind;
    int id;
    kbn_message *message;
    kbn_mqtt_subscription subscription; /* A packet to the broker owns its filter. */
    int64_t due_ms;
} packet;
typedef KBN_ARRAY(packet) packets;

struct broker_session {
    broker *broker;
    bool present;
    KBN_ARRAY(kbn_mqtt_subscription) subscriptions;
    /* The client has read the packets before `read`, and acknowledges them at its next flush. */
    packets queue;
    size_t read;
    bool read_scheduled;
    struct connection *client;
};

/* A kbn_mqtt is one of these. */
typedef struct connection {
    broker_session *session;
    kbn_mqtt_hooks hooks;
    char *client_id;
    bool persistent, up, paused;
    int last_id;
    packets unsent;
} connection;

/* ---- The broker ---- */

static kbn_message *copy_of(const kbn_message *message) {
    size_t topic_size = strlen(message->topic) + 1;
    kbn_message *copy =
        kbn_alloc(1, sizeof *copy + topic_size + message->properties_size + message->payload_size);
    char *topic = (char *)(copy + 1), *properties = topic + topic_size;
    char *payload = properties + message->properties_size;
    *copy = *message;
    copy->topic = memcpy(topic, message->topic, topic_size);
    if (message->properties_size)
        copy->properties = memcpy(properties, message->properties, message->properties_size);
    copy->payload =
        message->payload_size ? memcpy(payload, message->payload, message->payload_size) : payload;
    return copy;
}

static void clear(packets *list) {
    KBN_EACH (each, *list) {
        free(each->message);
        free((char *)each->subscription.filter);
    }
    list->count = 0;
}

static void read_packets(const simulator_event *event);

static void schedule_read(broker_session *session) {
    const connection *client = session->client;
    if (session->read_scheduled || session->read == session->queue.count || !client || !client->up)
        return;
    session->read_scheduled = true;
    simulator *all = session->broker->simulator;
    simulator_add(
        all, KBN_MAX(all->now_ms, session->queue.items[session->read].due_ms),
        (simulator_event){.happen = read_packets, .site = session->broker->site, .subject = session});
}

static void enqueue(broker_session *session, packet next) {
    KBN_APPEND(session->queue, next);
    schedule_read(session);
}

static void enqueue_message(broker_session *session, const kbn_message *message, kbn_mqtt_subscription by,
                            bool retain) {
    packet next = {.kind = PUBLISH, .message = copy_of(message), .subscription.identifier = by.identifier};
    next.message->qos = KBN_MIN(message->qos, by.qos);
    next.message->retain = retain;
    enqueue(session, next);
}

/* Like Mosquitto, it sends a copy for each subscription that matches. */
static void route(broker *self, const kbn_message *message, const broker_session *sender) {
    if (message->retain)
        free(message->payload_size ? kbn_table_put_text(&self->retained, message->topic, copy_of(message))
                                   : kbn_table_remove_text(&self->retained, message->topic));
    KBN_TABLE_EACH (broker_session, session, self->sessions)
        KBN_EACH (by, session->subscriptions)
            if (!(by->no_local && session == sender) && kbn_topic_matches(by->filter, message->topic))
                enqueue_message(session, message, *by, message->retain && by->retain_as_published);
}

static void unsubscribe(broker_session *session, const char *filter) {
    for (size_t i = session->subscriptions.count; i--;) {
        if (!filter || strcmp(session->subscriptions.items[i].filter, filter) == 0) {
            free((char *)session->subscriptions.items[i].filter);
            KBN_REMOVE(session->subscriptions, i);
        }
    }
}

static void subscribe(broker_session *session, kbn_mqtt_subscription subscription) {
    subscription.filter = kbn_strdup(subscription.filter);
    KBN_APPEND(session->subscriptions, subscription);
    if (subscription.no_replay)
        return;
    KBN_TABLE_EACH (kbn_message, value, session->broker->retained)
        if (kbn_topic_matches(subscription.filter, value->topic))
            enqueue_message(session, value, subscription, true);
}

static void take_packet(broker_session *session, const packet *taken) {
    broker *self = session->broker;
    if (taken->kind == PUBLISH) {
        self->watchers.published(self->watchers.context, taken->message);
        route(self, taken->message, session);
        if (taken->message->qos)
            enqueue(session, (packet){.kind = PUBACK,
                                      .id = taken->id,
                                      .due_ms = self->simulator->now_ms + self->answer_ms});
        return;
    }
    unsubscribe(session, taken->subscription.filter);
    enqueue(session, (packet){.kind = SUBACK, .id = taken->id});
    if (taken->kind == SUBSCRIBE)
        subscribe(session, taken->subscription);
}

/* A session keeps the messages that the client has not read, and those of QoS 1 and 2 that it has not
 * acknowledged. */
static void disconnect(connection *client) {
    broker_session *session = client->session;
    size_t kept = 0;
    for (size_t i = 0; i < session->queue.count; i++) {
        packet each = session->queue.items[i];
        if (client->persistent && each.kind == PUBLISH && (each.message->qos || i >= session->read))
            session->queue.items[kept++] = each;
        else
            free(each.message);
    }
    session->queue.count = kept;
    session->read = 0;
    if (!client->persistent)
        unsubscribe(session, NULL);
    clear(&client->unsent);
    client->up = false;
}

static void connect_client(const simulator_event *event) {
    broker_session *session = event->subject;
    broker *self = session->broker;
    connection *client = session->client;
    if (!client || client->up || !self->reachable)
        return;
    kbn_mqtt_connack connack = {.session_present = session->present,
                                .receive_maximum = self->receive_maximum};
    session->present = client->persistent;
    client->up = true;
    client->hooks.up(client->hooks.context, connack);
    self->watchers.woken(self->watchers.context);
    schedule_read(session);
}

static void schedule_connect(broker_session *session, int64_t wait_ms) {
    const broker *self = session->broker;
    simulator_add(self->simulator, self->simulator->now_ms + wait_ms,
                  (simulator_event){.happen = connect_client, .site = self->site, .subject = session});
}

void broker_set_reachable(broker *self, bool reachable) {
    self->reachable = reachable;
    KBN_TABLE_EACH (broker_session, session, self->sessions) {
        connection *client = session->client;
        if (reachable) {
            schedule_connect(session, RECONNECT_MS);
        } else if (client && client->up) {
            disconnect(client);
            if (client->hooks.down)
                client->hooks.down(client->hooks.context, &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE});
            self->watchers.woken(self->watchers.context);
        }
    }
}

void broker_publish(broker *self, const kbn_message *message) {
    route(self, message, NULL);
}

const kbn_message *broker_retained(const broker *self, const char *topic) {
    return kbn_table_get_text(&self->retained, topic);
}

uv_loop_t *broker_as_loop(broker *self) {
    return (uv_loop_t *)self;
}

static void free_session(void *value) {
    broker_session *session = value;
    unsubscribe(session, NULL);
    clear(&session->queue);
    free(session->subscriptions.items);
    free(session->queue.items);
    free(session);
}

void broker_free(broker *self) {
    kbn_table_clear(&self->sessions, free_session);
    kbn_table_clear(&self->retained, free);
}

/* ---- The client ---- */

static void read_packets(const simulator_event *event) {
    broker_session *session = event->subject;
    const broker *self = session->broker;
    const connection *client = session->client;
    session->read_scheduled = false;
    if (!client || !client->up || client->paused)
        return;
    const kbn_mqtt_hooks *hooks = &client->hooks;
    while (session->read < session->queue.count &&
           session->queue.items[session->read].due_ms <= self->simulator->now_ms) {
        packet next = session->queue.items[session->read++];
        if (next.kind == PUBLISH) {
            self->watchers.handed_over(self->watchers.context, next.message);
            hooks->message(
                hooks->context, next.message,
                &(kbn_mqtt_arrival){.identifiers = {next.subscription.identifier}, .identifier_count = 1});
        } else if (next.kind == PUBACK) {
            hooks->published(hooks->context, &(kbn_mqtt_answer){.packet_id = next.id});
        } else if (hooks->subscribed) {
            hooks->subscribed(hooks->context, &(kbn_mqtt_answer){.packet_id = next.id});
        }
    }
    self->watchers.woken(self->watchers.context);
}

kbn_mqtt *kbn_mqtt_open(uv_loop_t *loop, const kbn_mqtt_target *target, kbn_mqtt_hooks hooks) {
    broker *self = (broker *)loop;
    broker_session *session = kbn_table_get_text(&self->sessions, target->client_id);
    if (!session) {
        session = kbn_alloc(1, sizeof *session);
        session->broker = self;
        kbn_table_put_text(&self->sessions, target->client_id, session);
    }
    connection *client = session->client = kbn_alloc(1, sizeof *client);
    *client = (connection){.session = session,
                           .hooks = hooks,
                           .client_id = kbn_strdup(target->client_id),
                           .persistent = target->session_expiry_s > 0};
    schedule_connect(session, 0);
    return (kbn_mqtt *)client;
}

void kbn_mqtt_close(kbn_mqtt *mqtt) {
    connection *client = (connection *)mqtt;
    if (!client)
        return;
    disconnect(client);
    client->session->client = NULL;
    free(client->unsent.items);
    free(client->client_id);
    free(client);
}

bool kbn_mqtt_has_target(const kbn_mqtt *mqtt, const kbn_mqtt_target *target) {
    const connection *client = (const connection *)mqtt;
    return kbn_text_equal(client->client_id, target->client_id);
}

bool kbn_mqtt_is_up(const kbn_mqtt *mqtt) {
    const connection *client = (const connection *)mqtt;
    return client->up;
}

const char *kbn_mqtt_url(const kbn_mqtt *mqtt) {
    (void)mqtt;
    return "mqtt://localhost";
}

/* Returns its packet identifier, or 0 without a connection. */
static int send_later(connection *client, packet next) {
    next.id = ++client->last_id;
    KBN_APPEND(client->unsent, next);
    if (client->up)
        return next.id;
    clear(&client->unsent);
    return 0;
}

bool kbn_mqtt_publish(kbn_mqtt *mqtt, const kbn_message *message, int *id, kbn_error *err) {
    connection *client = (connection *)mqtt;
    int sent = send_later(client, (packet){.kind = PUBLISH, .message = copy_of(message)});
    if (id)
        *id = sent;
    return sent || kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "there is no connection");
}

int kbn_mqtt_subscribe(kbn_mqtt *mqtt, kbn_mqtt_subscription subscription) {
    connection *client = (connection *)mqtt;
    subscription.filter = kbn_strdup(subscription.filter);
    return send_later(client, (packet){.kind = SUBSCRIBE, .subscription = subscription});
}

int kbn_mqtt_unsubscribe(kbn_mqtt *mqtt, const char *filter) {
    connection *client = (connection *)mqtt;
    return send_later(client, (packet){.kind = UNSUBSCRIBE, .subscription.filter = kbn_strdup(filter)});
}

/* The flush that follows acknowledges all that was read. */
void kbn_mqtt_ack_through(kbn_mqtt *mqtt, uint64_t token) {
    (void)mqtt, (void)token;
}

void kbn_mqtt_flush(kbn_mqtt *mqtt) {
    connection *client = (connection *)mqtt;
    broker_session *session = client->session;
    client->paused = false;
    if (session->read) {
        clear(&(packets){.items = session->queue.items, .count = session->read});
        session->queue.count -= session->read;
        memmove(session->queue.items, session->queue.items + session->read,
                session->queue.count * sizeof(packet));
        session->read = 0;
    }
    KBN_EACH (sent, client->unsent) {
        take_packet(session, sent);
        if (sent->kind == PUBLISH && !sent->message->qos && client->hooks.published)
            client->hooks.published(client->hooks.context, &(kbn_mqtt_answer){.packet_id = sent->id});
    }
    clear(&client->unsent);
    schedule_read(session);
}

void kbn_mqtt_pause(kbn_mqtt *mqtt) {
    connection *client = (connection *)mqtt;
    client->paused = true;
}
