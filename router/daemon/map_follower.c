#include "map_follower.h"

#include <stdio.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/client/follower.h"
#include "kbn/net/handle.h"
#include "remedies.h"

enum { SAVE_DELAY_MS = 1000, REFRESH_MS = 10000 };

struct kbn_map_follower {
    uv_loop_t *loop;
    const kbn_router_config *config;
    kbn_pipeline *pipeline;
    const kbn_egress *egress;
    kbn_status_reporter *status;
    kbn_demand_reporter *demand;

    /* The follower was started with these, and outlives a reload that leaves them as they are. */
    kbn_api api;
    kbn_uuid_text mesh_digest;
    kbn_follower *follower;
    bool failing;
    kbn_link_remedies remedies;

    char *map_version;
    char *map_path; /* It is NULL if the router has no folder. */
    json_t *unsaved_map;
    uv_timer_t *save_timer;
};

static kbn_core *core_of(const kbn_map_follower *self) {
    return kbn_pipeline_core(self->pipeline);
}

/* ---- The map ---- */

static bool adopt_map(kbn_map_follower *self, const json_t *document, kbn_error *err) {
    KBN_AUTO(kbn_map_free) kbn_map map;
    if (!kbn_map_parse(document, &map, err))
        return false;
    kbn_core_set_map(core_of(self), &map);
    kbn_string_set(&self->map_version, kbn_json_text(document, "version"));
    return true;
}

/* The file is not synced, which could stall the loop. A router whose map a power cut has spoiled starts
 * without. */
static void save_map(uv_timer_t *timer) {
    kbn_map_follower *self = timer->data;
    KBN_AUTO_FREE char *draft = kbn_format("%s.new", self->map_path);
    if (json_dump_file(self->unsaved_map, draft, JSON_COMPACT) != 0 || rename(draft, self->map_path) != 0)
        kbn_log_warning("cannot write %s", self->map_path);
    json_decref(self->unsaved_map);
    self->unsaved_map = NULL;
}

static void load_map(kbn_map_follower *self) {
    json_auto_t *document = json_load_file(self->map_path, 0, NULL);
    if (document && adopt_map(self, document, NULL))
        kbn_log_info("starting with the last map that an aggregator gave");
}

const char *kbn_map_follower_version(const kbn_map_follower *self) {
    return self->map_version ? self->map_version : "";
}

/* ---- What the aggregator sends ---- */

static bool on_map(void *context, json_t *document, kbn_error *err) {
    kbn_map_follower *self = context;
    if (!adopt_map(self, document, err))
        return false;
    kbn_core_set_has_aggregator(core_of(self), true);
    if (!self->map_path)
        return true;
    if (!self->unsaved_map)
        kbn_timer_set(self->save_timer, save_map, SAVE_DELAY_MS);
    json_decref(self->unsaved_map);
    self->unsaved_map = json_incref(document);
    return true;
}

static void on_event(void *context, const char *kind, const char *data) {
    kbn_map_follower *self = context;
    bool is_alert = strcmp(kind, "alert") == 0, is_list = strcmp(kind, "firing") == 0;
    if (is_alert || strcmp(kind, "reroute") == 0)
        kbn_pipeline_publish_event(self->pipeline, kind, data);
    json_auto_t *event = is_alert || is_list ? json_loads(data, 0, NULL) : NULL;
    if (event && is_alert)
        kbn_link_remedies_take(&self->remedies, self->config, core_of(self), event);
    else if (event)
        kbn_link_remedies_take_all(&self->remedies, self->config, core_of(self),
                                   json_object_get(event, "alerts"));
}

static void on_connected(void *context, const char *url) {
    kbn_map_follower *self = context;
    kbn_log_info("following the routes of %s", url);
    self->failing = false;
    kbn_demand_reporter_follow(self->demand, url);
    kbn_status_reporter_hurry(self->status);
}

static void on_failure(void *context, const kbn_error *err) {
    kbn_map_follower *self = context;
    if (!self->failing)
        kbn_log_warning("%s; routing by heartbeats until an aggregator answers", err->text);
    self->failing = true;
    kbn_core_set_has_aggregator(core_of(self), false);
}

/* ---- Its life ---- */

static void restart(kbn_map_follower *self) {
    kbn_follower_stop(self->follower);
    self->follower = NULL;
    kbn_api_free(&self->api);
    self->api = kbn_api_copy(&self->config->api);
    if (!self->api.urls.count) {
        kbn_core_set_map(core_of(self), &(kbn_map){0});
        return;
    }
    self->follower =
        kbn_follower_start(self->loop, &(kbn_follower_options){.api = &self->api,
                                                               .egress = self->egress,
                                                               .broker = self->config->broker->name,
                                                               .firing = true,
                                                               .document = "/api/v1/map",
                                                               .refresh_ms = REFRESH_MS,
                                                               .on_document = on_map,
                                                               .on_connected = on_connected,
                                                               .on_event = on_event,
                                                               .on_failure = on_failure,
                                                               .context = self});
}

static bool is_same_api(const kbn_api *a, const kbn_api *b) {
    return kbn_strings_equal(&a->urls, &b->urls) && kbn_text_equal(a->token, b->token) &&
           kbn_text_equal(a->ca_file, b->ca_file);
}

void kbn_map_follower_configure(kbn_map_follower *self, const kbn_router_config *config) {
    self->config = config;
    kbn_uuid_text digest = kbn_mesh_digest(config->mesh);
    /* Following anew brings the alerts that fire, whose remedies may have changed with the mesh file. */
    if (!is_same_api(&self->api, &config->api) || strcmp(digest.text, self->mesh_digest.text) != 0)
        restart(self);
    self->mesh_digest = digest;
}

kbn_map_follower *kbn_map_follower_open(uv_loop_t *loop, const kbn_router_config *config,
                                        kbn_pipeline *pipeline, const kbn_egress *egress,
                                        kbn_status_reporter *status, kbn_demand_reporter *demand) {
    kbn_map_follower *self = kbn_alloc(1, sizeof *self);
    const char *folder = config->options.data;
    *self = (kbn_map_follower){.loop = loop,
                               .pipeline = pipeline,
                               .egress = egress,
                               .status = status,
                               .demand = demand,
                               .map_path = folder ? kbn_format("%s/map.json", folder) : NULL,
                               .save_timer = kbn_timer_new(loop, self)};
    if (folder && config->api.urls.count)
        load_map(self);
    return self;
}

void kbn_map_follower_close(kbn_map_follower *self) {
    if (!self)
        return;
    if (self->unsaved_map)
        save_map(self->save_timer);
    kbn_follower_stop(self->follower);
    kbn_handle_free(self->save_timer);
    kbn_link_remedies_free(&self->remedies);
    kbn_api_free(&self->api);
    free(self->map_path);
    free(self->map_version);
    free(self);
}
