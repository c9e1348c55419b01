/* scout.h: asks a broker now and then, on a connection of its own, whether it speaks MQTT 5 after all.
 *
 * Outages at just the wrong moments look like a broker that closes on MQTT 5. So a client that has come to
 * MQTT 3.1.1 in that way keeps a scout, whose pauses double from 2 seconds to 10 minutes. */
#pragma once

#include "kbn/net/mqtt.h"

/* A zeroed one is ready. */
typedef struct {
    kbn_mqtt *client; /* while it asks */
    bool has_answer, has_found_5;
    int64_t due_ms, pause_ms;
} kbn_mqtt_scout;

/* Call it about once a second. Returns true once the broker has accepted MQTT 5. */
bool kbn_mqtt_scout_step(kbn_mqtt_scout *scout, uv_loop_t *loop, const kbn_mqtt_target *target,
                         int64_t now_ms);
void kbn_mqtt_scout_flush(const kbn_mqtt_scout *scout);
/* Ends any question under way. The pause stays as long as it has become. */
void kbn_mqtt_scout_stop(kbn_mqtt_scout *scout);
