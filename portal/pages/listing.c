#include "listing.h"

#include <string.h>

#include "search.h"

enum { MAX_PAGE = 100000 };

typedef struct {
    const void *item;
    const char *text; /* It is NULL where the number sorts. */
    int64_t number;
    uint32_t order_offered;
    bool absent, descending;
} entry;

struct kbn_listing {
    kbn_panel *panel;
    const kbn_listing_spec *spec;
    kbn_search search;
    size_t from_column, to_column; /* Each is the count of columns if there is no such column. */
    size_t sort_column;
    bool descending;
    size_t page, page_size, total;
    KBN_ARRAY(entry) entries; /* Rows that cannot reach the wanted page are dropped as they come. */
    bool pruned;
    entry worst_kept;
};

void kbn_cell_text(kbn_value *value, const char *text) {
    kbn_cell_ranked(value, text, 0);
}

void kbn_cell_ranked(kbn_value *value, const char *text, int64_t rank) {
    value->type = text ? KBN_TEXT_VALUE : KBN_ABSENT_VALUE;
    value->text = text;
    value->number = rank;
}

void kbn_cell_number(kbn_value *value, int64_t number) {
    value->type = KBN_NUMBER_VALUE;
    value->number = number;
}

static bool read_cell(const kbn_listing *listing, const void *item, size_t column, kbn_value *value) {
    *value = (kbn_value){.type = KBN_ABSENT_VALUE};
    listing->spec->read(listing->spec->context, item, column, value);
    return value->type != KBN_ABSENT_VALUE;
}

static bool choose_sort(kbn_listing *listing, kbn_error *err) {
    const kbn_listing_spec *spec = listing->spec;
    const char *sort = kbn_fields_get(&listing->panel->options, "sort");
    if (!sort)
        sort = spec->default_sort;
    listing->descending = *sort == '-';
    for (size_t *column = &listing->sort_column; *column < spec->column_count; ++*column)
        if (spec->columns[*column].title &&
            strcmp(spec->columns[*column].name, sort + listing->descending) == 0)
            return true;
    return kbn_fail(err, "sort: this table has no column \"%.60s\"", sort + listing->descending);
}

static size_t find_column(const kbn_listing_spec *spec, const char *name) {
    size_t column = 0;
    while (column < spec->column_count && strcmp(spec->columns[column].name, name) != 0)
        column++;
    return column;
}

kbn_listing *kbn_listing_start(kbn_panel *panel, const kbn_listing_spec *spec, kbn_error *err) {
    kbn_listing listing = {.panel = panel, .spec = spec};
    int64_t page = 1;
    if (!choose_sort(&listing, err) ||
        !kbn_fields_get_number(&panel->options, "page", 1, MAX_PAGE, &page, err))
        return NULL;
    bool all = panel->request->media == KBN_CSV;
    listing.page = all ? 1 : (size_t)page;
    listing.page_size = spec->rows_per_page ? spec->rows_per_page : KBN_ROWS_PER_PAGE;
    if (panel->compact)
        listing.page_size = KBN_ROWS_WHEN_COMPACT;
    if (all)
        listing.page_size = UINT32_MAX;
    listing.search = kbn_search_parse(kbn_fields_get(&panel->options, "q"));
    listing.from_column = find_column(spec, "from");
    listing.to_column = find_column(spec, "to");
    return kbn_memdup(&listing, sizeof listing);
}

static bool cell_holds(const kbn_listing *listing, const void *item, size_t column, const char *word) {
    kbn_value value;
    kbn_cell_type type = listing->spec->columns[column].type;
    if (type > KBN_CELL_RANKED || !read_cell(listing, item, column, &value))
        return false;
    /* This is the one state that a page shows by other words than its name. */
    bool is_held = type == KBN_CELL_RANKED && strcmp(value.text, kbn_health_names[KBN_HEALTH_HELD]) == 0;
    return strcasestr(is_held ? "coming back" : value.text, word) != NULL;
}

static bool row_shows(const kbn_listing *listing, const void *item, const char *word) {
    for (size_t i = 0; i < listing->spec->column_count; i++) {
        const kbn_listing_column *column = &listing->spec->columns[i];
        if ((column->title || column->shown) && cell_holds(listing, item, i, word))
            return true;
    }
    return false;
}

static bool matches(const kbn_listing *listing, const void *item) {
    const kbn_search *search = &listing->search;
    bool by_ends =
        search->has_arrow && KBN_MAX(listing->from_column, listing->to_column) < listing->spec->column_count;
    for (size_t i = 0; i < search->words.count; i++) {
        const char *word = search->words.items[i];
        size_t end = i < search->arrow ? listing->from_column : listing->to_column;
        if (!(by_ends ? cell_holds(listing, item, end, word) : row_shows(listing, item, word)))
            return false;
    }
    return true;
}

static int compare(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->absent != b->absent)
        return a->absent ? 1 : -1;
    int order = a->text && b->text ? strverscmp(a->text, b->text) : KBN_ORDER(a->number, b->number);
    if (!order)
        return KBN_ORDER(a->order_offered, b->order_offered);
    return (order < 0) != a->descending ? -1 : 1;
}

void kbn_listing_offer(kbn_listing *listing, const void *item) {
    if (!matches(listing, item))
        return;
    kbn_value value;
    bool present = read_cell(listing, item, listing->sort_column, &value);
    bool by_text = present && listing->spec->columns[listing->sort_column].type == KBN_CELL_TEXT;
    entry offered = {.item = item,
                     .text = by_text ? value.text : NULL,
                     .number = present ? value.number : 0,
                     .order_offered = (uint32_t)listing->total++,
                     .absent = !present,
                     .descending = listing->descending};
    if (listing->pruned && compare(&offered, &listing->worst_kept) > 0)
        return;
    KBN_APPEND(listing->entries, offered);
    size_t needed = listing->page * listing->page_size;
    if (listing->entries.count / 2 < needed)
        return;
    KBN_SORT(listing->entries, compare);
    listing->entries.count = needed;
    listing->worst_kept = listing->entries.items[needed - 1];
    listing->pruned = true;
}

static void write_csv_row(const kbn_listing *listing, const void *item, kbn_buffer *out) {
    for (size_t column = 0; column < listing->spec->column_count; column++) {
        kbn_cell_type type = listing->spec->columns[column].type;
        kbn_value value;
        kbn_buffer_add_text(out, column ? "," : "");
        if (!read_cell(listing, item, column, &value))
            continue;
        if (type == KBN_CELL_NUMBER)
            kbn_buffer_add_text(out, kbn_milli_format(value.number).text);
        else if (type == KBN_CELL_TIME)
            kbn_buffer_add_text(out, kbn_time_format(value.number).text);
        else
            kbn_buffer_add_csv(out, value.text);
    }
    kbn_buffer_add_text(out, "\r\n");
}

static void write_csv(const kbn_listing *listing, kbn_buffer *out) {
    for (size_t column = 0; column < listing->spec->column_count; column++)
        kbn_buffer_printf(out, "%s%s", column ? "," : "", listing->spec->columns[column].name);
    kbn_buffer_add_text(out, "\r\n");
    KBN_EACH (row, listing->entries)
        write_csv_row(listing, row->item, out);
}

static void add_row(const kbn_listing *listing, const void *item) {
    const kbn_listing_spec *spec = listing->spec;
    xmlNode *row = kbn_element_add(listing->panel->view, spec->row_name);
    for (size_t i = 0; i < spec->column_count; i++) {
        const kbn_listing_column *column = &spec->columns[i];
        kbn_value value;
        if (!read_cell(listing, item, i, &value))
            continue;
        if (column->type == KBN_CELL_NUMBER)
            kbn_set_milli(row, column->name, value.number);
        else if (column->type == KBN_CELL_TIME)
            kbn_set_time(row, column->name, value.number);
        else
            kbn_set_text(row, column->name, value.text);
    }
    if (spec->extend)
        spec->extend(spec->context, item, row);
}

/* Adds the options that the table's own links and its search form must carry along. */
static void describe_filters(const kbn_listing *listing, xmlNode *table) {
    static const char *const own[] = {"sort", "page", "title", "portlet"};
    KBN_AUTO_BUFFER address = {0};
    kbn_buffer_printf(&address, "%s?", listing->spec->page);
    KBN_EACH (field, listing->panel->options.all) {
        if (!*field->value || kbn_word_find(own, KBN_COUNT(own), field->name) < KBN_COUNT(own))
            continue;
        xmlNode *filter = kbn_element_add(table, "filter");
        kbn_set_text(filter, "name", field->name);
        kbn_set_text(filter, "value", field->value);
        kbn_buffer_add_url(&address, field->name);
        kbn_buffer_add_char(&address, '=');
        kbn_buffer_add_url(&address, field->value);
        kbn_buffer_add_char(&address, '&');
    }
    kbn_set_text(table, "address", address.data);
}

static void describe_table(const kbn_listing *listing, size_t first, size_t end) {
    const kbn_listing_spec *spec = listing->spec;
    xmlNode *table = kbn_element_add(listing->panel->view, "listing");
    KBN_AUTO_FREE char *sort =
        kbn_format("%s%s", listing->descending ? "-" : "", spec->columns[listing->sort_column].name);
    kbn_set_text(table, "of", spec->page);
    kbn_set_text(table, "sort", sort);
    kbn_set_integer(table, "page", (int64_t)listing->page);
    kbn_set_integer(table, "first", (int64_t)first + 1);
    kbn_set_integer(table, "last", (int64_t)end);
    kbn_set_integer(table, "total", (int64_t)listing->total);
    describe_filters(listing, table);
    for (const kbn_listing_column *column = spec->columns; column < spec->columns + spec->column_count;
         column++) {
        if (!column->title)
            continue;
        xmlNode *element = kbn_element_add(table, "column");
        kbn_set_text(element, "name", column->name);
        kbn_set_text(element, "title", column->title);
        if (column->type == KBN_CELL_NUMBER)
            kbn_set_text(element, "unit", column->unit ? column->unit : "");
    }
}

bool kbn_listing_finish(kbn_listing *listing) {
    KBN_SORT(listing->entries, compare);
    size_t last_page = KBN_MAX(1, (listing->total + listing->page_size - 1) / listing->page_size);
    listing->page = KBN_MIN(listing->page, last_page);
    size_t first = (listing->page - 1) * listing->page_size;
    size_t end = KBN_MIN(listing->entries.count, first + listing->page_size);
    if (listing->panel->request->media == KBN_CSV) {
        write_csv(listing, &listing->panel->text);
    } else {
        describe_table(listing, first, end);
        for (size_t i = first; i < end; i++)
            add_row(listing, listing->entries.items[i].item);
    }
    kbn_search_free(&listing->search);
    free(listing->entries.items);
    free(listing);
    return true;
}
