/* Each attempt gets a new libmosquitto client, so that nothing it has kept is sent behind its owner's back.
 * In its "threaded" mode the library only queues packets, until mosquitto_loop_write(). */
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/net/backoff.h"
#include "kbn/net/dns.h"
#include "kbn/net/handle.h"
#include "mqtt/parts.h"

enum {
    KEEPALIVE_S = 10,
    TICK_MS = 1000,
    ANSWER_TICKS = 30,    /* an overloaded Mosquitto can drop an acknowledgement */
    STEADY_MS = 2000,     /* a connection that ends sooner does not reset the back-off */
    RECEIVE_MOST = 60000, /* unacknowledged messages; behind them the broker's own queue begins to fill */
    READ_MOST = 256,      /* packets at a time */
    READ_MOST_BYTES = 1 << 20,
};

struct kbn_mqtt {
    uv_loop_t *loop;
    kbn_mqtt_hooks hooks;
    kbn_mqtt_target target;
    kbn_arena arena;
    uv_timer_t *timer;
    kbn_backoff backoff;
    kbn_random random;
    size_t url, address; /* those to try, or in use */

    kbn_dns_watch *lookup;
    size_t address_count;
    struct mosquitto *client;
    SSL_CTX *tls;
    int socket; /* a copy, since the library closes its own at any time */
    uv_poll_t *poll;
    int events;
    bool dialed, up, paused, more, numbers_subscriptions;
    int highest_qos;
    int64_t since_ms;
    size_t unsent_bytes, read_bytes, read_packets;
    size_t unanswered, unanswered_ticks; /* publishes */
    bool failed;
    kbn_error failure;
    kbn_buffer properties;
};

static void attempt(uv_timer_t *timer);

static const kbn_url *current_url(const kbn_mqtt *self) {
    return &self->target.urls.items[self->url];
}

const char *kbn_mqtt_url(const kbn_mqtt *self) {
    return current_url(self)->text;
}

bool kbn_mqtt_is_up(const kbn_mqtt *self) {
    return self->up;
}

static void hang_up(kbn_mqtt *self) {
    kbn_dns_watch_stop(self->lookup);
    kbn_handle_free(self->poll);
    if (self->poll)
        close(self->socket);
    mosquitto_destroy(self->client);
    SSL_CTX_free(self->tls);
    self->tls = NULL;
    self->lookup = NULL;
    self->poll = NULL;
    self->client = NULL;
    self->dialed = self->up = self->more = self->failed = false;
    self->unsent_bytes = self->unanswered = self->unanswered_ticks = 0;
    self->events = 0;
}

/* The first cause is the telling one. */
static void note_failure(kbn_mqtt *self, kbn_fault fault, const char *cause) {
    if (!self->failed)
        kbn_error_set(&self->failure, fault, "%s", cause);
    self->failed = true;
}

static void give_up(kbn_mqtt *self, bool next_url) {
    kbn_error err = self->failure;
    kbn_error_prefix(&err, "%s", kbn_mqtt_url(self));
    if (self->up && kbn_steady_ms() - self->since_ms >= STEADY_MS)
        kbn_backoff_reset(&self->backoff);
    if (next_url || (!self->up && ++self->address >= self->address_count)) {
        self->address = 0;
        self->url = (self->url + 1) % self->target.urls.count;
    }
    hang_up(self);
    kbn_timer_set(self->timer, attempt,
                  self->url || self->address || (self->target.nearby && err.fault != KBN_FAULT_DENIED)
                      ? KBN_BACKOFF_FIRST_MS
                      : kbn_backoff_next_ms(&self->backoff, &self->random));
    if (self->hooks.down)
        self->hooks.down(self->hooks.context, &err);
}

void kbn_mqtt_reconnect(kbn_mqtt *self, const char *why) {
    if (!self->up)
        return;
    note_failure(self, KBN_FAULT_UNAVAILABLE, why);
    give_up(self, true);
}

/* False if the connection is gone. */
static bool survives(kbn_mqtt *self, int result) {
    if (result != MOSQ_ERR_SUCCESS || mosquitto_socket(self->client) < 0)
        note_failure(self, KBN_FAULT_UNAVAILABLE,
                     result == MOSQ_ERR_ERRNO                 ? strerror(errno)
                     : result && result != MOSQ_ERR_CONN_LOST ? mosquitto_strerror(result)
                                                              : "the broker has closed the connection");
    if (!self->failed)
        return true;
    give_up(self, false);
    return false;
}

static void on_log(struct mosquitto *client, void *context, int level, const char *text) {
    SSL *tls = mosquitto_ssl_get(client);
    long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
    if (level == MOSQ_LOG_ERR)
        note_failure(context, KBN_FAULT_DENIED,
                     verdict == X509_V_OK ? text : X509_verify_cert_error_string(verdict));
}

static void on_connect(struct mosquitto *client, void *context, int reason, int flags,
                       const mosquitto_property *list) {
    kbn_mqtt *self = context;
    if (reason != 0) {
        note_failure(self, KBN_FAULT_DENIED, mosquitto_reason_string(reason));
        kbn_error_prefix(&self->failure, "the broker refuses the connection");
        return;
    }
    uint16_t window = UINT16_MAX;
    uint8_t highest_qos = 2, numbers = 1;
    mosquitto_property_read_int16(list, MQTT_PROP_RECEIVE_MAXIMUM, &window, false);
    mosquitto_property_read_byte(list, MQTT_PROP_MAXIMUM_QOS, &highest_qos, false);
    mosquitto_property_read_byte(list, MQTT_PROP_SUBSCRIPTION_ID_AVAILABLE, &numbers, false);
    /* With a callback, the library would format a line for each packet. */
    mosquitto_log_callback_set(client, NULL);
    self->highest_qos = highest_qos;
    self->numbers_subscriptions = numbers;
    self->up = true;
    self->since_ms = kbn_steady_ms();
    if (self->hooks.up)
        self->hooks.up(self->hooks.context, (kbn_mqtt_connack){.session_present = flags & 1,
                                                               .receive_maximum = KBN_MAX(window, 1U)});
}

static void on_disconnect(struct mosquitto *client, void *context, int reason,
                          const mosquitto_property *list) {
    (void)client, (void)list;
    bool complaint = reason == MQTT_RC_MALFORMED_PACKET || reason == MQTT_RC_PROTOCOL_ERROR ||
                     reason == MQTT_RC_TOPIC_NAME_INVALID || reason == MQTT_RC_PACKET_TOO_LARGE ||
                     (reason >= MQTT_RC_PAYLOAD_FORMAT_INVALID && reason <= MQTT_RC_QOS_NOT_SUPPORTED);
    if (reason >= MQTT_RC_UNSPECIFIED)
        note_failure(context, complaint ? KBN_FAULT_INVALID : KBN_FAULT_UNAVAILABLE,
                     mosquitto_reason_string(reason));
}

static void on_message(struct mosquitto *client, void *context, const struct mosquitto_message *received,
                       const mosquitto_property *list) {
    (void)client;
    kbn_mqtt *self = context;
    kbn_message message = {received->topic, received->payload, (size_t)received->payloadlen,
                           .qos = received->qos, .retain = received->retain};
    uint32_t subscription = kbn_properties_read(list, &self->properties, &message);
    self->read_bytes += message.payload_size;
    self->read_packets++;
    if (self->hooks.message)
        self->hooks.message(self->hooks.context, &message, subscription);
}

static const char *refusal_in(int reason) {
    return reason >= MQTT_RC_UNSPECIFIED ? mosquitto_reason_string(reason) : NULL;
}

static void on_publish(struct mosquitto *client, void *context, int id, int reason,
                       const mosquitto_property *list) {
    (void)client, (void)list;
    kbn_mqtt *self = context;
    self->unanswered -= self->unanswered > 0;
    self->unanswered_ticks = 0;
    self->read_packets++;
    if (self->hooks.published)
        self->hooks.published(self->hooks.context, id, refusal_in(reason));
}

static void on_subscribe(struct mosquitto *client, void *context, int id, int count, const int *granted) {
    (void)client;
    const kbn_mqtt *self = context;
    if (self->hooks.subscribed)
        self->hooks.subscribed(self->hooks.context, id, count ? refusal_in(granted[0]) : NULL);
}

static void on_unsubscribe(struct mosquitto *client, void *context, int id) {
    on_subscribe(client, context, id, 0, NULL);
}

static void set_option(const kbn_mqtt *self, int option, int value) {
    setsockopt(self->socket, IPPROTO_TCP, option, &value, sizeof value);
}

/* The library does not say whether it has read all: its errno may be that of a pipe of its own. */
static bool has_unread(const kbn_mqtt *self) {
    int waiting = 0;
    SSL *tls = mosquitto_ssl_get(self->client);
    return (tls && SSL_pending(tls)) || (ioctl(self->socket, FIONREAD, &waiting) == 0 && waiting);
}

static void read_some(kbn_mqtt *self) {
    self->read_packets = self->read_bytes = 0;
    for (size_t calls = 1;; calls++) {
        size_t before = self->read_packets;
        if (!survives(self, mosquitto_loop_read(self->client, 1)))
            return;
        self->more = self->up && (self->read_packets > before || has_unread(self));
        if (!self->more || KBN_MAX(calls, self->read_packets) >= READ_MOST ||
            self->read_bytes >= READ_MOST_BYTES)
            break;
    }
    /* Mosquitto leaves Nagle's algorithm on, and would sit out each delayed acknowledgement. */
    set_option(self, TCP_QUICKACK, 1);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch(kbn_mqtt *self, int events) {
    if (events != self->events)
        uv_poll_start(self->poll, events, on_ready);
    self->events = events;
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    kbn_mqtt *self = poll->data;
    int error = 0;
    if (status < 0 || !self->dialed)
        getsockopt(self->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (status < 0 || error) {
        note_failure(self, KBN_FAULT_UNAVAILABLE, strerror(error ? error : ECONNRESET));
        give_up(self, false);
        return;
    }
    self->dialed = true;
    /* Only a flush writes. Pausing is rarely felt, so it costs a system call only then. */
    watch(self, self->paused ? 0 : UV_READABLE);
    if (!self->paused && (events & UV_READABLE || self->more || !self->up))
        read_some(self);
}

void kbn_mqtt_pause(kbn_mqtt *self) {
    self->paused = true;
}

void kbn_mqtt_flush(kbn_mqtt *self) {
    self->paused = false;
    if (!self->dialed)
        return;
    if (mosquitto_want_write(self->client)) {
        set_option(self, TCP_CORK, 1);
        ERR_clear_error();
        if (!survives(self, mosquitto_loop_write(self->client, 1)))
            return;
        set_option(self, TCP_CORK, 0);
    }
    bool blocked = mosquitto_want_write(self->client);
    self->unsent_bytes = blocked ? self->unsent_bytes : 0;
    /* TLS may hold what is left to read, where polling would not see it. */
    watch(self, UV_READABLE | (blocked || self->more ? UV_WRITABLE : 0));
}

void kbn_mqtt_leave(kbn_mqtt *self) {
    self->hooks = (kbn_mqtt_hooks){0};
    if (self->up && mosquitto_disconnect(self->client) == MOSQ_ERR_SUCCESS)
        mosquitto_loop_write(self->client, 1);
}

static void on_tick(uv_timer_t *timer) {
    kbn_mqtt *self = timer->data;
    kbn_timer_set(timer, on_tick, TICK_MS);
    if (!self->up && kbn_steady_ms() - self->since_ms >= KBN_MQTT_CONNECT_MS) {
        note_failure(self, KBN_FAULT_UNAVAILABLE, self->lookup ? "no answer from DNS" : "no answer");
        give_up(self, false);
    } else if (self->up) {
        if (self->unanswered && !self->paused && ++self->unanswered_ticks > ANSWER_TICKS)
            note_failure(self, KBN_FAULT_UNAVAILABLE, "a message is not acknowledged");
        survives(self, mosquitto_loop_misc(self->client));
    }
}

static bool log_in(kbn_mqtt *self, kbn_error *err) {
    const kbn_login *login = &self->target.login;
    KBN_AUTO_FREE char *password =
        login->password_file ? kbn_file_read_secret(login->password_file, err) : kbn_strdup(login->password);
    if (login->password_file && !password)
        return false;
    mosquitto_username_pw_set(self->client, login->username, password);
    if (current_url(self)->scheme != KBN_MQTTS)
        return true;
    SSL_CTX *tls = kbn_tls_context(login, current_url(self)->endpoint.host, err);
    if (!tls)
        return false;
    mosquitto_int_option(self->client, MOSQ_OPT_SSL_CTX_WITH_DEFAULTS, 0);
    mosquitto_void_option(self->client, MOSQ_OPT_SSL_CTX, tls);
    self->tls = tls;
    return true;
}

static void set_up_client(kbn_mqtt *self) {
    struct mosquitto *client = self->client;
    mosquitto_threaded_set(client, true);
    mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION, MQTT_PROTOCOL_V5);
    mosquitto_int_option(client, MOSQ_OPT_RECEIVE_MAXIMUM, RECEIVE_MOST);
    mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
    mosquitto_log_callback_set(client, on_log);
    mosquitto_connect_v5_callback_set(client, on_connect);
    mosquitto_disconnect_v5_callback_set(client, on_disconnect);
    mosquitto_message_v5_callback_set(client, on_message);
    mosquitto_publish_v5_callback_set(client, on_publish);
    mosquitto_subscribe_callback_set(client, on_subscribe);
    mosquitto_unsubscribe_callback_set(client, on_unsubscribe);
    /* Only the call that blocks takes properties. Without a host it keeps them, and goes no further. */
    mosquitto_property *list = NULL;
    mosquitto_property_add_int32(&list, MQTT_PROP_SESSION_EXPIRY_INTERVAL, self->target.session_expiry_s);
    mosquitto_connect_bind_v5(client, NULL, 0, 0, NULL, list);
    mosquitto_property_free_all(&list);
}

static bool dial(kbn_mqtt *self, const kbn_address *address, kbn_error *err) {
    if (!(self->client = mosquitto_new(self->target.client_id, !self->target.session_expiry_s, self)))
        return kbn_fail_errno(err, "cannot make a client");
    set_up_client(self);
    if (!log_in(self, err))
        return false;
    int result = mosquitto_connect_async(self->client, kbn_address_format_host(address).text,
                                         (int)address->port, KEEPALIVE_S);
    if (result != MOSQ_ERR_SUCCESS)
        return kbn_fail(err, "%s", mosquitto_strerror(result));
    if ((self->socket = fcntl(mosquitto_socket(self->client), F_DUPFD_CLOEXEC, 0)) < 0)
        return kbn_fail_errno(err, "cannot connect");
    self->poll = kbn_poll_new(self->loop, self->socket, self);
    watch(self, UV_WRITABLE);
    return true;
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *not_found) {
    kbn_mqtt *self = context;
    kbn_error err = not_found ? *not_found : (kbn_error){0};
    self->address_count = addresses ? addresses->count : 0;
    if (!addresses || !dial(self, &addresses->items[self->address % addresses->count], &err)) {
        note_failure(self, KBN_FAULT_UNAVAILABLE, err.text);
        give_up(self, false);
    }
    kbn_dns_watch_stop(self->lookup);
    self->lookup = NULL;
}

static void attempt(uv_timer_t *timer) {
    kbn_mqtt *self = timer->data;
    self->since_ms = kbn_steady_ms();
    self->lookup = kbn_dns_watch_start(self->loop, current_url(self)->endpoint, on_addresses, self);
    kbn_timer_set(timer, on_tick, TICK_MS);
}

kbn_mqtt *kbn_mqtt_open(uv_loop_t *loop, const kbn_mqtt_target *target, kbn_mqtt_hooks hooks) {
    mosquitto_lib_init();
    kbn_mqtt *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_mqtt){loop, hooks, .timer = kbn_timer_new(loop, self), .random = kbn_random_from_system()};
    self->target = kbn_mqtt_target_copy(target, &self->arena);
    kbn_timer_set(self->timer, attempt, 0);
    return self;
}

bool kbn_mqtt_has_target(const kbn_mqtt *self, const kbn_mqtt_target *target) {
    return kbn_mqtt_target_equal(&self->target, target);
}

void kbn_mqtt_close(kbn_mqtt *self) {
    if (!self)
        return;
    hang_up(self);
    kbn_handle_free(self->timer);
    kbn_buffer_free(&self->properties);
    kbn_arena_free(&self->arena);
    free(self);
    mosquitto_lib_cleanup();
}

bool kbn_mqtt_publish(kbn_mqtt *self, const kbn_message *message, int *id, kbn_error *err) {
    if (!self->up || self->failed)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "there is no connection");
    /* Whoever follows its messages by their ids sets its own bound. */
    if (!id && self->unsent_bytes >= KBN_MQTT_MAX_UNSENT_BYTES)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the broker does not read");
    mosquitto_property *list = NULL;
    int result = kbn_properties_write(message, &list)
                     ? mosquitto_publish_v5(self->client, id, message->topic, (int)message->payload_size,
                                            message->payload, KBN_MIN(message->qos, self->highest_qos),
                                            message->retain, list)
                     : MOSQ_ERR_MALFORMED_PACKET;
    mosquitto_property_free_all(&list);
    self->unsent_bytes += message->payload_size;
    self->unanswered += result == MOSQ_ERR_SUCCESS;
    if (result == MOSQ_ERR_OVERSIZE_PACKET)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "it is over the broker's size limit");
    return result == MOSQ_ERR_SUCCESS ||
           kbn_fail_as(err, result == MOSQ_ERR_NO_CONN ? KBN_FAULT_UNAVAILABLE : KBN_FAULT_INVALID, "%s",
                       mosquitto_strerror(result));
}

int kbn_mqtt_subscribe(kbn_mqtt *self, kbn_mqtt_subscription subscription) {
    int id = 0;
    int options = (subscription.no_local ? MQTT_SUB_OPT_NO_LOCAL : 0) |
                  (subscription.retain_as_published ? MQTT_SUB_OPT_RETAIN_AS_PUBLISHED : 0) |
                  (subscription.no_replay ? MQTT_SUB_OPT_SEND_RETAIN_NEVER : 0);
    mosquitto_property *list = NULL;
    if (subscription.identifier && self->numbers_subscriptions)
        mosquitto_property_add_varint(&list, MQTT_PROP_SUBSCRIPTION_IDENTIFIER, subscription.identifier);
    if (self->up)
        mosquitto_subscribe_v5(self->client, &id, subscription.filter, subscription.qos, options, list);
    mosquitto_property_free_all(&list);
    return id;
}

int kbn_mqtt_unsubscribe(kbn_mqtt *self, const char *filter) {
    int id = 0;
    if (self->up)
        mosquitto_unsubscribe(self->client, &id, filter);
    return id;
}
