/* Sources down and targets across, so that a sick broker shows as a stripe. */
#include <string.h>

#include "health.h"
#include "pages.h"

enum { SIDE = 32, COMPACT_SIDE = 12, SHADES = 5 };

typedef KBN_ARRAY(const kbn_broker *) broker_list;

typedef struct {
    const kbn_link *link; /* of parallel ones, the worst */
    kbn_health health;
    kbn_value value;
} cell;

/* The part of a list that is shown. */
typedef struct {
    broker_list all;
    size_t first, count;
} window;

static int compare_names(const void *a, const void *b) {
    const char *left = (*(const kbn_broker *const *)a)->name, *right = (*(const kbn_broker *const *)b)->name;
    return strverscmp(left, right);
}

static bool choose_window(kbn_panel *panel, const char *option, window *part, kbn_error *err) {
    size_t side = panel->compact ? COMPACT_SIDE : SIDE, total = part->all.count;
    int64_t page = 1;
    if (!kbn_fields_get_number(&panel->options, option, 1, KBN_MAX_BROKERS, &page, err))
        return false;
    KBN_SORT(part->all, compare_names);
    part->first = KBN_MIN((size_t)page - 1, total ? (total - 1) / side : 0) * side;
    part->count = KBN_MIN(side, total - part->first);
    xmlNode *element = kbn_element_add(panel->view, option);
    kbn_set_integer(element, "page", (int64_t)(part->first / side + 1));
    kbn_set_integer(element, "first", (int64_t)part->first + 1);
    kbn_set_integer(element, "last", (int64_t)(part->first + part->count));
    kbn_set_integer(element, "total", (int64_t)total);
    return true;
}

static void find_sources(const kbn_panel *panel, broker_list *sources) {
    const char *search = kbn_fields_get(&panel->options, "q");
    KBN_EACH (broker, panel->engine->network.brokers)
        if ((*broker)->listed && kbn_sees_broker(panel->grant, (*broker)->name) &&
            (!search || strcasestr((*broker)->name, search)))
            KBN_APPEND(*sources, *broker);
}

static void find_targets(const window *rows, broker_list *targets) {
    kbn_table seen = {0};
    for (size_t row = 0; row < rows->count; row++)
        KBN_EACH (link, rows->all.items[rows->first + row]->links)
            if ((*link)->to && !kbn_table_put_text(&seen, (*link)->key.to, (*link)->to))
                KBN_APPEND(*targets, (*link)->to);
    kbn_table_clear(&seen, NULL);
}

static cell read_cell(const kbn_panel *panel, kbn_attribute attribute, const kbn_broker *from,
                      const kbn_broker *to) {
    cell found = {.health = KBN_HEALTH_COUNT};
    KBN_EACH (link, from->links) {
        kbn_health health =
            (*link)->to == to ? kbn_link_condition(panel->grant, *link).health : KBN_HEALTH_COUNT;
        if (health < found.health)
            found = (cell){*link, .health = health};
    }
    if (found.link)
        kbn_attribute_read(attribute, &(kbn_subject){&panel->engine->network, from, found.link},
                           &found.value);
    return found;
}

static void add_cell(const cell *shown, kbn_milli most, xmlNode *row) {
    xmlNode *element = kbn_element_add(row, shown->link ? "cell" : "gap");
    if (!shown->link)
        return;
    kbn_describe_subject(&shown->link->key, element);
    kbn_set_text(element, "health", kbn_health_names[shown->health]);
    if (shown->value.type != KBN_NUMBER_VALUE)
        return;
    kbn_set_milli(element, "value", shown->value.number);
    if (shown->health == KBN_HEALTH_UP) /* the others have a colour of their own */
        kbn_set_integer(element, "shade",
                        shown->value.number > 0 ? (shown->value.number * SHADES - 1) / most + 1 : 0);
}

static void add_grid(kbn_panel *panel, kbn_attribute attribute, const window *rows, const window *columns) {
    KBN_AUTO_FREE cell *cells = kbn_alloc((size_t)SIDE * SIDE, sizeof *cells);
    kbn_milli most = 0;
    for (size_t i = 0; i < rows->count * columns->count; i++) {
        cells[i] = read_cell(panel, attribute, rows->all.items[rows->first + i / columns->count],
                             columns->all.items[columns->first + i % columns->count]);
        if (cells[i].value.type == KBN_NUMBER_VALUE && cells[i].health == KBN_HEALTH_UP)
            most = KBN_MAX(most, cells[i].value.number);
    }
    kbn_set_milli(panel->view, "most", most);
    for (size_t column = 0; column < columns->count; column++)
        kbn_set_text(kbn_element_add(panel->view, "target"), "name",
                     columns->all.items[columns->first + column]->name);
    for (size_t row = 0; row < rows->count; row++) {
        xmlNode *element = kbn_element_add(panel->view, "source");
        kbn_set_text(element, "name", rows->all.items[rows->first + row]->name);
        for (size_t column = 0; column < columns->count; column++)
            add_cell(&cells[row * columns->count + column], KBN_MAX(most, 1), element);
    }
}

static void free_window(window *part) {
    free(part->all.items);
}

static bool build_matrix(kbn_panel *panel, kbn_error *err) {
    kbn_quantity quantity;
    if (!kbn_choose_quantity(panel, &quantity, err))
        return false;
    kbn_panel_echo(panel, (const char *[]){"q", NULL});
    KBN_AUTO(free_window) window rows = {0};
    KBN_AUTO(free_window) window columns = {0};
    find_sources(panel, &rows.all);
    if (!choose_window(panel, "rows", &rows, err))
        return false;
    find_targets(&rows, &columns.all);
    if (!choose_window(panel, "columns", &columns, err))
        return false;
    add_grid(panel, kbn_link_attribute(quantity.name), &rows, &columns);
    if (!panel->compact)
        kbn_add_metric_choices(panel);
    return true;
}

const kbn_panel_kind kbn_matrix_panel = {"matrix", build_matrix, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_matrix_page = {"Matrix", .subject = &kbn_matrix_panel};
