/* Where the messages are: those that wait, those that were refused, and the latest traces. */
#include <string.h>

#include "listing.h"
#include "pages.h"
#include "reader/whereabouts.h"
#include "typed.h"

enum { MOST_GROUPS = 50, MOST_TRACES = 10 };

static bool build_if_quick(kbn_panel *panel) {
    return kbn_reader_backlog_is_quick(panel->reader) && panel->kind->build(panel, NULL);
}

/* ---- The backlog ---- */

enum { FROM, TO, MESSAGES, KILOBYTES, OLDEST, WHY, STALE_SINCE };
static const kbn_listing_column queue_columns[] = {
    {.name = "from", .title = "From", .type = KBN_CELL_TEXT},
    {.name = "to", .title = "For", .type = KBN_CELL_TEXT},
    {.name = "messages", .title = "Messages", .type = KBN_CELL_NUMBER},
    {.name = "kb", .title = "Size", .type = KBN_CELL_NUMBER, .unit = "kB"},
    {.name = "oldest_s", .title = "Oldest", .type = KBN_CELL_NUMBER},
    {.name = "why", .title = "Why", .type = KBN_CELL_TEXT},
    {.name = "stale_since", .type = KBN_CELL_TIME},
};

static void read_queue(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const kbn_visible_queue *row = item;
    const kbn_queue_status *queue = &row->queue;
    const char *const texts[] = {[FROM] = row->from, [TO] = queue->to, [WHY] = kbn_queue_explain(queue)};
    const int64_t numbers[] = {[MESSAGES] = queue->messages * 1000,
                               [KILOBYTES] = queue->bytes,
                               [OLDEST] = queue->oldest_s * 1000,
                               [STALE_SINCE] = row->reported_wall_ms};
    if (queue_columns[column].type == KBN_CELL_TEXT)
        kbn_cell_text(value, texts[column]);
    else if (column != STALE_SINCE || row->is_stale)
        kbn_cell_number(value, numbers[column]);
}

static bool build_backlog(kbn_panel *panel, kbn_error *err) {
    kbn_fields *options = &panel->options;
    KBN_AUTO(kbn_visible_queues_free) kbn_visible_queues queues = {0};
    if (!kbn_take_name(panel->reader, options, "from", KBN_NAME_OF_BROKER, err) ||
        !kbn_take_name(panel->reader, options, "to", KBN_NAME_OF_BROKER, err) ||
        !kbn_reader_backlog(panel->reader, kbn_fields_get(options, "from"), kbn_fields_get(options, "to"),
                            &queues, err))
        return false;
    kbn_listing_spec spec = {.row_name = "queue",
                             .page = "messages",
                             .columns = queue_columns,
                             .column_count = KBN_COUNT(queue_columns),
                             .default_sort = "-oldest_s",
                             .read = read_queue};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH (queue, queues)
        kbn_listing_offer(listing, queue);
    return kbn_listing_finish(listing);
}

/* ---- Dead letters and traces ---- */

typedef struct {
    const char *site;
    int64_t wall_ms;
    kbn_letter_group group; /* A row has this or the next. */
    kbn_trace trace;
} recent_row;
typedef KBN_ARRAY(recent_row) recent_rows;

static int latest_first(const void *left, const void *right) {
    const recent_row *a = left, *b = right;
    if (a->wall_ms != b->wall_ms)
        return a->wall_ms > b->wall_ms ? -1 : 1;
    return strcmp(a->site, b->site);
}

/* Returns the latest `most`, and gives the view their whole number. The caller frees the items. */
static recent_rows find_latest(kbn_panel *panel, bool of_traces, size_t most) {
    recent_rows rows = {0};
    KBN_EACH_BROKER (broker, panel->reader) {
        const char *site = kbn_visible_broker_name(broker);
        KBN_AUTO(kbn_whereabouts_free) kbn_whereabouts all = kbn_reader_whereabouts(panel->reader, broker);
        KBN_EACH (trace, all.traces)
            if (of_traces)
                KBN_APPEND(rows, (recent_row){.site = site, .wall_ms = trace->wall_ms, .trace = *trace});
        KBN_EACH (group, all.dead_letters)
            if (!of_traces)
                KBN_APPEND(rows, (recent_row){.site = site, .wall_ms = group->last_wall_ms, .group = *group});
    }
    if (rows.count)
        qsort(rows.items, rows.count, sizeof *rows.items, latest_first);
    kbn_set_integer(panel->view, "total", (int64_t)rows.count);
    rows.count = KBN_MIN(rows.count, most);
    return rows;
}

/* The page offers a command to copy, and a site's name may have any character. */
static void set_shell_word(xmlNode *element, const char *name, const char *text) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const char *quote = text[strspn(text, plain)] ? "'" : "";
    KBN_AUTO_BUFFER word = {0};
    kbn_buffer_add_text(&word, quote);
    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            kbn_buffer_add_text(&word, "'\\'");
        kbn_buffer_add_char(&word, *at);
    }
    kbn_buffer_add_text(&word, quote);
    kbn_set_text(element, name, word.data);
}

static bool build_dead_letters(kbn_panel *panel, kbn_error *err) {
    (void)err;
    recent_rows rows = find_latest(panel, false, MOST_GROUPS);
    KBN_EACH (row, rows) {
        xmlNode *element = kbn_element_add(panel->view, "group");
        kbn_set_text(element, "broker", row->site);
        set_shell_word(element, "quoted_broker", row->site);
        kbn_letter_group_describe(&row->group, element);
    }
    free(rows.items);
    return true;
}

static bool build_traces(kbn_panel *panel, kbn_error *err) {
    (void)err;
    recent_rows rows = find_latest(panel, true, MOST_TRACES);
    KBN_EACH (row, rows) {
        xmlNode *element = kbn_element_add(panel->view, "trace");
        KBN_AUTO_FREE char *summary = kbn_trace_explain(&row->trace);
        kbn_set_text(element, "from", row->site);
        kbn_set_flag(element, "arrived", kbn_trace_has_arrived(&row->trace));
        kbn_set_text(element, "summary", summary);
        kbn_trace_describe(&row->trace, element);
    }
    free(rows.items);
    return true;
}

static const kbn_panel_kind backlog_panel = {.name = "backlog",
                                             .build = build_backlog,
                                             .isolated = true,
                                             .try_on_loop = build_if_quick,
                                             .cache_ms = KBN_LIVE_CACHE_MS};
static const kbn_panel_kind dead_letters_panel = {
    .name = "dead-letters", .build = build_dead_letters, .cache_ms = KBN_LIVE_CACHE_MS};
static const kbn_panel_kind traces_panel = {
    .name = "traces", .build = build_traces, .cache_ms = KBN_LIVE_CACHE_MS};

static bool add_others(kbn_request *request, kbn_error *err) {
    (void)err;
    if (!kbn_reader_sees_routers(&request->reader))
        return true;
    kbn_page_add_compact(request, &dead_letters_panel);
    kbn_page_add_compact(request, &traces_panel);
    return true;
}

const kbn_page kbn_messages_page = {.title = "Messages", .subject = &backlog_panel, .add_more = add_others};
