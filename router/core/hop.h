/* hop.h: the two ends of one direction of a link. They are told the time, and do no I/O.
 *
 * The sender cuts parcels into numbered envelopes, and sends an empty one when it has been quiet. The far
 * router echoes the latest number in its own envelopes. That echo is the heartbeat, the round trip and the
 * credit at once, so a link is judged by the very path that its data takes, whether busy or idle.
 * A hop resends nothing: it only finds out that something was lost. */
#pragma once

#include "core/pace.h"
#include "wire/envelope.h"

enum { KBN_MOST_CREDIT = 256, KBN_HOP_QUEUE_BYTES = 4 << 20 };

typedef struct kbn_queued_parcel kbn_queued_parcel;
typedef struct {
    kbn_queued_parcel *first, *last;
    size_t bytes, sent_of_first;
} kbn_parcel_queue;

typedef struct {
    const char *link;
    uint64_t session;
    int64_t dead_after_ms;
    size_t credit; /* envelopes that may be unconfirmed */
    bool calling;

    bool up;
    uint64_t generation; /* rises when it comes up, and when something was lost */
    int64_t rtt_ms;      /* the least of the last second or two */

    kbn_parcel_queue lanes[KBN_LANE_COUNT];
    struct {
        size_t size;
        int64_t at_ms;
    } sent[2 * KBN_MOST_CREDIT]; /* by number */
    uint64_t number, confirmed, far_session, far_gaps;
    size_t unconfirmed_bytes;
    kbn_pace pace;
    int64_t sent_ms, echoed_ms;
    int64_t least_rtt_ms, recent_rtt_ms, recent_since_ms;
    /* A broker may drop a large message without a word, so each size is tried with padding first. */
    size_t proven_size;
    uint64_t probe, proven_probe;
    int64_t next_probe_ms;
} kbn_hop_sender;

typedef void kbn_envelope_sink(void *context, const kbn_buffer *envelope);

/* Takes the link down and drops its queue: at the start, and whenever its connection changes. */
void kbn_hop_sender_reset(kbn_hop_sender *sender);
/* Takes over `parcel` and leaves it empty. False if the link is down or its queue is full. */
bool kbn_hop_sender_queue(kbn_hop_sender *sender, kbn_lane lane, kbn_buffer *parcel);
void kbn_hop_sender_hear(kbn_hop_sender *sender, const kbn_envelope *from_far_end, int64_t now_ms);
/* Sends what is due, and with `urgent` at least the echoes. Returns when it has to be called again. */
int64_t kbn_hop_sender_step(kbn_hop_sender *sender, const kbn_echoes *echoes, bool urgent, int64_t now_ms,
                            kbn_envelope_sink *sink, void *context);

/* Zeroed means that nothing has come. */
typedef struct {
    char *link;
    kbn_echo echo;
    int64_t heard_ms;
    size_t unechoed_bytes;
    bool urgent; /* the sender is waiting for the echo */
    struct {
        kbn_buffer bytes;
        bool whole; /* no piece is missing so far */
    } partial[KBN_LANE_COUNT];
} kbn_hop_receiver;

typedef void kbn_parcel_sink(void *context, kbn_cursor parcel);

void kbn_hop_receiver_take(kbn_hop_receiver *receiver, const kbn_envelope *envelope, int64_t now_ms,
                           kbn_parcel_sink *sink, void *context);
/* Adds its echo, if it has one. Returns whether that is urgent, which it then no longer is. */
bool kbn_hop_receiver_echo(kbn_hop_receiver *receiver, int64_t now_ms, kbn_echoes *echoes);
void kbn_hop_receiver_free(kbn_hop_receiver *receiver);
