/* The table of alerts. */
#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "reader/routes.h"
#include "typed.h"

enum { HEALTH, SUMMARY, RULE, SINCE, FROM, TO, NAME, KIND, ABOUT, ACTION, SILENCED, AS_OF, RESPONSE };
static const kbn_listing_column alert_columns[] = {
    {.name = "health", .title = "State", .type = KBN_CELL_RANKED},
    {.name = "summary", .title = "What is wrong", .type = KBN_CELL_TEXT},
    {.name = "rule", .title = "Rule", .type = KBN_CELL_TEXT},
    {.name = "since", .title = "Since", .type = KBN_CELL_TIME},
    {.name = "from"},
    {.name = "to"},
    {.name = "name"},
    {.name = "kind"},
    {.name = "about"},
    {.name = "action", .title = "Response", .type = KBN_CELL_TEXT},
    {.name = "silenced_until", .type = KBN_CELL_TIME},
    {.name = "as_of", .shown = true},
    {.name = "response", .shown = true},
};

/* Texts are made only for the alerts that are searched, sorted by their text or shown. */
typedef struct {
    const kbn_reader *reader;
    kbn_arena *arena;
    const kbn_visible_alert *last; /* The fields below are about this alert. */
    kbn_alert_text said;
    const char *traffic, *response;
} table;

/* Finds how traffic between the ends of the alert's link goes now. */
static void find_response(table *alerts, kbn_link_key link) {
    alerts->traffic = alerts->response = NULL;
    if (!link.to || link.kind != KBN_KIND_BROKER)
        return;
    kbn_visible_route route;
    kbn_route_lookup lookup = kbn_reader_find_route(alerts->reader, link.from, link.to, &route);
    if (lookup == KBN_LOOKUP_UNREACHABLE) {
        alerts->traffic = "cut-off";
        alerts->response = "No route is left";
    }
    if (lookup != KBN_LOOKUP_FOUND)
        return;
    bool direct = kbn_text_equal(route.next, link.to);
    if (direct && kbn_text_equal(route.link_name, link.name)) {
        alerts->traffic = "in-use";
        alerts->response = "Still in use";
    } else {
        KBN_AUTO_FREE char *words = kbn_format("Routed through %s", direct ? "a parallel link" : route.next);
        alerts->traffic = "detoured";
        alerts->response = kbn_arena_strdup(alerts->arena, words);
    }
}

static void make_texts(table *alerts, const kbn_visible_alert *alert) {
    if (alerts->last == alert)
        return;
    alerts->last = alert;
    alerts->said = kbn_reader_alert_text(alerts->reader, alert, alerts->arena);
    find_response(alerts, kbn_reader_alert_facts(alerts->reader, alert).subject);
}

static void read_alert(void *context, const void *item, size_t column, kbn_value *value) {
    table *alerts = context;
    kbn_alert_facts alert = kbn_reader_alert_facts(alerts->reader, item);
    if (column == HEALTH) {
        /* Among alerts of equal health, the newest comes first. */
        kbn_health health = kbn_alert_health(&alert);
        kbn_cell_ranked(value, kbn_health_names[health],
                        (int64_t)health * (INT64_C(1) << 50) - alert.since_wall_ms);
    } else if (column == SINCE) {
        kbn_cell_number(value, alert.since_wall_ms);
    } else if (column == SILENCED) {
        int64_t until_wall_ms;
        if (kbn_reader_silenced_until(alerts->reader, &alert, &until_wall_ms))
            kbn_cell_number(value, until_wall_ms);
    } else {
        if (column == SUMMARY || column == AS_OF || column == RESPONSE)
            make_texts(alerts, item);
        bool acts = alert.action.kind != KBN_ACTION_NONE && alert.state == KBN_FIRING;
        const char *const texts[KBN_COUNT(alert_columns)] = {
            [SUMMARY] = alerts->said.text,
            [RULE] = alert.rule,
            [FROM] = alert.subject.from,
            [TO] = alert.subject.to,
            [NAME] = alert.subject.name,
            [KIND] = alert.subject.to ? kbn_link_kind_names[alert.subject.kind] : NULL,
            [ABOUT] = alert.about,
            [ACTION] = acts ? kbn_action_names[alert.action.kind] : NULL,
            [AS_OF] = alerts->said.as_of,
            [RESPONSE] = alerts->response,
        };
        kbn_cell_text(value, texts[column]);
    }
}

static void add_details(void *context, const void *item, xmlNode *row) {
    table *alerts = context;
    make_texts(alerts, item);
    kbn_set_text(row, "traffic", alerts->traffic);
}

static bool build_alerts(kbn_panel *panel, kbn_error *err) {
    if (!kbn_take_subject(panel, err) ||
        !kbn_take_name(panel->reader, &panel->options, "rule", KBN_NAME_OF_RULE, err))
        return false;
    table alerts = {.reader = panel->reader, .arena = &panel->arena};
    kbn_listing_spec spec = {.row_name = "alert",
                             .page = "alerts",
                             .columns = alert_columns,
                             .column_count = KBN_COUNT(alert_columns),
                             .default_sort = "health",
                             .read = read_alert,
                             .extend = add_details,
                             .context = &alerts};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    const char *rule = kbn_fields_get(&panel->options, "rule");
    KBN_EACH_ALERT (alert, panel->reader) {
        kbn_alert_facts facts = kbn_reader_alert_facts(panel->reader, alert);
        if (kbn_panel_selects(panel, &facts.subject) && (!rule || kbn_text_equal(rule, facts.rule)))
            kbn_listing_offer(listing, alert);
    }
    return kbn_listing_finish(listing);
}

static bool add_overrides(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_page_add_compact(request, &kbn_overrides_panel);
    return true;
}

const kbn_panel_kind kbn_alerts_panel = {
    .name = "alerts", .build = build_alerts, .grows_with_links = true, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_alerts_page = {.title = "Alerts", .subject = &kbn_alerts_panel, .add_more = add_overrides};
