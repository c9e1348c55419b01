#include "doctor.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "commands.h"
#include "kbn/base/text.h"
#include "kbn/model/mosquitto.h"
#include "kbn/monitor/monitor.h"
#include "kbn/net/mqtt.h"
#include "output.h"

enum { MOSQUITTO_QUEUE = 1000, ENOUGH_DOWNTIME_S = 10 };
static const char *const verdict_names[] = {"ok", "warning", "problem"};

void kbnctl_add_finding(xmlNode *findings, kbnctl_verdict verdict, const char *check, const char *format,
                        ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(text);
    xmlNode *finding = kbn_element_add(findings, "finding");
    kbn_set_text(finding, "verdict", verdict_names[verdict]);
    kbn_set_text(finding, "check", check);
    kbn_set_text(finding, "text", text);
}

xmlNode *kbnctl_child_with(xmlNode *parent, const char *attribute, const char *value) {
    KBNCTL_EACH_CHILD (child, parent)
        if (kbn_text_equal(kbn_element_get(child, attribute), value))
            return child;
    return NULL;
}

static void check_queue(const kbn_mosquitto_config *mosquitto, bool assumed, double rate, xmlNode *findings) {
    int64_t queue = MOSQUITTO_QUEUE;
    KBN_EACH (option, mosquitto->options)
        if (kbn_text_equal(option->key, "max_queued_messages"))
            kbn_parse_integer(option->value, 0, INT32_MAX, &queue, NULL);
    const char *source = assumed ? " (Mosquitto's default; see --mosquitto)" : "";
    double covered_s = rate > 0 ? (double)queue / rate : 0;
    if (!queue)
        kbnctl_add_finding(findings, KBNCTL_OK, "queue",
                           "the broker keeps any number of messages for a router that is away");
    else if (rate <= 0)
        kbnctl_add_finding(findings, KBNCTL_OK, "queue",
                           "the broker keeps %" PRId64 " messages%s for a router that is away; none flow now",
                           queue, source);
    else
        kbnctl_add_finding(
            findings, covered_s < ENOUGH_DOWNTIME_S ? KBNCTL_WARNING : KBNCTL_OK, "queue",
            "at %.1f messages a second, the broker's %" PRId64 "%s cover %.1f s of router downtime%s", rate,
            queue, source, covered_s, covered_s < ENOUGH_DOWNTIME_S ? "; raise max_queued_messages" : "");
}

static void check_for_router(const kbn_router_config *config, const kbn_mosquitto_config *mosquitto,
                             const char *mosquitto_path, xmlNode *findings) {
    double rate = kbnctl_check_brokers(config, findings);
    kbnctl_check_nats_servers(config, findings);
    kbnctl_check_direct_links(config, findings);
    KBN_EACH (bridge, mosquitto->bridges)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "bridges",
                           "%s has \"connection %s\"; remove it if it carries topics that routers do",
                           mosquitto_path, bridge->name);
    if (rate >= 0)
        check_queue(mosquitto, !mosquitto_path, rate, findings);
}

/* The command line overrides the site's files, and the files override the environment. */
static void override_api(const kbnctl *ctl, kbn_api *api) {
    if (ctl->url)
        kbn_api_set_urls(api, ctl->url, NULL);
    if (!api->token)
        kbn_string_set(&api->token, ctl->api.token);
    if (ctl->ca_file || !api->ca_file)
        kbn_string_set(&api->ca_file, ctl->api.ca_file);
}

static void check_site(const kbnctl_site *site, xmlNode *findings) {
    kbnctl_check_aggregators(site, findings);
    kbnctl_check_security(site, findings);
    kbnctl_check_service(site, findings);
}

static int conclude(const kbnctl *ctl, xmlNode *findings) {
    static const kbnctl_column columns[] = {{"verdict", "VERDICT", KBNCTL_TEXT, false},
                                            {"check", "CHECK", KBNCTL_TEXT, false},
                                            {"text", "FINDING", KBNCTL_TEXT, false}};
    kbnctl_print(ctl, findings, &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No findings."});
    return kbnctl_child_with(findings, "verdict", verdict_names[KBNCTL_PROBLEM]) ? KBN_EXIT_FAILURE
                                                                                 : KBN_EXIT_OK;
}

static int examine_router(const kbnctl *ctl, const kbn_router_options *site, const char *mosquitto_path) {
    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config mosquitto = {0};
    kbn_error err;
    if (mosquitto_path && !kbn_mosquitto_read(mosquitto_path, &mosquitto, &err))
        return kbnctl_fail(ctl, &err);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_router_config *config = kbn_router_config_load(site, &problems);
    kbn_problems_print(&problems);
    if (!config)
        return KBN_EXIT_USAGE;
    override_api(ctl, &config->api);
    KBN_AUTO_DOCUMENT *findings = kbn_document_new("findings");
    check_site(
        &(kbnctl_site){
            .mesh = config->mesh, .broker = config->broker, .api = &config->api, .has_router = true},
        findings);
    check_for_router(config, &mosquitto, mosquitto_path, findings);
    kbn_router_config_free(config);
    return conclude(ctl, findings);
}

static int examine_monitor(const kbnctl *ctl, const kbn_router_options *site) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_monitor_config *config =
        kbn_monitor_config_load(&(kbn_monitor_options){site->config, site->local, .broker = site->broker,
                                                       .token_file = site->token_file},
                                &problems);
    kbn_problems_print(&problems);
    if (!config)
        return KBN_EXIT_USAGE;
    KBN_AUTO(kbn_api_free)
    kbn_api api = {.token = kbn_strdup(config->token),
                   .ca_file = kbn_strdup(config->mesh->aggregator.ca_file)};
    const kbn_urls *urls = kbn_mesh_aggregators_of(config->mesh, config->broker->domain);
    KBN_EACH (url, *urls)
        kbn_strings_add(&api.urls, url->text);
    override_api(ctl, &api);
    KBN_AUTO_DOCUMENT *findings = kbn_document_new("findings");
    check_site(
        &(kbnctl_site){.mesh = config->mesh, .broker = config->broker, .api = &api, .has_router = false},
        findings);
    kbn_monitor_config_free(config);
    return conclude(ctl, findings);
}

static bool can_have_router(const kbn_router_options *site) {
    KBN_AUTO(kbn_problems_free) kbn_problems reported_later = {0};
    kbn_mesh *mesh = kbn_mesh_load(site->config, site->local, &reported_later);
    const kbn_mesh_broker *broker = kbn_mesh_find_broker(mesh, site->broker, NULL);
    bool can = broker && kbn_urls_allow_router(&broker->urls) && kbn_mesh_expects_router(broker);
    kbn_mesh_free(mesh);
    return can;
}

int kbnctl_doctor(kbnctl *ctl, int argc, char **argv) {
    kbn_router_options site = {0};
    const char *mosquitto = NULL;
    bool monitor_only = false, has_router = false;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file", .value = &site.config},
        {"broker", "NAME", "the site that this host belongs to", .value = &site.broker},
        {"local", "FILE", "this host's own settings and credentials", .value = &site.local},
        {"mosquitto", "FILE", "the broker's configuration, for its queue and bridges", .value = &mosquitto},
        {"monitor-only", NULL, "leave out the router's checks, as for a broker that is only monitored",
         .flag = &monitor_only},
        {"router", NULL, "make them also for a NATS server that no flow names", .flag = &has_router},
    };
    kbn_command_line line = {
        .name = "kbnctl doctor",
        .synopsis = "--config FILE --broker NAME [OPTIONS]",
        .about =
            "Checks a site's token, certificates, probes and clock, and what its monitor learns of its "
            "broker.\n"
            "For its router it also checks logins, ACLs, leftover bridges, what the broker can do, and how\n"
            "much downtime the broker's queue covers. It exits with 1 on a problem.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS | KBNCTL_NO_PROFILE, line, argc, argv))
        return ctl->exit_code;
    if (!site.config || !site.broker)
        return kbn_usage_error(line.name, "%s is required", site.config ? "--broker NAME" : "--config FILE");
    if (monitor_only && (mosquitto || has_router))
        return kbn_usage_error(line.name, "%s is for the router's checks; leave out --monitor-only",
                               mosquitto ? "--mosquitto" : "--router");
    site.token_file = ctl->token_file;
    signal(SIGPIPE, SIG_IGN);
    return mosquitto || has_router || (!monitor_only && can_have_router(&site))
               ? examine_router(ctl, &site, mosquitto)
               : examine_monitor(ctl, &site);
}
