/* identity.h: who is asking, and from where. */
#pragma once

#include "request.h"

/* Sets the request's account from its token, a trusted proxy's header or its cookie. A request may be
 * identified again, and on failure it has no account. */
bool kbn_identify(kbn_request *request, kbn_error *err);

/* Returns whether the settings have changed since kbn_identify(), so that the account may have been revoked.
 */
bool kbn_account_may_have_changed(const kbn_request *request);

/* Returns whether the request has the key that aggregators share. That key belongs to no account. */
bool kbn_comes_from_peer(const kbn_request *request);

/* Refuses a request that another site made a browser send. */
bool kbn_check_same_origin(const kbn_request *request, kbn_error *err);

/* Returns the address of the sender, or of the client that a trusted proxy speaks for. */
kbn_address kbn_client_address(const kbn_request *request);
bool kbn_client_uses_tls(const kbn_request *request);

/* Returns `path` without the prefix at which a proxy shows the portal, if it has one. */
const char *kbn_path_within_portal(const kbn_request *request, const char *path);
