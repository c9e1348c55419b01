#include "mqtt/scout.h"

enum { FIRST_PAUSE_MS = 2000, MAX_PAUSE_MS = 600000 };

static void on_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    kbn_mqtt_scout *scout = context;
    scout->has_answer = scout->has_found_5 = true;
}

static void on_down(void *context, const kbn_error *err) {
    (void)err;
    ((kbn_mqtt_scout *)context)->has_answer = true;
}

bool kbn_mqtt_scout_step(kbn_mqtt_scout *scout, uv_loop_t *loop, const kbn_mqtt_target *target,
                         int64_t now_ms) {
    if (scout->has_answer) {
        bool has_found_5 = scout->has_found_5;
        kbn_mqtt_leave(scout->client);
        kbn_mqtt_scout_stop(scout);
        return has_found_5;
    }
    if (!scout->due_ms) {
        scout->pause_ms = KBN_MIN(KBN_MAX(2 * scout->pause_ms, FIRST_PAUSE_MS), MAX_PAUSE_MS);
        scout->due_ms = now_ms + scout->pause_ms;
    }
    if (!scout->client && now_ms >= scout->due_ms)
        scout->client =
            kbn_mqtt_open(loop, target, (kbn_mqtt_hooks){.up = on_up, .down = on_down, .context = scout});
    return false;
}

void kbn_mqtt_scout_flush(const kbn_mqtt_scout *scout) {
    if (scout->client)
        kbn_mqtt_flush(scout->client);
}

void kbn_mqtt_scout_stop(kbn_mqtt_scout *scout) {
    kbn_mqtt_close(scout->client);
    *scout = (kbn_mqtt_scout){.pause_ms = scout->pause_ms};
}
