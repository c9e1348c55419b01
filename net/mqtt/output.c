#include "mqtt/output.h"

#include <assert.h>

enum { CHUNK_BYTES = 128 << 10 }; /* A chunk takes packets until it has this much. */

typedef struct kbn_mqtt_chunk {
    struct kbn_mqtt_chunk *next;
    kbn_buffer bytes;
} chunk;

void kbn_mqtt_output_add(kbn_mqtt_output_queue *output, const kbn_mqtt_packet *packet) {
    if (!output->last) {
        output->first = output->last = kbn_alloc(1, sizeof(chunk));
    } else if (output->last->bytes.size >= CHUNK_BYTES) {
        output->last->next = kbn_alloc(1, sizeof(chunk));
        output->last = output->last->next;
    }
    kbn_buffer *bytes = &output->last->bytes;
    size_t before = bytes->size;
    kbn_mqtt_encode(output->version, packet, bytes);
    output->queued += bytes->size - before;
}

kbn_cursor kbn_mqtt_output_peek(const kbn_mqtt_output_queue *output) {
    if (!output->first)
        return kbn_cursor_over("", 0);
    kbn_cursor bytes = kbn_cursor_of(&output->first->bytes);
    bytes.at += output->first_written;
    return bytes;
}

static void drop_first(kbn_mqtt_output_queue *output) {
    chunk *first = output->first;
    output->first = first->next;
    if (!output->first)
        output->last = NULL;
    kbn_buffer_free(&first->bytes);
    free(first);
}

void kbn_mqtt_output_consume(kbn_mqtt_output_queue *output, size_t size) {
    assert(size <= kbn_cursor_left(kbn_mqtt_output_peek(output)));
    output->written += size;
    output->first_written += size;
    if (!size || output->first_written < output->first->bytes.size)
        return;
    output->first_written = 0;
    /* A small chunk is the last one, and is used again. */
    if (output->first->bytes.size < CHUNK_BYTES)
        kbn_buffer_truncate(&output->first->bytes, 0);
    else
        drop_first(output);
}

void kbn_mqtt_output_free(kbn_mqtt_output_queue *output) {
    while (output->first)
        drop_first(output);
    *output = (kbn_mqtt_output_queue){0};
}
