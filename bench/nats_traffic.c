/* Sends numbered messages from one NATS server to another as fast as they arrive, and checks each. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/random.h"
#include "kbn/net/handle.h"
#include "kbn/net/nats.h"

enum { MOST_PUBLISHERS = 64, MESSAGE_BYTES = 200, PATIENCE_MS = 20000, TRIAL_GAP_MS = 100 };

/* It starts each payload, and random bytes follow. */
typedef struct {
    int64_t publisher; /* or -1 in a message that only tries the way */
    int64_t number;
} stamp;

typedef struct {
    kbn_nats *nats;
    int64_t sent, received;
} publisher;

typedef struct {
    const char *subject;
    int64_t count, ahead, publishers;
    publisher from[MOST_PUBLISHERS];
    kbn_nats *to;
    kbn_random random;
    uv_prepare_t turn;
    uv_timer_t *timer;
    int64_t sent, received, misplaced;
    int64_t start_ns, arrived_ns, tried_ns;
} traffic;

static bool publish(traffic *self, const publisher *from, stamp mark) {
    uint64_t payload[MESSAGE_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < KBN_COUNT(payload); i++)
        payload[i] = kbn_random_next(&self->random);
    memcpy(payload, &mark, sizeof mark);
    return kbn_nats_publish(
        from->nats,
        &(kbn_nats_message){.subject = self->subject, .payload = kbn_cursor_over(payload, sizeof payload)},
        NULL);
}

static void on_subscriber_up(void *context) {
    const traffic *self = context;
    kbn_nats_subscribe(self->to, self->subject, NULL, 1);
}

static void on_message(void *context, const kbn_nats_message *message) {
    traffic *self = context;
    stamp mark;
    if (kbn_cursor_left(message->payload) != MESSAGE_BYTES)
        return;
    memcpy(&mark, message->payload.at, sizeof mark);
    self->arrived_ns = kbn_steady_ns();
    if (!self->start_ns)
        self->start_ns = self->arrived_ns;
    if (mark.publisher < 0 || mark.publisher >= self->publishers)
        return;
    self->received++;
    self->misplaced += mark.number != self->from[mark.publisher].received++;
}

/* The publishers take turns. */
static void send_due(traffic *self) {
    while (self->sent < self->count && self->sent - self->received < self->ahead) {
        int64_t index = self->sent % self->publishers;
        publisher *from = &self->from[index];
        if (!publish(self, from, (stamp){.publisher = index, .number = from->sent}))
            return;
        from->sent++;
        self->sent++;
    }
}

static void end(traffic *self) {
    printf("{\"sent\":%" PRId64 ",\"received\":%" PRId64 ",\"misplaced\":%" PRId64 ",\"rate\":%" PRId64 "}\n",
           self->sent, self->received, self->misplaced,
           self->received * 1000000000 / KBN_MAX(self->arrived_ns - self->start_ns, 1));
    for (int64_t i = 0; i < self->publishers; i++)
        kbn_nats_close(self->from[i].nats);
    kbn_nats_close(self->to);
    kbn_handle_free(self->timer);
    uv_close((uv_handle_t *)&self->turn, NULL);
}

static void wake(uv_timer_t *timer) {
    (void)timer;
}

static void on_turn(uv_prepare_t *turn) {
    traffic *self = turn->data;
    int64_t now_ns = kbn_steady_ns();
    if (self->received >= self->count || now_ns - self->arrived_ns > PATIENCE_MS * INT64_C(1000000)) {
        end(self);
        return;
    }
    if (self->start_ns) {
        send_due(self);
    } else if (now_ns - self->tried_ns >= TRIAL_GAP_MS * INT64_C(1000000)) {
        self->tried_ns = now_ns;
        publish(self, self->from, (stamp){.publisher = -1});
    }
    for (int64_t i = 0; i < self->publishers; i++)
        kbn_nats_flush(self->from[i].nats);
    kbn_nats_flush(self->to);
    kbn_timer_set(self->timer, wake, TRIAL_GAP_MS / 2);
}

static kbn_nats *connect_to(uv_loop_t *loop, kbn_url *url, kbn_nats_hooks hooks) {
    return kbn_nats_open(loop, &(kbn_nats_target){.urls = {.items = url, .count = 1}, .name = "kbn-bench"},
                         hooks);
}

static int run(traffic *self, kbn_url *urls) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    for (int64_t i = 0; i < self->publishers; i++)
        self->from[i].nats = connect_to(&loop, &urls[0], (kbn_nats_hooks){0});
    self->to = connect_to(&loop, &urls[1],
                          (kbn_nats_hooks){.up = on_subscriber_up, .message = on_message, .context = self});
    self->timer = kbn_timer_new(&loop, self);
    self->arrived_ns = kbn_steady_ns();
    uv_prepare_init(&loop, &self->turn);
    self->turn.data = self;
    uv_prepare_start(&self->turn, on_turn);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return self->received == self->count && !self->misplaced ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}

int kbn_bench_nats_traffic(int argc, char **argv) {
    traffic self = {.subject = "bench.traffic",
                    .count = 100000,
                    .ahead = 20000,
                    .publishers = 4,
                    .random = kbn_random_from_system()};
    const char *count = NULL, *ahead = NULL, *publishers = NULL;
    const kbn_option options[] = {
        {"count", "N", "default: 100000", .value = &count},
        {"ahead", "N", "how many may be under way (default: 20000)", .value = &ahead},
        {"publishers", "N", "how many clients share the sending (default: 4)", .value = &publishers},
    };
    kbn_command_line line = {
        .name = "kbn-bench nats-traffic",
        .synopsis = "[OPTIONS] FROM_URL TO_URL",
        .about =
            "Sends 200 random bytes at a time on bench.traffic, from one NATS server to another, and prints\n"
            "the rate as JSON. It exits with 1 unless each message has arrived once and in order.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 2,
        .most_arguments = 2};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &arguments, &exit_code))
        return exit_code;
    if (!kbn_bench_number("count", count, 1, 100000000, &self.count) ||
        !kbn_bench_number("ahead", ahead, 1, 1000000, &self.ahead) ||
        !kbn_bench_number("publishers", publishers, 1, MOST_PUBLISHERS, &self.publishers))
        return KBN_EXIT_USAGE;
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_url urls[2];
    kbn_error err;
    for (size_t i = 0; i < KBN_COUNT(urls); i++)
        if (!kbn_url_parse(arguments.items[i], KBN_SCHEME_BIT(KBN_NATS), &arena, &urls[i], &err))
            return kbn_usage_error(line.name, "%s", err.text);
    return run(&self, urls);
}
