/* cluster.h: an aggregator among others: the peers that share its settings, the parents that get its
 * reports, and the stream that brings them. Without those settings, none of this runs. */
#pragma once

#include "kbn/aggregator/aggregator.h"

enum { KBN_MIN_PEER_KEY = 16, KBN_MAX_SHARING_BYTES = 8 << 20 };

typedef enum { KBN_PEER, KBN_PARENT, KBN_STREAM, KBN_CONTACT_KIND_COUNT } kbn_contact_kind;
extern const char *const kbn_contact_kind_names[KBN_CONTACT_KIND_COUNT];

typedef enum {
    KBN_CONTACT_UNKNOWN, /* until the first try has ended */
    KBN_CONTACT_UP,
    KBN_CONTACT_DEGRADED, /* it works, but something needs mending */
    KBN_CONTACT_BEHIND,
    KBN_CONTACT_UNREACHABLE, /* or it refuses us */
    KBN_CONTACT_STATE_COUNT
} kbn_contact_state;
extern const char *const kbn_contact_state_names[KBN_CONTACT_STATE_COUNT];

typedef struct {
    kbn_contact_kind kind;
    char *name; /* a URL, or the subject that is read */
    kbn_contact_state state;
    int64_t since_wall_ms;
    char *problem;    /* NULL while it is up or unknown */
    uint64_t backlog; /* changes for a peer, reports for a parent, or messages in a stream */
    uint64_t lost;    /* the same, given up since the start */
} kbn_contact;
typedef KBN_ARRAY(kbn_contact *) kbn_contacts;

KBN_NONNULL const kbn_contacts *kbn_aggregator_contacts(const kbn_aggregator *aggregator);

/* What the files hold that the local file names. Each may be NULL. */
typedef struct {
    char *peer_key, *parent_token;
} kbn_cluster_secrets;

/* Also adds to `problems` what would keep the aggregator from its peers, parents or stream. */
kbn_cluster_secrets kbn_cluster_secrets_read(const kbn_mesh *mesh, kbn_problems *problems);
void kbn_cluster_secrets_free(kbn_cluster_secrets *secrets);

/* Follows the engine's mesh: call it after opening, and after each reload. What has not changed goes on. */
bool kbn_aggregator_join(kbn_aggregator *aggregator, const kbn_cluster_secrets *secrets, kbn_error *err);

bool kbn_aggregator_is_peer_key(const kbn_aggregator *aggregator, const char *secret);
/* Takes a peer's changes, and answers with ours. Send that after kbn_aggregator_when_stored(). */
bool kbn_aggregator_answer_peer(kbn_aggregator *aggregator, const kbn_buffer *question, kbn_buffer *answer,
                                kbn_error *err);
/* Like kbn_aggregator_when_stored(), but each peer that can be reached has the settings on its disk too. */
void kbn_aggregator_when_shared(kbn_aggregator *aggregator, kbn_done *done, void *context);
