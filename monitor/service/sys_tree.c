#include "service/sys_tree.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"

enum { MOST_PAYLOAD = 47, FIRST_ROUND_PATIENCE_S = 600, LATENESS_S = 30 };

const char *const kbn_sys_topics[KBN_SYS_TOPIC_COUNT] = {
    [KBN_SYS_UPTIME] = "$SYS/broker/uptime",
    [KBN_SYS_VERSION] = "$SYS/broker/version",
    [KBN_SYS_CLIENTS] = "$SYS/broker/clients/connected",
    [KBN_SYS_STORED] = "$SYS/broker/store/messages/count",
    [KBN_SYS_RETAINED] = "$SYS/broker/retained messages/count",
    [KBN_SYS_RECEIVED] = "$SYS/broker/publish/messages/received",
    [KBN_SYS_SENT] = "$SYS/broker/publish/messages/sent",
    [KBN_SYS_DROPPED] = "$SYS/broker/publish/messages/dropped",
    [KBN_SYS_DROP_LOAD] = "$SYS/broker/load/publish/dropped/1min",
};

void kbn_sys_tree_begin(kbn_sys_tree *tree) {
    *tree->version = '\0';
    tree->own_before_session = tree->own_messages;
    tree->round_ms = 0;
}

/* The load is drops a minute, in a mean that decays with a time constant of a minute. */
static double drops_by_load(const kbn_sys_tree *tree, double length_s) {
    double kept = exp(-length_s / 60);
    double per_minute =
        (tree->now[KBN_SYS_DROP_LOAD].value - kept * tree->settled[KBN_SYS_DROP_LOAD].value) / (1 - kept);
    return fmin(fmax(round(per_minute * length_s / 60), 1), tree->now[KBN_SYS_DROPPED].value);
}

/* A counter that was never seen stands still, and reads as 0 until it moves. */
static void add_counter(const kbn_sys_tree *tree, kbn_sys_topic topic, kbn_broker_metric metric,
                        kbn_reading *reading) {
    kbn_reading_add(reading, kbn_broker_metrics[metric].name, tree->now[topic].value)->is_new_base =
        tree->now[topic].is_known && !tree->settled[topic].is_known;
}

void kbn_sys_tree_settle(kbn_sys_tree *tree) {
    if (!tree->is_round_open)
        return;
    tree->is_round_open = false;
    const kbn_sys_value *now = tree->now, *before = tree->settled;
    double length_s =
        before[KBN_SYS_UPTIME].is_known ? now[KBN_SYS_UPTIME].value - before[KBN_SYS_UPTIME].value : 0;
    if (length_s > 0)
        tree->interval_s = (int64_t)length_s;
    if (length_s > 0 && now[KBN_SYS_DROPPED].is_known && !before[KBN_SYS_DROPPED].is_known)
        tree->unseen_drops = now[KBN_SYS_DROPPED].value - drops_by_load(tree, length_s);

    kbn_reading reading = {0};
    if (now[KBN_SYS_CLIENTS].is_known)
        kbn_reading_add(&reading, kbn_broker_metrics[KBN_CLIENTS].name, now[KBN_SYS_CLIENTS].value);
    /* The store holds each message once, be it queued or retained. */
    if (now[KBN_SYS_STORED].is_known && now[KBN_SYS_RETAINED].is_known)
        kbn_reading_add(&reading, kbn_broker_metrics[KBN_QUEUED].name,
                        now[KBN_SYS_STORED].value - now[KBN_SYS_RETAINED].value);
    add_counter(tree, KBN_SYS_RECEIVED, KBN_MESSAGES_IN, &reading);
    add_counter(tree, KBN_SYS_SENT, KBN_MESSAGES_OUT, &reading);
    kbn_reading_add(&reading, kbn_broker_metrics[KBN_DROPPED].name,
                    now[KBN_SYS_DROPPED].value - tree->unseen_drops);
    kbn_figures_add(&tree->figures, &reading, (int64_t)(now[KBN_SYS_UPTIME].value * 1000));
    memcpy(tree->settled, tree->now, sizeof tree->now);
}

static void start_round(kbn_sys_tree *tree, double uptime_s, int64_t now_ms) {
    kbn_sys_tree_settle(tree);
    if (uptime_s < tree->now[KBN_SYS_UPTIME].value) {
        kbn_sys_tree restarted = {.own_messages = tree->own_messages - tree->own_before_session};
        memcpy(restarted.version, tree->version, sizeof tree->version);
        *tree = restarted;
    }
    tree->is_round_open = true;
    tree->round_ms = now_ms;
}

/* The uptime has its unit after it. */
static bool read_number(const char *text, kbn_sys_topic topic, double *number) {
    kbn_milli value;
    size_t length = topic == KBN_SYS_UPTIME ? strspn(text, "0123456789") : strlen(text);
    if (!kbn_milli_parse(text, length, &value))
        return false;
    *number = (double)value / 1000;
    return value >= 0;
}

static void take_value(kbn_sys_tree *tree, kbn_sys_topic topic, const kbn_message *message, int64_t now_ms) {
    char text[MOST_PAYLOAD + 1] = "";
    if (message->payload && message->payload_size <= MOST_PAYLOAD)
        memcpy(text, message->payload, message->payload_size);
    if (topic == KBN_SYS_VERSION) {
        snprintf(tree->version, sizeof tree->version, "%s", *text ? text : "?");
        return;
    }
    double number;
    if (!read_number(text, topic, &number)) {
        tree->bad_topic = kbn_sys_topics[topic];
        return;
    }
    if (tree->bad_topic == kbn_sys_topics[topic])
        tree->bad_topic = NULL;
    if (topic == KBN_SYS_UPTIME)
        start_round(tree, number, now_ms);
    /* The monitor's own messages are left out, so that an idle broker sends none. */
    if (topic == KBN_SYS_SENT)
        number = fmax(number - (message->retain ? tree->own_before_session : tree->own_messages),
                      tree->now[topic].is_known ? tree->now[topic].value : -INFINITY);
    tree->now[topic] = (kbn_sys_value){.is_known = true, .value = number};
}

void kbn_sys_tree_take(kbn_sys_tree *tree, const kbn_message *message, int64_t now_ms) {
    for (kbn_sys_topic topic = 0; topic < KBN_SYS_TOPIC_COUNT; topic++)
        if (strcmp(message->topic, kbn_sys_topics[topic]) == 0)
            take_value(tree, topic, message, now_ms);
    tree->own_messages++;
}

bool kbn_sys_tree_check(const kbn_sys_tree *tree, int64_t now_ms, kbn_error *err) {
    if (!*tree->version)
        return kbn_fail(err, "the broker shows no $SYS topics; at Mosquitto let the monitor read them, as "
                             "\"kbnctl acl\" does, and for another broker set metrics_url");
    if (!kbn_text_starts_with(tree->version, "mosquitto version 1.") &&
        !kbn_text_starts_with(tree->version, "mosquitto version 2."))
        return kbn_fail(err,
                        "the broker calls itself \"%s\", and only the $SYS topics of Mosquitto 1 and 2 are "
                        "known; set metrics_url",
                        tree->version);
    int64_t patience_s =
        tree->interval_s ? 2 * KBN_MIN(tree->interval_s, 86400) + LATENESS_S : FIRST_ROUND_PATIENCE_S;
    if (!tree->round_ms || now_ms - tree->round_ms > patience_s * 1000)
        return kbn_fail(err, "%s does not come; check the broker's sys_interval and ACL",
                        kbn_sys_topics[KBN_SYS_UPTIME]);
    return true;
}

bool kbn_sys_tree_report(const kbn_sys_tree *tree, kbn_service *service, kbn_error *err) {
    if (tree->bad_topic)
        return kbn_fail(err, "%s is not a number", tree->bad_topic);
    kbn_figures_report(&tree->figures, service);
    return true;
}
