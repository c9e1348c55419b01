/* send_window.h: the accounts of one send window. send_windows.h says how they are used. */
#pragma once

#include "membership.h"
#include "message_log.h"
#include "rate.h"

typedef struct {
    uint64_t end;
    size_t bytes, messages;
    bool is_part;
} kbn_sent_batch;

/* What this site sends to one other. All positions are the log's, and mean nothing while none is queued. */
typedef struct {
    int64_t queued;        /* messages that are not acknowledged */
    uint64_t acked;        /* All before this is acknowledged, or was dropped. */
    uint64_t previous_end; /* of the last batch that was sent in this round */
    uint64_t cursor;       /* the next record to look at */
    /* What the site has delivered, and what it has received. After a restart, both can be ahead of what was
     * sent. */
    uint64_t delivered, received;
    bool in_a_message; /* The latest record for it was a part, and not the last. */
    uint64_t round;
    KBN_ARRAY(kbn_sent_batch) in_flight; /* sent in any round, in the order of the log */
    size_t bytes_in_flight;
    size_t received_part_bytes; /* Parts are delivered only with the last, so those that have come leave the
                                   window. */
    kbn_ack_rate rate;
    int64_t heard_ms, progress_ms, poll_ms, poll_gap_ms;
    uint64_t off_route_end;      /* of the last batch that did not take the route */
    int64_t keep_route_until_ms; /* After a possible loss, batches keep to the route for a while. */
    uint64_t repaired, losses, refusals;
    kbn_membership membership;
    int64_t promised_from_ms;
    /* Messages that are enqueued while the site answers are live. */
    int64_t answered_ms;
    uint32_t live_count;
    /* Which epoch the site is in. */
    enum { KBN_EPOCH_UNKNOWN, KBN_EPOCH_FORMER, KBN_EPOCH_CURRENT } epoch_state;
    uint64_t former_epoch, shared_end;
    uint64_t known_epoch; /* the latest that it is known to have gone over to */
    bool dirty;           /* The journal's copy is out of date. */
} kbn_send_window;

/* Returns the end of the last batch that was ever sent. */
uint64_t kbn_send_window_sent_end(const kbn_send_window *window);
/* The record is sent in this round. Returns whether it goes to the site for the first time. */
bool kbn_send_window_note_sent(kbn_send_window *window, const kbn_log_record *record, uint32_t slot,
                               int64_t at_ms);
/* The site needs nothing before `acked`. Returns the number of messages that are no longer in flight. */
size_t kbn_send_window_advance(kbn_send_window *window, uint64_t acked);
/* Works out `received_part_bytes` anew. Call it when `received` has changed. */
void kbn_send_window_count_parts(kbn_send_window *window);

/* The first has the site polled soon, unless it answers. The second doubles the wait for the next poll. */
void kbn_send_window_expect_ack(kbn_send_window *window, int64_t at_ms);
void kbn_send_window_note_poll(kbn_send_window *window, int64_t at_ms);

/* Counts newly enqueued messages as live, if the site has answered lately. */
void kbn_send_window_count_live(kbn_send_window *window, size_t messages, int64_t at_ms);
