/* typed.h: the one way to take a name or an XPath that someone has typed into a field. Each function puts
 * what was meant back into the field, and leaves a missing field alone. An error starts with the field's
 * name, by which a page shows it beside that field. */
#pragma once

#include "http/fields.h"
#include "reader/names.h"

/* Cuts the blanks off both ends, and returns the field's value, or NULL if nothing is left. */
const char *kbn_take_trimmed(kbn_fields *fields, const char *field);
/* Takes the name of something that exists, as kbn_reader_match_name() does. */
bool kbn_take_name(const kbn_reader *reader, kbn_fields *fields, const char *field, kbn_name_kind kind,
                   kbn_error *err);
/* Takes an expression that kbn_reader_check_query() accepts. */
bool kbn_take_xpath(const kbn_reader *reader, kbn_fields *fields, const char *field, kbn_error *err);

/* Adds the items of a line that has commas between them to `items`, trimmed and once each. */
void kbn_split_typed_list(const char *line, kbn_strings *items);
