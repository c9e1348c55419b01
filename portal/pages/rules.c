/* The table of rules, and the editor. */

#include "health.h"
#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "rule_views.h"

enum { EXAMPLES_PER_RULE = 3, EPISODES_SHOWN = 12 };

typedef struct {
    const kbn_rule *rule;
    kbn_health health;
    int64_t counts[KBN_ALERT_STATE_COUNT];
    const kbn_alert_facts *examples[EXAMPLES_PER_RULE];
    size_t example_count;
} tally;

enum { HEALTH, NAME, WHEN, FIRING, PENDING, ORIGIN };
static const kbn_listing_column columns[] = {
    {"health", "State", .type = KBN_RANKED},    {"name", "Rule", .type = KBN_WORDS},
    {"when", "When", .type = KBN_WORDS},        {"firing", "Firing", .type = KBN_AMOUNT},
    {"pending", "Pending", .type = KBN_AMOUNT}, {"origin", "Written in", .type = KBN_WORDS},
};

static void read_rule(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_panel *panel = context;
    const tally *row = item;
    const kbn_rule *rule = row->rule;
    bool firing = row->counts[KBN_FIRING];
    if (column == HEALTH)
        kbn_cell_ranked(value, row->health == KBN_HEALTH_UP ? "quiet" : kbn_health_names[row->health],
                        row->health + (firing ? 0 : KBN_HEALTH_COUNT));
    else if (column == NAME || column == ORIGIN)
        kbn_cell_text(value, column == NAME ? rule->spec.name : kbn_rule_origin_names[rule->origin]);
    else if (column == WHEN)
        kbn_cell_text(value, kbn_sees_rule_text(panel->grant, rule) ? rule->spec.when : NULL);
    else
        kbn_cell_number(value, 1000 * row->counts[column == FIRING ? KBN_FIRING : KBN_PENDING]);
}

static void add_details(void *context, const void *item, xmlNode *element) {
    const kbn_panel *panel = context;
    const tally *row = item;
    kbn_describe_rule(panel->request, row->rule, kbn_element_add(element, "details"));
    for (size_t i = 0; i < row->example_count; i++)
        kbn_describe_alert(panel->request, row->examples[i], kbn_element_add(element, "example"));
}

static void count_alerts(const kbn_panel *panel, tally *rows) {
    kbn_table by_name = {0};
    for (size_t i = 0; i < panel->engine->rules.count; i++) {
        rows[i] = (tally){panel->engine->rules.items[i], .health = KBN_HEALTH_UP};
        kbn_table_put_text(&by_name, rows[i].rule->spec.name, &rows[i]);
    }
    KBN_TABLE_EACH (kbn_alert, alert, panel->engine->alerts) {
        tally *row = kbn_table_get_text(&by_name, alert->facts.rule);
        if (!row || !kbn_sees_alert(panel->grant, &alert->facts))
            continue;
        if (!row->counts[KBN_FIRING])
            row->health = kbn_alert_health(&alert->facts);
        row->counts[alert->facts.state]++;
        if (row->example_count < EXAMPLES_PER_RULE)
            row->examples[row->example_count++] = &alert->facts;
    }
    kbn_table_clear(&by_name, NULL);
}

static bool build_rules(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {"rule",   "rules",   columns,     KBN_COUNT(columns),
                             "health", read_rule, add_details, panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_AUTO_FREE tally *rows = kbn_alloc(panel->engine->rules.count, sizeof *rows);
    count_alerts(panel, rows);
    for (size_t i = 0; i < panel->engine->rules.count; i++)
        if (kbn_sees_rule(panel->request, rows[i].rule))
            kbn_listing_offer(listing, &rows[i]);
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind rules_panel = {"rules", build_rules, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_rules_page = {"Rules", .subject = &rules_panel};

static const kbn_rule *named_rule(const kbn_request *request) {
    const char *name = kbn_fields_get(&request->fields, "name");
    return name ? kbn_find_visible_rule(request, name, NULL) : NULL;
}

static bool build_editor(kbn_panel *panel, kbn_error *err) {
    (void)err;
    const kbn_rule *rule = named_rule(panel->request);
    kbn_panel_echo(panel, kbn_rule_fields);
    kbn_set_text(panel->view, "origin", rule ? kbn_rule_origin_names[rule->origin] : NULL);
    kbn_set_flag(panel->view, "pattern", rule && rule->spec.is_pattern);
    if (rule && rule->spec.is_pattern)
        kbn_describe_rule(panel->request, rule, kbn_element_add(panel->view, "details"));
    return true;
}

static bool build_check(kbn_panel *panel, kbn_error *err) {
    kbn_rule_spec spec;
    if (!kbn_read_rule(&panel->options, &spec, err))
        return false;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule *rule = kbn_rule_compile(&spec, panel->engine->mesh, &problems);
    if (!rule)
        return kbn_fail_with_problems(&problems, err);
    kbn_set_text(panel->view, "why_not_native", rule->native ? NULL : rule->why_not_native);
    kbn_rule_free(rule);
    return true;
}

static void on_backtest(void *context, xmlNode *result, const kbn_error *err) {
    kbn_panel *panel = context;
    if (result) {
        kbn_document_free(&panel->view);
        panel->view = result;
        size_t shown = 0;
        for (xmlNode *episode = xmlLastElementChild(result), *earlier; episode; episode = earlier) {
            earlier = xmlPreviousElementSibling(episode);
            if (shown++ >= EPISODES_SHOWN) {
                xmlUnlinkNode(episode);
                xmlFreeNode(episode);
            }
        }
    }
    kbn_panel_done(panel, err);
}

static bool build_backtest(kbn_panel *panel, kbn_error *err) {
    return panel->waiting = kbn_start_backtest(panel->request, &panel->options, on_backtest, panel, err);
}

static const kbn_panel_kind editor_panel = {"rule-editor", .build = build_editor};
static const kbn_panel_kind check_panel = {"rule-check", .build = build_check};
static const kbn_panel_kind backtest_panel = {"backtest", build_backtest, .cache_ms = KBN_PAST_CACHE_MS};

/* A request that only names a rule shows it as it runs. A draft shows its own fields, and what they would
 * have done unless it is still being typed. */
static bool add_panels(kbn_request *request, kbn_error *err) {
    const kbn_fields *fields = &request->fields;
    const char *name = kbn_fields_get(fields, "name"), *draft = kbn_fields_get(fields, "draft");
    if (name && !draft && !kbn_fill_in_rule(request, name, err))
        return false;
    kbn_page_set_title(request, named_rule(request) ? name : "New rule");
    kbn_page_add(request, &editor_panel);
    if (!kbn_fields_get(fields, "when"))
        return true;
    if (kbn_sees_everything(request->grant)) /* the check knows every broker's labels */
        kbn_page_add(request, &check_panel);
    kbn_panel *now = kbn_page_add_compact(request, &kbn_result_panel);
    kbn_fields_set(&now->options, "xpath", kbn_fields_get(fields, "when"));
    kbn_fields_set(&now->options, "title", "What it selects now");
    if (request->grant->role != KBN_VIEWER && kbn_text_equal(draft, "on"))
        kbn_fields_set(&kbn_page_add(request, &backtest_panel)->options, "title", "Over the last day");
    return true;
}

const kbn_page kbn_rule_page = {"Rule", .add_more = add_panels};
