#include "timeline.h"

#include <string.h>

#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "work.h"

enum { DEFAULT_RANGE_MS = 86400000, CHANGES_IN_WORDS = 3 };
enum { MAX_FOUND = 2000, MAX_SEARCHED = 50000, MAX_VISITED_ON_LOOP = 20000 };

static bool goes_directly(const kbn_next_hop_change *change) {
    return kbn_text_equal(change->next, change->to);
}

static bool go_alike(const kbn_next_hop_change *a, const kbn_next_hop_change *b) {
    return !a->link_name && !b->link_name && goes_directly(a) == goes_directly(b) &&
           (goes_directly(a) || kbn_text_equal(a->next, b->next));
}

/* "madrid, oslo and paris through london". Returns how many changes that told. */
static size_t tell_alike(const kbn_next_hop_change *changes, size_t most, kbn_buffer *out) {
    size_t count = 1;
    while (count < most && go_alike(&changes[0], &changes[count]))
        count++;
    for (size_t i = 0; i < count; i++)
        kbn_buffer_printf(out, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " and ", changes[i].to);
    if (changes->next && !goes_directly(changes))
        kbn_buffer_printf(out, " through %s", changes->next);
    else
        kbn_buffer_add_text(out, changes->next ? " directly" : " no more");
    if (changes->link_name)
        kbn_buffer_printf(out, " over %s", changes->link_name);
    return count;
}

/* With `neighbour`, only the changes that touch the link to it. False if there is none. */
static bool tell_reroute(kbn_reroute reroute, const char *neighbour, kbn_buffer *out) {
    kbn_next_hop_change told[CHANGES_IN_WORDS];
    size_t count = 0, untold = neighbour ? 0 : reroute.omitted;
    for (kbn_next_hop_change change; kbn_reroute_next_change(&reroute, &change);) {
        if (neighbour && !kbn_text_equal(neighbour, change.old_next) &&
            !kbn_text_equal(neighbour, change.next))
            continue;
        if (count < CHANGES_IN_WORDS)
            told[count++] = change;
        else
            untold++;
    }
    kbn_buffer_printf(out, "%s reaches ", reroute.from);
    for (size_t i = 0; i < count;) {
        kbn_buffer_add_text(out, i ? "; " : "");
        i += tell_alike(told + i, count - i, out);
    }
    if (untold)
        kbn_buffer_printf(out, count ? " (and %zu more)" : "%zu brokers by other ways", untold);
    return count || untold;
}

/* False if the options leave it out. */
static bool tell(const kbn_panel *panel, const kbn_event *event, kbn_happening *told, kbn_buffer *what) {
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    const char *type = kbn_fields_get(&panel->options, "type");
    told->subject.from = kbn_event_broker(event);
    told->type = kbn_event_kind_names[event->kind];
    if ((type && strcmp(type, told->type) != 0) || (from && !kbn_text_equal(from, told->subject.from)))
        return false;
    if (event->kind == KBN_EVENT_REROUTE) {
        told->why = kbn_reroute_reason_for(panel->grant, &event->reroute);
        return tell_reroute(event->reroute, to, what);
    }
    if (event->kind == KBN_EVENT_ACTION) {
        kbn_buffer_printf(what, "%s %s", event->action.who, event->action.what);
        return !to || strstr(event->action.what, to);
    }
    const kbn_alert_facts *alert = &event->alert;
    told->subject = alert->subject;
    told->type = alert->state == KBN_FIRING ? kbn_severity_names[alert->severity] : "resolved";
    told->why = alert->rule;
    kbn_buffer_add_text(what, kbn_alert_summary_for(panel->grant, alert));
    return kbn_panel_covers(panel, &alert->subject);
}

static bool collect(void *context, const kbn_event *event) {
    kbn_timeline *timeline = context;
    if (event->wall_ms < timeline->range.start_wall_ms || event->wall_ms > timeline->range.end_wall_ms)
        return event->wall_ms >= timeline->range.start_wall_ms;
    kbn_happening told = {.wall_ms = event->wall_ms};
    KBN_AUTO_BUFFER what = {0};
    if (!kbn_sees_event(timeline->panel->grant, event) || !tell(timeline->panel, event, &told, &what))
        return true;
    told.what = kbn_buffer_text(&what);
    const char **borrowed[] = {&told.subject.from, &told.subject.to, &told.subject.name, &told.what,
                               &told.why};
    for (size_t i = 0; i < KBN_COUNT(borrowed); i++)
        *borrowed[i] = kbn_arena_strdup(&timeline->arena, *borrowed[i]);
    KBN_APPEND(timeline->found, told);
    return timeline->found.count < timeline->limit;
}

void kbn_timeline_read_recent(kbn_timeline *timeline) {
    const kbn_event_log *log = &timeline->panel->engine->events;
    uint64_t *unread = &timeline->unread;
    kbn_event event;
    for (*unread = log->stored;
         log->stored - *unread < MAX_VISITED_ON_LOOP && kbn_event_log_get(log, *unread, &event);)
        *unread = collect(timeline, &event) ? *unread - 1 : 0;
}

bool kbn_timeline_read_rest(kbn_timeline *timeline, kbn_error *err) {
    return !timeline->unread || kbn_aggregator_read_events(timeline->panel->request->portal->aggregator,
                                                           timeline->unread + 1, collect, timeline, err);
}

void kbn_timeline_free(kbn_timeline *timeline) {
    free(timeline->found.items);
    kbn_arena_free(&timeline->arena);
}

static const kbn_listing_column columns[] = {
    {"time", "When", .type = KBN_MOMENT},
    {"type", "Event", .type = KBN_WORDS},
    {"what", "What happened", .type = KBN_WORDS},
    {.name = "why"},
    {.name = "from"},
    {.name = "to"},
    {.name = "name"},
    {.name = "kind"},
};

static void read_happening(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const kbn_happening *told = item;
    const kbn_link_key *subject = &told->subject;
    const char *const texts[] = {told->type,
                                 told->what,
                                 told->why,
                                 subject->from,
                                 subject->to,
                                 subject->name,
                                 subject->to ? kbn_link_kind_names[subject->kind] : NULL};
    if (column)
        kbn_cell_text(value, texts[column - 1]);
    else
        kbn_cell_number(value, told->wall_ms);
}

static bool list(kbn_panel *panel, kbn_error *err) {
    const kbn_timeline *timeline = panel->state;
    static const kbn_listing_spec spec = {
        "event", "timeline", columns, KBN_COUNT(columns), "-time", .read = read_happening};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_range_describe(&timeline->range, panel->view);
    if (timeline->found.count == timeline->limit)
        kbn_set_time(panel->view, "cut_at", timeline->found.items[timeline->limit - 1].wall_ms);
    KBN_EACH (told, timeline->found)
        kbn_listing_offer(listing, told);
    return kbn_listing_finish(listing);
}

static bool read_events(void *panel, kbn_error *err) {
    return kbn_timeline_read_rest(((kbn_panel *)panel)->state, err);
}

static void on_read(void *panel, const kbn_error *err) {
    kbn_error refusal;
    kbn_panel_done(panel, err || list(panel, &refusal) ? err : &refusal);
}

static void release(void *state) {
    kbn_timeline_free(state);
}

static bool build_timeline(kbn_panel *panel, kbn_error *err) {
    kbn_timeline *timeline = kbn_panel_keep(panel, sizeof *timeline, release);
    bool thorough = panel->request->media == KBN_CSV || kbn_fields_get(&panel->options, "q");
    timeline->panel = panel;
    timeline->limit = panel->compact ? KBN_ROWS_WHEN_COMPACT : thorough ? MAX_SEARCHED : MAX_FOUND;
    size_t type = 0;
    if (!kbn_fields_get_word(&panel->options, "type", kbn_event_kind_names, KBN_EVENT_KIND_COUNT, &type,
                             err) ||
        !kbn_range_read(&panel->options, DEFAULT_RANGE_MS, kbn_wall_ms(), &timeline->range, err))
        return false;
    kbn_timeline_read_recent(timeline);
    if (panel->compact || !timeline->unread)
        return list(panel, err);
    return panel->waiting = kbn_work_start(panel->request->portal, read_events, on_read, panel, err);
}

const kbn_panel_kind kbn_timeline_panel = {"timeline", build_timeline, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_timeline_page = {"Timeline", .subject = &kbn_timeline_panel};
