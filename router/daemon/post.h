/* post.h: a router's calls to one aggregator's API. */
#pragma once

#include "kbn/client/api.h"
#include "kbn/client/egress.h"

/* Starts `request`, which has all but its URL and credentials, at `path` of the aggregator at `base_url`. */
static inline kbn_http_call *kbn_router_post(const kbn_egress *egress, const kbn_api *api,
                                             const char *base_url, const char *path,
                                             kbn_http_request request) {
    KBN_AUTO_FREE char *url = kbn_format("%s%s", base_url, path);
    request.url = url;
    request.token = api->token;
    request.ca_file = api->ca_file;
    return kbn_http_start(kbn_egress_client(egress, base_url), &request);
}
