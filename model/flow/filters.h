/* filters.h: questions about a flow's whole filters, as opposed to single topics. */
#pragma once

#include "kbn/model/flow.h"

/* Whether an exception or the origin's `private` covers all that `filter` matches. */
bool kbn_flow_keeps_back(const kbn_flow *flow, const kbn_mesh_broker *from, const char *to,
                         const char *filter);
/* Adds a filter for the topics under which those of `template`, one of the flow's, arrive. */
void kbn_flow_add_renamed(const kbn_flow *flow, const char *template, const char *from, const char *to,
                          kbn_strings *filters);
