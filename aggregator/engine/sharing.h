/* sharing.h: the protocol by which two aggregators come to hold the same settings. It has no clock or I/O.
 *
 * One sends a request with its own changes, and the other replies with its. Of two versions of a setting the
 * later wins, so neither the order of exchanges nor a repeat matters. Only the requester remembers how far
 * both have got, and it starts over when either has restarted. */
#pragma once

#include "kbn/aggregator/engine.h"

/* This is one aggregator's side of all its exchanges. */
typedef struct {
    kbn_engine *engine;
    kbn_uuid_text run; /* This is new with each start, as the settings' revisions are. */
    bool notifies;     /* This aggregator sends alerts to the receivers. */
} kbn_sharer;

/* This is what a requester knows of one peer. A zeroed value means nothing. */
typedef struct {
    kbn_uuid_text run;
    uint64_t has_ours;    /* The peer has our settings on disk up to this revision of ours. */
    uint64_t have_theirs; /* We have the peer's settings up to this revision of theirs. */
    uint64_t offered;     /* `has_ours` becomes this when the answer arrives. */
    bool has_more, notifies;
} kbn_peer_progress;

/* Appends a request that offers our changes and asks for the peer's. */
void kbn_sharing_ask(const kbn_sharer *self, kbn_peer_progress *peer, kbn_buffer *question);
/* Merges a request's changes and appends the answer. Send that only once the engine's changes are on disk. */
bool kbn_sharing_answer(const kbn_sharer *self, const kbn_buffer *question, kbn_instant now,
                        kbn_buffer *answer, kbn_error *err);
/* Merges the answer's changes, and notes how far both sides have got. */
bool kbn_sharing_merge_answer(const kbn_sharer *self, kbn_peer_progress *peer, const kbn_buffer *answer,
                              kbn_instant now, kbn_error *err);

/* Returns whether either side has changes that the other lacks. */
bool kbn_sharing_has_changes(const kbn_sharer *self, const kbn_peer_progress *peer);
/* Returns how many of our changes the peer is not known to have. */
size_t kbn_sharing_backlog(const kbn_sharer *self, const kbn_peer_progress *peer);
