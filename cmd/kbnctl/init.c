#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/aggregator.h"
#include "kbn/aggregator/archive.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "output.h"

typedef struct {
    const char *name, *host, *url;
} site;
typedef KBN_ARRAY(site) site_list;

/* NAME, NAME=HOST or NAME=URL. */
static bool read_site(const char *text, kbn_arena *arena, site *read, kbn_error *err) {
    size_t length = strcspn(text, "=");
    *read = (site){kbn_arena_strndup(arena, text, length), .host = text[length] ? text + length + 1 : text};
    kbn_url url;
    kbn_endpoint endpoint;
    if (!kbn_name_check(read->name, err))
        return false;
    if (!strstr(read->host, "://"))
        return kbn_endpoint_parse(read->host, KBN_DEFAULT_PROBE_PORT, arena, &endpoint, err);
    if (!kbn_url_parse(read->host, KBN_BROKER_SCHEMES, arena, &url, err))
        return false;
    *read = (site){read->name, url.endpoint.host, url.text};
    return true;
}

static void add_site(const site_list *sites, const site *own, kbn_buffer *out) {
    kbn_buffer_add_text(out, "\n[broker ");
    kbn_name_write(out, own->name);
    kbn_buffer_printf(out, "]\nhost = %s\n", own->host);
    int same_host = 0;
    for (const site *earlier = sites->items; earlier < own; earlier++)
        same_host += strcmp(earlier->host, own->host) == 0;
    if (same_host)
        kbn_buffer_printf(out, "probe_port = %d\n", KBN_DEFAULT_PROBE_PORT + same_host);
    kbn_buffer_printf(out, "%surl = %s\n", own->url ? "" : "# ", own->url ? own->url : "mqtt://HOST:1883");
    for (const site *peer = own + 1; peer < sites->items + sites->count; peer++) {
        kbn_buffer_add_text(out, peer == own + 1 ? "peers = " : ", ");
        kbn_name_write(out, peer->name);
    }
    kbn_buffer_add_text(out, own + 1 < sites->items + sites->count ? "\n" : "");
    kbn_buffer_add_text(out, "# topics = alarms/#\n");
}

static bool write_mesh(const char *path, const char *aggregator, const kbn_strings *texts, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    site_list sites = {kbn_arena_alloc(&arena, texts->count, sizeof(site)), .count = texts->count};
    for (size_t i = 0; i < texts->count; i++)
        if (!read_site(texts->items[i], &arena, &sites.items[i], err))
            return kbn_fail_within(err, "%.80s", texts->items[i]);
    kbn_url url;
    if (!kbn_url_parse(aggregator, KBN_WEB_SCHEMES, &arena, &url, err))
        return kbn_fail_within(err, "--aggregator");
    KBN_AUTO_BUFFER out = {0};
    kbn_buffer_printf(
        &out,
        "# Every program at every site reads this file. See kbn-mesh(5).\n"
        "# Routers also need each broker's url, and the topics that it wants from the others.\n\n"
        "[aggregator]\nurl = %s\n",
        url.text);
    bool local =
        kbn_text_starts_with(url.endpoint.host, "127.") || strcmp(url.endpoint.host, "localhost") == 0;
    /* Behind HTTPS, the port may well be a proxy's. */
    if (url.scheme == KBN_HTTP)
        kbn_buffer_printf(&out, "listen = %s:%d\n",
                          local                            ? url.endpoint.host
                          : strchr(url.endpoint.host, ':') ? "[::]"
                                                           : "0.0.0.0",
                          url.endpoint.port);
    KBN_EACH (own, sites)
        add_site(&sites, own, &out);
    return kbn_file_replace(path, out.data, out.size, 0644, err);
}

/* Returns the file for the site's new token, or NULL if it keeps the one that it has. */
static char *file_to_write(const char *mesh_path, const char *name, bool known) {
    KBN_AUTO_BUFFER file = {0};
    kbn_buffer_add_url(&file, name);
    kbn_buffer_add_text(&file, ".token");
    KBN_AUTO_FREE char *path = kbn_path_beside(mesh_path, file.data);
    if (known)
        printf("%s: a token of that name exists already\n", name);
    else if (access(path, F_OK) == 0)
        printf("%s: %s is in the way, and is no token of this aggregator\n", name, path);
    else
        return kbn_strdup(path);
    return NULL;
}

static bool ask_for_token(const kbnctl *ctl, const char *name, const char *path, kbn_error *err) {
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "name", name);
    kbn_form_add(&form, "role", "broker");
    kbn_form_add(&form, "brokers", name);
    /* A secret is shown once, so its file must be known to be writable first. */
    if (!kbn_file_replace(path, "", 0, 0600, err))
        return false;
    KBN_AUTO_DOCUMENT *token =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/tokens", .form = form.data}, err);
    const char *secret = token ? kbn_element_get(token, "secret") : NULL;
    if (!secret) {
        unlink(path);
        return token && kbn_fail(err, "the answer holds no token; check the URL");
    }
    KBN_AUTO_FREE char *line = kbn_format("%s\n", secret);
    return kbn_file_replace(path, line, strlen(line), 0600, err);
}

static bool ask_for_tokens(const kbnctl *ctl, const kbn_mesh *mesh, const char *mesh_path, kbn_error *err) {
    KBN_AUTO_DOCUMENT *tokens =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/tokens"}, err);
    if (!tokens)
        return false;
    KBN_EACH (broker, mesh->brokers) {
        bool known = false;
        KBNCTL_EACH_CHILD (token, tokens)
            known |= kbn_text_equal(kbn_element_get(token, "name"), broker->name);
        KBN_AUTO_FREE char *path = file_to_write(mesh_path, broker->name, known);
        if (path && !ask_for_token(ctl, broker->name, path, err))
            return false;
        if (path)
            printf("%s: wrote %s\n", broker->name, path);
    }
    return true;
}

static bool issue_tokens(kbn_engine *engine, const char *mesh_path, kbn_error *err) {
    KBN_EACH (broker, engine->mesh->brokers) {
        KBN_AUTO_ACCOUNT *known = kbn_account_find(&engine->settings, KBN_TOKEN, broker->name);
        KBN_AUTO_ACCOUNT *account = kbn_account_new(KBN_TOKEN, broker->name, KBN_BROKER_ROLE);
        kbn_strings_add(&account->grant.brokers, broker->name);
        KBN_AUTO_FREE char *path = file_to_write(mesh_path, broker->name, known);
        if (path && !kbn_token_issue(engine, account, path, kbn_now(), err))
            return false;
        if (path)
            printf("%s: wrote %s\n", broker->name, path);
    }
    return true;
}

static void note_failure(void *context, const kbn_error *err) {
    if (err)
        *(kbn_error *)context = *err;
}

/* Takes over the mesh and its rules. */
static bool store_tokens(const char *folder, kbn_mesh *mesh, kbn_rules rules, const char *mesh_path,
                         kbn_error *err) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    kbn_aggregator *aggregator = kbn_aggregator_open(&loop, folder, mesh, rules, err);
    kbn_engine *engine = aggregator ? kbn_aggregator_engine(aggregator) : NULL;
    bool issued = engine && kbn_secrets_init(err) &&
                  kbn_token_provide_first(engine, folder, false, kbn_now(), err) &&
                  issue_tokens(engine, mesh_path, err);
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

int kbnctl_init(kbnctl *ctl, int argc, char **argv) {
    const char *path = "mesh.conf", *aggregator = NULL, *folder = KBN_DEFAULT_DATA_FOLDER;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file; tokens go beside it (default: mesh.conf)", .value = &path},
        {"aggregator", "URL", "where the sites reach it (default: as --url)", .value = &aggregator},
        {"data", "DIR", "without a token: the aggregator's folder (default: " KBN_DEFAULT_DATA_FOLDER ")",
         .value = &folder},
    };
    kbn_command_line line = {"kbnctl init",
                             "[OPTIONS] [NAME=HOST | NAME=URL]...",
                             "Writes a mesh file that links these brokers, and a token for each.\n"
                             "Without brokers, it writes the tokens that the mesh file's sites still lack.",
                             options,
                             KBN_COUNT(options),
                             .most_arguments = 256};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    bool exists = access(path, F_OK) == 0;
    kbn_error err;
    if (exists == (ctl->arguments.count > 0))
        return kbn_usage_error(line.name,
                               exists ? "%s exists; add the brokers to it, and run this without them"
                                      : "there is no %s; name its brokers, as in dublin=dublin.example.org",
                               path);
    if (!exists && !write_mesh(path, aggregator ? aggregator : ctl->api.urls.items[0], &ctl->arguments, &err))
        return err.fault == KBN_FAULT_INVALID ? kbn_usage_error(line.name, "%s", err.text)
                                              : kbnctl_fail(ctl, &err);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path, NULL, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_problems_print(&problems);
    if (!exists && problems.count)
        unlink(path);
    else if (!exists)
        printf("wrote %s\n", path);
    if (!problems.count && !ctl->api.token)
        return store_tokens(folder, mesh, rules, path, &err) ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
    int exit_code = problems.count                          ? KBN_EXIT_USAGE
                    : ask_for_tokens(ctl, mesh, path, &err) ? KBN_EXIT_OK
                                                            : kbnctl_fail(ctl, &err);
    kbn_rules_free(&rules);
    kbn_mesh_free(mesh);
    return exit_code;
}
