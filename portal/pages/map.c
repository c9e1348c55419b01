/* The weather map: each link is two half-arrows that meet in the middle, one for each direction. */
#include <math.h>
#include <string.h>

#include "map_graph.h"
#include "pages.h"
#include "typed.h"

enum { ROOMY_MOST_LINKS = 48, ROOMY_MOST_BROKERS = 24, LABEL_MOST_CHARACTERS = 22 };

typedef struct {
    kbn_panel *panel;
    kbn_map_graph graph;
    kbn_checked_attribute metric;
    bool roomy; /* Every link has room for its number. */
    double radius;
    kbn_boxes taken;
} drawing;

/* A line from `origin`, with lengths along it and to its right. */
typedef struct {
    kbn_point origin, along;
} ray;

static kbn_point point_on(ray line, double along, double right) {
    return (kbn_point){line.origin.x + line.along.x * along - line.along.y * right,
                       line.origin.y + line.along.y * along + line.along.x * right};
}

static void set_point(xmlNode *element, const char *x, const char *y, kbn_point point) {
    kbn_set_integer(element, x, lround(point.x));
    kbn_set_integer(element, y, lround(point.y));
}

static void set_arrow(xmlNode *element, ray line, double start, double tip, double half_width) {
    double neck = fmax(start, tip - 2 * half_width - 4), barb = 1.6 * half_width + 1.4;
    const kbn_point outline[] = {{start, -half_width}, {neck, -half_width}, {neck, -barb},      {tip, 0},
                                 {neck, barb},         {neck, half_width},  {start, half_width}};
    KBN_AUTO_BUFFER path = {0};
    for (size_t i = 0; i < KBN_COUNT(outline); i++) {
        kbn_point corner = point_on(line, outline[i].x, outline[i].y);
        kbn_buffer_printf(&path, "%c%s", i ? ' ' : 'M', kbn_milli_format(lround(corner.x * 10) * 100).text);
        kbn_buffer_printf(&path, " %s", kbn_milli_format(lround(corner.y * 10) * 100).text);
    }
    kbn_buffer_add_char(&path, 'Z');
    kbn_set_text(element, "d", path.data);
}

/* Returns how far to the right of the straight line a parallel link runs. Its reverse link runs on the same
 * side. */
static double lane_of(const kbn_map_graph *graph, size_t index) {
    kbn_link_ends ends = graph->ends[index];
    size_t first = index, end = index;
    while (first && memcmp(&graph->ends[first - 1], &ends, sizeof ends) == 0)
        first--;
    while (end < graph->links.count && memcmp(&graph->ends[end], &ends, sizeof ends) == 0)
        end++;
    return ((double)(index - first) - (double)(end - first - 1) / 2) * (ends.a < ends.b ? 1 : -1);
}

static bool has_reverse_link(const kbn_map_graph *graph, kbn_link_ends ends) {
    for (size_t i = 0; i < graph->links.count; i++)
        if (graph->ends[i].a == ends.b && graph->ends[i].b == ends.a)
            return true;
    return false;
}

static void add_arrow(drawing *map, size_t index) {
    const kbn_map_graph_link *shown = &map->graph.links.items[index];
    const kbn_visible_link *link = shown->link;
    kbn_link_ends ends = map->graph.ends[index];
    kbn_point from = map->graph.positions[ends.a], to = map->graph.positions[ends.b];
    double length = hypot(to.x - from.x, to.y - from.y) + 1e-9, lane = lane_of(&map->graph, index);
    ray line = {.origin = from, .along = {(to.x - from.x) / length, (to.y - from.y) / length}};
    line.origin = point_on(line, 0, lane * (map->roomy ? 16 : 6));
    kbn_health health = kbn_reader_link_condition(map->panel->reader, link).health;
    bool emphasised = health != KBN_HEALTH_UP || shown->on_route;
    xmlNode *arrow = kbn_element_add(map->panel->view, "arrow");
    kbn_describe_subject(kbn_visible_link_key(link), arrow);
    kbn_set_text(arrow, "health", kbn_health_names[health]);
    if (shown->on_route)
        kbn_set_flag(arrow, "on_route", true);
    set_arrow(arrow, line, map->radius + 2, length / 2 - 1,
              (map->roomy ? 2.2 : 0.7) + (emphasised ? 1.3 : 0));
    if (shown->on_route || (emphasised && !map->roomy) || !has_reverse_link(&map->graph, ends)) {
        xmlNode *track = kbn_element_add(arrow, "track");
        set_point(track, "x1", "y1", line.origin);
        set_point(track, "x2", "y2", point_on(line, length, 0));
    }
    kbn_value value;
    kbn_reader_read_attribute(map->panel->reader, link, &map->metric, &value);
    if (value.type == KBN_NUMBER_VALUE)
        kbn_set_milli(arrow, "value", value.number);
    kbn_box tag = {.middle = point_on(line, length * (0.27 + 0.06 * lane) + 2, 0),
                   .half_size = {emphasised ? 26 : 17, 8}};
    if (length > (map->roomy ? 100 : 130) && (map->roomy || emphasised)) {
        set_point(kbn_element_add(arrow, "tag"), "x", "y", tag.middle);
        KBN_APPEND(map->taken, tag);
    }
}

static kbn_point away_from_links(const kbn_map_graph *graph, uint32_t node) {
    kbn_point away = {0, 0.01}, here = graph->positions[node];
    for (size_t i = 0; i < graph->links.count; i++) {
        if (graph->ends[i].a != node && graph->ends[i].b != node)
            continue;
        kbn_point other = graph->positions[graph->ends[i].a + graph->ends[i].b - node];
        double length = hypot(here.x - other.x, here.y - other.y) + 1e-9;
        away = (kbn_point){away.x + (here.x - other.x) / length, away.y + (here.y - other.y) / length};
    }
    return away;
}

/* Appends the name, cut to the length of a label, and returns the number of characters. Long names tend to
 * differ at their ends, so it is the middle that goes. */
static size_t shorten(const char *name, kbn_buffer *out) {
    size_t characters = (size_t)xmlUTF8Strlen(BAD_CAST name);
    if (characters <= LABEL_MOST_CHARACTERS) {
        kbn_buffer_add_text(out, name);
        return characters;
    }
    int kept = LABEL_MOST_CHARACTERS / 2;
    kbn_buffer_add(out, name, (size_t)xmlUTF8Strsize(BAD_CAST name, kept));
    kbn_buffer_printf(out, "…%s", name + xmlUTF8Strsize(BAD_CAST name, (int)characters - kept));
    return LABEL_MOST_CHARACTERS + 1;
}

static kbn_box box_of(const drawing *map, size_t node) {
    return (kbn_box){.middle = map->graph.positions[node], .half_size = {map->radius + 1, map->radius + 1}};
}

static void add_node(drawing *map, uint32_t index, kbn_health health) {
    const kbn_map_graph_node *node = &map->graph.nodes.items[index];
    xmlNode *element = kbn_element_add(map->panel->view, "node");
    kbn_set_text(element, "name", node->name);
    kbn_set_text(element, "health", node->broker ? kbn_health_names[health] : NULL);
    if (node->on_route)
        kbn_set_flag(element, "on_route", true);
    set_point(element, "x", "y", map->graph.positions[index]);
    KBN_AUTO_BUFFER text = {0};
    double font = map->roomy ? 14 : 11;
    kbn_box box = {.half_size = {(double)shorten(node->name, &text) * font * 0.3, font * 0.55}};
    bool fits = kbn_layout_label(&map->taken, map->graph.size, box_of(map, index),
                                 away_from_links(&map->graph, index), &box);
    xmlNode *label = kbn_element_add(element, "label");
    set_point(label, "x", "y", (kbn_point){box.middle.x, box.middle.y + font * 0.35});
    kbn_set_text(label, "text", text.data);
    kbn_set_flag(label, "fits", fits || map->roomy || node->on_route);
}

/* The nodes that are unhealthy or on the route come first, and so get room for their names. */
static void add_nodes(drawing *map) {
    for (size_t i = 0; i < map->graph.nodes.count; i++)
        KBN_APPEND(map->taken, box_of(map, i));
    for (int urgent = 1; urgent >= 0; urgent--) {
        for (uint32_t i = 0; i < map->graph.nodes.count; i++) {
            const kbn_map_graph_node *node = &map->graph.nodes.items[i];
            kbn_health health = node->broker
                                    ? kbn_reader_broker_condition(map->panel->reader, node->broker).health
                                    : KBN_HEALTH_UP;
            if (urgent == (health != KBN_HEALTH_UP || node->on_route))
                add_node(map, i, health);
        }
    }
}

static void free_drawing(drawing *map) {
    kbn_map_graph_free(&map->graph);
    free(map->taken.items);
}

static bool build_map(kbn_panel *panel, kbn_error *err) {
    KBN_AUTO(free_drawing) drawing map = {.panel = panel};
    kbn_quantity quantity;
    if (!kbn_choose_quantity(panel, &quantity, err) || !kbn_map_graph_build(panel, &map.graph, err))
        return false;
    map.metric = kbn_reader_link_attribute(panel->reader, quantity.name);
    map.roomy = map.graph.links.count <= ROOMY_MOST_LINKS && map.graph.nodes.count <= ROOMY_MOST_BROKERS;
    map.radius = map.roomy ? 9 : 5;
    kbn_panel_copy_options(panel, (const char *[]){"from", "to", "channel", NULL});
    kbn_set_text(panel->view, "around", map.graph.around);
    kbn_set_flag(panel->view, "keeps_around", kbn_fields_get(&panel->options, "around") != NULL);
    kbn_set_flag(panel->view, "roomy", map.roomy);
    kbn_set_integer(panel->view, "radius", lround(map.radius));
    set_point(panel->view, "width", "height", map.graph.size);
    for (size_t i = 0; i < map.graph.links.count; i++)
        add_arrow(&map, i);
    add_nodes(&map);
    if (!panel->compact) {
        kbn_add_broker_choices(panel);
        kbn_add_metric_choices(panel);
    }
    return true;
}

const kbn_panel_kind kbn_map_panel = {.name = "map", .build = build_map, .cache_ms = KBN_LIVE_CACHE_MS};

static bool add_panels(kbn_request *request, kbn_error *err) {
    const kbn_reader *reader = &request->reader;
    if (!kbn_take_name(reader, &request->fields, "from", KBN_NAME_OF_BROKER, err) ||
        !kbn_take_name(reader, &request->fields, "around", KBN_NAME_OF_BROKER, err) ||
        !kbn_take_name(reader, &request->fields, "to", KBN_NAME_OF_DESTINATION, err))
        return false;
    kbn_page_add(request, &kbn_map_panel)->required = true;
    if (kbn_fields_get(&request->fields, "from") && kbn_fields_get(&request->fields, "to"))
        kbn_page_add(request, &kbn_explanation_panel);
    if (kbn_fields_get(&request->fields, "channel"))
        kbn_page_add(request, &kbn_channel_panel);
    return kbn_add_drains_and_pins(request, err);
}

const kbn_page kbn_map_page = {.title = "Map", .add_more = add_panels};
