/* render.h: from a view's XML to HTML, through the stylesheets of xsl/. */
#pragma once

#include <libxslt/xsltInternals.h>

#include "kbn/model/document.h"

/* All of them as one. The caller frees it with xsltFreeStylesheet(). */
KBN_NONNULL xsltStylesheet *kbn_stylesheet_load(void);
void kbn_render(xsltStylesheet *stylesheet, const xmlNode *view, kbn_buffer *out);

/* Rounded for reading: 1,234, 56.7, 0.12. */
kbn_number_text kbn_number_for_people(double number);
