#include "mqtt/backlog.h"

#include <string.h>

enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 3200 };

void kbn_mqtt_backlog_init(kbn_mqtt_backlog *backlog) {
    *backlog = (kbn_mqtt_backlog){.window = UINT16_MAX, .resume_ms = INT64_MIN};
    TAILQ_INIT(&backlog->waiting);
    TAILQ_INIT(&backlog->taken);
}

static void free_all(struct kbn_mqtt_held_list *list) {
    for (kbn_mqtt_held *held = TAILQ_FIRST(list), *next; held; held = next) {
        next = TAILQ_NEXT(held, link);
        free(held);
    }
}

void kbn_mqtt_backlog_clear(kbn_mqtt_backlog *backlog) {
    free_all(&backlog->waiting);
    free_all(&backlog->taken);
    kbn_table_clear(&backlog->newest_retained, NULL);
    kbn_mqtt_backlog_init(backlog);
}

static const char *copy_to(char **room, const void *bytes, size_t size) {
    char *copy = *room;
    if (size)
        memcpy(copy, bytes, size);
    *room += size;
    return copy;
}

void kbn_mqtt_backlog_add(kbn_mqtt_backlog *backlog, const kbn_message *message) {
    size_t topic_size = strlen(message->topic) + 1;
    size_t bytes = sizeof(kbn_mqtt_held) + topic_size + message->properties_size + message->payload_size;
    kbn_mqtt_held *held = kbn_alloc(1, bytes);
    char *room = (char *)(held + 1);
    *held = (kbn_mqtt_held){.message = *message, .serial = ++backlog->serial, .bytes = bytes};
    held->message.topic = copy_to(&room, message->topic, topic_size);
    held->message.properties = copy_to(&room, message->properties, message->properties_size);
    held->message.payload = copy_to(&room, message->payload, message->payload_size);
    TAILQ_INSERT_TAIL(&backlog->waiting, held, link);
    backlog->waiting_bytes += bytes;
    if (message->retain)
        kbn_table_put_text(&backlog->newest_retained, message->topic, held);
}

kbn_mqtt_held *kbn_mqtt_backlog_take(kbn_mqtt_backlog *backlog, bool has_quota, int64_t now_ms) {
    kbn_mqtt_held *held = TAILQ_FIRST(&backlog->waiting);
    if (!held || (held->message.qos && !has_quota) || now_ms < backlog->resume_ms ||
        backlog->taken_count >= backlog->window)
        return NULL;
    if (held == backlog->last_retried)
        backlog->last_retried = NULL;
    TAILQ_REMOVE(&backlog->waiting, held, link);
    TAILQ_INSERT_TAIL(&backlog->taken, held, link);
    backlog->waiting_bytes -= held->bytes;
    backlog->taken_bytes += held->bytes;
    backlog->taken_count++;
    return held;
}

static void hand_back(kbn_mqtt_backlog *backlog, kbn_mqtt_held *held) {
    TAILQ_REMOVE(&backlog->taken, held, link);
    backlog->taken_bytes -= held->bytes;
    backlog->taken_count--;
}

static bool is_newest_retained(const kbn_mqtt_backlog *backlog, const kbn_mqtt_held *held) {
    return held->message.retain && kbn_table_get_text(&backlog->newest_retained, held->message.topic) == held;
}

void kbn_mqtt_backlog_finish(kbn_mqtt_backlog *backlog, kbn_mqtt_held *held) {
    hand_back(backlog, held);
    if (is_newest_retained(backlog, held))
        kbn_table_remove_text(&backlog->newest_retained, held->message.topic);
    free(held);
    backlog->window++;
    backlog->pause_ms = 0;
}

/* Refusals come in order, so the search for its place starts at the one before. */
static void wait_again(kbn_mqtt_backlog *backlog, kbn_mqtt_held *held) {
    kbn_mqtt_held *next = backlog->last_retried;
    if (!next || next->serial > held->serial)
        next = TAILQ_FIRST(&backlog->waiting);
    while (next && next->serial < held->serial)
        next = TAILQ_NEXT(next, link);
    if (next)
        TAILQ_INSERT_BEFORE(next, held, link);
    else
        TAILQ_INSERT_TAIL(&backlog->waiting, held, link);
    backlog->waiting_bytes += held->bytes;
    backlog->last_retried = held;
}

void kbn_mqtt_backlog_retry(kbn_mqtt_backlog *backlog, kbn_mqtt_held *held, int64_t now_ms) {
    hand_back(backlog, held);
    if (held->message.retain && !is_newest_retained(backlog, held))
        free(held);
    else
        wait_again(backlog, held);
    backlog->window = 1;
    if (now_ms >= backlog->resume_ms) {
        backlog->pause_ms = KBN_MIN(KBN_MAX(2 * backlog->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
        backlog->resume_ms = now_ms + backlog->pause_ms;
    }
}
