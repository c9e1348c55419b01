#include <stdio.h>

#include "daemon.h"
#include "data_folder.h"
#include "host_files.h"
#include "kbn/base/log.h"
#include "kbn/base/options.h"
#include "kbn/monitor/monitor.h"

typedef struct {
    kbn_monitor_options options;
    kbn_monitor *monitor;
    bool is_folder_ready;
    kbn_error no_folder; /* This says why there is no default folder, if `options.data` is NULL. */
} program;

/* A monitor that only prints has nothing to keep, and so runs where nothing can be written. */
static bool prepare_default_folder(program *self, const kbn_monitor_config *config, kbn_error *err) {
    if (!self->options.data_is_default || self->is_folder_ready)
        return true;
    const kbn_mesh *mesh = config->mesh;
    bool reports = mesh->jetstream.urls.count || kbn_mesh_aggregators_of(mesh, config->broker->domain)->count;
    *err = self->no_folder;
    /* One that captures gives up its privilege, and could not make the folder at a later reload. */
    if (reports || mesh->monitor.capture)
        self->is_folder_ready = self->options.data && kbn_data_folder_prepare(self->options.data, err);
    return self->is_folder_ready || !reports;
}

static void reload(void *context) {
    program *self = context;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_monitor_config *config = kbn_monitor_config_load(&self->options, &problems);
    kbn_error err;
    bool has_folder = config && prepare_default_folder(self, config, &err);
    if (!has_folder)
        kbn_monitor_config_free(config);
    if (config && !(has_folder && kbn_monitor_reload(self->monitor, config, &err)))
        kbn_problems_add(&problems, self->options.config, 0, "%s", err.text);
    if (problems.count)
        kbn_daemon_refuse_reload(&problems);
    else
        kbn_log_info("reloaded %s", self->options.config);
}

static void stop(void *context) {
    kbn_monitor_stop(((program *)context)->monitor);
}

static int run(program *self, kbn_monitor_config *config) {
    kbn_error err;
    if (!prepare_default_folder(self, config, &err)) {
        kbn_log_error("%s", err.text);
        kbn_monitor_config_free(config);
        return KBN_EXIT_FAILURE;
    }
    uv_loop_t loop;
    uv_loop_init(&loop);
    if ((self->monitor = kbn_monitor_start(&loop, config, &err)))
        kbn_log_info("measuring the links of %s; listening on UDP port %u", config->broker->name,
                     config->broker->probe.port);
    else
        kbn_log_error("%s", err.text);
    if (self->monitor) {
        kbn_daemon_run(&loop, (kbn_daemon_hooks){.reload = reload, .stop = stop, .context = self});
        return KBN_EXIT_OK;
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return KBN_EXIT_FAILURE;
}

int main(int argc, char **argv) {
    kbn_daemon_prepare();
    program self = {0};
    bool check = false, in_memory = false;
    const char *host_files = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file", .value = &self.options.config},
        {"broker", "NAME", "the broker that this monitor stands beside", .value = &self.options.broker},
        {"local", "FILE", "this host's own settings and credentials", .value = &self.options.local},
        {"token-file", "FILE", "the token for the aggregators", .value = &self.options.token_file},
        {"host-files", "DIR", "take NAME.local.conf from there as --local, or else NAME.token",
         .value = &host_files},
        {"data", "DIR", "where reports and open remedies outlast a restart (default: a folder of its own)",
         .value = &self.options.data},
        {"memory", NULL, "keep them in memory, and lose them at a stop", .flag = &in_memory},
        {"check", NULL, "check the files, and exit", .flag = &check},
    };
    kbn_command_line line = {
        .name = "kbn-monitor",
        .synopsis = "--config FILE --broker NAME [OPTIONS]",
        .about = "Measures one broker's links. It reports to the mesh file's aggregators, or else prints.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, NULL, &exit_code))
        return exit_code;
    if (!self.options.config || !self.options.broker)
        return kbn_usage_error(line.name, "%s is required",
                               self.options.config ? "--broker NAME" : "--config FILE");
    if (self.options.data && in_memory)
        return kbn_usage_error(line.name, "give either --data DIR or --memory");
    KBN_AUTO(kbn_host_files_free) kbn_host_files found = kbn_host_files_find(host_files, self.options.broker);
    kbn_host_files_apply(&found, &self.options.local, &self.options.token_file);
    bool by_default = self.options.data_is_default = !self.options.data && !in_memory;
    KBN_AUTO_FREE char *folder = by_default ? kbn_data_folder_default(line.name, self.options.config,
                                                                      self.options.broker, &self.no_folder)
                                            : NULL;
    if (by_default)
        self.options.data = folder;

    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_monitor_config *config = kbn_monitor_config_load(&self.options, &problems);
    kbn_problems_print(&problems);
    if (!config)
        return KBN_EXIT_USAGE;
    if (!check)
        return run(&self, config);
    size_t links = config->broker->links.count;
    printf("%s is valid: %s has %zu link%s\n", self.options.config, config->broker->name, links,
           links == 1 ? "" : "s");
    kbn_monitor_config_free(config);
    return KBN_EXIT_OK;
}
