/* Ties peers, parents and the stream to the aggregator. Each part is made only when the mesh asks for it. */
#include <string.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/net/jetstream.h"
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
    kbn_error err;
    if (!kbn_jetstream_check(&mesh->jetstream, &err))
        kbn_problems_add(problems, "[jetstream]", 0, "%s", err.text);
    if (settings->domains.count && settings->urls.count && !settings->parent_token_file &&
        !mesh->jetstream.urls.count)
        kbn_problems_add(
            problems, "[aggregator]", 0,
            "a domain's reports cannot reach the parent %s; make a token of the role broker there, "
            "and name its file as parent_token_file",
            settings->urls.items[0].text);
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

static void join_peers(kbn_aggregator *aggregator, const char *key) {
    kbn_cluster *cluster = &aggregator->cluster;
    if (key && !cluster->pair)
        cluster->pair = kbn_pair_open(aggregator->alarm.loop, aggregator, &cluster->contacts);
    if (cluster->pair)
        kbn_pair_configure(cluster->pair, key);
}

static bool join_parents(kbn_aggregator *aggregator, const char *token, kbn_error *err) {
    kbn_cluster *cluster = &aggregator->cluster;
    if (token && !cluster->uplink) {
        KBN_AUTO_FREE char *folder = kbn_path_beside(kbn_aggregator_store_path(aggregator), "parent-spool");
        cluster->uplink = kbn_uplink_open(aggregator->alarm.loop, folder, &cluster->contacts);
    }
    return !cluster->uplink ||
           kbn_uplink_configure(cluster->uplink, &aggregator->engine->mesh->aggregator, token, err);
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

static bool is_read(const kbn_cluster *cluster, const char *filter) {
    KBN_EACH (intake, cluster->intakes)
        if (strcmp(kbn_intake_filter(*intake), filter) == 0)
            return true;
    return false;
}

static void join_stream(kbn_aggregator *aggregator) {
    kbn_cluster *cluster = &aggregator->cluster;
    KBN_AUTO(kbn_strings_free) kbn_strings filters = filters_of(aggregator->engine->mesh);
    for (size_t i = cluster->intakes.count; i--;) {
        kbn_intake *intake = cluster->intakes.items[i];
        if (!kbn_strings_has(&filters, kbn_intake_filter(intake)) || !kbn_intake_follows_mesh(intake)) {
            kbn_intake_close(intake);
            KBN_REMOVE(cluster->intakes, i);
        }
    }
    KBN_EACH (filter, filters)
        if (!is_read(cluster, *filter))
            KBN_APPEND(cluster->intakes, kbn_intake_open(aggregator, *filter));
    aggregator->engine->work->way_grace_ms = filters.count ? KBN_INTAKE_GRACE_MS : 0;
}

bool kbn_aggregator_join(kbn_aggregator *aggregator, const kbn_cluster_secrets *secrets, kbn_error *err) {
    warn_of_gaps(aggregator->engine->mesh, secrets);
    join_peers(aggregator, secrets->peer_key);
    join_stream(aggregator);
    return join_parents(aggregator, secrets->parent_token, err);
}

int64_t kbn_cluster_look(kbn_aggregator *aggregator, kbn_instant now) {
    const kbn_cluster *cluster = &aggregator->cluster;
    int64_t pair_ms = cluster->pair ? kbn_pair_look(cluster->pair, now) : KBN_NEVER;
    int64_t uplink_ms = cluster->uplink ? kbn_uplink_look(cluster->uplink, now) : KBN_NEVER;
    int64_t next_ms = KBN_MIN(pair_ms, uplink_ms);
    KBN_EACH (intake, cluster->intakes) {
        int64_t due_ms = kbn_intake_look(*intake, now);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return next_ms;
}

bool kbn_cluster_may_notify(const kbn_cluster *cluster) {
    return !cluster->pair || kbn_pair_sharer(cluster->pair)->notifies;
}

void kbn_cluster_stop(kbn_cluster *cluster) {
    kbn_pair_close(cluster->pair);
    kbn_uplink_close(cluster->uplink);
    KBN_EACH (intake, cluster->intakes)
        kbn_intake_close(*intake);
    free(cluster->intakes.items);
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
