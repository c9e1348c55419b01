/* replay.h: the client that has the broker replay retained values, one pass at a time.
 *
 * It is a client of its own because Mosquitto drops what waits behind a long replay, and that must be no live
 * message. MQTT does not say where a replay ends. So the marker's topic is asked for last, and a pass is over
 * shortly after the marker has come, or else after a longer silence. */
#pragma once

#include "env.h"

/* What one pass has shown. */
typedef struct {
    size_t count, bytes; /* of the values, without the marker */
    bool has_marker, ends_with_marker;
    uint64_t marker;
} kbn_mqtt_pass;

/* Set `env`, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    kbn_logged_mqtt client;
    enum { KBN_REPLAY_IDLE, KBN_REPLAY_SUBSCRIBING, KBN_REPLAY_LISTENING, KBN_REPLAY_UNSUBSCRIBING } phase;
    kbn_strings filters; /* of the pass under way; the marker's topic is the last */
    int qos, last_packet_id;
    bool heard, is_cancelled, has_result;
    int64_t heard_ms;
    kbn_mqtt_pass pass;
} kbn_mqtt_replay;

void kbn_mqtt_replay_configure(kbn_mqtt_replay *replay);
void kbn_mqtt_replay_flush(kbn_mqtt_replay *replay);
void kbn_mqtt_replay_close(kbn_mqtt_replay *replay);

/* Returns true, and sets `*pass`, once a pass over these filters is over. Until then, call it again at each
 * flush. Each value goes out as a `scanned` event. With a `qos` of 0 the broker can replay the most, but does
 * not tell the values' own QoS. */
bool kbn_mqtt_replay_run(kbn_mqtt_replay *replay, const kbn_strings *filters, int qos, kbn_mqtt_pass *pass);
/* Gives up the pass under way. No further value of it goes out. */
void kbn_mqtt_replay_cancel(kbn_mqtt_replay *replay);

/* Whether the pass was too short to fill a socket, so that the broker had no cause to drop any of it. */
bool kbn_mqtt_pass_is_short(const kbn_mqtt_pass *pass);
