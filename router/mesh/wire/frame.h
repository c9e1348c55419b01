/* frame.h: what a transport carries between neighbours: a header with link acks, and fragments of packets.
 * docs/router-formats.md has the bytes. A decoded frame points into its input. */
#pragma once

#include "kbn/base/error.h"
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

typedef struct {
    const char *link; /* the name of a parallel link, or NULL */
    uint64_t session; /* It is new with each start of the sender. */
    uint64_t number;
    /* A probe only tries a size. Probes are numbered apart, and have padding in place of fragments. */
    bool probe;
    bool requests_standby; /* It asks the neighbour to open its standby links that lead back. */
    kbn_link_acks acks;
    kbn_cursor fragments;
} kbn_link_frame;

/* Writes all but the fragments, which follow to the frame's end. */
void kbn_link_frame_encode_header(const kbn_link_frame *frame, kbn_buffer *out);
/* It checks the fragments too. A frame of another version fails with KBN_FAULT_UNAVAILABLE. */
bool kbn_link_frame_decode(kbn_cursor bytes, kbn_link_frame *frame, kbn_error *err);

/* Control packets overtake data. Each lane keeps its own order. */
typedef enum { KBN_LANE_CONTROL, KBN_LANE_DATA, KBN_LANE_COUNT } kbn_lane;

typedef struct {
    kbn_lane lane;
    bool first, last; /* of its packet */
    kbn_cursor bytes;
} kbn_fragment;

void kbn_fragment_add(kbn_buffer *out, kbn_fragment fragment);
bool kbn_fragment_next(kbn_cursor *fragments, kbn_fragment *fragment);
