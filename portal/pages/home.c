/* The home page, which is a list of portlets, and the page on which an account arranges them. */
#include <string.h>

#include "kbn/base/text.h"
#include "pages.h"
#include "portlets.h"
#include "range.h"
#include "reader/status.h"
#include "typed.h"

typedef struct {
    const char *name, *title;
    const kbn_panel_kind *panel;
    const char *required[3], *optional[4];
    bool once; /* It is large, so a home page may have only one. */
} portlet_kind;

static const portlet_kind catalogue[] = {
    {.name = "alerts", .title = "Alerts", .panel = &kbn_alerts_panel},
    {.name = "map", .title = "Map", .panel = &kbn_map_panel, .optional = {"metric"}, .once = true},
    {.name = "timeline", .title = "What happened", .panel = &kbn_timeline_panel},
    {.name = "links", .title = "Worst links", .panel = &kbn_links_panel},
    {.name = "matrix", .title = "Matrix", .panel = &kbn_matrix_panel, .optional = {"metric"}},
    {.name = "overrides", .title = "Silences, drains and pins", .panel = &kbn_overrides_panel},
    {.name = "chart",
     .title = "Chart",
     .panel = &kbn_charts_panel,
     .required = {"from", "to"},
     .optional = {"name", "metric", "range"}},
    {.name = "query",
     .title = "Saved query",
     .panel = &kbn_result_panel,
     .required = {"xpath"},
     .optional = {"title"}},
    {.name = "custom", .title = "Custom", .panel = &kbn_custom_panel, .required = {"title"}},
};

static const char *const defaults[KBN_ROLE_COUNT][KBN_MAX_PORTLETS] = {
    [KBN_ADMIN] = {"alerts", "map", "timeline", "links", "matrix"},
    [KBN_OPERATOR] = {"alerts", "map", "timeline", "links", "overrides"},
    [KBN_VIEWER] = {"alerts", "map", "matrix", "links"},
};

static kbn_strings load(const kbn_request *request) {
    kbn_strings portlets = {0};
    if (kbn_home_load(request, &portlets))
        return portlets;
    for (const char *const *name = defaults[kbn_reader_role(&request->reader)]; *name; name++)
        KBN_APPEND(portlets, kbn_format("portlet=%s", *name));
    return portlets;
}

static const portlet_kind *kind_of(const kbn_fields *options) {
    for (size_t i = 0; i < KBN_COUNT(catalogue); i++)
        if (kbn_text_equal(catalogue[i].name, kbn_fields_get(options, "portlet")))
            return &catalogue[i];
    return NULL;
}

static const portlet_kind *parse(const char *portlet, kbn_fields *options) {
    return kbn_fields_parse(options, portlet, strlen(portlet), NULL) ? kind_of(options) : NULL;
}

static bool build_summary(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_reader_describe_status(panel->reader, panel->view);
    int64_t since_wall_ms = KBN_NEVER, critical = 0;
    KBN_EACH_ALERT (alert, panel->reader) {
        kbn_alert_facts facts = kbn_reader_alert_facts(panel->reader, alert);
        if (facts.state != KBN_FIRING)
            continue;
        since_wall_ms = KBN_MIN(since_wall_ms, facts.since_wall_ms);
        critical += facts.severity == KBN_CRITICAL;
    }
    kbn_set_integer(panel->view, "alerts_critical", critical);
    if (since_wall_ms != KBN_NEVER)
        kbn_set_time(panel->view, "since", since_wall_ms);
    kbn_reader_describe_store_error(panel->reader, panel->view);
    return true;
}

static bool build_welcome(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_public_settings settings = kbn_reader_public_settings(panel->reader);
    kbn_set_text(panel->view, "url", settings.public_url);
    kbn_set_text(panel->view, "listening", settings.listening_url);
    return true;
}

static const kbn_panel_kind summary_panel = {.name = "summary", .build = build_summary};
static const kbn_panel_kind welcome_panel = {.name = "welcome", .build = build_welcome};

static bool has_any_report(const kbn_reader *reader) {
    KBN_EACH_LISTED_BROKER (broker, reader)
        if (kbn_visible_broker_facts(broker).reported_wall_ms)
            return true;
    return false;
}

static bool add_portlets(kbn_request *request, kbn_error *err) {
    (void)err;
    bool empty = !kbn_reader_first_broker_name(&request->reader);
    if (!empty) {
        kbn_page_add(request, &summary_panel);
        kbn_page_add_compact(request, &kbn_open_incidents_panel);
    }
    if (!has_any_report(&request->reader))
        kbn_page_add(request, &welcome_panel);
    KBN_AUTO(kbn_strings_free) kbn_strings portlets = empty ? (kbn_strings){0} : load(request);
    KBN_EACH (portlet, portlets) {
        KBN_AUTO(kbn_fields_free) kbn_fields options = {0};
        const portlet_kind *kind = parse(*portlet, &options);
        if (!kind)
            continue;
        if (!kbn_fields_get(&options, "title"))
            kbn_fields_set(&options, "title", kind->title);
        kbn_page_add_compact(request, kind->panel)->options = options;
        options = (kbn_fields){0};
    }
    return true;
}

const kbn_page kbn_home_page = {.title = "Overview", .add_more = add_portlets};

static void describe_portlet(const char *portlet, xmlNode *element) {
    KBN_AUTO(kbn_fields_free) kbn_fields options = {0};
    const portlet_kind *kind = parse(portlet, &options);
    const char *title = kbn_fields_get(&options, "title");
    if (!title)
        title = kind ? kind->title : "Unknown";
    kbn_set_text(element, "title", title);
    kbn_set_text(element, "definition", portlet);
    KBN_EACH (option, options.all)
        if (strcmp(option->name, "portlet") != 0 && strcmp(option->name, "title") != 0)
            kbn_set_text(kbn_element_add(element, "option"), "value", option->value);
}

static bool holds_kind(const kbn_strings *portlets, const portlet_kind *kind) {
    KBN_EACH (portlet, *portlets) {
        KBN_AUTO(kbn_fields_free) kbn_fields options = {0};
        if (parse(*portlet, &options) == kind)
            return true;
    }
    return false;
}

static void add_offer(const kbn_panel *panel, const char *portlet, const char *title) {
    xmlNode *offer = kbn_element_add(panel->view, "offer");
    kbn_set_text(offer, "portlet", portlet);
    kbn_set_text(offer, "title", title);
}

static bool build_arrange(kbn_panel *panel, kbn_error *err) {
    (void)err;
    KBN_AUTO(kbn_strings_free) kbn_strings portlets = load(panel->request);
    KBN_EACH (portlet, portlets)
        describe_portlet(*portlet, kbn_element_add(panel->view, "portlet"));
    for (const portlet_kind *kind = catalogue; kind < catalogue + KBN_COUNT(catalogue); kind++)
        if (kind->panel != &kbn_custom_panel && !(kind->once && holds_kind(&portlets, kind)))
            add_offer(panel, kind->name, kind->title);
    KBN_AUTO(kbn_strings_free) kbn_strings customs = kbn_custom_portlet_names(panel->request);
    KBN_EACH (name, customs)
        add_offer(panel, "custom", *name);
    kbn_set_text(panel->view, "version", kbn_home_version(panel->request).text);
    kbn_set_flag(panel->view, "full", portlets.count == KBN_MAX_PORTLETS);
    kbn_panel_copy_options(panel, (const char *[]){"xpath", NULL});
    kbn_add_metric_choices(panel);
    kbn_add_broker_choices(panel);
    return true;
}

static const kbn_panel_kind arrange_panel = {.name = "arrange", .build = build_arrange};
const kbn_page kbn_arrange_page = {.title = "Arrange your overview", .subject = &arrange_panel};

static bool take_chart(const kbn_reader *reader, kbn_fields *form, kbn_error *err) {
    enum { ANY_RANGE_MS = 60000 };
    kbn_link_key key;
    kbn_range range;
    if (!kbn_take_name(reader, form, "from", KBN_NAME_OF_BROKER, err) ||
        !kbn_take_name(reader, form, "to", KBN_NAME_OF_DESTINATION, err) ||
        !kbn_take_name(reader, form, "name", KBN_NAME_OF_LINK, err) || !kbn_read_link_key(form, &key, err) ||
        !kbn_range_read(form, ANY_RANGE_MS, kbn_wall_ms(), &range, err))
        return false;
    return kbn_reader_find_link(reader, &key) || kbn_fail_no_link(&key, err);
}

/* Refuses a portlet that could only show an error. */
static bool take_options(kbn_request *request, const portlet_kind *kind, kbn_error *err) {
    kbn_fields *form = &request->fields;
    if (kind->panel == &kbn_charts_panel)
        return take_chart(&request->reader, form, err);
    if (kind->panel == &kbn_result_panel)
        return kbn_take_xpath(&request->reader, form, "xpath", err);
    if (kind->panel != &kbn_custom_panel)
        return true;
    const char *title = kbn_fields_require(form, "title", err);
    KBN_AUTO(kbn_fields_free) kbn_fields custom = {0};
    return title && kbn_custom_portlet_load(request, title, &custom, err);
}

static bool add_portlet(kbn_request *request, kbn_strings *portlets, kbn_error *err) {
    const kbn_fields *form = &request->fields;
    const portlet_kind *kind = kind_of(form);
    if (!kind)
        return kbn_fail(err, "portlet: choose one from the catalogue");
    if (portlets->count == KBN_MAX_PORTLETS)
        return kbn_fail(err, "an overview holds at most %d portlets; remove one first", KBN_MAX_PORTLETS);
    if (kind->once && holds_kind(portlets, kind))
        return kbn_fail(err, "the overview has a %s already; remove it first", kind->name);
    if (!take_options(request, kind, err))
        return false;
    KBN_AUTO(kbn_fields_free) kbn_fields options = {0};
    kbn_fields_set(&options, "portlet", kind->name);
    for (const char *const *name = kind->required; *name; name++) {
        if (!kbn_fields_require(form, *name, err))
            return false;
        kbn_fields_set(&options, *name, kbn_fields_get(form, *name));
    }
    for (const char *const *name = kind->optional; *name; name++)
        kbn_fields_set(&options, *name, kbn_fields_get(form, *name));
    KBN_EACH (option, options.all)
        if (strlen(option->value) > (strcmp(option->name, "xpath") == 0 ? KBN_MAX_XPATH : KBN_MAX_NAME))
            return kbn_fail(err, "%s: this is too long", option->name);
    kbn_buffer portlet = {0};
    kbn_fields_write(&options, &portlet);
    KBN_APPEND(*portlets, kbn_buffer_take(&portlet));
    return true;
}

enum { ADD, UP, DOWN, REMOVE, RESET };

static bool move_portlet(const kbn_fields *form, size_t change, kbn_strings *portlets, kbn_error *err) {
    if (!portlets->count)
        return kbn_fail(err, "the overview is empty");
    int64_t position = 1;
    if (!kbn_fields_require(form, "position", err) ||
        !kbn_fields_get_number(form, "position", 1, (int64_t)portlets->count, &position, err))
        return false;
    size_t from = (size_t)position - 1, last = portlets->count - 1;
    char *moved = portlets->items[from];
    if (change == REMOVE) {
        memmove(portlets->items + from, portlets->items + from + 1, (last - from) * sizeof moved);
        portlets->count--;
        free(moved);
        return true;
    }
    size_t to = from;
    if (change == UP && from > 0)
        to = from - 1;
    else if (change == DOWN && from < last)
        to = from + 1;
    portlets->items[from] = portlets->items[to];
    portlets->items[to] = moved;
    return true;
}

bool kbn_post_arrange(kbn_request *request, kbn_error *err) {
    static const char *const changes[] = {
        [ADD] = "add", [UP] = "up", [DOWN] = "down", [REMOVE] = "remove", [RESET] = "reset"};
    const kbn_fields *form = &request->fields;
    size_t change = ADD;
    if (!kbn_fields_get_word(form, "change", changes, KBN_COUNT(changes), &change, err))
        return false;
    if (kbn_refuse_if_stale(request, kbn_home_version(request), "your overview"))
        return true;
    if (change == RESET)
        return kbn_home_reset(request, request->account, err) && kbn_answer_when_stored(request);
    KBN_AUTO(kbn_strings_free) kbn_strings portlets = load(request);
    return (change == ADD ? add_portlet(request, &portlets, err)
                          : move_portlet(form, change, &portlets, err)) &&
           kbn_home_save(request, &portlets, err) && kbn_answer_when_stored(request);
}
