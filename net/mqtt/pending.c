#include "mqtt/pending.h"

#include <assert.h>

void kbn_mqtt_pending_init(kbn_mqtt_pending *pending) {
    *pending = (kbn_mqtt_pending){.last_id = KBN_MQTT_MAX_OWN_ID};
    TAILQ_INIT(&pending->unanswered);
    TAILQ_INIT(&pending->unwritten);
    TAILQ_INIT(&pending->prepared);
}

void kbn_mqtt_pending_clear(kbn_mqtt_pending *pending) {
    kbn_table_clear(&pending->by_id, free);
    kbn_mqtt_pending_init(pending);
}

kbn_mqtt_request *kbn_mqtt_pending_find(const kbn_mqtt_pending *pending, int packet_id) {
    return kbn_table_get(&pending->by_id, &packet_id, sizeof packet_id);
}

int kbn_mqtt_pending_next_id(kbn_mqtt_pending *pending) {
    if (pending->ids_taken == UINT16_MAX - KBN_MQTT_MAX_OWN_ID)
        return 0;
    do
        pending->last_id = pending->last_id == UINT16_MAX ? KBN_MQTT_MAX_OWN_ID + 1 : pending->last_id + 1;
    while (kbn_mqtt_pending_find(pending, pending->last_id));
    return pending->last_id;
}

static struct kbn_mqtt_request_list *list_of(kbn_mqtt_pending *pending, const kbn_mqtt_request *request) {
    if (request->awaited)
        return &pending->unanswered;
    return request->takes_quota ? &pending->prepared : &pending->unwritten;
}

void kbn_mqtt_pending_add(kbn_mqtt_pending *pending, kbn_mqtt_request request) {
    assert(request.packet_id > 0 && request.packet_id <= UINT16_MAX);
    request.serial = ++pending->serial;
    kbn_mqtt_request *copy = kbn_memdup(&request, sizeof request);
    struct kbn_mqtt_request_list *list = list_of(pending, copy);
    TAILQ_INSERT_TAIL(list, copy, link);
    kbn_table_put(&pending->by_id, &request.packet_id, sizeof request.packet_id, copy);
    pending->quota_taken += request.takes_quota;
    pending->ids_taken += request.packet_id > KBN_MQTT_MAX_OWN_ID;
}

kbn_mqtt_request kbn_mqtt_pending_remove(kbn_mqtt_pending *pending, kbn_mqtt_request *request) {
    kbn_mqtt_request removed = *request;
    struct kbn_mqtt_request_list *list = list_of(pending, request);
    TAILQ_REMOVE(list, request, link);
    free(kbn_table_remove(&pending->by_id, &removed.packet_id, sizeof removed.packet_id));
    pending->quota_taken -= removed.takes_quota;
    pending->ids_taken -= removed.packet_id > KBN_MQTT_MAX_OWN_ID;
    return removed;
}
