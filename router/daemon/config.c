#include "kbn/base/file.h"
#include "kbn/knowledge/payloads.h"
#include "kbn/net/mqtt.h"
#include "kbn/net/nats.h"
#include "kbn/net/site_tls.h"
#include "kbn/router/daemon.h"
#include "kbn/router/mesh/core.h"
#include "kbn/router/mesh/sites.h"

static void check_login(const kbn_router_config *config, const kbn_mesh_broker *at, kbn_problems *problems) {
    kbn_login login = kbn_mesh_login(config->mesh, at);
    kbn_error err;
    if (!problems->count && (!kbn_login_check(&login, &err) || !kbn_nats_login_check(&login, &err)))
        kbn_problems_add(problems, config->options.local ? config->options.local : config->options.config, 0,
                         "%s", err.text);
}

static void check_site(const kbn_router_config *config, kbn_problems *problems) {
    const char *path = config->options.config;
    const kbn_mesh_broker *broker = config->broker;
    if (config->mesh->brokers.count > KBN_MAX_SITES)
        kbn_problems_add(problems, path, 0, "routers can join at most %d brokers", KBN_MAX_SITES);
    if (!kbn_urls_allow_router(&broker->urls))
        kbn_problems_add(
            problems, path, 0,
            "[broker %s] has no MQTT url and no NATS url; add a line such as \"url = mqtt://%s:1883\"",
            broker->name, broker->probe.host);
    check_login(config, broker, problems);
    for (size_t i = 0; i < broker->links.count; i++) {
        const char *to = broker->links.items[i].key.to;
        if (kbn_urls_count(&broker->links.items[i].urls, KBN_BROKER_SCHEMES))
            check_login(config, kbn_mesh_find_broker(config->mesh, to, NULL), problems);
        if (i >= KBN_MAX_PARALLEL_LINKS && broker->links.items[i - KBN_MAX_PARALLEL_LINKS].key.to == to)
            kbn_problems_add(problems, path, 0, "a router can use at most %d links to \"%s\"",
                             KBN_MAX_PARALLEL_LINKS, to);
    }
}

static void read_identity(kbn_router_config *config, kbn_problems *problems) {
    const kbn_router_options *options = &config->options;
    bool is_needed = config->broker->router_port;
    KBN_EACH (link, config->broker->links)
        is_needed |= link->is_direct;
    kbn_error err;
    if (is_needed && !problems->count &&
        !(config->tls = kbn_site_tls_context_new(&config->mesh->identity, config->broker->name, &err)))
        kbn_problems_add(problems, options->local ? options->local : options->config, 0, "%s", err.text);
}

static void read_api(kbn_router_config *config, kbn_problems *problems) {
    const kbn_aggregator_settings *settings = &config->mesh->aggregator;
    KBN_EACH (url, settings->urls)
        kbn_strings_add(&config->api.urls, url->text);
    config->api.ca_file = kbn_strdup(settings->ca_file);
    const char *token_file = config->options.token_file ? config->options.token_file : settings->token_file;
    kbn_error err;
    if (token_file && !(config->api.token = kbn_file_read_secret(token_file, &err)))
        kbn_problems_add(problems, token_file, 0, "%s", err.text);
}

static void read_ontology(kbn_router_config *config, kbn_problems *problems) {
    const kbn_knowledge_settings *settings = &config->mesh->knowledge;
    kbn_error err;
    config->ontology = kbn_ontology_load_whole(&settings->ontologies, settings->prefixes.items,
                                               settings->prefixes.count, &err);
    if (!config->ontology)
        kbn_problems_add(problems, config->options.config, 0, "ontologies: %s", err.text);
    else
        kbn_payloads_free(kbn_payloads_new(config->mesh, config->ontology, problems));
}

kbn_router_config *kbn_router_config_load(const kbn_router_options *options, kbn_problems *problems) {
    enum { MEMORY_LOG_BYTES = 16 << 20 };
    kbn_router_config *config = kbn_alloc(1, sizeof *config);
    kbn_mesh *mesh = kbn_mesh_load(options->config, options->local, problems);
    *config = (kbn_router_config){.options = *options, .mesh = mesh};
    mesh->router.watch_only |= options->watch_only;
    if (!options->data)
        mesh->router.log_bytes = KBN_MIN(mesh->router.log_bytes, MEMORY_LOG_BYTES);
    kbn_error err;
    if ((config->broker = kbn_mesh_find_broker(mesh, options->broker, &err)))
        check_site(config, problems);
    else if (mesh->brokers.count || !problems->count)
        kbn_problems_add(problems, options->config, 0, "--broker: %s", err.text);
    if (config->broker)
        read_identity(config, problems);
    read_api(config, problems);
    read_ontology(config, problems);
    if (!problems->count)
        return config;
    kbn_router_config_free(config);
    return NULL;
}

void kbn_router_config_free(kbn_router_config *config) {
    if (!config)
        return;
    kbn_mesh_free(config->mesh);
    kbn_ontology_free(config->ontology);
    SSL_CTX_free(config->tls);
    kbn_api_free(&config->api);
    free(config);
}
