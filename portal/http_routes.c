#include "http_routes.h"

#include <string.h>

#include "api/api.h"
#include "auth/auth.h"
#include "kbn/aggregator/cluster.h"
#include "kbn/model/demand.h"
#include "pages/pages.h"

static kbn_handler get_index;

#define PAGE(name) .handle = kbn_get_page, .page = &kbn_##name##_page
#define ASSET(type) .handle = kbn_get_asset, .content_type = (type), .at_once = true
#define SCRIPT ASSET("text/javascript; charset=utf-8")

/* Each row starts with the method, the path and the audience. The table is searched from the top, so the
 * busiest route stands first. */
static const kbn_http_route routes[] = {
    {"POST", "/api/v1/reports", KBN_FOR_BROKERS, .handle = kbn_post_reports,
     .raw_body_limit = KBN_MAX_REPORT_BYTES, .at_once = true},
    {"GET", "/api/v1", KBN_FOR_ANY_ROLE, .handle = get_index, .at_once = true},
    {"GET", "/api/v1/status", KBN_FOR_VIEWERS, .handle = kbn_get_status},
    {"GET", "/api/v1/network", KBN_FOR_VIEWERS, .handle = kbn_get_network},
    {"GET", "/api/v1/query", KBN_FOR_VIEWERS, .handle = kbn_get_query},
    {"GET", "/api/v1/alerts", KBN_FOR_VIEWERS, .handle = kbn_get_alerts},
    {"GET", "/api/v1/incidents", KBN_FOR_VIEWERS, .handle = kbn_get_incidents},
    {"POST", "/api/v1/acknowledgements", KBN_FOR_OPERATORS, .handle = kbn_post_acknowledgement,
     .has_draft = true},
    {"DELETE", "/api/v1/acknowledgements", KBN_FOR_OPERATORS, .handle = kbn_delete_acknowledgement},
    {"GET", "/api/v1/routes", KBN_FOR_ANY_ROLE, .handle = kbn_get_routes},
    {"GET", "/api/v1/why", KBN_FOR_VIEWERS, .handle = kbn_get_why},
    {"GET", "/api/v1/path", KBN_FOR_VIEWERS, .handle = kbn_get_path},
    {"GET", "/api/v1/routers", KBN_FOR_VIEWERS, .handle = kbn_get_routers, .at_once = true},
    {"POST", "/api/v1/routers", KBN_FOR_BROKERS, .handle = kbn_post_router,
     .raw_body_limit = KBN_MAX_ROUTER_STATUS_BYTES, .at_once = true},
    {"POST", "/api/v1/demand", KBN_FOR_BROKERS, .handle = kbn_post_demand,
     .raw_body_limit = KBN_MAX_DEMAND_BYTES, .at_once = true},
    {"GET", "/api/v1/flows", KBN_FOR_VIEWERS, .handle = kbn_get_flows},
    {"GET", "/api/v1/backlog", KBN_FOR_VIEWERS, .handle = kbn_get_backlog},
    {"GET", "/api/v1/map", KBN_FOR_BROKERS, .handle = kbn_get_map},
    {"GET", "/api/v1/history", KBN_FOR_VIEWERS, .handle = kbn_get_history, .csv = true, .at_once = true},
    {"GET", "/api/v1/availability", KBN_FOR_VIEWERS, .handle = kbn_get_availability, .csv = true,
     .at_once = true},
    {"GET", "/api/v1/events", KBN_FOR_ANY_ROLE, .handle = kbn_get_events},
    {"GET", "/api/v1/triples", KBN_FOR_VIEWERS, .handle = kbn_get_triples,
     .content_type = "text/plain; charset=utf-8"},
    {"GET", "/api/v1/triples/background", KBN_FOR_VIEWERS, .handle = kbn_get_background,
     .content_type = "text/turtle"},
    {"GET", "/api/v1/overrides", KBN_FOR_VIEWERS, .handle = kbn_get_overrides, .at_once = true},
    {"POST", "/api/v1/overrides", KBN_FOR_OPERATORS, .handle = kbn_post_override, .has_draft = true},
    {"DELETE", "/api/v1/overrides", KBN_FOR_OPERATORS, .handle = kbn_delete_override},
    {"GET", "/api/v1/rules", KBN_FOR_VIEWERS, .handle = kbn_get_rules},
    {"POST", "/api/v1/rules", KBN_FOR_ADMINS, .handle = kbn_post_rule, .has_draft = true},
    {"DELETE", "/api/v1/rules", KBN_FOR_ADMINS, .handle = kbn_delete_rule},
    {"GET", "/api/v1/backtest", KBN_FOR_OPERATORS, .handle = kbn_get_backtest, .at_once = true},
    {"DELETE", "/api/v1/brokers", KBN_FOR_ADMINS, .handle = kbn_delete_broker},
    {"GET", "/api/v1/tokens", KBN_FOR_ADMINS, .handle = kbn_get_accounts, .at_once = true},
    {"POST", "/api/v1/tokens", KBN_FOR_ADMINS, .handle = kbn_post_account, .has_draft = true},
    {"PUT", "/api/v1/tokens", KBN_FOR_ADMINS, .handle = kbn_put_account, .has_draft = true},
    {"DELETE", "/api/v1/tokens", KBN_FOR_ADMINS, .handle = kbn_delete_account},
    {"GET", "/api/v1/users", KBN_FOR_ADMINS, .handle = kbn_get_accounts, .at_once = true},
    {"POST", "/api/v1/users", KBN_FOR_ADMINS, .handle = kbn_post_account, .has_draft = true},
    {"PUT", "/api/v1/users", KBN_FOR_ADMINS, .handle = kbn_put_account, .has_draft = true},
    {"DELETE", "/api/v1/users", KBN_FOR_ADMINS, .handle = kbn_delete_account},
    {"POST", "/api/v1/users/password", KBN_FOR_VIEWERS, .handle = kbn_post_password},
    {"POST", "/api/v1/peer", KBN_FOR_PEERS, .handle = kbn_post_peer, .content_type = "application/json",
     .raw_body_limit = KBN_MAX_SHARING_BYTES},
    {"GET", "/metrics", KBN_FOR_VIEWERS, .handle = kbn_get_metrics,
     .content_type = "text/plain; version=0.0.4; charset=utf-8"},
    {"GET", "/healthz", KBN_FOR_ANYONE, .handle = kbn_get_health, .content_type = "text/plain",
     .at_once = true},

    {"GET", "/sign-in", KBN_FOR_ANYONE, .handle = kbn_get_sign_in, .page = &kbn_sign_in_page,
     .at_once = true},
    {"POST", "/sign-in", KBN_FOR_ANYONE, .handle = kbn_post_sign_in, .at_once = true},
    {"POST", "/sign-out", KBN_FOR_ANY_ROLE, .handle = kbn_post_sign_out, .at_once = true},
    {"GET", "/assets/portal.css", KBN_FOR_ANYONE, ASSET("text/css; charset=utf-8")},
    {"GET", "/assets/portal.js", KBN_FOR_ANYONE, SCRIPT},
    {"GET", "/assets/dom.js", KBN_FOR_ANYONE, SCRIPT},
    {"GET", "/assets/times.js", KBN_FOR_ANYONE, SCRIPT},
    {"GET", "/assets/live.js", KBN_FOR_ANYONE, SCRIPT},
    {"GET", "/assets/forms.js", KBN_FOR_ANYONE, SCRIPT},
    {"GET", "/assets/idiomorph.js", KBN_FOR_ANYONE, SCRIPT},
    {"GET", "/assets/icon.svg", KBN_FOR_ANYONE, ASSET("image/svg+xml")},

    {"GET", "/", KBN_FOR_VIEWERS, PAGE(home)},
    {"GET", "/map", KBN_FOR_VIEWERS, PAGE(map)},
    {"GET", "/matrix", KBN_FOR_VIEWERS, PAGE(matrix)},
    {"GET", "/links", KBN_FOR_VIEWERS, PAGE(links), .csv = true},
    {"GET", "/link", KBN_FOR_VIEWERS, PAGE(link)},
    {"GET", "/brokers", KBN_FOR_VIEWERS, PAGE(brokers), .csv = true},
    {"GET", "/broker", KBN_FOR_VIEWERS, PAGE(broker)},
    {"GET", "/incidents", KBN_FOR_VIEWERS, PAGE(incidents), .csv = true},
    {"GET", "/incident", KBN_FOR_VIEWERS, PAGE(incident)},
    {"GET", "/alerts", KBN_FOR_VIEWERS, PAGE(alerts), .csv = true},
    {"GET", "/overrides", KBN_FOR_VIEWERS, PAGE(overrides), .csv = true},
    {"GET", "/act", KBN_FOR_OPERATORS, PAGE(act)},
    {"GET", "/routes", KBN_FOR_VIEWERS, PAGE(routes), .csv = true},
    {"GET", "/flows", KBN_FOR_VIEWERS, PAGE(flows), .csv = true},
    {"GET", "/deliveries", KBN_FOR_VIEWERS, PAGE(deliveries), .csv = true},
    {"GET", "/messages", KBN_FOR_VIEWERS, PAGE(messages), .csv = true},
    {"GET", "/subscriptions", KBN_FOR_VIEWERS, PAGE(subscriptions), .csv = true},
    {"GET", "/kbn-table", KBN_FOR_VIEWERS, PAGE(table), .csv = true},
    {"GET", "/channels", KBN_FOR_VIEWERS, PAGE(channels), .csv = true},
    {"GET", "/rules", KBN_FOR_VIEWERS, PAGE(rules), .csv = true},
    {"GET", "/rule", KBN_FOR_VIEWERS, PAGE(rule)},
    {"GET", "/timeline", KBN_FOR_VIEWERS, PAGE(timeline), .csv = true},
    {"GET", "/availability", KBN_FOR_VIEWERS, PAGE(availability), .csv = true},
    {"GET", "/console", KBN_FOR_VIEWERS, PAGE(console)},
    {"GET", "/arrange", KBN_FOR_VIEWERS, PAGE(arrange)},
    {"POST", "/arrange", KBN_FOR_VIEWERS, .handle = kbn_post_arrange},
    {"GET", "/portlets", KBN_FOR_ADMINS, PAGE(portlets)},
    {"POST", "/portlets", KBN_FOR_ADMINS, .handle = kbn_post_portlet, .has_draft = true},
    {"DELETE", "/portlets", KBN_FOR_ADMINS, .handle = kbn_delete_portlet},
    {"GET", "/accounts", KBN_FOR_ADMINS, PAGE(accounts), .csv = true},
    {"GET", "/account", KBN_FOR_ADMINS, PAGE(account)},
    {"GET", "/profile", KBN_FOR_VIEWERS, PAGE(profile)},
};

const kbn_http_route *kbn_http_route_find(const char *method, const char *path) {
    for (const kbn_http_route *route = routes; route < routes + KBN_COUNT(routes); route++)
        if (strcmp(route->path, path) == 0 && (!method || strcmp(route->method, method) == 0))
            return route;
    return NULL;
}

char *kbn_http_route_methods(const char *path) {
    kbn_buffer methods = {0};
    for (const kbn_http_route *route = routes; route < routes + KBN_COUNT(routes); route++)
        if (strcmp(route->path, path) == 0)
            kbn_buffer_printf(&methods, "%s%s", methods.size ? ", " : "", route->method);
    return kbn_buffer_take(&methods);
}

static bool get_index(kbn_request *request, kbn_error *err) {
    (void)err;
    static const char *const audiences[] = {"anyone", "any", "broker", "viewer", "operator", "admin", "peer"};
    KBN_AUTO_DOCUMENT *index = kbn_document_new("api");
    for (const kbn_http_route *route = routes; route < routes + KBN_COUNT(routes); route++) {
        xmlNode *endpoint = kbn_element_add(index, "endpoint");
        kbn_set_text(endpoint, "method", route->method);
        kbn_set_text(endpoint, "path", route->path);
        kbn_set_text(endpoint, "role", audiences[route->audience]);
    }
    return kbn_answer_document(request, index);
}
