/* The same workload through real brokers and routers. A subscriber is owed the matching messages from when
 * its status said that every site has it, unless it went idle later. It must never get any other kind. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "../evaluation/endpoint.h"
#include "events.h"
#include "kbn/base/clock.h"
#include "kbn/base/table.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"
#include "kbn/net/handle.h"
#include "runs.h"

#define TOPIC "bench/kbn"
#define OWNER "kbn-bench"
enum { STATUS = 1, MATCH, FRAME, PATIENCE_MS = 30000, MOST_UNACKNOWLEDGED = 16 };

typedef struct live live;

typedef struct {
    live *run;
    kbn_mqtt *mqtt;
    size_t subscribed, unacknowledged;
} site;

typedef struct {
    char *payload;
    int64_t sent_ns;
} publication;

struct live {
    uv_loop_t loop;
    KBN_ARRAY(site) sites;
    kbn_bench_traffic traffic;
    size_t *owed_from; /* Each subscriber has the first publication that it is owed plus 1, or 0. */
    KBN_ARRAY(publication) published;
    kbn_table received; /* The key is a subscriber and a publication. */
    KBN_ARRAY(int64_t) delays_ns;
    size_t unwanted, repeated, frame_bytes;
    int64_t heard_ms;
    kbn_content *content;
    bool failed;
    kbn_error *err, ignored;
};

static bool matches(live *l, size_t subscriber, size_t number) {
    const char *payload = l->published.items[number].payload;
    kbn_content_read(l->content, TOPIC, payload, strlen(payload));
    return kbn_filter_matches(l->traffic.subscribers.items[subscriber].filter, l->content);
}

static void on_status(live *l, size_t subscriber, json_t *status) {
    const char *state = json_string_value(json_object_get(status, "state"));
    if (kbn_text_equal(state, "refused"))
        l->failed = !kbn_fail(l->err, "a router refuses a filter: %s",
                              json_string_value(json_object_get(status, "error")));
    if (kbn_text_equal(state, "active") && !json_array_size(json_object_get(status, "pending_sites")) &&
        l->traffic.subscribers.items[subscriber].active && !l->owed_from[subscriber])
        l->owed_from[subscriber] = l->published.count + 1;
}

static void on_match(live *l, size_t subscriber, json_t *payload) {
    size_t pair[] = {subscriber, (size_t)json_integer_value(json_object_get(payload, "n"))};
    if (pair[1] >= l->published.count || !matches(l, subscriber, pair[1]))
        l->unwanted++;
    else if (kbn_table_put(&l->received, pair, sizeof pair, l))
        l->repeated++;
    else
        KBN_APPEND(l->delays_ns, kbn_steady_ns() - l->published.items[pair[1]].sent_ns);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    uint32_t subscription = arrival->identifiers[0];
    live *l = ((site *)context)->run;
    if (subscription == FRAME) {
        l->frame_bytes += message->payload_size;
        return;
    }
    size_t subscriber = strtoul(strstr(message->topic, OWNER) + strlen(OWNER "/"), NULL, 10);
    json_auto_t *body = json_loadb(message->payload, message->payload_size, 0, NULL);
    l->heard_ms = kbn_steady_ms();
    if (!body || subscriber >= l->traffic.subscribers.count)
        return;
    if (subscription == STATUS)
        on_status(l, subscriber, body);
    else
        on_match(l, subscriber, body);
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    site *s = context;
    kbn_mqtt_subscribe(
        s->mqtt, (kbn_mqtt_subscription){
                     .filter = "kbn/status/" OWNER "/+", .qos = 1, .identifier = STATUS, .no_replay = true});
    kbn_mqtt_subscribe(
        s->mqtt, (kbn_mqtt_subscription){.filter = "kbn/match/" OWNER "/+/#", .qos = 1, .identifier = MATCH});
    kbn_mqtt_subscribe(s->mqtt, (kbn_mqtt_subscription){.filter = "kbn/in/+", .qos = 0, .identifier = FRAME});
}

static void on_down(void *context, const kbn_error *err) {
    live *l = ((site *)context)->run;
    *l->err = *err;
    l->failed = true;
}

static void on_answer(site *s, const char *refusal) {
    if (refusal)
        s->run->failed = !kbn_fail(s->run->err, "%s refuses: %s", kbn_mqtt_url(s->mqtt), refusal);
}

static void on_published(void *context, const kbn_mqtt_answer *answer) {
    ((site *)context)->unacknowledged--;
    on_answer(context, answer->reason);
}

static void on_subscribed(void *context, const kbn_mqtt_answer *answer) {
    ((site *)context)->subscribed++;
    on_answer(context, answer->reason);
}

static void wake(uv_timer_t *timer) {
    (void)timer;
}

/* Runs the loop once, and returns false if the run has failed. */
static bool take_turn(live *l) {
    KBN_EACH (s, l->sites)
        kbn_mqtt_flush(s->mqtt);
    uv_run(&l->loop, UV_RUN_ONCE);
    return !l->failed;
}

static void publish(live *l, uint32_t at, const char *topic, const char *payload, bool retain) {
    site *s = &l->sites.items[at];
    while ((s->unacknowledged >= MOST_UNACKNOWLEDGED || !kbn_mqtt_has_quota(s->mqtt)) && take_turn(l))
        continue;
    int packet_id;
    s->unacknowledged += kbn_mqtt_publish(
        s->mqtt,
        &(kbn_message){
            .topic = topic, .payload = payload, .payload_size = strlen(payload), .qos = 1, .retain = retain},
        &packet_id, NULL);
}

static void announce(live *l, const kbn_bench_subscriber *subscriber, bool active) {
    size_t position = (size_t)(subscriber - l->traffic.subscribers.items);
    KBN_AUTO_FREE char *topic = kbn_format("kbn/subscribe/" OWNER "/%zu", position);
    KBN_AUTO_BUFFER request = {0};
    json_auto_t *fields = json_pack("{s:s, s:s}", "topic", TOPIC, "where", subscriber->text);
    kbn_json_write(fields, &request);
    l->owed_from[position] = 0;
    publish(l, subscriber->site, topic, active ? request.data : "", true);
}

static bool keeps_waiting(live *l) {
    return take_turn(l) && kbn_steady_ms() - l->heard_ms < PATIENCE_MS;
}

static bool subscribe_all(live *l) {
    KBN_EACH (s, l->sites)
        while (s->subscribed < 3 && take_turn(l))
            continue;
    KBN_EACH (subscriber, l->traffic.subscribers)
        if (subscriber->active && !l->failed)
            announce(l, subscriber, true);
    l->heard_ms = kbn_steady_ms();
    for (size_t i = 0; i < l->traffic.subscribers.count; i++)
        while (l->traffic.subscribers.items[i].active && !l->owed_from[i])
            if (!keeps_waiting(l))
                return !l->failed &&
                       kbn_fail(l->err, "a subscription does not become active; do the routers run?");
    return !l->failed;
}

static void play(live *l) {
    int64_t began_ns = kbn_steady_ns();
    l->frame_bytes = 0;
    for (kbn_bench_traffic_event event;
         !l->failed && (event = kbn_bench_traffic_next(&l->traffic)).time_s < l->traffic.scenario->seconds;) {
        while ((double)(kbn_steady_ns() - began_ns) < event.time_s * 1e9 && take_turn(l))
            continue;
        if (event.switched) {
            announce(l, event.switched, event.switched->active);
        } else {
            KBN_APPEND(l->published,
                       (publication){.payload = kbn_strdup(event.payload->data), .sent_ns = kbn_steady_ns()});
            publish(l, event.origin, TOPIC, event.payload->data, false);
        }
    }
}

static size_t count_missing(live *l) {
    size_t missing = 0;
    kbn_content *content = kbn_content_new();
    for (size_t number = 0; number < l->published.count; number++) {
        const char *payload = l->published.items[number].payload;
        kbn_content_read(content, TOPIC, payload, strlen(payload));
        for (size_t i = 0; i < l->traffic.subscribers.count; i++) {
            size_t pair[] = {i, number};
            if (!l->owed_from[i] || l->owed_from[i] > number + 1 ||
                !kbn_filter_matches(l->traffic.subscribers.items[i].filter, content))
                continue;
            while (!kbn_table_get(&l->received, pair, sizeof pair) && keeps_waiting(l))
                continue;
            missing += !kbn_table_get(&l->received, pair, sizeof pair);
        }
    }
    kbn_content_free(content);
    return missing;
}

static int by_value(const void *a, const void *b) {
    return KBN_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static bool measure(live *l) {
    int64_t began_ns = kbn_steady_ns();
    play(l);
    double seconds = (double)(kbn_steady_ns() - began_ns) / 1e9, sent = (double)l->published.count;
    /* Checking takes long, so messages in transit are given time to arrive first. */
    for (l->heard_ms = kbn_steady_ms(); take_turn(l) && kbn_steady_ms() - l->heard_ms < 500;)
        continue;
    size_t frame_bytes = l->frame_bytes, missing = count_missing(l), count = l->delays_ns.count;
    if (l->failed || !count)
        return !l->failed && kbn_fail(l->err, "nothing was delivered; %zu deliveries were owed", missing);
    KBN_SORT(l->delays_ns, by_value);
    size_t median = count / 2, slow = count * 99 / 100;
    printf("| Messages a second | Deliveries a second | Delay, median ms | p99 | Link bytes a message | "
           "Missing | Unwanted | "
           "Repeated |\n|---|---|---|---|---|---|---|---|\n| %.0f | %.0f | %.1f | %.1f | %.0f | %zu | %zu | "
           "%zu |\n",
           sent / seconds, (double)count / seconds, (double)l->delays_ns.items[median] / 1e6,
           (double)l->delays_ns.items[slow] / 1e6, (double)frame_bytes / sent, missing, l->unwanted,
           l->repeated);
    return !(missing + l->unwanted + l->repeated) || kbn_fail(l->err, "the deliveries were not exact");
}

static void unsubscribe_all(live *l) {
    l->failed = false;
    l->err = &l->ignored;
    KBN_EACH (subscriber, l->traffic.subscribers)
        announce(l, subscriber, false);
    KBN_EACH (s, l->sites)
        while (s->unacknowledged && take_turn(l))
            continue;
}

static bool connect_all(live *l, const kbn_strings *urls) {
    KBN_RESERVE(l->sites, urls->count);
    KBN_EACH (url, *urls) {
        site *s = &l->sites.items[l->sites.count];
        kbn_mqtt_hooks hooks = {.up = on_up,
                                .down = on_down,
                                .message = on_message,
                                .published = on_published,
                                .subscribed = on_subscribed,
                                .context = s};
        *s = (site){.run = l,
                    .mqtt = kbn_endpoint_broker(&l->loop, *url, &(kbn_credentials){0}, hooks, l->err)};
        if (!s->mqtt)
            return false;
        l->sites.count++;
    }
    return true;
}

bool kbn_run_live(const kbn_scenario *scenario, const kbn_vocabulary *vocabulary, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_strings urls = {0};
    live l = {.content = kbn_content_new(), .err = err};
    uv_loop_init(&l.loop);
    uv_timer_t *timer = kbn_timer_new(&l.loop, &l);
    uv_timer_start(timer, wake, 1, 1);
    bool exact = kbn_list_parse(scenario->live_urls, &arena, &urls, err) && connect_all(&l, &urls) &&
                 (urls.count || kbn_fail(err, "--live names no broker"));
    if (exact) {
        l.traffic = kbn_bench_traffic_make(scenario, vocabulary, urls.count);
        l.owed_from = kbn_alloc(l.traffic.subscribers.count, sizeof *l.owed_from);
        exact = subscribe_all(&l) && measure(&l);
        unsubscribe_all(&l);
    }
    KBN_EACH (s, l.sites)
        kbn_mqtt_close(s->mqtt);
    KBN_EACH (sent, l.published)
        free(sent->payload);
    kbn_handle_free(timer);
    uv_run(&l.loop, UV_RUN_DEFAULT);
    uv_loop_close(&l.loop);
    kbn_bench_traffic_free(&l.traffic);
    kbn_table_clear(&l.received, NULL);
    kbn_content_free(l.content);
    void *arrays[] = {urls.items, l.sites.items, l.owed_from, l.published.items, l.delays_ns.items};
    for (size_t i = 0; i < KBN_COUNT(arrays); i++)
        free(arrays[i]);
    return exact;
}
