/* send_window.h: the accounts of one send window. send_windows.h says how they are used. */
#pragma once

#include "kbn/router/mesh/packet.h"
#include "message_log.h"
#include "rate.h"

typedef struct {
    uint64_t position, end;
    uint32_t slot;
    size_t bytes, messages;
    int64_t taken_ms; /* on the age clock */
    bool is_part;
} kbn_sent_batch;

/* What this site sends to one other in one class. All positions are the log's, and mean nothing while none is
 * queued. */
typedef struct {
    const kbn_site *site;
    kbn_traffic_class traffic;
    int64_t queued;        /* messages that are not acknowledged */
    int64_t queued_bytes;  /* what they take in the log */
    uint64_t acked;        /* All before this is acknowledged, or was dropped. */
    uint64_t previous_end; /* of the last batch that was sent in this round */
    uint64_t cursor;       /* the next record to look at */
    uint64_t last_end;     /* of the latest record that was enqueued */
    /* What the site has delivered, and what it has received. After a restart, both can be ahead of what was
     * sent. */
    uint64_t delivered, received;
    /* No record for it before this end is unacknowledged, and none after it was taken before this time. It
     * is brought up to date only when somebody asks for the age. */
    uint64_t oldest_end;
    int64_t oldest_taken_ms;
    bool has_found_oldest; /* The record with that end is one of its own. */
    bool in_a_message;     /* The latest record for it was a part, and not the last. */
    uint64_t round;
    KBN_ARRAY(kbn_sent_batch) in_flight; /* sent in any round, in the order of the log */
    size_t bytes_in_flight;
    size_t received_part_bytes; /* Parts are delivered only with the last, so those that have come leave the
                                   window. */
    kbn_ack_rate rate;
    int64_t heard_ms, progress_ms, poll_ms, poll_gap_ms;
    uint64_t off_route_end;      /* of the last batch that did not take the route */
    int64_t keep_route_until_ms; /* After a possible loss, batches keep to the route for a while. */
    /* The second route is to have the batches up to the first of these, and has had those up to the second.
     */
    uint64_t redundant_end, copied_end;
    /* Which epoch the site is in. */
    enum { KBN_EPOCH_UNKNOWN, KBN_EPOCH_FORMER, KBN_EPOCH_CURRENT } epoch_state;
    uint64_t former_epoch, shared_end;
    uint64_t known_epoch; /* the latest that it is known to have gone over to */
    bool dirty;           /* The journal's copy is out of date. */
} kbn_send_window;

KBN_NONNULL kbn_send_window *kbn_send_window_new(const kbn_site *site, kbn_traffic_class traffic);
void kbn_send_window_free(kbn_send_window *window);

/* Returns the route that its class takes, which may have no edges. */
KBN_NONNULL const kbn_site_route *kbn_send_window_route(const kbn_send_window *window);
bool kbn_send_window_has_route(const kbn_send_window *window);
/* Whether a message that is enqueued now is live, and no backlog, if the site last answered so long ago. */
bool kbn_send_window_is_live(const kbn_send_window *window, int64_t silence_ms);

/* The record, which follows all that were enqueued before, has `amount` for it. */
void kbn_send_window_enqueue(kbn_send_window *window, const kbn_log_record *record, kbn_log_amount amount,
                             int64_t at_ms);
/* So much no longer waits. */
void kbn_send_window_dequeue(kbn_send_window *window, kbn_log_amount amount);
/* Returns when its oldest message was taken, on the age clock. It must have one. It reads only a few records
 * in a call, so after a long run of other windows' records the time may at first be too early. */
int64_t kbn_send_window_oldest_ms(kbn_send_window *window, kbn_message_log *log);
/* Whether it knows the site's epoch, and has a record before `synced_end` to send in this round. */
bool kbn_send_window_has_unsent(const kbn_send_window *window, uint64_t synced_end);
bool kbn_send_window_has_room(const kbn_send_window *window, int64_t at_ms);
/* The record is sent in this round. Returns its bytes for the site if it goes for the first time, and else 0.
 */
size_t kbn_send_window_note_sent(kbn_send_window *window, const kbn_log_record *record, uint32_t slot,
                                 int64_t at_ms);
/* Returns the batch that the second route is to have next, or NULL, and sets where the one before it ends. */
const kbn_sent_batch *kbn_send_window_next_copy(const kbn_send_window *window, uint64_t *previous_end);
/* A poll has gone, which doubles the wait for the next. */
void kbn_send_window_note_poll(kbn_send_window *window, int64_t at_ms);

/* Takes an ack in the present epoch. */
void kbn_send_window_take_ack(kbn_send_window *window, const kbn_packet *ack, int64_t at_ms);
/* Starts a new round, from what the site has received. */
void kbn_send_window_rewind(kbn_send_window *window, int64_t at_ms);
/* The site needs nothing before `acked`. Returns what is no longer in flight. */
kbn_log_amount kbn_send_window_advance(kbn_send_window *window, uint64_t acked);
/* Works out `received_part_bytes` anew. Call it when `received` has changed. */
void kbn_send_window_count_parts(kbn_send_window *window);
