/* output.h: the packets that wait to be written. They lie in chunks, so that writing some moves none of the
 * rest, and frees their memory. */
#pragma once

#include "kbn/net/mqtt_codec.h"

/* Set `version`, and zero the rest. */
typedef struct {
    int version;
    struct kbn_mqtt_chunk *first, *last;
    size_t first_written;     /* how much of the first chunk is written */
    uint64_t queued, written; /* bytes, since the connection began */
} kbn_mqtt_output_queue;

void kbn_mqtt_output_add(kbn_mqtt_output_queue *output, const kbn_mqtt_packet *packet);
/* Returns the next bytes to write, which are good until the queue changes. */
kbn_cursor kbn_mqtt_output_peek(const kbn_mqtt_output_queue *output);
/* Drops the first `size` of those bytes. */
void kbn_mqtt_output_consume(kbn_mqtt_output_queue *output, size_t size);
void kbn_mqtt_output_free(kbn_mqtt_output_queue *output);
