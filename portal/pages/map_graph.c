#include "map_graph.h"

#include <math.h>
#include <string.h>

#include "base_page.h"
#include "reader/routes.h"

enum { SURROUNDING_BROKERS = 100, SURROUNDING_LINKS = 220 };

typedef struct {
    const kbn_reader *reader;
    kbn_map_graph *graph;
    kbn_table nodes_by_name; /* Its values point into the graph's nodes. */
    kbn_table route_links;   /* Its keys are the ids of the links that are highlighted. */
} builder;

/* A NULL name, which is the target of a link to a client, has no node. */
static kbn_map_graph_node *find_node(const builder *build, const char *name) {
    return name ? kbn_table_get_text(&build->nodes_by_name, name) : NULL;
}

/* Room for all nodes is reserved, so pointers to them stay good. It returns NULL if the map is full. */
static kbn_map_graph_node *add_node(builder *build, const char *name) {
    kbn_map_graph *graph = build->graph;
    kbn_map_graph_node *node = find_node(build, name);
    if (node || graph->nodes.count == KBN_MAX_MAP_BROKERS)
        return node;
    node = &graph->nodes.items[graph->nodes.count++];
    *node = (kbn_map_graph_node){.name = name, .broker = kbn_reader_find_broker(build->reader, name, NULL)};
    kbn_table_put_text(&build->nodes_by_name, name, node);
    return node;
}

/* Returns false if the network is too large for one map. */
static bool add_whole_network(builder *build) {
    size_t links = 0;
    KBN_EACH_LISTED_BROKER (broker, build->reader) {
        if (!add_node(build, kbn_visible_broker_name(broker)))
            return false;
        KBN_EACH_LINK (link, broker) {
            const char *target = kbn_visible_link_target(link);
            if (target && (++links > KBN_MAX_MAP_LINKS || !add_node(build, target)))
                return false;
        }
    }
    return true;
}

static void highlight_node(builder *build, const char *name) {
    /* Until it is planned again, a route or a channel can pass a broker that has been forgotten. */
    if (kbn_reader_covers_broker(build->reader, name) && !kbn_reader_find_broker(build->reader, name, NULL))
        return;
    kbn_map_graph_node *node = build->graph->around ? add_node(build, name) : find_node(build, name);
    if (node)
        node->on_route = true;
}

static void highlight_channel(builder *build, const kbn_channel *channel) {
    highlight_node(build, channel->rendezvous);
    KBN_EACH (branch, channel->branches) {
        highlight_node(build, branch->to);
        kbn_table_put(&build->route_links, &branch->link, sizeof branch->link, build);
    }
}

static void highlight_route(builder *build, const char *from, const char *to) {
    kbn_visible_route route;
    if (kbn_reader_find_route(build->reader, from, to, &route) != KBN_LOOKUP_FOUND)
        return;
    highlight_node(build, from);
    kbn_route_hop hop = {0};
    while (kbn_reader_next_hop(build->reader, &route, &hop)) {
        highlight_node(build, hop.to);
        kbn_table_put(&build->route_links, hop.link_id, sizeof *hop.link_id, build);
    }
}

static size_t count_links_into_graph(const builder *build, const kbn_map_graph_node *node) {
    if (!node->broker)
        return 0;
    size_t count = 0;
    KBN_EACH_LINK (link, node->broker)
        if (find_node(build, kbn_visible_link_target(link)))
            count++;
    return count;
}

/* Adds brokers breadth first, until the map is crowded enough. */
static void add_surroundings(builder *build) {
    kbn_map_graph *graph = build->graph;
    size_t links = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (!graph->nodes.items[i].broker)
            continue;
        KBN_EACH_LINK (link, graph->nodes.items[i].broker) {
            if (graph->nodes.count >= SURROUNDING_BROKERS || (i && links >= SURROUNDING_LINKS))
                return;
            const char *target = kbn_visible_link_target(link);
            if (target && !find_node(build, target))
                links += 1 + 2 * count_links_into_graph(build, add_node(build, target));
        }
    }
}

/* Returns the broker of the first of the most severe firing alerts, or else the first broker. */
static const kbn_visible_broker *default_focus(const builder *build) {
    const kbn_visible_broker *worst = NULL;
    kbn_severity worst_severity = KBN_INFO;
    KBN_EACH_ALERT (alert, build->reader) {
        const kbn_visible_broker *broker = kbn_visible_alert_broker(alert);
        kbn_alert_facts facts = kbn_reader_alert_facts(build->reader, alert);
        if (broker && facts.state == KBN_FIRING && (!worst || facts.severity > worst_severity)) {
            worst = broker;
            worst_severity = facts.severity;
        }
    }
    return worst ? worst : build->graph->nodes.items[0].broker;
}

static bool add_nodes(builder *build, const kbn_fields *options, kbn_error *err) {
    const char *from = kbn_fields_get(options, "from"), *to = kbn_fields_get(options, "to");
    const char *around = kbn_fields_get(options, "around"),
               *channel_name = kbn_fields_get(options, "channel");
    const char *focus_name = around ? around : from;
    const kbn_visible_broker *focus =
        focus_name ? kbn_reader_find_broker(build->reader, focus_name, err) : NULL;
    const kbn_channel *channel =
        channel_name ? kbn_reader_find_channel(build->reader, channel_name, err) : NULL;
    if ((focus_name && !focus) || (channel_name && !channel))
        return false;
    if (channel && !focus)
        focus = kbn_reader_find_broker(build->reader, channel->rendezvous, NULL);
    if (around || !add_whole_network(build)) {
        build->graph->around = kbn_visible_broker_name(focus ? focus : default_focus(build));
        build->graph->nodes.count = 0;
        kbn_table_clear(&build->nodes_by_name, NULL);
        add_node(build, build->graph->around);
    }
    if (from && to)
        highlight_route(build, from, to);
    if (channel)
        highlight_channel(build, channel);
    if (build->graph->around)
        add_surroundings(build);
    return true;
}

static void add_links(builder *build) {
    kbn_map_graph *graph = build->graph;
    graph->ends = kbn_alloc(KBN_MAX_MAP_LINKS, sizeof *graph->ends);
    KBN_EACH (node, graph->nodes) {
        if (!node->broker)
            continue;
        KBN_EACH_LINK (link, node->broker) {
            const kbn_map_graph_node *far = find_node(build, kbn_visible_link_target(link));
            if (!far || far == node || graph->links.count == KBN_MAX_MAP_LINKS)
                continue;
            graph->ends[graph->links.count] = (kbn_link_ends){.a = (uint32_t)(node - graph->nodes.items),
                                                              .b = (uint32_t)(far - graph->nodes.items)};
            bool on_route = kbn_table_get(&build->route_links, kbn_visible_link_id(link), sizeof(kbn_uuid));
            KBN_APPEND(graph->links, (kbn_map_graph_link){.link = link, .on_route = on_route});
        }
    }
}

/* Returns NAN unless a label of either name holds a number within the limit. */
static double read_degrees(const kbn_labels *labels, const char *name, const char *short_name, double limit) {
    KBN_EACH (label, *labels) {
        kbn_milli degrees;
        if ((strcmp(label->name, name) == 0 || strcmp(label->name, short_name) == 0) &&
            kbn_milli_parse(label->value, strlen(label->value), &degrees) &&
            fabs((double)degrees / 1000) <= limit)
            return (double)degrees / 1000;
    }
    return NAN;
}

static kbn_point place_on_earth(const kbn_map_graph_node *node) {
    if (!node->broker)
        return (kbn_point){NAN, NAN};
    kbn_labels labels = kbn_visible_broker_facts(node->broker).labels;
    double latitude = read_degrees(&labels, "latitude", "lat", 90);
    return (kbn_point){isnan(latitude) ? NAN : read_degrees(&labels, "longitude", "lon", 180), latitude};
}

/* A layout takes tens of milliseconds, so it is kept until the links themselves change. */
static void lay_out(const kbn_panel *panel, kbn_map_graph *graph) {
    size_t count = graph->nodes.count;
    double width = round(fmax(680, fmin(count < 100 ? 1100 : 1400, 270 * sqrt((double)count))));
    graph->size = (kbn_point){width, round(width * (count > 60 ? 0.6 : 0.54))};
    graph->positions = kbn_alloc(count, sizeof *graph->positions);
    KBN_AUTO_FREE kbn_point *on_earth = kbn_alloc(count, sizeof *on_earth);
    KBN_AUTO_BUFFER shape = {0};
    kbn_buffer_add_text(&shape, "layout");
    for (size_t i = 0; i < count; i++) {
        on_earth[i] = place_on_earth(&graph->nodes.items[i]);
        kbn_buffer_printf(&shape, isnan(on_earth[i].x) ? " ?" : " %.3f,%.3f", on_earth[i].x, on_earth[i].y);
    }
    for (size_t i = 0; i < graph->links.count; i++)
        kbn_buffer_printf(&shape, " %u-%u", graph->ends[i].a, graph->ends[i].b);
    kbn_cache *cache = kbn_pages_cache(kbn_request_pages(panel->request));
    kbn_cache_key key = kbn_cache_key_of(panel->reader->grant, shape.data);
    const kbn_buffer *kept = kbn_cache_get(cache, key, (kbn_revisions){0}, 0);
    size_t bytes = count * sizeof *graph->positions;
    if (kept) {
        memcpy(graph->positions, kept->data, bytes);
    } else {
        double spacing = fmin(110, 0.46 * sqrt(graph->size.x * graph->size.y / (double)(count + 1)));
        kbn_layout(&(kbn_layout_input){.node_count = count,
                                       .link_count = graph->links.count,
                                       .links = graph->ends,
                                       .on_earth = on_earth,
                                       .size = graph->size,
                                       .spacing = spacing},
                   graph->positions);
        kbn_cache_put(cache, key, (kbn_revisions){0}, KBN_NEVER,
                      &(kbn_buffer){.data = (char *)graph->positions, .size = bytes, .capacity = bytes});
    }
    free(key.text);
}

bool kbn_map_graph_build(const kbn_panel *panel, kbn_map_graph *graph, kbn_error *err) {
    builder build = {.reader = panel->reader, .graph = graph};
    KBN_RESERVE(graph->nodes, KBN_MAX_MAP_BROKERS);
    bool made = add_nodes(&build, &panel->options, err);
    if (made) {
        add_links(&build);
        lay_out(panel, graph);
    }
    kbn_table_clear(&build.nodes_by_name, NULL);
    kbn_table_clear(&build.route_links, NULL);
    return made;
}

void kbn_map_graph_free(kbn_map_graph *graph) {
    free(graph->nodes.items);
    free(graph->links.items);
    free(graph->ends);
    free(graph->positions);
}
