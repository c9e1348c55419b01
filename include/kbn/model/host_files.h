/* host_files.h: the names of the files that "kbnctl init" writes for each host. */
#pragma once

#include "kbn/base/memory.h"

#define KBN_AGGREGATOR_STEM "kbn-aggregator"
#define KBN_LOCAL_SUFFIX ".local.conf"
#define KBN_KEYS_SUFFIX ".keys"
#define KBN_TOKEN_SUFFIX ".token"

/* Percent-encodes a name. If that gives more than `most` bytes, which must be 32 or more, its end is replaced
 * by a digest of the name. The caller frees the result of each function here. */
KBN_NONNULL char *kbn_name_encode(const char *name, size_t most);

/* Returns the name of a token's file: the encoded name of a site or a domain, and the suffix. */
KBN_NONNULL char *kbn_token_file_name(const char *name, const char *suffix);
/* Returns what the names of a site's local file and keys start with. It is never the aggregator's. */
KBN_NONNULL char *kbn_site_stem(const char *site);
