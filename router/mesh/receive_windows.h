/* receive_windows.h: takes each origin's batches once, and those of each class in order, and acknowledges
 * them when this site's broker has their messages. send_windows.h describes the protocol. */
#pragma once

#include "arrivals.h"
#include "forwarding.h"
#include "identity.h"

typedef struct kbn_receive_windows kbn_receive_windows;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_journal *journal;
    const kbn_log_identity *identity;
    const kbn_forwarder *forwarder;
    kbn_arrivals *arrivals;
} kbn_receive_windows_options;

KBN_NONNULL kbn_receive_windows *kbn_receive_windows_new(kbn_receive_windows_options options);
void kbn_receive_windows_free(kbn_receive_windows *windows);

/* Takes a data packet of which this site is a target. A batch whose turn it is goes to the arrivals, and a
 * large message when all of its parts have come. */
void kbn_receive_windows_take(kbn_receive_windows *windows, const kbn_site *origin, const kbn_packet *packet);
/* The delivery queue has finished a batch that came from here. */
void kbn_receive_windows_delivered(kbn_receive_windows *windows, const kbn_batch_source *source,
                                   size_t bytes);
/* A retained value of the origin's was not allowed to arrive. The acks tell it, so that it sends that again.
 */
void kbn_receive_windows_note_refusal(kbn_receive_windows *windows, const kbn_site *origin);
/* Whether the batch of this source is delivered, or will never come again. */
bool kbn_receive_windows_is_past(kbn_receive_windows *windows, const kbn_batch_source *source);
/* It rises each time that the origin turns out to have lost batches which it had sent. */
uint64_t kbn_receive_windows_incarnation(kbn_receive_windows *windows, const kbn_site *origin);
/* Sends the acks that are due. */
void kbn_receive_windows_step(kbn_receive_windows *windows);

/* Appends all windows to the journal with `always`, and else those that have changed. */
void kbn_receive_windows_save(kbn_receive_windows *windows, bool always);
void kbn_receive_windows_load(kbn_receive_windows *windows, kbn_cursor record);
