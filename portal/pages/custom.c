/* Portlets that an administrator writes as an XPath and a stylesheet. The stylesheet is compiled and run
 * only in an isolated child, on what its reader may see, and xsl/home.xsl keeps only harmless markup. */
#include <jansson.h>
#include <libxslt/security.h>
#include <libxslt/transform.h>
#include <libxslt/xsltutils.h>
#include <stdarg.h>
#include <string.h>

#include "home.h"
#include "kbn/base/text.h"
#include "pages.h"

enum { PORTLET_VERSION = 1, CACHE_MS = 5000, MAX_OUTPUT_BYTES = 32 << 10, MAX_COMPLAINT_BYTES = 400 };
static const char setting_kind[] = "portlet";

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

kbn_strings kbn_custom_portlet_names(const kbn_settings *settings) {
    kbn_strings names = {0};
    KBN_TABLE_EACH (kbn_setting, setting, settings->all)
        if (setting->value && strcmp(setting->kind, setting_kind) == 0)
            kbn_strings_add(&names, setting->key);
    KBN_SORT(names, compare_names);
    return names;
}

/* Sets the fields xpath and stylesheet. */
static bool load(const kbn_settings *settings, const char *name, kbn_fields *portlet, kbn_error *err) {
    const char *text = kbn_settings_get(settings, setting_kind, name), *xpath, *stylesheet;
    json_auto_t *saved = text ? json_loads(text, 0, NULL) : NULL;
    int version;
    if (!saved ||
        json_unpack(saved, "{si ss ss}", "version", &version, "xpath", &xpath, "stylesheet", &stylesheet) ||
        version != PORTLET_VERSION)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no portlet \"%.130s\"", name);
    kbn_fields_set(portlet, "xpath", xpath);
    kbn_fields_set(portlet, "stylesheet", stylesheet);
    return true;
}

static void note_complaint(void *context, const char *format, ...) KBN_PRINTF(2, 3);
static void note_complaint(void *context, const char *format, ...) {
    kbn_buffer *complaints = context;
    char text[MAX_COMPLAINT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    if (complaints->size < MAX_COMPLAINT_BYTES)
        kbn_buffer_add_text(complaints, text);
}

static xmlParserInput *refuse_to_load(const char *url, const char *id, xmlParserCtxt *parser) {
    (void)url, (void)id, (void)parser;
    return NULL;
}

/* These are the libraries' globals, and only the global ones cover xsl:include. The child never returns. */
static void confine(kbn_buffer *complaints) {
    xsltSecurityPrefs *preferences = xsltNewSecurityPrefs();
    for (xsltSecurityOption option = XSLT_SECPREF_READ_FILE; option <= XSLT_SECPREF_WRITE_NETWORK; option++)
        xsltSetSecurityPrefs(preferences, option, xsltSecurityForbid);
    xsltSetDefaultSecurityPrefs(preferences);
    xmlSetExternalEntityLoader(refuse_to_load);
    xmlSetGenericErrorFunc(complaints, note_complaint);
    xsltSetGenericErrorFunc(complaints, note_complaint);
}

static xmlDoc *transform(const char *source, xmlDoc *input, kbn_buffer *complaints) {
    confine(complaints);
    xmlDoc *parsed = xmlReadDoc(BAD_CAST source, "stylesheet", "UTF-8", XML_PARSE_NONET | XML_PARSE_NOCDATA);
    if (parsed && parsed->intSubset)
        kbn_buffer_add_text(complaints, "a DOCTYPE is not allowed");
    xsltStylesheet *stylesheet = parsed && !parsed->intSubset ? xsltParseStylesheetDoc(parsed) : NULL;
    return stylesheet && !stylesheet->errors ? xsltApplyStylesheet(stylesheet, input, NULL) : NULL;
}

/* Only in a child, whose end frees everything. */
static bool run(const kbn_request *request, const kbn_fields *portlet, xmlNode *parent, kbn_error *err) {
    const char *xpath = kbn_fields_get(portlet, "xpath"), *source = kbn_fields_get(portlet, "stylesheet");
    KBN_AUTO_DOCUMENT *result = kbn_query_for(request, xpath, err);
    if (!result)
        return kbn_fail_within(err, "xpath");
    KBN_AUTO_BUFFER complaints = {0};
    xmlDoc *output = transform(source, result->doc, &complaints);
    xmlSetGenericErrorFunc(NULL, NULL);
    xsltSetGenericErrorFunc(NULL, NULL);
    if (!output)
        return kbn_fail(err, "stylesheet: %s", complaints.size ? complaints.data : "it does not compile");
    xmlChar *text;
    int size;
    xmlDocDumpMemory(output, &text, &size);
    xmlFree(text);
    if (size > MAX_OUTPUT_BYTES)
        return kbn_fail(err, "stylesheet: it wrote %d bytes, and the limit is %d", size, MAX_OUTPUT_BYTES);
    for (xmlNode *node = output->children; node; node = node->next)
        if (node->type == XML_ELEMENT_NODE || node->type == XML_TEXT_NODE)
            xmlAddChild(parent, xmlDocCopyNode(node, parent->doc, 1));
    return true;
}

static bool build_custom(kbn_panel *panel, kbn_error *err) {
    const char *name = kbn_fields_require(&panel->options, "title", err);
    KBN_AUTO(kbn_fields_free) kbn_fields portlet = {0};
    return name && load(&panel->engine->settings, name, &portlet, err) &&
           run(panel->request, &portlet, kbn_element_add(panel->view, "output"), err);
}

const kbn_panel_kind kbn_custom_panel = {"custom", build_custom, .isolated = true, .cache_ms = CACHE_MS};

static bool build_editor(kbn_panel *panel, kbn_error *err) {
    const char *name = kbn_fields_get(&panel->options, "name");
    if (name && !load(&panel->engine->settings, name, &panel->options, err))
        return false;
    kbn_panel_echo(panel, (const char *[]){"name", "xpath", "stylesheet", NULL});
    KBN_AUTO(kbn_strings_free) kbn_strings names = kbn_custom_portlet_names(&panel->engine->settings);
    KBN_EACH (each, names)
        kbn_set_text(kbn_element_add(panel->view, "offer"), "title", *each);
    return true;
}

static bool add_preview(kbn_request *request, kbn_error *err) {
    (void)err;
    const char *name = kbn_fields_get(&request->fields, "name");
    if (name)
        kbn_fields_set(&kbn_page_add_compact(request, &kbn_custom_panel)->options, "title", name);
    return true;
}

static const kbn_panel_kind editor_panel = {"portlet-editor", .build = build_editor};
const kbn_page kbn_portlets_page = {"Custom portlets", &editor_panel, add_preview};

static bool try_out(void *context, kbn_buffer *out, kbn_error *err) {
    (void)out;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *output = kbn_document_new("output");
    return run(request, &request->fields, output, err);
}

static bool save(kbn_request *request, kbn_error *err) {
    const kbn_fields *form = &request->fields;
    const char *name = kbn_fields_get(form, "name");
    KBN_AUTO(kbn_strings_free) kbn_strings names = kbn_custom_portlet_names(&request->engine->settings);
    if (names.count >= KBN_MAX_CUSTOM_PORTLETS && !kbn_strings_has(&names, name))
        return kbn_fail(err, "there are %d custom portlets already", KBN_MAX_CUSTOM_PORTLETS);
    json_auto_t *saved =
        json_pack("{si ss ss}", "version", PORTLET_VERSION, "xpath", kbn_fields_get(form, "xpath"),
                  "stylesheet", kbn_fields_get(form, "stylesheet"));
    KBN_AUTO_FREE char *text = json_dumps(saved, JSON_COMPACT);
    if (!kbn_engine_set(request->engine, setting_kind, name, text, kbn_now(), err))
        return false;
    kbn_request_audit(request, "saved the portlet %s", name);
    return kbn_answer_when_stored(request);
}

static void on_tried(void *request, kbn_buffer *out, const kbn_error *err) {
    (void)out;
    if (err)
        kbn_answer_error(request, err);
    else
        kbn_request_run(request, save);
}

bool kbn_post_portlet(kbn_request *request, kbn_error *err) {
    const kbn_fields *form = &request->fields;
    if (!kbn_fields_require(form, "name", err) || !kbn_name_check(kbn_fields_get(form, "name"), err) ||
        !kbn_fields_require(form, "xpath", err) || !kbn_fields_require(form, "stylesheet", err))
        return false;
    if (strlen(kbn_fields_get(form, "stylesheet")) > KBN_MAX_STYLESHEET)
        return kbn_fail(err, "the stylesheet is longer than the limit of %d bytes", KBN_MAX_STYLESHEET);
    kbn_aggregator_isolate(request->portal->aggregator, KBN_ISOLATED_LIMIT_MS, try_out, on_tried, request);
    return true;
}

bool kbn_delete_portlet(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    KBN_AUTO(kbn_fields_free) kbn_fields portlet = {0};
    if (!name || !load(&request->engine->settings, name, &portlet, err) ||
        !kbn_engine_set(request->engine, setting_kind, name, NULL, kbn_now(), err))
        return false;
    kbn_request_audit(request, "removed the portlet %s", name);
    return kbn_answer_when_stored(request);
}
