/* Reads and checks the files that hold the peers' key and the parents' token. */
#include <string.h>

#include "kbn/aggregator/cluster.h"
#include "kbn/base/file.h"
#include "kbn/net/jetstream.h"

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
