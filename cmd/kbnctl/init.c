/* "kbnctl init" makes whatever a mesh still lacks, so it can be run again at any time. */
#include "init.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "acl.h"
#include "commands.h"
#include "kbn/aggregator/archive.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/host_files.h"
#include "keys.h"
#include "local_file.h"

typedef struct {
    const char *path, *local, *aggregator, *folder;
    bool own_certificate;
} init_options;

/* This is what one run works on. */
typedef struct {
    kbnctl *ctl;
    const init_options *options;
    kbn_mesh *mesh; /* It is the mesh file alone. */
    kbnctl_hosts hosts;
    char *local;         /* This is the aggregator's local file, or NULL while there is none. */
    kbn_strings domains; /* A domain's aggregator serves these. */
    bool own_certificate;
    char *profile_path; /* It is NULL if kbnctl needs no profile to reach the aggregator. */
} init_run;

static void init_run_free(init_run *run) {
    kbnctl_hosts_free(&run->hosts);
    kbn_mesh_free(run->mesh);
    kbn_strings_free(&run->domains);
    free(run->local);
    free(run->profile_path);
}

static const kbnctl_host *own_host(const init_run *run) {
    return kbnctl_aggregator_host(&run->hosts, run->domains.count ? run->domains.items[0] : NULL);
}

static bool has_own_certificate(const init_run *run, const kbn_aggregator_settings *settings) {
    if (run->options->own_certificate || run->mesh->aggregator.ca_file)
        return true;
    if (settings->tls_certificate)
        return !strstr(settings->tls_certificate, KBN_AGGREGATOR_STEM KBN_KEYS_SUFFIX "/" KBNCTL_CERTIFICATE);
    return run->local && kbnctl_file_mentions(run->local, "aggregator", "tls_certificate");
}

/* Reads the files as the aggregator would, and prints their problems. */
static bool read_files(init_run *run) {
    const init_options *options = run->options;
    KBN_AUTO_FREE char *usual = kbn_path_beside(options->path, KBN_AGGREGATOR_STEM KBN_LOCAL_SUFFIX);
    kbn_string_set(&run->local, options->local || access(usual, F_OK) != 0 ? options->local : usual);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *served = kbn_mesh_load(options->path, run->local, &problems);
    KBN_AUTO(kbn_rules_free) kbn_rules rules = kbn_rules_compile(served, &problems);
    if (!problems.count)
        run->mesh = kbn_mesh_load(options->path, NULL, &problems);
    if (!problems.count) {
        run->hosts = kbnctl_hosts_of(run->mesh, options->path);
        run->own_certificate = has_own_certificate(run, &served->aggregator);
        KBN_EACH (domain, served->aggregator.domains)
            KBN_EACH (known, run->mesh->domains)
                if (strcmp(known->name, *domain) == 0)
                    kbn_strings_add(&run->domains, *domain);
    }
    kbn_mesh_free(served);
    kbn_problems_print(&problems);
    return !problems.count;
}

static bool write_host_files(init_run *run, kbn_error *err) {
    if (!kbnctl_keys_provide(&run->hosts, err))
        return false;
    KBN_EACH (host, run->hosts.all)
        if (!kbnctl_write_local_file(&run->hosts, host, run->own_certificate, err))
            return false;
    if (!run->local)
        run->local = kbn_strdup(own_host(run)->local);
    return true;
}

/* Loopback comes first. It needs no name to resolve, and of a pair it leads to the one that knows this host's
 * admin.token. */
static void list_profile_urls(const init_run *run, kbn_buffer *list) {
    const kbn_urls *urls = own_host(run)->urls;
    KBN_AUTO(kbn_problems_free) kbn_problems checked_before = {0};
    kbn_mesh *served = kbn_mesh_load(run->options->path, run->local, &checked_before);
    const kbn_endpoint *listen = &served->aggregator.listen;
    if (kbn_text_equal(listen->host, "0.0.0.0") && !kbnctl_is_loopback(urls->items[0].endpoint.host))
        kbn_buffer_printf(list, "https://127.0.0.1:%u", listen->port);
    else if (kbn_text_equal(listen->host, "::"))
        kbn_buffer_printf(list, "https://[::1]:%u", listen->port);
    KBN_EACH (url, *urls)
        kbn_buffer_printf(list, "%s%s", list->size ? ", " : "", url->text);
    kbn_mesh_free(served);
}

/* `folder` is the aggregator's data folder, or NULL if that is not known. */
static bool write_profile(const init_run *run, const char *folder, kbn_error *err) {
    KBN_AUTO(kbnctl_local_file_free)
    kbnctl_local_file file = {
        .path = run->profile_path,
        .heading =
            "# kbnctl reads this file in its working folder, or in /etc/kbn. Its options override it.\n",
        .mode = 0644};
    KBN_AUTO_BUFFER urls = {0};
    list_profile_urls(run, &urls);
    kbnctl_local_file_add(&file,
                          (kbnctl_local_setting){"aggregator", "url", urls.data, .follows_mesh = true});
    kbnctl_local_file_add(&file,
                          (kbnctl_local_setting){"aggregator", "ca_file",
                                                 .value = KBN_AGGREGATOR_STEM KBN_KEYS_SUFFIX "/" KBNCTL_CA});
    KBN_AUTO_FREE char *absolute = folder ? realpath(folder, NULL) : NULL;
    KBN_AUTO_FREE char *token = absolute ? kbn_format("%s/admin.token", absolute) : NULL;
    if (token)
        kbnctl_local_file_add(&file, (kbnctl_local_setting){"aggregator", "token_file", .value = token});
    return kbnctl_local_file_write(&file, "kbnctl", err);
}

static void choose_profile(init_run *run) {
    const char *beside = run->domains.count ? run->local : run->options->path;
    KBN_AUTO_FREE char *trusted = kbn_path_beside(beside, KBN_AGGREGATOR_STEM KBN_KEYS_SUFFIX "/" KBNCTL_CA);
    if (kbnctl_uses_https(own_host(run)->urls) && !run->own_certificate && access(trusted, F_OK) == 0)
        run->profile_path = kbn_path_beside(beside, KBNCTL_PROFILE);
}

static bool is_in_use(const char *folder) {
    kbn_error err;
    int lock = kbn_folder_lock(folder, &err);
    if (lock >= 0)
        close(lock);
    return lock < 0 && err.fault == KBN_FAULT_UNAVAILABLE;
}

static bool store_tokens(const init_run *run, const char *folder, kbnctl_token_plans *tokens,
                         kbn_error *err) {
    KBN_AUTO(kbn_problems_free) kbn_problems checked_before = {0};
    kbn_mesh *served = kbn_mesh_load(run->options->path, run->local, &checked_before);
    kbn_rules rules = kbn_rules_compile(served, &checked_before);
    kbn_mesh_keep_own_domains(served);
    return kbnctl_tokens_store(folder, served, rules, tokens, err) &&
           (!run->profile_path || write_profile(run, folder, err));
}

/* `folder` is the data folder of the aggregator that runs, or NULL if a token was given. */
static bool ask_for_tokens(const init_run *run, const char *folder, kbnctl_token_plans *tokens,
                           kbn_error *err) {
    kbnctl *ctl = run->ctl;
    KBN_AUTO(kbnctl_profile_free) kbnctl_profile profile = {0};
    if (run->profile_path &&
        !(write_profile(run, folder, err) && kbnctl_profile_read(run->profile_path, &profile, err)))
        return false;
    /* With --data, a KBN_URL that was left set must not lead to another aggregator. */
    kbnctl_profile_apply(&profile, folder ? ctl->url != NULL : ctl->url_was_chosen, &ctl->api);
    return kbnctl_tokens_ask(&ctl->api, tokens, err);
}

static bool write_tokens(const init_run *run, kbnctl_token_plans *tokens, kbn_error *err) {
    if (run->ctl->api.token)
        return ask_for_tokens(run, NULL, tokens, err);
    KBN_AUTO(kbnctl_profile_free) kbnctl_profile earlier = {0};
    if (run->profile_path && !kbnctl_profile_read(run->profile_path, &earlier, err))
        return false;
    KBN_AUTO_FREE char *used_before = kbnctl_profile_data_folder(&earlier);
    const char *folder = run->options->folder ? run->options->folder : used_before;
    if (!folder)
        folder = KBN_DEFAULT_DATA_FOLDER;
    if (run->profile_path && is_in_use(folder))
        return ask_for_tokens(run, folder, tokens, err);
    return store_tokens(run, folder, tokens, err);
}

/* A new site changes the ACL of each neighbour whose broker it uses. */
static bool has_new_acl(const kbnctl_hosts *hosts, const kbnctl_host *host) {
    bool is_new = host->is_new;
    KBN_EACH (link, host->site->links) {
        const kbnctl_host *neighbour = kbnctl_site_host(hosts, link->key.to);
        is_new |= neighbour->is_new && !kbn_mesh_is_direct_only(neighbour->site, host->site->name);
    }
    return is_new && kbn_urls_have_mqtt(&host->site->urls);
}

static void print_acls(const kbnctl_hosts *hosts) {
    KBN_AUTO_BUFFER out = {0};
    KBN_EACH (host, hosts->all) {
        if (!host->site || !has_new_acl(hosts, host))
            continue;
        kbn_buffer_add_char(&out, '\n');
        kbnctl_acl_write(hosts->mesh, host->site, &out);
    }
    fputs(kbn_buffer_text(&out), stdout);
}

static void print_advice(const init_run *run, const kbnctl_token_plans *tokens) {
    bool any_new = false, any_in_service = false;
    KBN_EACH (host, run->hosts.all)
        any_new |= host->is_new;
    KBN_EACH (token, *tokens)
        any_in_service |= token->was_known && token->host && token->host->is_new;
    if (any_new)
        puts("\nCopy the mesh file, NAME.local.conf and NAME.keys to each host, and give its daemons\n"
             "--local NAME.local.conf. The packaged services find them in /etc/kbn.");
    if (any_in_service)
        puts("Some sites had their tokens before. A monitor with the new probe key and one without cannot\n"
             "measure each other, so give all sites their files at one time. If the aggregator has a\n"
             "certificate already, first read \"A certificate from another authority\" in the manual's "
             "keys.md.");
    const kbnctl_host *own = own_host(run);
    KBN_AUTO_FREE char *fingerprint = kbn_certificate_fingerprint(own->files.certificate, NULL);
    if (own->is_new && run->profile_path && fingerprint)
        printf("A browser warns of the portal until it trusts %s. The right certificate has the\n"
               "SHA-256 fingerprint %s.\n",
               run->hosts.authority.certificate, fingerprint);
}

static void warn_of_plain_http(const kbnctl_hosts *hosts) {
    KBN_EACH (host, hosts->all) {
        if (host->site)
            continue;
        KBN_EACH (url, *host->urls)
            if (url->scheme == KBN_HTTP)
                fprintf(
                    stderr,
                    "%s is not encrypted, so tokens and passwords go there in the clear; write https:// in "
                    "%s, and run this again\n",
                    url->text, hosts->mesh_path);
    }
}

static int complete_mesh(kbnctl *ctl, const init_options *options, bool is_new) {
    KBN_AUTO(init_run_free) init_run run = {.ctl = ctl, .options = options};
    if (!read_files(&run)) {
        if (is_new)
            unlink(options->path);
        return KBN_EXIT_USAGE;
    }
    if (is_new)
        printf("wrote %s\n", options->path);
    kbn_error err;
    /* The keys of all hosts are made at the parent, where the authority is. */
    if (!run.domains.count && !write_host_files(&run, &err))
        return kbnctl_fail(ctl, &err);
    choose_profile(&run);
    KBN_AUTO(kbnctl_tokens_free) kbnctl_token_plans tokens = kbnctl_tokens_plan(&run.hosts, &run.domains);
    if (!write_tokens(&run, &tokens, &err) || !kbnctl_tokens_hand_out(&tokens, &err))
        return kbnctl_fail(ctl, &err);
    print_acls(&run.hosts);
    print_advice(&run, &tokens);
    warn_of_plain_http(&run.hosts);
    KBN_EACH (token, tokens)
        if (token->is_blocked)
            return KBN_EXIT_FAILURE;
    return KBN_EXIT_OK;
}

static int start_mesh(kbnctl *ctl, const init_options *options) {
    KBN_AUTO(kbn_api_free) kbn_api reached = kbn_api_copy(&ctl->api);
    const char *urls = options->aggregator;
    /* A token is for an aggregator that runs already, at the URL that all commands take. */
    if (!urls && !ctl->url_was_chosen && !ctl->api.token)
        urls = "https://127.0.0.1:8460";
    kbn_error err;
    if (urls && !kbn_api_set_urls(&reached, urls, &err))
        return kbn_usage_error(ctl->command, "--aggregator: %s", err.text);
    if (kbnctl_write_mesh(options->path, &reached.urls, &ctl->arguments, &err))
        return complete_mesh(ctl, options, true);
    return err.fault == KBN_FAULT_INVALID ? kbn_usage_error(ctl->command, "%s", err.text)
                                          : kbnctl_fail(ctl, &err);
}

int kbnctl_init(kbnctl *ctl, int argc, char **argv) {
    init_options chosen = {.path = "mesh.conf"};
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file; all else goes beside it (default: mesh.conf)",
         .value = &chosen.path},
        {"local", "FILE", "the aggregator's local file (default: kbn-aggregator.local.conf)",
         .value = &chosen.local},
        {"aggregator", "URL",
         "where the sites reach it; a pair with a comma (default: https://127.0.0.1:8460)",
         .value = &chosen.aggregator},
        {"data", "DIR", "the aggregator's folder (default: as before, or " KBN_DEFAULT_DATA_FOLDER ")",
         .value = &chosen.folder},
        {"own-certificate", NULL, "the aggregator, or its proxy, has a certificate from another authority",
         .flag = &chosen.own_certificate},
    };
    kbn_command_line line = {
        .name = "kbnctl init",
        .synopsis = "[OPTIONS] [NAME=HOST | NAME=URL]...",
        .about =
            "Writes a mesh file that links these brokers, an authority, and for each host a local file with\n"
            "its certificate, keys and token. It prints each broker's ACL.\n"
            "Without brokers, it writes what the mesh file's hosts still lack. It never replaces a key.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .most_arguments = 256};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_NO_PROFILE, line, argc, argv))
        return ctl->exit_code;
    bool exists = access(chosen.path, F_OK) == 0;
    if (exists == (ctl->arguments.count > 0))
        return kbn_usage_error(line.name,
                               exists ? "%s exists; add the brokers to it, and run this without them"
                                      : "there is no %s; name its brokers, as in dublin=dublin.example.org",
                               chosen.path);
    if (exists && chosen.aggregator)
        return kbn_usage_error(line.name, "%s exists; set its url, and run this without --aggregator",
                               chosen.path);
    /* A KBN_TOKEN that was left set must not send the tokens elsewhere than was asked. */
    if (chosen.folder && !ctl->token_file)
        kbn_string_set(&ctl->api.token, NULL);
    return exists ? complete_mesh(ctl, &chosen, false) : start_mesh(ctl, &chosen);
}
