/* render.h: turns a view's XML into HTML, through the stylesheets of xsl/. */
#pragma once

#include <libxslt/xsltInternals.h>

#include "kbn/model/document.h"

/* Compiles all the stylesheets as one. The caller frees it with xsltFreeStylesheet(). */
KBN_NONNULL xsltStylesheet *kbn_stylesheet_load(void);
/* Appends the HTML of a view. */
void kbn_render(xsltStylesheet *stylesheet, const xmlNode *view, kbn_buffer *out);
