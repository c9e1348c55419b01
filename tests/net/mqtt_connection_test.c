/* The connection, against a broker that this test plays on a loopback socket. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "hex.h"
#include "kbn/base/clock.h"
#include "kbn/net/handle.h"
#include "kbn/net/mqtt.h"
#include "testing.h"

enum { PATIENCE_MS = 60000, CONNECT_5_BYTES = 19, CONNECT_311_BYTES = 15 };

typedef struct {
    uv_loop_t loop;
    int listener;
    kbn_arena arena;
    kbn_mqtt *mqtt;
    int version, ups, downs, messages;
    kbn_error why;
} rig;

static void on_up(void *context, kbn_mqtt_connack connack) {
    rig *self = context;
    self->ups++;
    self->version = connack.version;
}

static void on_down(void *context, const kbn_error *err) {
    rig *self = context;
    self->downs++;
    self->why = *err;
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)message, (void)arrival;
    ((rig *)context)->messages++;
}

static void rig_init(rig *self, bool allow_311) {
    *self = (rig){.listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    require(self->listener >= 0);
    require(bind(self->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
            listen(self->listener, 4) == 0);
    getsockname(self->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    KBN_AUTO_FREE char *text = kbn_format("mqtt://127.0.0.1:%d", ntohs(address.sin_port));
    kbn_url url;
    require(kbn_url_parse(text, KBN_SCHEME_BIT(KBN_MQTT), &self->arena, &url, NULL));
    uv_loop_init(&self->loop);
    self->mqtt = kbn_mqtt_open(
        &self->loop,
        &(kbn_mqtt_target){.urls = {.items = &url, .count = 1}, .client_id = "c", .allow_311 = allow_311},
        (kbn_mqtt_hooks){.up = on_up, .down = on_down, .message = on_message, .context = self});
}

static void rig_free(rig *self) {
    kbn_mqtt_close(self->mqtt);
    uv_run(&self->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&self->loop), 0);
    close(self->listener);
    kbn_arena_free(&self->arena);
}

static void take_turn(rig *self, int64_t end_ms) {
    require(kbn_steady_ms() < end_ms);
    kbn_mqtt_flush(self->mqtt);
    uv_run(&self->loop, UV_RUN_NOWAIT);
    poll(NULL, 0, 1);
}

#define RUN_UNTIL(self, condition)                                                                           \
    for (int64_t end_ms = kbn_steady_ms() + PATIENCE_MS; !(condition);)                                      \
    take_turn(self, end_ms)

static void say(int peer, const char *text) {
    KBN_AUTO_BUFFER bytes = {0};
    hex_add(&bytes, text);
    assert_int_equal(send(peer, bytes.data, bytes.size, MSG_NOSIGNAL), bytes.size);
}

/* Returns the next connection, whose CONNECT has been read. */
static int accept_client(rig *self, ssize_t connect_bytes) {
    int peer = -1;
    char connect[64];
    RUN_UNTIL(self, (peer = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    RUN_UNTIL(self, recv(peer, connect, sizeof connect, 0) == connect_bytes);
    return peer;
}

static int admit(rig *self) {
    int peer = accept_client(self, CONNECT_5_BYTES);
    say(peer, "20 03 00 00 00");
    RUN_UNTIL(self, kbn_mqtt_is_up(self->mqtt));
    return peer;
}

static bool is_open(int peer) {
    char byte;
    return recv(peer, &byte, 1, 0) < 0 && errno == EAGAIN;
}

TEST(a_take_over_keeps_the_old_socket_open_and_unread_until_the_connack) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, false);
    int old = admit(&self);
    kbn_mqtt_take_over(self.mqtt);
    require(self.downs == 1 && !kbn_mqtt_is_up(self.mqtt));
    say(old, "30 04 00 01 't' 00");
    int new = accept_client(&self, CONNECT_5_BYTES);
    require(is_open(old));
    say(new, "20 03 01 00 00");
    RUN_UNTIL(&self, !is_open(old));
    require(self.ups == 2 && self.downs == 1 && self.messages == 0 && is_open(new));

    kbn_mqtt_take_over(self.mqtt);
    close(accept_client(&self, CONNECT_5_BYTES));
    RUN_UNTIL(&self, !is_open(new));
    assert_int_equal(self.downs, 3);
    close(old);
    close(new);
}

TEST(mqtt_311_is_tried_only_if_it_is_allowed) {
    for (int allowed = 0; allowed < 2; allowed++) {
        KBN_AUTO(rig_free) rig self;
        rig_init(&self, allowed);
        int first = accept_client(&self, CONNECT_5_BYTES);
        say(first, "20 02 00 01");
        close(first);
        int second = accept_client(&self, allowed ? CONNECT_311_BYTES : CONNECT_5_BYTES);
        if (allowed) {
            say(second, "20 02 00 00");
            RUN_UNTIL(&self, self.ups);
            require(self.version == 4 && !self.downs);
        } else {
            assert_contains(self.why.text, "speaks only MQTT 3.1.1");
        }
        close(second);
    }
}

TEST(a_close_counts_against_mqtt_5_only_around_an_answer_to_the_witness) {
    enum { WITNESS_BYTES = 34 };
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, true);
    close(accept_client(&self, CONNECT_5_BYTES));
    close(accept_client(&self, WITNESS_BYTES));
    close(accept_client(&self, CONNECT_5_BYTES));
    assert_int_equal(self.downs, 1);
    int witness = accept_client(&self, WITNESS_BYTES);
    say(witness, "20 02 00 00");
    close(accept_client(&self, CONNECT_5_BYTES));
    close(accept_client(&self, CONNECT_5_BYTES));
    int last = accept_client(&self, CONNECT_311_BYTES);
    require(!self.ups);
    say(last, "20 02 00 00");
    RUN_UNTIL(&self, self.ups);
    require(self.version == 4 && self.downs == 1);
    close(witness);
    close(last);
}

TEST(a_paused_connection_reads_nothing_and_does_not_wake_the_loop) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, false);
    int peer = admit(&self);
    kbn_mqtt_pause(self.mqtt);
    say(peer, "30 04 00 01 't' 00");
    uv_run(&self.loop, UV_RUN_NOWAIT);
    assert_int_equal(poll(&(struct pollfd){.fd = uv_backend_fd(&self.loop), .events = POLLIN}, 1, 0), 0);
    assert_int_equal(self.messages, 0);
    RUN_UNTIL(&self, self.messages == 1);
    close(peer);
}

static void publish_large(rig *self) {
    KBN_AUTO_FREE char *payload = kbn_alloc(1, KBN_MAX_MESSAGE_BYTES);
    require(kbn_mqtt_publish(
        self->mqtt, &(kbn_message){.topic = "t", .payload = payload, .payload_size = KBN_MAX_MESSAGE_BYTES},
        NULL, NULL));
}

TEST(unsent_bytes_fall_while_the_socket_stays_blocked) {
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, false);
    int peer = admit(&self);
    publish_large(&self);
    static char room[1 << 16];
    for (int64_t end_ms = kbn_steady_ms() + PATIENCE_MS;
         kbn_mqtt_unsent_bytes(self.mqtt) >= KBN_MQTT_MAX_UNSENT_BYTES; take_turn(&self, end_ms))
        require(recv(peer, room, sizeof room, 0) != 0);
    require(kbn_mqtt_unsent_bytes(self.mqtt) > 0);
    require(kbn_mqtt_publish(self.mqtt, &(kbn_message){.topic = "t"}, NULL, NULL));
    close(peer);
}

TEST(a_failed_write_raises_no_signal_and_the_brokers_last_words_are_read) {
    signal(SIGPIPE, SIG_DFL);
    KBN_AUTO(rig_free) rig self;
    rig_init(&self, false);
    int peer = admit(&self);
    say(peer, "e0 01 95");
    close(peer);
    publish_large(&self);
    for (int i = 0; i < 3; i++)
        kbn_mqtt_flush(self.mqtt);
    RUN_UNTIL(&self, self.downs);
    assert_contains(self.why.text, "Packet too large");
    assert_int_equal(self.why.fault, KBN_FAULT_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_take_over_keeps_the_old_socket_open_and_unread_until_the_connack),
        cmocka_unit_test(mqtt_311_is_tried_only_if_it_is_allowed),
        cmocka_unit_test(a_close_counts_against_mqtt_5_only_around_an_answer_to_the_witness),
        cmocka_unit_test(a_paused_connection_reads_nothing_and_does_not_wake_the_loop),
        cmocka_unit_test(unsent_bytes_fall_while_the_socket_stays_blocked),
        cmocka_unit_test(a_failed_write_raises_no_signal_and_the_brokers_last_words_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
