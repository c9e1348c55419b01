/* The XPath console, and the result of an expression wherever one is shown. */

#include <string.h>

#include "listing.h"
#include "pages.h"

/* Bytes of XPath times elements: a few milliseconds. */
enum { MAX_WORK_ON_LOOP = 4 << 20, MATCHES_SHOWN = 50 };

static size_t room_in(const kbn_panel *panel) {
    return panel->compact ? KBN_ROWS_WHEN_COMPACT : MATCHES_SHOWN;
}

/* Without its children, which could be the whole network. */
static void add_selected(xmlNode *parent, xmlNode *element) {
    for (xmlNode *child; (child = xmlFirstElementChild(element));) {
        xmlUnlinkNode(child);
        xmlFreeNode(child);
    }
    kbn_element_copy(kbn_element_add(parent, "match"), element);
}

static bool build_result(kbn_panel *panel, kbn_error *err) {
    const char *xpath = kbn_fields_require(&panel->options, "xpath", err);
    KBN_AUTO_DOCUMENT *result = xpath ? kbn_query_for(panel->request, xpath, err) : NULL;
    if (!result)
        return false;
    kbn_set_text(panel->view, "xpath", xpath);
    if (result->children && result->children->type == XML_TEXT_NODE) {
        kbn_set_text(panel->view, "value", (const char *)result->children->content);
        return true;
    }
    kbn_set_integer(panel->view, "count", (int64_t)xmlChildElementCount(result));
    size_t room = room_in(panel);
    for (xmlNode *element = xmlFirstElementChild(result); element && room--;
         element = xmlNextElementSibling(element))
        add_selected(panel->view, element);
    return true;
}

typedef struct {
    kbn_panel *panel;
    const kbn_rule *rule;
    kbn_lens lens;
    size_t count;
} selection;

static void offer(selection *found, const kbn_broker *broker, const kbn_link *link) {
    if (!kbn_rule_selects(found->rule, found->lens.network, broker, link) ||
        found->count++ >= room_in(found->panel))
        return;
    xmlNode *match = kbn_element_add(found->panel->view, "match");
    if (link)
        kbn_view_link(&found->lens, link, match);
    else
        kbn_view_broker(&found->lens, broker, match);
}

/* An expression of a rule's usual shape needs neither the document nor a child. */
static bool select_natively(kbn_panel *panel) {
    const kbn_network *network = &panel->engine->network;
    const char *xpath = kbn_fields_get(&panel->options, "xpath");
    if (!xpath || panel->grant->metrics.count || strlen(xpath) > KBN_MAX_XPATH ||
        strlen(xpath) * (network->link_count + network->brokers.count) > MAX_WORK_ON_LOOP)
        return false;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule *rule =
        kbn_rule_compile(&(kbn_rule_spec){"query", xpath, .file = ""}, panel->engine->mesh, &problems);
    bool native = rule && rule->native;
    selection found = {panel, rule, .lens = kbn_lens_make(network, panel->grant)};
    KBN_EACH (broker, network->brokers) {
        if (!native || !(*broker)->listed || !kbn_sees_broker(panel->grant, (*broker)->name))
            continue;
        offer(&found, *broker, NULL);
        KBN_EACH (link, (*broker)->links)
            offer(&found, *broker, *link);
    }
    kbn_rule_free(rule);
    if (native) {
        kbn_set_text(panel->view, "xpath", xpath);
        kbn_set_integer(panel->view, "count", (int64_t)found.count);
    }
    return native;
}

const kbn_panel_kind kbn_result_panel = {"selection", build_result, .isolated = true,
                                         .shortcut = select_natively, .cache_ms = KBN_LIVE_CACHE_MS};

static bool build_console(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_panel_echo(panel, (const char *[]){"xpath", NULL});
    kbn_add_metric_choices(panel);
    return true;
}

static bool add_result(kbn_request *request, kbn_error *err) {
    (void)err;
    if (kbn_fields_get(&request->fields, "xpath"))
        kbn_page_add(request, &kbn_result_panel);
    return true;
}

static const kbn_panel_kind console_panel = {"console", .build = build_console};
const kbn_page kbn_console_page = {"Console", &console_panel, add_result};
