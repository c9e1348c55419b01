#include "broker.h"

#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"

enum { RECONNECT_MS = 100 };

/* It waits to be sent to a client. */
typedef struct {
    kbn_mqtt_packet_type type;
    int id;
    kbn_message *message;
    uint32_t identifier;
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

/* This takes the place of the socket under the real client. */
typedef struct connection {
    broker_session *session;
    kbn_mqtt *mqtt;
    kbn_mqtt_connect connect;
    char *client_id;
    bool persistent, up, paused;
    int last_id;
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
    KBN_EACH (each, *list)
        free(each->message);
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
    packet next = {.type = KBN_MQTT_PUBLISH, .message = copy_of(message), .identifier = by.identifier};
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

static void take_packet(broker_session *session, const kbn_mqtt_packet *taken) {
    broker *self = session->broker;
    packet answer = {.id = taken->packet_id};
    if (taken->type == KBN_MQTT_PUBLISH) {
        self->watchers.published(self->watchers.context, &taken->message);
        route(self, &taken->message, session);
        answer.type = taken->message.qos == 2 ? KBN_MQTT_PUBREC : KBN_MQTT_PUBACK;
        answer.due_ms = self->simulator->now_ms + self->answer_ms;
        if (taken->message.qos)
            enqueue(session, answer);
    } else if (taken->type == KBN_MQTT_PUBREL) {
        answer.type = KBN_MQTT_PUBCOMP;
        enqueue(session, answer);
    } else if (taken->subscription_count) {
        answer.type = taken->type == KBN_MQTT_SUBSCRIBE ? KBN_MQTT_SUBACK : KBN_MQTT_UNSUBACK;
        enqueue(session, answer);
    }
    for (size_t i = 0; i < taken->subscription_count; i++) {
        unsubscribe(session, taken->subscriptions[i].filter);
        if (taken->type == KBN_MQTT_SUBSCRIBE)
            subscribe(session, taken->subscriptions[i]);
    }
}

static void send_to(const connection *client, const kbn_mqtt_packet *sent) {
    KBN_AUTO_BUFFER bytes = {0};
    kbn_mqtt_encode(KBN_MQTT_5, sent, &bytes);
    kbn_error err;
    if (!kbn_mqtt_receive(client->mqtt, kbn_cursor_of(&bytes), client->session->broker->simulator->now_ms,
                          &err)) {
        kbn_log_error("the simulation is at fault: %s", err.text);
        abort();
    }
}

/* A session keeps the messages that the client has not read, and those of QoS 1 and 2 that it has not
 * acknowledged. */
static void disconnect(connection *client) {
    broker_session *session = client->session;
    size_t kept = 0;
    for (size_t i = 0; i < session->queue.count; i++) {
        packet each = session->queue.items[i];
        if (client->persistent && each.type == KBN_MQTT_PUBLISH && (each.message->qos || i >= session->read))
            session->queue.items[kept++] = each;
        else
            free(each.message);
    }
    session->queue.count = kept;
    session->read = 0;
    if (!client->persistent)
        unsubscribe(session, NULL);
    client->up = false;
}

static void connect_client(const simulator_event *event) {
    broker_session *session = event->subject;
    broker *self = session->broker;
    connection *client = session->client;
    if (!client || client->up || !self->reachable)
        return;
    kbn_mqtt_connack connack = kbn_mqtt_connack_defaults(KBN_MQTT_5);
    connack.session_present = session->present;
    connack.receive_maximum = self->receive_maximum;
    session->present = client->persistent;
    client->up = true;
    kbn_mqtt_begin(client->mqtt, &client->connect, self->simulator->now_ms);
    send_to(client, &(kbn_mqtt_packet){.type = KBN_MQTT_CONNACK, .connack = connack});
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
            kbn_mqtt_end(client->mqtt, &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE});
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
    connection *client = session->client;
    session->read_scheduled = false;
    if (!client || !client->up || client->paused)
        return;
    while (session->read < session->queue.count &&
           session->queue.items[session->read].due_ms <= self->simulator->now_ms) {
        packet next = session->queue.items[session->read++];
        kbn_mqtt_packet sent = {.type = next.type,
                                .packet_id = next.id,
                                .reason_count = 1,
                                .reasons = &(uint8_t){next.type == KBN_MQTT_SUBACK ? 2 : 0}};
        if (next.type == KBN_MQTT_PUBLISH) {
            self->watchers.handed_over(self->watchers.context, next.message);
            sent.message = *next.message;
            sent.packet_id = client->last_id = client->last_id % UINT16_MAX + 1;
            sent.identifiers[0] = next.identifier;
            sent.identifier_count = next.identifier != 0;
        }
        send_to(client, &sent);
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
                           .mqtt = kbn_mqtt_new(hooks, client),
                           .connect = {.version = KBN_MQTT_5, .manual_acks = target->manual_acks},
                           .client_id = kbn_strdup(target->client_id),
                           .persistent = target->session_expiry_s > 0};
    schedule_connect(session, 0);
    return client->mqtt;
}

void kbn_mqtt_close(kbn_mqtt *mqtt) {
    if (!mqtt)
        return;
    connection *client = kbn_mqtt_io(mqtt);
    disconnect(client);
    client->session->client = NULL;
    kbn_mqtt_free(mqtt);
    free(client->client_id);
    free(client);
}

bool kbn_mqtt_has_target(const kbn_mqtt *mqtt, const kbn_mqtt_target *target) {
    const connection *client = kbn_mqtt_io(mqtt);
    return kbn_text_equal(client->client_id, target->client_id);
}

const char *kbn_mqtt_url(const kbn_mqtt *mqtt) {
    (void)mqtt;
    return "mqtt://localhost";
}

void kbn_mqtt_flush(kbn_mqtt *mqtt) {
    connection *client = kbn_mqtt_io(mqtt);
    broker_session *session = client->session;
    client->paused = false;
    if (session->read) {
        clear(&(packets){.items = session->queue.items, .count = session->read});
        session->queue.count -= session->read;
        memmove(session->queue.items, session->queue.items + session->read,
                session->queue.count * sizeof(packet));
        session->read = 0;
    }
    KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = KBN_MQTT_5};
    for (;;) {
        kbn_cursor bytes = kbn_mqtt_output(mqtt), rest = bytes;
        kbn_mqtt_packet sent;
        if (kbn_mqtt_decode(&decoder, &rest, &sent, NULL) != KBN_MQTT_COMPLETE)
            break;
        take_packet(session, &sent);
        kbn_mqtt_written(mqtt, (size_t)(rest.at - bytes.at), session->broker->simulator->now_ms);
    }
    schedule_read(session);
}

void kbn_mqtt_pause(kbn_mqtt *mqtt) {
    connection *client = kbn_mqtt_io(mqtt);
    client->paused = true;
}
