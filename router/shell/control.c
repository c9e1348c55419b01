/* All that passes between the router and the aggregators. Forwarding waits for none of it. */
#include <stdio.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "shell/shell.h"

enum { REPORT_MS = 2000, REPORT_GAP_MS = 250, CALL_MS = 5000, SAVE_MAP_MS = 1000, MAP_REFRESH_MS = 10000 };

typedef struct {
    kbn_http_call *call;
    bool refused;
} report_line;

struct kbn_control {
    kbn_router *router;
    kbn_api api;
    kbn_http *http;
    kbn_follower *follower;
    bool failing;
    kbn_uuid_text digest;
    uv_timer_t *report_timer, *map_timer;
    int64_t reported_ms;
    report_line reports[KBN_MAX_API_URLS];
    kbn_link_remedies remedies;
    char *map_path, *map_version;
    json_t *unsaved_map;
};

static bool adopt_map(kbn_control *self, const json_t *document, kbn_error *err) {
    KBN_AUTO(kbn_map_free) kbn_map map;
    if (!kbn_map_parse(document, &map, err))
        return false;
    kbn_core_set_map(self->router->core, &map);
    kbn_string_set(&self->map_version, kbn_json_text(document, "version"));
    return true;
}

/* Not synced, which could stall the loop: a map that a power cut has spoiled is only a first start. */
static void save_map(uv_timer_t *timer) {
    kbn_control *self = timer->data;
    KBN_AUTO_FREE char *draft = kbn_format("%s.new", self->map_path);
    if (json_dump_file(self->unsaved_map, draft, JSON_COMPACT) != 0 || rename(draft, self->map_path) != 0)
        kbn_log_warning("cannot write %s", self->map_path);
    json_decref(self->unsaved_map);
    self->unsaved_map = NULL;
}

static void load_map(kbn_control *self) {
    json_auto_t *document = json_load_file(self->map_path, 0, NULL);
    if (document && adopt_map(self, document, NULL))
        kbn_log_info("starting with the last map that an aggregator gave");
}

static bool on_map(void *context, json_t *document, kbn_error *err) {
    kbn_control *self = context;
    if (!adopt_map(self, document, err))
        return false;
    kbn_core_set_guided(self->router->core, true);
    if (!self->map_path)
        return true;
    if (!self->unsaved_map)
        kbn_timer_set(self->map_timer, save_map, SAVE_MAP_MS);
    json_decref(self->unsaved_map);
    self->unsaved_map = json_incref(document);
    return true;
}

static kbn_http_call *call(kbn_control *self, const char *base, const char *path, kbn_http_request request) {
    KBN_AUTO_FREE char *url = kbn_format("%s%s", base, path);
    request.url = url;
    request.token = self->api.token;
    request.ca_file = self->api.ca_file;
    request.timeout_ms = CALL_MS;
    return kbn_http_start(self->http, &request);
}

static void on_event(void *context, const char *kind, const char *data) {
    kbn_control *self = context;
    bool alert = strcmp(kind, "alert") == 0;
    if (alert || strcmp(kind, "reroute") == 0)
        kbn_publish_event(self->router, kind, data);
    json_auto_t *event = alert || strcmp(kind, "firing") == 0 ? json_loads(data, 0, NULL) : NULL;
    if (event && alert)
        kbn_link_remedies_take(self->router, &self->remedies, event);
    else if (event)
        kbn_link_remedies_take_all(self->router, &self->remedies, json_object_get(event, "alerts"));
}

static void on_connected(void *context, const char *url) {
    kbn_control *self = context;
    kbn_log_info("following the routes of %s", url);
    kbn_liaison_follow(self->router->liaison, url);
    self->failing = false;
    kbn_control_report_soon(self);
}

static void on_failure(void *context, const kbn_error *err) {
    kbn_control *self = context;
    if (!self->failing)
        kbn_log_warning("%s; routing by heartbeats until an aggregator answers", err->text);
    self->failing = true;
    kbn_core_set_guided(self->router->core, false);
}

static void on_reported(void *context, const kbn_http_answer *answer) {
    report_line *line = context;
    line->call = NULL;
    bool refused = answer->status >= 400;
    kbn_error err;
    if (refused && !line->refused && !kbn_api_explain("an aggregator", answer, &err))
        kbn_log_warning("the router's counters were refused: %s", err.text);
    line->refused = refused;
}

static void report(uv_timer_t *timer) {
    kbn_control *self = timer->data;
    self->reported_ms = kbn_steady_ms();
    kbn_timer_set(timer, report, REPORT_MS);
    KBN_AUTO(kbn_router_status_free)
    kbn_router_status status = kbn_core_status(self->router->core, kbn_now());
    status.interval_ms = REPORT_MS;
    status.mesh = self->digest.text;
    for (size_t i = 0; i < status.links.count; i++)
        status.links.items[i].url = kbn_link_url(kbn_core_links(self->router->core)->items[i]);
    KBN_AUTO_BUFFER xml = {0};
    kbn_router_status_write(&status, &xml);
    const char *headers[] = {"Content-Type: application/xml", NULL};
    for (size_t i = 0; i < KBN_MIN(self->api.urls.count, KBN_COUNT(self->reports)); i++)
        if (!self->reports[i].call)
            self->reports[i].call = call(self, self->api.urls.items[i], "/api/v1/routers?format=json",
                                         (kbn_http_request){.headers = headers,
                                                            .body = xml.data,
                                                            .body_size = xml.size,
                                                            .on_done = on_reported,
                                                            .context = &self->reports[i]});
}

void kbn_control_report_soon(kbn_control *self) {
    if (self && self->follower)
        kbn_timer_set(self->report_timer, report, self->reported_ms + REPORT_GAP_MS - kbn_steady_ms());
}

static void add_change(kbn_buffer *event, const kbn_hop_change *change) {
    kbn_buffer_add_text(event, "{\"to\":");
    kbn_buffer_add_json(event, change->to);
    kbn_buffer_add_text(event, ",\"old_next\":");
    kbn_buffer_add_json(event, change->old_next);
    kbn_buffer_add_text(event, ",\"next\":");
    kbn_buffer_add_json(event, change->next);
    kbn_buffer_printf(event, ",\"cost\":%s}", change->next ? kbn_milli_format(change->cost).text : "null");
}

void kbn_control_rerouted(void *context, const kbn_hop_change *changes, size_t count, bool by_map) {
    kbn_router *router = context;
    const char *version = router->control ? router->control->map_version : NULL;
    KBN_AUTO_BUFFER event = {0};
    kbn_buffer_add_text(&event, "{\"version\":");
    kbn_buffer_add_json(&event, version ? version : "");
    kbn_buffer_add_text(&event, ",\"from\":");
    kbn_buffer_add_json(&event, router->config->broker->name);
    kbn_buffer_add_text(&event, ",\"reason\":\"the routers' heartbeats\",\"changes\":[");
    for (size_t i = 0; i < count; i++) {
        kbn_buffer_add_text(&event, i ? "," : "");
        add_change(&event, &changes[i]);
        kbn_log_info("%s for %s: next %s, was %s",
                     router->config->mesh->router.watch_only ? "would reroute" : "reroute", changes[i].to,
                     changes[i].next ? changes[i].next : "none",
                     changes[i].old_next ? changes[i].old_next : "none");
    }
    kbn_buffer_add_text(&event, "]}");
    if (!by_map)
        kbn_publish_event(router, "reroute", event.data);
}

static bool same_api(const kbn_api *a, const kbn_api *b) {
    bool same = a->urls.count == b->urls.count && kbn_text_equal(a->token, b->token) &&
                kbn_text_equal(a->ca_file, b->ca_file);
    for (size_t i = 0; same && i < a->urls.count; i++)
        same = kbn_text_equal(a->urls.items[i], b->urls.items[i]);
    return same;
}

static void follow(kbn_control *self, const kbn_router_config *config) {
    kbn_follower_stop(self->follower);
    self->follower = NULL;
    uv_timer_stop(self->report_timer);
    kbn_api_free(&self->api);
    self->api = kbn_api_copy(&config->api);
    if (self->api.urls.count)
        self->follower = kbn_follower_start(
            self->router->loop,
            &(kbn_follower_options){&self->api, config->broker->name, .firing = true,
                                    .document = "/api/v1/map", .refresh_ms = MAP_REFRESH_MS,
                                    .on_document = on_map, .on_connected = on_connected, .on_event = on_event,
                                    .on_failure = on_failure, .context = self});
    else
        kbn_core_set_map(self->router->core, &(kbn_map){0});
}

void kbn_control_configure(kbn_control *self) {
    const kbn_router_config *config = self->router->config;
    kbn_uuid_text digest = kbn_mesh_digest(config->mesh);
    /* Following anew brings the alerts that fire, whose remedies may have changed. */
    if (!same_api(&self->api, &config->api) || strcmp(digest.text, self->digest.text) != 0)
        follow(self, config);
    self->digest = digest;
    kbn_control_report_soon(self);
}

kbn_control *kbn_control_open(kbn_router *router) {
    kbn_control *self = kbn_alloc(1, sizeof *self);
    const char *folder = router->config->options.data;
    *self = (kbn_control){router, .http = kbn_http_open(router->loop),
                          .report_timer = kbn_timer_new(router->loop, self),
                          .map_timer = kbn_timer_new(router->loop, self),
                          .map_path = folder ? kbn_format("%s/map.json", folder) : NULL};
    if (folder && router->config->api.urls.count)
        load_map(self);
    return self;
}

void kbn_control_close(kbn_control *self) {
    if (!self)
        return;
    if (self->unsaved_map)
        save_map(self->map_timer);
    kbn_follower_stop(self->follower);
    kbn_http_close(self->http);
    kbn_handle_free(self->report_timer);
    kbn_handle_free(self->map_timer);
    kbn_link_remedies_free(&self->remedies);
    kbn_api_free(&self->api);
    free(self->map_path);
    free(self->map_version);
    free(self);
}
