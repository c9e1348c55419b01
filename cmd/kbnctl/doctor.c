#include "doctor.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/model/mosquitto.h"
#include "kbn/model/router_status.h"
#include "output.h"

enum { CLOCK_SLACK_MS = 1000, MOSQUITTO_QUEUE = 1000, ENOUGH_DOWNTIME_S = 10 };
static const char *const verdict_names[] = {"ok", "warning", "problem"};

void kbnctl_find(xmlNode *findings, kbnctl_verdict verdict, const char *check, const char *format, ...) {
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

static xmlNode *child_with(xmlNode *parent, const char *attribute, const char *value) {
    KBNCTL_EACH_CHILD (child, parent)
        if (kbn_text_equal(kbn_element_get(child, attribute), value))
            return child;
    return NULL;
}

static void check_probes(xmlNode *broker, xmlNode *findings) {
    if (!kbn_text_equal(kbn_element_get(broker, "state"), "up")) {
        kbnctl_find(findings, KBNCTL_PROBLEM, "probes",
                    "this site does not report; see whether its monitor runs");
        return;
    }
    KBNCTL_EACH_CHILD (link, broker) {
        const char *to = kbn_element_get(link, "to"), *state = kbn_element_get(link, "state");
        const char *reason = kbn_element_get(link, "reason");
        if (!to || !state || kbn_text_equal(kbn_element_get(link, "kind"), "client"))
            continue;
        bool unknown = kbn_text_equal(state, "unknown");
        kbnctl_find(findings, kbn_text_equal(state, "up") ? KBNCTL_OK : KBNCTL_PROBLEM, "probes",
                    "the link to %s is %s%s%s%s", to, state, reason ? ": " : "", reason ? reason : "",
                    unknown ? "; see that its monitor runs, and that UDP passes" : "");
    }
}

static void check_network(const kbn_api *api, const char *name, xmlNode *findings) {
    kbn_error err;
    int64_t asked_ms = kbn_wall_ms(), its_ms;
    KBN_AUTO_DOCUMENT *network = kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/network"}, &err);
    const char *time = network ? kbn_element_get(network, "time") : NULL;
    if (time && kbn_time_parse(time, &its_ms, NULL)) {
        int64_t off_ms = KBN_MAX(asked_ms - its_ms, its_ms - kbn_wall_ms());
        if (off_ms > CLOCK_SLACK_MS)
            kbnctl_find(
                findings, KBNCTL_WARNING, "clock",
                "this host is %s %s the aggregator; run NTP, or the older of two retained values may win",
                kbn_age_format(off_ms).text, its_ms < asked_ms ? "ahead of" : "behind");
        else
            kbnctl_find(findings, KBNCTL_OK, "clock", "within a second of the aggregator's");
    }
    xmlNode *broker = network ? child_with(network, "id", name) : NULL;
    if (broker)
        check_probes(broker, findings);
    else
        kbnctl_find(findings, KBNCTL_PROBLEM, "probes", "%s",
                    network ? "the aggregator does not know this site, or the token is another's" : err.text);
}

static void check_router(const kbn_api *api, const kbn_router_config *config, xmlNode *findings) {
    KBN_AUTO_DOCUMENT *routers = kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/routers"}, NULL);
    xmlNode *router = routers ? child_with(routers, "broker", config->broker->name) : NULL;
    if (!router || !kbn_text_equal(kbn_element_get(router, "state"), "up"))
        kbnctl_find(findings, KBNCTL_WARNING, "router", "this site's router does not report");
    else if (!kbn_text_equal(kbn_element_get(router, "mesh"), kbn_mesh_digest(config->mesh).text))
        kbnctl_find(findings, KBNCTL_WARNING, "router",
                    "it runs another mesh file than this one; send it SIGHUP");
    else if (kbn_element_get(router, "problem"))
        kbnctl_find(findings, KBNCTL_WARNING, "router", "its latest trouble: %s",
                    kbn_element_get(router, "problem"));
    else
        kbnctl_find(findings, KBNCTL_OK, "router", "it reports, and runs this mesh file");
}

static void check_aggregators(const kbn_router_config *config, xmlNode *findings) {
    bool seen = false;
    KBN_EACH (url, config->api.urls) {
        kbn_api one = {{url, 1, 1}, config->api.token, config->api.ca_file};
        kbn_error err;
        if (!kbn_api_call(&one, &(kbn_api_request){.path = "/api/v1/map"}, NULL, &err)) {
            kbnctl_find(findings, KBNCTL_PROBLEM, "token", "%s", err.text);
            continue;
        }
        kbnctl_find(findings, KBNCTL_OK, "token", "%s gives the map", *url);
        if (!seen) {
            check_network(&one, config->broker->name, findings);
            check_router(&one, config, findings);
        }
        seen = true;
    }
    if (!config->api.urls.count)
        kbnctl_find(findings, KBNCTL_WARNING, "token",
                    "the mesh file has no aggregator, so probes and clocks are not checked");
}

static void check_queue(const kbn_mosquitto_config *mosquitto, bool assumed, double rate, xmlNode *findings) {
    int64_t queue = MOSQUITTO_QUEUE;
    KBN_EACH (option, mosquitto->options)
        if (kbn_text_equal(option->key, "max_queued_messages"))
            kbn_parse_integer(option->value, 0, INT32_MAX, &queue, NULL);
    const char *source = assumed ? " (Mosquitto's default; see --mosquitto)" : "";
    double covered_s = rate > 0 ? (double)queue / rate : 0;
    if (!queue)
        kbnctl_find(findings, KBNCTL_OK, "queue",
                    "the broker keeps any number of messages for a router that is away");
    else if (rate <= 0)
        kbnctl_find(findings, KBNCTL_OK, "queue",
                    "the broker keeps %" PRId64 " messages%s for a router that is away; none flow now", queue,
                    source);
    else
        kbnctl_find(findings, covered_s < ENOUGH_DOWNTIME_S ? KBNCTL_WARNING : KBNCTL_OK, "queue",
                    "at %.1f messages a second, the broker's %" PRId64 "%s cover %.1f s of router downtime%s",
                    rate, queue, source, covered_s,
                    covered_s < ENOUGH_DOWNTIME_S ? "; raise max_queued_messages" : "");
}

static int examine(const kbnctl *ctl, const kbn_router_config *config, const char *mosquitto_path) {
    static const kbnctl_column columns[] = {{"verdict", "VERDICT", KBNCTL_TEXT, false},
                                            {"check", "CHECK", KBNCTL_TEXT, false},
                                            {"text", "FINDING", KBNCTL_TEXT, false}};
    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config mosquitto = {0};
    kbn_error err;
    if (mosquitto_path && !kbn_mosquitto_read(mosquitto_path, &mosquitto, &err))
        return kbnctl_fail(ctl, &err);
    KBN_AUTO_DOCUMENT *findings = kbn_document_new("findings");
    check_aggregators(config, findings);
    double rate = kbnctl_visit_brokers(config, findings);
    KBN_EACH (bridge, mosquitto.bridges)
        kbnctl_find(findings, KBNCTL_WARNING, "bridges",
                    "%s has \"connection %s\"; remove it if it carries topics that routers do",
                    mosquitto_path, bridge->name);
    if (rate >= 0)
        check_queue(&mosquitto, !mosquitto_path, rate, findings);
    kbnctl_print(ctl, findings, &(kbnctl_table){KBNCTL_COLUMNS(columns), "No findings."});
    return child_with(findings, "verdict", verdict_names[KBNCTL_PROBLEM]) ? KBN_EXIT_FAILURE : KBN_EXIT_OK;
}

int kbnctl_doctor(kbnctl *ctl, int argc, char **argv) {
    kbn_router_options site = {0};
    const char *mosquitto = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file", .value = &site.config},
        {"broker", "NAME", "the site that this host belongs to", .value = &site.broker},
        {"local", "FILE", "this host's own settings and credentials", .value = &site.local},
        {"mosquitto", "FILE", "the broker's configuration, for its queue and bridges", .value = &mosquitto},
    };
    kbn_command_line line = {
        "kbnctl doctor", "--config FILE --broker NAME [OPTIONS]",
        "Checks a site as its router sees it: tokens, probes, clock, logins, ACLs, leftover bridges,\n"
        "and how much router downtime the broker's queue covers. It exits with 1 on a problem.",
        .options = options, .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (!site.config || !site.broker)
        return kbn_usage_error(line.name, "%s is required", site.config ? "--broker NAME" : "--config FILE");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_router_config *config = kbn_router_config_load(&site, &problems);
    kbn_problems_print(&problems);
    if (!config)
        return KBN_EXIT_USAGE;
    if (ctl->url)
        kbn_api_set_urls(&config->api, ctl->url, NULL);
    if (ctl->api.token && (ctl->token_file || !config->api.token))
        kbn_string_set(&config->api.token, ctl->api.token);
    if (ctl->ca_file)
        kbn_string_set(&config->api.ca_file, ctl->ca_file);
    signal(SIGPIPE, SIG_IGN);
    int exit_code = examine(ctl, config, mosquitto);
    kbn_router_config_free(config);
    return exit_code;
}
