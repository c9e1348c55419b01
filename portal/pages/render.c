#include "render.h"

#include <assert.h>
#include <libxml/parserInternals.h>
#include <libxml/xpathInternals.h>
#include <libxslt/extensions.h>
#include <libxslt/transform.h>
#include <string.h>

#include "embedded.h"
#include "format.h"
#include "kbn/base/clock.h"
#include "kbn/base/hash.h"

static const char functions_namespace[] = "urn:kbn:portal";

xsltStylesheet *kbn_stylesheet_load(void) {
    xmlDoc *whole = NULL;
    for (const kbn_embedded_file *file = kbn_embedded_files; file->name; file++) {
        if (!strstr(file->name, ".xsl"))
            continue;
        xmlDoc *part = xmlReadDoc(BAD_CAST file->text, file->name, NULL, XML_PARSE_NONET);
        assert(part);
        if (!whole) {
            whole = part;
            continue;
        }
        for (xmlNode *at = xmlFirstElementChild(xmlDocGetRootElement(part)); at;
             at = xmlNextElementSibling(at))
            xmlAddChild(xmlDocGetRootElement(whole), xmlDocCopyNode(at, whole, 1));
        xmlFreeDoc(part);
    }
    xsltStylesheet *stylesheet = xsltParseStylesheetDoc(whole);
    assert(stylesheet && !stylesheet->errors);
    return stylesheet;
}

static void format_number(const char *text, kbn_buffer *out) {
    kbn_milli number;
    if (kbn_milli_parse(text, strlen(text), &number))
        kbn_buffer_add_text(out, kbn_number_for_people((double)number / 1000).text);
}

static void format_url(const char *text, kbn_buffer *out) {
    kbn_buffer_add_url(out, text);
}

/* Writes a time as "1 Mar 09:30:00 UTC". The script puts it in the browser's zone. */
static void format_moment(const char *text, kbn_buffer *out) {
    int64_t wall_ms;
    if (!kbn_time_parse(text, &wall_ms, NULL))
        return;
    kbn_time_text http = kbn_time_format_http(wall_ms); /* Sun, 01 Mar 2026 09:30:00 GMT */
    int skip = http.text[5] == '0';
    kbn_buffer_printf(out, "%.*s %.8s UTC", 6 - skip, http.text + 5 + skip, http.text + 17);
}

static void format_age(const char *text, kbn_buffer *out) {
    int64_t wall_ms;
    if (kbn_time_parse(text, &wall_ms, NULL))
        kbn_buffer_add_text(out, kbn_age_format(llabs(kbn_wall_ms() - wall_ms) / 1000 * 1000).text);
}

static void format_duration(const char *milliseconds, kbn_buffer *out) {
    kbn_buffer_add_text(out, kbn_age_format(strtoll(milliseconds, NULL, 10)).text);
}

static void format_length(const char *seconds, kbn_buffer *out) {
    kbn_milli length_ms;
    if (kbn_milli_parse(seconds, strlen(seconds), &length_ms))
        kbn_buffer_add_text(out, kbn_length_format(length_ms).text);
}

/* Writes a short digest, by which the script knows a row again when the page is refreshed. */
static void format_key(const char *identity, kbn_buffer *out) {
    uint64_t hash = kbn_hash_text(0, identity);
    for (int shift = 16; shift < 64; shift += 4)
        kbn_buffer_add_char(out, "0123456789abcdef"[hash >> shift & 15]);
}

static const struct {
    const char *name;
    void (*format)(const char *text, kbn_buffer *out);
} formats[] = {{"number", format_number}, {"url", format_url}, {"key", format_key},
               {"moment", format_moment}, {"age", format_age}, {"duration", format_duration},
               {"length", format_length}};

/* kbn:number(TEXT) and the other formats. */
static void call_format(xmlXPathParserContext *ctxt, int nargs) {
    CHECK_ARITY(1)
    xmlChar *text = xmlXPathPopString(ctxt);
    KBN_AUTO_BUFFER out = {0};
    for (size_t i = 0; text && i < KBN_COUNT(formats); i++)
        if (xmlStrEqual(ctxt->context->function, BAD_CAST formats[i].name))
            formats[i].format((const char *)text, &out);
    xmlFree(text);
    valuePush(ctxt, xmlXPathNewCString(kbn_buffer_text(&out)));
}

/* kbn:link() is the query string that names the current element's link. */
static void call_link(xmlXPathParserContext *ctxt, int nargs) {
    CHECK_ARITY(0)
    static const char *const names[] = {"from", "to", "name", "kind"};
    KBN_AUTO_BUFFER out = {0};
    for (size_t i = 0; i < KBN_COUNT(names); i++) {
        const char *value = kbn_element_get(ctxt->context->node, names[i]);
        if (!value || (strcmp(names[i], "kind") == 0 && strcmp(value, "client") != 0))
            continue;
        kbn_buffer_printf(&out, "%s%s=", out.size ? "&" : "", names[i]);
        kbn_buffer_add_url(&out, value);
    }
    valuePush(ctxt, xmlXPathNewCString(kbn_buffer_text(&out)));
}

/* kbn:get(ELEMENT, NAME) is the attribute of that name, many times faster than a predicate finds it. */
static void call_get(xmlXPathParserContext *ctxt, int nargs) {
    CHECK_ARITY(2)
    xmlChar *name = xmlXPathPopString(ctxt);
    xmlNodeSet *elements = xmlXPathPopNodeSet(ctxt);
    const xmlNode *element = xmlXPathNodeSetItem(elements, 0);
    const char *value = element && name ? kbn_element_get(element, (const char *)name) : NULL;
    valuePush(ctxt, xmlXPathNewCString(value ? value : ""));
    xmlXPathFreeNodeSet(elements);
    xmlFree(name);
}

static bool has_no_end_tag(const char *name) {
    static const char *const names[] = {"base", "br", "hr", "input", "link", "meta"};
    for (size_t i = 0; i < KBN_COUNT(names); i++)
        if (name[0] == names[i][0] && strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static void write_text(const xmlNode *node, kbn_buffer *out) {
    bool is_markup = node->name == xmlStringTextNoenc; /* The stylesheet has disabled output escaping. */
    if (is_markup)
        kbn_buffer_add_text(out, (const char *)node->content);
    else
        kbn_buffer_add_xml(out, (const char *)node->content);
}

/* libxml2's HTML writer leaves "&{" and "<!--" unescaped in attributes, and differs by version. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as our stylesheets and the parser's limit allow */
static void write_html(const xmlNode *node, kbn_buffer *out) {
    for (; node; node = node->next) {
        const char *name = (const char *)node->name;
        if (node->type == XML_TEXT_NODE && node->content)
            write_text(node, out);
        if (node->type != XML_ELEMENT_NODE)
            continue;
        kbn_buffer_add_char(out, '<');
        kbn_buffer_add_text(out, name);
        for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next) {
            const xmlNode *value = attribute->children;
            kbn_buffer_add_char(out, ' ');
            kbn_buffer_add_text(out, (const char *)attribute->name);
            kbn_buffer_add_text(out, "=\"");
            kbn_buffer_add_xml(out, value && value->content ? (const char *)value->content : "");
            kbn_buffer_add_char(out, '"');
        }
        kbn_buffer_add_char(out, '>');
        if (has_no_end_tag(name))
            continue;
        write_html(node->children, out);
        kbn_buffer_add_text(out, "</");
        kbn_buffer_add_text(out, name);
        kbn_buffer_add_char(out, '>');
    }
}

void kbn_render(xsltStylesheet *stylesheet, const xmlNode *view, kbn_buffer *out) {
    xsltTransformContext *context = xsltNewTransformContext(stylesheet, view->doc);
    assert(context);
    const xmlChar *space = BAD_CAST functions_namespace;
    for (size_t i = 0; i < KBN_COUNT(formats); i++)
        xsltRegisterExtFunction(context, BAD_CAST formats[i].name, space, call_format);
    xsltRegisterExtFunction(context, BAD_CAST "link", space, call_link);
    xsltRegisterExtFunction(context, BAD_CAST "get", space, call_get);
    xmlDoc *html = xsltApplyStylesheetUser(stylesheet, view->doc, NULL, NULL, NULL, context);
    if (html)
        write_html(html->children, out);
    else
        kbn_buffer_add_text(out, "<p class=\"problem\">This could not be shown. The log says why.</p>");
    xsltFreeTransformContext(context);
    xmlFreeDoc(html);
}
