/* Follows the sequence numbers of each TCP connection, to count its bytes, retransmissions and round trips.
 */
#include <string.h>

#include "frames.h"
#include "wire.h"

enum { MAX_FRAGMENTED = 4096, REPEATS_BEFORE_RESENDING = 2 };
#define REORDERING_NS (3 * KBN_MS_NS) /* This applies while the round trip is not known. */

static bool before(uint32_t seq, uint32_t other) {
    return (int32_t)(seq - other) < 0;
}

/* A segment that fills a gap sooner than any retransmission could was only overtaken. */
static void count_old_segment(kbn_tcp_flow *flow, size_t side, const kbn_segment *segment, uint32_t end,
                              int64_t time_ns) {
    kbn_tcp_flow_half *half = &flow->halves[side];
    const kbn_tcp_flow_half *back = &flow->halves[!side];
    bool in_gap = !before(segment->seq, half->gap_start) && before(segment->seq, half->gap_end);
    bool asked_for = back->last_ack == segment->seq && back->repeated_acks >= REPEATS_BEFORE_RESENDING;
    bool soon = time_ns - half->advanced_ns < (flow->handshake_ns > 0 ? flow->handshake_ns : REORDERING_NS);
    if (in_gap && soon && !asked_for)
        half->out_of_order++;
    else
        half->retransmissions++;
    if (in_gap && segment->seq == half->gap_start)
        half->gap_start = end;
    half->timing = false; /* An ack could now be for either copy. */
}

static void advance(kbn_tcp_flow_half *half, const kbn_segment *segment, uint32_t end, int64_t time_ns) {
    if (before(half->next_seq, segment->seq)) {
        if (!before(half->gap_start, half->gap_end))
            half->gap_start = half->next_seq;
        half->gap_end = segment->seq;
    }
    half->stream_bytes += end - half->next_seq - (end - segment->seq - segment->payload_bytes);
    half->next_seq = end;
    half->advanced_ns = time_ns;
    if (!half->timing) {
        half->timing = true;
        half->timed_seq = end;
        half->timed_ns = time_ns;
    }
}

static void follow_sequence(kbn_tcp_flow *flow, size_t side, const kbn_segment *segment, int64_t time_ns) {
    kbn_tcp_flow_half *half = &flow->halves[side];
    bool syn = segment->flags & KBN_TCP_SYN, marked = segment->flags & (KBN_TCP_SYN | KBN_TCP_FIN);
    uint32_t end = segment->seq + (uint32_t)segment->payload_bytes + marked;
    if (!half->started) {
        half->started = true;
        half->first_seq = segment->seq - !syn;
        half->next_seq = half->gap_start = half->gap_end = segment->seq;
    }
    bool keep_alive = !marked && segment->payload_bytes == 1 && end == half->next_seq;
    if (end == segment->seq || keep_alive || segment->flags & KBN_TCP_RST)
        return;
    if (before(segment->seq, half->next_seq))
        count_old_segment(flow, side, segment, end, time_ns);
    if (before(half->next_seq, end))
        advance(half, segment, end, time_ns);
}

static void follow_acknowledgement(kbn_tcp_flow *flow, size_t side, const kbn_segment *segment,
                                   int64_t time_ns) {
    kbn_tcp_flow_half *half = &flow->halves[side], *back = &flow->halves[!side];
    half->repeated_acks = segment->ack != half->last_ack ? 0 : half->repeated_acks + !segment->payload_bytes;
    half->last_ack = segment->ack;
    if (before(back->gap_start, segment->ack) && !before(back->gap_end, segment->ack))
        back->gap_start = segment->ack;
    else if (before(back->gap_end, segment->ack))
        back->gap_start = back->gap_end = segment->ack;
    if (back->timing && !before(segment->ack, back->timed_seq)) {
        double sample_ms = kbn_ns_to_ms(KBN_MAX(0, time_ns - back->timed_ns));
        back->rtt_ms = back->rtt_ms > 0 ? back->rtt_ms + (sample_ms - back->rtt_ms) / 8 : sample_ms;
        back->timing = false;
    }
}

/* From the SYN to its answer is only the part of the round trip that lies beyond the point of capture. */
static void follow_handshake(kbn_tcp_flow *flow, size_t side, uint8_t flags, int64_t time_ns) {
    uint8_t kind = flags & (KBN_TCP_SYN | KBN_TCP_ACK | KBN_TCP_RST);
    if (kind == KBN_TCP_SYN && side == flow->opener && flow->handshake_ns < 0) {
        flow->handshaking = true;
        flow->syn_ns = time_ns;
    } else if (kind == KBN_TCP_ACK && side == flow->opener && flow->handshaking) {
        flow->handshaking = false;
        flow->handshake_ns = time_ns - flow->syn_ns;
    }
    flow->closed |= (flags & (KBN_TCP_FIN | KBN_TCP_RST)) != 0;
}

/* A SYN with a new number opens another connection between the same ports. */
static kbn_tcp_flow *find_flow(kbn_tcp_flows *flows, const kbn_segment *segment, size_t side,
                               int64_t time_ns) {
    kbn_tcp_flow_key key = segment->key;
    key.ends[side] = segment->key.ends[0];
    key.ends[!side] = segment->key.ends[1];
    kbn_tcp_flow *flow = kbn_table_get(&flows->current, &key, sizeof key);
    bool opens = (segment->flags & (KBN_TCP_SYN | KBN_TCP_ACK)) == KBN_TCP_SYN;
    if (flow && !(opens && flow->halves[side].started && flow->halves[side].first_seq != segment->seq))
        return flow;
    if (flows->all.count >= flows->limit)
        return NULL;
    flow = kbn_alloc(1, sizeof *flow);
    *flow = (kbn_tcp_flow){
        .key = key, .number = flows->next_number++, .opener = side, .first_ns = time_ns, .handshake_ns = -1};
    KBN_APPEND(flows->all, flow);
    kbn_table_put(&flows->current, &key, sizeof key, flow);
    return flow;
}

static void add_segment(kbn_tcp_flows *flows, const kbn_segment *segment, int64_t time_ns) {
    size_t side = memcmp(&segment->key.ends[0], &segment->key.ends[1], sizeof(kbn_address)) > 0;
    kbn_tcp_flow *flow = find_flow(flows, segment, side, time_ns);
    if (!flow) {
        flows->over_limit++;
        return;
    }
    flow->last_ns = time_ns;
    flow->halves[side].packets++;
    flow->halves[side].data_packets += segment->payload_bytes > 0;
    flow->halves[side].payload_bytes += segment->payload_bytes;
    follow_sequence(flow, side, segment, time_ns);
    if (segment->flags & KBN_TCP_ACK)
        follow_acknowledgement(flow, side, segment, time_ns);
    follow_handshake(flow, side, segment->flags, time_ns);
}

/* A segment in fragments counts as one, when its last has come. */
static void add_fragment(kbn_tcp_flows *flows, const kbn_segment *fragment, bool first, int64_t time_ns) {
    kbn_tcp_flow_key key = fragment->key;
    key.ends[0].port = fragment->fragment_id;
    key.ends[1].port = 0;
    if (first) {
        if (kbn_table_count(&flows->fragments) >= MAX_FRAGMENTED)
            kbn_table_clear(&flows->fragments, free);
        free(kbn_table_put(&flows->fragments, &key, sizeof key, kbn_memdup(fragment, sizeof *fragment)));
        return;
    }
    kbn_segment *whole = kbn_table_get(&flows->fragments, &key, sizeof key);
    if (whole)
        whole->payload_bytes += fragment->payload_bytes;
    if (whole && !fragment->more_fragments) {
        add_segment(flows, whole, time_ns);
        free(kbn_table_remove(&flows->fragments, &key, sizeof key));
    }
}

void kbn_tcp_flows_add(kbn_tcp_flows *flows, const kbn_captured_frame *frame) {
    kbn_segment segment;
    kbn_captured_frame_kind kind = kbn_captured_frame_read(frame, &segment);
    if (kind == KBN_CAPTURED_SEGMENT && !segment.more_fragments)
        add_segment(flows, &segment, frame->time_ns);
    else if (kind == KBN_CAPTURED_SEGMENT || kind == KBN_CAPTURED_LATER_FRAGMENT)
        add_fragment(flows, &segment, kind == KBN_CAPTURED_SEGMENT, frame->time_ns);
    flows->cut_short += kind == KBN_CAPTURED_CUT_SHORT;
}

void kbn_tcp_flows_expire(kbn_tcp_flows *flows, int64_t open_before_ns, int64_t closed_before_ns) {
    size_t kept = 0;
    KBN_EACH (slot, flows->all) {
        kbn_tcp_flow *flow = *slot;
        if (flow->last_ns >= (flow->closed ? closed_before_ns : open_before_ns)) {
            flows->all.items[kept++] = flow;
            continue;
        }
        if (kbn_table_get(&flows->current, &flow->key, sizeof flow->key) == flow)
            kbn_table_remove(&flows->current, &flow->key, sizeof flow->key);
        free(flow);
    }
    flows->all.count = kept;
}

void kbn_tcp_flows_free(kbn_tcp_flows *flows) {
    KBN_EACH (flow, flows->all)
        free(*flow);
    free(flows->all.items);
    kbn_table_clear(&flows->current, NULL);
    kbn_table_clear(&flows->fragments, free);
}
