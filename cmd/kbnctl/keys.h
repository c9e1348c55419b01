/* keys.h: makes the authority, and fills each host's keys folder. No key is ever replaced or removed. Each
 * function prints what it has changed. */
#pragma once

#include "hosts.h"

/* Apple's systems refuse a server's certificate that lasts over 825 days. */
enum { KBNCTL_CERTIFICATE_DAYS = 730, KBNCTL_AUTHORITY_DAYS = 3650 };

/* Makes the keys and certificates that are missing, and issues those again whose hosts have changed. */
bool kbnctl_keys_provide(const kbnctl_hosts *hosts, kbn_error *err);
/* Issues every certificate again, for its present key. The authority's is renewed if it would end first. */
bool kbnctl_keys_renew(const kbnctl_hosts *hosts, int64_t days, kbn_error *err);

/* Copies a secret into the host's keys folder, under this name. A copy that is there stays, with a warning if
 * it differs. */
bool kbnctl_keys_add_copy(const kbnctl_host *host, const char *name, const char *original, kbn_error *err);
