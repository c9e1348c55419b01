/* init.h: the parts of "kbnctl init". Each prints what it has written. */
#pragma once

#include "hosts.h"
#include "kbn/aggregator/rules.h"
#include "kbn/client/api.h"

/* Writes a mesh file with a link between every two of `sites`, each of which is NAME, NAME=HOST or
 * NAME=URL. `aggregators` must hold at least one URL, and only valid ones. */
bool kbnctl_write_mesh(const char *path, const kbn_strings *aggregators, const kbn_strings *sites,
                       kbn_error *err);

/* Writes the host's local file, or adds what it lacks. With `own_certificate`, the aggregators' certificates
 * come from another authority. */
bool kbnctl_write_local_file(const kbnctl_hosts *hosts, kbnctl_host *host, bool own_certificate,
                             kbn_error *err);

typedef struct {
    char *name, *path;
    const char *broker;      /* The token reports for this broker, or for any if NULL. */
    const kbnctl_host *host; /* It gets a copy in its keys folder, under the next field's name, or is NULL. */
    const char *copy;
    bool is_blocked, was_known;
} kbnctl_token_plan;
typedef KBN_ARRAY(kbnctl_token_plan) kbnctl_token_plans;

/* Lists the tokens of the parent, or of the aggregator that serves `domains` if there are any. The result
 * borrows from `hosts`. */
kbnctl_token_plans kbnctl_tokens_plan(const kbnctl_hosts *hosts, const kbn_strings *domains);
void kbnctl_tokens_free(kbnctl_token_plans *all);

/* Both make the tokens that the aggregator lacks. The first asks one that runs. The second writes into the
 * store of one that does not, and takes over the mesh and the rules. */
bool kbnctl_tokens_ask(const kbn_api *api, kbnctl_token_plans *all, kbn_error *err);
bool kbnctl_tokens_store(const char *folder, kbn_mesh *mesh, kbn_rules rules, kbnctl_token_plans *all,
                         kbn_error *err);
/* Puts a copy of each token into its host's keys folder. */
bool kbnctl_tokens_hand_out(const kbnctl_token_plans *all, kbn_error *err);
