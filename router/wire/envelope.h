/* envelope.h: the payload of one MQTT message between neighbours: a heartbeat, and then pieces of parcels.
 * docs/router-formats.md has the bytes. What is decoded points into its input. */
#pragma once

#include "kbn/base/error.h"
#include "wire/batch.h"

enum { KBN_ENVELOPE_VERSION = 1, KBN_MAX_PARALLEL_LINKS = 8 };

/* What has arrived over one link in the other direction. */
typedef struct {
    const char *link;
    uint64_t session, number; /* of the latest envelope */
    uint64_t held_ms;         /* since that came */
    uint64_t gaps, probe;     /* how often envelopes went missing, and the latest probe's number */
} kbn_echo;

typedef struct {
    kbn_echo items[KBN_MAX_PARALLEL_LINKS];
    size_t count;
} kbn_echoes;

typedef struct {
    const char *link; /* the name of a parallel link, or NULL */
    uint64_t session; /* new with each start of the sender */
    uint64_t number;
    bool probe;   /* it only tries a size: it has a count of its own, and padding for pieces */
    bool calling; /* asks the neighbour to open its standby links that lead back */
    kbn_echoes echoes;
    kbn_cursor pieces;
} kbn_envelope;

void kbn_envelope_encode_head(const kbn_envelope *envelope, kbn_buffer *out);
/* Checks the pieces too. */
bool kbn_envelope_decode(const void *bytes, size_t size, kbn_envelope *envelope, kbn_error *err);

/* Control overtakes data. Each lane keeps its own order. */
typedef enum { KBN_LANE_CONTROL, KBN_LANE_DATA, KBN_LANE_COUNT } kbn_lane;

typedef struct {
    kbn_lane lane;
    bool first, last; /* of its parcel */
    kbn_cursor bytes;
} kbn_piece;

void kbn_piece_add(kbn_buffer *out, kbn_piece piece);
bool kbn_piece_next(kbn_cursor *pieces, kbn_piece *piece);
