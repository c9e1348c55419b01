/* Evaluates a user's XPath query over the <network> document. */
#include <math.h>

#include "kbn/aggregator/attributes.h"
#include "rules/xpath.h"

static void add_value(xmlNode *element, const xmlChar *text, bool literal) {
    if (literal)
        kbn_element_add_literal(element, (const char *)text);
    else
        kbn_element_add_text(element, (const char *)text);
}

static void add_node(xmlNode *result, xmlNode *node) {
    if (node->type == XML_DOCUMENT_NODE) {
        kbn_element_copy(result, xmlDocGetRootElement((xmlDoc *)node));
    } else if (node->type == XML_ELEMENT_NODE) {
        kbn_element_copy(result, node);
    } else if (node->type == XML_ATTRIBUTE_NODE) {
        xmlNode *element = kbn_element_add(result, "attribute");
        kbn_set_text(element, "name", (const char *)node->name);
        add_value(element, BAD_CAST kbn_element_get(node->parent, (const char *)node->name),
                  kbn_attribute_is_literal((xmlAttr *)node));
    }
}

xmlNode *kbn_view_query(const kbn_lens *lens, const char *xpath, int64_t wall_ms, kbn_error *err) {
    /* Our parser says more clearly what is wrong, and finds it also where evaluation would not come. */
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    if (!kbn_xpath_parse(xpath, &arena, err))
        return NULL;
    KBN_AUTO_DOCUMENT *network = kbn_view_network(lens, wall_ms);
    xmlXPathOrderDocElems(network->doc);
    xmlXPathObject *value = kbn_xpath_evaluate(xpath, (xmlNode *)network->doc, err);
    if (!value)
        return NULL;
    xmlNode *result = kbn_document_new("result");
    if (value->type == XPATH_NODESET) {
        /* A script then finds an empty array, whichever kind it asked for. */
        if (xmlXPathNodeSetGetLength(value->nodesetval) == 0)
            kbn_element_lists(result, "broker link attribute");
        for (int i = 0; i < xmlXPathNodeSetGetLength(value->nodesetval); i++)
            add_node(result, value->nodesetval->nodeTab[i]);
    } else if (value->type == XPATH_NUMBER && fabs(value->floatval) >= 1e9 && fabs(value->floatval) < 9e14) {
        /* libxml2 would write an exponent, which XPath does not have. */
        add_value(result, BAD_CAST kbn_milli_format(kbn_milli_from_double(value->floatval)).text, true);
    } else {
        xmlChar *text = xmlXPathCastToString(value);
        add_value(result, text,
                  value->type == XPATH_BOOLEAN || (value->type == XPATH_NUMBER && isfinite(value->floatval)));
        xmlFree(text);
    }
    xmlXPathFreeObject(value);
    return result;
}
