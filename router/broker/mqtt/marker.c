#include "marker.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/units.h"

enum { RETRY_MS = 250 };

void kbn_mqtt_marker_set(kbn_mqtt_marker *marker, uint64_t value) {
    marker->next = value;
    marker->is_due = true;
}

void kbn_mqtt_marker_send(kbn_mqtt_marker *marker, kbn_mqtt *mqtt) {
    if (!marker->is_due || marker->packet_id || !kbn_mqtt_env_is_due(marker->env, marker->retry_ms) ||
        !kbn_mqtt_has_quota(mqtt))
        return;
    KBN_AUTO_FREE char *text = kbn_format("%" PRIu64, marker->next);
    kbn_message message = {.topic = marker->env->marker_topic,
                           .payload = text,
                           .payload_size = strlen(text),
                           .qos = 1,
                           .retain = true};
    marker->is_due = false;
    marker->sent = marker->next;
    if (!kbn_mqtt_publish(mqtt, &message, &marker->packet_id, NULL))
        marker->unwritable = true;
}

bool kbn_mqtt_marker_take_answer(kbn_mqtt_marker *marker, const kbn_mqtt_answer *answer) {
    if (answer->packet_id != marker->packet_id)
        return false;
    marker->packet_id = 0;
    marker->unwritable = answer->verdict == KBN_MQTT_REFUSED;
    if (answer->verdict == KBN_MQTT_BUSY) {
        marker->is_due = true;
        marker->retry_ms = marker->env->now_ms + RETRY_MS;
    } else if (answer->verdict == KBN_MQTT_ACCEPTED && marker->sent) {
        marker->env->events.marker_set(marker->env->events.context, marker->sent);
    }
    return true;
}

void kbn_mqtt_marker_abort(kbn_mqtt_marker *marker) {
    marker->is_due = false;
    marker->packet_id = 0;
}

uint64_t kbn_mqtt_marker_parse(const kbn_message *message) {
    KBN_AUTO_FREE char *text = kbn_strndup(message->payload, message->payload_size);
    int64_t value;
    return kbn_parse_integer(text, 0, INT64_MAX / 2, &value, NULL) ? (uint64_t)value : 0;
}
