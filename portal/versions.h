/* versions.h: keeps a request that is sent twice, or from a stale page, from changing what its sender has not
 * seen. A form carries the version of the setting that it shows, in the field "version". A version is a
 * digest of the setting's value, so it needs no storing, and both aggregators of a pair agree on it. */
#pragma once

#include "kbn/aggregator/overrides.h"
#include "request.h"

/* This is the version of what does not exist, so it is what a form for something new carries. */
#define KBN_NO_VERSION "none"

typedef kbn_uuid_text kbn_setting_version;

/* The caller has checked that the request's account may see that setting. */
kbn_setting_version kbn_version_of_setting(const kbn_request *request, const char *kind, const char *key);
/* Returns one version for the stored overrides that have the subjects of these, of which there are at most 2.
 */
kbn_setting_version kbn_version_of_overrides(const kbn_request *request, const kbn_override *overrides,
                                             size_t count);

/* If the request has a version that is not `current`, this answers it with 409 and returns true. The format
 * names the setting, as in "the rule \"slow\"". A request without a version is never stale. */
bool kbn_refuse_if_stale(kbn_request *request, kbn_setting_version current, const char *format, ...)
    KBN_PRINTF(3, 4);
