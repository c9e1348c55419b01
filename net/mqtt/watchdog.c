#include "mqtt/watchdog.h"

#include "kbn/net/mqtt_client.h"

enum {
    SILENCE_MS = 10000,
    /* A proxy or a tunnel may take much at once and pass it on slowly, where no progress can be seen. */
    BULK_BYTES = 64 << 10,
    BULK_SILENCE_MS = 30000,
    FIRST_PING_MS = 5000, /* after a request has become the oldest */
};

kbn_mqtt_watchdog kbn_mqtt_watchdog_start(int asked_s, int granted_s, int64_t now_ms) {
    int keep_alive_s = granted_s ? KBN_MIN(asked_s, granted_s) : asked_s;
    return (kbn_mqtt_watchdog){.interval_ms = keep_alive_s * INT64_C(1000),
                               .heard_ms = now_ms,
                               .sent_ms = now_ms,
                               .pinged_ms = now_ms};
}

void kbn_mqtt_watchdog_heard(kbn_mqtt_watchdog *watchdog, int64_t now_ms) {
    watchdog->heard_ms = now_ms;
    watchdog->heard_at = watchdog->delivered;
    watchdog->ping_end = 0;
}

void kbn_mqtt_watchdog_pong(kbn_mqtt_watchdog *watchdog) {
    watchdog->pongs += watchdog->pongs < watchdog->pings;
}

void kbn_mqtt_watchdog_writing(kbn_mqtt_watchdog *watchdog, uint64_t written, int64_t now_ms) {
    watchdog->sent_ms = now_ms;
    if (written < watchdog->ping_end)
        watchdog->moved_ms = now_ms;
}

void kbn_mqtt_watchdog_delivered(kbn_mqtt_watchdog *watchdog, uint64_t delivered, int64_t now_ms) {
    if (delivered <= watchdog->delivered)
        return;
    if (watchdog->delivered < watchdog->ping_end)
        watchdog->moved_ms = now_ms;
    watchdog->delivered = delivered;
}

void kbn_mqtt_watchdog_ping(kbn_mqtt_watchdog *watchdog, kbn_mqtt_output_queue *output, int64_t now_ms) {
    kbn_mqtt_output_add(output, &(kbn_mqtt_packet){.type = KBN_MQTT_PINGREQ});
    watchdog->pings++;
    watchdog->pinged_ms = now_ms;
    if (!watchdog->ping_end) {
        watchdog->ping_end = output->queued;
        watchdog->moved_ms = now_ms;
    }
}

int64_t kbn_mqtt_watchdog_keep_alive_ms(const kbn_mqtt_watchdog *watchdog) {
    int64_t idle_since_ms = KBN_MIN(watchdog->heard_ms, watchdog->sent_ms);
    return KBN_MAX(idle_since_ms, watchdog->pinged_ms) + watchdog->interval_ms;
}

static bool is_silent(const kbn_mqtt_watchdog *watchdog, int64_t now_ms) {
    bool bulk = watchdog->ping_end > watchdog->heard_at + BULK_BYTES;
    int64_t limit_ms = (bulk ? BULK_SILENCE_MS : SILENCE_MS) + watchdog->grace_ms;
    return watchdog->ping_end && now_ms - watchdog->moved_ms >= limit_ms;
}

static bool is_passed_over(kbn_mqtt_watchdog *watchdog, uint64_t request, kbn_mqtt_output_queue *output,
                           int64_t now_ms) {
    if (!request || request != watchdog->request) {
        watchdog->request = request;
        watchdog->round = 0;
        watchdog->ping = 0;
        watchdog->ping_due_ms = now_ms + FIRST_PING_MS;
    } else if (watchdog->ping && watchdog->pongs >= watchdog->ping) {
        watchdog->round++;
        watchdog->ping = 0;
        watchdog->ping_due_ms = now_ms + KBN_MQTT_ANSWER_MS - FIRST_PING_MS;
    } else if (now_ms >= watchdog->ping_due_ms) {
        /* An overloaded broker drops a PINGRESP too, so further PINGREQs follow until the count is reached.
         */
        kbn_mqtt_watchdog_ping(watchdog, output, now_ms);
        if (!watchdog->ping)
            watchdog->ping = watchdog->pings;
        watchdog->ping_due_ms =
            now_ms + KBN_MIN(watchdog->interval_ms, KBN_MQTT_KEEP_ALIVE_S * INT64_C(1000));
    }
    return watchdog->round == 2;
}

kbn_mqtt_health kbn_mqtt_watchdog_check(kbn_mqtt_watchdog *watchdog, uint64_t oldest_request,
                                        kbn_mqtt_output_queue *output, int64_t now_ms) {
    if (is_silent(watchdog, now_ms))
        return KBN_MQTT_SILENT;
    if (is_passed_over(watchdog, oldest_request, output, now_ms))
        return KBN_MQTT_PASSED_OVER;
    if (now_ms >= kbn_mqtt_watchdog_keep_alive_ms(watchdog))
        kbn_mqtt_watchdog_ping(watchdog, output, now_ms);
    return KBN_MQTT_ALIVE;
}
