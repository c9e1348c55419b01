#include "scene.h"

#include <math.h>
#include <string.h>

#include "channels.h"

enum { SURROUNDING_BROKERS = 100, SURROUNDING_LINKS = 220 };

typedef struct {
    const kbn_panel *panel;
    kbn_scene *scene;
    kbn_table index_by_name; /* of pointers into the scene's nodes */
    kbn_table route;         /* the ids of its links */
} builder;

static kbn_scene_node *find_node(const builder *making, const kbn_broker *broker) {
    return broker ? kbn_table_get_text(&making->index_by_name, broker->name) : NULL;
}

/* Room for all nodes is reserved, so pointers to them stay good. NULL if the map is full. */
static kbn_scene_node *add_node(builder *making, const kbn_broker *broker) {
    kbn_scene *scene = making->scene;
    if (!find_node(making, broker) && scene->nodes.count < KBN_MAX_MAP_BROKERS) {
        kbn_scene_node *node = &scene->nodes.items[scene->nodes.count++];
        *node = (kbn_scene_node){broker, .visible = kbn_sees_broker(making->panel->grant, broker->name)};
        kbn_table_put_text(&making->index_by_name, broker->name, node);
    }
    return find_node(making, broker);
}

static bool add_everything(builder *making) {
    size_t links = 0;
    KBN_EACH (broker, making->panel->engine->network.brokers) {
        if (!(*broker)->listed || !kbn_sees_broker(making->panel->grant, (*broker)->name))
            continue;
        if (!add_node(making, *broker))
            return false;
        KBN_EACH (link, (*broker)->links)
            if ((*link)->to && (++links > KBN_MAX_MAP_LINKS || !add_node(making, (*link)->to)))
                return false;
    }
    return true;
}

static void mark_node(builder *making, const char *name) {
    const kbn_broker *broker = kbn_network_find_broker(&making->panel->engine->network, name);
    kbn_scene_node *node = !broker                 ? NULL
                           : making->scene->around ? add_node(making, broker)
                                                   : find_node(making, broker);
    if (node)
        node->on_route = true;
}

static void add_channel(builder *making, const kbn_channel *channel) {
    mark_node(making, channel->rendezvous);
    KBN_EACH (branch, channel->branches) {
        mark_node(making, branch->to);
        kbn_table_put(&making->route, &branch->link, sizeof branch->link, making);
    }
}

static void add_route(builder *making, const char *from_name, const char *to_name) {
    const kbn_engine *engine = making->panel->engine;
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    uint32_t from = kbn_graph_find_node(graph, from_name), to = kbn_graph_find_node(graph, to_name);
    if (from == KBN_NO_NODE || to == KBN_NO_NODE || !kbn_routes_next(engine->routes, from, to))
        return;
    for (const kbn_edge *edge; from != KBN_NO_NODE; from = edge ? edge->to : KBN_NO_NODE) {
        mark_node(making, graph->nodes.items[from].name);
        if ((edge = kbn_routes_next(engine->routes, from, to)))
            kbn_table_put(&making->route, &edge->id, sizeof edge->id, making);
    }
}

static size_t count_links_into_scene(const builder *making, const kbn_scene_node *node) {
    size_t count = 0;
    KBN_EACH (link, node->broker->links)
        count += node->visible && find_node(making, (*link)->to);
    return count;
}

static void add_surroundings(builder *making) {
    kbn_scene *scene = making->scene;
    size_t links = 0;
    for (size_t i = 0; i < scene->nodes.count; i++) {
        KBN_EACH (link, scene->nodes.items[i].broker->links) {
            if (scene->nodes.count >= SURROUNDING_BROKERS || (i && links >= SURROUNDING_LINKS))
                return;
            if (scene->nodes.items[i].visible && (*link)->to && !find_node(making, (*link)->to))
                links += 1 + 2 * count_links_into_scene(making, add_node(making, (*link)->to));
        }
    }
}

/* The broker of the alert that has fired longest, or else the first. */
static const kbn_broker *most_telling_broker(const builder *making) {
    const kbn_alert *worst = NULL;
    KBN_TABLE_EACH (kbn_alert, alert, making->panel->engine->alerts)
        if (alert->broker && alert->facts.state == KBN_FIRING &&
            kbn_sees_alert(making->panel->grant, &alert->facts) &&
            (!worst || alert->facts.severity > worst->facts.severity))
            worst = alert;
    return worst ? worst->broker : making->scene->nodes.items[0].broker;
}

static bool add_nodes(builder *making, kbn_error *err) {
    const kbn_panel *panel = making->panel;
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    const char *around = kbn_fields_get(&panel->options, "around");
    const kbn_broker *focus =
        around || from ? kbn_find_visible_broker(panel->request, around ? around : from, err) : NULL;
    const char *name = kbn_fields_get(&panel->options, "channel");
    const kbn_channel *channel = name ? kbn_find_visible_channel(panel->request, name, err) : NULL;
    if (((around || from) && !focus) || (name && !channel))
        return false;
    if (channel && !focus)
        focus = kbn_network_find_broker(&panel->engine->network, channel->rendezvous);
    if (around || !add_everything(making)) {
        focus = focus ? focus : most_telling_broker(making);
        making->scene->around = focus->name;
        making->scene->nodes.count = 0;
        kbn_table_clear(&making->index_by_name, NULL);
        add_node(making, focus);
    }
    if (from && to && kbn_sees_broker(panel->grant, from) && kbn_check_sees_routes(panel->request, NULL))
        add_route(making, from, to);
    if (channel)
        add_channel(making, channel);
    if (making->scene->around)
        add_surroundings(making);
    return true;
}

static void add_links(builder *making) {
    kbn_scene *scene = making->scene;
    scene->ends = kbn_alloc(KBN_MAX_MAP_LINKS, sizeof *scene->ends);
    KBN_EACH (node, scene->nodes) {
        KBN_EACH (link, node->broker->links) {
            const kbn_scene_node *far = node->visible ? find_node(making, (*link)->to) : NULL;
            if (!far || far == node || scene->links.count == KBN_MAX_MAP_LINKS)
                continue;
            scene->ends[scene->links.count] =
                (kbn_pair){(uint32_t)(node - scene->nodes.items), (uint32_t)(far - scene->nodes.items)};
            KBN_APPEND(scene->links, (kbn_scene_link){*link, kbn_table_get(&making->route, &(*link)->id,
                                                                           sizeof(kbn_uuid))});
        }
    }
}

static double read_degrees(const kbn_broker *broker, const char *name, const char *short_name, double limit) {
    KBN_EACH (label, broker->settings->labels) {
        kbn_milli degrees;
        if ((strcmp(label->name, name) == 0 || strcmp(label->name, short_name) == 0) &&
            kbn_milli_parse(label->value, strlen(label->value), &degrees) &&
            fabs((double)degrees / 1000) <= limit)
            return (double)degrees / 1000;
    }
    return NAN;
}

static kbn_point place_on_earth(const kbn_scene_node *node) {
    if (!node->visible || !node->broker->settings)
        return (kbn_point){NAN, NAN};
    double latitude = read_degrees(node->broker, "latitude", "lat", 90);
    return (kbn_point){isnan(latitude) ? NAN : read_degrees(node->broker, "longitude", "lon", 180), latitude};
}

/* A layout takes tens of milliseconds, so it is kept until the links themselves change. */
static void lay_out(const kbn_panel *panel, kbn_scene *scene) {
    size_t count = scene->nodes.count;
    double width = round(fmax(680, fmin(count < 100 ? 1100 : 1400, 270 * sqrt((double)count))));
    scene->size = (kbn_point){width, round(width * (count > 60 ? 0.6 : 0.54))};
    scene->places = kbn_alloc(count, sizeof *scene->places);
    KBN_AUTO_FREE kbn_point *on_earth = kbn_alloc(count, sizeof *on_earth);
    KBN_AUTO_BUFFER shape = {0};
    kbn_buffer_add_text(&shape, "layout");
    for (size_t i = 0; i < count; i++) {
        on_earth[i] = place_on_earth(&scene->nodes.items[i]);
        kbn_buffer_printf(&shape, isnan(on_earth[i].x) ? " ?" : " %.3f,%.3f", on_earth[i].x, on_earth[i].y);
    }
    for (size_t i = 0; i < scene->links.count; i++)
        kbn_buffer_printf(&shape, " %u-%u", scene->ends[i].a, scene->ends[i].b);
    kbn_cache *cache = &panel->request->portal->pages->cache;
    kbn_cache_key key = kbn_cache_key_of(panel->grant, shape.data);
    const kbn_buffer *kept = kbn_cache_get(cache, key, (kbn_cache_stamp){0}, 0);
    size_t bytes = count * sizeof *scene->places;
    if (kept) {
        memcpy(scene->places, kept->data, bytes);
    } else {
        double spacing = fmin(110, 0.46 * sqrt(scene->size.x * scene->size.y / (double)(count + 1)));
        kbn_layout(
            &(kbn_layout_input){count, scene->links.count, scene->ends, on_earth, scene->size, spacing},
            scene->places);
        kbn_cache_put(cache, key, (kbn_cache_stamp){0}, KBN_NEVER,
                      &(kbn_buffer){(char *)scene->places, bytes, bytes});
    }
    free(key.text);
}

bool kbn_scene_make(const kbn_panel *panel, kbn_scene *scene, kbn_error *err) {
    builder making = {panel, .scene = scene};
    KBN_RESERVE(scene->nodes, KBN_MAX_MAP_BROKERS);
    bool made = add_nodes(&making, err);
    if (made) {
        add_links(&making);
        lay_out(panel, scene);
    }
    kbn_table_clear(&making.index_by_name, NULL);
    kbn_table_clear(&making.route, NULL);
    return made;
}

void kbn_scene_free(kbn_scene *scene) {
    free(scene->nodes.items);
    free(scene->links.items);
    free(scene->ends);
    free(scene->places);
}
