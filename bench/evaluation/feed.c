#include <string.h>

#include "../commands.h"
#include "endpoint.h"
#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "records.h"

enum { MOST_GATHERED_BYTES = 1 << 20, LONGEST_TURN_MS = 100, PATIENCE_MS = 30000, RETRY_MS = 1000 };
enum { MOST_UNACKNOWLEDGED = 8 };

typedef struct {
    const char *url, *topic;
    kbn_credentials credentials;
    double speed, rate; /* Each is 0 unless it sets the pace. */
    bool from_zero;
    kbn_records records;
    int64_t first_ms, began_ns, count;
    uv_loop_t loop;
    uv_timer_t *timer;
    kbn_api api;
    kbn_mqtt *mqtt;
    size_t unacknowledged;
    kbn_buffer triples; /* Triples of one time are gathered here into one message. */
    int64_t triples_ms;
    bool failed;
    kbn_error *err;
} feeder;

static void wake(uv_timer_t *timer) {
    (void)timer;
}

static void take_turn(feeder *f, int64_t most_ms) {
    if (f->mqtt)
        kbn_mqtt_flush(f->mqtt);
    /* The timer repeats, because libuv would go back to sleep after a timer that was already due. */
    uv_update_time(&f->loop);
    uint64_t wait_ms = (uint64_t)KBN_MAX(KBN_MIN(most_ms, LONGEST_TURN_MS), 1);
    uv_timer_start(f->timer, wake, wait_ms, wait_ms);
    uv_run(&f->loop, UV_RUN_ONCE);
}

static void wait_until(feeder *f, int64_t due_ns) {
    for (int64_t left_ns; !f->failed && (left_ns = due_ns - kbn_steady_ns()) > 0;) {
        f->failed = !kbn_output_flush(f->err);
        take_turn(f, left_ns / 1000000);
    }
}

static int64_t due_ns(const feeder *f) {
    double after_s = 0;
    if (f->rate)
        after_s = (double)f->count / f->rate;
    else if (f->speed)
        after_s = (double)(f->records.time_ms - f->first_ms) / 1000 / f->speed;
    return f->began_ns + (int64_t)(KBN_MAX(KBN_MIN(after_s, 1e9), 0) * 1e9);
}

/* ---- To a broker ---- */

static void on_down(void *context, const kbn_error *err) {
    feeder *f = context;
    *f->err = *err;
    f->failed = true;
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    feeder *f = context;
    f->unacknowledged--;
    if (answer->reason)
        f->failed = !kbn_fail(f->err, "the broker refuses a message: %s", answer->reason);
}

static void publish(feeder *f, const kbn_message *message) {
    while (!f->failed && (f->unacknowledged >= MOST_UNACKNOWLEDGED || !kbn_mqtt_has_quota(f->mqtt)))
        take_turn(f, LONGEST_TURN_MS);
    kbn_error err;
    int packet_id;
    if (!f->failed && kbn_mqtt_publish(f->mqtt, message, &packet_id, &err))
        f->unacknowledged++;
    else if (!f->failed)
        kbn_records_reject(&f->records, err.text);
}

static void publish_triples(feeder *f) {
    if (f->triples.size)
        publish(
            f, &(kbn_message){
                   .topic = f->topic, .payload = f->triples.data, .payload_size = f->triples.size, .qos = 1});
    kbn_buffer_truncate(&f->triples, 0);
}

static bool is_report(const char *record) {
    return kbn_text_starts_with(record, "<report") && strchr(" >s", record[strlen("<report")]);
}

static void to_broker(feeder *f, const char *record) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_message message = {.topic = f->topic, .payload = record, .payload_size = strlen(record), .qos = 1};
    kbn_error err;
    if (*record != '{' && !is_report(record) && f->topic) {
        kbn_buffer_printf(&f->triples, "%s\n", record);
        f->triples_ms = f->records.time_ms;
    } else if (kbn_message_read_record(record, &arena, &message, &err) ||
               (f->topic && !strstr(record, "\"topic\""))) {
        publish_triples(f);
        publish(f, &message);
    } else {
        kbn_records_reject(&f->records,
                           *record == '{' ? err.text : "this is no message, so it needs --topic");
    }
}

/* ---- To an aggregator ---- */

static void to_aggregator(feeder *f, const char *record) {
    if (!is_report(record)) {
        kbn_records_reject(&f->records, "an aggregator takes only a <report>");
        return;
    }
    int64_t give_up_ms = kbn_steady_ms() + (f->count ? PATIENCE_MS : 0);
    while (!f->failed && !kbn_api_call(&f->api, &(kbn_api_request){.path = "/api/v1/reports", .xml = record},
                                       NULL, f->err)) {
        if (f->err->fault == KBN_FAULT_INVALID) {
            kbn_records_reject(&f->records, f->err->text);
            return;
        }
        f->failed = f->err->fault != KBN_FAULT_UNAVAILABLE || kbn_steady_ms() >= give_up_ms;
        wait_until(f, kbn_steady_ns() + (int64_t)RETRY_MS * 1000000);
    }
}

static bool connect_to(feeder *f) {
    if (!kbn_text_starts_with(f->url, "mqtt"))
        return kbn_endpoint_api(f->url, &f->credentials, &f->api, f->err);
    kbn_mqtt_hooks hooks = {.down = on_down, .published = on_published, .context = f};
    f->mqtt = kbn_endpoint_broker(&f->loop, f->url, &f->credentials, hooks, f->err);
    while (f->mqtt && !f->failed && !kbn_mqtt_is_up(f->mqtt))
        take_turn(f, LONGEST_TURN_MS);
    return f->mqtt && !f->failed;
}

static bool play(feeder *f) {
    for (; !f->failed && kbn_records_next(&f->records); f->count++) {
        if (!f->count)
            f->first_ms = f->records.time_ms, f->began_ns = kbn_steady_ns();
        if (f->records.time_ms != f->triples_ms || f->triples.size > MOST_GATHERED_BYTES)
            publish_triples(f);
        wait_until(f, due_ns(f));
        if (f->mqtt)
            to_broker(f, f->records.record);
        else if (f->url)
            to_aggregator(f, f->records.record);
        else
            kbn_records_print(KBN_MAX(f->records.time_ms - (f->from_zero ? f->first_ms : 0), 0),
                              f->records.record);
    }
    publish_triples(f);
    while (!f->failed && f->unacknowledged)
        take_turn(f, LONGEST_TURN_MS);
    return !f->failed && kbn_output_flush(f->err);
}

static bool run(feeder *f, const char *path) {
    if (!kbn_records_open(&f->records, path, f->err))
        return false;
    if (!f->url && f->speed + f->rate > 0)
        setvbuf(stdout, NULL, _IOLBF, 0);
    uv_loop_init(&f->loop);
    f->timer = kbn_timer_new(&f->loop, f);
    bool played = (!f->url || connect_to(f)) && play(f);
    if (played && f->mqtt)
        kbn_mqtt_leave(f->mqtt);
    kbn_mqtt_close(f->mqtt);
    kbn_handle_free(f->timer);
    uv_run(&f->loop, UV_RUN_DEFAULT);
    uv_loop_close(&f->loop);
    kbn_api_free(&f->api);
    kbn_buffer_free(&f->triples);
    return kbn_records_close(&f->records, played ? f->err : NULL) && played;
}

static bool read_pace(const char *text, double *pace) {
    kbn_milli value = 0;
    bool read =
        !text || strcmp(text, "max") == 0 || (kbn_milli_parse(text, strlen(text), &value) && value > 0);
    *pace = (double)value / 1000;
    return read;
}

int kbn_bench_feed(int argc, char **argv) {
    kbn_error err;
    feeder f = {.err = &err};
    const char *speed = NULL, *rate = NULL;
    const kbn_option options[] = {
        {"to", "URL", "a broker or an aggregator (default: standard output)", .value = &f.url},
        {"speed", "N", "times as fast as it happened, or max (default: 1)", .value = &speed},
        {"rate", "N", "records a second, whatever their times", .value = &rate},
        {"from-zero", NULL, "count the printed times from the first", .flag = &f.from_zero},
        {"topic", "TOPIC", "for records that are no messages; triples of one time make one",
         .value = &f.topic},
        KBN_CREDENTIAL_OPTIONS(f.credentials),
    };
    kbn_command_line line = {.name = "kbn-bench feed",
                             .synopsis = "[OPTIONS] [FILE]",
                             .about = "Plays a stream, by default from standard input.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .most_arguments = 1};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &arguments, &exit_code))
        return exit_code;
    if ((speed && rate) || !read_pace(speed || rate ? speed : "1", &f.speed) || !read_pace(rate, &f.rate))
        return kbn_usage_error(line.name, "give either --speed or --rate, as a number above 0 or as max");
    return kbn_bench_exit_code(run(&f, arguments.count ? arguments.items[0] : "-"), &err);
}
