/* parcel.h: what routers send each other. docs/router-formats.md has the bytes.
 * What is decoded points into its input. */
#pragma once

#include "kbn/model/link.h"
#include "wire/batch.h"

enum {
    KBN_MAX_SITES = 1000,
    KBN_MAX_STOPS = 4 * KBN_MAX_SITES,
    KBN_MAX_ADVERT_BYTES = 64 << 10,
    KBN_MAX_PARCEL_BYTES = KBN_MAX_MESSAGE_BYTES + (2 << 20),
};

/* Sent by number. A router skips a kind that it does not know. */
typedef enum {
    KBN_PARCEL_ADVERT,
    KBN_PARCEL_DATA,
    KBN_PARCEL_RECEIPT,
    KBN_PARCEL_TABLE,
    KBN_PARCEL_TABLE_RECEIPT,
    KBN_PARCEL_KIND_COUNT
} kbn_parcel_kind;

/* A site on a parcel's way. Positions are those of the origin's log. */
typedef struct {
    const char *site;
    const char *link; /* the name of the parallel link that leads there, or NULL */
    uint32_t behind;  /* how many of the following stops are reached through this one */
    bool target;
    /* For a target of data: */
    uint32_t slot;  /* its bit in the batch's masks */
    uint64_t after; /* where the previous batch for it ends */
    uint64_t floor; /* nothing before this will come, or come again */
    uint64_t round; /* counts the times that the origin started over */
    bool patient;   /* the previous batch may come later, since the two take different ways */
} kbn_stop;
typedef KBN_ARRAY(kbn_stop) kbn_stops;

/* Any but an advert, with its whole way. The first stop is the router that holds it. Of a table and its
 * receipt, `end` is the version, and `batch` is the table. */
typedef struct {
    kbn_parcel_kind kind;
    const char *origin;
    uint64_t epoch; /* of the log that the positions belong to */
    uint64_t
        end; /* data: where the batch ends, or 0 to ask for a receipt; receipt: all delivered up to here */
    uint64_t age_ms;    /* data: how long the batch has waited */
    uint64_t gap_round; /* receipt: the round in which a batch went missing, or 0 */
    const kbn_stop *stops;
    size_t stop_count;
    kbn_cursor batch;
} kbn_parcel;

/* Writes all but the batch, which follows to the parcel's end. */
void kbn_parcel_encode_head(const kbn_parcel *parcel, kbn_buffer *out);
/* Reads what follows the kind. `stops` is room that the parcel borrows. */
bool kbn_parcel_decode(kbn_cursor in, kbn_parcel_kind kind, kbn_stops *stops, kbn_parcel *parcel);

/* A link that its router finds to work. */
typedef struct {
    const char *to, *name;
    kbn_uuid id; /* not sent */
    uint32_t rtt_ms;
    uint64_t generation; /* changes whenever the link may have lost something */
    bool shaky, standby;
} kbn_advert_link;

/* What a router tells all others of itself. Zeroed means none. */
typedef struct {
    const char *site;
    uint64_t version, epoch;
    bool watch_only;
    KBN_ARRAY(kbn_advert_link) links;
    KBN_ARRAY(uint64_t) bridges; /* hashes of the names of the native bridges at its broker */
} kbn_advert;

void kbn_advert_encode(const kbn_advert *advert, kbn_buffer *out);
/* Reads a whole parcel. Either way the caller frees `advert`. */
bool kbn_advert_decode(kbn_cursor in, kbn_advert *advert);
void kbn_advert_free(kbn_advert *advert);
