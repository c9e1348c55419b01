/* The XPath console, and the result of an expression wherever one is shown. */

#include "listing.h"
#include "pages.h"

/* Without its children, which could be the whole network. */
static void add_selected(xmlNode *parent, xmlNode *element) {
    xmlNode *match = kbn_element_add(parent, "match");
    kbn_set_integer(match, "children", (int64_t)xmlChildElementCount(element));
    for (xmlNode *child; (child = xmlFirstElementChild(element));) {
        xmlUnlinkNode(child);
        xmlFreeNode(child);
    }
    kbn_element_copy(match, element);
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
    size_t room = panel->compact ? KBN_ROWS_WHEN_COMPACT : KBN_ROWS_PER_PAGE;
    for (xmlNode *element = xmlFirstElementChild(result); element && room--;
         element = xmlNextElementSibling(element))
        add_selected(panel->view, element);
    return true;
}

const kbn_panel_kind kbn_result_panel = {"selection", build_result, .isolated = true,
                                         .cache_ms = KBN_LIVE_CACHE_MS};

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
