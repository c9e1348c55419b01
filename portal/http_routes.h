/* http_routes.h: the one table of all that is served, and to whom. Only portal.c looks things up in it, so no
 * handler depends on it. */
#pragma once

#include "request.h"

/* Returns NULL if there is no such route. With a NULL method, it returns the first route at that path. */
const kbn_http_route *kbn_http_route_find(const char *method, const char *path);
/* Returns the methods that a path takes, as in "GET, POST". The caller frees the text. */
KBN_NONNULL char *kbn_http_route_methods(const char *path);
