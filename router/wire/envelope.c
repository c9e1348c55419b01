#include "wire/envelope.h"

#include <inttypes.h>
#include <string.h>

static const char magic[3] = {'K', 'B', 'N'};
enum { PROBE = 1, CALLING = 2 };
enum { FIRST = 1, LAST = 2, LANE = 4 };

void kbn_envelope_encode_head(const kbn_envelope *envelope, kbn_buffer *out) {
    kbn_buffer_add(out, magic, sizeof magic);
    kbn_put_uint(out, KBN_ENVELOPE_VERSION);
    kbn_put_uint(out, (envelope->probe ? PROBE : 0U) | (envelope->calling ? CALLING : 0U));
    kbn_put_string(out, envelope->link);
    kbn_put_uint(out, envelope->session);
    kbn_put_uint(out, envelope->number);
    kbn_put_uint(out, envelope->echoes.count);
    for (size_t i = 0; i < envelope->echoes.count; i++) {
        const kbn_echo *echo = &envelope->echoes.items[i];
        kbn_put_string(out, echo->link);
        kbn_put_uint(out, echo->session);
        kbn_put_uint(out, echo->number);
        kbn_put_uint(out, echo->held_ms);
        kbn_put_uint(out, echo->gaps);
        kbn_put_uint(out, echo->probe);
    }
}

static void get_echo(kbn_cursor *in, kbn_echo *echo) {
    echo->link = kbn_get_string(in);
    echo->session = kbn_get_uint(in);
    echo->number = kbn_get_uint(in);
    echo->held_ms = kbn_get_uint(in);
    echo->gaps = kbn_get_uint(in);
    echo->probe = kbn_get_uint(in);
}

bool kbn_envelope_decode(const void *bytes, size_t size, kbn_envelope *envelope, kbn_error *err) {
    if (size <= sizeof magic || memcmp(bytes, magic, sizeof magic) != 0)
        return kbn_fail(err, "it is not an envelope");
    kbn_cursor in = kbn_cursor_over((const char *)bytes + sizeof magic, size - sizeof magic);
    uint64_t version = kbn_get_uint(&in), flags = kbn_get_uint(&in);
    if (version != KBN_ENVELOPE_VERSION)
        return kbn_fail(err, "it has version %" PRIu64 ", and this release reads %d", version,
                        KBN_ENVELOPE_VERSION);
    envelope->probe = flags & PROBE;
    envelope->calling = flags & CALLING;
    envelope->link = kbn_get_string(&in);
    envelope->session = kbn_get_uint(&in);
    envelope->number = kbn_get_uint(&in);
    envelope->echoes.count = kbn_get_below(&in, KBN_MAX_PARALLEL_LINKS + 1);
    for (size_t i = 0; i < envelope->echoes.count; i++)
        get_echo(&in, &envelope->echoes.items[i]);
    if (envelope->probe)
        in.at = in.end;
    envelope->pieces = in;
    for (kbn_piece piece; kbn_piece_next(&in, &piece);)
        continue;
    return !in.failed || kbn_fail(err, "it is damaged or cut short");
}

void kbn_piece_add(kbn_buffer *out, kbn_piece piece) {
    kbn_put_uint(out, piece.lane * LANE | (piece.first ? FIRST : 0U) | (piece.last ? LAST : 0U));
    kbn_put_bytes(out, piece.bytes.at, kbn_cursor_left(piece.bytes));
}

bool kbn_piece_next(kbn_cursor *pieces, kbn_piece *piece) {
    if (!kbn_cursor_more(pieces))
        return false;
    uint32_t tag = kbn_get_below(pieces, (size_t)KBN_LANE_COUNT * LANE);
    *piece = (kbn_piece){(kbn_lane)(tag / LANE), tag & FIRST, tag & LAST, kbn_get_bytes(pieces)};
    return !pieces->failed;
}
