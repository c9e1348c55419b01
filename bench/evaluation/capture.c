#include <signal.h>
#include <string.h>

#include "../commands.h"
#include "endpoint.h"
#include "gtfs.h"
#include "incident.h"
#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/client/follower.h"
#include "kbn/model/topic.h"
#include "kbn/net/handle.h"
#include "records.h"

typedef struct {
    const char *url, *timetable_path;
    kbn_credentials credentials;
    kbn_strings topics, brokers;
    int64_t start_ms, end_ms, every_ms, for_ms, left;
    uv_loop_t loop;
    kbn_mqtt *mqtt;
    kbn_timetable timetable;
    kbn_facts facts;
    int64_t snapshot_ms;
    bool reached, failed, polling;
    kbn_instant began;
    kbn_error *err;
} capture;

static volatile sig_atomic_t interrupted;

static void interrupt(int signal_number) {
    interrupted = signal_number;
}

/* A clock that is set meanwhile must not change the spacing. */
static int64_t now_ms(const capture *c) {
    return c->began.wall_ms + kbn_steady_ms() - c->began.steady_ms;
}

static bool goes_on(const capture *c) {
    return !interrupted && !c->failed && c->left > 0 && now_ms(c) - c->began.wall_ms < c->for_ms;
}

static void count_one(capture *c) {
    c->left--;
    c->failed |= !kbn_output_flush(c->err);
}

static void on_reached(capture *c) {
    if (!c->reached)
        kbn_log_info("capturing from %s", c->url);
    c->reached = true;
}

/* If a source has never answered, its address is taken to be wrong. Otherwise the capture waits for it. */
static void on_error(void *context, const kbn_error *err) {
    capture *c = context;
    if (c->reached) {
        kbn_log_warning("%s; the capture has a gap", err->text);
    } else {
        *c->err = *err;
        c->failed = true;
    }
}

static void wake(uv_timer_t *timer) {
    (void)timer;
}

static void take_turn(capture *c) {
    enum { LONGEST_TURN_MS = 100 };
    uv_timer_t *timer = kbn_timer_new(&c->loop, c);
    uv_timer_start(timer, wake, LONGEST_TURN_MS, 0);
    if (c->mqtt)
        kbn_mqtt_flush(c->mqtt);
    uv_run(&c->loop, UV_RUN_ONCE);
    kbn_handle_free(timer);
    uv_run(&c->loop, UV_RUN_NOWAIT);
}

static void on_connected(void *context, const char *url) {
    (void)url;
    on_reached(context);
}

static void on_event(void *context, const char *kind, const char *data) {
    capture *c = context;
    if (c->left <= 0)
        return;
    KBN_AUTO_BUFFER record = {0};
    kbn_buffer_add_text(&record, "{\"event\":");
    kbn_buffer_add_json(&record, kind);
    kbn_buffer_printf(&record, ",\"data\":%s}", *data ? data : "null");
    for (char *at = record.data; (at = strchr(at, '\n'));)
        *at = ' ';
    kbn_records_print(now_ms(c), record.data);
    count_one(c);
}

static bool capture_events(capture *c) {
    KBN_AUTO(kbn_api_free) kbn_api api = {0};
    if (!kbn_endpoint_api(c->url, &c->credentials, &api, c->err))
        return false;
    kbn_follower *follower = kbn_follower_start(
        &c->loop, &(kbn_follower_options){&api, .on_connected = on_connected, .on_event = on_event,
                                          .on_failure = on_error, .context = c});
    while (goes_on(c))
        take_turn(c);
    kbn_follower_stop(follower);
    return !c->failed;
}

static bool capture_reports(capture *c) {
    KBN_AUTO(kbn_api_free) kbn_api api = {0};
    return kbn_endpoint_api(c->url, &c->credentials, &api, c->err) &&
           kbn_incident_print(&api, &c->brokers, c->start_ms, c->end_ms, c->err);
}

static bool capture_triples(capture *c) {
    KBN_AUTO(kbn_api_free) kbn_api api = {0};
    KBN_AUTO_BUFFER lines = {0};
    if (!kbn_endpoint_api(c->url, &c->credentials, &api, c->err) ||
        !kbn_api_call(&api, &(kbn_api_request){.path = "/api/v1/triples"}, &lines, c->err))
        return false;
    for (char *rest = lines.data, *triple; rest && *rest;) {
        int64_t time_ms = strtoll(strsep(&rest, "\n"), &triple, 10);
        if (time_ms >= c->start_ms && time_ms <= c->end_ms)
            kbn_records_print(time_ms, triple + (*triple == ' '));
    }
    return true;
}

static void on_broker_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    capture *c = context;
    KBN_EACH (topic, c->topics)
        kbn_mqtt_subscribe(c->mqtt,
                           (kbn_mqtt_subscription){.filter = *topic, .qos = 2, .retain_as_published = true});
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    capture *c = context;
    if (answer->reason)
        c->failed = !kbn_fail(c->err, "the broker refuses a topic: %s", answer->reason);
    else
        on_reached(c);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    capture *c = context;
    if (c->left <= 0)
        return;
    if (arrival->skipped_bytes) {
        kbn_log_warning("a message of %zu bytes on %s is too large, and is left out", arrival->skipped_bytes,
                        message->topic);
        return;
    }
    KBN_AUTO_BUFFER record = {0};
    kbn_message_write_record(message, &record);
    kbn_records_print(now_ms(c), record.data);
    count_one(c);
}

static bool capture_mqtt(capture *c) {
    if (!c->topics.count)
        kbn_strings_add(&c->topics, "#");
    KBN_EACH (topic, c->topics)
        if (!kbn_topic_filter_check(*topic, c->err))
            return false;
    kbn_mqtt_hooks hooks = {.up = on_broker_up,
                            .down = on_error,
                            .message = on_message,
                            .subscribed = on_subscribed,
                            .context = c};
    c->mqtt = kbn_endpoint_broker(&c->loop, c->url, &c->credentials, hooks, c->err);
    if (!c->mqtt)
        return false;
    while (goes_on(c))
        take_turn(c);
    kbn_mqtt_close(c->mqtt);
    return !c->failed;
}

static void on_snapshot(void *context, const kbn_http_answer *answer) {
    capture *c = context;
    kbn_error err = answer->err;
    int64_t before_ms = c->snapshot_ms;
    c->polling = false;
    if (answer->status && answer->status != 200)
        kbn_error_set(&err, KBN_FAULT_UNAVAILABLE, "the feed answers with status %d", answer->status);
    if (answer->status != 200 ||
        !kbn_snapshot_convert(&answer->body, &c->timetable, now_ms(c), &c->snapshot_ms, &c->facts, &err)) {
        on_error(c, &err);
    } else if (c->snapshot_ms != before_ms) {
        on_reached(c);
        count_one(c);
    }
}

static bool capture_gtfs(capture *c) {
    if (c->timetable_path && !kbn_timetable_read(&c->timetable, c->timetable_path, NULL, c->err))
        return false;
    kbn_http *http = kbn_http_open(&c->loop);
    for (int64_t due_ms = 0; goes_on(c); take_turn(c)) {
        if (c->polling || now_ms(c) < due_ms)
            continue;
        due_ms = now_ms(c) + c->every_ms;
        c->polling = true;
        kbn_http_start(http, &(kbn_http_request){.url = c->url,
                                                 .ca_file = c->credentials.login.ca_file,
                                                 .max_answer_bytes = KBN_MAX_SNAPSHOT_BYTES,
                                                 .on_done = on_snapshot,
                                                 .context = c});
    }
    kbn_http_close(http);
    return !c->failed;
}

static const struct {
    const char *name;
    bool (*run)(capture *c);
} sources[] = {{"events", capture_events},
               {"reports", capture_reports},
               {"triples", capture_triples},
               {"mqtt", capture_mqtt},
               {"gtfs", capture_gtfs}};

static bool run(capture *c, bool (*source)(capture *c)) {
    signal(SIGINT, source == capture_reports ? SIG_DFL : interrupt);
    signal(SIGTERM, source == capture_reports ? SIG_DFL : interrupt);
    uv_loop_init(&c->loop);
    kbn_records_print_header();
    bool captured = source(c) && kbn_output_flush(c->err);
    uv_run(&c->loop, UV_RUN_DEFAULT);
    uv_loop_close(&c->loop);
    return captured;
}

static void capture_free(capture *c) {
    kbn_strings_free(&c->topics);
    kbn_strings_free(&c->brokers);
    kbn_timetable_free(&c->timetable);
    kbn_facts_free(&c->facts);
}

static bool read_moment(const char *text, int64_t wall_ms, int64_t *moment_ms, kbn_error *err) {
    int64_t ago_ms;
    if (!kbn_parse_duration(text, &ago_ms, NULL))
        return kbn_time_parse(text, moment_ms, err);
    *moment_ms = KBN_MAX(wall_ms - ago_ms, 0);
    return true;
}

int kbn_bench_capture(int argc, char **argv) {
    kbn_error err;
    KBN_AUTO(capture_free)
    capture c = {.for_ms = INT64_MAX, .left = INT64_MAX, .began = kbn_now(), .err = &err};
    const char *duration = NULL, *count = NULL, *start = "1h", *end = "0", *every = "30s";
    const kbn_option options[] = {
        {"for", "DURATION", "end after so long (default: when interrupted)", .value = &duration},
        {"count", "N", "end after so many events, messages or snapshots", .value = &count},
        {"start", "TIME", "reports, triples: RFC 3339, or how long ago (default: 1h)", .value = &start},
        {"end", "TIME", "reports, triples: the same (default: now)", .value = &end},
        {"broker", "NAME", "reports: only this one's; may repeat", .values = &c.brokers},
        {"topic", "FILTER", "mqtt: may repeat (default: #)", .values = &c.topics},
        {"every", "DURATION", "gtfs: between requests (default: 30s)", .value = &every},
        {"timetable", "GTFS", "gtfs: for the delays that the feed does not state",
         .value = &c.timetable_path},
        KBN_CREDENTIAL_OPTIONS(c.credentials),
    };
    kbn_command_line line = {
        .name = "kbn-bench capture",
        .synopsis = "[OPTIONS] events|reports|triples|mqtt|gtfs URL",
        .about =
            "Prints a stream with its timing: an aggregator's events, the reports in its history,\n"
            "the triples that its patterns read, a broker's messages, or a GTFS-realtime feed as triples.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 2,
        .most_arguments = 2};
    KBN_AUTO(kbn_strings_free) kbn_strings arguments = {0};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, &arguments, &exit_code))
        return exit_code;
    if (!kbn_bench_number("count", count, 1, INT64_MAX - 1, &c.left))
        return KBN_EXIT_USAGE;
    if ((duration && !kbn_parse_duration(duration, &c.for_ms, &err)) ||
        !kbn_parse_duration(every, &c.every_ms, &err) ||
        !read_moment(start, c.began.wall_ms, &c.start_ms, &err) ||
        !read_moment(end, c.began.wall_ms, &c.end_ms, &err))
        return kbn_usage_error(line.name, "%s", err.text);
    c.url = arguments.items[1];
    for (size_t i = 0; i < KBN_COUNT(sources); i++)
        if (strcmp(sources[i].name, arguments.items[0]) == 0)
            return kbn_bench_exit_code(run(&c, sources[i].run), &err);
    return kbn_usage_error(line.name, "the source is events, reports, triples, mqtt or gtfs");
}
