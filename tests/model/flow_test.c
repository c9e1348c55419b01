#include "kbn/model/flow.h"

#include <string.h>

#include "kbn/model/router_status.h"
#include "kbn/model/topic.h"
#include "testing.h"

#define SITE(name, rest) "[broker " name "]\nhost = localhost\nurl = mqtt://localhost\n" rest "\n"
/* The flows of a test start at line 24. */
#define COMPANY                                                                                              \
    "[router]\ntransit = role=hub\n" SITE("dc1", "label.role = hub\npeers = dc2")                            \
        SITE("dc2", "label.role = hub\n")                                                                    \
            SITE("mill", "label.role = factory\npeers = dc1\nprivate = t/own/#")                             \
                SITE("mine", "label.role = factory\npeers = dc2")
#define TELEMETRY                                                                                            \
    "[flow telemetry]\nfrom = role=factory\nto = dc1, dc2\ntopics = t/#\nexcept = t/debug/#\n"               \
    "add_prefix = site/{from}/\npriority = low\n"
#define COMMANDS                                                                                             \
    "[flow commands]\nfrom = role=hub\nto = role=factory\ntopics = site/{to}/cmd/#\n"                        \
    "strip_prefix = site/{to}/\nmax_age = 30s\n"

static kbn_mesh *load_and_review(const char *text, bool review, kbn_buffer *found) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(scratch_file("mesh.conf", text), NULL, &problems);
    if (review && !problems.count)
        kbn_flows_review(mesh, &problems);
    KBN_EACH (line, problems.lines)
        kbn_buffer_printf(found, "%s\n", *line);
    return mesh;
}

static kbn_mesh *load(const char *text) {
    KBN_AUTO_BUFFER problems = {0};
    kbn_mesh *mesh = load_and_review(text, false, &problems);
    assert_string_equal(kbn_buffer_text(&problems), "");
    return mesh;
}

static void describe_deliveries(const kbn_mesh *mesh, const char *from, const char *topic, kbn_buffer *out) {
    KBN_AUTO(kbn_flow_arrivals_free) kbn_flow_arrivals arrivals = {0};
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches all = {0};
    const kbn_mesh_broker *origin = kbn_mesh_find_broker(mesh, from, NULL);
    kbn_flows_find(mesh, origin, NULL, topic, &all);
    size_t one_by_one = 0;
    KBN_EACH (to, mesh->brokers) {
        kbn_flows_find_arrivals(mesh, origin, to->name, topic, &arrivals);
        one_by_one += arrivals.matches.count;
        KBN_EACH (arrival, arrivals)
            kbn_buffer_printf(out, "%s%s:%s", out->size ? " " : "", to->name,
                              arrival->flaw ? "refused" : arrival->topic);
    }
    /* An origin asks for all sites at once, and each destination for itself. */
    assert_int_equal(all.count, one_by_one);
}

TEST(messages_go_where_flows_say_and_nowhere_else) {
    static const struct {
        const char *flows, *from, *topic, *want;
    } cases[] = {
        {TELEMETRY, "mill", "t/x", "dc1:site/mill/t/x dc2:site/mill/t/x"},
        {TELEMETRY, "mill", "t", "dc1:site/mill/t dc2:site/mill/t"},
        {TELEMETRY, "mill", "t/debug/x", ""},
        {TELEMETRY, "mill", "t/own/x", ""},
        {TELEMETRY, "mine", "t/own/x", "dc1:site/mine/t/own/x dc2:site/mine/t/own/x"},
        {TELEMETRY, "dc1", "t/x", ""},
        {COMMANDS, "dc1", "site/mill/cmd/x", "mill:cmd/x"},
        {COMMANDS, "dc1", "site/dc2/cmd/x", ""},
        {COMMANDS, "dc1", "site/mil/cmd/x", ""},
        {COMMANDS, "dc1", "site//cmd/x", ""},
        {COMMANDS, "mine", "site/mill/cmd/x", ""},
        {"[flow a]\ntopics = #", "mill", "x", "dc1:x dc2:x mine:x"},
        {"[flow a]\ntopics = #", "mill", "kbn/in/x", ""},
        {"[flow a]\ntopics = #", "mill", "$SYS/x", ""},
        {"[flow a]\nto = dc1\ntopics = a/#, +/b\n[flow b]\nto = dc1\ntopics = a/b", "mill", "a/b", "dc1:a/b"},
        {"[flow a]\nto = dc1\ntopics = a/#\n[flow b]\nto = dc1\ntopics = a/b\nadd_prefix = x-", "mill", "a/b",
         "dc1:a/b dc1:x-a/b"},
        {"[flow a]\ntopics = {FROM}-{to}-{to}/x", "mill", "mill-dc2-dc2/x", "dc2:mill-dc2-dc2/x"},
        {"[flow a]\ntopics = {from}-{to}-{to}/x", "mill", "mill-dc2-dc1/x", ""},
        {"[flow a]\ntopics = x/{from}", "mill", "x/mine", ""},
        {"[flow a]\ntopics = x/#\nexcept = x/{to}", "mill", "x/dc1", "dc2:x/dc1 mine:x/dc1"},
        {"[flow a]\nto = dc1\ntopics = {{to}", "mill", "{to}", "dc1:{to}"},
        {"[flow a]\ntopics = s/{to}/#\nstrip_prefix = s/{to}/", "mill", "s/dc1", ""},
        {"[flow a]\ntopics = s/{to}/#\nstrip_prefix = s/{to}/", "mill", "s/dc1/", "dc1:refused"},
        {"[flow a]\ntopics = s/{to}/#\nstrip_prefix = s/{to}/", "mill", "s/dc1/kbn/in/mine", "dc1:refused"},
        {"[flow a]\ntopics = s/{to}/#\nstrip_prefix = s/{to}/", "mill", "s/dc1/$SYS/x", "dc1:refused"},
        {"[flow a]\nto = Label.ROLE = \"hub\", mine,\ntopics = x", "mill", "x", "dc1:x dc2:x mine:x"},
        {"[flow a]\nto = \"role=hub\"\ntopics = x\n" SITE("role=hub", ""), "mill", "x", "role=hub:x"},
        {"[flow a]\nto = ALL\nfrom = none\ntopics = x", "mill", "x", ""},
        {SITE("lab", "topics = {to}/#"), "mill", "{to}/x", "lab:{to}/x"},
        {SITE("lab", "topics = t/#"), "mill", "t/own/x", ""},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *text = kbn_format(COMPANY "%s\n", cases[i].flows);
        kbn_mesh *mesh = load(text);
        KBN_AUTO_BUFFER got = {0};
        describe_deliveries(mesh, cases[i].from, cases[i].topic, &got);
        if (strcmp(kbn_buffer_text(&got), cases[i].want) != 0)
            fail_with("%s\n%s at %s gives \"%s\"", cases[i].flows, cases[i].topic, cases[i].from, got.data);
        kbn_mesh_free(mesh);
    }
}

TEST(flows_with_one_result_give_the_best_service_among_them) {
    kbn_mesh *mesh = load(COMPANY "[flow a]\ntopics = x/#\nmax_age = 5s\npriority = High\nmetered = off\n"
                                  "[flow b]\ntopics = x/y\nmax_age = 1m\npriority = low\nredundant = on\n");
    KBN_AUTO(kbn_flow_arrivals_free) kbn_flow_arrivals arrivals = {0};
    kbn_flows_find_arrivals(mesh, kbn_mesh_find_broker(mesh, "mill", NULL), "dc1", "x/y", &arrivals);
    require(arrivals.count == 1);
    kbn_flow_service service = arrivals.items[0].service;
    require(service.max_age_ms == 60000 && service.priority == KBN_PRIORITY_HIGH);
    require(service.redundant && service.metered);
    kbn_mesh_free(mesh);
}

static void assert_problems(const char *rest, bool review, const char *want) {
    KBN_AUTO_FREE char *text = kbn_format(COMPANY "%s\n", rest);
    KBN_AUTO_BUFFER problems = {0};
    kbn_mesh_free(load_and_review(text, review, &problems));
    if (!*want)
        assert_string_equal(kbn_buffer_text(&problems), "");
    assert_contains(kbn_buffer_text(&problems), want);
}

TEST(a_wrong_flow_gets_its_line_the_cause_and_the_fix) {
    static const char *const cases[][2] = {
        {"[flow a]\nto = dc1", ":24: [flow a] has no \"topics\""},
        {"[flow a]\ntopics = ,", ":25: topics: the list is empty"},
        {"[flow a]\ntopics = x\nto =", ":26: to: the value is missing"},
        {"[flow a]\ntopics = x\nto = ,", ":26: to: the list is empty"},
        {"[flow a]\ntopics = x\nto = Mill", ":26: to: there is no [broker Mill]; did you mean \"mill\"?"},
        {"[flow a]\ntopics = x\nto = mill # why", "a comment cannot follow this setting"},
        {"[flow a]\ntopics = x\nfrom = role=", "write a label as NAME=VALUE"},
        {"[flow a]\ntopics = x\nto = all\n" SITE("all", ""), "put quotes round the site's name"},
        {"[flow a]\ntopics = $SYS/#", ":25: topics: \"$SYS/#\" can never be forwarded"},
        {"[flow a]\ntopics = kbn/x", "can never be forwarded"},
        {"[flow a]\ntopics = x/{site}", "a brace must start {from} or {to}"},
        {"[flow a]\ntopics = x\npriority = urgent", "write high, normal or low"},
        {"[flow a]\ntopics = x\nmax_age = 30", ":26: max_age:"},
        {"[flow a]\ntopics = x\nadd_prefix = a/+/", ":26: add_prefix: \"a/+/\" has a wildcard"},
        {"[flow a]\ntopics = x\nadd_prefix = kbn/",
         ":26: add_prefix: for x, the flow a makes its topic kbn/x"},
        {"[flow a]\ntopics = n/x\nadd_prefix = kb", "makes its topic kbn/x"},
        {"[flow a]\ntopics = x\nadd_prefix = $", "none may start with kbn/ or $"},
        {"[flow a]\ntopics = a/$x\nstrip_prefix = a/", ":26: strip_prefix: for a/$x"},
        {"[flow a]\ntopics = a/\nstrip_prefix = a/", "leaves nothing of its topic"},
        {"[flow a]\ntopics = a/#, b/#\nstrip_prefix = a/", "b/# in \"topics\" does not start with a/"},
        {"[flow a]\ntopics = x\nadd_prefix = {from}/\n" SITE("kbn", ""), "makes its topic kbn/x"},
        {"[flow a]\ntopics = {to}/x\n" SITE("$z", ""), "can never be forwarded"},
        {"[flow a]\ntopics = x\nadd_prefix = {from}/\n" SITE("a/b", ""), "would make several levels"},
        {"[flow a]\ntopics = x/{to}\n" SITE("+", ""), "{to} cannot stand for the site \"+\""},
        {"[flow topics of mill]\ntopics = x", "choose another"},
        {SITE("lab", "topics = $SYS/#"), ":27: topics: \"$SYS/#\" can never be forwarded"},
        {SITE("lab", "topics = $share/g/x"), "is a shared subscription"},
        {SITE("lab", "topics = #, !secret/#"), "use \"except\" in a [flow], or \"private\""},
        {SITE("lab", "private = {from}/#"), "only a [flow] knows"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        assert_problems(cases[i][0], false, cases[i][1]);
    KBN_AUTO_FREE char *long_prefix =
        kbn_format("[flow a]\ntopics = xx\nadd_prefix = %0*d", KBN_MAX_TOPIC, 0);
    assert_problems(long_prefix, false, "longer than 65535 bytes");

    KBN_AUTO_BUFFER problems = {0};
    kbn_mesh_free(load_and_review(SITE("a", "") "[flow f]\ntopics = x\nto = a\n", false, &problems));
    assert_contains(problems.data, ":7: this flow keeps sites apart");
}

TEST(a_review_names_flows_that_cannot_work) {
    static const char *const cases[][2] = {
        {TELEMETRY COMMANDS, ""},
        {TELEMETRY "[broker watched]\nhost = w\nurl = mqtt://w", ""},
        {"[flow a]\ntopics = x\nto = role=Hub", ":26: to: role=Hub matches no site; did you mean role=hub?"},
        {"[flow a]\ntopics = x\nfrom = rol=hub", "did you mean role=hub?"},
        {"[flow a]\ntopics = x/y\nexcept = x/#", ":25: topics: x/y can never be forwarded"},
        {"[flow a]\ntopics = t/own/+\nfrom = mill", "t/own/+ can never be forwarded"},
        {"[flow a]\ntopics = x\nfrom = mill\nto = mill", "leads only from mill to itself"},
        {"[flow a]\ntopics = x\nfrom = dc1\nto = far\n" SITE("far", "peers = mill"),
         ":25: the flow a has no path from dc1 to far;"},
        {SITE("lab", "peers = dc1\ntopics = kbn/#"), ":28: topics: kbn/# can never be forwarded"},
        {SITE("lab", "topics = x"), "the flow topics of lab has no path to lab"},
        {"[broker n]\nhost = n\nurl = tcp://n:5672\npeers = dc1\ntopics = x",
         ":28: topics: n can have no router"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        assert_problems(cases[i][0], true, cases[i][1]);
}

static void assert_filters(const kbn_mesh *mesh, const char *site, const char *want) {
    KBN_AUTO(kbn_strings_free) kbn_strings sent = {0}, delivered = {0};
    kbn_flows_sent_filters(mesh, kbn_mesh_find_broker(mesh, site, NULL), &sent);
    kbn_flows_delivered_filters(mesh, kbn_mesh_find_broker(mesh, site, NULL), &delivered);
    KBN_AUTO_BUFFER got = {0};
    KBN_EACH (filter, sent)
        kbn_buffer_printf(&got, "out:%s ", *filter);
    KBN_EACH (filter, delivered)
        kbn_buffer_printf(&got, "in:%s ", *filter);
    assert_string_equal(kbn_buffer_text(&got), want);
}

TEST(a_site_takes_and_gets_only_its_own_filters) {
    kbn_mesh *mesh = load(COMPANY TELEMETRY COMMANDS
                          "[flow glued]\nfrom = mill\nto = mine\ntopics = +/a, t/own/x\nadd_prefix = g/x-\n");
    assert_filters(mesh, "dc1", "out:site/mill/cmd/# out:site/mine/cmd/# in:site/mill/t/# in:site/mine/t/# ");
    assert_filters(mesh, "mill", "out:t/# out:+/a in:cmd/# ");
    assert_filters(mesh, "mine", "out:t/# in:cmd/# in:g/+/a in:g/x-t/own/x ");
    kbn_mesh_free(mesh);
}

TEST(every_setting_of_a_flow_changes_the_digest) {
    static const char *const settings[] = {"",
                                           "from = mill",
                                           "to = mill",
                                           "except = x/y",
                                           "strip_prefix = x/",
                                           "add_prefix = x/",
                                           "max_age = 1s",
                                           "priority = high",
                                           "redundant = on",
                                           "metered = off"};
    KBN_AUTO(kbn_strings_free) kbn_strings digests = {0};
    for (size_t i = 0; i < KBN_COUNT(settings); i++) {
        KBN_AUTO_FREE char *text = kbn_format(COMPANY "[flow a]\ntopics = x/#\n%s\n", settings[i]);
        kbn_mesh *mesh = load(text);
        require(!kbn_strings_has(&digests, kbn_mesh_digest(mesh).text));
        kbn_strings_add(&digests, kbn_mesh_digest(mesh).text);
        kbn_mesh_free(mesh);
    }
}

static void add_levels(kbn_random *random, bool is_filter, kbn_buffer *out) {
    for (uint64_t left = 1 + kbn_random_below(random, 4); left; left--) {
        const char *level =
            is_filter ? PICK(random, "a", "b", "ab", "", "+", "#") : PICK(random, "a", "b", "ab", "");
        kbn_buffer_printf(out, "%s%s", level, left > 1 && *level != '#' ? "/" : "");
        if (*level == '#')
            return;
    }
}

static void count_visit(void *visits, const void *value) {
    ((int *)visits)[*(const int *)value]++;
}

TEST(the_index_finds_just_the_filters_that_match) {
    enum { FILTERS = 200, TOPICS = 2000 };
    kbn_random random = {1};
    KBN_AUTO(kbn_topic_index_free) kbn_topic_index index = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    int numbers[FILTERS];
    for (int i = 0; i < FILTERS; i++) {
        KBN_AUTO_BUFFER filter = {0};
        add_levels(&random, true, &filter);
        kbn_strings_add(&filters, filter.size ? filter.data : "a");
        numbers[i] = i;
        kbn_topic_index_add(&index, filters.items[i], &numbers[i]);
    }
    for (int round = 0; round < TOPICS; round++) {
        KBN_AUTO_BUFFER topic = {0};
        add_levels(&random, false, &topic);
        int visits[FILTERS] = {0};
        kbn_topic_index_find(&index, kbn_buffer_text(&topic), count_visit, visits);
        for (int i = 0; i < FILTERS; i++)
            if (visits[i] != kbn_topic_matches(filters.items[i], kbn_buffer_text(&topic)))
                fail_with("%s was found %d times for %s", filters.items[i], visits[i],
                          kbn_buffer_text(&topic));
    }
}

static const char *pick(kbn_random *random, const char *const *choices, size_t count) {
    return choices[kbn_random_next(random) % count];
}

static void add_random_flow(kbn_random *random, int number, kbn_buffer *out) {
    static const char *const ends[] = {"from = a\nto = b", "from = b\nto = a", "from = all\nto = all"};
    static const char *const filters[] = {"#", "+", "a", "a/#", "a/+", "+/b", "a/b/#", "{from}/#", "+/+/#"};
    static const char *const prefixes[] = {"", "", "a/", "{from}/", "b/a"};
    bool strips = kbn_random_next(random) % 4 == 0;
    kbn_buffer_printf(out, "[flow f%d]\n%s\n", number, pick(random, ends, KBN_COUNT(ends)));
    kbn_buffer_printf(out, "topics = \"%s%s\"\n%s", strips ? "a/" : "",
                      pick(random, filters, KBN_COUNT(filters)), strips ? "strip_prefix = a/\n" : "");
    if (kbn_random_next(random) % 2)
        kbn_buffer_printf(out, "except = \"%s\"\n", pick(random, filters + 1, KBN_COUNT(filters) - 1));
    const char *prefix = pick(random, prefixes, KBN_COUNT(prefixes));
    if (*prefix)
        kbn_buffer_printf(out, "add_prefix = %s\n", prefix);
}

/* Tries each topic at a that starts with `start` and has up to so many more levels. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by `levels`. */
static bool any_topic_loops(const kbn_mesh *mesh, const char *start, int levels) {
    static const char *const words[] = {"a", "b", "z", ""};
    for (size_t i = 0; levels && i < KBN_COUNT(words); i++) {
        KBN_AUTO_FREE char *topic = kbn_format("%s%s", start, words[i]), *deeper = kbn_format("%s/", topic);
        KBN_AUTO(kbn_flow_arrivals_free) kbn_flow_arrivals arrivals = {0};
        if (*topic)
            kbn_flows_find_arrivals(mesh, kbn_mesh_find_broker(mesh, "a", NULL), "b", topic, &arrivals);
        KBN_EACH (arrival, arrivals)
            if (!arrival->flaw && kbn_flows_take(mesh, kbn_mesh_find_broker(mesh, "b", NULL), arrival->topic))
                return true;
        if (any_topic_loops(mesh, deeper, levels - 1))
            return true;
    }
    return false;
}

TEST(a_loop_is_found_just_where_trying_every_topic_finds_one) {
    enum { SEEDS = 600 };
    int looping = 0;
    for (int seed = 1; seed <= SEEDS; seed++) {
        kbn_random random = {.state = (uint64_t)seed};
        KBN_AUTO_BUFFER text = {0};
        kbn_buffer_add_text(&text, "[router]\ntransit = all\n" SITE("a", "peers = b\nprivate = a/a/#")
                                       SITE("b", ""));
        for (int i = 0; i < 2 + seed % 2; i++)
            add_random_flow(&random, i, &text);
        if (seed % 5 == 0)
            kbn_buffer_add_text(&text, "[knowledge]\nsubscribable = a/b/+\n");
        kbn_mesh *mesh = load(text.data);
        bool loops = !kbn_flows_check_loops(mesh, kbn_mesh_find_broker(mesh, "b", NULL), NULL);
        if (loops != any_topic_loops(mesh, "", 4))
            fail_msg("seed %d: the check says %d of\n%s", seed, loops, text.data);
        looping += loops;
        kbn_mesh_free(mesh);
    }
    assert_in_range(looping, SEEDS / 10, SEEDS * 9 / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_go_where_flows_say_and_nowhere_else),
        cmocka_unit_test(flows_with_one_result_give_the_best_service_among_them),
        cmocka_unit_test(a_wrong_flow_gets_its_line_the_cause_and_the_fix),
        cmocka_unit_test(a_review_names_flows_that_cannot_work),
        cmocka_unit_test(a_site_takes_and_gets_only_its_own_filters),
        cmocka_unit_test(a_loop_is_found_just_where_trying_every_topic_finds_one),
        cmocka_unit_test(every_setting_of_a_flow_changes_the_digest),
        cmocka_unit_test(the_index_finds_just_the_filters_that_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
