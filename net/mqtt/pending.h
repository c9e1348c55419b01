/* pending.h: the packets that the client has sent and that are not done with, by their packet identifiers. */
#pragma once

#include "kbn/net/mqtt_client.h"
#include "mqtt/backlog.h"

typedef struct kbn_mqtt_request {
    int packet_id;
    kbn_mqtt_packet_type sent;    /* PUBLISH, PUBREL, SUBSCRIBE or UNSUBSCRIBE */
    kbn_mqtt_packet_type awaited; /* 0 if no packet will answer it */
    bool takes_quota;
    int refusal;         /* the reason code for a filter that was not sent, or 0 */
    kbn_mqtt_held *held; /* its message, if that is the backlog's */
    uint64_t serial;     /* It differs for each packet that is sent. */
    uint64_t end;        /* One that no packet will answer is done when this many bytes are written. */
    TAILQ_ENTRY(kbn_mqtt_request) link;
} kbn_mqtt_request;

typedef struct {
    kbn_table by_id;
    /* Each list has the oldest first. A prepared message, which waits for the owner, is in the third. */
    TAILQ_HEAD(kbn_mqtt_request_list, kbn_mqtt_request) unanswered, unwritten, prepared;
    size_t quota_taken;
    size_t ids_taken; /* of the client's own */
    int last_id;
    uint64_t serial;
} kbn_mqtt_pending;

void kbn_mqtt_pending_init(kbn_mqtt_pending *pending);
/* Frees all requests, and leaves the table as new. */
void kbn_mqtt_pending_clear(kbn_mqtt_pending *pending);

/* Returns a free one of the client's own identifiers, or 0. */
int kbn_mqtt_pending_next_id(kbn_mqtt_pending *pending);
/* Copies the request, whose identifier must be free. */
void kbn_mqtt_pending_add(kbn_mqtt_pending *pending, kbn_mqtt_request request);
kbn_mqtt_request *kbn_mqtt_pending_find(const kbn_mqtt_pending *pending, int packet_id);
/* Frees the request, and returns what it was. */
kbn_mqtt_request kbn_mqtt_pending_remove(kbn_mqtt_pending *pending, kbn_mqtt_request *request);
