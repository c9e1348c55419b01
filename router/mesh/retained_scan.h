/* retained_scan.h: compares the broker's retained values with the store, and keeps the broker's marker.
 *
 * A session shows no retained value that was there before it, and none that changed at QoS 0 while the router
 * was away. So after each connect the broker is scanned. A value that differs is news for all other sites,
 * and so is a missing one, as a deletion. That would spread the old values of a broker that has gone back to
 * a save, so:
 *
 *   - a difference is not believed if the broker had that value at the marker which it now shows;
 *   - a value counts as missing only when the broker, asked for it by name, lacks a topic that it has shown
 * before.
 *
 * What is not believed makes the entry dirty, and the store's value is published again. */
#pragma once

#include "ingest.h"

typedef struct kbn_retained_scan kbn_retained_scan;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    kbn_router_journal *journal;
    kbn_log_identity *identity;
    kbn_retained_store *store;
    kbn_interest *interest;
    kbn_ingest *ingest;
    kbn_broker_adapter broker;
} kbn_retained_scan_options;

KBN_NONNULL kbn_retained_scan *kbn_retained_scan_new(kbn_retained_scan_options options);
void kbn_retained_scan_free(kbn_retained_scan *scan);

/* These take the adapter's events `up`, `down`, `scanned`, `scan_done` and `marker_set`. */
void kbn_retained_scan_connected(kbn_retained_scan *scan, kbn_broker_caps caps, bool session_lost,
                                 uint64_t marker);
void kbn_retained_scan_disconnected(kbn_retained_scan *scan);
void kbn_retained_scan_take_value(kbn_retained_scan *scan, const kbn_message *value);
void kbn_retained_scan_take_result(kbn_retained_scan *scan, kbn_scan_result result);
void kbn_retained_scan_take_marker(kbn_retained_scan *scan, uint64_t marker);
/* The interest has new topics, whose values the router has never seen. */
void kbn_retained_scan_request(kbn_retained_scan *scan);

/* A change may have gone unseen. This has a scan follow, the later the more values there are. */
void kbn_retained_scan_recheck(kbn_retained_scan *scan);
/* Takes the adapter's event `retained_unsure`. The message's topic is soon asked for by name. */
void kbn_retained_scan_suspect(kbn_retained_scan *scan, const kbn_message *message, bool is_live);

/* Begins a scan, or sets the marker, if that is due. With `at_once` the marker does not wait for further
 * changes. */
void kbn_retained_scan_step(kbn_retained_scan *scan, bool at_once);
/* Whether the comparison after the last connect is over. Until then, a dirty value may be older than the
 * broker's. */
bool kbn_retained_scan_is_settled(const kbn_retained_scan *scan);
/* Returns whether the broker has values that no marker vouches for yet. A router that stopped now could not
 * tell at its next start whether the broker has kept them, and would publish them again. */
bool kbn_retained_scan_owes_marker(const kbn_retained_scan *scan);
/* Whether the store has all that clients have changed while the router was away, or was not subscribed to it.
 * Until then, no value may be sent to another site as it stands. */
bool kbn_retained_scan_is_verified(const kbn_retained_scan *scan);

void kbn_retained_scan_save(const kbn_retained_scan *scan);
void kbn_retained_scan_load(kbn_retained_scan *scan, kbn_cursor record);
