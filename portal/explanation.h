/* explanation.h: why a route is as it is. */
#pragma once

#include "request.h"

/* Fills in `element` for the request's fields from and to: a <path> for the route, for the best
 * that it was chosen over, and for each direct link that is off the map. */
bool kbn_explain_route(const kbn_request *request, xmlNode *element, kbn_error *err);
