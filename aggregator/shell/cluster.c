/* Ties peers, parents and the stream to the aggregator. Each part is made only when the mesh asks for it. */
#include <string.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "shell/shell.h"

static char *read_secret(const char *path, kbn_problems *problems) {
    kbn_error err;
    char *secret = path ? kbn_file_read_secret(path, &err) : NULL;
    if (path && !secret)
        kbn_problems_add(problems, path, 0, "%s", err.text);
    return secret;
}

kbn_cluster_secrets kbn_cluster_secrets_read(const kbn_mesh *mesh, kbn_problems *problems) {
    const kbn_aggregator_settings *settings = &mesh->aggregator;
    kbn_cluster_secrets secrets = {.peer_key = read_secret(settings->peer_key_file, problems)};
    secrets.parent_token = read_secret(settings->parent_token_file, problems);
    if (secrets.peer_key && strlen(secrets.peer_key) < KBN_MIN_PEER_KEY)
        kbn_problems_add(problems, settings->peer_key_file, 0,
                         "a peer key needs at least %d characters; make one with: openssl rand -hex 24",
                         KBN_MIN_PEER_KEY);
    return secrets;
}

void kbn_cluster_secrets_free(kbn_cluster_secrets *secrets) {
    free(secrets->peer_key);
    free(secrets->parent_token);
}

static void warn_of_gaps(const kbn_mesh *mesh, const kbn_cluster_secrets *secrets) {
    const kbn_strings *domains = &mesh->aggregator.domains;
    size_t aggregators = kbn_mesh_aggregators_of(mesh, domains->count ? domains->items[0] : NULL)->count;
    if (aggregators > 1 && !secrets->peer_key)
        kbn_log_warning("url names %zu aggregators, but without a peer_key_file they share no accounts, "
                        "silences, drains, pins or rules",
                        aggregators);
    if (!aggregators && secrets->peer_key)
        kbn_log_warning("peer_key_file has no effect: [aggregator] has no url that names a peer");
}

bool kbn_aggregator_join(kbn_aggregator *aggregator, const kbn_cluster_secrets *secrets, kbn_error *err) {
    (void)err;
    kbn_cluster *cluster = &aggregator->cluster;
    warn_of_gaps(aggregator->engine->mesh, secrets);
    if (secrets->peer_key && !cluster->pair)
        cluster->pair = kbn_pair_open(aggregator->alarm.loop, aggregator, &cluster->contacts);
    if (cluster->pair)
        kbn_pair_configure(cluster->pair, secrets->peer_key);
    return true;
}

int64_t kbn_cluster_look(kbn_aggregator *aggregator, kbn_instant now) {
    const kbn_cluster *cluster = &aggregator->cluster;
    return cluster->pair ? kbn_pair_look(cluster->pair, now) : KBN_NEVER;
}

bool kbn_cluster_may_notify(const kbn_cluster *cluster) {
    return !cluster->pair || kbn_pair_sharer(cluster->pair)->notifies;
}

void kbn_cluster_stop(kbn_cluster *cluster) {
    kbn_pair_close(cluster->pair);
    free(cluster->contacts.items);
    *cluster = (kbn_cluster){0};
}

const kbn_contacts *kbn_aggregator_contacts(const kbn_aggregator *aggregator) {
    return &aggregator->cluster.contacts;
}

bool kbn_aggregator_is_peer_key(const kbn_aggregator *aggregator, const char *secret) {
    return aggregator->cluster.pair && kbn_pair_has_key(aggregator->cluster.pair, secret);
}

bool kbn_aggregator_answer_peer(kbn_aggregator *aggregator, const kbn_buffer *question, kbn_buffer *answer,
                                kbn_error *err) {
    if (!aggregator->cluster.pair)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "this aggregator has no peers");
    return kbn_sharing_answer(kbn_pair_sharer(aggregator->cluster.pair), question, kbn_now(), answer, err);
}

void kbn_aggregator_when_shared(kbn_aggregator *aggregator, kbn_done *done, void *context) {
    if (!aggregator->cluster.pair) {
        kbn_aggregator_when_stored(aggregator, done, context);
        return;
    }
    kbn_pair_when_shared(aggregator->cluster.pair, done, context);
    kbn_aggregator_wake(aggregator);
}
