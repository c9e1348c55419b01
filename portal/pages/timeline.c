#include "timeline.h"

#include <string.h>

#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "reader/incidents.h"

enum { DEFAULT_RANGE_MS = 86400000, FEW_CHANGES = 3, CHANGES_IN_WORDS = 100, INCIDENT_LEAD_MS = 3000 };
enum { MAX_FOUND = 2000, MAX_SEARCHED = 50000, MAX_FOUND_BYTES = 16 << 20 };

static bool goes_directly(const kbn_next_hop_change *change) {
    return kbn_text_equal(change->next, change->to);
}

static bool are_similar(const kbn_next_hop_change *a, bool is_direct, const kbn_next_hop_change *b) {
    return !a->link_name && !b->link_name && (is_direct || kbn_text_equal(a->next, b->next)) &&
           is_direct == goes_directly(b);
}

/* Writes the first changes as in "madrid, oslo and paris through london", and returns how many it wrote. */
static size_t write_similar_changes(const kbn_next_hop_change *changes, size_t most, kbn_buffer *out) {
    size_t count = 1;
    bool is_direct = goes_directly(changes);
    while (count < most && are_similar(&changes[0], is_direct, &changes[count]))
        count++;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            kbn_buffer_add_text(out, i + 1 < count ? ", " : " and ");
        kbn_buffer_add_text(out, changes[i].to);
    }
    if (changes->next && !is_direct) {
        kbn_buffer_add_text(out, " through ");
        kbn_buffer_add_text(out, changes->next);
    } else {
        kbn_buffer_add_text(out, changes->next ? " directly" : " no more");
    }
    if (changes->link_name)
        kbn_buffer_printf(out, " over %s", changes->link_name);
    return count;
}

static bool changes_next_hop(const kbn_next_hop_change *change, const char *broker) {
    return kbn_text_equal(broker, change->old_next) || kbn_text_equal(broker, change->next);
}

/* Writes the changes that touch the link to the option "to", and that involve the option "broker". It returns
 * false if there is none. */
static bool write_reroute(const kbn_timeline *timeline, kbn_reroute reroute, kbn_buffer *out) {
    const char *neighbour = kbn_fields_get(&timeline->panel->options, "to");
    const char *involved = kbn_fields_get(&timeline->panel->options, "broker");
    if (kbn_text_equal(involved, reroute.from))
        involved = NULL;
    kbn_next_hop_change listed[CHANGES_IN_WORDS];
    size_t room = timeline->brief ? FEW_CHANGES : CHANGES_IN_WORDS;
    size_t count = 0, unlisted = neighbour || involved ? 0 : reroute.omitted;
    for (kbn_next_hop_change change; kbn_reroute_next_change(&reroute, &change);) {
        if (neighbour && !changes_next_hop(&change, neighbour))
            continue;
        if (involved && !changes_next_hop(&change, involved) && !kbn_text_equal(involved, change.to))
            continue;
        if (count < room)
            listed[count++] = change;
        else
            unlisted++;
    }
    kbn_buffer_add_text(out, reroute.from);
    kbn_buffer_add_text(out, " reaches ");
    for (size_t i = 0; i < count;) {
        kbn_buffer_add_text(out, i ? "; " : "");
        i += write_similar_changes(listed + i, count - i, out);
    }
    if (unlisted)
        kbn_buffer_printf(out, count ? " (and %zu more)" : "%zu brokers by other ways", unlisted);
    return count || unlisted;
}

/* An action has only words for the far end of its link. "site-1" is not a word of "site-10". */
static bool mentions(const char *text, const char *name) {
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || at[-1] == ' ') && strchr(" :,;)", at[strlen(name)]))
            return true;
    return false;
}

/* Returns false if the options leave the event out. */
static bool make_entry(const kbn_timeline *timeline, const kbn_event *event, kbn_timeline_entry *entry,
                       kbn_buffer *what) {
    const kbn_panel *panel = timeline->panel;
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    const char *type = kbn_fields_get(&panel->options, "type");
    entry->subject.from = kbn_event_broker(event);
    entry->type = kbn_event_kind_names[event->kind];
    if ((type && strcmp(type, entry->type) != 0) || (from && !kbn_text_equal(from, entry->subject.from)))
        return false;
    if (event->kind == KBN_EVENT_REROUTE) {
        entry->why = event->reroute.reason;
        return write_reroute(timeline, event->reroute, what);
    }
    if (event->kind == KBN_EVENT_PATH) {
        kbn_changed_hops hops;
        kbn_path_change_read(&event->path, &hops);
        entry->subject = event->path.link;
        kbn_buffer_printf(what, "%s to %s takes another path: %s", entry->subject.from, entry->subject.to,
                          kbn_traceroute_describe_change(&hops.before, &hops.now).text);
        return kbn_panel_selects(panel, &entry->subject);
    }
    if (event->kind == KBN_EVENT_ACTION) {
        kbn_buffer_printf(what, "%s %s", event->action.who, event->action.what);
        const char *either = kbn_fields_get(&panel->options, "broker");
        if (either && !kbn_text_equal(either, entry->subject.from) && !mentions(event->action.what, either))
            return false;
        return !to || mentions(event->action.what, to);
    }
    const kbn_alert_facts *alert = &event->alert;
    entry->subject = alert->subject;
    entry->type = alert->state == KBN_FIRING ? kbn_severity_names[alert->severity] : "resolved";
    entry->why = alert->rule;
    kbn_buffer_add_text(what, alert->summary);
    return kbn_panel_selects(panel, &alert->subject);
}

static bool is_of_incident(const kbn_timeline *timeline, const kbn_event *event) {
    if (event->wall_ms < timeline->incident_wall_ms)
        return false;
    if (event->kind == KBN_EVENT_ALERT)
        return kbn_table_get(&timeline->alerts, &event->alert.id, sizeof event->alert.id);
    const char *site = kbn_event_broker(event);
    return site && kbn_table_get_text(&timeline->sites, site);
}

static bool collect(void *context, const kbn_event *event) {
    kbn_timeline *timeline = context;
    kbn_timeline_entry entry = {.wall_ms = event->wall_ms};
    kbn_buffer *what = &timeline->words;
    kbn_buffer_truncate(what, 0);
    if ((kbn_table_count(&timeline->alerts) && !is_of_incident(timeline, event)) ||
        !make_entry(timeline, event, &entry, what))
        return true;
    entry.what = kbn_buffer_text(what);
    const char **borrowed[] = {&entry.subject.from, &entry.subject.to, &entry.subject.name, &entry.what,
                               &entry.why};
    for (size_t i = 0; i < KBN_COUNT(borrowed); i++)
        *borrowed[i] = kbn_arena_strdup(&timeline->arena, *borrowed[i]);
    KBN_APPEND(timeline->found, entry);
    timeline->bytes += what->size;
    timeline->cut = timeline->found.count == timeline->limit || timeline->bytes >= MAX_FOUND_BYTES;
    return !timeline->cut;
}

void kbn_timeline_read_recent(kbn_timeline *timeline) {
    timeline->search = (kbn_event_search){.reader = timeline->panel->reader,
                                          .start_wall_ms = timeline->range.start_wall_ms,
                                          .end_wall_ms = timeline->range.end_wall_ms,
                                          .visit = collect,
                                          .context = timeline};
    kbn_reader_search_recent_events(&timeline->search);
}

bool kbn_timeline_read_rest(kbn_timeline *timeline, kbn_error *err) {
    return kbn_reader_search_stored_events(&timeline->search, err);
}

void kbn_timeline_free(kbn_timeline *timeline) {
    free(timeline->found.items);
    kbn_buffer_free(&timeline->words);
    kbn_arena_free(&timeline->arena);
    kbn_table_clear(&timeline->alerts, NULL);
    kbn_table_clear(&timeline->sites, NULL);
}

static const kbn_listing_column columns[] = {
    {.name = "time", .title = "When", .type = KBN_CELL_TIME},
    {.name = "type", .title = "Event", .type = KBN_CELL_TEXT},
    {.name = "what", .title = "What happened", .type = KBN_CELL_TEXT},
    {.name = "why", .shown = true},
    {.name = "from"},
    {.name = "to"},
    {.name = "name"},
    {.name = "kind"},
};

static void read_entry(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const kbn_timeline_entry *entry = item;
    const kbn_link_key *subject = &entry->subject;
    const char *const texts[] = {entry->type,
                                 entry->what,
                                 entry->why,
                                 subject->from,
                                 subject->to,
                                 subject->name,
                                 subject->to ? kbn_link_kind_names[subject->kind] : NULL};
    if (column)
        kbn_cell_text(value, texts[column - 1]);
    else
        kbn_cell_number(value, entry->wall_ms);
}

static void add_details(void *context, const void *item, xmlNode *row) {
    (void)item;
    kbn_mark_if_gone(((const kbn_panel *)context)->reader, row);
}

static bool list(kbn_panel *panel, kbn_error *err) {
    const kbn_timeline *timeline = panel->state;
    kbn_listing_spec spec = {.row_name = "event",
                             .page = "timeline",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "-time",
                             .read = read_entry,
                             .extend = add_details,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_range_describe(&timeline->range, panel->view);
    size_t count = timeline->found.count;
    if (timeline->cut)
        kbn_set_time(panel->view, "cut_at", timeline->found.items[count - 1].wall_ms);
    /* A cause and its effect can share a millisecond, and rows that tie stay in the order offered. */
    bool oldest_first = kbn_text_equal(kbn_fields_get(&panel->options, "sort"), "time");
    for (size_t i = 0; i < count; i++)
        kbn_listing_offer(listing, &timeline->found.items[oldest_first ? count - 1 - i : i]);
    return kbn_listing_finish(listing);
}

static bool read_events(void *panel, kbn_error *err) {
    return kbn_timeline_read_rest(((kbn_panel *)panel)->state, err);
}

static void on_read(void *panel, const kbn_error *err) {
    kbn_error refusal;
    if (!err && !list(panel, &refusal))
        err = &refusal;
    kbn_panel_done(panel, err);
}

static void release(void *state) {
    kbn_timeline_free(state);
}

static bool narrow_to_incident(kbn_timeline *timeline, const char *text, kbn_error *err) {
    kbn_uuid id;
    kbn_visible_incident incident;
    if (!kbn_uuid_parse(text, &id))
        return kbn_fail(err, "incident: \"%.60s\" is not an id", text);
    if (!kbn_reader_find_incident(timeline->panel->reader, id, &timeline->arena, &incident, err))
        return false;
    /* Routes may move before a rule's threshold is crossed. */
    timeline->incident_wall_ms = incident.facts.since_wall_ms - INCIDENT_LEAD_MS;
    KBN_EACH (alert, incident.facts.alerts) {
        const kbn_link_key *subject = &alert->facts.subject;
        kbn_table_put(&timeline->alerts, &alert->facts.id, sizeof alert->facts.id, timeline);
        if (subject->from)
            kbn_table_put_text(&timeline->sites, subject->from, timeline);
        if (subject->to)
            kbn_table_put_text(&timeline->sites, subject->to, timeline);
    }
    return true;
}

static bool build_timeline(kbn_panel *panel, kbn_error *err) {
    kbn_timeline *timeline = kbn_panel_new_state(panel, sizeof *timeline, release);
    bool thorough = panel->request->media == KBN_CSV || kbn_fields_get(&panel->options, "q");
    timeline->panel = panel;
    kbn_take_subject(panel, NULL); /* A name that is unknown now may have a past. */
    timeline->limit = thorough ? MAX_SEARCHED : MAX_FOUND;
    if (panel->compact)
        timeline->limit = KBN_ROWS_WHEN_COMPACT;
    size_t type = 0;
    if (!kbn_fields_get_word(&panel->options, "type", kbn_event_kind_names, KBN_EVENT_KIND_COUNT, &type,
                             err) ||
        !kbn_range_read(&panel->options, DEFAULT_RANGE_MS, kbn_wall_ms(), &timeline->range, err))
        return false;
    const char *incident = kbn_fields_get(&panel->options, "incident");
    if (incident && !narrow_to_incident(timeline, incident, err))
        return false;
    timeline->brief = panel->compact && !kbn_fields_get(&panel->options, "broker");
    kbn_timeline_read_recent(timeline);
    if (panel->compact || !timeline->search.unread)
        return list(panel, err);
    panel->waiting = kbn_request_run_blocking(panel->request, read_events, on_read, panel, err);
    return panel->waiting;
}

const kbn_panel_kind kbn_timeline_panel = {
    .name = "timeline", .build = build_timeline, .cache_ms = KBN_LIVE_CACHE_MS};

/* It has all rows and controls, below the heading of another panel. */
static bool build_timeline_of_incident(kbn_panel *panel, kbn_error *err) {
    kbn_set_text(panel->view, "title", "Timeline");
    return build_timeline(panel, err);
}

const kbn_panel_kind kbn_incident_timeline_panel = {.name = "timeline", .build = build_timeline_of_incident};
const kbn_page kbn_timeline_page = {.title = "Timeline", .subject = &kbn_timeline_panel};
