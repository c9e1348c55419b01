/* template.h: filters and prefixes with sites' names in them. kbn/model/flow.h has what others may use. */
#pragma once

#include "kbn/model/flow.h"

#define KBN_TEMPLATE_NAMES KBN_TEMPLATE_FROM KBN_TEMPLATE_TO

/* Reads a template as the file has it. The result lives in `arena`. Returns NULL if it is wrong. */
const char *kbn_template_parse(const char *text, kbn_arena *arena, kbn_error *err);
/* Returns the text with these names in it. It is the template itself, or else lies in `scratch`. */
KBN_NONNULL const char *kbn_template_text(const char *template, const char *from, const char *to,
                                          kbn_buffer *scratch);
/* Appends a filter that matches all that the template of a filter does, whatever the names. */
void kbn_template_widen(const char *template, kbn_buffer *out);
/* The template of a filter has {to}, and its widened form matches `topic`. This copies the only name that
 * {to} can stand for there, and returns false if there is none. */
bool kbn_template_find_destination(const char *template, const char *from, const char *topic,
                                   char name[KBN_MAX_NAME + 1]);
