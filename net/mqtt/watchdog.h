/* watchdog.h: says when to send a PINGREQ, and when the broker has failed to answer.
 *
 * A plain timer would take a slow line for a dead broker, so there are two tests. The broker is silent if no
 * byte follows a PINGREQ, though that has left. And it has passed a request over if it answers two later
 * PINGREQs that lie far apart: the first shows that it has the request, and the second that the answer is not
 * merely behind other bytes. */
#pragma once

#include "mqtt/output.h"

typedef struct {
    int64_t interval_ms;       /* of the keep-alive */
    int64_t heard_ms, sent_ms; /* when the latest byte came, and when the latest was written */
    int64_t grace_ms;          /* The owner sets this, and a silence may last so much longer. */
    int64_t pinged_ms;
    uint64_t pings, pongs;

    /* The test for silence. */
    uint64_t ping_end;            /* where the first PINGREQ since `heard_ms` ends in the output, or 0 */
    int64_t moved_ms;             /* when that last moved towards the broker */
    uint64_t heard_at, delivered; /* how much of the output had left by `heard_ms`, and has left by now */

    /* The test of the oldest request. */
    uint64_t request; /* its serial, or 0 */
    int round;        /* how many of its two PINGREQs are answered */
    uint64_t ping;    /* the number of the one that is on its way, or 0 */
    int64_t ping_due_ms;
} kbn_mqtt_watchdog;

/* Takes the keep-alive of the CONNECT, and the broker's. A `granted_s` of 0 means that it needs none. */
kbn_mqtt_watchdog kbn_mqtt_watchdog_start(int asked_s, int granted_s, int64_t now_ms);

void kbn_mqtt_watchdog_heard(kbn_mqtt_watchdog *watchdog, int64_t now_ms);
void kbn_mqtt_watchdog_pong(kbn_mqtt_watchdog *watchdog);
/* More is being written, after `written` bytes. */
void kbn_mqtt_watchdog_writing(kbn_mqtt_watchdog *watchdog, uint64_t written, int64_t now_ms);
/* The first `delivered` bytes of the output have left this host. */
void kbn_mqtt_watchdog_delivered(kbn_mqtt_watchdog *watchdog, uint64_t delivered, int64_t now_ms);
/* Queues a PINGREQ. */
void kbn_mqtt_watchdog_ping(kbn_mqtt_watchdog *watchdog, kbn_mqtt_output_queue *output, int64_t now_ms);

typedef enum { KBN_MQTT_ALIVE, KBN_MQTT_SILENT, KBN_MQTT_PASSED_OVER } kbn_mqtt_health;

/* Queues a PINGREQ if one is due. `oldest_request` is the serial of that request, or 0 if there is none. */
kbn_mqtt_health kbn_mqtt_watchdog_check(kbn_mqtt_watchdog *watchdog, uint64_t oldest_request,
                                        kbn_mqtt_output_queue *output, int64_t now_ms);
/* When the next PINGREQ that keeps the connection alive is due. */
int64_t kbn_mqtt_watchdog_keep_alive_ms(const kbn_mqtt_watchdog *watchdog);
