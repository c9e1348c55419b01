#include "kbn/aggregator/rule_tests.h"

#include <libxml/parser.h>
#include <string.h>

#include "engine/schedule.h"
#include "kbn/aggregator/engine.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/document.h"
#include "kbn/model/xml_encoding.h"

#define START_WALL_MS INT64_C(946684800000)

typedef struct {
    const char *path;
    kbn_problems *problems;
    kbn_engine *engine;
    kbn_instant now;
    size_t expectations;
    kbn_buffer failure;
} test;

#define refuse(t, element, ...)                                                                              \
    (kbn_problems_add((t)->problems, (t)->path, (int)xmlGetLineNo(element), __VA_ARGS__), false)

static bool has_name(const xmlNode *element, const char *name) {
    return strcmp((const char *)element->name, name) == 0;
}

/* A mistyped attribute would otherwise expect nothing. `known` has a blank on both sides of each name. */
static bool check_attributes(test *t, const xmlNode *element, const char *known) {
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next) {
        KBN_AUTO_FREE char *name = kbn_format(" %s ", attribute->name);
        if (!strstr(known, name))
            return refuse(t, element, "<%s> has no attribute \"%s\"; it takes:%s", element->name,
                          attribute->name, known);
    }
    return true;
}

static const char *required_attribute(test *t, const xmlNode *element, const char *name) {
    const char *value = kbn_element_get(element, name);
    return value || refuse(t, element, "<%s> needs the attribute \"%s\"", element->name, name) ? value : NULL;
}

static bool read_duration(test *t, const xmlNode *element, const char *name, int64_t *duration_ms) {
    const char *text = required_attribute(t, element, name);
    kbn_error err;
    return text && (kbn_parse_duration(text, duration_ms, &err) || refuse(t, element, "%s", err.text));
}

static bool fail(test *t, const xmlNode *element, const char *what) {
    kbn_buffer_printf(&t->failure, "%s:%ld: at %s, %s\n", t->path, xmlGetLineNo(element),
                      kbn_duration_format(t->now.steady_ms).text, what);
    return false;
}

static bool report(test *t, xmlNode *element) {
    KBN_AUTO_BUFFER xml = {0};
    kbn_document_write_xml(element, &xml);
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    kbn_error err;
    if (!kbn_report_parse(xml.data, xml.size, &batch, &err) ||
        !kbn_engine_ingest(t->engine, batch.reports.items, batch.reports.count, KBN_NOT_GIVEN, t->now, &err))
        return refuse(t, element, "%s",
                      kbn_text_starts_with(err.text, "line ") ? strchr(err.text, ':') + 2 : err.text);
    kbn_engine_settle(t->engine, t->now);
    return !batch.ignored ||
           refuse(t, element, "this report has an attribute or element that reports do not have");
}

static void pass_time(test *t, int64_t duration_ms) {
    for (int64_t end_ms = t->now.steady_ms + duration_ms; t->now.steady_ms < end_ms;) {
        int64_t next_ms = KBN_MIN(KBN_MAX(t->engine->schedule->next_tick_ms, t->now.steady_ms + 1), end_ms);
        t->now = (kbn_instant){.steady_ms = next_ms, .wall_ms = START_WALL_MS + next_ms};
        kbn_engine_settle(t->engine, t->now);
    }
}

static bool let_time_pass(test *t, xmlNode *element) {
    int64_t duration_ms;
    if (!check_attributes(t, element, " for ") || !read_duration(t, element, "for", &duration_ms))
        return false;
    pass_time(t, duration_ms);
    return true;
}

static xmlNode *view_alert(const kbn_alert_facts *alert, xmlNode *parent) {
    xmlNode *element = kbn_element_add(parent, "alert");
    kbn_set_text(element, "rule", alert->rule);
    kbn_set_text(element, "state", kbn_alert_state_names[alert->state]);
    kbn_set_text(element, alert->subject.to ? "from" : "broker", alert->subject.from);
    kbn_set_text(element, "to", alert->subject.to);
    kbn_set_text(element, "name", alert->subject.name);
    kbn_set_text(element, "about", alert->about);
    kbn_set_text(element, "severity", kbn_severity_names[alert->severity]);
    kbn_set_text(element, "summary", alert->summary);
    return element;
}

static bool matches(const xmlNode *wanted, const xmlNode *alert) {
    for (const xmlAttr *attribute = wanted->properties; attribute; attribute = attribute->next)
        if (!kbn_text_equal(kbn_element_get(wanted, (const char *)attribute->name),
                            kbn_element_get(alert, (const char *)attribute->name)))
            return false;
    return kbn_element_get(wanted, "state") || kbn_text_equal(kbn_element_get(alert, "state"), "firing");
}

static bool expect_alerts(test *t, xmlNode *element) {
    const char *rule = kbn_element_get(element, "rule");
    if (!check_attributes(t, element, " rule "))
        return false;
    if (rule && !kbn_rules_find(&t->engine->rules, rule))
        return refuse(t, element, "the mesh file has no rule \"%s\"", rule);
    KBN_AUTO_DOCUMENT *found = kbn_document_new("alerts");
    KBN_TABLE_EACH (kbn_alert, alert, t->engine->alerts)
        if (!rule || strcmp(rule, alert->facts.rule) == 0)
            view_alert(&alert->facts, found);
    bool same = xmlChildElementCount(found) == xmlChildElementCount(element);
    for (xmlNode *wanted = xmlFirstElementChild(element); wanted; wanted = xmlNextElementSibling(wanted)) {
        if (!has_name(wanted, "alert"))
            return refuse(t, wanted, "<alerts> holds only <alert>");
        if (!check_attributes(t, wanted, " rule state from to name broker about severity summary "))
            return false;
        xmlNode *alert = found->children;
        while (alert && (alert->psvi || !matches(wanted, alert)))
            alert = alert->next;
        same &= alert != NULL;
        if (alert)
            alert->psvi = wanted;
    }
    t->expectations++;
    KBN_AUTO_BUFFER what = {0};
    kbn_buffer_add_text(&what, "the alerts are not those expected, but:\n");
    kbn_document_write_xml(found, &what);
    return same || fail(t, element, kbn_text_trim(what.data));
}

static bool expect_route(test *t, xmlNode *element) {
    const char *from = required_attribute(t, element, "from"), *to = required_attribute(t, element, "to");
    if (!from || !to || !check_attributes(t, element, " from to next "))
        return false;
    const kbn_graph *graph = kbn_routes_graph(t->engine->routes);
    const kbn_edge *edge =
        kbn_routes_next(t->engine->routes, kbn_graph_find_node(graph, from), kbn_graph_find_node(graph, to));
    const char *next = edge ? graph->nodes.items[edge->to].name : NULL;
    t->expectations++;
    KBN_AUTO_FREE char *what =
        kbn_format("the next hop from %s to %s is %s", from, to, next ? next : "missing");
    return kbn_text_equal(next, kbn_element_get(element, "next")) || fail(t, element, what);
}

/* NOLINTBEGIN(misc-no-recursion): libxml2 bounds a document's depth. */

static bool run_steps(test *t, xmlNode *parent);

static bool repeat(test *t, xmlNode *element) {
    const char *text = required_attribute(t, element, "times");
    int64_t times, every_ms;
    kbn_error err;
    if (!text || !check_attributes(t, element, " times every ") ||
        !read_duration(t, element, "every", &every_ms))
        return false;
    if (!kbn_parse_integer(text, 1, KBN_MAX_RULE_TEST_STEPS, &times, &err))
        return refuse(t, element, "times: %s", err.text);
    for (int64_t done = 0; done < times; done++) {
        pass_time(t, done ? every_ms : 0);
        if (!run_steps(t, element))
            return false;
    }
    return true;
}

static bool run_steps(test *t, xmlNode *parent) {
    static const struct {
        const char *name;
        bool (*run)(test *t, xmlNode *element);
    } kinds[] = {{"report", report}, {"reports", report},       {"wait", let_time_pass},
                 {"repeat", repeat}, {"alerts", expect_alerts}, {"route", expect_route}};
    for (xmlNode *step = xmlFirstElementChild(parent); step; step = xmlNextElementSibling(step)) {
        size_t kind = 0;
        while (kind < KBN_COUNT(kinds) && !has_name(step, kinds[kind].name))
            kind++;
        if (kind == KBN_COUNT(kinds))
            return refuse(t, step, "unknown step <%s>; write report, wait, repeat, alerts or route",
                          step->name);
        if (!kinds[kind].run(t, step))
            return false;
    }
    return true;
}

/* Stops just beyond the limit. A count that cannot be read is left to repeat(). */
static int64_t count_repeats(xmlNode *parent) {
    int64_t count = 0, times;
    for (xmlNode *step = xmlFirstElementChild(parent); step; step = xmlNextElementSibling(step)) {
        const char *text = has_name(step, "repeat") ? kbn_element_get(step, "times") : NULL;
        if (text && kbn_parse_integer(text, 1, KBN_MAX_RULE_TEST_STEPS, &times, NULL))
            count += times * (1 + count_repeats(step));
        count = KBN_MIN(count, KBN_MAX_RULE_TEST_STEPS + 1);
    }
    return count;
}

/* NOLINTEND(misc-no-recursion) */

static void run_test(const char *mesh_path, test t, xmlNode *element, kbn_rule_test_results *results) {
    kbn_mesh *mesh = kbn_mesh_load(mesh_path, NULL, t.problems);
    kbn_rules rules = kbn_rules_compile(mesh, t.problems);
    t.engine = kbn_engine_new(mesh, rules, t.now);
    const char *name = kbn_element_get(element, "name");
    bool passed =
        !t.problems->count &&
        (has_name(element, "test") || refuse(&t, element, "<tests> holds only <test>")) &&
        (count_repeats(element) <= KBN_MAX_RULE_TEST_STEPS ||
         refuse(&t, element, "a test may repeat at most %d times in all", KBN_MAX_RULE_TEST_STEPS)) &&
        run_steps(&t, element) &&
        (t.expectations || refuse(&t, element, "this test expects nothing; add <alerts> or <route>"));
    if (!t.problems->count) {
        kbn_buffer_printf(&results->log, "%s  %s\n%s", passed ? "ok  " : "FAIL", name ? name : "(no name)",
                          kbn_buffer_text(&t.failure));
        if (passed)
            results->passed++;
        else
            results->failed++;
    }
    kbn_buffer_free(&t.failure);
    kbn_engine_free(t.engine);
}

static xmlNode *read_tests(const char *path, kbn_problems *problems) {
    KBN_AUTO_BUFFER bytes = {0};
    KBN_AUTO_XML_TEXT text = {0};
    kbn_error err;
    int line = 0;
    if (!kbn_file_read(path, KBN_MAX_RULE_TEST_BYTES, &bytes, &err) ||
        !kbn_xml_to_utf8(bytes.data, bytes.size, &text, &line, &err) ||
        !kbn_text_check(text.text, text.size, &line, &err)) {
        kbn_problems_add(problems, path, line, "%s", err.text);
        return NULL;
    }
    xmlDoc *document = xmlReadMemory(text.text, (int)text.size, path, "UTF-8",
                                     XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING |
                                         XML_PARSE_NOBLANKS | XML_PARSE_IGNORE_ENC | XML_PARSE_BIG_LINES);
    const xmlError *cause = xmlGetLastError();
    xmlNode *root = xmlDocGetRootElement(document);
    if (!root && text.size && cause && cause->message)
        kbn_problems_add(problems, path, cause->line, "%.*s", (int)strcspn(cause->message, "\n"),
                         cause->message);
    else if (!root || document->intSubset || !has_name(root, "tests") || !xmlFirstElementChild(root))
        kbn_problems_add(problems, path, 0, "expected <tests> with a <test> in it, and no DOCTYPE");
    return root;
}

void kbn_rule_tests_run(const char *mesh_path, const char *path, kbn_rule_test_results *results,
                        kbn_problems *problems) {
    KBN_AUTO_DOCUMENT *root = read_tests(path, problems);
    for (xmlNode *element = xmlFirstElementChild(root); element && !problems->count;
         element = xmlNextElementSibling(element))
        run_test(
            mesh_path,
            (test){.path = path, .problems = problems, .now = {.steady_ms = 0, .wall_ms = START_WALL_MS}},
            element, results);
}
