/* history_subject.h: whose history a request asks for: a link's, or a broker's own. */
#pragma once

#include "http/fields.h"
#include "reader/history.h"

/* Reads the field "broker", or else those of a link, and checks that the reader may see it. The query borrows
 * the fields. */
bool kbn_history_read_subject(const kbn_reader *reader, const kbn_fields *fields, kbn_history_query *query,
                              kbn_error *err);
/* Sets the attributes that name the subject. */
void kbn_history_describe_subject(const kbn_history_query *query, xmlNode *element);
