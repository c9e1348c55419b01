/* xml_tree.h: XML with the entities that ontologies use as abbreviations, and no others. */
#pragma once

#include <libxml/tree.h>

#include "kbn/knowledge/rdf.h"

/* Returns NULL on failure. The caller frees the result with xmlFreeDoc(). */
xmlDoc *kbn_xml_tree_read(const char *text, size_t size, int *line, kbn_error *err);
/* Appends what is inside `element` as exclusive canonical XML. */
bool kbn_xml_tree_write_content(const xmlNode *element, kbn_buffer *out, kbn_error *err);
