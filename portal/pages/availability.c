/* The report on availability: a table by link or by label, and the outages. Its view is made on a worker. */
#include <string.h>

#include "inquiry.h"
#include "kbn/aggregator/catalog.h"
#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"

/* A report is for printing, so a page holds more rows than those of other tables. */
enum { ROWS_PER_PAGE = 500, SHOWN_OUTAGES = 200, MAX_LABEL_COLUMNS = 200, CONTEXT_MS = 300000 };

/* The columns are those that name the row, the figures, `rough`, and a link's labels. */
typedef struct {
    KBN_ARRAY(kbn_listing_column) columns;
    size_t first_figure;
} table;

static void read_row(void *context, const void *item, size_t column, kbn_value *value) {
    const table *t = context;
    const kbn_availability_row *row = item;
    if (column < t->first_figure && !row->value) {
        kbn_cell_text(value, (const char *[]){row->key.from, row->key.to, row->key.name}[column]);
    } else if (column < t->first_figure) {
        if (column == 0)
            kbn_cell_text(value, row->value);
        else
            kbn_cell_number(value, row->links * 1000);
    } else if (column < t->first_figure + KBN_FIGURE_COUNT) {
        kbn_milli figure = kbn_figure_of(&kbn_figures[column - t->first_figure], row);
        if (figure != KBN_NO_VALUE)
            kbn_cell_number(value, figure);
    } else if (column == t->first_figure + KBN_FIGURE_COUNT) {
        kbn_cell_text(value, row->is_rough ? "true" : NULL);
    } else {
        kbn_cell_text(value, kbn_labels_get(row->labels, t->columns.items[column].name));
    }
}

static bool is_of_site(const char *label) {
    return kbn_text_starts_with(label, "from.") || kbn_text_starts_with(label, "to.");
}

static void add_own_labels(void *context, const void *item, xmlNode *element) {
    (void)context;
    KBN_EACH (label, ((const kbn_availability_row *)item)->labels) {
        if (is_of_site(label->name))
            continue;
        xmlNode *child = kbn_element_add(element, "label");
        kbn_set_text(child, "name", label->name);
        kbn_set_text(child, "value", label->value);
    }
}

static void choose_columns(table *t, const kbn_inquiry *inquiry) {
    const char *by = inquiry->query.by;
    if (by) {
        KBN_APPEND(t->columns, (kbn_listing_column){.name = "value", .title = by});
        KBN_APPEND(t->columns,
                   (kbn_listing_column){.name = "links", .title = "Links", .type = KBN_CELL_NUMBER});
    } else {
        KBN_APPEND(t->columns, (kbn_listing_column){.name = "from", .title = "From"});
        KBN_APPEND(t->columns, (kbn_listing_column){.name = "to", .title = "To"});
        KBN_APPEND(t->columns, (kbn_listing_column){.name = "name", .shown = true});
    }
    t->first_figure = t->columns.count;
    for (const kbn_figure *figure = kbn_figures; figure < kbn_figures + KBN_FIGURE_COUNT; figure++)
        KBN_APPEND(t->columns, (kbn_listing_column){.name = figure->name,
                                                    .title = figure->title,
                                                    .type = KBN_CELL_NUMBER,
                                                    .unit = figure->unit});
    KBN_APPEND(t->columns, (kbn_listing_column){.name = "rough"});
    for (size_t i = 0; !by && i < KBN_MIN(inquiry->result.label_names.count, MAX_LABEL_COLUMNS); i++) {
        const char *name = inquiry->result.label_names.items[i];
        KBN_APPEND(t->columns, (kbn_listing_column){.name = name, .shown = !is_of_site(name)});
    }
}

static bool list_rows(kbn_panel *panel, const kbn_inquiry *inquiry, kbn_error *err) {
    table t = {0};
    choose_columns(&t, inquiry);
    kbn_listing_spec spec = {.row_name = inquiry->query.by ? "group" : "link",
                             .page = "availability",
                             .columns = t.columns.items,
                             .column_count = t.columns.count,
                             .default_sort = "up_pct",
                             .rows_per_page = ROWS_PER_PAGE,
                             .read = read_row,
                             .extend = add_own_labels,
                             .context = &t};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    for (size_t i = 0; listing && i < inquiry->result.rows.count; i++)
        kbn_listing_offer(listing, &inquiry->result.rows.items[i]);
    bool listed = listing && kbn_listing_finish(listing);
    free(t.columns.items);
    return listed;
}

static int longest_first(const void *left, const void *right) {
    const kbn_outage *a = *(const kbn_outage *const *)left, *b = *(const kbn_outage *const *)right;
    return a->down_ms != b->down_ms ? KBN_ORDER(b->down_ms, a->down_ms) : KBN_ORDER(a, b);
}

static int in_place(const void *left, const void *right) {
    return KBN_ORDER(*(const kbn_outage *const *)left, *(const kbn_outage *const *)right);
}

/* Each outage leads to its link's charts, which show a little of the time around it too. */
static void add_outages(xmlNode *view, const kbn_availability *result) {
    KBN_ARRAY(const kbn_outage *) shown = {0};
    KBN_EACH (outage, result->outages)
        KBN_APPEND(shown, outage);
    KBN_SORT(shown, longest_first);
    shown.count = KBN_MIN(shown.count, SHOWN_OUTAGES);
    KBN_SORT(shown, in_place);
    xmlNode *list = kbn_element_add(view, "outages");
    KBN_EACH (each, shown) {
        const kbn_outage *outage = *each;
        xmlNode *element = kbn_element_add(list, "outage");
        kbn_describe_outage(outage, element);
        int64_t margin_ms = KBN_MAX(CONTEXT_MS, (outage->end_wall_ms - outage->start_wall_ms) / 4);
        kbn_set_time(element, "chart_start", KBN_MAX(0, outage->start_wall_ms - margin_ms));
        kbn_set_time(element, "chart_end", outage->end_wall_ms + margin_ms);
    }
    free(shown.items);
}

static void set_month(xmlNode *element, const char *name, int64_t wall_ms) {
    kbn_time_text time = kbn_time_format(wall_ms);
    time.text[strlen("2026-03")] = '\0';
    kbn_set_text(element, name, time.text);
}

static void describe_months(const kbn_inquiry *inquiry, xmlNode *view) {
    int64_t now_ms = inquiry->snapshot.wall_ms, start_ms = inquiry->range.start_wall_ms;
    xmlNode *months = kbn_element_add(view, "months");
    set_month(months, "this", now_ms);
    set_month(months, "last", kbn_month_start_ms(now_ms, -1));
    if (!inquiry->is_month)
        return;
    set_month(months, "shown", start_ms);
    if (start_ms > 0)
        set_month(months, "earlier", start_ms - 1);
    if (inquiry->range.end_wall_ms < now_ms)
        set_month(months, "later", inquiry->range.end_wall_ms);
}

static bool make_view(void *context, kbn_error *err) {
    kbn_panel *panel = context;
    kbn_inquiry *inquiry = panel->state;
    if (!kbn_inquiry_answer(inquiry, panel->reader, err))
        return false;
    kbn_inquiry_describe(inquiry, panel->view);
    kbn_range_describe(&inquiry->range, panel->view);
    describe_months(inquiry, panel->view);
    KBN_EACH (name, inquiry->result.label_names)
        kbn_set_text(kbn_element_add(panel->view, "grouping"), "name", *name);
    kbn_describe_availability(&inquiry->result.total, kbn_element_add(panel->view, "total"));
    add_outages(panel->view, &inquiry->result);
    return list_rows(panel, inquiry, err);
}

static void release(void *state) {
    kbn_inquiry_free(state);
}

static bool build_availability(kbn_panel *panel, kbn_error *err) {
    kbn_inquiry *inquiry = kbn_panel_new_state(panel, sizeof *inquiry, release);
    kbn_take_subject(panel, NULL); /* A name that is unknown now may have a past. */
    kbn_reader_describe_history_reach(panel->reader, panel->view);
    panel->waiting = kbn_inquiry_begin(inquiry, panel->reader, &panel->options, err) &&
                     kbn_request_run_blocking(panel->request, make_view, kbn_panel_done, panel, err);
    return panel->waiting;
}

static const kbn_panel_kind availability_panel = {.name = "availability", .build = build_availability};
const kbn_page kbn_availability_page = {.title = "Availability", .subject = &availability_panel};
