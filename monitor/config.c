#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/monitor/monitor.h"
#include "kbn/net/certificates.h"
#include "kbn/net/jetstream.h"
#include "kbn/net/mqtt.h"
#include "kbn/probes/prober.h"

static const char *token_file_of(const kbn_monitor_options *options, const kbn_mesh *mesh) {
    if (options->token_file)
        return options->token_file;
    return mesh->monitor.token_file ? mesh->monitor.token_file : mesh->aggregator.token_file;
}

static void read_identity(kbn_monitor_config *config, kbn_problems *problems) {
    const kbn_identity_settings *identity = &config->mesh->identity;
    kbn_certificate_ends ends = {0};
    kbn_error err;
    if (identity->tls_certificate &&
        !kbn_certificate_read_ends(identity->tls_certificate, identity->ca_file, &ends, &err))
        kbn_problems_add(problems, "[identity]", 0, "%s", err.text);
    config->certificate_ends_wall_ms = kbn_certificate_first_end(ends);
}

kbn_monitor_config *kbn_monitor_config_load(const kbn_monitor_options *options, kbn_problems *problems) {
    kbn_monitor_config *config = kbn_alloc(1, sizeof *config);
    kbn_mesh *mesh = kbn_mesh_load(options->config, options->local, problems);
    *config = (kbn_monitor_config){.options = *options, .mesh = mesh};
    kbn_error err;
    if (!(config->broker = kbn_mesh_find_broker(mesh, options->broker, &err)) &&
        (mesh->brokers.count || !problems->count))
        kbn_problems_add(problems, options->config, 0, "--broker: %s", err.text);
    const char *token_file = token_file_of(options, mesh);
    if (token_file && !(config->token = kbn_file_read_secret(token_file, &err)))
        kbn_problems_add(problems, token_file, 0, "%s", err.text);
    if (mesh->monitor.key_file && !(config->key = kbn_prober_read_key(mesh->monitor.key_file, &err)))
        kbn_problems_add(problems, mesh->monitor.key_file, 0, "%s", err.text);
    if (mesh->aggregator.ca_file && access(mesh->aggregator.ca_file, R_OK) != 0) {
        kbn_error_set_errno(&err, "cannot read the ca_file");
        kbn_problems_add(problems, mesh->aggregator.ca_file, 0, "%s", err.text);
    }
    read_identity(config, problems);
    if (!kbn_login_check(&mesh->monitor.login, &err))
        kbn_problems_add(problems, "[monitor]", 0, "%s", err.text);
    if (!kbn_jetstream_check(&mesh->jetstream, &err))
        kbn_problems_add(problems, "[jetstream]", 0, "%s", err.text);
    if (!problems->count)
        return config;
    kbn_monitor_config_free(config);
    return NULL;
}

void kbn_monitor_config_free(kbn_monitor_config *config) {
    if (!config)
        return;
    kbn_mesh_free(config->mesh);
    free(config->token);
    free(config->key);
    free(config);
}
