/* link_queue.h: the packets that wait for one link, in a lane for control and one for each priority.
 * It cuts them into fragments, so a packet that is more urgent overtakes in the middle of another. */
#pragma once

#include "priority_turns.h"
#include "wire/frame.h"

enum { KBN_LANE_BYTES = 4 << 20 };

typedef struct kbn_queued_packet kbn_queued_packet;
typedef struct {
    kbn_queued_packet *first, *last;
    size_t bytes;
    size_t sent_bytes;       /* of the first packet */
    uint64_t added, removed; /* These count packets, so that a tracer can tell when it has left. */
} kbn_packet_lane;

/* Zeroed means empty. */
typedef struct {
    kbn_packet_lane lanes[KBN_LANE_COUNT];
    kbn_priority_turns turns;
} kbn_link_queue;

/* Takes over `packet`, and leaves it empty. Returns false, and frees it, if the lane is full. */
bool kbn_link_queue_add(kbn_link_queue *queue, kbn_lane lane, kbn_buffer *packet);
void kbn_link_queue_clear(kbn_link_queue *queue);
/* Returns the bytes that wait in the priorities' lanes. */
size_t kbn_link_queue_data_bytes(const kbn_link_queue *queue);
bool kbn_link_queue_is_empty(const kbn_link_queue *queue);
/* Appends fragments until `out` has grown by about `room`. Returns how many bytes of them are data. */
size_t kbn_link_queue_take(kbn_link_queue *queue, size_t room, kbn_buffer *out);
