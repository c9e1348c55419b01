/* The table of rules, and the editor. */
#include <string.h>

#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "rule_form.h"
#include "typed.h"
#include "versions.h"

enum { EXAMPLES_PER_RULE = 3, EPISODES_SHOWN = 12 };

typedef struct {
    const kbn_visible_rule *rule;
    kbn_health health;
    int64_t counts[KBN_ALERT_STATE_COUNT];
    const kbn_visible_alert *examples[EXAMPLES_PER_RULE];
    size_t example_count;
} rule_row;

enum { HEALTH, NAME, WHEN, FIRING, PENDING, ORIGIN };
static const kbn_listing_column columns[] = {
    {.name = "health", .title = "State", .type = KBN_CELL_RANKED},
    {.name = "name", .title = "Rule", .type = KBN_CELL_TEXT},
    {.name = "when", .title = "When", .type = KBN_CELL_TEXT},
    {.name = "firing", .title = "Firing", .type = KBN_CELL_NUMBER},
    {.name = "pending", .title = "Pending", .type = KBN_CELL_NUMBER},
    {.name = "origin", .title = "Written in", .type = KBN_CELL_TEXT},
};

static void read_rule(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_panel *panel = context;
    const rule_row *row = item;
    kbn_rule_facts rule = kbn_reader_rule_facts(panel->reader, row->rule);
    bool firing = row->counts[KBN_FIRING];
    if (column == HEALTH)
        kbn_cell_ranked(value, row->health == KBN_HEALTH_UP ? "quiet" : kbn_health_names[row->health],
                        row->health + (firing ? 0 : KBN_HEALTH_COUNT));
    else if (column == NAME || column == ORIGIN)
        kbn_cell_text(value, column == NAME ? rule.name : rule.origin);
    else if (column == WHEN)
        kbn_cell_text(value, rule.when);
    else
        kbn_cell_number(value, 1000 * row->counts[column == FIRING ? KBN_FIRING : KBN_PENDING]);
}

static void add_details(void *context, const void *item, xmlNode *element) {
    const kbn_panel *panel = context;
    const rule_row *row = item;
    kbn_reader_describe_rule(panel->reader, row->rule, kbn_element_add(element, "details"));
    for (size_t i = 0; i < row->example_count; i++) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_alert_text said = kbn_reader_alert_text(panel->reader, row->examples[i], &arena);
        kbn_alert_facts example = kbn_reader_alert_facts(panel->reader, row->examples[i]);
        example.summary = said.text;
        xmlNode *shown = kbn_element_add(element, "example");
        kbn_describe_alert(panel->reader, &example, shown);
        kbn_set_text(shown, "as_of", said.as_of);
    }
}

static void count_alerts(const kbn_reader *reader, rule_row *rows, size_t count) {
    kbn_table by_name = {0};
    for (size_t i = 0; i < count; i++)
        kbn_table_put_text(&by_name, kbn_reader_rule_facts(reader, rows[i].rule).name, &rows[i]);
    KBN_EACH_ALERT (alert, reader) {
        kbn_alert_facts facts = kbn_reader_alert_facts(reader, alert);
        rule_row *row = kbn_table_get_text(&by_name, facts.rule);
        if (!row)
            continue;
        if (!row->counts[KBN_FIRING])
            row->health = kbn_alert_health(&facts);
        row->counts[facts.state]++;
        if (row->example_count < EXAMPLES_PER_RULE)
            row->examples[row->example_count++] = alert;
    }
    kbn_table_clear(&by_name, NULL);
}

static bool build_rules(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {.row_name = "rule",
                             .page = "rules",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "health",
                             .read = read_rule,
                             .extend = add_details,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_ARRAY(rule_row) rows = {0};
    KBN_EACH_RULE (rule, panel->reader)
        KBN_APPEND(rows, (rule_row){.rule = rule, .health = KBN_HEALTH_UP});
    count_alerts(panel->reader, rows.items, rows.count);
    KBN_EACH (row, rows)
        kbn_listing_offer(listing, row);
    kbn_listing_finish(listing);
    free(rows.items);
    return true;
}

static const kbn_panel_kind rules_panel = {
    .name = "rules", .build = build_rules, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_rules_page = {.title = "Rules", .subject = &rules_panel};

/* The draft of a new rule stays one, even while it has the name of another rule. */
static const kbn_visible_rule *named_rule(const kbn_request *request) {
    const char *name = kbn_fields_get(&request->fields, "name");
    bool is_new = kbn_text_equal(kbn_fields_get(&request->fields, "version"), KBN_NO_VERSION);
    return name && !is_new ? kbn_reader_find_rule(&request->reader, name, NULL) : NULL;
}

static bool build_editor(kbn_panel *panel, kbn_error *err) {
    (void)err;
    const kbn_visible_rule *rule = named_rule(panel->request);
    kbn_rule_facts facts = {0};
    if (rule)
        facts = kbn_reader_rule_facts(panel->reader, rule);
    kbn_panel_copy_options(panel, kbn_rule_fields);
    kbn_panel_copy_options(panel, (const char *[]){"metric", "is", NULL});
    /* A draft keeps the version that it began with, so that a reload cannot hide another's change. */
    const char *began_with = kbn_fields_get(&panel->options, "version");
    if (!rule)
        kbn_set_text(panel->view, "version", KBN_NO_VERSION);
    else if (began_with)
        kbn_set_text(panel->view, "version", began_with);
    else if (kbn_reader_role(panel->reader) == KBN_ADMIN && kbn_text_equal(facts.origin, "portal"))
        kbn_set_text(panel->view, "version",
                     kbn_version_of_setting(panel->request, KBN_RULE_SETTING, facts.name).text);
    kbn_set_flag(panel->view, "hidden", rule && !facts.when);
    kbn_add_attribute_choices(panel);
    kbn_set_text(panel->view, "origin", facts.origin);
    kbn_set_flag(panel->view, "pattern", facts.is_pattern);
    if (facts.is_pattern)
        kbn_reader_describe_rule(panel->reader, rule, kbn_element_add(panel->view, "details"));
    return true;
}

static bool build_check(kbn_panel *panel, kbn_error *err) {
    kbn_rule_spec spec;
    if (!kbn_read_rule(&panel->options, &spec, err))
        return false;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule *rule = kbn_reader_compile_rule(panel->reader, &spec, &problems);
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
            } else {
                kbn_mark_if_gone(panel->reader, episode);
            }
        }
    }
    kbn_panel_done(panel, err);
}

static bool build_backtest(kbn_panel *panel, kbn_error *err) {
    panel->waiting = kbn_start_backtest(panel->reader, &panel->options, on_backtest, panel, err);
    return panel->waiting;
}

static const kbn_panel_kind editor_panel = {.name = "rule-editor", .build = build_editor};
static const kbn_panel_kind check_panel = {.name = "rule-check", .build = build_check};
static const kbn_panel_kind backtest_panel = {
    .name = "backtest", .build = build_backtest, .cache_ms = KBN_PAST_CACHE_MS};

/* Writes "when" from a metric, a comparison and a number, for someone who knows no XPath. */
static bool build_threshold(kbn_fields *fields, kbn_error *err) {
    static const char *const words[] = {"above", "at-least", "below", "at-most"};
    static const char *const operators[] = {">", ">=", "<", "<="};
    const char *metric = kbn_fields_get(fields, "metric"), *typed = kbn_take_trimmed(fields, "threshold");
    size_t comparison = 0;
    kbn_milli threshold;
    if (!kbn_fields_get(fields, "build") || !metric || !typed)
        return true;
    if (!kbn_fields_get_word(fields, "is", words, KBN_COUNT(words), &comparison, err))
        return false;
    if (!kbn_milli_parse(typed, strlen(typed), &threshold))
        return kbn_fail(err, "threshold: write a number without a unit, such as 150 or 0.5");
    KBN_AUTO_FREE char *when =
        kbn_format("//link[@%s %s %s]", metric, operators[comparison], kbn_milli_format(threshold).text);
    kbn_fields_set(fields, "when", when);
    return true;
}

/* A request that only names a rule shows it as it runs. A draft shows its own fields, and what they would
 * have done unless it is still being typed. */
static bool add_panels(kbn_request *request, kbn_error *err) {
    const kbn_fields *fields = &request->fields;
    const char *name = kbn_fields_get(fields, "name"), *draft = kbn_fields_get(fields, "draft");
    if (name && !draft && !kbn_fill_in_rule(request, name, err))
        return false;
    if (!build_threshold(&request->fields, err))
        return false;
    kbn_page_set_title(request, named_rule(request) ? name : "New rule");
    kbn_page_add(request, &editor_panel);
    if (!kbn_fields_get(fields, "when"))
        return true;
    if (kbn_reader_is_unlimited(&request->reader)) /* The check knows every broker's labels. */
        kbn_page_add(request, &check_panel);
    kbn_panel *now = kbn_page_add_compact(request, &kbn_result_panel);
    kbn_fields_set(&now->options, "xpath", kbn_fields_get(fields, "when"));
    kbn_fields_set(&now->options, "title", "What it selects now");
    if (kbn_reader_role(&request->reader) != KBN_VIEWER && kbn_text_equal(draft, "on"))
        kbn_fields_set(&kbn_page_add(request, &backtest_panel)->options, "title", "Over the last day");
    return true;
}

const kbn_page kbn_rule_page = {.title = "Rule", .add_more = add_panels};
