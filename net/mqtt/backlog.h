/* backlog.h: copies of the messages that the client looks after for its owner. Each waits for quota, and
 * waits again if the broker refuses it for now. */
#pragma once

#include <sys/queue.h>

#include "kbn/base/table.h"
#include "kbn/model/message.h"

typedef struct kbn_mqtt_held {
    kbn_message message;
    uint64_t serial;
    size_t bytes;
    TAILQ_ENTRY(kbn_mqtt_held) link;
} kbn_mqtt_held;

typedef struct {
    TAILQ_HEAD(kbn_mqtt_held_list, kbn_mqtt_held)
    waiting, taken;              /* `waiting` is in the order of publishing. */
    kbn_mqtt_held *last_retried; /* if it still waits */
    kbn_table newest_retained;   /* by topic */
    uint64_t serial;
    size_t waiting_bytes, taken_bytes, taken_count;
    size_t window; /* how many may be taken; it starts again from 1 after a refusal */
    int64_t pause_ms, resume_ms;
} kbn_mqtt_backlog;

void kbn_mqtt_backlog_init(kbn_mqtt_backlog *backlog);
/* Frees all messages, the taken ones too, and leaves the backlog as new. */
void kbn_mqtt_backlog_clear(kbn_mqtt_backlog *backlog);

void kbn_mqtt_backlog_add(kbn_mqtt_backlog *backlog, const kbn_message *message);
/* Returns the message to send now, or NULL. One above QoS 0 needs quota. Hand it back to one of the next two.
 */
kbn_mqtt_held *kbn_mqtt_backlog_take(kbn_mqtt_backlog *backlog, bool has_quota, int64_t now_ms);
void kbn_mqtt_backlog_finish(kbn_mqtt_backlog *backlog, kbn_mqtt_held *held);
/* It waits again, after a pause. A retained value is dropped if a newer one has followed it. */
void kbn_mqtt_backlog_retry(kbn_mqtt_backlog *backlog, kbn_mqtt_held *held, int64_t now_ms);
