/* link_sender.h: the sending end of one link.
 *
 * It puts the queue's fragments into numbered frames, and sends an empty frame as a heartbeat when it has
 * been quiet. The far router acknowledges the latest number in its own frames. That link ack gives liveness,
 * the round trip, the capacity and flow control at once, so a link is judged by the very path that its data
 * takes. A link resends nothing: it only finds out that something was lost, and the origin resends.
 *
 * A metered link has rare heartbeats and gathers its fragments. So it is judged only while an ack is awaited.
 */
#pragma once

#include "link_queue.h"
#include "rate.h"
#include "round_trip.h"
#include "saturation.h"
#include "wire/compression.h"

enum { KBN_MAX_FRAMES_IN_FLIGHT = 256, KBN_METERED_HEARTBEAT_MS = 30000 };

typedef struct {
    size_t size;
    size_t data_bytes; /* before compression */
    int64_t at_ms;
} kbn_sent_frame;

typedef struct {
    /* Its owner sets these. */
    const char *link; /* the name of a parallel link, or NULL */
    uint64_t session;
    int64_t dead_after_ms;
    size_t max_in_flight; /* frames; at most KBN_MAX_FRAMES_IN_FLIGHT */
    bool requests_standby, metered, compresses;
    bool is_needed;    /* Messages wait that have no route. */
    int64_t *counters; /* The link's, to which it adds its bytes. */

    /* Its owner reads these. */
    bool up;
    uint64_t generation; /* It rises when the link comes up, and when a frame was lost. */
    kbn_round_trip trip;
    kbn_saturation saturation;
    kbn_ack_rate load;  /* of data, before compression, over KBN_LOAD_HORIZON_MS */
    int64_t overdue_ms; /* how long an ack has been awaited, if that is longer than usual; or 0 */
    bool fell_silent;   /* It last went down for lack of acks, and not by a change of connection. */
    int stalls;         /* how often it has gone silent under a load, since a large frame last got through */
    kbn_link_queue queue;

    /* The frames after `acked`, up to `number`, are in flight. */
    uint64_t number, acked;
    kbn_sent_frame sent[2 * KBN_MAX_FRAMES_IN_FLIGHT]; /* by number */
    size_t bytes_in_flight, data_in_flight;
    kbn_ack_rate rate;
    uint64_t far_gaps; /* as of the latest link ack; a change means a loss */
    /* The sessions of the frames that have brought link acks, the newest first. A new one means a loss too.
     */
    uint64_t far_sessions[KBN_MAX_PARALLEL_LINKS];
    uint64_t awaited;  /* the latest frame that has asked for an ack */
    uint64_t unqueued; /* a frame that was sent into an empty window, to measure the round trip */
    /* These are times: of the latest frame, the latest with data, the latest that asked for an ack, and the
     * latest ack; since when an ack is awaited; when the link went down; and when the neighbour last sent
     * data. */
    int64_t sent_ms, data_ms, asked_ms, acked_ms, waiting_ms, down_ms, far_data_ms;
    int64_t gather_until_ms, due_ms;
    kbn_compressor compressor;
    int64_t narrow_until_ms;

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

/* Takes the link down, and frees all that it holds. Call it at the start and the end, and whenever the
 * connection changes. */
void kbn_link_sender_reset(kbn_link_sender *sender, int64_t now_ms);
/* Takes over `packet` and leaves it empty. Returns false if the link is down or the lane is full. */
bool kbn_link_sender_queue(kbn_link_sender *sender, kbn_lane lane, kbn_buffer *packet, int64_t now_ms);
/* Takes the link acks that a frame from the far end has for this link. */
void kbn_link_sender_take_acks(kbn_link_sender *sender, const kbn_link_frame *frame, int64_t now_ms);
/* Sends the frames that are due, each with `acks`; with `ack_now`, at least one. Returns when it must be
 * called again. */
int64_t kbn_link_sender_step(kbn_link_sender *sender, const kbn_link_acks *acks, bool ack_now, int64_t now_ms,
                             kbn_link_transport transport);
/* Whether the neighbour has lately also heard another router under this site's name. */
bool kbn_link_sender_has_twin(const kbn_link_sender *sender, int64_t now_ms);
