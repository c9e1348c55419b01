/* The open incidents that lead the overview, the table of all, and one incident's page. */
#include "incident_view.h"
#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "range.h"

enum { LEADING_INCIDENTS = 5, CHARTED_LINKS = 4, LEAST_MARGIN_MS = 120000, RANGE_STEP_MS = 300000 };
#define DEFAULT_RANGE_MS (INT64_C(30) * 86400000)

static bool build_open_incidents(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_visible_incidents open = kbn_reader_open_incidents(panel->reader, &panel->arena);
    kbn_set_integer(panel->view, "total", (int64_t)open.count);
    for (size_t i = 0; i < KBN_MIN(open.count, LEADING_INCIDENTS); i++) {
        xmlNode *element = kbn_element_add(panel->view, "incident");
        kbn_describe_incident(panel->reader, &open.items[i], element);
        kbn_set_integer(element, "alerts",
                        (int64_t)(open.items[i].facts.alerts.count + open.items[i].facts.unlisted));
    }
    return true;
}

const kbn_panel_kind kbn_open_incidents_panel = {.name = "open-incidents", .build = build_open_incidents};

/* ---- The table ---- */

enum { HEALTH, SUMMARY, CAUSE, SINCE, LASTED, ALERTS, ACKNOWLEDGED_BY, UNTIL, SEVERITY, ID };
static const kbn_listing_column columns[] = {
    {.name = "health", .title = "State", .type = KBN_CELL_RANKED},
    {.name = "summary", .title = "What is wrong", .type = KBN_CELL_TEXT},
    {.name = "cause", .title = "Cause", .type = KBN_CELL_TEXT},
    {.name = "since", .title = "Began", .type = KBN_CELL_TIME},
    {.name = "lasted_s", .title = "Lasted", .type = KBN_CELL_NUMBER, .unit = ""},
    {.name = "alerts", .title = "Alerts", .type = KBN_CELL_NUMBER, .unit = ""},
    {.name = "acknowledged_by", .shown = true},
    {.name = "until", .type = KBN_CELL_TIME},
    {.name = "severity"},
    {.name = "id"},
};

static int64_t lasted_ms(const kbn_incident *incident) {
    return KBN_MAX(0, (incident->until_wall_ms ? incident->until_wall_ms : kbn_wall_ms()) -
                          incident->since_wall_ms);
}

static void read_health(const kbn_incident *incident, kbn_value *value) {
    const char *word = incident->until_wall_ms ? "resolved" : kbn_severity_names[incident->level.severity];
    int64_t rank = incident->until_wall_ms ? KBN_SEVERITY_COUNT : KBN_CRITICAL - incident->level.severity;
    /* Among incidents of equal health, the newest comes first. */
    kbn_cell_ranked(value, word, rank * (INT64_C(1) << 50) - incident->since_wall_ms);
}

static void read_incident(void *context, const void *item, size_t column, kbn_value *value) {
    kbn_panel *panel = context;
    const kbn_incident *incident = item;
    if (column == HEALTH) {
        read_health(incident, value);
    } else if (column == SUMMARY) {
        KBN_AUTO_FREE char *summary = kbn_incident_summary(incident);
        kbn_cell_text(value, kbn_arena_strdup(&panel->arena, summary));
    } else if (column == CAUSE) {
        kbn_cell_text(value, kbn_cause_kind_names[incident->cause.kind]);
    } else if (column == SINCE) {
        kbn_cell_number(value, incident->since_wall_ms);
    } else if (column == LASTED) {
        kbn_cell_number(value, lasted_ms(incident));
    } else if (column == ALERTS) {
        kbn_cell_number(value, 1000 * (int64_t)(incident->alerts.count + incident->unlisted));
    } else if (column == ACKNOWLEDGED_BY) {
        kbn_cell_text(value, incident->acknowledgement.who);
    } else if (column == SEVERITY) {
        kbn_cell_text(value, kbn_severity_names[incident->level.severity]);
    } else if (column == ID) {
        kbn_cell_text(value, kbn_arena_strdup(&panel->arena, kbn_uuid_format(incident->id).text));
    } else if (incident->is_closed) {
        kbn_cell_number(value, incident->until_wall_ms);
    }
}

static void add_details(void *context, const void *item, xmlNode *row) {
    (void)context;
    kbn_set_text(row, "lasted", kbn_age_format(lasted_ms(item)).text);
}

static bool build_incidents(kbn_panel *panel, kbn_error *err) {
    kbn_range range;
    if (!kbn_range_read(&panel->options, DEFAULT_RANGE_MS, kbn_wall_ms(), &range, err))
        return false;
    kbn_listing_spec spec = {.row_name = "incident",
                             .page = "incidents",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "health",
                             .read = read_incident,
                             .extend = add_details,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_range_describe(&range, panel->view);
    kbn_visible_incidents found =
        kbn_reader_incidents_between(panel->reader, range.start_wall_ms, range.end_wall_ms, &panel->arena);
    KBN_EACH (incident, found)
        kbn_listing_offer(listing, &incident->facts);
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind incidents_panel = {.name = "incidents", .build = build_incidents};
const kbn_page kbn_incidents_page = {.title = "Incidents", .subject = &incidents_panel};

/* ---- One incident ---- */

/* An address that names none leads to the worst of the moment. */
static bool find_incident(const kbn_reader *reader, const kbn_fields *fields, kbn_arena *arena,
                          kbn_visible_incident *incident, kbn_error *err) {
    if (kbn_fields_get(fields, "id") || kbn_fields_get(fields, "alert"))
        return kbn_read_incident(reader, fields, arena, incident, err);
    kbn_visible_incidents open = kbn_reader_open_incidents(reader, arena);
    if (open.count)
        *incident = open.items[0];
    return open.count || kbn_fail_as(err, KBN_FAULT_MISSING, "no incident is open");
}

static bool build_incident(kbn_panel *panel, kbn_error *err) {
    kbn_visible_incident incident;
    if (!find_incident(panel->reader, &panel->options, &panel->arena, &incident, err))
        return false;
    xmlNode *element = kbn_element_add(panel->view, "incident");
    kbn_describe_incident(panel->reader, &incident, element);
    kbn_set_text(element, "lasted", kbn_age_format(lasted_ms(&incident.facts)).text);
    kbn_set_integer(element, "alerts", (int64_t)(incident.facts.alerts.count + incident.facts.unlisted));
    incident.facts.alerts.count = KBN_MIN(incident.facts.alerts.count, KBN_ROWS_PER_PAGE);
    kbn_describe_incident_alerts(panel->reader, &incident.facts, element);
    for (xmlNode *alert = element->children; alert; alert = alert->next) {
        const char *broker = kbn_element_get(alert, "broker");
        if (broker && !kbn_reader_find_broker(panel->reader, broker, NULL))
            kbn_set_flag(alert, "gone", true);
    }
    return true;
}

/* The time before and after shows what is usual. A range that ends now grows in steps, so charts hold still.
 */
static void set_range(kbn_panel *panel, const kbn_incident *incident) {
    int64_t margin_ms = KBN_MAX(LEAST_MARGIN_MS, lasted_ms(incident) / 4), now_wall_ms = kbn_wall_ms();
    int64_t start_wall_ms = KBN_MAX(0, incident->since_wall_ms - margin_ms);
    if (incident->is_closed && incident->until_wall_ms + margin_ms < now_wall_ms) {
        kbn_fields_set(&panel->options, "start", kbn_time_format(start_wall_ms).text);
        kbn_fields_set(&panel->options, "end", kbn_time_format(incident->until_wall_ms + margin_ms).text);
        return;
    }
    int64_t steps = KBN_MAX(0, now_wall_ms - start_wall_ms) / RANGE_STEP_MS + 1;
    kbn_fields_set(&panel->options, "range", kbn_duration_format(steps * RANGE_STEP_MS).text);
}

/* A silent site has reported nothing, so of a link's two directions the first to raise an alert is shown. */
static void add_charts(kbn_request *request, const kbn_incident *incident) {
    const kbn_link_key *charted[CHARTED_LINKS];
    size_t count = 0;
    KBN_EACH (alert, incident->alerts) {
        const kbn_link_key *key = &alert->facts.subject;
        bool is_new = key->to && count < CHARTED_LINKS;
        for (size_t i = 0; is_new && i < count; i++)
            is_new =
                kbn_link_key_compare(charted[i], key) != 0 &&
                kbn_link_key_compare(
                    charted[i], &(kbn_link_key){.from = key->to, .to = key->from, .name = key->name}) != 0;
        if (!is_new)
            continue;
        charted[count++] = key;
        kbn_panel *panel = kbn_page_add_compact(request, &kbn_charts_panel);
        kbn_panel_set_link(panel, key);
        set_range(panel, incident);
    }
}

static void add_broker_chart(kbn_request *request, const kbn_incident *incident) {
    static const char *const metrics[KBN_SYMPTOM_COUNT] = {
        [KBN_SYMPTOM_DROPPING] = "dropped_per_s", [KBN_SYMPTOM_BRIDGE_DOWN] = "bridges_down"};
    const char *name = incident->cause.kind == KBN_CAUSE_BROKER ? incident->cause.subject.from : NULL;
    const kbn_visible_broker *broker = name ? kbn_reader_find_broker(&request->reader, name, NULL) : NULL;
    if (!broker || !kbn_visible_broker_facts(broker).has_own_values)
        return;
    const char *metric = metrics[kbn_incident_lead(incident)->symptom];
    kbn_panel *panel = kbn_page_add_compact(request, &kbn_charts_panel);
    kbn_fields_set(&panel->options, "broker", name);
    kbn_fields_set(&panel->options, "metric", metric ? metric : "service_rtt_ms");
    set_range(panel, incident);
}

static bool add_history(kbn_request *request, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_visible_incident incident;
    if (!find_incident(&request->reader, &request->fields, &arena, &incident, err))
        return false;
    KBN_AUTO_FREE char *title = kbn_incident_title(&incident.facts);
    kbn_page_set_title(request, title);
    add_broker_chart(request, &incident.facts);
    add_charts(request, &incident.facts);
    kbn_panel *timeline = kbn_page_add_compact(request, &kbn_incident_timeline_panel);
    timeline->compact = false;
    kbn_fields_set(&timeline->options, "incident", kbn_uuid_format(incident.facts.id).text);
    kbn_fields_set(&timeline->options, "sort", "time");
    set_range(timeline, &incident.facts);
    return true;
}

static const kbn_panel_kind incident_panel = {.name = "incident-facts", .build = build_incident};
const kbn_page kbn_incident_page = {.title = "Incident", .subject = &incident_panel, .add_more = add_history};
