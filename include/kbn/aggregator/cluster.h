/* cluster.h: an aggregator among others: the peers that share its settings, the parents that get its
 * reports, and the stream that brings them. Without those settings, none of this runs. */
#pragma once

#include "kbn/aggregator/aggregator.h"

enum { KBN_MIN_PEER_KEY = 16, KBN_MAX_SHARING_BYTES = 8 << 20 };

typedef enum { KBN_PEER, KBN_PARENT, KBN_STREAM, KBN_CONTACT_KIND_COUNT } kbn_contact_kind;
extern const char *const kbn_contact_kind_names[KBN_CONTACT_KIND_COUNT];

typedef enum {
    KBN_CONTACT_UNKNOWN, /* The first attempt has not ended yet. */
    KBN_CONTACT_UP,
    KBN_CONTACT_DEGRADED, /* It works, but something needs repair. */
    KBN_CONTACT_BEHIND,
    KBN_CONTACT_UNREACHABLE, /* This includes one that refuses us. */
    KBN_CONTACT_STATE_COUNT
} kbn_contact_state;
extern const char *const kbn_contact_state_names[KBN_CONTACT_STATE_COUNT];

/* A contact is the health of the connection to one peer, parent or stream. */
typedef struct {
    kbn_contact_kind kind;
    char *name; /* This is a URL, or the subject that is read. */
    kbn_contact_state state;
    int64_t since_wall_ms;
    char *problem;    /* This is NULL while the state is up or unknown. */
    uint64_t backlog; /* This counts changes for a peer, reports for a parent, or messages in a stream. */
    uint64_t lost;    /* This counts those that were given up since the start. */
} kbn_contact;
typedef KBN_ARRAY(kbn_contact *) kbn_contacts;

KBN_NONNULL const kbn_contacts *kbn_aggregator_contacts(const kbn_aggregator *aggregator);

/* These are the contents of the files that the local file names. Each may be NULL. */
typedef struct {
    char *peer_key, *parent_token;
} kbn_cluster_secrets;

/* Reads the secrets, and adds to `problems` whatever would keep the aggregator from its peers, parents or
 * stream. */
kbn_cluster_secrets kbn_cluster_secrets_read(const kbn_mesh *mesh, kbn_problems *problems);
void kbn_cluster_secrets_free(kbn_cluster_secrets *secrets);

/* Connects to the peers, parents and stream of the engine's mesh. Call it after opening and after each
 * reload. Connections that have not changed go on. */
bool kbn_aggregator_join(kbn_aggregator *aggregator, const kbn_cluster_secrets *secrets, kbn_error *err);

/* Returns whether `secret` is the key that the peers share. */
bool kbn_aggregator_is_peer_key(const kbn_aggregator *aggregator, const char *secret);
/* Merges a peer's changes, and appends ours to `answer`. Send that after kbn_aggregator_when_stored(). */
bool kbn_aggregator_answer_peer(kbn_aggregator *aggregator, const kbn_buffer *question, kbn_buffer *answer,
                                kbn_error *err);
/* Is like kbn_aggregator_when_stored(), but also waits until each reachable peer has the settings on its
 * disk. */
void kbn_aggregator_when_shared(kbn_aggregator *aggregator, kbn_done *done, void *context);
