/* Alerts, and what operators have done about them. */
#include "health.h"
#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"

enum { HEALTH, SUMMARY, RULE, SINCE, FROM, TO, NAME, KIND, ABOUT, ACTION, SILENCED };
static const kbn_listing_column alert_columns[] = {
    {"health", "State", .type = KBN_RANKED},
    {"summary", "What is wrong", .type = KBN_WORDS},
    {"rule", "Rule", .type = KBN_WORDS},
    {"since", "Since", .type = KBN_MOMENT},
    {.name = "from"},
    {.name = "to"},
    {.name = "name"},
    {.name = "kind"},
    {.name = "about"},
    {"action", "Response", .type = KBN_WORDS},
    {"silenced_until", .type = KBN_MOMENT},
};

static void read_alert(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_panel *panel = context;
    const kbn_alert_facts *alert = item;
    const kbn_override *silence =
        column == SILENCED ? kbn_overrides_silencing(&panel->engine->overrides, alert) : NULL;
    const char *const texts[KBN_COUNT(alert_columns)] = {
        [SUMMARY] = kbn_alert_summary_for(panel->grant, alert),
        [RULE] = alert->rule,
        [FROM] = alert->subject.from,
        [TO] = alert->subject.to,
        [NAME] = alert->subject.name,
        [KIND] = alert->subject.to ? kbn_link_kind_names[alert->subject.kind] : NULL,
        [ABOUT] = alert->about,
        [ACTION] = alert->action.kind == KBN_ACTION_NONE ? NULL : kbn_action_names[alert->action.kind],
    };
    kbn_health health = kbn_alert_health(alert);
    if (column == HEALTH) /* the newest first among equals */
        kbn_cell_ranked(value, kbn_health_names[health],
                        (int64_t)health * (INT64_C(1) << 50) - alert->since_wall_ms);
    else if (column == SINCE)
        kbn_cell_number(value, alert->since_wall_ms);
    else if (silence)
        kbn_cell_number(value, silence->until_wall_ms);
    else
        kbn_cell_text(value, texts[column]);
}

/* How traffic between the link's ends goes now. */
static void add_response(void *context, const void *item, xmlNode *row) {
    const kbn_panel *panel = context;
    const kbn_link_key *link = &((const kbn_alert_facts *)item)->subject;
    if (!link->to || link->kind != KBN_KIND_BROKER || !kbn_check_sees_routes(panel->request, NULL))
        return;
    const kbn_graph *graph = kbn_routes_graph(panel->engine->routes);
    uint32_t from = kbn_graph_find_node(graph, link->from), to = kbn_graph_find_node(graph, link->to);
    if (from == KBN_NO_NODE || to == KBN_NO_NODE)
        return;
    const kbn_edge *edge = kbn_routes_next(panel->engine->routes, from, to);
    bool in_use = edge && edge->to == to && kbn_text_equal(edge->name, link->name);
    kbn_set_text(row, "traffic", !edge ? "cut-off" : in_use ? "in-use" : "detoured");
    if (edge && !in_use)
        kbn_set_text(row, "through", edge->to == to ? "a parallel link" : graph->nodes.items[edge->to].name);
}

static bool build_alerts(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {"alert",  "alerts",   alert_columns, KBN_COUNT(alert_columns),
                             "health", read_alert, add_response,  panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    const char *rule = kbn_fields_get(&panel->options, "rule");
    KBN_TABLE_EACH (kbn_alert, alert, panel->engine->alerts)
        if (kbn_sees_alert(panel->grant, &alert->facts) && kbn_panel_covers(panel, &alert->facts.subject) &&
            (!rule || kbn_text_equal(rule, alert->facts.rule)))
            kbn_listing_offer(listing, &alert->facts);
    return kbn_listing_finish(listing);
}

static bool add_overrides(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_page_add_compact(request, &kbn_overrides_panel);
    return true;
}

const kbn_panel_kind kbn_alerts_panel = {"alerts", build_alerts, .grows_with_links = true,
                                         .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_alerts_page = {"Alerts", &kbn_alerts_panel, add_overrides};

static const kbn_listing_column override_columns[] = {
    {"kind", "Kind", .type = KBN_WORDS},
    {"from", "Subject", .type = KBN_WORDS},
    {.name = "to"},
    {.name = "name"},
    {.name = "rule"},
    {.name = "next"},
    {.name = "about"},
    {"who", "By", .type = KBN_WORDS},
    {"comment", "Why", .type = KBN_WORDS},
    {"until", "Ends in", .type = KBN_MOMENT},
};

static void read_override(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const kbn_override *override = item;
    const char *const texts[] = {kbn_override_kind_names[override->kind],
                                 override->from,
                                 override->to,
                                 override->name,
                                 override->rule,
                                 override->next,
                                 override->about,
                                 override->who,
                                 override->comment};
    if (column < KBN_COUNT(texts))
        kbn_cell_text(value, texts[column]);
    else
        kbn_cell_number(value, override->until_wall_ms);
}

static void add_override_id(void *context, const void *item, xmlNode *row) {
    (void)context;
    kbn_set_text(row, "id", kbn_uuid_format(kbn_override_id(item)).text);
}

static bool build_overrides(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {"override", "overrides",   override_columns,         KBN_COUNT(override_columns),
                             "until",    read_override, .extend = add_override_id};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH (override, panel->engine->overrides.active)
        if (kbn_sees_override(panel->request, override))
            kbn_listing_offer(listing, override);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_overrides_panel = {"overrides", .build = build_overrides};
const kbn_page kbn_overrides_page = {"Silences, drains and pins", .subject = &kbn_overrides_panel};

static bool build_act(kbn_panel *panel, kbn_error *err) {
    size_t kind = KBN_SILENCE;
    if (!kbn_fields_get_word(&panel->options, "do", kbn_override_kind_names, KBN_OVERRIDE_KIND_COUNT, &kind,
                             err))
        return false;
    kbn_set_text(panel->view, "do", kbn_override_kind_names[kind]);
    kbn_panel_echo(panel, (const char *[]){"from", "to", "name", "rule", "next", "about", NULL});
    kbn_add_broker_choices(panel);
    return true;
}

static const kbn_panel_kind act_panel = {"act", .build = build_act};
const kbn_page kbn_act_page = {"Silence, drain or pin", .subject = &act_panel};
