/* The tokens of "kbnctl init". Each goes into a file beside the mesh file, and into its host's keys folder.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "init.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/aggregator.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/host_files.h"
#include "keys.h"
#include "output.h"

void kbnctl_tokens_free(kbnctl_token_plans *all) {
    KBN_EACH (token, *all) {
        free(token->name);
        free(token->path);
    }
    free(all->items);
}

static char *token_path(const kbnctl_hosts *hosts, const char *name, const char *suffix) {
    KBN_AUTO_FREE char *file = kbn_token_file_name(name, suffix);
    return kbn_path_beside(hosts->mesh_path, file);
}

static kbnctl_token_plan plan_for_site(const kbnctl_hosts *hosts, const char *site, bool in_domain) {
    return (kbnctl_token_plan){.name = kbn_strdup(site),
                               .path =
                                   token_path(hosts, site, in_domain ? ".monitor.token" : KBN_TOKEN_SUFFIX),
                               .broker = site,
                               .host = kbnctl_site_host(hosts, site),
                               .copy = in_domain ? KBNCTL_MONITOR_TOKEN : KBNCTL_TOKEN};
}

/* An aggregator of several domains uses the token of the first. */
static kbnctl_token_plan plan_for_domain(const kbnctl_hosts *hosts, const char *domain) {
    const kbnctl_host *host = kbnctl_aggregator_host(hosts, domain);
    return (kbnctl_token_plan){.name = kbn_format("domain:%s", domain),
                               .path = token_path(hosts, domain, ".parent.token"),
                               .host = strcmp(host->domains.items[0], domain) == 0 ? host : NULL,
                               .copy = KBNCTL_PARENT_TOKEN};
}

/* A domain's aggregator hears only from monitors. Routers, and the domains themselves, talk to the parent. */
kbnctl_token_plans kbnctl_tokens_plan(const kbnctl_hosts *hosts, const kbn_strings *domains) {
    bool in_domain = domains->count;
    kbnctl_token_plans all = {0};
    KBN_EACH (broker, hosts->mesh->brokers)
        if (!in_domain || (broker->domain && kbn_strings_has(domains, broker->domain)))
            KBN_APPEND(all, plan_for_site(hosts, broker->name, in_domain));
    for (size_t i = 0; !in_domain && i < hosts->mesh->domains.count; i++)
        KBN_APPEND(all, plan_for_domain(hosts, hosts->mesh->domains.items[i].name));
    return all;
}

/* Returns the path of a file that a new token would replace, or NULL. The caller frees it. */
static char *file_in_the_way(const kbnctl_token_plan *token) {
    if (access(token->path, F_OK) == 0)
        return kbn_strdup(token->path);
    KBN_AUTO_FREE char *copy = token->host ? kbnctl_host_file(token->host, token->copy) : NULL;
    return copy && access(copy, F_OK) == 0 ? kbn_strdup(copy) : NULL;
}

/* `known_role` is the role of the token that the aggregator has under this name, or NULL if it has none. */
static bool is_to_write(kbnctl_token_plan *token, const char *known_role) {
    if (kbn_text_equal(known_role, kbn_role_names[KBN_BROKER_ROLE])) {
        printf("%s: a token of that name exists already\n", token->name);
        token->was_known = true;
        return false;
    }
    KBN_AUTO_FREE char *obstacle = file_in_the_way(token);
    if (known_role)
        fprintf(stderr, "%s: a token of the role %s has that name; make this one with kbnctl token create\n",
                token->name, known_role);
    else if (obstacle)
        fprintf(stderr, "%s: %s is in the way, and is no token of this aggregator\n", token->name, obstacle);
    else
        return true;
    token->is_blocked = true;
    return false;
}

static bool ask_for_token(const kbn_api *api, const kbnctl_token_plan *wanted, kbn_error *err) {
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "name", wanted->name);
    kbn_form_add(&form, "role", kbn_role_names[KBN_BROKER_ROLE]);
    kbn_form_add(&form, "brokers", wanted->broker);
    /* A secret is shown once, so its file must be known to be writable first. */
    if (!kbn_file_replace(wanted->path, "", 0, 0600, err))
        return false;
    KBN_AUTO_DOCUMENT *token =
        kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/tokens", .form = form.data}, err);
    const char *secret = token ? kbn_element_get(token, "secret") : NULL;
    if (!secret) {
        unlink(wanted->path);
        return token && kbn_fail(err, "the answer holds no token; check the URL");
    }
    KBN_AUTO_FREE char *line = kbn_format("%s\n", secret);
    return kbn_file_replace(wanted->path, line, strlen(line), 0600, err);
}

bool kbnctl_tokens_ask(const kbn_api *api, kbnctl_token_plans *all, kbn_error *err) {
    KBN_AUTO_DOCUMENT *tokens = kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/tokens"}, err);
    if (!tokens)
        return false;
    KBN_EACH (wanted, *all) {
        const char *role = NULL;
        KBNCTL_EACH_CHILD (token, tokens)
            if (kbn_text_equal(kbn_element_get(token, "name"), wanted->name))
                role = kbn_element_get(token, "role");
        if (!is_to_write(wanted, role))
            continue;
        if (!ask_for_token(api, wanted, err))
            return false;
        printf("%s: wrote %s\n", wanted->name, wanted->path);
    }
    return true;
}

static bool issue_tokens(kbn_engine *engine, kbnctl_token_plans *all, kbn_error *err) {
    KBN_EACH (wanted, *all) {
        KBN_AUTO_ACCOUNT *known = kbn_account_find(&engine->settings, KBN_TOKEN, wanted->name);
        if (!is_to_write(wanted, known ? kbn_role_names[known->grant.role] : NULL))
            continue;
        KBN_AUTO_ACCOUNT *account = kbn_account_new(KBN_TOKEN, wanted->name, KBN_BROKER_ROLE);
        if (wanted->broker)
            kbn_strings_add(&account->grant.brokers, wanted->broker);
        if (!kbn_token_issue(engine, account, wanted->path, kbn_now(), err))
            return false;
        printf("%s: wrote %s\n", wanted->name, wanted->path);
    }
    return true;
}

static void note_failure(void *context, const kbn_error *err) {
    if (err)
        *(kbn_error *)context = *err;
}

bool kbnctl_tokens_store(const char *folder, kbn_mesh *mesh, kbn_rules rules, kbnctl_token_plans *all,
                         kbn_error *err) {
    /* Closing a store applies retention. The aggregator's real settings may keep more, so nothing may expire.
     */
    mesh->aggregator.keep_samples_ms = mesh->aggregator.keep_summaries_ms = KBN_LONGEST_KEEP_MS;
    mesh->aggregator.max_disk_bytes = KBN_MOST_DISK_BYTES;
    uv_loop_t loop;
    uv_loop_init(&loop);
    kbn_aggregator *aggregator = kbn_aggregator_open(&loop, folder, mesh, rules, err);
    kbn_engine *engine = aggregator ? kbn_aggregator_engine(aggregator) : NULL;
    bool issued = engine && kbn_secrets_init(err) &&
                  kbn_token_provide_first(engine, folder, false, kbn_now(), err) &&
                  issue_tokens(engine, all, err);
    kbn_error unstored = {0};
    if (aggregator) {
        kbn_aggregator_when_stored(aggregator, note_failure, &unstored);
        kbn_aggregator_stop(aggregator);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    if (aggregator)
        kbn_aggregator_free(aggregator);
    else
        fputs("If the aggregator runs, give its --token-file, and it is asked for the tokens.\n", stderr);
    bool handed_over = !aggregator || kbn_folder_hand_over(folder, issued ? err : NULL);
    return issued && handed_over && (!*unstored.text || kbn_fail(err, "%s", unstored.text));
}

bool kbnctl_tokens_hand_out(const kbnctl_token_plans *all, kbn_error *err) {
    KBN_EACH (token, *all) {
        if (token->is_blocked || !token->host)
            continue;
        KBN_AUTO_FREE char *copy = kbnctl_host_file(token->host, token->copy);
        if (access(token->path, F_OK) == 0) {
            if (!kbnctl_keys_add_copy(token->host, token->copy, token->path, err))
                return false;
        } else if (access(copy, F_OK) != 0) {
            fprintf(stderr,
                    "%s: its token is not here; put it into %s, or run \"kbnctl token delete\" and then this "
                    "again\n",
                    token->name, copy);
        }
    }
    return true;
}
