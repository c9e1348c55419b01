#include "wire/frame.h"

#include <inttypes.h>
#include <string.h>

static const char magic[3] = {'K', 'B', 'N'};
enum { PROBE = 1, REQUESTS_STANDBY = 2, ACK_SOON = 4, ACK_LATER = 8, COMPRESSED = 16, STARTS_STREAM = 32 };
enum { FIRST = 1, LAST = 2, LANE = 4 };

void kbn_link_frame_encode_header(const kbn_link_frame *frame, kbn_buffer *out) {
    kbn_buffer_add(out, magic, sizeof magic);
    kbn_put_uint(out, KBN_FRAME_VERSION);
    kbn_put_uint(out, (frame->probe ? PROBE : 0U) | (frame->requests_standby ? REQUESTS_STANDBY : 0U) |
                          (frame->ack_request == KBN_ACK_SOON ? ACK_SOON : 0U) |
                          (frame->ack_request == KBN_ACK_LATER ? ACK_LATER : 0U) |
                          (frame->compressed ? COMPRESSED : 0U) |
                          (frame->starts_stream ? STARTS_STREAM : 0U));
    kbn_put_string(out, frame->link);
    kbn_put_uint(out, frame->session);
    kbn_put_uint(out, frame->number);
    kbn_put_uint(out, frame->acks.count);
    for (size_t i = 0; i < frame->acks.count; i++) {
        const kbn_link_ack *ack = &frame->acks.items[i];
        kbn_put_string(out, ack->link);
        kbn_put_uint(out, ack->session);
        kbn_put_uint(out, ack->number);
        kbn_put_uint(out, ack->delay_ms);
        kbn_put_uint(out, ack->gaps);
        kbn_put_uint(out, ack->probe);
    }
}

static void get_ack(kbn_cursor *in, kbn_link_ack *ack) {
    ack->link = kbn_get_string(in);
    ack->session = kbn_get_uint(in);
    ack->number = kbn_get_uint(in);
    ack->delay_ms = kbn_get_uint(in);
    ack->gaps = kbn_get_uint(in);
    ack->probe = kbn_get_uint(in);
}

bool kbn_link_frame_decode(kbn_cursor in, kbn_link_frame *frame, kbn_error *err) {
    if (kbn_cursor_left(in) <= sizeof magic || memcmp(in.at, magic, sizeof magic) != 0)
        return kbn_fail(err, "it is not a frame");
    in.at += sizeof magic;
    uint64_t version = kbn_get_uint(&in);
    if (version != KBN_FRAME_VERSION)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                           "its router speaks version %" PRIu64
                           " of the frames, and this one version %d; run the "
                           "same release at both sites, and the messages that wait will then go",
                           version, KBN_FRAME_VERSION);
    uint64_t flags = kbn_get_uint(&in);
    frame->probe = flags & PROBE;
    frame->requests_standby = flags & REQUESTS_STANDBY;
    frame->ack_request = flags & ACK_LATER ? KBN_ACK_LATER : KBN_ACK_WHENEVER;
    if (flags & ACK_SOON)
        frame->ack_request = KBN_ACK_SOON;
    frame->compressed = flags & COMPRESSED;
    frame->starts_stream = flags & STARTS_STREAM;
    frame->link = kbn_get_string(&in);
    frame->session = kbn_get_uint(&in);
    frame->number = kbn_get_uint(&in);
    frame->acks.count = kbn_get_below(&in, KBN_MAX_PARALLEL_LINKS + 1);
    for (size_t i = 0; i < frame->acks.count; i++)
        get_ack(&in, &frame->acks.items[i]);
    if (frame->probe)
        in.at = in.end;
    frame->fragments = in;
    return (!in.failed && (frame->compressed || kbn_fragments_are_whole(in))) ||
           kbn_fail(err, "it is damaged or cut short");
}

bool kbn_fragments_are_whole(kbn_cursor fragments) {
    for (kbn_fragment fragment; kbn_fragment_next(&fragments, &fragment);)
        continue;
    return !fragments.failed;
}

void kbn_fragment_add(kbn_buffer *out, kbn_fragment fragment) {
    kbn_put_uint(out, fragment.lane * LANE | (fragment.first ? FIRST : 0U) | (fragment.last ? LAST : 0U));
    kbn_put_bytes(out, fragment.bytes.at, kbn_cursor_left(fragment.bytes));
}

bool kbn_fragment_next(kbn_cursor *fragments, kbn_fragment *fragment) {
    if (!kbn_cursor_more(fragments))
        return false;
    uint32_t tag = kbn_get_below(fragments, (size_t)KBN_LANE_COUNT * LANE);
    *fragment = (kbn_fragment){.lane = (kbn_lane)(tag / LANE),
                               .first = tag & FIRST,
                               .last = tag & LAST,
                               .bytes = kbn_get_bytes(fragments)};
    return !fragments->failed;
}
