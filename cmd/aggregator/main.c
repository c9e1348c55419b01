#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "daemon.h"
#include "host_files.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/archive.h"
#include "kbn/aggregator/cluster.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/options.h"
#include "kbn/base/text.h"
#include "kbn/net/certificates.h"
#include "kbn/portal/portal.h"

static const char program[] = "kbn-aggregator";

typedef struct {
    const char *config, *local, *host_files, *listen, *data;
    bool check, new_admin_token;
} options;

typedef struct {
    kbn_mesh *mesh;
    kbn_rules rules;
    kbn_cluster_secrets secrets;
} configuration;

typedef struct {
    options options;
    kbn_aggregator *aggregator;
    kbn_portal *portal;
    kbn_certificate_ends served; /* These are the ends of the certificate that the portal has loaded. */
} daemon_state;

static bool parse_options(int argc, char **argv, options *chosen, int *exit_code) {
    const kbn_option rows[] = {
        {"config", "FILE", "the mesh file", .value = &chosen->config},
        {"local", "FILE", "this host's own settings, such as its certificate", .value = &chosen->local},
        {"host-files", "DIR", "take kbn-aggregator.local.conf from there as --local, if it exists",
         .value = &chosen->host_files},
        {"listen", "HOST:PORT", "where to serve (default: 127.0.0.1:8460)", .value = &chosen->listen},
        {"data", "DIR", "where to keep history and accounts (default: " KBN_DEFAULT_DATA_FOLDER ")",
         .value = &chosen->data},
        {"check", NULL, "only check the files", .flag = &chosen->check},
        {"new-admin-token", NULL, "replace the token \"admin\", and write it to DIR/admin.token",
         .flag = &chosen->new_admin_token},
    };
    kbn_command_line line = {
        .name = program,
        .synopsis = "[OPTION]...",
        .about =
            "Takes the monitors' reports, keeps their history, raises alerts, plans routes, and serves the\n"
            "API and the portal.",
        .options = rows,
        .option_count = KBN_COUNT(rows),
    };
    return kbn_options_parse(&line, argc, argv, NULL, exit_code);
}

static void discard(configuration *loaded) {
    kbn_rules_free(&loaded->rules);
    kbn_mesh_free(loaded->mesh);
    kbn_cluster_secrets_free(&loaded->secrets);
}

static void need_files(const kbn_mesh *mesh, bool starting, kbn_problems *problems) {
    const kbn_aggregator_settings *settings = &mesh->aggregator;
    if (settings->peer_key_file || settings->parent_token_file)
        kbn_daemon_check_file("ca_file", settings->ca_file, problems);
    kbn_daemon_check_file("ca_file of [notify]", mesh->notify.ca_file, problems);
    if (starting) { /* A reload goes on with the old certificate. */
        kbn_daemon_check_file("tls_certificate", settings->tls_certificate, problems);
        kbn_daemon_check_file("tls_key", settings->tls_key, problems);
    }
}

static bool load(const options *chosen, bool starting, configuration *loaded, kbn_problems *problems) {
    loaded->mesh = kbn_mesh_load(chosen->config, chosen->local, problems);
    loaded->rules = kbn_rules_compile(loaded->mesh, problems);
    /* This comes after the rules, which may read any broker's labels. */
    kbn_mesh_keep_own_domains(loaded->mesh);
    loaded->secrets = kbn_cluster_secrets_read(loaded->mesh, problems);
    need_files(loaded->mesh, starting, problems);
    if (problems->count)
        discard(loaded);
    return !problems->count;
}

/* Call it when the portal has loaded the certificate of these settings. */
static void note_certificate(daemon_state *daemon, const kbn_aggregator_settings *settings) {
    kbn_error err;
    if (settings->tls_certificate &&
        !kbn_certificate_read_ends(settings->tls_certificate, settings->ca_file, &daemon->served, &err))
        kbn_log_warning("%s; no alert can say when it ends", err.text);
}

static void watch_certificate(daemon_state *daemon) {
    kbn_engine_set_certificate(kbn_aggregator_engine(daemon->aggregator), daemon->served.own_wall_ms,
                               daemon->served.authority_wall_ms, kbn_now());
}

/* It is no error, because a proxy may stand before the aggregator. */
static void warn_of_missing_certificate(const kbn_mesh *mesh, const char *local) {
    const kbn_urls *urls = &mesh->aggregator.urls;
    if (!local && urls->count && urls->items[0].scheme == KBN_HTTPS)
        kbn_log_warning(
            "the mesh file says %s, but there is no certificate; unless a proxy serves that, give "
            "--local kbn-aggregator.local.conf, which \"kbnctl init\" writes",
            urls->items[0].text);
}

static void reload(void *context) {
    daemon_state *daemon = context;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    configuration loaded;
    if (!load(&daemon->options, false, &loaded, &problems)) {
        kbn_daemon_refuse_reload(&problems);
        return;
    }
    kbn_engine *engine = kbn_aggregator_engine(daemon->aggregator);
    const kbn_endpoint *before = &engine->mesh->aggregator.listen, *after = &loaded.mesh->aggregator.listen;
    if (!kbn_text_equal(before->host, after->host) || before->port != after->port)
        kbn_log_warning("listen takes effect at the next start");
    kbn_error err;
    if (kbn_portal_renew_certificate(daemon->portal, &loaded.mesh->aggregator, &err))
        note_certificate(daemon, &loaded.mesh->aggregator);
    else
        kbn_log_error("%s; still serving as before", err.text);
    kbn_engine_configure(engine, loaded.mesh, loaded.rules, kbn_now());
    watch_certificate(daemon);
    if (!kbn_aggregator_join(daemon->aggregator, &loaded.secrets, &err))
        kbn_log_error("%s", err.text);
    kbn_cluster_secrets_free(&loaded.secrets);
    kbn_log_info("reloaded: %zu brokers, %zu rules", engine->mesh->brokers.count, engine->rules.count);
}

static void stop(void *context) {
    daemon_state *daemon = context;
    kbn_portal_stop(daemon->portal);
    kbn_aggregator_stop(daemon->aggregator);
}

static void announce(void *context, const kbn_error *err) {
    (void)err; /* The store logs its own errors, and reads go on. */
    const daemon_state *daemon = context;
    kbn_log_info("listening on %s", kbn_portal_url(daemon->portal));
}

static int serve(daemon_state *daemon, configuration loaded, const kbn_endpoint *listen) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    kbn_error err;
    daemon->aggregator = kbn_aggregator_open(&loop, daemon->options.data, loaded.mesh, loaded.rules, &err);
    if (daemon->aggregator && kbn_secrets_init(&err) &&
        kbn_token_provide_first(kbn_aggregator_engine(daemon->aggregator), daemon->options.data,
                                daemon->options.new_admin_token, kbn_now(), &err) &&
        kbn_aggregator_join(daemon->aggregator, &loaded.secrets, &err))
        daemon->portal = kbn_portal_open(&loop, daemon->aggregator, listen, &err);
    kbn_cluster_secrets_free(&loaded.secrets);
    int exit_code = daemon->portal ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
    if (daemon->portal) {
        const kbn_mesh *mesh = kbn_aggregator_engine(daemon->aggregator)->mesh;
        warn_of_missing_certificate(mesh, daemon->options.local);
        note_certificate(daemon, &mesh->aggregator);
        watch_certificate(daemon);
        kbn_aggregator_when_stored(daemon->aggregator, announce, daemon);
        kbn_daemon_run(&loop, (kbn_daemon_hooks){.reload = reload, .stop = stop, .context = daemon});
    } else {
        kbn_log_error("%s", err.text);
        if (daemon->aggregator)
            kbn_aggregator_stop(daemon->aggregator);
        uv_run(&loop, UV_RUN_DEFAULT);
        uv_loop_close(&loop);
    }
    kbn_portal_free(daemon->portal);
    if (daemon->aggregator)
        kbn_aggregator_free(daemon->aggregator);
    return exit_code;
}

/* Left alone, the allocator takes blocks of up to 32 MB from its heap. A checkpoint that grows there is
 * copied again and again, and what a large plan has freed stays with the process. */
static void map_large_blocks(void) {
    enum { LARGE_BYTES = 1 << 20, MOST_SPARE_BYTES = 8 << 20 };
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, MOST_SPARE_BYTES);
}

int main(int argc, char **argv) {
    map_large_blocks();
    kbn_daemon_prepare();
    daemon_state daemon = {.options.data = KBN_DEFAULT_DATA_FOLDER};
    int exit_code;
    if (!parse_options(argc, argv, &daemon.options, &exit_code))
        return exit_code;
    KBN_AUTO(kbn_host_files_free) kbn_host_files found = kbn_host_files_find(daemon.options.host_files, NULL);
    if (!daemon.options.local)
        daemon.options.local = found.local;
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_endpoint listen = {0};
    kbn_error err;
    if (daemon.options.listen &&
        !kbn_endpoint_parse(daemon.options.listen, KBN_DEFAULT_HTTP_PORT, &arena, &listen, &err))
        return kbn_usage_error(program, "--listen: %s", err.text);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    configuration loaded;
    if (!load(&daemon.options, true, &loaded, &problems)) {
        kbn_problems_print(&problems);
        return KBN_EXIT_USAGE;
    }
    if (!daemon.options.check)
        return serve(&daemon, loaded, listen.host ? &listen : &loaded.mesh->aggregator.listen);
    printf("No errors. Brokers: %zu. Rules: %zu.\n", loaded.mesh->brokers.count, loaded.rules.count);
    discard(&loaded);
    return KBN_EXIT_OK;
}
