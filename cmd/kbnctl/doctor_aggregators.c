/* What the aggregators know of a site. An administrator's token reads the network document; the site's own
 * token reads only the map and its alerts, which tell nearly the same. */
#include <string.h>

#include "doctor.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/client/follower.h"
#include "kbn/model/router_status.h"
#include "output.h"

enum { DATE_STEP_MS = 1000, CLOCK_SLACK_MS = 250 };

static const char silent_site[] = "this site does not report; see whether its monitor runs";
static const char unknown_site[] = "the aggregator does not know this site, or the token is another's";

static void check_clock(const kbn_api *api, xmlNode *findings) {
    KBN_AUTO_FREE char *url = kbn_format("%s/healthz", api->urls.items[0]);
    kbn_http_answer answer;
    int64_t asked_ms = kbn_wall_ms();
    kbn_http_fetch(&(kbn_http_request){.url = url, .ca_file = api->ca_file}, &answer);
    kbn_buffer_free(&answer.body);
    int64_t its_ms = answer.date_wall_ms;
    int64_t least_off_ms = KBN_MAX(asked_ms - its_ms - DATE_STEP_MS, its_ms - kbn_wall_ms());
    if (!its_ms)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "clock", "the aggregator does not tell its time");
    else if (least_off_ms > CLOCK_SLACK_MS)
        kbnctl_add_finding(
            findings, KBNCTL_WARNING, "clock",
            "this host is %s %s the aggregator; run NTP, or the older of two retained values may win",
            kbn_age_format(least_off_ms + DATE_STEP_MS / 2).text, its_ms < asked_ms ? "ahead of" : "behind");
    else
        kbnctl_add_finding(findings, KBNCTL_OK, "clock", "within a second or so of the aggregator's");
}

static void check_probes(xmlNode *broker, xmlNode *findings) {
    if (!kbn_text_equal(kbn_element_get(broker, "state"), "up")) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "probes", "%s", silent_site);
        return;
    }
    KBNCTL_EACH_CHILD (link, broker) {
        const char *to = kbn_element_get(link, "to"), *state = kbn_element_get(link, "state");
        const char *reason = kbn_element_get(link, "reason");
        if (!to || !state || kbn_text_equal(kbn_element_get(link, "kind"), "client"))
            continue;
        bool unknown = kbn_text_equal(state, "unknown");
        kbnctl_add_finding(findings, kbn_text_equal(state, "up") ? KBNCTL_OK : KBNCTL_PROBLEM, "probes",
                           "the link to %s is %s%s%s%s", to, state, reason ? ": " : "", reason ? reason : "",
                           unknown ? "; see that its monitor runs, and that UDP passes" : "");
    }
}

static void check_router(const kbn_api *api, const kbnctl_site *site, xmlNode *findings) {
    KBN_AUTO_DOCUMENT *routers = kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/routers"}, NULL);
    xmlNode *router = routers ? kbnctl_child_with(routers, "broker", site->broker->name) : NULL;
    if (!router || !kbn_text_equal(kbn_element_get(router, "state"), "up"))
        kbnctl_add_finding(findings, KBNCTL_WARNING, "router", "this site's router does not report");
    else if (!kbn_text_equal(kbn_element_get(router, "mesh"), kbn_mesh_digest(site->mesh).text))
        kbnctl_add_finding(findings, KBNCTL_WARNING, "router",
                           "it runs another mesh file than this one; send it SIGHUP");
    else if (!kbn_element_get(router, "problem"))
        kbnctl_add_finding(findings, KBNCTL_OK, "router", "it reports, and runs this mesh file");
    else if (!xmlFirstElementChild(router)) /* An aggregator that has just started knows only this. */
        kbnctl_add_finding(findings, KBNCTL_WARNING, "router", "%s", kbn_element_get(router, "problem"));
    if (!router)
        return;
    KBNCTL_EACH_CHILD (child, router) {
        const char *name = kbn_element_get(child, "name"), *cause = kbn_element_get(child, "cause");
        if (name && cause)
            kbnctl_add_finding(findings, KBNCTL_WARNING, "router", "%s: %s", name, cause);
    }
}

typedef struct {
    kbn_follower *follower;
    json_t *firing;
    kbn_error failure;
} listener;

static void on_event(void *context, const char *kind, const char *data) {
    listener *self = context;
    if (strcmp(kind, "firing") != 0)
        return;
    self->firing = json_loads(data, 0, NULL);
    kbn_follower_stop(self->follower);
}

static void on_failure(void *context, const kbn_error *err) {
    listener *self = context;
    self->failure = *err;
    kbn_follower_stop(self->follower);
}

/* Returns whether the site's monitor appears to be reporting. */
static bool check_alerts(const kbn_api *api, const char *name, xmlNode *findings) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    listener self = {0};
    self.follower = kbn_follower_start(&loop, &(kbn_follower_options){.api = api,
                                                                      .broker = name,
                                                                      .firing = true,
                                                                      .on_event = on_event,
                                                                      .on_failure = on_failure,
                                                                      .context = &self});
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    json_auto_t *firing = self.firing;
    const json_t *alerts = json_object_get(firing, "alerts");
    if (!alerts)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "alerts", "they cannot be read: %s", self.failure.text);
    else if (!json_array_size(alerts))
        kbnctl_add_finding(findings, KBNCTL_OK, "alerts", "none fires for this site");
    bool reports = true;
    for (size_t i = 0; i < json_array_size(alerts); i++) {
        const char *rule = "", *summary = "", *broker = NULL;
        json_unpack(json_array_get(alerts, i), "{s?s,s?s,s?s}", "rule", &rule, "summary", &summary, "broker",
                    &broker);
        kbnctl_add_finding(findings, KBNCTL_WARNING, "alerts", "%s fires%s%s", rule, *summary ? ": " : "",
                           summary);
        reports &= strcmp(rule, "broker-silent") != 0 || !kbn_text_equal(broker, name);
    }
    return reports;
}

static void check_by_map(const kbn_api *api, const kbn_mesh_broker *own, xmlNode *map, xmlNode *findings) {
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "from", own->name);
    if (!kbn_api_call(api, &(kbn_api_request){.path = "/api/v1/routes", .query = query.data}, NULL, NULL)) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "probes", "%s", unknown_site);
        return;
    }
    if (!check_alerts(api, own->name, findings)) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "probes", "%s", silent_site);
        return;
    }
    xmlNode *broker = kbnctl_child_with(map, "id", own->name);
    KBN_EACH (link, own->links) {
        bool usable = kbnctl_child_with(broker, "id", kbn_uuid_format(kbn_link_id(&link->key)).text);
        kbnctl_add_finding(
            findings, usable ? KBNCTL_OK : KBNCTL_PROBLEM, "probes", "%s is %s",
            kbn_link_describe(&link->key).text,
            usable ? "on the map"
                   : "off the map: down, disabled by a rule, or not measured; see that both monitors "
                     "run, and that UDP passes");
    }
}

static void check_site(const kbnctl_site *site, const kbn_api *api, xmlNode *map, xmlNode *findings) {
    check_clock(api, findings);
    kbn_error err;
    KBN_AUTO_DOCUMENT *network = kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/network"}, &err);
    if (!network && err.fault == KBN_FAULT_DENIED) {
        check_by_map(api, site->broker, map, findings);
        return;
    }
    xmlNode *broker = kbnctl_child_with(network, "id", site->broker->name);
    if (broker)
        check_probes(broker, findings);
    else
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "probes", "%s", network ? unknown_site : err.text);
    if (site->has_router)
        check_router(api, site, findings);
}

void kbnctl_check_aggregators(const kbnctl_site *site, xmlNode *findings) {
    bool seen = false;
    KBN_EACH (url, site->api->urls) {
        kbn_api one = {.urls = {.items = url, .count = 1, .capacity = 1},
                       .token = site->api->token,
                       .ca_file = site->api->ca_file};
        kbn_error err;
        KBN_AUTO_DOCUMENT *map = kbn_api_document(&one, &(kbn_api_request){.path = "/api/v1/map"}, &err);
        if (!map) {
            bool named = strstr(err.text, *url);
            kbnctl_add_finding(findings, KBNCTL_PROBLEM, "token", "%s%s%s", named ? "" : *url,
                               named ? "" : ": ", err.text);
            continue;
        }
        kbnctl_add_finding(findings, KBNCTL_OK, "token", "%s gives the map", *url);
        if (!seen)
            check_site(site, &one, map, findings);
        seen = true;
    }
    if (!site->api->urls.count)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "token",
                           "the mesh file has no aggregator, so probes and clocks are not checked");
}
