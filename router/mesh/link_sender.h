/* link_sender.h: the sending end of one link.
 *
 * It cuts packets into numbered frames, and sends an empty frame as a heartbeat when it has been quiet. The
 * far router acknowledges the latest number in its own frames. That link ack gives liveness, the round trip
 * and flow control at once, so a link is judged by the very path that its data takes, busy or idle.
 * A link resends nothing: it only finds out that something was lost, and the origin resends. */
#pragma once

#include "rate.h"
#include "wire/frame.h"

enum { KBN_MAX_FRAMES_IN_FLIGHT = 256, KBN_LINK_QUEUE_BYTES = 4 << 20 };

typedef struct kbn_queued_packet kbn_queued_packet;
typedef struct {
    kbn_queued_packet *first, *last;
    size_t bytes;
    size_t sent_bytes; /* of the first packet */
} kbn_packet_queue;

typedef struct {
    /* Its owner sets these. */
    const char *link; /* the name of a parallel link, or NULL */
    uint64_t session;
    int64_t dead_after_ms;
    size_t max_in_flight; /* frames; at most KBN_MAX_FRAMES_IN_FLIGHT */
    bool requests_standby;

    /* Its owner reads these. */
    bool up;
    uint64_t generation; /* It rises when the link comes up, and when a frame was lost. */
    int64_t rtt_ms;      /* the least of the last second or two */
    int64_t acked_ms;    /* when the latest link ack came */
    int stalls;          /* how often it has gone silent under a load, since a large frame last got through */
    kbn_packet_queue lanes[KBN_LANE_COUNT];

    /* The frames after `acked`, up to `number`, are in flight. */
    uint64_t number, acked;
    struct {
        size_t size;
        int64_t at_ms;
    } sent[2 * KBN_MAX_FRAMES_IN_FLIGHT]; /* by number */
    size_t bytes_in_flight;
    int64_t sent_ms;
    kbn_ack_rate rate;
    uint64_t far_session, far_gaps;         /* as of the latest link ack; a change of either means a loss */
    int64_t min_rtt_ms;                     /* since the link came up */
    int64_t period_rtt_ms, period_start_ms; /* the least of the present second, and when that began */

    /* A path may drop large frames without a word, so each larger size is tried with a probe first. */
    size_t proven_size;
    uint64_t probe, acked_probe;
    int64_t next_probe_ms;

    /* A neighbour that keeps going over to acknowledging another session hears a second router of this site.
     */
    uint64_t acked_session;
    int twin_sightings;
    int64_t twin_ms;
} kbn_link_sender;

/* Takes the link down and drops its queues. Call it at the start, and whenever the connection changes. */
void kbn_link_sender_reset(kbn_link_sender *sender);
/* Takes over `packet` and leaves it empty. Returns false if the link is down or the lane is full. */
bool kbn_link_sender_queue(kbn_link_sender *sender, kbn_lane lane, kbn_buffer *packet);
/* Takes the link acks that a frame from the far end has for this link. */
void kbn_link_sender_take_acks(kbn_link_sender *sender, const kbn_link_frame *frame, int64_t now_ms);
/* Sends the frames that are due, each with `acks`; with `ack_now`, at least one. Returns when it must be
 * called again. */
int64_t kbn_link_sender_step(kbn_link_sender *sender, const kbn_link_acks *acks, bool ack_now, int64_t now_ms,
                             kbn_link_transport transport);
/* Whether the neighbour has lately also heard another router under this site's name. */
bool kbn_link_sender_has_twin(const kbn_link_sender *sender, int64_t now_ms);
