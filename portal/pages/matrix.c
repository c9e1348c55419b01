/* The matrix of links. Sources go down and targets across, so that a failing broker shows as a stripe. */
#include <string.h>

#include "pages.h"
#include "search.h"

enum { SIDE = 32, COMPACT_SIDE = 12, SHADES = 5 };

typedef KBN_ARRAY(const char *) broker_names;

typedef struct {
    const kbn_visible_link *link; /* Of parallel links, it has the worst health, and then the worst value. */
    kbn_health health;
    kbn_value value;
} cell;

/* The part of a list that is shown. */
typedef struct {
    broker_names all;
    size_t first, count;
} window;

static int compare_names(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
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

static void find_sources(const kbn_panel *panel, broker_names *sources) {
    KBN_AUTO(kbn_search_free) kbn_search search = kbn_search_parse(kbn_fields_get(&panel->options, "q"));
    KBN_EACH_LISTED_BROKER (broker, panel->reader) {
        const char *name = kbn_visible_broker_name(broker);
        if (kbn_search_finds_any(&search, name))
            KBN_APPEND(*sources, name);
    }
}

static const char *name_at(const window *part, size_t index) {
    return part->all.items[part->first + index];
}

static void find_targets(const kbn_reader *reader, const window *rows, broker_names *targets) {
    kbn_table seen = {0};
    for (size_t row = 0; row < rows->count; row++) {
        const kbn_visible_broker *source = kbn_reader_find_broker(reader, name_at(rows, row), NULL);
        KBN_EACH_LINK (link, source) {
            const char *target = kbn_visible_link_target(link);
            if (target && !kbn_table_put_text(&seen, target, targets))
                KBN_APPEND(*targets, target);
        }
    }
    kbn_table_clear(&seen, NULL);
}

static bool is_worse(const cell *a, const cell *b, const kbn_checked_attribute *attribute) {
    if (a->health != b->health)
        return a->health < b->health;
    if (a->value.type != KBN_NUMBER_VALUE || b->value.type != KBN_NUMBER_VALUE)
        return a->value.type == KBN_NUMBER_VALUE;
    bool less_is_worse = kbn_metric_find(attribute->attribute.name) == KBN_BANDWIDTH;
    return less_is_worse ? a->value.number < b->value.number : a->value.number > b->value.number;
}

/* Fills in one cell for each column. */
static void read_row(const kbn_reader *reader, const char *name, const window *columns,
                     const kbn_checked_attribute *attribute, cell *cells) {
    kbn_table by_target = {0};
    for (size_t column = 0; column < columns->count; column++)
        kbn_table_put_text(&by_target, name_at(columns, column), &cells[column]);
    const kbn_visible_broker *source = kbn_reader_find_broker(reader, name, NULL);
    KBN_EACH_LINK (link, source) {
        const char *target = kbn_visible_link_target(link);
        cell *shown = target ? kbn_table_get_text(&by_target, target) : NULL;
        if (!shown)
            continue;
        cell read = {.link = link, .health = kbn_reader_link_condition(reader, link).health};
        kbn_reader_read_attribute(reader, link, attribute, &read.value);
        if (!shown->link || is_worse(&read, shown, attribute))
            *shown = read;
    }
    kbn_table_clear(&by_target, NULL);
}

static void add_cell(const cell *shown, kbn_milli most, xmlNode *row) {
    xmlNode *element = kbn_element_add(row, shown->link ? "cell" : "gap");
    if (!shown->link)
        return;
    kbn_describe_subject(kbn_visible_link_key(shown->link), element);
    kbn_set_text(element, "health", kbn_health_names[shown->health]);
    if (shown->value.type != KBN_NUMBER_VALUE)
        return;
    kbn_set_milli(element, "value", shown->value.number);
    if (shown->health == KBN_HEALTH_UP) /* The other states have colours of their own. */
        kbn_set_integer(element, "shade",
                        shown->value.number > 0 ? (shown->value.number * SHADES - 1) / most + 1 : 0);
}

static void add_grid(kbn_panel *panel, const kbn_checked_attribute *attribute, const window *rows,
                     const window *columns) {
    KBN_AUTO_FREE cell *cells = kbn_alloc((size_t)SIDE * SIDE, sizeof *cells);
    for (size_t row = 0; row < rows->count; row++)
        read_row(panel->reader, name_at(rows, row), columns, attribute, &cells[row * columns->count]);
    kbn_milli most = 0;
    for (size_t i = 0; i < rows->count * columns->count; i++) {
        if (cells[i].value.type == KBN_NUMBER_VALUE && cells[i].health == KBN_HEALTH_UP)
            most = KBN_MAX(most, cells[i].value.number);
    }
    kbn_set_milli(panel->view, "most", most);
    for (size_t column = 0; column < columns->count; column++)
        kbn_set_text(kbn_element_add(panel->view, "target"), "name", name_at(columns, column));
    for (size_t row = 0; row < rows->count; row++) {
        xmlNode *element = kbn_element_add(panel->view, "source");
        kbn_set_text(element, "name", name_at(rows, row));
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
    kbn_panel_copy_options(panel, (const char *[]){"q", NULL});
    KBN_AUTO(free_window) window rows = {0};
    KBN_AUTO(free_window) window columns = {0};
    find_sources(panel, &rows.all);
    if (!choose_window(panel, "rows", &rows, err))
        return false;
    find_targets(panel->reader, &rows, &columns.all);
    if (!choose_window(panel, "columns", &columns, err))
        return false;
    kbn_checked_attribute attribute = kbn_reader_link_attribute(panel->reader, quantity.name);
    add_grid(panel, &attribute, &rows, &columns);
    if (!panel->compact)
        kbn_add_metric_choices(panel);
    return true;
}

const kbn_panel_kind kbn_matrix_panel = {
    .name = "matrix", .build = build_matrix, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_matrix_page = {.title = "Matrix", .subject = &kbn_matrix_panel};
