#include <string.h>

#include "kbn/base/log.h"
#include "kbn/model/topic.h"
#include "kbn/net/mqtt_logged.h"
#include "kbn/router/link/mqtt.h"

enum {
    /* Mosquitto queues 1,000 messages for a client, and all links into a site share that for its inbox. */
    INBOX_FRAMES = 800,
    MIN_FRAMES_IN_FLIGHT = 16,
};

typedef struct {
    uv_loop_t *loop;
    kbn_link_outbox outbox;
    kbn_link_events events;
    const kbn_mesh_link *link; /* It is NULL before the first configure(). */
    size_t max_in_flight;
    kbn_logged_mqtt client; /* to the neighbour's broker */
    kbn_error failure;      /* the latest, until it is connected */
    kbn_buffer inbox_topic, outbox_topic;
    /* nats-server's MQTT port hangs up over a dot in a topic. It also refuses a filter with one, so a link
     * whose topics have a dot awaits the answer to its subscription, and then escapes the dots if need be. */
    int trial_packet_id;
    char *escaped_inbox_topic;
} transport;

static void report_change(const transport *self) {
    self->events.connection_changed(self->events.context, &self->link->key);
}

/* The neighbour leaves its frames there if it cannot connect to this site's broker. Its topic has this site's
 * name, as the inbox's has. Returns the packet identifier if the filter has a dot, and else 0. */
static int subscribe_to_outbox(const transport *self, const char *characters_to_escape) {
    const kbn_link_key *key = &self->link->key;
    KBN_AUTO_BUFFER topic = {0};
    kbn_outbox_topic(&(kbn_link_key){.from = key->to, .to = key->from, .name = key->name}, &topic);
    KBN_AUTO_FREE char *filter = kbn_topic_escape(topic.data, characters_to_escape);
    int packet_id =
        kbn_mqtt_subscribe(self->client.mqtt, (kbn_mqtt_subscription){.filter = filter, .no_replay = true});
    return strchr(filter, '.') ? packet_id : 0;
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    transport *self = context;
    int packet_id = subscribe_to_outbox(self, "");
    self->trial_packet_id = connack.version == KBN_MQTT_311 ? packet_id : 0;
    kbn_string_set(&self->escaped_inbox_topic, NULL);
    kbn_logged_mqtt_log_up(&self->client, kbn_link_describe(&self->link->key).text);
    self->failure = (kbn_error){0};
    report_change(self);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    transport *self = context;
    if (answer->packet_id != self->trial_packet_id)
        return;
    self->trial_packet_id = 0;
    if (answer->reason) {
        subscribe_to_outbox(self, ".");
        self->escaped_inbox_topic = kbn_topic_escape(self->inbox_topic.data, ".");
    }
    report_change(self);
}

static void on_down(void *context, const kbn_error *err) {
    transport *self = context;
    /* After a further failed attempt, frames go on through the outbox as before. */
    if (!self->client.failure)
        report_change(self);
    /* A link that also has URLs of other kinds opens a new client for each round of attempts. */
    if (!self->client.failure && *self->failure.text)
        self->client.failure = kbn_strdup(self->failure.text);
    self->failure = *err;
    kbn_logged_mqtt_log_down(&self->client, kbn_link_describe(&self->link->key).text, err);
    if (self->events.exhausted && kbn_mqtt_is_exhausted(self->client.mqtt))
        self->events.exhausted(self->events.context, &self->link->key);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    const transport *self = context;
    self->events.frame(self->events.context, self->link->key.to,
                       kbn_cursor_over(message->payload, message->payload_size));
}

static void connect_to(transport *self, const kbn_mesh *mesh, const kbn_mesh_broker *far) {
    const kbn_link_key *key = &self->link->key;
    KBN_AUTO_FREE char *client_id =
        key->name ? kbn_format("kbn-link-%s:%s", key->from, key->name) : kbn_format("kbn-link-%s", key->from);
    kbn_mqtt_target target = {.urls = self->link->urls,
                              .client_id = client_id,
                              .source = self->link->source,
                              .metered = self->link->metered,
                              .login = kbn_mesh_login(mesh, far),
                              .allow_311 = true};
    kbn_logged_mqtt_connect(&self->client, self->loop, &target,
                            (kbn_mqtt_hooks){.up = on_up,
                                             .down = on_down,
                                             .message = on_message,
                                             .subscribed = on_subscribed,
                                             .context = self});
}

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_link *link, bool enabled) {
    transport *self = context;
    if (!self->link) {
        kbn_inbox_topic(&link->key, &self->inbox_topic);
        kbn_outbox_topic(&link->key, &self->outbox_topic);
    }
    const kbn_mesh_broker *far = kbn_mesh_find_broker(mesh, link->key.to, NULL);
    self->link = link;
    self->max_in_flight = KBN_MAX(INBOX_FRAMES / KBN_MAX(far->links.count, 1), MIN_FRAMES_IN_FLIGHT);
    bool was_up = kbn_logged_mqtt_is_up(&self->client);
    if (enabled && !far->dial_only && kbn_urls_have_mqtt(&link->urls))
        connect_to(self, mesh, far);
    else
        kbn_logged_mqtt_close(&self->client);
    if (was_up && !kbn_logged_mqtt_is_up(&self->client))
        report_change(self);
}

static size_t max_in_flight(const void *self) {
    return ((const transport *)self)->max_in_flight;
}

static bool send_frame(void *context, kbn_cursor frame) {
    const transport *self = context;
    if (!kbn_logged_mqtt_is_up(&self->client) || self->trial_packet_id)
        return self->outbox.post(self->outbox.context, self->outbox_topic.data, frame);
    kbn_message message = {.topic =
                               self->escaped_inbox_topic ? self->escaped_inbox_topic : self->inbox_topic.data,
                           .payload = frame.at,
                           .payload_size = kbn_cursor_left(frame),
                           .qos = 0};
    return kbn_mqtt_publish(self->client.mqtt, &message, NULL, NULL);
}

static void flush(void *context) {
    const transport *self = context;
    if (self->client.mqtt)
        kbn_mqtt_flush(self->client.mqtt);
}

static void reconnect(void *context, const char *why) {
    const transport *self = context;
    if (kbn_logged_mqtt_is_up(&self->client))
        kbn_mqtt_reconnect(self->client.mqtt, why);
}

static const char *url(const void *context) {
    const transport *self = context;
    return kbn_logged_mqtt_is_up(&self->client) ? kbn_mqtt_url(self->client.mqtt) : NULL;
}

static const kbn_error *failure(const void *context) {
    const transport *self = context;
    return self->client.failure ? &self->failure : NULL;
}

static void close_transport(void *context) {
    transport *self = context;
    kbn_logged_mqtt_close(&self->client);
    kbn_buffer_free(&self->inbox_topic);
    kbn_buffer_free(&self->outbox_topic);
    free(self->escaped_inbox_topic);
    free(self);
}

kbn_link_transport kbn_mqtt_transport_new(uv_loop_t *loop, kbn_link_outbox outbox, kbn_link_events events) {
    static const kbn_link_ops ops = {
        .configure = configure,
        .max_in_flight = max_in_flight,
        .send = send_frame,
        .flush = flush,
        .reconnect = reconnect,
        .url = url,
        .failure = failure,
        .close = close_transport,
    };
    transport *self = kbn_alloc(1, sizeof *self);
    *self = (transport){.loop = loop, .outbox = outbox, .events = events};
    return (kbn_link_transport){.ops = &ops, .self = self};
}
