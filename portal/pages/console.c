/* The XPath console, and the result of an expression wherever one is shown. */

#include "listing.h"
#include "pages.h"
#include "typed.h"

enum { MATCHES_SHOWN = 50 };

static size_t room_in(const kbn_panel *panel) {
    return panel->compact ? KBN_ROWS_WHEN_COMPACT : MATCHES_SHOWN;
}

/* Adds the element without its children, which could be the whole network. */
static void add_selected(xmlNode *parent, xmlNode *element) {
    for (xmlNode *child; (child = xmlFirstElementChild(element));) {
        xmlUnlinkNode(child);
        xmlFreeNode(child);
    }
    kbn_element_copy(kbn_element_add(parent, "match"), element);
}

static bool build_result(kbn_panel *panel, kbn_error *err) {
    const char *xpath = kbn_fields_require(&panel->options, "xpath", err);
    if (!xpath || !kbn_reader_check_query(panel->reader, xpath, err))
        return false;
    KBN_AUTO_DOCUMENT *result = kbn_reader_query(panel->reader, xpath, err);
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

/* An expression of a rule's usual shape needs neither the document nor a child process. */
static bool select_natively(kbn_panel *panel) {
    const char *xpath = kbn_fields_get(&panel->options, "xpath");
    size_t count;
    if (!xpath || !kbn_reader_check_query(panel->reader, xpath, NULL) ||
        !kbn_reader_query_natively(panel->reader, xpath, room_in(panel), panel->view, &count))
        return false;
    kbn_set_text(panel->view, "xpath", xpath);
    kbn_set_integer(panel->view, "count", (int64_t)count);
    return true;
}

const kbn_panel_kind kbn_result_panel = {.name = "selection",
                                         .build = build_result,
                                         .isolated = true,
                                         .try_on_loop = select_natively,
                                         .cache_ms = KBN_LIVE_CACHE_MS};

static bool build_console(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_panel_copy_options(panel, (const char *[]){"xpath", NULL});
    kbn_add_attribute_choices(panel);
    return true;
}

static bool add_result(kbn_request *request, kbn_error *err) {
    (void)err;
    if (kbn_take_trimmed(&request->fields, "xpath"))
        kbn_page_add(request, &kbn_result_panel);
    return true;
}

static const kbn_panel_kind console_panel = {.name = "console", .build = build_console};
const kbn_page kbn_console_page = {.title = "Console", .subject = &console_panel, .add_more = add_result};
