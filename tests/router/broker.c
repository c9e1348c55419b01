#include "broker.h"

#include <string.h>

#include "kbn/model/topic.h"

/* A message of QoS 1 or 2 that is on its way to a session, or from it. */
typedef struct {
    kbn_message *message;
    int packet_id;
    uint32_t identifier;
    int64_t held_ms;            /* when one from the session came */
    bool was_sent, is_received; /* The second says that its PUBREC has come. */
} transfer;
typedef KBN_ARRAY(transfer) transfers;

struct broker_session {
    char *client_id;
    bool is_persistent;
    KBN_ARRAY(kbn_mqtt_subscription) subscriptions;
    transfers outgoing, incoming;
    int last_id;
    broker_socket *socket; /* or NULL */
};

/* ---- State ---- */

static kbn_message *copy_of(const kbn_message *message) {
    size_t topic_size = strlen(message->topic) + 1;
    kbn_message *copy =
        kbn_realloc(NULL, 1, sizeof *copy + topic_size + message->properties_size + message->payload_size);
    char *topic = (char *)(copy + 1), *properties = topic + topic_size;
    char *payload = properties + message->properties_size;
    *copy = *message;
    copy->topic = memcpy(topic, message->topic, topic_size);
    copy->properties =
        message->properties_size ? memcpy(properties, message->properties, message->properties_size) : NULL;
    copy->payload =
        message->payload_size ? memcpy(payload, message->payload, message->payload_size) : payload;
    return copy;
}

static void unsubscribe(broker_session *session, const char *filter) {
    for (size_t i = session->subscriptions.count; i--;) {
        if (!filter || strcmp(session->subscriptions.items[i].filter, filter) == 0) {
            free((char *)session->subscriptions.items[i].filter);
            KBN_REMOVE(session->subscriptions, i);
        }
    }
}

static void add_subscription(broker_session *session, kbn_mqtt_subscription subscription) {
    subscription.filter = kbn_strdup(subscription.filter);
    KBN_APPEND(session->subscriptions, subscription);
}

static void free_transfers(transfers *list) {
    KBN_EACH (each, *list)
        free(each->message);
    free(list->items);
}

static void free_session(void *value) {
    broker_session *session = value;
    unsubscribe(session, NULL);
    free(session->subscriptions.items);
    free_transfers(&session->outgoing);
    free_transfers(&session->incoming);
    free(session->client_id);
    free(session);
}

static void free_state(broker_state *state) {
    kbn_table_clear(&state->sessions, free_session);
    kbn_table_clear(&state->retained, free);
}

static broker_session *add_session(broker_state *state, const char *client_id) {
    broker_session *session = kbn_alloc(1, sizeof *session);
    session->client_id = kbn_strdup(client_id);
    kbn_table_put_text(&state->sessions, client_id, session);
    return session;
}

static void copy_transfers(transfers *to, const transfers *from) {
    KBN_EACH (each, *from) {
        transfer copy = *each;
        copy.message = copy_of(each->message);
        KBN_APPEND(*to, copy);
    }
}

static void copy_state(broker_state *to, const broker_state *from) {
    free_state(to);
    KBN_TABLE_EACH (kbn_message, value, from->retained)
        kbn_table_put_text(&to->retained, value->topic, copy_of(value));
    KBN_TABLE_EACH (broker_session, session, from->sessions) {
        if (!session->is_persistent)
            continue;
        broker_session *copy = add_session(to, session->client_id);
        copy->is_persistent = true;
        copy->last_id = session->last_id;
        KBN_EACH (subscription, session->subscriptions)
            add_subscription(copy, *subscription);
        copy_transfers(&copy->outgoing, &session->outgoing);
        copy_transfers(&copy->incoming, &session->incoming);
    }
}

/* ---- Sending ---- */

/* Returns false if the packet is dropped. */
static bool send_packet(broker_socket *socket, const kbn_mqtt_packet *packet) {
    if (!socket || (socket->session->is_persistent && socket->output_packets >= socket->broker->max_waiting))
        return false;
    kbn_mqtt_encode(KBN_MQTT_5, packet, &socket->output);
    socket->output_packets++;
    socket->changed(socket);
    return true;
}

static void answer(broker_socket *socket, kbn_mqtt_packet_type type, int packet_id) {
    send_packet(socket, &(kbn_mqtt_packet){.type = type, .packet_id = packet_id});
}

static bool send_transfer(broker_socket *socket, transfer *next) {
    kbn_mqtt_packet packet = {.type = next->is_received ? KBN_MQTT_PUBREL : KBN_MQTT_PUBLISH,
                              .packet_id = next->packet_id,
                              .message = *next->message,
                              .dup = next->was_sent,
                              .identifiers = {next->identifier},
                              .identifier_count = next->identifier != 0};
    next->was_sent |= socket != NULL;
    return send_packet(socket, &packet);
}

static void deliver(broker *self, broker_session *session, kbn_message message, kbn_mqtt_subscription by) {
    message.qos = KBN_MIN(message.qos, by.qos);
    transfer next = {.message = &message, .identifier = by.identifier};
    if (message.qos)
        next.packet_id = session->last_id = session->last_id % UINT16_MAX + 1;
    bool is_kept = message.qos && (session->socket || session->outgoing.count < self->max_queued);
    bool is_sent = send_transfer(session->socket, &next);
    if (is_kept) {
        next.message = copy_of(&message);
        KBN_APPEND(session->outgoing, next);
    } else if (!is_sent) {
        self->watchers.lost(self->watchers.context, &message);
    }
}

/* It sends a copy for each subscription that matches. Returns whether there is a persistent one. */
static bool route(broker *self, const kbn_message *message, const broker_session *sender) {
    if (message->retain)
        free(message->payload_size ? kbn_table_put_text(&self->now.retained, message->topic, copy_of(message))
                                   : kbn_table_remove_text(&self->now.retained, message->topic));
    bool is_taken = false;
    KBN_TABLE_EACH (broker_session, session, self->now.sessions) {
        KBN_EACH (by, session->subscriptions) {
            if ((by->no_local && session == sender) || !kbn_topic_matches(by->filter, message->topic))
                continue;
            kbn_message copy = *message;
            copy.retain &= by->retain_as_published;
            deliver(self, session, copy, *by);
            is_taken |= session->is_persistent;
        }
    }
    return is_taken;
}

/* ---- Packets from a client ---- */

static transfer *find(transfers *list, int packet_id) {
    KBN_EACH (each, *list)
        if (each->packet_id == packet_id)
            return each;
    return NULL;
}

static void finish(transfers *list, transfer *done) {
    if (!done)
        return;
    free(done->message);
    KBN_REMOVE(*list, (size_t)(done - list->items));
}

static void take_connect(broker_socket *socket, const kbn_mqtt_packet *packet) {
    broker *self = socket->broker;
    broker_session *session = kbn_table_get_text(&self->now.sessions, packet->connect.client_id);
    if (session && session->socket)
        broker_close_socket(session->socket);
    session = kbn_table_get_text(&self->now.sessions, packet->connect.client_id);
    kbn_mqtt_connack connack = kbn_mqtt_connack_defaults(KBN_MQTT_5);
    connack.session_present = session != NULL;
    connack.receive_maximum = self->receive_maximum;
    if (!session)
        session = add_session(&self->now, packet->connect.client_id);
    session->is_persistent = packet->connect.session_expiry_s > 0;
    session->socket = socket;
    socket->session = session;
    send_packet(socket, &(kbn_mqtt_packet){.type = KBN_MQTT_CONNACK, .connack = connack});
    KBN_EACH (each, session->outgoing)
        send_transfer(socket, each);
}

static void pass_on(broker_socket *socket, const kbn_message *message, int64_t read_ms) {
    socket->broker->watchers.published(socket->broker->watchers.context, message, read_ms);
    route(socket->broker, message, socket->session);
}

static void take_publish(broker_socket *socket, const kbn_mqtt_packet *packet) {
    transfers *incoming = &socket->session->incoming;
    if (packet->message.qos < 2)
        pass_on(socket, &packet->message, socket->broker->simulator->now_ms);
    else if (!find(incoming, packet->packet_id))
        KBN_APPEND(*incoming, (transfer){.message = copy_of(&packet->message),
                                         .packet_id = packet->packet_id,
                                         .held_ms = socket->broker->simulator->now_ms});
    if (packet->message.qos)
        answer(socket, packet->message.qos == 1 ? KBN_MQTT_PUBACK : KBN_MQTT_PUBREC, packet->packet_id);
}

static void take_pubrel(broker_socket *socket, int packet_id) {
    transfer *held = find(&socket->session->incoming, packet_id);
    if (held)
        pass_on(socket, held->message, held->held_ms);
    finish(&socket->session->incoming, held);
    answer(socket, KBN_MQTT_PUBCOMP, packet_id);
}

static void replay(broker_socket *socket, kbn_mqtt_subscription subscription) {
    KBN_TABLE_EACH (kbn_message, value, socket->broker->now.retained)
        if (kbn_topic_matches(subscription.filter, value->topic))
            deliver(socket->broker, socket->session, *value, subscription);
}

static void take_filters(broker_socket *socket, const kbn_mqtt_packet *packet) {
    bool subscribes = packet->type == KBN_MQTT_SUBSCRIBE;
    KBN_AUTO_FREE uint8_t *reasons = kbn_alloc(packet->subscription_count, 1);
    for (size_t i = 0; i < packet->subscription_count; i++) {
        kbn_mqtt_subscription subscription = packet->subscriptions[i];
        subscription.identifier = packet->subscriptions->identifier;
        reasons[i] = (uint8_t)subscription.qos;
        unsubscribe(socket->session, subscription.filter);
        if (subscribes)
            add_subscription(socket->session, subscription);
    }
    send_packet(socket, &(kbn_mqtt_packet){.type = subscribes ? KBN_MQTT_SUBACK : KBN_MQTT_UNSUBACK,
                                           .packet_id = packet->packet_id,
                                           .reasons = reasons,
                                           .reason_count = packet->subscription_count});
    for (size_t i = 0; subscribes && i < packet->subscription_count; i++)
        if (!packet->subscriptions[i].no_replay)
            replay(socket, packet->subscriptions[i]);
}

void broker_take_packet(broker_socket *socket, const kbn_mqtt_packet *packet) {
    transfer *sent = socket->session ? find(&socket->session->outgoing, packet->packet_id) : NULL;
    if (packet->type == KBN_MQTT_CONNECT) {
        take_connect(socket, packet);
    } else if (!socket->session || packet->type == KBN_MQTT_DISCONNECT) {
        broker_close_socket(socket);
    } else if (packet->type == KBN_MQTT_PUBLISH) {
        take_publish(socket, packet);
    } else if (packet->type == KBN_MQTT_PUBREL) {
        take_pubrel(socket, packet->packet_id);
    } else if (packet->type == KBN_MQTT_PUBACK || packet->type == KBN_MQTT_PUBCOMP) {
        finish(&socket->session->outgoing, sent);
    } else if (packet->type == KBN_MQTT_PUBREC) {
        if (sent)
            sent->is_received = true;
        answer(socket, KBN_MQTT_PUBREL, packet->packet_id);
    } else if (packet->type == KBN_MQTT_PINGREQ) {
        answer(socket, KBN_MQTT_PINGRESP, 0);
    } else {
        take_filters(socket, packet);
    }
}

void broker_close_socket(broker_socket *socket) {
    broker_session *session = socket->session;
    if (socket->is_closed)
        return;
    socket->is_closed = true;
    socket->session = NULL;
    if (session)
        session->socket = NULL;
    if (session && !session->is_persistent)
        free_session(kbn_table_remove_text(&socket->broker->now.sessions, session->client_id));
    socket->changed(socket);
}

/* ---- What tests do ---- */

static void close_sockets(broker *self) {
    KBN_EACH (socket, self->sockets)
        broker_close_socket(*socket);
}

void broker_set_reachable(broker *self, bool reachable) {
    self->reachable = reachable;
    if (!reachable)
        close_sockets(self);
}

void broker_save(broker *self) {
    copy_state(&self->saved, &self->now);
}

static void report_transfers(const broker *self, void (*watcher)(void *, const kbn_message *)) {
    KBN_TABLE_EACH (broker_session, session, self->now.sessions) {
        KBN_EACH (each, session->outgoing)
            if (!each->is_received)
                watcher(self->watchers.context, each->message);
        KBN_EACH (each, session->incoming)
            watcher(self->watchers.context, each->message);
    }
}

void broker_crash(broker *self) {
    close_sockets(self);
    report_transfers(self, self->watchers.lost);
    copy_state(&self->now, &self->saved);
    report_transfers(self, self->watchers.revived);
}

void broker_publish(broker *self, const kbn_message *message) {
    if (!route(self, message, NULL))
        self->watchers.lost(self->watchers.context, message);
}

const kbn_message *broker_retained(const broker *self, const char *topic) {
    return kbn_table_get_text(&self->now.retained, topic);
}

void broker_free(broker *self) {
    free_state(&self->now);
    free_state(&self->saved);
    KBN_EACH (socket, self->sockets) {
        kbn_buffer_free(&(*socket)->output);
        free(*socket);
    }
    free(self->sockets.items);
}
