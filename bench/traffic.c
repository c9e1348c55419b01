/* Publishes numbered messages on one broker, and sees how they arrive at another. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/hash.h"
#include "kbn/base/random.h"
#include "kbn/net/handle.h"
#include "kbn/net/mqtt.h"

enum { PATIENCE_MS = 15000, MOST_MESSAGES = 50000000, MOST_PUBLISHERS = 64 };

typedef struct {
    int64_t number, sent_ns; /* A number of -1 only tests whether messages get through. */
} stamp;

typedef struct {
    kbn_mqtt *mqtt;
    int64_t highest; /* of its numbers that have arrived */
} publisher;

typedef struct {
    uint8_t publisher;
    bool has_arrived;
} sent_message;

typedef struct {
    const char *topic;
    bool is_random, is_json;
    kbn_random random;
    int64_t rate, seconds, size, ahead, count, publishers;
    publisher from[MOST_PUBLISHERS];
    kbn_mqtt *to;
    uv_timer_t *timer;
    uv_prepare_t turn;
    kbn_buffer payload;
    int64_t start_ns, printed_ns, arrived_ns, asked_ns, longest_pause_ns;
    int64_t received, repeated, disordered;
    KBN_ARRAY(sent_message) sent;
    KBN_ARRAY(int64_t) delays_ns;
    size_t printed;
} traffic;

/* A reading of about 200 bytes from one of 50 devices. Its measured values are random in every digit. */
static void write_reading(traffic *self, stamp sent) {
    static const char *const states[] = {"running", "running", "idle", "warning"};
    kbn_random *random = &self->random;
    uint64_t device = kbn_random_below(random, 50);
    unsigned values[4];
    for (size_t i = 0; i < KBN_COUNT(values); i++)
        values[i] = (unsigned)kbn_random_below(random, 10000);
    kbn_buffer_printf(
        &self->payload,
        "{\"number\":%" PRId64 ",\"sent_ns\":%" PRId64 ",\"time_ms\":%" PRId64
        ",\"device\":\"press-%08" PRIx32 "\",\"line\":%" PRIu64
        ",\"state\":\"%s\",\"temperature_c\":%.2f,\"pressure_kpa\":%.1f,\"vibration_mm_s\":%.3f,"
        "\"rpm\":%u}",
        sent.number, sent.sent_ns, kbn_wall_ms(), (uint32_t)kbn_hash_number(0, device), device / 10,
        states[kbn_random_below(random, KBN_COUNT(states))], values[0] / 100.0, values[1] / 10.0,
        values[2] / 1000.0, values[3]);
}

static void write_bytes(traffic *self, stamp sent) {
    char *bytes = memset(kbn_buffer_reserve(&self->payload, (size_t)self->size), 0, (size_t)self->size);
    for (int64_t i = 0; self->is_random && i < self->size; i++)
        bytes[i] = (char)kbn_random_next(&self->random);
    memcpy(bytes, &sent, sizeof sent);
    kbn_buffer_commit(&self->payload, (size_t)self->size);
}

/* Parsing the whole reading would cost more CPU than a broker spends on it. */
static int64_t read_member(const kbn_message *message, const char *name) {
    const char *found = memmem(message->payload, message->payload_size, name, strlen(name));
    if (!found)
        return -1;
    const char *digits = found + strlen(name), *end = (const char *)message->payload + message->payload_size;
    return memchr(digits, ',', (size_t)(end - digits)) ? strtoll(digits, NULL, 10) : -1;
}

static stamp read_stamp(const traffic *self, const kbn_message *message) {
    stamp sent = {.number = -1, .sent_ns = 0};
    if (message->payload_size < sizeof sent)
        return sent;
    if (self->is_json)
        return (stamp){.number = read_member(message, "\"number\":"),
                       .sent_ns = read_member(message, "\"sent_ns\":")};
    memcpy(&sent, message->payload, sizeof sent);
    return sent;
}

static void publish(traffic *self, const publisher *from, int64_t number) {
    kbn_buffer_truncate(&self->payload, 0);
    (self->is_json ? write_reading : write_bytes)(self,
                                                  (stamp){.number = number, .sent_ns = kbn_steady_ns()});
    kbn_message message = {
        .topic = self->topic, .payload = self->payload.data, .payload_size = self->payload.size, .qos = 1};
    int id;
    kbn_mqtt_publish(from->mqtt, &message, &id, NULL);
}

static void on_subscriber_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    traffic *self = context;
    kbn_mqtt_subscribe(self->to, (kbn_mqtt_subscription){.filter = self->topic, .qos = 1});
}

static bool is_sending(const traffic *self, int64_t now_ns) {
    return now_ns - self->start_ns < self->seconds * 1000000000 && (int64_t)self->sent.count < self->count;
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    traffic *self = context;
    int64_t now_ns = kbn_steady_ns();
    stamp sent = read_stamp(self, message);
    if (!self->start_ns)
        self->start_ns = self->printed_ns = self->arrived_ns = now_ns;
    if (sent.number < 0 || (size_t)sent.number >= self->sent.count)
        return;
    sent_message *known = &self->sent.items[sent.number];
    if (known->has_arrived) {
        self->repeated++;
        return;
    }
    known->has_arrived = true;
    self->received++;
    publisher *from = &self->from[known->publisher];
    self->disordered += sent.number < from->highest;
    from->highest = KBN_MAX(from->highest, sent.number);
    self->longest_pause_ns = KBN_MAX(self->longest_pause_ns, now_ns - self->arrived_ns);
    self->arrived_ns = now_ns;
    KBN_APPEND(self->delays_ns, now_ns - sent.sent_ns);
}

static int by_value(const void *a, const void *b) {
    return KBN_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

/* Prints one line of JSON, with the delays from the index `first` on. */
static void print_figures(traffic *self, size_t first, bool final, int64_t now_ns) {
    size_t count = self->delays_ns.count - first;
    int64_t *delays = count ? self->delays_ns.items + first : &(int64_t){0};
    kbn_sort(delays, count, sizeof *delays, by_value);
    int64_t median_ns = delays[count / 2], p99_ns = delays[count * 99 / 100],
            max_ns = delays[count ? count - 1 : 0];
    int64_t rate = self->received * 1000000000 / KBN_MAX(self->arrived_ns - self->start_ns, 1);
    printf("{\"final\":%s,\"time\":%.3f,\"count\":%zu,\"median_ms\":%.3f,\"p99_ms\":%.3f,\"max_ms\":%.3f,"
           "\"sent\":%zu,\"received\":%" PRId64 ",\"repeated\":%" PRId64 ",\"disordered\":%" PRId64
           ",\"pause_ms\":%.1f,\"rate\":%" PRId64 "}\n",
           final ? "true" : "false", (double)now_ns / 1e9, count, (double)median_ns / 1e6,
           (double)p99_ns / 1e6, (double)max_ns / 1e6, self->sent.count, self->received, self->repeated,
           self->disordered, (double)self->longest_pause_ns / 1e6, rate);
    (void)fflush(stdout);
    self->printed = self->delays_ns.count;
    self->printed_ns = now_ns;
}

static bool may_send(const traffic *self, const publisher *from, int64_t now_ns) {
    int64_t sent = (int64_t)self->sent.count;
    return is_sending(self, now_ns) && kbn_mqtt_has_quota(from->mqtt) &&
           (self->rate ? sent <= (now_ns - self->start_ns) / 1000 * self->rate / 1000000
                       : sent - self->received < self->ahead);
}

/* The publishers take turns, until none may send. */
static void send_due(traffic *self, int64_t now_ns) {
    for (size_t before = SIZE_MAX; before != self->sent.count;) {
        before = self->sent.count;
        for (int i = 0; i < self->publishers; i++)
            if (may_send(self, &self->from[i], now_ns))
                publish(self, &self->from[i],
                        (int64_t)KBN_APPEND(self->sent, (sent_message){.publisher = (uint8_t)i}));
    }
}

static void end(traffic *self) {
    for (int64_t i = 0; i < self->publishers; i++)
        kbn_mqtt_close(self->from[i].mqtt);
    kbn_mqtt_close(self->to);
    kbn_handle_free(self->timer);
    uv_close((uv_handle_t *)&self->turn, NULL);
}

static void wake(uv_timer_t *timer) {
    (void)timer;
}

static void on_turn(uv_prepare_t *turn) {
    traffic *self = turn->data;
    int64_t now_ns = kbn_steady_ns();
    if (!self->start_ns && now_ns - self->asked_ns >= 100000000) {
        self->asked_ns = now_ns;
        publish(self, self->from, -1);
    }
    if (self->start_ns)
        send_due(self, now_ns);
    for (int64_t i = 0; i < self->publishers; i++)
        kbn_mqtt_flush(self->from[i].mqtt);
    kbn_mqtt_flush(self->to);
    if (self->start_ns && now_ns - self->printed_ns >= 250000000)
        print_figures(self, self->printed, false, now_ns);
    bool idle = !self->start_ns || !is_sending(self, now_ns);
    if (idle && ((self->start_ns && (size_t)self->received == self->sent.count) ||
                 now_ns - self->arrived_ns > (int64_t)PATIENCE_MS * 1000000)) {
        print_figures(self, 0, true, now_ns);
        end(self);
        return;
    }
    kbn_timer_set(self->timer, wake, self->rate ? KBN_MIN(KBN_MAX(500 / self->rate, 1), 50) : 50);
}

static kbn_mqtt *connect_to(uv_loop_t *loop, kbn_url *url, const char *role, kbn_mqtt_hooks hooks) {
    KBN_AUTO_FREE char *client_id = kbn_format("bench-%s-%d", role, getpid());
    kbn_mqtt_target target = {
        .urls = {.items = url, .count = 1, .capacity = 1}, .client_id = client_id, .allow_311 = true};
    return kbn_mqtt_open(loop, &target, hooks);
}

static int run(traffic *self, kbn_url *urls) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    for (int i = 0; i < self->publishers; i++) {
        KBN_AUTO_FREE char *role = kbn_format("from-%d", i);
        self->from[i].mqtt = connect_to(&loop, &urls[0], role, (kbn_mqtt_hooks){0});
    }
    self->to = connect_to(&loop, &urls[1], "to",
                          (kbn_mqtt_hooks){.up = on_subscriber_up, .message = on_message, .context = self});
    self->timer = kbn_timer_new(&loop, self);
    self->arrived_ns = kbn_steady_ns();
    uv_prepare_init(&loop, &self->turn);
    self->turn.data = self;
    uv_prepare_start(&self->turn, on_turn);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    kbn_buffer_free(&self->payload);
    free(self->sent.items);
    free(self->delays_ns.items);
    return self->start_ns ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}

int kbn_bench_traffic(int argc, char **argv) {
    traffic self = {.topic = "bench/traffic",
                    .rate = 200,
                    .seconds = 5,
                    .size = 200,
                    .ahead = 900,
                    .count = MOST_MESSAGES,
                    .publishers = 1};
    const char *rate = NULL, *seconds = NULL, *size = NULL, *ahead = NULL, *count = NULL, *publishers = NULL;
    const kbn_option options[] = {
        {"topic", "TOPIC", "default: bench/traffic", .value = &self.topic},
        {"rate", "N", "messages a second, or 0 for as many as arrive (default: 200)", .value = &rate},
        {"ahead", "N", "with a rate of 0, how many may be under way (default: 900)", .value = &ahead},
        {"seconds", "N", "default: 5", .value = &seconds},
        {"count", "N", "stop sooner, after this many messages", .value = &count},
        {"publishers", "N", "how many clients share the sending (default: 1)", .value = &publishers},
        {"size", "BYTES", "default: 200", .value = &size},
        {"random", NULL, "fill them with bytes that do not compress, in place of zeros",
         .flag = &self.is_random},
        {"json", NULL, "send readings in JSON, of about 200 bytes", .flag = &self.is_json},
    };
    kbn_command_line line = {
        .name = "kbn-bench traffic",
        .synopsis = "[OPTIONS] FROM_URL TO_URL",
        .about =
            "Sends QoS 1 messages from one broker to another, and prints how they arrive, as lines of JSON.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 2,
        .most_arguments = 2};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &arguments, &exit_code))
        return exit_code;
    if (!kbn_bench_number("rate", rate, 0, 1000000, &self.rate) ||
        !kbn_bench_number("seconds", seconds, 1, 1000000, &self.seconds) ||
        !kbn_bench_number("size", size, sizeof(stamp), KBN_MAX_MESSAGE_BYTES, &self.size) ||
        !kbn_bench_number("ahead", ahead, 1, 1000000, &self.ahead) ||
        !kbn_bench_number("count", count, 1, MOST_MESSAGES, &self.count) ||
        !kbn_bench_number("publishers", publishers, 1, MOST_PUBLISHERS, &self.publishers))
        return KBN_EXIT_USAGE;
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_url urls[2];
    kbn_error err;
    for (size_t i = 0; i < KBN_COUNT(urls); i++)
        if (!kbn_url_parse(arguments.items[i], KBN_SCHEME_BIT(KBN_MQTT), &arena, &urls[i], &err))
            return kbn_usage_error(line.name, "%s", err.text);
    signal(SIGPIPE, SIG_IGN);
    return run(&self, urls);
}
