#include <libxml/parser.h>
#include <malloc.h>
#include <stdio.h>

#include "daemon.h"
#include "data_folder.h"
#include "host_files.h"
#include "kbn/base/log.h"
#include "kbn/base/options.h"
#include "kbn/router/daemon.h"

typedef struct {
    kbn_router_options options;
    bool in_memory;
    kbn_error no_folder; /* This says why `options.data` is NULL, unless memory was asked for. */
    kbn_router *router;  /* NULL once it is stopping */
    uv_loop_t loop;
    int exit_code;
    /* Reasoning over the ontologies can take seconds, so a reload reads its files on another thread. */
    uv_work_t reading;
    bool is_reading, read_again;
    kbn_router_config *next;
    kbn_problems problems;
} program;

static void reload(void *context);

static kbn_router_config *load(const kbn_router_options *options, kbn_problems *problems) {
    kbn_router_config *config = kbn_router_config_load(options, problems);
    if (config)
        kbn_daemon_check_file("ca_file", config->api.ca_file, problems);
    if (!problems->count)
        return config;
    kbn_router_config_free(config);
    return NULL;
}

static void read_files(uv_work_t *work) {
    program *self = work->data;
    self->next = load(&self->options, &self->problems);
    if (!self->next || self->next->mesh->router.watch_only || self->options.data || self->in_memory)
        return;
    kbn_problems_add(&self->problems, self->options.config, 0, "to forward needs a restart: %s",
                     self->no_folder.text);
    kbn_router_config_free(self->next);
    self->next = NULL;
}

static void on_files_read(uv_work_t *work, int status) {
    (void)status;
    program *self = work->data;
    self->is_reading = false;
    kbn_error err;
    if (self->router && self->next && !kbn_router_check_reload(self->router, self->next, &err)) {
        kbn_problems_add(&self->problems, self->options.config, 0, "%s", err.text);
        kbn_router_config_free(self->next);
        self->next = NULL;
    }
    if (!self->router) {
        kbn_router_config_free(self->next);
    } else if (!self->next) {
        kbn_daemon_refuse_reload(&self->problems);
    } else {
        kbn_router_reload(self->router, self->next);
        kbn_log_info("reloaded %s", self->options.config);
    }
    kbn_problems_free(&self->problems);
    self->problems = (kbn_problems){0};
    if (self->router && self->read_again)
        reload(self);
}

static void reload(void *context) {
    program *self = context;
    self->read_again = self->is_reading;
    if (self->is_reading)
        return;
    self->is_reading = true;
    self->reading.data = self;
    uv_queue_work(&self->loop, &self->reading, read_files, on_files_read);
}

static void stop(void *context) {
    program *self = context;
    kbn_router_stop(self->router);
    self->router = NULL;
}

static void on_refused(void *context, const kbn_error *why) {
    program *self = context;
    kbn_log_error("%s: %s", self->options.config, why->text);
    self->exit_code = KBN_EXIT_USAGE;
    kbn_daemon_stop(&self->loop);
}

/* A router that only watches goes on without a folder. It takes one if it can, as a reload may end the watch.
 */
static bool prepare_default_folder(program *self, kbn_router_config *config) {
    if (self->options.data && kbn_data_folder_prepare(self->options.data, &self->no_folder))
        return true;
    self->options.data = config->options.data = NULL;
    if (!config->mesh->router.watch_only)
        kbn_log_error("%s", self->no_folder.text);
    return config->mesh->router.watch_only;
}

static int run(program *self, kbn_router_config *config) {
    uv_loop_t *loop = &self->loop;
    uv_loop_init(loop);
    if (self->in_memory)
        kbn_log_warning("with --memory, messages that wait in the router are lost when it stops");
    kbn_error err;
    if (!(self->router = kbn_router_start(
              loop, config, (kbn_router_hooks){.refused = on_refused, .context = self}, &err))) {
        kbn_log_error("%s", err.text);
        uv_run(loop, UV_RUN_DEFAULT);
        uv_loop_close(loop);
        return KBN_EXIT_FAILURE;
    }
    kbn_log_info(config->mesh->router.watch_only ? "watching %s: no message will be forwarded"
                                                 : "routing for %s",
                 config->broker->name);
    kbn_daemon_run(loop, (kbn_daemon_hooks){reload, stop, self});
    return self->exit_code;
}

int main(int argc, char **argv) {
    kbn_daemon_prepare();
    mallopt(M_ARENA_MAX, 1); /* or each thread of the pool would keep a heap, once it has read the files */
    xmlInitParser();         /* before any other thread uses the library */
    program self = {.exit_code = KBN_EXIT_OK};
    kbn_router_options *given = &self.options;
    bool check = false;
    const char *host_files = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file", .value = &given->config},
        {"broker", "NAME", "the broker that this router stands beside", .value = &given->broker},
        {"local", "FILE", "this host's own settings and credentials", .value = &given->local},
        {"token-file", "FILE", "the token for the aggregators", .value = &given->token_file},
        {"host-files", "DIR", "take NAME.local.conf from there as --local, or else NAME.token",
         .value = &host_files},
        {"data", "DIR", "where waiting messages outlast a restart (default: a folder of its own)",
         .value = &given->data},
        {"memory", NULL, "keep waiting messages in memory, and lose them at a stop", .flag = &self.in_memory},
        {"watch-only", NULL, "forward nothing, and say what would be done", .flag = &given->watch_only},
        {"check", NULL, "check the files, and exit", .flag = &check},
    };
    kbn_command_line line = {"kbn-router", "--config FILE --broker NAME [OPTIONS]",
                             "Carries messages between this site's broker and the others, around bad links.",
                             .options = options, .option_count = KBN_COUNT(options)};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, NULL, &exit_code))
        return exit_code;
    if (!given->config || !given->broker)
        return kbn_usage_error(line.name, "%s is required",
                               given->config ? "--broker NAME" : "--config FILE");
    if (given->data && self.in_memory)
        return kbn_usage_error(line.name, "give either --data DIR or --memory");
    KBN_AUTO(kbn_host_files_free) kbn_host_files found = kbn_host_files_find(host_files, given->broker);
    kbn_host_files_apply(&found, &given->local, &given->token_file);
    bool by_default = !given->data && !self.in_memory && !given->watch_only;
    KBN_AUTO_FREE char *folder =
        by_default ? kbn_data_folder_default(line.name, given->config, given->broker, &self.no_folder) : NULL;
    if (by_default)
        given->data = folder;

    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_router_config *config = load(given, &problems);
    kbn_problems_print(&problems);
    if (!config)
        return KBN_EXIT_USAGE;
    if (!check && by_default && !prepare_default_folder(&self, config)) {
        kbn_router_config_free(config);
        return KBN_EXIT_FAILURE;
    }
    if (!check)
        return run(&self, config);
    printf("%s is valid for the router of %s\n", given->config, config->broker->name);
    kbn_router_config_free(config);
    return KBN_EXIT_OK;
}
