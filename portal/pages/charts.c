/* A link's or a broker's history as charts. A link's first is SmokePing's: the round trip, its spread behind
 * it, and loss as the line's colour. */
#include <math.h>
#include <string.h>

#include "history_subject.h"
#include "pages.h"
#include "plot.h"
#include "reader/history.h"
#include "timeline.h"

enum {
    DEFAULT_RANGE_MS = 900000,
    YOUNG_RANGE_MS = 300000,
    MAX_MARKED_EVENTS = 20000,
    MARK_PLACES = 40,
    MAX_TICKS = 6,
    MAX_LINES = 3,
    LOSS_CLASSES = 4
};

typedef struct {
    kbn_history_query query;
    kbn_timeline timeline;
    kbn_series series;
    kbn_plot plot;
} history;

/* Metrics that share a chart. Each custom metric gets one of its own. */
static const struct {
    const char *title;
    const char *names[MAX_LINES];
} groups[] = {
    {"Round trip", {"rtt_ms"}},
    {"Loss", {"loss_pct", "loss_out_pct", "loss_in_pct"}},
    {"Jitter", {"jitter_ms", "jitter_out_ms", "jitter_in_ms"}},
    {"One-way delay", {"delay_out_ms", "delay_in_ms"}},
    {"Bandwidth", {"bandwidth_mbps"}},
    {"Throughput", {"throughput_mbps"}},
    {"Retransmissions", {"retransmit_pct"}},
    {"Broker round trip", {"broker_rtt_ms"}},
    {"Messages", {"messages_in_per_s", "messages_out_per_s", "dropped_per_s"}},
    {"Queued", {"queued"}},
    {"Clients", {"clients"}},
    {"Time to answer", {"service_rtt_ms"}},
    {"Bridges down", {"bridges_down"}},
    {"Host", {"cpu_pct", "memory_pct", "disk_pct"}},
};

static const kbn_column *find_column(const kbn_panel *panel, const char *name) {
    const history *past = panel->state;
    return name ? kbn_series_find(&past->series, name) : NULL;
}

static const char *title_of(const kbn_column *column) {
    const kbn_metric_info *info = kbn_metric_info_of(column->name);
    return info ? info->title : column->name;
}

static const kbn_milli *lows_of(const kbn_column *column) {
    return column->least ? column->least : column->values;
}

static const kbn_milli *highs_of(const kbn_column *column) {
    return column->most ? column->most : column->values;
}

static void add_path(xmlNode *parent, const char *name, const char *style, kbn_buffer *path) {
    if (path->size) {
        xmlNode *element = kbn_element_add(parent, name);
        kbn_set_text(element, "style", style);
        kbn_set_text(element, "d", path->data);
    }
    kbn_buffer_free(path);
}

static void add_band(const kbn_plot *plot, const kbn_column *low, const kbn_column *high, const char *style,
                     xmlNode *chart) {
    kbn_buffer path = {0};
    kbn_plot_band(plot, lows_of(low), highs_of(high), &path);
    add_path(chart, "band", style, &path);
}

/* The classes are no loss, up to 2%, up to 10%, and more. */
static uint8_t loss_class(kbn_milli loss) {
    if (loss == KBN_NO_VALUE || loss == 0)
        return 0;
    if (loss <= 2000)
        return 1;
    return loss <= 10000 ? 2 : 3;
}

static void add_round_trip(const kbn_panel *panel, const kbn_plot *plot, const kbn_column *rtt,
                           xmlNode *chart) {
    static const char *const styles[LOSS_CLASSES] = {"series-1", "loss-1", "loss-2", "loss-3"};
    const kbn_column *least = find_column(panel, "rtt_min_ms"), *p99 = find_column(panel, "rtt_p99_ms");
    const kbn_column *loss = find_column(panel, "loss_pct");
    add_band(plot, least ? least : rtt, p99 ? p99 : rtt, "outer", chart);
    add_band(plot, rtt, rtt, "inner", chart);
    KBN_AUTO_FREE uint8_t *classes = kbn_alloc(plot->series->rows, 1);
    for (size_t row = 0; loss && row < plot->series->rows; row++)
        classes[row] = loss_class(highs_of(loss)[row]);
    for (size_t style = 0; style < LOSS_CLASSES; style++) {
        kbn_buffer path = {0};
        kbn_plot_line(plot, rtt->values, classes, (uint8_t)style, &path);
        add_path(chart, "line", styles[style], &path);
    }
    kbn_set_flag(chart, "shows_loss", loss);
}

/* Adds the values that the script shows under the pointer. */
static void add_readings(const kbn_plot *plot, const kbn_column *column, const char *style, xmlNode *chart) {
    KBN_AUTO_BUFFER points = {0};
    for (size_t row = 0; row < plot->series->rows; row++)
        if (column->values[row] != KBN_NO_VALUE)
            kbn_buffer_printf(&points, "%s%d:%s", points.size ? " " : "", kbn_plot_row_x(plot, row),
                              kbn_number_for_people((double)column->values[row] / 1000).text);
    xmlNode *series = kbn_element_add(chart, "series");
    kbn_set_text(series, "title", title_of(column));
    kbn_set_text(series, "style", style);
    kbn_set_text(series, "points", points.data);
}

static void add_level(const kbn_plot *plot, const char *name, double value, xmlNode *chart) {
    xmlNode *level = kbn_element_add(chart, name);
    kbn_set_integer(level, "y", kbn_plot_y(plot, value));
    kbn_set_milli(level, "value", kbn_milli_from_double(value));
}

static kbn_plot scaled_plot(const history *past, const kbn_column *const *columns, size_t count,
                            double most) {
    double least = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t row = 0; row < past->series.rows; row++) {
            if (columns[i]->values[row] == KBN_NO_VALUE)
                continue;
            least = fmin(least, (double)(i ? columns[i]->values : lows_of(columns[i]))[row] / 1000);
            most = fmax(most, (double)(i ? columns[i]->values : highs_of(columns[i]))[row] / 1000);
        }
    }
    kbn_plot plot = past->plot;
    kbn_plot_scale(&plot, least, most);
    return plot;
}

static void add_chart(kbn_panel *panel, const char *title, const kbn_column *const *columns, size_t count) {
    static const char *const styles[MAX_LINES] = {"series-1", "series-2", "series-3"};
    const history *past = panel->state;
    kbn_metric metric = columns[0]->metric;
    const kbn_visible_link *link = kbn_reader_find_link(panel->reader, &past->query.link);
    const kbn_forecast *forecast = NULL;
    if (metric == KBN_RTT && link && past->timeline.range.ends_now)
        forecast = kbn_reader_link_forecast(panel->reader, link);
    kbn_plot plot = scaled_plot(past, columns, count,
                                forecast ? fmax(forecast->baseline, kbn_forecast_next(forecast)) : 0);
    xmlNode *chart = kbn_element_add(panel->view, "chart");
    kbn_set_text(chart, "name", columns[0]->name);
    kbn_set_text(chart, "title", title);
    const kbn_metric_info *info = kbn_metric_info_of(columns[0]->name);
    kbn_set_text(chart, "unit", info ? info->unit->symbol : "");
    for (long tick = lround(plot.least / plot.tick); tick <= lround(plot.most / plot.tick); tick++)
        add_level(&plot, "grid", (double)tick * plot.tick, chart);
    if (forecast) {
        add_level(&plot, "usual", forecast->baseline, chart);
        add_level(&plot, "forecast", kbn_forecast_next(forecast), chart);
    }
    if (metric == KBN_RTT)
        add_round_trip(panel, &plot, columns[0], chart);
    else
        add_band(&plot, columns[0], columns[0], "inner", chart);
    for (size_t i = 0; i < count; i++) {
        kbn_buffer path = {0};
        if (metric != KBN_RTT)
            kbn_plot_line(&plot, columns[i]->values, NULL, 0, &path);
        add_path(chart, "line", styles[i], &path);
        add_readings(&plot, columns[i], styles[i], chart);
    }
}

static void add_chart_of(kbn_panel *panel, const char *name) {
    const kbn_column *column = find_column(panel, name);
    if (column)
        add_chart(panel, title_of(column), &column, 1);
}

static void add_all_charts(kbn_panel *panel) {
    const history *past = panel->state;
    for (size_t group = 0; group < KBN_COUNT(groups); group++) {
        const kbn_column *columns[MAX_LINES];
        size_t count = 0;
        for (size_t i = 0; i < MAX_LINES; i++)
            if ((columns[count] = find_column(panel, groups[group].names[i])))
                count++;
        if (count)
            add_chart(panel, groups[group].title, columns, count);
    }
    size_t custom = 0;
    KBN_EACH (column, past->series.columns)
        if (kbn_metric_is_custom(column->name) && custom++ < KBN_MAX_CUSTOM_METRICS)
            add_chart_of(panel, column->name);
    if (!xmlStrEqual(xmlLastElementChild(panel->view)->name, BAD_CAST "chart"))
        add_chart_of(panel, kbn_default_quantity(panel->reader));
}

static int place_of(const history *past, const kbn_timeline_entry *entry) {
    return kbn_plot_x(&past->plot, entry->wall_ms) * MARK_PLACES / KBN_PLOT_SIZE;
}

/* Events of one type that would be drawn on top of each other share the mark of the newest. */
static void add_marks(const history *past, xmlNode *axis) {
    const kbn_timeline_entry *entries = past->timeline.found.items;
    size_t count = past->timeline.found.count;
    KBN_AUTO_FREE bool *marked = kbn_alloc(count + 1, sizeof *marked);
    for (size_t newest = 0; newest < count; newest++) {
        if (marked[newest])
            continue;
        int64_t events = 0;
        for (size_t i = newest; i < count && place_of(past, &entries[i]) == place_of(past, &entries[newest]);
             i++) {
            if (strcmp(entries[i].type, entries[newest].type) == 0) {
                marked[i] = true;
                events++;
            }
        }
        xmlNode *mark = kbn_element_add(axis, "mark");
        kbn_set_integer(mark, "x", kbn_plot_x(&past->plot, entries[newest].wall_ms));
        kbn_set_text(mark, "type", entries[newest].type);
        kbn_set_text(mark, "what", entries[newest].what);
        kbn_set_integer(mark, "events", events);
    }
    if (past->timeline.cut)
        kbn_set_time(axis, "unmarked_before", entries[count - 1].wall_ms);
}

static void add_time_axis(const history *past, xmlNode *parent) {
    const kbn_plot *plot = &past->plot;
    xmlNode *axis = kbn_element_add(parent, "axis");
    int64_t tick_ms = kbn_plot_round_step(plot->end_wall_ms - plot->start_wall_ms, MAX_TICKS);
    kbn_set_integer(axis, "tick_ms", tick_ms);
    for (int64_t at = (plot->start_wall_ms / tick_ms + 1) * tick_ms; at < plot->end_wall_ms; at += tick_ms) {
        xmlNode *tick = kbn_element_add(axis, "tick");
        kbn_set_integer(tick, "x", kbn_plot_x(plot, at));
        kbn_set_time(tick, "time", at);
    }
    /* A broker without a url is unknown all the time, which is no outage. */
    kbn_link_state last = past->query.with_broker ? KBN_LINK_DOWN : KBN_LINK_UNKNOWN;
    for (kbn_link_state state = KBN_LINK_DOWN; state <= last; state++) {
        kbn_buffer path = {0};
        kbn_plot_state(plot, state, &path);
        add_path(axis, "outage", kbn_link_state_names[state], &path);
    }
    add_marks(past, axis);
}

static bool read_history(void *context, kbn_error *err) {
    const kbn_panel *panel = context;
    history *past = panel->state;
    bool read = kbn_reader_read_history(panel->reader, &past->query, &past->series, err);
    /* A broker's first report may not be on disk yet. */
    bool is_empty = !read && past->query.with_broker && err->fault == KBN_FAULT_MISSING;
    return (read || is_empty) && kbn_timeline_read_rest(&past->timeline, err);
}

static void on_read(void *context, const kbn_error *err) {
    kbn_panel *panel = context;
    history *past = panel->state;
    if (!err) {
        const kbn_range *range = &past->timeline.range;
        past->plot = (kbn_plot){.series = &past->series,
                                .start_wall_ms = range->start_wall_ms,
                                .end_wall_ms = range->end_wall_ms,
                                .step_ms = past->query.step_ms,
                                .gap_ms = kbn_plot_find_gap(&past->series, past->query.step_ms)};
        kbn_history_describe_subject(&past->query, panel->view);
        kbn_reader_describe_history_reach(panel->reader, panel->view);
        kbn_range_describe(range, panel->view);
        add_time_axis(past, panel->view);
        const char *metric = kbn_fields_get(&panel->options, "metric");
        if (panel->compact)
            add_chart_of(panel, metric ? metric : kbn_default_quantity(panel->reader));
        else
            add_all_charts(panel);
    }
    kbn_panel_done(panel, err);
}

static void release(void *state) {
    history *past = state;
    kbn_timeline_free(&past->timeline);
    kbn_series_free(&past->series);
}

static bool build_charts(kbn_panel *panel, kbn_error *err) {
    history *past = kbn_panel_new_state(panel, sizeof *past, release);
    past->timeline = (kbn_timeline){.panel = panel, .limit = MAX_MARKED_EVENTS, .brief = true};
    kbn_history_query *query = &past->query;
    kbn_range *range = &past->timeline.range;
    bool young = kbn_reader_history_is_younger(panel->reader, YOUNG_RANGE_MS);
    if (!kbn_history_read_subject(panel->reader, &panel->options, query, err) ||
        !kbn_range_read(&panel->options, young ? YOUNG_RANGE_MS : DEFAULT_RANGE_MS, kbn_wall_ms(), range,
                        err))
        return false;
    /* Steps start at round times, so that a live chart moves without changing its shape. */
    query->step_ms = kbn_plot_round_step(range->end_wall_ms - range->start_wall_ms, KBN_PLOT_MOST_ROWS);
    query->start_wall_ms = range->start_wall_ms / query->step_ms * query->step_ms;
    query->end_wall_ms = range->end_wall_ms;

    kbn_timeline_read_recent(&past->timeline);
    panel->waiting = kbn_request_run_blocking(panel->request, read_history, on_read, panel, err);
    return panel->waiting;
}

const kbn_panel_kind kbn_charts_panel = {
    .name = "charts", .build = build_charts, .cache_ms = KBN_LIVE_CACHE_MS};
