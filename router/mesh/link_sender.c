#include "link_sender.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"

enum {
    TWIN_SIGHTINGS = 3,
    TWIN_MS = 30000,
    HEARTBEATS_BEFORE_DEAD = 5,
    LATE_SHARE = 8, /* No ack is overdue before this share of dead_after. */
    /* A radio takes a moment to wake, so a metered link gets this many times dead_after. */
    METERED_PERIODS = 3,
    /* The neighbour's acks queue behind its own data, so then the link gets this many times its patience. */
    BUSY_PERIODS = 4,
    NEEDED_HEARTBEAT_MS = 5000,
    OVERSLEPT_MS = 20,

    MIN_WINDOW_BYTES = 8 << 10,
    MAX_WINDOW_BYTES = 4 << 20,
    SLOWEST_BYTES_PER_MS = 16, /* A window always has room for a round trip at 128 kbit/s. */
    QUEUEING_MS = 100,         /* The window lets a saturated link's queue become this long. */
    DELAYED_BY_MS = 50,
    DRAIN_GAP_MS = 10000,
    DRAIN_GAP_TRIPS = 20,
    GATHER_MS = 200,
    GATHER_BYTES = 16 << 10,
    IDLE_STREAM_MS = 600000,
    HEAVY_BYTES_PER_MS = 1000,
    NARROW_MS = 30000, /* A link that has had a queue counts as narrow for this long. */

    /* The bytes of fragments in one frame start at the first size, and grow by steps. */
    FIRST_SIZE = 400,
    SIZE_STEP = 4,
    MAX_SIZE = FIRST_SIZE * SIZE_STEP * SIZE_STEP * SIZE_STEP,
    PROBE_SLACK = 64,
    PROBE_AGAIN_MS = 60000,
    LARGE_BYTES = 1500, /* A frame of this size fills an IP packet. */
    /* These estimate what a frame costs beside its own bytes. */
    TRANSPORT_HEADER_BYTES = 16,
    SEGMENT_BYTES = 1448,
    TCP_IP_HEADER_BYTES = 52,
};

static void go_down(kbn_link_sender *sender, int64_t now_ms) {
    kbn_link_queue_clear(&sender->queue);
    kbn_compressor_end(&sender->compressor);
    kbn_saturation_end(&sender->saturation);
    sender->up = sender->fell_silent = false;
    sender->down_ms = now_ms;
    sender->acked = sender->number;
    sender->bytes_in_flight = sender->data_in_flight = 0;
    sender->overdue_ms = 0;
    sender->rate = (kbn_ack_rate){0};
}

void kbn_link_sender_reset(kbn_link_sender *sender, int64_t now_ms) {
    go_down(sender, now_ms);
    sender->proven_size = FIRST_SIZE;
    sender->acked_probe = sender->probe;
    sender->next_probe_ms = 0;
    sender->sent_ms = sender->asked_ms = sender->far_data_ms = INT64_MIN / 2;
}

bool kbn_link_sender_queue(kbn_link_sender *sender, kbn_lane lane, kbn_buffer *packet, int64_t now_ms) {
    if (!sender->up) {
        kbn_buffer_free(packet);
        return false;
    }
    if (kbn_link_queue_add(&sender->queue, lane, packet))
        return true;
    /* Adverts are sent again only when a link comes up, so the link must start anew after losing one. */
    if (lane == KBN_LANE_CONTROL)
        go_down(sender, now_ms);
    return false;
}

/* ---- Acks ---- */

static kbn_sent_frame *sent_frame(kbn_link_sender *sender, uint64_t number) {
    return &sender->sent[number % KBN_COUNT(sender->sent)];
}

/* Returns the sums of the frames that are no longer in flight. */
static kbn_sent_frame advance_acked(kbn_link_sender *sender, uint64_t number) {
    assert(number <= sender->number);
    kbn_sent_frame sum = {0};
    while (sender->acked < number) {
        const kbn_sent_frame *frame = sent_frame(sender, ++sender->acked);
        sum.size += frame->size;
        sum.data_bytes += frame->data_bytes;
        if (frame->size >= LARGE_BYTES && sender->up)
            sender->stalls = 0;
    }
    assert(sum.size <= sender->bytes_in_flight && sum.data_bytes <= sender->data_in_flight);
    sender->bytes_in_flight -= sum.size;
    sender->data_in_flight -= sum.data_bytes;
    return sum;
}

/* The window is what was acknowledged in this time. It is more than a round trip, so that the window can
 * grow. */
static int64_t horizon_ms(const kbn_link_sender *sender) {
    return sender->trip.least_ms * 3 / 2 + QUEUEING_MS;
}

static size_t window_bytes(const kbn_link_sender *sender, int64_t now_ms) {
    size_t least = MIN_WINDOW_BYTES + SLOWEST_BYTES_PER_MS * (size_t)sender->trip.least_ms;
    return KBN_MIN(least + kbn_ack_rate_bytes(&sender->rate, horizon_ms(sender), now_ms), MAX_WINDOW_BYTES);
}

static int64_t trip_of(kbn_link_sender *sender, uint64_t number, const kbn_link_ack *ack, int64_t now_ms) {
    uint64_t elapsed_ms = (uint64_t)(now_ms - sent_frame(sender, number)->at_ms);
    return (int64_t)(elapsed_ms - KBN_MIN(ack->delay_ms, elapsed_ms));
}

static void measure(kbn_link_sender *sender, const kbn_link_ack *ack, int64_t now_ms) {
    kbn_round_trip *trip = &sender->trip;
    int64_t sample_ms = trip_of(sender, ack->number, ack, now_ms),
            sent_ms = sent_frame(sender, ack->number)->at_ms;
    if (!sender->up)
        *trip = (kbn_round_trip){0};
    else if (sender->acked < sender->unqueued && sender->unqueued <= ack->number)
        kbn_round_trip_restart(trip, trip_of(sender, sender->unqueued, ack, now_ms), now_ms);
    kbn_sent_frame acked = advance_acked(sender, ack->number);
    bool has_waiting = kbn_link_queue_data_bytes(&sender->queue) > (sender->metered ? GATHER_BYTES : 0);
    if (acked.data_bytes) {
        bool is_delayed = (double)(sample_ms - trip->least_ms) > DELAYED_BY_MS + trip->jitter_ms;
        if (is_delayed)
            sender->narrow_until_ms = now_ms + NARROW_MS;
        kbn_saturation_add(&sender->saturation, (kbn_saturation_sample){.sent_ms = sent_ms,
                                                                        .acked_ms = sent_ms + sample_ms,
                                                                        .bytes = acked.data_bytes,
                                                                        .is_delayed = is_delayed,
                                                                        .has_waiting = has_waiting});
        kbn_ack_rate_add(&sender->load, acked.data_bytes, KBN_LOAD_HORIZON_MS, now_ms);
    }
    kbn_round_trip_add(trip, sample_ms, has_waiting || sender->saturation.strikes, now_ms);
    if (!sender->data_in_flight && !has_waiting)
        kbn_saturation_end(&sender->saturation);
    kbn_ack_rate_add(&sender->rate, acked.size, horizon_ms(sender), now_ms);
}

/* Returns whether the session is new, as after the neighbour's restart. Each of its parallel links has a
 * session of its own, and any of them can bring the next ack. */
static bool note_far_session(kbn_link_sender *sender, uint64_t session) {
    uint64_t *known = sender->far_sessions;
    for (size_t i = 0; i < KBN_COUNT(sender->far_sessions); i++)
        if (known[i] == session)
            return false;
    memmove(known + 1, known, sizeof sender->far_sessions - sizeof *known);
    known[0] = session;
    return true;
}

static void note_loss(kbn_link_sender *sender) {
    sender->generation++;
    kbn_compressor_end(&sender->compressor);
}

static void take_ack(kbn_link_sender *sender, const kbn_link_ack *ack, uint64_t far_session, int64_t now_ms) {
    if (note_far_session(sender, far_session))
        note_loss(sender);
    if (ack->probe == sender->probe && sender->acked_probe != sender->probe) {
        sender->acked_probe = sender->probe;
        sender->proven_size *= SIZE_STEP;
        sender->next_probe_ms = now_ms;
    }
    if (ack->number <= sender->acked || ack->number > sender->number)
        return;
    measure(sender, ack, now_ms);
    if (!sender->up || ack->gaps != sender->far_gaps)
        note_loss(sender);
    sender->far_gaps = ack->gaps;
    sender->acked_ms = sender->waiting_ms = now_ms;
    sender->overdue_ms = 0;
    sender->up = true;
}

/* After a restart the neighbour names the former session for a while, but it never goes back to that. */
static void note_acked_session(kbn_link_sender *sender, uint64_t session, int64_t now_ms) {
    if (sender->acked_session == sender->session && session != sender->session) {
        sender->twin_sightings = now_ms - sender->twin_ms < TWIN_MS ? sender->twin_sightings + 1 : 1;
        sender->twin_ms = now_ms;
    }
    sender->acked_session = session;
}

bool kbn_link_sender_has_twin(const kbn_link_sender *sender, int64_t now_ms) {
    return sender->twin_sightings >= TWIN_SIGHTINGS && now_ms - sender->twin_ms < TWIN_MS;
}

void kbn_link_sender_take_acks(kbn_link_sender *sender, const kbn_link_frame *frame, int64_t now_ms) {
    if (kbn_text_equal(frame->link, sender->link) && kbn_cursor_left(frame->fragments) >= FIRST_SIZE)
        sender->far_data_ms = now_ms;
    for (size_t i = 0; i < frame->acks.count; i++) {
        const kbn_link_ack *ack = &frame->acks.items[i];
        if (!kbn_text_equal(ack->link, sender->link))
            continue;
        note_acked_session(sender, ack->session, now_ms);
        if (ack->session == sender->session)
            take_ack(sender, ack, frame->session, now_ms);
    }
}

/* ---- Timeouts ---- */

static bool awaits_ack(const kbn_link_sender *sender) {
    return sender->awaited > sender->acked;
}

static kbn_ack_request usual_request(const kbn_link_sender *sender) {
    return sender->metered ? KBN_ACK_LATER : KBN_ACK_SOON;
}

/* Returns how long an ack that was asked for can take on a link that works. */
static int64_t expected_ms(const kbn_link_sender *sender) {
    int64_t wait_ms = kbn_round_trip_timeout_ms(&sender->trip) + kbn_ack_delay_ms(usual_request(sender));
    if (sender->saturation.bytes_per_ms > 0)
        wait_ms += (int64_t)(KBN_MIN((double)sender->data_in_flight, MIN_WINDOW_BYTES) /
                             sender->saturation.bytes_per_ms);
    return wait_ms;
}

static int64_t late_at_ms(const kbn_link_sender *sender) {
    if (!awaits_ack(sender))
        return KBN_NEVER;
    return sender->waiting_ms + KBN_MAX(expected_ms(sender), sender->dead_after_ms / LATE_SHARE);
}

/* Once an ack is overdue, each doubling of the wait is news. */
static int64_t next_lateness_ms(const kbn_link_sender *sender) {
    return sender->overdue_ms ? sender->waiting_ms + 2 * sender->overdue_ms : late_at_ms(sender);
}

/* TCP needs about a round trip to resend a segment, and nothing else arrives meanwhile. */
static int64_t dead_at_ms(const kbn_link_sender *sender) {
    if (sender->metered && !awaits_ack(sender))
        return KBN_NEVER;
    int64_t least_ms = sender->dead_after_ms * (sender->metered ? METERED_PERIODS : 1);
    int64_t patience_ms = KBN_MAX(least_ms, 2 * expected_ms(sender));
    int64_t since_ms = sender->metered ? sender->waiting_ms : sender->acked_ms;
    return KBN_MIN(KBN_MAX(since_ms, sender->far_data_ms) + patience_ms,
                   since_ms + BUSY_PERIODS * patience_ms);
}

static void review_silence(kbn_link_sender *sender, int64_t now_ms) {
    /* While this process has not run, it could not read the acks that have come. */
    if (now_ms - sender->due_ms > OVERSLEPT_MS)
        sender->waiting_ms = KBN_MIN(sender->waiting_ms + now_ms - sender->due_ms, now_ms);
    if (now_ms >= dead_at_ms(sender)) {
        sender->stalls += sender->bytes_in_flight >= LARGE_BYTES;
        go_down(sender, now_ms);
        sender->fell_silent = true;
    } else if (now_ms >= next_lateness_ms(sender)) {
        sender->overdue_ms = now_ms - sender->waiting_ms;
    }
}

static int64_t heartbeat_at_ms(const kbn_link_sender *sender) {
    int64_t gap_ms = sender->dead_after_ms / HEARTBEATS_BEFORE_DEAD;
    if (!sender->metered)
        return sender->sent_ms + gap_ms;
    if (sender->up && awaits_ack(sender))
        return sender->sent_ms + KBN_MAX(sender->dead_after_ms, expected_ms(sender));
    if (sender->up)
        return sender->acked_ms + KBN_METERED_HEARTBEAT_MS;
    /* The gaps grow with the time for which the link has been down. */
    int64_t most_ms = sender->is_needed ? NEEDED_HEARTBEAT_MS : KBN_METERED_HEARTBEAT_MS;
    return sender->sent_ms + KBN_MAX(gap_ms, KBN_MIN((sender->sent_ms - sender->down_ms) / 4, most_ms));
}

/* The neighbour's own heartbeats usually bring the acks. It may send few, though, as on a metered link. */
static bool misses_acks(const kbn_link_sender *sender, int64_t now_ms) {
    int64_t usual_gap_ms = sender->metered ? KBN_METERED_HEARTBEAT_MS : sender->dead_after_ms;
    return (!sender->up || awaits_ack(sender) || now_ms - sender->acked_ms >= usual_gap_ms / 2) &&
           now_ms - sender->asked_ms >= sender->dead_after_ms / HEARTBEATS_BEFORE_DEAD;
}

/* ---- Frames ---- */

/* What one step sends. */
typedef struct {
    kbn_link_sender *sender;
    const kbn_link_acks *acks;
    kbn_link_transport transport;
    int64_t now_ms;
    kbn_buffer frame, fragments;
    size_t written_bytes;
} burst;

/* A burst's frames share TCP segments, and the far end acknowledges at least every second one. */
static size_t with_tcp_headers(size_t bytes) {
    size_t segments = (bytes + SEGMENT_BYTES - 1) / SEGMENT_BYTES;
    return bytes + TCP_IP_HEADER_BYTES * (segments + (segments + 1) / 2);
}

/* A frame that the transport refuses needs no handling here: the far end reports the gap in its numbers. */
static void transmit(burst *out, kbn_hop_counter purpose) {
    out->transport.ops->send(out->transport.self, kbn_cursor_of(&out->frame));
    size_t before = out->written_bytes;
    out->written_bytes += TRANSPORT_HEADER_BYTES + out->frame.size;
    out->sender->counters[purpose] +=
        (int64_t)(with_tcp_headers(out->written_bytes) - with_tcp_headers(before));
}

static void begin_frame(burst *out, kbn_link_frame header) {
    header.link = out->sender->link;
    header.session = out->sender->session;
    header.requests_standby = out->sender->requests_standby;
    header.acks = *out->acks;
    kbn_buffer_truncate(&out->frame, 0);
    kbn_link_frame_encode_header(&header, &out->frame);
}

static void send_probe(burst *out) {
    kbn_link_sender *sender = out->sender;
    sender->next_probe_ms = out->now_ms + PROBE_AGAIN_MS;
    begin_frame(out, (kbn_link_frame){.probe = true, .number = ++sender->probe});
    size_t padding = sender->proven_size * SIZE_STEP + PROBE_SLACK;
    memset(kbn_buffer_reserve(&out->frame, padding), 0, padding);
    kbn_buffer_commit(&out->frame, padding);
    transmit(out, KBN_HOP_HEARTBEAT_BYTES);
}

/* Fills about `room` bytes of the frame, after compression. Returns how many bytes of data that has taken. */
static size_t add_compressed(burst *out, size_t room) {
    kbn_link_sender *sender = out->sender;
    size_t start = out->frame.size, expanded = 0, data_bytes = 0;
    do {
        kbn_buffer_truncate(&out->fragments, 0);
        data_bytes += kbn_link_queue_take(&sender->queue, room - (out->frame.size - start), &out->fragments);
        expanded += out->fragments.size;
        kbn_compressor_add(&sender->compressor, kbn_cursor_of(&out->fragments), &out->frame);
    } while (out->frame.size - start < room / 2 && expanded + 2 * room <= KBN_MAX_EXPANDED_BYTES &&
             !kbn_link_queue_is_empty(&sender->queue));
    return data_bytes;
}

static void note_request(kbn_link_sender *sender, int64_t now_ms) {
    if (!awaits_ack(sender))
        sender->waiting_ms = now_ms;
    sender->awaited = sender->number;
    sender->asked_ms = now_ms;
}

/* Under a heavy load, compression is most of a transit router's work. Within one building it buys nothing
 * for that, as long as the link has room. */
static bool is_worth_compressing(const kbn_link_sender *sender, int64_t now_ms) {
    if (!sender->compresses || !kbn_compressor_pays(&sender->compressor))
        return false;
    bool is_near_and_wide = !sender->metered && !sender->trip.least_ms && now_ms >= sender->narrow_until_ms;
    return !is_near_and_wide || kbn_load_bytes_per_ms(&sender->load, now_ms) < HEAVY_BYTES_PER_MS;
}

/* With a `room` of 0 it is a heartbeat. */
static void send_frame(burst *out, size_t room) {
    kbn_link_sender *sender = out->sender;
    /* Heartbeats go on while nothing is acknowledged, so the oldest frame may have to give up its slot. */
    if (++sender->number - sender->acked >= KBN_COUNT(sender->sent))
        advance_acked(sender, sender->acked + 1);
    bool has_data = room && kbn_link_queue_data_bytes(&sender->queue);
    kbn_link_frame header = {.number = sender->number};
    header.compressed = has_data && is_worth_compressing(sender, out->now_ms);
    header.starts_stream = header.compressed && !sender->compressor.stream;
    if (has_data || (room && sender->metered))
        header.ack_request = usual_request(sender);
    else if (misses_acks(sender, out->now_ms))
        header.ack_request = KBN_ACK_SOON;
    if (header.ack_request)
        note_request(sender, out->now_ms);
    begin_frame(out, header);
    size_t data_bytes;
    if (header.compressed) {
        data_bytes = add_compressed(out, room);
    } else {
        data_bytes = kbn_link_queue_take(&sender->queue, room, &out->frame);
        kbn_compressor_skip(&sender->compressor, data_bytes);
    }
    *sent_frame(sender, sender->number) =
        (kbn_sent_frame){.size = out->frame.size, .data_bytes = data_bytes, .at_ms = out->now_ms};
    sender->bytes_in_flight += out->frame.size;
    sender->data_in_flight += data_bytes;
    sender->sent_ms = out->now_ms;
    if (data_bytes)
        sender->data_ms = out->now_ms;
    kbn_hop_counter purpose = room ? KBN_HOP_ROUTING_BYTES : KBN_HOP_HEARTBEAT_BYTES;
    transmit(out, data_bytes ? KBN_HOP_MESSAGE_BYTES : purpose);
}

static bool has_urgent(const kbn_link_sender *sender) {
    return sender->queue.lanes[kbn_lane_of(KBN_PRIORITY_HIGH)].first;
}

/* Under a lasting load every sample has this router's own queue in it, and a path that has got longer would
 * keep a window that is too small. So now and then the window is left to run empty. */
static bool must_drain(const kbn_link_sender *sender, int64_t now_ms) {
    int64_t gap_ms = KBN_MAX(DRAIN_GAP_MS, DRAIN_GAP_TRIPS * sender->trip.least_ms);
    return sender->saturation.strikes && now_ms - sender->trip.clean_ms > gap_ms &&
           sender->unqueued <= sender->acked;
}

static bool has_room(const kbn_link_sender *sender, int64_t now_ms) {
    if (must_drain(sender, now_ms) && sender->data_in_flight && !has_urgent(sender))
        return false;
    return sender->number - sender->acked < sender->max_in_flight &&
           sender->bytes_in_flight < window_bytes(sender, now_ms);
}

/* The headers of a small frame cost more than its content. */
static bool is_gathering(const kbn_link_sender *sender, int64_t now_ms) {
    return sender->metered && now_ms < sender->gather_until_ms && !has_urgent(sender) &&
           kbn_link_queue_data_bytes(&sender->queue) < GATHER_BYTES;
}

static void send_fragments(burst *out) {
    kbn_link_sender *sender = out->sender;
    int64_t now_ms = out->now_ms;
    /* A frame that takes long to cross would look like silence, so the link's rate limits its size. */
    size_t recent_bytes = kbn_ack_rate_bytes(&sender->rate, horizon_ms(sender), now_ms);
    size_t useful_size = KBN_MIN(KBN_MAX(recent_bytes / 4, (size_t)FIRST_SIZE * SIZE_STEP), MAX_SIZE);
    if (kbn_link_queue_data_bytes(&sender->queue) > sender->proven_size &&
        sender->proven_size * SIZE_STEP <= useful_size && now_ms >= sender->next_probe_ms)
        send_probe(out);
    while (!kbn_link_queue_is_empty(&sender->queue) && has_room(sender, now_ms)) {
        if (must_drain(sender, now_ms) && !sender->data_in_flight)
            sender->unqueued = sender->number + 1;
        send_frame(out, KBN_MIN(sender->proven_size, useful_size));
        sender->gather_until_ms = now_ms + GATHER_MS;
    }
}

static int64_t next_due_ms(const kbn_link_sender *sender, int64_t now_ms) {
    int64_t due_ms = heartbeat_at_ms(sender);
    if (!sender->up)
        return due_ms;
    if (!kbn_link_queue_is_empty(&sender->queue) && is_gathering(sender, now_ms))
        due_ms = KBN_MIN(due_ms, sender->gather_until_ms);
    return KBN_MIN(KBN_MIN(due_ms, next_lateness_ms(sender)), dead_at_ms(sender));
}

int64_t kbn_link_sender_step(kbn_link_sender *sender, const kbn_link_acks *acks, bool ack_now, int64_t now_ms,
                             kbn_link_transport transport) {
    assert(sender->max_in_flight <= KBN_MAX_FRAMES_IN_FLIGHT);
    if (sender->up)
        review_silence(sender, now_ms);
    if (sender->compressor.stream && now_ms - sender->data_ms > IDLE_STREAM_MS)
        kbn_compressor_end(&sender->compressor);
    burst out = {.sender = sender, .acks = acks, .transport = transport, .now_ms = now_ms};
    uint64_t number_before = sender->number;
    bool must_send = ack_now || now_ms >= heartbeat_at_ms(sender);
    if (must_send || !is_gathering(sender, now_ms))
        send_fragments(&out);
    if (must_send && sender->number == number_before)
        send_frame(&out, 0);
    kbn_buffer_free(&out.frame);
    kbn_buffer_free(&out.fragments);
    sender->due_ms = next_due_ms(sender, now_ms);
    return sender->due_ms;
}
