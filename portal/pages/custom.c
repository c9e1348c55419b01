/* Portlets that an administrator writes as an XPath and a stylesheet. The stylesheet is compiled and run
 * only in an isolated child, on what its reader may see, and xsl/home.xsl keeps only harmless markup. */
#include <libxslt/security.h>
#include <libxslt/transform.h>
#include <libxslt/xsltutils.h>
#include <stdarg.h>
#include <string.h>

#include "commands.h"
#include "kbn/base/text.h"
#include "pages.h"
#include "portlets.h"
#include "typed.h"

enum { CACHE_MS = 5000, MAX_OUTPUT_BYTES = 32 << 10, MAX_ERROR_BYTES = 400 };

static void collect_error(void *context, const char *format, ...) KBN_PRINTF(2, 3);
static void collect_error(void *context, const char *format, ...) {
    kbn_buffer *errors = context;
    char text[MAX_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    if (errors->size < MAX_ERROR_BYTES)
        kbn_buffer_add_text(errors, text);
}

static xmlParserInput *refuse_to_load(const char *url, const char *id, xmlParserCtxt *parser) {
    (void)url, (void)id, (void)parser;
    return NULL;
}

/* These are the libraries' globals, and only the global ones cover xsl:include. The child never returns. */
static void confine(kbn_buffer *errors) {
    xsltSecurityPrefs *preferences = xsltNewSecurityPrefs();
    for (xsltSecurityOption option = XSLT_SECPREF_READ_FILE; option <= XSLT_SECPREF_WRITE_NETWORK; option++)
        xsltSetSecurityPrefs(preferences, option, xsltSecurityForbid);
    xsltSetDefaultSecurityPrefs(preferences);
    xmlSetExternalEntityLoader(refuse_to_load);
    xmlSetGenericErrorFunc(errors, collect_error);
    xsltSetGenericErrorFunc(errors, collect_error);
}

static xmlDoc *transform(const char *source, xmlDoc *input, kbn_buffer *errors) {
    confine(errors);
    xmlDoc *parsed = xmlReadDoc(BAD_CAST source, "stylesheet", "UTF-8", XML_PARSE_NONET | XML_PARSE_NOCDATA);
    if (parsed && parsed->intSubset)
        kbn_buffer_add_text(errors, "a DOCTYPE is not allowed");
    xsltStylesheet *stylesheet = parsed && !parsed->intSubset ? xsltParseStylesheetDoc(parsed) : NULL;
    return stylesheet && !stylesheet->errors ? xsltApplyStylesheet(stylesheet, input, NULL) : NULL;
}

/* Call it only in a child process, whose end frees everything. */
static bool run(const kbn_request *request, const kbn_fields *portlet, xmlNode *parent, kbn_error *err) {
    const char *xpath = kbn_fields_get(portlet, "xpath"), *source = kbn_fields_get(portlet, "stylesheet");
    KBN_AUTO_DOCUMENT *result = kbn_reader_query(&request->reader, xpath, err);
    if (!result)
        return kbn_fail_within(err, "xpath");
    KBN_AUTO_BUFFER errors = {0};
    xmlDoc *output = transform(source, result->doc, &errors);
    xmlSetGenericErrorFunc(NULL, NULL);
    xsltSetGenericErrorFunc(NULL, NULL);
    if (!output)
        return kbn_fail(err, "stylesheet: %s", errors.size ? errors.data : "it does not compile");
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
    return name && kbn_custom_portlet_load(panel->request, name, &portlet, err) &&
           run(panel->request, &portlet, kbn_element_add(panel->view, "output"), err);
}

const kbn_panel_kind kbn_custom_panel = {
    .name = "custom", .build = build_custom, .isolated = true, .cache_ms = CACHE_MS};

static bool build_editor(kbn_panel *panel, kbn_error *err) {
    const char *name = kbn_fields_get(&panel->options, "name");
    if (name && !kbn_custom_portlet_load(panel->request, name, &panel->options, err))
        return false;
    kbn_panel_copy_options(panel, (const char *[]){"name", "xpath", "stylesheet", NULL});
    kbn_set_text(panel->view, "version",
                 name ? kbn_custom_portlet_version(panel->request, name).text : KBN_NO_VERSION);
    KBN_AUTO(kbn_strings_free) kbn_strings names = kbn_custom_portlet_names(panel->request);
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

static const kbn_panel_kind editor_panel = {.name = "portlet-editor", .build = build_editor};
const kbn_page kbn_portlets_page = {
    .title = "Custom portlets", .subject = &editor_panel, .add_more = add_preview};

static bool trial_run(void *context, kbn_buffer *out, kbn_error *err) {
    (void)out;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *output = kbn_document_new("output");
    return run(request, &request->fields, output, err);
}

/* Returns the stored portlet in words for the audit log, or NULL if there is none. The caller frees them. */
static char *text_of(const kbn_request *request, const char *name) {
    KBN_AUTO(kbn_fields_free) kbn_fields portlet = {0};
    if (!kbn_custom_portlet_load(request, name, &portlet, NULL))
        return NULL;
    return kbn_format("xpath = %s; stylesheet = %s", kbn_fields_get(&portlet, "xpath"),
                      kbn_fields_get(&portlet, "stylesheet"));
}

static bool refuse_if_stale(kbn_request *request, const char *name) {
    return kbn_refuse_if_stale(request, kbn_custom_portlet_version(request, name), "the portlet \"%.130s\"",
                               name);
}

static bool save(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_get(&request->fields, "name");
    if (refuse_if_stale(request, name))
        return true;
    KBN_AUTO_FREE char *before = text_of(request, name);
    if (!kbn_custom_portlet_save(request, name, &request->fields, err))
        return false;
    KBN_AUTO_FREE char *after = text_of(request, name);
    kbn_command_audit(request, "saved the portlet %s as: %s%s%s", name, after, before ? ". It was: " : "",
                      before ? before : "");
    if (kbn_fields_get(&request->fields, "return")) { /* The form of a new portlet cannot know its address. */
        KBN_AUTO_BUFFER address = {0};
        kbn_buffer_add_text(&address, "portlets?name=");
        kbn_buffer_add_url(&address, name);
        kbn_fields_set(&request->fields, "return", address.data);
    }
    return kbn_answer_when_stored(request);
}

static void on_trial_run(void *request, kbn_buffer *out, const kbn_error *err) {
    (void)out;
    if (err)
        kbn_answer_error(request, err);
    else
        kbn_run_handler(request, save);
}

bool kbn_post_portlet(kbn_request *request, kbn_error *err) {
    kbn_fields *form = &request->fields;
    const char *typed = kbn_fields_get(form, "name");
    KBN_AUTO_FREE char *existing = typed ? text_of(request, typed) : NULL;
    if (!existing)
        kbn_take_trimmed(form, "name");
    if (!kbn_take_xpath(&request->reader, form, "xpath", err) || !kbn_fields_require(form, "name", err) ||
        !kbn_fields_require(form, "xpath", err) || !kbn_fields_require(form, "stylesheet", err))
        return false;
    if (!kbn_name_check(kbn_fields_get(form, "name"), err))
        return kbn_fail_within(err, "name");
    if (strlen(kbn_fields_get(form, "stylesheet")) > KBN_MAX_STYLESHEET)
        return kbn_fail(err, "stylesheet: the stylesheet is longer than the limit of %d bytes",
                        KBN_MAX_STYLESHEET);
    kbn_request_isolate(request, KBN_ISOLATED_LIMIT_MS, trial_run, on_trial_run, request);
    return true;
}

bool kbn_delete_portlet(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    if (!name)
        return false;
    if (refuse_if_stale(request, name))
        return true;
    KBN_AUTO_FREE char *before = text_of(request, name);
    if (!kbn_custom_portlet_remove(request, name, err))
        return false;
    kbn_command_audit(request, "removed the portlet %s. It was: %s", name, before);
    return kbn_answer_when_stored(request);
}
