#include "connection.h"

#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"

enum { RECONNECT_MS = 100 };

typedef struct connection connection;

/* The broker owns it, so that events may outlive the client. */
typedef struct {
    broker_socket socket;
    connection *client; /* It is NULL once the client has let go. */
    bool is_persistent, is_read_due, loses_input;
    int64_t free_ms; /* What the client writes arrives in order. */
} pipe_ends;

struct connection {
    broker *broker;
    kbn_mqtt *mqtt;
    kbn_mqtt_connect connect;
    pipe_ends *pipe;
    bool is_paused;
    int64_t tick_ms;
};

static int64_t now_ms(const broker *self) {
    return self->simulator->now_ms;
}

static void schedule(pipe_ends *pipe, int64_t at_ms, simulator_event event) {
    event.site = pipe->socket.broker->site;
    event.subject = pipe;
    simulator_add(pipe->socket.broker->simulator, at_ms, event);
}

static void expect(bool condition, const kbn_error *err) {
    if (condition)
        return;
    kbn_log_error("the simulation is at fault: %s", err->text);
    abort();
}

/* Shows a watcher each message of QoS 0 in these packets, or with `any_qos` each message. */
static void watch_messages(const broker *self, kbn_cursor bytes, bool any_qos,
                           void (*watcher)(void *, const kbn_message *)) {
    KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = KBN_MQTT_5};
    for (kbn_mqtt_packet packet; kbn_mqtt_decode(&decoder, &bytes, &packet, NULL) == KBN_MQTT_COMPLETE;)
        if (packet.type == KBN_MQTT_PUBLISH && (any_qos || !packet.message.qos))
            watcher(self->watchers.context, &packet.message);
}

/* ---- From the client to the broker ---- */

static void broker_reads(const simulator_event *event) {
    pipe_ends *pipe = event->subject;
    const broker *self = pipe->socket.broker;
    KBN_AUTO(kbn_mqtt_decoder_free) kbn_mqtt_decoder decoder = {.version = KBN_MQTT_5};
    kbn_cursor bytes = kbn_cursor_over(event->bytes, event->size);
    if (pipe->socket.is_closed || pipe->loses_input) {
        watch_messages(self, bytes, false, self->watchers.lost);
        return;
    }
    while (kbn_cursor_more(&bytes)) {
        kbn_mqtt_packet packet;
        kbn_error err = {.text = "a packet is cut short"};
        expect(kbn_mqtt_decode(&decoder, &bytes, &packet, &err) == KBN_MQTT_COMPLETE, &err);
        broker_take_packet(&pipe->socket, &packet);
    }
}

static void broker_sees_the_end(const simulator_event *event) {
    broker_close_socket(&((pipe_ends *)event->subject)->socket);
}

static void write_output(connection *client) {
    pipe_ends *pipe = client->pipe;
    KBN_AUTO_BUFFER written = {0};
    for (kbn_cursor bytes; bytes = kbn_mqtt_output(client->mqtt), kbn_cursor_more(&bytes);) {
        kbn_buffer_add(&written, bytes.at, kbn_cursor_left(bytes));
        kbn_mqtt_written(client->mqtt, kbn_cursor_left(bytes), now_ms(client->broker));
    }
    if (!written.size)
        return;
    int64_t delay_ms = pipe->is_persistent && pipe->socket.session ? client->broker->answer_ms : 0;
    pipe->free_ms = KBN_MAX(pipe->free_ms, now_ms(client->broker) + delay_ms);
    schedule(pipe, pipe->free_ms,
             (simulator_event){.happen = broker_reads, .bytes = written.data, .size = written.size});
    written = (kbn_buffer){0};
}

/* ---- Connecting ---- */

static void on_socket_changed(broker_socket *socket);
static void connect_client(const simulator_event *event);

static void dial(connection *client, int64_t wait_ms) {
    pipe_ends *pipe = kbn_alloc(1, sizeof *pipe);
    *pipe = (pipe_ends){.socket = {.broker = client->broker, .changed = on_socket_changed},
                        .client = client,
                        .is_persistent = client->connect.session_expiry_s > 0};
    client->pipe = pipe;
    client->tick_ms = KBN_NEVER;
    KBN_APPEND(client->broker->sockets, &pipe->socket);
    schedule(pipe, now_ms(client->broker) + wait_ms, (simulator_event){.happen = connect_client});
}

static void lose_output(pipe_ends *pipe) {
    const broker *self = pipe->socket.broker;
    if (pipe->is_persistent)
        watch_messages(self, kbn_cursor_of(&pipe->socket.output), false, self->watchers.lost);
    kbn_buffer_free(&pipe->socket.output);
}

static void let_go(connection *client, bool closes) {
    pipe_ends *pipe = client->pipe;
    pipe->client = NULL;
    lose_output(pipe);
    if (closes)
        schedule(pipe, KBN_MAX(pipe->free_ms, now_ms(client->broker)),
                 (simulator_event){.happen = broker_sees_the_end});
}

static void fail(connection *client, const kbn_error *why) {
    let_go(client, true);
    dial(client, RECONNECT_MS);
    kbn_mqtt_end(client->mqtt, why);
    client->broker->watchers.woken(client->broker->watchers.context);
}

static void connect_client(const simulator_event *event) {
    pipe_ends *pipe = event->subject;
    connection *client = pipe->client;
    if (!client)
        return;
    if (!client->broker->reachable) {
        fail(client, &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE, .text = "connection refused"});
        return;
    }
    client->is_paused = false;
    client->tick_ms = now_ms(client->broker);
    kbn_mqtt_begin(client->mqtt, &client->connect, now_ms(client->broker));
    write_output(client);
}

/* ---- From the broker to the client ---- */

static void client_reads(const simulator_event *event) {
    pipe_ends *pipe = event->subject;
    connection *client = pipe->client;
    const broker *self = pipe->socket.broker;
    pipe->is_read_due = false;
    if (!client || (client->is_paused && !pipe->socket.is_closed))
        return;
    if (pipe->socket.is_closed) {
        fail(client,
             &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE, .text = "the broker has closed the connection"});
        return;
    }
    KBN_AUTO_BUFFER bytes = pipe->socket.output;
    pipe->socket.output = (kbn_buffer){0};
    pipe->socket.output_packets = 0;
    if (pipe->is_persistent)
        watch_messages(self, kbn_cursor_of(&bytes), true, self->watchers.handed_over);
    kbn_error err;
    expect(kbn_mqtt_receive(client->mqtt, kbn_cursor_of(&bytes), now_ms(self), &err), &err);
    self->watchers.woken(self->watchers.context);
}

static void on_socket_changed(broker_socket *socket) {
    pipe_ends *pipe = (pipe_ends *)socket;
    if (!pipe->client) {
        lose_output(pipe);
    } else if (!pipe->is_read_due) {
        pipe->is_read_due = true;
        schedule(pipe, now_ms(socket->broker), (simulator_event){.happen = client_reads});
    }
}

/* ---- In place of kbn/net/mqtt.h ---- */

uv_loop_t *broker_as_loop(broker *self) {
    return (uv_loop_t *)self;
}

void broker_lose_unread(broker *self) {
    KBN_EACH (socket, self->sockets)
        ((pipe_ends *)*socket)->loses_input = true;
}

kbn_mqtt *kbn_mqtt_open(uv_loop_t *loop, const kbn_mqtt_target *target, kbn_mqtt_hooks hooks) {
    connection *client = kbn_alloc(1, sizeof *client);
    *client = (connection){.broker = (broker *)loop,
                           .mqtt = kbn_mqtt_new(hooks, client),
                           .connect = {.version = KBN_MQTT_5,
                                       .client_id = kbn_strdup(target->client_id),
                                       .session_expiry_s = target->session_expiry_s,
                                       .manual_acks = target->manual_acks}};
    dial(client, 0);
    return client->mqtt;
}

void kbn_mqtt_close(kbn_mqtt *mqtt) {
    if (!mqtt)
        return;
    connection *client = kbn_mqtt_io(mqtt);
    let_go(client, true);
    kbn_mqtt_free(mqtt);
    free((char *)client->connect.client_id);
    free(client);
}

bool kbn_mqtt_has_target(const kbn_mqtt *mqtt, const kbn_mqtt_target *target) {
    const connection *client = kbn_mqtt_io(mqtt);
    return kbn_text_equal(client->connect.client_id, target->client_id);
}

bool kbn_mqtt_is_exhausted(const kbn_mqtt *mqtt) {
    (void)mqtt;
    return true;
}

const char *kbn_mqtt_url(const kbn_mqtt *mqtt) {
    (void)mqtt;
    return "mqtt://localhost";
}

void kbn_mqtt_take_over(kbn_mqtt *mqtt) {
    connection *client = kbn_mqtt_io(mqtt);
    if (!kbn_mqtt_is_up(mqtt))
        return;
    let_go(client, false);
    dial(client, 0);
    kbn_mqtt_end(mqtt, &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE, .text = "the session moves"});
}

void kbn_mqtt_flush(kbn_mqtt *mqtt) {
    connection *client = kbn_mqtt_io(mqtt);
    int64_t at_ms = now_ms(client->broker);
    kbn_error err;
    if (client->is_paused)
        kbn_mqtt_excuse_silence(mqtt, at_ms);
    client->is_paused = false;
    if (at_ms >= client->tick_ms && !kbn_mqtt_tick(mqtt, at_ms, &client->tick_ms, &err)) {
        fail(client, &err);
        return;
    }
    write_output(client);
    if (client->pipe->socket.output.size)
        on_socket_changed(&client->pipe->socket);
}

/* The simulated broker's answers come together as it is. */
void kbn_mqtt_expect_acks(kbn_mqtt *mqtt, size_t count) {
    (void)mqtt;
    (void)count;
}

void kbn_mqtt_pause(kbn_mqtt *mqtt) {
    ((connection *)kbn_mqtt_io(mqtt))->is_paused = true;
}

void kbn_mqtt_leave(kbn_mqtt *mqtt) {
    kbn_mqtt_disconnect(mqtt);
    write_output(kbn_mqtt_io(mqtt));
}
