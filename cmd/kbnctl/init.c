#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "init.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/aggregator.h"
#include "kbn/aggregator/archive.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "output.h"

typedef struct {
    char *name, *path;
    const char *broker; /* The token reports for this broker, or for any if NULL. */
} wanted_token;

typedef struct {
    KBN_ARRAY(wanted_token) tokens;
    size_t blocked;
} plan;

static void plan_free(plan *all) {
    KBN_EACH (token, all->tokens) {
        free(token->name);
        free(token->path);
    }
    free(all->tokens.items);
}

static char *token_path(const char *mesh_path, const char *name, const char *suffix) {
    KBN_AUTO_BUFFER file = {0};
    kbn_buffer_add_url(&file, name);
    kbn_buffer_add_text(&file, suffix);
    return kbn_path_beside(mesh_path, file.data);
}

/* A domain's aggregator hears only from monitors. Routers, and the domains themselves, talk to the parent. */
static plan plan_for(const kbn_mesh *mesh, const char *mesh_path) {
    bool in_domain = mesh->aggregator.domains.count;
    plan all = {0};
    KBN_EACH (broker, mesh->brokers) {
        char *path = token_path(mesh_path, broker->name, in_domain ? ".monitor.token" : ".token");
        KBN_APPEND(all.tokens,
                   (wanted_token){.name = kbn_strdup(broker->name), .path = path, .broker = broker->name});
    }
    for (size_t i = 0; !in_domain && i < mesh->domains.count; i++) {
        const char *name = mesh->domains.items[i].name;
        KBN_APPEND(all.tokens, (wanted_token){.name = kbn_format("domain:%s", name),
                                              .path = token_path(mesh_path, name, ".parent.token")});
    }
    return all;
}

/* `known_role` is the role of the token that the aggregator has under this name, or NULL if it has none. */
static bool is_to_write(plan *all, const wanted_token *token, const char *known_role) {
    if (kbn_text_equal(known_role, kbn_role_names[KBN_BROKER_ROLE])) {
        printf("%s: a token of that name exists already\n", token->name);
        return false;
    }
    if (known_role)
        fprintf(stderr, "%s: a token of the role %s has that name; make this one with kbnctl token create\n",
                token->name, known_role);
    else if (access(token->path, F_OK) == 0)
        fprintf(stderr, "%s: %s is in the way, and is no token of this aggregator\n", token->name,
                token->path);
    else
        return true;
    all->blocked++;
    return false;
}

static bool ask_for_token(const kbnctl *ctl, const wanted_token *wanted, kbn_error *err) {
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "name", wanted->name);
    kbn_form_add(&form, "role", kbn_role_names[KBN_BROKER_ROLE]);
    kbn_form_add(&form, "brokers", wanted->broker);
    /* A secret is shown once, so its file must be known to be writable first. */
    if (!kbn_file_replace(wanted->path, "", 0, 0600, err))
        return false;
    KBN_AUTO_DOCUMENT *token =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/tokens", .form = form.data}, err);
    const char *secret = token ? kbn_element_get(token, "secret") : NULL;
    if (!secret) {
        unlink(wanted->path);
        return token && kbn_fail(err, "the answer holds no token; check the URL");
    }
    KBN_AUTO_FREE char *line = kbn_format("%s\n", secret);
    return kbn_file_replace(wanted->path, line, strlen(line), 0600, err);
}

static bool ask_for_tokens(const kbnctl *ctl, plan *all, kbn_error *err) {
    KBN_AUTO_DOCUMENT *tokens =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/tokens"}, err);
    if (!tokens)
        return false;
    KBN_EACH (wanted, all->tokens) {
        const char *role = NULL;
        KBNCTL_EACH_CHILD (token, tokens)
            if (kbn_text_equal(kbn_element_get(token, "name"), wanted->name))
                role = kbn_element_get(token, "role");
        if (!is_to_write(all, wanted, role))
            continue;
        if (!ask_for_token(ctl, wanted, err))
            return false;
        printf("%s: wrote %s\n", wanted->name, wanted->path);
    }
    return true;
}

static bool issue_tokens(kbn_engine *engine, plan *all, kbn_error *err) {
    KBN_EACH (wanted, all->tokens) {
        KBN_AUTO_ACCOUNT *known = kbn_account_find(&engine->settings, KBN_TOKEN, wanted->name);
        if (!is_to_write(all, wanted, known ? kbn_role_names[known->grant.role] : NULL))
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

/* Writes the tokens into the store of a stopped aggregator. It takes ownership of the mesh and the rules. */
static bool store_tokens(const char *folder, kbn_mesh *mesh, kbn_rules rules, plan *all, kbn_error *err) {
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

static int write_tokens(const kbnctl *ctl, const char *path, const char *local, const char *folder,
                        bool is_new) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path, local, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_mesh_keep_own_domains(mesh);
    kbn_problems_print(&problems);
    if (is_new && problems.count)
        unlink(path);
    else if (is_new)
        printf("wrote %s\n", path);
    KBN_AUTO(plan_free) plan all = plan_for(mesh, path);
    kbn_error err;
    bool done;
    if (!problems.count && !ctl->api.token) {
        done = store_tokens(folder, mesh, rules, &all, &err);
    } else {
        done = problems.count || ask_for_tokens(ctl, &all, &err);
        kbn_rules_free(&rules);
        kbn_mesh_free(mesh);
    }
    if (!done)
        return kbnctl_fail(ctl, &err);
    if (problems.count)
        return KBN_EXIT_USAGE;
    return all.blocked ? KBN_EXIT_FAILURE : KBN_EXIT_OK;
}

int kbnctl_init(kbnctl *ctl, int argc, char **argv) {
    const char *path = "mesh.conf", *local = NULL, *aggregator = NULL, *folder = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file; tokens go beside it (default: mesh.conf)", .value = &path},
        {"local", "FILE", "the aggregator's own settings, such as the domain that it serves",
         .value = &local},
        {"aggregator", "URL", "where the sites reach it; a pair with a comma (default: as --url)",
         .value = &aggregator},
        {"data", "DIR",
         "the folder of an aggregator that is stopped (default: ask it, or " KBN_DEFAULT_DATA_FOLDER ")",
         .value = &folder},
    };
    kbn_command_line line = {
        .name = "kbnctl init",
        .synopsis = "[OPTIONS] [NAME=HOST | NAME=URL]...",
        .about = "Writes a mesh file that links these brokers, and a token for each.\n"
                 "Without brokers, it writes the tokens that the mesh file's sites and domains still lack.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .most_arguments = 256};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    bool exists = access(path, F_OK) == 0;
    if (exists == (ctl->arguments.count > 0))
        return kbn_usage_error(line.name,
                               exists ? "%s exists; add the brokers to it, and run this without them"
                                      : "there is no %s; name its brokers, as in dublin=dublin.example.org",
                               path);
    if (exists && aggregator)
        return kbn_usage_error(line.name, "%s exists; set its url, and run this without --aggregator", path);
    /* A KBN_TOKEN that was left set must not send the tokens elsewhere than was asked. */
    if (folder && !ctl->token_file)
        kbn_string_set(&ctl->api.token, NULL);
    KBN_AUTO(kbn_api_free) kbn_api reached = kbn_api_copy(&ctl->api);
    kbn_error err;
    if (aggregator && !kbn_api_set_urls(&reached, aggregator, &err))
        return kbn_usage_error(line.name, "--aggregator: %s", err.text);
    if (!exists && !kbnctl_write_mesh(path, &reached.urls, &ctl->arguments, &err))
        return err.fault == KBN_FAULT_INVALID ? kbn_usage_error(line.name, "%s", err.text)
                                              : kbnctl_fail(ctl, &err);
    return write_tokens(ctl, path, local, folder ? folder : KBN_DEFAULT_DATA_FOLDER, !exists);
}
