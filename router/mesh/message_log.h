/* message_log.h: the log of the messages that this site has taken from its broker.
 *
 * Each record is one batch, with the names of the sites that it is for. Other routers know a batch by its
 * position in this log. The log drops nothing by itself: see backlog.h. */
#pragma once

#include "kbn/base/spool.h"
#include "kbn/router/mesh/packet.h"

typedef struct kbn_message_log kbn_message_log;

/* Borrows all of its arguments. */
KBN_NONNULL kbn_message_log *kbn_message_log_new(const kbn_sites *sites, kbn_spool *spool);
void kbn_message_log_free(kbn_message_log *log);
/* Fails if a later release has written to it. */
bool kbn_message_log_check_version(kbn_message_log *log, kbn_error *err);
/* Sizes its segments for a log of at most `limit_bytes`. */
void kbn_message_log_configure(kbn_message_log *log, size_t limit_bytes);
kbn_spool_status kbn_message_log_status(const kbn_message_log *log);

/* ---- Records ---- */

/* Whom one bit of a batch's masks stands for. */
typedef struct {
    const kbn_site *site; /* It is NULL if the site has left the mesh file. */
    kbn_traffic_class traffic;
    bool redundant; /* Some message in this slot is to take two paths. */
} kbn_log_slot;
typedef KBN_ARRAY(kbn_log_slot) kbn_log_slots;

static inline bool kbn_log_slot_is(kbn_log_slot a, kbn_log_slot b) {
    return a.site == b.site && a.traffic == b.traffic;
}

/* Some of the messages for one slot, with the bytes that they take in their batches. */
typedef struct {
    size_t messages, bytes;
} kbn_log_amount;

/* For reading, start with a zeroed one, and free it after the last read. What it points to is good until the
 * next call on the log. */
typedef struct {
    uint64_t position, end;
    size_t stored_bytes; /* After compaction it takes less room than its positions say. */
    int64_t taken_ms;    /* on the age clock */
    kbn_log_slots slots;
    kbn_cursor receipts; /* of its messages that were taken exactly once; see receipts.h */
    kbn_cursor batch;
} kbn_log_record;

void kbn_log_record_free(kbn_log_record *record);
/* Appends the record, and sets its position and end. It is held in memory until it is on disk. */
void kbn_message_log_append(kbn_message_log *log, kbn_log_record *record);
/* Reads the first record that starts at or after `position`. */
bool kbn_message_log_read(kbn_message_log *log, uint64_t position, kbn_log_record *record);
/* Gives up the records before `position`. */
void kbn_message_log_release(kbn_message_log *log, uint64_t position);

/* ---- Segments ---- */

/* Returns where the segment starts that holds `position`. */
uint64_t kbn_message_log_segment_start(const kbn_message_log *log, uint64_t position);
/* Sets in `needed` the slots of the sites that still need the record. Returns whether its receipts are
 * needed. */
typedef bool kbn_log_filter(void *context, const kbn_log_record *record, kbn_buffer *needed);
/* Rewrites the segment at `start` with only what is needed, and sets how many bytes that takes. Positions
 * stay as they are. Returns false if it cannot be done now. */
bool kbn_message_log_compact(kbn_message_log *log, uint64_t start, kbn_log_filter *filter, void *context,
                             size_t *kept_bytes);

/* ---- Positions ---- */

uint64_t kbn_message_log_end(const kbn_message_log *log);
/* Only what lies before this position is on disk, and may be sent. */
uint64_t kbn_message_log_synced_end(const kbn_message_log *log);
void kbn_message_log_set_synced_end(kbn_message_log *log, uint64_t end);
