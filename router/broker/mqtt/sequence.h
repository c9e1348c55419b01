/* sequence.h: finds from the packet identifiers of a session's messages that the broker has left some out.
 *
 * MQTT does not promise it, but most brokers number these messages one by one. Mosquitto leaves one out in
 * two cases. If its queue is full, the message is gone. If only too many packets wait behind the socket, it
 * still has the message, and sends it on the next connection. Only a new connection can tell the two apart.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed means that nothing is known. */
typedef struct {
    int expected;          /* the next identifier, or 0 for any */
    int after_gap;         /* While a gap is being tried, this is the identifier that came after it. */
    bool has_begun;        /* An identifier has come on this connection. */
    size_t packets_before; /* The owner adds those of this connection that have no new identifier. */
    bool is_regular;       /* The broker has been seen to count. */
    bool is_irregular;     /* It uses identifiers in some other order, so a gap means nothing. */
} kbn_mqtt_sequence;

typedef enum {
    KBN_SEQUENCE_NEXT,
    KBN_SEQUENCE_GAP,  /* Leave this message and all later ones to a new connection. */
    KBN_SEQUENCE_LOSS, /* Take this message. The broker has dropped `*lost` before it. */
} kbn_mqtt_sequence_verdict;

kbn_mqtt_sequence_verdict kbn_mqtt_sequence_check(kbn_mqtt_sequence *sequence, int packet_id, size_t *lost);
/* A connection begins. With `resumed`, it has replaced the one before it without a break. */
void kbn_mqtt_sequence_begin(kbn_mqtt_sequence *sequence, bool resumed);
