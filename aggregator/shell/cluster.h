/* cluster.h: owns the connections to peers, to parents and to the stream. Each of them exists only while the
 * mesh file asks for it. */
#pragma once

#include "cluster/uplink.h"
#include "kbn/aggregator/cluster.h"
#include "notify/calls.h"
#include "shell/committer.h"

typedef struct kbn_cluster kbn_cluster;

/* Borrows all its arguments. It connects to nothing until it is configured. */
KBN_NONNULL kbn_cluster *kbn_cluster_open(uv_loop_t *loop, kbn_engine *engine, kbn_committer *committer,
                                          kbn_wakeup *wakeup);
/* Follows the engine's mesh. The parents' spools lie beside the file `store_path`. */
bool kbn_cluster_configure(kbn_cluster *cluster, const kbn_cluster_secrets *secrets, const char *store_path,
                           kbn_error *err);
/* Sends and reads what is due, and returns the time of the next poll. */
int64_t kbn_cluster_poll(kbn_cluster *cluster, kbn_instant now);
/* Closes every connection. Those who waited for peers then wait only for the store. */
void kbn_cluster_stop(kbn_cluster *cluster);
void kbn_cluster_free(kbn_cluster *cluster);

/* Returns the uplink to the parents, or NULL if there is none. */
kbn_uplink *kbn_cluster_uplink(const kbn_cluster *cluster);
/* Returns false just after a start, while a peer knows better which alerts to send. */
bool kbn_cluster_may_notify(const kbn_cluster *cluster);
kbn_turn kbn_cluster_turn(const kbn_cluster *cluster);

/* These four are described in kbn/aggregator/cluster.h, as functions of the aggregator. */
KBN_NONNULL const kbn_contacts *kbn_cluster_contacts(const kbn_cluster *cluster);
bool kbn_cluster_is_peer_key(const kbn_cluster *cluster, const char *secret);
bool kbn_cluster_answer_peer(kbn_cluster *cluster, const kbn_buffer *question, kbn_buffer *answer,
                             kbn_error *err);
void kbn_cluster_when_shared(kbn_cluster *cluster, kbn_done *done, void *context);
