#include "link_queue.h"

#include <assert.h>

struct kbn_queued_packet {
    kbn_queued_packet *next;
    kbn_buffer bytes;
};

bool kbn_link_queue_add(kbn_link_queue *queue, kbn_lane lane, kbn_buffer *packet) {
    kbn_packet_lane *packets = &queue->lanes[lane];
    if (packets->bytes >= KBN_LANE_BYTES) {
        kbn_buffer_free(packet);
        return false;
    }
    kbn_queued_packet *queued = kbn_alloc(1, sizeof *queued);
    queued->bytes = *packet;
    *packet = (kbn_buffer){0};
    if (packets->first)
        packets->last->next = queued;
    else
        packets->first = queued;
    packets->last = queued;
    packets->added++;
    packets->bytes += queued->bytes.size;
    return true;
}

static void drop_first(kbn_packet_lane *packets) {
    kbn_queued_packet *first = packets->first;
    packets->first = first->next;
    packets->bytes -= first->bytes.size;
    packets->sent_bytes = 0;
    packets->removed++;
    assert(packets->first || packets->bytes == 0);
    kbn_buffer_free(&first->bytes);
    free(first);
}

void kbn_link_queue_clear(kbn_link_queue *queue) {
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
        while (queue->lanes[lane].first)
            drop_first(&queue->lanes[lane]);
}

size_t kbn_link_queue_data_bytes(const kbn_link_queue *queue) {
    size_t bytes = 0;
    for (kbn_priority priority = 0; priority < KBN_PRIORITY_COUNT; priority++)
        bytes += queue->lanes[kbn_lane_of(priority)].bytes;
    return bytes;
}

static unsigned waiting_priorities(const kbn_link_queue *queue) {
    unsigned waiting = 0;
    for (kbn_priority priority = 0; priority < KBN_PRIORITY_COUNT; priority++)
        if (queue->lanes[kbn_lane_of(priority)].first)
            waiting |= 1U << priority;
    return waiting;
}

bool kbn_link_queue_is_empty(const kbn_link_queue *queue) {
    return !queue->lanes[KBN_LANE_CONTROL].first && !waiting_priorities(queue);
}

/* Returns the size of the fragment's content. */
static size_t take_fragment(kbn_link_queue *queue, kbn_lane lane, size_t room, kbn_buffer *out) {
    kbn_packet_lane *packets = &queue->lanes[lane];
    const kbn_buffer *packet = &packets->first->bytes;
    size_t offset = packets->sent_bytes, size = KBN_MIN(packet->size - offset, room);
    packets->sent_bytes += size;
    kbn_fragment fragment = {.lane = lane,
                             .first = offset == 0,
                             .last = packets->sent_bytes == packet->size,
                             .bytes = kbn_cursor_over(packet->data + offset, size)};
    kbn_fragment_add(out, fragment);
    if (fragment.last)
        drop_first(packets);
    return size;
}

size_t kbn_link_queue_take(kbn_link_queue *queue, size_t room, kbn_buffer *out) {
    size_t limit = out->size + room, data_bytes = 0;
    while (queue->lanes[KBN_LANE_CONTROL].first && out->size < limit)
        take_fragment(queue, KBN_LANE_CONTROL, limit - out->size, out);
    for (unsigned waiting; out->size < limit && (waiting = waiting_priorities(queue));) {
        kbn_priority priority = kbn_priority_turns_next(&queue->turns, waiting);
        size_t size = take_fragment(queue, kbn_lane_of(priority), limit - out->size, out);
        kbn_priority_turns_note(&queue->turns, waiting, priority, size);
        data_bytes += size;
    }
    return data_bytes;
}
