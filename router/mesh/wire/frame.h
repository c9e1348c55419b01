/* frame.h: what a transport carries between neighbours: a header with link acks, and fragments of packets.
 * docs/router-formats.md has the bytes. A decoded frame points into its input. */
#pragma once

#include "kbn/base/error.h"
#include "kbn/model/flow.h"
#include "kbn/router/mesh/core.h"

enum { KBN_FRAME_VERSION = 2 };

/* Says what has arrived over one link in the other direction. */
typedef struct {
    const char *link;         /* the name of a parallel link, or NULL */
    uint64_t session, number; /* of the latest frame */
    uint64_t delay_ms;        /* how long ago that frame came */
    uint64_t gaps;            /* how often frames went missing */
    uint64_t probe;           /* the number of the latest probe */
} kbn_link_ack;

typedef struct {
    kbn_link_ack items[KBN_MAX_PARALLEL_LINKS];
    size_t count;
} kbn_link_acks;

/* How soon the sender wants its link ack. Without a request, that waits for the neighbour's next frame. */
typedef enum { KBN_ACK_WHENEVER, KBN_ACK_SOON, KBN_ACK_LATER } kbn_ack_request;

/* In this time an ack usually finds a frame to ride on. */
static inline int64_t kbn_ack_delay_ms(kbn_ack_request request) {
    return request == KBN_ACK_SOON ? 40 : 250;
}

typedef struct {
    const char *link; /* the name of a parallel link, or NULL */
    uint64_t session; /* It is new with each start of the sender. */
    uint64_t number;
    /* A probe only tries a size. Probes are numbered apart, and have padding in place of fragments. */
    bool probe;
    bool requests_standby; /* It asks the neighbour to open its standby links that lead back. */
    kbn_ack_request ack_request;
    bool compressed, starts_stream; /* See compression.h. */
    kbn_link_acks acks;
    kbn_cursor fragments;
} kbn_link_frame;

/* Writes all but the fragments, which follow to the frame's end. */
void kbn_link_frame_encode_header(const kbn_link_frame *frame, kbn_buffer *out);
/* It checks the fragments too, unless they are compressed. A frame of another version fails with
 * KBN_FAULT_UNAVAILABLE. */
bool kbn_link_frame_decode(kbn_cursor bytes, kbn_link_frame *frame, kbn_error *err);

/* There is a lane for control packets, which overtake data, and one for each priority. Each keeps its own
 * order. */
typedef enum { KBN_LANE_CONTROL, KBN_LANE_COUNT = 1 + KBN_PRIORITY_COUNT } kbn_lane;

static inline kbn_lane kbn_lane_of(kbn_priority priority) {
    return (kbn_lane)(1 + priority);
}

typedef struct {
    kbn_lane lane;
    bool first, last; /* of its packet */
    kbn_cursor bytes;
} kbn_fragment;

void kbn_fragment_add(kbn_buffer *out, kbn_fragment fragment);
bool kbn_fragment_next(kbn_cursor *fragments, kbn_fragment *fragment);
bool kbn_fragments_are_whole(kbn_cursor fragments);
