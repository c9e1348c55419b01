#include "core/hop.h"

#include <string.h>

#include "kbn/base/text.h"
#include "wire/parcel.h"

enum {
    BEATS_BEFORE_DEAD = 5,
    LEAST_WINDOW_BYTES = 16 << 10,
    MOST_WINDOW_BYTES = 4 << 20,
    QUEUEING_MS = 400, /* how long the window lets a saturated link's queue become */
    RTT_PERIOD_MS = 1000,
    FIRST_SIZE = 400, /* of an envelope's pieces */
    SIZE_STEP = 4,
    MOST_SIZE = FIRST_SIZE * SIZE_STEP * SIZE_STEP * SIZE_STEP,
    PROBE_SLACK = 64,
    PROBE_AGAIN_MS = 60000,
    ECHO_EVERY_BYTES = 4 << 10,
    ENVELOPE_WEIGHT =
        ECHO_EVERY_BYTES / 8, /* so that small ones are echoed before the least credit is spent */
};

struct kbn_queued_parcel {
    kbn_queued_parcel *next;
    kbn_buffer bytes;
};

static void drop_first(kbn_parcel_queue *queue) {
    kbn_queued_parcel *first = queue->first;
    queue->first = first->next;
    queue->bytes -= first->bytes.size;
    queue->sent_of_first = 0;
    kbn_buffer_free(&first->bytes);
    free(first);
}

static void go_down(kbn_hop_sender *sender) {
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
        while (sender->lanes[lane].first)
            drop_first(&sender->lanes[lane]);
    sender->up = false;
    sender->confirmed = sender->number;
    sender->unconfirmed_bytes = 0;
    sender->pace = (kbn_pace){0};
}

void kbn_hop_sender_reset(kbn_hop_sender *sender) {
    go_down(sender);
    sender->proven_size = FIRST_SIZE;
    sender->proven_probe = sender->probe;
    sender->next_probe_ms = 0;
    sender->sent_ms = INT64_MIN;
}

bool kbn_hop_sender_queue(kbn_hop_sender *sender, kbn_lane lane, kbn_buffer *parcel) {
    kbn_parcel_queue *queue = &sender->lanes[lane];
    if (!sender->up || queue->bytes >= KBN_HOP_QUEUE_BYTES) {
        /* Nothing resends an advert but a new start of the link. */
        if (sender->up && lane == KBN_LANE_CONTROL)
            go_down(sender);
        kbn_buffer_free(parcel);
        return false;
    }
    kbn_queued_parcel *queued = kbn_alloc(1, sizeof *queued);
    queued->bytes = *parcel;
    *parcel = (kbn_buffer){0};
    *(queue->first ? &queue->last->next : &queue->first) = queued;
    queue->last = queued;
    queue->bytes += queued->bytes.size;
    return true;
}

static size_t confirm(kbn_hop_sender *sender, uint64_t number) {
    size_t bytes = 0;
    while (sender->confirmed < number)
        bytes += sender->sent[++sender->confirmed % KBN_COUNT(sender->sent)].size;
    sender->unconfirmed_bytes -= bytes;
    return bytes;
}

static void measure(kbn_hop_sender *sender, const kbn_echo *echo, int64_t now_ms) {
    uint64_t elapsed_ms = (uint64_t)(now_ms - sender->sent[echo->number % KBN_COUNT(sender->sent)].at_ms);
    int64_t rtt_ms = (int64_t)(elapsed_ms - KBN_MIN(echo->held_ms, elapsed_ms));
    if (!sender->up)
        sender->rtt_ms = sender->least_rtt_ms = sender->recent_rtt_ms = rtt_ms;
    /* Behind a queue of our own making, a sample says nothing of the link. */
    if (sender->unconfirmed_bytes > LEAST_WINDOW_BYTES && sender->lanes[KBN_LANE_DATA].first)
        rtt_ms = KBN_MIN(rtt_ms, sender->rtt_ms);
    if (now_ms - sender->recent_since_ms >= RTT_PERIOD_MS) {
        sender->rtt_ms = sender->recent_rtt_ms;
        sender->recent_rtt_ms = rtt_ms;
        sender->recent_since_ms = now_ms;
    }
    sender->recent_rtt_ms = KBN_MIN(sender->recent_rtt_ms, rtt_ms);
    sender->rtt_ms = KBN_MIN(sender->rtt_ms, rtt_ms);
    sender->least_rtt_ms = KBN_MIN(sender->least_rtt_ms, rtt_ms);
}

static void hear_echo(kbn_hop_sender *sender, const kbn_echo *echo, uint64_t far_session, int64_t now_ms) {
    if (echo->probe == sender->probe && sender->proven_probe != sender->probe) {
        sender->proven_probe = sender->probe;
        sender->proven_size *= SIZE_STEP;
        sender->next_probe_ms = now_ms;
    }
    if (echo->number <= sender->confirmed || echo->number > sender->number)
        return;
    measure(sender, echo, now_ms);
    kbn_pace_add(&sender->pace, confirm(sender, echo->number), sender->least_rtt_ms + QUEUEING_MS, now_ms);
    sender->generation += !sender->up || far_session != sender->far_session || echo->gaps != sender->far_gaps;
    sender->far_session = far_session;
    sender->far_gaps = echo->gaps;
    sender->echoed_ms = now_ms;
    sender->up = true;
}

void kbn_hop_sender_hear(kbn_hop_sender *sender, const kbn_envelope *from_far_end, int64_t now_ms) {
    for (size_t i = 0; i < from_far_end->echoes.count; i++) {
        const kbn_echo *echo = &from_far_end->echoes.items[i];
        if (echo->session == sender->session && kbn_text_equal(echo->link, sender->link))
            hear_echo(sender, echo, from_far_end->session, now_ms);
    }
}

static void add_pieces(kbn_hop_sender *sender, size_t room, kbn_buffer *out) {
    size_t limit = out->size + room;
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++) {
        kbn_parcel_queue *queue = &sender->lanes[lane];
        while (queue->first && out->size < limit) {
            const kbn_buffer *parcel = &queue->first->bytes;
            size_t at = queue->sent_of_first, size = KBN_MIN(parcel->size - at, limit - out->size);
            queue->sent_of_first += size;
            bool last = queue->sent_of_first == parcel->size;
            kbn_piece_add(out, (kbn_piece){lane, at == 0, last, kbn_cursor_over(parcel->data + at, size)});
            if (last)
                drop_first(queue);
        }
    }
}

static void write_head(const kbn_hop_sender *sender, const kbn_echoes *echoes, bool probe, kbn_buffer *out) {
    kbn_buffer_truncate(out, 0);
    kbn_envelope_encode_head(&(kbn_envelope){sender->link, sender->session,
                                             probe ? sender->probe : sender->number, probe, sender->calling,
                                             .echoes = *echoes},
                             out);
}

static void write_envelope(kbn_hop_sender *sender, const kbn_echoes *echoes, size_t room, int64_t now_ms,
                           kbn_buffer *out) {
    if (++sender->number - sender->confirmed >= KBN_COUNT(sender->sent))
        confirm(sender, sender->confirmed + 1);
    write_head(sender, echoes, false, out);
    add_pieces(sender, room, out);
    sender->sent[sender->number % KBN_COUNT(sender->sent)].size = out->size;
    sender->sent[sender->number % KBN_COUNT(sender->sent)].at_ms = sender->sent_ms = now_ms;
    sender->unconfirmed_bytes += out->size;
}

static void write_probe(kbn_hop_sender *sender, const kbn_echoes *echoes, int64_t now_ms, kbn_buffer *out) {
    sender->probe++;
    sender->next_probe_ms = now_ms + PROBE_AGAIN_MS;
    write_head(sender, echoes, true, out);
    size_t padding = sender->proven_size * SIZE_STEP + PROBE_SLACK;
    memset(kbn_buffer_reserve(out, padding), 0, padding);
    kbn_buffer_commit(out, padding);
}

static bool may_send_pieces(const kbn_hop_sender *sender, size_t recent_bytes) {
    return (sender->lanes[KBN_LANE_CONTROL].first || sender->lanes[KBN_LANE_DATA].first) &&
           sender->number - sender->confirmed < sender->credit &&
           sender->unconfirmed_bytes < KBN_MIN(LEAST_WINDOW_BYTES + recent_bytes, MOST_WINDOW_BYTES);
}

int64_t kbn_hop_sender_step(kbn_hop_sender *sender, const kbn_echoes *echoes, bool urgent, int64_t now_ms,
                            kbn_envelope_sink *sink, void *context) {
    if (sender->up && now_ms - sender->echoed_ms >= sender->dead_after_ms)
        go_down(sender);
    int64_t beat_ms = sender->dead_after_ms / BEATS_BEFORE_DEAD;
    size_t recent_bytes = kbn_pace_bytes(&sender->pace, sender->least_rtt_ms + QUEUEING_MS, now_ms);
    /* An envelope that takes long to cross would look like silence. */
    size_t worth_size = KBN_MIN(KBN_MAX(recent_bytes / 4, (size_t)FIRST_SIZE * SIZE_STEP), MOST_SIZE);
    KBN_AUTO_BUFFER envelope = {0};
    if (sender->lanes[KBN_LANE_DATA].bytes > sender->proven_size &&
        sender->proven_size * SIZE_STEP <= worth_size && now_ms >= sender->next_probe_ms) {
        write_probe(sender, echoes, now_ms, &envelope);
        sink(context, &envelope);
    }
    while (may_send_pieces(sender, recent_bytes)) {
        write_envelope(sender, echoes, KBN_MIN(sender->proven_size, worth_size), now_ms, &envelope);
        sink(context, &envelope);
        urgent = false;
    }
    if (urgent || sender->sent_ms <= now_ms - beat_ms) {
        write_envelope(sender, echoes, 0, now_ms, &envelope);
        sink(context, &envelope);
    }
    int64_t next_beat_ms = sender->sent_ms + beat_ms;
    return sender->up ? KBN_MIN(next_beat_ms, sender->echoed_ms + sender->dead_after_ms) : next_beat_ms;
}

static void drop_partial(kbn_hop_receiver *receiver, kbn_lane lane) {
    kbn_buffer_free(&receiver->partial[lane].bytes);
    receiver->partial[lane].whole = false;
}

static void take_piece(kbn_hop_receiver *receiver, kbn_piece piece, kbn_parcel_sink *sink, void *context) {
    kbn_buffer *partial = &receiver->partial[piece.lane].bytes;
    if (piece.first || partial->size + kbn_cursor_left(piece.bytes) > KBN_MAX_PARCEL_BYTES)
        drop_partial(receiver, piece.lane);
    if (piece.first && piece.last) {
        sink(context, piece.bytes);
        return;
    }
    if (!(receiver->partial[piece.lane].whole |= piece.first))
        return;
    kbn_buffer_add(partial, piece.bytes.at, kbn_cursor_left(piece.bytes));
    if (piece.last) {
        sink(context, kbn_cursor_of(partial));
        drop_partial(receiver, piece.lane);
    }
}

void kbn_hop_receiver_take(kbn_hop_receiver *receiver, const kbn_envelope *envelope, int64_t now_ms,
                           kbn_parcel_sink *sink, void *context) {
    kbn_echo *echo = &receiver->echo;
    bool same_session = envelope->session == echo->session;
    if (envelope->probe && same_session) {
        echo->probe = envelope->number;
        receiver->urgent = true;
    }
    if (envelope->probe || (same_session && envelope->number <= echo->number))
        return;
    if (!same_session || envelope->number != echo->number + 1) {
        *echo = (kbn_echo){.session = envelope->session, .gaps = echo->gaps + 1};
        receiver->urgent = true;
        for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
            drop_partial(receiver, lane);
    }
    echo->number = envelope->number;
    receiver->heard_ms = now_ms;
    kbn_cursor pieces = envelope->pieces;
    if (kbn_cursor_more(&pieces))
        receiver->unechoed_bytes += KBN_MAX(kbn_cursor_left(pieces), ENVELOPE_WEIGHT);
    for (kbn_piece piece; kbn_piece_next(&pieces, &piece);)
        take_piece(receiver, piece, sink, context);
}

bool kbn_hop_receiver_echo(kbn_hop_receiver *receiver, int64_t now_ms, kbn_echoes *echoes) {
    if (!receiver->echo.number || echoes->count == KBN_COUNT(echoes->items))
        return false;
    receiver->echo.link = receiver->link;
    receiver->echo.held_ms = (uint64_t)(now_ms - receiver->heard_ms);
    echoes->items[echoes->count++] = receiver->echo;
    bool urgent = receiver->urgent || receiver->unechoed_bytes >= ECHO_EVERY_BYTES;
    receiver->urgent = false;
    receiver->unechoed_bytes = urgent ? 0 : receiver->unechoed_bytes;
    return urgent;
}

void kbn_hop_receiver_free(kbn_hop_receiver *receiver) {
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
        drop_partial(receiver, lane);
    free(receiver->link);
}
