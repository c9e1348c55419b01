/* filters.h: questions about a flow's whole filters, as opposed to single topics. */
#pragma once

#include "kbn/model/flow.h"

/* Whether an exception or the origin's `private` covers all that `filter` matches. */
bool kbn_flow_keeps_back(const kbn_flow *flow, const kbn_mesh_broker *from, const char *to,
                         const char *filter);
