#include "shell/cluster.h"

#include <string.h>

#include "cluster/peers.h"
#include "engine/schedule.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/net/jetstream.h"
#include "shell/stream_reader.h"

enum { MAX_PEER_WAIT_MS = 2000 };

typedef struct {
    kbn_done *done;
    void *context;
    uint64_t revision; /* The peers must have our settings up to this one. */
    int64_t deadline_ms;
} peer_waiter;

struct kbn_cluster {
    uv_loop_t *loop;
    kbn_engine *engine;
    kbn_committer *committer;
    kbn_wakeup *wakeup;
    kbn_contacts contacts;
    kbn_peer_group *peers; /* This and `uplink` are NULL until a mesh has asked for them. */
    kbn_uplink *uplink;
    KBN_ARRAY(kbn_stream_reader *) readers;
    KBN_ARRAY(peer_waiter) waiters;
};

kbn_cluster *kbn_cluster_open(uv_loop_t *loop, kbn_engine *engine, kbn_committer *committer,
                              kbn_wakeup *wakeup) {
    kbn_cluster *cluster = kbn_alloc(1, sizeof *cluster);
    *cluster = (kbn_cluster){.loop = loop, .engine = engine, .committer = committer, .wakeup = wakeup};
    return cluster;
}

static void warn_of_missing_settings(const kbn_mesh *mesh, const kbn_cluster_secrets *secrets) {
    const kbn_strings *domains = &mesh->aggregator.domains;
    size_t aggregators = kbn_mesh_aggregators_of(mesh, domains->count ? domains->items[0] : NULL)->count;
    if (aggregators > 1 && !secrets->peer_key)
        kbn_log_warning("url names %zu aggregators, but without a peer_key_file they share no accounts, "
                        "silences, drains, pins or rules",
                        aggregators);
    if (!aggregators && secrets->peer_key)
        kbn_log_warning("peer_key_file has no effect: [aggregator] has no url that names a peer");
}

static void join_peers(kbn_cluster *cluster, const char *key) {

    if (key && !cluster->peers)
        cluster->peers = kbn_peer_group_open(cluster->loop, cluster->engine, &cluster->contacts);
    if (cluster->peers)
        kbn_peer_group_configure(cluster->peers, key);
}

static bool join_parents(kbn_cluster *cluster, const char *token, const char *store_path, kbn_error *err) {

    if (token && !cluster->uplink) {
        KBN_AUTO_FREE char *folder = kbn_path_beside(store_path, "parent-spool");
        cluster->uplink = kbn_uplink_open(cluster->loop, folder, &cluster->contacts);
    }
    return !cluster->uplink ||
           kbn_uplink_configure(cluster->uplink, &cluster->engine->mesh->aggregator, token, err);
}

/* A parent reads all domains from the stream by itself, and so needs none of their aggregators. */
static kbn_strings filters_of(const kbn_mesh *mesh) {
    const kbn_strings *domains = &mesh->aggregator.domains;
    kbn_strings filters = {0};
    for (size_t i = 0; mesh->jetstream.urls.count && i < KBN_MAX(domains->count, 1); i++) {
        KBN_AUTO_FREE char *filter =
            kbn_jetstream_filter(&mesh->jetstream, domains->count ? domains->items[i] : NULL);
        if (!kbn_strings_has(&filters, filter))
            kbn_strings_add(&filters, filter);
    }
    return filters;
}

static bool has_reader(const kbn_cluster *cluster, const char *filter) {
    KBN_EACH (reader, cluster->readers)
        if (strcmp(kbn_stream_reader_filter(*reader), filter) == 0)
            return true;
    return false;
}

static void join_stream(kbn_cluster *cluster) {

    KBN_AUTO(kbn_strings_free) kbn_strings filters = filters_of(cluster->engine->mesh);
    for (size_t i = cluster->readers.count; i--;) {
        kbn_stream_reader *reader = cluster->readers.items[i];
        if (!kbn_strings_has(&filters, kbn_stream_reader_filter(reader)) ||
            !kbn_stream_reader_follows_mesh(reader)) {
            kbn_stream_reader_close(reader);
            KBN_REMOVE(cluster->readers, i);
        }
    }
    KBN_EACH (filter, filters)
        if (!has_reader(cluster, *filter))
            KBN_APPEND(cluster->readers,
                       kbn_stream_reader_open(cluster->loop, cluster->engine, cluster->committer,
                                              &cluster->contacts, *filter));
    cluster->engine->schedule->report_grace_ms = filters.count ? KBN_STREAM_GRACE_MS : 0;
}

bool kbn_cluster_configure(kbn_cluster *cluster, const kbn_cluster_secrets *secrets, const char *store_path,
                           kbn_error *err) {
    warn_of_missing_settings(cluster->engine->mesh, secrets);
    join_peers(cluster, secrets->peer_key);
    join_stream(cluster);
    return join_parents(cluster, secrets->parent_token, store_path, err);
}

/* A waiter whom the peers no longer hold up goes on to wait for our own store. */
static void release_waiters(kbn_cluster *cluster, int64_t now_ms) {
    size_t kept = 0;
    KBN_EACH (waiter, cluster->waiters) {
        if (now_ms < waiter->deadline_ms && !kbn_peer_group_has_shared(cluster->peers, waiter->revision))
            cluster->waiters.items[kept++] = *waiter;
        else
            kbn_committer_when_stored(cluster->committer, waiter->done, waiter->context);
    }
    cluster->waiters.count = kept;
}

int64_t kbn_cluster_poll(kbn_cluster *cluster, kbn_instant now) {
    release_waiters(cluster, now.steady_ms);
    int64_t waiter_ms = cluster->waiters.count ? cluster->waiters.items[0].deadline_ms : KBN_NEVER;
    int64_t peers_ms = cluster->peers ? kbn_peer_group_poll(cluster->peers, now) : KBN_NEVER;
    int64_t uplink_ms = cluster->uplink ? kbn_uplink_poll(cluster->uplink, now) : KBN_NEVER;
    int64_t next_ms = KBN_MIN(KBN_MIN(waiter_ms, peers_ms), uplink_ms);
    KBN_EACH (reader, cluster->readers) {
        int64_t due_ms = kbn_stream_reader_poll(*reader, now);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return next_ms;
}

void kbn_cluster_stop(kbn_cluster *cluster) {
    release_waiters(cluster, KBN_NEVER);
    kbn_peer_group_close(cluster->peers);
    cluster->peers = NULL;
    kbn_uplink_close(cluster->uplink);
    cluster->uplink = NULL;
    while (cluster->readers.count)
        kbn_stream_reader_close(cluster->readers.items[--cluster->readers.count]);
}

void kbn_cluster_free(kbn_cluster *cluster) {
    free(cluster->readers.items);
    free(cluster->waiters.items);
    free(cluster->contacts.items);
    free(cluster);
}

kbn_uplink *kbn_cluster_uplink(const kbn_cluster *cluster) {
    return cluster->uplink;
}

bool kbn_cluster_may_notify(const kbn_cluster *cluster) {
    return !cluster->peers || kbn_peer_group_sharer(cluster->peers)->notifies;
}

kbn_turn kbn_cluster_turn(const kbn_cluster *cluster) {
    return cluster->peers ? kbn_peer_group_turn(cluster->peers) : (kbn_turn){0};
}

const kbn_contacts *kbn_cluster_contacts(const kbn_cluster *cluster) {
    return &cluster->contacts;
}

bool kbn_cluster_is_peer_key(const kbn_cluster *cluster, const char *secret) {
    return cluster->peers && kbn_peer_group_has_key(cluster->peers, secret);
}

bool kbn_cluster_answer_peer(kbn_cluster *cluster, const kbn_buffer *question, kbn_buffer *answer,
                             kbn_error *err) {
    if (!cluster->peers)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "this aggregator has no peers");
    return kbn_sharing_answer(kbn_peer_group_sharer(cluster->peers), question, kbn_now(), answer, err);
}

void kbn_cluster_when_shared(kbn_cluster *cluster, kbn_done *done, void *context) {
    if (!cluster->peers) {
        kbn_committer_when_stored(cluster->committer, done, context);
        return;
    }
    KBN_APPEND(cluster->waiters, (peer_waiter){.done = done,
                                               .context = context,
                                               .revision = cluster->engine->settings.shared_revision,
                                               .deadline_ms = kbn_steady_ms() + MAX_PEER_WAIT_MS});
    kbn_wakeup_request(cluster->wakeup);
}
