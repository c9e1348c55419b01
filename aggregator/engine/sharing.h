/* sharing.h: how two aggregators come to hold the same settings. No clock or I/O.
 *
 * One asks with its own changes, and the other answers with its. Of two versions of a setting the later
 * wins, so the order of exchanges does not matter, and nor does a repeat. Only the asker remembers how far
 * both have got, and it starts over when either has restarted. */
#pragma once

#include "kbn/aggregator/engine.h"

bool kbn_setting_is_shared(const kbn_setting *setting);

/* One aggregator's side of all its exchanges. */
typedef struct {
    kbn_engine *engine;
    kbn_uuid_text run; /* new with each start, as the settings' revisions are */
    bool notifies;     /* it tells receivers of alerts */
} kbn_sharer;

/* What an asker knows of one peer. Zeroed means nothing. */
typedef struct {
    kbn_uuid_text run;
    uint64_t has_ours;    /* the revision of ours up to which it has all on disk */
    uint64_t have_theirs; /* the revision of its settings up to which we have all */
    uint64_t offered;     /* what `has_ours` becomes with the next answer */
    bool has_more, notifies;
} kbn_peer_progress;

void kbn_sharing_ask(const kbn_sharer *self, kbn_peer_progress *peer, kbn_buffer *question);
/* Send the answer only once the engine's changes are on disk. */
bool kbn_sharing_answer(const kbn_sharer *self, const kbn_buffer *question, kbn_instant now,
                        kbn_buffer *answer, kbn_error *err);
bool kbn_sharing_take_answer(const kbn_sharer *self, kbn_peer_progress *peer, const kbn_buffer *answer,
                             kbn_instant now, kbn_error *err);

/* Whether either side has changes that the other lacks. */
bool kbn_sharing_has_news(const kbn_sharer *self, const kbn_peer_progress *peer);
/* How many of our changes the peer is not known to have. */
size_t kbn_sharing_backlog(const kbn_sharer *self, const kbn_peer_progress *peer);
