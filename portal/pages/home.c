#include "home.h"

#include <jansson.h>
#include <string.h>

#include "kbn/base/text.h"
#include "pages.h"

enum { HOME_VERSION = 1 };
static const char setting_kind[] = "home";

typedef struct {
    const char *name, *title;
    const kbn_panel_kind *panel;
    const char *required[3], *optional[4];
    bool once; /* it is large */
} portlet_kind;

static const portlet_kind catalogue[] = {
    {"alerts", "Alerts", .panel = &kbn_alerts_panel},
    {"map", "Map", &kbn_map_panel, .optional = {"metric"}, .once = true},
    {"timeline", "What happened", .panel = &kbn_timeline_panel},
    {"links", "Worst links", .panel = &kbn_links_panel},
    {"matrix", "Matrix", &kbn_matrix_panel, .optional = {"metric"}},
    {"overrides", "Silences, drains and pins", .panel = &kbn_overrides_panel},
    {"chart", "Chart", &kbn_charts_panel, {"from", "to"}, .optional = {"name", "metric", "range"}},
    {"query", "Saved query", &kbn_result_panel, {"xpath"}, .optional = {"title"}},
    {"custom", "Custom", &kbn_custom_panel, .required = {"title"}},
};

static const char *const defaults[KBN_ROLE_COUNT][KBN_MAX_PORTLETS] = {
    [KBN_ADMIN] = {"alerts", "map", "timeline", "links", "matrix"},
    [KBN_OPERATOR] = {"alerts", "map", "timeline", "links", "overrides"},
    [KBN_VIEWER] = {"alerts", "map", "matrix", "links"},
};

static kbn_strings load(const kbn_request *request) {
    const char *text = kbn_settings_get(&request->engine->settings, setting_kind, request->account->key);
    json_auto_t *saved = text ? json_loads(text, 0, NULL) : NULL;
    kbn_strings portlets = {0};
    if (json_integer_value(json_object_get(saved, "version")) != HOME_VERSION) {
        for (const char *const *name = defaults[request->grant->role]; *name; name++)
            KBN_APPEND(portlets, kbn_format("portlet=%s", *name));
        return portlets;
    }
    const json_t *list = json_object_get(saved, "portlets");
    for (size_t i = 0; i < json_array_size(list) && i < KBN_MAX_PORTLETS; i++)
        if (json_is_string(json_array_get(list, i)))
            kbn_strings_add(&portlets, json_string_value(json_array_get(list, i)));
    return portlets;
}

static bool save(const kbn_request *request, const kbn_strings *portlets, kbn_error *err) {
    json_t *list = json_array();
    KBN_EACH (portlet, *portlets)
        json_array_append_new(list, json_string(*portlet));
    json_auto_t *saved = json_pack("{si so}", "version", HOME_VERSION, "portlets", list);
    KBN_AUTO_FREE char *text = json_dumps(saved, JSON_COMPACT);
    return kbn_engine_set(request->engine, setting_kind, request->account->key, text, kbn_now(), err);
}

bool kbn_home_reset(kbn_engine *engine, const char *account_key, kbn_error *err) {
    return !kbn_settings_get(&engine->settings, setting_kind, account_key) ||
           kbn_engine_set(engine, setting_kind, account_key, NULL, kbn_now(), err);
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

static bool has_visible_broker(const kbn_request *request) {
    KBN_EACH (broker, request->engine->network.brokers)
        if ((*broker)->listed && kbn_sees_broker(request->grant, (*broker)->name))
            return true;
    return false;
}

static bool build_summary(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_describe_status(panel->request, panel->view);
    int64_t since_wall_ms = KBN_NEVER, critical = 0;
    KBN_TABLE_EACH (kbn_alert, alert, panel->engine->alerts) {
        if (alert->facts.state != KBN_FIRING || !kbn_sees_alert(panel->grant, &alert->facts))
            continue;
        since_wall_ms = KBN_MIN(since_wall_ms, alert->facts.since_wall_ms);
        critical += alert->facts.severity == KBN_CRITICAL;
    }
    kbn_set_integer(panel->view, "alerts_critical", critical);
    if (since_wall_ms != KBN_NEVER)
        kbn_set_time(panel->view, "since", since_wall_ms);
    kbn_error trouble;
    if (!kbn_aggregator_can_store(panel->request->portal->aggregator, &trouble))
        kbn_set_text(panel->view, "store_trouble", panel->grant->role == KBN_ADMIN ? trouble.text : "");
    return true;
}

static bool build_welcome(kbn_panel *panel, kbn_error *err) {
    (void)err;
    const kbn_mesh *mesh = panel->engine->mesh;
    const char *url =
        mesh->aggregator.urls.count ? mesh->aggregator.urls.items[0].text : mesh->portal.url.text;
    kbn_set_text(panel->view, "url", url);
    kbn_set_text(panel->view, "listening", kbn_portal_url(panel->request->portal));
    return true;
}

static const kbn_panel_kind summary_panel = {"summary", .build = build_summary};
static const kbn_panel_kind welcome_panel = {"welcome", .build = build_welcome};

static bool add_portlets(kbn_request *request, kbn_error *err) {
    (void)err;
    bool empty = !has_visible_broker(request);
    kbn_page_add(request, empty ? &welcome_panel : &summary_panel);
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

const kbn_page kbn_home_page = {"Overview", .add_more = add_portlets};

static void describe_portlet(const char *portlet, xmlNode *element) {
    KBN_AUTO(kbn_fields_free) kbn_fields options = {0};
    const portlet_kind *kind = parse(portlet, &options);
    const char *title = kbn_fields_get(&options, "title");
    kbn_set_text(element, "title", title ? title : kind ? kind->title : "Unknown");
    KBN_EACH (option, options.all)
        if (strcmp(option->name, "portlet") != 0 && strcmp(option->name, "title") != 0)
            kbn_set_text(kbn_element_add(element, "option"), "value", option->value);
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
        if (kind->panel != &kbn_custom_panel)
            add_offer(panel, kind->name, kind->title);
    KBN_AUTO(kbn_strings_free) kbn_strings customs = kbn_custom_portlet_names(&panel->engine->settings);
    KBN_EACH (name, customs)
        add_offer(panel, "custom", *name);
    kbn_panel_echo(panel, (const char *[]){"xpath", NULL});
    kbn_add_metric_choices(panel);
    kbn_add_broker_choices(panel);
    return true;
}

static const kbn_panel_kind arrange_panel = {"arrange", .build = build_arrange};
const kbn_page kbn_arrange_page = {"Arrange your overview", .subject = &arrange_panel};

static bool holds_kind(const kbn_strings *portlets, const portlet_kind *kind) {
    KBN_EACH (portlet, *portlets) {
        KBN_AUTO(kbn_fields_free) kbn_fields options = {0};
        if (parse(*portlet, &options) == kind)
            return true;
    }
    return false;
}

static bool add_portlet(const kbn_fields *form, kbn_strings *portlets, kbn_error *err) {
    const portlet_kind *kind = kind_of(form);
    if (!kind)
        return kbn_fail(err, "portlet: choose one from the catalogue");
    if (portlets->count == KBN_MAX_PORTLETS)
        return kbn_fail(err, "an overview holds at most %d portlets; remove one first", KBN_MAX_PORTLETS);
    if (kind->once && holds_kind(portlets, kind))
        return kbn_fail(err, "the overview has a %s already; remove it first", kind->name);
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
            return kbn_fail(err, "%s is too long", option->name);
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
    size_t to = change == UP ? from - (from > 0) : from + (from < last);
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
    if (change == RESET)
        return kbn_home_reset(request->engine, request->account->key, err) && kbn_answer_when_stored(request);
    KBN_AUTO(kbn_strings_free) kbn_strings portlets = load(request);
    return (change == ADD ? add_portlet(form, &portlets, err) : move_portlet(form, change, &portlets, err)) &&
           save(request, &portlets, err) && kbn_answer_when_stored(request);
}
