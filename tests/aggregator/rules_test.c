#include <string.h>

#include "attribute_table.h"
#include "kbn/base/random.h"
#include "rules/program.h"
#include "world.h"

static const char labelled_mesh[] = "[aggregator]\nstock_rules = off\n"
                                    "[broker a]\nhost = a.example\nlabel.region = eu\nlabel.tier = 2\n"
                                    "[broker b]\nhost = b.example\nlabel.region = us\n";

static kbn_rule *compile(const world *w, kbn_rule_spec spec, kbn_problems *problems) {
    spec.name = "r";
    return kbn_rule_compile(&spec, w->engine->mesh, problems);
}

TEST(a_rule_that_can_never_work_is_refused_with_its_cause) {
    static const struct {
        kbn_rule_spec spec;
        const char *error;
    } cases[] = {
        {{.when = "//link[rtt_ms > 150]"},
         "column 8: rtt_ms is an attribute, so this can never match; write @rtt_ms"},
        {{.when = "//link[@rtt > 150]"}, "<link> has no @rtt"},
        {{.when = "//link[@rrt_ms > 150]"}, "did you mean @rtt_ms?"},
        {{.when = "//links[@rtt_ms > 150]"}, "did you mean link?"},
        {{.when = "/link"}, "the document is /network/broker/link"},
        {{.when = "//link/broker"}, "no broker lies there"},
        {{.when = "//link[@region = 'eu']"}, "write ../@region"},
        {{.when = "//broker[@rtt_ms > 5]"}, "as in //link[@rtt_ms]"},
        {{.when = "@rtt_ms > 5"}, "as in //link[@rtt_ms]"},
        {{.when = "//broker[@regoin = 'eu']"}, "did you mean @region?"},
        {{.when = "//link[@state = down]"}, "write 'down'"},
        {{.when = "//link[@state = 'Down']"}, "@state is never 'Down'"},
        {{.when = "//broker['down' = @state]"}, "'silent'"},
        {{.when = "//link[@kind = 'peer']"}, "@kind is never 'peer'"},
        {{.when = "//link[@rtt_ms > '150ms']"}, "is a number"},
        {{.when = "//link[@rtt_ms > 150ms]"}, "a number has no unit here"},
        {{.when = "//link[@rtt_ms-@rtt_min_ms > 1]"}, "column"},
        {{.when = "//link[@rtt_ms / 2 > 1]"}, "div"},
        {{.when = "//link[@rtt_ms > 1 && @loss_pct > 1]"}, "write \"and\""},
        {{.when = "//link[@rtt_ms > 1 OR @loss_pct > 1]"}, "write \"or\" in small letters"},
        {{.when = "//link[@state == 'up']"}, "write one \"=\""},
        {{.when = "//link[@state = \xe2\x80\x98up\xe2\x80\x99]"}, "straight quotes"},
        {{.when = "//link[@rtt_ms > $limit]"}, "there are no variables"},
        {{.when = "//link[@rtt_ms > 150"}, "expected \"]\" at the end"},
        {{.when = "//link[@to = 'a]"}, "column 14: this quote is never closed"},
        {{.when = "//link[contians(@to, 'a')]"}, "did you mean contains()?"},
        {{.when = "//link[false() and matches(@to, 'a')]"}, "unknown function matches()"},
        {{.when = "//link[not(@to, 1)]"}, "not() cannot take 2 arguments"},
        {{.when = "count(1) > 0"}, "count needs a path"},
        {{.when = "count(//link)"}, "this is a value"},
        {{.when = "((((((((((((((((((((((((((((((((((1))))))))))))))))))))))))))))))))))"},
         "nested more than"},
        {{.when = "//link", .clear = "rtt_ms < 1"}, "clear: column 1"},
        {{.when = "//link", .summary = "{@form} is slow"}, "did you mean @from?"},
        {{.when = "//link", .summary = "{@from is slow"}, "never closed"},
        {{.when = "count(//link) > 1", .action.kind = KBN_AVOID}, "nothing to act on"},
        {{.when = "//link[@cost > 9]", .action.kind = KBN_AVOID}, "reads @cost"},
        {{.when = "//link", .clear = "@cost < 9", .action.kind = KBN_DISABLE}, "reads @cost"},
    };
    WORLD w = world_new(labelled_mesh);
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
        if (compile(&w, cases[i].spec, &problems) || problems.count != 1)
            fail_with("%s: %zu problems", cases[i].spec.when, problems.count);
        assert_contains(problems.lines.items[0], cases[i].error);
    }
}

TEST(usual_rules_are_native_and_all_others_compile_too) {
    static const struct {
        const char *when;
        bool native;
    } cases[] = {
        {"//link[@rtt_ms > 150]", true},
        {"/network/broker[@region = 'eu']/link[@x_queue > 1e3][../@tier = 2]", true},
        {"//broker[count(link[@state = 'down']) >= 2 or not(link)]", true},
        {"//link[@rtt_ms > 2 * sum(//link/@rtt_ms) div count(//link)]", false},
        {"//link[@to = //broker[@state = 'silent']/@id]", false},
        {"//link[1] | //broker[last()]", false},
        {"//link/@rtt_ms[. > 5]", false},
        {"//*[@state != 'up']", false},
        {"//link[ancestor::broker/following-sibling::broker]", false},
        {"(//link)[position() mod 2 = 0]/..", false},
        {"not(//link)", false},
        {"/", false},
    };
    WORLD w = world_new(labelled_mesh);
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
        kbn_rule *rule = compile(&w, (kbn_rule_spec){.when = cases[i].when}, &problems);
        if (!rule || rule->native != cases[i].native)
            fail_with("%s: %s", cases[i].when, rule ? "runs the other way" : problems.lines.items[0]);
        kbn_rule_free(rule);
    }
}

/* Few and shared between rules and reports, so that they often tie. 1.118 is one where strtod() differs. */
static const char *some_number(kbn_random *r) {
    return PICK(r, "0", "1", "2", "0.5", "1.118", "1.119", "2.5", "17.214", "99.999", "100", "0.001", "0.3",
                "0.1");
}

/* NOLINTBEGIN(misc-no-recursion): bounded by `depth`. */
static void add_expression(kbn_random *r, int depth, bool on_link, kbn_buffer *out) {
    uint64_t choice = kbn_random_below(r, depth ? 12 : 5);
    if (choice < 2 && on_link) {
        kbn_buffer_add_text(out,
                            PICK(r, "@rtt_ms", "@loss_pct", "@x_a", "@to", "@state", "@name", "@cost",
                                 "@kind", "@baseline_rtt_ms", "../@tier", "../@region", "./@reason", "@id"));
    } else if (choice < 2) {
        kbn_buffer_add_text(out, PICK(r, "@id", "@tier", "@region", "@interval_ms", "count(link)"));
    } else if (choice < 4) {
        kbn_buffer_add_text(out, some_number(r));
    } else if (choice == 4) {
        kbn_buffer_add_text(out, PICK(r, "'up'", "''", "'2'", "' 2 '", "'eu'", "true()", "false()",
                                      "(0 div 0)", "(1 div 0)", "-0.5", "1e2", "'1.118'"));
    } else if (choice == 5) {
        bool links = !on_link && kbn_random_chance(r, 0.5);
        kbn_buffer_add_text(
            out, links ? PICK(r, "count(link[boolean(", "not(link[boolean(")
                       : PICK(r, "not(", "boolean(", "number(", "floor(", "ceiling(", "round(", "-("));
        add_expression(r, depth - 1, on_link || links, out);
        kbn_buffer_add_text(out, links ? ")])" : ")");
    } else {
        kbn_buffer_add_text(out, choice == 6 ? PICK(r, "contains(", "starts-with(") : "(");
        add_expression(r, depth - 1, on_link, out);
        kbn_buffer_add_text(out, choice == 6 ? ", "
                                             : PICK(r, " and ", " or ", " = ", " != ", " < ", " <= ", " > ",
                                                    " >= ", " + ", " - ", " * ", " div ", " mod "));
        add_expression(r, depth - 1, on_link, out);
        kbn_buffer_add_char(out, ')');
    }
}
/* NOLINTEND(misc-no-recursion) */

static void report_some_links(world *w, kbn_random *r, const char *broker) {
    KBN_AUTO_BUFFER links = {0};
    static const char *const ends[] = {"to='a'", "to='b'", "to='2'", "to='b' name='up'",
                                       "to='eu' kind='client'"};
    for (size_t i = 0; i < KBN_COUNT(ends); i++) {
        if (ends[i][4] == *broker)
            continue;
        kbn_buffer_printf(&links, "<link %s state='%s'", ends[i], PICK(r, "up", "up", "down", "unknown"));
        static const char *const metrics[] = {"rtt_ms='", "loss_pct='", "x_a='-"};
        for (size_t m = 0; m < KBN_COUNT(metrics); m++)
            if (kbn_random_chance(r, 0.8))
                kbn_buffer_printf(&links, " %s%s'", metrics[m], some_number(r));
        kbn_buffer_add_text(&links, "/>");
    }
    world_report(w, "<report broker='%s'>%s</report>", broker, links.data);
}

static void compare_on(const kbn_rule *rule, const kbn_subject *subject, xmlNode *element,
                       const xmlNodeSet *chosen) {
    bool expected = false;
    for (int i = 0; i < xmlXPathNodeSetGetLength(chosen); i++)
        expected |= chosen->nodeTab[i] == element;
    kbn_guard guard = kbn_native_guard(rule->program->when);
    bool passes =
        !subject->link || kbn_guard_passes(&guard, &subject->link->values, kbn_link_rarities(subject->link));
    if ((passes && kbn_native_test(rule->program->when, subject)) != expected)
        fail_with("%s: libxml2 says %d of %s", rule->spec.when, expected, kbn_element_get(element, "id"));
    kbn_rule oracle = *rule;
    oracle.native = false;
    KBN_AUTO_FREE char *ours = kbn_rule_summary(rule, subject, NULL);
    KBN_AUTO_FREE char *theirs = kbn_rule_summary(&oracle, subject, element);
    if (strcmp(ours, theirs) != 0)
        fail_with("%s is %s, and libxml2 says %s", rule->spec.summary, ours, theirs);
}

static void compare_everywhere(const kbn_rule *rule, const kbn_network *network, xmlNode *root) {
    xmlXPathObject *chosen = kbn_xpath_evaluate(rule->spec.when, (xmlNode *)root->doc, NULL);
    require(chosen && rule->native);
    for (xmlNode *element = root->children; element; element = element->next) {
        const kbn_broker *broker = kbn_network_find_broker(network, kbn_element_get(element, "id"));
        if (!rule->program->of_links)
            compare_on(rule, &(kbn_subject){.network = network, .broker = broker, .link = NULL}, element,
                       chosen->nodesetval);
        kbn_link *const *link = broker->links.items;
        for (xmlNode *child = element->children; child && rule->program->of_links; child = child->next)
            compare_on(rule, &(kbn_subject){.network = network, .broker = broker, .link = *link++}, child,
                       chosen->nodesetval);
    }
    xmlXPathFreeObject(chosen);
}

static bool compare_a_random_rule(const world *w, kbn_random *r, xmlNode *root) {
    KBN_AUTO_BUFFER when = {0};
    KBN_AUTO_BUFFER summary = {0};
    bool on_link = kbn_random_chance(r, 0.7);
    kbn_buffer_add_text(&when, on_link ? PICK(r, "//link[", "//broker[@tier]/link[", "/network/broker/link[")
                                       : "//broker[");
    for (int bounds = on_link ? (int)kbn_random_below(r, 4) : 0; bounds; bounds--)
        kbn_buffer_printf(&when, "%s %s %s and ", PICK(r, "@rtt_ms", "@loss_pct"),
                          PICK(r, "<", "<=", ">", ">="), some_number(r));
    kbn_buffer_add_text(&when, "boolean(");
    add_expression(r, 3, on_link, &when);
    kbn_buffer_add_text(&when, ")]");
    kbn_buffer_add_char(&summary, '{');
    add_expression(r, 2, on_link, &summary);
    kbn_buffer_add_char(&summary, '}');
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule *rule = compile(w, (kbn_rule_spec){.when = when.data, .summary = summary.data}, &problems);
    if (!rule)
        return false;
    compare_everywhere(rule, &w->engine->network, root);
    kbn_rule_free(rule);
    return true;
}

TEST(native_rules_select_exactly_what_libxml2_selects) {
    enum { SEEDS = 30, RULES = 150 };
    size_t compared = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        kbn_random r = {.state = seed};
        WORLD w = world_new(labelled_mesh);
        report_some_links(&w, &r, "a");
        report_some_links(&w, &r, "b");
        report_some_links(&w, &r, "c");
        kbn_grant everything = {.role = KBN_ADMIN};
        kbn_lens lens = kbn_lens_make(&w.engine->network, &everything);
        KBN_AUTO_DOCUMENT *root = kbn_view_network(&lens, 0);
        for (int i = 0; i < RULES; i++)
            compared += compare_a_random_rule(&w, &r, root);
    }
    /* A few are refused as rules that can never match. */
    assert_in_range(compared, SEEDS * RULES * 9 / 10, SEEDS * RULES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_that_can_never_work_is_refused_with_its_cause),
        cmocka_unit_test(usual_rules_are_native_and_all_others_compile_too),
        cmocka_unit_test(native_rules_select_exactly_what_libxml2_selects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
